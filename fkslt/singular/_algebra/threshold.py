"""The real log canonical threshold of a polynomial: exact, or refused."""

from collections import Counter
from collections.abc import Mapping
from fractions import Fraction
from math import inf, prod
from operator import mul
from typing import Any

import numpy as np

import fkslt
from fkslt._progress import shows_progress
from fkslt.singular._algebra.blowups import BlowUp, Substitution, leaves
from fkslt.singular._algebra.budget import budget
from fkslt.singular._algebra.ideals.search import ideal_bounds
from fkslt.singular._algebra.pairs import jacobian_rank, order_bounds
from fkslt.singular._algebra.plane import resolve_plane
from fkslt.singular._algebra.polyhedron import newton_pair
from fkslt.singular._algebra.problem import Problem, read
from fkslt.singular._invariants import LearningCoefficient

STEPS = 12_000_000  # five to twenty seconds' worth
# Curves tried for each largest power. A miss changes only the words of a refusal.
CURVES, LARGEST_POWERS = 100, (1, 2, 4, 16)
NEGATIVE = "K is negative at points arbitrarily near the origin, which no divergence is"


class UncertifiedThreshold(ValueError):
    """λ could not be certified, but ``lower`` ≤ λ ≤ ``upper`` is proved."""

    def __init__(self, message: str, lower: Fraction, upper: Fraction) -> None:
        super().__init__(message)
        self.lower, self.upper = lower, upper

    def __reduce__(self) -> tuple[Any, ...]:
        # Not by @public: Dask replaces the reducer in copyreg of every exception.
        path = "fkslt.singular.UncertifiedThreshold"
        return fkslt.restore, (path, str(self), self.lower, self.upper)


@shows_progress
def real_log_canonical_threshold(
    K: Any,
    prior: Any = 1,
    *,
    tree: BlowUp | Substitution | None = None,
    at: Mapping[Any, Any] | None = None,
) -> LearningCoefficient:
    r"""Return :math:`\lambda` and :math:`m` of a polynomial or an ideal, exactly.

    .. math:: \int_{K(w)<\varepsilon} |\varphi(w)|\,dw \sim
              c\,\varepsilon^\lambda \log^{m-1}(1/\varepsilon)

    over a small ball about one point (Watanabe, section 2). Zeros of ``K`` elsewhere
    are not examined.

    A list or matrix stands for the sum of the squares of its entries, and is the form
    to prefer. Its ideal is simplified by changes of coordinates and blow-ups until
    the bounds on the answer meet. The search has a fixed budget of steps, at most about
    twenty seconds' worth, so what it refuses does not depend on the machine's speed.

    A list or a lone ``K`` in one or two variables is blown up until only normal
    crossings remain. For a lone ``K`` in more, its Newton polyhedron is used if that is
    proved nondegenerate.

    Parameters
    ----------
    K : sympy.Expr, or a list, array or matrix of them
        Polynomials with rational coefficients, all zero at the point. A lone ``K``
        must be non-negative near it. In a list, a short decimal such as 0.3 is read as
        3/10. The limits are 128 variables, and degree 100 and 6,000 terms in each
        polynomial.
    prior : sympy.Expr
        A monomial :math:`\varphi`, taken in absolute value. With a list or with ``at``,
        any polynomial will do that is a monomial in the displacement from the point
        times a factor that is not zero there, such as ``t * (1 - t)``.
    tree : BlowUp or Substitution, optional
        Steps to take instead of the search, in the displacement from the point. The
        answer then comes from their charts alone, all of which must be certified;
        ``resolution_charts`` shows them.
    at : dict, optional
        The point, as a rational value for each symbol or name, or an array of values
        for a matrix of symbols. Symbols that are left out are 0.

    Raises
    ------
    UncertifiedThreshold
        If λ or m cannot be proved. Its ``lower`` and ``upper`` bound λ. The lower
        bound is at least half the rank of a list's Jacobian, or of a lone K's Hessian.
    ValueError
        If an argument is not as described.

    Examples
    --------
    >>> from sympy.abc import a, b, c, d, x, y, z
    >>> real_log_canonical_threshold([a * b + c * d, a * b**3 + c * d**3])
    LearningCoefficient(value=2/3, multiplicity=1)
    >>> real_log_canonical_threshold([a * b + c * d - 1], at={a: 1, b: 1})
    LearningCoefficient(value=1/2, multiplicity=1)
    >>> real_log_canonical_threshold((x**2 - y**3) ** 2)
    LearningCoefficient(value=5/12, multiplicity=1)
    >>> real_log_canonical_threshold(x**2 * y**2, prior=x**2)
    LearningCoefficient(value=1/2, multiplicity=1)
    >>> K = (x * y + z) ** 2 + x**2 * y**4
    >>> real_log_canonical_threshold(K, tree=Substitution({z: z - x * y}))
    LearningCoefficient(value=3/4, multiplicity=1)
    """
    problem = read(K, prior, at, local=tree is None)
    if problem.is_ideal and tree is None:
        return _of_ideal(problem)
    return _of_polynomial(problem, tree)


def _of_ideal(problem: Problem) -> LearningCoefficient:
    bounds = ideal_bounds(problem.polynomials, problem.prior.LM, STEPS)
    lower, upper = (pair.of_power(2) for pair in bounds)
    if lower == upper:
        return lower
    known = f"{lower.value} ≤ λ ≤ {upper.value} is proved"
    if lower.value == upper.value:
        known = f"λ = {lower.value} and m ≥ {upper.multiplicity} are proved"
    raise UncertifiedThreshold(
        f"λ and m cannot be certified: {known}, but the search ran out of moves or of "
        "its budget. Try coordinates in which the generators have fewer terms, or "
        "measure λ with effective_learning_coefficient",
        lower.value,
        upper.value,
    )


def _of_polynomial(problem: Problem, tree: Any) -> LearningCoefficient:
    """Resolve K in the plane, or else certify each chart by its Newton polyhedron."""
    K, h = problem.K, problem.prior.LM
    least, upper = order_bounds([K], h)
    cause = "the budget of steps ran out"
    with budget(STEPS if tree is None else inf):
        if tree is None and len(h) <= 2:
            pair, changes_sign = resolve_plane([K], h)
            if changes_sign or K[min(K, key=lambda e: (sum(e), e))] < 0:
                raise ValueError(NEGATIVE)
            return pair.of_power(1)
        charts = leaves(problem, tree)
        pairs = [u.pair for u in charts if u.pair]
        failed = [u for u in charts if not u.pair]
        if not failed:
            return min(pairs).of_power(1)
        if _seen_negative(K):
            raise ValueError(NEGATIVE)
        pairs += [newton_pair(u.K, u.measure.LM) for u in failed if u.measure.is_term]
        upper = min([newton_pair(K, h), *pairs])
        paths = [u.path for u in failed]
        cause = "K or the prior may be degenerate" + f" in the charts {paths}" * any(
            paths
        )
    # By Morse's lemma, K is at least a sum of as many squares as its Hessian's rank.
    lower = max(least.value, jacobian_rank([K.diff(w) for w in K.ring.gens]) / 2)
    raise UncertifiedThreshold(
        f"λ cannot be certified: if K is non-negative, then {lower} ≤ λ ≤ "
        f"{upper.value}, but this is only a bound, because {cause}. If K is a sum of "
        "squares, pass the list of what is squared, without tree=. Otherwise give a "
        "tree= with further Substitution or BlowUp steps, and inspect it with "
        "resolution_charts",
        lower,
        upper.value,
    )


def _seen_negative(K: Any) -> bool:
    """Look for a curve a·t^p along which K starts negative, to word the refusal."""
    rng, d = np.random.default_rng(0), K.ring.ngens
    for largest in LARGEST_POWERS * CURVES:
        p = rng.integers(1, largest + 1, d).tolist()
        a = rng.integers(-3, 4, d).tolist()
        terms = Counter[int]()
        for e, c in K.items():
            terms[sum(map(mul, p, e))] += c * prod(map(pow, a, e))
        if min(+terms, default=inf) > min(-terms, default=inf):
            return True
    return False
