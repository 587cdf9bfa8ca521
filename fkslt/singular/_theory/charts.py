"""A chart of a resolution of singularities."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from math import inf
from typing import Any

import numpy as np

from fkslt._checks import require_integer
from fkslt._pickling import public
from fkslt.singular._models.protocol import Array


@public
@dataclass(frozen=True, kw_only=True)
class Chart:
    r"""A map :math:`w=\rho(u)` of the cube :math:`[0,1]^d` that gives normal crossings.

    .. math:: K(\rho(u)) = u^{2k}\,\chi(u), \qquad
              \varphi(\rho(u))\,|\det\rho'(u)| = u^h\,\psi(u),

    with :math:`\chi,\psi>0` (Watanabe, section 2, where :math:`\chi=1`).
    A chart is one orthant, so that :math:`u^k\ge0`: both signs of a coordinate take
    two charts. The factor :math:`\chi` is not needed, since the model determines it.

    A model's ``charts()`` returns charts whose images do not overlap and together
    cover a neighbourhood of :math:`K=0`. That is taken on trust, and is all that
    ``learning_coefficient`` uses. ``GaussianField`` and ``singular_fluctuation`` also
    call ``log_likelihood`` and ``truth_nodes()``; see ``BayesianModel``.

    Parameters
    ----------
    k, h : tuple of int
        The exponents, one for each coordinate.
    rho : callable
        The map :math:`\rho`, from shape (points, d) to shape (points, parameters).
    density : callable or float
        The factor :math:`\psi`, from shape (points, d) to shape (points,), or its
        value if it is constant. A factor common to all charts may be left out.

    Examples
    --------
    The regression :math:`y = w^2x + N(0,1)` with a prior uniform on :math:`[0,2]`:

    >>> from fkslt import singular
    >>> chart = singular.Chart(k=(2,), h=(0,), rho=lambda u: 2 * u, density=1.0)
    >>> class Square:
    ...     def charts(self):
    ...         return [chart]
    >>> singular.learning_coefficient(Square())
    LearningCoefficient(value=1/4, multiplicity=1)
    """

    k: tuple[int, ...]
    h: tuple[int, ...]
    rho: Callable[[Array], Array]
    density: Callable[[Array], Array] | float

    def __post_init__(self) -> None:
        if np.ndim(self.k) != 1 or np.shape(self.k) != np.shape(self.h):
            raise ValueError(
                "k and h must be tuples with one exponent for each coordinate, not "
                f"{self.k!r} and {self.h!r}"
            )
        for exponent in (*self.k, *self.h):
            require_integer("each exponent in k and h", exponent, least=0)
        if not callable(self.rho):
            raise ValueError("rho must be a function that maps u to w")


def ratios(chart: Chart) -> list[Any]:
    """Return the fraction (h + 1) / 2k for each coordinate, or infinity where k = 0."""
    pairs = zip(map(int, chart.k), map(int, chart.h))
    return [Fraction(h + 1, 2 * k) if k else inf for k, h in pairs]
