"""Labels as people type them, and the raters' majority."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from skquant.cli._console import UserError, listed
from skquant.cli._files import fold
from skquant.cli._layout import Layout

_YES = ("yes", "y", "true", "t", "wahr", "vrai", "verdadero")
_NO = ("no", "n", "false", "f", "falsch", "faux", "falso")
_BOOLEANS = dict.fromkeys(_YES, "1") | dict.fromkeys(_NO, "0")
_NOT_LABELED = ("", "na", "n/a", "#n/a", "nan", "null", "?")


@dataclass(frozen=True)
class Votes:
    classes: list[Any]  # sorted
    winners: dict[int, str | int]  # by row
    ties: list[int]
    unanimous: float | None  # among rows with several votes


def _plain(text: str | None) -> str:
    return re.sub(r"^\+?(-?\d+)([.,]0*)?$", r"\1", fold(text or "").replace("\u2212", "-"))


def _speaks_for(column: str, label: object) -> bool:
    """Whether a column is called "cat" or, say, "score_cat". "score_-1" is not that of 1."""
    name = fold(label)
    unsigned = r"(?<!\W-)" if name[:1].isdigit() else ""
    return re.fullmatch(rf"(\w+\W+)?{unsigned}{re.escape(name)}", fold(column)) is not None


def count_votes(
    name: str, raters: Sequence[str], rows: Mapping[int, Sequence[str | None]], layout: Layout
) -> Votes:
    """Settle each row's class. A tie leaves a row without one."""
    typed = Counter(cell.strip() for cells in rows.values() for cell in cells if cell)
    spellings: dict[str, str] = {}
    for text in sorted(typed, key=lambda text: (-typed[text], text)):
        is_class = len(layout.scores) > 1 and any(_speaks_for(c, text) for c in layout.scores)
        if text and (is_class or _plain(text) not in _NOT_LABELED):
            spellings.setdefault(_plain(text), text.lstrip("'"))
    n_classes = max(len(layout.scores), 2)
    meanings: dict[str, str | int] = dict(spellings)
    numbers = {key: _BOOLEANS.get(key, key) if n_classes == 2 else key for key in spellings}
    are_numbers = [re.fullmatch(r"-?\d{1,15}", each) is not None for each in numbers.values()]
    if all(are_numbers):
        meanings = {key: int(number) for key, number in numbers.items()}
    elif len(meanings) > n_classes:
        meanings |= {key: number for key, number in numbers.items() if number != key}

    cast = {
        line: [meanings[_plain(cell)] for cell in cells if _plain(cell) in meanings]
        for line, cells in rows.items()
    }
    tally = Counter(vote for votes in cast.values() for vote in votes)
    if not tally:
        raise UserError(
            f"{name} has no labels in {listed(raters)}. Fill them in and save the file, or name "
            "the column that holds them with --label."
        )
    if len(tally) > n_classes:
        stray = tally.most_common()[-1][0]
        line, rater, cell = next(
            (line, rater, cell)
            for line, cells in rows.items()
            for rater, cell in zip(raters, cells, strict=True)
            if meanings.get(_plain(cell)) == stray
        )
        raise UserError(
            f"{name}, column {rater!r}, row {line:,}: {cell!r} is one class too many. The labels "
            f"are {listed(str(each) for each, _ in tally.most_common())}, but the scores "
            f"describe {n_classes} classes. Correct or clear the stray labels, or give one "
            "--score column for each class."
        )

    winners, ties, agreed = {}, [], []
    for line, votes in cast.items():
        ranked = Counter(votes).most_common(2)
        if len(votes) > 1:
            agreed.append(len(ranked) == 1)
        if len(ranked) == 2 and ranked[0][1] == ranked[1][1]:
            ties.append(line)
        elif ranked:
            winners[line] = ranked[0][0]
    classes = [0, 1] if n_classes == 2 and set(tally) <= {0, 1} else sorted(tally)
    return Votes(classes, winners, ties, sum(agreed) / len(agreed) if agreed else None)


def find_class(text: str, classes: Sequence[str | int]) -> str | int:
    """The class that ``--positive`` names."""
    for spelling in (_plain(text), _BOOLEANS.get(_plain(text))):
        for label in classes:
            if _plain(str(label)) == spelling:
                return label
    if len(classes) == 1:
        return text
    raise UserError(f"--positive {text} is not one of the classes, {listed(classes)}.")


def in_class_order(layout: Layout, classes: list[Any], name: str) -> tuple[Layout, list[Any]]:
    """The classes, with any that have only a column, and several score columns in their order."""
    if len(layout.scores) == 1:
        return layout, classes
    matched = {}
    for label in classes:
        spellings = [label, *(word for word, n in _BOOLEANS.items() if n == str(label))]
        for words in ([label], spellings * (len(layout.scores) == 2)):
            exact = [c for c in layout.scores if fold(c) in map(fold, words)]
            hits = exact or [c for c in layout.scores if any(_speaks_for(c, w) for w in words)]
            if len(hits) > 1:  # "toxic" fits both p_toxic and not_toxic
                hits = [c for c in hits if not any(fold(c) == fold(each) for each in classes)]
            if len(hits) == 1:
                matched[label] = hits[0]
                break
    unused = [column for column in layout.scores if column not in matched.values()]
    if not unused and len(matched) == len(layout.scores):
        return replace(layout, scores=list(matched.values())), classes
    if not matched and list(classes) == list(range(len(layout.scores))) and len(classes) > 2:
        return layout, classes
    if len(matched) == len(classes):
        every = matched | _name_alike(unused, matched)
        if len(every) == len(layout.scores) > 2:
            return replace(layout, scores=[every[label] for label in sorted(every)]), sorted(every)
        raise UserError(f"{name} has no label for the class of {listed(unused)}. Label some.")
    raise UserError(
        f"{name}: no score column is named after {listed(c for c in classes if c not in matched)}. "
        f"With several --score columns ({listed(layout.scores)}), each must be one class's and "
        "be named like it, as in 'cat' or 'score_cat'. For two classes, one column is enough."
    )


def _name_alike(columns: list[str], matched: dict[Any, str]) -> dict[Any, str]:
    """The classes of those ``columns`` that are named as a matched one is: p_cat beside p_dog."""
    label, column = next(iter(matched.items()))
    before, found, after = column.casefold().rpartition(str(label).casefold())
    word = r"(-?\d+)" if isinstance(label, int) else "(.+)"
    pattern = re.compile(re.escape(before) + word + re.escape(after), re.IGNORECASE)
    matches = (pattern.fullmatch(each) for each in columns if found)
    return {type(label)(match[1]): match[0] for match in matches if match}
