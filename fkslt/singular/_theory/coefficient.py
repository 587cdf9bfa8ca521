"""The learning coefficient λ and its multiplicity m, from a model's charts."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from fkslt.singular._invariants import LearningCoefficient
from fkslt.singular._models.adapter import Adapter
from fkslt.singular._theory.charts import Chart, ratios
from fkslt.singular._theory.model_charts import charts_of, family


def learning_coefficient(model: Any) -> LearningCoefficient:
    r"""Return a model's log canonical threshold, exactly (Watanabe, section 2).

    .. math:: \lambda = \min_{\text{charts}}\ \min_j \frac{h_j+1}{2k_j}

    The multiplicity :math:`m` is the largest number of coordinates that attain the
    minimum in one chart. Reduced-rank regression has the values of Aoyagi and
    Watanabe (2005), as the R package sBIC gives them.

    Parameters
    ----------
    model
        A built-in model, or one with a ``charts()`` method; see ``Chart``.

    Examples
    --------
    >>> from fkslt.singular import MonomialRegression, ReducedRank
    >>> learning_coefficient(MonomialRegression((1, 3)))
    LearningCoefficient(value=1/6, multiplicity=1)
    >>> learning_coefficient(ReducedRank(inputs=6, outputs=6, hidden=5, rank=3))
    LearningCoefficient(value=16, multiplicity=1)
    """
    adapter = Adapter(model)
    if family(adapter) == "reduced rank":
        return _reduced_rank(model.inputs, model.outputs, model.hidden, model.rank)
    return leading_charts(charts_of(adapter))[0]


def leading_charts(charts: Sequence[Chart]) -> tuple[LearningCoefficient, list[int]]:
    """Return λ and m, and the positions of the charts that attain both."""
    if not any(any(chart.k) for chart in charts):
        raise ValueError(
            "every chart has k = 0, so K never vanishes: λ is defined only for a truth "
            "that the model contains"
        )
    value = min(ratio for chart in charts for ratio in ratios(chart))
    counts = [ratios(chart).count(value) for chart in charts]
    leading = [i for i, count in enumerate(counts) if count == max(counts)]
    return LearningCoefficient(value, max(counts)), leading


def _reduced_rank(M: int, N: int, H: int, r: int) -> LearningCoefficient:
    """Return λ and m for M inputs, N outputs, H hidden units and the true rank r.

    Beyond the r directions that the truth fixes, BA = 0 is met by an A of some rank s
    and a B that kills its range. λ is half the least codimension of these sets, and m
    counts those that attain it. That gives Aoyagi and Watanabe's formula in each case.
    """
    codimensions = [
        r * (M + N - r) + (M - r - s) * (H - r - s) + (N - r) * s
        for s in range(min(M, H) - r + 1)
    ]
    least = min(codimensions)
    return LearningCoefficient(Fraction(least, 2), codimensions.count(least))
