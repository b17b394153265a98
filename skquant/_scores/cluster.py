"""Dask collections as streams. Workers reduce their own partitions; only totals travel."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import dask

from skquant._scores.pairing import RowCheck, pair_partitions
from skquant._scores.parts import Part, Totals, add_totals, key_columns
from skquant._scores.stream import Chunk, Reader, Stream, total_parts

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


@dataclass(frozen=True)
class _PartitionReader:
    reader: Reader
    check_rows: RowCheck
    fields: list[str]  # the field of Chunk that each column fills
    name: str
    weight_name: str

    def __call__(self, partition: list[Any]) -> Iterable[Part]:
        number, *columns = partition
        self.check_rows(*columns)
        if not any(map(len, columns)):
            return []
        given = dict(zip(self.fields, columns, strict=False))
        keys = [c for key in columns[len(self.fields) :] for c in key_columns(key, len(key))]
        chunk = Chunk(**given, groups=dict(enumerate(keys)) or None)
        return self.reader.parts(chunk, f"Partition {number} of {self.name}", self.weight_name)


def open_dask(reader: Reader, chunk: Chunk, name: str, weight_name: str) -> Stream:
    keys = chunk.groups
    keys = list(keys.values()) if isinstance(keys, dict) else keys
    keys = [] if keys is None else list(keys) if isinstance(keys, list | tuple) else [keys]
    names = {"items": name, "counts": "counts", "exposure": weight_name}
    fields = [field for field in names if getattr(chunk, field) is not None]
    columns, check_rows = pair_partitions(
        [(names[field], getattr(chunk, field)) for field in fields] + [("groups", k) for k in keys]
    )
    partitions = [[number, *row] for number, row in enumerate(zip(*columns, strict=True))]
    read = _PartitionReader(reader, check_rows, fields, name, weight_name)
    return DaskStream(partitions, name, read)
