"""Replace data sets by weights on one grid, keeping the sums of smooth functions.

If L_j are the Lagrange polynomials of nodes z_j, then the sum of F(x_i) over the data
is close to the sum of c_j F(z_j), where c_j adds up L_j(x_i). Weights may be negative.
A data set that need not share its nodes can do with half as many: see ``compress_one``.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from fkslt.singular._models.protocol import Array

TOLERANCE = 1e-3  # on the error in a sum over the data, such as n T
MARGIN = 100  # by which a degree that is chosen from trials must beat the tolerance
MAX_DEGREE = 300  # a model in wide bounds asks for more than its posterior needs
BLOCK = 2**14  # observations whose polynomial values are held at once


class Compressed(NamedTuple):
    """The grid's nodes, a row of weights for each data set, and the grid's shape.

    ``gauss`` may hold the nodes and weights of a shorter rule of the same degree.
    """

    values: Array
    counts: Array
    shape: tuple[int, ...]
    gauss: tuple[Array, Array] | None = None

    def resolves(self, function: Array) -> Array:
        """Say whether each row of values at the nodes is smooth enough to be summed.

        The last coefficients bound the error at one observation. It oscillates in x,
        so over n observations it adds up like the square root of n. Under a Gauss rule
        of the same degree it may keep one sign, and add up like n.
        """
        function = function.reshape(-1, *self.shape)
        error = np.zeros(len(function))
        for axis, size in enumerate(self.shape, start=1):
            last = function.swapaxes(axis, -1) @ _to_coefficients(size)[-2:].T
            error += np.abs(last).reshape(len(function), -1).mean(axis=1)
        n = self.counts.sum(axis=1)
        return error * (n if self.gauss else np.sqrt(n)) < TOLERANCE


@cache
def _to_coefficients(size: int) -> Array:
    return np.linalg.inv(chebvander(chebpts1(size), size - 1))


def _coordinates(datasets: Array, degrees: tuple[int, ...]) -> Array:
    columns = datasets.reshape(*datasets.shape[:2], -1).transpose(2, 0, 1)
    if len(columns) != len(degrees):
        raise ValueError(
            f"this model needs data of shape (n, {len(degrees)}), "
            f"not {datasets.shape[1:]}"
        )
    return columns


def _span(x: Array) -> tuple[float, float]:
    """Return the centre and the radius of the values."""
    low, high = x.min() / 2, x.max() / 2
    return high + low, high - low


def _nodes(datasets: Array, degrees: tuple[int, ...]) -> Array:
    """Return the grid that spans the data, with an observation in each row."""
    centres, radii = np.array([_span(x) for x in _coordinates(datasets, degrees)]).T
    return (centres + radii * _unit_grid(degrees)).reshape(-1, *datasets.shape[2:])


@cache
def _unit_grid(degrees: tuple[int, ...]) -> Array:
    lines = [chebpts1(degree + 1) for degree in degrees]
    return np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1)


def degrees_to_try(
    datasets: Array, degrees: tuple[int, ...], trials: Callable[[Array], Array]
) -> list[tuple[int, ...]]:
    """Return ``degrees``, after lower ones if those look enough for these data.

    A model's degrees must serve any data, but these may span less. ``trials`` maps
    observations to rows of values, like those of the functions that will be summed.
    """
    degrees = tuple(min(degree, MAX_DEGREE) for degree in degrees)
    table = trials(_nodes(datasets, degrees)).reshape(-1, *np.add(degrees, 1))
    if not len(table):
        return [degrees]
    harmless = TOLERANCE / MARGIN / np.sqrt(datasets.shape[1])
    lower = []
    for axis, degree in enumerate(degrees, start=1):
        series = table.swapaxes(axis, -1) @ _to_coefficients(degree + 1).T
        sizes = np.abs(series).reshape(-1, degree + 1).max(axis=0)
        last = int(np.flatnonzero(sizes > harmless).max(initial=0))
        lower.append(min(last + 2, degree))  # two harmless terms show that it is enough
    return [degrees] if tuple(lower) == degrees else [tuple(lower), degrees]


def compress(datasets: Array, degrees: tuple[int, ...]) -> Compressed:
    """Compress data sets of shape (sets, n) or (sets, n, 1 or 2 coordinates)."""
    scaled = []
    for x in _coordinates(datasets, degrees):
        centre, radius = _span(x)
        scaled.append((x - centre) / (radius or 1))
    shape = tuple(degree + 1 for degree in degrees)
    sets_at_once = max(BLOCK // datasets.shape[1], 1)
    counts = np.concatenate(
        [
            _lagrange_sums([x[start : start + sets_at_once] for x in scaled], degrees)
            for start in range(0, len(datasets), sets_at_once)
        ]
    )
    return Compressed(_nodes(datasets, degrees), counts.reshape(len(counts), -1), shape)


def compress_one(data: Array, degree: int) -> Compressed:
    """Compress one data set of single numbers, and give it its Gauss rule.

    That rule sums polynomials as the data do, with one node for each two degrees. In a
    basis that is orthonormal over the data, multiplying by x is a symmetric matrix. Its
    eigenvalues are the nodes, and its eigenvectors' squared sums are the weights.
    """
    centre, radius = _span(data)
    z = (data.ravel() - centre) / (radius or 1)
    basis = np.linalg.qr(_polynomials(z, degree // 2)).Q
    nodes, vectors = np.linalg.eigh(basis.T * z @ basis)
    weights = (basis.sum(axis=0) @ vectors)[None] ** 2
    counts = weights @ _polynomials(nodes, degree) @ _to_coefficients(degree + 1)

    def unscaled(z: Array) -> Array:
        x = (centre + radius * z).clip(data.min(), data.max())
        return x.reshape(-1, *data.shape[1:])

    values = unscaled(_unit_grid((degree,)))
    return Compressed(values, counts, (degree + 1,), (unscaled(nodes), weights))


def _polynomials(z: Array, degree: int) -> Array:
    """Return T_k(z) = cos(k arccos z), quicker on few points than a recursion."""
    return np.cos(np.arccos(z.clip(-1, 1))[:, None] * np.arange(degree + 1))


def _lagrange_sums(coordinates: list[Array], degrees: tuple[int, ...]) -> Array:
    """Return c_j = Σ_i L_j(x_i) for each data set. In the plane, L_j is a product."""
    to_nodes = [_to_coefficients(degree + 1) for degree in degrees]
    if len(degrees) == 1:
        return _chebyshev_sums(coordinates[0], degrees[0]) @ to_nodes[0]
    basis = [chebvander(x, degree) for x, degree in zip(coordinates, degrees)]
    return to_nodes[0].T @ (basis[0].mT @ basis[1]) @ to_nodes[1]


def _chebyshev_sums(x: Array, degree: int) -> Array:
    """Return Σ_i T_k(x_i) for each row of x, from about 2√degree polynomials.

    T_{jm+k} = 2 T_{jm} T_k - T_{jm-k} and T_{jm} = T_j(T_m), so one matrix product
    does most of the work.
    """
    m = math.isqrt(degree) + 1
    fine = chebvander(x, m)
    products = chebvander(fine[..., m], m - 1).mT @ fine[..., :m]
    sums = products.reshape(len(x), m * m)
    for start in range(m, m * m, m):
        above = slice(start + 1, start + m)
        sums[:, above] = 2 * sums[:, above] - sums[:, start - 1 : start - m : -1]
    return sums[:, : degree + 1]
