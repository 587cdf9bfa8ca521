"""A mixture of normal laws, fitted to particles by EM, from which moves are proposed.

It need not fit well: Metropolis' rule keeps every move exact, and a poor fit only
has more of its proposals refused.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from fkslt.singular._models.protocol import Array

MOST_COMPONENTS = 12  # enough for the mirror images of a small network or mixture
EM_STEPS = 3  # later steps add little to the share of proposals that is accepted
BROAD_WEIGHT, BROAD = 0.03, 2**0.5  # one more component, so much wider, covers tails
MARGIN = 0.8  # a mixture that is too wide wastes proposals, but a narrow one misleads
RIDGE = 1e-12  # in correlations: copies of one particle still give a normal law
LOWEST_EXPONENT = -100  # exp is slow as it nears underflow


class MixtureProposal(NamedTuple):
    """Component k is the law of ``means[k] + roots[k] @ z``, for standard normal z."""

    weights: Array
    means: Array
    roots: Array

    def assess(self, w: Array) -> tuple[Array, Array]:
        """Return the log density up to a constant, and each component's share of it.

        The shares have a row for each component and a column for each row of w.
        """
        inverses = np.linalg.inv(self.roots.mT).mT  # no rows of an upper triangle swap
        heights = np.log(self.weights) + np.log(np.linalg.diagonal(inverses)).sum(1)
        columns = w.T.copy()  # NumPy is slow along a short last axis
        logs = np.empty((len(heights), len(w)))
        for k, inverse in enumerate(inverses):
            z = inverse @ (columns - self.means[k, :, None])
            logs[k] = heights[k] - np.einsum("dn,dn->n", z, z) / 2
        top = logs.max(axis=0)
        terms = np.exp(np.maximum(logs - top, LOWEST_EXPONENT))
        total = terms.sum(axis=0)
        return top + np.log(total), terms / total

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        """Return independent draws."""
        counts, d = rng.multinomial(size, self.weights), self.means.shape[1]
        groups = [
            mean + rng.standard_normal((count, d)) @ root.T
            for count, mean, root in zip(counts, self.means, self.roots)
        ]
        return np.concatenate(groups).take(rng.permutation(size), axis=0)

    def crank_nicolson(
        self, w: Array, component: Array, fresh: Array, rng: np.random.Generator
    ) -> Array:
        """Move each row by a step that is reversible for its own component.

        ``fresh`` is the share of the standard deviation that is drawn anew: 1 forgets
        the row, and a small share takes a short step of the component's shape.
        """
        noise = rng.standard_normal(w.shape) * fresh[:, None]
        for k, root in enumerate(self.roots):
            rows = np.flatnonzero(component == k)
            noise[rows] = noise[rows] @ root.T
        centre = self.means[component]
        return centre + np.sqrt(1 - fresh**2)[:, None] * (w - centre) + noise


def fit_mixture(points: Array, rng: np.random.Generator) -> MixtureProposal:
    """Fit by a few steps of EM, from clusters around some of the points."""
    size, d = points.shape
    spread = points.std(axis=0)
    spread = np.where(spread > 0, spread, 1)
    # A component needs a few points for each of its d(d + 3)/2 parameters.
    count = int(np.clip(size // (d * (d + 3) + 30), 1, MOST_COMPONENTS))
    scaled = points / spread
    nearest = cdist(rng.choice(scaled, count, replace=False), scaled).argmin(axis=0)
    shares = nearest == np.arange(count)[:, None]
    for _ in range(EM_STEPS if count > 1 else 0):
        shares = _from_shares(points, shares, spread).assess(points)[1]
    fitted = _from_shares(points, shares, spread)
    whole = _from_shares(points, np.ones((1, size)), spread)
    return MixtureProposal(
        weights=np.append(fitted.weights * (1 - BROAD_WEIGHT), BROAD_WEIGHT),
        means=np.vstack([fitted.means, whole.means]),
        roots=np.vstack([fitted.roots * np.sqrt(1 + MARGIN / d), whole.roots * BROAD]),
    )


def _from_shares(points: Array, shares: Array, spread: Array) -> MixtureProposal:
    """The M step. A component with too few points to have a shape is dropped."""
    d, counts = points.shape[1], shares.sum(axis=1)
    kept = counts >= min(2 * d + 2, counts.max())
    shares, counts = shares[kept] / counts[kept, None], counts[kept]
    means = shares @ points
    offsets = points.T.copy() - means[..., None]
    covariances = (offsets * shares[:, None]) @ offsets.mT
    covariances += RIDGE * (covariances + RIDGE * spread**2) * np.eye(d)
    return MixtureProposal(
        counts / counts.sum(), means, np.linalg.cholesky(covariances)
    )
