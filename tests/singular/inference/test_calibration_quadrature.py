"""The error that quadrature reports, against integrals known by other means.

Each problem draws a model and data, and gives the exact free energy.
"""

import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import integrate, special, stats

from fkslt import singular
from tests.singular.inference.known import categories, log_normal, sine_wave

SLACK = 1e-7  # the accuracy of the reference values
POINT = [0.0]  # the data of a problem whose likelihood ignores them


def model(bounds, log_likelihood, support=None, share=1.0):
    """A flat prior on the box, or on the part ``support``, which has this share."""
    low, high = np.transpose(bounds)

    def inside(w):
        in_box = ((low <= w) & (w <= high)).all(axis=-1)
        return in_box if support is None else in_box & support(w)

    def sample_prior(size, rng):
        w = rng.uniform(low, high, (int(2 * size / share) + 100, len(low)))
        return w[inside(w)][:size]

    level = -np.log(share * np.prod(high - low, dtype=float))
    return SimpleNamespace(
        bounds=bounds,
        log_likelihood=log_likelihood,
        log_prior=lambda w: np.where(inside(w), level, -np.inf),
        sample_prior=sample_prior,
    )


def landscape(bounds, log_height, **prior):
    return model(bounds, lambda x, w: log_height(w)[..., None] + 0 * x, **prior)


def two_modes_of_unequal_mass(rng):
    x = rng.normal(4, 1, 300)
    square = model([(-15, 17)], lambda x, w: log_normal(x, w**2))
    square.log_prior = lambda w: log_normal(w[..., 0], 1, 2)
    square.sample_prior = lambda size, rng: rng.normal(1, 2, (size, 1))
    w = np.linspace(-3, 3, 3001)[:, None]
    logs = log_normal(x, w**2).sum(axis=1) + square.log_prior(w)
    return square, x, -special.logsumexp(logs) - np.log(0.002)


def narrow_mode_in_a_wide_prior(rng):
    d, n = rng.integers(1, 4), 10 ** rng.integers(2, 7)
    wide = model([(-1e3, 1e3)] * d, lambda x, w: log_normal(x, w[:, None]).sum(-1))
    data = singular.Counts(rng.uniform(-900, 900, (1, d)), [n])
    return wide, data, d * (np.log(2e3) + np.log(n) / 2 - (n - 1) * log_normal(0))


def several_modes(rng):
    d = rng.integers(1, 4)
    centres, sds = rng.uniform(-0.8, 0.8, (4, d)), 10 ** rng.uniform(-2.3, -1.6, (4, 1))

    def log_height(w):
        return np.logaddexp.reduce(log_normal(w[:, None], centres, sds).sum(-1), -1)

    return landscape([(-1, 1)] * d, log_height), POINT, d * np.log(2) - np.log(4)


def spike_on_a_plateau(rng):
    d = rng.integers(1, 4)
    centre, sd = rng.uniform(-0.8, 0.8, d), [3e-4, 6e-3, 2e-2][d - 1]
    spike = landscape(
        [(-1, 1)] * d, lambda w: np.logaddexp(0, log_normal(w, centre, sd).sum(-1))
    )
    return spike, POINT, -np.log1p(2.0**-d)


def spike_on_a_broad_mode(rng):
    centre = rng.uniform(-2, 2)

    def log_height(w):
        return np.logaddexp(log_normal(w), log_normal(w, centre, 4e-3) - 3)[:, 0]

    return landscape([(-9, 9)], log_height), POINT, np.log(18) - np.log1p(np.exp(-3))


def frequency(rng, span=100):
    t = rng.uniform(0, span, 60)
    y = np.sin(rng.uniform(1, 9) * t) + rng.normal(0, 0.5, 60)
    wave = model([(0, 2), (0, 10)], sine_wave)
    # The amplitude is integrated exactly, and the frequency by short equal steps.
    omega, step = np.linspace(0, 10, 400 * span, retstep=True)
    s = np.sin(omega[1:, None] * t)
    a, sd = s @ y / (s**2).sum(1), 0.5 / np.sqrt((s**2).sum(1))
    inside = special.ndtr((2 - a) / sd) - special.ndtr(-a / sd) + 1e-300
    logs = log_normal(y, a[:, None] * s, 0.5).sum(1) - log_normal(0, 0, sd)
    log_z = special.logsumexp(logs + np.log(inside)) + np.log(step / 20)
    return wave, np.column_stack([t, y]), -log_z


def mixture_in_wide_bounds(rng):
    reach, shift = 10 ** rng.uniform(3, 7), rng.choice([2.5, -4, 300])
    x = np.append(rng.normal(0, 1, 80), rng.normal(shift, 1, 20))
    bounds = -reach * rng.uniform(0.5, 1), reach
    mixture = singular.ContaminatedNormal(bounds)
    # The likelihood is a polynomial in the weight, and far from the data is flat in b.
    a, mass = special.roots_sh_legendre(51)
    b = np.unique(np.append(np.arange(-200, 200), np.arange(-200, 200) + 10 * shift))
    w = np.stack(np.broadcast_arrays(a[:, None], b / 10), axis=-1)
    near = special.logsumexp(mixture.log_likelihood(x, w).sum(-1), b=mass[:, None] / 10)
    far = log_normal(x).sum() + np.log((np.ptp(bounds) - len(b) / 10) / 101)
    return mixture, x, np.log(np.ptp(bounds)) - np.logaddexp(near, far)


def oblique_ridge(rng):
    angle, across = rng.uniform(0, np.pi), 10 ** rng.uniform(-3, -2)
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    centre, floor = rng.uniform(-0.2, 0.2, 2), rng.choice([-np.inf, -3])

    def log_height(w):
        ridge = log_normal((w - centre) @ turn, 0, np.array([0.12, across])).sum(-1)
        return np.logaddexp(ridge, floor)

    return landscape([(-1, 1)] * 2, log_height), POINT, -np.log(0.25 + np.exp(floor))


def ring(rng):
    radius, sd, centre = rng.uniform(0.3, 0.7), 0.004, rng.uniform(-0.2, 0.2, 2)
    circle = landscape(
        [(-1, 1)] * 2, lambda w: log_normal(np.hypot(*(w - centre).T), radius, sd)
    )
    return circle, POINT, -np.log(2 * np.pi * radius / 4)


def thin_ring_on_a_plateau(rng):
    """Most cells miss it, unless a neighbour that has found it shows it to them."""
    radius, centre = rng.uniform(0.3, 0.7), rng.uniform(-0.2, 0.2, 2)

    def log_height(w):
        return np.logaddexp(-2, log_normal(np.hypot(*(w - centre).T), radius, 1e-3))

    exact = -np.log(2 * np.pi * radius / 4 + np.exp(-2))
    return landscape([(-1, 1)] * 2, log_height), POINT, exact


def frequency_that_the_search_may_miss(rng):
    """Only the roughness between the nodes says that there may be a peak."""
    t, true = rng.uniform(0, 1e4, 40), rng.uniform(1, 9)
    data = np.column_stack([t, rng.normal(np.sin(true * t), 0.5)])
    wave = model([(0, 10)], lambda x, w: log_normal(x[:, 1], np.sin(w * x[:, 0]), 0.5))
    omega, step = np.linspace(true - 5e-3, true + 5e-3, 2001, retstep=True)
    logs = wave.log_likelihood(data, omega[:, None]).sum(axis=1)
    return wave, data, -special.logsumexp(logs) - np.log(step / 10)


def simplex(rng, d=2):
    counts = np.zeros(d + 1, int)
    counts[rng.integers(d + 1)] = 10 ** rng.uniform(1, 5)
    counts += rng.integers(0, 2, d + 1)
    share = 1 / special.factorial(d)
    flat = model([(0, 1)] * d, categories, lambda w: w.sum(-1) < 1, share)
    log_z = special.gammaln(counts + 1).sum() - special.gammaln(counts.sum() + d + 1)
    return flat, singular.Counts(np.arange(d + 1), counts), np.log(share) - log_z


def curved_edge(rng):
    pull, angle = 10 ** rng.uniform(0, 4), rng.uniform(0, 2 * np.pi)
    disc = landscape(
        [(-1, 1)] * 2,
        lambda w: pull * (w @ [np.cos(angle), np.sin(angle)] - 1),
        support=lambda w: (w**2).sum(-1) < 1,
        share=np.pi / 4,
    )
    return disc, POINT, -np.log(2 * special.ive(1, pull) / pull)


def uniform_up_to(rng):
    n, largest = int(10 ** rng.uniform(1, 9)), rng.choice([rng.uniform(1, 9), 4.99999])
    uniform = model([(0, 10)], lambda x, w: np.where(x <= w, -np.log(w), -np.inf))
    log_z = (1 - n) * np.log(largest) + np.log1p(-((largest / 10) ** (n - 1)))
    return uniform, singular.Counts([largest], [n]), np.log(10 * (n - 1)) - log_z


def uniform_between(rng):
    x = rng.uniform(*np.sort(rng.uniform(-1, 1, 2)), 200)

    def log_likelihood(x, w):
        low, high = w[:, :1], w[:, 1:]
        return np.where((low <= x) & (x <= high), -np.log(np.abs(high - low)), -np.inf)

    log_z = -198 * np.log(np.ptp(x)) - np.log(199 * 198 * 100)
    return model([(-5, 5)] * 2, log_likelihood), x, -log_z


def window(rng):
    """U[w - 1/2, w + 1/2], of which the posterior is a short interval."""
    x = rng.uniform(-4, 4) + rng.uniform(-0.5, 0.5, 1000)
    slide = model([(-5, 5)], lambda x, w: np.where(abs(x - w) < 0.5, 0, -np.inf))
    return slide, x, -np.log((1 - np.ptp(x)) / 10)


def small_step(rng):
    at, rise = rng.uniform(0, 1), 10 ** rng.uniform(-2, 1.5)
    step = landscape([(0, 1)] * 2, lambda w: rise * (w[:, 0] > at))
    return step, POINT, -np.log(at + (1 - at) * np.exp(rise))


def kinks(rng):
    x = np.sort(rng.laplace(size=15))
    laplace = model([(-30, 30)], lambda x, w: -np.abs(x - w))
    z, _ = integrate.quad(
        lambda w: np.exp(-np.abs(x - w).sum()), -30, 30, points=x, epsabs=0, limit=200
    )
    return laplace, x, -np.log(z / 60)


def pole(rng):
    a, counts = rng.uniform(0.4, 0.9), rng.permutation([0, 10 ** rng.integers(0, 5)])
    coin = model([(0, 1)], categories)
    coin.log_prior = lambda w: stats.beta.logpdf(w[..., 0], a, a)
    coin.sample_prior = lambda size, rng: rng.beta(a, a, (size, 1))
    exact = special.betaln(a, a) - special.betaln(*(a + counts))
    return coin, singular.Counts([0, 1], counts), exact


def prior_far_narrower_than_its_bounds(rng):
    start = rng.uniform(-1e5, 1e5, 2)
    narrow = model([(s, s + 1) for s in start], lambda x, w: 0 * (x + w[:, :1]))
    narrow.bounds = [(-1e6, 1e6)] * 2
    return narrow, POINT, 0.0


def ten_billion_counts(rng):
    counts = rng.multinomial(10**10, rng.dirichlet([3, 3, 3]))
    flat = model([(0, 1)] * 2, categories, lambda w: w.sum(-1) < 1, 0.5)
    n, p = counts.sum(), counts / counts.sum()
    log_z = counts @ np.log(p) + np.log(4 * np.pi / n) + np.log(p).sum() / 2  # Laplace
    return flat, singular.Counts([0, 1, 2], counts), -log_z


def mode_outside_the_bounds(rng):
    centre = rng.uniform(1.5, 2.5)
    both = landscape([(-4, 4)], lambda w: log_normal(np.abs(w[:, 0]), centre, 0.1))
    both.bounds = [(0, 4)]
    return both, POINT, np.log(4)


def infinite_bounds(rng):
    line = model([(-9, 9)], lambda x, w: log_normal(x, w))
    line.bounds = [(-np.inf, np.inf)]
    return line, rng.normal(size=1), np.log(18)


def a_dozen_parameters(rng):
    x = rng.normal(size=(1, 12))
    return singular.NormalMean(12), x, -log_normal(x, 0, np.sqrt(2)).sum()


def fast_frequency(rng):
    return frequency(rng, span=1000)


def solid_simplex(rng):
    return simplex(rng, d=3)


def ordered_means(rng):
    """Three means in order, which takes a sixth of a posterior that is symmetric."""
    centre, sd = rng.uniform(-1, 1), rng.uniform(0.05, 0.3)
    ordered = landscape(
        [(-3, 3)] * 3,
        lambda w: log_normal(w, centre, sd).sum(-1),
        support=lambda w: (np.diff(w) > 0).all(-1),
        share=1 / 6,
    )
    return ordered, POINT, np.log(216)


def oblique_step(rng):
    d, rise = rng.integers(2, 4), rng.uniform(0.1, 3)
    normal = rng.normal(size=d)
    step = landscape([(-1, 1)] * d, lambda w: rise * (w @ normal > 0))
    return step, POINT, -np.log((1 + np.exp(rise)) / 2)


WITHIN_REACH = [
    two_modes_of_unequal_mass,
    narrow_mode_in_a_wide_prior,
    several_modes,
    spike_on_a_plateau,
    spike_on_a_broad_mode,
    frequency,
    mixture_in_wide_bounds,
    oblique_ridge,
    ring,
    thin_ring_on_a_plateau,
    frequency_that_the_search_may_miss,
    simplex,
    uniform_up_to,
    uniform_between,
    window,
    small_step,
    kinks,
    pole,
    prior_far_narrower_than_its_bounds,
    ten_billion_counts,
]
BEYOND_REACH = [mode_outside_the_bounds, infinite_bounds, a_dozen_parameters]
AT_THE_LIMIT = [curved_edge, fast_frequency, solid_simplex, ordered_means, oblique_step]


def ratios(problem, seeds):
    """Return error / reported error for each call that neither warns nor refuses."""
    found = []
    for seed in seeds:
        subject, data, exact = problem(np.random.default_rng(seed))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                fit = singular.posterior(subject, data, method="quadrature")
            except ValueError:
                continue
        if fit.converged:
            found.append((fit.free_energy - exact) / (fit.error + SLACK))
        else:
            assert any("tempering" in str(warning.message) for warning in caught)
    return np.array(found)


@pytest.mark.parametrize("problem", WITHIN_REACH)
@pytest.mark.parametrize(
    "seeds", [range(2), pytest.param(range(2, 10), marks=pytest.mark.release)]
)
def test_answers_come_with_honest_errors(problem, seeds):
    found = ratios(problem, seeds)
    assert len(found) > 0.8 * len(seeds)
    assert np.sqrt(np.mean(found**2)) < 2


@pytest.mark.parametrize("problem", BEYOND_REACH)
def test_what_is_beyond_reach_is_not_answered(problem):
    assert len(ratios(problem, range(3))) == 0


@pytest.mark.release
@pytest.mark.parametrize("problem", AT_THE_LIMIT)
def test_hard_problems_are_right_or_flagged(problem):
    assert (np.abs(ratios(problem, range(2))) < 2).all()


@pytest.mark.parametrize(
    "problem", [curved_edge, solid_simplex, mode_outside_the_bounds]
)
@pytest.mark.parametrize(
    "seeds", [range(1), pytest.param(range(1, 6), marks=pytest.mark.release)]
)
@pytest.mark.filterwarnings("ignore:.*leave_one_out")
def test_the_default_answers_what_the_grid_cannot(problem, seeds):
    for seed in seeds:
        subject, data, exact = problem(np.random.default_rng(seed))
        fit = singular.posterior(subject, data, rng=seed)
        assert fit.converged and abs(fit.free_energy - exact) < 4.5 * fit.error
