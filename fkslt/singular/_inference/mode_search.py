"""A search for the modes of a posterior, which checks both quadrature and tempering.

A vague prior can give a mode's basin a millionth of its mass. But parameters tend to
lie near zero or near numbers in the data, so points are scattered there too. The best
of them climb, each by an elitist evolution strategy: it has several children, and the
highest replaces it. This is a heuristic. It never gives an answer, only places to look.
"""

import numpy as np

from fkslt.singular._inference.path import LogDensity
from fkslt.singular._models.adapter import ZERO, Adapter
from fkslt.singular._models.protocol import Array

CHILDREN = 16  # of a climber in each round: half step nearby, and half are scattered
IMAGES = 256  # of the highest point, under symmetries that the model may have
FINEST = 0.01  # a coordinate may shrink to this, however wide its prior
MOST_MODES = 16
LOW = 25  # a mode whose log density is this far below the highest is left out
VALLEY, BETWEEN = 1, 0.382  # two modes have a dip so deep, at this share of the way


def spread(draws: Array) -> Array:
    """Return a robust standard deviation for each coordinate."""
    low, high = np.quantile(draws, [0.16, 0.84], axis=0)
    return (high - low) / 2


def whole_numbers(model: Adapter) -> Array:
    """Mark the coordinates that the prior keeps to whole numbers."""
    return (model.fixed_draws % 1 == 0).all(axis=0)


def scatter(
    model: Adapter, values: Array, size: int, rng: np.random.Generator
) -> Array:
    """Draw from the prior; then shrink some coordinates, or take them from the data."""
    w, width = model.sample_prior(size, rng), spread(model.fixed_draws[:512])
    shrunk = w * (FINEST / (10 + width)) ** rng.random(w.shape)
    new = np.where(
        rng.random(w.shape) < 0.5, shrunk, rng.choice(values.ravel(), w.shape)
    )
    by_axis = w.T.copy()  # NumPy is slow along a short last axis
    low, high = by_axis.min(axis=1) - width, by_axis.max(axis=1) + width
    changed = (rng.random(w.shape) < rng.random((size, 1))) & (low < new) & (new < high)
    return np.where(changed & ~whole_numbers(model), new, w)


def climb(
    log_density: LogDensity,
    points: Array,
    climbers: int,
    rounds: int,
    rng: np.random.Generator,
) -> Array:
    """Let the highest of some scattered points climb. Return those, and images."""
    logs = log_density(points)
    best, each = np.argsort(-logs)[:climbers], np.arange(climbers)
    w, logs = points[best], logs[best]
    shape = CHILDREN, *w.shape
    lengths = np.abs(w - points[:climbers]) / 30
    for _ in range(rounds):
        scales = lengths * 10 ** rng.uniform(-2, 1, (CHILDREN, climbers, 1))
        children = w + scales * rng.standard_normal(shape)
        children[::2] = rng.choice(points, (CHILDREN // 2, climbers))
        # A child differs in one coordinate, and on average in about one more.
        chances = rng.random(shape)
        differs = chances <= np.maximum(chances.min(-1, keepdims=True), 1 / shape[-1])
        children = np.where(differs, children, w)
        found = log_density(children.reshape(-1, shape[-1])).reshape(shape[:2])
        winner = found.argmax(axis=0)
        higher = found[winner, each] > logs
        new = np.where(higher[:, None], children[winner, each], w)
        lengths = np.where(new != w, np.abs(new - w), lengths / (2 - higher[:, None]))
        w, logs = new, np.maximum(logs, found[winner, each])
    # Symmetries tend to change signs or to exchange parameters.
    images = np.tile(w[logs.argmax()], (IMAGES, 1))
    images[::2] *= rng.choice([-1, 1], images[::2].shape)
    images[1::2] = rng.permuted(images[1::2], axis=1)
    low, high = np.quantile(points[:512], [0, 1], axis=0)
    return np.vstack([w, images[((low <= images) & (images <= high)).all(axis=1)]])


def distinct_modes(target: LogDensity, points: Array) -> Array:
    """Return the highest point of each hill, where a valley parts it from the rest."""
    logs, modes = target(points), list[Array]()
    left = logs > max(logs.max() - LOW, ZERO)
    while left.any() and len(modes) < MOST_MODES:
        points, logs = points[left], logs[left]
        modes.append(points[logs.argmax()])
        left = target(points + BETWEEN * (modes[-1] - points)) < logs - VALLEY
    return np.reshape(modes, (-1, points.shape[1]))
