"""The posterior of any model, and its free energy, by sequential Monte Carlo.

Populations are annealed from the prior. A search for modes checks them, and if they
have missed mass, they are annealed again from where it lies.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from fkslt.montecarlo import Estimate
from fkslt.singular._inference.coreset import find_coreset
from fkslt.singular._inference.missed_mass import Copies
from fkslt.singular._inference.mode_search import (
    MOST_MODES,
    climb,
    distinct_modes,
    scatter,
)
from fkslt.singular._inference.path import Path, path_to
from fkslt.singular._inference.runs import Draws, RunLength
from fkslt.singular._inference.smc import (
    POPULATIONS,
    SECOND_TRY,
    Annealing,
    NoStart,
    anneal,
)
from fkslt.singular._models.adapter import Adapter
from fkslt.singular._models.counts import Counts
from fkslt.singular._models.protocol import Array

FEWEST_PARTICLES = 1024  # in all: fewer could not tune the proposals
SMALLEST_POPULATION = 32  # a smaller one's evidence is too noisy to weigh it by
DRAWS_TO_A_PARTICLE = 2  # the moves at the last temperature part the copies
SCATTERED, CLIMBERS = 16_384, 64  # the size of the search
ROUNDS, MOST_ROUNDS = 10, 60  # of climbing: for each parameter, and in all
COMPARED = 512  # draws that are held against the search
MORE_MOVES = 4  # at most, at the last temperature
MISSED = 0.05  # a share of the evidence that is worth a second run
WIDER = 4  # than its mode, for a copy from which annealing starts
UNNOTICED = 0.35  # a coreset may then move a mean by a quarter of its standard error


def by_tempering(
    model: Adapter,
    datasets: list[Counts],
    beta: float,
    length: RunLength,
    rng: np.random.Generator,
) -> Iterator[Draws]:
    """Draw from each tempered posterior, through a coreset of the data if one serves.

    The data sets share one search. The points come population after population, so a
    chain holds about one of them, or a few where there are fewer chains.
    """
    wanted = length.chains * length.draws
    particles = max(wanted // DRAWS_TO_A_PARTICLE, FEWEST_PARTICLES)
    populations = length.chains * math.ceil(POPULATIONS / length.chains)
    size = max(particles // populations, SMALLEST_POPULATION)
    thinning = math.ceil(FEWEST_PARTICLES / wanted)
    run_on = partial(anneal, populations=populations, rng=rng, pooled=wanted * thinning)
    peaks = None
    for data in datasets:
        few = find_coreset(model, data, beta, particles, rng)
        for values, counts in filter(None, [few, (data.values, data.counts)]):
            target = Target(model, values, counts, beta, rng)
            peaks = target.search() if peaks is None else peaks
            run = target.anneal(run_on, size, length.retry_above, peaks)
            w = run.particles.w[::thinning]
            total = model.total_log_likelihood(data.values, data.counts, w)
            gain = beta * total + target.loss(w)  # what a coreset leaves out
            if np.ptp(gain) < UNNOTICED / math.sqrt(particles):
                break
        value, se = run.free_energy.value - gain.mean(), run.free_energy.se
        warning = run.warning
        if model.start is not model:  # a subclass's log_prior may lack its constant
            prior = run_on(
                path_to(model, lambda w: 0 * w[:, 0]), size=SECOND_TRY * size
            )
            mass, warning = prior.free_energy, warning or prior.warning
            value, se = value - mass.value, math.hypot(se, mass.se)
        w = w.reshape(length.chains, length.draws, -1)
        yield Draws(w, total, Estimate(float(value), se), warning)


class Target(NamedTuple):
    """The prior times the tempered likelihood of some weighted observations."""

    model: Adapter
    values: Array
    counts: Array
    beta: float
    rng: np.random.Generator

    def loss(self, w: Array) -> Array:
        """Return -β Σ log q."""
        return -self.beta * self.model.total_log_likelihood(self.values, self.counts, w)

    def log_density(self, w: Array) -> Array:
        """Return the log density, wherever a search may ask for it."""
        model, column = self.model.lenient, self.counts[:, None]
        return model.log_posterior(self.values, column, self.beta, w)[:, 0]

    def search(self) -> Array:
        """Return points at which the density is high."""
        points = scatter(self.model, self.values, SCATTERED, self.rng)
        rounds = min(ROUNDS * self.model.parameters, MOST_ROUNDS)
        return climb(self.log_density, points, CLIMBERS, rounds, self.rng)

    def anneal(
        self,
        run_on: Callable[..., Annealing],
        size: int,
        max_r_hat: float,
        peaks: Array,
    ) -> Annealing:
        """Anneal from the prior, or from the modes; and again, larger, if need be."""
        path = path_to(self.model, self.loss)
        try:
            run = run_on(path, size=size)
        except NoStart:
            if not len(modes := distinct_modes(self.log_density, peaks)):
                raise
            run = run_on(self._path_from(modes), size=size)
        run = self._checked(run, run_on, size, peaks)
        for _ in range(MORE_MOVES):  # they mend a high R-hat for less than a new run
            if run.warning or run.r_hat - 1 < (max_r_hat - 1) / 4:
                break
            run.move()
        if run.warning is None and run.r_hat < max_r_hat:
            return run
        size *= SECOND_TRY
        return self._checked(run_on(run.path, size=size), run_on, size, peaks)

    def _checked(
        self, run: Annealing, run_on: Callable[..., Annealing], size: int, peaks: Array
    ) -> Annealing:
        """Return a run, or a better one from the modes if it is in doubt."""
        draws = self.rng.choice(run.particles.w, COMPARED)
        modes = distinct_modes(self.log_density, np.vstack([peaks, draws[:CLIMBERS]]))
        copies, before = Copies(self.model, self.log_density, modes), run.free_energy
        missed = copies.missed_mass(self.log_density, -before.value, draws, self.rng)
        all_listed = len(modes) < MOST_MODES
        if missed < MISSED and not (run.warning and all_listed):
            return run
        other = run_on(self._path_from(modes), size=size)
        # It loses any mode that is not listed, which can only raise its free energy.
        margin = 3 * math.hypot(before.se, other.free_energy.se)
        rise = other.free_energy.value - before.value
        return other if rise < (margin if all_listed else -margin) else run

    def _path_from(self, modes: Array) -> Path:
        copies = Copies(self.model, self.log_density, modes, WIDER)
        return path_to(self.model, self.loss, copies.sample, copies.log_density)
