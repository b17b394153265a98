"""Recognizing Dask collections whose rows come in another order each time they are computed."""

import re
from typing import Any

# The tasks of a data frame's shuffles and joins. An array's own shuffles keep a fixed order.
_SHUFFLE_TASK = re.compile("diskshuffle|taskshuffle|shuffle-transfer|join-transfer|broadcastjoin")


def is_dask(data: Any) -> bool:
    return hasattr(data, "__dask_graph__")


def find_shuffles(data: Any) -> frozenset[str]:
    """The names of the shuffles in the graph of ``data``, if it has one."""
    keys = data.__dask_graph__() if is_dask(data) else ()
    names = {str(key[0] if isinstance(key, tuple) else key) for key in keys}
    return frozenset(filter(_SHUFFLE_TASK.search, names))


def refuse_shuffled(column: Any, name: str) -> None:
    """Refuse a column that is about to be computed apart from the scores that it goes with."""
    if find_shuffles(column):
        raise ValueError(
            f"{name} comes from a shuffled Dask data frame, so its rows would not be in the order "
            "of the other arguments. Call compute() on the data frame, and pass its columns."
        )
