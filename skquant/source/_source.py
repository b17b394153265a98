"""The adapter from a user's model to scores."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, clone

from skquant._typing import Array
from skquant._validation import check_integer
from skquant.source._batches import Advance, progress_bar, score_batches, score_cached
from skquant.source._cache import open_cache
from skquant.source._identity import glance
from skquant.source._items import check_items, count_items
from skquant.source._keys import is_plain, item_keys
from skquant.source._models import Model, choose_method
from skquant.source._outputs import Names, Output, check_same_columns
from skquant.source._training import FoldModels, looks_unfitted, train_folds

_SMALL_BATCH = 32
_PROGRESS_STEPS = 100


class ScoreSource(BaseEstimator):
    """Score raw items with a classifier, a function or a Hugging Face pipeline.

    Pass it as an estimator's ``source``, and the estimator takes items in place of scores. The
    model is never changed, and clones share it.

    Parameters
    ----------
    classifier : estimator, callable or Hugging Face pipeline
        A callable takes a batch of items and returns, for each one, a number, a row of numbers,
        a dict from class to score, or a verdict. An unfitted scikit-learn classifier is cloned
        and trained on the labeled items.
    method : {"auto", "predict_proba", "decision_function", "predict"}
        ``"auto"`` takes the first of these that the classifier has.
    positive_class : label, optional
        Keep only this class's score. For a callable with one score, the class it speaks for.
    class_names : list or dict, optional
        A list names a callable's columns or possible verdicts, or a zero-shot pipeline's
        candidates. A dict renames the model's classes to your labels.
    per_item : bool
        Whether the callable takes one item, not a batch.
    batch_size : int, optional
        Most items in one call. By default 32 for a pipeline or with a cache, about a hundredth
        of the items with a progress bar, and otherwise all of them.
    cache : path, optional
        A folder that keeps each item's score under a hash, so that no item is scored twice.
    model_id : str, optional
        Required with ``cache``: a name for the model, its version and its prompt. Change it
        whenever the answers would change.
    progress : bool
        Show a progress bar. Needs the ``progress`` extra.
    n_folds : int
        For an unfitted classifier. Each item, labeled or not, is scored by one fold's model.

    Examples
    --------
    >>> def shouting(text):
    ...     return sum(letter.isupper() for letter in text) / len(text)
    >>> ScoreSource(shouting, per_item=True).score_items(["STOP", "Stop", "stop"])
    array([1.  , 0.25, 0.  ])
    """

    # What prepare saw: the labels' classes, and the columns and model that later calls must match.
    _label_classes: Names = None
    _columns: Names = None
    _glance: bytes | None = None
    _trained: FoldModels | None = None

    def __init__(
        self,
        classifier: Any,
        *,
        method: str = "auto",
        positive_class: Any = None,
        class_names: Sequence[Any] | Mapping[Any, Any] | None = None,
        per_item: bool = False,
        batch_size: int | None = None,
        cache: str | PathLike[str] | None = None,
        model_id: str | None = None,
        progress: bool = False,
        n_folds: int = 5,
    ) -> None:
        self.classifier = classifier
        self.method = method
        self.positive_class = positive_class
        self.class_names = class_names
        self.per_item = per_item
        self.batch_size = batch_size
        self.cache = cache
        self.model_id = model_id
        self.progress = progress
        self.n_folds = n_folds

    def score_items(self, items: Any) -> Array:
        """Return the model's scores.

        Parameters
        ----------
        items : list, ndarray, sparse matrix, or pandas or Polars object, with n_items rows

        Returns
        -------
        ndarray of shape (n_items,) or (n_items, n_columns)
            NaN where the model returned None or NaN.
        """
        if self._glance is not None and self._glance != glance(self.classifier):
            raise ValueError(
                "classifier was refitted after the labeled items were scored, so what was learned "
                "about its scores no longer holds. Fit the estimator again."
            )
        scores, names = self._score(items)
        if self._columns is not None and names is not None:
            check_same_columns(self._columns, names)
        return scores

    def prepare(
        self, items: Any, labels: Any, sample_weight: Any = None, clusters: Any = None
    ) -> tuple["ScoreSource", Array, Names]:
        """Score a labeled sample, training a clone of the classifier if it is unfitted.

        Parameters
        ----------
        items : collection with n_items rows
        labels : array-like of shape (n_items,)
        sample_weight : array-like of shape (n_items,), optional
            Used in training, if the classifier's ``fit`` has such a parameter.
        clusters : array-like of shape (n_items,), optional
            Ids of items that are held out of training together.

        Returns
        -------
        source : ScoreSource
            A new source, ready to score other items.
        scores : ndarray of shape (n_items,) or (n_items, n_columns)
            Out of fold, if the classifier was trained here.
        names : list or None
            The class that each column speaks for, or None if the model does not say.
        """
        items, ready = check_items(items), self._copy()
        ready._label_classes = sorted(set(np.asarray(labels).ravel().tolist()), key=str)
        output = None
        try:
            output = ready._score(items)
        except AttributeError:
            # NotFittedError is one of these. Looks alone would not do: a wrapper around a remote
            # model has no learned state, yet scores at once and must never be trained.
            if not looks_unfitted(self.classifier):
                raise
        if output is None:
            n_folds = check_integer(self.n_folds, "n_folds", 2)
            # model_id names the user's model, not each of the models trained from it.
            ready.cache = None
            ready._trained = train_folds(
                self.classifier, items, labels, sample_weight, clusters, n_folds
            )
            ready.classifier = ready._trained.whole
            output = ready._score(items)
        ready._columns, ready._glance = output.names, glance(ready.classifier)
        return ready, output.values, output.names

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Those of the classifier are set on a copy of it.

        The copy of a fitted classifier is unfitted, since its new parameters would otherwise have
        no effect. Swapping the model, or a step, function or client in it,
        clears ``model_id``.
        """
        nested = {key: params.pop(key) for key in list(params) if key.startswith("classifier__")}
        classifier = params.get("classifier", self.classifier)
        if classifier is not self.classifier or not is_plain(nested):
            params.setdefault("model_id", None)
        if nested or classifier is not self.classifier:
            self._glance = None
        if nested:
            # A shallow copy spares an API client, but would share inner estimators.
            shallow = looks_unfitted(classifier) and all(key.count("__") == 1 for key in nested)
            params["classifier"] = copy.copy(classifier) if shallow else clone(classifier)
        return super().set_params(**params, **nested)

    def __sklearn_clone__(self) -> Self:
        """Share the model: scikit-learn's own clone would unfit it, or copy it whole."""
        return self._copy()

    def _copy(self) -> Self:
        twin = type(self)(**self.get_params(deep=False))
        if self._trained is not None:
            twin._trained = self._trained
        return twin

    def _score(self, items: Any) -> Output:
        model, items = self._model(), check_items(items)
        n_items = count_items(items)
        batch_size = self._batch_size(model, n_items)
        trained = (
            self._trained if self._trained and self._trained.whole is self.classifier else None
        )
        if issparse(items) and (trained or batch_size < n_items):
            items = items.tocsr()
        with progress_bar(n_items, self.progress) as advance:

            def score(classifier: Any, some: Any) -> Output:
                return self._call(replace(model, classifier=classifier), some, batch_size, advance)

            return trained.score(items, score) if trained else score(self.classifier, items)

    def _call(self, model: Model, items: Any, batch_size: int, advance: Advance) -> Output:
        if self.cache is None or count_items(items) == 0:
            return model.interpret(score_batches(model, items, batch_size, advance))
        model_id = self._model_id()
        with open_cache(self.cache) as cache:
            keys = item_keys(items, model, model_id, cache)
            return model.interpret(score_cached(model, items, batch_size, advance, cache, keys))

    def _model(self) -> Model:
        if isinstance(self.class_names, str | set):
            raise TypeError("class_names must be a list or a dict. Put the names in a list.")
        return Model(
            self.classifier,
            choose_method(self.classifier, self.method),
            self.per_item,
            self.class_names,
            self.positive_class,
            self._label_classes,
        )

    def _model_id(self) -> str:
        if not isinstance(self.model_id, str) or not self.model_id:
            raise ValueError(
                "cache needs a model_id, so that one model's scores are never taken for "
                "another's. Pass a name that changes with the model, such as 'judge-v2'. "
                "A search over classifiers must set a model_id with each one."
            )
        return self.model_id

    def _batch_size(self, model: Model, n_items: int) -> int:
        if self.batch_size is not None:
            return check_integer(self.batch_size, "batch_size", 1)
        if self.cache is not None:
            # Each batch is stored as it returns, so a crash loses at most one call.
            return 1 if self.per_item else _SMALL_BATCH
        if model.method == "pipeline":
            return _SMALL_BATCH
        return max(n_items // _PROGRESS_STEPS if self.progress else n_items, 1)
