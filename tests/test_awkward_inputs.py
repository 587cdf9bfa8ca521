"""Inputs that could give a wrong answer in silence, across the public functions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV

from fkslt import fisher, singular

NOISE = np.random.default_rng(0).normal(size=40)
MIXTURE = fisher.FixedMixture([stats.norm(-1), stats.norm(1)])
LABELS = np.repeat([1, 0], 20)
TABLE = np.column_stack([NOISE + 6 * LABELS, NOISE[::-1]])


class FreeMean:
    def log_density(self, x, theta):
        return stats.norm.logpdf(x, theta[0])

    def initial(self, x, rng):
        return np.zeros(1)


class FreeScale:
    bounds = [(0.01, 20)]

    def log_likelihood(self, data, w):
        return stats.norm.logpdf(data, 0, w[..., :1])

    def log_prior(self, w):
        return stats.uniform.logpdf(w[..., 0], 0.01, 19.99)

    def sample_prior(self, size, rng):
        return rng.uniform(0.01, 20, (size, 1))


def two_step(x, y, **options):
    return fisher.fit_two_step(MIXTURE, x, y, loss="squared", **options)


def classifier(x, y):
    return fisher.FisherKernelClassifier(MIXTURE).fit(x[:, None], y)


@pytest.mark.parametrize("offset", [1e4, 1e7, 1e9])
def test_numerical_derivatives_far_from_the_start(offset):
    assert_allclose(fisher.scores(FreeMean(), [offset], [0]), offset, rtol=1e-6)
    theta = fisher.fit_marginal(FreeMean(), NOISE + offset)
    assert_allclose(theta - offset, NOISE.mean(), atol=1e-4)


@pytest.mark.parametrize("fit", [two_step, classifier])
@pytest.mark.parametrize(
    "x, y, cause",
    [
        (NOISE[:4], ["p", np.nan, "p", np.nan], "NaN"),
        (NOISE[:4], np.ma.masked_equal([0, 1, 0, 1], 1), "masked"),
        (np.ma.masked_equal([0.0, 1, 2, -999], -999), [0, 1, 0, 1], "masked"),
        (NOISE[:4], np.array(["p", 1, "p", 1], dtype=object), "strings and numbers"),
    ],
)
def test_gaps_are_not_data(fit, x, y, cause):
    with pytest.raises(ValueError, match=cause):
        fit(x, y)


def test_gaps_are_not_sequences_or_observations():
    with pytest.raises(ValueError, match="NaN"):
        fisher.fit_marginal(fisher.HiddenMarkov(1, "abn"), ["ab", np.nan])
    with pytest.raises(ValueError, match="NaN"):
        two_step(pd.Series([0.1, pd.NA], dtype=object), [0, 1])
    with pytest.raises(ValueError, match="masked"):
        singular.posterior(singular.NormalMean(), np.ma.masked_equal([0, 9], 9))


def test_options_and_models_of_the_wrong_kind():
    with pytest.raises(ValueError, match="collection"):
        two_step(NOISE, LABELS, unlabeled=3.0)
    with pytest.raises(ValueError, match="ridge"):
        two_step(NOISE, LABELS, ridge=None)
    with pytest.raises(ValueError, match="MarginalModel"):
        fisher.fit_marginal(object(), NOISE)


def test_a_density_is_not_compared_with_a_mass():
    coins = fisher.Truth(stats.bernoulli(0.3), stats.bernoulli(0.6))
    for model in (MIXTURE, fisher.GaussianMixture(1)):
        with pytest.raises(ValueError, match="discrete"):
            fisher.realizability(model, coins)
        with pytest.raises(ValueError, match="discrete"):
            fisher.simulate_risk(model, coins, n=50, r=0)

    class Narrow(FreeMean):
        def log_density(self, x, theta):
            return super().log_density(x, theta) + 5

    with pytest.raises(ValueError, match="negative"):
        fisher.simulate_risk(Narrow(), coins, n=50, r=0, replications=4, rng=0)


def test_one_replication_has_no_standard_error():
    truth = fisher.Truth(*MIXTURE.components)
    with pytest.raises(ValueError, match="at least 2"):
        fisher.simulate_risk(MIXTURE, truth, n=50, r=0, replications=1)


def test_the_covariance_warns_when_a_weight_is_on_its_edge():
    fit = two_step(NOISE + 3, LABELS)
    with pytest.warns(UserWarning, match="constraint"):
        assert fit.covariance.shape == (3, 3)


def test_a_batch_returns_no_huge_coefficients():
    fits = fisher.fit_two_step_batch(MIXTURE, [[-2, -1, 1, 2]], [[-1, -1, 1, 1]])
    assert not fits.converged[0] and np.isnan(fits.w[0, 0])


def test_a_fitted_mixture_keeps_its_columns():
    frame = pd.DataFrame(TABLE, columns=["a", "b"])
    fitted = GaussianMixture(2, random_state=0).fit(frame)
    with pytest.raises(ValueError, match="same order"):
        fisher.FisherKernelClassifier(fitted).fit(frame[["b", "a"]], LABELS)


def test_small_units_do_not_spoil_a_mixture():
    small, plain = (
        fisher.FisherScores(random_state=0).fit(TABLE * unit) for unit in (1e-6, 1)
    )
    means = plain.model_.blocks()["means"]
    assert_allclose(small.theta_[means] * 1e6, plain.theta_[means], rtol=1e-3)
    with pytest.warns(UserWarning, match="reg_covar"):
        fisher.FisherScores(GaussianMixture(2)).fit(TABLE * 1e-6)


def test_a_search_reaches_inside_the_packages_models():
    model = fisher.FisherKernelClassifier(fisher.GaussianMixture(1), blocks=[0])
    search = GridSearchCV(model, {"model__components": [1, 2]}, cv=2)
    search.set_params(estimator__random_state=0).fit(TABLE[:, :1], LABELS)
    chosen = search.best_params_["model__components"]
    assert search.best_estimator_.model_.components == chosen
    with pytest.raises(ValueError, match="whole models"):
        fisher.FisherKernelClassifier(MIXTURE).set_params(model__components=3)


def test_a_posterior_names_an_outlier_that_spoils_leave_one_out():
    with pytest.warns(RuntimeWarning, match="observation 40 .* Refit"):
        singular.posterior(FreeScale(), np.r_[NOISE, 40])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "model", [singular.NormalMean(), singular.ContaminatedNormal((-3, 3))]
)
def test_data_beyond_the_models_reach(model):
    with pytest.raises(ValueError, match="centre and scale"):
        singular.posterior(model, NOISE + 1e9)


def test_waic_reads_nullable_floats():
    table = -1 - np.tile(NOISE.reshape(10, 4), (100, 1)) ** 2 / 10
    nullable = pd.DataFrame(table).astype("Float64")
    assert singular.waic(nullable).value == pytest.approx(singular.waic(table).value)
