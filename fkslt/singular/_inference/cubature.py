"""Globally adaptive cubature of several densities at once, on one set of cells.

A box is cut into cells with a Gauss–Legendre rule in each, and the cells that hold most
of the error are halved. Nodes cannot find what they all miss, so the density is also
read at *test points*. One that is higher than its cell's nodes allow raises that cell's
error. Whatever is unexplained when the nodes run out stays in the error.
"""

from typing import NamedTuple

import numpy as np

from fkslt._numerics import blocks
from fkslt.singular._inference.gauss_legendre import (
    NUDGE,
    ORDERS,
    TINY,
    UNDERFLOW,
    assess,
    cube_rule,
)
from fkslt.singular._inference.path import LogDensity
from fkslt.singular._models.adapter import IMPOSSIBLE, ZERO
from fkslt.singular._models.protocol import Array

CHEAP_LINE, LINE_GOAL = 256, 1e-6  # with fewer cells, one parameter is held to this
NEGLIGIBLE = np.log(1e-12)  # nodes and test points of less weight are dropped
THINNEST = 2**11  # floating-point numbers across a cell that may still be halved
MASS, ERROR, CEILING, AXIS, BEST_NODE = range(5)  # what ``assess`` finds in a cell


class Grid(NamedTuple):
    """Shared points, and a row of weights, log Z and its error for each data set."""

    points: Array
    weights: Array
    log_normaliser: Array
    error: Array  # relative, in Z


class Cubature:
    """A binary tree of cells, whose leaves fill the box.

    The log density has a column for each data set. It is given twice, since at a test
    point a NaN need be no fault. Cells are numbered in order of creation, and two
    halves have consecutive numbers. ``found`` holds the five results of ``assess`` for
    each cell and data set, with the cell's volume in the first two. A cell that has
    been halved has -inf for all five, and so counts for nothing.
    """

    def __init__(
        self,
        at_nodes: LogDensity,
        at_tests: LogDensity,
        box: Array,
        tests: Array,
        reach: float = 0,
    ) -> None:
        self.at_nodes, self.at_tests = at_nodes, at_tests
        self.box, self.reach, self.d = box, reach, len(box)
        self.rule, self.sides = cube_rule(self.d), box[:, 1] - box[:, 0]
        self.tests, self.heights, self.tested = tests, at_tests(tests), 0
        self.datasets = self.heights.shape[1]
        self.outside = np.full(self.datasets, -np.inf)  # the highest beyond the box
        self.low, self.width = box[None, :, 0], self.sides[None]
        cells, self.first_half, self.cut_axis = np.zeros((3, 1), int)
        self.found = np.zeros((5, 1, self.datasets))
        for level in range(max(4, 2 * self.d)):
            cells = self._halve(cells, level % self.d)
        self._assess(cells)

    def refine(self, tolerance: float, max_cells: int) -> tuple[Array, Array]:
        """Halve cells until the errors are small. Return log Z and its error."""
        surprised = True
        while True:
            log_mass, log_error = self.found[MASS], self.found[ERROR]
            top = log_mass.max(axis=0)
            log_z = top + np.log(_exp(log_mass - top).sum(axis=0))
            shares, leaves = _exp(log_error - log_z), (len(self.low) + 1) // 2
            cheap = self.d == 1 and leaves < CHEAP_LINE
            worst, axes, best = self._worst(shares, LINE_GOAL if cheap else tolerance)
            if halving := 0 < len(worst) <= max_cells - leaves:
                self.tests = np.vstack([self.tests, best])  # the halves may miss them
                self._assess(self._halve(worst, axes))
            if surprised or not halving:
                surprised = self._test(log_z)
            if not (halving or surprised):
                return log_z, shares.sum(axis=0)

    def log_density(self, points: Array) -> Array:
        """Return the log densities, with a finite stand-in for log 0."""
        return np.maximum(self.at_nodes(points), IMPOSSIBLE)

    def grid(self, log_z: Array, error: Array) -> Grid:
        """Return the nodes that matter, with the mass beyond the box in the error."""
        cells = np.flatnonzero(_matters(self.found[MASS], log_z))
        points = self._place(cells, self.rule.nodes)
        logs = self.log_density(points)
        volumes = np.outer(self.rule.weights, self.width[cells].prod(axis=1))
        log_mass = logs + np.log(volumes).reshape(-1, 1)
        keep = _matters(log_mass, log_z)
        weights = np.where(logs > ZERO, _exp(log_mass - log_z), 0)[keep]
        weights /= weights.sum(axis=0)
        # The tail beyond a face is no heavier than its height, relative to the bulk's.
        error = error + _exp(self.outside - (weights * logs[keep]).sum(axis=0))
        return Grid(points[keep], weights.T, log_z, error)

    def _worst(self, shares: Array, goal: float) -> tuple[Array, Array, Array]:
        """Return the cells with much of an error, their axes, and their best nodes."""
        shares, each = shares * (shares.sum(axis=0) > goal), np.arange(len(shares))
        axes, best = self.found[AXIS:, each, shares.argmax(axis=1)].clip(0).astype(int)
        size = np.abs(self.low) + self.width + TINY * self.sides.min()
        shares *= (self.width > THINNEST * np.spacing(size))[each, axes, None]
        large = np.minimum(goal / 10, shares.max(axis=0) / 3)
        worst = ((shares > large) & (shares.sum(axis=0) > goal / 10)).any(axis=1)
        points = self.low + self.width * self.rule.nodes[best]
        return each[worst], axes[worst], points[worst]

    def _halve(self, cells: Array, axes: Array | int) -> Array:
        """Cut each cell across an axis, and return the halves."""
        step = self.width[cells] / 2 * np.eye(self.d)[axes]
        low = self.low[cells].repeat(2, axis=0)
        low[1::2] += step
        halves = len(self.low) + np.arange(len(low))
        self.first_half = np.append(self.first_half, 0 * halves)
        self.cut_axis = np.append(self.cut_axis, 0 * halves)
        self.first_half[cells], self.cut_axis[cells] = halves[::2], axes
        self.found[:, cells] = -np.inf
        self.found = np.hstack([self.found, self.found[:, cells.repeat(2)]])
        self.low = np.vstack([self.low, low])
        self.width = np.vstack([self.width, (self.width[cells] - step).repeat(2, 0)])
        return halves

    def _assess(self, cells: Array) -> None:
        """Apply the rule to some cells, and write the results into ``found``."""
        unit = np.vstack([self.rule.nodes, self.rule.corners])
        interior = np.nextafter(self.box, self.box[:, ::-1]).T
        for rows in blocks(len(cells), self.datasets * len(unit)):
            some = cells[rows]
            logs = self.log_density(self._place(some, unit).clip(*interior))
            logs = logs.reshape(len(unit), -1)
            at_nodes, at_corners = np.split(logs, [len(self.rule.nodes)])
            sides = (self.width[some] / self.sides).T.repeat(self.datasets, axis=1)
            found = assess(at_nodes, at_corners, sides, self.reach)
            self.found[:, some] = found.reshape(5, -1, self.datasets)
        self.found[:CEILING, cells] += self._log_volume(cells)

    def _test(self, log_z: Array) -> bool:
        """Hold the test points against their leaves, and say if that raised an error.

        Points just beyond each new leaf's corners join them. So a ridge that one cell
        has found is shown to the next, however large that is.
        """
        _, log_error, ceiling, axis, _ = self.found
        new, self.tested = np.arange(self.tested, len(self.low)), len(self.low)
        new = new[_matters(ceiling[new] + self._log_volume(new), log_z)]
        beyond = self._place(new, 0.5 + (self.rule.corners - 0.5) * (1 + 4 * NUDGE))
        tests = np.vstack([self.tests, beyond])
        heights = np.vstack([self.heights, self.at_tests(tests[len(self.heights) :])])
        inside = ((self.box[:, 0] <= tests) & (tests <= self.box[:, 1])).all(axis=1)
        self.outside = np.vstack([self.outside, heights[~inside]]).max(axis=0)
        home = self._locate(tests)
        keep = inside & _matters(heights + self._log_volume(home), log_z)
        self.tests, self.heights, home = tests[keep], heights[keep], home[keep]

        # What passes between the nodes fills little more than the space between them.
        excess = self.heights - ceiling[home]
        at, datasets = np.nonzero(excess > 0)
        share = -np.expm1(-excess[at, datasets]) / ORDERS[self.d]
        unseen = (self.heights + self._log_volume(home))[at, datasets] + np.log(share)
        if not (worse := unseen > log_error[home[at], datasets]).any():
            return False
        at, datasets = at[worse], datasets[worse]
        np.maximum.at(log_error, (home[at], datasets), unseen[worse])
        axis[home[at], datasets] = self._axis(self.tests[at], home[at], datasets)
        return True

    def _axis(self, tests: Array, cells: Array, datasets: Array) -> Array:
        """Find the axis along which the nodes are too far apart to see each test point.

        Moved along that axis into line with the cell's first node, it falls the most.
        """
        each, node = np.arange(len(tests)), self._place(cells, self.rule.nodes[:1])
        moved = [np.where(axis, node, tests) for axis in np.eye(self.d)]
        return np.argmin([self.at_tests(w)[each, datasets] for w in moved], axis=0)

    def _locate(self, points: Array) -> Array:
        """Follow each point down the tree to its leaf."""
        cut_at = self.low[self.first_half + 1, self.cut_axis]
        cells, moving = np.zeros(len(points), int), np.arange(len(points))
        while len(moving):
            parent = cells[moving]
            x = points.take(self.d * moving + self.cut_axis[parent])
            cells[moving] = child = self.first_half[parent] + (x >= cut_at[parent])
            moving = moving[self.first_half[child] > 0]
        return cells

    def _log_volume(self, cells: Array) -> Array:
        return np.log(self.width).sum(axis=1, keepdims=True)[cells]

    def _place(self, cells: Array, unit_points: Array) -> Array:
        """Map each point of the unit cube, in turn, into all the cells."""
        points = self.low[cells] + self.width[cells] * unit_points[:, None]
        return points.reshape(-1, self.d)


def _matters(log_mass: Array, log_z: Array) -> Array:
    """Say whether each row has a share of Z that counts, for some data set."""
    return ((log_mass - log_z > NEGLIGIBLE) & (log_mass > ZERO)).any(axis=1)


def _exp(logs: Array) -> Array:
    """Return a share of Z. One that is hopelessly large is cut off."""
    return np.exp(logs.clip(UNDERFLOW, 30))
