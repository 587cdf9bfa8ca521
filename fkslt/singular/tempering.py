"""A sampler for any model: anneal a population from the prior, then run chains.

Annealing with resampling shares the chains among the modes by their mass, and leaves
a population whose differences suggest the size and direction of Metropolis steps.
"""

from typing import Any

import numpy as np

from . import protocol
from .protocol import IMPOSSIBLE, Array, Counts


class _Metropolis:
    """Walkers that step along differences between members of a frozen population.

    A step changes one coordinate, a few, or all, or starts afresh from the prior. Its
    length is spread over a decade either way, since singular posteriors have no one
    scale. Steps never depend on the walkers' present positions, so round-off cannot
    feed back and grow.
    """

    def __init__(
        self, model: Any, data: Counts, size: int, rng: np.random.Generator
    ) -> None:
        self.model, self.data, self.rng = model, data, rng
        self.w = np.array(model.sample_prior(size, rng), float)
        if self.w.ndim != 2 or len(self.w) != size:
            raise ValueError(
                f"sample_prior must return shape (size, parameters), not {self.w.shape}"
            )
        self.prior, self.likelihood = self.evaluate(self.w)
        if not np.isfinite(self.prior).all():
            raise ValueError("sample_prior drew a point where log_prior is -inf")
        if self.likelihood.max() < IMPOSSIBLE * 1e-10:
            raise ValueError("the data are impossible under every draw from the prior")
        self.lengths = np.ones(4)  # of each kind of step
        self.freeze()

    def evaluate(self, w: Array) -> tuple[Array, Array]:
        prior, likelihood = protocol.log_prior(self.model, w), np.zeros(len(w))
        inside = prior > -np.inf
        if inside.any():
            likelihood[inside] = protocol.total_log_likelihood(
                self.model, self.data.values, self.data.counts, w[inside]
            )
        return prior, likelihood

    def freeze(self) -> None:
        # Rounding wipes out the last bits, which differ between processors.
        deviations = self.w - self.w[0]
        self.population = deviations.astype(np.float32).astype(float)

    def resample(self, log_weights: Array, size: int) -> None:
        total = np.cumsum(np.exp(log_weights - log_weights.max()))
        marks = (self.rng.random() + np.arange(size)) / size * total[-1]
        chosen = np.searchsorted(total, marks)
        self.w, self.prior = self.w[chosen], self.prior[chosen]
        self.likelihood = self.likelihood[chosen]

    def move(self, beta: float, steps: int, *, tune: bool = False) -> None:
        rng, d = self.rng, self.w.shape[1]
        shape = (steps, len(self.w))
        kind = rng.choice(4, shape, p=[0.4, 0.25, 0.3, 0.05])
        changes = rng.random((*shape, d)) < np.array([0, 2 / d, 1, 1])[kind, None]
        changes |= rng.integers(d, size=(*shape, 1)) == np.arange(d)
        ends = self.population[rng.integers(len(self.population), size=(2, *shape))]
        length = self.lengths[kind] * 10 ** rng.triangular(-1, 0, 1, shape)
        jumps = changes * (ends[0] - ends[1]) * length[..., None]
        fresh = kind == 3
        jumps[fresh] = self.model.sample_prior(int(fresh.sum()) + 1, rng)[1:]
        threshold, accepted = -rng.standard_exponential(shape), np.empty(shape, bool)
        for step in range(steps):
            w = jumps[step] + self.w * ~fresh[step, :, None]
            prior, likelihood = self.evaluate(w)
            gain = beta * (likelihood - self.likelihood)
            gain += np.where(fresh[step], 0, prior - self.prior)
            accepted[step] = accept = gain > threshold[step]
            self.w[accept], self.prior[accept] = w[accept], prior[accept]
            self.likelihood[accept] = likelihood[accept]
        if tune:
            tried = np.bincount(kind.ravel(), minlength=4)
            rate = (np.bincount(kind[accepted], minlength=4) + 0.3) / (tried + 1)
            self.lengths = np.minimum(self.lengths * np.exp(3 * (rate - 0.3)), 2)


def _next_increment(likelihood: Array, remaining: float) -> float:
    """Return the largest of a ladder of rises in beta that keeps half the weight."""
    likelihood = likelihood[likelihood > IMPOSSIBLE * 1e-10]
    rises = remaining * 0.8 ** np.arange(200)
    weights = np.exp(np.outer(rises, likelihood - likelihood.max()))
    effective = weights.sum(axis=1) ** 2 / (weights**2).sum(axis=1)
    return float(rises[np.argmax(effective >= len(likelihood) / 2)])


def sample_by_tempering(
    model: Any,
    data: Counts,
    beta: float,
    chains: int,
    draws: int,
    rng: np.random.Generator,
) -> Array:
    """Return draws from the tempered posterior, of shape (chains, draws, d)."""
    size = max(4 * chains, 128)
    walkers, remaining = _Metropolis(model, data, size, rng), beta
    d = walkers.w.shape[1]
    while remaining > 0:
        rise = _next_increment(walkers.likelihood, remaining)
        remaining -= rise
        walkers.resample(rise * walkers.likelihood, size)
        for _ in range(3):
            walkers.move(beta - remaining, d + 2, tune=True)
            walkers.freeze()
    walkers.resample(np.zeros(size), chains)
    kept = np.empty((chains, draws, d))
    for draw in range(-(draws // 10), draws):
        walkers.move(beta, 4 * d + 2)
        kept[:, max(draw, 0)] = walkers.w
    return kept
