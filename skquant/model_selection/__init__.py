"""Choosing a technique with scikit-learn's own searches, on shifted bags of held-out items."""

from skquant.model_selection._protocols import (
    BagProtocol,
    NaturalGroups,
    ScoreShift,
    ShareGrid,
    UniformShares,
)
from skquant.model_selection._scoring import BagEstimates, BagScorer, evaluate_bags

__all__ = [
    "BagEstimates",
    "BagProtocol",
    "BagScorer",
    "NaturalGroups",
    "ScoreShift",
    "ShareGrid",
    "UniformShares",
    "evaluate_bags",
]
