"""One annealed estimate of the mean of n K(w), under the density exp(-n K)·φ.

Where K is a sum over many observations, the particles move on a few of them with new
weights, and importance weights then correct the result to the whole sum.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from fkslt.montecarlo import Estimate
from fkslt.singular._inference.annealing import EXCLUDED, POPULATIONS, Annealing, anneal
from fkslt.singular._inference.divergence import Rule, sample_of_truth
from fkslt.singular._inference.moves import ROUND, Path
from fkslt.singular._models.adapter import IMPOSSIBLE, Adapter
from fkslt.singular._models.protocol import Array
from fkslt.singular._models.truth import check_truth

MANY = 4096  # particles fill twice the populations, which gives a steadier error
ROUNDS = 8  # of last moves: in a singular model they mix too slowly for more to pay
PILOT_PARTICLES, PILOT_POINTS = 512, 6  # the second is for each parameter
KEPT = 0.9  # of the effective size, when a run on a subset is reweighted by the whole
MOST_SHORTFALL = 1.6  # of a sample of the truth: see TruthSample.shortfall
MOST_NOISE, MOST_RELATIVE_NOISE = 0.1, 0.01  # a noisier sample also biases the answer
NEGATIVE = -0.01  # an n K below this is no round-off, and would show in the answer
FAR_OUT = 100  # in log density, below that of every one of some draws from the prior

Loss = Callable[[Array], Array]  # n K, for each row of w


class Measurement(NamedTuple):
    """The mean of n K, with the run that gave it."""

    estimate: Estimate
    run: Annealing  # pooled, so that its particles have equal weights
    losses: Array  # n K at those particles
    kept: float  # the share of the effective size that reweighting left
    too_coarse: bool = False  # whether a sample of the truth fails to give K


@dataclass
class Experiment:
    """Makes independent runs. ``path_to`` gives the way to the density of a loss."""

    model: Adapter
    n: float
    path_to: Callable[[Loss], Path]
    particles: int
    rng: np.random.Generator
    trials: Array | None = None  # parameters from about where the mass lies

    def run(self) -> Measurement:
        """Take K from the best source that the model has, and measure its mean."""
        model, n = self.model, self.n
        if model.has("kl_divergence") or model.has("truth_nodes"):
            check_truth(model, self.rng)
            loss = partial(_known_loss, model, n)
            if model.has("kl_divergence"):
                return self._measure(loss, loss)
            return self._through_subset(Rule.on_nodes(model), loss)

        sample = sample_of_truth(model, self.particles, self.rng)
        found = self._through_subset(sample, partial(sample.loss, n))
        value, se = found.estimate.value, found.estimate.se
        w, losses = found.run.particles.w, found.losses
        noise = n * sample.standard_error(w, losses)
        noisy = noise > MOST_NOISE + MOST_RELATIVE_NOISE * value
        short = sample.shortfall(n, w, losses, self.rng) > MOST_SHORTFALL
        estimate = Estimate(value, math.hypot(se, noise))
        return found._replace(estimate=estimate, too_coarse=noisy or short)

    def _through_subset(self, rule: Rule, loss: Loss) -> Measurement:
        """Measure on a few of the rule's points, unless no few can stand for all."""
        if rule.subset_sizes() and self.trials is None:
            self.trials = self._pilot(rule)
        if self.trials is not None:
            few = rule.fitted_subset(self.n, self.trials, loss(self.trials))
            if few is not None:
                found = self._measure(partial(few.loss, self.n), loss)
                if found.kept >= KEPT:
                    return found
        return self._measure(loss, loss)

    def _pilot(self, rule: Rule) -> Array | None:
        """Return the particles of a small run, on points that are chosen at random."""
        rough = rule.random_subset(PILOT_POINTS * self.model.parameters(), self.rng)
        path = self.path_to(partial(rough.loss, self.n))
        # So small a run may miss the support. Any real fault will be met again.
        with suppress(ValueError):
            pilot = Annealing(path, 1, PILOT_PARTICLES, self.rng)
            pilot.cool()
            pilot.resample()
            pilot.move()
            return pilot.particles.w
        return None

    def _measure(self, stand_in: Loss, loss: Loss) -> Measurement:
        """Average ``stand_in`` under its own density, and correct that to ``loss``.

        The correction is what importance weights do to the mean in the last round. It
        is made in each population, so its noise is part of the standard error.
        """
        populations = POPULATIONS if self.particles < MANY else 2 * POPULATIONS
        size = self.particles // populations
        run = anneal(self.path_to(stand_in), populations, size, self.rng)
        means = np.zeros(populations)
        for _ in range(ROUNDS):
            run.move(most_sweeps=len(ROUND))
            last = _at_particles(stand_in, run)
            means += last.mean(axis=1) / ROUNDS

        exact, before = _at_particles(loss, run), softmax(run.log_weights)
        run.log_weights += last - exact
        within, after = softmax(run.log_weights, axis=1), softmax(run.log_weights)
        means += (within * exact).sum(axis=1) - last.mean(axis=1)
        kept = 1 / np.sum(after[before > 0] ** 2 / before[before > 0])
        estimate, rows = run.average(means), run.pool(self.particles)
        return Measurement(estimate, run, exact.ravel()[rows], float(kept))


def _at_particles(loss: Loss, run: Annealing) -> Array:
    """Return the loss, with a row for each population; a dead one has zeros."""
    alive = run.particles.energy < EXCLUDED
    losses = np.zeros(len(alive))
    losses[alive] = np.minimum(loss(run.particles.w[alive]), -IMPOSSIBLE)
    return losses.reshape(run.log_weights.shape)


def _known_loss(model: Adapter, n: float, w: Array) -> Array:
    """Return n K from the model's own K or its nodes, unless K is not a divergence."""
    loss = n * np.asarray(model.kl_divergence(w), float)
    if loss.shape != w.shape[:1]:
        raise ValueError(
            f"kl_divergence must return one number for each row of w, not {loss.shape}"
        )
    if (faulty := ~(loss > NEGATIVE)).any():
        # Proposals stray far beyond the prior, where a sound K may lose its digits.
        floor = model.log_prior(model.fixed_draws).min() - FAR_OUT
        loss[faulty & (model.log_prior(w) < floor)] = np.inf
    if not (loss > NEGATIVE).all():
        row = np.argmin(loss)
        raise ValueError(
            f"K is {loss[row] / n:.3g} at w = {w[row]}, but it cannot be negative. "
            "Mend kl_divergence, or give finer truth_nodes, and keep the constants in "
            "both log_truth and log_likelihood."
        )
    return loss
