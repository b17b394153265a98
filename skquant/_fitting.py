"""Reading ``fit``'s labeled sample."""

from typing import Any

import numpy as np

from skquant._design import Design
from skquant._scores.labels import Labels, column_names, find_codes, read_labels
from skquant._scores.scale import Scale
from skquant._scores.stream import Reader, is_dask
from skquant._typing import Array
from skquant._validation import check_column, check_same_index, check_scores, check_weights
from skquant.source import ScoreSource


def read_sample(
    source: Any, pos_label: Any, items: Any, labels: Any, **design_columns: Any
) -> tuple[Reader, Array, Labels, Design]:
    """Score and validate the labeled items."""
    if labels is None:
        raise ValueError("fit requires y to be passed, but the target y is None. Pass the labels.")
    items, labels = (each.compute() if is_dask(each) else each for each in (items, labels))
    check_same_index(scores=items, labels=labels, **design_columns)
    names = frame_names = column_names(items)
    if source is not None:
        source = source if hasattr(source, "score_items") else ScoreSource(source)
        source, items, names = source.prepare(items, labels, design_columns["sample_weight"])
        frame_names = None
    scores = check_scores(items, "scores")
    classes = read_labels(labels, scores, names, pos_label)
    design = _read_design(len(scores), **design_columns)
    if classes.columns is not None:
        scores = scores[:, classes.columns]
    reader = Reader(Scale.learn(scores), source, frame_names, classes.columns)
    return reader, np.array(reader.scale.read(scores, "scores")), classes, design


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
