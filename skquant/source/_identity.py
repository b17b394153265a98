"""Digests of what a model has learned, the same in every process and after pickling."""

from collections.abc import Iterator, Mapping, Set
from datetime import date, timedelta
from enum import Enum
from functools import partial
from hashlib import sha256
from numbers import Number
from pathlib import PurePath
from re import Pattern
from types import CodeType
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from skquant.source._items import as_numpy, is_frame
from skquant.source._models import Model
from skquant.source._pipelines import pipeline_options

_SCALARS = (str, bytes, Number, type(None))
_KNOWN_BY_REPR = (*_SCALARS, slice, range, date, timedelta, Enum, PurePath, Pattern, np.dtype)
# A memory address, and a search's timings.
_VOLATILE = ("_stop_words_id", "cv_results_", "refit_time_")
# How XGBoost, LightGBM and Keras give what they have learned.
_EXPORTS = ("save_raw", "model_to_string", "get_weights")
# Training moves nearly all of a tensor's weights, and reading all of a network's takes seconds.
_WEIGHTS_PER_TENSOR = 1024


def identify(model: Model) -> bytes | None:
    """A digest of an estimator or a pipeline. None for a function, which shows nothing."""
    classifier = model.classifier
    owner = getattr(classifier, "__self__", classifier)
    if model.method == "pipeline":
        state = _pipeline_state(classifier, model.class_names)
    elif hasattr(owner, "get_params"):
        state = [getattr(classifier, "__name__", model.method), owner]
    else:
        return None
    return _digest(_pieces(state, ()))


def glance(classifier: Any) -> bytes:
    """A digest of a few numbers that a scikit-learn estimator has learned, quick at any size."""
    return _digest(_first_numbers(getattr(classifier, "__self__", classifier), depth=8))


def _digest(pieces: Iterator[bytes]) -> bytes:
    digest = sha256()
    for piece in pieces:
        digest.update(len(piece).to_bytes(8, "little"))
        digest.update(piece)
    return digest.digest()


def _is_sklearn(value: Any) -> bool:
    return type(value).__module__.startswith("sklearn.")


def _first_numbers(value: Any, depth: int) -> Iterator[bytes]:
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        yield value.flat[:64].tobytes()
    elif depth and _is_sklearn(value):
        # A tree has no attributes of its own to list.
        state = getattr(value, "__dict__", None) or {"value": getattr(value, "value", None)}
        for name in sorted(state):
            yield from _first_numbers(state[name], depth - 1)
    elif depth and isinstance(value, list | tuple | np.ndarray):
        entries = value.flat if isinstance(value, np.ndarray) else value
        for entry in (*entries[:2], *entries[2:][-1:]):
            yield from _first_numbers(entry, depth - 1)


def _pipeline_state(pipeline: Any, class_names: Any) -> list[Any]:
    """The weights stand for the revision, which recent releases of Transformers do not keep."""
    config, tokenizer = pipeline.model.config, getattr(pipeline, "tokenizer", None)
    steps = ("preprocess", "forward", "postprocess")
    return [
        pipeline.task.replace("sentiment-analysis", "text-classification"),
        pipeline_options(pipeline, class_names),
        [getattr(pipeline, f"_{step}_params", None) for step in steps],
        [getattr(config, name, None) for name in ("name_or_path", "_commit_hash", "id2label")],
        getattr(config, "problem_type", None),
        [getattr(tokenizer, n, None) for n in ("name_or_path", "vocab_size", "model_max_length")],
        pipeline.model,
    ]


def _pieces(value: Any, parents: tuple[int, ...]) -> Iterator[bytes]:
    """The value's content, free of memory layout, of padding and of which parts are shared."""
    value = as_numpy(value.item() if isinstance(value, np.generic) else value)
    if isinstance(value, _KNOWN_BY_REPR):
        yield ascii(value).encode()
    elif type(value) in (np.ndarray, np.memmap) and value.dtype.kind in "biufcmM":
        yield f"{value.dtype.str}{value.shape}".encode()
        yield value.tobytes()
    elif id(value) in parents:
        yield b"cycle"
    else:
        kind, parts = _take_apart(value)
        yield f"{kind} {len(parts)}".encode()
        if set(map(type, parts)) <= {str, int, float}:  # spares a large vocabulary the recursion
            yield ascii(parts).encode()
        else:
            for part in parts:
                yield from _pieces(part, (*parents, id(value)))


def _take_apart(value: Any) -> tuple[str, list[Any]]:
    """The kind of a value, and what tells it from others of its kind."""
    if isinstance(value, np.ndarray):
        fields = value.dtype.names
        return "array", [value[name] for name in fields] if fields else [value.tolist()]
    if issparse(value):
        rows = csr_array(value, copy=True)
        rows.sum_duplicates()
        return "sparse", [rows.shape, rows.indptr.astype(int), rows.indices.astype(int), rows.data]
    if isinstance(value, list | tuple):
        return "list", list(value)
    if isinstance(value, Set):
        return "set", sorted(_digest(_pieces(entry, ())) for entry in value)
    if isinstance(value, Mapping):
        keys = sorted((key for key in value if key not in _VOLATILE), key=str)
        return "dict", [keys, [value[key] for key in keys]]
    if isinstance(value, partial):
        return "partial", [value.func, value.args, value.keywords]
    if isinstance(value, CodeType):
        return "code", [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, type):
        return value.__name__, []
    name = str(getattr(value, "__name__", type(value).__name__))
    return name, _lambda_parts(value) if name == "<lambda>" else _learned_parts(value)


def _lambda_parts(function: Any) -> list[Any]:
    """Other functions go by name, so that fixing a bug in one bills nothing again."""
    held = [cell.cell_contents for cell in function.__closure__ or ()]
    held += function.__defaults__ or ()
    return [function.__code__, [value for value in held if isinstance(value, _SCALARS)]]


def _learned_parts(value: Any) -> list[Any]:
    """An object's settings and learned state, without clients or counters."""
    kind = type(value)
    if _is_sklearn(value):
        if hasattr(kind, "get_n_calls"):  # a tree of neighbors, which counts its queries
            return [np.asarray(value.data), np.asarray(value.sample_weight)]
        return [vars(value)] if hasattr(value, "__dict__") else list(value.__reduce__()[1:])
    if hasattr(kind, "get_params"):
        state = getattr(value, "__dict__", {}).items()
        learned = {name: entry for name, entry in state if name.endswith("_") or _is_learned(entry)}
        return [value.get_params(deep=False), learned]
    if hasattr(kind, "state_dict"):
        return [{name: _some_weights(tensor) for name, tensor in value.state_dict().items()}]
    if hasattr(kind, "to_numpy"):
        names = list(value.columns) if is_frame(value) else None
        return [names, np.asarray(getattr(value, "index", ())), value.to_numpy()]
    return [_export(value, name) for name in _EXPORTS if hasattr(kind, name)]


def _export(value: Any, method: str) -> Any:
    exported = getattr(value, method)()
    return bytes(exported) if isinstance(exported, bytearray) else exported


def _is_learned(value: Any) -> bool:
    """Whether an attribute is a model or its weights, even without the trailing underscore."""
    marks = ("get_params", "state_dict", *_EXPORTS)
    is_model = any(hasattr(type(value), mark) for mark in marks)
    return is_model or isinstance(value, np.ndarray) or issparse(value)


def _some_weights(tensor: Any) -> Any:
    # A tensor that was offloaded to disk has no values here.
    if not hasattr(tensor, "reshape") or getattr(tensor, "is_meta", False):
        return None
    flat = tensor.reshape(-1)
    # An odd step does not keep to the same columns of a matrix.
    return [tuple(tensor.shape), flat[:: (len(flat) // _WEIGHTS_PER_TENSOR) | 1]]
