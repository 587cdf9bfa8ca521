"""Adaptive Gauss-Legendre quadrature of several posteriors on one shared grid."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fkslt._numerics import blocks
from fkslt.singular._inference.cells import UNDERFLOW, ZERO, rule
from fkslt.singular._inference.mesh import Mesh
from fkslt.singular._inference.witnesses import (
    prior_draws,
    scouts,
    stratified,
    towards_support,
)
from fkslt.singular._models.adapter import IMPOSSIBLE, Adapter
from fkslt.singular._models.protocol import Array

TOLERANCE = 1e-3  # on a cautious estimate: the true error is usually far smaller
RESERVE = TOLERANCE / 20  # of it, kept for the mass that the bounds cut off
MAX_PARAMETERS = 3  # a product rule in more has too many nodes
MAX_NODES = 1_000_000
MAX_EVALUATIONS = 2_000_000_000  # nodes times observations
FEWEST_CELLS = {1: 64, 2: 64, 3: 256}  # four times the first grid
CHEAP_LINE = 256  # with fewer cells, one parameter is held to the tolerance squared
NEGLIGIBLE = 1e-12  # nodes of less posterior weight are dropped
LARGEST_LOG = 1e13  # round-off in a larger log-likelihood exceeds the tolerance
LOG_HOPELESS = 30  # relative errors are cut off at exp of this
PATIENCE = 256  # new cells after which witnesses are heard, and then at each doubling
BROKEN = 1e-3  # a cell with this relative error is no better than a sample of it
CAUTION = 3  # standard errors added to an error that is measured by sampling
REACH = 8, 40  # the least and the most that a peak is taken to exceed roughness by


class Grid(NamedTuple):
    """Shared points, and a row of weights, log Z and its error for each data set."""

    points: Array
    weights: Array
    log_normaliser: Array
    error: Array


def parameter_box(model: Adapter) -> Array:
    """Return the model's bounds, if quadrature can use them."""
    box = model.bounds
    if len(box) > MAX_PARAMETERS:
        raise ValueError(
            f"a grid in {len(box)} parameters is too large: quadrature takes at most "
            "three. Use method='tempering'."
        )
    return box


def integrate(
    model: Adapter,
    values: Array,
    counts: Array,
    beta: float,
    summary: tuple[Array, Array] | None = None,
) -> Grid:
    """Integrate the posterior given each row of ``counts`` on the same ``values``.

    The box is cut into cells with a product rule in each, and the cells that hold
    most of the error are halved. A cell's error comes from its own nodes and corners
    (``cells``), and from independent points that look for what those miss
    (``witnesses``). Whatever is unexplained when the nodes run out stays in the error.

    ``summary`` holds fewer values, with counts, that give the same likelihood.
    """
    box = parameter_box(model)
    d = len(box)
    max_cells = min(MAX_NODES, MAX_EVALUATIONS // len(values)) // len(rule(d).nodes)
    if max_cells < FEWEST_CELLS[d]:
        raise ValueError(
            f"a grid in {d} parameters for {len(values)} observations is too large: "
            "give the data as Counts, or use method='tempering'"
        )
    log_density = partial(_log_density, model, *(summary or (values, counts)), beta)
    draws = prior_draws(model, box)
    # Out of step, m terms add up to √m times their size. In step, at a peak, to m.
    reach = float(np.clip(2 * np.sqrt(len(values)), *REACH))
    mesh = Mesh(log_density, box, len(counts), reach)
    witnesses = scouts(box, values, draws)
    mesh.call(witnesses)
    log_z, error = _refine(mesh, max_cells)
    if log_z.min() < ZERO:
        with np.errstate(all="ignore"):
            for row in counts[log_z < ZERO]:
                mesh.call(towards_support(model, values, row, box, witnesses))
        log_z, error = _refine(mesh, max_cells)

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
    points, weights = _weighted_nodes(mesh, log_z)
    error += np.spacing(np.abs(log_z))
    error += np.maximum(
        weights @ _cut_off(model, box, points),
        _share_outside(model, log_density, box, draws, log_z),
    )
    return Grid(points, weights, log_z, error)


def _log_density(
    model: Adapter, values: Array, counts: Array, beta: float, points: Array
) -> Array:
    """Return the log of prior times likelihood, of shape (points, data sets)."""
    with np.errstate(all="ignore"):  # we look in far corners; a NaN is still refused
        log_prior = model.log_prior(points)
        inside = log_prior > -np.inf
        if inside.all():
            logs = beta * model.total_log_likelihood(values, counts, points).T
        else:
            logs = np.zeros((len(points), len(counts)))
            if inside.any():
                total = model.total_log_likelihood(values, counts, points[inside])
                logs[inside] = beta * total.T
    logs += log_prior[:, None]
    return np.maximum(logs, IMPOSSIBLE, out=logs)


def _refine(mesh: Mesh, max_cells: int) -> tuple[Array, Array]:
    """Halve cells until the errors are small. Return log Z and its relative error."""
    shown = 0  # cells before this one have shown their neighbours what they found
    while True:
        cells, found = mesh.leaves, mesh.found
        log_volume = mesh.log_volume(cells)
        log_mass = found.log_mean[cells] + log_volume
        top = log_mass.max(axis=0)
        log_z = top + np.log(_exp(log_mass - top).sum(axis=0))
        log_error = found.log_error[cells]
        log_share = np.where(log_error > ZERO, log_error + log_volume - log_z, -np.inf)
        share = _exp(log_share)
        error = share.sum(axis=0)

        allowed = _allowed_error(log_z)
        goal = TOLERANCE**2 if mesh.d == 1 and len(cells) < CHEAP_LINE else allowed
        room = (max_cells - len(cells)) // 2  # half is kept for what halving reveals
        refining = False
        if error.max() > goal and room > 0:
            worst, datasets = _worst(mesh, cells, share * (error > goal), goal)
            refining = len(worst) > 0
        if refining:
            mesh.refine(worst[:room], datasets[:room])
            if len(mesh.low) - shown < min(max(shown, PATIENCE), room):
                continue
            cells, found = mesh.leaves, mesh.found

        # Now the witnesses have their say. A cell shows its neighbours what it has
        # found if that density would matter, were it to fill the box.
        height = found.top[cells] + np.log(mesh.sides).sum() - log_z
        high = (cells >= shown) & (height.max(axis=1) > np.log(goal))
        shown = len(mesh.low)
        if high.any():
            mesh.call_neighbours(cells[high], height[high].argmax(axis=1))
        if not mesh.hear() and not refining:
            if error.max() > allowed:
                error = np.minimum(error, _measured_error(mesh, share, log_z))
            return log_z, error


def _allowed_error(log_z: Array) -> float:
    """Return the cells' part of the tolerance: halving cannot reduce the rest."""
    round_off = np.spacing(np.abs(log_z).max(where=log_z > ZERO, initial=0))
    return max(TOLERANCE - RESERVE - round_off, TOLERANCE / 10)


def _measured_error(mesh: Mesh, share: Array, log_z: Array) -> Array:
    """Measure the error of the many small cells along an edge, where it mostly cancels.

    Their shares of the error add up as if every one erred the same way. A stratified
    sample of a cell has no bias, so it shows by how much they really do.
    """
    cells, found = mesh.leaves, mesh.found
    log_error, log_mean = found.log_error[cells], found.log_mean[cells]
    along_edge = (log_error > log_mean + np.log(BROKEN)) & (share < TOLERANCE / 5)
    along_edge &= (log_error < found.top[cells]) & (share > NEGLIGIBLE)
    sampled = np.flatnonzero(along_edge.any(axis=1))
    rng, count = np.random.default_rng(0), len(rule(mesh.d).nodes)
    gaps = np.zeros_like(share)
    for rows in blocks(len(sampled), len(log_z) * count):
        some = sampled[rows]
        points = mesh.place(cells[some], stratified(len(some), mesh.d, rng))
        logs = mesh.log_density(points.reshape(-1, mesh.d))
        logs = logs.reshape(len(some), count, -1)
        log_scale = mesh.log_volume(cells[some]) - log_z
        gaps[some] = _exp(logs + log_scale[:, None]).mean(axis=1)
        gaps[some] -= _exp(log_mean[some] + log_scale)
    gaps *= along_edge
    measured = np.abs(gaps.sum(axis=0)) + CAUTION * np.linalg.norm(gaps, axis=0)
    return measured + share.sum(axis=0, where=~along_edge)


def _exp(logs: Array) -> Array:
    return np.exp(logs.clip(UNDERFLOW, LOG_HOPELESS))


def _worst(mesh: Mesh, cells: Array, share: Array, goal: float) -> tuple[Array, Array]:
    """Return the cells with a large share of some data set's error, largest first.

    With each comes the data set of which it holds most.
    """
    datasets = share.argmax(axis=1)
    axes = mesh.found.axis[cells, datasets]
    room = mesh.can_halve(cells)[np.arange(len(cells)), axes]
    stuck = share[~room].sum(axis=0)
    share = share * room[:, None]
    share *= share.sum(axis=0) > stuck / 10  # else halving cannot help
    large = np.minimum(goal / 10, share.max(axis=0) / 3)
    worst = np.flatnonzero((share > large).any(axis=1))
    worst = worst[np.argsort(-share[worst].max(axis=1), kind="stable")]
    return cells[worst], datasets[worst]


def _weighted_nodes(mesh: Mesh, log_z: Array) -> tuple[Array, Array]:
    """Return the nodes that matter, and a row of weights for each data set."""
    cells, cube = mesh.leaves, rule(mesh.d)
    log_scale = mesh.log_volume(cells) - log_z
    log_share = mesh.found.log_mean[cells] + log_scale
    heavy = np.flatnonzero(log_share.max(axis=1) > np.log(NEGLIGIBLE))
    points, weights = [], []
    for rows in blocks(len(heavy), len(log_z) * len(cube.nodes)):
        some = heavy[rows]
        logs = np.array([mesh.logs.pop(cell) for cell in cells[some]])
        logs += log_scale[some, None]
        logs += np.log(cube.weights)[:, None]
        keep = logs.max(axis=-1) > np.log(NEGLIGIBLE)
        logs, nodes = logs[keep], mesh.place(cells[some], cube.nodes)
        points.append(nodes.reshape(-1, mesh.d).compress(keep.ravel(), axis=0))
        weights.append(np.exp(np.maximum(logs, UNDERFLOW)) * (logs > UNDERFLOW))
    joined = np.concatenate(weights)
    joined /= joined.sum(axis=0)
    return np.concatenate(points), joined.T


def _share_outside(
    model: Adapter,
    log_density: Callable[[Array], Array],
    box: Array,
    draws: Array,
    log_z: Array,
) -> Array:
    """Estimate the mass outside the box, relative to Z, from draws of the prior."""
    outside = draws[((draws < box[:, 0]) | (draws > box[:, 1])).any(axis=1)]
    if not len(outside):
        return np.zeros(len(log_z))
    log_ratio = log_density(outside) - model.log_start(outside)[0][:, None] - log_z
    return _exp(log_ratio).sum(axis=0) / len(draws)


def _cut_off(model: Adapter, box: Array, points: Array) -> Array:
    """Mark the points near any face of the box beyond which the prior goes on."""
    close, beyond = [], []
    for k, (low, high) in enumerate(box.tolist()):
        for face, margin in [(low, (low - high) / 50), (high, (high - low) / 50)]:
            close.append(np.flatnonzero(np.abs(points[:, k] - face) < abs(margin)))
            beyond.append(points[close[-1]])
            beyond[-1][:, k] = face + margin
    near, rows = np.zeros(len(points), bool), np.concatenate(close)
    if len(rows):
        with np.errstate(all="ignore"):
            goes_on = model.original.log_prior(np.concatenate(beyond)) > -np.inf
        near[rows[goes_on]] = True
    return near
