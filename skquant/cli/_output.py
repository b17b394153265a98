"""Writing files: whole or not at all, never over data or labels, and with text kept as text."""

import csv
import io
import json
import os
import re
import tempfile
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from skquant.cli._console import UserError
from skquant.cli._database import Database, literal
from skquant.cli._files import find_landmark, fold
from skquant.cli._layout import Layout
from skquant.cli._opening import open_file
from skquant.cli._sheet import DESIGN_COLUMN
from skquant.cli._workbook_writing import encode_workbook

SHEET_FORMATS = (".csv", ".tsv", ".xlsx")
RESULT_FORMATS = (*SHEET_FORMATS, ".json", ".jsonl", ".parquet")
Rows = Sequence[Sequence[Any]]

_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?")
_FORMULA = re.compile(r"[\t\r]|\s*[-=+@]")


def check_destination(path: Path, option: str, formats: Sequence[str], inputs: list[Path]) -> None:
    """Refuse, before any long work, a path that cannot or must not be written."""
    if path.exists() and any(path.samefile(each) for each in inputs):
        raise UserError(f"{path} is also an input, and would be lost. Give {option} another name.")
    if path.suffix.lower() not in formats or path.is_dir():
        raise UserError(f"{option} {path}: name a file that ends in {', '.join(formats)}.")
    if not path.parent.is_dir():
        raise UserError(f"{option} {path}: there is no folder {path.parent}. Create it first.")


def protect_labels(
    database: Database, path: Path, layout: Layout, header: Collection[str], labels: Sequence[str]
) -> None:
    """Refuse to replace a file that holds labels or scored items, or that might."""
    if not path.exists() or path.stat().st_size == 0:
        return
    refusal = f"{path} exists and %s. Give -o another name, or move that file away."
    try:
        file = open_file(database, path, [*layout.landmarks, DESIGN_COLUMN], examine=True)
        names, ours = [fold(name) for name in file.columns], set(map(fold, header))
        is_sheet = bool(file.positions(DESIGN_COLUMN))
        if not is_sheet and set(names) == ours:
            return
        # Raters may have added columns of their own to a sheet.
        filled = [
            f"trim({file.text(at)}) <> ''"
            for at, name in enumerate(names)
            if re.match(r"(label|rater) ?\d*$", name)
            or name in map(fold, labels)
            or (is_sheet and name not in ours)
        ]
        with database.reading(file.name):
            found = filled and database.rows(f"FROM {file.sql} WHERE {' OR '.join(filled)} LIMIT 1")
    except UserError as error:
        raise UserError(refusal % "cannot be checked for labels") from error
    if found:
        raise UserError(refusal % "holds labels, or is a sheet for other columns")
    if not is_sheet and find_landmark(file.columns, layout.landmarks) is not None:
        raise UserError(refusal % "holds scored items")


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Write every file beside its place, and only then move them all in."""
    with ExitStack() as stack:
        moves = []
        for path, content in contents.items():
            place = path.resolve()
            try:
                folder = stack.enter_context(tempfile.TemporaryDirectory(dir=place.parent))
                draft = Path(folder, place.name)
                draft.write_bytes(content)
            except OSError as error:
                raise UserError(f"{path} cannot be written: {error.strerror}.") from error
            if place.exists():
                draft.chmod(place.stat().st_mode)
            moves.append((draft, place))
        for draft, place in moves:
            os.replace(draft, place)


def encode_table(
    database: Database, path: Path, header: Sequence[str], rows: Rows, measures: Sequence[str] = ()
) -> bytes:
    """A table in the format that ``path`` names. The columns ``measures`` hold numbers as text."""
    kind = path.suffix.lower()
    if kind == ".xlsx":
        return encode_workbook(str(path), header, rows, measures)
    if kind in (".csv", ".tsv"):
        text = io.StringIO()
        writer = csv.writer(text, delimiter="," if kind == ".csv" else "\t")
        writer.writerows([_inert(cell) for cell in row] for row in (header, *rows))
        # Without a byte-order mark, Excel garbles whatever is not ASCII.
        return text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig")
    records = [json.dumps(dict(zip(header, row, strict=True)), ensure_ascii=False) for row in rows]
    if kind == ".json":
        return ("[\n" + ",\n".join(records) + "\n]\n").encode()
    lines = "".join(f"{record}\n" for record in records).encode()
    return lines if kind == ".jsonl" else _parquet(database, header, rows[0], lines)


def _inert(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    is_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def _parquet(database: Database, header: Sequence[str], row: Sequence[Any], lines: bytes) -> bytes:
    source, result = database.scratch / "result.jsonl", database.scratch / "result.parquet"
    source.write_bytes(lines)
    types = {str: "VARCHAR", int: "BIGINT", float: "DOUBLE"}
    columns = ", ".join(
        f"{literal(name)}: '{types[type(cell)]}'" for name, cell in zip(header, row, strict=True)
    )
    reader = f"read_json({literal(source)}, columns = {{{columns}}})"
    database.run(f"COPY (FROM {reader}) TO {literal(result)}")
    return result.read_bytes()
