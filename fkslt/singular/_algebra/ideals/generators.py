"""Simpler generators, for which Σ|f| changes by bounded factors near each point of S.

Bounded factors change neither λ nor m. In particular any other generators of the same
ideal will do, since each is a combination of the old ones with bounded coefficients.
"""

from collections.abc import Sequence

from sympy.polys.monomials import monomial_divides

from fkslt.singular._algebra.budget import spend
from fkslt.singular._algebra.ideals.arithmetic import (
    cancel,
    factors,
    primitive,
    product,
    without_monomial,
)
from fkslt.singular._algebra.ideals.node import Node
from fkslt.singular._algebra.pairs import Exponent, Polynomial


def simplify(node: Node) -> Node | None:
    """Take steps while they give new generators. Return None if there is no zero."""
    # The weight of a variable that is never zero is a bounded factor too.
    h = tuple(0 if x in node.units else k for x, k in zip(node.ring.gens, node.h))
    node = node._replace(generators=_distinct(node.generators), h=h)
    steps = drop_multiples, drop_unit_factors, shorten_rows
    seen = set()  # one step may undo another
    while not any(f.is_ground for f in node.generators):
        seen.add(frozenset(node.generators))
        for step in steps:
            if frozenset(new := _distinct(step(node))) not in seen:
                node = node._replace(generators=new)
                break
        else:
            return node
    return None


def _distinct(generators: Sequence[Polynomial]) -> tuple:
    return tuple(dict.fromkeys(primitive(f) for f in generators if f))


def drop_multiples(node: Node) -> list[Polynomial]:
    """Drop each term that a monomial generator divides: the ideal holds it already."""
    monomials = [f for f in node.generators if len(f) == 1]
    spend(0.7 * len(monomials) * sum(map(len, node.generators)))
    found = []
    for f in node.generators:
        others = [e for m in monomials if m is not f for e in m]
        kept = (e for e in f if not any(monomial_divides(m, e) for m in others))
        found.append(f.new({e: f[e] for e in kept}))
    return found


def drop_unit_factors(node: Node) -> list[Polynomial]:
    """Drop each factor that has no zero on S: it is bounded away from 0 and ∞."""
    found = []
    for f in node.generators:
        e, rest = without_monomial(f)
        parts = factors(f.new({e: 1}) if node.is_unit(rest) else f)
        kept = ((p, power) for p, power in parts if not node.is_unit(p))
        found.append(product(kept, node.ring))
    return found


def shorten_rows(node: Node) -> Sequence[Polynomial]:
    """Row-reduce over the constants, on the lowest terms, if that saves terms."""
    rows: dict[Exponent, Polynomial] = {}
    for f in sorted(node.generators, key=len):
        for pivot, row in rows.items():
            f = cancel(f, row, pivot) if pivot in f else f
        if f:
            *_, pivot = min(zip(node.orders(f), map(sum, f), f))
            for e, row in rows.items():
                rows[e] = cancel(row, f, pivot) if pivot in row else row
            rows[pivot] = f
    return min(node.generators, [*rows.values()], key=lambda fs: sum(map(len, fs)))
