"""Newton's method for a batch of convex problems, with linear constraints.

Each step minimises the quadratic model within the constraints, and is halved until it
meets Armijo's condition.
"""

import numpy as np
from scipy.optimize import nnls

from fkslt._numerics import inverse_root
from fkslt._progress import tick
from fkslt.fisher._solvers.losses import LOSSES, Loss

_MAX_STEPS = 100  # a problem that has a minimum needs about ten
_MAX_HALVINGS = 50  # a step halved this often is lost in round-off
_TOLERANCE = 1e-9  # on the decrement for each point, which the last step squares
_SUFFICIENT = 0.1  # Armijo's rule: the share of the predicted gain that a step must win
_SETTLED = 1e-2  # a squared change of the margins; with no minimum it is 1 or more
_TINY = 1e-300  # keeps a length of zero from dividing


def minimise(
    loss: Loss,
    design: np.ndarray,
    *,
    weights: np.ndarray | None = None,
    penalty: np.ndarray | float = 0.0,
    limits: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Minimise ``sum(weights * loss(z @ design)) + sum(penalty * z**2)`` over z.

    ``design`` is (batch, k, n). ``limits`` is (batch, k, c) and imposes
    ``z @ limits <= 1``. Returns z, (batch, k), and whether each problem converged.
    The search starts at z = 0 and never leaves the feasible set.
    """
    batch, k, n = design.shape
    mass = np.ones(n) if weights is None else weights
    tolerance = _TOLERANCE * mass.sum()

    def objective(z: np.ndarray, margin: np.ndarray) -> np.ndarray:
        return loss.value(margin) @ mass + np.vecdot(z, penalty * z)

    solution, converged = np.zeros((batch, k)), np.zeros(batch, dtype=bool)
    left, margin, full_rank = np.arange(batch), np.zeros((batch, n)), 0
    with np.errstate(all="ignore"):
        for iteration in range(_MAX_STEPS):
            tick()
            z = solution[left]
            slope, curvature = loss.derivatives(margin)
            weighted = design if weights is None else design * weights
            gradient = np.vecdot(weighted, slope[:, None]) + 2 * penalty * z
            hessian = weighted * curvature[:, None] @ design.mT
            hessian += 2 * penalty * np.eye(k)

            root, rank = inverse_root(hessian)
            whitened = -_times(gradient, root)
            if limits is not None:
                bounds = limits[left]
                _project(whitened, root.mT @ bounds, 1 - _times(z, bounds))
            step = _times(whitened, root.mT)
            change, decrement = _times(step, design), -np.vecdot(gradient, step)

            doubtful = decrement > tolerance
            if loss is LOSSES["log"]:  # a step that halves no probability needs no test
                most = 0.5 if iteration else 0.95  # the first need only be feasible
                doubtful &= (change * slope).max(axis=1) > most
            rows = np.flatnonzero(doubtful)
            before = objective(z[rows], margin[rows])
            for halvings in range(_MAX_HALVINGS):
                if len(rows) == 0:
                    break
                after = objective(z[rows] + step[rows], margin[rows] + change[rows])
                gained = before - after >= _SUFFICIENT * decrement[rows] / 2**halvings
                rows, before = rows[~gained], before[~gained]
                step[rows] /= 2
                change[rows] /= 2
            solution[left] += step
            margin += change

            # With no minimum, the margins keep moving or the curvature dies out.
            full_rank = np.maximum(full_rank, rank)
            lost = (rank < full_rank) | ~np.isfinite(decrement)
            lost[rows] = True
            settled = np.vecdot(change, change) < _SETTLED
            done = (np.abs(decrement) < tolerance) & settled & ~lost
            converged[left], keep = done, ~(done | lost)
            if not keep.any():
                break
            if not keep.all():
                left, design, margin, full_rank = (
                    each[keep] for each in (left, design, margin, full_rank)
                )
    return solution, converged


def _times(vectors: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    return np.einsum("bk,bkn->bn", vectors, matrices)


def _project(steps: np.ndarray, normals: np.ndarray, slack: np.ndarray) -> None:
    """Move each step, in place, to the nearest with ``step @ normals <= slack``."""
    excess = _times(steps, normals) - slack.clip(min=0)
    lengths = np.linalg.norm(normals, axis=1).clip(min=_TINY)
    target = np.eye(steps.shape[1] + 1)[-1]
    for i in np.flatnonzero((excess > 0).any(axis=1)):
        # The dual of this least-distance problem is non-negative least squares.
        distance = excess[i] / lengths[i]
        unit = np.linalg.norm(steps[i]) + _TINY
        near = distance > -unit  # the answer is no further away than the zero step
        system = np.vstack([-normals[i] / lengths[i], distance / unit])[:, near]
        multipliers, _ = nnls(system, target, maxiter=1000)
        residual = system @ multipliers - target
        steps[i] -= unit * residual[:-1] / residual[-1]
