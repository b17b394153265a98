"""Counting, selecting and reading the rows of lists, arrays, sparse matrices and data frames."""

from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any

import numpy as np
from scipy.sparse import issparse

from skquant._typing import Array


def check_items(items: Any) -> Any:
    """Return an ordered collection. What it holds is for the classifier to judge."""
    if issparse(items):
        return items
    if isinstance(items, str | bytes | Mapping | Set):
        raise TypeError(f"The items are a single {type(items).__name__}. Pass a list of items.")
    if isinstance(items, Iterator):
        return list(items)
    return items if hasattr(items, "__len__") else np.atleast_1d(np.asarray(items))


def count_items(items: Any) -> int:
    return items.shape[0] if issparse(items) else len(items)


def take_items(items: Any, positions: Sequence[int] | Array) -> Any:
    """Select rows by position, in a container of the same kind."""
    if issparse(items):
        return items.tocsr()[positions]
    at = np.asarray(positions, dtype=np.intp)
    # The take method of an array or a tensor would flatten it.
    if hasattr(items, "take") and not hasattr(items, "device"):
        return items.take(at)
    if hasattr(items, "shape"):
        return items[at]
    return [items[position] for position in at.tolist()]


def list_items(items: Any) -> list[Any]:
    """List the rows: Python's own scalars from a column, and dicts from a data frame."""
    if issparse(items):
        rows = items.tocsr()
        return [rows[[position]] for position in range(rows.shape[0])]
    if is_frame(items):
        if len(set(items.columns)) < len(items.columns):
            raise ValueError("The items have two columns with the same name. Rename one.")
        return items.to_dict("records") if hasattr(items, "iloc") else items.to_dicts()
    return items.tolist() if getattr(items, "ndim", None) == 1 else list(items)


def as_numpy(values: Any) -> Any:
    """An array for a tensor, on any device and with any gradient. Other values stay as they are."""
    if hasattr(type(values), "detach") and hasattr(type(values), "cpu"):
        values = values.detach().cpu()
        # NumPy has no bfloat16 and no 8-bit floats.
        is_foreign = str(values.dtype).startswith(("torch.bfloat", "torch.float8"))
        return (values.float() if is_foreign else values).numpy()
    if str(getattr(values, "dtype", "")) == "bfloat16" and hasattr(values, "__array__"):
        return np.asarray(values).astype(np.float32)
    return values


def is_frame(values: Any) -> bool:
    """Recognize a pandas or Polars data frame without importing either."""
    return hasattr(type(values), "columns") and hasattr(values, "to_dict")
