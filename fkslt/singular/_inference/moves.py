"""Metropolis–Hastings moves that leave start(w)·exp(-t·energy(w)) invariant.

The proposals are independent draws from a fitted normal mixture, preconditioned
Crank–Nicolson steps within one of its components, and the differential-evolution steps
of ter Braak (2006), known to us through the documentation of his package demc2.
"""

from enum import Enum, auto
from itertools import cycle, islice

import numpy as np

from fkslt.singular._inference.mixture_proposal import fit_mixture
from fkslt.singular._inference.path import Particles, Path
from fkslt.singular._models.protocol import Array

ACCEPTANCE = 0.3  # near the best for a random walk, in one dimension or many
MAX_CORRELATION = 0.1  # of the ranks with their past; 0.3 biases hierarchical models
MOVED = 0.7  # and this share of the particles has left its place
LONGEST = 2.0  # in differences of particles: a longer step leaves the population


class RankAutocorrelation:
    """Compares the energies' ranks with those before the particles began to move."""

    def __init__(self, particles: Particles) -> None:
        self.particles, self.start = particles, particles.w.copy()
        self.ladder = np.sort(particles.energy)
        self.before = self.ranks()

    def ranks(self) -> Array:
        """Return the share of the first energies below each one; ties count half."""
        ladder, energy = self.ladder, self.particles.energy
        below = ladder.searchsorted(energy) + ladder.searchsorted(energy, "right")
        return below / (2 * len(ladder))

    @property
    def correlation(self) -> float:
        """The energies' rank correlation with their past; 0 if they were all equal."""
        spread, change = 2 * self.before.var(), self.ranks() - self.before
        return float(1 - np.mean(change**2) / spread) if spread > 0 else 0

    @property
    def has_decayed(self) -> bool:
        """Whether the particles have moved enough."""
        moved = (self.particles.w != self.start).any(axis=1).mean()
        return moved >= MOVED and self.correlation <= MAX_CORRELATION


class Move(Enum):
    """The ways to propose a new place for a particle."""

    INDEPENDENCE = auto()  # a fresh draw from the mixture, which can change mode
    CRANK_NICOLSON = auto()  # a step in the shape of the component at the particle
    DE_ONE = auto()  # one coordinate, by the difference of two examples
    DE_SEVERAL = auto()  # two or more coordinates, likewise
    FROM_START = auto()  # a fresh draw from the start, which can find a new mode


# Moves of one coordinate follow the arms of a singularity, which often lie on the axes.
# Independence moves are not repeated, as what the mixture misses would never move.
ROUND = (
    Move.INDEPENDENCE,
    Move.CRANK_NICOLSON,
    Move.DE_ONE,
    Move.CRANK_NICOLSON,
    Move.DE_SEVERAL,
    Move.DE_ONE,
)


class Metropolis:
    """Moves particles in place, with proposals that are tuned on other particles."""

    def __init__(
        self,
        path: Path,
        t: float,
        examples: Array,
        lengths: dict[Move, float],
        rng: np.random.Generator,
    ) -> None:
        self.path, self.t, self.rng = path, t, rng
        self.examples, self.lengths = examples, lengths
        self.mixture = fit_mixture(examples, rng)

    def mix(self, past: RankAutocorrelation, most_sweeps: int) -> None:
        """Sweep until the autocorrelation has decayed."""
        for move in islice(cycle(ROUND), most_sweeps):
            if past.has_decayed:
                return
            self.sweep(past.particles, move)

    def sweep(self, particles: Particles, move: Move) -> None:
        """Offer every particle one move, and tune its length."""
        if move in (Move.INDEPENDENCE, Move.CRANK_NICOLSON):
            w, log_odds = self._from_mixture(particles.w, move)
        elif move is Move.FROM_START:
            w, log_odds = self.path.sample_start(len(particles.w), self.rng), 0.0
        else:
            w, log_odds = particles.w + self._steps(particles.w.shape, move), 0.0
        new = Particles(w, *self.path.evaluate(w))
        gain = log_odds - self.t * (new.energy - particles.energy)
        if move is not Move.FROM_START:  # whose proposal cancels the start's density
            gain += new.log_start - particles.log_start
        accepted = gain > -self.rng.standard_exponential(len(w))
        rows = np.flatnonzero(accepted)
        particles.put(rows, new.take(rows))
        length = self.lengths[move] * np.exp(2 * (accepted.mean() - ACCEPTANCE))
        self.lengths[move] = min(length, LONGEST)

    def _from_mixture(self, w: Array, move: Move) -> tuple[Array, Array | float]:
        """Propose by a step that is reversible for the mixture; add Hastings' term."""
        here, shares = self.mixture.assess(w)
        if move is Move.INDEPENDENCE:
            new = self.mixture.sample(len(w), self.rng)
        else:
            marks = self.rng.random(len(w))
            component = (shares[:-1].cumsum(axis=0) < marks).sum(axis=0)
            fresh = np.minimum(self._lengths(len(w), move), 1)
            new = self.mixture.crank_nicolson(w, component, fresh, self.rng)
        return new, here - self.mixture.assess(new)[0]

    def _steps(self, shape: tuple[int, ...], move: Move) -> Array:
        """Return symmetric steps: differences of examples, in some coordinates."""
        (size, d), rng = shape, self.rng
        changes = rng.integers(d, size=(size, 1)) == np.arange(d)
        if move is Move.DE_SEVERAL:  # half the particles change about two, and half all
            changes |= rng.random(shape) < rng.choice([1.5 / d, 1], (size, 1))
        first, second = self.examples[rng.integers(len(self.examples), size=(2, size))]
        return changes * (first - second) * self._lengths(size, move)[:, None]

    def _lengths(self, size: int, move: Move) -> Array:
        """Spread lengths a decade either way: a singularity has no one scale."""
        return self.lengths[move] * 10 ** self.rng.triangular(-1, 0, 1, size)
