"""Training of an unfitted classifier, once for each fold."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from skquant._typing import Array
from skquant._validation import check_column, check_same_index, check_weights
from skquant.exceptions import PrevalenceWarning
from skquant.source._folds import COMMON, Folds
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


@dataclass(frozen=True)
class FoldModels:
    """A trained clone for each fold. The one for common values has seen every label."""

    folds: Folds
    models: dict[int, Any]

    @property
    def whole(self) -> Any:
        return self.models[COMMON]

    def score(self, items: Any, score: Callable[[Any, Any], Output]) -> Output:
        """Return ``score(fold's model, fold's items)``, in the order of ``items``."""
        folds = self.folds.find(items)
        rows = {k: at for k in self.models if len(at := np.flatnonzero(folds == k))}
        if len(rows) <= 1:
            return score(self.models[next(iter(rows), COMMON)], items)
        outputs = [score(self.models[k], take_items(items, at)) for k, at in rows.items()]
        by_fold, names = join_outputs(outputs)
        scores = np.empty_like(by_fold)
        scores[np.concatenate(list(rows.values()))] = by_fold
        return Output(scores, names)


def train_folds(
    classifier: Any, items: Any, labels: Any, sample_weight: Any, clusters: Any, n_folds: int
) -> FoldModels:
    """Train a clone of ``classifier`` without each fold, and one on all the items."""
    check_same_index(items=items, labels=labels, sample_weight=sample_weight, clusters=clusters)
    n_items = count_items(items)
    labels = check_column(labels, n_items, "labels")
    weights = np.ones(n_items)
    if sample_weight is not None:
        weights = check_weights(sample_weight, n_items, "sample_weight")
    counted = weights > 0
    takes_weights = sample_weight is not None and has_fit_parameter(classifier, "sample_weight")
    codes = _encode_classes(labels, counted)
    if clusters is not None:
        clusters = np.unique(check_column(clusters, n_items, "clusters"), return_inverse=True)[1]

    def train(rows: Array) -> Any:
        # Selection weights have no scale of their own, but a penalized classifier would feel one.
        options = {"sample_weight": weights[rows] / weights[rows].mean()} if takes_weights else {}
        model = _seeded_clone(classifier)
        model.fit(take_items(items, np.flatnonzero(rows)), labels[rows], **options)
        return model

    folds, held_out = Folds.deal(items, codes, counted, clusters, n_folds)
    training = {k: _keep_every_class(~rows, counted, labels) for k, rows in held_out.items()}
    return FoldModels(folds, {k: train(rows) for k, rows in (training | {COMMON: counted}).items()})


def _encode_classes(labels: Array, counted: Array) -> Array:
    classes, codes = np.unique(labels, return_inverse=True)
    sizes = np.bincount(codes[counted], minlength=len(classes))
    if len(classes) < 2 or sizes.min() < 2:
        raise ValueError(
            "labels need 2 or more items in each of 2 or more classes to train the unfitted "
            f"classifier, but have {dict(zip(classes.tolist(), sizes.tolist(), strict=True))}. "
            "Label more items, merge classes, or pass a fitted classifier."
        )
    return codes


def _keep_every_class(unseen: Array, counted: Array, labels: Array) -> Array:
    """The rows to train on. A class that lies wholly in the fold must stay, to have a column."""
    lost = np.setdiff1d(labels[counted], labels[counted & unseen])
    if len(lost):
        message = (
            f"The labeled items of the classes {lost.tolist()} are copies of each other or share "
            "clusters, so the classifier cannot be tested on ones that it has not seen, and may "
            "look better than it is. Label other items of those classes."
        )
        warnings.warn(message, PrevalenceWarning, stacklevel=2)
    return counted & (unseen | np.isin(labels, lost))


def _seeded_clone(classifier: Any) -> Any:
    model = clone(classifier)
    params = model.get_params()
    unseeded = [k for k in params if k.split("__")[-1] == "random_state" and params[k] is None]
    return model.set_params(**dict.fromkeys(unseeded, 0))
