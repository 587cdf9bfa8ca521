"""Compressed data give the posterior of the data themselves, at any degree."""

import numpy as np
import pytest
from numpy.polynomial.chebyshev import chebvander
from numpy.testing import assert_allclose

from fkslt import singular
from fkslt.singular._inference import chebyshev
from fkslt.singular._inference.predictive import by_quadrature
from fkslt.singular._models.adapter import Adapter
from fkslt.singular._models.counts import as_counts

pytestmark = pytest.mark.filterwarnings("error")

N = 400


class Secant:
    """A hyperbolic secant law with rate w. The prior all but rules out sharp ones."""

    bounds = ((0.01, 12),)

    def __init__(self, degree=None):
        self.sizes = set()  # of the data that the likelihood was asked about
        if degree is not None:
            self.interpolation_degree = lambda n: (degree,)

    def log_likelihood(self, data, w):
        self.sizes.add(len(data))
        return np.log(2 * w / np.pi) - np.logaddexp(w * data, -w * data)

    def log_prior(self, w):
        inside = (w[..., 0] >= 0.01) & (w[..., 0] <= 12)
        return np.where(inside, np.log(4) - 4 * (w[..., 0] - 0.01), -np.inf)

    def sample_prior(self, size, rng):
        return 0.01 + rng.exponential(1 / 4, (size, 1))


def secant_data(rate):
    """Evenly spaced quantiles of the law."""
    return np.log(np.tan(np.pi / 2 * (np.arange(N) + 0.5) / N)) / rate


def answers(model, data):
    fit = singular.posterior(model, data)
    return fit.free_energy, N * fit.training_error, fit.functional_variance


@pytest.mark.parametrize("degree", [0, 1, 3, 4, 15, 16, 58])
def test_compression_keeps_the_sums_of_polynomials(degree, rng):
    x = np.column_stack([rng.uniform(-1, 1, (3, 50)), [[-1, 1]] * 3])
    small = chebyshev.compress(x, (degree,))
    sums = small.counts @ chebvander(small.values, degree)
    assert_allclose(sums, chebvander(x, degree).sum(axis=1), atol=1e-9)


AWKWARD = {
    "normal": lambda rng: rng.standard_normal(200),
    "three values": lambda rng: rng.integers(3, size=200),
    "an outlier": lambda rng: np.append(rng.standard_normal(199), 1e4),
    "two tight clusters": lambda rng: rng.normal([-1, 1] * 100, 1e-9),
    "a column": lambda rng: rng.random((200, 1)),
    "fewer than the nodes": lambda rng: rng.random(5),
}


@pytest.mark.parametrize("degree", [2, 15, 58])
@pytest.mark.parametrize("kind", AWKWARD)
def test_a_gauss_rule_keeps_the_sums_with_half_the_nodes(kind, degree, rng):
    data = AWKWARD[kind](rng)
    small = chebyshev.compress_one(data, degree)
    nodes, weights = small.gauss
    assert len(nodes) <= degree // 2 + 1
    assert nodes.shape[1:] == small.values.shape[1:] == data.shape[1:]
    assert data.min() <= nodes.min() <= nodes.max() <= data.max()

    def polynomials(x):
        return chebvander(2 * (x.ravel() - data.min()) / np.ptp(data) - 1, degree)

    expected = polynomials(data).sum(axis=0, keepdims=True)
    assert_allclose(weights @ polynomials(nodes), expected, atol=1e-6)
    assert_allclose(small.counts @ polynomials(small.values), expected, atol=1e-6)


def test_a_gauss_rule_is_held_to_errors_that_add_up_in_step():
    """On these data the first polynomial that the rule misses is -1 at every node."""
    data, degree = np.cos(np.pi * (np.arange(N) + 0.5) / N), 9
    one, shared = (
        chebyshev.compress_one(data, degree),
        chebyshev.compress(data[None], (degree,)),
    )
    nodes, weights = one.gauss
    missed = weights @ chebvander(nodes, degree + 1)[:, -1]
    assert missed == pytest.approx(-N, rel=0.01)
    rough = 2e-5 * chebvander(one.values / data.max(), degree)[:, -1]
    assert shared.resolves(rough).all()
    assert not one.resolves(rough).any()


@pytest.mark.parametrize("data", [np.full(N, 0.7), np.arange(N) % 3, secant_data(2)])
def test_one_data_set_gives_the_same_answers_through_its_gauss_rule(data):
    model = Secant(degree=250)
    assert_allclose(answers(model, data), answers(Secant(), data), atol=1e-4, rtol=0)
    assert any((size + 1) // 2 in model.sizes for size in model.sizes)


def test_a_degree_higher_than_the_data_need_is_lowered():
    model, data = Secant(degree=250), secant_data(rate=0.6)
    assert_allclose(answers(model, data), answers(Secant(), data), atol=1e-4, rtol=0)
    assert min(model.sizes) < 150
    assert N not in model.sizes


def test_a_posterior_rougher_than_the_prior_gets_the_models_own_degree():
    model, data = Secant(degree=250), secant_data(rate=10)
    assert_allclose(answers(model, data), answers(Secant(), data), atol=1e-6, rtol=0)
    assert min(model.sizes) < 20
    assert N not in model.sizes


def test_a_degree_that_is_too_low_goes_back_to_the_data():
    model, data = Secant(degree=6), secant_data(rate=1)
    assert_allclose(answers(model, data), answers(Secant(), data), atol=1e-6, rtol=0)
    assert N in model.sizes


def test_each_data_set_of_a_batch_is_solved_once_at_a_degree_that_suits_it():
    datasets = [secant_data(rate) for rate in (10, 0.8, 6, 1)]
    counted = list(map(as_counts, datasets))
    groups = list(by_quadrature(Adapter(Secant(degree=250)), counted, beta=1))
    assert len(groups) > 1
    rows = np.concatenate([group.rows for group in groups])
    found = np.concatenate([-group.grid.log_normaliser for group in groups])
    assert sorted(rows) == [0, 1, 2, 3]
    expected = [answers(Secant(), datasets[row])[0] for row in rows]
    assert_allclose(found, expected, atol=1e-3, rtol=0)
