"""Unpacking the containers in which models return scores: tensors, model outputs and columns."""

from collections.abc import Iterator, Mapping, ValuesView
from typing import Any

import numpy as np
from scipy.sparse import issparse

from skquant.source._items import as_numpy, is_frame, list_items

_SCALARS = {float, int, bool, str, type(None), np.float64, np.float32}


def unpack_batch(returned: Any, n_items: int) -> Any:
    """An array, or a list with each item's answer. Anything else is left for the caller to name."""
    returned = _unwrap(returned)
    if isinstance(returned, tuple) and len(returned) == 1:
        # A network with return_dict=False gives (logits,).
        shape: Any = getattr(returned[0], "shape", ())
        returned = as_numpy(returned[0]) if len(shape) == 2 and shape[0] == n_items else returned
    if is_frame(returned):
        returned = _frame_rows(returned)
    elif isinstance(returned, Mapping):
        returned = _column_rows(returned, n_items)
    elif isinstance(returned, Iterator | ValuesView):
        return list(map(unpack_answer, returned))
    if isinstance(returned, list | tuple) and not set(map(type, returned)) <= _SCALARS:
        return list(map(unpack_answer, returned))
    if isinstance(returned, np.ndarray) and returned.ndim == 3 and returned.shape[1] == 1:
        return returned[:, 0]
    return returned


def unpack_answer(answer: Any) -> Any:
    """One item's answer in Python's own types, so that no tensor keeps its graph in memory."""
    if type(answer) in _SCALARS:
        return answer
    answer = _unwrap(answer)
    if isinstance(answer, Mapping):
        return {key: unpack_answer(value) for key, value in answer.items()}
    if isinstance(answer, np.ndarray):
        answer = answer.tolist()
    if not isinstance(answer, list | tuple):
        return answer
    answer = list(map(unpack_answer, answer))
    is_batch_of_one = len(answer) == 1 and isinstance(answer[0], list)
    return answer[0] if is_batch_of_one else answer


def _unwrap(value: Any) -> Any:
    """Take the logits out of a network's output, and turn a tensor into an array."""
    if isinstance(value, Mapping):
        if _has_rows(value.get("logits")):
            value = value["logits"]
        elif len(value) == 1 and getattr(only := next(iter(value.values())), "ndim", 0) == 2:
            value = only
    elif _has_rows(getattr(value, "logits", None)) and not hasattr(value, "iloc"):
        value = value.logits
    return value.toarray() if issparse(value) else as_numpy(value)


def _has_rows(value: Any) -> bool:
    return isinstance(value, list | tuple) or len(getattr(value, "shape", ())) > 0


def _frame_rows(frame: Any) -> list[Any]:
    names = list(frame.columns)
    if len(set(names)) == len(names):
        return list_items(frame)
    return [
        [{"label": name, "score": score} for name, score in zip(names, row, strict=True)]
        for row in frame.to_numpy().tolist()
    ]


def _column_rows(columns: Mapping[Any, Any], n_items: int) -> Any:
    """A dict for each item, from a dict with a column for each class."""
    if not columns or not all(_has_rows(c) and len(c) == n_items for c in columns.values()):
        return columns
    values = [np.asarray(c) if hasattr(c, "to_numpy") else as_numpy(c) for c in columns.values()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*values, strict=True)]
