"""Best-first branch and bound over the moves, until the bounds on (λ, m) meet."""

import heapq
from collections.abc import Sequence
from fractions import Fraction
from graphlib import CycleError, TopologicalSorter
from math import inf

from fkslt.singular._algebra.budget import OverBudget, budget, cached
from fkslt.singular._algebra.ideals.arithmetic import ring_of
from fkslt.singular._algebra.ideals.generators import simplify
from fkslt.singular._algebra.ideals.moves import summands
from fkslt.singular._algebra.ideals.node import Node, canonical
from fkslt.singular._algebra.ideals.strategy import children
from fkslt.singular._algebra.ideals.symmetry import deepest_points, take_slice
from fkslt.singular._algebra.pairs import (
    NO_ZERO,
    Exponent,
    Pair,
    Polynomial,
    jacobian_rank,
    order_bounds,
    sum_rule,
)
from fkslt.singular._algebra.plane import resolve_plane
from fkslt.singular._algebra.polyhedron import MAX_LEADING_TERMS, newton_pair

Bounds = tuple[Pair, Pair]  # the lower and the upper
UNKNOWN = Pair(Fraction(0)), NO_ZERO


def ideal_bounds(generators: Sequence[Polynomial], h: Exponent, steps: int) -> Bounds:
    """Bound the pair of Σ|f| at the origin, where each polynomial f is zero."""
    lower, upper = order_bounds(generators, h)
    known = max(lower, Pair(jacobian_rank(generators))), upper
    whole = (ring_of(len(h))(dict(f.clear_denoms()[1])) for f in generators)
    root = Node(tuple(whole), h, small=frozenset(range(len(h))))
    with budget(steps):
        return _bounds(canonical(root), known)
    return known


@cached
def _bounds(root: Node, given: Bounds = UNKNOWN) -> Bounds:
    """Narrow the bounds on a node's pair.

    The node with the lowest bound is expanded, for as long as it could be the worst.
    Equal nodes are merged.
    """
    known, upper = given
    if known == upper:
        return given
    waiting = [(NO_ZERO, 0, root)]  # a heap, whose last entry is never taken
    parents: dict[Node, list[Node]] = {}
    closed = NO_ZERO  # the lowest bound of any node that will not be expanded

    def admit(child: Node, floor: Pair, *parent: Node) -> None:
        if (node := _reduced(child)) is None:
            return
        if node not in parents:
            # An exact child is a part of its parent, and no worse.
            lower = max(_monomial_pair(node), floor if node.exact else UNKNOWN[0])
            heapq.heappush(waiting, (lower, len(parents), node))
        parents.setdefault(node, []).extend(parent)

    admit(root, known)
    upper = min([upper, *map(_upper_bound, parents)])
    while (floor := waiting[0][0]) < upper and floor.value <= closed.value:
        node = heapq.heappop(waiting)[-1]
        try:
            if found := _evaluate(node):
                closed = min(closed, max(floor, found[0]))
                upper = min(upper, found[1]) if node.exact else upper
            elif offspring := children(node):
                for child in offspring:
                    admit(child, floor, node)
            else:
                closed = min(closed, floor)
        except OverBudget:
            closed = min(closed, floor)
    try:
        TopologicalSorter(parents).prepare()
    except CycleError:  # a node was merged with its own ancestor, which proves nothing
        closed = known
    return max(known, min(upper, closed, floor)), upper


def _evaluate(node: Node) -> Bounds | None:
    """Bound a node without branching, if a formula or the sum rule applies."""
    if node.is_point and all(len(f) == 1 for f in node.generators):
        return _monomial_pair(node), _monomial_pair(node)
    if len(parts := summands(node._replace(exact=True))) > 1:
        lower = upper = UNKNOWN[0]
        for part in sorted(map(canonical, parts), key=lambda part: len(part.h)):
            lower, upper = map(sum_rule, (lower, upper), _bounds(part))
            if lower == NO_ZERO:
                break
        return lower, upper
    if node.is_point and len(node.h) <= 2:
        pair, _ = resolve_plane(node.generators, node.h)
        return pair, pair
    return None


@cached
def _reduced(node: Node) -> Node | None:
    """Apply the moves that never hurt. Return None if no zero is left."""
    if simpler := simplify(take_slice(deepest_points(node))):
        is_final = deepest_points(simpler) == simpler
        return canonical(simpler) if is_final else _reduced(simpler)
    return None


def _upper_bound(node: Node) -> Pair:
    """Bound a node by its origin, where Σ|f| is at most a multiple of its monomials."""
    terms = {e for f in node.generators for e in f}
    if node.units or len(terms) > MAX_LEADING_TERMS or not all(map(any, terms)):
        return NO_ZERO
    return newton_pair(terms, node.h)


@cached
def _monomial_pair(node: Node) -> Pair:
    """Return the pair of the monomial generators alone, at the origin.

    It is a lower bound for the node. Leaving generators out can only lower Σ|f|, and by
    scaling, no point is worse for monomials than the origin.
    """
    monomials = [f.LM for f in node.generators if len(f) == 1]
    return newton_pair(monomials, node.h, limit=inf) if monomials else UNKNOWN[0]
