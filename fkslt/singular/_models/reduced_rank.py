"""Reduced-rank regression, and a Gibbs sampler for many data sets at once."""

from dataclasses import dataclass

import numpy as np

from fkslt._checks import require_integer
from fkslt._pickling import public
from fkslt.singular._models.counts import as_rows
from fkslt.singular._models.priors import NormalPrior, log_normal
from fkslt.singular._models.protocol import Array

WARM_UP = 40  # sweeps dropped, with a tenth of the draws: exact steps forget quickly
METROPOLIS_STEP = 2.4  # in standard deviations: the best for a normal law on a line


@public
@dataclass(frozen=True)
class ReducedRank(NormalPrior):
    r"""The linear network :math:`y = BAx + N(0,I)`, with :math:`x\sim N(0,I)`.

    The parameter :math:`w` lists :math:`A` (hidden by inputs) and then :math:`B`
    (outputs by hidden), row by row, and has a standard normal prior. The true matrix
    has ones in its first ``rank`` diagonal places and zeros elsewhere. Each row of the
    data holds :math:`x` and then :math:`y`, and densities are of :math:`y` given
    :math:`x`.

    Parameters
    ----------
    inputs, outputs, hidden
        The sizes :math:`M`, :math:`N` and :math:`H` of the layers.
    rank
        The true rank :math:`H_0`, at most the smallest of the three.

    Examples
    --------
    >>> from fkslt import singular
    >>> singular.ReducedRank(inputs=6, outputs=6, hidden=5, rank=3).dimension
    60
    """

    inputs: int
    outputs: int
    hidden: int
    rank: int
    _shipped_as = "reduced rank"

    def __post_init__(self) -> None:
        for name in ("inputs", "outputs", "hidden"):
            require_integer(name, getattr(self, name))
        require_integer("rank", self.rank, least=0)
        if self.rank > min(self.inputs, self.outputs, self.hidden):
            raise ValueError(
                f"rank {self.rank} is out of the model's reach: it must not exceed "
                "inputs, outputs or hidden"
            )

    @property
    def dimension(self) -> int:  # type: ignore[override]
        """The number of parameters."""
        return self.hidden * (self.inputs + self.outputs)

    @property
    def _true_matrix(self) -> Array:
        return np.eye(self.outputs, self.rank) @ np.eye(self.rank, self.inputs)

    def matrix(self, w: Array) -> Array:
        """Return the product :math:`BA`, which is all that the data can identify."""
        a, b = np.split(np.asarray(w, float), [self.hidden * self.inputs], axis=-1)
        a = a.reshape(*a.shape[:-1], self.hidden, self.inputs)
        return b.reshape(*b.shape[:-1], self.outputs, self.hidden) @ a

    def _split(self, data: Array) -> list[Array]:
        return np.hsplit(as_rows(data, self.inputs + self.outputs), [self.inputs])

    def _natural(self, w: Array) -> Array:
        """Return the coefficients of the products (x, y) x' in the log-likelihood."""
        c = self.matrix(w)
        return np.concatenate([-0.5 * c.mT @ c, c], -2).reshape(*c.shape[:-2], -1)

    def log_likelihood(self, data: Array, w: Array) -> Array:
        x, y = self._split(data)
        products = np.einsum("ni,nj->nij", data, x).reshape(len(x), -1)
        table = self._natural(w) @ products.T
        table += log_normal(y).sum(axis=1)
        return table

    def total_log_likelihood(self, data: Array, w: Array) -> Array:
        x, y = self._split(data)
        return self._natural(w) @ (np.transpose(data) @ x).ravel() + log_normal(y).sum()

    def sample_truth(self, n: int, rng: np.random.Generator) -> Array:
        data = rng.standard_normal((n, self.inputs + self.outputs))
        data[:, self.inputs : self.inputs + self.rank] += data[:, : self.rank]
        return data

    def log_truth(self, data: Array) -> Array:
        x, y = self._split(data)
        return log_normal(y - x @ self._true_matrix.T).sum(axis=1)

    def kl_divergence(self, w: Array) -> Array:
        return ((self.matrix(w) - self._true_matrix) ** 2).sum(axis=(-2, -1)) / 2

    def sample_posterior(
        self,
        datasets: list[Array],
        beta: float,
        chains: int,
        draws: int,
        rng: np.random.Generator,
    ) -> Array:
        pairs = [self._split(data) for data in datasets]
        xx = beta * np.array([x.T @ x for x, _ in pairs])
        yx = beta * np.array([y.T @ x for x, y in pairs])
        return _gibbs(xx, yx, self.hidden, chains, draws, rng)


def _gibbs(
    xx: Array, yx: Array, hidden: int, chains: int, draws: int, rng: np.random.Generator
) -> Array:
    """Draw (A, B) of y = BAx + noise, in shape (data sets, chains, draws, d).

    ``xx`` and ``yx`` hold beta times the sums of x x' and y x' for each data set. Given
    either matrix, the other is Gaussian and is drawn exactly.
    """
    sets, _, inputs = yx.shape
    # The prior ignores rotations of the inputs, so rotate them to make xx diagonal.
    spread, axes = np.linalg.eigh(xx)
    spread = np.maximum(spread, 0)[:, None, None]
    yx = (yx @ axes)[:, None]

    a, kept = rng.standard_normal((sets, chains, hidden, inputs)), []
    for step in range(-WARM_UP - draws // 10, draws):
        # Rotating and rescaling the hidden units moves A and B but not BA, so only the
        # prior has a say, and it ignores a rotation. Alternating draws alone would need
        # about n sweeps to cross that set.
        a = np.linalg.qr(rng.standard_normal((hidden, hidden))).Q @ a
        b = _draw_b(a, spread, yx, rng)  # B transposed
        _rescale_units(a, b, rng)
        a = _draw_a(b, spread, yx, rng)
        if step >= 0:
            parts = a @ axes.mT[:, None], b.mT
            kept.append(np.dstack([part.reshape(sets, chains, -1) for part in parts]))
    return np.stack(kept, axis=2)


def _draw_b(a: Array, spread: Array, yx: Array, rng: np.random.Generator) -> Array:
    """Draw B' given A. Its columns share the precision A xx A' + I."""
    precision = (a * spread) @ a.mT + np.eye(a.shape[-2])
    pull = a @ yx.mT
    noise = np.linalg.cholesky(precision) @ rng.standard_normal(pull.shape)
    return np.linalg.solve(precision, pull + noise)


def _draw_a(b: Array, spread: Array, yx: Array, rng: np.random.Generator) -> Array:
    """Draw A given B'. Column j has the precision spread[j] B'B + I."""
    eigenvalues, u = np.linalg.eigh(b @ b.mT)
    variance = 1 / (1 + np.maximum(eigenvalues, 0)[..., None] * spread)
    mean = variance * (u.mT @ (b @ yx))
    return u @ (mean + np.sqrt(variance) * rng.standard_normal(mean.shape))


def _rescale_units(a: Array, b: Array, rng: np.random.Generator) -> None:
    """Scale each unit's inputs by exp(t) and its outputs by exp(-t), by Metropolis."""
    # The step depends only on aa * bb, which the move leaves alone.
    aa, bb, excess = np.vecdot(a, a), np.vecdot(b, b), a.shape[-1] - b.shape[-1]
    curvature = 1 + 2 * np.sqrt(excess**2 + 4 * aa * bb)
    t = METROPOLIS_STEP * rng.standard_normal(aa.shape) / np.sqrt(curvature)
    gain = excess * t - (aa * np.expm1(2 * t) + bb * np.expm1(-2 * t)) / 2
    scale = np.exp(t * (gain > -rng.standard_exponential(aa.shape)))[..., None]
    a *= scale
    b /= scale
