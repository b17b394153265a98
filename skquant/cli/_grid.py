"""Cells of nearly equal scores, narrow wherever the labeled scores could tell them apart."""

import numpy as np

from skquant.cli._database import Database

# A cell spans 3% in odds, and stands at the middle of its scores: the error is of second order.
_CELLS_PER_LOGIT = 32
# Probabilities whose middle half spans less in log odds would fill too few cells.
_NARROW = 1.0
# A cell with more of the labels than this could hide a change in the calibration curve.
_MOST_LABELS = 1 / 64
# Keeps the log odds of 0 and 1 finite, beyond those that the library tells apart.
_FLOOR = 1e-13


def cell_sql(database: Database, labeled: np.ndarray, are_probabilities: bool) -> str:
    """SQL for the cell of the score ``s0``. Higher scores get higher cells."""
    # The scale comes from the distinct scores, which neither a pile nor a sentinel can sway.
    position, values = "s0", np.unique(labeled)
    if are_probabilities:
        position = f"ln((greatest(s0, 0) + {_FLOOR}) / (greatest(1 - s0, 0) + {_FLOOR}))"
        values = np.log((values.clip(0) + _FLOOR) / ((1 - values).clip(0) + _FLOOR))
    low, center, high = np.quantile(values, [0.25, 0.5, 0.75], method="lower")
    if not are_probabilities or 0 < high - low < _NARROW:
        spread = (high - low or np.ptp(values) or 1) / 2
        position = f"4 * asinh(({position} - {_number(center)}) / {_number(spread)})"
    cell = f"try_cast({_CELLS_PER_LOGIT} * {position} AS INTEGER)"
    edges = _edges_in_crowded_cells(database, np.sort(labeled), cell)
    return f"{cell} + {_rank_sql(edges)}" if len(edges) else cell


def _edges_in_crowded_cells(database: Database, ordered: np.ndarray, cell: str) -> np.ndarray:
    query = f"SELECT {cell} AS cell FROM (SELECT unnest($1) AS s0) ORDER BY s0"
    cells = database.connection.execute(query, [ordered.tolist()]).fetchnumpy()["cell"]
    first, end = (cells.searchsorted(cells, side) for side in ("left", "right"))
    is_crowded = (end - first > _MOST_LABELS * len(cells)) & (ordered[first] < ordered[end - 1])
    steps = np.linspace(0, len(ordered) - 1, round(2 / _MOST_LABELS)).astype(int)
    edges, repeats = np.unique(ordered[steps[is_crowded[steps]]], return_counts=True)
    # A pile of equal scores gets a cell to itself.
    return np.union1d(edges, np.nextafter(edges[repeats > 1], np.inf))


def _rank_sql(edges: np.ndarray, n_below: int = 0) -> str:
    """How many of the sorted ``edges`` are at most ``s0``, by bisection."""
    if not len(edges):
        return str(n_below)
    at = len(edges) // 2
    below, above = _rank_sql(edges[:at], n_below), _rank_sql(edges[at + 1 :], n_below + at + 1)
    return f"CASE WHEN s0 < {_number(edges[at])} THEN {below} ELSE {above} END"


def _number(value: float) -> str:
    return f"({value:.17e})"
