"""Scores, weights and group keys from a set of files. No row is left out without a word."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np

from skquant.cli._console import UserError, count, listed
from skquant.cli._database import Database, MalformedError, literal
from skquant.cli._dates import date_sql, find_spelling
from skquant.cli._files import File, fold
from skquant.cli._layout import Layout
from skquant.cli._numbers import Notation, amount_sql, find_amount_mark, find_notation, score_sql
from skquant.cli._opening import open_file
from skquant.cli._scale import ROUNDING, ROW_SUM_TOLERANCE

BLANK_GROUP = "(blank)"
# An item's id is its file's position times this, plus its row.
ROWS_PER_FILE = 10**12


class _Field(NamedTuple):
    name: str
    position: int
    sql: str
    test: str = "true"
    complaint: str = ""


class Items(NamedTuple):
    """Rows in memory. Unreadable numbers are NaN."""

    ids: Any
    scores: Any
    exposure: Any
    keys: list[Any]
    readable: Any

    def take(self, rows: Any) -> "Items":
        exposure = None if self.exposure is None else self.exposure[rows]
        keys = [key[rows] for key in self.keys]
        return Items(self.ids[rows], self.scores[rows], exposure, keys, self.readable[rows])


def tidy_key(field: str) -> str:
    """SQL for a group's name, the same whether it comes from the data or from a sheet."""
    text = f"nfc_normalize(trim(CAST({field} AS VARCHAR)))"
    unguarded = rf"regexp_replace({text}, '^''(\s*[-=+@])', '\1')"
    return f"coalesce(nullif(trim({unguarded}), ''), '{BLANK_GROUP}')"


def stack_scores(columns: Sequence[Any]) -> Any:
    filled = [np.ma.filled(column, np.nan) for column in columns]
    return filled[0] if len(filled) == 1 else np.column_stack(filled)


class Table:
    """Files that are read as one."""

    def __init__(
        self,
        database: Database,
        paths: Sequence[Path],
        layout: Layout,
        *,
        examine: bool = False,
        every_column: bool = False,
    ) -> None:
        """To ``examine`` is to let every row have a say in how a file is read."""
        needed = None if every_column else layout.names
        self.database, self.paths, self._landmarks = database, paths, layout.landmarks
        self.files = [open_file(database, p, layout.landmarks, examine, needed) for p in paths]
        self.notes: list[str] = []
        self._spellings: dict[tuple[str, str], str | None] = {}
        self._notations: dict[tuple[str, int], Notation] = {}
        self._amount_marks: dict[tuple[str, int, bool], str] = {}

    @property
    def name(self) -> str:
        others = len(self.files) - 1
        return self.files[0].name + (f" and {count(others, 'other file')}" if others else "")

    @property
    def has_mixed_dates(self) -> bool:
        """Whether the files read so far spell their dates in more than one way."""
        return len(set(self._spellings.values()) - {None}) > 1

    def _spelling(self, file: File, column: str, given: str | None) -> str | None:
        if given is not None:
            try:
                self.database.run(f"SELECT try_strptime('', {literal(given)})")
            except duckdb.Error as error:
                raise UserError(f"--date-format {given} is not a format like %d/%m/%Y.") from error
        elif (file.name, column) not in self._spellings:
            self._spellings[file.name, column] = find_spelling(self.database, file, column)
        return given or self._spellings[file.name, column]

    def _amount_mark(self, file: File, position: int, notation: Notation) -> str:
        key = (file.name, position, file.is_examined)
        if key not in self._amount_marks:
            self._amount_marks[key] = find_amount_mark(self.database, file, position, notation.mark)
        return self._amount_marks[key]

    def _notation(self, file: File, layout: Layout) -> Notation:
        first = file.find(layout.scores[0], "--score")
        if (file.name, first) not in self._notations:
            self._notations[file.name, first] = find_notation(self.database, file, first)
        return self._notations[file.name, first]

    def _typed(self, file: File, layout: Layout) -> File:
        """``file`` with plain scores and ISO dates parsed by the reader, which is faster."""
        types, notation = {}, self._notation(file, layout)
        if notation.mark != "," and not notation.has_words:
            types = {file.find(name, "--score"): "DOUBLE" for name in layout.scores}
        if layout.date and not self._spelling(file, layout.date, layout.date_format):
            types[file.find(layout.date, "--date")] = "DATE"
        names = {file.find(name, "--by") for name in layout.by}
        return file.with_types({at: kind for at, kind in types.items() if at not in names})

    def _fields(self, file: File, layout: Layout) -> list[_Field]:
        fields, notation = [], self._notation(file, layout)
        test, complaint = "isfinite({})", "is not a number. Correct it"
        if layout.probabilities:
            test = f"{{}} BETWEEN {-ROUNDING} AND {1 + ROUNDING}"
            complaint = "is not a number from 0 to 1, as the labeled items' scores are. Correct it"
        for name, column in zip(layout.score_fields, layout.scores, strict=True):
            at = file.find(column, "--score")
            fields.append(
                _Field(name, at, score_sql(file, at, notation), test.format(name), complaint)
            )
        if layout.probabilities and len(fields) > 1:
            test = f"abs({' + '.join(layout.score_fields)} - 1) <= {ROW_SUM_TOLERANCE}"
            complaint = "and the row's other scores do not add up to 1. Correct them"
            fields.append(_Field("total", at, "1", test, complaint))
        if layout.weight:
            at = file.find(layout.weight, "--weight")
            complaint = "is not a number of 0 or more. Write it like 1234.5"
            amount = amount_sql(file, at, self._amount_mark(file, at, notation))
            fields.append(_Field("w", at, amount, "w BETWEEN 0 AND 1e100", complaint))
        for name, column in zip(layout.key_fields, layout.by, strict=False):
            at = file.find(column, "--by")
            fields.append(_Field(name, at, file.text(at)))
        if layout.date:
            name, at = layout.key_fields[-1], file.find(layout.date, "--date")
            day = date_sql(file, at, self._spelling(file, layout.date, layout.date_format))
            start = f"CAST(date_trunc({literal(layout.period)}, {day}) AS DATE)"
            complaint = "is not a date. Write it like 2024-01-31, or give its --date-format"
            fields.append(_Field(name, at, start, f"{name} IS NOT NULL", complaint))
        return fields

    def values(self, file: File, layout: Layout, numbered: bool = False) -> str:
        """A relation with the scores s0..., the weight w, the keys k0..., and the flag ``ok``."""
        fields = self._fields(file, layout)
        read = ", ".join(f"{field.sql} AS {field.name}" for field in fields)
        tests = " AND ".join(field.test for field in fields)
        source = file.sql
        if numbered:
            source = file.numbered
            read += f", line + {self.files.index(file) * ROWS_PER_FILE} AS id"
        return f"(SELECT *, coalesce({tests}, false) AS ok FROM (SELECT *, {read} FROM {source}))"

    def total(self, layout: Layout, columns: str) -> None:
        """Fill the table ``totals`` with ``columns``, aggregated over each file's rows."""
        for at in range(len(self.files)):
            while (closer := self._try_total(at, layout, columns)) is not None:
                self.files[at] = closer
            if self.database.rows("DELETE FROM part WHERE NOT ok")[0][0]:
                self.account_for_unreadable(self.files[at], layout)
            keep = "INSERT INTO totals FROM part; DROP TABLE part"
            first = "DROP TABLE IF EXISTS totals; ALTER TABLE part RENAME TO totals"
            self.database.run(keep if at else first)
        if not self.database.rows("FROM totals LIMIT 1"):
            raise UserError(f"{self.name} has no readable rows below its header. Export it again.")

    def _try_total(self, at: int, layout: Layout, columns: str) -> File | None:
        """Fill the table ``part``; or, if the file's first rows misled, return it read anew."""
        file = self.files[at]
        if file.is_examined:
            self._aggregate(file, layout, columns)
            return None
        has_open_weights = "false"
        if layout.weight:
            text = file.text(file.find(layout.weight, "--weight"))
            is_open = rf"CASE WHEN w IS NULL THEN regexp_matches({text}, '\d[.,]\d\d\d') END"
            has_open_weights = f"bool_or({is_open})"
        try:
            doubts = f"{file.joined_rows or 0} AS joined, {has_open_weights} AS open"
            self._aggregate(file, layout, f"{columns}, {doubts}")
        except MalformedError:
            pass  # later rows may be quoted in another way
        else:
            ((is_in_doubt,),) = self.database.rows(
                "SELECT sum(joined) > 0 OR bool_or(open) FROM part"
            )
            self.database.run("ALTER TABLE part DROP joined; ALTER TABLE part DROP open")
            if not is_in_doubt:
                return None
        return open_file(self.database, self.paths[at], self._landmarks, examine=True)

    def _aggregate(self, file: File, layout: Layout, columns: str) -> None:
        quick, lenient = (
            f"CREATE OR REPLACE TABLE part AS SELECT ok, {columns} "
            f"FROM {self.values(each, layout)} GROUP BY ALL"
            for each in (self._typed(file, layout), file)
        )
        with self.database.reading(file.name):
            try:
                self.database.run(quick)
            except duckdb.ConversionException:
                self.database.run(lenient)

    def account_for_unreadable(self, file: File, layout: Layout, among: str = "true") -> None:
        """Stop at the first unreadable row, or count those that the user chose to skip."""
        fields = self._fields(file, layout)
        cases = " ".join(
            f"WHEN NOT coalesce({field.test}, false) "
            f"THEN {{'field': {k}, 'value': {file.text(field.position)}}}"
            for k, field in enumerate(fields)
        )
        with self.database.reading(file.name):
            n_rows, line, first = self.database.rows(
                f"SELECT count(*), min(line), arg_min(CASE {cases} END, line) "
                f"FROM {self.values(file, layout, True)} "
                f"WHERE NOT ok AND NOT {file.is_blank} AND {among}"
            )[0]
        if not n_rows:
            return
        field = fields[first["field"]]
        where = f"column {file.columns[field.position]!r}, row {line:,}"
        rows = count(n_rows, "unreadable row")
        if not layout.skip_unreadable:
            value = repr(first["value"][:60]) if first["value"] else "an empty cell"
            raise UserError(
                f"{file.name}, {where}: {value} {field.complaint}. "
                f"To leave out the file's {rows}, add --skip-unreadable."
            )
        self.notes.append(f"Left out {rows} of {file.name}; the first is at {where}.")

    def note_lookalikes(self, layout: Layout, keys: Sequence[Any]) -> None:
        """Point out groups whose names may be typing mistakes."""
        for column, values in zip(layout.by, keys, strict=False):
            alike: dict[str, list[str]] = {}
            for value in sorted(set(values.tolist())):
                alike.setdefault(fold(value).rstrip("."), []).append(value)
            for names in [names for names in alike.values() if len(names) > 1][:3]:
                self.notes.append(f"{listed(names)} in {column!r} count as different groups.")

    def fetch(self, layout: Layout, where: str) -> Items:
        """The rows that meet a condition, in the files' order."""
        names = ["id", "ok", *layout.score_fields, *(["w"] if layout.weight else [])]
        select = ", ".join([*names, *(f"{tidy_key(k)} AS {k}" for k in layout.key_fields)])
        parts = []
        for file in self.files:
            query = f"SELECT {select} FROM {self.values(file, layout, True)} WHERE {where}"
            with self.database.reading(file.name):
                parts.append(self.database.run(f"{query} ORDER BY id").fetchnumpy())
        found = {name: np.ma.concatenate([part[name] for part in parts]) for name in parts[0]}
        return Items(
            found["id"].data,
            stack_scores([found[name] for name in layout.score_fields]),
            found["w"].filled(np.nan) if layout.weight else None,
            [found[name].data for name in layout.key_fields],
            found["ok"].data,
        )


def among(field: str, values: Any) -> str:
    """SQL that tests whether a field is one of some whole numbers."""
    return f"{field} IN (SELECT unnest(CAST('{[int(value) for value in values]}' AS BIGINT[])))"
