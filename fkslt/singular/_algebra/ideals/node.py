"""What the search works on: an ideal, a measure, and a set of points."""

from collections import Counter
from collections.abc import Iterable
from itertools import compress
from typing import Any, NamedTuple

from fkslt.singular._algebra.budget import cached, spend
from fkslt.singular._algebra.ideals.arithmetic import (
    at_zero,
    factors,
    has_real_root,
    on_line,
    primitive,
    ring_of,
    variables,
    visit,
)
from fkslt.singular._algebra.pairs import Exponent, Polynomial


class Node(NamedTuple):
    """The worst (λ, m) of Σ|f|, with the measure |xʰ|dx, among the points of

        S = {x : the small variables are 0, and no unit is 0}.

    Worst means the smallest λ, and then the largest m. The other variables are the
    *parameters*, and the units are nonzero polynomials in them alone. So S is dense and
    open in a linear space, and has real points. At the root, S is the origin.
    """

    generators: tuple[Polynomial, ...]
    h: Exponent
    small: frozenset[int]
    units: tuple[Polynomial, ...] = ()
    exact: bool = True  # False if it only bounds the root from below

    @property
    def ring(self) -> Any:
        return ring_of(len(self.h))

    @property
    def is_point(self) -> bool:
        """Do the generators hold no parameter, so that all points of S are alike?"""
        return variables(*self.generators) <= self.small

    def on_stratum(self, f: Polynomial) -> Polynomial:
        """Restrict f to S."""
        return at_zero(f, self.small)

    def orders(self, f: Polynomial) -> list[int]:
        """Return the degree of each term in the small variables."""
        visit(f)
        small = [i in self.small for i in range(len(self.h))]
        return [sum(compress(e, small)) for e in f]

    def vanishing_factors(self, f: Polynomial) -> list[Polynomial]:
        """Return the factors of f on S that may vanish there; [0] if f is 0 on S."""
        f = self.on_stratum(f)
        if not f:
            return [f]
        return [p for p, _ in factors(f) if not self._never_vanishes(p)]

    def is_unit(self, f: Polynomial) -> bool:
        """Is f proved to be nonzero at every point of S?"""
        return not self.vanishing_factors(f)

    def with_units(self, units: Iterable[Polynomial]) -> "Node":
        """Replace the units, by the factors of these."""
        parts = (p for unit in units for p, _ in factors(unit))
        return self._replace(units=tuple(dict.fromkeys(parts)))

    def _never_vanishes(self, p: Polynomial) -> bool:
        """Is p a unit, a sum of squares of which one is, or without a real root?"""
        if p in self.units:
            return True
        if min(p.values()) > 0 and not any(power % 2 for e in p for power in e):
            return any(set(compress(p.ring.gens, e)) <= set(self.units) for e in p)
        return _has_no_real_root(p)


@cached
def _has_no_real_root(p: Polynomial) -> bool:
    i, *others = variables(p)
    return not others and not has_real_root(on_line(p, i))


def linked(polynomials: Iterable[Polynomial]) -> list[set[int]]:
    """Group the variables that are joined by appearing in the same polynomial."""
    groups: list[set[int]] = []
    for held in map(variables, polynomials):
        joined = held.union(*(group for group in groups if group & held))
        groups = [group for group in groups if not group & held] + [joined]
    return groups


def canonical(node: Node) -> Node:
    """Drop what is idle, and number the variables by the parts that they play.

    A variable that no generator holds integrates to a constant, whatever its weight.
    Nodes that differ only in names then nearly always come out equal.
    """
    held = variables(*node.generators)
    held = held.union(*(group for group in linked(node.units) if group & held))
    node = node._replace(units=tuple(u for u in node.units if variables(u) <= held))
    order = _order_by_colour(node, sorted(held))
    ring = ring_of(len(order))

    def renamed(polynomials: Iterable[Polynomial]) -> tuple[Polynomial, ...]:
        found = [
            sorted((tuple(map(e.__getitem__, order)), c) for e, c in f.items())
            for f in polynomials
        ]
        found.sort(key=lambda f: (len(f), [(e, abs(c)) for e, c in f]))
        return tuple(primitive(ring.zero.new(f)) for f in found)

    return Node(
        generators=renamed(node.generators),
        h=tuple(node.h[i] for i in order),
        small=frozenset(j for j, i in enumerate(order) if i in node.small),
        units=renamed(node.units),
        exact=node.exact,
    )


def _order_by_colour(node: Node, held: list[int]) -> list[int]:
    """Colour each variable by its neighbours' colours, until all colours differ.

    This is colour refinement, as in tests of graph isomorphism.
    Hashes of integers, unlike those of strings, are the same in every process.
    """
    polynomials = [
        [(int(abs(c)), [(i, k) for i, k in enumerate(e) if k]) for e, c in f.items()]
        for f in (*node.generators, *node.units)
    ]
    size = sum(1 + len(term) for f in polynomials for _, term in f)
    visit(*node.generators * 3)
    colour = {i: hash((i in node.small, node.h[i])) for i in held}
    while (count := len(set(colour.values()))) < len(held):
        spend(10 + 0.8 * size)
        seen = dict.fromkeys(held, 0)
        for f in polynomials:
            shades = [
                hash((c, *sorted([hash((colour[i], k)) for i, k in term])))
                for c, term in f
            ]
            whole = hash(tuple(sorted(shades)))
            for shade, (_, term) in zip(shades, f):
                for i, k in term:
                    seen[i] += hash((whole, shade, k)) ** 2
        colour = {i: hash((colour[i], seen[i])) for i in held}
        sizes = Counter(colour.values())
        if len(sizes) <= count:  # the rest look alike, so single one out
            alike = [i for i in held if sizes[colour[i]] > 1]
            colour[min(alike, key=colour.__getitem__)] += 1
    return sorted(held, key=colour.__getitem__)
