"""Hashes that identify one model's answer for one item. They are part of the cache's format."""

import os
from collections.abc import Mapping, Set
from hashlib import sha256
from numbers import Number
from typing import Any

import joblib
import numpy as np
from scipy.sparse import issparse

from skquant.source._cache import Cache
from skquant.source._identity import identify
from skquant.source._items import as_numpy, list_items
from skquant.source._models import Model
from skquant.source._pipelines import pipeline_options

_PLAIN = (str, bytes, Number, np.generic, np.ndarray, type(None))
# A memory address, which scikit-learn's text vectorizers keep and which differs in every process.
_VOLATILE = "_stop_words_id"


def item_keys(items: Any, model: Model, model_id: str, cache: Cache) -> list[bytes]:
    """Hash each item together with the model's name and all that can be seen of the model."""
    prefix = _prefix(model, model_id, cache)
    return [sha256(prefix + _item_bytes(item)).digest() for item in list_items(items)]


def _prefix(model: Model, model_id: str, cache: Cache) -> bytes:
    """What the keys of one model's answers start from.

    Folders in use hold answers under a fingerprint, which changes between processes for some
    models and is shared by others. So the first model to come with a fingerprint keeps it for good.
    """

    def from_fingerprint() -> bytes:
        return sha256(_item_bytes(f"{model_id}\0{_fingerprint(model)}")).digest()

    identity = identify(model)
    if identity is None:
        return from_fingerprint()
    identity = sha256(_item_bytes(model_id) + identity).digest()
    if prefix := cache.find_prefix(identity):
        return prefix
    is_doubtful = model.method == "pipeline" and _has_doubtful_answers(model.classifier)
    return cache.take_prefix(identity, identity if is_doubtful else from_fingerprint())


def _has_doubtful_answers(pipeline: Any) -> bool:
    """Whether answers under the fingerprint may be of another revision, or lack a namesake."""
    config = pipeline.model.config
    names = list((getattr(config, "id2label", None) or {}).values())
    is_pinned = getattr(config, "_commit_hash", None) or os.path.isdir(config.name_or_path)
    return not is_pinned or len(set(names)) < len(names)


def _item_bytes(item: Any) -> bytes:
    if isinstance(item, str):
        return b"text:" + item.encode(errors="surrogatepass")
    item = as_numpy(item)  # a pickled tensor holds its memory address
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
        options = pipeline_options(classifier, model.class_names)
        return f"pipeline {config.name_or_path} {revision} {options}"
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
