"""The moves. Each replaces a node by children whose worst (λ, m) is the same."""

from collections.abc import Sequence
from random import Random

from fkslt.singular._algebra.budget import spend
from fkslt.singular._algebra.ideals.arithmetic import (
    coefficients,
    factors,
    has_real_root,
    on_line,
    product,
    substitute,
    variables,
)
from fkslt.singular._algebra.ideals.node import Node, linked
from fkslt.singular._algebra.pairs import Exponent, Polynomial

LINES = 20  # along which a real zero is looked for; a miss only loosens a bound


def can_solve(node: Node, g: Polynomial, i: int) -> bool:
    """Is g = u·xᵢ + r with a unit u, and would S and the measure keep their form?"""
    if g.degree(i) != 1:
        return False
    r, u = coefficients(g, i)
    moves_the_weight = node.h[i] and r
    moves_the_stratum = i in node.small and node.on_stratum(r)
    return not moves_the_weight and not moves_the_stratum and node.is_unit(u)


def change_coordinate(node: Node, g: Polynomial, i: int) -> Node:
    """Take g = u·xᵢ + r as the coordinate xᵢ, where ``can_solve`` allows it.

    The Jacobian u is a unit, so this is a diffeomorphism near S that changes the
    measure by a bounded factor. A shear, xᵢ ↦ xᵢ + r, is the case u = 1.
    """
    r, u = coefficients(g, i)
    x = node.ring.gens[i]
    generators = (substitute(f, i, x - r, u) for f in node.generators)
    top, bottom = node.on_stratum(x - r), node.on_stratum(u)
    units = [substitute(unit, i, top, bottom) for unit in node.units]
    return node._replace(generators=tuple(generators)).with_units(units)


def split(node: Node, p: Polynomial, i: int) -> list[Node]:
    """Partition S into p = 0 and p ≠ 0, where p can be taken as the parameter xᵢ."""
    away = node.with_units([*node.units, p])
    on = change_coordinate(node, p, i)
    on = on._replace(small=on.small | {i})
    units = [on.on_stratum(unit) for unit in on.units]
    return [on.with_units(units), away] if all(units) else [away]


def is_coordinate(node: Node, g: Polynomial, i: int) -> bool:
    """Can g replace xᵢ, by the implicit function theorem, at each zero of g in S?"""
    p = node.on_stratum(g)
    if node.h[i] or (p and i in node.small):
        return False
    if variables(p) == {i} and len(factors(p)) == 1:
        line = on_line(p, i)
        spend(100 + line.degree() ** 3)
        return line.is_squarefree
    return node.is_unit(g.diff(i))


def implicit_coordinate(node: Node, g: Polynomial, i: int) -> list[Node]:
    """Take the factor g as the coordinate xᵢ, where ``is_coordinate`` allows it.

    The old xᵢ is then an analytic function that we cannot write down, so a generator
    that holds it outside g is dropped. That lowers Σ|f|, and leaves a lower bound.
    """
    x, kept = node.ring.gens[i], []
    for f in node.generators:
        if all(p == g or not p.degree(i) for p, _ in factors(f)):
            parts = [(x if p == g else p, power) for p, power in factors(f)]
            kept.append(product(parts, node.ring))
    exact = node.exact and len(kept) == len(node.generators)
    if not (p := node.on_stratum(g)) and i in node.small:
        return [node._replace(generators=tuple(kept), exact=exact)]

    # The coordinate serves where p = 0. That part of S becomes some subset of the
    # child's S, as bad as the whole if it has a point and all points are alike.
    units = tuple(unit for unit in node.units if not unit.degree(i))
    on = Node(tuple(kept), node.h, node.small | {i}, units)
    exact = exact and on.is_point and _has_zero(node, p, i)
    return [on._replace(exact=exact), node.with_units([*node.units, p])]


def _has_zero(node: Node, p: Polynomial, i: int) -> bool:
    """Look along lines for a real zero of p at which no unit is zero."""
    rng = Random(0)
    for size in range(LINES):
        point = [rng.randint(-size, size) for _ in node.h]
        line = on_line(p, i, point)
        if line and has_real_root(line):
            units = (on_line(unit, i, point) for unit in node.units)
            if all(line.gcd(unit).is_ground for unit in units):
                return True
    return False


def blow_up(node: Node, centre: Sequence[int]) -> list[Node]:
    """Blow up some small variables: in the chart of xᵢ, put xᵢxⱼ for each other xⱼ.

    The map is proper, so the worst (λ, m) is kept if *every* point over S is examined.
    Those points are directions, and each goes to the chart of its first nonzero entry.
    So in that chart the earlier variables stay small, and the later become parameters.
    The Jacobian is xᵢ to the power of the number of other variables.
    """
    charts = []
    for place, i in enumerate(centre):

        def pulled(e: Exponent, i: int = i, jacobian: int = 0) -> Exponent:
            return (*e[:i], sum(e[j] for j in centre) + jacobian, *e[i + 1 :])

        generators = (f.new({pulled(e): f[e] for e in f}) for f in node.generators)
        chart = node._replace(
            generators=tuple(generators),
            h=pulled(node.h, jacobian=len(centre) - 1),
            small=node.small.difference(centre[place + 1 :]),
        )
        charts.append(chart)
    return charts


def summands(node: Node) -> list[Node]:
    """Sort the generators into ideals that share no variable, even through a unit.

    Then ∫exp(−nΣ|f|) is a product of integrals, and S is a product of sets.
    """
    found = (
        tuple(f for f in node.generators if variables(f) <= group)
        for group in linked(node.generators + node.units)
    )
    return [node._replace(generators=part) for part in found if part]
