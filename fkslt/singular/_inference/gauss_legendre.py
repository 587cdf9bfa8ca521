"""A product Gauss–Legendre rule on one cell, and how far its result can be trusted.

Arrays of log densities have a row for each point of a cell, and a column for each
integral: that is, for each cell and data set.
"""

from functools import cache, reduce
from itertools import product

import numpy as np
from numpy.polynomial import legendre
from scipy import special

from fkslt.singular._models.adapter import IMPOSSIBLE, ZERO
from fkslt.singular._models.protocol import Array

ORDERS = {1: 12, 2: 8, 3: 7}  # nodes along each axis, by the number of parameters
UNDERFLOW = -100  # densities this far below a cell's highest add nothing to it
TINY = 1e-30  # keeps the log of an error finite
NUDGE = 1e-6  # in widths of a cell: a density may have a pole at a round number
STEEP = 4  # a fall of the log density between two nodes that the rule cannot follow
ROUGH = 0.25  # high modes of the log density beyond which its shape is unknown
JUMP = 2.0**-30  # what is still rough in this share of the box is a jump, not a peak
ROUND_OFF = 4 * np.finfo(float).eps  # relative, in a sum of log-likelihoods


class CubeRule:
    """The rule on the unit cube, and linear maps of the values at its nodes."""

    def __init__(self, d: int) -> None:
        def on_cube(line: Array) -> Array:
            return np.array(list(product(line, repeat=d)))

        def basis(line: Array) -> Array:
            """The orthonormal Legendre polynomials, at each point of on_cube(line)."""
            table = legendre.legvander(2 * line - 1, degrees[-1])
            return reduce(np.kron, [table * np.sqrt(2 * degrees + 1)] * d)

        degrees, ends = np.arange(ORDERS[d]), np.array([NUDGE, 1 - NUDGE])
        nodes, weights = special.roots_sh_legendre(ORDERS[d])
        self.nodes, self.corners = on_cube(nodes), on_cube(ends)
        self.weights = on_cube(weights).prod(axis=1)
        self.to_modes = basis(nodes).T * self.weights
        # On the line two modes would be all, and in noise both are often small.
        high = degrees[-2 if d > 1 else -5]
        self.is_high = on_cube(degrees >= high).T  # a row for each axis
        self.to_corners = basis(ends) @ self.to_modes

    def high_modes(self, values: Array) -> Array:
        """Return the mean square of the highest modes, along each axis."""
        return self.is_high @ (self.to_modes @ values) ** 2


cube_rule = cache(CubeRule)


def assess(logs: Array, at_corners: Array, sides: Array, reach: float) -> Array:
    """Integrate over cells, and take the largest of four estimates of the error.

    ``sides`` has a row for each axis, with the cells' widths as shares of the box. A
    peak between the nodes of a rough cell may stand ``reach`` times its roughness above
    them. The result has five rows: the log of the mean density, the log of its error,
    the highest log density that a smooth shape would allow, the axis along which
    halving should help most, and the highest node.
    """
    rule, highest = cube_rule(len(sides)), logs.max(axis=0)
    best, shape = (logs == highest).argmax(axis=0), logs - highest
    density = np.exp(np.maximum(shape, UNDERFLOW))
    mean = rule.weights @ density
    dead = shape < ZERO
    cut = dead.any(axis=0)  # the edge of the support parts the nodes
    falls = _falls(np.where(dead, 0, shape), best, len(sides))
    if cut.any():  # log 0 cannot be interpolated, so the lowest other value stands in
        shape = np.maximum(shape, shape.min(axis=0, where=~dead, initial=0))

    # A Gauss rule is exact to twice the degree that it can interpolate, so its error
    # is about the square of the highest modes. At a kink, a jump or an edge it is as
    # large as the modes themselves, and then the log density has such modes too.
    modes, log_modes = rule.high_modes(density), rule.high_modes(shape)
    size = np.sqrt(modes.sum(axis=0))
    roughness = np.sqrt(log_modes.sum(axis=0)) - ROUND_OFF * np.abs(highest)
    broken = np.where(cut, size, np.minimum(size, roughness * mean))
    by_modes = highest + np.log(np.maximum(size**2 / mean, broken) + TINY)

    # A ridge may hide between nodes. Where the log density is smooth, its fall from
    # the best node to the next ones limits how high the ridge can be.
    ceiling = highest + falls.sum(axis=0) / 2
    by_ridge = np.where(falls.max(axis=0) > STEEP, ceiling, -np.inf)

    # An edge may pass between the last nodes and a face. It then parts the corners.
    top = np.maximum(highest, at_corners.max(axis=0))
    both = [at_corners, rule.to_corners @ shape + highest] - top
    seen, expected = np.exp(both.clip(UNDERFLOW, 0))
    misfit = np.abs(seen - expected)
    lopsided = np.abs((rule.corners.T - 0.5) @ misfit)
    lopsided *= 2 + sides / sides.max(axis=0)  # ties go to a long side
    margin = 2 * rule.nodes.min()  # the share of a side that lies beyond its nodes
    by_edge = top + np.log(margin * misfit.mean(axis=0) + TINY)

    # Where the nodes do not resolve even the log density, nothing but its roughness
    # says how high it goes.
    rough = (roughness > ROUGH) & (sides.min(axis=0) > JUMP) & (reach > 0) & ~cut
    by_roughness = np.where(rough, top + reach * roughness, -np.inf)

    errors = np.array([by_modes, by_ridge, by_edge, by_roughness])
    axis = errors.argmax(axis=0).choose([modes, falls, lopsided, log_modes]).argmax(0)
    log_error = np.where(top > IMPOSSIBLE, errors.max(axis=0), -np.inf)
    ceiling = np.maximum(ceiling, top) + ROUND_OFF * np.abs(top)
    return np.array([highest + np.log(mean), log_error, ceiling, axis, best])


def _falls(shape: Array, best: Array, d: int) -> Array:
    """Return the largest fall from the best node to a neighbour, along each axis.

    The next node may be level with it across a peak, so a quarter of the fall to the
    next but one counts too. On a parabola the two are equal.
    """
    order, steps = ORDERS[d], np.reshape([-2, -1, 1, 2], (4, 1, 1))
    strides = order ** np.arange(d)[::-1, None]
    place = best // strides % order
    beside = best + strides * ((place + steps).clip(0, order - 1) - place)
    return -(shape[beside, np.arange(len(best))] / steps**2).min(axis=0)
