"""Numerical steps that several parts share: differences, blocks and whitening."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fkslt._progress import tick

LOG_ROOT_2PI = np.log(2 * np.pi) / 2
FIRST_STEP = 2.0**-10  # a power of two, so that adding it to a number is mostly exact
_OFFSETS = (1, -1, 2, -2)  # of the five-point stencils, whose errors are of order step⁴

# A direction smaller than this is within the error of a numerical derivative.
_LEAST_SINGULAR_VALUE = 1e-7
# As a share of the largest: a few hundred times the round-off of the decomposition.
_LEAST_EIGENVALUE = 1e-13


def derivative(f: Callable[..., Any], x: Any, axis: Any, step: float) -> Any:
    """The derivative of f at x along ``axis``."""
    up, down, far_up, far_down = (f(x + t * step * axis) for t in _OFFSETS)
    return (8 * (up - down) - (far_up - far_down)) / 12 / step


def second_derivative(f: Callable[..., Any], x: Any, axis: Any, step: float) -> Any:
    """The second derivative of f at x along ``axis``."""
    base = f(x)
    with np.errstate(all="ignore"):
        up, down, far_up, far_down = (f(x + t * step * axis) - base for t in _OFFSETS)
        return (16 * (up + down) - (far_up + far_down)) / 12 / step**2


def search_step(judge: Callable[[float], tuple[bool, bool]]) -> float:
    """A step for differences; ``judge`` says if one is too long, and if too short."""
    step, has_shrunk = FIRST_STEP, False
    for _ in range(20):  # reaches units from 1e-18 to 1e18
        too_long, too_short = judge(step)
        if too_long:
            step, has_shrunk = step / 8, True
        elif too_short and not has_shrunk:
            step *= 8
        else:
            break
    return step


def blocks(length: int, width: int, size: int = 2**16) -> list[slice]:
    """Cut ``length`` rows of ``width`` numbers into slices that fit in cache."""
    tick()  # long computations all come here often
    step = max(size // width, 8)
    return [slice(start, start + step) for start in range(0, length, step)]


class Whitening(NamedTuple):
    """A change of coordinates after which the second moment is the identity."""

    matrix: np.ndarray  # (d, rank): the columns of rows @ matrix are orthonormal
    axes: np.ndarray  # (rank, d): the principal axes of the scaled rows


def root_mean_square(rows: np.ndarray) -> np.ndarray:
    """The size of each column; 1 for a column of zeros, so that it can divide."""
    size = np.sqrt(np.mean(rows**2, axis=0))
    return np.where(size > 0, size, 1)


def whiten(rows: np.ndarray, scale: np.ndarray) -> Whitening:
    """Whiten a sample, leaving out directions that vanish in units of ``scale``.

    It factors the rows themselves: their second moment would hold half the digits,
    and is the larger matrix when there are more columns than rows.
    """
    scaled = rows / scale / np.sqrt(len(rows))
    _, sizes, axes = np.linalg.svd(scaled, full_matrices=False)
    alive = sizes > _LEAST_SINGULAR_VALUE
    return Whitening(axes[alive].T / sizes[alive] / scale[:, None], axes[alive])


def inverse_root(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """R such that R R' inverts a semidefinite matrix on its range; and the rank.

    This is for a matrix, or a stack of them, with no sample behind it. The diagonal
    is scaled to 1 first, so that the rank does not depend on units.
    """
    matrix = np.where(np.isfinite(matrix), matrix, 0)
    scale = np.sqrt(np.diagonal(matrix, axis1=-2, axis2=-1))[..., None]
    scale = np.where(scale > 0, scale, 1)
    values, vectors = np.linalg.eigh(matrix / scale / scale.mT)
    alive = values > _LEAST_EIGENVALUE * values[..., -1:]
    root = vectors / scale / np.sqrt(np.where(alive, values, np.inf))[..., None, :]
    return root, alive.sum(axis=-1)
