"""Estimates for many groups in one pass."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from skquant._scores.labels import column_names
from skquant._scores.parts import encode_groups, key_columns
from skquant._scores.stream import ScoreCounts
from skquant._target import Target
from skquant._typing import Array, Seed
from skquant._validation import check_integer, check_same_index, draw_entropy
from skquant._wrappers import unwrap
from skquant.intervals import GroupEstimates
from skquant.intervals._bounds import Replicates, Request, share_bounds


def estimate_by_group(
    q: Any,
    target_scores: Any,
    groups: Any,
    *,
    n_resamples: int = 1000,
    random_state: Seed = None,
    sample_weight: Any = None,
    confidence_level: float = 0.95,
    scope: str | None = None,
    alternative: str = "two-sided",
    simultaneous: bool = False,
    n_jobs: int | None = None,
) -> GroupEstimates:
    """Estimate the shares in every group of a target.

    Parameters
    ----------
    q : fitted technique, pipeline or search, or a dict of them
        A dict gives each value of the first key, such as a platform, its own calibration; the
        target must then be in memory.
    target_scores : array-like, iterator of chunks, ScoreCounts or Dask collection
    groups : array-like of shape (n_items,), data frame, or dict or tuple of columns
        One or several keys for each item. For chunks, an iterator of the same.
    n_resamples : int, default=1000
        0 skips the intervals.
    random_state, sample_weight, confidence_level, scope, alternative, simultaneous, n_jobs
        As in ``predict_interval``. ``simultaneous`` is over each group's classes.

    Examples
    --------
    >>> import skquant as sq
    >>> q = sq.ProbabilisticCount().fit([0.1, 0.9], [0, 1])
    >>> result = sq.estimate_by_group(q, [0.2, 0.4, 0.9], ["b", "b", "a"], n_resamples=0)
    >>> result.groups.tolist(), result.prevalence[:, 1].round(2).tolist()
    (['a', 'b'], [0.9, 0.3])
    """
    if groups is None:
        raise ValueError("groups is None. Pass each item's group, or use predict_interval.")
    has_bounds = check_integer(n_resamples, "n_resamples", 0) > 0
    request = Request(confidence_level, n_resamples or 1000, scope, alternative, simultaneous)
    entropy = draw_entropy(random_state) if has_bounds else 0
    jobs = _split(q, target_scores, groups, sample_weight) if isinstance(q, Mapping) else None
    techniques: list[Any] = []
    targets, draws = [], []
    for estimator, items, keys, weights in jobs or [(q, target_scores, groups, sample_weight)]:
        technique, items = unwrap(estimator, items)
        stream = technique._open(items, weights, keys)
        if techniques and not np.array_equal(technique.classes_, techniques[0].classes_):
            raise ValueError("The techniques in q have different classes. Fit them alike.")
        techniques.append(technique)
        targets.append(
            technique._estimate_for_interval(stream)
            if has_bounds
            else technique._estimate(stream, False)
        )
        if has_bounds:
            request.check_size(sum(len(t.sizes) for t in targets), len(technique.classes_))
            # Separate calibrations err independently, and a shared one alike.
            seed = entropy + techniques.index(technique)
            draws.append(technique._replicates(targets[-1], request, seed, n_jobs))
    target = Target(
        [key for each in targets for key in each.keys or ()],
        np.concatenate([each.sizes for each in targets]),
        np.concatenate([each.prevalence for each in targets]),
    )
    drawn = Replicates.join(draws) if has_bounds else None
    low = high = np.full_like(target.prevalence, np.nan)
    if drawn is not None:
        low, high = share_bounds(drawn, target.prevalence, target.effective_sizes, request)
    keys = key_array(target.keys or [])
    return GroupEstimates(
        prevalence=target.prevalence,
        low=low,
        high=high,
        classes=techniques[0].classes_,
        assumption=" or ".join(dict.fromkeys(each.assumption for each in techniques)),
        confidence_level=confidence_level,
        scope=scope,
        n_labels=sum(each._calibrated.n_labels for each in set(techniques)),
        n_items=target.sizes[:, 0].round().astype(np.int64),
        total_weight=target.sizes[:, 1],
        replicates=None if drawn is None else drawn.widest().transpose(2, 0, 1),
        label_share=None if drawn is None else drawn.label_share,
        misfit=low[:, 0] if drawn is None else drawn.misfit,
        unsupported_share=low[:, 0] if drawn is None else drawn.unsupported_share,
        groups=keys,
        key_names=name_keys(groups, len(keys[0]) if isinstance(keys[0], tuple) else 1),
        _draws=drawn,
        _request=request,
    )


def _split(by_key: Mapping[Any, Any], items: Any, groups: Any, weights: Any) -> list[Any]:
    """Each first key's estimator, with its own rows."""
    counts = None
    if isinstance(items, ScoreCounts):
        items, counts = items.scores, items.counts
    if not hasattr(items, "__getitem__") or hasattr(items, "compute"):
        raise ValueError("A dict of techniques needs a target in memory. Make one call for each.")
    check_same_index(target_scores=items, groups=groups, sample_weight=weights)
    n_items = items.shape[0] if hasattr(items, "shape") else len(items)
    columns = key_columns(groups, n_items)
    keys, codes = encode_groups([columns[0]] if n_items > 1 else columns[0], n_items)
    jobs = []
    for code, key in enumerate(keys):
        if key not in by_key:
            raise ValueError(f"q has no technique for {key!r}. It has {list(by_key)}.")
        rows = np.flatnonzero(codes == code)
        own, own_counts, own_weights, *own_keys = (
            None if each is None else _safe_indexing(each, rows)
            for each in (items, counts, weights, *columns)
        )
        own = own if counts is None else ScoreCounts(own, own_counts)
        jobs.append((by_key[key], own, dict(enumerate(own_keys)), own_weights))
    return jobs


def key_array(keys: list[Any]) -> Array:
    return np.fromiter(keys, dtype=object) if isinstance(keys[0], tuple) else np.array(keys)


def name_keys(groups: Any, n_keys: int) -> list[str]:
    names = list(groups) if isinstance(groups, dict) else column_names(groups)
    if hasattr(type(groups), "levels"):  # a pandas MultiIndex
        names = [f"group_{k}" if name is None else name for k, name in enumerate(groups.names)]
    if names is None and n_keys == 1:
        names = [None if hasattr(groups, "chunks") else getattr(groups, "name", None) or "group"]
    return [str(name or "group") for name in names or (f"group_{k}" for k in range(n_keys))]
