"""Group keys that are times in a zone. They are told apart by instant, and keep their zone."""

from datetime import UTC, datetime
from typing import Any

import numpy as np

from skquant._typing import Array


def zoned_instants(column: Any) -> Array | None:
    """The times as plain numbers or UTC dates, or None unless they have a zone."""
    dtype: Any = getattr(column, "dtype", None)
    if getattr(dtype, "tz", None) is not None:  # pandas
        return np.asarray(column, dtype=f"datetime64[{dtype.unit}]")
    if getattr(dtype, "time_zone", None) is not None:  # Polars, whose keys are Python's dates
        return np.asarray(column).astype("datetime64[us]")
    values = column if isinstance(column, list | tuple | np.ndarray) else ()
    if len(values) and all(map(_is_zoned, values)):
        return np.array([value.timestamp() for value in values])
    return None


def zoned_keys(column: Any, codes: Array) -> Array:
    """A value of ``column`` for each code."""
    rows = np.empty(codes.max() + 1, dtype=np.intp)
    rows[codes] = np.arange(len(codes))
    by_position = getattr(column, "iloc", column)
    values = (
        [column[row] for row in rows] if isinstance(column, list | tuple) else by_position[rows]
    )
    return np.fromiter(map(_comparable, values), dtype=object)


def in_utc(key: Any) -> Any:
    """A key, or a tuple of them, such that times in any zone are equal if their instants are."""
    if isinstance(key, tuple):
        return tuple(map(in_utc, key))
    return key.astimezone(UTC) if _is_zoned(key) else key


def _is_zoned(value: Any) -> bool:
    return isinstance(value, datetime) and value.tzinfo is not None


def _comparable(time: datetime) -> datetime:
    is_plain = type(time) is datetime
    if is_plain and time.replace(fold=0).utcoffset() != time.replace(fold=1).utcoffset():
        return _RepeatedTime(*time.timetuple()[:6], time.microsecond, time.tzinfo, fold=time.fold)
    return time


class _RepeatedTime(datetime):
    """A time in the hour that repeats when clocks go back. Python holds both of them equal."""

    __hash__ = datetime.__hash__

    def __eq__(self, other: Any) -> bool:
        return _is_zoned(other) and self.timestamp() == other.timestamp()

    def __ne__(self, other: Any) -> bool:
        return not self == other

    def __lt__(self, other: Any) -> bool:
        return self.timestamp() < other.timestamp() if _is_zoned(other) else NotImplemented

    def __gt__(self, other: Any) -> bool:
        return self.timestamp() > other.timestamp() if _is_zoned(other) else NotImplemented
