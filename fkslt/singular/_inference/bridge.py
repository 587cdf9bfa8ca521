r"""A second, often sharper, estimate of the free energy: bridge sampling.

Let f be the target, with integral Z, and g a guide, with integral 1. For any s > 0,
the odds r = f / (s Z g) satisfy

    s E_g[r / (1 + r)] = E_f[1 / (1 + r)],

since both sides are the integral of s f g / (f + s Z g). Draws from each law turn this
into an equation for Z. Its terms lie between 0 and 1, so no tail can make them erratic.
The best s is the number of independent draws from g for each one from f.

The draws from g come from a Sobol' sequence, which covers it more evenly than chance
does. Flipping the same binary digits of every point, at random, keeps that evenness and
makes each point uniform. The spread between several such copies measures the error.
"""

import math

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit
from scipy.stats import qmc

from fkslt.montecarlo import Estimate
from fkslt.singular._inference.annealing import POPULATIONS, Annealing
from fkslt.singular._inference.diagnostics import variance_of_mean
from fkslt.singular._inference.guide import Guide, blend, fit_guide
from fkslt.singular._inference.moves import Particles
from fkslt.singular._models.protocol import Array

DOUBLINGS = 3  # up to eight draws for each particle, which itself cost ten or more
ENOUGH = 0.007  # a standard error at which the doubling ends early
RELATIVES = 16  # particles worth one independent draw, where the guide is too thin
SEQUENCES = POPULATIONS // 2  # for each of the two guides
BITS = 30  # of a Sobol' point
POOR = 0.6  # a standard deviation of log(f / g) that calls for a finer guide
COMPONENTS = 32  # in each of its fits
MARGIN = 1.6  # small components stop short of the tails, so they are widened more
FITS = 2  # blended into one guide, as each covers what the other has missed
EXAMPLES = 2000  # particles to which a guide is fitted, in a few parameters
AGREEMENT = 4.5  # standard errors within which the bridge must confirm the evidence,
LEAST_CONSTANT = 0.4  # or within this: a constant left out of log_prior is larger
SHARPER = 1.3  # a bridge that gains less than this factor rests on too few points


class _Half:
    """Half of the particles, and draws from a guide that was fitted to the others."""

    def __init__(self, run: Annealing, own: Array, other: Array) -> None:
        self.path, d = run.path, run.particles.w.shape[1]
        rows = run.rng.permutation(other)[: max(EXAMPLES, 500 * d)]
        self.guide = _fit(run.particles.take(rows), run.rng)
        self.sobol = qmc.Sobol(d + 1, bits=BITS, rng=int(run.rng.integers(2**63)))
        self.flips = run.rng.integers(2**BITS, size=(SEQUENCES, 1, d + 1))
        self.of_target = _log_ratio(run.particles.take(own), self.guide)
        self.of_guide = np.empty((SEQUENCES, 0))

    def extend(self, length: int) -> None:
        """Draw from the guide until each sequence has this length."""
        more = length - self.of_guide.shape[1]
        digits = (self.sobol.random(more) * 2**BITS).astype(int) ^ self.flips
        u = (np.concatenate(digits) + 0.5) / 2**BITS  # never 0, whose quantile is -∞
        w = self.guide.from_uniform(u)
        ratios = _log_ratio(Particles(w, *self.path.evaluate(w)), self.guide)
        self.of_guide = np.hstack([self.of_guide, ratios.reshape(SEQUENCES, more)])


def free_energy(run: Annealing) -> Estimate:
    """Return -log Z of a run whose particles are pooled, by the sharper of two routes.

    The populations' evidence stands, unless the bridge confirms it more precisely. That
    happens in a few parameters, where the guide can fit, and needs a normalised prior.
    """
    evidence = run.free_energy
    if run.doubt is not None:
        return evidence
    halves = [_Half(run, own, other) for own, other in run.halves()]
    of_target = np.concatenate([half.of_target for half in halves])
    first = round(math.log2(len(of_target) / (2 * SEQUENCES)))
    for power in range(first, first + DOUBLINGS + 1):
        for half in halves:
            half.extend(2**power)
        of_guide = np.array([half.of_guide for half in halves])
        found = _solve(of_target, of_guide, evidence)
        if found is not None and found.se < ENOUGH:
            break
    return evidence if found is None or SHARPER * found.se > evidence.se else found


def _fit(examples: Particles, rng: np.random.Generator) -> Guide:
    """Fit a guide, and a finer one if it is poor: its fit decides the error."""
    plain = fit_guide(examples.w, rng)
    if _log_ratio(examples, plain).std() < POOR:
        return plain
    return blend([fit_guide(examples.w, rng, COMPONENTS, MARGIN) for _ in range(FITS)])


def _log_ratio(points: Particles, guide: Guide) -> Array:
    """Return log(f / g)."""
    return points.log_start - points.energy - guide.log_density(points.w)


def _solve(of_target: Array, of_guide: Array, evidence: Estimate) -> Estimate | None:
    """Solve for -log Z near the evidence, given log(f / g) under each law.

    ``of_guide`` has shape (guides, sequences, draws).
    """
    s = RELATIVES * of_guide.size / len(of_target)

    def terms(free_energy: float) -> tuple[Array, Array]:
        shift = free_energy - math.log(s)
        return s * expit(of_guide + shift), expit(-of_target - shift)

    def imbalance(free_energy: float) -> float:
        left, right = terms(free_energy)
        return left.mean() - right.mean()

    reach = max(AGREEMENT * evidence.se, LEAST_CONSTANT)
    low, high = evidence.value - reach, evidence.value + reach
    if not imbalance(low) < 0 < imbalance(high):
        return None
    value = brentq(imbalance, low, high, xtol=ENOUGH / 1000)
    left, right = terms(value)
    slope = np.mean(left * (1 - left / s)) + np.mean(right * (1 - right))
    stretches = right[: len(right) - len(right) % POPULATIONS].reshape(POPULATIONS, -1)
    means = left.mean(axis=-1)
    variance = means.var(axis=1, ddof=1).mean() / means.size
    variance += variance_of_mean(stretches)
    return Estimate(value, float(np.sqrt(variance) / slope))
