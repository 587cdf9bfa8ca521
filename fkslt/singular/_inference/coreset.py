"""A few observations, with weights, that have the likelihood of the whole data set.

As functions of w, the log-likelihoods of n observations often span only r dimensions,
to many digits, with r far below n. Their sum lies in the cone that they generate, so by
Carathéodory's theorem it is a sum of r of them with positive weights. Those r and their
weights are a *coreset*. It is found on draws from the prior, and may be wrong
elsewhere, so whoever uses one must check it where the answer lies.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from fkslt.singular._inference.moves import EXCLUDED
from fkslt.singular._models.adapter import Adapter
from fkslt.singular._models.counts import Counts
from fkslt.singular._models.protocol import Array

FEWEST_OBSERVATIONS = 100  # on fewer, the likelihood is not what takes the time
SAVING = 3  # the factor by which a coreset must be smaller than the data
TRIALS = 256  # draws on which it is fitted: at least two for each of its observations
BLOCK = 256  # observations that are merged into it at once
NEGLIGIBLE = 1e-3  # a direction that adds less than this to n terms is left out
RELATIVE, ABSOLUTE = 0.01, 1.0  # errors allowed at fresh draws from the prior


class Coreset(NamedTuple):
    """Some of the observations, and a weight for each."""

    values: Array
    counts: Array


def find_coreset(
    model: Adapter,
    data: Counts,
    beta: float,
    probes: int,
    rng: np.random.Generator,
    landmarks: Array | None = None,
) -> Coreset | None:
    """Return a coreset that holds at ``probes`` fresh draws, if one saves enough.

    It is also fitted at some of the ``landmarks``, which the prior may seldom reach.
    """
    seen = np.flatnonzero(data.counts)
    summarised = model.has("total_log_likelihood") and (data.counts == 1).all()
    if summarised or len(seen) < FEWEST_OBSERVATIONS:
        return None
    trials = _prior_draws(model, TRIALS, rng)
    most = min(len(seen) // SAVING, len(trials) // 2)
    if landmarks is not None:
        trials = np.vstack([trials, rng.choice(landmarks, TRIALS // 2)])
    rows, weights = seen[:0], np.empty(0)
    for block in np.array_split(seen, -(-len(seen) // BLOCK)):
        rows, weights = np.append(rows, block), np.append(weights, data.counts[block])
        table = beta * model.log_likelihood(data.values[rows], trials)
        sparse = _fewer_weights(table, weights, NEGLIGIBLE / data.n, most)
        if sparse is None:
            return None
        rows, weights = rows[sparse > 0], sparse[sparse > 0]
    found = Coreset(data.values[rows], weights)
    holds = _holds(model, data, found, beta, _prior_draws(model, probes, rng))
    return found if holds else None


def _prior_draws(model: Adapter, size: int, rng: np.random.Generator) -> Array:
    w = model.sample_start(size, rng)
    return w[model.log_prior(w) > -np.inf]


def _fewer_weights(
    table: Array, weights: Array, negligible: float, most: int
) -> Array | None:
    """Return weights that keep the sum of each row, with at most ``most`` above zero.

    Pivoted QR finds r directions that span the rows, and so r equations to keep.
    """
    if table.min(initial=0) < -EXCLUDED:  # no weight can stand for an impossibility
        return None
    directions, sizes, _ = linalg.qr(table.T, mode="economic", pivoting=True)
    rank = np.count_nonzero(np.abs(np.diag(sizes)) > negligible)
    if not 0 < rank <= most:
        return None
    equations = directions[:, :rank].T
    return sparse_solution(equations, equations @ weights)


def sparse_solution(equations: Array, totals: Array) -> Array | None:
    """Meet r equations with r positive weights, and leave the others at zero.

    This is Lawson and Hanson's non-negative least squares.
    """
    try:
        return optimize.nnls(equations, totals)[0]
    except RuntimeError:  # it ran out of steps
        return None


def _holds(model: Adapter, data: Counts, few: Coreset, beta: float, w: Array) -> bool:
    """Say whether the coreset follows the data at w, most closely at the best w."""
    exact = beta * model.total_log_likelihood(data.values, data.counts, w)
    error = np.abs(beta * model.total_log_likelihood(*few, w) - exact)
    allowed = np.minimum(RELATIVE * (1 + exact.max() - exact), ABSOLUTE)
    return bool((error < allowed).all())
