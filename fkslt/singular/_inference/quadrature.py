"""Posteriors in up to three parameters, by adaptive cubature on the model's bounds.

Data sets with the same values share one grid, and one search for modes. The seed of the
search is fixed, so quadrature gives the same answer every time.
"""

from collections.abc import Iterator
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy.stats import qmc

from fkslt.singular._inference.chebyshev import compress
from fkslt.singular._inference.cubature import Cubature, Grid
from fkslt.singular._inference.gauss_legendre import ORDERS
from fkslt.singular._inference.mode_search import climb, scatter
from fkslt.singular._inference.predictive import Pointwise, Totals, pointwise, totals
from fkslt.singular._models.adapter import ZERO, Adapter
from fkslt.singular._models.counts import Counts
from fkslt.singular._models.protocol import Array

TOLERANCE = 1e-3  # on a cautious estimate: the true error is usually far smaller
MAX_PARAMETERS = 3  # a product rule in more has too many nodes
MAX_NODES, MAX_EVALUATIONS = 10**6, 2 * 10**9  # the second is nodes times observations
EVEN_POINTS = {1: 2048, 2: 2048, 3: 8192}  # test points, by the number of parameters
SCATTERED, CLIMBERS, ROUNDS = 2048, 12, 5  # the size of the search
LARGEST_LOG = 1e13  # round-off in a larger log-likelihood exceeds the tolerance
REACH = 8, 40  # the least and the most that a peak is taken to exceed roughness by


class Group(NamedTuple):
    """The positions of some data sets, the grid that they share, and their sums."""

    rows: Array
    grid: Grid
    totals: Totals


def by_quadrature(
    model: Adapter, datasets: list[Counts], beta: float
) -> Iterator[Group]:
    """Integrate each posterior, in groups of data sets that can share a grid."""
    solve = partial(_integrate, model, beta, _prior_integral(model))
    first, left = datasets[0], np.arange(len(datasets))
    degrees = model.interpolation_degree(first.n)
    worthwhile = len(datasets) > 1 or np.prod(np.add(degrees, 1)) < first.n
    plain = all((data.counts == 1).all() for data in datasets)
    if plain and len(degrees) in (1, 2) and worthwhile:
        small = compress(np.array([data.values for data in datasets]), degrees)
        grid, averages = solve(small.values, small.counts)
        good = small.resolves(averages.log_predictive) & small.resolves(averages.mean)
        if good.any():
            sums = Totals._make(part[good] for part in totals(averages, small.counts))
            kept = Grid(grid.points, *(part[good] for part in grid[1:]))
            yield Group(left[good], kept, sums)
        left = left[~good]
    shared = all(np.array_equal(data.values, first.values) for data in datasets)
    for rows in [left] if shared and len(left) else left[:, None]:
        counts = np.array([datasets[i].counts for i in rows])
        grid, averages = solve(datasets[rows[0]].values, counts)
        yield Group(rows, grid, totals(averages, counts))


def max_cells(d: int, observations: int) -> int:
    """Return how many cells a grid may have: none, if too few would be affordable."""
    cells = min(MAX_NODES, MAX_EVALUATIONS // observations) // ORDERS[d] ** d
    return cells if cells >= 4 ** max(d + 1, 3) else 0


def _integrate(
    model: Adapter,
    beta: float,
    prior: tuple[float, float],
    values: Array,
    counts: Array,
) -> tuple[Grid, Pointwise]:
    """Integrate the posterior given each row of ``counts`` on the same ``values``."""
    box, (log_prior_mass, prior_error) = model.bounds, prior
    if not (most := max_cells(len(box), len(values))):
        raise ValueError(
            f"a grid in {len(box)} parameters for {len(values)} observations is too "
            "large: give the data as Counts, or use method='tempering'"
        )
    columns, rng = counts.T.copy(), np.random.default_rng(0)
    lenient = partial(model.lenient.log_posterior, values)
    scattered = scatter(model, values, SCATTERED, rng)
    first = partial(lenient, columns[:, :1], beta)
    modes = climb(lambda w: first(w)[:, 0], scattered, CLIMBERS, ROUNDS, rng)
    even = box[:, 0] + np.ptp(box, axis=1) * _even_points(len(box))
    cubature = Cubature(
        partial(model.log_posterior, values, columns, beta),
        partial(lenient, columns, beta),
        box,
        np.vstack([even, modes, scattered[: SCATTERED // 4]]),
        # Out of step, m terms add up to √m times their size. In step, at a peak, to m.
        reach=float(np.clip(2 * np.sqrt(len(values)), *REACH)),
    )
    round_off = np.spacing(np.abs(first(modes).max().clip(ZERO, None)))
    tolerance = max(0.9 * TOLERANCE - prior_error - 2 * round_off, TOLERANCE / 10)
    log_z, error = cubature.refine(tolerance, most)
    if log_z.min() < ZERO:
        raise ValueError(
            "the posterior is zero at every node: an observation is impossible "
            "under the model, or the data leave only a sliver of the bounds possible. "
            "Mend the data, or narrow the bounds"
        )
    if np.abs(log_z).max() > LARGEST_LOG:
        raise ValueError(
            "the log-likelihood is so large that round-off hides the posterior: the "
            "data lie far outside the model's reach, so centre and scale them"
        )
    grid = cubature.grid(log_z, error + prior_error + np.spacing(np.abs(log_z)))
    averages = pointwise(model, values, grid.points, grid.weights, beta)
    return grid._replace(log_normaliser=log_z - log_prior_mass), averages


def _prior_integral(model: Adapter) -> tuple[float, float]:
    """Return the log of the integral of exp(log_prior), and its relative error."""
    if model.is_shipped:
        return 0, 0
    draws, (low, high) = model.fixed_draws, model.bounds.T
    lenient = np.errstate(all="ignore")(lambda w: model.lenient.log_prior(w)[:, None])
    cubature = Cubature(lenient, lenient, model.bounds, draws[:1024])
    grid = cubature.grid(*cubature.refine(TOLERANCE / 2, max_cells(len(low), 1)))
    # A heavy tail beyond the bounds may be low everywhere, and still hold mass.
    beyond = ((draws < low) | (draws > high)).any(axis=1).mean()
    return grid.log_normaliser.item(), grid.error.item() + beyond


@cache
def _even_points(d: int) -> Array:
    return qmc.Sobol(d, seed=0).random(EVEN_POINTS[d])
