"""Maximum likelihood for a user's model, in few parameters and in many."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from sklearn.decomposition import FactorAnalysis

from fkslt import fisher

pytestmark = pytest.mark.filterwarnings("error")


class Columns:
    """Independent normal columns, with their means and then their variances."""

    def log_density(self, x, theta):
        mean, variance = np.split(theta, 2)
        return -((x - mean) ** 2 / variance + np.log(variance)).sum(axis=1) / 2

    def score(self, x, theta):
        mean, variance = np.split(theta, 2)
        z = (x - mean) / variance
        return np.hstack([z, (z**2 - 1 / variance) / 2])

    def initial(self, x, rng):
        return np.repeat([0.0, 1.0], x.shape[1])


class OneFactor:
    """Loadings, and then the logs of the noise's variances. It starts at a saddle."""

    def log_density(self, x, theta):
        loadings, logs = np.split(theta, 2)
        covariance = np.outer(loadings, loadings) + np.diag(np.exp(logs))
        squares = np.vecdot(x @ np.linalg.inv(covariance), x)
        return -(squares + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2

    def initial(self, x, rng):
        return np.zeros(2 * x.shape[1])


class Pixels:
    def log_density(self, x, theta):
        return x @ theta - np.logaddexp(0, theta).sum()

    def score(self, x, theta):
        return x - special.expit(theta)

    def initial(self, x, rng):
        return np.zeros(x.shape[1])


@pytest.mark.parametrize("columns", [4, 20])
@pytest.mark.parametrize(("mean", "sd"), [(0, 1), (100, 15), (1e4, 30)])
def test_a_start_far_from_the_data(columns, mean, sd):
    x = np.random.default_rng(0).normal(mean, sd, (200, columns))
    means, variances = np.split(fisher.fit_marginal(Columns(), x), 2)
    assert_allclose(means, x.mean(axis=0), atol=1e-4 * sd)
    assert_allclose(variances, x.var(axis=0), rtol=1e-4)


@pytest.mark.parametrize("columns", [4, 20])
def test_columns_in_very_different_units(columns):
    class Started(Columns):
        def initial(self, x, rng):
            return np.r_[x[0], 2 * x.var(axis=0)]

    x = np.random.default_rng(0).normal(size=(200, columns))
    x *= np.geomspace(1e-3, 1e4, columns)
    _, variances = np.split(fisher.fit_marginal(Started(), x), 2)
    assert_allclose(variances, x.var(axis=0), rtol=1e-4)


@pytest.mark.parametrize("columns", [5, 16])
def test_loadings_that_start_at_zero(columns):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 1)) + rng.normal(size=(300, columns))
    x -= x.mean(axis=0)
    best = FactorAnalysis(1, tol=1e-10, svd_method="lapack").fit(x).score(x)
    theta = fisher.fit_marginal(OneFactor(), x)
    assert OneFactor().log_density(x, theta).mean() == pytest.approx(best, abs=1e-7)


def test_pixels_that_are_never_on():
    x = 1.0 * (np.random.default_rng(0).random((200, 40)) < np.resize([0, 0.3], 40))
    chances = special.expit(fisher.fit_marginal(Pixels(), x))
    assert_allclose(chances, x.mean(axis=0), atol=1e-6)


class Letters:
    """Log odds against the last letter, with no formula for the score."""

    def __init__(self, size):
        self.size = size

    def log_density(self, x, theta):
        return (np.append(theta, 0) - np.logaddexp.reduce(theta, initial=0))[x]

    def initial(self, x, rng):
        return np.zeros(self.size - 1)


@pytest.mark.parametrize("size", [12, 40])
def test_letters_that_are_never_seen(size):
    counts = np.resize([0, 1, 5, 20], size)
    theta = fisher.fit_marginal(Letters(size), np.repeat(np.arange(size), counts))
    found = special.softmax(np.append(theta, 0))
    assert_allclose(found, counts / counts.sum(), atol=1e-5)


@pytest.mark.parametrize("log_odds", [-4, -8, -12, -16, -20])
def test_the_numerical_score_of_a_rare_letter(log_odds):
    found = fisher.scores(Letters(2), [1, 1], [log_odds])
    assert_allclose(found, -special.expit(log_odds), rtol=1e-4)


@pytest.mark.parametrize("centre", [100, 1e5])
def test_a_start_on_a_straight_tail(centre):
    class Logistic:
        def log_density(self, x, theta):
            return stats.logistic.logpdf(x, theta[0])

        def initial(self, x, rng):
            return [0]

    x = centre + np.linspace(-3, 3, 50)
    assert_allclose(fisher.fit_marginal(Logistic(), x) - centre, 0, atol=1e-5)


class Regression:
    """Rows (t, y), with y normal about a curve. The first parameter is its log sd."""

    def __init__(self, curve, size):
        self.curve, self.size = curve, size

    def log_density(self, x, theta):
        misses = x[:, 1] - self.curve(x[:, 0], theta[1:])
        return -((misses / np.exp(theta[0])) ** 2) / 2 - theta[0]

    def initial(self, x, rng):
        return np.zeros(1 + self.size)


def curve_data(curve, low, high):
    rng = np.random.default_rng(0)
    t = rng.uniform(low, high, 200)
    return np.column_stack([t, curve(t) + rng.normal(0, 0.1, 200)])


def test_a_product_that_starts_at_its_saddle():
    t, y = (x := curve_data(lambda t: 2 * t, -1, 1)).T
    _, a, b = fisher.fit_marginal(Regression(lambda t, w: w.prod() * t, 2), x)
    assert a * b == pytest.approx(t @ y / (t @ t), rel=1e-6)


def test_a_tanh_unit_that_starts_at_zero():
    model = Regression(lambda t, w: w[0] * np.tanh(w[1] * t), 2)
    t, y = (x := curve_data(lambda t: 2 * np.tanh(3 * t), -1, 1)).T
    best, _ = optimize.curve_fit(lambda t, *w: model.curve(t, w), t, y, [2, 3])
    assert_allclose(np.abs(fisher.fit_marginal(model, x)[1:]), best, rtol=1e-4)


def test_round_off_far_out_is_not_taken_for_a_gain():
    class NegativeBinomial:
        def log_density(self, x, theta):
            return stats.nbinom.logpmf(x, theta[0], theta[0] / theta.sum())

        def initial(self, x, rng):
            return [1, 1]

    x = np.random.default_rng(0).binomial(10, 0.3, 300)  # the limit is Poisson's law
    with warnings.catch_warnings(action="ignore"):  # round-off decides if it converges
        size, mean = fisher.fit_marginal(NegativeBinomial(), x)
    assert size > 1000 and mean == pytest.approx(x.mean(), rel=0.01)


def test_a_start_that_is_far_in_very_different_units():
    x = np.random.default_rng(0).normal(1, 1, (200, 20)) * np.geomspace(1e-3, 1e4, 20)
    _, variances = np.split(fisher.fit_marginal(Columns(), x), 2)
    assert_allclose(variances, x.var(axis=0), rtol=1e-4)


@pytest.mark.parametrize("shape", [-3, 3])
def test_the_inflection_of_a_skew_normal_law_is_no_maximum(shape):
    class SkewNormal:
        def log_density(self, x, theta):
            return stats.skewnorm.logpdf(x, *theta)

        def initial(self, x, rng):
            return [0, 0, 1]

    x = stats.skewnorm.rvs(shape, 10, 3, size=300, random_state=0)
    best = stats.skewnorm.fit(x, shape, loc=10, scale=3)
    assert_allclose(fisher.fit_marginal(SkewNormal(), x), best, rtol=1e-3)
