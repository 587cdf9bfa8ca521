"""Which move to make. These are rules of thumb, and no proof rests on them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain, islice, product
from typing import Any

from sympy.polys.monomials import monomial_div

from fkslt.singular._algebra.budget import spend
from fkslt.singular._algebra.ideals import moves
from fkslt.singular._algebra.ideals.arithmetic import (
    factors,
    variables,
)
from fkslt.singular._algebra.ideals.node import Node
from fkslt.singular._algebra.pairs import Polynomial

SHEARS_TRIED, SHEARED_TERMS = 8, 80  # the votes cost the square of a generator's terms


def children(node: Node) -> list[Node]:
    """Make the first move that applies. Return no children if none does."""
    ranked = _ranked_factors(node)
    if not ranked:  # monomials, which hold a parameter
        i = min(variables(*node.generators) - node.small)
        return moves.split(node, node.ring.gens[i], i)
    least = min(ranked.values())
    lowest = [g for g in ranked if ranked[g] == least]
    higher = [g for g in ranked if ranked[g] > least]
    return (
        _implicit_alone(node, list(ranked))
        or _shear(node)
        or _change_coordinate(node, lowest)
        or _split(node, lowest)
        or _change_coordinate(node, higher)
        or _blow_up(node, lowest)
        or _split(node, higher)
        or _implicit(node, lowest + higher)
    )


def _ranked_factors(node: Node) -> dict[Polynomial, int]:
    """List the factors that are not variables, by the orders of their generators."""
    rows = [
        (min(node.orders(f)), p)
        for f in node.generators
        for p, _ in factors(f)
        if len(p) > 1
    ]
    ranked: dict[Polynomial, int] = {}
    for order, p in sorted(rows, key=lambda row: (row[0], len(row[1]))):
        ranked.setdefault(p, order)
    return ranked


def _locked(node: Node) -> set[int]:
    """Return the variables that have a weight or divide a generator: keep those."""
    return variables([node.h], (f.tail_degrees() for f in node.generators))


def _shear(node: Node) -> list[Node]:
    """Look for a change of one coordinate that saves terms."""
    allowed = ((g, i) for g, i in _shears(node) if moves.can_solve(node, g, i))
    for g, i in islice(allowed, SHEARS_TRIED):
        new = moves.change_coordinate(node, g, i)
        if sum(map(len, new.generators)) < sum(map(len, node.generators)):
            return [new]
    return []


def _shears(node: Node) -> Iterator[tuple[Polynomial, int]]:
    """Propose xᵢ + c·monomial where that would merge the most pairs of terms."""
    locked, votes = _locked(node), Counter[tuple]()
    for f in node.generators:
        for i in sorted(variables(f) - locked) if len(f) <= SHEARED_TERMS else ():
            spend(len(f) ** 2)
            for (e, c), (a, b) in product(f.diff(i).items(), f.items()):
                if a[i] == e[i] and (shift := monomial_div(a, e)):
                    votes[i, shift, Fraction(int(b), int(c))] += 1
    for (i, e, slope), _ in votes.most_common():
        yield node.ring.gens[i] * slope.denominator + node.ring({e: slope.numerator}), i


def _pivots(node: Node, parts: list[Polynomial]) -> Iterator[tuple[Polynomial, int]]:
    """Pair each factor that is zero on S with the variables in its linear terms."""
    free = node.small - _locked(node)
    for g in parts:
        if min(orders := node.orders(g)) == 1:
            linear = [e for e, order in zip(g, orders) if order == 1]
            yield from ((g, i) for i in sorted(variables(linear) & free))


def _change_coordinate(node: Node, candidates: list[Polynomial]) -> list[Node]:
    """Make a factor into a variable, by a substitution that adds few terms."""
    options = [
        (g, i) for g, i in _pivots(node, candidates) if moves.can_solve(node, g, i)
    ]

    def growth(option: tuple[Polynomial, int]) -> tuple[int, int]:
        g, i = option
        return len(g), sum(e[i] for f in node.generators for e in f)

    return [moves.change_coordinate(node, *min(options, key=growth))] if options else []


def _implicit_alone(node: Node, parts: list[Polynomial]) -> list[Node]:
    """Take a factor as a coordinate, in place of a variable that nothing else holds."""
    for g, i in _pivots(node, parts):
        alone = not any(p.degree(i) for p in parts if p != g)
        if alone and moves.is_coordinate(node, g, i):
            return moves.implicit_coordinate(node, g, i)
    return []


def _implicit(node: Node, candidates: list[Polynomial]) -> list[Node]:
    """Take a factor as a coordinate, even if some generators must then be dropped."""
    for g in candidates:
        held = variables(node.on_stratum(g)) or variables(g) & node.small
        for i in sorted(held):
            if moves.is_coordinate(node, g, i):
                found = moves.implicit_coordinate(node, g, i)
                if found[0].generators:
                    return found
    return []


def _split(node: Node, candidates: list[Polynomial]) -> list[Node]:
    """Settle whether a factor vanishes, or else whether one of its slopes does."""
    values = [p for g in candidates for p in node.vanishing_factors(g) if p]
    slopes = (
        sorted(node.vanishing_factors(g.diff(i)), key=len)
        for g, i in _pivots(node, candidates)
    )
    return _split_along(node, chain(sorted(values, key=len), *slopes))


def _split_along(node: Node, candidates: Iterable[Polynomial]) -> list[Node]:
    """Split along the first p = 0 that can be solved, or along what prevents that."""
    locked = _locked(node)
    for p in candidates:
        obstacles = []
        for i in sorted(variables(p), key=p.degree):
            x = node.ring.gens[i]
            is_locked = p != x and i in locked
            if not is_locked and moves.can_solve(node, p, i):
                return moves.split(node, p, i)
            obstacles += node.vanishing_factors(x if is_locked else p.diff(i))
        if found := _split_along(node, sorted(obstacles, key=len)):
            return found
    return []


def _blow_up(node: Node, candidates: list[Polynomial]) -> list[Node]:
    """Blow up a set of small variables, chosen greedily, on which factors vanish."""
    vanishing = [g for g in candidates if not node.on_stratum(g)]
    missed = [term for g in vanishing for term in zip(g, node.orders(g))]

    def importance(i: int) -> tuple[Any, int, int]:
        """Terms of low order count for the most."""
        share = sum(Fraction(e[i], 4**order) for e, order in missed if e[i])
        return share, max(f.degree(i) for f in node.generators), -i

    centre = []
    while missed:
        spend(len(missed) * len(node.small))
        centre.append(max(node.small, key=importance))
        missed = [(e, order) for e, order in missed if not e[centre[-1]]]
    return moves.blow_up(node, sorted(centre, key=lambda i: (-node.h[i], i)))
