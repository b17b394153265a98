"""Which spelling of dates a column uses. Day and month are never swapped on a guess."""

import re

from skquant.cli._console import UserError
from skquant.cli._database import Database, literal
from skquant.cli._files import File

_SPELLINGS = (
    *("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d.%m.%Y", "%m.%d.%Y", "%d.%m.%y", "%m.%d.%y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y"),
    *("%Y%m%d", "%Y-%m", "%Y.%m.%d", "%a %b %d %Y", "%a, %d %b %Y", "unix"),
)
_OFFSET = r"[+-]\d\d?(?::?\d\d)?"
_ZONE_NAME = r"[A-Z][a-z]+(?:/[A-Za-z_-]+)+|[A-Z]{3,5}"
_TIME = (
    r"[ T,]+(?:at )?\d\d?:[\d:.]+(?:[ \x{202f}]?[AaPp][Mm])?"
    rf"(?: ?(?:{_ZONE_NAME}|Z))?(?: ?{_OFFSET})?(?: ?[(\[].*[)\]])?"
)


def date_sql(file: File, position: int, spelling: str | None) -> str:
    """A column as dates, with NULL for other values. ISO dates are always understood."""
    if file.types[position].startswith(("DATE", "TIMESTAMP")):
        return _plausible(f"CAST(c{position} AS DATE)")
    return _parse(file.text(position), spelling)


def _plausible(date: str) -> str:
    # DuckDB would read 01/02/24 as a day in the year 1.
    return f"CASE WHEN {date} BETWEEN DATE '1000-01-01' AND DATE '2999-12-31' THEN {date} END"


def _without_time(text: str) -> str:
    return f"regexp_replace(trim({text}), '{_TIME}', '')"


def _zone_as_utc(text: str, spelling: str) -> str:
    """Call any zone UTC, or DuckDB would move the moment there, and at times to another day."""
    if "%z" in spelling:
        n_signs = len(re.findall(r"(?<!%)[+-]", spelling.partition("%z")[0]))
        before = f"(?:[^+-]*[+-]){{{n_signs}}}[^+-]*"
        text = rf"regexp_replace({text}, '^({before}){_OFFSET}', '\1+00')"
    if "%Z" in spelling:
        text = rf"regexp_replace({text}, '^(.*)\b(?:{_ZONE_NAME})\b', '\1UTC')"
    return text


def _parse(text: str, spelling: str | None) -> str:
    iso = _plausible(f"try_cast({text} AS DATE)")
    if spelling is None:
        return iso
    if spelling == "unix":
        seconds = rf"regexp_extract(trim({text}), '^(\d{{9,10}})(\d{{3}}|\.\d*)?$', 1)"
        moment = f"epoch_ms(try_cast({seconds} AS BIGINT) * 1000)"
    else:
        value = f"trim({text})" if re.search("%-?[MTXc]", spelling) else _without_time(text)
        moment = f"try_strptime({_zone_as_utc(value, spelling)}, {literal(spelling)})"
    return f"coalesce({_plausible(f'CAST({moment} AS DATE)')}, {iso})"


def find_spelling(database: Database, file: File, column: str) -> str | None:
    """The format that reads most of the column; None for ISO dates, or if there is none.

    Each file speaks for itself: another may come from a computer with other settings.
    """
    at = file.find(column, "--date")
    # The first rows nearly always settle it. If not, every row has a say.
    for rows in dict.fromkeys([file.examined, file.sql]):
        with database.reading(file.name):
            database.run(
                "CREATE OR REPLACE TABLE spelled AS "
                f"SELECT DISTINCT {_without_time(file.text(at))} AS day "
                f"FROM {rows} WHERE {date_sql(file, at, None)} IS NULL"
            )
        if not database.rows("FROM spelled WHERE day <> '' LIMIT 1"):
            return None
        counts = ", ".join(f"count({_parse('day', each)})" for each in _SPELLINGS)
        read = database.rows(f"SELECT {counts} FROM spelled")[0]
        best = [each for each, n in zip(_SPELLINGS, read, strict=True) if n == max(read) > 0]
        if len(best) < 2:
            return best[0] if best else None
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
