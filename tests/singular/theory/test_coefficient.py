from fractions import Fraction
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

from fkslt import singular
from fkslt.singular import LearningCoefficient, ReducedRank, learning_coefficient


def with_charts(*exponents):
    charts = [
        singular.Chart(k=k, h=h, rho=np.positive, density=1.0) for k, h in exponents
    ]
    return SimpleNamespace(charts=lambda: charts)


@pytest.mark.parametrize(
    ("model", "value", "multiplicity"),
    [
        (singular.MonomialRegression((1, 1)), "1/2", 2),
        (singular.MonomialRegression((3,)), "1/6", 1),
        (singular.MonomialRegression((2, 1, 2)), "1/4", 2),
        (singular.MonomialRegression((1,) * 40), "1/2", 40),
        (singular.ContaminatedNormal((-3, 3)), "1/2", 2),
        (singular.ContaminatedNormal((-1, 0)), "1/2", 2),
        (singular.ContaminatedNormal((0.5, 1.5)), "1/2", 1),
        (singular.NormalMean(5), "5/2", 1),
        (ReducedRank(6, 6, 3, 3), "27/2", 1),
        (ReducedRank(6, 6, 4, 3), "15", 2),
        (ReducedRank(6, 6, 5, 3), "16", 1),
        (ReducedRank(6, 6, 6, 3), "17", 2),
        (with_charts(((1, 1), (2, 0))), "1/2", 1),  # x²y² with the prior x²
        (with_charts(((1, 0), (0, 5)), ((2, 1), (1, 0)), ((0, 0), (0, 0))), "1/2", 2),
    ],
)
def test_known_values(model, value, multiplicity):
    result = learning_coefficient(model)
    assert result == LearningCoefficient(Fraction(value), multiplicity)
    assert isinstance(result.value, Fraction)


@pytest.mark.parametrize("inputs", [1, 2, 3, 7])
def test_reduced_rank_formula_agrees_with_charts(inputs):
    model = ReducedRank(inputs, 1, 1, 0)
    from_charts = singular.GaussianField(model).learning_coefficient
    assert learning_coefficient(model) == from_charts


def aoyagi_and_watanabe(M, N, H, r):
    if N + r > M + H:
        return Fraction(H * M - H * r + N * r, 2), 1
    if M + r > N + H:
        return Fraction(H * N - H * r + M * r, 2), 1
    if H + r > M + N:
        return Fraction(M * N, 2), 1
    odd = (M + N + H + r) % 2
    eighths = 2 * (H + r) * (M + N) - (M - N) ** 2 - (H + r) ** 2 + odd
    return Fraction(eighths, 8), 1 + odd


def test_the_least_codimension_gives_the_published_formula():
    for M, N, H in product([*range(1, 8), 20, 33], repeat=3):
        for r in range(min(M, N, H) + 1):
            expected = LearningCoefficient(*aoyagi_and_watanabe(M, N, H, r))
            assert learning_coefficient(ReducedRank(M, N, H, r)) == expected


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (object(), r"charts\(\) method"),
        (with_charts(), "non-empty list"),
        (SimpleNamespace(charts=lambda: [(1, 0)]), "list of singular.Chart"),
        (with_charts(((0,), (0,))), "never vanishes"),
    ],
)
def test_refusals(model, message):
    with pytest.raises(ValueError, match=message):
        learning_coefficient(model)
