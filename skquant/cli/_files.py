"""Users' files as DuckDB relations.

Columns are called c0, c1, ... in SQL, so that their real names never enter a query.
"""

import csv
import fnmatch
import glob
import re
import tempfile
import unicodedata
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import duckdb

from skquant.cli._console import UserError, listed, progress

_MOST_TITLE_ROWS = 30
_CAUSES = {
    "unicode": "The text is not UTF-8. In a spreadsheet, save it as 'CSV UTF-8' or as .xlsx.",
    "expected number of columns": "This line has more or fewer fields than the header. Correct "
    "or remove it, and put quotes around text that holds the separator.",
    "unterminated quote": "A quoted value is not closed. Write quotes inside a value twice.",
    "malformed json": "Put one JSON object on each line, in UTF-8 with no byte-order mark.",
    "sniffing|state machine": "It is not a regular table. Check that it is UTF-8, has one kind of "
    "line end, and has the same fields on each line; saving it again from a spreadsheet does that.",
}


def literal(text: object) -> str:
    """``text`` as an SQL string."""
    return "'" + str(text).replace("'", "''") + "'"


def fold(name: object) -> str:
    """A name or label, without the differences of case, spacing and accents' encoding."""
    text = unicodedata.normalize("NFKC", str(name)).casefold().replace("_", " ")
    return " ".join(text.split()).lstrip("'")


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
        # Each thread has its own buffers and hash table.
        self.run(f"SET threads = {min(self.rows('SELECT current_setting($$threads$$)')[0][0], 8)}")

    def run(self, query: str) -> Any:
        return self.connection.execute(query)

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self.run(query).fetchall()

    @contextmanager
    def reading(self, name: str) -> Iterator[None]:
        """Show progress, and turn DuckDB's complaints about a file into a short message."""
        try:
            with progress(f"Reading {name}", self.connection.query_progress):
                yield
        except (duckdb.InvalidInputException, duckdb.IOException, duckdb.DataError) as error:
            text = str(error)
            causes = (say for sign, say in _CAUSES.items() if re.search(sign, text, re.I))
            line = re.search(r"(?:on Line:|in line|in record/value) (\d+)", text)
            where = f"{name}, line {int(line[1]):,}" if line else name
            other = f"It cannot be read. Export it again. ({text.splitlines()[0]})"
            raise UserError(f"{where}: {next(causes, other)}") from error


@contextmanager
def open_database() -> Iterator[Database]:
    with tempfile.TemporaryDirectory(prefix="skquant-") as scratch:
        database = Database(Path(scratch))
        with database.connection:
            yield database


@dataclass
class File:
    name: str
    sql: str
    columns: list[str]
    types: list[str]
    header_rows: int = 0
    # Columns to read in place of others: a sheet renames those that collide with its own.
    aliases: dict[str, int] = field(default_factory=dict)

    def positions(self, name: str) -> list[int]:
        if fold(name) in self.aliases:
            return [self.aliases[fold(name)]]
        found = [at for at, column in enumerate(self.columns) if fold(column) == fold(name)]
        return [at for at in found if self.columns[at] == name] or found

    def find(self, name: str, option: str) -> int:
        found = self.positions(name)
        if len(found) > 1:
            raise UserError(f"{self.name} has {len(found)} columns called {name!r}. Rename one.")
        if not found:
            raise UserError(
                f"{self.name} has no column {name!r}. Its columns are {listed(self.columns, 30)}. "
                f"Name one of them with {option}, or correct the header row."
            )
        return found[0]

    def expand(self, names: Sequence[str], option: str) -> list[str]:
        """The columns' own spellings for ``names``, which may hold wildcards."""
        found: list[str] = []
        for name in names:
            like = [c for c in self.columns if fnmatch.fnmatchcase(fold(c), fold(name))]
            is_pattern = like and not self.positions(name)
            found += like if is_pattern else [self.columns[self.find(name, option)]]
        return list(dict.fromkeys(found))

    def text(self, position: int) -> str:
        return f"CAST(c{position} AS VARCHAR)"

    @property
    def numbered(self) -> str:
        """The relation with each row's number, as a spreadsheet shows it."""
        return f"(SELECT row_number() OVER () + {self.header_rows} AS line, * FROM {self.sql})"

    @property
    def is_blank(self) -> str:
        return f"trim(concat({', '.join(f'c{at}' for at in range(len(self.columns)))})) = ''"


def find_paths(patterns: Sequence[str]) -> list[Path]:
    """The files that ``patterns`` name, each one once."""
    paths: dict[Path, Path] = {}
    for pattern in patterns:
        matches = [pattern] if Path(pattern).exists() else glob.glob(pattern, recursive=True)
        files = sorted(Path(match) for match in matches if Path(match).is_file())
        if not files:
            raise UserError(
                f"{pattern} is not a file. Check the path. For all of a folder's files, use a "
                "pattern such as 'folder/*.csv'."
            )
        for path in files:
            paths.setdefault(path.resolve(), path)
    return list(paths.values())


def extension(path: Path) -> str:
    return Path(re.sub(r"\.(gz|zst)$", "", path.name.lower())).suffix


def open_file(database: Database, path: Path, landmarks: Sequence[str]) -> File:
    """Find a file's columns. Its header is the first row with a name like one of ``landmarks``."""
    name, kind = str(path), extension(path)
    if path.stat().st_size == 0:
        raise UserError(f"{name} is empty. Export it again.")
    if kind in (".xls", ".ods", ".numbers", ".zip"):
        raise UserError(f"{name}: {kind} files cannot be read. Save it as .xlsx or .csv.")
    if kind in (".xlsx", ".xlsm"):
        path = _workbook_as_csv(path, database.scratch, landmarks)
    source = literal(glob.escape(str(path.absolute())))
    compression = {".gz": "gzip", ".zst": "zstd"}.get(path.suffix.lower(), "auto")
    with database.reading(name):
        if kind in (".parquet", ".pq"):
            return _described(database, name, f"read_parquet({source})")
        source += f", compression = '{compression}'"
        if kind not in (".json", ".jsonl", ".ndjson"):
            return _open_text(database, name, source, landmarks)
        source += ", hive_partitioning = false, records = true"
        keys = _described(database, name, f"read_json({source}, maximum_depth = 1)").columns
        return _described(database, name, f"read_json({source}, columns = {_as_text(keys)})")


def _as_text(columns: Sequence[str]) -> str:
    return "{" + ", ".join(f"{literal(column)}: 'VARCHAR'" for column in columns) + "}"


def _described(database: Database, name: str, reader: str) -> File:
    columns, types, *_ = zip(*database.rows(f"DESCRIBE FROM {reader}"), strict=True)
    renamed = ", ".join(f"c{at}" for at in range(len(columns)))
    return File(name, f"(FROM {reader} AS t({renamed}))", list(columns), list(types))


def _is_header(row: Sequence[Any], landmarks: Sequence[str]) -> bool:
    names = [fold(cell) for cell in row if cell]
    return any(fold(mark) in names or fnmatch.filter(names, fold(mark)) for mark in landmarks)


def _open_text(database: Database, name: str, source: str, landmarks: Sequence[str]) -> File:
    # Left to guess, the sniffer could take rows that start with # for comments and drop them.
    source += ", comment = ''"
    first = None
    for n_title_rows in range(_MOST_TITLE_ROWS):
        try:
            file = _sniff(database, name, source, n_title_rows)
        except duckdb.InvalidInputException:
            if first is None:
                raise
            break
        if _is_header(file.columns, landmarks):
            return file
        first = first or file
    return first or file


def _sniff(database: Database, name: str, source: str, skip: int) -> File:
    # Irregular lines are overlooked only here. The reader proper stops at them, and says where.
    source += f", skip = {skip}"
    quoting = "" if ".tsv" in name.lower() else ", quote = '\"'"
    separator, quote, escape, found = database.rows(
        f"SELECT Delimiter, Quote, Escape, Columns FROM sniff_csv({source}{quoting}, "
        "header = true, all_varchar = true, ignore_errors = true, sample_size = 2048)"
    )[0]
    quote = '"' if quoting or quote == '"' else ""
    dialect = (
        f"{source}, auto_detect = false, hive_partitioning = false, delim = {literal(separator)}, "
        f"quote = '{quote}', escape = {literal(escape if escape == chr(92) else quote)}, "
        f"columns = {_as_text([f'c{at}' for at in range(len(found))])}"
    )
    # The sniffer's own names hide those that are blank or used twice.
    top = database.rows(
        f"FROM read_csv({dialect}, header = false, ignore_errors = true, parallel = false, "
        "buffer_size = 4000000) LIMIT 1"
    )
    columns = [(cell or "").strip() for cell in (top[0] if top else [""] * len(found))]
    sql = f"read_csv({dialect}, header = true)"
    return File(name, sql, columns, ["VARCHAR"] * len(columns), skip + 1)


def _workbook_as_csv(path: Path, folder: Path, landmarks: Sequence[str]) -> Path:
    from openpyxl import load_workbook

    try:
        with path.open("rb") as stream:
            sheets = [list(each.values) for each in load_workbook(stream, data_only=True)]
    except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
        raise UserError(f"{path} is not an .xlsx workbook. Save it again as one.") from error
    tables = [
        rows for rows in sheets if any(_is_header(r, landmarks) for r in rows[:_MOST_TITLE_ROWS])
    ]
    if len(tables) > 1:
        raise UserError(f"{path} has {len(tables)} worksheets of items. Save one of them alone.")
    with tempfile.NamedTemporaryFile(
        "w", encoding="utf-8", newline="", suffix=".csv", dir=folder, delete=False
    ) as text:
        csv.writer(text, quoting=csv.QUOTE_ALL).writerows((tables or sheets)[0])
    return Path(text.name)
