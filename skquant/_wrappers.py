"""Estimates through a fitted pipeline or search."""

from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skquant._callers import earlier_steps, transform
from skquant._typing import Array
from skquant.base import BaseQuantifier
from skquant.intervals import PrevalenceInterval


def unwrap(estimator: Any, items: Any) -> tuple[BaseQuantifier, Any]:
    """The technique inside pipelines and searches, and ``items`` as it would receive them."""
    if isinstance(estimator, BaseQuantifier):
        return estimator, items
    if isinstance(estimator, Pipeline):
        return unwrap(estimator.steps[-1][1], transform(earlier_steps(estimator), items))
    if hasattr(estimator, "refit"):
        check_is_fitted(estimator, "best_estimator_", msg="Fit this %(name)s, with refit=True.")
        return unwrap(estimator.best_estimator_, items)
    raise TypeError(
        f"{type(estimator).__name__} is not a skquant technique. Pass one, or a pipeline or "
        "search that ends in one."
    )


def predict_prevalence(estimator: Any, X: Any, *, sample_weight: Any = None) -> Array:
    """``predict_prevalence`` of a technique, or of the one inside a fitted pipeline or search."""
    technique, items = unwrap(estimator, X)
    return technique.predict_prevalence(items, sample_weight=sample_weight)


def predict_interval(estimator: Any, X: Any, **options: Any) -> PrevalenceInterval:
    """``predict_interval`` of a technique, or of the one inside a fitted pipeline or search."""
    technique, items = unwrap(estimator, X)
    return technique.predict_interval(items, **options)
