"""A technique that learns from labeled groups how the data moves."""

from skquant.learned_shift._estimator import LearnedShift

__all__ = ["LearnedShift"]
