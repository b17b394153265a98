"""Parquet files, with each timestamp on the clock of the zone that it was written in."""

import base64
import re
import struct
from pathlib import Path

from skquant.cli._database import Database, literal
from skquant.cli._files import File, sql_source

_ZONED = ("TIMESTAMP WITH TIME ZONE", "TIMESTAMPTZ_NS")
# Positions of fields in the tables of Arrow's Message.fbs and Schema.fbs.
_MESSAGE_HEADER, _SCHEMA_FIELDS, _FIELD_TYPE, _TIMESTAMP_ZONE = 2, 1, 3, 1


def open_parquet(database: Database, name: str, path: Path) -> File:
    source = sql_source(path)
    described = database.rows(f"DESCRIBE FROM read_parquet({source})")
    columns, types = ([row[k] for row in described] for k in (0, 1))
    names = [f"c{at}" for at in range(len(columns))]
    values = list(names)
    if zoned := [at for at, kind in enumerate(types) if kind in _ZONED]:
        # Parquet itself stores UTC. pandas, Polars and Arrow keep the zone in an Arrow schema.
        for (schema,) in database.rows(
            f"SELECT value FROM parquet_kv_metadata({source.rpartition(',')[0]}) "
            "WHERE key = 'ARROW:schema'"
        ):
            for at in zoned:
                if zone := _find_zone(base64.b64decode(schema), at):
                    values[at], types[at] = f"{_on_clock(names[at], zone)} AS c{at}", "TIMESTAMP"
    sql = f"(SELECT {', '.join(values)} FROM read_parquet({source}) AS t({', '.join(names)}))"
    return File(name, sql, columns, types)


def _on_clock(column: str, zone: str) -> str:
    if offset := re.fullmatch(r"([+-])(\d\d):?(\d\d)", zone):
        minutes = 60 * int(offset[2]) + int(offset[3])
        return f"timezone('UTC', {column}) {offset[1]} INTERVAL {minutes} MINUTE"
    return f"timezone({literal(zone)}, {column})"


def _find_zone(schema: bytes, position: int) -> str | None:
    """The zone of a timestamp column in an Arrow schema message; None for UTC."""
    # The message is a FlatBuffer, after a marker (absent in old files) and a length.
    data = schema[8 if schema.startswith(b"\xff" * 4) else 4 :]

    def number(kind: str, at: int) -> int:
        return struct.unpack_from(f"<{kind}", data, at)[0]

    def follow(at: int) -> int:
        return at + number("I", at)

    def member(table: int, index: int) -> int:
        layout, slot = table - number("i", table), 4 + 2 * index
        if slot >= number("H", layout) or not number("H", layout + slot):
            raise LookupError
        return follow(table + number("H", layout + slot))

    try:
        fields = member(member(follow(0), _MESSAGE_HEADER), _SCHEMA_FIELDS)
        text = member(member(follow(fields + 4 + 4 * position), _FIELD_TYPE), _TIMESTAMP_ZONE)
        zone = data[text + 4 : follow(text) + 4].decode()
    except (LookupError, struct.error):  # the schema names no zone
        return None
    return None if zone == "UTC" else zone
