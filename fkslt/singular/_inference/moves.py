"""Metropolis moves that leave the density start(w)·exp(-t·energy(w)) as it is."""

from collections.abc import Callable
from enum import Enum, auto
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from fkslt.singular._inference.guide import fit_guide
from fkslt.singular._models.adapter import IMPOSSIBLE
from fkslt.singular._models.protocol import Array

ACCEPTANCE = 0.3  # near the best for a random walk, in one dimension or many
MEMORY = 0.3  # sweeps end once the energies' rank correlation with their past is lower
MOVED = 0.7  # and this share of the particles has left its place
LONGEST = 2.0  # in differences of particles: a longer step leaves the population
EXCLUDED = -IMPOSSIBLE * 1e-10  # an energy above this stands for a density of zero

# From rows w, and a small step for each entry: first and second differences.
Curvature = Callable[[Array, Array], tuple[Array, Array]]


class Path(NamedTuple):
    """The densities start(w)·exp(-t·energy(w)), from t = 0 to the target at t = 1."""

    sample_start: Callable[[int, np.random.Generator], Array]
    evaluate: Callable[[Array], tuple[Array, Array]]  # log start(w), and the energy
    curvature: Curvature | None = None  # of the energy: it allows Newton's moves


class Particles(NamedTuple):
    """Parameters, one in each row, with what ``Path.evaluate`` gives for them."""

    w: Array
    log_start: Array
    energy: Array

    def take(self, rows: Array) -> "Particles":
        """Return a copy of some rows."""
        return Particles(self.w[rows], self.log_start[rows], self.energy[rows])

    def put(self, rows: Array, new: "Particles") -> None:
        """Overwrite some rows."""
        self.w[rows], self.log_start[rows], self.energy[rows] = new


class Memory:
    """Tells how well particles that are being moved remember their first energies."""

    def __init__(self, particles: Particles) -> None:
        self.particles, self.ladder = particles, np.sort(particles.energy)
        self.before = _rank(particles.energy, self.ladder)
        self.change = np.zeros(len(self.before))
        self.moved = np.zeros(len(self.before), bool)

    def note(self, rows: Array) -> None:
        """Record that some rows have moved."""
        now = _rank(self.particles.energy[rows], self.ladder)
        self.moved[rows], self.change[rows] = True, now - self.before[rows]

    @property
    def correlation(self) -> float:
        """The energies' rank correlation with their past; 0 if they were all equal."""
        spread = 2 * self.before.var()
        return float(1 - np.mean(self.change**2) / spread) if spread > 0 else 0

    @property
    def is_lost(self) -> bool:
        """Whether the particles have moved enough."""
        return self.correlation <= MEMORY and bool(self.moved.mean() >= MOVED)

    @property
    def fall(self) -> float:
        """The fall in the mean rank of the energy, on a scale of 0 to 1.

        Particles that had the right law before the moves leave it at zero, up to noise.
        """
        return -float(self.change.mean())


class Move(Enum):
    """The ways to propose a new place for a particle."""

    JUMP = auto()  # a fresh draw from the guide, which can change mode
    SLIDE = auto()  # a step in the shape of the guide's component at the particle
    ONE = auto()  # one coordinate, by the difference of two examples
    SEVERAL = auto()  # two or more coordinates, likewise
    RESTART = auto()  # a fresh draw from the start, which can find a new mode


# Moves of one coordinate follow the arms of a singularity, which often lie on the axes.
# Jumps are not repeated even if most succeed: what the guide misses would never move.
ROUND = (Move.JUMP, Move.SLIDE, Move.ONE, Move.SLIDE, Move.SEVERAL, Move.ONE)


class Mover:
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
        self.guide = fit_guide(examples, rng)

    def mix(self, memory: Memory, most_sweeps: int) -> None:
        """Sweep until the particles have forgotten their energies."""
        for move in islice(cycle(ROUND), most_sweeps):
            if memory.is_lost:
                return
            memory.note(self.sweep(memory.particles, move))

    def sweep(self, particles: Particles, move: Move) -> Array:
        """Offer every particle one move, and return the rows that accepted."""
        if move in (Move.JUMP, Move.SLIDE):
            w, log_odds = self._by_guide(particles.w, move)
        elif move is Move.RESTART:
            w, log_odds = self.path.sample_start(len(particles.w), self.rng), 0.0
        else:
            w, log_odds = particles.w + self._steps(particles.w.shape, move), 0.0
        new = Particles(w, *self.path.evaluate(w))
        gain = log_odds - self.t * (new.energy - particles.energy)
        if move is not Move.RESTART:  # where the proposal cancels the start's density
            gain += new.log_start - particles.log_start
        accepted = gain > -self.rng.standard_exponential(len(w))
        rows = np.flatnonzero(accepted)
        particles.put(rows, new.take(rows))
        length = self.lengths[move] * np.exp(2 * (accepted.mean() - ACCEPTANCE))
        self.lengths[move] = min(length, LONGEST)
        return rows

    def _by_guide(self, w: Array, move: Move) -> tuple[Array, Array | float]:
        """Propose by a step that is reversible for the guide; add Hastings' term."""
        here, shares = self.guide.assess(w)
        if move is Move.JUMP:
            new = self.guide.sample(len(w), self.rng)
        else:
            marks = self.rng.random(len(w))
            component = (shares[:-1].cumsum(axis=0) < marks).sum(axis=0)
            fresh = np.minimum(self._lengths(len(w), move), 1)
            new = self.guide.redraw(w, component, fresh, self.rng)
        return new, here - self.guide.assess(new)[0]

    def _steps(self, shape: tuple[int, ...], move: Move) -> Array:
        """Return symmetric steps: differences of examples, in some coordinates."""
        (size, d), rng = shape, self.rng
        changes = rng.integers(d, size=(size, 1)) == np.arange(d)
        if move is Move.SEVERAL:  # half the particles change about two, and half all
            changes |= rng.random(shape) < rng.choice([1.5 / d, 1], (size, 1))
        first, second = self.examples[rng.integers(len(self.examples), size=(2, size))]
        return changes * (first - second) * self._lengths(size, move)[:, None]

    def _lengths(self, size: int, move: Move) -> Array:
        """Spread lengths a decade either way: a singularity has no one scale."""
        return self.lengths[move] * 10 ** self.rng.triangular(-1, 0, 1, size)


def _rank(energy: Array, ladder: Array) -> Array:
    """Return the share of the sorted ``ladder`` below each energy; ties count half."""
    below = np.searchsorted(ladder, energy) + np.searchsorted(ladder, energy, "right")
    return below / (2 * len(ladder))
