"""Numbers written with a decimal point or a decimal comma, and verdicts written as words."""

from typing import NamedTuple

from skquant.cli._console import UserError
from skquant.cli._database import Database
from skquant.cli._files import File

# 12.345 and 12,345 are thousands in some countries, and fractions in the others.
THOUSANDS_OR_FRACTION = r"[1-9]\d?\d?[.,]\d\d\d"
_OTHER_MARK = {".": ",", ",": "."}


class Notation(NamedTuple):
    mark: str  # the decimal mark; "" for whole numbers
    has_words: bool  # such as yes and false


def find_notation(database: Database, file: File, scores: int) -> Notation:
    """How most of a file's first scores are written."""
    text = file.text(scores)
    with database.reading(file.name):
        mark, has_words = database.rows(
            rf"SELECT mode(nullif(regexp_extract({text}, '([.,])\d', 1), '')), "
            f"mode({_verdict_sql(text)} IS NOT NULL AND try_cast({text} AS DOUBLE) IS NULL) "
            f"FROM {file.examined}"
        )[0]
    return Notation(mark or "", bool(has_words))


def score_sql(file: File, position: int, notation: Notation) -> str:
    if notation.has_words:
        return _verdict_sql(file.text(position))
    return _number_sql(file, position, notation.mark)


def _verdict_sql(text: str) -> str:
    return f"CAST(try_cast(trim({text}) AS BOOLEAN) AS DOUBLE)"


def _number_sql(file: File, position: int, mark: str) -> str:
    """A column as numbers, with NULL for other values."""
    plain = f"try_cast(c{position} AS DOUBLE)"
    if file.types[position] != "VARCHAR":
        return plain
    with_comma = f"try_cast(replace(c{position}, ',', '.') AS DOUBLE)"
    return with_comma if mark == "," else f"coalesce({plain}, {with_comma})"


def _shows_decimal_mark(text: str, mark: str) -> str:
    """SQL for a number that only one reading fits, such as 0.5 or 1,234,567 for a point."""
    other = _OTHER_MARK[mark]
    return (
        rf"regexp_full_match({text}, '[\d {other}]*[{mark}]\d+|\d+([{other}]\d\d\d){{2,}}') "
        f"AND NOT regexp_full_match({text}, '{THOUSANDS_OR_FRACTION}')"
    )


def find_amount_mark(database: Database, file: File, position: int, score_mark: str) -> str:
    """The decimal mark of numbers that may be large; "" if the examined rows do not show it."""
    if file.types[position] != "VARCHAR" or position in file.numeric:
        return "."
    is_open = f"regexp_full_match(v, '{THOUSANDS_OR_FRACTION}')"
    with database.reading(file.name):
        n_points, n_commas, mark, n_digits = database.rows(
            f"SELECT count(*) FILTER ({_shows_decimal_mark('v', '.')}), "
            f"count(*) FILTER ({_shows_decimal_mark('v', ',')}), mode(v[-4]) FILTER ({is_open}), "
            r"max(length(v)) FILTER (regexp_full_match(v, '\d+')) "
            f"FROM (SELECT trim(c{position}) AS v FROM {file.examined})"
        )[0]
    if n_points or n_commas:
        return "." if n_points >= n_commas else ","
    if mark is None:
        return ""
    if score_mark == _OTHER_MARK[mark]:
        return score_mark
    # Some countries write 1234 beside 12.345, but none that groups digits writes 12345.
    if n_digits and n_digits >= 5:
        return mark
    if not file.is_examined:
        return ""
    # With no whole number among them, the two readings differ only in their unit.
    if n_digits is None and mark == (score_mark or "."):
        return mark
    line, value = database.rows(
        f"SELECT line, trim(c{position}) AS v FROM {file.numbered} WHERE {is_open} LIMIT 1"
    )[0]
    fraction = value.replace(",", ".")
    raise UserError(
        f"{file.name}, column {file.columns[position]!r}, row {line:,}: {value!r} could have a "
        f"thousands separator or three decimals. Write such weights like "
        f"{value.replace(mark, '')} or like {fraction}0."
    )


def amount_sql(file: File, position: int, mark: str) -> str:
    """A column of numbers that may be large. Without a known ``mark``, 1.234 is not read."""
    number, text = _number_sql(file, position, mark), f"c{position}"
    if file.types[position] != "VARCHAR":
        return number
    separator = _OTHER_MARK.get(mark, "")
    separators = f"[{separator} \u00a0\u202f\u2019'']"
    pattern = rf"[1-9]\d?\d?({separators}\d\d\d)+([{mark or '.,'}]\d*)?"
    digits = f"replace(regexp_replace({text}, '{separators}', '', 'g'), ',', '.')"
    is_unmarked = " AND ".join(f"NOT contains({text}, '{each}')" for each in separator or ".,")
    # Most values are plain, and skip the regular expressions.
    return (
        f"CASE WHEN {is_unmarked} AND {number} IS NOT NULL THEN {number} "
        f"WHEN regexp_full_match(trim({text}), '{pattern}') THEN try_cast({digits} AS DOUBLE) "
        f"WHEN NOT regexp_full_match(trim({text}), '{THOUSANDS_OR_FRACTION}') "
        f"OR {bool(mark)} THEN {number} END"
    )
