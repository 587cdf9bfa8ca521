"""Singular BIC solves its equations, however far apart the losses are."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from fkslt.singular import LearningCoefficient, singular_bic

TABLE = [
    [LearningCoefficient(1 + i + j, 1 + i % 2) for j in range(i + 1)] for i in range(4)
]


@pytest.mark.parametrize("scale", [0, 1, 30, 2000, -2000])
def test_the_result_solves_the_defining_equations(scale, rng):
    losses, n = 1e5 - scale * rng.random(4).cumsum(), 50
    log_z = -singular_bic(losses, TABLE, n)
    for i, row in enumerate(TABLE):
        given = [
            (c.multiplicity - 1) * np.log(np.log(n)) - c.value * np.log(n) - losses[i]
            for c in row
        ]
        weights = special.log_softmax(log_z[: i + 1])
        assert_allclose(log_z[i], special.logsumexp(given + weights), rtol=1e-12)


def test_a_tie_between_two_models():
    # Z_0 is negligible and Z_22 = Z_1, so the last equation becomes Z_2² = Z_21 Z_1.
    rows = [[4], [1.5, 4.5], [1.5, 3.5, 4.5]]
    table = [[LearningCoefficient(value, 2) for value in row] for row in rows]
    loss, n = -69031.1535799, 21292173
    found = singular_bic([7e6, loss, loss], table, n)
    expected = loss + np.array([4.5, 4]) * np.log(n) - np.log(np.log(n))
    assert_allclose(found[1:], expected, rtol=1e-12)


def test_regular_models_get_bic():
    table = [[LearningCoefficient(i + 1, 1)] * (i + 1) for i in range(3)]
    losses = np.array([900, 20, 19.5])
    assert_allclose(singular_bic(losses, table, 80), losses + np.log(80) * np.r_[1:4])


@pytest.mark.parametrize(
    ("losses", "table", "n", "message"),
    [
        ([1, np.nan], TABLE[:2], 9, "finite"),
        ([1, 2], TABLE, 9, "row for each"),
        ([1, 2], [[0.5], [0.5, 1]], 9, "LearningCoefficient"),
        ([1], TABLE[:1], 1, "n must"),
    ],
)
def test_bad_input_is_named(losses, table, n, message):
    with pytest.raises(ValueError, match=message):
        singular_bic(losses, table, n)
