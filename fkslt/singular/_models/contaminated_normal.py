"""A mixture of two normal laws, of which the truth needs only one."""

from dataclasses import dataclass

import numpy as np

from fkslt._pickling import public
from fkslt.singular._models.counts import as_rows
from fkslt.singular._models.priors import UniformPrior, log_normal, normal_nodes
from fkslt.singular._models.protocol import Array

LARGEST_EXPONENT = 700  # exp overflows at 710


@public
@dataclass(frozen=True)
class ContaminatedNormal(UniformPrior):
    r"""The mixture :math:`(1-\pi)N(0,1) + \pi N(b,1)`, with :math:`w = (\pi, b)`.

    The truth is :math:`N(0,1)`, which the model matches wherever :math:`\pi b = 0`.
    The prior is uniform, with :math:`\pi` in :math:`[0,1]`.

    Parameters
    ----------
    shift
        The interval (low, high) of :math:`b`.

    Examples
    --------
    >>> from fkslt import singular
    >>> model = singular.ContaminatedNormal(shift=(-3, 3))
    >>> print(f"{singular.kl_divergence(model, [1.0, 2.0]):.6f}")
    2.000000
    """

    shift: tuple[float, float]
    _shipped_as = "contaminated normal"

    def __post_init__(self) -> None:
        if np.shape(self.shift) != (2,) or not (
            -np.inf < self.shift[0] < self.shift[1] < np.inf
        ):
            raise ValueError(
                f"shift must be a finite interval (low, high), not {self.shift!r}"
            )
        object.__setattr__(self, "shift", tuple(self.shift))

    @property
    def bounds(self) -> Array:
        return np.array([(0, 1), self.shift], float)

    def log_likelihood(self, data: Array, w: Array) -> Array:
        x, w = as_rows(data, 1)[:, 0], np.asarray(w, float)
        a, b = w[..., :1], w[..., 1:]
        # The log ratio of N(b, 1) to N(0, 1) is bx − b²/2.
        table = np.concatenate([b, -(b**2) / 2], axis=-1) @ [x, np.ones(len(x))]
        if np.abs(table).max(initial=0) < LARGEST_EXPONENT:
            return np.log(1 - a + a * np.exp(table)) + log_normal(x)
        with np.errstate(divide="ignore"):  # the same, safely but more slowly
            return np.logaddexp(np.log1p(-a), np.log(a) + table) + log_normal(x)

    def sample_truth(self, n: int, rng: np.random.Generator) -> Array:
        return rng.standard_normal(n)

    def log_truth(self, data: Array) -> Array:
        return log_normal(as_rows(data, 1)[:, 0])

    def truth_nodes(self) -> tuple[Array, Array]:
        x, mass = normal_nodes(0.25, 10)  # equal steps follow the mixture's kink best
        return x.ravel(), mass

    def interpolation_degree(self, n: int) -> tuple[int]:
        # The log-likelihood is analytic in x within pi / abs(b) of the real line.
        return (16 + int(14 * np.abs(self.shift).max()),)
