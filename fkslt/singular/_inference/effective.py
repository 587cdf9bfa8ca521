"""The learning coefficient at a finite n, measured from K(w) by annealing."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from fkslt import _limits
from fkslt._checks import require_integer, require_positive
from fkslt.montecarlo import Estimate
from fkslt.singular._inference.annealing import EXCLUDED, POPULATIONS, Annealing, anneal
from fkslt.singular._inference.divergence import Rule, sample_of_truth
from fkslt.singular._inference.local import box_around, local_path
from fkslt.singular._inference.moves import ROUND, Path
from fkslt.singular._inference.tempering import FEWEST_PARTICLES, from_prior
from fkslt.singular._models.adapter import IMPOSSIBLE, Adapter
from fkslt.singular._models.protocol import Array
from fkslt.singular._models.truth import check_truth

LARGEST_N = 10**12  # the round-off in K, about 1e-15, must stay far below 1/n
# The error lies mostly in how the particles are shared between the branches of the zero
# set. Moves at the last temperature hardly change that, so it takes more particles.
PARTICLES_TO_A_PARAMETER, FEWEST_BY_DEFAULT, MOST_BY_DEFAULT = 1024, 2048, 6144
ROUNDS = 12  # of moves at the last temperature, over which n K is averaged
PILOT_PARTICLES, PILOT_POINTS = 512, 8  # the second is for each parameter
KEPT = 0.9  # of the effective size, when a run on a subset is reweighted by the whole
NEGATIVE = -0.01  # an n K below this is no round-off, and would show in the answer
FLAT = 0.1  # an n K that stays below this hardly shapes the density

Loss = Callable[[Array], Array]  # n K, for each row of w


def effective_learning_coefficient(
    model: Any,
    *,
    n: float,
    near: ArrayLike | None = None,
    radius: ArrayLike | None = None,
    particles: int | None = None,
    rng: np.random.Generator | int | None = None,
) -> Estimate:
    r"""Measure the learning coefficient as a sample of size :math:`n` feels it.

    .. math::

        \lambda(n) = \frac{\int nK(w)\,e^{-nK(w)}\varphi(w)\,dw}
                          {\int e^{-nK(w)}\varphi(w)\,dw}

    This is the slope of :math:`-\log\int e^{-nK}\varphi` against :math:`\log n`. It
    tends to :math:`\lambda`, but slowly: like :math:`\lambda - (m-1)/\log n`, and it
    may overshoot on the way. Try several :math:`n`.

    Parameters
    ----------
    model
        A ``BayesianModel`` that contains its truth. :math:`K` comes from its
        ``kl_divergence``, else from ``truth_nodes`` and ``log_truth``, else from
        ``sample_truth`` and ``log_truth``.
    n
        The sample size, at most 10¹². No data set of that size is drawn.
    near, radius
        For the local coefficient: the prior is cut to the box ``near ± radius``. The
        radius is one number, or one for each parameter.
    particles
        The effort. Time grows in proportion to it, and the standard error falls as its
        root. The default is 1,024 for each parameter, from 2,048 up to 6,144. A sample
        of the truth has one draw for every eight particles.
    rng
        A seed or a NumPy generator.

    Returns
    -------
    Estimate
        Its standard error comes from 16 annealed populations. A ``RuntimeWarning``
        comes with it if they disagree, if :math:`K` does not reach zero, or if the box
        is so small that :math:`nK` is next to zero all over it.

    Notes
    -----
    On a sample of the truth, :math:`K` is the mean of :math:`f + e^{-f} - 1`, where
    :math:`f = \log(p/q)`. The plain mean of :math:`f` would go negative; these terms
    cannot, and they vanish wherever :math:`q = p`, so the singularities are kept. The
    sample's own noise is included in the standard error.

    A few of the draws, or of the ``truth_nodes``, with new weights, often give the same
    :math:`K` where the mass lies. The particles are then moved on those few, and at the
    end reweighted by all. Without such a subset a run is several times as slow.

    Examples
    --------
    A regular model has :math:`\lambda(n) = \frac d2\cdot\frac n{n+1}` with this prior:

    >>> from fkslt import singular
    >>> model = singular.NormalMean(3)
    >>> found = singular.effective_learning_coefficient(model, n=10_000, rng=0)
    >>> abs(found.value - 1.5) < 4.5 * found.se < 0.15
    True
    """
    require_positive("n", n)
    _limits.require_at_most("n", n, LARGEST_N, "round-off in K would hide the answer")
    adapter, rng, n = Adapter(model), np.random.default_rng(rng), float(n)
    adapter.require("the effective learning coefficient", "log_prior", "sample_prior")
    particles = _effort(particles, adapter.parameters())
    path_to: Callable[[Loss], Path] = partial(from_prior, adapter)
    if near is not None or radius is not None:
        path_to = partial(local_path, adapter, *box_around(adapter, near, radius))

    if adapter.has("kl_divergence") or adapter.has("truth_nodes"):
        check_truth(adapter, rng)
        sample, loss = None, partial(_known_loss, adapter, n)
    else:
        sample = sample_of_truth(adapter, particles, rng)
        loss = partial(sample.loss, n)

    result = None
    if not adapter.has("kl_divergence"):
        rule = sample or Rule.on_nodes(adapter)
        if (few := _subset(rule, n, loss, path_to, rng)) is not None:
            result = _measure(partial(few.loss, n), loss, path_to, particles, rng)
    if result is None or result.kept < KEPT:
        result = _measure(loss, loss, path_to, particles, rng)

    found = result.estimate
    if sample is not None:
        noise = n * sample.standard_error(result.run.particles.w, result.losses)
        found = Estimate(found.value, math.hypot(found.se, noise))
    for doubt in _doubts(result.run, result.losses, local=near is not None):
        warnings.warn(doubt, RuntimeWarning, stacklevel=2)
    return found


def _effort(particles: int | None, d: int) -> int:
    """Return the number of particles, for a model with d parameters."""
    if particles is None:
        particles = max(PARTICLES_TO_A_PARAMETER * d, FEWEST_BY_DEFAULT)
        particles = min(particles, MOST_BY_DEFAULT)
    require_integer("particles", particles, least=FEWEST_PARTICLES)
    numbers = int(particles) * d
    _limits.require_at_most(
        "particles × parameters", numbers, _limits.NUMBERS, "use fewer"
    )
    return int(particles)


def _known_loss(model: Adapter, n: float, w: Array) -> Array:
    """Return n K from the model's own K or its nodes, unless K is not a divergence."""
    loss = n * np.asarray(model.kl_divergence(w), float)
    if loss.shape != w.shape[:1]:
        raise ValueError(
            f"kl_divergence must return one number for each row of w, not {loss.shape}"
        )
    if not (loss > NEGATIVE).all():
        row = np.argmin(loss)
        raise ValueError(
            f"K is {loss[row] / n:.3g} at w = {w[row]}, but it cannot be negative. "
            "Mend kl_divergence, or give finer truth_nodes, and keep the constants in "
            "both log_truth and log_likelihood."
        )
    return loss


def _subset(
    rule: Rule,
    n: float,
    loss: Loss,
    path_to: Callable[[Loss], Path],
    rng: np.random.Generator,
) -> Rule | None:
    """Return a few of the rule's points that give the loss where the mass lies, if any.

    A small run on points chosen at random shows roughly where that is.
    """
    if not (sizes := rule.subset_sizes()):
        return None
    rough = rule.random_subset(PILOT_POINTS * rule.model.parameters(), rng)
    # So small a run may miss the support. Any real fault will be met again.
    with suppress(ValueError):
        pilot = Annealing(path_to(partial(rough.loss, n)), 1, PILOT_PARTICLES, rng)
        pilot.cool()
        pilot.resample()
        pilot.move()
        return rule.fitted_subset(sizes, n, pilot.particles.w, loss(pilot.particles.w))
    return None


class Measurement(NamedTuple):
    """The mean of n K, with the run that gave it."""

    estimate: Estimate
    run: Annealing  # pooled, so that its particles have equal weights
    losses: Array  # n K at those particles
    kept: float  # the share of the effective size that reweighting left


def _measure(
    stand_in: Loss,
    loss: Loss,
    path_to: Callable[[Loss], Path],
    particles: int,
    rng: np.random.Generator,
) -> Measurement:
    """Average ``stand_in`` under its own density, and correct that to ``loss``.

    The correction is what importance weights do to the mean in the last round. It is
    made in each population, so its noise is part of the standard error.
    """
    run = anneal(path_to(stand_in), POPULATIONS, particles // POPULATIONS, rng)
    means = np.zeros(POPULATIONS)
    for _ in range(ROUNDS):
        run.move(most_sweeps=len(ROUND))
        last = _at_particles(stand_in, run)
        means += last.mean(axis=1) / ROUNDS

    exact, before = _at_particles(loss, run), softmax(run.log_weights)
    run.log_weights += last - exact
    means += (softmax(run.log_weights, axis=1) * exact).sum(axis=1) - last.mean(axis=1)
    estimate, after = run.average(means), softmax(run.log_weights)
    kept = 1 / np.sum(after[before > 0] ** 2 / before[before > 0])
    rows = run.pool(particles)
    return Measurement(estimate, run, exact.ravel()[rows], float(kept))


def _at_particles(loss: Loss, run: Annealing) -> Array:
    """Return the loss, with a row for each population; a dead one has zeros."""
    alive = run.particles.energy < EXCLUDED
    losses = np.zeros(len(alive))
    losses[alive] = np.minimum(loss(run.particles.w[alive]), -IMPOSSIBLE)
    return losses.reshape(run.log_weights.shape)


def _doubts(run: Annealing, loss: Array, local: bool) -> Iterator[str]:
    """Give each reason not to read the mean of ``loss``, which is n K, as λ."""
    if run.doubt is not None:
        yield f"λ(n) is unreliable. {run.doubt} Ask for more particles."
    # Near a zero of K, n K has a gamma law, whose variance is its mean.
    if loss.min() > 1 and loss.mean() > 1 + 3 * loss.var():
        yield (
            f"n·K stays above {loss.min():.3g} where the mass lies, so this is not a "
            "learning coefficient: the truth is outside the model, the prior or the "
            "box, or n is too small to overcome the prior."
        )
    if local and 0 < loss.max() < FLAT:
        yield (
            f"n·K stays below {loss.max():.2g} in the box, so this measures the box "
            "and not the singularity: raise n or the radius."
        )
