"""Users' files as DuckDB relations.

Columns are called c0, c1, ... in SQL, so that their real names never enter a query.
"""

import csv
import fnmatch
import glob
import io
import re
import tempfile
import unicodedata
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import duckdb

from skquant.cli._console import UserError, listed
from skquant.cli._database import NOT_UTF8, Database, literal

_MOST_TITLE_ROWS = 30
_HAND_EDITED_BYTES = 4_000_000


def fold(name: object) -> str:
    """A name or label, without the differences of case, spacing and accents' encoding."""
    text = unicodedata.normalize("NFKC", str(name)).casefold().replace("_", " ")
    return " ".join(text.split()).lstrip("'")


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

    def with_types(self, types: dict[int, str]) -> "File":
        """A CSV whose reader converts some columns itself, and stops at a value that it cannot."""
        sql, kinds = self.sql, list(self.types)
        for at, kind in types.items() if sql.startswith("read_csv") else ():
            sql, kinds[at] = sql.replace(f"'c{at}': 'VARCHAR'", f"'c{at}': '{kind}'"), kind
        return replace(self, sql=sql, types=kinds)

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
    elif path.suffix.lower() in (".csv", ".tsv", ".txt"):
        path = _with_regular_lines(path, database.scratch)
    source = literal(glob.escape(str(path.absolute())))
    compression = {".gz": "gzip", ".zst": "zstd"}.get(path.suffix.lower(), "uncompressed")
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


def is_header(row: Sequence[Any], landmarks: Sequence[str]) -> bool:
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
        if "\0" in "".join(file.columns):
            raise UserError(f"{name}: {NOT_UTF8}")
        if is_header(file.columns, landmarks):
            return file
        first = first or file
    return first or file


def _sniff(database: Database, name: str, bare: str, skip: int) -> File:
    # Irregular lines are overlooked only here. The reader proper stops at them, and says where.
    source = f"{bare}, skip = {skip}"
    quoting = "" if ".tsv" in name.lower() else ", quote = '\"'"
    separator, quote, escape, found = database.rows(
        f"SELECT Delimiter, Quote, Escape, Columns FROM sniff_csv({source}{quoting}, "
        "header = true, all_varchar = true, ignore_errors = true, sample_size = 2048)"
    )[0]
    names = [f"c{at}" for at in range(len(found))]
    source += (
        f", auto_detect = false, hive_partitioning = false, delim = {literal(separator)}, "
        f"columns = {_as_text(names)}"
    )
    dialect = f"""{source}, quote = '"', escape = {literal(escape if escape == chr(92) else '"')}"""
    if not quoting and (quote != '"' or _swallows_rows(database, dialect, names)):
        dialect = f"{source}, quote = '', escape = ''"
    # The sniffer's own names hide those that are blank or used twice.
    top, below = (
        database.rows(
            f"FROM read_csv({dialect}, header = {has_header}, ignore_errors = true, "
            "parallel = false, buffer_size = 4000000) LIMIT 1"
        )
        for has_header in (False, True)
    )
    if top and top == below and skip < _MOST_TITLE_ROWS:  # an empty line was taken for the header
        return _sniff(database, name, bare, skip + 1)
    columns = [(cell or "").strip() for cell in (top[0] if top else [""] * len(found))]
    sql = f"read_csv({dialect}, header = true)"
    return File(name, sql, columns, ["VARCHAR"] * len(columns), skip + 1)


def _swallows_rows(database: Database, dialect: str, names: Sequence[str]) -> bool:
    """Whether two stray quotes in a TSV would turn the rows between them into one value."""
    tests = (f"contains({c}, chr(10)) AND len(split({c}, chr(9))) >= {len(names)}" for c in names)
    reader = f"read_csv({dialect}, header = false, ignore_errors = true)"
    return bool(database.rows(f"FROM {reader} WHERE {' OR '.join(tests)} LIMIT 1"))


def _with_regular_lines(path: Path, folder: Path) -> Path:
    """A small file without what editing by hand leaves: mixed line ends and lines of spaces."""
    data = path.read_bytes() if path.stat().st_size <= _HAND_EDITED_BYTES else b""
    lines = data.splitlines()
    is_mixed = b"\r" in data and b"\n" in data and data.count(b"\r\n") < len(lines) - 1
    if not is_mixed and not any(map(bytes.isspace, lines)):
        return path
    return _scratch_file(folder, b"".join(line * (not line.isspace()) + b"\n" for line in lines))


def _scratch_file(folder: Path, data: bytes) -> Path:
    with tempfile.NamedTemporaryFile(suffix=".csv", dir=folder, delete=False) as copy:
        copy.write(data)
    return Path(copy.name)


def _workbook_as_csv(path: Path, folder: Path, landmarks: Sequence[str]) -> Path:
    from openpyxl import load_workbook

    try:
        with path.open("rb") as stream:
            sheets = [list(each.values) for each in load_workbook(stream, data_only=True)]
    except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
        raise UserError(f"{path} is not an .xlsx workbook. Save it again as one.") from error
    tables = [
        rows for rows in sheets if any(is_header(r, landmarks) for r in rows[:_MOST_TITLE_ROWS])
    ]
    if len(tables) > 1:
        raise UserError(f"{path} has {len(tables)} worksheets of items. Save one of them alone.")
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows((tables or sheets)[0])
    return _scratch_file(folder, text.getvalue().encode())
