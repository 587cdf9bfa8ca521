"""The free Gaussian mixture."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import mixture
from sklearn.base import clone

from fkslt import fisher
from fkslt.fisher import GaussianMixture, scores

KINDS = ["full", "tied", "diag", "spherical"]


def clusters(dimension, n=300):
    rng = np.random.default_rng(dimension)
    y = rng.integers(3, size=n)
    shear = np.eye(dimension) + 0.4 * np.tri(dimension, k=-1)
    return rng.normal(size=(n, dimension)) @ shear + 4 * y[:, None], y


def peer(kind, x):
    return mixture.GaussianMixture(3, covariance_type=kind, random_state=0).fit(x)


@pytest.mark.parametrize("dimension", [1, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_density_is_scikit_learns_and_the_score_is_its_gradient(kind, dimension):
    x, _ = clusters(dimension)
    fitted = peer(kind, x)
    model, theta = GaussianMixture.from_sklearn(fitted)
    assert_allclose(model.log_density(x, theta), fitted.score_samples(x), rtol=1e-10)
    differences = [
        (model.log_density(x, theta + h) - model.log_density(x, theta - h)) / 2e-6
        for h in 1e-6 * np.eye(len(theta))
    ]
    assert_allclose(scores(model, x, theta).T, differences, atol=1e-6)
    blocks = model.blocks()
    assert np.concatenate(list(blocks.values())).tolist() == list(range(len(theta)))
    assert_allclose(theta[blocks["weights"]], fitted.weights_[:-1])
    assert_allclose(theta[blocks["means"]], fitted.means_.ravel())


def test_scores_have_mean_zero_under_the_model():
    model = GaussianMixture(2, dimension=2, covariance="full")
    theta = [0.3, -1, 0, 1, 0.5, 1, 0.6, 2, 0.5, -0.2, 0.7]
    line = np.arange(-12, 12, 0.1)
    x = np.reshape(np.meshgrid(line, line), (2, -1)).T
    mass = np.exp(model.log_density(x, theta)) * 0.01
    assert mass.sum() == pytest.approx(1)
    assert_allclose(mass @ scores(model, x, theta), 0, atol=1e-10)


@pytest.mark.parametrize("covariance", ["diag", "full"])
@pytest.mark.parametrize("dimension", [1, 3])
@pytest.mark.filterwarnings("ignore:the labels are too few")
def test_the_fit_is_stationary_and_serves_the_two_step(covariance, dimension):
    x, y = clusters(dimension)
    model = GaussianMixture(3, dimension=dimension, covariance=covariance)
    fit = fisher.fit_two_step(
        model, x[:200], y[:200] == 1, unlabeled=x[200:], loss="squared", rng=0
    )
    assert fit.converged
    assert_allclose(scores(model, x, fit.theta).mean(axis=0), 0, atol=1e-5)
    assert model.log_density(x, fit.theta).mean() >= peer(covariance, x).score(x)
    assert np.mean((fit.discriminant(x[200:]) > 0) == (y[200:] == 1)) > 0.85
    assert np.isfinite(fit.covariance).all()


def test_a_fit_with_components_to_spare_still_converges():
    x, model = np.random.default_rng(0).normal(size=2000), GaussianMixture(3)
    theta, converged = model.fit(x, 0)
    assert converged
    assert_allclose(scores(model, x, theta).mean(axis=0), 0, atol=1e-5)


def test_free_means_are_realizable_but_on_the_boundary(cases):
    found = fisher.realizability(GaussianMixture(2), cases["B"][1])
    assert found.realizable and found.on_boundary
    assert_allclose(found.theta, [0.5, -1, 1, 1, 1], atol=1e-6)
    assert_allclose(found.w, [0.4, 0, 0, 0, 0], atol=1e-6)


@pytest.mark.parametrize("covariance", ["diag", "full"])
def test_awkward_points_get_the_right_scores(covariance):
    one, two = (GaussianMixture(k, covariance=covariance) for k in (1, 2))
    assert_allclose(scores(one, [2], [0, 1]), [[2, 1.5]])  # the gradient is positive
    far = scores(two, [41], [0.25, -1, 1, 1, 1])
    assert_allclose(far, [[-4 / 3, 0, 40, 0, 799.5]], atol=1e-12)
    x, theta = np.array([0, 3, 200, 255]), np.array([0.5, 10, 250, 900, 400])
    expected = scores(two, x.astype(float), theta)
    assert_allclose(two.score(x.astype(np.uint8), theta), expected)
    assert_allclose(two.score(pd.DataFrame({"x": x}), theta), expected)
    assert_allclose(scores(two, x + 1e9, theta + [0, 1e9, 1e9, 0, 0]), expected)


@pytest.mark.parametrize("covariance", ["diag", "full"])
@pytest.mark.parametrize("offset, unit", [(1e9, 1), (0, 1e-8), (0, 1e8)])
def test_the_fit_ignores_origin_and_units(covariance, offset, unit):
    x, _ = clusters(2)
    model, moved = GaussianMixture(3, dimension=2, covariance=covariance), x * unit
    moved += offset
    before, after = (
        model.log_density(data, fisher.fit_marginal(model, data, rng=0))
        for data in (x, moved)
    )
    assert_allclose(after + 2 * np.log(unit), before, atol=1e-4)


@pytest.mark.parametrize("covariance", ["diag", "full"])
@pytest.mark.parametrize("x", [[1.0] * 9, [0, 0, 0, 1, 1, 1], [0, 1, 2, 3, 4, 400]])
def test_a_collapsed_component_is_reported(covariance, x):
    model = GaussianMixture(3, covariance=covariance)
    with pytest.warns(UserWarning, match="collapsed"):
        theta = fisher.fit_marginal(model, x, rng=0)
    assert np.isfinite(scores(model, x, theta)).all()


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: GaussianMixture(0), "positive integer"),
        (lambda: GaussianMixture(2, covariance="tied"), "'diag' or 'full'"),
        (lambda: GaussianMixture.from_sklearn(mixture.GaussianMixture()), "fitted"),
        (lambda: GaussianMixture(3).fit([1, 2]), "too few"),
        (lambda: GaussianMixture(1).fit([1, np.nan]), "NaN"),
        (lambda: GaussianMixture(1).fit(["a", "b"]), "table of numbers"),
        (lambda: GaussianMixture(1).fit(np.eye(3)), "dimension=3"),
        (lambda: scores(GaussianMixture(1), [1], [0]), "2 numbers"),
        (lambda: scores(GaussianMixture(1), [1], [0, -1]), "parameter space"),
        (lambda: scores(GaussianMixture(2), [1], [2, 0, 0, 1, 1]), "parameter space"),
        (lambda: scores(GaussianMixture(1, covariance="full"), [1], [0, 0]), "space"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("kind", KINDS)
def test_a_mixture_set_by_hand_is_used_as_it_stands(kind):
    x, _ = clusters(2)
    source, by_hand = peer(kind, x + 1), mixture.GaussianMixture(covariance_type=kind)
    for name in ("weights_", "means_", "precisions_cholesky_"):
        setattr(by_hand, name, getattr(source, name))
    step = clone(fisher.FisherScores(by_hand)).fit(x)
    assert_allclose(step.model_.log_density(x, step.theta_), by_hand.score_samples(x))


@pytest.mark.parametrize("kind", KINDS)
def test_a_mixture_in_float32_gives_its_densities(kind):
    x, _ = clusters(3)
    fitted = peer(kind, x.astype(np.float32))
    model, theta = GaussianMixture.from_sklearn(fitted)
    assert_allclose(model.log_density(x, theta), fitted.score_samples(x), atol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("weight", [0, 1e-17, 1e-13])
@pytest.mark.parametrize("light", range(3))
def test_a_tiny_weight_keeps_its_share_of_the_density(kind, weight, light):
    x, _ = clusters(2)
    fitted = peer(kind, x)
    fitted.weights_ = np.insert([0.1, 0.9], light, weight)
    fitted.means_[light] += 100
    x = np.vstack([x, fitted.means_])
    model, theta = GaussianMixture.from_sklearn(fitted)
    with np.errstate(divide="ignore"):
        assert_allclose(model.log_density(x, theta), fitted.score_samples(x))
    assert np.isfinite(scores(model, x, theta)).all()


@pytest.mark.parametrize("kind", KINDS)
def test_a_mixture_with_other_densities_is_refused(kind):
    x, _ = clusters(2)
    bayesian = mixture.BayesianGaussianMixture(covariance_type=kind).fit(x)
    stale, heavy = peer(kind, x), peer(kind, x)
    stale.covariances_ *= 2
    heavy.weights_ *= 2
    for fitted, cause in [(bayesian, "Bayesian"), (stale, "disagree"), (heavy, "sum")]:
        with pytest.raises(ValueError, match=cause):
            GaussianMixture.from_sklearn(fitted)
        with pytest.raises(ValueError, match=cause):
            fisher.FisherScores(fitted).fit(x)
    with pytest.raises(ValueError, match="Bayesian"):
        fisher.FisherScores(clone(bayesian)).fit(x)
