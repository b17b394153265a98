"""The table of items in an .xlsx workbook, handed to DuckDB as CSV."""

import csv
import io
import re
import warnings
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from skquant.cli._console import UserError, listed
from skquant.cli._database import Database
from skquant.cli._files import MOST_TITLE_ROWS, File, as_text, find_landmark, is_score, sql_source
from skquant.cli._quotes import QUOTES
from skquant.cli._sheet import DESIGN_COLUMN

# How a workbook spells the characters that XML cannot hold, and the underscore that starts them.
_ESCAPED = re.compile("_x(00[01][0-9A-F]|FFF[EF]|005F)_")
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    SyntaxError,
    TypeError,
    ValueError,
)


class _Worksheet(NamedTuple):
    # Whether it has a landmark, a design column, scores below the landmark, and is visible.
    likeness: tuple[bool, ...]
    title: str
    n_title_rows: int
    rows: list[list[Any]]  # from the header on


def workbook_as_csv(database: Database, path: Path, landmarks: Sequence[str]) -> File:
    """The worksheet that is most like a table of items. Others may hold instructions or totals."""
    from openpyxl import load_workbook

    try:
        with path.open("rb") as stream, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of styles and drop-down lists, which do not matter
            book = load_workbook(stream, data_only=True)
    except _DAMAGE as error:
        raise UserError(
            f"{path} is not an .xlsx workbook, is damaged, or has a password. Save it again as "
            "a plain one."
        ) from error
    sheets = [sheet for each in book if (sheet := _read_worksheet(each, landmarks))]
    if not sheets:
        raise UserError(f"{path} is empty, or in the Strict format. Save it as an Excel Workbook.")
    best = max(sheets, key=lambda sheet: sheet.likeness)
    rivals = [sheet.title for sheet in sheets if sheet.likeness == best.likeness]
    if len(rivals) > 1 and best.likeness[0]:
        raise UserError(
            f"{path} has {len(rivals)} worksheets of items: {listed(rivals)}. Save one alone."
        )
    header, *rows = best.rows
    names, text = [f"c{at}" for at in range(len(header))], io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows([names, *rows])
    sql = (
        f"read_csv({sql_source(database.scratch_file(text.getvalue().encode()))}, {QUOTES}, "
        f"auto_detect = false, header = true, delim = ',', columns = {as_text(names)})"
    )
    columns = ["" if cell is None else str(cell).strip() for cell in header]
    numeric = frozenset(at for row in rows for at, c in enumerate(row) if isinstance(c, float))
    types = ["VARCHAR"] * len(names)
    return File(str(path), sql, columns, types, best.n_title_rows + 1, True, numeric)


def _read_worksheet(sheet: Any, landmarks: Sequence[str]) -> _Worksheet | None:
    rows = [[_unescaped(cell) for cell in row] for row in sheet.values]
    filled = [line for line, row in enumerate(rows) if any(cell is not None for cell in row)]
    if not filled:
        return None
    candidates = []
    for place, line in enumerate(filled[:MOST_TITLE_ROWS]):
        if (at := find_landmark(rows[line], landmarks)) is not None:
            below = [rows[each][at] for each in filled[place + 1 :]]
            has_scores = 2 * sum(map(is_score, below)) > len(below)
            candidates.append((has_scores and is_score(below[0]), has_scores, -line))
    _, has_scores, line = max(candidates, default=(False, False, -filled[0]))
    top = -line
    # A cell that is merged down over several rows, such as a group's name, is that of each.
    for merged in sheet.merged_cells.ranges:
        first, column = merged.min_row - 1, merged.min_col - 1
        for row in rows[first + 1 : merged.max_row] if first > top else ():
            row[column] = rows[first][column]
    has_design = find_landmark(rows[top], [DESIGN_COLUMN]) is not None
    likeness = (bool(candidates), has_design, has_scores, sheet.sheet_state == "visible")
    return _Worksheet(likeness, sheet.title, top, rows[top:])


def _unescaped(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), cell)
