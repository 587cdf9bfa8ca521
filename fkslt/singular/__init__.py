"""Singular models: tempered posteriors, their errors, and the invariants λ and ν."""

from .blowups import BlowUp, Substitution, resolution_charts
from .charts import Chart
from .coefficient import LearningCoefficient, learning_coefficient
from .criterion import WAIC, Comparison, compare, waic
from .fluctuation import GaussianField, singular_fluctuation
from .inference import Posterior, kl_divergence, posterior
from .models import ContaminatedNormal, MonomialRegression, NormalMean, ReducedRank
from .protocol import BayesianModel, Counts
from .simulation import SimulatedErrors, simulate_errors
from .threshold import real_log_canonical_threshold

__all__ = [
    "BayesianModel",
    "BlowUp",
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
    "Substitution",
    "WAIC",
    "compare",
    "kl_divergence",
    "learning_coefficient",
    "posterior",
    "real_log_canonical_threshold",
    "resolution_charts",
    "simulate_errors",
    "singular_fluctuation",
    "waic",
]
