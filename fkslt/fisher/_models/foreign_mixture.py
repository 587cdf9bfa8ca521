"""Read the density out of a scikit-learn Gaussian mixture, however it got there."""

import copy
from typing import Any

import numpy as np
from scipy.special import logsumexp

from fkslt._numerics import LOG_ROOT_2PI

_STALE = 1e-2  # a gap between two copies of a covariance that float32 cannot explain
_SAME_LOG_DENSITY = 1e-5  # allows for weights in float32
_LIGHT = 1e-6  # 1 minus the other weights would keep under ten digits of such a weight


def mixture_parameters(fitted: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The weights, the means, and the (k, p) variances or (k, p, p) covariances.

    scikit-learn scores with ``precisions_cholesky_``, so that is read if it is there.
    """
    stated = getattr(fitted, "covariances_", None)
    factors = getattr(fitted, "precisions_cholesky_", None)
    has_centres = hasattr(fitted, "weights_") and hasattr(fitted, "means_")
    if not has_centres or (stated is None and factors is None):
        raise ValueError(
            "expected a scikit-learn GaussianMixture, already fitted or with its "
            "weights_, means_ and precisions_cholesky_ all set"
        )
    weights, means = np.array(fitted.weights_, float), np.array(fitted.means_, float)
    spread = _for_each_component(fitted, stated if factors is None else factors)
    if factors is not None:
        spread = _covariances(fitted, weights, spread, stated)
    order = np.argsort(weights) if weights[-1] < _LIGHT else slice(None)
    return weights[order], means[order], spread[order]


def _for_each_component(fitted: Any, values: Any) -> np.ndarray:
    (k, p), kind = np.shape(fitted.means_), fitted.covariance_type
    values = np.asarray(values, dtype=float)
    values = values[:, None] if kind == "spherical" else values
    return np.broadcast_to(values, (k, p, p) if kind in ("full", "tied") else (k, p))


def _covariances(
    fitted: Any, weights: np.ndarray, root: np.ndarray, stated: Any
) -> np.ndarray:
    """The inverse of each R R', if the mixture's other members agree with it."""
    if root.ndim == 2:
        spread = unit = root**-2
        log_root = np.log(root).sum(axis=1)
    else:
        inverse = np.linalg.inv(root)
        spread, sd = inverse.mT @ inverse, np.linalg.norm(inverse, axis=1)
        unit, log_root = sd[:, :, None] * sd[:, None], np.linalg.slogdet(root)[1]
    other = spread if stated is None else _for_each_component(fitted, stated)
    if (np.abs(other - spread) > _STALE * unit).any():
        raise ValueError(
            "the mixture's covariances_ disagree with its precisions_cholesky_, "
            "with which scikit-learn scores; after changing one, set the other"
        )

    # Ask it for one density, with the means at 0, where its squares lose no digits.
    centred = copy.copy(fitted)
    vars(centred).pop("feature_names_in_", None)
    centred.weights_, centred.means_ = weights, np.zeros(root.shape[:2])
    centred.precisions_cholesky_ = np.asarray(fitted.precisions_cholesky_, dtype=float)
    with np.errstate(all="ignore"):
        (theirs,) = centred.score_samples(centred.means_[:1])
    ours = logsumexp(log_root, b=weights / weights.sum())
    if not abs(ours - root.shape[1] * LOG_ROOT_2PI - theirs) < _SAME_LOG_DENSITY:
        raise ValueError(
            f"this {type(fitted).__name__} does not score as the Gaussian mixture that "
            "its attributes describe. The weights_ must sum to 1, and the "
            "precisions_cholesky_ be triangular. A BayesianGaussianMixture averages "
            "over its posterior: copy its attributes into a GaussianMixture."
        )
    return spread
