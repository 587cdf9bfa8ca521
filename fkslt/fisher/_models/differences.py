"""Numerical derivatives in theta, with a step that does not depend on its units.

``scipy.differentiate`` would need the same search for a step, and is then slower.
"""

from collections.abc import Callable

import numpy as np

from fkslt._numerics import search_step, second_derivative

OfTheta = Callable[[np.ndarray], np.ndarray]

# Two steps should move the log density by an amount between these. Near 1e-3 the
# stencil's error, its fourth power, matches the round-off, 1e-16 divided by it.
_LEAST_CHANGE, _MOST_CHANGE = 1e-4, 2e-3
_ROUND_OFF_SHARE = 1e-3  # a huge log density must move by more, to outrun its round-off


def mean_hessian(
    f: OfTheta, weights: np.ndarray, theta: np.ndarray, steps: np.ndarray
) -> np.ndarray:
    """The Hessian H of ``weights @ f``, from v'Hv for v midway between two steps."""
    moves, form = np.diag(steps), np.empty((len(steps), len(steps)))
    for i, j in zip(*np.triu_indices(len(steps))):
        v = (moves[i] + moves[j]) / 2
        form[i, j] = form[j, i] = weights @ second_derivative(f, theta, v, 1)
    own = form.diagonal()
    return (4 * form - own - own[:, None]) / 2 / np.outer(steps, steps)


def step_length(
    log_q: OfTheta, theta: np.ndarray, unit: np.ndarray, base: np.ndarray
) -> float:
    """A step along ``unit`` that moves ``base = log_q(theta)`` by about 1e-3."""
    alive = np.isfinite(base)
    top = base[alive].max(initial=-np.inf)
    scale = 1 + top - base[alive] + _ROUND_OFF_SHARE * abs(top)

    def judge(step: float) -> tuple[bool, bool]:
        moved = np.array([log_q(theta + t * unit) for t in (2 * step, -2 * step)])
        change = np.max(np.abs(moved[:, alive] - base[alive]) / scale, initial=0)
        # NaN, outside the parameter space, is too long.
        return not change < _MOST_CHANGE, change < _LEAST_CHANGE and alive.any()

    return search_step(judge)
