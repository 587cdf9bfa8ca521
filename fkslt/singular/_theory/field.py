"""The Gaussian field ξ, and the renormalized posterior that it defines."""

from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline
from scipy.special import logsumexp, softmax
from scipy.stats import qmc

from fkslt._checks import require_positive
from fkslt._pickling import public
from fkslt.singular._models.adapter import Adapter
from fkslt.singular._models.protocol import Array
from fkslt.singular._theory.charts import Chart, ratios
from fkslt.singular._theory.coefficient import leading_charts
from fkslt.singular._theory.model_charts import charts_of, field_rule

MAX_VALUES = 2**25  # the most values of a(x, u) that a field holds: 256 MiB
MAX_BETA, MAX_FIELD = 1000, 1024  # on β and on |ξ|√β
KNOTS = 4 * np.sinh(np.linspace(-6.25, 6.25, 1001))  # values of ξ√β, past that limit
MIN_DEPTH, MAX_DEPTH = 1e-12, 1e-4  # round-off hides f below; above, it is no limit
FIRST_LIFT, MAX_LIFT = 1e-6, 1e-3  # values of u^k: close to zero, yet above round-off
MAX_DRIFT = 0.2  # in log(√K / u^k) between two depths; a wrong k moves it far more


@public
class GaussianField:
    r"""The Gaussian field of a model, on nodes that integrate :math:`du^*`.

    In each chart :math:`f(x,\rho(u)) = a(x,u)\sqrt{K}`, where :math:`\sqrt K` is
    :math:`u^k` up to a positive factor. On the support of :math:`du^*`, which lies
    in :math:`K=0`, the field :math:`\xi` has mean zero and covariance
    :math:`\mathbb{E}_X[a(X,u)\,a(X,v)]`. The renormalized posterior is the law of
    :math:`(u,t)` proportional to (Watanabe, section 2)

    .. math:: t^{\lambda-1} \exp(-\beta t - \beta\sqrt t\,\xi(u))\,dt\,du^* .

    Parameters
    ----------
    model
        A built-in model, or one with ``charts()`` and ``truth_nodes()``; see
        ``Chart``.
    nodes : int
        Nodes in each chart, a power of two. A chart in which the support of
        :math:`du^*` is a single point gets one.
    depth : float
        :math:`a` is a limit as :math:`K\to0`. It is read from the model's
        log-likelihood where :math:`f` has about this size.

    Attributes
    ----------
    learning_coefficient : LearningCoefficient
        :math:`\lambda` and its multiplicity.
    chart : ndarray, shape (size,)
        The position of each node's chart in the model's list of charts.
    nodes, parameters : ndarray, shape (size, d)
        The coordinates :math:`u` of the nodes, and their images :math:`\rho(u)`.
    weights : ndarray, shape (size,)
        The measure :math:`du^*`, scaled to total one.

    Examples
    --------
    >>> from fkslt.singular import GaussianField, MonomialRegression
    >>> field = GaussianField(MonomialRegression((3,)))
    >>> field.covariance.round(6)
    array([[ 2., -2.],
           [-2.,  2.]])
    >>> field.moments([0.0, 0.0], power=1).sum().round(4).item()  # <t> = λ/β
    0.1667
    """

    def __init__(self, model: Any, *, nodes: int = 64, depth: float = 1e-9) -> None:
        if not isinstance(nodes, int | np.integer) or nodes < 1 or nodes & (nodes - 1):
            raise ValueError(f"nodes must be a power of two, such as 64, not {nodes}.")
        if not MIN_DEPTH <= depth <= MAX_DEPTH:
            raise ValueError(f"depth must lie between 1e-12 and 1e-4, not {depth}.")
        adapter = Adapter(model)
        charts = charts_of(adapter)
        self.learning_coefficient, leading = leading_charts(charts)
        self._model = model
        self._data, self._mass = field_rule(adapter)
        if len(self._mass) * len(leading) * nodes > MAX_VALUES:
            raise ValueError(
                f"the field would hold over {MAX_VALUES} values of a(x, u). Use fewer "
                "nodes, or fewer points in truth_nodes()."
            )
        parts = [self._discretise(adapter, charts[i], nodes, depth) for i in leading]
        self.chart = np.repeat(leading, [len(u) for u, *_ in parts])
        self.nodes, self.parameters, near, self._root_k, weights = map(
            np.concatenate, zip(*parts)
        )
        self._near = near[:, None]  # stored pickles have this middle axis
        self.weights = weights / weights.sum()
        # ξ is this matrix applied to white noise on the sample space, so that fields
        # on different nodes can be driven by the same noise.
        self._factor = self.a(self._data) * np.sqrt(self._mass)

    def _discretise(
        self, model: Adapter, chart: Chart, nodes: int, depth: float
    ) -> tuple[Array, ...]:
        """Put nodes on the support of du* in one chart.

        Return a row for each in five arrays: u; ρ(u), where K = 0; a parameter close to
        that, at which a(x, u) is read; √K there; and the weight in du*.
        """
        value = self.learning_coefficient.value
        k, h = np.array(chart.k), np.array(chart.h)
        free = np.array([ratio != value for ratio in ratios(chart)])
        # Along a free coordinate du* has the factor u^(power - 1).
        power = (h + 1 - 2 * float(value) * k)[free]
        u = _equal_mass_nodes(free, power, nodes)
        w = np.asarray(chart.rho(u), dtype=float)
        if w.ndim != 2 or len(w) != len(u):
            raise ValueError(
                f"rho must return one row for each u, not shape {w.shape}."
            )

        def read(monomial: Array) -> tuple[Array, ...]:
            """Return a parameter near each node, with √K / u^k and √K there."""
            lifted = _lift(u, k, monomial)
            near = chart.rho(lifted)
            f = _log_ratio(model, self._data, near, w)
            root_k = np.sqrt(f**2 @ self._mass / 2)  # K is E[f²] / 2 in the limit
            if not np.all(np.isfinite(root_k) & (root_k > 0)):
                raise ValueError(
                    f"K is zero or not finite just off the zero set of u^k, with k = "
                    f"{chart.k}. Check k, and that rho maps into the parameter space."
                )
            return near, root_k / np.prod(lifted**k, axis=-1), root_k

        # χ^½ = √K / u^k is read roughly, then where √K = depth, then 100 times higher.
        _, rough, _ = read(np.full(len(u), FIRST_LIFT))
        deep = np.minimum(depth / rough, MAX_LIFT)
        near, unit, root_k = read(deep)
        _, shallow, _ = read(100 * deep)
        density = chart.density(u) if callable(chart.density) else chart.density
        weights = density * unit ** (-2 * float(value))
        weights /= len(u) * np.prod(power) * np.prod(2 * k[~free])
        if not (np.all(np.isfinite(weights) & (weights >= 0)) and weights.any()):
            raise ValueError("a chart's density must be positive and finite.")
        if np.average(np.abs(np.log(shallow / unit)), weights=weights) > MAX_DRIFT:
            raise ValueError(
                f"K(rho(u)) / u^2k does not settle as u^k → 0, with k = {chart.k}. "
                "Either k is wrong or the limit is beyond double precision; "
                "learning_curve, or βV/2 from simulate_errors, needs no charts."
            )
        return u, w, near, root_k, weights

    def a(self, data: Any) -> Array:
        r"""Return :math:`a(x,u)`, with a row for each node and a column for each x."""
        f = _log_ratio(Adapter(self._model), data, self._near[:, 0], self.parameters)
        return f / self._root_k[:, None]

    @cached_property
    def covariance(self) -> Array:
        r"""The matrix :math:`\mathbb{E}[\xi(u)\,\xi(v)]`, whose diagonal is 2."""
        return self._factor @ self._factor.T

    def sample(self, size: int, *, rng: Any = None) -> Array:
        r"""Return ``size`` draws of :math:`\xi` on the nodes, one in each row."""
        noise = np.random.default_rng(rng).standard_normal((size, len(self._mass)))
        return noise @ self._factor.T

    def moments(self, xi: ArrayLike, *, power: float = 0, beta: float = 1) -> Array:
        r"""Return each node's share of :math:`\langle t^{\text{power}}\rangle`.

        The result has the shape of ``xi``, whose last axis runs over the nodes. Its
        product with the values of any :math:`F(u)` is the renormalized-posterior
        average :math:`\langle F(u)\,t^{\text{power}}\rangle`. With ``power=0`` it is
        the posterior probability of each node.
        """
        return self._moments(xi, [power], beta)[0]

    def fluctuation(self, xi: ArrayLike, *, beta: float = 1) -> Array:
        r"""Return, for each draw, the quantity whose mean is :math:`\nu`.

        .. math:: \frac\beta2\,\mathbb{E}_X\big[\langle a(X,u)^2\,t\rangle
                  - \langle a(X,u)\sqrt t\rangle^2\big]
        """
        root, t = self._moments(xi, [0.5, 1], beta)
        squared_mean = np.sum((root @ self._factor) ** 2, axis=-1)
        return beta / 2 * (2 * t.sum(axis=-1) - squared_mean)  # E[a²] = 2

    def _moments(self, xi: ArrayLike, powers: list[float], beta: float) -> list[Array]:
        value = float(self.learning_coefficient.value)
        require_positive("beta", beta)
        if beta > MAX_BETA:
            raise ValueError(f"beta must be at most {MAX_BETA} here, not {beta}.")
        if not min(powers) > -value:
            raise ValueError(f"the moment diverges unless power > -λ = {-value:.4g}.")
        z = np.sqrt(beta) * np.asarray(xi, dtype=float)
        if z.shape[-1:] != self.weights.shape or not np.all(np.abs(z) < MAX_FIELD):
            raise ValueError(
                f"xi needs {len(self.weights)} values along its last axis, one for "
                f"each node, all finite and with |ξ|√β below {MAX_FIELD}."
            )
        mass, *logs = _log_integrals(value, *np.add(value, powers))(z)
        with np.errstate(divide="ignore"):  # a density may underflow in its tail
            shares = softmax(np.log(self.weights) + mass, axis=-1)
        return [shares * np.exp(log - mass) / beta**p for log, p in zip(logs, powers)]


def _equal_mass_nodes(free: Array, power: Array, nodes: int) -> Array:
    """Return points evenly spread in u^power along the free coordinates, else at 0.

    In one dimension the shifted Sobol points are the midpoint rule.
    """
    if not free.any():
        return np.zeros((1, len(free)))
    v = qmc.Sobol(free.sum(), scramble=False).random(nodes) + 0.5 / nodes
    u = np.zeros((nodes, len(free)))
    u[:, free] = v[np.argsort(v[:, 0])] ** (1 / power)
    return u


def _log_ratio(model: Adapter, data: Any, w: Array, true: Array) -> Array:
    """Return f(x, w) = log p(x) - log q(x | w), where p is the model at ``true``."""
    data = np.asarray(data)
    return model.log_likelihood(data, true) - model.log_likelihood(data, w)


def _lift(u: Array, k: Array, monomial: Array) -> Array:
    """Raise the small coordinates of u to a common floor at which u^k = monomial."""
    logs = np.log(np.maximum(u, 1e-300))
    floor = np.zeros((len(u), 1))
    for _ in k:  # Newton's method on a convex function with len(k) linear pieces
        excess = np.maximum(logs, floor) @ k - np.log(monomial)
        floor -= (excess / ((logs <= floor) @ k))[:, None]
    return np.where(k > 0, np.maximum(u, np.exp(floor)), u)


@lru_cache(maxsize=32)
def _log_integrals(*shapes: float) -> CubicSpline:
    """Return log ∫ t^(shape - 1) exp(-t - z√t) dt for each shape, as a spline in z."""
    z, shape = KNOTS[:, None], np.reshape(shapes, (-1, 1, 1))
    # The trapezoid rule in τ, where log √t = log(mode) + width · sinh τ.
    mode = (np.sqrt(z**2 + 16 * shape) - z) / 4
    width = 1 / np.sqrt(1 + 2 * shape + 2 * mode**2)
    tau, step = np.linspace(-16, 4, 401, retstep=True)
    y = np.log(mode) + width * np.sinh(tau)
    integrand = 2 * shape * y - np.exp(2 * y) - z * np.exp(y)
    logs = logsumexp(integrand + np.log(2 * step * width * np.cosh(tau)), axis=-1)
    return CubicSpline(KNOTS, logs, axis=1)
