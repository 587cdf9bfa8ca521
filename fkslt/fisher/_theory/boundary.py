"""Whether a parameter is on the boundary of those that give a probability, |g| <= 1.

These tests are heuristics: they judge a whole support from finitely many points.
"""

from typing import Any

import numpy as np

from fkslt.fisher._models.adapter import Adapter
from fkslt.fisher._models.score_range import extreme_scores, unbounded
from fkslt.fisher._models.truth import Truth

_CERTAIN = 1 - 1e-6  # this is 1, to the accuracy of the truth's integrals
_AT_THE_EDGE = 1e-8  # in natural units: further than the search stays from an edge
_POWER_LAW = 1e-3  # log odds move by more than this, in steps that agree to this share
_DEEPEST = -1e10  # a log density that still leaves the log odds five decimal places


def on_edge(model: Adapter, x: Any, theta: np.ndarray, unit: np.ndarray) -> bool:
    """Whether the least change of some parameter leaves the parameter space."""
    least = _AT_THE_EDGE * np.maximum(unit, np.abs(theta) / 10)  # for its round-off
    moved = [model.probe(x, theta + v) for v in (*np.diag(least), *np.diag(-least))]
    return model.known_to_be_on_edge(theta) or not np.isfinite(moved).all()


def unbounded_near(model: Adapter, truth: Truth, x: Any, theta: np.ndarray) -> bool:
    """Whether a score is unbounded, at theta or beside it."""
    moves = np.diag(model.steps(x, theta))
    nearby = np.vstack([theta, theta + moves, theta - moves])
    return unbounded(model, truth.support, truth._space.rays, nearby)


def reaches_one(
    model: Adapter, truth: Truth, theta: np.ndarray, w: np.ndarray, b: float
) -> bool:
    """Whether |g| comes within round-off of 1 on the support, or passes it."""
    g = w @ extreme_scores(model, truth.support, theta[None])[0] + b
    return bool(np.abs(g).max() > _CERTAIN)


def certain_in_the_limit(truth: Truth) -> bool:
    """Whether |g*| tends to 1 at an edge or in a tail, if only as a small power.

    It needs no scores, and so can be followed further than g.
    """
    for path in truth._space.paths():
        log_p = truth.log_density(path)
        x = path[np.isfinite(log_p) & (log_p > _DEEPEST)]
        if len(x) < 9:
            continue
        log_odds = truth.log_odds(x)
        first, second = np.diff(log_odds[-9::4])
        steady = abs(first) > _POWER_LAW and abs(second / first - 1) < _POWER_LAW
        if steady or np.tanh(np.abs(log_odds).max() / 2) > _CERTAIN:
            return True
    return False
