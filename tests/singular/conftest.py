"""Models written as a reader would write them, with no help from the package."""

import numpy as np
import pytest

from fkslt import singular


def log_normal(z):
    return -(z**2) / 2 - np.log(2 * np.pi) / 2


class Box:
    def log_prior(self, w):
        low, high = np.transpose(self.bounds)
        inside = ((low <= w) & (w <= high)).all(axis=-1)
        return np.where(inside, -np.log(high - low).sum(), -np.inf)

    def sample_prior(self, size, rng):
        return rng.uniform(*np.transpose(self.bounds), (size, len(self.bounds)))


class TanhNetwork(Box):
    def __init__(self, units=1):
        self.bounds = [(-2, 2)] * (2 * units)

    def log_likelihood(self, data, w):
        x, y = data.T
        return log_normal(
            y - (w[..., ::2, None] * np.tanh(w[..., 1::2, None] * x)).sum(-2)
        )

    def sample_truth(self, n, rng):
        return rng.standard_normal((n, 2))

    def log_truth(self, data):
        return log_normal(data[:, 1])


class TwoCoins(Box):
    """q(s, y) = (1 + t²s + by + (2wt + bt²)sy) / 4, with a uniform truth."""

    bounds = [(-0.5, 0.5), (-0.5, 0.5), (-0.25, 0.25)]
    outcomes = np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)])

    def log_likelihood(self, data, w):
        (s, y), t, v, b = data.T, w[..., :1], w[..., 1:2], w[..., 2:]
        return np.log((1 + t**2 * s + b * y + (2 * v * t + b * t**2) * s * y) / 4)

    def sample_truth(self, n, rng):
        return singular.Counts(self.outcomes, rng.multinomial(n, [0.25] * 4))

    def log_truth(self, data):
        return np.full(len(data), np.log(0.25))

    def truth_nodes(self):
        return self.outcomes, np.full(4, 0.25)


class UniformUpTo(Box):
    """The model U[0, w] for the truth U[0, 1]."""

    bounds = [(0.5, 2)]

    def log_likelihood(self, data, w):
        return np.where(data <= w, -np.log(w), -np.inf)

    def sample_truth(self, n, rng):
        return rng.random(n)

    def log_truth(self, data):
        return np.zeros(len(data))


class GaussianMixture:
    """Means, log standard deviations and log weights, with a normal prior."""

    def __init__(self, components):
        self.k = components

    def log_likelihood(self, data, w):
        mean, log_sd, logit = np.split(w[..., None], 3, axis=-2)
        weight = np.exp(logit) / np.exp(logit).sum(axis=-2, keepdims=True)
        scale = np.exp(1 - log_sd)
        density = weight * scale * np.exp(log_normal((data - mean) * scale))
        return np.log(density.sum(axis=-2) + 1e-300)

    def log_prior(self, w):
        return log_normal(w).sum(axis=-1)

    def sample_prior(self, size, rng):
        return rng.standard_normal((size, 3 * self.k))


@pytest.fixture
def tanh_network():
    return TanhNetwork


@pytest.fixture
def gaussian_mixture():
    return GaussianMixture


@pytest.fixture
def two_coins():
    return TwoCoins()


@pytest.fixture
def uniform_up_to():
    return UniformUpTo()


@pytest.fixture
def rng():
    return np.random.default_rng(0)
