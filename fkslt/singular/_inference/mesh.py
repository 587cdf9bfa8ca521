"""A box cut into cells by halving, with the log density at each cell's nodes."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fkslt._numerics import blocks
from fkslt.singular._inference.cells import (
    ORDERS,
    TINY,
    ZERO,
    Assessment,
    assess,
    filled,
    lagrange,
    products,
    rule,
)
from fkslt.singular._inference.witnesses import NUDGE, beyond_faces, outstanding, within
from fkslt.singular._models.protocol import Array

FIRST_PIECES = {1: 16, 2: 4, 3: 4}  # of each axis, by the number of parameters
BLOCK = 2**16  # log densities assessed at once
HEARD = 2**18  # numbers held at once for the witnesses
THINNEST = 2**11  # floating-point numbers across a cell that may still be halved
JUMP = 2.0**-30  # what is still rough in this share of the box is a jump, not a peak
AGREEMENT = 0.01  # between a witness's log density and its cell's polynomial
SURPRISE = 30  # times a cell's roughness: more than interpolation can be off by
CURED = 0.01  # a disagreement cut to this share is gone


class Witnesses(NamedTuple):
    """Points at which the density is tried. Each field has a row for each."""

    points: Array
    home: Array  # the cell in which it was last seen
    new: Array  # whether it has yet to be compared with any cell
    scout: Array  # whether it was placed without regard to the grid
    insistent: Array  # whether it has shown a cell something unforeseen

    @classmethod
    def of(cls, points: Array, home: Array, scout: bool) -> "Witnesses":
        yes = np.ones(len(home), bool)
        return cls(points, home, new=yes, scout=yes & scout, insistent=~yes)


class Mesh:
    """A first grid of cells, each the root of a binary tree. The leaves fill the box.

    Cells are numbered in order of creation, and two halves have consecutive numbers.
    ``found`` has a row for each cell and a column for each data set.

    A *witness* is a point at which the log density is compared with the polynomial
    through its cell's nodes. It is dismissed once the two agree.
    """

    def __init__(
        self,
        log_density: Callable[[Array], Array],
        box: Array,
        datasets: int,
        reach: float,
    ) -> None:
        self.log_density, self.box = log_density, box
        self.datasets, self.reach, self.d = datasets, reach, len(box)
        self.sides, pieces = box[:, 1] - box[:, 0], FIRST_PIECES[self.d]
        self.interior = np.nextafter(box, box[:, ::-1])
        places = np.indices([pieces] * self.d).reshape(self.d, -1).T
        self.width = np.tile(self.sides / pieces, (len(places), 1))
        self.low = box[:, 0] + self.width * places
        self.first_half, self.cut_axis = np.zeros((2, len(places)), int)

        self.logs: dict[int, Array] = {}  # of each leaf, of shape (nodes, data sets)
        self.found = self._assess(self.leaves)

        self.heard = Witnesses.of(np.empty((0, self.d)), np.empty(0, int), False)
        self.waiting: list[Witnesses] = []

    @property
    def leaves(self) -> Array:
        """The cells that have not been halved."""
        return np.flatnonzero(self.first_half == 0)

    def log_volume(self, cells: Array) -> Array:
        """Return the log of each cell's volume, as a column."""
        return np.log(self.width[cells]).sum(axis=1, keepdims=True)

    def place(self, cells: Array, unit_points: Array) -> Array:
        """Map points of the unit cube into each cell: (cells, points, parameters)."""
        low, width = self.low.take(cells, axis=0), self.width.take(cells, axis=0)
        return low[:, None] + width[:, None] * unit_points

    def _unit(self, points: Array, cells: Array) -> Array:
        return (points - self.low.take(cells, axis=0)) / self.width.take(cells, axis=0)

    def can_halve(self, cells: Array) -> Array:
        """Say along which axes floating point leaves room to halve each cell."""
        low, width = self.low[cells], self.width[cells]
        size = np.maximum(np.abs(low) + width, TINY * self.sides)
        return width > THINNEST * np.spacing(size)

    def refine(self, cells: Array, datasets: Array) -> None:
        """Halve each cell along the axis that one data set needs.

        The nodes that stand out become witnesses, as the halves may miss what they saw.
        """
        logs = np.array([self.logs.pop(cell)[:, k] for cell, k in zip(cells, datasets)])
        nodes = outstanding(logs, self.d)
        points = self.place(cells, rule(self.d).nodes[nodes]).reshape(-1, self.d)
        home = cells.repeat(nodes.shape[1])
        self.waiting.append(Witnesses.of(points, home, scout=False))

        axes = self.found.axis[cells, datasets]
        halves = self._assess(self._halve(cells, axes))
        self.found = Assessment._make(map(np.concatenate, zip(self.found, halves)))

    def call(self, points: Array, scout: bool = True) -> None:
        """Take points of the box as witnesses."""
        self.waiting.append(Witnesses.of(points, self._roots(points), scout))

    def call_neighbours(self, cells: Array, datasets: Array) -> None:
        """Take witnesses from just outside each cell, for one data set each."""
        logs = np.array([self.logs[cell][:, k] for cell, k in zip(cells, datasets)])
        points = self.place(cells, beyond_faces(logs, self.d)).reshape(-1, self.d)
        self.call(within(self.box, points), scout=False)

    def _halve(self, cells: Array, axes: Array) -> Array:
        step = self.width[cells] / 2 * np.eye(self.d)[axes]
        low = self.low[cells].repeat(2, axis=0)
        low[1::2] += step
        width = (self.width[cells] - step).repeat(2, axis=0)
        halves = len(self.low) + np.arange(len(low))
        self.first_half[cells], self.cut_axis[cells] = halves[::2], axes
        self.first_half = np.concatenate([self.first_half, 0 * halves])
        self.cut_axis = np.concatenate([self.cut_axis, 0 * halves])
        self.low = np.concatenate([self.low, low])
        self.width = np.concatenate([self.width, width])
        return halves

    def _assess(self, cells: Array) -> Assessment:
        nodes, parts = rule(self.d).nodes, []
        for rows in blocks(len(cells), self.datasets * len(nodes), size=BLOCK):
            some = cells[rows]
            points = np.hstack([self.place(some, nodes), self._corners(some, NUDGE)])
            logs = self.log_density(points.swapaxes(0, 1).reshape(-1, self.d))
            logs = logs.reshape(-1, len(some), self.datasets)
            logs, at_corners = logs[: len(nodes)], logs[len(nodes) :]
            self.logs.update(zip(some.tolist(), map(np.array, logs.swapaxes(0, 1))))
            sides = self.width[some] / self.sides
            reach = np.where(sides.min(axis=1) > JUMP, self.reach, 0)
            behind = self._behind_edges(some, logs, at_corners)
            parts.append(assess(logs, at_corners, behind, sides, reach))
        return Assessment._make(map(np.concatenate, zip(*parts)))

    def _behind_edges(self, cells: Array, logs: Array, at_corners: Array) -> Array:
        """Read again the corners of cells that hold an edge, clear of the box's faces.

        A density often vanishes on a face, like a power of a probability. Its log then
        plunges there, which would pass for a far steeper climb towards the edge than
        there is. So a corner on a face is moved half way to the nodes.
        """
        if logs.min() > ZERO:
            return at_corners
        cut = ((logs.min(axis=0) < ZERO) & (logs.max(axis=0) > ZERO)).any(axis=1)
        points = self._corners(cells, rule(self.d).margin / 2)
        moved = cut[:, None] & (points != self._corners(cells, NUDGE)).any(axis=-1)
        behind = at_corners.copy()
        if moved.any():
            behind.swapaxes(0, 1)[moved] = self.log_density(points[moved])
        return behind

    def _corners(self, cells: Array, clearance: float) -> Array:
        """Return points just outside the corners, but inside the box.

        They keep ``clearance``, a share of the cell's width, from the box's faces.
        No sliver then lies between two cells' corners, and none is a round number,
        at which a density may have a pole.
        """
        cube = rule(self.d)
        points = self.place(cells, cube.corners + NUDGE * cube.tilts.T)
        (low, high), (first, last) = self.box.T, self.interior.T
        margin = clearance * self.width.take(cells, axis=0)[:, None]
        least, most = np.maximum(low + margin, first), np.minimum(high - margin, last)
        return np.minimum(np.maximum(points, least), most)

    def _roots(self, points: Array) -> Array:
        """Return the cell of the first grid that holds each point."""
        pieces, cells = FIRST_PIECES[self.d], np.zeros(len(points), int)
        for x, low, width in zip(points.T, self.low[0], self.width[0]):
            cells *= pieces
            for face in low + width * np.arange(1, pieces):
                cells += x >= face
        return cells

    def _descend(self, points: Array, cells: Array) -> Array:
        """Follow each point down its tree, from the given cell to its leaf."""
        cut_at = self.low[self.first_half + 1, self.cut_axis]
        moving = np.flatnonzero(self.first_half[cells] > 0)
        while len(moving):
            parent = cells[moving]
            x = points.take(self.d * moving + self.cut_axis[parent])
            cells[moving] = child = self.first_half[parent] + (x >= cut_at[parent])
            moving = moving[self.first_half[child] > 0]
        return cells

    def hear(self) -> bool:
        """Compare the witnesses with leaves new to them. Say if an error grew."""
        heard = Witnesses._make(map(np.concatenate, zip(self.heard, *self.waiting)))
        self.heard, self.waiting = heard, []
        which = np.flatnonzero(heard.new | (self.first_half[heard.home] > 0))
        if not len(which):
            return False
        heard.new[:] = False
        points = heard.points.take(which, axis=0)
        heard.home[which] = self._descend(points, heard.home[which])
        home = heard.home[which].astype(np.min_scalar_type(len(self.low)))
        which = which[home.argsort(kind="stable")]  # short integers sort in linear time
        keep = np.ones(len(heard.home), bool)
        errors = self.found.log_error.copy()
        width = self.datasets + len(rule(self.d).nodes)
        for rows in blocks(len(which), width, size=HEARD):
            keep[which[rows]] = self._examine(which[rows])
        self.heard = Witnesses._make(field.compress(keep, axis=0) for field in heard)
        return bool((self.found.log_error > errors).any())

    def _interpolate(self, points: Array, home: Array) -> Array:
        """Return the polynomials' log densities at points, sorted by their leaves."""
        factors = lagrange(self._unit(points, home))
        if self.datasets > 1 or self.d == 1:
            return self._combine(products(factors).T, home)
        # For one data set it is cheaper to sum along the last axis before the others.
        lines = self._combine(factors[-1].T, home, lines=True)
        return np.einsum("pk,kp->p", lines, products(factors[:-1]))[:, None]

    def _combine(self, basis: Array, home: Array, lines: bool = False) -> Array:
        """Weigh the logs of each row's leaf, or each of its ``lines`` of nodes."""
        changes = np.flatnonzero(home[1:] != home[:-1]) + 1
        width = ORDERS[self.d] ** (self.d - 1) if lines else self.datasets
        sums, edges = np.empty((len(home), width)), self.found.cut.any()
        for start, stop in pairwise([0, *changes.tolist(), len(home)]):
            logs = self.logs[home[start]]
            logs = filled(logs) if edges else logs
            logs = logs.reshape(width, -1).T if lines else logs
            np.matmul(basis[start:stop], logs, out=sums[start:stop])
        return sums

    def _examine(self, which: Array) -> Array:
        """Compare witnesses with their cells. Say which of them to keep."""
        home, points = self.heard.home[which], self.heard.points.take(which, axis=0)
        seen = self.log_density(points)
        gap = seen - self._interpolate(points, home)
        doubtful = np.abs(gap) > AGREEMENT
        # The cell of an edge is filled in, so it may agree with a witness by accident.
        if self.found.cut.any():
            doubtful |= self.found.cut[home] & (seen > ZERO)
        keep = doubtful.any(axis=1)
        if keep.any():
            self._judge(which[keep], seen[keep], gap[keep])
        return keep

    def _judge(self, which: Array, seen: Array, gap: Array) -> None:
        """Accuse the cells that cannot account for their witnesses.

        A scout that is higher than expected may be on the foot of a peak of any height.
        It insists on being explained, however little mass its cell seems to hold.
        """
        home, found = self.heard.home[which], self.found
        disagree, cut = np.abs(gap) > AGREEMENT, found.cut[home]
        higher = disagree & (seen > found.top[home] + 1)
        # A step up to a corner is already in the cell's error.
        disagree &= higher | (gap < 0) | (gap > found.step_up[home] + AGREEMENT)
        surprising = disagree & (np.abs(gap) > SURPRISE * found.roughness[home])
        accuses = surprising | higher
        unforeseen = (surprising & (gap > 0)).any(axis=1)
        self.heard.insistent[which] |= unforeseen & self.heard.scout[which]
        insists = self.heard.insistent[which, None]
        if insists.any():
            wide = (self.width[home] > JUMP * self.sides).all(axis=1, keepdims=True)
            insists = insists & wide & np.where(cut, higher, disagree & (seen > ZERO))
            accuses |= insists
        # Below the polynomial, a witness shows a hole, unless the nodes see that too.
        accuses &= ~(cut & (seen < ZERO))
        if not accuses.any():
            return
        at, datasets = np.nonzero(accuses)
        gap, seen = gap[accuses], seen[accuses]
        log_error = np.where(gap > 0, seen, found.log_mean[home[at], datasets])
        # What passes between the nodes fills little more than the space between them.
        log_error += np.log(np.minimum(np.abs(gap), 1) / ORDERS[self.d])
        log_error[(insists & accuses)[accuses]] = np.inf
        self._accuse(which[at], datasets, gap, log_error)

    def _accuse(
        self, which: Array, datasets: Array, gap: Array, log_error: Array
    ) -> None:
        """Raise the errors of witnesses' cells. The loudest in each picks its axis."""
        cells, found = self.heard.home[which], self.found
        worse = np.flatnonzero(log_error > found.log_error[cells, datasets])
        if len(worse):
            np.maximum.at(found.log_error, (cells, datasets), log_error)
            worse = worse[np.argsort(-np.abs(gap[worse]))]
            _, first, cell = np.unique(
                cells[worse], return_index=True, return_inverse=True
            )
            loudest = worse[first]
            axes = self._blame(which[loudest], datasets[loudest], gap[loudest])
            found.axis[cells[worse], datasets[worse]] = axes[cell]

    def _blame(self, which: Array, datasets: Array, gap: Array) -> Array:
        """Find the axis along which the nodes are too far apart to see each witness.

        Moved along that axis into line with the nodes, it agrees with the polynomial.
        """
        home, points = self.heard.home[which], self.heard.points[which]
        if self.d == 1:
            return np.zeros_like(home)
        z, unit = np.unique(rule(self.d).nodes), self._unit(points, home)
        step = z[np.abs(unit[..., None] - z).argmin(axis=-1)] - unit
        moved = points[:, None] + (step * self.width[home])[:, None] * np.eye(self.d)
        moved = moved.reshape(-1, self.d)
        left = self.log_density(moved) - self._interpolate(moved, home.repeat(self.d))
        left = left[np.arange(len(moved)), datasets.repeat(self.d)].reshape(step.shape)
        share = np.clip(np.abs(left / gap[:, None]), CURED, 1)
        return np.lexsort((-self.width[home] / self.sides, share))[:, 0]
