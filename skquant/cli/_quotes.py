"""Stray quotes in separated text. Two of them turn the rows between into one value."""

from dataclasses import replace

import duckdb

from skquant.cli._console import UserError
from skquant.cli._database import Database, literal
from skquant.cli._files import SCORE_PATTERN, File

QUOTES = """quote = '"', escape = '"'"""
_BACKSLASHED = r"""quote = '"', escape = '\'"""
_UNQUOTED = "quote = '', escape = ''"


def settle_quotes(database: Database, file: File, separator: str, scores: int) -> File:
    """Read tab-separated text without quoting if that is how it was written; refuse other strays.

    Many programs write tab-separated text with no quoting at all. With other separators a quote
    that opens a value has a meaning, so only the user can say that it is a stray.
    """
    votes = [_vote_sql(file, separator, scores, at) for at in range(len(file.columns))]
    has_no_text = [
        f"bool_and(try_cast({c} AS DOUBLE) IS NOT NULL OR try_cast({c} AS DATE) IS NOT NULL) "
        f"FILTER ({c} IS NOT NULL)"
        for c in (f"c{at}" for at in range(len(votes)))
    ]
    others = [_UNQUOTED] * (separator == "\t")
    try:
        is_joined, *are_plain = database.rows(
            f"SELECT sum({_added(votes)}) > 0, {', '.join(has_no_text)} FROM {file.examined}"
        )[0]
    except duckdb.InvalidInputException as error:
        if "byte sequence mismatch" in str(error):
            # Text that is not UTF-8 cannot be searched, but does no harm if no rows can be joined.
            file = replace(file, is_examined=True)
            if n_rows := _count_rows(database, file, scores):
                if _count_rows(database, _with_quoting(file, _UNQUOTED), scores) in (None, n_rows):
                    return file
                raise
        # If no other quoting fits either, the reader proper will say where the trouble is.
        return _requoted(database, file, [_BACKSLASHED, *others], scores) or file
    if not is_joined:
        # The pass that totals the file keeps watch over the other rows, in the columns of text.
        watched = [vote for vote, plain in zip(votes, are_plain, strict=True) if not plain]
        watch = f"sum({_added(watched)})" if watched else None
        return replace(file, joined_rows=watch)
    if unquoted := _requoted(database, file, others, scores):
        return unquoted
    if not file.is_examined:
        return settle_quotes(database, replace(file, is_examined=True), separator, scores)
    ((line,),) = database.rows(
        f"SELECT line FROM {file.numbered} WHERE {_added(votes)} > 0 LIMIT 1"
    )
    raise UserError(
        f"{file.name}, row {line:,}: a quote opens a value that holds the next rows, scores and "
        "all. Remove the stray quote, or put quotes around the value and write those inside it "
        "twice. If it really is one value, save the file as .xlsx, JSON Lines or Parquet."
    )


def _added(terms: list[str]) -> str:
    """A sum that nests only as deep as it must, for files of many columns."""
    middle = len(terms) // 2
    return f"({_added(terms[:middle])} + {_added(terms[middle:])})" if middle else terms[0]


def _vote_sql(file: File, separator: str, scores: int, at: int) -> str:
    """For a value of several lines: how many rows it hides, or -1 if it is ordinary text.

    Among many texts with line breaks a few look like rows by chance, and the others outvote them.
    """
    value, n_after = file.text(at), len(file.columns) - 1 - at
    mark = rf"\x{{{ord(separator[0]):x}}}"
    cell = rf"[^{mark}\r\n]*"

    def fields(n_separators: int) -> str:
        # A regular expression may count only to 1,000.
        counts = [1000] * (n_separators // 1000) + [n_separators % 1000]
        return cell + "".join(f"(?:{mark}{cell}){{{n}}}" for n in counts)

    # The rest of one row, any whole rows, and the start of another.
    rows = rf"{fields(n_after)}(?:[\r\n]+{fields(at + n_after)})*[\r\n]+{fields(at)}"
    lines = rf"regexp_split_to_array(repeat({literal(separator)}, {at}) || {value}, '[\r\n]+')"
    score = f"split_part(line, {literal(separator)}, {scores + 1})"
    has_score = (
        f"list_transform({lines}, lambda line: regexp_full_match({score}, '{SCORE_PATTERN}'))"
    )
    return (
        f"CASE WHEN (contains({value}, chr(10)) OR contains({value}, chr(13))) IS NOT TRUE THEN 0 "
        f"WHEN NOT regexp_full_match({value}, '{rows}') THEN -1 "
        f"WHEN list_bool_or({has_score}) THEN len({lines}) - 1 ELSE -1 END"
    )


def _with_quoting(file: File, quoting: str) -> File:
    return replace(file, sql=file.sql.replace(QUOTES, quoting))


def _count_rows(database: Database, file: File, scores: int) -> int | None:
    """Of the examined rows; None if they are not a regular table."""
    try:
        return database.rows(f"SELECT count(c{scores}) FROM {file.examined}")[0][0]
    except duckdb.InvalidInputException:
        return None


def _requoted(database: Database, file: File, quotings: list[str], scores: int) -> File | None:
    """The file with the first of ``quotings`` that makes it a regular table with its header."""
    for other in (_with_quoting(file, quoting) for quoting in quotings):
        if _count_rows(database, other, scores) is not None:
            # A program that quotes the header quotes the rows too.
            rows = other.sql.replace("header = true", "header = false, ignore_errors = true")
            top = [
                (cell or "").strip()
                for row in database.rows(f"FROM {rows} LIMIT 1")
                for cell in row
            ]
            if top == file.columns:
                return other
    return None
