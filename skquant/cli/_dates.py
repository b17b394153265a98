"""Which spelling of dates a column uses. Day and month are never swapped on a guess."""

from collections.abc import Sequence

from skquant.cli._console import UserError
from skquant.cli._database import Database, literal
from skquant.cli._files import File

_SPELLINGS = (
    *("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d.%m.%Y", "%m.%d.%Y", "%d.%m.%y", "%m.%d.%y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y"),
    *("%Y%m%d", "%Y-%m", "%Y.%m.%d", "%a %b %d %H:%M:%S %z %Y", "unix"),
)
_FIRST_ROWS = 2048


def date_sql(file: File, position: int, spelling: str | None) -> str:
    """A column as dates, with NULL for other values. ISO dates are always understood."""
    if file.types[position].startswith(("DATE", "TIMESTAMP")):
        return _plausible(f"CAST(c{position} AS DATE)")
    return _parse(file.text(position), spelling)


def _plausible(date: str) -> str:
    # DuckDB would read 01/02/24 as a day in the year 1.
    return f"CASE WHEN {date} BETWEEN DATE '1000-01-01' AND DATE '2999-12-31' THEN {date} END"


def _without_time(text: str) -> str:
    return rf"regexp_replace(trim({text}), '[ T,]+\d\d?:[\d:.]+ ?([AaPp][Mm])?$', '')"


def _parse(text: str, spelling: str | None) -> str:
    iso = _plausible(f"try_cast({text} AS DATE)")
    if spelling is None:
        return iso
    if spelling == "unix":
        seconds = rf"regexp_extract(trim({text}), '^(\d{{9,10}})(\d{{3}}|\.\d*)?$', 1)"
        moment = f"epoch_ms(try_cast({seconds} AS BIGINT) * 1000)"
    else:
        value = f"trim({text})" if "%M" in spelling else _without_time(text)
        moment = f"try_strptime({value}, {literal(spelling)})"
    return f"coalesce({_plausible(f'CAST({moment} AS DATE)')}, {iso})"


def find_spelling(database: Database, files: Sequence[File], column: str) -> str | None:
    """The format that reads most of the column; None for ISO dates, or if there is none."""
    # The first rows nearly always settle it. If not, every row of every file has a say.
    for some, limit in ((files[:1], f"LIMIT {_FIRST_ROWS}"), (files, "")):
        database.run("CREATE OR REPLACE TABLE spelled (day VARCHAR)")
        for file in some:
            at = file.find(column, "--date")
            with database.reading(file.name):
                database.run(
                    f"INSERT INTO spelled SELECT DISTINCT {_without_time(file.text(at))} "
                    f"FROM (FROM {file.sql} {limit}) WHERE {date_sql(file, at, None)} IS NULL"
                )
        if not database.rows("FROM spelled WHERE day <> '' LIMIT 1"):
            return None
        counts = ", ".join(f"count({_parse('day', each)})" for each in _SPELLINGS)
        read = database.rows(f"SELECT {counts} FROM spelled")[0]
        best = [each for each, n in zip(_SPELLINGS, read, strict=True) if n == max(read) > 0]
        if len(best) < 2:
            return best[0] if best else None
    for file in files:
        at = file.find(column, "--date")
        first, last = (date_sql(file, at, each) for each in (best[0], best[-1]))
        for line, value in database.rows(
            f"SELECT line, {file.text(at)} FROM {file.numbered} "
            f"WHERE {first} IS DISTINCT FROM {last} LIMIT 1"
        ):
            raise UserError(
                f"{file.name}, column {column!r}, row {line:,}: {value!r} could be day-first or "
                f"month-first. Say which, with --date-format {best[0]} or --date-format {best[-1]}"
            )
    return best[0]
