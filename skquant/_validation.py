"""Checks on users' arguments. Each error names the argument, the cause and the remedy."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.sparse import issparse

from skquant._scores.shuffles import refuse_shuffled
from skquant._typing import Array, Seed

MAX_CLASSES = 1_000
MAX_GROUPS = 1_000_000
MAX_RESAMPLES = 1_000_000


def as_numbers(values: Any, name: str) -> Array:
    """View ``values`` as an array of real numbers, without copying one that already is."""
    if issparse(values):
        raise TypeError(f"{name} is sparse. Pass a dense array, such as {name}.toarray().")
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O":
            array = np.where(is_missing(array), np.nan, array).astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(_not_numbers(name, str(error))) from None
    if array.dtype.kind not in "biuf":
        raise ValueError(_not_numbers(name, f"its type is {array.dtype}"))
    return array


def _not_numbers(name: str, cause: str) -> str:
    return (
        f"{name} must hold real numbers, but {cause}. "
        "To pass raw items in place of scores, set source=ScoreSource(classifier)."
    )


def is_missing(values: Array) -> Array:
    """Mark None, NaN, NaT and pandas' NA."""
    if values.dtype.kind != "O":
        return values != values
    marks = [v is None or type(v).__name__ == "NAType" or v != v for v in values.flat]
    return np.array(marks, dtype=bool).reshape(values.shape)


def refuse_rows(bad: Array, name: str, problem: str, remedy: str, start: int = 0) -> None:
    """Raise with the count and first position of the ``bad`` entries, if there are any."""
    if bad.any():
        raise ValueError(
            f"{name} has {np.count_nonzero(bad)} {problem}, "
            f"the first at position {start + np.argwhere(bad)[0, 0]}. {remedy}"
        )


def check_finite(scores: Array, name: str, start: int = 0) -> None:
    """Refuse NaN and infinite scores."""
    remedy = "Score those items again, or leave them out."
    refuse_rows(~np.isfinite(scores), name, "NaN or infinite value(s)", remedy, start)


def as_scores(scores: Any, name: str) -> Array:
    """View scores as shape (n,) or (n, n_columns >= 2), without reading their values."""
    array = as_numbers(scores, name)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim not in (1, 2) or array.shape[1:] == (0,):
        raise ValueError(
            f"{name} has shape {array.shape}. Pass one score per item, or one column per class."
        )
    if array.ndim == 2 and array.shape[1] > MAX_CLASSES:
        raise ValueError(
            f"{name} has {array.shape[1]} columns, over the limit of {MAX_CLASSES} classes. "
            "Pass one row per item, or merge classes."
        )
    return array


def check_scores(scores: Any, name: str) -> Array:
    """Return finite float scores of shape (n,) or (n, n_columns >= 2), with n > 0."""
    array = as_scores(scores, name)
    if len(array) == 0:
        raise ValueError(f"{name} is empty. Pass at least one item.")
    check_finite(array, name)
    return array.astype(float, copy=False)


def check_length(values: Any, n_items: int, name: str) -> None:
    """Refuse ``values`` that do not have one entry per item."""
    if len(values) != n_items:
        raise ValueError(
            f"{name} has length {len(values)}, but there are {n_items} items. "
            "Pass one value per item."
        )


def check_column(values: Any, n_items: int, name: str) -> Array:
    """Return one value of any type per item, none of them missing."""
    refuse_shuffled(values, name)
    array = np.asarray(values)
    if array.dtype.kind == "U" and isinstance(values, list | tuple):
        # NumPy spells a NaN among strings as the word "nan".
        array = np.asarray(values, dtype=object)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{name} has shape {array.shape}. Pass one value per item.")
    check_length(array, n_items, name)
    refuse_rows(is_missing(array), name, "missing value(s)", "Fill them in, or drop those items.")
    return np.asarray(array.tolist()) if array.dtype.kind == "O" else array


def check_weights(weights: Any, n_items: int, name: str, start: int = 0) -> Array:
    """Return one finite, non-negative float per item."""
    refuse_shuffled(weights, name)
    array = as_numbers(weights, name).astype(float, copy=False)
    if array.ndim != 1:
        raise ValueError(f"{name} has shape {array.shape}. Pass one weight per item.")
    check_length(array, n_items, name)
    bad = ~((array >= 0) & (array < np.inf))
    refuse_rows(bad, name, "negative, NaN or infinite value(s)", "Use zero or more.", start)
    return array


def has_index(values: Any) -> bool:
    """Whether this is a pandas series or data frame."""
    return hasattr(getattr(values, "index", None), "equals")


def check_same_index(**arguments: Any) -> None:
    """Refuse pandas objects that hold the same rows in different orders."""
    indexed = [(name, value.index) for name, value in arguments.items() if has_index(value)]
    for position, (first, index) in enumerate(indexed):
        for name, other in indexed[position + 1 :]:
            if len(other) == len(index) and not index.equals(other) and other.isin(index).all():
                raise ValueError(
                    f"{first} and {name} have the same index in different orders, so their rows "
                    f"would be paired wrongly. Align them with {name}.loc[{first}.index]."
                )


def check_integer(value: Any, name: str, low: int, high: float = np.inf) -> int:
    """Return ``value`` if it is a whole number from ``low`` to ``high``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        bounds = f"from {low} to the limit of {high:,}" if high < np.inf else f"of {low} or more"
        raise ValueError(f"{name} must be a whole number {bounds}, got {value!r}.")
    return int(value)


def check_between(value: Any, name: str, low: float = -np.inf, high: float = np.inf) -> float:
    """Return ``value`` if it is a number strictly between ``low`` and ``high``."""
    if not isinstance(value, Real) or not low < float(value) < high:
        raise ValueError(f"{name} must be a number between {low} and {high}, got {value!r}.")
    return float(value)


def check_option(value: Any, name: str, options: Any) -> Any:
    """Return ``value`` if it is one of ``options``."""
    if not isinstance(value, str | None) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}.")
    return value


def check_rng(random_state: Seed) -> np.random.Generator:
    """Turn a seed, Generator or RandomState into a Generator."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31))
    return np.random.default_rng(random_state)


def draw_entropy(random_state: Seed) -> int:
    """One number from which any worker can derive its own random stream."""
    return int(check_rng(random_state).integers(2**63))
