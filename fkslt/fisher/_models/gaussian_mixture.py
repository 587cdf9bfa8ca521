"""The Gaussian mixture with every parameter free, fitted by the EM algorithm."""

import warnings
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError, cholesky, inv
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn import exceptions, mixture

from fkslt._checks import require_integer, warn
from fkslt._numerics import LOG_ROOT_2PI
from fkslt._pickling import public
from fkslt._progress import shows_progress
from fkslt.fisher._models import blocks
from fkslt.fisher._models.adapter import adapt
from fkslt.fisher._models.foreign_mixture import mixture_parameters
from fkslt.fisher._models.inputs import as_points
from fkslt.fisher._models.likelihood import climb
from fkslt.fisher._solvers.em import fixed_point

_FLOOR = 1e-6  # the least variance that a fit may have, as a share of the data's
_LEAST_WEIGHT = 1e-12  # survives the subtraction that gives the last weight
_TINY = 1e-300  # changes no sum but one of zeros
_FAR = 1e5  # a squared distance, in variances, whose expansion keeps eleven digits
_LARGEST_LOG = 700  # its exponential is finite, so that a weight of 0 can multiply it
_ROUND_OFF = 1e-15  # a few units in the last place


@public
@dataclass(frozen=True)
class GaussianMixture:
    r"""A mixture of :math:`k` Gaussians with free weights, means and covariances.

    .. math::

        q(x \mid \theta) = \sum_{j=1}^k \pi_j N(x \mid \mu_j, C_j), \qquad
        \partial_{\pi_j} \log q = \frac{\tau_j}{\pi_j} - \frac{\tau_k}{\pi_k},

    .. math::

        \nabla_{\mu_j} \log q = \tau_j z_j, \qquad
        \nabla_{C_j} \log q = \frac{\tau_j}{2} (z_j z_j^\top - C_j^{-1})

    Here :math:`\tau_j` is the probability that x came from component j, and
    :math:`z_j = C_j^{-1}(x - \mu_j)`. Theta lists all the weights but the last, then
    each mean, then the diagonal or the lower triangle (by rows) of each covariance.

    Parameters
    ----------
    components : int
        The number k of Gaussians.
    dimension : int
        The number of columns of x.
    covariance : {"diag", "full"}
        Whether the columns may be correlated within a component.
    starts : int
        From how many k-means partitions ``fit`` sets out.
    tolerance : float
        ``fit`` stops when an EM step gains less than this in mean log density.

    Examples
    --------
    >>> GaussianMixture(1).score([2.0], [0, 1])  # N(0, 1): its mean, its variance
    array([[2. , 1.5]])
    >>> GaussianMixture(2, dimension=2).blocks()["means"]
    array([1, 2, 3, 4])
    """

    components: int
    _: KW_ONLY
    dimension: int = 1
    covariance: str = "diag"
    starts: int = 3
    tolerance: float = 1e-12

    takes = "rows"
    _discrete = False

    def __post_init__(self) -> None:
        for name in ("components", "dimension", "starts"):
            require_integer(name, getattr(self, name))
        if self.covariance not in ("diag", "full"):
            raise ValueError(f"covariance is 'diag' or 'full', not {self.covariance!r}")

    @classmethod
    def from_sklearn(cls, fitted: Any) -> tuple["GaussianMixture", np.ndarray]:
        """The model and theta with the density of a fitted scikit-learn mixture.

        Tied covariances become full and spherical ones diagonal, each with its score.
        The mixture's attributes may have been set by hand. One that scikit-learn scores
        by another formula, as it does a ``BayesianGaussianMixture``, is refused.
        Components keep their order, unless the last weight is under 1e-6: theta holds
        that weight only as 1 minus the others, so they are then sorted by weight.
        """
        weights, means, spread = mixture_parameters(fitted)
        k, p = means.shape
        model = cls(k, dimension=p, covariance="diag" if spread.ndim == 2 else "full")
        return model, model._pack(weights, means, spread)

    def blocks(self) -> dict[str, np.ndarray]:
        """The indices in theta of the "weights", "means" and "variances"."""
        return blocks.positions(self._sizes)

    def log_density(self, x: Any, theta: ArrayLike) -> np.ndarray:
        r""":math:`\log q(x \mid \theta)`; NaN if theta is not a parameter."""
        return _e_step(self._columns(x), *self._unpack(theta))[0]

    def score(self, x: Any, theta: ArrayLike) -> np.ndarray:
        r"""The (n, d) scores :math:`s_\theta(x)`."""
        x, (weights, means, spread) = self._columns(x), self._unpack(theta)
        _, ratio = _e_step(x, weights, means, spread)
        row, column = self._entries
        copies = 2 - (row == column)[:, None]  # of each entry in C
        of_means, of_spread = [], []
        for tau, mean, root in zip(weights[:, None] * ratio, means, _roots(spread)):
            z = x - mean[:, None]
            if root.ndim == 1:
                precision = root[:, None] ** 2
                z *= precision
                excess = z * z - precision
            else:
                precision = root.T @ root
                z = precision @ z
                excess = (z[row] * z[column] - precision[row, column, None]) * copies
            of_means.append(tau * z)
            of_spread.append(tau / 2 * excess)
        return np.vstack([ratio[:-1] - ratio[-1], *of_means, *of_spread]).T

    def initial(self, x: Any, rng: Any = None) -> np.ndarray:
        """The same as ``fit``, without its flag."""
        return self.fit(x, rng)[0]

    @shows_progress
    def fit(self, x: Any, rng: Any = None) -> tuple[np.ndarray, bool]:
        """A local maximum of the likelihood, and whether the search converged.

        Components are sorted by the first coordinate of their means. There is no global
        maximum, since one can shrink onto a point: a variance stops at 1e-6 of the
        data's, with a warning.
        """
        x, k = as_rows(x, self.dimension), self.components
        if len(x) < max(k, 2):
            raise ValueError(f"{len(x)} sample(s) are too few for {k} Gaussian(s)")
        centre, unit = centre_and_unit(x)
        x = (x - centre) / unit
        rough = mixture.GaussianMixture(
            k,
            covariance_type=self.covariance,
            n_init=self.starts,
            random_state=np.random.default_rng(rng).integers(2**32),
        )
        with warnings.catch_warnings():  # it is only a start
            warnings.simplefilter("ignore", exceptions.ConvergenceWarning)
            _, start = GaussianMixture.from_sklearn(rough.fit(x))
        step = partial(self._em_step, self._columns(x))
        theta, _, converged = fixed_point(step, start, self.tolerance)
        if not converged:  # EM creeps where components overlap
            top, converged = climb(adapt(self), x, np.full(len(x), 1 / len(x)), theta)
            theta = top if converged else theta

        weights, means, spread = self._unpack(theta)
        variances = spread if spread.ndim == 2 else np.linalg.eigvalsh(spread)
        if variances.min() < 1.01 * _FLOOR:
            warn(
                "a component has collapsed to the least variance allowed, so the mean "
                "score is not zero; use fewer components, or drop constant columns",
            )
        theta = self._from_moments(weights, means, spread)
        return in_units(self, theta, centre, unit), converged

    def _em_step(self, x: np.ndarray, theta: np.ndarray) -> tuple[np.ndarray, float]:
        """The next theta, and the mean log density at this one."""
        weights, means, spread = self._unpack(theta)
        log_q, ratio = _e_step(x, weights, means, spread)
        if not np.isfinite(log_q).all():
            return theta, -np.inf
        ratio += _TINY  # a component that owns no point restarts from all of them
        weights = (weights * ratio.mean(axis=1)).clip(min=_LEAST_WEIGHT)
        for j, share in enumerate(ratio / ratio.sum(axis=1, keepdims=True)):
            means[j] = x @ share
            z = x - means[j, :, None]
            if spread.ndim == 2:
                spread[j] = (z**2 @ share).clip(min=_FLOOR)
            else:
                values, vectors = np.linalg.eigh((z * share) @ z.T)
                spread[j] = (vectors * values.clip(min=_FLOOR)) @ vectors.T
        return self._pack(weights, means, spread), log_q.mean()

    # Formulas that the rest of the package looks for.

    def _pooling(self, theta: np.ndarray) -> Callable[..., np.ndarray] | None:
        """A fast way for ``Bags`` to sum scores; None if it would lose digits."""
        weights, means, variances = self._unpack(theta)
        centre = weights @ means
        means -= centre
        if variances.ndim > 2 or weights.min() <= 0:
            return None
        if not (means**2 < _FAR * variances).all():
            return None
        # log πN(x) is linear in 1, x and x², so one product gives every τ.
        level = np.log(weights) - (means**2 / variances + np.log(variances)).sum(1) / 2
        slopes = np.column_stack([level, means / variances, -0.5 / variances])

        def sums(points: Any, starts: np.ndarray) -> np.ndarray:
            """Of the scores over runs of points, from the sums of τ, τx and τx²."""
            x = as_rows(points, self.dimension) - centre
            powers = np.column_stack([np.ones(len(x)), x, x * x])
            tau = softmax(slopes @ powers.T, axis=0)
            runs = map(slice, starts, [*starts[1:], None])
            moments = np.array([tau[:, run] @ powers[run] for run in runs])
            count, linear, square = np.split(moments, [1, 1 + self.dimension], axis=2)
            first = linear - count * means  # Σ τ (x − μ)
            second = square - (linear + first) * means  # Σ τ (x − μ)²
            ratio = count[..., 0] / weights
            parts = [
                ratio[:, :-1] - ratio[:, -1:],
                first / variances,
                (second / variances - count) / (2 * variances),
            ]
            return np.hstack([part.reshape(len(starts), -1) for part in parts])

        return sums

    def _linear(self, theta: np.ndarray) -> np.ndarray:
        """The (d, p) matrix T with s(x) @ T = (x − mean) / sd, by the model's moments.

        It follows from x − mean = Σ τ (x − μ) + Σ τ (μ − mean), where x − μ = C z.
        """
        weights, means, spread = self._unpack(theta)
        offsets = means - weights @ means
        variance = weights @ (_diagonals(spread) + offsets**2)
        matrices = map(np.diag, spread) if spread.ndim == 2 else spread
        rest = np.zeros((self._sizes["variances"], self.dimension))
        of_weights = (weights[:, None] * offsets)[:-1]
        return np.vstack([of_weights, *matrices, rest]) / np.sqrt(variance)

    def _negligible(self, theta: np.ndarray, size: np.ndarray) -> np.ndarray:
        """Which sizes of scores are below those of components that do not overlap."""
        weights, means, spread = self._unpack(theta)
        root, (row, column) = _roots(spread), self._entries
        unit = root if root.ndim == 2 else np.linalg.norm(root, axis=1)
        of_weights, of_means, of_spread = blocks.split(size, self._sizes)
        least = np.sqrt(weights)[:, None] * unit
        flat = of_means.reshape(means.shape) <= least
        idle = of_spread.reshape(len(means), -1) <= least[:, row] * unit[:, column]
        # Where a component has met no spread, its variance is a floor, not a fit.
        idle |= flat[:, row] | flat[:, column]
        return np.concatenate([of_weights < 1, flat, idle], axis=None)

    def _from_moments(
        self, weights: np.ndarray, means: np.ndarray, spread: np.ndarray
    ) -> np.ndarray:
        """The theta of components with these moments, in the order of ``fit``."""
        order = np.argsort(means[:, 0])
        return self._pack(weights[order], means[order], spread[order])

    # The layout of theta.

    @property
    def _entries(self) -> tuple[np.ndarray, ...]:
        """The row and column of each free entry of a covariance."""
        free = np.diag_indices if self.covariance == "diag" else np.tril_indices
        return free(self.dimension)

    @property
    def _sizes(self) -> dict[str, int]:
        k, entries = self.components, len(self._entries[0])
        return {"weights": k - 1, "means": k * self.dimension, "variances": k * entries}

    def _pack(self, weights: Any, means: Any, spread: Any) -> np.ndarray:
        entries = spread if spread.ndim == 2 else spread[:, *self._entries]
        return np.concatenate([weights[:-1] / weights.sum(), means, entries], axis=None)

    def _unpack(self, theta: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The weights, the means, and the (k, p) variances or (k, p, p) covariances."""
        k, p = self.components, self.dimension
        free, means, entries = blocks.split(theta, self._sizes)
        spread = entries = entries.reshape(k, -1)
        if self.covariance == "full":
            spread, (row, column) = np.empty((k, p, p)), self._entries
            spread[:, row, column] = spread[:, column, row] = entries
        return np.append(free, 1 - free.sum()), means.reshape(k, p), spread

    def _columns(self, x: Any) -> np.ndarray:
        return np.ascontiguousarray(as_rows(x, self.dimension).T)


@np.errstate(all="ignore")
def _e_step(
    x: np.ndarray, weights: np.ndarray, means: np.ndarray, spread: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The log density of each column of x, and the (k, n) ratios τ / π."""
    roots, squares = _roots(spread), []
    for mean, root in zip(means, roots):
        z = x - mean[:, None]  # before any product, so that an offset cancels
        if root.ndim == 1:
            squares.append(root**2 @ np.square(z, out=z))
        else:
            squares.append(np.square(root @ z).sum(axis=0))
    levels = (np.log(_diagonals(roots)) - LOG_ROOT_2PI).sum(axis=1, keepdims=True)
    logs = levels - np.array(squares) / 2
    top = np.max(logs + np.log(weights)[:, None], axis=0)
    ratio = np.exp(np.minimum(logs - top, _LARGEST_LOG))
    total = weights @ ratio
    return top + np.log(total), ratio / total


@np.errstate(all="ignore")
def _roots(spread: np.ndarray) -> np.ndarray:
    """For each covariance, an R with R'R = C⁻¹; NaN unless they are all positive."""
    try:
        return spread**-0.5 if spread.ndim == 2 else inv(cholesky(spread))
    except LinAlgError:
        return spread * np.nan


def _diagonals(spread: np.ndarray) -> np.ndarray:
    return spread if spread.ndim == 2 else spread.diagonal(axis1=1, axis2=2)


def as_rows(x: Any, dimension: int | None = None) -> np.ndarray:
    """The (n, p) table that a Gaussian mixture reads."""
    x = as_points(x, nested=True)
    if not isinstance(x, np.ndarray) or x.ndim > 2:
        raise ValueError(
            "a Gaussian mixture needs a table of numbers, with rows of one length; for "
            "sequences, use a model such as HiddenMarkov, and for sets of points, wrap "
            "the mixture in Bags"
        )
    x = x.reshape(len(x), -1)
    if dimension not in (None, p := x.shape[1]):
        raise ValueError(
            f"x has {p} column(s) but the mixture has dimension {dimension}; build it "
            f"with dimension={p}, or give each point, in a bag or not, as a full row"
        )
    return x


def constant_columns(x: np.ndarray) -> np.ndarray:
    """Which columns hold one value, but for round-off or its copy in float32."""
    low, high = x.min(axis=0), x.max(axis=0)
    with np.errstate(over="ignore"):
        copied = (low.astype(np.float32) == high) | (high.astype(np.float32) == low)
    copied &= ((x == low) | (x == high)).all(axis=0)
    return copied | (high - low <= _ROUND_OFF * np.abs(high))


def centre_and_unit(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and spread. A constant's unit is far above its round-off."""
    constant = constant_columns(x)
    centre = np.where(constant, x[0], x.mean(axis=0))
    return centre, np.where(constant, np.maximum(1, np.abs(centre)), x.std(axis=0))


def in_units(
    model: GaussianMixture, theta: np.ndarray, centre: np.ndarray, unit: np.ndarray
) -> np.ndarray:
    """From the theta of (x − centre) / unit to that of x."""
    weights, means, spread = model._unpack(theta)
    spread = spread * (unit**2 if spread.ndim == 2 else np.outer(unit, unit))
    return model._pack(weights, centre + unit * means, spread)
