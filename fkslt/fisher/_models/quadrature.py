"""Adaptive Gauss-Legendre quadrature on the line, and exact sums over counts.

A panel's error is its distance from Lobatto's rule of the same degree, and the worst
panels are halved. They are all evaluated in one call. SciPy's ``cubature`` takes one at
a time, which is several times slower, and its rule can miss a jump at a panel's end.
"""

import numpy as np
from scipy import special

from fkslt._numerics import blocks
from fkslt.fisher._models.line import NEGLIGIBLE, Line
from fkslt.fisher._models.rule import Integrand, Rule, evaluate, failure

_AIM, _ACCEPT = 1e-9, 2e-7  # estimated errors, relative to E|f|
_FLOOR = 1e-14  # an absolute error that is only rounding, as in f = log(p/p)
_MASS_ERROR = 1e-6  # the accuracy promised, which the integral of 1 must show too
_MAX_ROUNDS, _MAX_PANELS = 1000, 4000  # a pole takes many rounds, but few panels
_SPARE_PANELS = 128  # to go from accepted to the aim: enough for a few jumps
_NARROWEST = 1e-12  # relative to its position: a panel whose nodes are still distinct
_WORST_SHARE = 0.01  # a round splits the panels within this factor of the worst error
# The panels of a scan. In the bulk of a Gaussian, the first leaves gaps of 2e-4
# standard deviations between nodes, and the second of 3e-6.
_SCANS = 2**11, 2**17

_GAUSS = special.roots_legendre(10)
# Lobatto's rule has nodes at both ends, so no jump can lie outside them. They are drawn
# in a little, since f may be undefined at the edge of a panel.
_POINTS = np.r_[-1, special.roots_jacobi(9, 1, 1)[0], 1]
_LOBATTO = (
    _POINTS.clip(1e-9 - 1, 1 - 1e-9),
    special.eval_legendre(10, _POINTS) ** -2 / 55,
)


def line_rule(line: Line, f: Integrand, *, scan: bool = False, cuts: int = 1) -> Rule:
    """A rule that gives E[f] to 1e-6 of E|f|; with ``scan``, even if f is narrow.

    With ``cuts``, each panel is divided, so that the rule serves rougher functions too.
    """
    x, widths = line.breakpoints, np.ones(1)
    if not line.discrete:
        edges = _scan(line, f) if scan else _refine(line, f, x)[0]
        edges = _divide(edges, np.full(len(edges) - 1, cuts))
        x, widths = _nodes(edges[:-1], edges[1:], *_GAUSS)
    density, values = _evaluate(line, f, x)
    alive = density > 0
    found = Rule(x[alive], (density * widths)[alive])
    _require_light_tails(line, found, density[alive], np.abs(values[alive]))
    if abs(found.weights.sum() - 1) > _MASS_ERROR:
        raise failure(f"the law's own mass comes to {found.weights.sum():.7g}")
    return found


def _refine(
    line: Line, f: Integrand, edges: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Halve panels until the rule is accurate. Return their edges, and ``_assess``."""
    low, high, most = edges[:-1], edges[1:], len(edges) + _MAX_PANELS
    found = _assess(line, f, low, high)
    for _ in range(_MAX_ROUNDS):
        _, size, error = found.sum(axis=0)
        accepted = (error <= _ACCEPT * size + _FLOOR).all()
        if accepted:  # what is left may be noise, as that of a numerical score is
            most = min(most, len(low) + _SPARE_PANELS)
        floor = np.finfo(float).tiny if accepted else _FLOOR / _ACCEPT
        relative = (found[:, 2] / (size + floor)).max(axis=1)
        split = relative > _WORST_SHARE * relative.max()
        split &= high - low > _NARROWEST * np.abs(high)
        if relative.sum() < _AIM or not 0 < split.sum() <= most - len(low):
            break
        middle = (low[split] + high[split]) / 2
        new = np.r_[low[split], middle], np.r_[middle, high[split]]
        low, high, found = (
            np.concatenate([old[~split], added])
            for old, added in zip((low, high, found), (*new, _assess(line, f, *new)))
        )
    if not accepted:
        raise failure(
            f"it does not settle near x = {low[found[:, 2].max(1).argmax()]:.3g}"
        )
    return np.union1d(low, high), found[low.argsort()]


def _scan(line: Line, f: Integrand) -> np.ndarray:
    """Refine again from far finer panels, and keep those if they find more of f."""
    edges, coarse = _refine(line, f, line.breakpoints)
    share = np.sqrt(coarse[:, 0, 0])  # of the mass, with something for the tails
    share = share / share.sum() + 0.25 / len(share)
    for panels in _SCANS:
        fine_edges, fine = _refine(line, f, _divide(edges, np.ceil(panels * share)))
        integral, size, _ = fine.sum(axis=0)
        if size[1:].any():
            break
    missed = np.abs(integral - coarse[:, 0].sum(axis=0)) > _ACCEPT * size
    return fine_edges if missed.any() else edges


def _assess(line: Line, f: Integrand, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """For each panel and column: the integrals of f and of |f|, and the error."""
    nodes, weights = np.hstack([_GAUSS, _LOBATTO])
    found = []
    for rows in blocks(len(low), len(nodes), size=2**13):
        x, widths = _nodes(low[rows], high[rows], nodes, weights)
        density, values = _evaluate(line, f, x)
        terms = (values.T * density * widths).T.reshape(-1, len(nodes), values.shape[1])
        gauss, lobatto = np.split(terms, [len(_GAUSS[0])], axis=1)
        integral = gauss.sum(axis=1)
        error = np.abs(integral - lobatto.sum(axis=1))
        found.append(np.stack([integral, np.abs(gauss).sum(axis=1), error], axis=1))
    return np.concatenate(found)


def _require_light_tails(
    line: Line, rule: Rule, density: np.ndarray, sizes: np.ndarray
) -> None:
    """The tail beyond the last node is about the integrand there times its distance."""
    x, allowed = rule.x, _ACCEPT * (rule.weights @ sizes) + _FLOOR
    for end, last in zip(line.ends, (0, -1)):
        tail = sizes[last] * density[last] * abs(x[last] - x[rule.weights.argmax()])
        # A user's discrete law states no ends, but may have no further atom.
        goes_on = (
            not line.discrete or line.log_density(x[[last]] + np.sign(end)) > -np.inf
        )
        if np.isinf(end) and goes_on and np.any(tail > allowed):
            raise failure("its integrand does not die out in the tail")


def _divide(edges: np.ndarray, pieces: np.ndarray) -> np.ndarray:
    """Cut each panel into so many equal pieces."""
    first = np.r_[0, pieces.cumsum()]
    return np.interp(np.arange(first[-1] + 1), first, edges)


def _nodes(
    low: np.ndarray, high: np.ndarray, nodes: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    half = (high - low)[:, None] / 2
    return np.ravel(low[:, None] + half * (1 + nodes)), np.ravel(half * weights)


def _evaluate(line: Line, f: Integrand, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The density, and the columns 1 and f(x) wherever the density matters."""
    log_density = line.log_density(x)
    alive = np.isfinite(log_density) & (log_density > NEGLIGIBLE)
    # If no node is alive, a typical point still tells how many columns f has.
    found = evaluate(f, x[alive] if alive.any() else line.typical)
    found = found.reshape(len(found), -1)
    values = np.ones((len(x), 1 + found.shape[1]))
    values[alive, 1:] = found[: alive.sum()]
    return np.exp(np.where(alive, log_density, -np.inf)), values
