"""The distribution that generates the data."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fkslt import _limits
from fkslt._checks import warn
from fkslt._pickling import Rebuilds, public
from fkslt.fisher._models.adapter import Adapter
from fkslt.fisher._models.laws import Law, sample_each
from fkslt.fisher._models.rule import SIZES, Integrand, Rule, accurate_rule, mean
from fkslt.fisher._models.spaces import Space

_TRIAL_DRAWS = 64  # at which a subclass's density is compared with its laws


@public
@dataclass(frozen=True, eq=False)
class Truth(Rebuilds):
    r"""Two classes, on any sample space, and how common each is.

    .. math:: p(x) = \alpha\, p(x \mid +1) + (1 - \alpha)\, p(x \mid -1)

    Parameters
    ----------
    positive, negative : law
        The class laws, both continuous or both discrete. Each is a SciPy law, which
        may be multivariate, or any object with ``rvs(size, random_state)`` and
        ``logpdf(x)`` or ``logpmf(x)``. Its draws may be numbers, arrays, lists or
        strings, and its log density may take one draw or many.
    alpha : float
        :math:`\alpha = P(y = +1)`, strictly between 0 and 1.

    Notes
    -----
    Integrals are by quadrature on the line, and are exact sums over counts or over
    up to 65,536 sequences. They refuse a discrete law whose tail is as heavy as
    ``zipf(2)``, and may refuse a steep pole away from zero, as in ``beta(0.3, 0.3)``.
    Elsewhere they are by Monte Carlo, or for vectors quasi-Monte Carlo, from a fixed
    seed. The result is then good to 1%, or comes with a warning that gives its error.

    Examples
    --------
    >>> from scipy import stats
    >>> truth = Truth(stats.norm(-1, 1), stats.Normal(mu=1, sigma=1), alpha=0.5)
    >>> print(f"{truth.expect(lambda x: x**2):.6f}")
    2.000000
    >>> x, y = truth.sample(100, rng=0)
    >>> truth.discriminant([-1, 0]).round(3)
    array([0.762, 0.   ])
    >>> plane = Truth(*map(stats.multivariate_normal, [[1, 0], [0, 2]]))
    >>> plane.sample(100, rng=0)[0].shape, plane.expect(lambda x: x).round(1)
    ((100, 2), array([0.5, 1. ]))
    """

    positive: Any
    negative: Any
    alpha: float = 0.5

    _rebuilt = "_classes", "_marginal", "_space", "_class_spaces"

    def __post_init__(self) -> None:
        if not 0 < self.alpha < 1:
            raise ValueError(f"alpha must lie strictly in (0, 1), not {self.alpha}")
        _ = self._marginal  # refuses unfit laws now, rather than on first use

    @cached_property
    def _classes(self) -> dict[int, Law]:
        return {1: Law([self.positive], [1]), -1: Law([self.negative], [1])}

    @cached_property
    def _marginal(self) -> Law:
        return Law(list(self._classes.values()), [self.alpha, 1 - self.alpha])

    @cached_property
    def _space(self) -> Space:
        return Space(self._marginal)

    @cached_property
    def _class_spaces(self) -> dict[int, Space]:
        return {label: Space(law) for label, law in self._classes.items()}

    @property
    def support(self) -> np.ndarray:
        """Points that stand for the support, sorted if they lie on the line.

        They are its atoms, or a far-flung grid, or failing both a large sample.
        """
        return self._space.support

    def sample(
        self, size: int | tuple[int, ...], *, rng: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw points x and labels y = ±1, each an array of shape ``size``.

        A draw that is an array adds its own axes to x. Strings, and sequences of
        several lengths, are the entries of an array of objects.
        """
        count = math.prod(np.atleast_1d(size).tolist())
        require_room(self, "the size of the sample", count, "draw it in batches")
        rng = np.random.default_rng(rng)
        negative = rng.random(size) >= self.alpha
        x = sample_each(list(self._classes.values()), negative.ravel(), rng)
        return x.reshape(negative.shape + x.shape[1:]), 1 - 2 * negative

    def log_density(self, x: ArrayLike, y: ArrayLike | None = None) -> np.ndarray:
        r""":math:`\log p(x)`, or :math:`\log p(x, y)` if labels ±1 are given."""
        if y is None:
            return self._marginal.log_density(x)
        if not np.isin(y, (-1, 1)).all():
            raise ValueError("the labels of a Truth are +1 and -1")
        return np.where(
            np.equal(y, 1),
            np.log(self.alpha) + self._classes[1].log_density(x),
            np.log1p(-self.alpha) + self._classes[-1].log_density(x),
        )

    def log_odds(self, x: ArrayLike) -> np.ndarray:
        r""":math:`\log P(+1 \mid x) - \log P(-1 \mid x)`, accurate in the tails."""
        with np.errstate(invalid="ignore"):
            odds = self.log_density(x, 1) - self.log_density(x, -1)
        if np.isnan(odds).any():
            on_a_pole = np.isposinf(self.log_density(x)).any()
            where = "on a pole of both classes" if on_a_pole else "outside the support"
            raise ValueError(f"P(y | x) is undefined at an x {where}")
        return odds

    def discriminant(self, x: ArrayLike) -> np.ndarray:
        r""":math:`g^*(x) = P(+1 \mid x) - P(-1 \mid x)`."""
        return np.tanh(self.log_odds(x) / 2)

    def quadrature(self, f: Integrand | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Nodes x and probabilities with which ``weights @ f(x)`` is the mean of f.

        On the line the rule is refined until it integrates ``f``, by default the
        discriminant. Use it to minimise a population loss, where ``expect`` would be
        called often. A Monte Carlo rule is the same for every f, and shows no error.
        """
        if f is None:
            found = self._space.rule(self.discriminant)
        else:
            found = self._space.rule(f, SIZES[1], scan=True)
        return found.x.copy(), found.weights.copy()

    def expect(self, f: Integrand) -> Any:
        r""":math:`\mathbb{E}[f(x)]`, to :math:`10^{-6}` of :math:`\mathbb{E}|f(x)|`.

        ``f`` maps n points to an array whose first axis has length n. An integral
        that diverges, or misses that accuracy, raises ``ValueError``. Where the class
        describes Monte Carlo, the accuracy is 1% instead.

        A quadrature is checked against a scan of 50,000 points, which finds any
        feature of f that is wider than about :math:`2 \cdot 10^{-4}` of the law's
        spread. If f is zero at all of them it looks 64 times closer, and then warns.
        """
        found, size = _expect(lambda size: rule(self, f, size, scan=True), f)
        _warn_if_unseen(self, size)
        return found[()]

    def expect_joint(self, f: Callable[[np.ndarray, np.ndarray], Any]) -> Any:
        r""":math:`\mathbb{E}[f(x, y)]`, like ``expect``; y is an array of ±1."""
        total = np.zeros(())
        for label, share in ((1, self.alpha), (-1, 1 - self.alpha)):
            term = partial(_with_label, f, label)
            rule_of = partial(self._class_spaces[label].rule, term, scan=True)
            total = total + share * _expect(rule_of, term)
        _warn_if_unseen(self, total[1])
        return total[0][()]


def _with_label(f: Callable[..., Any], label: int, x: np.ndarray) -> Any:
    return f(x, np.full(len(x), label))


def _expect(rule_of: Callable[[int], Rule], f: Integrand) -> np.ndarray:
    """E[f], stacked on E|f|."""
    values, weights = accurate_rule(rule_of, f, mean, what="the expectation")
    return np.stack([mean(values, weights), mean(np.abs(values), weights)])


def _warn_if_unseen(truth: Truth, size: np.ndarray) -> None:
    if not size.any() and not truth._space.every_atom:
        warn(
            "the integrand is zero at every point that was tried; if it is not zero "
            "everywhere, its mass is too narrow or too rare to find",
        )


def rule(truth: Truth, f: Integrand, size: int = SIZES[0], **options: Any) -> Rule:
    """``truth.quadrature``, with its error; or a subclass's own, which has none."""
    if type(truth).quadrature is not Truth.quadrature:
        return Rule(*truth.quadrature(f))
    return truth._space.rule(f, size, **options)


def require_room(truth: Truth, what: str, count: float, cure: str) -> None:
    """Refuse more draws than the limit allows, counting each number in them."""
    _limits.require_at_most(
        what, count, int(_limits.NUMBERS / truth._marginal.width), cure
    )


def check_pair(model: Adapter, truth: Truth) -> None:
    """Refuse a truth that is not one, or that would set masses against densities."""
    if not isinstance(truth, Truth):
        raise ValueError(
            "truth must be a fisher.Truth: two class laws, and their shares"
        )
    x, y = Truth.sample(truth, _TRIAL_DRAWS, rng=0)
    if type(truth).quadrature is Truth.quadrature and not all(
        np.allclose(truth.log_density(*point), Truth.log_density(truth, *point))
        for point in [(x,), (x, y)]
    ):
        raise ValueError(
            f"{type(truth).__name__} overrides log_density, but its integrals still "
            "follow its class laws; pass the laws that you mean to fisher.Truth"
        )
    if model.discrete not in (None, truth._marginal.discrete):
        raise ValueError(
            "one of the model and the truth is discrete and the other continuous, so "
            "no divergence joins them; give both the same kind of law"
        )
