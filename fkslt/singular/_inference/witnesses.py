"""Points that owe nothing to the grid, at which its picture of the density is tried.

A grid refines where its nodes see something, so it cannot find what they all miss.
These points look for mass in other ways. Their seed is fixed, so quadrature gives
the same answer every time.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from fkslt.singular._inference.cells import ORDERS, ZERO, filled, rule
from fkslt.singular._models.adapter import Adapter
from fkslt.singular._models.protocol import Array

SPREAD = {1: 1024, 2: 2048, 3: 4096}  # evenly spread points, by number of parameters
LANDMARKS = {1: 192, 2: 768, 3: 2048}  # points near zero, a face or an observation
LANDMARK_SHARES = 0.3, 0.3, 0.1, 0.3  # near zero, the data or a face; and anywhere
SEARCHED, SEARCH_ROUNDS = 128, 30  # points in a round; the last spans 2e-9 of the box
CLOSEST = 1e-5  # to a landmark, as a share of its scale
NUDGE = 1e-6  # how far beyond a cell's face we look, as a share of its width


def prior_draws(model: Adapter, box: Array) -> Array:
    """Return draws from the prior, which may be far narrower or wider than the box."""
    draws = model.fixed_draws
    if draws.shape[1] != len(box):
        raise ValueError(
            f"bounds has {len(box)} pairs (low, high), but sample_prior draws "
            f"{draws.shape[1]} parameters: give one pair for each"
        )
    return draws


def within(box: Array, points: Array) -> Array:
    """Return the points that are strictly inside the box."""
    inside = np.ones(len(points), bool)
    for x, (low, high) in zip(points.T, box):
        inside &= (low < x) & (x < high)
    return points.compress(inside, axis=0)


def scouts(box: Array, values: Array, draws: Array) -> Array:
    """Return points inside the box at which to look for mass."""
    d, columns = len(box), []
    lattice = _even_points(SPREAD[d], d)
    for k, (low, high) in enumerate(box.tolist()):
        even = low + (high - low) * lattice[:, k]
        near = _near_landmarks(low, high, values.ravel(), _chances(d)[k])
        columns.append(np.concatenate([even, near, draws[:, k]]))
    return within(box, np.column_stack(columns))


@cache
def _even_points(count: int, d: int) -> Array:
    """Return a lattice in the unit cube: equal steps, and irrational ones modulo 1.

    Unlike a grid's nodes, no two share a coordinate, so they leave only short gaps
    along every axis.
    """
    golden = (np.sqrt(5) - 1) / 2
    return np.outer(np.arange(count) + golden, [1 / count, golden, np.sqrt(2)][:d]) % 1


class _Chance(NamedTuple):
    """The random numbers behind one coordinate of the points near landmarks."""

    landmark: Array  # a position in LANDMARK_SHARES
    side: Array  # ±1
    observation: Array  # this and the next two are uniform on [0, 1)
    scale: Array
    place: Array


@cache
def _chances(d: int) -> list[_Chance]:
    rng, count = np.random.default_rng(0), LANDMARKS[d]
    return [
        _Chance(
            rng.choice(len(LANDMARK_SHARES), count, p=LANDMARK_SHARES),
            rng.choice([-1, 1], count),
            *rng.random((3, count)),
        )
        for _ in range(d)
    ]


def _near_landmarks(low: float, high: float, values: Array, chance: _Chance) -> Array:
    """Return values of one coordinate, at every scale, near where modes tend to be.

    In bounds that are far too wide, a slope or a scale still lies near zero or near
    a face, and a location lies near an observation.
    """
    observed = values[(chance.observation * len(values)).astype(int)].astype(float)
    width, spread = high - low, float(np.ptp(observed)) or 1.0
    anywhere = low + width * chance.place

    def offsets(least: float, most: float) -> Array:
        return chance.side * least * np.exp(np.log(most / least) * chance.scale)

    near_zero = offsets(min(CLOSEST * width, 0.01), width)
    near_data = observed + offsets(CLOSEST * spread, spread)
    near_face = np.where(chance.side > 0, low, high) + offsets(CLOSEST * width, width)
    x = chance.landmark.choose([near_zero, near_data, near_face, anywhere])
    return np.where((low < x) & (x < high), x, anywhere)


def towards_support(
    model: Adapter, values: Array, counts: Array, box: Array, points: Array
) -> Array:
    """Close in on a point at which no observation is impossible.

    Each impossible one adds ``IMPOSSIBLE`` to the log-likelihood, so the best point
    has the fewest. The search around it narrows by half in each round.
    """
    low, high = box.T
    steps = (_even_points(SEARCHED, len(box)) - 0.5) * (high - low)
    best = points[:0]
    for scale in 0.5 ** np.arange(SEARCH_ROUNDS):
        points = within(box, points)
        points = np.vstack([points[model.log_prior(points) > -np.inf], best])
        if not len(points):
            break
        total = model.total_log_likelihood(values, counts, points)
        best = points[[total.argmax()]]
        if total.max() > ZERO:
            break
        points = best + scale * steps
    return best


def stratified(cubes: int, d: int, rng: np.random.Generator) -> Array:
    """Cut unit cubes into as many equal parts as nodes, and draw a point in each."""
    parts = np.indices([ORDERS[d]] * d).reshape(d, -1).T
    return (parts + rng.random((cubes, *parts.shape))) / ORDERS[d]


def outstanding(logs: Array, d: int) -> Array:
    """Return each cell's highest node, and the one highest above its smooth part.

    ``logs`` has a row for each cell, and so has the result.
    """
    cube = rule(d)
    bumps = filled(logs.T).T @ cube.high_modes.T @ cube.high_modes / cube.weights
    return np.column_stack([logs.argmax(axis=1), bumps.argmax(axis=1)])


def beyond_faces(logs: Array, d: int) -> Array:
    """Step out of each face of unit cubes, from the highest node beside that face.

    ``logs`` has a row for each cube. A ridge that one cell has found is thus shown to
    the next, however large that is.
    """
    layers, outside = _layers(d)
    highest = logs[:, layers].argmax(axis=-1)
    return outside[np.arange(2 * d), highest]


@cache
def _layers(d: int) -> tuple[Array, Array]:
    """Return the nodes beside each face, and the same moved just beyond it."""
    nodes, layers, outside = rule(d).nodes, [], []
    for k in range(d):
        for last, beyond in [(nodes.min(), -NUDGE), (nodes.max(), 1 + NUDGE)]:
            layers.append(np.flatnonzero(nodes[:, k] == last))
            outside.append(np.where(np.arange(d) == k, beyond, nodes[layers[-1]]))
    return np.array(layers), np.array(outside)
