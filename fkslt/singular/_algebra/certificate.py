"""Prove a chart's λ and m, at every point of it that lies over the origin."""

from collections.abc import Sequence
from itertools import product
from math import prod
from typing import Any

import sympy

from fkslt.singular._algebra.nondegeneracy import is_nondegenerate
from fkslt.singular._algebra.pairs import NO_ZERO, Pair
from fkslt.singular._algebra.polyhedron import newton_pair

MAX_POINTS = 500  # in one chart's grid; each costs a Newton polyhedron


def certify(K: Any, measure: Any, fibre: Sequence[Any]) -> Pair | None:
    """Return a chart's λ and m over the zeros of ``fibre``, or None if unproved.

    The hyperplanes u = c that divide K or the measure meet in a grid. Each grid point
    answers for all points off the hyperplanes that miss it, and if K is comparable to a
    sum of monomials there, then none of those is worse than the grid point itself.
    """
    grid = [sorted({0, *_levels(K * measure, u, fibre)}) for u in K.ring.gens]
    if prod(map(len, grid)) > MAX_POINTS:
        return None
    worst = NO_ZERO
    for point in product(*grid):
        local, weight = (_near(f, point, grid) for f in (K, measure))
        equations = [_near(g, point, []) for g in fibre]
        small = [g.LM for g in equations if len(g) == 1]
        off_fibre = any(g.coeff(1) for g in equations)
        if off_fibre or len(weight) > 1 or not is_nondegenerate(local, small):
            return None
        worst = min(worst, newton_pair(local, weight.LM))
    return worst


def _near(f: Any, point: Sequence[Any], grid: list[list[Any]]) -> Any:
    """Centre f on the point, after putting its value for each other factor u - c."""
    for u, levels, here in zip(f.ring.gens, grid, point):
        for c in set(levels) - {here}:
            while not f.subs(u, c):
                f = f.exquo(u - c) * (here - c)
    return f.compose([(u, u + c) for u, c in zip(f.ring.gens, point) if c])


def _levels(f: Any, u: Any, fibre: Sequence[Any]) -> list[Any]:
    """Return the rational c for which u - c divides f and may vanish on the fibre."""
    # As a polynomial in the other variables, f has coefficients that are polynomials
    # in u. Such a factor divides each of them, so any one gives the candidates.
    j, lead = f.ring.index(u), f.LM
    terms = {e[j]: c for e, c in f.items() if (*e[:j], lead[j], *e[j + 1 :]) == lead}
    return [
        c
        for c in sympy.Poly(terms, u.as_expr()).ground_roots()
        if not f.subs(u, c) and not any(_is_unit(g.subs(u, c)) for g in fibre)
    ]


def _is_unit(g: Any) -> bool:
    return g and g.is_ground
