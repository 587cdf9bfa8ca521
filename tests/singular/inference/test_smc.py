"""The parts of the annealer: exact moves, and warnings that it must voice."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from fkslt import singular
from fkslt.singular._inference.mixture_proposal import fit_mixture
from fkslt.singular._inference.moves import Metropolis, Move, RankAutocorrelation
from fkslt.singular._inference.path import Particles, Path
from fkslt.singular._inference.smc import Annealing
from tests.singular.inference import known

pytestmark = pytest.mark.filterwarnings("error")

# From N(0, I) at t = 0 to N(0, I / (1 + 3t)).
NORMAL = Path(
    sample_start=lambda size, rng: rng.standard_normal((size, 2)),
    evaluate=lambda w: (-(w**2).sum(axis=1) / 2, 3 * (w**2).sum(axis=1) / 2),
)


@pytest.mark.parametrize("move", Move)
def test_a_move_keeps_its_law_even_with_a_bad_proposal(move, rng):
    w = rng.standard_normal((10_000, 2)) / 2
    particles = Particles(w.copy(), *NORMAL.evaluate(w))
    lopsided = rng.exponential([1, 0.3], (300, 2)) - 0.3
    kernel = Metropolis(NORMAL, 1, lopsided, dict.fromkeys(Move, 0.5), rng)
    for _ in range(5):
        kernel.sweep(particles, move)
    assert (particles.w != w).any(axis=1).mean() > 0.3
    for column in particles.w.T:
        assert stats.kstest(2 * column, "norm").pvalue > 1e-5


def test_the_mixture_is_a_density_and_samples_itself(rng):
    mixture = fit_mixture(rng.exponential(size=(500, 1)), rng)
    x, step = np.linspace(-15, 20, 20_001, retstep=True)
    cdf = np.cumsum(np.exp(mixture.assess(x[:, None])[0])) * step
    cdf /= np.sqrt(2 * np.pi)  # the constant that it leaves out
    assert_allclose(cdf[-1], 1, rtol=1e-4)
    draws = mixture.sample(5000, rng)[:, 0]
    assert stats.kstest(draws, lambda z: np.interp(z, x, cdf)).pvalue > 1e-5


def test_populations_that_disagree_say_so(rng):
    run = Annealing(NORMAL, 16, 64, rng)
    run.cool()
    assert run.warning is None
    assert abs(run.free_energy.value - np.log(4)) < 4.5 * run.free_energy.se
    run.log_weights[3] += 40  # as if it alone had found a better mode
    assert "disagree" in run.warning and run.free_energy.se > 2
    assert run.average(np.arange(16.0)).value == pytest.approx(3)


def test_populations_that_agree_but_lag_behind_say_so(rng):
    run = Annealing(NORMAL, 16, 64, rng)
    run.t = 1.0  # with no weights, so the particles are still those of t = 0
    run.move()
    assert "too late" in run.warning


def test_a_mode_in_a_ten_thousandth_of_the_prior_is_found():
    case = known.wide_shift()
    model = singular.ContaminatedNormal((-30_000, 30_000))
    fit = singular.posterior(model, case.data, method="tempering", rng=0)
    assert abs(fit.free_energy - case.free_energy - np.log(10)) < 4.5 * fit.error


def test_populations_that_start_where_the_data_are_impossible_carry_no_weight():
    def log_likelihood(x, w):
        return np.where(w > 0.99, 0.0, -np.inf) + x

    model = known.with_flat_prior(log_likelihood, (0, 1))
    fit = singular.posterior(model, [0.0], rng=0)
    assert fit.points.min() > 0.99
    assert abs(fit.free_energy - np.log(100)) < 4.5 * fit.error


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_do_not_matter(unit):
    def log_likelihood(x, w):
        return known.log_normal(x - w[:, :1] / unit - w[:, 1:])

    model = known.with_normal_prior(log_likelihood, 2, sd=np.array([unit, 1]))
    x = np.linspace(-1, 2, 20)
    fit = singular.posterior(model, x, rng=0)
    exact = -stats.multivariate_normal(cov=np.eye(20) + 2).logpdf(x)
    assert abs(fit.free_energy - exact) < 4.5 * fit.error < 0.2


def test_counts_of_ten_billion_at_another_temperature(two_coins):
    data = singular.Counts(two_coins.outcomes, [25e8] * 4)
    exact, fit = (
        singular.posterior(two_coins, data, beta=0.5, method=method, rng=0)
        for method in ("quadrature", "tempering")
    )
    assert abs(fit.free_energy - exact.free_energy) < 4.5 * fit.error


def test_an_overridden_prior_counts_in_the_free_energy():
    class Moved(singular.NormalMean):
        def log_prior(self, w):
            return known.log_normal(w, 1, 0.5).sum(axis=-1)

    fit = singular.posterior(Moved(), [2.0], method="tempering", rng=0)
    assert abs(fit.free_energy + known.log_normal(1, sd=1.25**0.5)) < 4.5 * fit.error


def test_particles_beyond_the_mixture_move_although_it_suits_the_rest(rng):
    # Left in place, those with low energies would gain weight at every temperature.
    def evaluate(w):
        return np.zeros(len(w)), np.minimum(w[:, 0] ** 2, (w[:, 0] - 100) ** 2) / 2

    far = np.arange(2000) < 700
    w = rng.standard_normal((2000, 1)) + 100 * far[:, None]
    particles = Particles(w.copy(), *evaluate(w))
    kernel = Metropolis(Path(None, evaluate), 1, w[~far], dict.fromkeys(Move, 0.5), rng)
    kernel.mix(RankAutocorrelation(particles), most_sweeps=9)
    assert (particles.w != w)[far].mean() > 0.2
