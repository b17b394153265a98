"""``skquant sample``: choose the items to label, and write them as a sheet."""

import shlex
from argparse import Namespace
from collections import Counter
from typing import Any

import numpy as np

import skquant as sq
from skquant.cli._cells import top_score
from skquant.cli._console import UserError, count, listed, printable, say
from skquant.cli._database import Database
from skquant.cli._files import find_paths, fold
from skquant.cli._layout import Layout
from skquant.cli._output import (
    SHEET_FORMATS,
    check_destination,
    encode_table,
    protect_labels,
    write_files,
)
from skquant.cli._scale import are_probabilities, are_usual
from skquant.cli._sheet import DESIGN_COLUMN, Ticket, checksum, sheet_header
from skquant.cli._table import ROWS_PER_FILE, Items, Table, among

# Larger bases are first thinned at random to about this many scores, which bounds the memory.
_POOL_SCORES = 1_000_000


def run(database: Database, options: Namespace, layout: Layout) -> None:
    labels = write_sheet(database, options, layout)
    flags = [
        *(("--score", name) for name in layout.scores),
        *(("--by", name) for name in layout.by),
        *(("--date", layout.date), ("--period", layout.date and layout.period)),
        *(("--date-format", layout.date_format), ("--weight", layout.weight)),
    ]
    command = ["skquant", "estimate", *options.base, "--calibration", str(options.output)]
    command += [word for flag, value in flags if value for word in (flag, value)]
    command += ["--skip-unreadable"] * layout.skip_unreadable
    say(
        f"Fill in {listed(labels)}: yes or no, or the name of the item's class.",
        f"Sort the rows as you like, but keep the column {DESIGN_COLUMN!r}. Then run:",
    )
    print(printable(f"  {shlex.join(command)} --report report.html"))


def write_sheet(database: Database, options: Namespace, layout: Layout) -> list[str]:
    """Return the names of the sheet's label columns."""
    paths = find_paths(options.base)
    check_destination(options.output, "-o", SHEET_FORMATS, paths)
    base = Table(database, paths, layout, every_column=True)
    layout = layout.spelled_as(base.files[0])
    columns = _all_columns(base)
    header = sheet_header(list(columns.values()), options.raters)
    protect_labels(database, options.output, layout, header, ())

    tickets = _draw(base, layout, options.n, options.seed)
    cells = _read_rows(base, np.array([ticket.item for ticket in tickets]), list(columns))
    rows = [[*cells[ticket.item], *[None] * options.raters, str(ticket)] for ticket in tickets]
    measures = [*layout.scores, *([layout.weight] if layout.weight else [])]
    write_files({options.output: encode_table(database, options.output, header, rows, measures)})

    renamed = [new for new, old in zip(header, columns.values(), strict=False) if new != old]
    say(
        f"Chose {len(rows):,} of {count(tickets[0].base, 'item')}, and wrote {options.output}.",
        *base.notes,
        *([f"The sheet has your own columns as {listed(renamed)}."] if renamed else []),
    )
    return header[len(columns) : -1]


def _draw(base: Table, layout: Layout, n: int, seed: int) -> list[Ticket]:
    """The chosen items' tickets, in random order."""
    top, weight = f"greatest({', '.join(layout.score_fields)})", "w" if layout.weight else "1"
    base.total(layout, f"count(*) AS n, fsum({top}) AS top, fsum({weight}) AS weight")
    n_rows, mean, total = base.database.rows(
        "SELECT sum(n), sum(top) / sum(n), sum(weight) FROM totals"
    )[0]
    if n > n_rows:
        raise UserError(f"-n is {n:,}, but {base.name} has only {n_rows:,} rows. Ask for fewer.")
    if not total:
        raise UserError(f"Every weight in {base.name} is 0. Name another column with --weight.")

    rate = max(_POOL_SCORES / len(layout.scores), 20 * n) / n_rows
    typical = float(f"{total / n_rows:.6g}")
    luck = f"hash(xor(hash(id), hash({seed}))) / 2 ** 64"
    is_drawn = f"{luck} < {rate:.17e} * greatest(1, {weight} / {typical:e})"
    # Unlike AND, CASE spares parsing the rows that are not drawn.
    pool = base.fetch(layout, f"CASE WHEN {is_drawn} THEN ok ELSE false END")
    base.note_lookalikes(layout, pool.keys)
    chance = np.full(len(pool.ids), min(rate, 1))
    exposure = None
    if pool.exposure is not None:
        chance = np.minimum(rate * np.maximum(1, pool.exposure / typical), 1)
        exposure = pool.exposure / chance
    rows, weights = _select(pool._replace(exposure=exposure), n, seed)
    ids, scores, weights = pool.ids[rows], top_score(pool.scores[rows]), weights / chance[rows]
    shared = (seed, n, n_rows, float(f"{mean:.7g}"), checksum(layout.scores))
    return [
        Ticket(int(item), float(f"{weight:.7g}"), float(score), *shared)
        for item, weight, score in zip(ids, weights, scores, strict=True)
    ]


def _select(pool: Items, n: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows in random order, and their weights. Outliers are drawn apart, and set no scale."""
    is_usual = are_usual(pool.scores)
    if is_usual.all() or not is_usual.any():
        return _select_by_score(pool, n, seed)
    usual, odd = np.flatnonzero(is_usual), np.flatnonzero(~is_usual)
    share = np.average(~is_usual, weights=pool.exposure)
    # However rare they are, the estimate must learn what their scores mean.
    n_odd = min(max(round(n * share), n // 100, n - len(usual), 1), len(odd), n - 1)
    ranks = np.unique(top_score(pool.scores[odd]), return_inverse=True)[1].astype(float)
    first, first_weights = _select_by_score(pool.take(usual), n - n_odd, seed)
    second, second_weights = _select_by_score(
        pool.take(odd)._replace(scores=ranks), n_odd, seed + 1
    )
    order = np.random.default_rng(seed).permutation(n)
    return np.r_[usual[first], odd[second]][order], np.r_[first_weights, second_weights][order]


def _select_by_score(items: Items, n: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    scores = items.scores.clip(0, 1) if are_probabilities(items.scores) else items.scores
    exposure = items.exposure if items.exposure is not None and items.exposure.any() else None
    picked = sq.select_calibration_sample(
        scores, n, groups=_group_codes(items), exposure=exposure, random_state=seed
    )
    return picked.indices, picked.sample_weight


def _group_codes(items: Items) -> np.ndarray | None:
    if not items.keys:
        return None
    codes: dict[Any, int] = {}
    first_seen = [codes.setdefault(key, len(codes)) for key in zip(*items.keys, strict=True)]
    rank = {key: at for at, key in enumerate(sorted(codes))}
    return np.array([rank[key] for key in codes])[first_seen]


def _identities(columns: list[str]) -> list[tuple[str, int]]:
    """What matches a column with those of other files, even if its name is used twice."""
    seen: Counter[str] = Counter()
    identities = []
    for name in map(fold, columns):
        identities.append((name, seen[name]))
        seen[name] += 1
    return identities


def _all_columns(base: Table) -> dict[tuple[str, int], str]:
    columns: dict[tuple[str, int], str] = {}
    for file in base.files:
        for identity, name in zip(_identities(file.columns), file.columns, strict=True):
            columns.setdefault(identity, name)
    return columns


def _read_rows(
    base: Table, ids: np.ndarray, columns: list[tuple[str, int]]
) -> dict[int, list[Any]]:
    """The chosen items' cells, as their files spell them."""
    rows: dict[int, list[Any]] = {}
    for position in np.unique(ids // ROWS_PER_FILE).tolist():
        file, start = base.files[position], position * ROWS_PER_FILE
        own = {identity: file.text(at) for at, identity in enumerate(_identities(file.columns))}
        cells = ", ".join(own.get(identity, "NULL") for identity in columns)
        lines = among("line", ids[ids // ROWS_PER_FILE == position] - start)
        with base.database.reading(file.name):
            found = base.database.rows(f"SELECT line, {cells} FROM {file.numbered} WHERE {lines}")
        rows |= {start + line: cells for line, *cells in found}
    return rows
