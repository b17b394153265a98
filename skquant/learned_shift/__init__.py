"""A technique that learns from labeled groups how the data moves."""

from skquant.learned_shift._estimator import LearnedShift
from skquant.learned_shift._next import LabelingPlan
from skquant.learned_shift._summary import ShiftSummary

__all__ = ["LabelingPlan", "LearnedShift", "ShiftSummary"]
