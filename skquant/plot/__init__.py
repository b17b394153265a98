"""Plots in scikit-learn's ``Display`` style. Drawing needs the "plot" extra."""

from skquant.plot._calibration import CalibrationDisplay
from skquant.plot._distributions import ClassDensitiesDisplay, JointDisplay, MixtureFitDisplay
from skquant.plot._solutions import LikelihoodDisplay, MedianSweepDisplay
from skquant.plot._trend import TrendDisplay
from skquant.plot._truth import TrueVsEstimatedDisplay

__all__ = [
    "CalibrationDisplay",
    "ClassDensitiesDisplay",
    "JointDisplay",
    "LikelihoodDisplay",
    "MedianSweepDisplay",
    "MixtureFitDisplay",
    "TrendDisplay",
    "TrueVsEstimatedDisplay",
]
