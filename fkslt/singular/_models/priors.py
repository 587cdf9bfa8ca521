"""The two priors of the shipped models, and the normal law that all share."""

from typing import Any

import numpy as np

from fkslt._numerics import LOG_ROOT_2PI
from fkslt.singular._models.protocol import Array

NORMAL_REACH = 8.0  # N(0, 1) has mass 1e-15 beyond it


def log_normal(z: Array) -> Array:
    """Return the log density of N(0, 1)."""
    return -0.5 * z**2 - LOG_ROOT_2PI


def normal_nodes(step: float, reach: float, dimension: int = 1) -> tuple[Array, Array]:
    """Return the trapezoid rule for N(0, I): a row for each node, and its weight.

    For an integrand that is analytic in a strip, the error falls like exp(-c / step).
    """
    axis = np.arange(-reach, reach + step / 5, step)
    x = np.stack(np.meshgrid(*[axis] * dimension), axis=-1).reshape(-1, dimension)
    return x, np.exp(log_normal(x).sum(axis=1)) * step**dimension


class UniformPrior:
    """The uniform prior on a model's ``bounds``."""

    bounds: Any

    def log_prior(self, w: Array) -> Array:
        low, high = self.bounds.T
        w = np.asfortranarray(w)  # NumPy is slow along a short last axis of C order
        inside = ((w >= low) & (w <= high)).all(axis=-1)
        return np.where(inside, -np.log(high - low).sum(), -np.inf)

    def sample_prior(self, size: int, rng: np.random.Generator) -> Array:
        low, high = self.bounds.T
        return low + (high - low) * rng.random((size, len(low)))


class NormalPrior:
    """The prior N(0, I) in a model's ``dimension``."""

    dimension: int

    @property
    def bounds(self) -> Array:
        return np.tile([-NORMAL_REACH, NORMAL_REACH], (self.dimension, 1))

    def log_prior(self, w: Array) -> Array:
        return log_normal(np.asarray(w)).sum(axis=-1)

    def sample_prior(self, size: int, rng: np.random.Generator) -> Array:
        return rng.standard_normal((size, self.dimension))
