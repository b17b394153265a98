"""A bounded piece of a data set, and totals over pieces that add up group by group."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from skquant._scores.labels import find_codes
from skquant._scores.scale import Scale
from skquant._scores.shuffles import is_dask, refuse_shuffled
from skquant._scores.zones import zoned_instants, zoned_keys
from skquant._typing import Array
from skquant._validation import MAX_GROUPS, check_column

_BLOCK_VALUES = 2**16  # small enough that a block's temporaries stay in the processor's cache


class Block(NamedTuple):
    """Validated scores, with their weights and group codes where there are any."""

    scores: Array
    weights: Array | None
    groups: Array | None


@dataclass
class Part:
    """Consecutive rows that fit in memory. Their scores are validated as they are read."""

    scores: Array
    scale: Scale
    name: str = "scores"
    start: int = 0
    counts: Array | None = None
    exposure: Array | None = None
    keys: list[Any] | None = None
    groups: Array | None = field(default=None, repr=False)
    # By grid. Several statistics of one pass start from the same counts.
    cell_counts: dict[object, csr_array] = field(default_factory=dict, init=False, repr=False)

    @property
    def n_groups(self) -> int:
        return 1 if self.keys is None else len(self.keys)

    @property
    def weights(self) -> Array | None:
        if self.counts is None or self.exposure is None:
            return self.exposure if self.counts is None else self.counts
        return self.counts * self.exposure

    def blocks(self, dtype: Any = np.float64) -> Iterator[Block]:
        step = _BLOCK_VALUES if self.scores.ndim == 1 else _BLOCK_VALUES // self.scores.shape[1]
        weights = self.weights
        for first in range(0, len(self.scores), step):
            rows = slice(first, first + step)
            yield Block(
                self.scale.read(self.scores[rows], self.name, self.start + first, dtype),
                None if weights is None else weights[rows],
                None if self.groups is None else self.groups[rows],
            )

    def by_group(self) -> Array:
        """The order that sorts the rows by group. Small integers get NumPy's radix sort."""
        return np.asarray(self.groups, np.min_scalar_type(self.n_groups)).argsort(kind="stable")

    def sizes(self) -> Array:
        """Per group: the number of items, their total weight and their total squared weight."""
        items = total = squares = self._total(self.counts)
        if self.exposure is not None:
            weights: Any = self.weights
            total, squares = self._total(weights), self._total(weights * self.exposure)
        return np.array([items, total, squares], dtype=float).T

    def _total(self, values: Array | None) -> Array:
        if self.groups is not None:
            return np.bincount(self.groups, values, self.n_groups)
        return np.array([len(self.scores) if values is None else values.sum()])


Statistic = Callable[[Part], Any]


def with_squares(statistic: Statistic, part: Part) -> Array:
    """A statistic's totals, and beside them its totals under the squared exposure."""
    totals = statistic(part)
    if part.exposure is None:
        return np.hstack([totals, totals])
    return np.hstack([totals, statistic(replace(part, exposure=part.exposure**2))])


def encode_groups(groups: Any, n_items: int, name: str = "groups") -> tuple[list[Any], Array]:
    """The sorted distinct keys, and each item's index among them.

    Several keys (a data frame, a MultiIndex, a dict or tuple of columns, a 2-D array) give tuples.
    """
    columns = [_encode_key(c, n_items, name) for c in key_columns(groups, n_items)]
    values, codes = columns[0]
    keys = _as_keys(values)
    if len(columns) > 1:
        keys = [(key,) for key in keys]
    for values, more in columns[1:]:
        pairs, codes = find_codes(codes * len(values) + more)
        extra = _as_keys(values)
        keys = [(*keys[pair // len(extra)], extra[pair % len(extra)]) for pair in pairs.tolist()]
    _check_group_limit(len(keys))
    return keys, codes


def _encode_key(column: Any, n_items: int, name: str) -> tuple[Array, Array]:
    """One key's sorted values and codes. Text is hashed, so that only its distinct values sort."""
    refuse_shuffled(column, name)
    if (instants := zoned_instants(column)) is not None:
        _, codes = find_codes(check_column(instants, n_items, name))
        return zoned_keys(column, codes), codes
    array = np.asarray(column, dtype=object if isinstance(column, list | tuple) else None)
    if array.shape == (n_items,) and n_items and isinstance(array[0], str):
        positions: dict[Any, int] = defaultdict(count().__next__)
        codes = np.fromiter(map(positions.__getitem__, array.tolist()), np.intp, n_items)
        if all(isinstance(key, str) for key in positions):
            values, ranks = np.unique(list(positions), return_inverse=True)
            return values, ranks[codes]
    return find_codes(check_column(column, n_items, name))


def key_columns(groups: Any, n_items: int) -> list[Any]:
    """Split one or several grouping keys into columns."""
    if hasattr(type(groups), "levels"):  # a pandas MultiIndex
        groups = groups.to_frame(index=False, name=range(groups.nlevels))
    elif hasattr(type(groups), "nlevels"):  # any other index, which scikit-learn cannot slice
        groups = groups.to_series()
    if hasattr(type(groups), "columns") and getattr(groups, "ndim", 2) == 2:
        return [groups[column] for column in groups.columns]
    if isinstance(groups, dict):
        return list(groups.values())
    if isinstance(groups, list | tuple) and len(groups) and np.ndim(groups[0]) == 1:
        is_rows = isinstance(groups[0], list | tuple) and len(groups) == n_items
        return list(zip(*groups, strict=True) if is_rows else groups)
    if getattr(groups, "ndim", 1) == 2:
        return list(groups.T)
    if str(getattr(groups, "dtype", None)) == "object" and not is_dask(groups):
        rows = np.asarray(groups)
        if rows.ndim == 1 and len(rows) and isinstance(rows[0], tuple):  # as in a result's groups
            return key_columns(rows.tolist(), len(rows))
    return [groups]


def _as_keys(values: Array) -> list[Any]:
    # tolist() would turn nanosecond dates into integers.
    return list(values) if values.dtype.kind in "mM" else values.tolist()


def _check_group_limit(n_groups: int) -> None:
    if n_groups > MAX_GROUPS:
        raise ValueError(
            f"groups has {n_groups:,} distinct keys, over the limit of {MAX_GROUPS:,}. "
            "Group by a coarser key."
        )


class Totals(NamedTuple):
    """Additive statistics, each a dense or sparse array with one row per key."""

    keys: list[Any] | None
    values: tuple[Any, ...]


def add_totals(first: Totals | None, second: Totals | None) -> Totals | None:
    """Add two parts' totals, whose groups may differ."""
    if first is None or second is None:
        return first or second
    keys = first.keys
    if first.keys != second.keys:
        try:
            keys = sorted({*(first.keys or ()), *(second.keys or ())})
        except TypeError as error:
            raise ValueError(
                f"groups has keys of different types in different chunks: {error}. Give every "
                "chunk the same type, and dates a time zone in all or in none."
            ) from None
        _check_group_limit(len(keys))
        first, second = _spread(first, keys), _spread(second, keys)
    return Totals(keys, tuple(a + b for a, b in zip(first.values, second.values, strict=True)))


def _spread(totals: Totals, keys: list[Any]) -> Totals:
    rows = key_positions(totals.keys, keys)
    move = csr_array((np.ones(len(rows)), (rows, np.arange(len(rows)))), (len(keys), len(rows)))
    return Totals(keys, tuple(move @ value for value in totals.values))


def key_positions(some: list[Any] | None, keys: list[Any] | None) -> Array:
    """Where each of ``some`` keys stands in ``keys``."""
    if some is None or keys is None:
        return np.zeros(1, dtype=np.intp)
    position = {key: index for index, key in enumerate(keys)}
    return np.array([position[key] for key in some])


def sum_by_group(values: Array, block: Block, n_groups: int) -> Array:
    """Weighted sums of a block's ``values`` (n,) or (n, d), as (n_groups,) or (n_groups, d)."""
    if block.groups is None and block.weights is None and values.ndim == 1:
        return np.array([np.count_nonzero(values) if values.dtype == bool else values.sum()])
    weights = np.ones(len(values)) if block.weights is None else block.weights
    if block.groups is None:
        return (weights @ values)[None]
    members = csr_array(
        (weights, block.groups, np.arange(len(values) + 1)), shape=(len(values), n_groups)
    )
    return members.T @ values


def count_cells(counts: Array, cells: Array, block: Block) -> None:
    """Add a block's weights to ``counts`` (n_groups, n_cells), at ``cells`` (n,) or (n, d)."""
    per_row = (-1,) + (1,) * (cells.ndim - 1)
    if block.groups is not None:
        cells = cells + (block.groups * counts.shape[1]).reshape(per_row)
    weights: Any = 1.0
    if block.weights is not None:
        weights = np.broadcast_to(block.weights.reshape(per_row), cells.shape).ravel()
    np.add.at(counts.reshape(-1), cells.ravel(), weights)
