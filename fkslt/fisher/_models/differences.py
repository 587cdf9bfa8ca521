"""Numerical derivatives in theta, with a step that does not depend on its units.

``scipy.differentiate`` would need the same search for a step, and is then slower.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from fkslt._numerics import derivative, search_step, second_derivative

OfTheta = Callable[[np.ndarray], np.ndarray]

# Two steps should move the log density by an amount between these. Near 1e-3 the
# stencil's error, its fourth power, matches the round-off, 1e-16 divided by it.
_LEAST_CHANGE, _MOST_CHANGE = 1e-4, 2e-3
_ROUND_OFF_SHARE = 1e-3  # a huge log density must move by more, to outrun its round-off
_STRAIGHT = 0.025  # with a smaller bend, the stencil's relative error is about 1e-7
_ROUND_OFF = 1e-15  # in a difference of scaled log densities
_SHORTEST = 1e-12  # of one-sided steps
_EXTRAPOLATION = np.array([5, -10, 10, -5, 1])  # to f(-t), from f(0), ..., f(4t)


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


class Section:
    """The log densities along a line through theta, as a function of the distance."""

    def __init__(self, log_q: Callable[[float], np.ndarray]) -> None:
        self.at = at = cache(log_q)
        alive = np.isfinite(at(0))
        base = at(0)[alive]
        top = base.max(initial=-np.inf)
        scale = 1 + top - base + _ROUND_OFF_SHARE * abs(top)
        self._rises = cache(
            lambda t: (np.array([at(t)[alive], at(-t)[alive]]) - base) / scale
        )
        self.reach = search_step(self._judge)  # it moves them by about 1e-3

    def step(self) -> float:
        """The step for a derivative, which is the reach unless they bend within that.

        They do where a parameter has lost its hold, as log odds of -20 have. The step
        is then cut for as long as that lowers its error.
        """
        step = self.reach
        while self._bends(step) and self._error(step / 8) < self._error(step) / 8:
            step /= 8
        return step

    def slope(self) -> np.ndarray:
        """The derivative at theta."""
        section = self.continued()
        return derivative(section.at, 0, 1, section.step())

    def curvature(self) -> np.ndarray:
        """The second derivative over the whole reach, which shows higher ones too."""
        section = self.continued()
        return second_derivative(section.at, 0, 1, section.reach)

    def continued(self) -> "Section":
        """Itself; or beside an edge, its inner side continued past that by a quartic.

        The stencils are then one-sided, and their step need not vanish with the room.
        """
        if not any(self._judge(self.reach)):
            return self
        up, down = np.isfinite(self._rises(2**10 * self.reach)).all(axis=1)
        if up == down:
            return self

        def log_q(t: float) -> np.ndarray:
            if t == 0 or (t > 0) == up:
                return self.at(t)
            return _EXTRAPOLATION @ [self.at(-k * t) for k in range(5)]

        section = Section(log_q)
        if (step := section.step()) < _SHORTEST:  # huge scores would drown the rest
            return Section(lambda t: np.nan * self.at(0))
        helps = step > 8 * self.step() and not section._bends(step)
        return section if helps else self

    def _judge(self, step: float) -> tuple[bool, bool]:
        change = _largest(rises := self._rises(2 * step))
        # NaN, outside the parameter space, is too long.
        return not change < _MOST_CHANGE, change < _LEAST_CHANGE and rises.size > 0

    def _bends(self, step: float) -> bool:
        near, far = self._rises(step), self._rises(2 * step)
        return _largest(far - 2 * near) > _STRAIGHT * _largest(far)

    def _error(self, step: float) -> float:
        """The third and fourth differences, which a parabola lacks, as a slope."""
        near, far = self._rises(step), self._rises(2 * step)
        beyond = [1, -1] @ (far - 2 * near), [1, 1] @ (far - 4 * near)
        return (_largest(beyond) + _ROUND_OFF) / step


def _largest(values: ArrayLike) -> float:
    return np.abs(values).max(initial=0)
