"""From whatever a model returns to numbers, with the class that each column speaks for."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from skquant._scores.names import telling_names
from skquant._typing import Array
from skquant._validation import as_scores, is_missing
from skquant.source._containers import unpack_batch

Names: TypeAlias = list[Any] | None
_ROUNDING = 0.01  # a softmax in bfloat16 misses a sum of 1 by up to 0.004


class Output(NamedTuple):
    """Float scores of shape (n,) or (n, n_columns), or verdicts as an object array."""

    values: Array
    names: Names = None

    @property
    def has_verdicts(self) -> bool:
        return self.values.dtype.kind == "O"


def read_output(returned: Any, n_items: int) -> Output:
    """Read one batch. Named columns are sorted, so their order never depends on the batch."""
    returned = unpack_batch(returned, n_items)
    shape = getattr(returned, "shape", None)
    if shape is None:
        shape = (len(returned),) if isinstance(returned, list | tuple) else ()
    if tuple(shape[:1]) != (n_items,):
        raise ValueError(
            f"classifier must return one result for each of {n_items} items, but gave a "
            f"{type(returned).__name__} of shape {shape}. "
            "For a function that takes one item at a time, set per_item=True."
        )
    rows = returned if _is_list(returned) else []
    first: Any = next((row for row in rows if row is not None), None)
    if isinstance(first, Mapping) or (_is_list(first) and first and isinstance(first[0], Mapping)):
        return _read_named([None if row is None else _by_class(row) for row in returned])
    if _is_list(first):
        returned = [[None] * len(first) if row is None else row for row in returned]
    if isinstance(first, str):
        return Output(np.array(returned, dtype=object))
    if len(shape) == 1 and not _is_list(returned) and np.asarray(returned).dtype.kind in "OUT":
        return read_output(np.asarray(returned).tolist(), n_items)
    return Output(_as_floats(returned))


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple)


def _as_floats(values: Any) -> Array:
    return as_scores(values, "classifier's output").astype(float, copy=False)


def _by_class(row: Any) -> Mapping[Any, Any]:
    """Map class to score, from a plain dict or one of Hugging Face's two layouts."""
    if not isinstance(row, Mapping):
        if len(row) == 1:
            raise ValueError(_WINNER_ONLY)
        return _merge_namesakes([(entry["label"], entry["score"]) for entry in row])
    if row.keys() >= {"label", "score"}:
        raise ValueError(_WINNER_ONLY)
    if row.keys() >= {"labels", "scores"}:
        return _merge_namesakes(list(zip(row["labels"], row["scores"], strict=True)))
    return row


def _merge_namesakes(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    """Outputs with one name are one class. Probabilities add up; otherwise the highest counts."""
    merged = dict(pairs)
    if len(merged) < len(pairs):
        scores = _as_floats([score for _, score in pairs])
        are_shares = scores.min() >= 0 and abs(scores.sum() - 1) < _ROUNDING
        combine, merged = np.add if are_shares else np.maximum, {}
        for (name, _), score in zip(pairs, scores, strict=True):
            merged[name] = combine(merged[name], score) if name in merged else score
    return merged


_WINNER_ONLY = (
    "classifier returned only the winning label's score. Return every class's score: pass the "
    "Hugging Face pipeline itself, or call it with top_k=None."
)


def _read_named(rows: list[Mapping[Any, Any] | None]) -> Output:
    found = [row for row in rows if row is not None]
    names = sorted(found[0])
    for row in found:
        check_same_columns(names, sorted(row))
    if telling_names(list(found[0])) is None:
        names = list(found[0])  # Polars' column_10 does not come before its column_2
    values = [[None if row is None else row[name] for name in names] for row in rows]
    return Output(_as_floats(values), as_names(names))


def as_names(classes: Any) -> list[Any]:
    """List class names as Python's own types."""
    return [name.item() if isinstance(name, np.generic) else name for name in classes]


def check_same_columns(expected: Any, found: Any) -> None:
    if expected != found:
        raise ValueError(
            f"classifier returned columns {expected} for some items and {found} for others. "
            "Return the same classes for every item."
        )


def join_outputs(outputs: Sequence[Output]) -> Output:
    """Stack batches. One in which every call failed takes the layout of the others."""
    failed = [output.values.ndim == 1 and is_missing(output.values).all() for output in outputs]
    model = outputs[failed.index(False) if False in failed else 0]
    columns = model.values.shape[1:]
    parts = []
    for (values, names), has_failed in zip(outputs, failed, strict=True):
        if has_failed:
            values, names = np.full((len(values), *columns), np.nan), model.names
        check_same_columns(model.names or columns, names or values.shape[1:])
        parts.append(values)
    return Output(np.concatenate(parts), model.names)


def encode_verdicts(verdicts: Array, classes: Names) -> Output:
    """Give each class a column that is 1 where it is the verdict, and NaN where there is none."""
    if classes is None:
        raise ValueError("classifier returned text. List its possible verdicts in class_names.")
    missing = is_missing(verdicts)
    given = verdicts[~missing]
    matches = np.column_stack([given == name for name in classes])
    unknown = given[~matches.any(axis=1)]
    if len(unknown):
        raise ValueError(
            f"classifier returned the verdict {unknown.tolist()[0]!r}, which is not one of "
            f"{classes}. List all its possible verdicts in class_names. "
            "To name the class that a single score speaks for, use positive_class."
        )
    one_hot = np.full((len(verdicts), len(classes)), np.nan)
    one_hot[~missing] = matches
    return Output(one_hot, classes)


def name_columns(output: Output, class_names: Any) -> Output:
    """Rename columns by a mapping, or name unnamed ones by a list."""
    values, names = output
    if class_names is None:
        return output
    n_columns = values.shape[1] if values.ndim == 2 else 1
    if isinstance(class_names, Mapping):
        old = names or list(range(n_columns))
        new = as_names(class_names.get(name, name) for name in old)
        fits = any(name in class_names for name in old)
    else:
        old, new = names or list(range(n_columns)), names or as_names(class_names)
        fits = set(new) <= set(class_names) and len(new) == n_columns
    if not fits or len(set(new)) < len(new):
        raise ValueError(
            f"class_names={class_names!r} does not give a name of its own to each of the "
            f"classifier's columns, {old}. Pass a dict from those columns to your labels."
        )
    return Output(values, new)


def select_class(output: Output, positive_class: Any) -> Output:
    """Keep the score that speaks for ``positive_class``."""
    values, names = output
    if positive_class is None:
        return output
    if values.ndim == 1 and names is None:
        return Output(values, [positive_class])
    columns = names or list(range(values.shape[1]))
    if positive_class not in columns:
        raise ValueError(
            f"positive_class must be one of the classifier's columns, {columns}; "
            f"got {positive_class!r}. To rename them, set class_names."
        )
    column = values.reshape(len(values), len(columns))[:, columns.index(positive_class)]
    # An unnamed column's position says nothing about which label it speaks for.
    return Output(column, None if names is None else [positive_class])
