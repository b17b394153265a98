"""A quick hash of each item's value, the same in every process and in every container.

It only chooses which fold's model scores an item, so a rare collision does no harm.
"""

from collections.abc import Mapping, Set
from numbers import Real
from pickle import PicklingError
from typing import Any
from zlib import crc32

import joblib
import numpy as np
from scipy.sparse import csr_array, issparse

from skquant._typing import Array
from skquant.source._items import as_numpy, is_frame

_BLOCK_VALUES = 2**18  # bounds the temporaries of a large array


def hash_items(items: Any) -> Array:
    """Return an unsigned 64-bit number for each row."""
    if issparse(items):
        rows = csr_array(items)
        bits = csr_array((_number_bits(rows.data), rows.indices, rows.indptr), rows.shape)
        return scramble(bits @ _multipliers(rows.shape[1]))
    if is_frame(items):
        by_position = items.items() if hasattr(items, "iloc") else enumerate(items)
        sums = np.zeros(len(items), np.uint64)
        for (_, column), factor in zip(by_position, _multipliers(items.shape[1]), strict=True):
            sums += _sum_rows(np.asarray(column)) * factor
        return scramble(sums)
    return scramble(_sum_rows(_as_array(items)))


def scramble(values: Array) -> Array:
    """SplitMix64's finalizer, after which every bit depends on every bit of the input."""
    values = (values ^ (values >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> 27)) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> 31)


def _multipliers(n_columns: int) -> Array:
    """An odd factor for each column. The first is 1, so a lone column hashes like a vector."""
    return scramble(np.arange(n_columns, dtype=np.uint64)) | np.uint64(1)


def _as_array(items: Any) -> Array:
    if hasattr(items, "__array__"):
        return np.asarray(as_numpy(items))
    return np.fromiter(items, dtype=object, count=len(items))


def _sum_rows(array: Array) -> Array:
    """Each row's bits times the columns' factors. Zeros add nothing, as in a sparse matrix."""
    rows = array.reshape(len(array), int(np.prod(array.shape[1:])))
    factors, sums = _multipliers(rows.shape[1]), np.empty(len(rows), np.uint64)
    step = 1 + _BLOCK_VALUES // max(rows.shape[1], 1)
    for start in range(0, len(rows), step):
        sums[start : start + step] = _bits(rows[start : start + step]) @ factors
    return sums


def _bits(block: Array) -> Array:
    if block.dtype.kind in "biuf":
        return _number_bits(block)
    if block.dtype.kind in "mM":
        return block.astype(f"{block.dtype.kind}8[us]").view(np.uint64)
    bits = np.fromiter(map(_object_bits, block.ravel().tolist()), np.uint64, block.size)
    return bits.reshape(block.shape)


def _number_bits(numbers: Array) -> Array:
    """In single precision, which hides the number's type and a transformer's rounding."""
    with np.errstate(over="ignore"):
        single = numbers.astype(np.float32) + np.float32(0)  # turns -0 into 0
    single[np.isnan(single)] = np.nan
    return single.view(np.uint32).astype(np.uint64)


def _object_bits(value: Any) -> int:
    if isinstance(value, str):
        return crc32(value.encode(errors="surrogatepass"))
    if isinstance(value, bytes):
        return crc32(value)
    if value is None or type(value).__name__ == "NAType":
        value = np.nan
    if isinstance(value, Real | np.bool_):
        return int(_number_bits(np.array([float(value)]))[0])
    if isinstance(value, Mapping | Set):
        entries = value.items() if isinstance(value, Mapping) else value
        return int(hash_items(list(entries)).sum())
    if isinstance(value, list | tuple):
        is_numeric = set(map(type, value)) <= {bool, int, float}
        value = np.array(value, dtype=float) if is_numeric else _as_array(value)
    if hasattr(value, "__array__"):
        return int(_sum_rows(_as_array(value)[None])[0])
    if hasattr(value, "isoformat"):
        return _object_bits(value.isoformat())
    try:
        return _object_bits(joblib.hash(value))
    except (PicklingError, TypeError):
        return _object_bits(repr(value))
