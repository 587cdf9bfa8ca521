"""The one place that asks a user's model what it has, and checks what it returns."""

from functools import cached_property
from typing import Any

import numpy as np

from fkslt import _limits
from fkslt._inheritance import as_defined, defined_by, is_shipped
from fkslt._numerics import blocks
from fkslt.singular._models.counts import Counts, as_counts
from fkslt.singular._models.protocol import Array
from fkslt.singular._models.subclasses import changed_densities, inherited_prior

# Stands in for log 0 in matrix products, where 0 * inf would be NaN.
IMPOSSIBLE = -1e100
ZERO = IMPOSSIBLE * 1e-10  # a log density below this stands for log 0, at any β
MASS_TOLERANCE = 1e-6  # on the total of truth_nodes' weights, which may be float32
FIXED_DRAWS = 4096  # from the prior: they reach 3.5 standard deviations
FAR_OUT = 100  # in log density, below every one of those
SURELY_SMALL, FEW = 10**6, 8  # past the first n, a data set of the second is sized up
POLE = (
    "If the prior has a pole there, its draws underflow onto it: take the log or the "
    "logit as the parameter"
)


class Adapter:
    """A user's model, with a default for every optional member.

    Each public function makes one, and passes it down. Results hold ``original``.
    ``data`` are observations on which a subclass may be compared with its parent.
    Unless it is ``strict``, a log density of NaN or +inf counts as impossible.
    """

    def __init__(
        self, model: Any, data: Counts | None = None, strict: bool = True
    ) -> None:
        self.original, self.data, self.strict = model, data, strict
        self.is_shipped = is_shipped(model)
        self.set_aside: dict[str, list[str]] = {}  # members, and what has outdated them
        self._numbers_in_a_row: int | None = None  # of the truth's data; 0 for Counts

    def __reduce__(self) -> tuple[Any, ...]:
        return Adapter, (self.original,)

    @cached_property
    def lenient(self) -> "Adapter":
        """The same model for a search, which may try values that make no sense."""
        twin = Adapter(self.original, self.data, strict=False)
        twin.set_aside = self.set_aside
        return twin

    def has(self, name: str) -> bool:
        """Say whether the model has the member, and that still describes it."""
        if getattr(self.original, name, None) is None:
            return False
        if name not in self.set_aside and not self.is_shipped:
            self.set_aside[name] = changed_densities(self.original, name, self.data)
        return not self.set_aside.get(name)

    def reject(self, name: str, source: str, evidence: str) -> None:
        """Set aside an inherited member that disagrees, or refuse a model's own."""
        model, owner = self.original, defined_by(self.original, name)
        if owner is model or (
            owner is type(model) and as_defined(model, name) is model
        ):
            raise ValueError(
                f"{name} disagrees with {source}: {evidence}. Mend it, or leave it out"
            )
        self.set_aside[name] = [source]

    def require(self, purpose: str, *names: str) -> None:
        """Refuse a model that lacks what ``purpose`` needs."""
        if missing := [name for name in names if not self.has(name)]:
            raise ValueError(
                f"{purpose} needs the model to have {' and '.join(missing)}: "
                f"see singular.BayesianModel{self.why_set_aside(*missing)}"
            )

    def why_set_aside(self, *names: str) -> str:
        """Return a sentence to end a refusal, if overriding cost one of ``names``."""
        causes = {
            c for n in names if not self.has(n) for c in self.set_aside.get(n, ())
        }
        if not causes:
            return ""
        return (
            f". {type(self.original).__name__} changes {' and '.join(sorted(causes))}, "
            "so what it inherits no longer describes it: define its own"
        )

    # The prior.

    def log_prior(self, points: Array) -> Array:
        """Return log φ(w) for each row of parameters, up to a constant."""
        logs = _shaped(
            self.original.log_prior(points),
            points.shape[:1],
            "log_prior must return one number for each row of w",
        )
        if (valid := logs < np.inf).all():
            return logs
        if self.strict:
            raise ValueError(
                f"log_prior is {logs[~valid][0]} at w = {points[~valid][0]}, but must "
                f"be finite, or -inf off the support. {POLE}"
            )
        return np.where(valid, logs, -np.inf)

    def sample_prior(self, size: int, rng: np.random.Generator) -> Array:
        """Draw from the prior, or from the parent's if only ``log_prior`` is new."""
        w = np.asarray(self.original.sample_prior(size, rng), float)
        if w.ndim != 2 or len(w) != size:
            raise ValueError(
                f"sample_prior must return shape (size, parameters), not {w.shape}"
            )
        return w

    @cached_property
    def start(self) -> "Adapter":
        """The model whose ``log_prior`` is the density that ``sample_prior`` draws."""
        parent = inherited_prior(self.original)
        return self if parent is None else Adapter(parent, strict=self.strict)

    @cached_property
    def fixed_draws(self) -> Array:
        """Draws by ``sample_prior`` that are the same in every run."""
        return self.sample_prior(FIXED_DRAWS, np.random.default_rng(0))

    @property
    def parameters(self) -> int:
        """The number of parameters."""
        return self.fixed_draws.shape[1]

    def far_out(self, points: Array) -> Array:
        """Mark where only a stray proposal goes, and a sound formula may overflow."""
        if not self.has("sample_prior"):
            return np.zeros(len(points), bool)
        return self.log_prior(points) < self.log_prior(self.fixed_draws).min() - FAR_OUT

    @cached_property
    def bounds(self) -> Array:
        """The model's box, with a row (low, high) for each parameter."""
        self.require("quadrature", "bounds")
        box = np.atleast_2d(np.asarray(self.original.bounds, float))
        if (
            box.shape[1:] != (2,)
            or not np.isfinite(box).all()
            or (np.diff(box) <= 0).any()
        ):
            raise ValueError(
                "bounds must be a finite pair (low, high) for each parameter; "
                "if the prior is unbounded, leave them out or use method='tempering'"
            )
        if len(box) != self.parameters:
            raise ValueError(
                f"bounds has {len(box)} pairs (low, high), but sample_prior draws "
                f"{self.parameters} parameters: give one pair for each"
            )
        return box

    # The likelihood.

    @np.errstate(all="ignore")  # what is not finite is judged here
    def log_likelihood(self, values: Array, points: Array) -> Array:
        """Return the checked table of log-likelihoods, (points, observations)."""
        table = _shaped(
            self.original.log_likelihood(values, points),
            (len(points), len(values)),
            "log_likelihood must be pointwise, with a row for each w: do not sum it, "
            "and put the observations along the first axis of the data",
        )
        if np.isfinite(table).all():
            return table
        faulty = self.strict & ~(table < np.inf)
        if faulty.any() and (faulty := faulty & ~self.far_out(points)[:, None]).any():
            row, column = np.argwhere(faulty)[0]
            cure = "mend it, or make log_prior -inf there"
            if table[row, column] == np.inf:
                cure = (
                    "the observation lies on a pole of the density. If it was "
                    "rounded, use the probability of its interval instead"
                )
            raise ValueError(
                f"log_likelihood is {table[row, column]} for observation {column} "
                f"({values[column]}) at w = {points[row]}: {cure}"
            )
        return np.where(np.isfinite(table), table, IMPOSSIBLE)

    @np.errstate(over="ignore")  # a vague prior's draws may have a likelihood of 0
    def total_log_likelihood(
        self, values: Array, counts: Array, points: Array
    ) -> Array:
        """Sum the table against counts, or columns of them: shape (points, ...)."""
        if counts.size == len(values) and self.sums_at_once(counts):
            total = np.asarray(
                self.original.total_log_likelihood(values, points), float
            )
            if np.isfinite(total).all():  # otherwise the table will show what is wrong
                return total.reshape(-1, *counts.shape[1:])
        total = np.empty((len(points), *counts.shape[1:]))
        for rows in blocks(len(points), len(values)):
            total[rows] = self.log_likelihood(values, points[rows]) @ counts
        return total

    def sums_at_once(self, counts: Array) -> bool:
        """Say whether the model's own ``total_log_likelihood`` applies."""
        return self.has("total_log_likelihood") and bool((counts == 1).all())

    @np.errstate(all="ignore")  # callers look in far corners
    def log_posterior(
        self, values: Array, counts: Array, beta: float, w: Array
    ) -> Array:
        """Return log φ + β Σ log q, with a column for each column of counts."""
        log_prior = self.log_prior(w)
        logs = np.full((len(w), counts.shape[1]), -np.inf)
        if (inside := np.flatnonzero(log_prior > -np.inf)).size:
            total = self.total_log_likelihood(values, counts, w[inside])
            logs[inside] = beta * total + log_prior[inside, None]
        return logs

    def interpolation_degree(self, n: int) -> tuple[int, ...]:
        """Return a degree for each coordinate of an observation, or none."""
        known = self.has("interpolation_degree")
        return self.original.interpolation_degree(n) if known else ()

    # The posterior.

    @property
    def method(self) -> str | None:
        """The method that the model prefers. Tempering suits any subclass too."""
        method = getattr(self.original, "method", None)
        return method if method == "tempering" or self.has("method") else None

    def sample_posterior(
        self,
        datasets: list[Counts],
        beta: float,
        chains: int,
        draws: int,
        rng: np.random.Generator,
    ) -> Array:
        """Run the special sampler, for shape (data sets, chains, draws, parameters)."""
        if any((data.counts != 1).any() for data in datasets):
            raise ValueError(
                "a special sampler takes no Counts: use method='tempering'"
            )
        arrays = [data.values for data in datasets]
        return _shaped(
            self.original.sample_posterior(arrays, beta, chains, draws, rng),
            (len(datasets), chains, draws, self.parameters),
            "sample_posterior must return shape (data sets, chains, draws, parameters)",
        )

    # The truth.

    def sample_truth(self, n: int, rng: np.random.Generator) -> Counts:
        """Draw a data set of n observations, unless it would not fit in memory."""
        if n > SURELY_SMALL and self._numbers_in_a_row is None:
            fixed = np.random.default_rng(0)
            few = as_counts(drawn := self.original.sample_truth(FEW, fixed))
            if few.n == n:  # it replays stored data sets, and this was the next
                return few
            self._numbers_in_a_row = 0 if drawn is few else few.values[0].size
        numbers = int(n) * (self._numbers_in_a_row or 0)
        cure = "lower n, or have sample_truth return Counts"
        _limits.require_at_most("the data's size", numbers, _limits.NUMBERS, cure)
        data = as_counts(self.original.sample_truth(n, rng))
        if data.n != n:
            raise ValueError(
                f"sample_truth was asked for {n} observations, not {data.n}"
            )
        return data

    def log_truth(self, values: Array) -> Array:
        """Return log p(x) for observations that the truth can give."""
        logs = np.asarray(self.original.log_truth(values))
        if logs.shape != values.shape[:1] or not np.isfinite(logs).all():
            raise ValueError(
                "log_truth must give one finite number for each of truth_nodes, and "
                "for each draw of sample_truth"
            )
        return logs

    def truth_nodes(self) -> tuple[Array, Array]:
        """Return observations, and weights that integrate against the truth."""
        nodes, weights = map(np.asarray, self.original.truth_nodes())
        if (
            weights.shape != nodes.shape[:1]
            or not abs(weights.sum() - 1) < MASS_TOLERANCE
        ):
            raise ValueError(
                "truth_nodes must give one weight a node, and a total of 1"
            )
        possible = weights != 0  # elsewhere log p may be -inf, and 0 * inf is NaN
        return nodes[possible], weights[possible] / weights.sum()

    def kl_divergence(self, w: Array) -> Array:
        """Return K(w) = ∫ p log(p / q) for each row, in closed form or on the nodes."""
        if self.has("kl_divergence"):
            rule = "kl_divergence must return one number for each row of w"
            return _shaped(self.original.kl_divergence(w), w.shape[:1], rule)
        self.require("K(w)", "truth_nodes", "log_truth")
        x, weights = self.truth_nodes()
        mean = self.total_log_likelihood(x, weights, w)
        mean[mean < -np.sqrt(-IMPOSSIBLE)] = -np.inf  # even at a node of tiny weight
        return weights @ self.log_truth(x) - mean


def _shaped(result: Any, shape: tuple[int, ...], rule: str) -> Array:
    """Return what a member gave as floats, unless its shape breaks the rule."""
    if (array := np.asarray(result, float)).shape != shape:
        raise ValueError(f"{rule}. It gave shape {array.shape}, and not {shape}")
    return array
