"""The singular fluctuation ν, as a mean over draws of the Gaussian field."""

from typing import Any

import numpy as np

from fkslt._checks import warn
from fkslt._numerics import blocks
from fkslt._progress import shows_progress
from fkslt.montecarlo import Estimate
from fkslt.singular._models.protocol import Array
from fkslt.singular._theory.field import MAX_VALUES, GaussianField

BATCH_VALUES = 2**18  # the most values of ξ(u) that are integrated at once
TABLE_ERROR = 1e-5  # relative error allowed for the integrals over t and for round-off
MIN_RTOL = 1e-4  # ten times that
BIAS_SHARE, NOISE_SHARE = 0.65, 0.75  # of rtol: their squares add up to less than 1
PILOT_DRAWS, FIRST_DRAWS = 400, 2000  # enough to fit two slopes, and to know a variance
NODES = [2**6, 2**8, 2**10, 2**12, 2**14]  # in each chart, at each refinement
COARSE_DEPTH = 1e-7  # 100 times the default, so the change shows that error too
COLLINEAR = 1e-4  # a control with less relative spread is taken for a constant


@shows_progress
def singular_fluctuation(
    model: Any, *, beta: float = 1, rtol: float = 0.01, rng: Any = None
) -> Estimate:
    r"""Compute the singular fluctuation from its definition (Watanabe, section 2).

    .. math:: \nu = \frac\beta2\,\mathbb{E}_\xi\,\mathbb{E}_X\big[\langle
              a(X,u)^2\,t\rangle - \langle a(X,u)\sqrt t\rangle^2\big]

    No data set is simulated. The outer mean is taken over draws of the model's
    ``GaussianField``, with :math:`\int\xi\,du^*` and :math:`\int\xi^2du^*` as control
    variates. The nodes are refined until a coarser field, driven by the same noise,
    gives nearly the same answer.

    Parameters
    ----------
    model
        A built-in model, or one with ``charts()`` and ``truth_nodes()``; see
        ``Chart``.
    beta : float
        The inverse temperature, on which :math:`\nu` depends.
    rtol : float
        The largest acceptable ``se / value``, at least 1e-4. A ``RuntimeWarning``
        says so if it cannot be reached, as happens when the field lives on a sphere of
        more than about seven dimensions or a shift is far from zero.
    rng : Generator, int or None
        The source of randomness.

    Returns
    -------
    Estimate
        Its standard error includes the change made by the last refinement.

    Examples
    --------
    >>> from fkslt.singular import MonomialRegression, singular_fluctuation
    >>> nu = singular_fluctuation(MonomialRegression((3,)), rtol=0.002, rng=0)
    >>> abs(nu.value - 0.27837) < 5 * nu.se
    True
    """
    if not MIN_RTOL <= rtol < 1:
        raise ValueError(f"rtol must be at least 1e-4 and below 1, not {rtol}.")
    rng = np.random.default_rng(rng)
    seed = rng.integers(2**63)  # the same noise drives every field of the pilot runs
    for nodes in NODES:
        coarser = GaussianField(model, nodes=nodes // 4, depth=COARSE_DEPTH)
        field = GaussianField(model, nodes=nodes)
        coarse, pilot = (_draw(x, PILOT_DRAWS, beta, seed) for x in (coarser, field))
        change, rough = Estimate.of(pilot[0] - coarse[0]), pilot[0].mean()
        bias = abs(change.value) + change.se + TABLE_ERROR * rough
        if bias <= BIAS_SHARE * rtol * rough or 4 * field._factor.size > MAX_VALUES:
            break

    # Slopes fitted on the pilot draws leave the main run unbiased.
    centred = pilot.T - pilot.mean(axis=1)
    slopes = np.linalg.lstsq(centred[:, 1:], centred[:, 0], rcond=COLLINEAR)[0]
    values, more = np.empty(0), FIRST_DRAWS
    while more > 0:
        draws = _draw(field, more, beta, rng)
        values = np.append(values, draws[0] - slopes @ draws[1:])
        mean = Estimate.of(values)
        needed = len(values) * (mean.se / (NOISE_SHARE * rtol * mean.value)) ** 2
        # Overshoot by a fifth, so that one more round usually does.
        more = int(1.2 * needed) - len(values) if needed > len(values) else 0
    nu = Estimate(mean.value, float(np.hypot(mean.se, bias)))
    if nu.se > rtol * nu.value:
        warn(
            f"ν has not converged on {nodes} nodes a chart: its relative error is "
            f"about {nu.se / nu.value:.2g}, above rtol = {rtol}. Raise rtol, or use "
            "learning_curve.",
            RuntimeWarning,
        )
    return nu


def _draw(field: GaussianField, size: int, beta: float, rng: Any) -> Array:
    """Draw fields, for three rows: terms whose mean is ν, and two of mean zero."""
    rng, parts = np.random.default_rng(rng), []
    for rows in blocks(size, max(field._factor.shape), BATCH_VALUES):
        xi = field.sample(len(range(size)[rows]), rng=rng)
        controls = xi @ field.weights, xi**2 @ field.weights - 2
        parts.append([field.fluctuation(xi, beta=beta), *controls])
    return np.hstack(parts)
