"""Intervals for class shares, and the results that hold them."""

from skquant.intervals._results import GroupEstimates, PrevalenceInterval

__all__ = ["GroupEstimates", "PrevalenceInterval"]
