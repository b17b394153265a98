"""What the names of score columns say about their classes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from skquant._typing import Array

_WORD = r"(?:scores?|p|prob|proba|probability|pred|logit|label|class)"
# A hyphen before a digit is a minus sign.
_DECORATED = re.compile(
    rf"(?:{_WORD}(?:[\s_.:(\[]|-(?!\d))+)*(.+?)(?:[)\]]|[\s_.:-]+{_WORD})?", re.I | re.S
)


def bare_name(name: Any) -> Any:
    """The "cat" in a column called "score_cat", "P(cat)" or "cat_prob"."""
    found = _DECORATED.fullmatch(name.strip()) if isinstance(name, str) else None
    return found[1] if found else name


def _spelling(value: Any) -> str:
    text = str(value).strip().casefold()
    return {"false": "0", "true": "1"}.get(text, re.sub(r"(?<=\d)\.0$", "", text))


def find_classes(classes: list[Any], names: Sequence[Any]) -> list[int | None]:
    """The index of the class that each column is named after, or None."""
    found: list[int | None] = [None] * len(names)
    readings: list[tuple[Sequence[Any], Sequence[Any]]] = [(classes, names)]
    spelled = [_spelling(label) for label in classes]
    if len(set(spelled)) == len(spelled):
        readings.append((spelled, [_spelling(name) for name in names]))
        readings.append((spelled, [_spelling(bare_name(name)) for name in names]))
    for keys, words in readings:
        index = {key: k for k, key in enumerate(keys) if k not in found}
        for column, word in enumerate(words):
            if found[column] is None and words.count(word) == 1:
                found[column] = index.get(word)
    return found


def column_classes(classes: list[Any], names: Sequence[Any] | None) -> list[Any] | None:
    """The index of every column's class, if the names settle that."""
    if names is None:
        return None
    found = find_classes(classes, names)
    # Numbers are left alone: columns 1 to 3 for the labels 0 to 2 are shifted, not misnamed.
    is_text = isinstance(classes[0], str) and not any(c.lstrip("-").isdigit() for c in classes)
    if is_text and len(names) == len(classes) and found.count(None) == 1:
        (found[found.index(None)],) = set(range(len(classes))).difference(found)
    return None if None in found else found


def telling_names(names: list[Any] | None) -> list[Any] | None:
    """A data frame's column names, unless they are the positions that it gets by default."""
    positions = range(len(names or ()))
    return None if names in ([*positions], [f"column_{k}" for k in positions]) else names


@dataclass(frozen=True)
class Layout:
    """The form of the labeled scores, to which later scores are brought."""

    classes: list[Any]
    names: list[Any] | None
    n_columns: int
    order: list[int] | None  # each column's class; a single score counts as the second of two
    single: int | None  # the class that two-class scores speak for once they are read

    def align(self, scores: Array, names: list[Any] | None, argument: str) -> Array:
        """Put the columns of ``scores`` in the labeled scores' order."""
        n_columns = 1 if scores.ndim == 1 else scores.shape[1]
        if n_columns == self.n_columns and names in (None, self.names):
            return scores
        if names and self.names and sorted(map(repr, names)) == sorted(map(repr, self.names)):
            return scores[:, [names.index(column) for column in self.names]]
        spoken = column_classes(self.classes, telling_names(names))
        if spoken and self.order and n_columns == len(self.classes):
            return scores[:, [spoken.index(k) for k in self.order]]
        if spoken and self.single is not None and n_columns == 1:
            if spoken != [self.single]:
                raise ValueError(
                    f"{argument} has the one column {names}, named after class "
                    f"{self.classes[spoken[0]]!r}, but the labeled scores spoke for class "
                    f"{self.classes[self.single]!r}, so the classes could be swapped. Pass that "
                    "class's column, or give this one a neutral name such as 'score'."
                )
            return scores
        if {n_columns, self.n_columns} == {1, 2}:
            # Of two columns with text labels, users keep either one.
            is_usual = n_columns == 2 or not isinstance(self.classes[0], str)
            is_same = is_usual and self.order == [0, 1]
        else:
            is_same = n_columns == 1 or not (names and self.names)
        if not is_same:
            raise ValueError(
                f"{argument} has the columns {names or n_columns}, but the labeled scores had "
                f"{self.names or self.n_columns}, so the classes could be swapped. "
                "Pass the same columns."
            )
        return scores
