"""Dask collections as streams. Workers reduce their own partitions; only totals travel."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import dask

from skquant._scores.parts import Part, Totals, add_totals, key_columns
from skquant._scores.stream import Chunk, Reader, Stream, is_dask, total_parts

_FAN_IN = 8


class DaskStream(Stream):
    """``parts`` holds, for each partition, a delayed value that ``read`` turns into parts."""

    def __init__(self, parts: list[Any], name: str, read: Any) -> None:
        super().__init__(parts, name)
        self.read = read

    def _total(self, statistics: tuple[Callable[[Any], Any], ...]) -> Totals | None:
        shared = _share((self.read, statistics))
        level = [dask.delayed(_total_partition)(shared, each) for each in self.parts]
        while len(level) > 1:
            starts = range(0, len(level), _FAN_IN)
            level = [dask.delayed(_add_all)(*level[at : at + _FAN_IN]) for at in starts]
        return level[0].compute()

    def keep(self, convert: Callable[[Part], Any]) -> Stream:
        shared = _share((self.read, convert))
        kept = dask.persist(*(dask.delayed(_convert)(shared, each) for each in self.parts))
        return DaskStream(list(kept), self.name, iter)


def _share(value: Any) -> Any:
    """Put ``value`` in the graph once, hidden from Dask's search for nested collections."""
    return dask.delayed(_Opaque(value), traverse=False, pure=False)


class _Opaque:
    def __init__(self, value: Any) -> None:
        self.value = value


def _total_partition(shared: _Opaque, partition: Any) -> Totals | None:
    read, statistics = shared.value
    return total_parts(read(partition), statistics)


def _convert(shared: _Opaque, partition: Any) -> list[Any]:
    read, convert = shared.value
    return [convert(part) for part in read(partition)]


def _add_all(*totals: Totals | None) -> Totals | None:
    return reduce(add_totals, totals, None)


class _PartitionReader:
    def __init__(self, reader: Reader, name: str, weight_name: str) -> None:
        self.reader, self.name, self.weight_name = reader, name, weight_name

    def __call__(self, partition: list[Any]) -> Any:
        number, items, counts, exposure, *keys = partition
        if len(items) == 0:
            return []
        columns = [c for key in keys for c in _columns_of(key)]
        chunk = Chunk(items, counts, exposure, dict(enumerate(columns)) or None)
        return self.reader.parts(chunk, f"Partition {number} of {self.name}", self.weight_name)


def _columns_of(key: Any) -> list[Any]:
    return key_columns(key, len(key))


def open_dask(reader: Reader, chunk: Chunk, name: str, weight_name: str) -> Stream:
    keys = chunk.groups
    keys = list(keys.values()) if isinstance(keys, dict) else keys
    keys = [] if keys is None else list(keys) if isinstance(keys, list | tuple) else [keys]
    items = _partitions(chunk.items, chunk.items, name)
    beside = [
        (chunk.counts, "counts"),
        (chunk.exposure, weight_name),
        *((k, "groups") for k in keys),
    ]
    columns = [
        [None] * len(items) if column is None else _partitions(column, chunk.items, label)
        for column, label in beside
    ]
    partitions = [list(row) for row in zip(range(len(items)), items, *columns, strict=True)]
    return DaskStream(partitions, name, _PartitionReader(reader, name, weight_name))


def _partitions(column: Any, items: Any, name: str) -> list[Any]:
    """One delayed value for each of ``items``' runs of rows."""
    if is_dask(column) and hasattr(column, "chunks"):
        if column.ndim == 2 and column.numblocks[1] > 1:
            column = column.rechunk({1: -1})
        rows = getattr(items, "chunks", column.chunks)[0]
        if column.shape[0] == sum(rows) and column.chunks[0] != rows:
            column = column.rechunk({0: rows})
        partitions = list(column.to_delayed().ravel())
    else:
        partitions = column.to_delayed() if is_dask(column) else []
    if len(partitions) != getattr(items, "numblocks", [items.npartitions])[0]:
        raise ValueError(
            f"{name} must be a Dask collection with the same partitions as the scores. "
            "Take both from one data frame, or repartition them alike."
        )
    return partitions
