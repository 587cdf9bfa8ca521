"""The time and the true error of a measured λ(n), on networks as readers write them.

All but one give no K, which then comes from a sample of the truth.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from benchmarks.measure import agree_in_mean
from fkslt import singular

SEEDS, SIZES = 20, (10**2, 10**6)
SLOPES, LARGEST_SLOPE = 2**21, 5  # points of the exact integral: it is good to 0.001
NODES, WEIGHTS = special.roots_legendre(8)


@dataclass(frozen=True)
class Network:
    """y = Σ a tanh(bx) + N(0, 1), for x uniform on [-2, 2] and a normal prior."""

    name: str
    amplitudes: tuple[float, ...]  # the true ones
    slopes: tuple[float, ...]

    @property
    def true_point(self) -> np.ndarray:
        return np.array(self.amplitudes + self.slopes, float)

    def mean(self, x: np.ndarray, w: np.ndarray) -> np.ndarray:
        amplitudes, slopes = np.split(np.moveaxis(w, -1, 0)[..., None], 2)
        return sum(a * np.tanh(b * x) for a, b in zip(amplitudes, slopes))

    def log_likelihood(self, data: np.ndarray, w: np.ndarray) -> np.ndarray:
        x, y = data.T
        return -((y - self.mean(x, w)) ** 2 + np.log(2 * np.pi)) / 2

    def log_prior(self, w: np.ndarray) -> np.ndarray:
        return stats.norm.logpdf(w).sum(axis=-1)

    def sample_prior(self, size: int, rng: np.random.Generator) -> np.ndarray:
        return rng.standard_normal((size, len(self.true_point)))

    def sample_truth(self, n: int, rng: np.random.Generator) -> np.ndarray:
        x = rng.uniform(-2, 2, n)
        return np.column_stack([x, rng.normal(self.mean(x, self.true_point))])

    def log_truth(self, data: np.ndarray) -> np.ndarray:
        return self.log_likelihood(data, self.true_point)


class NetworkWithK(Network):
    """The same, with K by Gauss's rule on eight nodes."""

    def kl_divergence(self, w: np.ndarray) -> np.ndarray:
        x = NODES + 1  # the integrand is even in x
        return (self.mean(x, w) - self.mean(x, self.true_point)) ** 2 @ WEIGHTS / 4


NETWORKS = [
    Network("2 units, 0 true", (0, 0), (0, 0)),
    Network("2 units, 1 true", (1, 0), (1, 0)),
    Network("3 units, 0 true", (0, 0, 0), (0, 0, 0)),
    Network("3 units, 1 true", (1, 0, 0), (1, 0, 0)),
    Network("3 units, 2 true", (1, -1, 0), (0.5, 2, 0)),
    NetworkWithK("3 units, 2 true, K given", (1, -1, 0), (0.5, 2, 0)),
]


class Accuracy(NamedTuple):
    """One network at one n, with an entry in each array for each seed."""

    name: str
    n: int
    exact: float
    misses: np.ndarray
    errors: np.ndarray
    seconds: np.ndarray


def _exact(network: Network, n: int) -> float:
    """The amplitudes integrate in closed form, and the slopes on Sobol' points."""
    x, mass = special.roots_legendre(12)
    x, root = x + 1, np.sqrt(mass / 2)  # the integrands are even in x
    target = root * network.mean(x, network.true_point)
    points = stats.qmc.Sobol(len(network.slopes), seed=0).random(SLOPES)
    log_weights, losses = [], []
    for u in np.split(points, 64):
        b = LARGEST_SLOPE * u**3  # crowded towards zero; the signs do not matter
        units = root[:, None] * np.tanh(b[:, None] * x[:, None])
        basis, sigma, _ = np.linalg.svd(units, full_matrices=False)
        along = target @ basis
        rest = ((target - (basis @ along[..., None])[..., 0]) ** 2).sum(axis=1)
        g = 1 + n * sigma**2
        cost = (np.log(g) + n * along**2 / g + b**2).sum(axis=1) + n * rest
        log_weights.append(special.xlogy(2, u).sum(axis=1) - cost / 2)
        losses.append(((1 - 1 / g + n * along**2 / g**2).sum(axis=1) + n * rest) / 2)
    return float(special.softmax(np.ravel(log_weights)) @ np.ravel(losses))


def _over_seeds(network: Network, n: int) -> Iterator[tuple[float, float, float]]:
    for seed in range(SEEDS):
        start = time.process_time()
        found = singular.effective_learning_coefficient(network, n=n, rng=seed)
        yield found.value, found.se, time.process_time() - start


def run() -> list[Accuracy]:
    rows = []
    for network in NETWORKS:
        for n in SIZES:
            values, errors, seconds = np.transpose(list(_over_seeds(network, n)))
            exact = _exact(network, n)
            agree_in_mean(
                "λ(n) and quadrature", values.mean() - exact, stats.sem(values)
            )
            rows.append(
                Accuracy(network.name, n, exact, values - exact, errors, seconds)
            )
    return rows
