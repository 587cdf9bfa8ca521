"""Theorem 1 as a computation."""

import numpy as np
import pytest
from scipy import stats

from fkslt import fisher


def test_heavy_tailed_core_model_obeys_lemma_1(make):
    found = fisher.realizability(*make.core(stats.cauchy(-1), stats.cauchy(1), 0.3))
    assert found.realizable and not found.on_boundary
    np.testing.assert_allclose([*found.theta, *found.w, found.b], [0.3, 0.42, -0.4])


def test_zero_residual_is_not_enough(cases, make):
    classes = np.array([[4, 3, 4, 1], [1, 2, 4, 5]]) / 12
    truth = fisher.Truth(*map(make.table, classes))
    found = fisher.realizability(cases["C"][0], truth)
    assert found.residual < 1e-9 and not found.realizable
    assert found.marginal_divergence == pytest.approx(0.0487, abs=5e-5)


def test_a_free_mean_is_unrealizable_and_on_the_boundary(cases, make):
    found = fisher.realizability(make.FreeMean(), cases["A"][1])
    assert not found.realizable and found.residual > 0.1 and found.on_boundary
    with pytest.raises(ValueError, match="not realizable"):
        fisher.risk_coefficient(make.FreeMean(), cases["A"][1], r=1)


def test_a_zero_weight_is_on_the_boundary(make):
    laws = [make.table(p) for p in ([0.6, 0.2, 0.2], [0.2, 0.6, 0.2], [0.2, 0.2, 0.6])]
    found = fisher.realizability(fisher.FixedMixture(laws), fisher.Truth(*laws[:2]))
    assert found.realizable and found.on_boundary


@pytest.mark.parametrize("centre", [0, 0.7])
def test_singular_coins(make, centre):
    fair, heads, tails = (make.table([1 - p, p], [-1, 1]) for p in (0.5, 0.7, 0.3))
    found = fisher.realizability(make.Coin(2, centre), fisher.Truth(fair, fair))
    assert found.realizable and found.rank == 0 and not found.on_boundary
    with pytest.raises(ValueError, match="Part II"):
        fisher.risk_coefficient(make.Coin(2, centre), fisher.Truth(fair, fair), r=1)
    for power in (3, 4, 5):
        model = make.Coin(power, centre)
        flat = fisher.realizability(model, fisher.Truth(heads, tails))
        assert flat.residual == pytest.approx(0.4) and not flat.realizable


@pytest.mark.parametrize(
    ("gap", "shift", "unit"), [(0.5, 0, 1), (0.3, 0, 1), (0.5, 0, 1e-6), (1, 1e4, 1e5)]
)
def test_nearly_dependent_scores_in_any_units(gap, shift, unit):
    classes = (stats.norm(shift + mean * unit, unit) for mean in (0, gap))
    found = fisher.realizability(fisher.GaussianMixture(2), fisher.Truth(*classes, 0.3))
    assert found.realizable and found.rank == 5
    # The two components may come in either order.
    assert (abs(found.w[0]), found.b) == pytest.approx((0.42, -0.4), abs=1e-5)


def test_a_slight_misfit_is_still_a_misfit():
    truth = fisher.Truth(stats.norm(0), stats.norm(0.5), 0.3)
    found = fisher.realizability(fisher.GaussianMixture(1), truth)
    assert not found.realizable and 1e-6 < found.marginal_divergence < 1e-4


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_a_vanishing_score_does_not_take_a_live_one_with_it(make, unit):
    class TwoCoins:
        def log_density(self, x, theta):
            first, second = 2 * (x // 2) - 1, 2 * (x % 2) - 1
            means = (theta[0] - 0.7) ** 2, theta[1] / unit
            return np.log((1 + means[0] * first) * (1 + means[1] * second) / 4)

        def initial(self, x, rng):
            return [1.0, 0.1 * unit]

    truth = fisher.Truth(make.table([0.1, 0.4] * 2), make.table([0.3, 0.2] * 2))
    found = fisher.realizability(TwoCoins(), truth)
    assert found.realizable and found.rank == 1


@pytest.mark.parametrize("numerical", [False, True])
@pytest.mark.parametrize("gap", [1e-2, 1e-3])
def test_nearly_equal_components_have_bounded_scores(make, gap, numerical):
    for share, on_boundary in [(0.1, False), (0.0, True)]:
        model, truth = make.shared([0, gap], [1 - share, share], [share, 1 - share])
        if numerical:
            model = make.Reparametrised(model, lambda t: t, [0.4])
        assert fisher.realizability(model, truth).on_boundary == on_boundary
