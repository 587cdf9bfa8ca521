"""A user's marginal model, with a default for every member that it lacks."""

from collections.abc import Callable
from functools import partial
from itertools import repeat
from operator import attrgetter
from typing import Any

import numpy as np

from fkslt._inheritance import as_defined, defined_by, is_shipped
from fkslt._numerics import derivative
from fkslt._progress import tick
from fkslt.fisher._models import contract
from fkslt.fisher._models.differences import Section, mean_hessian
from fkslt.fisher._models.draws import distinct, objects, stack
from fkslt.fisher._models.inputs import as_points, is_whole
from fkslt.fisher._models.likelihood import climb
from fkslt.fisher._models.protocol import MarginalModel


class Adapter:
    """The only code that asks what a model has. ``protocol.py`` describes the members.

    The first fit or score checks the contract, which may set shortcuts aside. No
    method here checks for finite values: a point of zero density has a score of NaN.
    """

    def __init__(self, model: Any) -> None:
        # Scores alone will do, but not the ``score`` of a scikit-learn density.
        has_density = hasattr(model, "log_density")
        has_scores = hasattr(model, "score") and not hasattr(model, "get_params")
        if not (has_density or has_scores):
            raise ValueError(
                "a marginal model needs log_density and initial (see "
                f"fisher.MarginalModel), but this is {model!r}. To convert a "
                "scikit-learn mixture, use GaussianMixture.from_sklearn."
            )
        self.original = model
        self.set_aside: set[str] = set()
        if defined_by(model, "log_density") is not None:  # a wrapper may lend the rest
            lent = (n for n in contract.SHORTCUTS if defined_by(model, n) is None)
            self.set_aside.update(lent)
        self._exempt = self._checked = not has_density or is_shipped(model)

    def member(self, name: str) -> Any:
        """An optional member, or None if it is absent or has been set aside."""
        return None if name in self.set_aside else getattr(self.original, name, None)

    def check_once(self, x: Any, theta: np.ndarray) -> None:
        """Check the contract at these points, unless that has been done."""
        if not self._checked:
            self._checked = True
            contract.check(self, x, theta)

    @property
    def discrete(self) -> bool | None:
        """Whether the density is a mass function; None if the model does not say."""
        return getattr(self.original, "_discrete", None)

    @property
    def has_formula(self) -> bool:
        """Whether the scores are analytic, and so hold far into the tails."""
        return self.member("score") is not None

    @property
    def concave(self) -> bool:
        """Whether the fit is known to find the likelihood's global maximum."""
        return bool(self.member("_concave") and self.member("fit_batch"))

    @property
    def from_moments(self) -> Callable[..., np.ndarray] | None:
        """A mixture's theta from its parts' weights, means and covariances, or None."""
        return self.member("_from_moments")

    def known_to_be_on_edge(self, theta: np.ndarray) -> bool:
        """Whether the model itself says that theta is on the edge of its space."""
        on_edge = self.member("_on_edge")
        return on_edge is not None and on_edge(theta)

    @property
    def support(self) -> Any:
        """Points that stand for the sample space, or None."""
        return self.member("support")

    def blocks(self) -> dict[str, Any]:
        """The positions in theta of its named parts; by default there are none."""
        return (self.member("blocks") or dict)()

    def log_density(self, x: Any, theta: np.ndarray) -> np.ndarray:
        return self._values("log_density", (len(x),), x, theta)

    def probe(self, x: Any, theta: np.ndarray) -> np.ndarray:
        """The log densities at a trial theta; NaN if the model refuses it."""
        try:
            return self.log_density(x, theta)
        except Exception:  # as SciPy does a covariance that is not positive
            return np.full(len(x), np.nan)

    def score(self, x: Any, theta: np.ndarray) -> np.ndarray:
        """The (n, d) gradients of the log density; by default, from differences."""
        self.check_once(x, theta)
        if self.has_formula:
            return self._values("score", (len(x), len(theta)), x, theta)
        return self._along(np.eye(len(theta)), Section.slope, x, theta)

    def score_derivative(
        self, x: Any, theta: np.ndarray, direction: np.ndarray
    ) -> np.ndarray:
        """The (n, d) derivatives of the scores; by default, from differences."""
        self.check_once(x, theta)
        shape, length = (len(x), len(theta)), np.abs(direction).max()
        if length == 0:
            return np.zeros(shape)
        if self.member("score_derivative"):
            return self._values("score_derivative", shape, x, theta, direction)
        unit = direction / length
        (step,) = self._along([unit], Section.step, x, theta)
        with np.errstate(all="ignore"):
            return length * derivative(partial(self.score, x), theta, unit, step)

    def curvatures(self, x: Any, theta: np.ndarray) -> np.ndarray:
        """The (n, d) second derivatives of the log density, each along one axis."""
        axes = np.eye(len(theta))
        if not self.has_formula:
            return self._along(axes, Section.curvature, x, theta)
        return np.transpose([self.score_derivative(x, theta, v) @ v for v in axes])

    def mean_hessian(
        self, x: Any, weights: np.ndarray, theta: np.ndarray
    ) -> np.ndarray:
        """The (d, d) second derivatives of the weighted sum of the log densities.

        They are NaN where an edge leaves no room for differences.
        """
        axes = np.eye(len(theta))
        if self.has_formula:
            return np.array(
                [weights @ self.score_derivative(x, theta, v) for v in axes]
            )
        steps, cramped = self._along(
            axes, lambda line: (line.step(), line.continued() is not line), x, theta
        )
        hessian = mean_hessian(partial(self.log_density, x), weights, theta, steps)
        return np.where(np.logical_or.outer(cramped, cramped), np.nan, hessian)

    def steps(self, x: Any, theta: np.ndarray, which: Any = ...) -> np.ndarray:
        """For each chosen parameter, a step that changes the density of x a little."""
        return self._along(np.eye(len(theta))[which], attrgetter("reach"), x, theta)

    def initial(self, x: Any, rng: np.random.Generator) -> np.ndarray:
        """The model's start; failing that, a parent's fit that has been set aside."""
        if hasattr(self.original, "initial"):
            return np.array(_call(self.original.initial, x, rng), float, ndmin=1)
        if hasattr(self.original, "fit"):
            return self.own_fit(x, rng)[0]
        raise ValueError(
            f"{type(self.original).__name__} needs initial or fit: see "
            "fisher.MarginalModel"
        )

    def own_fit(self, x: Any, rng: np.random.Generator) -> tuple[np.ndarray, bool]:
        """What the model's ``fit`` gives, as a pair."""
        found = _call(self.original.fit, x, rng)
        paired = isinstance(found, tuple) and isinstance(found[-1], bool | np.bool_)
        theta, converged = found if paired else (found, True)
        return np.array(theta, float, ndmin=1), bool(converged)

    def fit(self, x: Any, rng: np.random.Generator) -> tuple[np.ndarray, bool]:
        """The maximum-likelihood theta, and whether the search converged.

        A start, such as a slope of 0, can hide a breach of the contract. So the first
        fit checks at its answer, and starts again if a shortcut fails there.
        """
        if self._checked:
            return self._maximise(x, rng)
        model = self.original
        if any(as_defined(model, name) is not model for name in ("fit", "fit_batch")):
            self.check_once(x, self.initial(x, np.random.default_rng(0)))
        theta, converged = self._maximise(x, rng)
        self._checked, before = False, len(self.set_aside)
        self.check_once(x, theta)
        if converged:
            contract.check_fit_batch(self, x, None, theta)
        return (theta, converged) if len(self.set_aside) == before else self.fit(x, rng)

    def fit_weighted(
        self, x: Any, weights: np.ndarray, start: np.ndarray
    ) -> tuple[np.ndarray, bool]:
        """Like ``fit``, for points that have probabilities, and a nearby start."""
        if self.member("fit_batch"):
            theta, converged = self._fit_as_batch(x, weights)
            if converged and not self._exempt:
                contract.check_fit_batch(self, x, weights, theta)
            if self.member("fit_batch"):
                return theta, converged
        return climb(self, x, weights, start)

    def fit_and_score(
        self, x: np.ndarray, n: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """``fit`` for each row of x, and the scores of the row's first n points."""
        if self.member("fit_batch") and not self._checked:
            self.fit(as_points(x[0]), np.random.default_rng(0))
        if self.member("fit_batch"):
            thetas, converged = self.original.fit_batch(self._batch(x), None)
        else:
            fits = [self.fit(as_points(row), rng) for row in x]
            thetas, converged = map(np.array, zip(*fits))
        rows = map(as_points, x[:, :n])
        return thetas, converged, self._batched("score", x[:, :n], rows, thetas).mT

    def batch_log_density(self, x: np.ndarray, thetas: np.ndarray) -> np.ndarray:
        """The (batch, n) log densities of the same n points at each theta."""
        return self._batched("log_density", x, repeat(as_points(x)), thetas)

    def batch_scores(self, x: np.ndarray, thetas: np.ndarray) -> np.ndarray:
        """The (batch, d, n) scores of the same n points at each theta."""
        return self._batched("score", x, repeat(as_points(x)), thetas).mT

    def _batched(self, name: str, x: Any, rows: Any, thetas: np.ndarray) -> np.ndarray:
        """A method at each theta: broadcast against x if possible, else on rows."""
        if self._checked and self.member("fit_batch") and self.member(name):
            return self.member(name)(x, thetas[:, None])
        return np.array(list(map(getattr(self, name), rows, thetas)))

    def _maximise(self, x: Any, rng: np.random.Generator) -> tuple[np.ndarray, bool]:
        if self.member("fit_batch"):
            return self._fit_as_batch(x, None)
        if self.member("fit"):
            return self.own_fit(x, rng)
        start = self.initial(x, rng)
        self.check_once(x, start)
        return climb(self, *_tally(x), start)

    def _fit_as_batch(self, x: Any, weights: Any) -> tuple[np.ndarray, bool]:
        theta, converged = self.original.fit_batch(self._batch(stack(x)[None]), weights)
        return theta[0], bool(converged[0])

    def _batch(self, x: np.ndarray) -> np.ndarray:
        """``fit_batch`` is promised one number to a point, unless it says otherwise."""
        if (x.ndim > 2 or x.dtype == object) and not self.member("_off_the_line"):
            raise ValueError(f"{self.original} needs one number for each observation")
        return x

    def _values(self, name: str, shape: tuple[int, ...], *args: Any) -> np.ndarray:
        """What one of the model's methods returns, which must have this shape."""
        tick()
        with np.errstate(all="ignore"):
            values = np.asarray(_call(getattr(self.original, name), *args), float)
        if values.shape != shape:
            raise ValueError(
                f"{name} must return shape {shape}, with one value or row for each of "
                f"the {shape[0]} observations, not shape {values.shape}"
            )
        return values

    def _along(
        self, axes: Any, measure: Callable[[Section], Any], x: Any, theta: np.ndarray
    ) -> np.ndarray:
        """Measure the log densities along each of some directions, in a column each."""
        base = self.log_density(x, theta)

        def log_q(axis: np.ndarray, t: float) -> np.ndarray:
            return self.probe(x, theta + t * axis) if t else base

        with np.errstate(all="ignore"):
            return np.transpose([measure(Section(partial(log_q, v))) for v in axes])


def adapt(model: MarginalModel) -> Adapter:
    """Wrap a model, unless the public function that called this one already has."""
    return model if isinstance(model, Adapter) else Adapter(model)


def _call(method: Callable[..., Any], x: Any, *args: Any) -> Any:
    """Numbers arrive as floats, unless they are whole and are needed as indices."""
    try:
        return method(x, *args)
    except (AttributeError, IndexError, TypeError) as error:
        if isinstance(x, list):
            raise ValueError(
                f"the model failed on a list of observations: {error}. They arrive as "
                "a list unless they are numbers of one shape, so if they are a table, "
                "give every row, labeled or not, the same columns."
            ) from error
        if not is_whole(x):
            raise
    return method(x.astype(int), *args)


def _tally(x: Any) -> tuple[Any, np.ndarray]:
    """The different observations, where some may repeat, and the share of each."""
    if isinstance(x, list):
        values, place = distinct(objects(x))
        return values.tolist(), np.bincount(place) / len(x)
    values, counts = np.unique(x, return_counts=True, axis=0 if x.ndim > 1 else None)
    return values, counts / len(x)
