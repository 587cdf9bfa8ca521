"""The book's four standard cases, and models such as a reader would write."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import special, stats

from fkslt.fisher import FixedMixture, Truth


def table(probabilities, atoms=None):
    atoms = np.arange(len(probabilities)) if atoms is None else atoms
    return stats.rv_discrete(values=(atoms, probabilities))


def shared(means, positive, negative):
    laws = [stats.Normal(mu=mean, sigma=1) for mean in means]
    classes = (stats.Mixture(laws, weights=w) for w in (positive, negative))
    return FixedMixture(laws), Truth(*classes)


def core(positive, negative, alpha=0.5):
    return FixedMixture([positive, negative]), Truth(positive, negative, alpha)


class FreeMean:
    def __init__(self, sigma=1):
        self.sigma = sigma

    def log_density(self, x, theta):
        z = (x - theta[..., 0]) / self.sigma
        return -(z**2) / 2 - np.log(self.sigma * np.sqrt(2 * np.pi))

    def initial(self, x, rng):
        return [np.median(x) + self.sigma]


class Tilted:
    """The exponential family on 0, 1, 2, ... whose statistics are the given rows."""

    def __init__(self, statistics):
        self.statistics = np.array(statistics, dtype=float)

    def log_density(self, x, theta):
        return special.log_softmax(theta @ self.statistics)[x.astype(int)]

    def initial(self, x, rng):
        return np.full(len(self.statistics), 0.1)


class Coin:
    """q(s) = (1 + (theta - centre)**power s)/2, singular at the centre."""

    def __init__(self, power=2, centre=0.0):
        self.power, self.centre = power, centre

    def log_density(self, x, theta):
        return np.log((1 + (theta[..., 0] - self.centre) ** self.power * x) / 2)

    def initial(self, x, rng):
        return np.array([self.centre + 0.3])


class Reparametrised:
    """Another model's density under theta = change(t), with nothing analytic."""

    def __init__(self, model, change, start):
        self.model, self.change, self.start = model, change, start

    def log_density(self, x, theta):
        return self.model.log_density(x, self.change(theta))

    def initial(self, x, rng):
        return self.start


@pytest.fixture(scope="session")
def cases():
    return {
        "A": core(stats.norm(-1, 1), stats.Normal(mu=1, sigma=1)),
        "B": shared([-1, 1], [0.9, 0.1], [0.1, 0.9]),
        "C": core(table([0.4, 0.3, 0.2, 0.1]), table([0.1, 0.2, 0.2, 0.5]), 0.4),
        "D": shared([-2, 0, 2], [0.6, 0.3, 0.1], [0.1, 0.3, 0.6]),
    }


@pytest.fixture(scope="session")
def make():
    parts = [table, shared, core, FreeMean, Tilted, Coin, Reparametrised]
    return SimpleNamespace(**{part.__name__: part for part in parts})
