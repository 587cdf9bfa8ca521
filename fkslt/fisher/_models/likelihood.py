"""Maximum likelihood for a model that has no fit of its own.

The method is Newton's with Armijo's rule, and each curvature is taken as positive so
that every step leads uphill. A parameter that meets its bound is held there, as in an
active-set method. With many parameters the method is SciPy's L-BFGS. Both measure a
parameter against the spread of its score, so its units do not matter. Newton's is used
where it is affordable, since from a poor start L-BFGS more often misses a mixture's
maximum.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize

_MAX_NEWTON_DIMENSION = 30  # the Hessian costs d evaluations of every score
_MAX_STEPS = 200  # at a singular maximum the error falls only geometrically
_HALVINGS = 0.5 ** np.arange(200)  # on a straight tail, the full step is huge
_ROUNDS, _LBFGS = 150, {"maxiter": 30, "maxls": 60, "gtol": 1e-8, "ftol": 0}
_SUFFICIENT = 0.25  # the share of the predicted gain that a step must win
_SAME_HEIGHT = 1e-14  # the round-off of a mean log density, relative to its size
_NUDGE = 0.01  # off the start, in a parameter's size or in the log density

# The decrement is twice the gain in mean log density that a Newton step expects.
_STATIONARY = 1e-14  # no such gain could be seen
_CONVERGED = 1e-11  # leaves room for the noise in numerical scores

# In units of the scores' spread, in which a regular maximum has a curvature of about 1.
_FLAT, _SADDLE = 1e-7, 1e-3  # curvatures: within their error, and of a doubtful top
_FAR = 1e4  # the most that a mean square counts for
_NO_ROOM = 1e-10  # a parameter that cannot move so far is on an edge
_LOOSENED = 1e4  # times that: a move of another parameter frees it from an oblique edge
_IDLE = 1e-4  # a spread that has fallen to this share of its first size

# A spread under this share of the mean one may be that of a dead parameter. Over a step
# that changes the log density by 1e-3, the least spread is a hundredth of a live one's.
_SMALL_SPREAD, _LEAST_SPREAD = 1e-3, 1e-5

Height = Callable[[np.ndarray], float]


def climb(
    model: Any, x: Any, weights: np.ndarray, start: np.ndarray
) -> tuple[np.ndarray, bool]:
    """A local maximum of a weighted mean log density, and whether it was reached.

    ``model`` is an adapted one, with ``log_density``, ``score`` and ``mean_hessian``.
    The search begins just off ``start``, where a product may be zero or two components
    equal, so that no derivative would lead away.
    """
    log_q = model.log_density(x, start)
    if np.isposinf(log_q).any():
        raise ValueError(
            "an observation is on a pole, where the density is infinite, so the "
            "likelihood has no maximum. If the data were rounded to it, move them "
            "off it by half a digit."
        )
    if not np.isfinite(log_q).all():
        raise ValueError(
            "the log density is not finite at the model's initial theta: an "
            "observation is impossible there, or it is not a parameter"
        )

    def height(theta: np.ndarray) -> float:
        value = weights @ model.probe(x, theta)
        return value if np.isfinite(value) else -np.inf

    search = _newton if len(start) <= _MAX_NEWTON_DIMENSION else _quasi_newton
    move = _NUDGE * np.where(start, np.abs(start), 1)
    move = np.minimum(move, 10 * model.steps(x, start))
    move *= np.random.default_rng(0).uniform(1, 2, len(start))
    with np.errstate(all="ignore"):
        trials, lowest = start + np.outer(_HALVINGS, move), height(start) - 1
        theta = next((trial for trial in trials if height(trial) > lowest), start)
        theta, converged = search(height, model, x, weights, theta)

    # Where a score vanishes at zero, as for theta**2, the search only approaches it,
    # and the second step would magnify the tiny score that is left.
    top = height(theta)
    for others in 1 - np.eye(len(theta)):
        if abs(height(theta * others) - top) <= _SAME_HEIGHT * (1 + abs(top)):
            theta = theta * others
    return theta, converged


def _newton(
    height: Height, model: Any, x: Any, weights: np.ndarray, theta: np.ndarray
) -> tuple[np.ndarray, bool]:
    decrement, first_sizes = np.inf, np.sqrt(weights @ model.score(x, theta) ** 2)
    for _ in range(_MAX_STEPS):
        s, hessian = model.score(x, theta), model.mean_hessian(x, weights, theta)
        # Beside an edge, the scores' outer product stands in for the curvature.
        hessian = np.where(np.isnan(hessian), -s.T * weights @ s, hessian)
        sizes = np.sqrt(weights @ s**2 + np.abs(hessian.diagonal()))
        free = ~_on_a_bound(height, theta, np.sign(weights @ s) / sizes)
        s, hessian = s * free, hessian * np.outer(free, free)
        slope = weights @ s
        if not np.isfinite(hessian + slope).all():
            return theta, False
        # Far from the data the mean score is huge, and must not hide the curvature.
        square = np.minimum(weights @ s**2, _FAR * (weights @ (s - slope) ** 2))
        spread = np.sqrt(square + np.abs(hessian.diagonal()))
        spread[spread == 0] = 1
        curvatures, axes = np.linalg.eigh(-hessian / np.outer(spread, spread))
        gradient = slope / spread @ axes
        move = gradient / np.abs(curvatures).clip(min=_FLAT)
        previous, decrement = decrement, gradient @ move
        stalled = decrement < _STATIONARY or 0.9 * previous < decrement < _CONVERGED

        level = height(theta)
        margin = _SAME_HEIGHT * (1 + abs(level)) / 10
        if saddle := stalled and curvatures[0] < _SADDLE:
            move[0] = np.copysign(1, gradient[0])  # or on through an inflection
            margin *= -1000  # this step must really gain
        trials = theta + np.outer(_HALVINGS, axes @ move / spread)
        needed, before = level - margin + _SUFFICIENT * decrement * _HALVINGS, theta
        theta = next((t for t, h in zip(trials, needed) if height(t) >= h), theta)
        if np.array_equal(theta, before) or (stalled and not saddle):
            break
    # A bound may take the effect from other parameters, as a weight of zero does from a
    # mean. They may then hold a higher maximum, which no gradient shows.
    blind = not free.all() and (sizes < _IDLE * first_sizes).any()
    return theta, bool(decrement < _CONVERGED and not blind)


def _on_a_bound(height: Height, theta: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Which parameters cannot move along their signed units, whatever others do."""
    uphill = np.diag(_NO_ROOM * np.nan_to_num(units))
    moves = _LOOSENED * np.vstack([0 * theta, uphill, -uphill])
    return np.array(
        [
            all(height(theta + own + move * (own == 0)) == -np.inf for move in moves)
            for own in uphill
        ]
    )


def _quasi_newton(
    height: Height, model: Any, x: Any, weights: np.ndarray, theta: np.ndarray
) -> tuple[np.ndarray, bool]:
    def depth(u: np.ndarray) -> tuple[float, np.ndarray]:
        trial = theta + u / spread
        if (value := level - height(trial)) == np.inf:  # it would stop the line search
            return 1, 0 * u
        return value, -weights @ model.score(x, trial) / spread

    for _ in range(_ROUNDS):  # each measures the spreads afresh
        level, spread = height(theta), _spreads(model, x, weights, theta)
        found = optimize.minimize(
            depth, 0 * theta, method="L-BFGS-B", jac=True, options=_LBFGS
        )
        theta = theta + found.x / spread
        # A slope is small only in the spreads of a point that is already as high.
        converged = np.max([*found.jac**2, -found.fun]) < _CONVERGED
        if converged or not found.x.any():
            break
    return theta, bool(converged)


def _spreads(model: Any, x: Any, weights: np.ndarray, theta: np.ndarray) -> np.ndarray:
    """The size of each score, raised where a step of its inverse would go too far."""
    spread = np.sqrt(weights @ model.score(x, theta) ** 2)
    small = spread <= _SMALL_SPREAD * spread.mean()
    spread[small] += _LEAST_SPREAD / model.steps(x, theta, small)
    return spread
