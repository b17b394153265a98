"""Group keys: matching them between data sets, and finding their time order."""

import datetime
import re
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np

from skquant._groups import name_keys
from skquant._typing import Array

_ISO_DATE = re.compile(r"\d{4}-(0[1-9]|1[0-2])(-\d\d([T ]\d\d(:\d\d){0,2})?)?")
_PART_OF_YEAR = re.compile(r"(\d{4})-?([WQ])(\d\d?)")
_NUMBERED = re.compile(r"(\D*)(\d+)")
_PERIOD_NAME = re.compile(r"(hour|day|week|fortnight|month|quarter|year|period|wave)s?[ _-]?", re.I)
_DAYS = {"year": 365.25, "W": 7.0, "Q": 365.25 / 4}


def check_groups(base_scores: Any, sample_groups: Any, base_groups: Any) -> None:
    if base_groups is not None and (base_scores is None or sample_groups is None):
        raise ValueError("base_groups needs base_scores and sample_groups. Pass all three.")
    if base_groups is None and base_scores is not None and sample_groups is not None:
        raise ValueError(
            "sample_groups with base_scores needs base_groups too, since the shift is learned "
            "from each group's scores. Pass the group of every base item."
        )
    check_key_order(name_keys(sample_groups, 0), base_groups, "base_groups")


def check_key_order(names: list[str], groups: Any, argument: str) -> None:
    """Keys are matched by position, so the same names in another order would match wrongly."""
    given = name_keys(groups, 0)
    if given != names and sorted(given) == sorted(names):
        raise ValueError(
            f"{argument} has the keys {given}, but sample_groups has them as {names}. Pass them "
            "in that order."
        )


def _in_days(value: Any) -> float | None:
    """A date, or text that plainly names a period, as days since 1970."""
    if isinstance(value, str):
        if match := _PART_OF_YEAR.fullmatch(value):
            year, unit, number = match.groups()
            return (int(year) - 1970) * _DAYS["year"] + (int(number) - 1) * _DAYS[unit]
        if not _ISO_DATE.fullmatch(value):
            return None
    value = getattr(value, "start_time", value)  # a pandas period
    if isinstance(value, datetime.datetime) and value.tzinfo is not None:
        return value.timestamp() / 86_400
    if not isinstance(value, str | datetime.date | np.datetime64):
        return None
    try:
        return float(np.array(value, "datetime64[us]").astype(np.int64)) / 86_400e6
    except ValueError:  # text such as 2024-02-31
        return None


def _canonical(value: Any) -> tuple[str, Any]:
    """The kind of a key and a value that is equal for equal keys, whatever a date's type."""
    if isinstance(value, Real):
        return "numbers", value
    days = None if isinstance(value, str) else _in_days(value)
    return ("text", value) if days is None else ("dates", days)


def _columns(keys: list[Any]) -> list[Any]:
    return list(zip(*keys, strict=True)) if isinstance(keys[0], tuple) else [keys]


@dataclass(frozen=True)
class Places:
    """Where some groups stand among the base's."""

    group: Array  # (groups,): the position of the same key, or -1
    levels: Array  # (keys, groups): each key's position among its known values, or -1
    times: Array  # (groups,): NaN where unknown

    def take(self, groups: Array) -> "Places":
        return Places(self.group[groups], self.levels[:, groups], self.times[groups])


@dataclass(frozen=True)
class KeyIndex:
    """The base's keys."""

    names: list[str]
    kinds: list[str]
    levels: list[dict[Any, int]]
    groups: dict[tuple[Any, ...], int]
    time_key: int | None

    @classmethod
    def of(cls, keys: list[Any] | None, names: list[str], time: Any) -> Self:
        if keys is None:
            return cls([], [], [], {}, None)
        columns = _columns(keys)
        if len(columns) != len(names):
            raise ValueError(
                f"sample_groups has {len(names)} key(s), but base_groups has {len(columns)}. "
                "Pass the same key columns."
            )
        values = [[_canonical(value)[1] for value in column] for column in columns]
        return cls(
            names,
            [_canonical(column[0])[0] for column in columns],
            [{value: k for k, value in enumerate(dict.fromkeys(each))} for each in values],
            {key: g for g, key in enumerate(zip(*values, strict=True))},
            _find_time_key(columns, names, time),
        )

    def positions(self, sample_keys: list[Any]) -> Array:
        """Where the labeled groups stand among the base's."""
        positions = self.locate(sample_keys, "sample_groups").group
        if positions.min() < 0:
            raise ValueError(
                f"sample_groups has the key {sample_keys[positions.argmin()]!r}, which base_groups "
                "lacks. The base must hold the scores of every group with labels."
            )
        return positions

    def locate(self, keys: list[Any] | None, name: str) -> Places:
        n_groups = 1 if keys is None else len(keys)
        unknown, times = np.full((len(self.kinds) + 1, n_groups), -1), np.full(n_groups, np.nan)
        if keys is None or not self.kinds:
            return Places(unknown[0], unknown[1:], times)
        columns = _columns(keys)
        kinds = [_canonical(column[0])[0] for column in columns]
        if kinds != self.kinds:
            raise ValueError(
                f"{name} has keys of {' and '.join(kinds)}, but the groups in fit were "
                f"{' and '.join(self.kinds)}, so none could match. Pass the same key columns, "
                "in the same order and of the same types."
            )
        values = [[_canonical(value)[1] for value in column] for column in columns]
        pairs = zip(self.levels, values, strict=True)
        if self.time_key is not None:
            times = np.array([_time(value) for value in columns[self.time_key]], dtype=float)
        return Places(
            np.array([self.groups.get(key, -1) for key in zip(*values, strict=True)]),
            np.array([[known.get(value, -1) for value in column] for known, column in pairs]),
            times,
        )


def _time(value: Any) -> float | None:
    """A date in days, or a number, or the number in text such as "week12"."""
    if isinstance(value, Real):
        return float(value)
    match = _NUMBERED.fullmatch(value) if isinstance(value, str) else None
    return float(match[2]) if match else _in_days(value)


def _is_period(value: Any, name: str) -> bool:
    """Whether a key is plainly a time. Other numbers may be ids, whose order means nothing."""
    match = _NUMBERED.fullmatch(value) if isinstance(value, str) else None
    if match or isinstance(value, Real):
        return bool(_PERIOD_NAME.fullmatch(name) or (match and _PERIOD_NAME.fullmatch(match[1])))
    return _in_days(value) is not None


def _find_time_key(columns: list[Any], names: list[str], time: Any) -> int | None:
    if time is None:
        return None
    if time == "auto":
        # Of a month and a date, the finer key holds the order of both.
        counts = [
            len(values) * all(_is_period(value, name) for value in values)
            for values, name in zip(map(set, columns), names, strict=True)
        ]
        return int(np.argmax(counts)) if any(counts) else None
    position = names.index(time) if time in names else time
    if isinstance(position, bool) or position not in range(len(columns)):
        raise ValueError(
            f"time must be 'auto', None, or the name or position of a key in {names}, got {time!r}."
        )
    for value in columns[int(position)]:
        if _time(value) is None:
            raise ValueError(
                f"time={time!r} has the value {value!r}, whose place in time is unknown. Use "
                "dates, numbers, or text such as '2024-05', '2024-W07', '2024Q1' or 'week7'."
            )
    return int(position)
