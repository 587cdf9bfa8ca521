"""The gradient and curvature of n K by finite differences, for ``newton_moves``.

The curvature is Gauss and Newton's where K is a sum over observations, and otherwise
the Hessian. Each takes rows of parameters w, and a small step h for each entry, and
returns derivatives with h as the unit. They only shape proposals, so they may be rough.
"""

from functools import partial

import numpy as np

from fkslt._numerics import blocks
from fkslt.singular._inference.path import Path
from fkslt.singular._inference.truth_points import TruthPoints
from fkslt.singular._models.protocol import Array

MOST_FOR_HESSIAN, MOST_FOR_GAUSS_NEWTON = 8, 20  # parameters: more would cost too much
MOST_ENTRIES = 10**7  # in the particles' matrices, of which a few copies are held


def gauss_newton(
    points: TruthPoints, n: float, w: Array, h: Array
) -> tuple[Array, Array]:
    """Take n K as half a weighted sum of squared log ratios, as it is near its zeros.

    With the residuals r and their Jacobian J, the gradient is J r and the curvature is
    about J Jᵀ. That costs d + 1 evaluations of the likelihood.
    """
    size, d = w.shape
    first, second = np.empty((size, d)), np.empty((size, d, d))
    scale = np.sqrt(n * np.abs(points.mass))
    probes = w + h * np.eye(d)[:, None]
    for probe in probes:
        outside = points.model.log_prior(probe) == -np.inf
        probe[outside] = w[outside]
    for rows in blocks(size, len(scale)):
        logs = points.log_ratios(w[rows])
        rises = np.array([points.log_ratios(probe[rows]) - logs for probe in probes])
        rises *= scale
        jacobian = rises.transpose(1, 0, 2)
        first[rows] = np.einsum("ndm,nm->nd", jacobian, scale * logs)
        second[rows] = jacobian @ jacobian.mT
    return first, second


def hessian(path: Path, w: Array, h: Array) -> tuple[Array, Array]:
    """Use the energy alone, which costs (d + 1)(d + 2)/2 evaluations of it."""
    size, d = w.shape
    centre, axes = path.evaluate(w)[1], np.eye(d)

    def rise(direction: Array) -> Array:
        return np.asarray(path.evaluate(w + h * direction)[1] - centre)

    up = np.column_stack([rise(axis) for axis in axes])
    second = np.empty((size, d, d))
    for i, j in zip(*np.tril_indices(d)):
        both = rise(axes[i] + axes[j])
        second[:, i, j] = second[:, j, i] = both - up[:, i] - up[:, j]
    return up - np.linalg.diagonal(second) / 2, second


def with_curvature(
    path: Path, d: int, points: TruthPoints | None, n: float, particles: int
) -> Path:
    """Give a path the cheapest source of curvature, unless even that costs too much."""
    most = MOST_FOR_HESSIAN if points is None else MOST_FOR_GAUSS_NEWTON
    if d > most or particles * d**2 > MOST_ENTRIES:
        return path
    if points is None:
        return path._replace(curvature=partial(hessian, path))
    return path._replace(curvature=partial(gauss_newton, points, n))
