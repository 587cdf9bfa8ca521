"""The mixture with known components and free weights."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fkslt._pickling import Rebuilds, public
from fkslt.fisher._models.laws import Law
from fkslt.fisher._models.spaces import Space
from fkslt.fisher._solvers.convex import minimise
from fkslt.fisher._solvers.losses import LOSSES

_ROUND_OFF = 1e-12  # the last weight, 1 - sum(theta), may fall this far below zero
_NO_WEIGHT = 1e-9  # a fitted weight below this is zero, to the accuracy of the fit
_LOWEST_LOG = -1e300  # stands for log 0, since -inf minus -inf is NaN


@public
class FixedMixture(Rebuilds):
    r"""A mixture of known laws :math:`q_j`, in which only the weights are free.

    .. math::

        q(x \mid \theta) = \sum_{j=1}^{d} \theta_j q_j(x)
            + \Bigl(1 - \sum_{j=1}^{d} \theta_j\Bigr) q_{d+1}(x), \qquad
        s_\theta(x)_j = \frac{q_j(x) - q_{d+1}(x)}{q(x \mid \theta)}

    The core model (2.3) is ``FixedMixture([truth.positive, truth.negative])``.

    Parameters
    ----------
    components : sequence of laws
        At least two, all continuous or all discrete, of any kind that ``Truth`` takes.

    Examples
    --------
    >>> from scipy import stats
    >>> model = FixedMixture([stats.bernoulli(0.9), stats.bernoulli(0.1)])
    >>> np.exp(model.log_density([0, 1], [0.75])).round(6)
    array([0.3, 0.7])
    """

    _concave = True  # the log likelihood
    _rebuilt = "_laws", "_even", "_space"

    def __init__(self, components: Sequence[Any]) -> None:
        self.components = tuple(components)
        k = len(self.components)
        if k < 2:
            raise ValueError(f"a mixture needs at least two components, not {k}")
        self._discrete = self._even.discrete

    def __repr__(self) -> str:
        return f"FixedMixture({len(self.components)} components)"

    @cached_property
    def _laws(self) -> list[Law]:
        return [Law([law], [1]) for law in self.components]

    @cached_property
    def _even(self) -> Law:
        return Law(self._laws, self._equal_weights)

    @cached_property
    def _space(self) -> Space:
        return Space(self._even)

    @property
    def _off_the_line(self) -> bool:
        return self._even.shape != ()

    @property
    def support(self) -> np.ndarray:
        """Points that stand for the support, as for a ``Truth``."""
        # Not cached on the object, where it would pass for one that the user stated.
        stated = vars(self).get("support")
        return self._space.support if stated is None else stated

    @support.setter
    def support(self, points: np.ndarray) -> None:
        vars(self)["support"] = points

    def initial(self, x: Any, rng: Any = None) -> np.ndarray:
        """Equal weights."""
        return self._equal_weights[:-1]

    def log_density(self, x: ArrayLike, theta: ArrayLike) -> np.ndarray:
        r""":math:`\log q(x \mid \theta)`; NaN if a weight is negative."""
        densities, shift = self._scaled_densities(x)
        with np.errstate(divide="ignore"):
            return shift + np.log(self._mix(densities, theta))

    def score(self, x: ArrayLike, theta: ArrayLike) -> np.ndarray:
        r""":math:`s_\theta(x)`, along a new last axis."""
        densities, _ = self._scaled_densities(x)
        mixed = self._mix(densities, theta)
        with np.errstate(all="ignore"):
            columns = [(q - densities[-1]) / mixed for q in densities[:-1]]
        return np.moveaxis(np.array(columns), 0, -1)

    def score_derivative(
        self, x: ArrayLike, theta: ArrayLike, direction: ArrayLike
    ) -> np.ndarray:
        r""":math:`-s_\theta s_\theta^\top v`, since the density is linear in theta."""
        s = self.score(x, theta)
        return -s * (s @ np.asarray(direction))[..., None]

    def fit_batch(
        self, x: np.ndarray, weights: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Maximum-likelihood weights for each row of x, and whether they converged."""
        start = self._equal_weights[:-1]
        s = self.score(x, start).mT
        if not np.isfinite(s).all():
            where = x[~np.isfinite(s).all(axis=1)][0]
            raise ValueError(f"every component has zero density at x = {where}")
        # q(x | start + z) = q(x | start) (1 + z's), so this is a log-loss problem. No
        # weight may fall by more than the 1/(d + 1) at which it starts.
        d = len(start)
        simplex = (d + 1) * np.column_stack([-np.eye(d), np.ones(d)])
        limits = np.broadcast_to(simplex, (len(s), d, d + 1))
        z, converged = minimise(LOSSES["log"], s, weights=weights, limits=limits)
        theta = (start + z).clip(min=0)  # round-off may have left the simplex
        theta /= theta.sum(axis=1, keepdims=True).clip(min=1)
        return theta, converged

    def _on_edge(self, theta: np.ndarray) -> bool:
        return bool(min(theta.min(), 1 - theta.sum()) < _NO_WEIGHT)

    @property
    def _equal_weights(self) -> Any:
        return np.full(len(self.components), 1 / len(self.components))

    def _scaled_densities(self, x: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The components' densities over the largest of them, and its logarithm."""
        logs = np.array([law.log_density(x) for law in self._laws])
        shift = np.maximum(logs.max(axis=0), _LOWEST_LOG)
        if shift.max(initial=0) == np.inf:
            pole = np.asarray(x)[shift == np.inf][0]
            raise ValueError(
                f"x = {pole} is on a pole, where a component's density is infinite. "
                "If the data were rounded to it, move them off it by half a digit."
            )
        logs -= shift
        return np.exp(logs, out=logs), shift

    def _mix(self, densities: np.ndarray, theta: ArrayLike) -> np.ndarray:
        theta = np.atleast_1d(np.asarray(theta, dtype=float))
        if theta.shape[-1] != len(densities) - 1:
            raise ValueError(
                f"theta must hold {len(densities) - 1} weights, all but the last, "
                f"not {theta.shape[-1]}"
            )
        weights = np.concatenate([theta, 1 - theta.sum(-1, keepdims=True)], axis=-1)
        weights = np.where(weights < -_ROUND_OFF, np.nan, weights.clip(min=0))
        return np.einsum("...j,j...->...", weights, densities)
