"""Splitting several Dask collections into partitions whose rows belong together.

Dask optimizes each collection for itself. Two columns of one data frame then get a shuffle each,
with its own order of rows, and Parquet files are merged into partitions by each column's size. So
the columns' common frame is optimized once, and nothing after it is.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import dask

from skquant._scores.shuffles import find_shuffles, is_dask
from skquant._validation import has_index

_REMEDY = "Pass columns of one Dask data frame, taken after its last shuffle, sort, join or sample."


@dataclass(frozen=True)
class RowCheck:
    """What a partition's indexes must show, where the graph leaves the pairing open."""

    names: list[str]
    needs_ids: bool = False  # whether equal indexes must also identify the rows
    is_divided: bool = False  # whether one index runs through all the partitions

    def __call__(self, *columns: Any) -> None:
        indexed = [(n, c.index) for n, c in zip(self.names, columns, strict=True) if has_index(c)]
        for name, index in indexed[1:]:
            first, expected = indexed[0]
            if len(index) != len(expected):
                is_paired = False
            elif index.equals(expected):
                is_paired = not self.needs_ids or _identifies_rows(index, self.is_divided)
            else:
                # A plain range numbers the rows and does not identify them, unless reordered.
                has_range = _is_range(index) or _is_range(expected)
                is_paired = has_range and not index.isin(expected).all()
            if not is_paired:
                raise ValueError(
                    f"The indexes of {first} and {name} do not show that their partitions hold the "
                    f"same rows in the same order. {_REMEDY}"
                )


def pair_partitions(named: list[tuple[str, Any]]) -> tuple[list[list[Any]], RowCheck]:
    """Each collection's delayed partitions, like those of the first, and a check to run on them."""
    names, columns = [name for name, _ in named], [column for _, column in named]
    for name, column in named:
        if not is_dask(column):
            raise _unlike_partitions(name)
    if len(columns) == 1:
        return [_split(columns[0], columns[0], optimize=True)], RowCheck(names)
    columns, origins = _share_graph(named)
    split = [_split(column, columns[0], optimize=False) for column in columns]
    for name, partitions in zip(names, split, strict=True):
        if len(partitions) != len(split[0]):
            raise _unlike_partitions(name)
    # A persisted collection has forgotten whether it was shuffled.
    is_persisted = any(_is_a(origin, "FromGraph") for origin in origins)
    needs_ids = is_persisted and len(origins) > 1
    return split, RowCheck(names, needs_ids, all(origin.known_divisions for origin in origins))


def compute_together(columns: dict[str, Any]) -> dict[str, Any]:
    """Bring the Dask collections among ``columns`` into memory, with their rows still paired."""
    lazy = {name: c for name, c in columns.items() if _is_frame(c) or _is_array(c)}
    columns = {n: c.compute() if is_dask(c) and n not in lazy else c for n, c in columns.items()}
    if not lazy:
        return columns
    split = [_split(each, each, optimize=False) for each in _share_graph(list(lazy.items()))[0]]
    # One task needs every partition, so all columns come from one run of the graph.
    found = dict(zip(lazy, map(_concatenate, dask.delayed(list)(split).compute()), strict=True))
    RowCheck(list(found))(*found.values())
    shuffled = next((name for name, column in lazy.items() if find_shuffles(column)), None)
    for name, column in columns.items():
        is_in_memory = column is not None and name not in lazy
        if shuffled and is_in_memory and not _have_same_ids(found[shuffled], column):
            raise _unknown_order(shuffled, name)
    return columns | found


def _share_graph(named: list[tuple[str, Any]]) -> tuple[list[Any], list[Any]]:
    """The collections, such that their common steps run once, and the frames' distinct origins."""
    columns = [column for _, column in named]
    frames = {at: column for at, column in enumerate(columns) if _is_frame(column)}
    origins = {origin._name: origin for origin in (_origin(f.expr) for f in frames.values())}
    has_arrays = len(frames) < len(columns)
    if has_arrays or len(origins) > 1:
        _refuse_separate_shuffles(named)
    # An array's graph is fixed, so frames that share its shuffle must stay as they are.
    if not (has_arrays and find_shuffles(columns[0])):
        frames = dict(zip(frames, _optimize_together(list(frames.values())), strict=True))
    return [frames.get(at, column) for at, column in enumerate(columns)], list(origins.values())


def _have_same_ids(first: Any, second: Any) -> bool:
    are_indexed = has_index(first) and has_index(second)
    return are_indexed and _identifies_rows(first.index) and first.index.equals(second.index)


def _identifies_rows(index: Any, is_divided: bool = False) -> bool:
    # A join numbers each partition's rows anew, in whatever order they come.
    return index.is_unique and (is_divided or not _is_range(index))


def _is_array(column: Any) -> bool:
    # A data frame would answer with its column called "chunks".
    return is_dask(column) and hasattr(type(column), "chunks")


def _is_frame(column: Any) -> bool:
    return is_dask(column) and hasattr(type(column), "divisions")


def _is_range(index: Any) -> bool:
    return type(index).__name__ == "RangeIndex"


def _concatenate(partitions: list[Any]) -> Any:
    if hasattr(partitions[0], "equals"):
        from dask.dataframe.dispatch import concat

        return concat(partitions)
    from dask.array.core import concatenate_lookup

    return concatenate_lookup.dispatch(type(partitions[0]))(partitions)


def _refuse_separate_shuffles(named: list[tuple[str, Any]]) -> None:
    (first, _), shuffles = named[0], [find_shuffles(column) for _, column in named]
    for (name, _), own in zip(named, shuffles, strict=True):
        if own != shuffles[0]:
            raise _unknown_order(first, name)


def _unknown_order(first: str, second: str) -> ValueError:
    return ValueError(
        f"{first} and {second} do not come from one run of a Dask shuffle, so their rows could be "
        f"paired wrongly. {_REMEDY} To make arrays of them, call persist() on the frame first."
    )


def _unlike_partitions(name: str) -> ValueError:
    return ValueError(
        f"{name} must be a Dask collection with the same partitions as the scores. "
        "Take both from one data frame, or repartition them alike."
    )


def _split(column: Any, first: Any, optimize: bool) -> list[Any]:
    """One delayed value for each run of rows. An array takes the runs of the ``first`` one."""
    if not _is_array(column):
        return column.to_delayed(optimize_graph=optimize)
    if column.ndim == 2 and column.numblocks[1] > 1:
        column = column.rechunk({1: -1})
    rows = (first if _is_array(first) else column).chunks[0]
    if column.shape[0] == sum(rows) and column.chunks[0] != rows:
        column = column.rechunk({0: rows})
    return list(column.to_delayed(optimize_graph=optimize).ravel())


def _is_a(expression: Any, *kinds: str) -> bool:
    """Dask keeps these classes in private modules, which move between releases."""
    return any(kind.__name__ in kinds for kind in type(expression).__mro__)


def _origin(expression: Any) -> Any:
    """The last step that read the rows or moved them between partitions."""
    while _is_a(expression, "Blockwise") and expression.dependencies():
        expression = expression.dependencies()[0]
    return expression


def _columns_read(expression: Any) -> Iterator[tuple[Any, list[Any] | None]]:
    """The frames that an expression works on row by row, and the columns it takes (None: all)."""
    inputs = expression.dependencies()
    if _is_a(expression, "Projection", "Index") and inputs[0].ndim == 2:
        yield inputs[0], [] if _is_a(expression, "Index") else expression.columns
    elif _is_a(expression, "Elemwise", "MapPartitions") and inputs:
        for each in inputs:
            yield from _columns_read(each)
    else:
        yield expression, None


def _optimize_together(columns: list[Any]) -> list[Any]:
    """Where all are made from one frame's columns, read and shuffle only those, and only once."""
    reads = [read for column in columns for read in _columns_read(column.expr)]
    if len({frame._name for frame, _ in reads}) != 1 or any(names is None for _, names in reads):
        return columns
    from dask.dataframe.dask_expr import new_collection

    frame, used = reads[0][0], {name for _, names in reads for name in names or ()}
    kept = [name for name in dict.fromkeys(frame.columns) if name in used]
    narrow = new_collection(frame)[kept].optimize().expr
    return [new_collection(column.expr.substitute(frame, narrow)) for column in columns]
