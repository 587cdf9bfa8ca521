"""The excess risk of the two-step estimator, measured. No theory is imported here."""

from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import expit, log_expit, xlogy

from fkslt import _limits
from fkslt._checks import require_integer, require_non_negative, warn
from fkslt._numerics import blocks
from fkslt._pickling import public
from fkslt.fisher._fitting.batch import fit_two_step_batch
from fkslt.fisher._models.adapter import Adapter, adapt
from fkslt.fisher._models.inputs import as_points
from fkslt.fisher._models.protocol import MarginalModel
from fkslt.fisher._models.rule import Rule
from fkslt.fisher._models.score_range import SLACK, extreme_scores
from fkslt.fisher._models.truth import Truth, check_pair, require_room, rule
from fkslt.fisher._solvers.losses import LOSSES, get_loss, require_risk
from fkslt.montecarlo import Estimate, replicate

_BATCH_POINTS = 2**18  # drawn at once: a few megabytes
_BATCH_SETS = 256  # at most, so that a small n still leaves work to share out
_NEGLIGIBLE_WEIGHT = 1e-18  # such a node adds less than round-off to a risk
_ACCURACY = 1e-6  # of the truth's integrals: a risk below minus this is negative
_MOSTLY_VALID = 0.99  # with fewer, the mean of the valid fits may mislead
# A fit rules out a label where it gives it less than _RULED_OUT, zero but for
# round-off. Its risk is infinite if such labels have more than _CAN_HAPPEN in all.
_RULED_OUT, _CAN_HAPPEN = 1e-12, 1e-9
_LEAST_PROBABILITY = 1e-17  # under round-off, and keeps the logarithm finite
_CUTS = 8  # of each panel: a fit on unbounded scores may vary where the truth does not
_BLOCK = 2**20  # scores held at once, for a block of fits at every node
_BEATEN = 1.0  # a gain in log likelihood that no tolerance of a search would leave
_DOMINANT, _MANY = 0.25, 100  # one risk that is this share of so many is no χ² variable


@public
@dataclass(frozen=True, eq=False)
class SimulatedRisk:
    """What ``simulate_risk`` returns.

    Attributes
    ----------
    scaled_risk_given_valid : Estimate
        The mean of n R over the fits that converged and are valid; NaN, with a
        warning, if there are not two of them. Where R is integrated by Monte Carlo,
        the standard error includes that of the integral.
    invalid_fraction : float
        The share of fits that are not a probability on the whole support, or that
        rule out something which can happen, so that R is undefined or infinite. The
        squared-error risk needs no probability, so for it every finite fit is valid.
    unconverged_fraction : float
        The share that did not converge. Those with separable labels are invalid too.
    scaled_risks : (replications,) ndarray
        n R of each replication; NaN where ``valid`` is false.
    valid : (replications,) ndarray of bool
        Which replications converged to a valid fit.
    theta, w, b : ndarray
        The estimates, one row for each replication. The components of a mixture may
        come in another order in each row; the risk does not depend on it.
    """

    scaled_risk_given_valid: Estimate
    invalid_fraction: float
    unconverged_fraction: float
    scaled_risks: np.ndarray = field(repr=False)
    valid: np.ndarray = field(repr=False)
    theta: np.ndarray = field(repr=False)
    w: np.ndarray = field(repr=False)
    b: np.ndarray = field(repr=False)


def simulate_risk(
    model: MarginalModel,
    truth: Truth,
    *,
    n: int,
    r: float,
    loss: str = "log",
    constrained: bool = False,
    replications: int = 2000,
    rng: Any = None,
    executor: Executor | None = None,
    risk: str = "kl",
) -> SimulatedRisk:
    r"""Draw data sets, fit each in two steps, and integrate its excess risk (4.1).

    .. math::

        R = \mathbb{E} \log \frac{p(x, y)}{q(x \mid \hat\theta)\, \hat Q(y \mid x)}

    It warns when over 1% of the fits are invalid or unconverged. Calls with the same
    ``n``, ``r``, ``replications`` and seed fit the same data, so they can be paired.

    The first step is the model's own, and is never shown the truth. If it stops at a
    local maximum, that fit stays in the mean. A warning counts the fits that are known
    to have done so, since another data set's estimate explains their data better.

    Parameters
    ----------
    model, truth
        The marginal model, and the source of the data.
    n : int
        The number of labeled points in each data set.
    r : float
        Each data set also has ``round(r * n)`` unlabeled points.
    loss : {"log", "squared", "exponential", "logistic"}
        After the last two, :math:`\hat Q` is the sigmoid of :math:`y g(x)`.
    constrained : bool
        Keep :math:`|g| \le 1` on ``truth.support``.
    replications : int
        The number of data sets.
    rng : int or numpy.random.Generator, optional
        The seed.
    executor : concurrent.futures.Executor, optional
        Where to run the batches. The result does not depend on it.
    risk : {"kl", "squared"}
        The second is :math:`R = \mathbb{E}(\hat g - g^*)^2`, which exists even if the
        scores are unbounded. Fitted log odds are first turned into a mean of y.

    Examples
    --------
    >>> from scipy import stats
    >>> from fkslt.fisher import FixedMixture
    >>> truth = Truth(stats.bernoulli(0.8), stats.bernoulli(0.2))
    >>> model = FixedMixture([truth.positive, truth.negative])
    >>> found = simulate_risk(model, truth, n=200, r=1, replications=400, rng=0)
    >>> risk = found.scaled_risk_given_valid
    >>> bool(abs(risk.value - 1.25) < 4 * risk.se), found.invalid_fraction
    (True, 0.0)
    """
    get_loss(loss, constrained)
    require_non_negative("r", r)
    require_integer("n", n, kind="a whole number of at least 1")
    require_integer("replications", replications, 2, kind="at least 2, and whole")
    require_risk(risk)
    marginal = adapt(model)
    check_pair(marginal, truth)
    cure = "the risk falls as 1/n, so simulate a smaller data set and rescale"
    require_room(truth, "n", n, cure)
    require_room(truth, "n(1 + r), the size of a data set,", n * (1 + r), cure)
    cure = "make several runs, and pool their estimates"
    _limits.require_at_most("replications", replications, _limits.REPLICATIONS, cure)

    experiment = _Experiment(
        marginal,
        truth,
        labeled=n,
        unlabeled=round(r * n),
        loss=loss,
        risk=risk,
        constrained=constrained,
        nodes=_nodes(truth, cuts=_CUTS if risk == "squared" else 1),
        support=truth.support,
    )
    numbers = n * (1 + r) * truth._marginal.width
    batch = int(np.clip(_BATCH_POINTS // numbers, 1, _BATCH_SETS))
    runs = replicate(experiment, replications, batch=batch, rng=rng, executor=executor)
    found = _summarise(runs, n)
    for message in _warnings(found, runs["local"].astype(bool), experiment):
        warn(message)
    return found


def _nodes(truth: Truth, cuts: int) -> Rule:
    """A rule for expectations under p(x), which depends on no fit."""
    nodes = rule(
        truth,
        lambda x: np.column_stack([truth.discriminant(x), truth.log_density(x) ** 2]),
        cuts=cuts,
    )
    kept = nodes.weights > _NEGLIGIBLE_WEIGHT
    return nodes if nodes.parts else Rule(nodes.x[kept], nodes.weights[kept])


def _summarise(runs: dict[str, np.ndarray], n: int) -> SimulatedRisk:
    risk, by_part = runs["risks"][:, 0], runs["risks"][:, 1:]
    if (risk < -_ACCURACY).any():
        raise ValueError(
            "a risk came out negative, so the model's density has mass above 1 on the "
            "truth's sample space; normalise log_density"
        )
    invalid, unconverged = ~np.isfinite(risk), ~runs["converged"].astype(bool)
    valid = ~(invalid | unconverged)
    risks = np.where(valid, n * risk, np.nan)
    estimate = Estimate(np.nan, np.nan)
    if valid.sum() > 1:
        estimate = Estimate.of(risks[valid])
        by_part = n * by_part[valid].mean(axis=0)
        if len(by_part):
            error = np.hypot(estimate.se, Estimate.of(by_part).se)
            estimate = Estimate(estimate.value, float(error))
    return SimulatedRisk(
        estimate,
        invalid_fraction=float(invalid.mean()),
        unconverged_fraction=float(unconverged.mean()),
        scaled_risks=risks,
        valid=valid,
        theta=runs["theta"],
        w=runs["w"],
        b=runs["b"],
    )


def _warnings(
    found: SimulatedRisk, local: np.ndarray, experiment: "_Experiment"
) -> Iterator[str]:
    """The reasons why the mean risk might mislead."""
    valid, risks = found.valid, found.scaled_risks
    squared = experiment.risk == "squared"
    if valid.mean() < (1 if squared else _MOSTLY_VALID):
        fault = "ran off to infinity" if squared else "are not valid probabilities"
        yield (
            f"{found.invalid_fraction:.1%} of the fits {fault} and "
            f"{found.unconverged_fraction:.1%} did not converge; the risk is the mean "
            f"of the other {valid.sum()}. {experiment.advice(found)}"
        )
    if (local & valid).any():
        yield (
            f"in at least {(local & valid).sum()} of {valid.sum()} fits the first step "
            "stopped at a local maximum of the likelihood. They stay in the mean, "
            "though no limit theorem describes them; give the model a better initial, "
            "or a fit with several starts."
        )
    elif squared and valid.sum() >= _MANY:
        share = np.nanmax(risks) / max(np.nansum(risks), np.finfo(float).tiny)
        if share > _DOMINANT:
            yield (
                f"one fit makes up {share:.0%} of the mean risk, so its standard error "
                "cannot be trusted, and at this n the mean may be infinite. Raise n, "
                "or look at the quantiles of scaled_risks."
            )


@dataclass(frozen=True)
class _Experiment:
    """Draw data sets, fit them, and measure the risk of each fit."""

    model: Adapter
    truth: Truth
    labeled: int
    unlabeled: int
    loss: str
    risk: str
    constrained: bool
    nodes: Rule
    support: np.ndarray

    def __call__(self, size: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        n = self.labeled
        x, y = self.truth.sample((size, n + self.unlabeled), rng=rng)
        fit = fit_two_step_batch(
            self.model,
            x[:, :n],
            y[:, :n],
            unlabeled=x[:, n:],
            loss=self.loss,
            constrained=self.constrained,
            support=self.support,
            rng=rng,
        )
        blocked = blocks(size, len(self.nodes.x) * fit.w.shape[1], _BLOCK)
        risks = np.vstack(
            [self._risks(fit.theta[i], fit.w[i], fit.b[i]) for i in blocked]
        )
        local = self._at_local_maximum(x, fit.theta)
        return {"risks": risks, "local": local, **vars(fit)}

    def advice(self, found: SimulatedRisk) -> str:
        """What to do about fits that are invalid or did not converge."""
        if self.risk == "squared" or LOSSES[self.loss].log_odds:
            return "Raise n."
        if found.invalid_fraction == 1 > found.unconverged_fraction:
            return (
                "If the scores are unbounded, no fit is a probability: pass "
                "risk='squared' and loss='squared' to measure the squared error."
            )
        return "Raise n." if self.constrained else "Raise n, or constrain."

    @np.errstate(all="ignore")
    def _risks(self, theta: np.ndarray, w: np.ndarray, b: np.ndarray) -> np.ndarray:
        """A row for each fit: its risk, then that by each part of a random rule."""

        def discriminant(s: np.ndarray) -> np.ndarray:
            return (w[:, None] @ s)[:, 0] + b[:, None]

        x, log_odds = self.nodes.x, LOSSES[self.loss].log_odds
        g = discriminant(self.model.batch_scores(x, theta))
        if self.risk == "squared":
            fitted = np.tanh(g / 2) if log_odds else g
            terms = (fitted - self.truth.discriminant(x)) ** 2
        else:
            log_q = self.model.batch_log_density(x, theta)
            log_ratio = (self.truth.log_density(x) - log_q).T
            terms = self.nodes.divergence_terms(log_ratio).T + self._label_terms(g)
            if not log_odds:
                extremes = discriminant(extreme_scores(self.model, self.support, theta))
                terms[np.abs(extremes).max(axis=1) > 1 + SLACK] = np.nan
        return terms @ np.column_stack([self.nodes.weights, *self.nodes.parts])

    def _label_terms(self, g: np.ndarray) -> np.ndarray:
        """The divergence from P(y | x) to Q(y | x), for each fit at each node."""
        true_log_odds = self.truth.log_odds(self.nodes.x)
        terms = np.zeros_like(g)
        for y in (1, -1):
            chance = expit(y * true_log_odds)
            if LOSSES[self.loss].log_odds:
                log_fitted = log_expit(y * g)
            else:
                fitted = np.abs(1 + y * g) / 2  # in a valid fit, negative by round-off
                log_fitted = np.log(fitted.clip(min=_LEAST_PROBABILITY))
                ruled_out = (fitted < _RULED_OUT) @ (self.nodes.weights * chance)
                terms[ruled_out > _CAN_HAPPEN] = np.inf
            terms += xlogy(chance, chance) - chance * log_fitted
        return terms

    def _at_local_maximum(self, x: np.ndarray, thetas: np.ndarray) -> np.ndarray:
        """Whether the batch's best theta fits each data set better than its own."""
        if self.model.concave:
            return np.zeros(len(x), dtype=bool)

        def height(points: Any, theta: np.ndarray) -> float:
            return self.model.log_density(points, theta).sum()

        first = as_points(x[0])
        with np.errstate(all="ignore"):
            best = thetas[
                np.argmax([np.fmax(height(first, t), -np.inf) for t in thetas])
            ]
            rows = zip(map(as_points, x), thetas)
            gains = [height(row, best) - height(row, own) for row, own in rows]
        return np.greater(gains, _BEATEN)
