"""Matching labels to classes, and classes to score columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.stats import rankdata

from skquant._typing import Array
from skquant._validation import check_column

_CLEAR_EVIDENCE = 3.0  # standard errors


@dataclass(frozen=True)
class Labels:
    """Labels as codes into the sorted ``classes``, and where each class's score is."""

    classes: Array
    codes: Array
    columns: Array | None  # the score column of each class, if not in order already
    named_positive: int | None  # the class that a single score is declared to speak for

    def positive(self, scores: Array) -> int:
        """The index of the class that high two-class scores speak for."""
        if self.named_positive is not None:
            return self.named_positive
        evidence = _rank_evidence(scores, self.codes)
        if self.classes.dtype.kind in "biuf":
            return int(evidence > -_CLEAR_EVIDENCE)
        separable_few = abs(evidence) > 0 and _is_separated(scores, self.codes)
        if abs(evidence) < _CLEAR_EVIDENCE and not separable_few:
            raise ValueError(
                f"The labels do not show which of {self.classes.tolist()} the score speaks for. "
                "Name it with pos_label=."
            )
        return int(evidence > 0)


def column_names(scores: Any) -> list[Any] | None:
    """A data frame's column names."""
    return list(scores.columns) if hasattr(scores, "columns") else None


def read_labels(
    labels: Any, scores: Array, names: Sequence[Any] | None = None, pos_label: Any = None
) -> Labels:
    """Encode ``labels`` for scores whose columns have the optional ``names``."""
    if labels is None:
        raise ValueError("fit requires y to be passed, but the target y is None. Pass the labels.")
    values = check_column(labels, len(scores), "labels")
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise ValueError("labels has infinite values. Pass each item's class.")
    seen, codes = find_codes(values)
    n_classes = 2 if scores.ndim == 1 else scores.shape[1]
    if len(seen) > n_classes:
        raise ValueError(
            f"labels has {len(seen)} classes, starting {seen[:5].tolist()}, but the scores "
            f"describe {n_classes}. Pass one score column per class, or correct the labels. "
            "(Unknown label type: continuous values are not classes.)"
        )
    classes = seen
    if len(seen) < n_classes:
        classes = _complete(seen, n_classes, names, pos_label)
        codes = classes.searchsorted(seen)[codes]
    columns = _match_names(classes, names) if scores.ndim == 2 else None
    positive = None
    if n_classes == 2:
        positive = _named_positive(classes, names, pos_label, columns is not None)
    elif columns is None and not np.array_equal(classes, np.arange(n_classes)):
        columns = _columns_by_evidence(scores, codes)
    if columns is not None and np.array_equal(columns, np.arange(n_classes)):
        columns = None
    return Labels(classes, codes, columns, positive)


def find_codes(values: Array) -> tuple[Array, Array]:
    """``np.unique(values, return_inverse=True)``, without sorting every row."""
    if values.dtype.kind in "iu" and int(values.max()) - int(values.min()) < 2 * len(values):
        low = values.min()
        offsets = values.astype(np.intp, copy=False) - low.astype(np.intp)
        present = np.zeros(offsets.max() + 1, dtype=bool)
        present[offsets] = True
        keys = (np.flatnonzero(present) + low.astype(np.intp)).astype(values.dtype)
        return keys, offsets if present.all() else (present.cumsum() - 1)[offsets]
    starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    keys = np.unique(values[starts])
    return keys, keys.searchsorted(values[starts]).repeat(np.diff(starts, append=len(values)))


def _speaks_for(name: Any, label: Any) -> bool:
    """Whether a column called "cat", "Cat" or "score_cat" is that of the class "cat"."""
    pattern = rf"((score|p|prob|proba|probability|label|class)[\W_]+)?{re.escape(str(label))}"
    return bool(name == label) or re.fullmatch(pattern, str(name).strip(), re.I) is not None


def _match_names(classes: Array, names: Sequence[Any] | None) -> Array | None:
    """Each class's column, if the names settle that."""
    if names is None:
        return None
    exact = {name: column for column, name in enumerate(names)}
    columns = []
    for label in classes.tolist():
        hits = [exact[label]] if label in exact else []
        hits = hits or [column for column, name in enumerate(names) if _speaks_for(name, label)]
        if len(hits) != 1:
            return None
        columns += hits
    return np.array(columns) if len(set(columns)) == len(columns) else None


def _complete(seen: Array, n_classes: int, names: Sequence[Any] | None, pos_label: Any) -> Array:
    """Add the class that has no labels, or name it in an error."""
    missing: list[Any] = []
    named = _match_names(seen, names) if names is not None and len(names) == n_classes else None
    if names is not None and named is not None:
        missing = [name for column, name in enumerate(names) if column not in named]
    if seen.dtype.kind in "biuf" and np.isin(seen, np.arange(n_classes)).all():
        missing = np.setdiff1d(np.arange(n_classes), seen).astype(seen.dtype).tolist()
    if n_classes > 2:
        which = f"class(es) {missing}" if missing else f"{n_classes - len(seen)} class(es)"
        raise ValueError(
            f"labels has no item of {which}: the scores have {n_classes} columns and the labels "
            f"hold only {seen.tolist()}. Label some items of every class, or merge classes."
        )
    if pos_label is not None and pos_label != seen[0]:
        missing = [pos_label]
    elif not missing and seen[0] == -1:
        missing = [1]
    if not missing:
        raise ValueError(
            f"labels has only one class, {seen.tolist()[0]!r}, so the other has no name. "
            "Use labels 0 and 1, or name the absent class with pos_label=."
        )
    return np.sort(np.append(seen, missing))


def _named_positive(
    classes: Array, names: Sequence[Any] | None, pos_label: Any, columns_matched: bool
) -> int | None:
    if pos_label is not None and pos_label not in classes.tolist():
        raise ValueError(f"pos_label={pos_label!r} is not among the classes {classes.tolist()}.")
    if columns_matched:
        return 1
    if pos_label is not None:
        return int(classes.tolist().index(pos_label))
    if names is not None and len(names) == 1:
        hits = [k for k, label in enumerate(classes.tolist()) if _speaks_for(names[0], label)]
        return hits[0] if len(hits) == 1 else None
    return None


def _columns_by_evidence(scores: Array, codes: Array) -> Array | None:
    """Unnamed columns follow the sorted classes, unless the labels plainly show another order."""
    n_classes = scores.shape[1]
    cells = codes * n_classes + scores.argmax(axis=1)
    confusion = np.bincount(cells, minlength=n_classes**2).reshape(n_classes, n_classes)
    rows, columns = linear_sum_assignment(confusion, maximize=True)
    moved = rows != columns
    gained, lost = confusion[rows, columns][moved].sum(), confusion.diagonal()[moved].sum()
    is_plain = gained > 3 * lost + _CLEAR_EVIDENCE * np.sqrt(gained + lost)
    return columns if is_plain else None


def _rank_evidence(scores: Array, codes: Array) -> float:
    """The rank-sum test's z: positive if the second class scores higher."""
    ranks = rankdata(scores)
    spread = ranks.std() * codes.std() * np.sqrt(len(codes))
    return float((ranks - ranks.mean()) @ codes / spread) if spread else 0.0


def _is_separated(scores: Array, codes: Array) -> bool:
    first, second = scores[codes == 0], scores[codes == 1]
    return bool(first.max() < second.min() or second.max() < first.min())
