"""Singular models: tempered posteriors, their errors, and the invariants λ and ν."""

from fkslt.singular._blowups import BlowUp, Substitution, resolution_charts
from fkslt.singular._charts import Chart
from fkslt.singular._coefficient import LearningCoefficient, learning_coefficient
from fkslt.singular._criterion import WAIC, Comparison, compare, waic
from fkslt.singular._fluctuation import GaussianField, singular_fluctuation
from fkslt.singular._inference import Posterior, kl_divergence, posterior
from fkslt.singular._models import (
    ContaminatedNormal,
    MonomialRegression,
    NormalMean,
    ReducedRank,
)
from fkslt.singular._protocol import BayesianModel, Counts
from fkslt.singular._simulation import SimulatedErrors, simulate_errors
from fkslt.singular._threshold import real_log_canonical_threshold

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
