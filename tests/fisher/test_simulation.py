"""The simulated risk."""

from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from scipy import stats

from fkslt import fisher

MIXTURE = fisher.FixedMixture([stats.norm(-1), stats.norm(1)])


def near(estimate, value, slack=0.0):
    return abs(estimate.value - value) < 4.5 * np.hypot(estimate.se, slack)


class FreeMean:
    def log_density(self, x, theta):
        return stats.norm.logpdf(x, theta[0])

    def initial(self, x, rng):
        return np.zeros(1)


@pytest.mark.parametrize(("loss", "known"), [("log", 1.322), ("squared", 1.435)])
def test_interior_risk(cases, loss, known):
    found = fisher.simulate_risk(
        *cases["B"], n=1000, r=1, loss=loss, replications=800, rng=0
    )
    assert near(found.scaled_risk_given_valid, known, 0.009)
    assert found.unconverged_fraction == 0


def test_each_risk_is_the_divergence_of_its_fit(cases):
    model, truth = cases["B"]
    found = fisher.simulate_risk(model, truth, n=2000, r=0.5, replications=3, rng=0)
    for theta, w, b, risk in zip(found.theta, found.w, found.b, found.scaled_risks):

        def log_ratio(x, y, theta=theta, w=w, b=b):
            fitted = (1 + y * (fisher.scores(model, x, theta) @ w + b)) / 2
            return (
                truth.log_density(x, y) - model.log_density(x, theta) - np.log(fitted)
            )

        assert risk == pytest.approx(2000 * truth.expect_joint(log_ratio), rel=1e-5)


def test_the_boundary(cases):
    options = {"n": 100, "r": 1, "replications": 2000, "rng": 0}
    with pytest.warns(match="not valid probabilities"):
        free = fisher.simulate_risk(*cases["A"], **options)
    assert free.invalid_fraction == pytest.approx(0.88, abs=0.035)
    assert np.array_equal(np.isnan(free.scaled_risks), ~free.valid)
    held = fisher.simulate_risk(*cases["A"], constrained=True, **options)
    assert held.valid.all() and near(held.scaled_risk_given_valid, 0.753, 0.007)
    np.testing.assert_allclose(held.w[free.valid], free.w[free.valid], atol=1e-7)


def test_unbounded_scores_are_never_valid(make):
    truth = fisher.Truth(stats.norm(), stats.norm())
    options = {"n": 400, "r": 0, "replications": 30, "rng": 0}
    with pytest.warns(match="100.0%"):
        found = fisher.simulate_risk(make.FreeMean(), truth, **options)
    assert np.isnan(found.scaled_risk_given_valid.value)
    held = fisher.simulate_risk(make.FreeMean(), truth, constrained=True, **options)
    # An unbounded score is continued to about 1e7, so w is held to about 1e-7.
    assert held.valid.all() and np.abs(held.w).max() < 1e-6


def test_singular_coin(make):
    fair = make.table([0.5, 0.5], [-1, 1])
    found = fisher.simulate_risk(
        make.Coin(), fisher.Truth(fair, fair), n=400, r=1, replications=300, rng=0
    )
    assert found.valid.all() and near(found.scaled_risk_given_valid, 3 / 4 + 1 / 8)
    stuck = found.theta[:, 0] == 0
    assert 0.38 < stuck.mean() < 0.65 and not found.w[stuck].any()


def test_a_process_pool_changes_nothing(cases):
    options = {"n": 1000, "r": 0, "replications": 300, "rng": 0}
    with ProcessPoolExecutor(1) as pool:
        there = fisher.simulate_risk(*cases["B"], executor=pool, **options)
    here = fisher.simulate_risk(*cases["B"], **options)
    np.testing.assert_array_equal(here.scaled_risks, there.scaled_risks)


@pytest.mark.parametrize(
    "bad", [{"n": 0}, {"n": 2.5}, {"r": -1}, {"loss": "hinge"}, {"replications": 0}]
)
def test_bad_input(cases, bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        fisher.simulate_risk(*cases["C"], **{"n": 10, "r": 1, **bad})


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
    with pytest.raises(ValueError, match="replications.*2"):
        fisher.simulate_risk(MIXTURE, truth, n=50, r=0, replications=1)


@pytest.mark.parametrize(
    "huge", [{"n": 10**9}, {"n": 10**400}, {"r": 1e12}, {"replications": 10**9}]
)
def test_sizes_past_the_limits_are_refused(cases, huge):
    with pytest.raises(ValueError, match="past the limit"):
        fisher.simulate_risk(*cases["B"], **{"n": 10, "r": 1, **huge})


def test_the_limit_counts_the_numbers_in_a_vector():
    law = stats.multivariate_normal(np.zeros(50))
    with pytest.raises(ValueError, match="past the limit"):
        fisher.Truth(law, law).sample(10**7)


class Curved:
    """A family on six points that is neither a mixture nor an exponential family."""

    basis = np.array([[-2, -1, 0, 0, 1, 2], [3, -2, 1, -3, 2, -1]]) / 2

    def log_density(self, x, theta):
        logits = theta[0] * self.basis[0] + theta[0] ** 2 * self.basis[1]
        return (logits - np.logaddexp.reduce(logits))[x.astype(int)]

    def score(self, x, theta):
        slope = self.basis[0] + 2 * theta[0] * self.basis[1]
        mean = np.exp(self.log_density(np.arange(6), theta)) @ slope
        return (slope - mean)[x.astype(int), None]

    def initial(self, x, rng):
        return [0.3]


@pytest.mark.parametrize(
    "replications", [600, pytest.param(4000, marks=pytest.mark.release)]
)
def test_theorem_2_on_a_model_that_is_not_linear_in_theta(make, replications):
    x, theta = np.arange(6), np.array([0.1])
    p, s = np.exp(Curved().log_density(x, theta)), Curved().score(x, theta)[:, 0]
    truth = fisher.Truth(*(make.table(p * (1 + y * 0.6 * s)) for y in (1, -1)))
    predicted = fisher.risk_coefficient(Curved(), truth, r=0)
    run = fisher.simulate_risk(
        Curved(), truth, n=4000, r=0, replications=replications, rng=0
    )
    assert run.valid.all() and near(run.scaled_risk_given_valid, predicted)
    assert not near(run.scaled_risk_given_valid, 3 / 2)  # as if Jᴱ were U


def test_a_standard_error_needs_two_replications(cases):
    with pytest.raises(ValueError, match="replications must be at least 2"):
        fisher.simulate_risk(*cases["A"], n=10, r=1, replications=1)
