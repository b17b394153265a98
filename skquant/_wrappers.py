"""Estimates through a fitted pipeline or search."""

from collections.abc import Iterator
from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skquant._scores.stream import ScoreCounts
from skquant._typing import Array
from skquant.base import BaseQuantifier
from skquant.intervals import PrevalenceInterval


def unwrap(estimator: Any, items: Any) -> tuple[BaseQuantifier, Any]:
    """The technique inside pipelines and searches, and ``items`` as it would receive them."""
    if isinstance(estimator, BaseQuantifier):
        return estimator, items
    if isinstance(estimator, Pipeline):
        for _, step in estimator.steps[:-1]:
            items = _transform(step, items) if hasattr(step, "transform") else items
        return unwrap(estimator.steps[-1][1], items)
    if hasattr(estimator, "refit"):
        check_is_fitted(estimator, "best_estimator_", msg="Fit this %(name)s, with refit=True.")
        return unwrap(estimator.best_estimator_, items)
    raise TypeError(
        f"{type(estimator).__name__} is not a skquant technique. Pass one, or a pipeline or "
        "search that ends in one."
    )


def _transform(step: Any, items: Any) -> Any:
    if isinstance(items, ScoreCounts):
        return ScoreCounts(step.transform(items.scores), items.counts)
    if isinstance(items, Iterator):
        return (_transform(step, chunk) for chunk in items)
    return step.transform(items)


def predict_prevalence(estimator: Any, X: Any, *, sample_weight: Any = None) -> Array:
    """``predict_prevalence`` of a technique, or of the one inside a fitted pipeline or search."""
    technique, items = unwrap(estimator, X)
    return technique.predict_prevalence(items, sample_weight=sample_weight)


def predict_interval(estimator: Any, X: Any, **options: Any) -> PrevalenceInterval:
    """``predict_interval`` of a technique, or of the one inside a fitted pipeline or search."""
    technique, items = unwrap(estimator, X)
    return technique.predict_interval(items, **options)
