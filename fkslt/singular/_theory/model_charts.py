"""The charts of a model: its own, or those built in for the shipped models."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import betaincinv, gammaln

from fkslt.singular._models.adapter import Adapter
from fkslt.singular._models.contaminated_normal import ContaminatedNormal
from fkslt.singular._models.monomial_regression import MonomialRegression
from fkslt.singular._models.priors import NORMAL_REACH, normal_nodes
from fkslt.singular._models.protocol import Array
from fkslt.singular._models.reduced_rank import ReducedRank
from fkslt.singular._theory.charts import Chart

UNRESOLVED = (
    "no resolution of {!r} is built in. Without one, learning_curve estimates ν, "
    "and so does βV/2 from simulate_errors; or give the model a charts() method (see "
    "singular.Chart)"
)
MAX_SHIFT = 10  # the field's covariance grows like exp(b²)


def family(model: Adapter) -> str | None:
    """Return the name of the shipped model whose formulas apply, if any do."""
    applies = model.has("_shipped_as") and not model.has("charts")
    return model.original._shipped_as if applies else None


def charts_of(model: Adapter) -> list[Chart]:
    """Return the model's own charts if it has any, and otherwise the built-in ones."""
    if model.has("charts"):
        charts = list(model.original.charts())
    elif (name := family(model)) is not None:
        charts = BUILT_IN[name](model.original)
    else:
        why = model.why_set_aside("charts", "_shipped_as")
        raise ValueError(UNRESOLVED.format(model.original) + why)
    if not charts or not all(isinstance(chart, Chart) for chart in charts):
        raise ValueError("charts() must return a non-empty list of singular.Chart")
    return charts


def _monomial(model: MonomialRegression) -> list[Chart]:
    # Orthants in which the slope has the same sign are copies of one another, so one
    # stands for them all and carries their prior mass.
    k, d = model.powers, len(model.powers)
    odd = [j for j in range(d) if k[j] % 2]
    signs = [np.ones(d)] + [1 - 2 * np.eye(d)[j] for j in odd[:1]]
    return [
        Chart(k=k, h=(0,) * d, rho=partial(np.multiply, s), density=1 / len(signs))
        for s in signs
    ]


def _log_slope(model: MonomialRegression) -> list[Chart]:
    # The same charts, followed by the map from w to the one parameter s.
    def rho(chart: Chart, u: Array) -> Array:
        slope = np.prod(chart.rho(u) ** model.powers, axis=-1, keepdims=True)
        size = np.maximum(np.abs(slope), np.finfo(float).tiny)
        return np.copysign(np.log(size), slope)

    return [replace(chart, rho=partial(rho, chart)) for chart in _monomial(model)]


def _contaminated_normal(model: ContaminatedNormal) -> list[Chart]:
    low, high = model.shift
    if low <= 0 <= high:  # K is a²b² times a positive factor
        return [
            Chart(
                k=(1, 1),
                h=(0, 0),
                rho=partial(np.multiply, [1, end]),
                density=abs(end) / (high - low),
            )
            for end in (low, high)
            if end != 0
        ]
    rate = np.log(high / low)  # steps in log b suit du*, which grows like 1/b

    def rho(u: Array) -> Array:
        return np.column_stack([u[:, 0], low * np.exp(rate * u[:, 1])])

    def density(u: Array) -> Array:
        return rate * rho(u)[:, 1] / (high - low)

    return [Chart(k=(1, 0), h=(0, 0), rho=rho, density=density)]


def _reduced_rank(model: ReducedRank) -> list[Chart]:
    if (model.outputs, model.hidden, model.rank) != (1, 1, 0):
        raise ValueError(UNRESOLVED.format(model))
    # K = B²|A|²/2. (A, B) and (-A, -B) are the same regression, so B > 0 stands for
    # both signs.
    return _polar(1, model.inputs)


def _polar(*sizes: int) -> list[Chart]:
    """Blow up normal vectors of these sizes, where K is a product of squared lengths.

    The coordinates u are the lengths r, as r / (1 + r), and then the angles of the last
    vector. The parameter is that vector, followed by the other lengths.
    """
    count, d = len(sizes), np.array(sizes)

    def lengths(u: Array) -> Array:
        return u[:, :count] / (1 - u[:, :count])

    def rho(sign: int, u: Array) -> Array:
        r = lengths(u)
        return np.hstack([sign * r[:, -1:] * _sphere(u[:, count:]), r[:, :-1]])

    def density(u: Array) -> Array:
        r = lengths(u)  # each has a chi law, whose factor r^(d - 1) goes into u^h
        chi = np.exp(-(r**2) / 2 - (d / 2 - 1) * np.log(2) - gammaln(d / 2))
        return np.prod(chi * (1 + r) ** (d + 1), axis=1) / len(signs)

    signs, angles = (1, -1) if sizes[-1] == 1 else (1,), (0,) * (sizes[-1] - 1)
    k, h = (1,) * count + angles, (*(d - 1), *angles)
    return [Chart(k=k, h=h, rho=partial(rho, s), density=density) for s in signs]


def _sphere(angles: Array) -> Array:
    """Map a cube onto the unit sphere, taking volume to a multiple of area."""
    count = angles.shape[1]
    if count == 0:
        return np.ones((len(angles), 1))
    if count == 1:
        return np.hstack([np.cos(2 * np.pi * angles), np.sin(2 * np.pi * angles)])
    height = 2 * betaincinv(count / 2, count / 2, angles[:, :1]) - 1
    return np.hstack([height, np.sqrt(1 - height**2) * _sphere(angles[:, 1:])])


BUILT_IN: dict[str, Callable[[Any], list[Chart]]] = {
    "monomial": _monomial,
    "log slope": _log_slope,
    "contaminated normal": _contaminated_normal,
    "normal mean": lambda model: _polar(model.dimension),
    "reduced rank": _reduced_rank,
}


def field_rule(model: Adapter) -> tuple[Array, Array]:
    """Return observations and weights that give E[a(X, u) a(X, v)] where K = 0."""
    name = family(model)
    if name in ("monomial", "log slope"):
        return _regression_rule(inputs=1)
    if name == "reduced rank":
        return _regression_rule(model.original.inputs)
    if name == "contaminated normal":
        return _mixture_rule(*model.original.shift)
    model.require("the Gaussian field", "log_likelihood", "truth_nodes")
    data, weights = model.truth_nodes()
    if (weights < 0).any():
        raise ValueError("the Gaussian field needs non-negative weights in truth_nodes")
    return data, weights


def _regression_rule(inputs: int) -> tuple[Array, Array]:
    # a is linear in x and in y, so any law with their variances will do.
    axes = np.sqrt(inputs) * np.eye(inputs)
    data = np.array([[*x, y] for x in np.vstack([axes, -axes]) for y in (1, -1)])
    return data, np.full(len(data), 1 / len(data))


def _mixture_rule(low: float, high: float) -> tuple[Array, Array]:
    # The integrand is a sum of normal densities centred as far out as 2b.
    reach = 0 if low <= 0 <= high else max(-low, high)  # of b, on the nodes
    if reach > MAX_SHIFT:
        raise ValueError(
            f"the field of a shift beyond ±{MAX_SHIFT} is out of reach of double "
            "precision: βV/2 from simulate_errors estimates ν"
        )
    x, mass = normal_nodes(0.5, 2 * reach + NORMAL_REACH)  # this step's error is 1e-34
    return x.ravel(), mass
