"""One cell of a grid: its Gauss-Legendre rule, and how far that can be trusted.

Arrays of log densities have shape (points of a cell, cells, data sets). A cell has few
points, and NumPy is slow to reduce a short last axis, so they come first.
"""

from collections.abc import Iterable
from functools import cache, reduce
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
from numpy.polynomial.chebyshev import chebvander

from fkslt.singular._models.adapter import IMPOSSIBLE
from fkslt.singular._models.protocol import Array

ORDERS = {1: 12, 2: 8, 3: 7}  # nodes along each axis, by the number of parameters
ZERO = IMPOSSIBLE * 1e-10  # a log density below this stands for log 0, at any β
UNDERFLOW = -100  # densities this far below a cell's highest add nothing to it
TINY = 1e-30  # keeps the log of an error finite
STEEP = 4  # a fall of the log density between two nodes that the rule cannot follow
ROUGH = 0.25  # high modes of the log density beyond which its shape is unknown
ROUND_OFF = 4 * np.finfo(float).eps  # relative, in a sum of log-likelihoods


class Rule(NamedTuple):
    """A product rule on the unit cube, and linear maps of the values at its nodes."""

    nodes: Array
    weights: Array
    margin: float  # the share of a side beyond its last node
    corners: Array
    tilts: Array  # to the corners' sum on the upper face less the lower, for each axis
    high_modes: Array  # to the last two Legendre coefficients on every line of nodes
    to_corners: Array  # to the interpolating polynomial's values at the corners
    beside: Array  # each node's neighbours, of shape (2 sides, axes, nodes)
    one_step: Array  # the share of the fall to each that counts as one step


@cache
def rule(d: int) -> Rule:
    """Return the rule for d parameters."""
    z, weights = legendre.leggauss(ORDERS[d])
    weights = weights / 2
    modes = legendre.legvander(z, len(z) - 1) * np.sqrt(2 * np.arange(len(z)) + 1)
    along, across = weights[:, None] * modes[:, -2:], np.diag(np.sqrt(weights))
    high_modes = [
        reduce(np.kron, [along if j == k else across for j in range(d)])
        for k in range(d)
    ]
    corners = np.array(list(product((0.0, 1.0), repeat=d)))
    beside, one_step = _neighbours(d)
    return Rule(
        nodes=np.array(list(product((z + 1) / 2, repeat=d))),
        weights=np.prod(list(product(weights, repeat=d)), axis=1),
        margin=(1 + z[0]) / 2,
        corners=corners,
        tilts=2 * corners.T - 1,
        high_modes=np.hstack(high_modes).T,
        to_corners=products(lagrange(corners)).T,
        beside=beside,
        one_step=one_step,
    )


def _neighbours(d: int) -> tuple[Array, Array]:
    """Return the nodes on either side of each node, and the weight of a fall to them.

    A node at the end has one neighbour, which may be level with it across a peak. A
    quarter of the fall to the next but one then stands in for the other.
    """
    order = ORDERS[d]
    node, strides = np.arange(order**d), order ** np.arange(d)[::-1, None]
    step = np.array([-1, 1])[:, None, None]
    next_place = node // strides % order + step
    at_end = (next_place < 0) | (next_place == order)
    return node + strides * np.where(at_end, -2 * step, step), np.where(at_end, 0.25, 1)


@cache
def _from_chebyshev(order: int) -> Array:
    """Return the map from Chebyshev polynomials to the nodes' Lagrange polynomials."""
    return np.linalg.inv(chebvander(legendre.leggauss(order)[0], order - 1)).T


def lagrange(points: Array) -> Array:
    """Return the Lagrange polynomials along each axis, at points of the unit cube.

    The shape is (axes, nodes on a line, points).
    """
    order, z = ORDERS[points.shape[1]], 2 * points.T.copy() - 1
    return _from_chebyshev(order) @ chebvander(z, order - 1).mT


def products(factors: Iterable[Array]) -> Array:
    """Multiply the polynomials of several axes, for a row for each node of the grid."""
    basis, *others = factors
    for factor in others:
        basis = (basis[:, None] * factor).reshape(-1, factor.shape[1])
    return basis


def filled(logs: Array) -> Array:
    """Replace log 0 by a cell's lowest other value, so that it can be interpolated."""
    if logs.min() > ZERO:
        return logs
    lowest = logs.min(axis=0, where=logs > ZERO, initial=np.inf)
    return np.maximum(logs, np.where(lowest < np.inf, lowest, IMPOSSIBLE))


class Assessment(NamedTuple):
    """What the nodes and corners of cells show. Each has shape (cells, data sets)."""

    log_mean: Array  # of the density over the cell
    log_error: Array  # of that mean
    axis: Array  # the one along which halving should help most
    top: Array  # the highest log density seen
    roughness: Array  # the size of the log density's high modes, or of round-off
    step_up: Array  # the most by which a corner exceeds what the nodes suggest
    cut: Array  # whether the density is zero at some nodes but not at all


def assess(
    logs: Array, at_corners: Array, behind: Array, sides: Array, reach: Array
) -> Assessment:
    """Integrate over cells, and take the largest of four estimates of the error.

    ``behind`` is ``at_corners``, except where a cell with an edge meets a face of the
    box. There it is read half way to the nodes, so a fall to it counts twice.
    ``sides`` are the cells' widths as shares of the box. A peak between the nodes of
    a rough cell may stand ``reach`` times its roughness above them.
    """
    d = sides.shape[1]
    cube = rule(d)
    highest = logs.max(axis=0)
    shape = filled(logs)
    whole = shape is logs
    shape = shape - highest
    density = np.maximum(shape if whole else logs - highest, UNDERFLOW)
    np.exp(density, out=density)
    mean = _apply(cube.weights, density)
    cut = (highest > ZERO) & (not whole and logs.min(axis=0) < ZERO)
    top = np.maximum(highest, at_corners.max(axis=0))

    # A Gauss rule is exact to twice the degree that it can interpolate, so its error
    # is about the square of the highest modes. At a kink, a jump or an edge it is as
    # large as the modes themselves, and then the log density has such modes too.
    modes, log_modes = _high_modes(density, d), _high_modes(shape, d)
    size = np.sqrt(modes.sum(axis=0))
    roughness = np.sqrt(log_modes.sum(axis=0))
    round_off = ROUND_OFF * np.abs(highest)
    excess = np.maximum(roughness - round_off, 0)
    smooth = size**2 / mean
    broken = np.where(cut, size, np.minimum(size, excess * mean))
    wavy_axis, rough_axis = modes.argmax(axis=0), log_modes.argmax(axis=0)
    axis = np.where(cut | (smooth > broken), wavy_axis, rough_axis)
    log_error = highest + np.log(np.maximum(smooth, broken) + TINY)

    # A ridge may hide between nodes. Where the log density is smooth, its fall from
    # the best node to the next ones limits how high the ridge can be.
    falls = _falls(shape, (logs == highest).argmax(axis=0), d)
    steep = falls.max(axis=0) > STEEP
    np.copyto(log_error, highest + falls.sum(axis=0) / 2, where=steep)
    np.copyto(axis, falls.argmax(axis=0), where=steep)

    def consider(estimate: Array, its_axis: Array) -> None:
        np.copyto(axis, its_axis, where=estimate > log_error)
        np.maximum(log_error, estimate, out=log_error)

    # An edge may pass between the last nodes and a face. It then parts the corners.
    expected = _apply(cube.to_corners, shape) + highest
    step_up = (at_corners - expected).max(axis=0)
    seen = np.exp(np.maximum(at_corners - top, UNDERFLOW))
    misfit = np.abs(seen - np.exp((expected - top).clip(UNDERFLOW, 0)))
    beside_face = top + np.log(2 * cube.margin / 2**d * misfit.sum(axis=0) + TINY)
    if (beside_face > log_error).any():
        lopsided = np.abs(_apply(cube.tilts, misfit))
        lopsided *= 2 + (sides.T / sides.max(axis=1))[..., None]
        consider(beside_face, lopsided.argmax(axis=0))

    # Where the nodes do not resolve even the log density, nothing but its roughness
    # says how high it goes.
    reach = reach[:, None]
    unseen = np.where((excess > ROUGH) & (reach > 0), top + reach * excess, -np.inf)
    consider(unseen, rough_axis)

    # At an edge, halving cannot smooth the step to the filled values. It must first
    # follow the axis along which the density itself changes.
    if cut.any():
        # One layer of nodes shows no slope, but the fall to the corners behind it does.
        fall = ((expected - behind) * np.where(behind == at_corners, 1, 2)).min(axis=0)
        climb = np.where(cut & (fall < -ZERO), fall / cube.margin / ORDERS[d], 0)
        consider(np.where(climb > STEEP, top + 2 * climb, -np.inf), wavy_axis)
        ranges = _ranges(logs[:, cut], d)
        axis[cut] = np.where(ranges.max(axis=0) > 1, ranges.argmax(axis=0), axis[cut])
    noise = np.maximum(roughness, round_off * (highest > ZERO))
    log_mean = highest + np.log(mean)
    return Assessment(log_mean, log_error, axis, top, noise, step_up, cut)


def _apply(matrix: Array, values: Array) -> Array:
    """Apply a linear map to the values at the points of each cell."""
    mapped = matrix @ values.reshape(len(values), -1)
    return mapped.reshape(*matrix.shape[:-1], *values.shape[1:])


def _high_modes(values: Array, d: int) -> Array:
    """Return the mean square of the two highest modes, along each axis."""
    modes = _apply(rule(d).high_modes, values).reshape(d, -1, *values.shape[1:])
    return np.einsum("ai...,ai...->a...", modes, modes)


def _ranges(logs: Array, d: int) -> Array:
    """Return the largest range of finite values on a line of nodes, along each axis."""
    cube = logs.reshape(*[ORDERS[d]] * d, -1)
    raised = np.where(cube > ZERO, cube, np.inf)
    ranges = [cube.max(axis=k) - raised.min(axis=k) for k in range(d)]
    return np.reshape(ranges, (d, -1, cube.shape[-1])).max(axis=1)


def _falls(shape: Array, best: Array, d: int) -> Array:
    """Return the larger fall from the best node to a neighbour, along each axis."""
    cube, column = rule(d), np.arange(best.size).reshape(best.shape)
    beside = shape.take(cube.beside.take(best, axis=-1) * best.size + column)
    return -(beside * cube.one_step.take(best, axis=-1)).min(axis=0)
