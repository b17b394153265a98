"""Hashes that identify one model's answer for one item. They are part of the cache's format."""

from collections.abc import Mapping, Set
from hashlib import sha256
from numbers import Number
from typing import Any

import joblib
import numpy as np
from scipy.sparse import issparse

from skquant.source._items import list_items
from skquant.source._models import Model

_PLAIN = (str, bytes, Number, np.generic, np.ndarray, type(None))
# A memory address, which scikit-learn's text vectorizers keep and which differs in every process.
_VOLATILE = "_stop_words_id"


def item_keys(items: Any, model: Model, model_id: str) -> list[bytes]:
    """Hash each item together with the model's name and all that can be seen of the model."""
    prefix = sha256(_item_bytes(f"{model_id}\0{_fingerprint(model)}")).digest()
    return [sha256(prefix + _item_bytes(item)).digest() for item in list_items(items)]


def _item_bytes(item: Any) -> bytes:
    if isinstance(item, str):
        return b"text:" + item.encode(errors="surrogatepass")
    if issparse(item):
        item = (item.shape, item.indices.tolist(), item.data.tolist())
    elif isinstance(item, np.ndarray):
        if item.dtype.kind in "biuf":
            return f"array:{item.dtype.str}{item.shape}".encode() + item.tobytes()
        item = item.tolist()
    elif isinstance(item, Mapping):
        # A model may read a frame's columns by position, so their order counts.
        item = list(item.items())
    return b"object:" + joblib.hash(item, "sha1").encode()


def _fingerprint(model: Model) -> str:
    classifier = model.classifier
    if model.method == "pipeline":
        config = classifier.model.config
        revision = getattr(config, "_commit_hash", None)
        return f"pipeline {config.name_or_path} {revision} {model.pipeline_options()}"
    owner = getattr(classifier, "__self__", classifier)
    if hasattr(owner, "get_params"):
        method = getattr(classifier, "__name__", model.method)
        return f"{method} {joblib.hash(_describe(owner, ()), 'sha1')}"
    # A function's code is left out: fixing the bug that stopped a run must not bill it again.
    return model.method


def is_plain(value: Any) -> bool:
    """Whether ``value`` is only data, which the fingerprint is sure to tell from other data."""
    if isinstance(value, Mapping):
        return all(map(is_plain, value.values()))
    if isinstance(value, list | tuple | Set):
        return all(map(is_plain, value))
    return isinstance(value, _PLAIN)


def _describe(value: Any, parents: tuple[int, ...]) -> Any:
    """Reduce an estimator to its settings and learned state, without clients or counters."""
    if isinstance(value, np.ma.MaskedArray):
        # A search's results hold these, and joblib cannot hash them.
        return _describe(value.tolist(), parents)
    if isinstance(value, _PLAIN) or issparse(value):
        return value
    if id(value) in parents or isinstance(value, type):
        return getattr(value, "__name__", None)
    parents = (*parents, id(value))
    if isinstance(value, Set):
        return sorted(map(repr, value))
    if isinstance(value, list | tuple):
        return [_describe(entry, parents) for entry in value]
    if isinstance(value, Mapping):
        return {k: _describe(entry, parents) for k, entry in value.items() if k != _VOLATILE}
    kind = type(value)
    if kind.__module__.startswith("sklearn."):
        state = getattr(value, "__dict__", None)
        return kind.__name__, _describe(state, parents) if state else value
    if hasattr(value, "get_params"):
        learned = {name: entry for name, entry in vars(value).items() if name.endswith("_")}
        return kind.__name__, _describe(value.get_params(deep=False) | learned, parents)
    return getattr(value, "__name__", kind.__name__)
