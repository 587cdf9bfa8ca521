"""Checks that a model's members agree, as the docs of ``BayesianModel`` ask.

Each is a comparison to round-off, or a test whose chance of a false alarm is far below
one in a million. They use fixed seeds, and leave the caller's generator alone.
"""

from contextlib import suppress

import numpy as np

from fkslt.singular._models.adapter import POLE, ZERO, Adapter
from fkslt.singular._models.counts import Counts, as_counts
from fkslt.singular._models.protocol import Array
from fkslt.singular._models.subclasses import likely_points, trial_points

TOO_FAR = 7  # standard errors: a normal mean or a sign test strays so far once in 10¹⁰
DECISIVE = 25  # a likelihood ratio exceeds exp of this with a chance under 10⁻¹⁰
PRECISION = 1e-5  # relative: a model may compute in single precision
NODE_ERROR = 0.05  # relative, in K from nodes or a formula: either may be approximate
TABLE, SUBSET = 2**16, 16  # log-likelihoods that are computed, and rows that are moved
TRUTH_SAMPLE = 10_000  # enough to see a change of a tenth of a standard deviation
CANDIDATES = 16  # parameters at which the truth's members are compared
IN_THE_ROWS = "Put covariates and lags in the rows, and centre or scale them beforehand"


def check_prior(model: Adapter) -> None:
    """Refuse a ``sample_prior`` that does not draw from the density ``log_prior``."""
    if model.is_shipped:
        return
    start, w = model.start, model.fixed_draws
    if (outside := start.log_prior(w) == -np.inf).any():
        raise ValueError(
            f"sample_prior drew w = {w[outside][0]}, where log_prior is -inf: mend "
            f"one of them. {POLE}"
        )
    if _dimension(w) < model.parameters:
        raise ValueError(
            "the draws of sample_prior span too few dimensions to have the density "
            "log_prior: leave out each parameter that the others fix, such as the "
            "last weight of a simplex"
        )
    if _drift(start.lenient, w) > TOO_FAR:
        raise ValueError(
            "sample_prior does not draw from log_prior: Metropolis moves under the "
            "density shift the draws. Check each scale (deviation or variance, rate or "
            "scale), and make log_prior -inf wherever sample_prior never draws"
        )
    with np.errstate(all="ignore"):
        far = trial_points(model, farthest=100)
        unreached = far[start.lenient.log_prior(far) == -np.inf]
        if start is not model and (model.lenient.log_prior(unreached) > -np.inf).any():
            raise ValueError(
                "log_prior has mass where the inherited sample_prior never draws: "
                f"give {type(model.original).__name__} its own sample_prior"
            )


def _dimension(w: Array) -> int:
    """Return the dimension that draws span, whatever their units and their tails."""
    steps = np.diff(w, axis=0)
    steps /= np.quantile(np.abs(steps), 0.99, axis=0) + np.finfo(float).tiny
    steps /= np.maximum(np.abs(steps).max(axis=1, keepdims=True), 1)
    return int(np.linalg.matrix_rank(steps, rtol=PRECISION / 10))


@np.errstate(all="ignore")
def _drift(model: Adapter, start: Array) -> float:
    """Move draws by Metropolis' rule, and return the largest z of some sign tests.

    If the draws have the right law, each and the end of its path are exchangeable. So
    any function of w is as likely to rise as to fall.
    """
    rng, (size, d) = np.random.default_rng(1), start.shape
    other = model.sample_prior(size, rng)
    w, logs = start.copy(), model.log_prior(start)
    for _ in range(min(6 + 2 * d, 50)):
        # One coordinate moves by a difference of draws, so whole numbers stay whole.
        new, axis = w.copy(), rng.integers(d, size=size)
        first, second = other[rng.integers(size, size=(2, size)), axis]
        new[np.arange(size), axis] += first - second
        proposed = model.log_prior(new)
        rows = np.flatnonzero(proposed - logs > -rng.standard_exponential(size))
        w[rows], logs[rows] = new[rows], proposed[rows]
    centre = np.median(other, axis=0)
    rises = (
        logs - model.log_prior(start),
        w - start,
        abs(w - centre) - abs(start - centre),
    )
    signs = np.sign(np.column_stack(rises))
    return np.max(np.abs(signs.sum(axis=0)) / np.sqrt(1 + np.abs(signs).sum(axis=0)))


def check_likelihood(model: Adapter, values: Array) -> None:
    """Refuse log-likelihoods that depend on other rows, or that miss their own sum."""
    if model.is_shipped:
        return
    rng = np.random.default_rng(0)
    w = rng.permutation(likely_points(model.start))[: 2 + TABLE // len(values)]
    try:
        table = model.lenient.log_likelihood(values, w)
    except ValueError as error:
        error.add_note(f"log_likelihood must take any number of rows. {IN_THE_ROWS}")
        raise
    allowed = PRECISION * (1 + np.abs(table).max(axis=1, where=table > ZERO, initial=0))
    rows = rng.permutation(len(values))[: min(1 + len(values) // 2, SUBSET)]
    gaps = np.inf
    with suppress(IndexError, ValueError):  # as from covariates that are held elsewhere
        gaps = np.abs(model.lenient.log_likelihood(values[rows], w) - table[:, rows]).T
    if np.any(gaps > allowed):
        raise ValueError(
            "log_likelihood must give each observation a value that does not depend on "
            f"the other rows, or on their number or order. {IN_THE_ROWS}"
        )
    if model.has("total_log_likelihood"):
        ones, sums = np.ones(len(values)), table.sum(axis=1)
        total = model.lenient.total_log_likelihood(values, ones, w)
        if (wrong := np.abs(total - sums) > allowed * len(values) ** 0.5).any():
            evidence = (
                f"it is {total[wrong][0]:.6g} where the sum is {sums[wrong][0]:.6g}"
            )
            model.reject("total_log_likelihood", "log_likelihood", evidence)


def check_truth(model: Adapter, draws: Counts, w: Array) -> None:
    """Refuse a truth whose density, nodes or K(w) disagree with its draws.

    The comparison is made at the parameters w, which must not depend on the draws. Only
    means are compared, since nodes may be exact for nothing more.
    """
    if model.is_shipped:
        return

    def moments(values: Array, mass: Array) -> tuple[Array, Array]:
        """Return the mean and the variance of log(p/q) at each w, and then of log p."""
        log_p = model.log_truth(values)
        f = np.minimum(log_p - model.lenient.log_likelihood(values, w), -ZERO)
        terms = np.vstack([f, log_p])
        mean = terms @ mass
        return mean, (terms - mean[:, None]) ** 2 @ abs(mass)

    seen, size = draws.counts > 0, draws.n
    mean, variance = moments(draws.values[seen], draws.counts[seen] / size)

    # Under the truth Π q/p has a mean of at most 1, so Markov's inequality bounds it.
    better = -mean > np.maximum(DECISIVE / size, TOO_FAR * np.sqrt(variance / size))
    if better[:-1].any():
        raise ValueError(
            f"sample_truth does not draw from log_truth: w = {w[better.argmax()]} "
            "predicts its draws better. Check the constant of each density, or give "
            f"{type(model.original).__name__} its own log_truth"
            + model.why_set_aside("truth_nodes")
        )

    def compare(name: str, claimed: Array, spread: Array) -> None:
        """Hold claimed values of K(w), then of E[log p], against their sample means."""
        # A sample may miss a rare, large term, so its variance may be far too low.
        se = np.sqrt(np.maximum(variance, spread) / size)
        slack = np.append(NODE_ERROR * np.abs(mean[:-1]), 0) + PRECISION
        wrong = np.abs(claimed - mean) > TOO_FAR * se + slack
        wrong[:-1] &= mean[:-1] < 1  # far from the truth, no mass depends on K
        if wrong.any() and size >= 100:
            k = wrong.argmax()
            evidence = (
                f"a mean is {claimed[k]:.4g}, but {mean[k]:.4g} on {size:.0f} draws"
            )
            model.reject(name, "sample_truth", evidence)

    if model.has("truth_nodes"):
        compare("truth_nodes", *moments(*model.truth_nodes()))
    if model.has("kl_divergence") and (claimed := model.kl_divergence(w)).min() >= 0:
        claimed = np.append(claimed, mean[-1])  # it makes no claim about log p
        compare("kl_divergence", claimed, 2 * claimed)  # near the truth, Var f = 2K


def check_divergence(model: Adapter) -> None:
    """Try all that K(w) may come from, for a call that draws no data sets."""
    needed = "log_likelihood", "log_prior", "sample_truth", "log_truth"
    if model.is_shipped or not all(map(model.has, needed)):
        return
    draws = as_counts(
        model.original.sample_truth(TRUTH_SAMPLE, np.random.default_rng(1))
    )
    values, w = draws.values[:256], likely_points(model.start)
    check_likelihood(model, values)
    fits = model.lenient.total_log_likelihood(values, draws.counts[:256], w)
    # The best quarter lie near the truth. A choice among so few adds no false alarms.
    ranks = np.linspace(0, len(w) / 4, CANDIDATES).astype(int)
    check_truth(model, draws, w[np.argsort(-fits)[ranks]])
