"""Mass that a grid's first nodes miss, for one data set and for many at once."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from fkslt import singular
from fkslt.singular._inference import gauss_legendre
from fkslt.singular._inference.quadrature import TOLERANCE, by_quadrature
from fkslt.singular._models.adapter import Adapter

pytestmark = pytest.mark.filterwarnings("error")


class Wave:
    bounds = [(0, 2), (0, 10)]

    def log_likelihood(self, data, w):
        t, y = data.T
        return stats.norm.logpdf(y, w[..., :1] * np.sin(w[..., 1:] * t), 0.5)

    def log_prior(self, w):
        return stats.uniform.logpdf(w, 0, [2, 10]).sum(axis=-1)

    def sample_prior(self, size, rng):
        return rng.uniform(0, [2, 10], (size, 2))


class Simplex:
    bounds = [(0, 1), (0, 1)]

    def log_likelihood(self, data, w):
        return np.log(np.column_stack([w, 1 - w.sum(axis=1)]))[:, data]

    def log_prior(self, w):
        inside = (w > 0).all(axis=-1) & (w.sum(axis=-1) < 1)
        return np.where(inside, np.log(2), -np.inf)

    def sample_prior(self, size, rng):
        return rng.dirichlet([1, 1, 1], size)[:, :2]


def quadrature(model, data):
    return singular.posterior(model, data, method="quadrature")


def mixed(rng, shift=2.5):
    return np.append(rng.normal(0, 1, 80), rng.normal(shift, 1, 20))


def test_a_frequency_is_found_among_its_aliases(rng):
    t = rng.uniform(0, 100, 60)
    wave = np.sin(2.7 * t)
    y = wave + rng.normal(0, 0.5, 60)
    mean = quadrature(Wave(), np.column_stack([t, y])).expectation(lambda w: w)
    assert_allclose(mean, [wave @ y / (wave @ wave), 2.7], atol=0.01)


@pytest.mark.parametrize("counts", [[30] * 3, [300] * 3, [10**9] * 3, [70, 90, 5]])
def test_a_density_that_vanishes_on_the_faces_hides_no_mass_at_a_vertex(counts):
    fit = quadrature(Simplex(), singular.Counts([0, 1, 2], counts))
    log_z = special.gammaln(np.add(counts, 1)).sum() - special.gammaln(sum(counts) + 3)
    assert fit.converged and abs(fit.free_energy + log_z + np.log(2)) < 1e-3


def test_a_peak_between_a_face_and_an_edge_is_found():
    fit = singular.posterior(Simplex(), singular.Counts([0, 1, 2], [31665, 410, 5]))
    assert fit.converged and fit.free_energy == pytest.approx(2258.065, abs=1e-3)
    assert fit.expectation(lambda w: w[:, 1]) == pytest.approx(411 / 32083, rel=1e-3)


def test_wide_bounds_do_not_hide_a_mode(rng):
    x = mixed(rng)
    wide, snug = (
        quadrature(singular.ContaminatedNormal((-reach, reach)), x)
        for reach in (3000, 6)
    )
    assert abs(wide.free_energy - snug.free_energy - np.log(500)) < wide.error
    assert_allclose(*(fit.expectation(lambda w: w) for fit in (wide, snug)), atol=1e-3)


def test_mass_in_the_corner_of_a_simplex():
    fit = quadrature(Simplex(), np.zeros(500, int))
    assert abs(fit.free_energy - np.log(501 * 502 / 2)) < fit.error  # 11.742


def test_each_data_set_on_a_shared_grid_has_an_honest_error():
    counts = np.array(
        [[500, 0, 0], [0, 500, 1], [3, 4, 5], [1e6, 2e6, 3e6], [0, 0, 90]]
    )
    datasets = [singular.Counts(np.arange(3), row) for row in counts]
    shared = next(by_quadrature(Adapter(Simplex()), datasets, beta=1)).grid
    exact = special.gammaln(counts + 1).sum(1) - special.gammaln(counts.sum(1) + 3)
    assert (np.abs(shared.log_normaliser - exact - np.log(2)) < shared.error).all()
    assert (shared.error < TOLERANCE).all()


def test_simulation_finds_a_mode_in_wide_bounds():
    class Shifted(singular.ContaminatedNormal):
        def sample_truth(self, n, rng):
            return rng.normal(3 * (rng.random(n) < 0.3))

        def log_truth(self, data):
            return np.log(stats.norm.pdf(data[:, None], [0, 3]) @ [0.7, 0.3])

    wide, snug = (
        singular.simulate_errors(
            Shifted((-reach, reach)), n=100, replications=10, method="quadrature", rng=0
        ).samples
        for reach in (3000, 6)
    )
    assert wide["converged"].all()
    assert_allclose(wide["free_energy"] - snug["free_energy"], np.log(500), atol=1e-3)


def test_quadrature_gives_the_same_answer_every_time(rng):
    x, model = mixed(rng), singular.ContaminatedNormal((-30, 30))
    one, two = quadrature(model, x), quadrature(model, x)
    assert_allclose([one.free_energy, one.error], [two.free_energy, two.error], 1e-9)


def test_bounds_for_another_number_of_parameters():
    model = SimpleNamespace(**{k: getattr(Wave(), k) for k in dir(Wave) if k[0] != "_"})
    model.bounds = [(0, 2)]
    with pytest.raises(ValueError, match="one pair for each"):
        quadrature(model, np.ones((3, 2)))


def test_a_peak_midway_between_the_last_two_nodes_is_seen():
    x = gauss_legendre.cube_rule(1).nodes[:, 0]
    centre, sd = x[:2].mean(), (x[1] - x[0]) / 6

    def logs(at):
        return stats.norm.logpdf(at, centre, sd)[:, None]

    found = gauss_legendre.assess(logs(x), logs([0, 1]), np.ones((1, 1)), reach=0)
    mean, error = np.exp(found[:2])
    assert error > abs(1 - mean) > 0.5
