"""Numbers written with a decimal point or a decimal comma, and verdicts written as words."""

from typing import NamedTuple

from skquant.cli._database import Database
from skquant.cli._files import File

_FIRST_ROWS = 2048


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
            f"FROM (FROM {file.sql} LIMIT {_FIRST_ROWS})"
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


def amount_sql(file: File, position: int, mark: str) -> str:
    """The same for numbers that may be large. Without a known ``mark``, 1,234 is not read."""
    number, text = _number_sql(file, position, mark), f"c{position}"
    if file.types[position] != "VARCHAR":
        return number
    separator = "." if mark == "," else ","
    separators = f"[{separator} \u00a0\u202f]"
    pattern = rf"[1-9]\d?\d?({separators}\d\d\d)+([{mark or '.'}]\d*)?"
    digits = f"replace(regexp_replace({text}, '{separators}', '', 'g'), ',', '.')"
    grouped = f"try_cast({digits} AS DOUBLE)" if mark else "NULL"
    # Most values are plain, and skip the regular expression.
    return (
        f"CASE WHEN NOT contains({text}, '{separator}') AND {number} IS NOT NULL THEN {number} "
        f"WHEN regexp_full_match(trim({text}), '{pattern}') THEN {grouped} ELSE {number} END"
    )
