"""Estimates on bags of held-out items, and the scorer that searches call."""

from collections.abc import Callable
from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.utils.metadata_routing import MetadataRequest

from skquant import metrics
from skquant._groups import estimate_by_group
from skquant._scores.parts import key_columns
from skquant._scores.stream import ScoreCounts
from skquant._target import summarize
from skquant._typing import Array, Seed
from skquant._validation import (
    check_column,
    check_option,
    check_same_index,
    check_weights,
    draw_entropy,
)
from skquant._wrappers import unwrap
from skquant.base import BaseQuantifier
from skquant.model_selection._new_groups import for_new_groups
from skquant.model_selection._protocols import BagProtocol, NaturalGroups, ScoreShift, UniformShares
from skquant.model_selection._weights import held_out_weights

_SHIFTS = {"label": UniformShares(), "score": ScoreShift(), "groups": NaturalGroups()}


@dataclass(frozen=True, eq=False)
class BagEstimates:
    """A technique's estimates beside the truth, bag by bag.

    Attributes
    ----------
    true, estimated : ndarray of shape (n_bags, n_classes)
    bag_size : ndarray of shape (n_bags,)
    classes : ndarray of shape (n_classes,)
    """

    true: Array
    estimated: Array
    bag_size: Array
    classes: Array

    def errors(self, metric: str | Callable[..., Any] = "absolute_error") -> Array:
        """Each bag's error, by a function of :mod:`skquant.metrics`, its name, or one like it."""
        function = _metric(metric)
        takes_size = "bag_size" in signature(function).parameters
        options = {"bag_size": self.bag_size} if takes_size else {}
        return np.asarray(function(self.true, self.estimated, **options))


def evaluate_bags(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    shift: str | BagProtocol,
    sample_weight: Any = None,
    groups: Any = None,
    random_state: Seed = None,
) -> BagEstimates:
    """Estimate the shares in shifted bags of labeled items that ``fit`` did not see.

    The items are scored once and reweighted to the estimator's base.

    Parameters
    ----------
    estimator : fitted technique, pipeline or search
    X, y : array-like with n_items rows
        Scores or raw items, and their labels. They must have been chosen in the same way as
        the sample in ``fit``, as a held-out fold is.
    shift : {"label", "score", "groups"} or BagProtocol
        The names stand for :class:`UniformShares`, :class:`ScoreShift` and
        :class:`NaturalGroups`. The shift decides which technique wins, so it has no default.
    sample_weight : array-like of shape (n_items,), optional
        Inverse selection probability. If ``fit`` had such weights and these are left out, each
        item takes that of the training items with a like score and the same class.
    groups : array-like of shape (n_items,), or several columns, optional
        For :class:`NaturalGroups`.
    random_state : int, Generator or RandomState, optional

    Examples
    --------
    >>> import skquant as sq
    >>> scores, labels = sq.datasets.make_intrinsic(2000, random_state=0)
    >>> q = sq.MaximumLikelihood().fit(scores[:1000], labels[:1000])
    >>> bags = evaluate_bags(q, scores[1000:], labels[1000:], shift="label", random_state=0)
    >>> bags.estimated.shape, bool(bags.errors().mean() < 0.03)
    ((200, 2), True)
    """
    protocol = _protocol(shift)
    is_natural = isinstance(protocol, NaturalGroups)
    if isinstance(protocol, NaturalGroups) and protocol.key is not None:
        groups = protocol.key(X)
    check_same_index(X=X, y=y, sample_weight=sample_weight, groups=groups)
    technique, items = unwrap(estimator, X)
    _, _, (blocks,) = summarize(technique._open(items), lambda part: list(part.blocks()))
    scores = np.concatenate([block.scores for block in blocks])
    hits = technique._one_hot(y, len(scores))
    if sample_weight is not None:
        sample_weight = check_weights(sample_weight, len(scores), "sample_weight")
    codes = hits.argmax(axis=1)
    weights = held_out_weights(technique._calibrated, scores, codes, sample_weight)
    bags = protocol.draw(
        scores, codes, sample_weight=weights, groups=groups, random_state=random_state
    )
    sizes = bags.sum(axis=1)
    estimated = _estimate(technique._without_source(), scores, bags, groups if is_natural else None)
    return BagEstimates(bags @ hits / sizes[:, None], estimated, sizes.round(), technique.classes_)


def _estimate(technique: BaseQuantifier, scores: Array, bags: csr_array, groups: Any) -> Array:
    keys: Any
    if groups is None:
        technique = for_new_groups(technique)
        keys = np.arange(bags.shape[0]).repeat(np.diff(bags.indptr))
    else:
        columns = key_columns(groups, len(scores))
        keys = dict(
            enumerate(check_column(c, len(scores), "groups")[bags.indices] for c in columns)
        )
    target = ScoreCounts(scores[bags.indices], bags.data)
    return estimate_by_group(technique, target, keys, n_resamples=0).prevalence


class BagScorer:
    """A ``scoring=`` for ``GridSearchCV`` and ``cross_validate``: minus the mean error on bags.

    Parameters
    ----------
    shift : {"label", "score", "groups"} or BagProtocol
        As in :func:`evaluate_bags`.
    metric : str or callable, default="absolute_error"
        A function of :mod:`skquant.metrics`, its name, or one like it.
    random_state : int, Generator or RandomState, default=0
        Fixed when the scorer is made, so that all candidates meet the same bags.

    Examples
    --------
    >>> import skquant as sq
    >>> from sklearn.model_selection import GridSearchCV, StratifiedKFold
    >>> from sklearn.pipeline import Pipeline
    >>> scores, labels = sq.datasets.make_intrinsic(1000, random_state=0)
    >>> search = GridSearchCV(
    ...     Pipeline([("q", sq.CalibratedCount())]),
    ...     {"q": [sq.CalibratedCount(), sq.MaximumLikelihood()]},
    ...     scoring=BagScorer(shift="label"),
    ...     cv=StratifiedKFold(5, shuffle=True, random_state=0),
    ... )
    >>> search.fit(scores, labels).best_params_
    {'q': MaximumLikelihood()}
    """

    def __init__(
        self,
        shift: str | BagProtocol,
        *,
        metric: str | Callable[..., Any] = "absolute_error",
        random_state: Seed = 0,
    ) -> None:
        self.shift, self.metric = _protocol(shift), _metric(metric)
        is_fixed = isinstance(random_state, int)
        self.random_state = random_state if is_fixed else draw_entropy(random_state)

    def __call__(
        self, estimator: Any, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> float:
        options = {"sample_weight": sample_weight, "groups": groups}
        bags = evaluate_bags(
            estimator, X, y, shift=self.shift, random_state=self.random_state, **options
        )
        return -float(bags.errors(self.metric).mean())

    def get_metadata_routing(self) -> MetadataRequest:
        """Ask for ``sample_weight`` and, if the bags need them, ``groups``."""
        request: Any = MetadataRequest(owner=type(self).__name__)
        request.score.add_request(param="sample_weight", alias=True)
        needs_groups = isinstance(self.shift, NaturalGroups) and self.shift.key is None
        request.score.add_request(param="groups", alias=needs_groups)
        return request

    def _accept_sample_weight(self) -> bool:
        # With routing off, searches ask this of every scorer in a dict of several.
        return True

    def __repr__(self) -> str:
        metric = getattr(self.metric, "__name__", self.metric)
        return f"BagScorer(shift={self.shift!r}, metric={metric!r})"


def _protocol(shift: Any) -> BagProtocol:
    if isinstance(shift, BagProtocol):
        return shift
    return _SHIFTS[check_option(shift, "shift", _SHIFTS)]


def _metric(metric: Any) -> Callable[..., Any]:
    if callable(metric):
        return metric
    return getattr(metrics, check_option(metric, "metric", metrics.__all__))
