"""Which reader a file gets."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from skquant.cli._console import UserError
from skquant.cli._database import CUT_SHORT, Database
from skquant.cli._files import File, sql_source
from skquant.cli._json import open_json
from skquant.cli._parquet import open_parquet
from skquant.cli._separated import open_separated, with_regular_lines
from skquant.cli._workbook_reading import workbook_as_csv
from skquant.cli._zstd import is_cut_short

_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}
_OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")
_OTHER_ARCHIVES = (".zip", ".bz2", ".xz", ".lz4", ".7z", ".tar", ".tgz")


def open_file(
    database: Database,
    path: Path,
    landmarks: Sequence[str],
    examine: bool = False,
    needed: Sequence[str] | None = None,
) -> File:
    """Find a file's columns. Its header has a name like one of ``landmarks``.

    To ``examine`` is to let every row have a say in how the file is read. JSON keys that appear
    late may be overlooked if they are not ``needed``; by default all are.
    """
    name, kind = str(path), Path(re.sub(r"\.(gz|zst)$", "", path.name.lower())).suffix
    compression = _COMPRESSIONS.get(path.suffix.lower(), "uncompressed")
    if path.stat().st_size == 0:
        raise UserError(f"{name} is empty. Export it again.")
    if kind in _OTHER_WORKBOOKS:
        raise UserError(f"{name}: {kind} files cannot be read. Save it as .xlsx or .csv.")
    if kind in _OTHER_ARCHIVES:
        raise UserError(f"{name}: {kind} files cannot be read. Unpack it first.")
    if compression == "zstd" and is_cut_short(path):
        raise UserError(f"{name}: {CUT_SHORT}")
    with database.reading(name):
        if kind in (".parquet", ".pq"):
            file = open_parquet(database, name, path)
        elif kind in (".json", ".jsonl", ".ndjson"):
            source = f"{sql_source(path)}, compression = '{compression}'"
            file = open_json(database, name, source, None if examine else needed)
        elif kind in (".xlsx", ".xlsm"):
            file = workbook_as_csv(database, path, landmarks)
        else:
            path = with_regular_lines(database, path) if compression == "uncompressed" else path
            source = f"{sql_source(path)}, compression = '{compression}'"
            file = open_separated(database, name, source, landmarks, examine)
    return replace(file, is_examined=examine or file.is_examined)
