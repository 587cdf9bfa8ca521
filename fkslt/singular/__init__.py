"""Singular models: tempered posteriors, their errors, and the invariants λ and ν."""

from .charts import Chart
from .coefficient import LearningCoefficient, learning_coefficient
from .criterion import WAIC, Comparison, compare, waic
from .fluctuation import GaussianField, singular_fluctuation
from .inference import Posterior, kl_divergence, posterior
from .models import ContaminatedNormal, MonomialRegression, NormalMean, ReducedRank
from .protocol import BayesianModel, Counts
from .simulation import SimulatedErrors, simulate_errors

__all__ = [
    "BayesianModel",
    "Chart",
    "Comparison",
    "ContaminatedNormal",
    "Counts",
    "GaussianField",
    "LearningCoefficient",
    "MonomialRegression",
    "NormalMean",
    "Posterior",
    "ReducedRank",
    "SimulatedErrors",
    "WAIC",
    "compare",
    "kl_divergence",
    "learning_coefficient",
    "posterior",
    "simulate_errors",
    "singular_fluctuation",
    "waic",
]
