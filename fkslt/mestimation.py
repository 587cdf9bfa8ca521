"""Asymptotics of M-estimators: Tsuda et al., Section 4.1."""

import numpy as np
from numpy.typing import ArrayLike

__all__ = ["sandwich"]


def sandwich(slope: ArrayLike, variance: ArrayLike) -> np.ndarray:
    r"""The sandwich covariance of an M-estimator, equation (4.9).

    .. math:: \Sigma = \Gamma^{-1} \Lambda \Gamma^{-\top}

    Parameters
    ----------
    slope : (k, k) array_like
        :math:`\Gamma`, the derivative of the estimating function, (4.6).
    variance : (k, k) array_like
        :math:`\Lambda`, the covariance of the estimating function, (4.7).

    Raises
    ------
    ValueError
        If :math:`\Gamma` is singular, whatever the units of its rows and columns.

    Examples
    --------
    >>> sandwich([[-2.0]], [[3.0]])
    array([[0.75]])
    """
    gamma = np.atleast_2d(np.asarray(slope, dtype=float))
    middle = np.atleast_2d(np.asarray(variance, dtype=float))
    if gamma.shape != middle.shape or gamma.shape != (len(gamma), len(gamma)):
        raise ValueError(
            "slope and variance must be square matrices of one size, "
            f"not {gamma.shape} and {middle.shape}"
        )
    if not (np.isfinite(gamma).all() and np.isfinite(middle).all()):
        raise ValueError("slope or variance contains NaN or infinity")
    rows = np.abs(gamma).max(axis=1, keepdims=True).clip(min=1e-300)
    balanced = gamma / rows
    columns = np.abs(balanced).max(axis=0).clip(min=1e-300)
    balanced = balanced / columns
    singular_values = np.linalg.svd(balanced, compute_uv=False)
    if singular_values[-1] <= 1e-9 * singular_values[0]:
        raise ValueError(
            "the parameter is not identified: the slope of the estimating function "
            "is singular. Remove the redundant parameters, or see Part II of the book."
        )
    inverse = np.linalg.inv(balanced) / columns[:, None] / rows.T
    covariance = inverse @ middle @ inverse.T
    return (covariance + covariance.T) / 2
