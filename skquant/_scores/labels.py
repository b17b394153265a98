"""Matching labels to classes, and classes to score columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_letters
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.stats import rankdata

from skquant._scores.names import Layout, bare_name, column_classes, find_classes
from skquant._typing import Array
from skquant._validation import check_column

_CLEAR_EVIDENCE = 3.0  # standard errors
_SOME_EVIDENCE = 2.0


@dataclass(frozen=True)
class Labels:
    """Labels as codes into the sorted ``classes``, and where each class's score is."""

    classes: Array
    codes: Array
    columns: Array | None  # the score column of each class, if not in order already
    named_positive: int | None  # the class that a single score is declared to speak for
    has_other_names: bool = False  # whether the columns are named, but not after the classes

    @property
    def _are_numbers(self) -> bool:
        return self.classes.dtype.kind in "biuf"

    def positive(self, scores: Array) -> int:
        """The index of the class that high two-class scores speak for."""
        if self.named_positive is not None:
            return self.named_positive
        evidence = class_evidence(rankdata(scores), self.codes)
        if self.classes.tolist() in ([0, 1], [-1, 1]) and not self.has_other_names:
            return int(evidence > -_CLEAR_EVIDENCE)
        if abs(evidence) >= _CLEAR_EVIDENCE or (evidence and _is_separated(scores, self.codes)):
            return int(evidence > 0)
        if self._are_numbers and evidence > -_SOME_EVIDENCE:
            return 1
        raise ValueError(
            f"The labels do not show which of {self.classes.tolist()} the score speaks for. "
            "Name it with pos_label=, or name two score columns after their classes."
        )

    def layout(self, scores: Array, names: list[Any] | None, n_columns: int) -> Layout:
        """The form of the labeled ``scores``, which are given here as ``Scale.read`` gives them."""
        single = self.named_positive
        if scores.ndim == 1 and single is None:
            evidence = class_evidence(scores, self.codes)
            if abs(evidence) >= _CLEAR_EVIDENCE or self._are_numbers:
                single = int(evidence > -_CLEAR_EVIDENCE)
        order: Any = None if single is None else [1 - single, single]
        if self.columns is not None:
            order = self.columns.argsort().tolist()
        elif scores.ndim == 2:
            order = list(range(n_columns))
        return Layout(self.classes.tolist(), names, n_columns, order, single)


def column_names(scores: Any) -> list[Any] | None:
    """A data frame's column names."""
    # A pandas Series would answer with its row called "columns".
    return list(scores.columns) if hasattr(type(scores), "columns") else None


def read_labels(
    labels: Any, scores: Array, names: Sequence[Any] | None = None, pos_label: Any = None
) -> Labels:
    """Encode ``labels`` for scores whose columns have the optional ``names``."""
    n_classes = 2 if scores.ndim == 1 else scores.shape[1]
    classes, codes = _encode(labels, len(scores), n_classes)
    if len(classes) < n_classes:
        seen, declared = classes, _declared_classes(labels)
        is_declared = len(declared) == n_classes
        classes = (
            np.unique(declared) if is_declared else _complete(seen, scores, codes, names, pos_label)
        )
        codes = classes.searchsorted(seen)[codes]
    listed = classes.tolist()
    if pos_label is not None and pos_label not in listed:
        raise ValueError(f"pos_label={pos_label!r} is not among the classes {listed}.")
    spoken, columns, positive = column_classes(listed, names), None, None
    if scores.ndim == 1:
        if pos_label is not None:
            positive = listed.index(pos_label)
        elif spoken and class_evidence(rankdata(scores), codes == spoken[0]) > -_CLEAR_EVIDENCE:
            # The labels can overrule a name: numbering the columns calls any lone one "score_0".
            positive = spoken[0]
    elif spoken:
        columns, positive = np.argsort(spoken), 1 if n_classes == 2 else None
    elif n_classes == 2:
        # If pos_label is the first class, its column could be the first or the second.
        positive = 1 if pos_label == listed[1] else None
    elif names is not None or listed != list(range(n_classes)):
        columns = _columns_by_evidence(scores, classes, codes, names)
    if columns is not None and np.array_equal(columns, np.arange(n_classes)):
        columns = None
    has_other_names = scores.ndim == 2 and not (spoken or names is None or _are_numbered(names))
    return Labels(classes, codes, columns, positive, has_other_names)


def require_labels(labels: Any) -> None:
    if labels is None:
        raise ValueError("fit requires y to be passed, but the target y is None. Pass the labels.")


def _encode(labels: Any, n_items: int, n_classes: int) -> tuple[Array, Array]:
    require_labels(labels)
    values = check_column(labels, n_items, "labels")
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise ValueError("labels has infinite values. Pass each item's class.")
    if values.dtype.kind in "UO":
        given = set(np.asarray(labels, dtype=object).ravel().tolist())
        others = [label for label in given if not isinstance(label, str)]
        if 0 < len(others) < len(given):
            raise ValueError(
                f"labels mixes text with other values, such as {others[0]!r}. "
                "Spell every class in one way."
            )
    seen, codes = find_codes(values)
    if len(seen) > n_classes:
        raise ValueError(
            f"labels has {len(seen)} classes, starting {seen[:5].tolist()}, but the scores "
            f"describe {n_classes}. Pass one score column per class, or correct the labels. "
            "(Unknown label type: continuous values are not classes.)"
        )
    return seen, codes


def find_codes(values: Array) -> tuple[Array, Array]:
    """``np.unique(values, return_inverse=True)``, without sorting every row."""
    if values.dtype.kind in "biu":
        low = values.min()
        span = int(values.max()) - int(low) + 1
        if span <= 2 * len(values):
            offsets = np.subtract(values, low, dtype=np.intp, casting="unsafe")
            present = np.zeros(span, dtype=bool)
            present[offsets] = True
            keys = np.flatnonzero(present).astype(values.dtype) + low
            return keys, offsets if len(keys) == span else (present.cumsum() - 1)[offsets]
    starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    keys = np.unique(values[starts])
    return keys, keys.searchsorted(values[starts]).repeat(np.diff(starts, append=len(values)))


def _declared_classes(labels: Any) -> list[Any]:
    """The categories of a pandas Categorical or a Polars Enum."""
    categories = getattr(getattr(labels, "dtype", None), "categories", ())
    return categories.to_list() if hasattr(categories, "to_list") else []


def _complete(
    seen: Array, scores: Array, codes: Array, names: Sequence[Any] | None, pos_label: Any
) -> Array:
    """Add the classes that have no labels, or ask for their names."""
    listed, missing = seen.tolist(), []
    is_text, n_classes = isinstance(listed[0], str), 2 if scores.ndim == 1 else scores.shape[1]
    if names is not None and len(names) == n_classes:
        found = find_classes(listed, names)
        if found.count(None) == n_classes - len(seen):
            missing = [bare_name(name) for name, k in zip(names, found, strict=True) if k is None]
    if not missing or any(isinstance(name, str) != is_text for name in missing):
        missing = [] if is_text else _missing_numbers(seen, scores, codes, missing)
    if n_classes == 2 and pos_label not in (None, listed[0]):
        missing = [pos_label] if isinstance(pos_label, str) == is_text else missing
    if not missing and n_classes == 2:
        raise ValueError(
            f"labels has only one class, {listed[0]!r}, so the other has no name. Use labels 0 "
            "and 1, pass a categorical with both classes, or name the absent one with pos_label=."
        )
    if not missing:
        raise ValueError(
            f"labels has no item of {n_classes - len(seen)} class(es), whose names are unknown: "
            f"the scores have {n_classes} columns and the labels hold only {listed}. Name the "
            "columns after the classes, or pass the labels as a categorical with every class."
        )
    classes = np.sort(np.append(seen, missing))
    return classes.astype(bool) if seen.dtype == bool and n_classes == 2 else classes


def _missing_numbers(seen: Array, scores: Array, codes: Array, named: list[Any]) -> list[int]:
    """The numbers that the ``named`` columns give, or those that a count of the columns lacks."""
    listed = seen.tolist()
    if scores.ndim == 1 or scores.shape[1] == 2:
        return {0: [1], 1: [0], -1: [1]}.get(listed[0], [])
    numberings = [range(first, first + scores.shape[1]) for first in (0, 1)]
    numberings = [each for each in numberings if all(label in each for label in listed)]
    is_named = named and all(str(name).lstrip("-").isdigit() for name in named)
    if is_named and not numberings:
        return [int(name) for name in named]
    if len(numberings) == 2:
        # Labels 1 to 3 beside four columns lack either 0 or 4.
        evidence, rows = _column_evidence(scores, codes), np.arange(len(seen))
        lead = (evidence[rows, seen.astype(int)] - evidence[rows, seen.astype(int) - 1]).sum()
        is_clear = abs(lead) > _CLEAR_EVIDENCE * np.sqrt(2 * len(seen))
        if not is_clear:
            return [int(name) for name in named] if is_named else []
        numberings = [numberings[int(lead < 0)]]
    return [number for each in numberings for number in each if number not in listed]


def _column_evidence(scores: Array, codes: Array) -> Array:
    """How high each class (row) stands in each score column, in standard errors.

    Ranks within a column are used, not the top score: a classifier's bias toward one class must
    not pass for swapped columns.
    """
    n_items, n_classes = scores.shape
    ranks, sums = rankdata(scores, axis=0), np.zeros((n_classes, n_classes))
    np.add.at(sums, codes, (ranks - ranks.mean(axis=0)) / np.maximum(ranks.std(axis=0), 1e-9))
    sizes = np.bincount(codes, minlength=n_classes)
    return sums / np.sqrt(np.maximum(sizes * (1 - sizes / n_items), 1e-9))[:, None]


def _columns_by_evidence(
    scores: Array, classes: Array, codes: Array, names: Sequence[Any] | None
) -> Array | None:
    """Columns follow the sorted classes, unless the labels plainly show another order."""
    evidence, n_classes = _column_evidence(scores, codes), len(classes)
    # The small bonus keeps classes without labels at their own columns.
    rows, columns = linear_sum_assignment(evidence + 1e-6 * np.eye(n_classes), maximize=True)
    best, moved = evidence[rows, columns], rows != columns
    # The more pairs of class and column there are, the higher chance alone reaches.
    is_shown = best > max(_CLEAR_EVIDENCE, 0.5 + np.sqrt(4 * np.log(n_classes)))
    is_refuted = (is_shown & (evidence.diagonal() < best / 2)).any()
    if is_refuted and np.count_nonzero(moved & ~is_shown) < 2:
        return columns
    if is_refuted or (names is not None and moved.any() and not _are_numbered(names)):
        raise ValueError(
            f"Neither the labels nor the names of the score columns ({names}) settle which column "
            f"is that of each of {classes.tolist()}. Name the columns after the classes, in a "
            "data frame or with ScoreSource(class_names=...)."
        )
    return None


def _are_numbered(names: Sequence[Any]) -> bool:
    """Whether the names only count the columns, as LABEL_0, LABEL_1 and so on do."""
    numbers = [str(name).lstrip(ascii_letters + "_ ") for name in names]
    return any(numbers == [str(k + first) for k in range(len(names))] for first in (0, 1))


def class_evidence(values: Array, hits: Array) -> Any:
    """The correlation of ``values`` with 0/1 ``hits`` along the last axis, in standard errors."""
    # Unlike their mean, one of the values leaves equal ones at exactly zero.
    shifted, n_items = values - values[..., :1], values.shape[-1]
    total, share = shifted.sum(axis=-1), hits.sum(axis=-1) / n_items
    variance = (np.vecdot(shifted, shifted) - total**2 / n_items) * share * (1 - share)
    return (np.vecdot(shifted, hits) - total * share) / (variance + (variance == 0)) ** 0.5


def _is_separated(scores: Array, codes: Array) -> bool:
    first, second = scores[codes == 0], scores[codes == 1]
    return bool(first.max() < second.min() or second.max() < first.min())
