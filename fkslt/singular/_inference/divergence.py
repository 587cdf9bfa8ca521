"""K(w) as a weighted sum, over some observations, of terms that cannot be negative.

With f = log(p/q), the term is f + exp(-f) - 1. Its mean under the truth is K, since q/p
has the mean 1. It vanishes wherever q = p, so any observations with any positive
weights give a function that is zero at every true parameter.
"""

import math
from dataclasses import dataclass

import numpy as np

from fkslt._numerics import blocks
from fkslt.singular._inference.coreset import SAVING, sparse_solution
from fkslt.singular._inference.moves import EXCLUDED
from fkslt.singular._models.adapter import Adapter
from fkslt.singular._models.counts import Counts, distinct
from fkslt.singular._models.protocol import Array

LARGEST_LOG_RATIO = 100  # of q to p: exp cannot overflow, and K is huge all the same
PARTICLES_TO_A_POINT, POINTS_TO_A_PARAMETER = 8, 20  # the size of a small sample
LARGE_SAMPLE = 20_000  # draws: they leave a sixth of the noise that 512 do
TOO_FAR = 10  # standard errors by which the mean of q/p may fall short of 1
ROUND_OFF = 1e-12  # in that mean
CHECKED = 64  # parameters at which a sample is compared with a fresh large one
SUBSET_SIZES = (8, 12, 16, 24, 32, 48, 64, 96, 128, 192)
NO_MASS = 8  # above twice the median n K: there a subset need only be as high


@dataclass(frozen=True)
class Rule:
    """Observations and their weights, which stand for the truth."""

    model: Adapter
    values: Array
    mass: Array
    log_truth: Array

    @staticmethod
    def on_nodes(model: Adapter) -> "Rule":
        """Return the rule of the model's own ``truth_nodes``."""
        model.require("K(w)", "truth_nodes", "log_truth")
        values, mass = model.truth_nodes()
        return Rule(model, values, mass, _log_truth(model, values, "of truth_nodes"))

    def log_ratios(self, w: Array) -> Array:
        """Return -f = log(q/p), with a row for each w and a column for each point."""
        logs = self.model.log_likelihood(self.values, w) - self.log_truth
        return np.minimum(logs, LARGEST_LOG_RATIO, out=logs)

    def terms(self, w: Array) -> Array:
        """Return f + exp(-f) - 1, in the same shape."""
        logs = self.log_ratios(w)
        return np.expm1(logs) - logs

    def loss(self, n: float, w: Array) -> Array:
        """Return n K(w)."""
        divergence = np.empty(len(w))
        for rows in blocks(len(w), len(self.mass)):
            divergence[rows] = self.terms(w[rows]) @ self.mass
        return n * divergence

    def _reweighted(self, mass: Array) -> "Rule":
        kept = mass > 0
        return Rule(self.model, self.values[kept], mass[kept], self.log_truth[kept])

    def random_subset(self, size: int, rng: np.random.Generator) -> "Rule":
        """Return the rule of ``size`` draws from this one."""
        chances = np.abs(self.mass) / np.abs(self.mass).sum()
        return self._reweighted(rng.multinomial(size, chances) / size)

    def subset_sizes(self) -> list[int]:
        """List the sizes that would save time.

        With under two points to a parameter, a false w might match the truth on all.
        """
        least, most = 2 * self.model.parameters(), len(self.mass) / SAVING
        return [size for size in SUBSET_SIZES if least <= size <= most]

    def fitted_subset(
        self, n: float, w: Array, loss: Array, misfit: float
    ) -> "Rule | None":
        """Return the smallest subset found whose n K follows ``loss`` at the draws w.

        As functions of w, the terms lie close to a space of a few dimensions. Matching
        ``loss`` in r directions takes r equations, which non-negative least squares
        meets with r weights. So ``loss`` may be the sum over a far larger sample. Half
        of the draws give the directions; on the rest, the standard deviation of the
        error must be under ``misfit``.
        """
        w, loss = w[loss < EXCLUDED], loss[loss < EXCLUDED]
        half = len(w) // 2
        if not (sizes := [size for size in self.subset_sizes() if size <= half]):
            return None
        table = n * self.terms(w[:half]) * self.mass / (1 + loss[:half, None])
        left, singular_values, directions = np.linalg.svd(table, full_matrices=False)
        totals = (loss / (1 + loss))[:half] @ left
        cap = NO_MASS + 2 * np.median(loss)
        for size in sizes:
            equations = singular_values[:size, None] * directions[:size]
            if (factors := sparse_solution(equations, totals[:size])) is None:
                continue
            few = self._reweighted(factors * self.mass)
            rough, exact = np.minimum([few.loss(n, w[half:]), loss[half:]], cap)
            if np.std(rough - exact) < misfit:
                return few
        return None


@dataclass(frozen=True)
class TruthSample(Rule):
    """The rule of ``size`` independent draws from the truth."""

    size: float

    def standard_error(self, w: Array, loss: Array) -> float:
        """Return the error that the sample leaves in E[K], given draws w and their n K.

        It is the spread of the influences. Their own Monte Carlo noise would add to
        that, so the two halves of w each estimate them, and the two are multiplied.
        """
        first, second = map(
            self._influence, np.array_split(w, 2), np.array_split(loss, 2)
        )
        return math.sqrt(max(first * second @ self.mass, 0) / self.size)

    def shortfall(
        self, n: float, w: Array, loss: Array, rng: np.random.Generator
    ) -> float:
        """Return the typical factor by which a large fresh sample raises 1 + n K at w.

        It is near 1 for a smooth model. But a sample cannot place a step in the
        likelihood between two of its draws, and a large n can.
        """
        large = _as_rule(
            self.model, distinct(self.model.sample_truth(LARGE_SAMPLE, rng))
        )
        some = slice(None, None, len(w) // CHECKED)
        return float(np.median((1 + large.loss(n, w[some])) / (1 + loss[some])))

    def _influence(self, w: Array, loss: Array) -> Array:
        """Return how much more than the average each draw of the truth moves E[K].

        More weight on a draw, with the term k(w), moves E[K] directly by E[k], and
        through the density of w by -Cov(n K, k).
        """
        tilt = (1 - (loss - loss.mean())) / len(w)
        influence, excess = np.zeros((2, len(self.mass)))
        for rows in blocks(len(w), len(self.mass)):
            logs = self.log_ratios(w[rows])
            ratios_less_one = np.expm1(logs)
            influence += tilt[rows] @ (ratios_less_one - logs)
            excess += ratios_less_one.sum(axis=0) / len(w)
        self._require_mean_zero(excess)
        return influence - influence @ self.mass

    def _require_mean_zero(self, excess: Array) -> None:
        """Refuse a model whose q/p - 1 is not zero on average over the sample."""
        mean = excess @ self.mass
        se = math.sqrt((excess - mean) ** 2 @ self.mass / self.size)
        if abs(mean) > TOO_FAR * se + ROUND_OFF:
            raise ValueError(
                "q/p does not average to 1 under the truth: the model puts mass where "
                "the truth has none, or a density lacks its constant. K cannot then be "
                "estimated from a sample: give the model truth_nodes or kl_divergence."
            )


def samples_of_truth(
    model: Adapter, particles: int, rng: np.random.Generator
) -> tuple[TruthSample, TruthSample]:
    """Draw a sample on which so many particles can afford to move, and a large one.

    They are the same if the large one has few distinct values.
    """
    purpose = "K(w), without kl_divergence or truth_nodes,"
    model.require(purpose, "log_likelihood", "sample_truth", "log_truth")
    size = max(
        particles // PARTICLES_TO_A_POINT, POINTS_TO_A_PARAMETER * model.parameters()
    )
    large = _as_rule(model, distinct(model.sample_truth(max(size, LARGE_SAMPLE), rng)))
    if len(large.mass) <= 2 * size:
        return large, large
    return _as_rule(model, model.sample_truth(size, rng)), large


def _as_rule(model: Adapter, data: Counts) -> TruthSample:
    seen = data.counts > 0
    values, mass = data.values[seen], data.counts[seen] / data.n
    log_truth = _log_truth(model, values, "draw of sample_truth")
    return TruthSample(model, values, mass, log_truth, data.n)


def _log_truth(model: Adapter, values: Array, source: str) -> Array:
    logs = model.log_truth(values)
    if logs.shape != values.shape[:1] or not np.isfinite(logs).all():
        raise ValueError(f"log_truth must give one finite number for each {source}")
    return logs
