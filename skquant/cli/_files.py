"""Users' files as DuckDB relations.

Columns are called c0, c1, ... in SQL, so that their real names never enter a query.
"""

import fnmatch
import glob
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from skquant.cli._console import UserError, listed
from skquant.cli._database import literal

MOST_TITLE_ROWS = 30
# So many rows nearly always show how a file is written, which spares a pass over a large one.
FIRST_ROWS = 2048
SCORE_PATTERN = r"(?i: *([-+]?[0-9]*[.,]?[0-9]+(e[-+]?[0-9]+)?|true|false|yes|no|[tfyn]) *)"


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
    # Whether every row has a say in how the file is read, or only the first ones.
    is_examined: bool = False
    # Text columns whose fractions the format itself stores as numbers.
    numeric: frozenset[int] = frozenset()
    # An SQL aggregate that is positive if stray quotes have joined rows.
    joined_rows: str | None = None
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
    def examined(self) -> str:
        """The rows that settle how the file is read."""
        return self.sql if self.is_examined else f"(FROM {self.sql} LIMIT {FIRST_ROWS})"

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


def sql_source(path: Path) -> str:
    """The first arguments of a DuckDB reader. A folder named like ``date=...`` is no column."""
    return f"{literal(glob.escape(str(path.absolute())))}, hive_partitioning = false"


def as_text(columns: Sequence[str]) -> str:
    """The ``columns`` argument of a reader that converts nothing."""
    return "{" + ", ".join(f"{literal(column)}: 'VARCHAR'" for column in columns) + "}"


def find_landmark(row: Sequence[Any], landmarks: Sequence[str]) -> int | None:
    """The position of a name like one of ``landmarks``, which shows that ``row`` is a header."""
    names = ["" if cell is None else fold(cell) for cell in row]
    for mark in map(fold, landmarks):
        for at, name in enumerate(names):
            if name and (name == mark or fnmatch.fnmatchcase(name, mark)):
                return at
    return None


def is_score(cell: object) -> bool:
    """Whether a cell could be a score. Notes may name the score column, but have none below."""
    return re.fullmatch(SCORE_PATTERN, str(cell)) is not None
