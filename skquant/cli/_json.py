"""JSON Lines, or a JSON array of objects, with a column for each key."""

from collections.abc import Sequence

from skquant.cli._console import UserError
from skquant.cli._database import Database, literal
from skquant.cli._files import FIRST_ROWS, File, as_text

# A worksheet holds no more, and keys beyond that are ids rather than columns.
_MOST_KEYS = 16_000


def open_json(database: Database, name: str, source: str, needed: Sequence[str] | None) -> File:
    """The whole file is searched for keys, unless its first rows have the ``needed`` ones."""
    objects = f"read_json_objects({source}, format = 'auto')"
    first_objects = f"(FROM {objects} LIMIT {FIRST_ROWS})"
    keys = _find_keys(database, first_objects)
    early = File(name, "", keys, [])
    if needed is None or not all(map(early.positions, needed)):
        keys = list(dict.fromkeys([*keys, *sorted(_find_keys(database, objects))]))
    if not keys:
        raise UserError(f"{name}: Put one JSON object on each line, with a key for each column.")
    if len(keys) > _MOST_KEYS:
        raise UserError(
            f"{name} has {len(keys):,} different keys, over the limit of {_MOST_KEYS:,}. Put one "
            "JSON object on each line, with a key for each column."
        )
    names = ", ".join(f"c{at}" for at in range(len(keys)))
    reader = f"read_json({source}, format = 'auto', records = true, columns = {as_text(keys)})"
    if "" in keys or len({key.lower() for key in keys}) < len(keys):
        # These cannot be the names of DuckDB's columns, so take the slower way.
        pointers = (literal("/" + key.replace("~", "~0").replace("/", "~1")) for key in keys)
        values = ", ".join(f"json_extract_string(json, {pointer})" for pointer in pointers)
        reader = f"(SELECT {values} FROM {objects})"
    fractions = database.rows(
        f"SELECT DISTINCT key FROM {first_objects} AS o, json_each(o.json) WHERE type = 'DOUBLE'"
    )
    numeric = frozenset(keys.index(key) for (key,) in fractions if key in keys)
    sql = f"(FROM {reader} AS t({names}))"
    return File(name, sql, keys, ["VARCHAR"] * len(keys), numeric=numeric)


def _find_keys(database: Database, objects: str) -> list[str]:
    """By their first place in an object."""
    listed = "SELECT unnest(keys) AS key, generate_subscripts(keys, 1) AS place"
    found = database.rows(
        f"SELECT key FROM ({listed} FROM (SELECT DISTINCT json_keys(json) AS keys FROM {objects})) "
        "GROUP BY key ORDER BY min(place), key"
    )
    return [key for (key,) in found]
