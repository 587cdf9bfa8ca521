"""Importance sampling around modes: a bound on the missed mass, and a second start.

The proposal has a *copy* of the prior at each mode: the prior, shifted and shrunk.
The copies are mixed with the prior itself, as in defensive importance sampling, and its
unknown normaliser cancels. If mass was missed, annealing starts again from the mixture.
"""

import numpy as np
from scipy.special import logsumexp, softmax

from fkslt.singular._inference.mode_search import spread
from fkslt.singular._inference.path import LogDensity
from fkslt.singular._models.adapter import Adapter
from fkslt.singular._models.protocol import Array

FALL = 1.5  # in log density: a copy reaches about as far as this from its mode
LADDER = 0.5 ** np.arange(40)  # the sizes that a copy may have, relative to the prior
TIED, MOST_TIES = 1e-12, 0.005  # a relative gap between draws, and their share
DRAWS, GROUPS = 2048, 4  # of importance sampling
AMPLE = 1.5  # the factor by which a bound may exceed the draws' share by chance
MARKOV = 100  # an estimate exceeds this multiple of its mean at most once in as many


class Copies:
    """An equal mixture of copies of the prior. The last is the prior itself."""

    def __init__(
        self, model: Adapter, target: LogDensity, modes: Array, widening: float = 1
    ) -> None:
        # An axis is left as the prior's if its draws are whole numbers, or crowd so
        # near a pole that a shift would round them together.
        some = model.fixed_draws[:512]
        centre, width = np.median(some, axis=0), spread(some)
        gaps = np.diff(np.sort(model.fixed_draws, axis=0), axis=0)
        free = np.mean(gaps <= TIED * width, axis=0) < MOST_TIES
        self.prior = model.start.lenient
        steps = LADDER[:, None, None] * np.diag(width)
        widths = [widening * _relative_width(target, mode, steps) for mode in modes]
        scales = np.vstack([*widths, np.ones(len(centre))]).clip(max=1)
        self.scales = np.where(free, scales, 1)
        self.shifts = free * (np.vstack([modes, centre]) - self.scales * centre)

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        """Draw from the mixture."""
        which = rng.integers(len(self.scales), size=size)
        w = self.prior.sample_prior(size, rng)
        return self.shifts[which] + self.scales[which] * w

    @np.errstate(all="ignore")
    def log_terms(self, w: Array) -> Array:
        """Return the log of each copy's term in the density, one in each row."""
        terms = [
            self.prior.log_prior((w - shift) / scale) - np.log(scale).sum()
            for shift, scale in zip(self.shifts, self.scales)
        ]
        return np.subtract(terms, np.log(len(terms)))

    def log_density(self, w: Array) -> Array:
        """Return the log density of the mixture."""
        return np.logaddexp.reduce(self.log_terms(w))

    @np.errstate(all="ignore")
    def missed_mass(
        self, target: LogDensity, log_z: float, draws: Array, rng: np.random.Generator
    ) -> float:
        """Bound from below the mass that some draws lack, relative to their evidence.

        Each copy is responsible for its term's share of every point. Importance
        sampling gives the mass that it is responsible for, and so do the draws.
        """
        w = self.sample(DRAWS, rng)
        terms = self.log_terms(w)
        log_weights = terms + target(w) - 2 * logsumexp(terms, axis=0) - log_z
        weights = np.exp(np.nan_to_num(log_weights, nan=-np.inf).clip(max=100))
        means = weights.reshape(len(terms), GROUPS, -1).mean(axis=2)
        bound = np.maximum(means.min(axis=1), means.mean(axis=1) / MARKOV)
        held = softmax(self.log_terms(draws), axis=0).mean(axis=1)
        return float(np.maximum(bound - AMPLE * held, 0).sum())


def _relative_width(target: LogDensity, mode: Array, steps: Array) -> Array:
    """Return the rung of the ladder at which the density has fallen, for each axis."""
    ends = target(np.vstack([*(mode + steps), *(mode - steps)]))
    gentle = ends.reshape(2, len(LADDER), -1).max(axis=0) > target(mode[None]) - FALL
    # Counted from the smallest step, so that another mode cannot pass for this one.
    return LADDER[-np.cumprod(gentle[::-1], axis=0).sum(axis=0).clip(min=1)]
