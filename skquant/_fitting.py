"""Reading ``fit``'s labeled sample."""

from inspect import signature
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from skquant._design import Design
from skquant._scores.labeled import read_labeled
from skquant._scores.labels import Labels, find_codes, require_labels
from skquant._scores.stream import Reader, ScoreCounts, compute_columns
from skquant._typing import Array
from skquant._validation import (
    check_column,
    check_length,
    check_same_index,
    check_weights,
    refuse_rows,
)
from skquant.source import ScoreSource

MAX_COUNTED_LABELS = 10_000_000


def read_sample(
    source: Any, pos_label: Any, items: Any, labels: Any, **design_columns: Any
) -> tuple[Reader, Array, Labels, Design]:
    """Score and validate the labeled items."""
    require_labels(labels)
    counts = label_counts(items, labels)
    items = items if counts is None else items.scores
    design_columns = compute_columns(scores=items, labels=labels, **design_columns)
    items, labels = design_columns.pop("scores"), design_columns.pop("labels")
    check_same_index(scores=items, labels=labels, **design_columns)
    names = None
    if source is not None:
        source = source if hasattr(source, "score_items") else ScoreSource(source)
        weights, clusters = design_columns["sample_weight"], design_columns["clusters"]
        # A source of the user's own need not know of clusters.
        knows_clusters = "clusters" in signature(source.prepare).parameters
        options = {"clusters": clusters} if knows_clusters else {}
        source, items, names = source.prepare(items, labels, weights, **options)
    if counts is not None:
        given = {"scores": items, "labels": labels} | design_columns
        design_columns = {name: _repeat(each, counts, name) for name, each in given.items()}
        items, labels = design_columns.pop("scores"), design_columns.pop("labels")
    reader, scores, classes = read_labeled(items, labels, "scores", source, names, pos_label)
    return reader, scores, classes, _read_design(len(scores), **design_columns)


def label_counts(items: Any, labels: Any) -> Array | None:
    """For labeled scores given as ``ScoreCounts``, how many items each row stands for."""
    if not isinstance(items, ScoreCounts):
        return None
    check_same_index(scores=items.scores, counts=items.counts, labels=labels)
    counts = check_weights(items.counts, len(labels), "counts")
    remedy = "Pass numbers of labeled items here, and weights as sample_weight."
    refuse_rows(counts % 1 > 0, "counts", "fractional value(s)", remedy)
    if counts.sum() > MAX_COUNTED_LABELS:
        raise ValueError(
            f"counts adds up to {counts.sum():,.0f} labeled items, over the limit of "
            f"{MAX_COUNTED_LABELS:,}. Divide the counts by a common factor."
        )
    return counts.astype(np.intp)


def _repeat(column: Any, counts: Array, name: str) -> Any:
    if column is None:
        return None
    check_length(column, len(counts), name)
    return _safe_indexing(column, np.arange(len(counts)).repeat(counts))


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
