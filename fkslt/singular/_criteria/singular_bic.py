"""The singular BIC of Drton and Plummer (2017), solved in logarithms."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import log_softmax

from fkslt._checks import require_integer
from fkslt.singular._models.protocol import Array


def singular_bic(losses: ArrayLike, coefficients: Sequence[Any], n: int) -> Array:
    r"""Estimate the free energies of nested models, whose λ depends on the truth.

    If the truth is typical of model :math:`j\le i`, model :math:`i` has about the
    evidence

    .. math:: Z_{ij} = e^{-nL_n(\hat w_i)}\,(\log n)^{m_{ij}-1}\,n^{-\lambda_{ij}}.

    The result is :math:`-\log Z_i` for each model, so the smallest is the best, where

    .. math:: Z_i = \sum_{j\le i}Z_{ij}Z_j \Big/ \sum_{j\le i}Z_j .

    Parameters
    ----------
    losses
        Each model's least :math:`nL_n`: minus its maximised log-likelihood. The
        smallest model comes first, and all are equally likely beforehand.
    coefficients
        Row :math:`i` has a ``LearningCoefficient`` for each :math:`j = 0,\dots,i`.
    n
        The sample size.

    Examples
    --------
    >>> from fkslt import singular
    >>> half, one = (singular.LearningCoefficient(k / 2, 1) for k in (1, 2))
    >>> singular.singular_bic([1500, 500], [[half], [half, one]], n=100).round(2)
    array([1502.3 ,  504.61])
    """
    require_integer("n", n, least=2)
    losses = np.asarray(losses, float)
    if losses.ndim != 1 or not np.isfinite(losses).all():
        raise ValueError("losses must be one finite number for each model")
    if [len(row) for row in coefficients] != list(range(1, len(losses) + 1)) or not all(
        hasattr(c, "multiplicity") for row in coefficients for c in row
    ):
        raise ValueError(
            "coefficients must have a row for each model, smallest first, and row i a "
            "LearningCoefficient for each of the truths 0, ..., i"
        )
    log_n, log_z = np.log(n), np.empty(0)
    for loss, row in zip(losses, coefficients):
        lam, m = np.array([(c.value, c.multiplicity) for c in row], float).T
        given = (m - 1) * np.log(log_n) - lam * log_n - loss
        # Z_i is a weighted mean of the Z_ij, so they bracket it.
        root = brentq(_excess, given.min() - 1, given.max() + 1, (given, log_z))
        log_z = np.append(log_z, root)
    return -log_z


def _excess(log_z: float, given: Array, smaller: Array) -> float:
    """Return log Z_i less the log of the weighted mean that it must equal."""
    weights = log_softmax(np.append(smaller, log_z))
    return log_z - np.logaddexp.reduce(given + weights)
