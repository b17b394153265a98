"""Training of an unfitted classifier, so that no labeled item is scored by a model that saw it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from skquant._typing import Array
from skquant._validation import check_column, check_same_index, check_weights
from skquant.source._items import count_items, take_items
from skquant.source._outputs import Output, join_outputs


def looks_unfitted(classifier: Any) -> bool:
    """Whether this is a scikit-learn estimator that shows no learned state."""
    if not (hasattr(classifier, "fit") and hasattr(classifier, "__sklearn_tags__")):
        return False
    try:
        check_is_fitted(classifier)
    except NotFittedError:
        return True
    return False


def train_out_of_fold(
    classifier: Any,
    score: Callable[[Any, Any], Output],
    items: Any,
    labels: Any,
    sample_weight: Any,
    n_folds: int,
) -> tuple[Any, Output]:
    """Return a clone trained on all items, and ``score(fold's model, held-out items)``."""
    check_same_index(items=items, labels=labels, sample_weight=sample_weight)
    n_items = count_items(items)
    labels = check_column(labels, n_items, "labels")
    weights = np.ones(n_items)
    if sample_weight is not None:
        weights = check_weights(sample_weight, n_items, "sample_weight")
    counted = weights > 0
    takes_weights = sample_weight is not None and has_fit_parameter(classifier, "sample_weight")

    def train(rows: Array) -> Any:
        # Selection weights have no scale of their own, but a penalized classifier would feel one.
        options = {"sample_weight": weights[rows] / weights[rows].mean()} if takes_weights else {}
        model = _seeded_clone(classifier)
        model.fit(take_items(items, np.flatnonzero(rows).tolist()), labels[rows], **options)
        return model

    folds = _assign_folds(labels, counted, n_folds)
    outputs = [
        score(train(counted & (folds != k)), take_items(items, np.flatnonzero(folds == k).tolist()))
        for k in np.unique(folds)
    ]
    by_fold, names = join_outputs(outputs)
    scores = np.empty_like(by_fold)
    scores[np.argsort(folds, kind="stable")] = by_fold
    return train(counted), Output(scores, names)


def _assign_folds(labels: Array, counted: Array, n_folds: int) -> Array:
    """Deal each class out in turn, so that one with two items is in every training set."""
    classes, codes = np.unique(labels, return_inverse=True)
    sizes = np.bincount(codes[counted], minlength=len(classes))
    if len(classes) < 2 or sizes.min() < 2:
        raise ValueError(
            "labels need 2 or more items in each of 2 or more classes to train the unfitted "
            f"classifier, but have {dict(zip(classes.tolist(), sizes.tolist(), strict=True))}. "
            "Label more items, merge classes, or pass a fitted classifier."
        )
    shuffle = np.random.default_rng(0).random(len(labels))
    folds = np.empty(len(labels), dtype=int)
    folds[np.lexsort((shuffle, codes, counted))] = np.arange(len(labels)) % n_folds
    return folds


def _seeded_clone(classifier: Any) -> Any:
    model = clone(classifier)
    params = model.get_params()
    unseeded = [k for k in params if k.split("__")[-1] == "random_state" and params[k] is None]
    return model.set_params(**dict.fromkeys(unseeded, 0))
