"""Sequential Monte Carlo with adaptive tempering, for any density and its integral.

This is the sampler of Del Moral, Doucet and Jasra (2006), known to us through the
documentation of the library Foerster, run in several independent populations.

Each population starts from its own draws, and cools along a ``Path``. A step from t to
t + δ weighs the particles by exp(-δ·energy), resamples them and moves them. The product
of the mean weights is the population's *evidence*, an estimate of the integral Z.

No particle passes from one population to another, so the spread between populations
measures the error. They share the temperatures, and each half of them tunes its
proposals on the other half: proposals fitted to the particles that they move would
bias the evidence.
"""

import copy
from collections.abc import Iterator
from itertools import permutations

import numpy as np
from scipy.special import logsumexp, softmax

from fkslt.montecarlo import Estimate
from fkslt.singular._inference.diagnostics import mixing
from fkslt.singular._inference.moves import ROUND, Metropolis, Move, RankAutocorrelation
from fkslt.singular._inference.newton_moves import Newton
from fkslt.singular._inference.path import EXCLUDED, Particles, Path
from fkslt.singular._models.protocol import Array

POPULATIONS = 16  # the fewest: a standard error from 16 is itself good to a fifth
TARGET_ESS = 0.6  # the share of the effective size that one step of cooling keeps
MOST_STEPS = 2000  # each multiplies t by about 1 + 1/√λ, so real work needs far fewer
MOST_SWEEPS = 100  # at one temperature, however many parameters there are
EXAMPLES = 768  # particles on which proposals are tuned, in a few parameters
TILT = 1.6  # the lowest 2% of energies give 9% of the examples
MAX_ERROR = 0.25  # in log Z: past it, under half of 16 populations carry the weight
FAR = 100  # in log Z: a population that is lower still has simply died
MAX_LAG, LAG_NOISE = 0.02, 1.5  # a fall in rank: 0.02, and five times its noise 0.3/√N
SLOW = 0.7  # if one round of moves leaves this autocorrelation, Newton's moves follow
NEWTON_SWEEPS = 3  # at one temperature: they leave an autocorrelation of about 0.3
ROUNDS = 16  # of last moves, each followed by a look at the loss
STICKY = 0.5  # above this autocorrelation, the last moves are Newton's instead
LAST_SWEEPS = (2, 6, 24)  # of Newton's moves, whose reach is tuned between the batches
SECOND_TRY = 4  # times the particles, if the first run has not converged


class NoStart(ValueError):
    """No particle has a density above zero."""


class Annealing:
    """Populations of ``size`` particles each, one after another in ``particles``."""

    def __init__(
        self,
        path: Path,
        populations: int,
        size: int,
        rng: np.random.Generator,
    ) -> None:
        self.path, self.rng = path, rng
        w = path.sample_start(populations * size, rng).copy()
        self.particles = Particles(w, *path.evaluate(w))
        if self.particles.energy.min() > EXCLUDED:
            raise NoStart("the data are impossible under every draw from the prior")
        self.t, self.lag = 0.0, 0.0
        self.log_weights = np.zeros((populations, size))  # a row's mean is its evidence
        self.lengths = dict.fromkeys(Move, 0.5)
        self.newton = None if path.curvature is None else Newton(path, w, rng)
        self.autocorrelation = 0.0  # that the latest round of moves left

    def cool(self, end: float = 1.0) -> None:
        """Go on to t = ``end``. The last step's weights are left in ``log_weights``."""
        for _ in range(MOST_STEPS):
            if self.t > 0:
                self.resample()
                self.move(explore=True)
            rise = _next_rise(self.particles.energy, end - self.t)
            self.log_weights -= rise * self.energies
            if rise == end - self.t:
                self.t = end
                return
            self.t += rise
        raise ValueError(
            f"annealing has not arrived after {MOST_STEPS} temperatures: check that "
            "the likelihood is bounded, and that the prior is not far too wide"
        )

    def resample(self) -> None:
        """Give equal weights to the particles of each population."""
        populations, size = self.log_weights.shape
        rows = [systematic(row, size, self.rng) for row in softmax(self.log_weights, 1)]
        starts = size * np.arange(populations)[:, None]
        self.particles = self.particles.take((starts + rows).ravel())
        self.log_weights = np.repeat(self.log_evidence[:, None], size, axis=1)

    def pool(self, size: int) -> Array:
        """Replace the populations by ``size`` equally weighted particles, in order.

        Each population gets a share in proportion to its evidence. The evidence can
        still be read afterwards, but the run cannot be cooled further. Return the rows
        that were chosen.
        """
        rows = systematic(softmax(self.log_weights.ravel()), size, self.rng)
        self.particles = self.particles.take(rows)
        return rows

    def thinned(self, size: int) -> "Annealing":
        """Return one population of ``size`` particles, which can be cooled further."""
        run = copy.copy(self)
        run.particles = self.particles.take(
            self.rng.choice(len(self.particles.w), size)
        )
        run.log_weights = np.zeros((1, size))
        return run

    def move(self, explore: bool = False, most_sweeps: int = MOST_SWEEPS) -> None:
        """Move each half of the particles, with proposals tuned on the other half."""
        count, d = self.particles.w.shape
        later_sweeps = min(6 + 3 * d, most_sweeps) - len(ROUND)
        falls = []
        for own, other in permutations(np.array_split(np.arange(count), 2)):
            kernel = Metropolis(
                self.path, self.t, self.examples(other), self.lengths, self.rng
            )
            half = self.particles.take(own)
            if explore:
                kernel.sweep(half, Move.FROM_START)
            past = RankAutocorrelation(half)
            kernel.mix(past, len(ROUND))
            self.autocorrelation = past.correlation
            if self.autocorrelation > SLOW and self.newton and later_sweeps > 0:
                list(self.newton.sweeps(half, self.t, NEWTON_SWEEPS))
            kernel.mix(past, later_sweeps)
            falls.append(np.mean(past.before - past.ranks()))
            self.particles.put(own, half)
        # Particles that already had the right law keep their mean rank, up to noise.
        self.lag = max(self.lag, np.mean(falls) - LAG_NOISE / np.sqrt(count))

    def last_moves(self) -> Iterator[object]:
        """Go on moving at the last temperature, and pause whenever it pays to look."""
        if self.autocorrelation > STICKY and self.newton:
            for count in LAST_SWEEPS:
                yield from self.newton.sweeps(self.particles, self.t, count)
            return
        for _ in range(ROUNDS):
            self.move(most_sweeps=len(ROUND))
            yield None

    def examples(self, rows: Array) -> Array:
        """Choose the particles on which proposals are tuned.

        Low energies are favoured. They are the bulk of the next temperature, and a
        mixture that slighted them would fall further behind at every step.
        """
        w, energy = self.particles.w, self.particles.energy
        size = min(len(rows), max(EXAMPLES, 200 * w.shape[1]))
        quantiles = ((self.rng.random() + np.arange(size)) / size) ** TILT
        return w[rows[np.argsort(energy[rows])][(quantiles * len(rows)).astype(int)]]

    @property
    def energies(self) -> Array:
        """The energies, with a row for each population."""
        return self.particles.energy.reshape(self.log_weights.shape)

    @property
    def log_evidence(self) -> Array:
        """Each population's estimate of log Z."""
        return logsumexp(self.log_weights, axis=1, b=1 / self.log_weights.shape[1])

    @property
    def shares(self) -> Array:
        """Each population's share of the evidence."""
        return softmax(self.log_evidence)

    @property
    def free_energy(self) -> Estimate:
        """-log Z, from the mean evidence."""
        logs = self.log_evidence
        error = Estimate.of(len(logs) * self.shares).se
        if error > MAX_ERROR:  # it cannot pass 1, however far apart the logs are
            error = max(error, Estimate.of(np.maximum(logs, logs.max() - FAR)).se)
        return Estimate(float(np.log(len(logs)) - logsumexp(logs)), error)

    def average(self, means: Array) -> Estimate:
        """Weigh one mean from each population by its evidence."""
        value = self.shares @ means
        # Leaving out a population that has the share s moves the value by s/(1 - s)
        # of its distance. That is the jackknife, which stays honest as s grows.
        moves = self.shares / np.maximum(1 - self.shares, 1e-3) * (means - value)
        return Estimate(
            float(value), float(np.sqrt(moves @ moves * (1 - 1 / len(means))))
        )

    @property
    def warning(self) -> str | None:
        """The reason, if there is one, not to trust the run."""
        if self.free_energy.se > MAX_ERROR:
            return f"The populations disagree: -log Z is {self.free_energy}."
        if self.lag > MAX_LAG:
            return "The populations found part of the mass too late to weigh it."
        return None

    @property
    def r_hat(self) -> float:
        """R-hat between stretches of the particles, in energy and in prior density."""
        _, log_start, energy = self.particles
        length = len(energy) // POPULATIONS
        traces = np.array([log_start, energy])[:, : POPULATIONS * length]
        return float(mixing(traces.reshape(2, POPULATIONS, length))[0].max())


def anneal(
    path: Path,
    populations: int,
    size: int,
    rng: np.random.Generator,
    pooled: int | None = None,
) -> Annealing:
    """Cool to t = 1 and move there, pooled into ``pooled`` particles if given."""
    run = Annealing(path, populations, size, rng)
    run.cool()
    if pooled is None:
        run.resample()
    else:
        run.pool(pooled)
    run.move()
    return run


def _next_rise(energy: Array, remaining: float) -> float:
    """Return about the largest rise in t that keeps the target effective size."""
    excess = energy[energy < EXCLUDED] - energy.min()

    def is_gentle(rise: float) -> bool:
        weights = np.exp(-np.minimum(rise * excess, 100))
        return bool(
            weights.sum() ** 2 >= TARGET_ESS * len(weights) * (weights @ weights)
        )

    rise = remaining
    while not is_gentle(rise / 8):
        rise /= 8
    while not is_gentle(rise):
        rise *= 0.85
    return rise


def systematic(weights: Array, size: int, rng: np.random.Generator) -> Array:
    """Draw rows in proportion to their weights, by evenly spaced marks."""
    total = np.cumsum(weights)
    return np.searchsorted(total / total[-1], (rng.random() + np.arange(size)) / size)
