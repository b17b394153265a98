"""The techniques, and the two base classes that a new one starts from."""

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
    "AdjustedCount",
    "CalibratedCount",
    "ClassifyAndCount",
    "CurveQuantifier",
    "DensityQuantifier",
    "MaximumLikelihood",
    "MedianSweep",
    "MixtureModel",
    "ProbabilisticAdjustedCount",
    "ProbabilisticCount",
]
