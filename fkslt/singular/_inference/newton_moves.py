"""Stochastic Newton moves: Metropolis–Hastings steps shaped by the local curvature.

The mass of exp(-n K) often lies in thin curved valleys, and a symmetry may repeat them:
48 times for three tanh units. No one mixture fits them all, so its steps are as short
as a valley is thin. A step of Newton's method, with noise of the matching shape,
crosses the valley at once and also goes some way along it.

Steps are measured in a particle's *reach*: their size where the energy is flat.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fkslt.singular._inference.mode_search import spread
from fkslt.singular._inference.moves import LONGEST
from fkslt.singular._inference.path import EXCLUDED, Particles, Path
from fkslt.singular._models.protocol import Array

ACCEPTANCE = 0.6  # near the best for a proposal that follows the gradient
VARIETY = 0.2  # in decades either way, between the reaches of different particles
PROBE = 1e-4  # the step of the finite differences
FARTHEST = 5  # a longer step comes from a wrong curvature, and is refused unseen


class Proposals(NamedTuple):
    """A normal law for each particle's step, with the precision ``root @ root.T``."""

    centre: Array  # the mean of root.T @ step, whose covariance is I
    root: Array

    def sample(self, rng: np.random.Generator) -> Array:
        """Draw once from each."""
        noise = rng.standard_normal(self.centre.shape)
        return _solve_upper(self.root.mT, self.centre + noise)

    def log_density(self, steps: Array) -> Array:
        """Return the log density of each at its own step, up to a constant."""
        z = np.einsum("nij,ni->nj", self.root, steps) - self.centre
        heights = np.log(np.diagonal(self.root, axis1=1, axis2=2))
        return np.asarray((heights - z**2 / 2).sum(axis=1))


class Newton:
    """Moves particles in place. The spread of ``start`` gives each axis its unit."""

    def __init__(self, path: Path, start: Array, rng: np.random.Generator) -> None:
        self.path, self.rng, self.units = path, rng, spread(start)
        self.length = 0.2  # the typical reach, in those units

    def sweeps(self, particles: Particles, t: float, count: int) -> Iterator[None]:
        """Offer every particle ``count`` moves, and pause after each."""
        size, accepted = len(particles.w), 0
        variety = 10 ** self.rng.uniform(-VARIETY, VARIETY, (size, 1))
        reach = self.length * self.units * variety
        forth = self._proposals(particles, t, reach)
        for _ in range(count):
            accepted += len(self._sweep(particles, t, reach, forth))
            yield
        surplus = accepted / (size * count) - ACCEPTANCE
        self.length = min(self.length * np.exp(3 * surplus), LONGEST)

    # Beside an edge or a kink the differences may overflow. A NaN refuses the move.
    @np.errstate(over="ignore", invalid="ignore")
    def _sweep(
        self, particles: Particles, t: float, reach: Array, forth: Proposals
    ) -> Array:
        """Move the particles once, keep ``forth`` up to date, and return who moved."""
        steps = forth.sample(self.rng)
        near = np.abs(steps).max(axis=1) < FARTHEST
        w = particles.w + reach * np.where(near[:, None], steps, 0)
        new = Particles(w, *self.path.evaluate(w))
        back = self._proposals(new, t, reach)
        gain = new.log_start - particles.log_start - t * (new.energy - particles.energy)
        gain += back.log_density(-steps) - forth.log_density(steps)
        rows = np.flatnonzero(near & (gain > -self.rng.standard_exponential(len(w))))
        particles.put(rows, new.take(rows))
        forth.centre[rows], forth.root[rows] = back.centre[rows], back.root[rows]
        return rows

    @np.errstate(over="ignore", invalid="ignore")
    def _proposals(self, at: Particles, t: float, reach: Array) -> Proposals:
        """Multiply the standard normal law by a normal fit to exp(-t·energy)."""
        assert self.path.curvature is not None
        size, d = at.w.shape
        first, second = np.zeros((size, d)), np.zeros((size, d, d))
        if (alive := (at.energy < EXCLUDED) & (at.log_start > -np.inf)).any():
            h = PROBE * reach[alive]
            first[alive], second[alive] = self.path.curvature(at.w[alive], h)
        root = _root(t / PROBE**2 * second)
        # Read backwards, a lower triangle is an upper one.
        centre = _solve_upper(root[:, ::-1, ::-1], -t / PROBE * first[:, ::-1])
        return Proposals(centre[:, ::-1], root)


def _root(matrices: Array) -> Array:
    """Return the Cholesky factor of I + M, for each matrix M.

    A pivot below 1, which only an indefinite M can give, is reflected in 1. NumPy's own
    factorisation would refuse the whole stack.
    """
    matrices = matrices.transpose(1, 2, 0)  # long loops run over the last axis
    root = np.zeros(matrices.shape)
    for k in range(len(root)):
        column = matrices[k:, k] - np.einsum("ijn,jn->in", root[k:, :k], root[k, :k])
        column[0] = 1 + np.abs(column[0])
        root[k:, k] = column / np.sqrt(column[0])
    return root.transpose(2, 0, 1)


def _solve_upper(matrices: Array, b: Array) -> Array:
    """Solve upper triangular systems. No rows are exchanged, so no pivot can vanish."""
    return np.linalg.solve(matrices, b[..., None])[..., 0]
