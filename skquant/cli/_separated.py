"""CSV, TSV and other separated text: its dialect, and the row that is its header."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import duckdb

from skquant.cli._console import UserError
from skquant.cli._database import NOT_UTF8, Database, literal
from skquant.cli._files import FIRST_ROWS, MOST_TITLE_ROWS, File, as_text, find_landmark, is_score
from skquant.cli._quotes import QUOTES, settle_quotes

_HAND_EDITED_BYTES = 4_000_000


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
    """The header is the first row that has a landmark with a score below, or else a landmark."""
    # Left to guess, the sniffer could take rows that start with # for comments and drop them.
    source += ", comment = ''"
    first = named = None
    for n_title_rows in range(MOST_TITLE_ROWS):
        try:
            file, separator, below = _sniff(database, name, source, n_title_rows)
        except duckdb.InvalidInputException:
            if first is None:
                raise
            break
        if "\0" in "".join(file.columns):
            raise UserError(f"{name}: {NOT_UTF8}")
        first = first or file
        if (at := find_landmark(file.columns, landmarks)) is None:
            continue
        if named is None or (below and is_score(below[at])):
            named = replace(file, is_examined=examine), separator, at
        if not below or not below[at] or is_score(below[at]):
            break
    if named is None:
        # The sniffer passes over a header that is not UTF-8. This stops at it, and says so.
        database.rows(
            f"FROM read_csv({source}, auto_detect = false, header = false, quote = '', "
            f"delim = chr(31), strict_mode = false, columns = {as_text(['line'])}) LIMIT 1"
        )
        return first or file
    return settle_quotes(database, *named)


def _sniff(
    database: Database, name: str, bare: str, skip: int
) -> tuple[File, str, tuple[str | None, ...]]:
    """The file with ``skip`` title rows, its separator, and the row below its header."""
    # Irregular lines are overlooked only here. The reader proper stops at them, and says where.
    # DuckDB takes the first line break for the file's line end, even one inside a cell.
    for line_end in ("", r", new_line = '\r\n'", r", new_line = '\n'"):
        source = f"{bare}, skip = {skip}{line_end}"
        separator, escape, found = database.rows(
            f"SELECT Delimiter, Escape, Columns FROM sniff_csv({source}, quote = '\"', "
            f"header = true, all_varchar = true, ignore_errors = true, sample_size = {FIRST_ROWS})"
        )[0]
        quoting = QUOTES if escape != "\\" else r"""quote = '"', escape = '\'"""
        names = as_text([f"c{at}" for at in range(len(found))])
        source += f", auto_detect = false, delim = {literal(separator)}, columns = {names}"
        # The sniffer's own names hide those that are blank or used twice.
        top, below = (
            database.rows(
                f"FROM read_csv({source}, {quoting}, header = {has_header}, ignore_errors = true, "
                "parallel = false, buffer_size = 4000000) LIMIT 1"
            )
            for has_header in (False, True)
        )
        if top and below:
            break
    if top and top == below and skip < MOST_TITLE_ROWS:  # an empty line was taken for the header
        return _sniff(database, name, bare, skip + 1)
    columns = [(cell or "").strip() for cell in (top[0] if top else [""] * len(found))]
    sql = f"read_csv({source}, header = true, {quoting})"
    file = File(name, sql, columns, ["VARCHAR"] * len(columns), skip + 1)
    return file, separator, below[0] if below else ()
