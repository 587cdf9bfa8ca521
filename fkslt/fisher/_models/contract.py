"""Check the contract that ``MarginalModel`` states, numerically, on a few rows."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fkslt._inheritance import as_defined, defined_by, is_ours
from fkslt.fisher._models.draws import stack
from fkslt.fisher._models.likelihood import climb

if TYPE_CHECKING:
    from fkslt.fisher._models.adapter import Adapter

# The members that hold only for the density that they were written for.
SHORTCUTS = {"score", "score_derivative", "fit", "fit_batch", "blocks"}

_ROWS = 16
_TOLERANCE = 1e-3  # far above the round-off of float32, and far below a slip in algebra
_STEPS = np.outer([1e-5, 1e-6, 1e-7, 1e-8], [1, -1]).ravel()
_LEAST_SCORE = 0.05  # bounds the step in a parameter that the few rows do not feel
_MISSED_GAIN = 3  # in log likelihood: no search that has converged leaves so much
_NOMINAL_SIZE = 1000  # the number of observations that weighted points stand for

_same = partial(np.allclose, rtol=_TOLERANCE, atol=_TOLERANCE, equal_nan=True)


def check(model: "Adapter", x: Any, theta: np.ndarray) -> None:
    """Refuse a breach, but only set aside an inherited shortcut that is at fault."""
    rng = np.random.default_rng(0)
    few = _independent_rows(model, x, theta, rng)
    direction = rng.choice([-1, 1], len(theta)) * rng.uniform(1, 2, len(theta))
    thetas = np.array([theta, theta + 1e-4 * (1 + np.abs(theta)) * direction])

    for parent in type(model.original).__mro__:
        # Those of a shipped class include private formulas, and a derived support.
        known = vars(parent) if is_ours(parent) else SHORTCUTS
        names = [name for name in known if defined_by(model.original, name) is parent]
        if names and not _has_parents_density(model, names[0], x, thetas):
            model.set_aside.update(names)

    def derivative_holds(name: str, reach: np.ndarray) -> bool:
        s = model.score(few, theta)
        unit = np.sqrt(np.mean(s**2, axis=0)) + _LEAST_SCORE / reach
        if name == "score":
            log_q = partial(model.log_density, few)
            return _is_derivative(log_q, s.dot, theta, direction / unit, 1)
        slope = partial(model.score_derivative, few, theta)
        score = partial(model.score, few)
        return _is_derivative(score, slope, theta, direction / unit, unit)

    for name, source in [("score", "log_density"), ("score_derivative", "score")]:
        claim = f"is not the derivative of its {source} in theta"
        # Relative steps keep a tiny variance positive, but cannot move a mean of 0.
        for reach in np.abs(theta), 1 + np.abs(theta):
            _require(model, name, claim, partial(derivative_holds, name, reach))
    claim = "promises that log_density and score broadcast, but they do not"
    _require(model, "fit_batch", claim, partial(_broadcasts, model, few, thetas))


def check_fit_batch(
    model: "Adapter", x: Any, weights: np.ndarray | None, theta: np.ndarray
) -> None:
    """Likewise, for the theta that ``fit_batch`` has found."""

    def holds() -> bool:
        if weights is None and model.member("fit"):
            if _same(model.own_fit(x, np.random.default_rng(0))[0], theta):
                return True
            if not _is_own(model, "fit_batch"):
                return False
        shares = np.full(len(x), 1 / len(x)) if weights is None else weights
        top = theta
        with suppress(Exception):  # its score too may refuse what is no parameter
            top, _ = climb(model, x, shares, theta)
        gain = shares @ (model.log_density(x, top) - model.log_density(x, theta))
        return gain * (len(x) if weights is None else _NOMINAL_SIZE) < _MISSED_GAIN

    claim = "does not maximise the sum of its log_density, with the given weights"
    _require(model, "fit_batch", claim, holds)


def _is_own(model: "Adapter", name: str) -> bool:
    owner = defined_by(model.original, name)
    return owner is model.original or owner is type(model.original)


def _require(
    model: "Adapter", name: str, breach: str, holds: Callable[[], bool]
) -> None:
    """Test one shortcut, if it is in use. To raise an exception is to fail."""
    cause = None
    try:
        with np.errstate(all="ignore"):
            if model.member(name) is None or holds():
                return
    except Exception as error:
        cause = error
    if _is_own(model, name):
        raise ValueError(
            f"{type(model.original).__name__}.{name} {breach}. Correct it, or delete "
            f"it and the package will do its work numerically. {cause or ''}"
        ) from cause
    model.set_aside.add(name)


def _independent_rows(
    model: "Adapter", x: Any, theta: np.ndarray, rng: np.random.Generator
) -> Any:
    """A shuffled subset of x, which must have the densities that it has within x."""
    log_q, cause = model.log_density(x, theta), None
    rows = rng.permutation(len(x))[: np.clip(len(x) // 2, 2, _ROWS)]
    few = [x[row] for row in rows] if isinstance(x, list) else x[rows]
    try:
        if _same(model.log_density(few, theta), log_q[rows]):
            return few
    except Exception as error:
        cause = error
    raise ValueError(
        f"{type(model.original).__name__}.log_density does not give a subset of the "
        "rows the values that it gives them among all the rows. An observation's "
        "density must not depend on the other rows, or on chance: put lags and "
        "covariates in its row, and centre or scale the data beforehand."
    ) from cause


def _has_parents_density(
    model: "Adapter", name: str, x: Any, thetas: np.ndarray
) -> bool:
    """Whether every row still has the density for which ``name`` was written."""
    try:
        parent = as_defined(model.original, name)
        return parent is model.original or all(
            np.allclose(
                type(model)(parent).log_density(x, theta),
                model.log_density(x, theta),
                rtol=1e-12,
                atol=1e-12,
                equal_nan=True,
            )
            for theta in thetas
        )
    except Exception as error:  # an abstract parent has no density to contradict
        return isinstance(error, NotImplementedError)


def _is_derivative(
    f: Callable[[np.ndarray], np.ndarray],
    slope: Callable[[np.ndarray], np.ndarray],
    theta: np.ndarray,
    direction: np.ndarray,
    unit: Any,
) -> bool:
    """Whether f(theta + move) − f(theta) may be slope(move), to first order.

    Only a miss that is the same for every step, forward and back, counts. Curvature,
    kinks and noise make it vary. Where f does not move, or is NaN, nothing is known.
    """
    moves = (theta + np.outer(_STEPS, direction)) - theta  # as they are rounded
    try:
        changes = np.array([f(theta + move) for move in moves]) - f(theta)
    except Exception:  # a model may refuse what is no parameter
        return True
    misses = ((changes - [slope(move) for move in moves]).T / _STEPS).T
    allowed = _TOLERANCE * unit + 3 * np.ptp(misses, axis=0)
    return not (changes.all(axis=0) & (np.abs(misses).min(axis=0) > allowed)).any()


def _broadcasts(model: "Adapter", x: Any, thetas: np.ndarray) -> bool:
    """Whether a batch gets the densities and scores of its data sets, one by one."""
    batch = stack(x)[None].repeat(len(thetas), axis=0)
    return all(
        _same(method(batch, thetas[:, None]), [method(x, theta) for theta in thetas])
        for method in (model.original.log_density, model.member("score"))
        if method
    )
