"""The techniques, and the base classes and features that a new one is built from."""

from skquant._scores.features import Above, Bins, EdgeBins, Features, Probabilities, TopClass
from skquant.techniques._adjusted import AdjustedCount, ProbabilisticAdjustedCount
from skquant.techniques._counting import (
    CalibratedCount,
    ClassifyAndCount,
    CurveQuantifier,
    ProbabilisticCount,
)
from skquant.techniques._likelihood import MaximumLikelihood
from skquant.techniques._matching import DensityQuantifier
from skquant.techniques._median_sweep import MedianSweep
from skquant.techniques._mixture import MixtureModel

__all__ = [
    "Above",
    "AdjustedCount",
    "Bins",
    "CalibratedCount",
    "ClassifyAndCount",
    "CurveQuantifier",
    "DensityQuantifier",
    "EdgeBins",
    "Features",
    "MaximumLikelihood",
    "MedianSweep",
    "MixtureModel",
    "ProbabilisticAdjustedCount",
    "ProbabilisticCount",
    "Probabilities",
    "TopClass",
]
