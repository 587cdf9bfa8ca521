"""The two-step estimator on many data sets at once."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fkslt._pickling import public
from fkslt._progress import shows_progress
from fkslt.fisher._models.adapter import adapt
from fkslt.fisher._models.draws import join, stack
from fkslt.fisher._models.inputs import as_points
from fkslt.fisher._models.protocol import MarginalModel
from fkslt.fisher._models.score_range import extreme_scores, with_constant
from fkslt.fisher._solvers.convex import minimise
from fkslt.fisher._solvers.losses import get_loss

_CHUNK = 2**18  # points fitted together: a few megabytes


@public
@dataclass(frozen=True, eq=False)
class BatchFit:
    """What ``fit_two_step_batch`` returns, with one row for each data set.

    Attributes
    ----------
    theta, w : (batch, d) ndarray
        The marginal parameters, and the coefficients of the scores.
    b : (batch,) ndarray
        The intercepts.
    converged : (batch,) ndarray of bool
        Where this is false the row is not an estimate. If the second step found no
        minimum, as when separable labels send w off to infinity, w and b are NaN too.
    """

    theta: np.ndarray
    w: np.ndarray
    b: np.ndarray
    converged: np.ndarray


@shows_progress
def fit_two_step_batch(
    model: MarginalModel,
    x: ArrayLike,
    y: ArrayLike,
    *,
    unlabeled: ArrayLike | None = None,
    loss: str = "log",
    constrained: bool = False,
    support: ArrayLike | None = None,
    rng: Any = None,
) -> BatchFit:
    r"""Equations (3.1) and (3.3) for many data sets, vectorised.

    Parameters
    ----------
    model, loss, constrained, rng
        As for ``fit_two_step``.
    x, y : (batch, n) array_like
        One data set in each row, with labels ±1. Vectors add their own axis to x, and
        a row of x may also hold strings or other sequences.
    unlabeled : (batch, n_u) array_like, optional
        Further points for the first step.
    support : array_like, optional
        Where a constrained fit keeps :math:`|g| \le 1`, such as ``truth.support``;
        by default the model's own.

    Examples
    --------
    >>> from scipy import stats
    >>> from fkslt.fisher import FixedMixture, Truth
    >>> truth = Truth(stats.bernoulli(0.7), stats.bernoulli(0.3))
    >>> model = FixedMixture([truth.positive, truth.negative])
    >>> fits = fit_two_step_batch(model, *truth.sample((50, 400), rng=0))
    >>> fits.w.shape, bool(fits.converged.all())
    ((50, 1), True)
    """
    chosen, rng = get_loss(loss, constrained), np.random.default_rng(rng)
    marginal = adapt(model)
    x, y = _as_batch(x, y, unlabeled)

    def fit(rows: slice) -> tuple[np.ndarray, ...]:
        theta, found, s = marginal.fit_and_score(x[rows], y.shape[1], rng)
        design = with_constant(s)
        design *= y[rows, None].astype(float)
        limits = None
        if constrained:
            reach = with_constant(extreme_scores(marginal, bounded_on(), theta))
            limits = np.concatenate([reach, -reach], axis=-1)
        gamma, done = minimise(chosen, design, limits=limits)
        gamma[~done] = np.nan
        return theta, gamma[:, :-1], gamma[:, -1], found & done

    def bounded_on() -> np.ndarray:
        """Read after a fit, whose check of the contract may set a support aside."""
        points = marginal.support if support is None else support
        if points is None:
            raise ValueError("this model has no support to constrain on; pass support=")
        return stack(as_points(points, "support"))

    size = max(1, _CHUNK // x[0].size)
    fits = [fit(slice(start, start + size)) for start in range(0, len(x), size)]
    return BatchFit(*map(np.concatenate, zip(*fits)))


def _as_batch(
    x: ArrayLike, y: ArrayLike, unlabeled: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each data set's points, with the labeled ones first; and its labels."""
    x, y = _data_sets(x, "x"), np.asarray(y)
    if y.ndim != 2 or x.shape[:2] != y.shape or x.size == 0:
        raise ValueError(
            f"x and y must share a shape (batch, n), not {x.shape} and {y.shape}"
        )
    if y.dtype.kind not in "if" or (np.abs(y) != 1).any():
        raise ValueError("the labels of a batch must be +1 and -1")
    if unlabeled is None or (extra := _data_sets(unlabeled, "unlabeled")).size == 0:
        return x, y
    try:
        return np.concatenate([x, extra], axis=1), y
    except ValueError:
        raise ValueError(
            f"unlabeled must have shape ({len(x)}, n_u), and points like those of x"
        ) from None


def _data_sets(x: Any, name: str) -> np.ndarray:
    """A (batch, n, ...) array of floats, or else a (batch, n) array of objects."""
    array = stack(x)
    if array.dtype != object:
        return as_points(array, name, nested=True)
    if len(set(map(len, array))) > 1:
        raise ValueError(f"every data set in {name} must have the same size")
    if len(array[0]) == 0:
        return np.empty((len(array), 0))
    points = join([stack(as_points(row, name)) for row in array])
    return points.reshape(len(array), -1, *points.shape[1:])
