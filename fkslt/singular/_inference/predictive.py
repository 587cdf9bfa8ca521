"""Posterior averages at each observation, from which G, T and V are all summed."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from fkslt._numerics import blocks
from fkslt.singular._inference.chebyshev import (
    Compressed,
    compress,
    compress_one,
    degrees_to_try,
)
from fkslt.singular._inference.grid import Grid, integrate, parameter_box
from fkslt.singular._inference.witnesses import prior_draws, within
from fkslt.singular._models.adapter import Adapter
from fkslt.singular._models.counts import Counts
from fkslt.singular._models.protocol import Array

BLOCK = 2**18  # log-likelihoods held at once
TRIALS = 64  # draws from the prior on which a lower degree of polynomial is tried
GAUSS_REACH = 2500  # observations: over more, a Gauss rule's errors can add up too far
TINY = 1e-300  # keeps the log of an underflowed mean finite
SAFE_EXPONENT = -600  # within ± this, exp cannot overflow even when summed


class Pointwise(NamedTuple):
    """Each has a row for each row of weights and a column for each observation."""

    log_predictive: Array  # log E_w[q]
    mean: Array  # E_w[log q]
    variance: Array  # Var_w[log q]
    left_out: Array  # log E_w[q] under the posterior without this observation


def pointwise(
    model: Adapter, values: Array, points: Array, weights: Array, beta: float
) -> Pointwise:
    """Average over ``points`` with each row of ``weights``, by matrix products."""
    parts = []
    for columns in blocks(len(values), len(points), size=BLOCK):
        table = model.log_likelihood(values[columns], points)
        top = table.max(axis=0)
        table = table - top
        q, mean = np.exp(table), weights @ table
        log_predictive = np.log(np.maximum(weights @ q, TINY))
        # Dividing the posterior by q**beta removes the observation from it.
        if beta == 1 and table.min() > SAFE_EXPONENT:
            left_out = -np.log(weights @ np.reciprocal(q, out=q))
        else:
            left_out = _log_mean((1 - beta) * table, weights)
            left_out -= _log_mean(-beta * table, weights)
        variance = weights @ np.square(table, out=table) - mean**2
        parts.append((log_predictive + top, mean + top, variance, left_out + top))
    return Pointwise(*map(np.hstack, zip(*parts)))


def log_predictive(
    model: Adapter, values: Array, points: Array, weights: Array
) -> Array:
    """Return only the first of the ``Pointwise`` averages."""
    return np.hstack(
        [
            _log_mean(model.log_likelihood(values[columns], points), weights)
            for columns in blocks(len(values), len(points), size=BLOCK)
        ]
    )


def _log_mean(logs: Array, weights: Array) -> Array:
    if logs.min() > SAFE_EXPONENT and logs.max() < -SAFE_EXPONENT:
        return np.log(weights @ np.exp(logs))
    top = logs.max(axis=0)
    shifted = logs - top
    return top + np.log(np.maximum(weights @ np.exp(shifted, out=shifted), TINY))


class Totals(NamedTuple):
    """Sums over the observations, with one entry for each row of weights."""

    training: Array  # n T
    variance: Array  # V
    left_out: Array  # n times the leave-one-out error


def totals(averages: Pointwise, counts: Array) -> Totals:
    """Sum the averages over a data set, or over one data set for each row."""
    return Totals(
        training=-np.vecdot(averages.log_predictive, counts),
        variance=np.vecdot(averages.variance, counts),
        left_out=-np.vecdot(averages.left_out, counts),
    )


class Group(NamedTuple):
    """The positions of some data sets, the grid that they share, and their sums."""

    rows: Array
    grid: Grid
    totals: Totals


def by_quadrature(
    model: Adapter, datasets: list[Counts], beta: float
) -> Iterator[Group]:
    """Integrate each posterior, in groups of data sets that can share a grid."""
    first, left = datasets[0], np.arange(len(datasets))
    degrees = model.interpolation_degree(first.n)
    worthwhile = len(datasets) > 1 or np.prod(np.add(degrees, 1)) < first.n
    plain = all((data.counts == 1).all() for data in datasets)
    if plain and len(degrees) in (1, 2) and worthwhile:
        values = np.array([data.values for data in datasets])
        tries = degrees_to_try(values, degrees, partial(_prior_trials, model))
        alone = len(values) == len(degrees) == 1 and first.n <= GAUSS_REACH
        for tried in tries:
            if alone and tried != tries[-1]:  # trials found this degree ample
                small = compress_one(first.values, *tried)
            else:
                small = compress(values[left], tried)
            solved = _compressed(model, small, beta)
            if len(solved.rows):
                yield solved._replace(rows=left[solved.rows])
            left = np.delete(left, solved.rows)
            if not len(left):
                return
        groups = list(left[:, None])
    elif all(np.array_equal(data.values, first.values) for data in datasets):
        groups = [left]
    else:
        groups = list(left[:, None])
    for rows in groups:
        values = datasets[rows[0]].values
        counts = np.array([datasets[i].counts for i in rows])
        grid = integrate(model, values, counts, beta)
        averages = pointwise(model, values, grid.points, grid.weights, beta)
        yield Group(rows, grid, totals(averages, counts))


def _prior_trials(model: Adapter, values: Array) -> Array:
    """Return the log-likelihood at draws from the prior, and their log predictive."""
    box = parameter_box(model)
    draws = within(box, prior_draws(model, box))[:TRIALS]
    if not len(draws):
        return np.empty((0, len(values)))
    with np.errstate(all="ignore"):
        table = model.log_likelihood(values, draws)
    return np.vstack([table, _log_mean(table, np.full(len(draws), 1 / len(draws)))])


def _compressed(model: Adapter, small: Compressed, beta: float) -> Group:
    """Integrate on a Chebyshev grid. Return the data sets that it resolves."""
    grid = integrate(model, small.values, small.counts, beta, small.gauss)
    averages = pointwise(model, small.values, grid.points, grid.weights, beta)
    good = small.resolves(averages.log_predictive) & small.resolves(averages.mean)
    sums = Totals._make(column[good] for column in totals(averages, small.counts))
    if not good.all():
        grid = Grid(
            grid.points,
            grid.weights[good],
            grid.log_normaliser[good],
            grid.error[good],
        )
    return Group(np.flatnonzero(good), grid, sums)
