"""The labeling sheet's own columns.

Each row carries its part of the design in one cell of text, which a spreadsheet can sort but
will not round or respell.
"""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self
from urllib.parse import parse_qsl, urlencode

from skquant.cli._console import UserError
from skquant.cli._files import File, fold

DESIGN_COLUMN = "skquant_design"
FORMAT = 1
_RENAMED = "original_"


@dataclass(frozen=True)
class Ticket:
    """How one item came to be on a sheet."""

    item: int  # its id in the base files
    weight: float  # inverse of its chance of selection
    score: float  # its score, or the highest of them
    seed: int
    drawn: int  # rows on the sheet
    base: int  # rows in the base
    mean: float  # the base's mean of ``score``
    columns: int  # checksum of the score columns' names

    @property
    def sheet(self) -> tuple[float, ...]:
        """What all the tickets of one sheet share."""
        return self.seed, self.drawn, self.base, self.mean, self.columns

    def __str__(self) -> str:
        return urlencode({"v": FORMAT} | vars(self), safe="")

    @classmethod
    def parse(cls, text: str | None, where: str) -> Self:
        values = dict(parse_qsl((text or "").strip()))
        if values.get("v", "").isdecimal() and int(values["v"]) > FORMAT:
            raise UserError(f"{where}: a newer skquant made this sheet. Upgrade skquant.")
        try:
            types: dict[str, Any] = {each.name: each.type for each in fields(cls)}
            ticket = cls(**{name: kind(values[name]) for name, kind in types.items()})
            if 0 < ticket.weight < float("inf"):
                return ticket
        except (KeyError, ValueError):
            pass
        raise UserError(
            f"{where}: this is not what 'skquant sample' wrote. Restore the cell, or remove the "
            "row if you added it."
        )


def checksum(columns: Sequence[str]) -> int:
    return zlib.crc32("\n".join(sorted(map(fold, columns))).encode())


def is_label_column(name: str) -> bool:
    return re.fullmatch(r"label( ?\d+)?", fold(name)) is not None


def _is_ours(name: str) -> bool:
    bare = re.sub(f"^({fold(_RENAMED)} )+", "", fold(name))
    return is_label_column(bare) or bare == fold(DESIGN_COLUMN)


def sheet_header(columns: Sequence[str], n_raters: int) -> list[str]:
    """The user's columns, renamed where they collide with ours, and then ours."""
    labels = ["label"] if n_raters == 1 else [f"label_{k + 1}" for k in range(n_raters)]
    return [*(_RENAMED + c if _is_ours(c) else c for c in columns), *labels, DESIGN_COLUMN]


def original_columns(sheet: File) -> dict[str, int]:
    """Where the columns that :func:`sheet_header` renamed are, by their first names."""
    return {
        fold(name)[len(_RENAMED) :]: at
        for at, name in enumerate(sheet.columns)
        if _is_ours(name) and fold(name).startswith(fold(_RENAMED))
    }
