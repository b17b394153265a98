"""Scores for raw items, from a classifier, a function or a Hugging Face pipeline."""

from skquant.source._source import ScoreSource

__all__ = ["ScoreSource"]
