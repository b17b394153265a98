"""Reading ``fit``'s labeled sample."""

from typing import Any

import numpy as np

from skquant._design import Design
from skquant._scores.labeled import read_labeled
from skquant._scores.labels import Labels, find_codes, require_labels
from skquant._scores.stream import Reader, is_dask
from skquant._typing import Array
from skquant._validation import check_column, check_same_index, check_weights
from skquant.source import ScoreSource


def read_sample(
    source: Any, pos_label: Any, items: Any, labels: Any, **design_columns: Any
) -> tuple[Reader, Array, Labels, Design]:
    """Score and validate the labeled items."""
    require_labels(labels)
    items, labels = (each.compute() if is_dask(each) else each for each in (items, labels))
    check_same_index(scores=items, labels=labels, **design_columns)
    names = None
    if source is not None:
        source = source if hasattr(source, "score_items") else ScoreSource(source)
        source, items, names = source.prepare(items, labels, design_columns["sample_weight"])
    reader, scores, classes = read_labeled(items, labels, "scores", source, names, pos_label)
    return reader, scores, classes, _read_design(len(scores), **design_columns)


def _read_design(
    n_labels: int, sample_weight: Any, exposure: Any, clusters: Any, strata: Any
) -> Design:
    def weights(values: Any, name: str) -> Array | None:
        return None if values is None else check_weights(values, n_labels, name).copy()

    def codes(values: Any, name: str) -> Array | None:
        return None if values is None else find_codes(check_column(values, n_labels, name))[1]

    design = Design(
        weights(sample_weight, "sample_weight"),
        weights(exposure, "exposure"),
        codes(clusters, "clusters"),
        codes(strata, "strata"),
    )
    given = [each > 0 for each in (design.selection, design.exposure) if each is not None]
    if given and not np.all(given, axis=0).any():
        raise ValueError("Every labeled item has a weight of zero. Pass some positive weight.")
    return design
