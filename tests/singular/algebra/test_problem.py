"""The forms in which an ideal, a prior and a point can be given."""

from fractions import Fraction

import numpy as np
import pytest
import sympy
from sympy import Matrix, MatrixSymbol, Rational
from sympy.abc import t, x, y, z

from fkslt import singular
from fkslt.singular import Substitution, UncertifiedThreshold
from fkslt.singular._algebra import threshold as module

F, G = x * y + z, x * y**2
A, B = MatrixSymbol("A", 2, 2), MatrixSymbol("B", 2, 2)
CORNER = Matrix([[1, 0], [0, 0]])


def threshold(K, prior=1, **options):
    found = singular.real_log_canonical_threshold(K, prior, **options)
    return str(found.value), found.multiplicity


@pytest.mark.parametrize(
    "K",
    [
        (F, G),
        {F, G},
        [[F, 0], [G, 0.0]],
        Matrix([F, G]),
        sympy.ImmutableMatrix([[F, G]]),
        sympy.Array([[F], [G]]),
        np.array([[F, G]]),
        [Matrix([F]), sympy.Poly(G)],
        {"f": F, "g": G}.values(),
        [0.1 * F, 2.5e-7 * G, F - F],
        [f.subs(x, sympy.IndexedBase("w")[0]) for f in (F, G)],
    ],
    ids=lambda K: type(K).__name__,
)
def test_each_form_of_a_list(K):
    assert threshold(K) == ("3/4", 1)


def test_decimals_are_read_as_they_were_typed():
    # In binary, 3 × 0.1 is not 0.3, and the two lines would cross: λ = 1.
    assert threshold([x + 0.1 * y, 3 * x + 0.3 * y]) == ("1/2", 1)
    assert threshold([x * y - 0.03], at={x: 0.1, y: np.float64(0.3)}) == ("1/2", 1)


@pytest.mark.parametrize(
    "at",
    [
        {A[0, 0]: 1, B[0, 0]: 1},
        {"A[0, 0]": 1, "B[0, 0]": Fraction(1)},
        {A: CORNER, B: np.diag([1, 0])},
        {A: [[2, 0], [0, 0]], sympy.ImmutableMatrix(B): CORNER / 2},
    ],
)
def test_matrix_symbols_at_a_point(at):
    assert threshold(B * A - CORNER, at=at) == ("2", 2)
    assert threshold(Matrix(B) * Matrix(A) - CORNER, at=at) == ("2", 2)


def test_matrix_entries_in_a_lone_polynomial():
    assert threshold(A[0, 0] ** 2 * B[1, 0] ** 2) == ("1/2", 2)


def test_the_point_is_matched_by_label():
    real = sympy.Symbol("x", real=True)
    assert threshold([real * (real - 1) ** 3, y], at={x: 1}) == ("2/3", 1)
    assert threshold((x**2 + y**2) * (2 * x - 1) ** 4, at={"x": 0.5}) == ("1/4", 1)
    indexed = sympy.IndexedBase("w")[0]
    assert threshold([(indexed - 1) ** 2], at={indexed: 1}) == ("1/4", 1)
    positive = sympy.Symbol("s", positive=True)
    assert threshold([positive - 1], at={positive: 1}) == ("1/2", 1)


@pytest.mark.parametrize(("where", "value"), [(0, "3/2"), (1, "1"), (2, "1/2")])
def test_the_prior_is_read_at_the_point(where, value):
    K = [t * (t - 1) * (t - 2)]
    assert threshold(K, t**2 * abs(1 - t), at={t: where}) == (value, 1)


def test_a_list_may_follow_a_tree():
    assert threshold([F, G], tree=Substitution({z: z - x * y})) == ("3/4", 1)


@pytest.mark.parametrize(
    ("K", "options", "message"),
    [
        ([], {}, "zero everywhere"),
        ([0, x - x], {}, "zero everywhere"),
        ([x, 3], {}, "generator 2 of 2 is 3 at the origin, not zero"),
        ([x, y], {"at": {x: 1}}, "generator 1 of 2 is 1 at this point"),
        ([x, y], {"at": {z: 0}}, "z, which is not among"),
        ([x, y], {"at": {x: y}}, "rational number"),
        ([x, y], {"at": {x: float("nan")}}, "rational number"),
        ([x**2 - 2], {"at": {x: sympy.sqrt(2)}}, "rational number"),
        ([x, y], {"at": {x: 0, "x": 1}}, "two different values"),
        ([x, y], {"at": [0, 0]}, "dict"),
        (A, {"at": {A: [0, 0]}}, "each entry"),
        (A, {"at": {A: np.zeros((4, 1))}}, "each entry"),
        ([x + y * (1 / 3)], {}, "looks rounded"),
        ([x, sympy.tanh(y)], {}, "generator 2 of 2 must be a polynomial"),
        ([x * sympy.tanh(y)], {}, "substitute a new symbol"),
        (["x"], {}, "SymPy expression"),
        ([x, y], {"prior": x + y}, "monomial"),
        ([x, y], {"prior": x ** Rational(1, 2)}, "prior"),
        ([x, y], {"prior": 0}, "monomial"),
        ([x, y], {"prior": -1}, "monomial"),
        ([sympy.Symbol("s", positive=True)], {}, "both sides"),
        (MatrixSymbol("C", t, 2), {}, "shape"),
        (sympy.symbols("w:129"), {}, "too large"),
    ],
)
def test_bad_problems(K, options, message):
    with pytest.raises(ValueError, match=message):
        threshold(K, **options)


def test_a_refused_sum_of_squares_has_bounds_and_a_cure():
    with pytest.raises(UncertifiedThreshold, match="pass the list") as caught:
        threshold((F**2 + 3 * G**2) / 2)
    assert (caught.value.lower, caught.value.upper) == (Fraction(1, 2), 1)


def test_a_lone_polynomial_is_refused_when_its_budget_ends(monkeypatch):
    monkeypatch.setattr(module, "STEPS", 100)
    with pytest.raises(UncertifiedThreshold, match="budget") as caught:
        threshold((x**2 - y**3) ** 2)
    assert caught.value.lower <= Fraction(5, 12) <= caught.value.upper


@pytest.mark.release
def test_degree_100_with_a_repeated_factor():
    assert threshold((x - y) ** 2 * (1 + x + 2 * y) ** 98) == ("1/2", 1)
    root = (1 + x + y) ** 50 - 1
    with pytest.raises(UncertifiedThreshold, match="pass the list"):
        threshold(root**2)
    assert threshold([root]) == ("1/2", 1)
