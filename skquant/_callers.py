"""Guards against two ways in which scikit-learn's wrappers would spoil the base in silence.

A ``Pipeline`` hands fit parameters to its last step untransformed, and cross-validation slices
any that is as long as the sample. Neither leaves a trace in the data, so ``fit`` looks at who
is calling it.
"""

import inspect
from collections.abc import Iterator
from types import FrameType
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from skquant._scores.stream import Reader, ScoreCounts, is_dask
from skquant._typing import Array


def _callers() -> Iterator[tuple[str, FrameType]]:
    frame = inspect.currentframe()
    while frame is not None:
        yield frame.f_globals.get("__name__", ""), frame
        frame = frame.f_back


def refuse_sliced_base(items: Any, base: Any, n_labels: int) -> None:
    """Refuse a base that cross-validation has cut down along with the sample."""
    if isinstance(base, ScoreCounts | Iterator) or is_dask(base):
        return
    n_base = base.shape[0] if hasattr(base, "shape") else len(base)
    if n_base != n_labels or _are_equal(items, base):
        return
    if any(module.startswith("sklearn.model_selection") for module, _ in _callers()):
        raise ValueError(
            "base_scores is exactly as long as the labeled sample, so cross-validation slices it "
            "into folds too. Leave one item out of the base, so that the lengths differ."
        )


def through_pipeline(estimator: Any, reader: Reader, items: Any, base: Any) -> Any:
    """The base as the steps before ``estimator`` would give it."""
    steps = _skipped_steps(estimator)
    if not steps:
        return base
    if not (isinstance(base, ScoreCounts | Iterator) or is_dask(base)):
        # The base may be raw or transformed already; the right form holds the labeled items.
        labeled = reader.scores(items, "scores")
        for needed in (steps, []):
            try:
                candidate = base
                for step in needed:
                    candidate = step.transform(candidate)
                is_unchanged = bool(needed) and _are_equal(candidate, base)
                if is_unchanged or _holds(reader.scores(candidate, "base_scores"), labeled):
                    return candidate
            except (ValueError, TypeError, AttributeError):
                continue
    raise ValueError(
        "A Pipeline does not pass base_scores through its earlier steps, and neither form of "
        "the base holds the labeled items. Call sklearn.set_config(enable_metadata_routing=True) "
        'and build the pipeline with transform_input=["base_scores"].'
    )


def _skipped_steps(estimator: Any) -> list[Any]:
    steps: list[Any] = []
    for module, frame in _callers():
        pipeline = frame.f_locals.get("self") if module.endswith("learn.pipeline") else None
        if isinstance(pipeline, Pipeline) and _ends_in(pipeline, estimator):
            estimator = pipeline
            if "base_scores" not in (pipeline.transform_input or ()):
                earlier = [step for _, step in pipeline.steps[:-1] if hasattr(step, "transform")]
                steps = earlier + steps
        elif module.startswith("sklearn.model_selection") and "self" in frame.f_locals:
            estimator = frame.f_locals["self"]  # a search that is itself a pipeline's last step
    return steps


def _ends_in(pipeline: Pipeline, estimator: Any) -> bool:
    return pipeline.steps[-1][1] is estimator


def _are_equal(first: Any, second: Any) -> bool:
    if hasattr(first, "tocsr") and hasattr(second, "tocsr"):
        return bool(first.shape == second.shape and (first != second).nnz == 0)
    return first is second or bool(np.array_equal(first, second))


def _holds(base: Array, labeled: Array) -> bool:
    if base.shape[1:] != labeled.shape[1:]:
        return False
    base, labeled = (each.reshape(len(each), -1)[:, -1].astype("f4") for each in (base, labeled))
    return bool(np.isin(np.unique(labeled), base).mean() > 0.9)
