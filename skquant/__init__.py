"""Class prevalence from a classifier's scores and a few labels."""

from importlib import import_module
from types import ModuleType

from skquant._groups import estimate_by_group
from skquant._scores.stream import ScoreCounts
from skquant._wrappers import predict_interval, predict_prevalence
from skquant.base import BaseQuantifier
from skquant.exceptions import NotIdentifiableError, PrevalenceWarning
from skquant.intervals import GroupEstimates, PrevalenceInterval
from skquant.joint import JointDistribution
from skquant.learned_shift import LearnedShift
from skquant.sampling import (
    CalibrationSample,
    SampleSizePlan,
    extend_calibration_sample,
    plan_sample_size,
    select_calibration_sample,
)
from skquant.source import ScoreSource
from skquant.techniques import (
    AdjustedCount,
    CalibratedCount,
    ClassifyAndCount,
    MaximumLikelihood,
    MedianSweep,
    MixtureModel,
    ProbabilisticAdjustedCount,
    ProbabilisticCount,
)

__version__ = "0.1.2"

__all__ = [
    "AdjustedCount",
    "BaseQuantifier",
    "CalibratedCount",
    "CalibrationSample",
    "ClassifyAndCount",
    "GroupEstimates",
    "JointDistribution",
    "LearnedShift",
    "MaximumLikelihood",
    "MedianSweep",
    "MixtureModel",
    "NotIdentifiableError",
    "PrevalenceInterval",
    "PrevalenceWarning",
    "ProbabilisticAdjustedCount",
    "ProbabilisticCount",
    "SampleSizePlan",
    "ScoreCounts",
    "ScoreSource",
    "estimate_by_group",
    "extend_calibration_sample",
    "plan_sample_size",
    "predict_interval",
    "predict_prevalence",
    "select_calibration_sample",
]

_ON_FIRST_USE = (
    "datasets",
    "diagnostics",
    "estimator_checks",
    "metrics",
    "model_selection",
    "plot",
)


def __getattr__(name: str) -> ModuleType:
    if name in _ON_FIRST_USE:
        return import_module(f"skquant.{name}")
    raise AttributeError(f"module 'skquant' has no attribute {name!r}")
