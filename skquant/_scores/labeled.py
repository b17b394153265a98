"""Reading labeled scores, which fix the form of all later ones."""

from typing import Any

import numpy as np

from skquant._scores.labels import Labels, column_names, read_labels
from skquant._scores.names import telling_names
from skquant._scores.scale import Scale
from skquant._scores.stream import Reader
from skquant._typing import Array
from skquant._validation import check_scores


def read_labeled(
    given: Any,
    labels: Any,
    argument: str,
    source: Any = None,
    source_names: list[Any] | None = None,
    pos_label: Any = None,
) -> tuple[Reader, Array, Labels]:
    """A reader for later scores, a copy of these as it would read them, and the labels."""
    scores, frame_names = check_scores(given, argument), column_names(given)
    classes = read_labels(labels, scores, source_names or telling_names(frame_names), pos_label)
    if classes.columns is not None:
        scores = scores[:, classes.columns]
    scale = Scale.learn(scores)
    scores = np.array(scale.read(scores, argument))
    layout = classes.layout(scale.fenced(scores), frame_names, scale.n_columns)
    return Reader(scale, source, layout, classes.columns), scores, classes
