"""Numbers written with a decimal point or a decimal comma."""

from skquant.cli._files import Database, File

_FIRST_ROWS = 2048


def find_decimal_mark(database: Database, file: File, scores: int) -> str:
    """The mark in a file's first scores, or "" if they are whole numbers."""
    with database.reading(file.name):
        (mark,) = database.rows(
            rf"SELECT mode(nullif(regexp_extract({file.text(scores)}, '([.,])\d', 1), '')) "
            f"FROM (FROM {file.sql} LIMIT {_FIRST_ROWS})"
        )[0]
    return mark or ""


def score_sql(file: File, position: int, mark: str) -> str:
    """A column as numbers, with NULL for other values."""
    plain = f"try_cast(c{position} AS DOUBLE)"
    if file.types[position] != "VARCHAR":
        return plain
    with_comma = f"try_cast(replace(c{position}, ',', '.') AS DOUBLE)"
    return with_comma if mark == "," else f"coalesce({plain}, {with_comma})"


def amount_sql(file: File, position: int, mark: str) -> str:
    """The same for numbers that may be large. Without a known ``mark``, 1,234 is not read."""
    number, text = score_sql(file, position, mark), f"c{position}"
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
