"""A heuristic: which scores are so near zero that their size must not divide them.

Scores have different units, so one cannot be judged against another. Each is judged
against its own parameter instead. A score of size σ says that θ must move by about 1/σ
to change the log density by 1. If a small share of that step is already enough, then
the data have not exercised this score, and on new data it may be vastly larger.
"""

from typing import Any

import numpy as np

from fkslt.fisher._models.adapter import Adapter
from fkslt.fisher._models.bags import point_model

# The share for a normaliser: it then magnifies no score more than a hundredfold.
UNEXERCISED = 1e-2
# The share for a fit, which should drop only noise, such as that of float32 data.
NOISE = 1e-4

_PROBED_POINTS = 200  # enough to feel a curvature that the points share


def negligible(
    model: Adapter, points: Any, theta: np.ndarray, s: np.ndarray, share: float
) -> np.ndarray:
    """For each column of the points' scores s, whether it is negligible."""
    size = np.sqrt(np.einsum("ij,ij->j", s, s) / len(s))
    formula = point_model(model, points, theta).member("_negligible")
    if formula is not None:
        return formula(theta, size / share)

    found = size == 0
    few = points[:: 1 + len(points) // _PROBED_POINTS]
    # Each probe costs two densities, so the larger scores are taken on trust.
    for j in np.flatnonzero(~found & (size < share * size.max())):
        step = np.zeros(len(theta))
        step[j] = share / size[j]
        found[j] = _moves_far(model, few, theta, step)
    return found


def _moves_far(
    model: Adapter, points: Any, theta: np.ndarray, step: np.ndarray
) -> bool:
    """Whether ±step changes log q by over 1, or leaves the parameter space twice."""
    base = model.log_density(points, theta)
    moved = np.array(
        [model.probe(points, theta + step), model.probe(points, theta - step)]
    )
    return not np.fmax(*np.abs(moved - base).mean(axis=1)) <= 1
