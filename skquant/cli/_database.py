"""The DuckDB connection that reads every file, and its complaints in plain words."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from skquant.cli._console import UserError, progress

NOT_UTF8 = "The text is not UTF-8. In a spreadsheet, save it as 'CSV UTF-8' or as .xlsx."
CUT_SHORT = "It is cut short, and cannot be read. Download or export it again."
IRREGULAR = (
    "It is not a regular table. Check that it is UTF-8, has one kind of line end and no stray "
    "quote, and has the same fields on each line; saving it again from a spreadsheet does that."
)
_CAUSES = {
    "state machine": IRREGULAR,
    "unicode": NOT_UTF8,
    "expected number of columns": "This line has more or fewer fields than the header. Correct "
    "or remove it, and put quotes around text that holds the separator.",
    "unterminated quote": "A quoted value is not closed. Remove the stray quote, or put "
    "quotes around the value and write those inside it twice.",
    "maximum line size": "This line is longer than 2 MB. Shorten it, or save the file as Parquet.",
    "surrogate": "A text holds half of an emoji, such as \\ud83d alone. Remove it.",
    "malformed json": "Put one JSON object on each line, in UTF-8.",
    "duplicate key": "This object has a key twice. Remove one.",
    "expected object": "Put one JSON object on each line, with a key for each column.",
    "end of gzip": CUT_SHORT,
}


class MalformedError(UserError):
    """DuckDB cannot read a file in the way that it was told to."""


def literal(text: object) -> str:
    """``text`` as an SQL string."""
    return "'" + str(text).replace("'", "''") + "'"


class Database:
    """An in-memory DuckDB that downloads nothing, and spills to a folder of its own."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.connection = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "temp_directory": str(scratch / "spill"),
            }
        )
        self.run("SET TimeZone = 'UTC'; SET enable_external_file_cache = false")
        self.run("SET enable_progress_bar = true; SET enable_progress_bar_print = false")
        # In DuckDB 2.0 this optimizer makes try_cast fail on a value that it cannot convert.
        faulty = self.rows("FROM duckdb_optimizers() WHERE name = 'type_pushdown'")
        self.run(f"SET disabled_optimizers = '{','.join(name for (name,) in faulty)}'")
        # Each thread has its own buffers and hash table.
        self.run(f"SET threads = {min(self.rows('SELECT current_setting($$threads$$)')[0][0], 8)}")

    def run(self, query: str) -> Any:
        return self.connection.execute(query)

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self.run(query).fetchall()

    def scratch_file(self, data: bytes) -> Path:
        with tempfile.NamedTemporaryFile(suffix=".csv", dir=self.scratch, delete=False) as copy:
            copy.write(data)
        return Path(copy.name)

    @contextmanager
    def reading(self, name: str) -> Iterator[None]:
        """Show progress, and turn DuckDB's complaints about a file into a short message."""
        try:
            with progress(f"Reading {name}", self.connection.query_progress):
                yield
        except (
            duckdb.InvalidInputException,
            duckdb.IOException,
            duckdb.DataError,
            duckdb.NotSupportedError,
        ) as error:
            text = str(error)
            # The offending line is the user's text, and says nothing of the cause.
            text = re.sub(r"Original Line:.*?\n(?=[^\n]*\n+Possible )", "", text, flags=re.S)
            causes = (say for sign, say in _CAUSES.items() if re.search(sign, text, re.I))
            line = re.search(r"(?:on Line:|in line|in record/value) (\d+)", text)
            where = f"{name}, line {int(line[1]):,}" if line else name
            other = f"It cannot be read. Export it again. ({text.splitlines()[0]})"
            raise MalformedError(f"{where}: {next(causes, other)}") from error


@contextmanager
def open_database() -> Iterator[Database]:
    with tempfile.TemporaryDirectory(prefix="skquant-") as scratch:
        database = Database(Path(scratch))
        with database.connection:
            try:
                yield database
            finally:
                database.connection.interrupt()  # or closing would wait for an abandoned query
