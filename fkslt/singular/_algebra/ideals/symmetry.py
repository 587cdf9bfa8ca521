"""Two moves that use a symmetry of the ideal to examine fewer points."""

from operator import mul

import sympy
from sympy.polys.matrices import DomainMatrix
from sympy.polys.monomials import monomial_ldiv

from fkslt.singular._algebra.budget import cached, spend
from fkslt.singular._algebra.ideals.arithmetic import (
    at_zero,
    cancel,
    ring_of,
    variables,
)
from fkslt.singular._algebra.ideals.node import Node
from fkslt.singular._algebra.pairs import Exponent, Polynomial

MAX_ENTRIES = 60_000  # in the linear equations for a flow


@cached
def deepest_points(node: Node) -> Node:
    """Make small the parameters that a scaling symmetry shrinks.

    Suppose that xᵢ ↦ t^wᵢ·xᵢ multiplies each generator by a power of t, where w is 0 on
    the variables of the units and at least 0 on the other parameters. Then (λ, m) is
    constant along an orbit. The orbit's limit as t → 0 is in S, and is no better, as
    each neighbourhood of it holds points of the orbit. So only the limits matter.
    """
    free = sorted(variables(*node.generators) - node.small - variables(*node.units))
    if not free:
        return node
    moving = [*sorted(node.small), *free]
    gaps = {monomial_ldiv(e, min(f)) for f in node.generators for e in f}
    spend(300 + len(gaps) * len(moving) * 5)
    equations = DomainMatrix.from_list([[e[i] for i in moving] for e in gaps], sympy.ZZ)
    small = set(node.small)
    for w in equations.to_sparse().nullspace().to_list():
        weights = dict(zip(free, w[-len(free) :]))
        if not min(weights.values()) < 0 < max(weights.values()):  # w or −w will do
            small.update(filter(weights.get, free))
    return node._replace(small=frozenset(small))


def take_slice(node: Node) -> Node:
    """Set to zero each variable that a symmetry translates.

    Let v be an affine vector field whose derivative of the generators is C·f for a
    constant matrix C. Its flow multiplies f by exp(tC), so Σ|f| by a bounded factor.
    If v(0) ≠ 0, then the time t and a hyperplane across v are coordinates near 0, and t
    integrates to a constant. The flow keeps the measure too, up to a bounded factor, if
    it only rescales the variables that have a weight.

    This removes, for instance, the freedom (A, B) ↦ (GA, BG⁻¹) of a matrix product.
    """
    held, terms = sorted(variables(*node.generators)), sum(map(len, node.generators))
    entries = terms * (len(held) + len(node.generators))
    if not node.is_point or entries > MAX_ENTRIES:
        return node
    # A list of polynomials is held as one, Σ fₖ·tᵏ, in one more variable t.
    ring = ring_of(len(node.h) + 1)
    axes = [x.LM for x in ring.gens]
    rows = [f.set_ring(ring) for f in node.generators]
    places = [ring.gens[-1] ** k for k in range(len(rows))]
    whole = ring.add(*map(mul, rows, places))
    slopes = {i: whole.diff(i) for i in held}
    spend(entries * 5)
    linear = [
        slopes[i].mul_monom(axes[j]) for i in held for j in ([i] if node.h[i] else held)
    ]
    multiples = [f * place for f in rows for place in places]  # these span the C·f
    span: dict[Exponent, Polynomial] = {}
    for vector in sorted(linear + multiples, key=len):
        _extends(span, vector)
    # If ∂f/∂xᵢ depends on the rest, some field moves xᵢ and no other of these.
    idle = {i for i in held if not node.h[i] and not _extends(span, slopes[i])}
    return node._replace(generators=tuple(at_zero(f, idle) for f in node.generators))


def _extends(span: dict[Exponent, Polynomial], vector: Polynomial) -> bool:
    """Add a vector to a triangular basis, unless the basis spans it already."""
    while vector and (pivot := min(vector)) in span:
        vector = cancel(vector, span[pivot], pivot)
    if vector:
        span[pivot] = vector
    return bool(vector)
