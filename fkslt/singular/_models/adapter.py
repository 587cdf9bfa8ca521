"""The one place that asks a user's model what it has, and checks what it returns."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from fkslt import _limits
from fkslt._hooks import hook
from fkslt._numerics import blocks
from fkslt.singular._models.counts import Counts, as_counts
from fkslt.singular._models.protocol import Array

# Stands in for log 0 in matrix products, where 0 * inf would be NaN.
IMPOSSIBLE = -1e100
MASS_TOLERANCE = 1e-6  # on the total of truth_nodes' weights, which may be float32
PROBES = 4096  # points at which an inherited box is tried against a new prior
FIXED_DRAWS = 256  # one of them falls in any region that holds 2% of the prior
SURELY_SMALL, FEW = 10**6, 8  # past the first n, a data set of the second is sized up
NEGLIGIBLE_DROP = 20  # in log density: a factor of 2e-9

LIKELIHOOD, PRIOR = ("log_likelihood",), ("log_prior",)
TRUTH = ("sample_truth", "log_truth")

# What each optional member restates. Overriding any of that makes it stale.
SUMMARISES = {
    "total_log_likelihood": LIKELIHOOD,
    "interpolation_degree": LIKELIHOOD,
    "sample_posterior": LIKELIHOOD + PRIOR,
    "method": LIKELIHOOD + PRIOR,
    "collapsed": LIKELIHOOD + PRIOR + TRUTH,
    "charts": LIKELIHOOD + PRIOR + TRUTH,
    "_shipped_as": LIKELIHOOD + PRIOR + TRUTH,
    "kl_divergence": (*LIKELIHOOD, "log_truth", "truth_nodes"),
    # A new sample_truth alone may only record or replay: see truth.check_sample.
    "truth_nodes": ("log_truth",),
    "sample_truth": ("log_truth",),
}


class Adapter:
    """A user's model, with a default for every optional member.

    Each public function makes one, and passes it down. Results hold ``original``.
    """

    def __init__(self, model: Any) -> None:
        self.original = model
        self._members: dict[str, Any] = {}
        self._numbers_in_a_row: int | None = None  # of the truth's data; 0 for Counts

    def __reduce__(self) -> tuple[Any, ...]:
        return Adapter, (self.original,)

    def _member(self, name: str) -> Any:
        """Return the member, or None if it is missing or stale."""
        if name not in self._members:
            self._members[name] = _trusted(self.original, name, self._sources(name))
        return self._members[name]

    def _sources(self, name: str) -> tuple[str, ...]:
        """Return the members that ``name`` restates."""
        also = hook(self.original, "_also_summarises") or {}
        return SUMMARISES.get(name, ()) + also.get(name, ())

    def has(self, name: str) -> bool:
        """Say whether the model has the member, and it can be trusted."""
        return self._member(name) is not None

    def require(self, purpose: str, *names: str) -> None:
        """Refuse a model that lacks what ``purpose`` needs."""
        if missing := [name for name in names if not self.has(name)]:
            raise ValueError(
                f"{purpose} needs the model to have {' and '.join(missing)}: "
                f"see singular.BayesianModel{self.why_stale(*missing)}"
            )

    def why_stale(self, *names: str) -> str:
        """Return a sentence to end a refusal, if overriding cost one of ``names``."""
        causes = dict.fromkeys(
            source
            for name in names
            if hook(self.original, name) is not None
            for source in self._sources(name)
            if _trusted(self.original, name, (source,)) is None
        )
        if not causes:
            return ""
        return (
            f". {type(self.original).__name__} changes {' and '.join(causes)}, so what "
            "it inherits no longer describes it: define its own"
        )

    # The prior.

    def log_prior(self, points: Array) -> Array:
        """Return log φ(w) for each row of parameters."""
        result = np.asarray(self.original.log_prior(points), float)
        if result.shape != points.shape[:1] or not (result < np.inf).all():
            raise ValueError(
                "log_prior must return one number for each row of w, finite or -inf; "
                f"for {len(points)} rows it gave shape {result.shape}, NaN or +inf"
            )
        return result

    def sample_start(self, size: int, rng: np.random.Generator) -> Array:
        """Draw from the law at which annealing starts, by ``sample_prior``.

        That law is the prior, unless a subclass has overridden ``log_prior`` alone.
        """
        w = np.asarray(self.original.sample_prior(size, rng), float)
        if w.ndim != 2 or len(w) != size:
            raise ValueError(
                f"sample_prior must return shape (size, parameters), not {w.shape}"
            )
        return w

    @cached_property
    def fixed_draws(self) -> Array:
        """Draws by ``sample_start`` that are the same in every run."""
        return self.sample_start(FIXED_DRAWS, np.random.default_rng(0))

    def parameters(self) -> int:
        """Return the number of parameters."""
        return self.sample_start(2, np.random.default_rng(0)).shape[1]

    @cached_property
    def _start_density(self) -> Callable[[Array], Array] | None:
        return _inherited_prior(self.original)

    def log_start(self, points: Array) -> tuple[Array, Array]:
        """Return the log density of ``sample_start``, and what log φ adds to it.

        A sampler must anneal the second in, along with the likelihood.
        """
        log_prior, correction = self.log_prior(points), np.zeros(len(points))
        if self._start_density is None:
            return log_prior, correction
        log_start = np.asarray(self._start_density(points), float)
        reached = log_start > -np.inf
        if (log_prior[~reached] > -np.inf).any():
            raise ValueError(
                "log_prior has mass where the inherited sample_prior never draws: "
                f"give {type(self.original).__name__} its own sample_prior"
            )
        correction[reached] = log_prior[reached] - log_start[reached]
        return log_start, np.maximum(correction, IMPOSSIBLE)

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
        return box

    def has_box(self, most_parameters: int) -> bool:
        """Say whether there are bounds, in few parameters, that hold the prior."""
        if (
            not self.has("bounds")
            or np.size(self.original.bounds) > 2 * most_parameters
        ):
            return False
        if _trusted(self.original, "bounds", PRIOR) is not None:
            return True
        # The box was made for another prior, so look for the new one's mass outside.
        low, high = self.bounds.T
        rng = np.random.default_rng(0)
        offsets = rng.uniform(-1, 1, (PROBES, len(low)))
        offsets *= np.geomspace(0.1, 100, PROBES)[:, None]  # in half-widths of the box
        with np.errstate(all="ignore"):
            logs = self.original.log_prior((high + low + offsets * (high - low)) / 2)
        outside = np.abs(offsets).max(axis=1) > 1
        return not (logs[outside] > logs[~outside].max() - NEGLIGIBLE_DROP).any()

    # The likelihood.

    def log_likelihood(self, values: Array, points: Array) -> Array:
        """Return the checked table of log-likelihoods, (points, observations)."""
        table = np.asarray(self.original.log_likelihood(values, points), float)
        if table.shape != (len(points), len(values)):
            raise ValueError(
                "log_likelihood must be pointwise, of shape (parameter values, "
                f"observations) = {len(points), len(values)}, not {table.shape}: "
                "do not sum it, and put the observations along the first axis of "
                "the data"
            )
        if not np.isfinite(table).all():
            if not (table < np.inf).all():
                row, column = np.argwhere(~(table < np.inf))[0]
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
            table = np.maximum(table, IMPOSSIBLE)
        return table

    def total_log_likelihood(
        self, values: Array, counts: Array, points: Array
    ) -> Array:
        """Sum the table against counts, or rows of counts: shape (..., points)."""
        shape = (*counts.shape[:-1], len(points))
        shortcut = self._member("total_log_likelihood")
        if shortcut is not None and (counts == 1).all():
            total = np.asarray(shortcut(values, points), float)
            if (total < np.inf).all():  # otherwise the table will show what is wrong
                return np.broadcast_to(np.maximum(total, IMPOSSIBLE), shape)
        total = np.empty(shape[::-1])  # a row for each point, as the grid holds them
        for rows in blocks(len(points), len(values)):
            table = self.log_likelihood(values, points[rows])
            np.matmul(table, counts.T, out=total[rows])
        return total.T

    def interpolation_degree(self, n: int) -> tuple[int, ...]:
        """Return a degree for each coordinate of an observation, or none."""
        degree = self._member("interpolation_degree")
        return () if degree is None else degree(n)

    # The posterior.

    @property
    def method(self) -> str | None:
        """The method that the model prefers. Tempering suits any subclass too."""
        if hook(self.original, "method") == "tempering":
            return "tempering"
        return self._member("method")

    def sample_posterior(
        self,
        datasets: list[Counts],
        beta: float,
        chains: int,
        draws: int,
        rng: np.random.Generator,
    ) -> Array:
        """Run the special sampler, for shape (data sets, chains, draws, parameters)."""
        self.require("method='special'", "sample_posterior")
        if any((data.counts != 1).any() for data in datasets):
            raise ValueError(
                "a special sampler takes no Counts: use method='tempering'"
            )
        arrays = [data.values for data in datasets]
        w = np.asarray(self.original.sample_posterior(arrays, beta, chains, draws, rng))
        if w.shape[:-1] != (len(datasets), chains, draws):
            raise ValueError(
                "sample_posterior must return shape (data sets, chains, draws, "
                f"parameters), not {w.shape}"
            )
        return w

    def collapsed(self) -> "Adapter":
        """Return the same model in the fewest parameters that it offers."""
        return Adapter(self.original.collapsed()) if self.has("collapsed") else self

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
        """Return log p(x) for each observation."""
        return np.asarray(self.original.log_truth(values))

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
        """Return K(w) = ∫ p log(p / q), in closed form or else on the truth's nodes."""
        if self.has("kl_divergence"):
            return self.original.kl_divergence(w)
        self.require("K(w)", "truth_nodes", "log_truth")
        x, weights = self.truth_nodes()
        mean = self.total_log_likelihood(x, weights, w.reshape(-1, w.shape[-1]))
        mean[mean < -np.sqrt(-IMPOSSIBLE)] = -np.inf  # even at a node of tiny weight
        return (weights @ self.log_truth(x) - mean).reshape(w.shape[:-1])[()]

    @property
    def resamples_truth(self) -> bool:
        """Whether ``sample_truth`` is newer than the nodes or closed form of K(w)."""
        return any(
            self.has(name) and _trusted(self.original, name, TRUTH) is None
            for name in ("truth_nodes", "kl_divergence")
        )

    # The resolution.

    def charts(self) -> list[Any] | None:
        """Return the model's own charts, if it has any."""
        return list(self.original.charts()) if self.has("charts") else None

    @property
    def family(self) -> str | None:
        """The name of the shipped model whose formulas describe this one, if any."""
        return self._member("_shipped_as")


def _definitions(model: Any, name: str) -> list[Any]:
    """List the object and its classes, nearest first, where they define ``name``."""
    return [
        owner
        for owner in [model, *type(model).__mro__]
        if name in getattr(owner, "__dict__", ())
        and not vars(owner).get("_is_protocol")
    ]


def _trusted(model: Any, name: str, sources: tuple[str, ...]) -> Any:
    """Return a member, unless one of its sources has since been overridden.

    A source that is defined only once, as by a mixin, overrides nothing.
    """
    ingredients = hook(model, "_ingredients") or {}
    parts = [part for source in sources for part in ingredients.get(source, ())]
    overridden = [s for s in (*sources, *parts) if len(_definitions(model, s)) > 1]
    return hook(model, name, summarises=tuple(overridden))


def _inherited_prior(model: Any) -> Callable[[Array], Array] | None:
    """Return the log density that ``sample_prior`` draws from, if not ``log_prior``."""
    samplers, priors = (_definitions(model, n) for n in ("sample_prior", "log_prior"))
    if not samplers or len(priors) < 2:
        return None
    if hook(model, "sample_prior", summarises=PRIOR) is not None:
        return None
    density = partial(getattr(samplers[0], "log_prior", priors[-1].log_prior), model)
    try:
        logs = density(model.sample_prior(2, np.random.default_rng(0)))
    except NotImplementedError:
        logs = None
    return None if logs is None else density  # an abstract method describes no law
