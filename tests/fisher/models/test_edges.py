"""A user's model with no formulas, at the edge of its parameter space."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from fkslt import fisher

pytestmark = pytest.mark.filterwarnings("error")

LAWS = stats.norm(-0.2), stats.norm(0.2)
SHIPPED = fisher.FixedMixture(LAWS)


class Own:
    def __init__(self, log_density, *start):
        self.log_density, self.start = log_density, start

    def initial(self, x, rng):
        return self.start


def mixture(x, theta):
    first, second = np.log([theta[0], 1 - theta[0]])
    return np.logaddexp(first + LAWS[0].logpdf(x), second + LAWS[1].logpdf(x))


def letters(x, theta):
    logs = np.log([*theta, 1 - theta.sum()])
    return logs[x] + (np.nan if np.isnan(logs).any() else 0)


@pytest.mark.parametrize("weight", [0, 1e-12, 1e-6, 1 - 1e-12, 1])
def test_scores_are_one_sided(weight):
    x = np.linspace(-3, 3, 8)
    found = fisher.scores(Own(mixture, 0.5), x, [weight])
    assert_allclose(found, fisher.scores(SHIPPED, x, [weight]), atol=1e-6)


def test_an_infinite_score_is_refused():
    root = Own(lambda x, theta: -((x - np.sqrt(theta)) ** 2), 1)
    with pytest.raises(ValueError, match="not finite"):
        fisher.scores(root, [1.0], [0])


@pytest.mark.parametrize("centre", [-1, 1])
def test_both_steps_are_those_of_the_shipped_mixture(centre):
    rng = np.random.default_rng(0)
    x = rng.normal(centre, 1, 100)
    y = x + rng.normal(size=100) > centre
    ours, shipped = (
        fisher.fit_two_step(model, x, y, loss="squared")
        for model in (Own(mixture, 0.5), SHIPPED)
    )
    assert_allclose(ours.theta, centre < 0, atol=1e-8)
    assert_allclose(ours.discriminant(x), shipped.discriminant(x), atol=1e-6)


@pytest.mark.parametrize("law", LAWS)
def test_a_true_weight_of_zero_is_on_the_boundary(law):
    found = fisher.realizability(Own(mixture, 0.5), fisher.Truth(law, law))
    assert found.realizable and found.on_boundary and found.rank == 1


@pytest.mark.parametrize("counts", [[0, 3, 5, 2], [0, 0, 5, 2]])
def test_the_other_parameters_go_on_once_one_is_at_its_bound(counts):
    theta = fisher.fit_marginal(Own(letters, *[0.25] * 3), np.repeat(range(4), counts))
    assert_allclose(theta, np.divide(counts[:3], sum(counts)), atol=1e-6)


def test_an_oblique_edge_is_not_taken_for_a_maximum():
    with pytest.warns(match="did not converge"):
        fisher.fit_marginal(Own(letters, *[0.25] * 3), np.repeat(range(3), [3, 1, 5]))


def test_nor_is_a_weight_of_zero_whose_component_is_free():
    def free(x, theta):
        weights = np.log([theta[0], 1 - theta[0]])
        return np.logaddexp(*(weights - (x[:, None] - [theta[1], 0]) ** 2 / 2).T)

    with pytest.warns(match="did not converge"):
        fisher.fit_marginal(Own(free, 0.5, 6), np.linspace(-0.5, 0.5, 20))


def test_a_likelihood_with_no_maximum_says_so():
    normal = Own(lambda x, theta: stats.norm.logpdf(x, *theta), 0, 1)
    with pytest.warns(match="did not converge"):
        fisher.fit_marginal(normal, np.full(5, 3.0))


def test_a_model_may_raise_outside_its_space():
    def normal(x, theta):
        return stats.multivariate_normal.logpdf(x, cov=theta[[[0, 1], [1, 2]]])

    rng = np.random.default_rng(0)
    x = rng.multivariate_normal([0, 0], [[1e-4, 9e-5], [9e-5, 1e-4]], 100)
    model = Own(normal, 1, 0, 1)
    theta = fisher.fit_marginal(model, x)
    assert_allclose(theta, (x.T @ x / len(x))[np.triu_indices(2)], rtol=1e-5)
    assert_allclose(fisher.scores(model, x, theta).mean(axis=0) * theta, 0, atol=1e-5)
