"""The singular Fisher kernel of two coins: λ, m and the exact Bayes learning curve."""

from functools import cache

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose
from scipy import linalg, special

from fkslt import singular
from fkslt.montecarlo import Estimate

pytestmark = pytest.mark.filterwarnings("error")


def halve(total, order=8):
    """Return Gauss nodes and weights for the Binomial(total, 1/2) law."""
    k = np.arange(1, order)
    nodes, vectors = linalg.eigh_tridiagonal(
        np.full(order, total / 2), np.sqrt(k * (total - k + 1) / 4)
    )
    return zip(nodes, vectors[0] ** 2)


@cache
def exact_bayes_risk(n):
    """Return n E[G - S] by quadrature over both the counts and the parameters."""
    tables = [
        (first, heads - first, second, n - heads - second, p * q * r)
        for heads, p in halve(n)
        for first, q in halve(heads)
        for second, r in halve(n - heads)
    ]
    counts, chance = np.array(tables)[:, :4], np.array(tables)[:, 4]

    # The grid follows the posterior out to nine standard errors.
    reach = 9 / np.sqrt(n)
    root, root_mass = special.roots_sh_legendre(48)
    z, z_mass = special.roots_legendre(28)
    theta = min(0.5, reach**0.5) * root[:, None, None] ** 2
    width = np.minimum(0.5, reach / (2 * theta))
    w, b = width * z[:, None], min(0.25, reach) * z
    prior = (root * root_mass)[:, None, None] * width * np.outer(z_mass, z_mass)
    ratio = np.array(  # q / p for each outcome
        [
            ((1 + theta**2 * x) * (1 + b * y) + 2 * w * theta * x * y).ravel()
            for x in (1, -1)
            for y in (1, -1)
        ]
    )
    post = special.softmax(counts @ np.log(ratio) + np.log(prior.ravel()), axis=1)
    return -n * chance @ np.log(post @ ratio.T).mean(axis=1)


def test_threshold_and_multiplicity():
    w, b, theta = sp.symbols("w b theta")
    found = singular.real_log_canonical_threshold(b**2 + theta**4 + 4 * w**2 * theta**2)
    assert (found.value, found.multiplicity) == (1, 2)


def test_divergence_near_the_origin(two_coins):
    theta, w, b = 1e-2, 7e-3, 1e-4  # the three terms are of like size
    leading = (b**2 + theta**4 + 4 * w**2 * theta**2) / 2
    assert_allclose(singular.kl_divergence(two_coins, [theta, w, b]), leading, 1e-3)


def test_the_integral_grows_like_pi_log_n_over_n(two_coins):
    sizes, scaled = np.array([10**6, 10**8]), []
    for n in sizes:
        even = singular.Counts(two_coins.outcomes, [n / 4] * 4)  # so that K_n = K
        free_energy = singular.posterior(two_coins, even).free_energy
        scaled.append(n * np.exp(n * np.log(4) - free_energy))
    assert_allclose(np.diff(scaled) / np.diff(np.log(sizes)), np.pi, rtol=0.005)


@pytest.mark.parametrize(
    ("n", "value"), [(10**2, 0.609), (10**4, 0.906), (10**6, 0.936), (10**8, 0.951)]
)
def test_exact_learning_curve(n, value):
    assert_allclose(exact_bayes_risk(n), value, atol=5e-4)


@pytest.mark.parametrize("n", [10**2, 10**4, 10**6, 10**8])
def test_simulation_meets_the_exact_curve(two_coins, n):
    errors = singular.simulate_errors(two_coins, n=n, replications=60, rng=0)
    found = Estimate.of(
        (errors.samples["generalization"] + errors.samples["leave_one_out"]) / 2
    )
    assert errors.unconverged_fraction == 0
    assert abs(found.value - exact_bayes_risk(n)) < 4.5 * found.se
    assert found.value + 4.5 * found.se < 1  # still short of λ
