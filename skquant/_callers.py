"""Guards against two ways in which scikit-learn's wrappers would spoil the base in silence.

A ``Pipeline`` hands fit parameters to its last step untransformed, and cross-validation slices
any that is as long as the sample. Neither leaves a trace in the data, so ``fit`` looks at who
is calling it.
"""

import inspect
from collections.abc import Iterator, Mapping, Sized
from itertools import chain, islice
from numbers import Real
from types import FrameType
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

from skquant._scores.stream import ScoreCounts, is_dask

_MIN_NEW_VALUES = 10
_ROUTE_IT = (
    "Call sklearn.set_config(enable_metadata_routing=True), build every pipeline with "
    'transform_input=["base_scores"], and pass the raw base.'
)


def refuse_sliced_base(items: Any, base: Any, n_labels: int) -> None:
    """Refuse a base that cross-validation cuts down along with the sample, or uses up."""
    modules = (frame.f_globals.get("__name__", "") for frame in _callers())
    if not any(module.startswith("sklearn.model_selection") for module in modules):
        return
    if isinstance(base, Iterator):
        raise ValueError(
            "base_scores is an iterator, which cross-validation's first fold would use up. "
            "Pass an array, a memory map, ScoreCounts or a Dask collection."
        )
    # A Dask data frame's length is lazy, and cross-validation cannot slice one.
    shape = getattr(base, "shape", None) or [len(base) if isinstance(base, Sized) else None]
    if isinstance(shape[0], int) and shape[0] == n_labels and not _are_equal(base, items):
        raise ValueError(
            "base_scores is exactly as long as the labeled sample, so cross-validation slices it "
            "into folds too. Leave one item out of the base, so that the lengths differ; or, if "
            "the sample is the whole base, leave base_scores out."
        )


def through_pipeline(estimator: Any, items: Any, base: Any) -> Any:
    """``base`` in the form of the labeled ``items``, after any steps before ``estimator``."""
    steps, raw = _skipped_steps(estimator)
    if not steps:
        return base
    shown = base
    if isinstance(base, Iterator):
        first = list(islice(base, 1))
        shown, base = first[0] if first else raw, chain(first, base)
    return transform(steps, base) if _is_raw(shown, raw, items) else base


def refuse_blind_workers() -> None:
    """Refuse a parallel search inside a pipeline, since its workers cannot see the pipeline.

    Cloning is the only thing that such a search is sure to do with a technique in this process.
    """
    search, given = next(_fit_calls(), (None, {}))
    if not (hasattr(search, "refit") and isinstance(given.get("params"), dict)):
        return
    names = ("base_scores", _alias(search))
    bases = [value for key, value in given["params"].items() if key.split("__")[-1] in names]
    if bases and effective_n_jobs(getattr(search, "n_jobs", 1)) > 1:
        steps, raw = _skipped_steps(search)
        if steps and not _are_equal(raw, given["X"]) and _is_raw(bases[0], raw, given["X"]):
            raise ValueError(
                "A search's workers would get base_scores without the earlier steps of the "
                f"Pipeline around it. Put the pipeline inside the search, or: {_ROUTE_IT}"
            )


def earlier_steps(pipeline: Pipeline) -> list[Any]:
    return [step for _, step in pipeline.steps[:-1] if hasattr(step, "transform")]


def transform(steps: list[Any], items: Any) -> Any:
    """Pass items, counted items or chunks through fitted ``steps``."""
    if isinstance(items, ScoreCounts):
        return ScoreCounts(transform(steps, items.scores), items.counts)
    if isinstance(items, Iterator):
        return (transform(steps, chunk) for chunk in items)
    for step in steps:
        items = step.transform(items)
    return items


def _callers() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame is not None:
        yield frame
        frame = frame.f_back


def _fit_calls() -> Iterator[tuple[Any, Mapping[str, Any]]]:
    """The estimators whose ``fit`` is running, innermost first, with its arguments."""
    for frame in _callers():
        if frame.f_code.co_name == "fit" and isinstance(frame.f_locals.get("self"), BaseEstimator):
            yield frame.f_locals["self"], frame.f_locals


def _alias(estimator: Any) -> str:
    """The name by which the technique inside pipelines and searches requests its base."""
    if isinstance(estimator, Pipeline):
        return _alias(estimator.steps[-1][1])
    if hasattr(estimator, "refit") and hasattr(estimator, "estimator"):
        return _alias(estimator.estimator)
    requests = getattr(get_routing_for_object(estimator), "fit", None)
    alias = requests and requests.requests.get("base_scores")
    return alias if isinstance(alias, str) else "base_scores"


def _skipped_steps(estimator: Any) -> tuple[list[Any], Any]:
    """The steps that the base went around, and the sample as the first of them got it."""
    steps: list[Any] = []
    raw, is_routed = None, False
    for caller, given in _fit_calls():
        if isinstance(caller, Pipeline) and caller is not estimator:
            if caller.steps[-1][1] is not estimator:
                break
            # An alias is resolved only on the last hop, into the technique itself.
            is_wrapper = isinstance(estimator, Pipeline) or hasattr(estimator, "refit")
            name = _alias(estimator) if is_wrapper else "base_scores"
            if name in (caller.transform_input or ()):
                is_routed |= bool(earlier_steps(caller))
            elif earlier_steps(caller):
                if is_routed:
                    raise ValueError(f"base_scores skipped an outer Pipeline's steps. {_ROUTE_IT}")
                steps, raw = earlier_steps(caller) + steps, given["X"]
        estimator = caller
    return steps, raw


def _is_raw(base: Any, raw: Any, transformed: Any) -> bool:
    """Whether the base is like the sample before the steps, and not like it after them.

    Users pass it either way. Its type and width tell which, or else the labeled rows in it do.
    """
    if _are_equal(raw, transformed):
        return True
    base = base.scores if isinstance(base, ScoreCounts) else base
    if not (isinstance(base, Iterator) or is_dask(base)):
        base, *samples = (_as_rows(each) for each in (base, raw, transformed))
        matches = [float(_form(each) == _form(base)) for each in samples]
        if all(matches):
            known, before, after = (_fingerprints(each) for each in (base, *samples))
            matches = [_share_held(known, before, after), _share_held(known, after, before)]
            # A cap or a threshold makes so few new values that a raw base may have them too.
            if len(np.setdiff1d(after, before)) < _MIN_NEW_VALUES:
                matches[1] = min(matches[1], 0.5)
        if max(matches) > 0.9 and min(matches) < 0.1:
            return matches[0] > matches[1]
    raise ValueError(
        "A Pipeline does not pass base_scores through its earlier steps, and the base does not "
        f"show whether it has been through them already. {_ROUTE_IT}"
    )


def _share_held(base: Any, sample: Any, rival: Any) -> float:
    """The share of the sample's values in the base; if less, of those that its rival form lacks."""
    base, (values, counts) = np.unique(base), np.unique(sample, return_counts=True)
    found, is_telling = np.isin(values, base), ~np.isin(values, rival)
    # A few much-repeated values, such as 0 and 1, turn up in any base by chance. They count
    # only if the base has few others.
    if not is_telling.any() or (counts == 1).mean() + found.sum() / len(base) < 0.5:
        return 0.0
    return float(min(found.mean(), found[is_telling].mean()))


def _as_rows(items: Any) -> Any:
    if issparse(items):
        return items
    # As objects, texts are not padded to the longest one, and rows may differ in length.
    rows = np.asarray(items, dtype=object if isinstance(items, list | tuple) else None)
    if rows.dtype == object and all(isinstance(value, Real) for value in rows.flat):
        rows = rows.astype(float)
    return rows.reshape(len(rows), -1)


def _form(rows: Any) -> tuple[bool, int]:
    return rows.dtype.kind in "biuf", rows.shape[1]


def _fingerprints(rows: Any) -> Any:
    """A number for each row. Single precision hides the rounding that differs between batches."""
    if _form(rows)[0]:
        mixed = rows @ np.random.default_rng(0).uniform(1, 2, rows.shape[1])
        return np.nan_to_num(mixed).astype(np.float32)
    return np.array([hash(repr(row)) for row in rows.tolist()])


def _are_equal(first: Any, second: Any) -> bool:
    if first is second:
        return True
    first, second = _as_rows(first), _as_rows(second)
    is_alike = _form(first) == _form(second)
    return is_alike and np.array_equal(_fingerprints(first), _fingerprints(second))
