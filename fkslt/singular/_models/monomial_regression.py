"""A regression whose divergence is already a monomial."""

from dataclasses import dataclass
from operator import methodcaller
from typing import Any

import numpy as np

from fkslt._checks import require_integer
from fkslt._pickling import public
from fkslt.singular._models.counts import as_rows
from fkslt.singular._models.priors import (
    NORMAL_REACH,
    UniformPrior,
    log_normal,
    normal_nodes,
)
from fkslt.singular._models.protocol import Array

NODE_STEP = 2 / 3  # along x and along y: polynomials are integrated to round-off
SHORT_STEPS = 2**20  # so many that a cubic gives each step's exponential exactly


@public
@dataclass(frozen=True)
class MonomialRegression(UniformPrior):
    r"""The regression :math:`y = w_1^{k_1}\cdots w_d^{k_d}\,x + N(0,1)`.

    The input is :math:`x\sim N(0,1)`, the true slope is zero and the prior is uniform
    on :math:`[-1,1]^d`, so :math:`K(w) = w^{2k}/2` is already in normal crossing form.
    Each row of the data is :math:`(x, y)`, and densities are of :math:`y` given
    :math:`x`.

    Parameters
    ----------
    powers
        The positive integers :math:`k_1,\dots,k_d`.

    Examples
    --------
    >>> from fkslt import singular
    >>> model = singular.MonomialRegression(powers=(1, 3))
    >>> float(singular.kl_divergence(model, [0.5, 1.0]))
    0.125
    """

    powers: tuple[int, ...]
    _shipped_as = "monomial"

    def __post_init__(self) -> None:
        if np.ndim(self.powers) != 1 or len(self.powers) == 0:
            raise ValueError(f"powers must be a tuple like (1, 3), not {self.powers!r}")
        for power in self.powers:
            require_integer("each power", power)
        object.__setattr__(self, "powers", tuple(int(k) for k in self.powers))

    @property
    def bounds(self) -> Array:
        return np.tile([-1.0, 1.0], (len(self.powers), 1))

    def _slope(self, w: Array) -> Array:
        return np.prod(np.asarray(w, float) ** self.powers, axis=-1)

    def log_likelihood(self, data: Array, w: Array) -> Array:
        x, y = as_rows(data, 2).T
        return log_normal(y - self._slope(w)[..., None] * x)

    def sample_truth(self, n: int, rng: np.random.Generator) -> Array:
        return rng.standard_normal((n, 2))

    def log_truth(self, data: Array) -> Array:
        return log_normal(as_rows(data, 2)[:, 1])

    def truth_nodes(self) -> tuple[Array, Array]:
        return normal_nodes(NODE_STEP, NORMAL_REACH, dimension=2)

    def kl_divergence(self, w: Array) -> Array:
        return self._slope(w) ** 2 / 2

    def interpolation_degree(self, n: int) -> tuple[int, int]:
        # The predictive bends less as the posterior of the slope narrows.
        degree = min(8 + int(150 / np.sqrt(n)), 40)
        return degree, degree

    def collapsed(self) -> "MonomialRegression":
        # A subclass may have changed the prior or the truth.
        return _LogSlope(self.powers) if type(self) is MonomialRegression else self


class _LogSlope(MonomialRegression):
    """The same regression, with the one parameter s: slope = sign(s) exp(-abs(s)).

    Each -log abs(w_j) is a unit exponential, so abs(s) is a sum of exponentials with
    means k_j: the time to pass through a chain of states, whose density is an entry
    of a matrix exponential.
    """

    _shipped_as = "log slope"

    def __reduce__(self) -> tuple[Any, ...]:
        # The pickle then names only the public class.
        return methodcaller("collapsed"), (MonomialRegression(self.powers),)

    @property
    def bounds(self) -> Array:
        # The tail of abs(s) falls by a factor of e in each max(k).
        reach = 30.0 * max(self.powers) + 3 * sum(self.powers)
        return np.array([[-reach if any(k % 2 for k in self.powers) else 0, reach]])

    def _slope(self, w: Array) -> Array:
        return np.copysign(np.exp(-np.abs(w[..., 0])), w[..., 0])

    def log_prior(self, w: Array) -> Array:
        rates = 1 / np.array(self.powers)
        generator = np.diag(rates[:-1], 1) - np.diag(rates)
        # exp(|s| Q) as a power of a short step: SciPy is slow on many small matrices.
        z = np.abs(w[..., None]) * generator / SHORT_STEPS
        step = np.eye(len(rates)) + z + z @ z / 2 + z @ z @ z / 6
        density = rates[-1] * np.linalg.matrix_power(step, SHORT_STEPS)[..., 0, -1]
        low, high = self.bounds[0]
        if low < 0:  # the two signs share the mass
            density = density / 2
        inside = (low <= w[..., 0]) & (w[..., 0] <= high)
        log_density = np.log(np.maximum(density, np.finfo(float).tiny))
        return np.where(inside, log_density, -np.inf)

    def sample_prior(self, size: int, rng: np.random.Generator) -> Array:
        w = rng.uniform(-1, 1, (size, len(self.powers)))
        slope = np.prod(w**self.powers, axis=-1, keepdims=True)
        return -np.sign(slope) * np.log(np.abs(slope))
