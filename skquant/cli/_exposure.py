"""The labeled items' weights, when their file has no column for them."""

from dataclasses import replace

import numpy as np

from skquant.cli._cells import Cells
from skquant.cli._console import UserError
from skquant.cli._labeled import Labeled
from skquant.cli._table import Table, tidy_key


def find_exposure(labeled: Labeled, base: Cells, origin: Table, source: str) -> None:
    """Look the weights up in ``origin``, or ask for them: views may say what a score does not."""
    column = labeled.layout.weight
    if column is None or labeled.items.exposure is not None:
        return
    is_foreign_sheet = bool(labeled.tickets) and not labeled.was_drawn_from(base)
    if source == "labels" or is_foreign_sheet:
        labeled.notes.append(
            f"{labeled.name} comes from other data and has no column {column!r}. The estimates "
            "hold only if items with equal scores are alike whatever their weight."
        )
    elif not labeled.look_up(origin):
        labeled.items = labeled.items._replace(exposure=_by_score(labeled, origin))
        labeled.own_layout = replace(labeled.own_layout, weight=column)


def _by_score(labeled: Labeled, origin: Table) -> np.ndarray:
    """The one weight of all the items that have a labeled item's very scores and groups."""
    items, database = labeled.items, origin.database
    layout = replace(labeled.own_layout, weight=labeled.layout.weight).within(origin.files[0])
    scores = np.atleast_2d(items.scores.T).tolist()
    traits = list(zip(*scores, *items.keys[: len(layout.keys)], strict=True))
    fields = ", ".join([*layout.score_fields, *map(tidy_key, layout.key_fields)])
    weights: dict[tuple[object, ...], set[float]] = {}
    for file in origin.files:
        query = (
            f"SELECT min(w), max(w), {fields} FROM {origin.values(file, layout)} "
            "WHERE ok AND s0 IN (SELECT unnest($1)) GROUP BY ALL"
        )
        with database.reading(file.name):
            for low, high, *own in database.connection.execute(query, scores[:1]).fetchall():
                weights.setdefault(tuple(own), set()).update((low, high))
    if any(len(weights.get(own, ())) != 1 for own in traits):
        raise UserError(
            f"{labeled.name} has no column {layout.weight!r}, and its scores do not single out its "
            f"items in {origin.name}. Add that column, with each labeled item's weight. If the "
            f"labels are a random sample of other data, say so with --base {labeled.name}"
        )
    return np.array([min(weights[own]) for own in traits])
