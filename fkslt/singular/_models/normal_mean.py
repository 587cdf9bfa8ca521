"""A regular model, whose posterior is known in closed form."""

from dataclasses import dataclass

import numpy as np

from fkslt._checks import require_integer
from fkslt._pickling import public
from fkslt.singular._models.counts import as_rows
from fkslt.singular._models.priors import (
    NORMAL_REACH,
    NormalPrior,
    log_normal,
    normal_nodes,
)
from fkslt.singular._models.protocol import Array

GRID_DIMENSION = 2  # a grid in more has too many nodes
GRID_STEP = 0.25  # exact to round-off for a log-likelihood that bends on a unit scale


@public
@dataclass(frozen=True)
class NormalMean(NormalPrior):
    r"""The regular model :math:`x\sim N(w, I)`, as a control.

    The truth is :math:`w = 0` and the prior is :math:`N(0, I)`, so the posterior is
    normal, with precision :math:`1 + n\beta` and mean
    :math:`\beta\sum_i x_i/(1 + n\beta)`.

    Parameters
    ----------
    dimension
        The number :math:`d` of parameters.

    Examples
    --------
    >>> from fkslt import singular
    >>> fit = singular.posterior(singular.NormalMean(), [1.0, 2.0, 3.0])
    >>> fit.expectation(lambda w: w).round(4)
    array([1.5])
    """

    dimension: int = 1
    _shipped_as = "normal mean"

    def __post_init__(self) -> None:
        require_integer("dimension", self.dimension)

    @property
    def method(self) -> str:
        return "quadrature" if self.dimension <= 2 else "special"

    def log_likelihood(self, data: Array, w: Array) -> Array:
        x, w = as_rows(data, self.dimension), np.asarray(w, float)
        at_zero = log_normal(x).sum(axis=1)
        return w @ x.T - (w**2).sum(axis=-1, keepdims=True) / 2 + at_zero

    def total_log_likelihood(self, data: Array, w: Array) -> Array:
        x = as_rows(data, self.dimension)
        return w @ x.sum(0) - len(x) * (w**2).sum(-1) / 2 + log_normal(x).sum()

    def sample_truth(self, n: int, rng: np.random.Generator) -> Array:
        return rng.standard_normal((n, self.dimension))

    def log_truth(self, data: Array) -> Array:
        return log_normal(as_rows(data, self.dimension)).sum(axis=1)

    @property
    def _restates(self) -> dict[str, list[str]]:
        # Without a grid, the nodes suit only a normal likelihood and a normal prior.
        if self.dimension <= GRID_DIMENSION:
            return {}
        return {"truth_nodes": ["log_likelihood", "log_prior", "log_truth"]}

    def truth_nodes(self) -> tuple[Array, Array]:
        if type(self) is not NormalMean and self.dimension <= GRID_DIMENSION:
            return normal_nodes(GRID_STEP, NORMAL_REACH, self.dimension)
        # These 2d points integrate quadratics exactly, and log predictives are such.
        axes = np.sqrt(self.dimension) * np.eye(self.dimension)
        return np.vstack([axes, -axes]), np.full(2 * len(axes), 0.5 / len(axes))

    def kl_divergence(self, w: Array) -> Array:
        return (np.asarray(w) ** 2).sum(axis=-1) / 2

    def interpolation_degree(self, n: int) -> tuple[int, ...]:
        return (4,) * self.dimension

    def sample_posterior(
        self,
        datasets: list[Array],
        beta: float,
        chains: int,
        draws: int,
        rng: np.random.Generator,
    ) -> Array:
        def sample(x: Array) -> Array:
            precision = 1 + beta * len(x)
            noise = rng.standard_normal((chains, draws, self.dimension))
            return beta * x.sum(axis=0) / precision + noise / np.sqrt(precision)

        return np.array([sample(as_rows(data, self.dimension)) for data in datasets])
