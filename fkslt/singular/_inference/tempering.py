"""The posterior of any model, and its free energy, by annealing from the prior."""

import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from fkslt.montecarlo import Estimate
from fkslt.singular._inference import bridge
from fkslt.singular._inference.annealing import POPULATIONS, anneal
from fkslt.singular._inference.coreset import Coreset, find_coreset
from fkslt.singular._inference.moves import Path
from fkslt.singular._inference.runs import Draws, RunLength
from fkslt.singular._models.adapter import IMPOSSIBLE, Adapter
from fkslt.singular._models.counts import Counts
from fkslt.singular._models.protocol import Array

FEWEST_PARTICLES = 1024  # in all: fewer could not tune the proposals
DRAWS_TO_A_PARTICLE = 2  # the moves at the last temperature part the copies
CORESETS = 2  # a second is fitted where the first one led, and then the data are used
UNNOTICED = 0.25  # the most by which a coreset may move a mean, in standard errors
SMALLEST_POPULATION = 32  # a smaller one's evidence is too noisy to weigh it by


def from_prior(model: Adapter, loss: Callable[[Array], Array]) -> Path:
    """Return the path from the prior φ(w) to exp(-loss(w))·φ(w).

    The loss is asked for only where the prior has mass.
    """

    def evaluate(w: Array) -> tuple[Array, Array]:
        log_start, correction = model.log_start(w)
        inside = (log_start > -np.inf) & (correction > IMPOSSIBLE)
        energy = -correction
        if inside.any():
            energy[inside] += loss(w[inside])
        return log_start, np.minimum(energy, -IMPOSSIBLE)

    return Path(model.sample_start, evaluate)


def sample_by_tempering(
    model: Adapter,
    data: Counts,
    beta: float,
    length: RunLength,
    rng: np.random.Generator,
) -> Draws:
    """Draw from the tempered posterior, through a coreset of the data if one serves.

    The points come population after population, so a chain holds about one of them, or
    a few where there are fewer chains than populations.
    """
    # The run on all the data will raise any such error again, at the right observation.
    with suppress(ValueError):
        landmarks = None
        for _ in range(CORESETS):
            few = find_coreset(model, data, beta, _particles(length), rng, landmarks)
            if few is None:
                break
            found = _run(model, few, beta, length, rng)
            if (confirmed := _confirmed(model, data, beta, found)) is not None:
                return confirmed
            landmarks = found.points
    return _run(model, data, beta, length, rng)


def _particles(length: RunLength) -> int:
    return max(length.chains * length.draws // DRAWS_TO_A_PARTICLE, FEWEST_PARTICLES)


def _run(
    model: Adapter,
    data: Counts | Coreset,
    beta: float,
    length: RunLength,
    rng: np.random.Generator,
) -> Draws:
    def loss(w: Array) -> Array:
        return -beta * model.total_log_likelihood(data.values, data.counts, w)

    wanted = length.chains * length.draws
    populations = length.chains * math.ceil(POPULATIONS / length.chains)
    size = max(_particles(length) // populations, SMALLEST_POPULATION)
    thinning = math.ceil(FEWEST_PARTICLES / wanted)
    path = from_prior(model, loss)
    run = anneal(path, populations, size, rng, wanted * thinning, length.retry_above)
    w, energy = run.particles.w[::thinning], run.particles.energy[::thinning]
    total = -(energy + model.log_start(w)[1]) / beta
    free_energy = bridge.free_energy(run) if length.sharpen else run.free_energy
    return Draws(
        w.reshape(length.chains, length.draws, -1), free_energy, run.doubt, total
    )


def _confirmed(model: Adapter, data: Counts, beta: float, found: Draws) -> Draws | None:
    """Return a coreset's run as one on the data, unless a draw tells the two apart."""
    assert found.total is not None and found.free_energy is not None
    total = model.total_log_likelihood(data.values, data.counts, found.points)
    gain = beta * (total - found.total)
    if np.abs(gain - gain.mean()).max() > UNNOTICED / math.sqrt(
        max(len(total), FEWEST_PARTICLES)
    ):
        return None
    value, se = found.free_energy.value, found.free_energy.se
    return found._replace(
        free_energy=Estimate(value - float(gain.mean()), se), total=total
    )
