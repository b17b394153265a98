"""One way to walk arrays, memory maps, iterators, counted scores and Dask collections."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from skquant._scores.labels import column_names
from skquant._scores.names import Layout
from skquant._scores.parts import Part, Totals, add_totals, encode_groups, key_columns
from skquant._scores.scale import Scale
from skquant._scores.shuffles import is_dask
from skquant._typing import Array
from skquant._validation import (
    as_numbers,
    as_scores,
    check_finite,
    check_length,
    check_same_index,
    check_weights,
)

_PART_ROWS = 2**20  # bounds the memory that one part's weights and group codes take


@dataclass(frozen=True)
class ScoreCounts:
    """Distinct scores and how many items have each, as a SQL ``GROUP BY`` returns them.

    Accepted wherever a base or a target is. Unlike exposure weights, counts add to the sample
    size, and so narrow an interval.

    Parameters
    ----------
    scores : array-like of shape (n,) or (n, n_classes)
    counts : array-like of shape (n,)

    Examples
    --------
    >>> import skquant as sq
    >>> q = sq.ClassifyAndCount().fit([0.1, 0.9], [0, 1])
    >>> q.predict_prevalence(sq.ScoreCounts([0.2, 0.8], [750, 250]))
    array([0.75, 0.25])
    """

    scores: Any
    counts: Any


class Chunk(NamedTuple):
    """Items as the user gave them, with the columns that go beside them."""

    items: Any
    counts: Any = None
    exposure: Any = None
    groups: Any = None


@dataclass(frozen=True)
class Reader:
    """Turns users' items or scores into parts, in the form that ``fit`` saw."""

    scale: Scale
    source: Any = None
    layout: Layout | None = None
    columns: Array | None = None

    def scores(self, items: Any, name: str) -> Array:
        """Score ``items`` if there is a source; the columns stay in the order of ``fit``."""
        if self.source is not None:
            return as_scores(self.source.score_items(items), name)
        scores = as_scores(items, name)
        return self.layout.align(scores, column_names(items), name) if self.layout else scores

    def in_class_order(self, scores: Array) -> Array:
        is_whole = self.columns is not None and scores.shape[1:] == self.columns.shape
        return scores[:, self.columns] if is_whole else scores

    def parts(self, chunk: Chunk, name: str, weight_name: str, start: int = 0) -> Iterator[Part]:
        if isinstance(chunk.items, ScoreCounts):
            chunk = chunk._replace(items=chunk.items.scores, counts=chunk.items.counts)
        group_name = "base_groups" if weight_name == "base_weight" else "groups"
        names = (name, "counts", weight_name, group_name)
        check_same_index(**dict(zip(names, chunk, strict=True)))
        scores = self.scores(chunk.items, name)
        counts = _column(chunk.counts, len(scores), "counts")
        exposure = _column(chunk.exposure, len(scores), weight_name)
        keys = [] if chunk.groups is None else key_columns(chunk.groups, len(scores))
        for key in keys:
            check_length(key, len(scores), group_name)
        step = _PART_ROWS if scores.ndim == 1 else 4 * _PART_ROWS // max(4, scores.shape[1])
        for first in range(0, len(scores), step):
            rows, at = slice(first, first + step), start + first
            part = Part(self.in_class_order(scores[rows]), self.scale, name, at)
            n_rows = len(part.scores)
            if counts is not None:
                part.counts = check_weights(counts[rows], n_rows, "counts", at)
            if exposure is not None:
                part.exposure = check_weights(exposure[rows], n_rows, weight_name, at)
            if keys:
                sliced = {k: getattr(key, "iloc", key)[rows] for k, key in enumerate(keys)}
                part.keys, part.groups = encode_groups(sliced, n_rows, group_name)
            yield part


def _column(values: Any, n_items: int, name: str) -> Array | None:
    if values is None:
        return None
    array = np.atleast_1d(as_numbers(values, name))
    check_length(array, n_items, name)
    return array


class Stream:
    """Parts of a data set on this machine. Subclassed for parts that live on a cluster."""

    def __init__(self, parts: Iterable[Any], name: str, whole: Any = None) -> None:
        self.parts, self.name, self._whole = parts, name, whole

    def total(self, *statistics: Callable[[Any], Any]) -> Totals:
        """Add up each statistic over all parts, in one pass."""
        try:
            totals = self._total(statistics)
        except ValueError:
            if self._whole is not None:
                # A block knows only its own count.
                check_finite(as_scores(self._whole, self.name), self.name)
            raise
        if totals is None:
            raise ValueError(f"{self.name} is empty. Pass at least one item.")
        return totals

    def keep(self, convert: Callable[[Part], Any]) -> "Stream":
        """Convert each part once, for a solver that makes several passes."""
        kept: list[Any] = []

        def convert_and_keep(part: Part) -> Array:
            kept.append(convert(part))
            return np.zeros((part.n_groups, 0))

        self.total(convert_and_keep)
        return Stream(kept, self.name)

    def _total(self, statistics: tuple[Callable[[Any], Any], ...]) -> Totals | None:
        return total_parts(self.parts, statistics)


def total_parts(
    parts: Iterable[Any], statistics: tuple[Callable[[Any], Any], ...]
) -> Totals | None:
    each = (Totals(part.keys, tuple(find(part) for find in statistics)) for part in parts)
    return reduce(add_totals, each, None)


def check_sizes(sizes: Array, name: str, keys: list[Any] | None = None) -> None:
    """Refuse a data set, or a group of it, without any weight."""
    if not sizes[:, 1].all():
        where = name if keys is None else f"The group {keys[sizes[:, 1].argmin()]!r}"
        raise ValueError(f"{where} has a total weight of zero, so it has no shares. Leave it out.")


def compute_columns(**columns: Any) -> dict[str, Any]:
    """``columns``, with any Dask collections among them in memory and their rows still paired."""
    for name, keys in columns.items():
        is_named = isinstance(keys, dict)
        several = list(keys.values()) if is_named else keys
        if isinstance(several, list | tuple) and several and is_dask(several[0]):
            # Several keys, as a dict or a sequence of columns.
            flat = {f"{name}[{at}]": column for at, column in enumerate(several)}
            found = compute_columns(**columns | {name: None} | flat)
            values = [found.pop(key) for key in flat]
            return found | {name: dict(zip(keys, values, strict=True)) if is_named else values}
    if not any(map(is_dask, columns.values())):
        return columns
    from skquant._scores.pairing import compute_together

    return compute_together(columns)


def open_stream(
    reader: Reader, data: Any, exposure: Any, groups: Any, name: str, weight_name: str
) -> Stream:
    """Walk ``data``, with its optional exposure weights and group keys."""
    chunk = Chunk(data, None, exposure, groups)
    if isinstance(data, ScoreCounts):
        chunk = Chunk(data.scores, data.counts, exposure, groups)
    if is_dask(chunk.items):
        from skquant._scores.cluster import open_dask

        return open_dask(reader, chunk, name, weight_name)
    if isinstance(chunk.items, Iterator):
        return Stream(_iterate(reader, chunk, name, weight_name), name)
    whole = chunk.items if reader.source is None else None
    return Stream(reader.parts(chunk, name, weight_name), name, whole)


def _iterate(reader: Reader, chunks: Chunk, name: str, weight_name: str) -> Iterator[Part]:
    given = {key: value for key, value in chunks._asdict().items() if value is not None}
    misaligned = ValueError(
        f"{name} is an iterator of chunks, so its weights and groups must be iterators with "
        "the same number of chunks."
    )
    if not all(isinstance(value, Iterator) for value in given.values()):
        raise misaligned
    start = 0
    for values in zip_longest(*given.values()):
        if any(value is None for value in values):
            raise misaligned
        chunk = Chunk(**dict(zip(given, values, strict=True)))
        for part in reader.parts(chunk, name, weight_name, start):
            start = part.start + len(part.scores)
            yield part
