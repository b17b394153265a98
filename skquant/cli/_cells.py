"""A whole data set reduced, in one pass, to counts of nearly equal scores in each group."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

import skquant as sq
from skquant.cli._console import UserError, count, listed
from skquant.cli._grid import cell_sql
from skquant.cli._layout import Layout
from skquant.cli._table import Table, stack_scores, tidy_key

MAX_GROUPS = 100_000


@dataclass(frozen=True)
class Cells:
    scores: np.ndarray
    counts: np.ndarray
    exposure: np.ndarray | None
    codes: np.ndarray  # each cell's position in ``groups``
    groups: list[tuple[str, ...]]
    n_rows: int
    mean_top_score: float
    spans: np.ndarray | None  # with one score column: the cells' lowest scores, and their highest

    @property
    def counted(self) -> sq.ScoreCounts:
        return sq.ScoreCounts(self.scores, self.counts)

    @property
    def weights(self) -> np.ndarray:
        return self.counts if self.exposure is None else self.counts * self.exposure

    @property
    def keys(self) -> list[np.ndarray]:
        """For each key, the groups' values."""
        return [np.array(column) for column in zip(*self.groups, strict=True)]

    def as_counted(self, scores: np.ndarray) -> np.ndarray:
        """Labeled scores as their cells stand, or the library would not find them in the base."""
        if self.spans is None:
            return scores
        low, high = self.spans[
            :, self.spans[1].searchsorted(scores).clip(max=len(self.spans.T) - 1)
        ]
        return np.where((low <= scores) & (scores <= high), _middle(low, high), scores)

    def take(self, rows: np.ndarray) -> Self:
        exposure = None if self.exposure is None else self.exposure[rows]
        scores, counts, codes = self.scores[rows], self.counts[rows], self.codes[rows]
        return replace(self, scores=scores, counts=counts, exposure=exposure, codes=codes)


def _middle(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Unlike a mean, it does not depend on the order in which threads finish."""
    return low / 2 + high / 2


def top_score(scores: np.ndarray) -> np.ndarray:
    return scores if scores.ndim == 1 else scores.max(axis=1)


def natural_order(group: Sequence[str]) -> list[Any]:
    """A sort key that puts week 2 before week 10."""
    pieces = [re.split(r"(\d{1,30})", value) for value in group]
    return [[int(p) if k % 2 else p for k, p in enumerate(each)] for each in pieces]


def read_cells(table: Table, layout: Layout, labeled_scores: np.ndarray) -> Cells:
    """Reduce ``table``. With several score columns only equal rows share a cell."""
    database, keys, scores = table.database, layout.key_fields, layout.score_fields
    first, second = list(scores), list(scores)
    if len(scores) == 1:
        cell = cell_sql(database, labeled_scores, layout.probabilities)
        first = [f"CASE WHEN ok THEN {cell} END AS cell, min(s0) AS low, max(s0) AS high"]
        second = ["cell"]
    first.append(f"sum(greatest({', '.join(scores)})) AS top")
    first.append("count(*) AS n")
    second.append("CAST(sum(n) AS DOUBLE) AS n")
    if layout.weight:
        first.append("sum(w) AS total, sum(w * w) AS squares")
        second.append("sum(total) AS total, sum(squares) AS squares")
    table.total(layout, ", ".join([*keys, *first]))

    names = f"CAST([{', '.join(map(tidy_key, keys))}] AS VARCHAR[])"
    database.run(
        f"CREATE OR REPLACE TABLE spellings AS SELECT *, dense_rank() OVER (ORDER BY name) - 1 "
        f"AS code FROM (SELECT *, {names} AS name FROM "
        f"(SELECT DISTINCT {', '.join(['ok', *keys])} FROM totals))"
    )
    n_groups = database.rows("SELECT max(code) + 1 FROM spellings")[0][0]
    if n_groups > MAX_GROUPS:
        raise UserError(
            f"{listed(layout.keys)} make {n_groups:,} groups in {table.name}, over the limit of "
            f"{MAX_GROUPS:,}. Use fewer --by columns or a longer --period."
        )
    named = database.rows("SELECT DISTINCT code, name FROM spellings ORDER BY code")
    same = " AND ".join(f"totals.{k} IS NOT DISTINCT FROM spellings.{k}" for k in ["ok", *keys])
    found = database.run(
        f"SELECT code, {', '.join(second)} FROM totals JOIN spellings ON {same} "
        "GROUP BY ALL ORDER BY ALL"
    ).fetchnumpy()
    mean = database.rows("SELECT sum(top) / sum(n) FROM totals")[0][0]
    limits = (0, 1) if layout.probabilities else (-np.inf, np.inf)
    if len(scores) == 1:
        # A cell has one score in all groups, which the labeled items in it can share.
        ends = database.run("SELECT cell, min(low), max(high) FROM totals GROUP BY 1 ORDER BY 1")
        cell_numbers, low, high = ends.fetchnumpy().values()
        spans = np.clip([low, high], *limits)
        values = _middle(*spans)[cell_numbers.searchsorted(found["cell"])]
    else:
        spans, values = None, stack_scores([found[name] for name in scores]).clip(*limits)
    database.run("DROP TABLE totals")
    groups, counts = [tuple(name) for _, name in named], found["n"]
    cells = Cells(values, counts, None, found["code"], groups, round(counts.sum()), mean, spans)
    if layout.weight:
        cells = _without_weightless(_weighted(cells, found["total"], found["squares"]), table)
    return cells


def _weighted(cells: Cells, total: np.ndarray, squares: np.ndarray) -> Cells:
    """Split each cell into items of one weight and of none, with the same three totals."""
    total, squares = _without_last_digits(total), _without_last_digits(squares)
    each = np.divide(squares, total, out=np.zeros(len(total)), where=total > 0)
    seen = np.divide(total, each, out=np.zeros(len(total)), where=each > 0).clip(max=cells.counts)
    counts = np.column_stack([seen, cells.counts - seen]).ravel()
    exposure = np.column_stack([each, np.zeros(len(each))]).ravel()
    doubled = cells.take(np.arange(len(seen)).repeat(2))
    return replace(doubled, counts=counts, exposure=exposure).take(counts > 0)


def _without_last_digits(sums: np.ndarray) -> np.ndarray:
    """Drop the digits that depend on the order of a parallel sum."""
    fraction, exponent = np.frexp(sums)
    return np.ldexp(fraction.astype(np.float32).astype(float), exponent)


def _without_weightless(cells: Cells, table: Table) -> Cells:
    has_weight = np.bincount(cells.codes, cells.weights) > 0
    if has_weight.all():
        return cells
    if not has_weight.any():
        raise UserError(f"Every weight in {table.name} is 0. Name another column with --weight.")
    empty = [", ".join(cells.groups[at]) for at in np.flatnonzero(~has_weight)]
    table.notes.append(
        f"Left out {count(len(empty), 'group')} of {table.name} whose weights are all 0: "
        f"{listed(empty, 5)}."
    )
    cells = cells.take(has_weight[cells.codes])
    groups = [cells.groups[at] for at in np.flatnonzero(has_weight)]
    return replace(cells, codes=(has_weight.cumsum() - 1)[cells.codes], groups=groups)
