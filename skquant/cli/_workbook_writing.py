"""A table as an .xlsx workbook, in which every text reads back as it was."""

import io
import re
import zipfile
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from skquant.cli._console import UserError
from skquant.cli._files import fold
from skquant.cli._numbers import THOUSANDS_OR_FRACTION

# A spreadsheet's limits, the last in UTF-16 units.
_MOST_ROWS, _MOST_COLUMNS, _LONGEST_TEXT = 1_048_576, 16_384, 32_767
_DECIMAL = re.compile(r"-?\d+(\.\d+)?([eE][-+]?\d\d?)?", re.ASCII)
# A spreadsheet shows and saves up to 11 digits as they are, and drops the zeros of 007 and 2.10.
_KEPT_AS_WRITTEN = re.compile(r"(?!-0$)-?(0|[1-9]\d{0,10})(\.\d{0,9}[1-9])?", re.ASCII)
_NEEDS_ESCAPE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def encode_workbook(
    name: str, header: Sequence[str], rows: Sequence[Sequence[Any]], measures: Sequence[str]
) -> bytes:
    """Text becomes numbers only in a sheet's ``measures``, and in its other columns of numbers."""
    from openpyxl import Workbook
    from openpyxl.writer.excel import ExcelWriter

    if len(rows) >= _MOST_ROWS or len(header) > _MOST_COLUMNS:
        raise UserError(f"{name} would not fit in a worksheet. Write a .csv file instead.")
    book = Workbook()
    sheet = book.active
    sheet.freeze_panes = "A2"
    for column, (title, *values) in enumerate(zip(header, *rows, strict=True), 1):
        texts = [value for value in values if value and isinstance(value, str)]
        is_measure = fold(title) in map(fold, measures)
        are_numbers = bool(measures) and _are_numbers(texts, is_measure)
        for line, value in enumerate([title, *values], 1):
            cell = sheet.cell(line, column)
            if not isinstance(value, str):
                cell.value = value
            elif are_numbers and line > 1 and value:
                cell.value = float(value)
            else:
                cell.value = _escaped(value, f"{name}, column {title!r}, row {line:,}")
                # The format keeps it text when someone edits the cell.
                cell.data_type, cell.number_format = "s", "@" if value[:1].isdigit() else "General"
    # Without the time of writing, the same table gives the same bytes.
    book.properties.created = book.properties.modified = datetime(2000, 1, 1)
    dated, undated = io.BytesIO(), io.BytesIO()
    ExcelWriter(book, zipfile.ZipFile(dated, "w")).save()
    with zipfile.ZipFile(dated) as source, zipfile.ZipFile(undated, "w") as archive:
        for part in source.namelist():
            content = source.read(part)
            if part.startswith("xl/worksheets/"):  # XML reads a bare carriage return as a line feed
                content = content.replace(b"\r", b"&#13;")
            archive.writestr(zipfile.ZipInfo(part), content, zipfile.ZIP_DEFLATED)
    return undated.getvalue()


def _are_numbers(texts: list[str], is_measure: bool) -> bool:
    """A column is judged whole, so that version 2.1 stays text beside 2.10."""
    fractions = [text for text in texts if "." in text]
    if fractions and all(re.fullmatch(THOUSANDS_OR_FRACTION, text) for text in fractions):
        return False
    if is_measure:
        return all(map(_DECIMAL.fullmatch, texts))
    # 1e-05 would come back in place of 0.00001.
    return all(
        _KEPT_AS_WRITTEN.fullmatch(text) and repr(float(text)) in (text, f"{text}.0")
        for text in texts
    )


def _escaped(text: str, where: str) -> str:
    escaped = _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
    if len(escaped.encode("utf-16-le")) > 2 * _LONGEST_TEXT:
        raise UserError(
            f"{where}: this text is too long for a workbook, whose cells hold {_LONGEST_TEXT:,} "
            "characters. Write a .csv file instead."
        )
    return escaped
