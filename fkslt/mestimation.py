"""Asymptotics of M-estimators: Tsuda et al., Sections 4.1 and 4.2."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

__all__ = ["MEstimate", "Sample", "sandwich", "solve"]


def sandwich(slope: ArrayLike, variance: ArrayLike) -> np.ndarray:
    r"""The sandwich covariance of an M-estimator, equation (4.9).

    .. math:: \Sigma = \Gamma^{-1} \Lambda \Gamma^{-\top}

    Parameters
    ----------
    slope : (k, k) array_like
        :math:`\Gamma`, the derivative of the estimating function, (4.6).
    variance : (k, k) array_like
        :math:`\Lambda`, the covariance of the estimating function, (4.7).

    Raises
    ------
    ValueError
        If :math:`\Gamma` is singular, whatever the units of its rows and columns.

    Examples
    --------
    >>> sandwich([[-2.0]], [[3.0]])
    array([[0.75]])
    """
    gamma = np.atleast_2d(np.asarray(slope, dtype=float))
    middle = np.atleast_2d(np.asarray(variance, dtype=float))
    if gamma.shape != middle.shape or gamma.shape != (len(gamma), len(gamma)):
        raise ValueError(
            "slope and variance must be square matrices of one size, "
            f"not {gamma.shape} and {middle.shape}"
        )
    if not (np.isfinite(gamma).all() and np.isfinite(middle).all()):
        raise ValueError("slope or variance contains NaN or infinity")
    rows = np.abs(gamma).max(axis=1, keepdims=True).clip(min=1e-300)
    balanced = gamma / rows
    columns = np.abs(balanced).max(axis=0).clip(min=1e-300)
    balanced = balanced / columns
    singular_values = np.linalg.svd(balanced, compute_uv=False)
    if singular_values[-1] <= 1e-9 * singular_values[0]:
        raise ValueError(
            "the parameter is not identified: the slope of the estimating function "
            "is singular. Remove the redundant parameters, or see Part II of the book."
        )
    inverse = np.linalg.inv(balanced) / columns[:, None] / rows.T
    covariance = inverse @ middle @ inverse.T
    return (covariance + covariance.T) / 2


@dataclass(frozen=True, eq=False)
class Sample:
    r"""One independent sample's term :math:`\sum_i \psi(z_i, \eta)` in equation (4.2).

    Parameters
    ----------
    function : callable
        ``function(*data, eta)`` gives :math:`\psi`, differentiable in ``eta``, with a
        row for each point and a column for each of the k parameters.
    data : array, tuple of arrays, or callable
        The points, or a population's expectation operator such as ``truth.expect``.
    weights : (n,) array_like, optional
        Probabilities that make the points the nodes of a population.
    size : float, optional
        How many draws the term sums: by default all the data, or one of a population.

    Examples
    --------
    >>> coin = Sample(lambda y, eta: y - eta, np.array([0, 1]), weights=[0.8, 0.2])
    >>> solve([coin], [0.5]).covariance.round(6)
    array([[0.16]])
    """

    function: Callable[..., Any]
    data: Any
    _: KW_ONLY
    weights: ArrayLike | None = None
    size: float | None = None


@dataclass(frozen=True, eq=False)
class MEstimate:
    r"""What ``solve`` returns.

    Attributes
    ----------
    eta : (k,) ndarray
        The root: an estimate from data, and :math:`\eta^*` from a population.
    covariance : (k, k) ndarray
        :math:`\Sigma / n`, (4.9). Samples of sizes 1 and r give :math:`\Sigma` itself.
    slope, variance : (k, k) ndarray
        :math:`n \Gamma` and :math:`n \Lambda`, (4.6) and (4.7).
    """

    eta: np.ndarray
    covariance: np.ndarray
    slope: np.ndarray = field(repr=False)
    variance: np.ndarray = field(repr=False)
    _population: bool = field(repr=False)
    _size: float = field(repr=False)  # of the smallest sample

    def excess_risk(self, risk: Callable[[np.ndarray], float] | ArrayLike) -> float:
        r"""The leading term of :math:`\mathbb{E} R(\hat\eta) - R(\eta^*)`, (4.10).

        .. math:: \frac1{2n} \operatorname{tr} \{ \nabla^2 R(\eta^*)\, \Sigma \}

        ``risk`` is the function R, which must be least at :math:`\eta^*`, or its
        Hessian. The Fisher information as the Hessian gives (4.11).

        Examples
        --------
        >>> fit = solve([Sample(lambda y, eta: y - eta, np.array([1, 2, 6]))], [0])
        >>> print(f"{fit.excess_risk(lambda eta: (eta[0] - 3) ** 2):.4f}")
        1.5556
        """
        if not callable(risk):
            hessian = np.atleast_2d(np.asarray(risk, dtype=float))
            if hessian.shape != self.slope.shape or not np.isfinite(hessian).all():
                raise ValueError(f"the Hessian must be finite and {self.slope.shape}")
            return float(np.trace(hessian @ self.covariance)) / 2
        # The trace is the sum of the second derivatives along the principal axes.
        units = np.sqrt(self.covariance.diagonal().clip(min=1e-300))
        values, vectors = np.linalg.eigh(self.covariance / units / units[:, None])
        axes = (vectors * np.sqrt(values.clip(min=0))).T * units
        h = max(self._size, 1) ** 0.5 / 512  # small against the spread from one point
        points = self.eta + h * np.multiply.outer([1, -1, 2, -2], axes)
        rise = np.apply_along_axis(risk, -1, points) - risk(self.eta)
        if not np.isfinite(rise).all():
            raise ValueError("the risk is not finite near eta; pass its Hessian")
        if self._population and rise.min() < -1e-6 * np.abs(rise).max():
            warnings.warn(
                "the risk is not least at eta, so (4.10) omits a term from the bias",
                stacklevel=2,
            )
        return float(16 * rise[:2].sum() - rise[2:].sum()) / (24 * h**2)


def solve(samples: Sequence[Sample], start: ArrayLike) -> MEstimate:
    r"""Solve the estimating equation (4.2), and find its sandwich covariance (4.9).

    .. math:: \sum_{i=1}^n \psi(z_i, \eta) + \sum_{j=1}^{n_u} \psi_u(x_j, \eta) = 0

    There is a sum for each of ``samples``. The search is Newton's, from ``start``,
    with numerical derivatives.

    Raises
    ------
    ValueError
        If the search does not converge, or the parameter is not identified.

    Examples
    --------
    >>> waits = Sample(lambda x, eta: 1 - eta * x, np.array([0.1, 0.2, 1.2]))
    >>> fit = solve([waits], [1])
    >>> fit.eta.round(3), fit.covariance.round(3)
    (array([2.]), array([[1.316]]))
    """
    eta = np.atleast_1d(np.asarray(start, dtype=float))
    if eta.ndim != 1 or eta.size == 0 or not np.isfinite(eta).all():
        raise ValueError("start must be one vector of finite numbers")
    samples = [samples] if isinstance(samples, Sample) else samples
    terms = [term for term in map(_Term, samples) if term.size > 0]
    if not terms:
        raise ValueError("there are no data: every sample is empty")
    with np.errstate(all="ignore"):
        eta, slope, converged = _newton(terms, eta)
        again = _slope(terms, eta, _steps(terms, eta) / 2)
    variance = np.sum([term.variance(eta) for term in terms], axis=0)
    try:
        covariance = sandwich(again, variance)
        # A slope that is singular but for the error of differencing is singular.
        doubt = np.abs(np.linalg.inv(again)) @ np.abs(again - slope)
        identified = not converged or np.abs(np.linalg.eigvals(doubt)).max() < 0.05
    except ValueError:
        identified = False
    faults = [
        "the search did not converge: there may be no root, so try another start."
    ] * (not converged) + [
        "the parameter is not identified: the slope of the estimating function is "
        "singular. Remove the redundant parameters, or see Part II of the book."
    ] * (not identified)
    if faults:
        raise ValueError(" Where it stopped, ".join(faults))
    population = all(callable(s.data) or s.weights is not None for s in samples)
    return MEstimate(
        eta, covariance, again, variance, population, min(t.size for t in terms)
    )


class _Term:
    """A checked sample, which takes means of expressions in its function."""

    def __init__(self, sample: Sample) -> None:
        self.function, self.expect, size = sample.function, sample.data, 1
        if not callable(sample.data):
            data = sample.data if isinstance(sample.data, tuple) else (sample.data,)
            n = len(data[0])
            p = np.ones(n) if sample.weights is None else np.asarray(sample.weights)
            if p.shape != (n,) or any(len(column) != n for column in data):
                raise ValueError("a sample's data and weights have unequal lengths")
            if sample.weights is None:
                size, p = n, p / max(n, 1)
            elif not ((p >= 0).all() and abs(p.sum() - 1) < 1e-5):
                raise ValueError("weights must be probabilities that sum to 1")
            self.expect = lambda f: np.tensordot(p, f(*data), axes=1)
        elif sample.weights is not None:
            raise ValueError("an expectation operator takes no weights")
        self.size = size if sample.size is None else sample.size
        if not 0 <= self.size < np.inf:
            raise ValueError(f"size must be finite and at least 0, not {self.size}")

    def values(self, data: tuple, eta: np.ndarray) -> np.ndarray:
        psi, shape = np.asarray(self.function(*data, eta)), (len(data[0]), len(eta))
        if (psi.shape if psi.ndim != 1 else (len(psi), 1)) != shape:
            raise ValueError(
                "the function must return a row for each point and an equation for "
                f"each parameter to be identified: shape {shape}, not {psi.shape}"
            )
        return psi.reshape(shape).astype(float)

    def mean(self, expression: Callable, *etas: np.ndarray) -> np.ndarray:
        """The mean of expression(psi at the first eta, psi at the second, ...)."""
        mean = self.expect(lambda *z: expression(*map(partial(self.values, z), etas)))
        if not np.isfinite(mean).all():
            raise ValueError(
                "the estimating function is NaN or infinite; check the data and start"
            )
        return np.asarray(mean)

    def variance(self, eta: np.ndarray) -> np.ndarray:
        centre = self.mean(np.positive, eta)
        return self.size * self.mean(
            lambda psi: (psi - centre)[:, None] * (psi - centre)[..., None], eta
        )


def _total(terms: list[_Term], expression: Callable, *etas: np.ndarray) -> Any:
    """A sum over all the samples; NaN outside the domain of the function."""
    try:
        return sum(term.size * term.mean(expression, *etas) for term in terms)
    except ValueError:
        return np.full(len(etas[0]), np.nan)


def _steps(terms: list[_Term], eta: np.ndarray) -> np.ndarray:
    """A step in each parameter over which psi is nearly linear, yet clearly moves."""

    def curved(up: Any, psi: Any, down: Any) -> Any:
        return 1e5 * (up - 3 * psi + 2 * down) ** 2 - (up - down) ** 2 - 1e-10 * psi**2

    def moved(up: Any, psi: Any, down: Any) -> Any:
        return (up - down) ** 2 - 1e-10 * psi**2

    steps = 2.0 ** (np.log2(1 + np.abs(eta)).round() - 10)
    for j, axis in enumerate(np.eye(len(eta))):
        shrunk = False
        for _ in range(20):
            # Uneven, or an odd function would look straight at its centre.
            points = eta + 2 * steps[j] * axis, eta, eta - steps[j] * axis
            if not (_total(terms, curved, *points) <= 0).all():
                steps[j], shrunk = steps[j] / 8, True
            elif shrunk or (_total(terms, moved, *points) > 0).any():
                break
            else:
                steps[j] *= 8
    return steps


def _slope(terms: list[_Term], eta: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The derivative of the sum of psi, by five-point differences."""

    def stencil(up: Any, down: Any, far_up: Any, far_down: Any) -> Any:
        return (8 * (up - down) - (far_up - far_down)) / 12

    points = [eta + np.outer([1, -1, 2, -2], h) for h in np.diag(steps)]
    return np.column_stack([_total(terms, stencil, *p) for p in points]) / steps


def _newton(terms: list[_Term], eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    """The last point, the slope just before it, and whether it is a root."""
    for _ in range(60):
        size = sum(term.size * np.sqrt(term.mean(np.square, eta)) for term in terms)
        value, steps = _total(terms, np.positive, eta), _steps(terms, eta)
        slope = _slope(terms, eta, steps)
        if not np.isfinite(slope).all():
            break
        rows = np.abs(slope * steps).max(axis=1).clip(min=1e-300)
        inverse = np.linalg.pinv(slope * steps / rows[:, None], 1e-13) / rows
        move = -inverse @ value
        if (np.abs(value) <= 1e-8 * size + 1e-15 * np.abs(slope) @ np.abs(eta)).all():
            return eta + steps * move, slope, True
        for fraction in 0.5 ** np.arange(40):  # halve until less is left to do
            trial = eta + fraction * steps * move
            left = inverse @ _total(terms, np.positive, trial)
            if left @ left < move @ move:
                break
        else:
            break
        eta = trial
    return eta, slope, False
