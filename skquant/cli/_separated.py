"""CSV, TSV and other separated text: its dialect, and the row that is its header."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import duckdb

from skquant.cli._console import UserError
from skquant.cli._database import IRREGULAR, NOT_UTF8, Database, literal
from skquant.cli._files import MOST_TITLE_ROWS, File, as_text, find_landmark, is_score
from skquant.cli._quotes import QUOTES, settle_quotes

_HAND_EDITED_BYTES = 4_000_000
_SEPARATORS = ",;\t|"
# DuckDB takes the first line break for the file's line end, even one inside a cell.
_LINE_ENDS = ("", r", new_line = '\r\n'", r", new_line = '\n'")
# A small buffer and one thread spare reading more than the top of a file.
_TOP_ONLY = "parallel = false, buffer_size = 4000000"


class _Row(NamedTuple):
    """One of the first rows, as one separator would split it."""

    separator: str
    n_rows_above: int  # not counting empty lines
    n_lines_above: int
    cells: list[str]
    below: list[str]


def with_regular_lines(database: Database, path: Path) -> Path:
    """A small file without what editing by hand leaves: mixed line ends and lines of spaces."""
    data = path.read_bytes() if path.stat().st_size <= _HAND_EDITED_BYTES else b""
    lines = data.splitlines()
    is_mixed = b"\r" in data and b"\n" in data and data.count(b"\r\n") < len(lines) - 1
    if not is_mixed and not any(map(bytes.isspace, lines)):
        return path
    return database.scratch_file(b"".join(line * (not line.isspace()) + b"\n" for line in lines))


def open_separated(
    database: Database, name: str, source: str, landmarks: Sequence[str], examine: bool
) -> File:
    # DuckDB's sniffer is misled by title rows and stray quotes, and then names the wrong cause.
    source += ", auto_detect = false, comment = ''"
    lines = _first_lines(database, source, ignore_errors=True)
    rows = [row for separator in _SEPARATORS for row in _split(lines, separator)]
    named = [row for row in rows if find_landmark(row.cells, landmarks) is not None]
    if named:
        header = max(named, key=lambda row: _likeness_to_header(row, landmarks))
    else:
        # This time, stop at a line that cannot be read: it may be the header.
        if "\0" in "".join(_first_lines(database, source, ignore_errors=False)):
            raise UserError(f"{name}: {NOT_UTF8}")
        if not rows:
            raise UserError(f"{name} is empty. Export it again.")
        header = _first_wide_row(rows)
    file = _from_header_on(database, name, source, header)
    file.is_examined = examine
    scores = find_landmark(file.columns, landmarks)
    return file if scores is None else settle_quotes(database, file, header.separator, scores)


def _first_lines(database: Database, source: str, ignore_errors: bool) -> list[str]:
    reader = (
        f"read_csv({source}, header = false, quote = '', escape = '', delim = chr(31), "
        f"columns = {as_text(['line'])}, strict_mode = false, ignore_errors = {ignore_errors}, "
        f"{_TOP_ONLY})"
    )
    # Cells with line breaks make more lines than rows.
    return [f"{line or ''}\n" for (line,) in database.rows(f"FROM {reader} LIMIT 200")]


def _split(lines: list[str], separator: str) -> Iterator[_Row]:
    reader, found, n_lines = csv.reader(lines, delimiter=separator, skipinitialspace=True), [], 0
    with suppress(csv.Error):  # a very long value, which is below any header
        for cells in reader:
            found += [(n_lines, cells)] if cells else []
            n_lines = reader.line_num
    for at, (n_lines, cells) in enumerate(found[:MOST_TITLE_ROWS]):
        below = next((each for _, each in found[at + 1 :] if any(each)), [])
        yield _Row(separator, at, n_lines, cells, below)


def _likeness_to_header(row: _Row, landmarks: Sequence[str]) -> tuple[int, ...]:
    at = find_landmark(row.cells, landmarks) or 0
    has_score = any(map(is_score, row.below[at : at + 1]))
    return has_score, len(row.cells) == len(row.below), len(row.cells), -row.n_rows_above


def _first_wide_row(rows: list[_Row]) -> _Row:
    """The likely header of a table without a landmark, whose columns a message will list."""
    regular = [row for row in rows if len(row.cells) == len(row.below) > 1] or rows
    filled = [row for row in regular if 2 * sum(map(bool, row.cells)) >= len(row.cells)] or regular
    return max(filled, key=lambda row: (-row.n_lines_above, len(row.cells)))


def _from_header_on(database: Database, name: str, source: str, header: _Row) -> File:
    """Find how many rows DuckDB must skip, and by which line end, to start at ``header``."""
    names = as_text([f"c{at}" for at in range(len(header.cells))])
    source += f", delim = {literal(header.separator)}, columns = {names}"
    expected = [cell.split() for cell in header.cells]
    # Empty lines count for DuckDB, as do title rows that are not UTF-8.
    for skip in range(header.n_rows_above, header.n_lines_above + MOST_TITLE_ROWS):
        found = None
        for line_end in _LINE_ENDS:
            options = f"{source}, skip = {skip}{line_end}"
            top, below = (_first_row(database, options, has_header) for has_header in (False, True))
            # If the header comes back as the first row too, a line above was taken for it.
            if [cell.split() for cell in top] == expected and top != below and (below or not found):
                sql = f"read_csv({options}, header = true, {QUOTES})"
                found = File(name, sql, top, ["VARCHAR"] * len(top), skip + 1)
            if below:
                break
        if found:
            return found
    raise UserError(f"{name}: {IRREGULAR}")


def _first_row(database: Database, options: str, has_header: bool) -> list[str]:
    """Irregular lines are overlooked only here. The reader proper stops at them, and says where."""
    options += f", {QUOTES}, header = {has_header}, ignore_errors = true, {_TOP_ONLY}"
    try:
        rows = database.rows(f"FROM read_csv({options}) LIMIT 1")
    except duckdb.InvalidInputException:  # the wrong line end
        return []
    return [(cell or "").strip() for row in rows for cell in row]
