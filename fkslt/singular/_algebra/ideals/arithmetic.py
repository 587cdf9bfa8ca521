"""Operations on SymPy's sparse integer polynomials, each paid for in advance.

A polynomial is a dict from exponents to coefficients. A variable is known by its index.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from functools import cache, reduce
from itertools import compress
from math import gcd, prod
from typing import Any

import sympy
from sympy.polys.monomials import monomial_ldiv

from fkslt.singular._algebra.budget import OverBudget, cached, spend
from fkslt.singular._algebra.expansion import MAX_TERMS
from fkslt.singular._algebra.pairs import Exponent, Polynomial

Factors = list[tuple[Polynomial, int]]  # each factor, with its power

# SymPy's factoring cannot be interrupted. Below these sizes it takes under a second.
FACTOR_DEGREE, FACTOR_TERMS, FACTOR_DENSE_TERMS = 24, 400, 20_000
GENERIC_POINT = list(sympy.primerange(1000))  # a value for each of up to 168 variables


@cache
def ring_of(variables: int) -> Any:
    return sympy.ring(f"x:{variables}", sympy.ZZ)[0]


def visit(*polynomials: Polynomial) -> None:
    """Pay for one pass over the terms."""
    spend(sum(3 + len(f) * (1 + f.ring.ngens / 12) for f in polynomials))


def variables(*polynomials: Polynomial) -> set[int]:
    """Return the variables that some of the polynomials hold."""
    columns = zip(*(e for f in polynomials for e in f))
    return {i for i, column in enumerate(columns) if any(column)}


def primitive(f: Polynomial) -> Polynomial:
    """Scale to coprime coefficients, the first of which is positive."""
    return f.quo_ground(gcd(*f.values()) * (1 if f.LC > 0 else -1)) if f else f


def at_zero(f: Polynomial, zero: Collection[int]) -> Polynomial:
    """Set some variables to zero."""
    visit(f)
    chosen = [i in zero for i in range(f.ring.ngens)]
    return f.new({e: c for e, c in f.items() if not any(compress(e, chosen))})


def coefficients(f: Polynomial, i: int) -> list[Polynomial]:
    """Return the coefficients of 1, xᵢ, xᵢ², ..."""
    visit(f)
    return [f.coeff_wrt(i, power) for power in range(max(f.degree(i), 0) + 1)]


def times(f: Polynomial, g: Polynomial) -> Polynomial:
    words = int(f.max_norm() * g.max_norm()).bit_length() / 500
    spend(10 + len(f) * len(g) * (f.ring.ngens / 25 + (1 + words / 2) ** 2))
    if len(result := f * g) > MAX_TERMS:
        raise OverBudget
    return result


def product(parts: Iterable[tuple[Polynomial, int]], ring: Any) -> Polynomial:
    """Multiply factors out."""
    return reduce(times, (p for p, power in parts for _ in range(power)), ring.one)


def cancel(f: Polynomial, g: Polynomial, e: Exponent) -> Polynomial:
    """Combine f with a constant multiple of g, so that it loses the term e."""
    visit(f, g)
    return primitive(f.mul_ground(g[e]) - g.mul_ground(f[e]))


def substitute(
    f: Polynomial, i: int, top: Polynomial, bottom: Polynomial
) -> Polynomial:
    """Put top/bottom for xᵢ by Horner's rule, and clear the denominator."""
    *lower, result = coefficients(f, i)
    power = f.ring.one
    for coefficient in reversed(lower):
        power = times(power, bottom)
        result = times(result, top) + times(coefficient, power)
    return result


def without_monomial(f: Polynomial) -> tuple[Exponent, Polynomial]:
    """Return e and g, where f = xᵉ·g and no variable divides g."""
    visit(f)
    e = f.tail_degrees()
    return e, f.new({monomial_ldiv(a, e): c for a, c in f.items()})


@cached
def factors(f: Polynomial) -> Factors:
    """Factor f, up to a constant, as far as is cheap.

    No proof in the search assumes that these factors are irreducible.
    """
    e, g = without_monomial(f)
    found = [(x, power) for x, power in zip(f.ring.gens, e) if power]
    if g.is_ground:
        return found
    g = primitive(g)
    # A factor that lacks xᵢ divides each coefficient of xᵢ, and so the shortest.
    counts = [Counter(column) for column in zip(*g)]
    i = min(variables(g), key=lambda i: (max(counts[i]), min(counts[i].values()), i))
    shortest = min(filter(None, coefficients(g, i)), key=len)
    for p, _ in factors(without_monomial(shortest)[1]):
        power = 0
        while rest := _quotient(g, p):
            g, power = rest, power + 1
        if power:
            found.append((p, power))
    return found + _factors_that_hold(g, i)


def _quotient(f: Polynomial, g: Polynomial) -> Polynomial | None:
    """Return f/g, if that is a polynomial. Most that are not fail on one line."""
    i = min(variables(g))
    line = on_line(g, i)
    if line and on_line(f, i) % line:
        return None
    spend(len(f) * (len(f) / 10 + len(g)))
    quotient, remainder = f.div(g)
    return None if remainder else quotient


def _factors_that_hold(g: Polynomial, i: int) -> Factors:
    """Factor a polynomial of which every factor holds xᵢ, if that may be done."""
    if g.degree(i) < 2 or len(g) > FACTOR_TERMS:
        return [(g, 1)]
    # In its own variables alone, the same polynomial comes up again and again.
    order = sorted(variables(g), key=g.degree)
    held = g.ring.clone(symbols=tuple(g.ring.symbols[j] for j in order))
    renamed = ring_of(held.ngens)(dict(g.set_ring(held)))
    found = _factor_list(renamed, order.index(i))
    return [(primitive(held(dict(p)).set_ring(g.ring)), power) for p, power in found]


@cached
def _factor_list(g: Polynomial, i: int) -> Factors:
    """Factor g by SymPy, unless it is too large, or irreducible along xᵢ."""
    degree, dense = max(g.degrees()), prod(k + 1 for k in g.degrees())
    if degree > FACTOR_DEGREE or dense > FACTOR_DENSE_TERMS:
        return [(g, 1)]
    spend(500 + 100 * degree**2)
    if on_line(g, i).is_irreducible:
        return [(g, 1)]
    spend(g.ring.ngens**2 * (500 + 100 * degree**2) + 30 * dense)
    return g.factor_list()[1]


def on_line(f: Polynomial, i: int, point: list[int] = GENERIC_POINT) -> Polynomial:
    """Fix every variable but xᵢ at its value in ``point``."""
    visit(f, f)
    point, terms = [*point[:i], 1, *point[i + 1 :]], Counter[Exponent]()
    for e, c in f.items():
        terms[(e[i],)] += c * prod(map(pow, point, e))
    return ring_of(1)(dict(terms))


def has_real_root(p: Polynomial) -> bool:
    """Isolate the real roots of a polynomial in one variable."""
    spend(200 + p.degree() ** 3 * (2 + int(p.max_norm()).bit_length() / 50))
    return bool(p.ring.dup_isolate_real_roots(p))
