"""From the files to estimates under each assumption in use."""

import re
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import skquant as sq
from skquant.cli._cells import Cells, natural_order, read_cells
from skquant.cli._console import UserError, count, listed, progress
from skquant.cli._database import Database
from skquant.cli._design import find_design
from skquant.cli._exposure import find_exposure
from skquant.cli._labeled import Labeled
from skquant.cli._layout import Layout
from skquant.cli._scale import are_probabilities
from skquant.cli._table import Table
from skquant.cli._votes import find_class

ASSUMPTIONS = {
    "curve": "stable calibration curve",
    "densities": "stable class densities",
    "learned": "learned shift",
}
_NUMBER = r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?"
_TECHNIQUES = {"curve": sq.CalibratedCount, "densities": sq.MaximumLikelihood}


class Paths(NamedTuple):
    target: list[Path]
    labeled: Path
    base: list[Path]


class Overall(NamedTuple):
    """The whole target's shares."""

    basis: str
    prevalence: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclass(frozen=True, slots=True)
class _NamedScores:
    """As much of a data frame as the library needs."""

    scores: np.ndarray
    columns: list[Any]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self.scores


class Study:
    """Everything that ``skquant estimate`` finds.

    Attributes
    ----------
    estimates : dict of str to GroupEstimates
        By assumption.
    choice : str
        Which assumptions are in use, and why.
    """

    def __init__(self, database: Database, paths: Paths, layout: Layout, options: Namespace):
        self.options, self._fitted = options, dict[str, Any]()
        self._readings: dict[str, list[Any]] = {}
        table = Table(database, paths.target, layout)
        self.paths = [*paths.target, paths.labeled, *paths.base]
        labeled = Labeled(database, paths.labeled, layout.spelled_as(table.files[0]), options.label)
        self.labeled, self.notes = labeled, labeled.notes
        source, origin = "option" if paths.base else "target", table
        if _same(paths.base, [paths.labeled]) and not _same(paths.base, paths.target):
            source = "labels"
        elif paths.base and not _same(paths.base, paths.target):
            origin = Table(database, paths.base, layout)

        labeled.read_items(origin)
        scores = labeled.items.scores
        self.layout = replace(labeled.layout, probabilities=are_probabilities(scores))
        absent = [each for each in labeled.classes if each not in labeled.votes.classes]
        if absent and not self.layout.probabilities:
            # Only a sum of 1 shows that such a column is a class's, and no other score.
            raise UserError(f"{labeled.name} has no label for {listed(absent)}. Label some.")
        self.target = base = read_cells(table, self.layout, scores)
        if origin is not table:
            base = read_cells(origin, self.layout.within(origin.files[0]), scores)
        if (
            labeled.tickets
            and self._may_be_respelled(base, origin)
            and labeled.was_drawn_from(base)
        ):
            labeled.look_up(origin)
        keys = zip(self.target.keys, labeled.items.keys or self.target.keys, strict=True)
        table.note_lookalikes(self.layout, [np.concatenate(both) for both in keys])
        find_exposure(labeled, base, origin, source)
        labeled.sort_as_drawn()
        scores = labeled.items.scores
        scores = scores.clip(0, 1) if self.layout.probabilities else scores
        labeled.items = labeled.items._replace(scores=base.as_counted(scores))
        self.design = find_design(labeled, base, origin, source, options.assume)
        self.items, self.labels = labeled.items.take(labeled.has_label), labeled.labels
        self.positive = options.positive and find_class(options.positive, labeled.classes)
        self.notes += dict.fromkeys(table.notes + origin.notes)
        with progress("Estimating"):
            self.estimates = self._estimate()

    def _may_be_respelled(self, base: Cells, origin: Table) -> bool:
        """Whether a sheet's groups are in doubt: saving turns 2024-05 to May-24, 2.10 to 2.1."""
        has_twins = any(map(_has_equal_numbers, base.keys))
        return bool(self._strays(base)) or has_twins or origin.has_mixed_dates

    def _strays(self, base: Cells) -> list[tuple[str, ...]]:
        """The labeled groups that the base lacks."""
        keys = self.labeled.items.keys if len(self.labeled.items.keys) == len(base.keys) else []
        return sorted(set(zip(*keys, strict=True)) - set(base.groups))

    def _keys(self, columns: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        names = [*self.layout.by, *([self.layout.period] if self.layout.date else [])]
        names = names if len(set(names)) == len(names) else self.layout.keys
        return {name: np.asarray(key, str) for name, key in zip(names, columns, strict=True)}

    def keys_of(self, cells: Cells) -> Any:
        columns = [key[cells.codes] for key in cells.keys]
        return self._keys(columns) if columns else cells.codes

    def technique(self, assumption: str) -> Any:
        """The fitted technique."""
        if assumption not in self._fitted:
            self._fitted[assumption] = self._fit(assumption, self.design.base)
        return self._fitted[assumption]

    def _named(self, scores: np.ndarray) -> Any:
        """Among several classes, one without labels is known only by its column."""
        is_many = scores.ndim == 2 and scores.shape[1] > 2
        return _NamedScores(scores, self.labeled.classes) if is_many else scores

    def _fit(self, assumption: str, base: Cells | None) -> Any:
        items, groups = self.items, {}
        rows = np.ones(len(self.labels), dtype=bool)
        if assumption == "learned" and self.obstacle is None:
            groups["sample_groups"] = self._keys(items.keys)
            if base is not None:
                known = set(base.groups)
                rows = np.array([key in known for key in zip(*items.keys, strict=True)])
                groups["sample_groups"] = self._keys(items.take(rows).keys)
                groups["base_groups"] = self.keys_of(base)
        items, weights = items.take(rows), self.design.weights
        return _TECHNIQUES.get(assumption, sq.LearnedShift)(pos_label=self.positive).fit(
            *(self._named(items.scores), self.labels[rows], base and base.counted),
            sample_weight=None if weights is None else weights[rows],
            base_weight=base and base.exposure,
            exposure=items.exposure,
            **groups,
        )

    @cached_property
    def obstacle(self) -> str | None:
        """Why the labels cannot be matched with groups."""
        base, keys = self.design.base, self.layout.keys
        if not keys:
            return "there are no groups (--by or --date) to learn from"
        if not self.items.keys or (base is not None and not base.keys):
            return f"the labeled file or its base lacks {listed(keys)}"
        strays = [] if base is None else self._strays(base)
        # Groups whose weights are all 0 have been left out of the base.
        if strays and not (self.layout.weight and self.labeled.tickets):
            if self.options.assume in _TECHNIQUES:
                return "the labeled groups are not the base's"
            raise UserError(
                f"{self.labeled.name} has {count(len(strays), 'group')} that its base lacks, such "
                f"as {listed(strays[0])} in {listed(keys)}. Spell them as the base does, or "
                "name the right files with --base."
            )
        return None

    def _estimate(self) -> dict[str, Any]:
        assume = self.options.assume
        if assume:
            self.choice = f"Assumption: {ASSUMPTIONS[assume]}, as --assume says."
            if assume == "learned" and self.obstacle:
                self.choice += f" But {self.obstacle}."
            return {assume: self._by_group(assume)}
        if self.obstacle is None and self.technique("learned").is_learned_:
            self.choice = (
                "Assumption: learned shift. The labels span enough groups to learn from them how "
                "a score's meaning changes between groups."
            )
            return {"learned": self._by_group("learned")}
        self.choice = (
            "Both assumptions are shown, since "
            f"{self.obstacle or 'too few groups have labels to learn from'}. "
            "'curve' holds if a score means the same everywhere, and 'densities' if each class "
            "gets the same scores everywhere. Choose one with --assume, or report both."
        )
        estimates = {"curve": self._by_group("curve")}
        try:
            estimates["densities"] = self._by_group("densities")
        except sq.NotIdentifiableError as error:
            self.choice = f"Only 'curve' is shown, since 'densities' has no answer. {error}"
        return estimates

    def _by_group(self, assumption: str) -> Any:
        """The estimates, with intervals that span every way the labels may have been chosen."""
        techniques, possible = [self.technique(assumption)], self.design.possible_base
        # A curve is the same for any choice by score, and other groups' labels are from elsewhere.
        is_foreign = assumption == "learned" and possible and self._strays(possible)
        if possible and assumption != "curve" and not is_foreign:
            techniques.append(self._fit(assumption, possible))
        self._readings[assumption] = readings = [
            sq.estimate_by_group(
                *(technique, self.target.counted, self.keys_of(self.target)),
                sample_weight=self.target.exposure,
                random_state=self.options.seed,
            )
            for technique in techniques
        ]
        low, high = _span([(each.low, each.high) for each in readings])
        misfit = np.max([each.misfit for each in readings], axis=0)
        return replace(readings[0], low=low, high=high, misfit=misfit)

    @property
    def first(self) -> Any:
        """One of the estimates, for what they share."""
        return next(iter(self.estimates.values()))

    @cached_property
    def groups(self) -> list[tuple[int, tuple[str, ...]]]:
        """Each group's position in the estimates and its keys, in the order of a reader."""
        n_keys = len(self.layout.keys)
        keys = [key if n_keys > 1 else (key,)[:n_keys] for key in self.first.groups.tolist()]
        return sorted(enumerate(keys), key=lambda each: natural_order(each[1]))

    @cached_property
    def shown_classes(self) -> list[int]:
        """Every class; or of two, the one that the score speaks for."""
        classes = self.first.classes.tolist()
        if len(classes) > 2:
            return list(range(len(classes)))
        if self.positive is not None:
            return [classes.index(self.positive)]
        if isinstance(classes[0], int) or self.items.scores.ndim == 2:
            return [1]
        return [int(np.argmax([self.items.scores[self.labels == c].mean() for c in classes]))]

    @cached_property
    def flagged(self) -> np.ndarray:
        """Each group's share of scores above one half, in the order of the estimates."""
        target = self.target
        above = np.bincount(target.codes, target.weights * (target.scores > 0.5))
        return above / np.bincount(target.codes, target.weights)

    @cached_property
    def changes(self) -> Any:
        """The search for a change of classifier, if there are periods."""
        if not self.layout.date:
            return None
        target = self.target
        return sq.diagnostics.detect_classifier_change(
            *(self.technique("curve"), target.counted, target.keys[-1][target.codes]),
            sample_weight=target.exposure,
        )

    @cached_property
    def overall(self) -> list[Overall]:
        if self.design.base is self.target:
            whole = self.technique("curve").base_interval(random_state=self.options.seed)
            basis = "from the sampling design, with no assumption of stability"
            return [Overall(basis, whole.prevalence, whole.low, whole.high)]
        found = []
        for assumption, each in self.estimates.items():
            share = np.average(each.prevalence, axis=0, weights=each.total_weight)
            bounds = _span([(share, share), *map(_pooled_bounds, self._readings[assumption])])
            found.append(Overall(f"assuming {_phrase(assumption)}", share, *bounds))
        return found


def _pooled_bounds(estimates: Any) -> tuple[np.ndarray, np.ndarray]:
    if len(estimates.groups) == 1:
        return estimates.low[0], estimates.high[0]
    parts = estimates.total_weight / estimates.total_weight.sum()
    low, high = np.quantile(parts @ estimates.replicates, [0.025, 0.975], axis=0)
    return low, high


def _span(intervals: Sequence[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    lows, highs = zip(*intervals, strict=True)
    return np.min(lows, axis=0), np.max(highs, axis=0)


def _phrase(assumption: str) -> str:
    return {"curve": "a ", "learned": "the "}.get(assumption, "") + ASSUMPTIONS[assumption]


def _has_equal_numbers(names: np.ndarray) -> bool:
    """Whether two names are one number to a spreadsheet, which keeps 15 digits and may save 6."""
    numbers = [name for name in set(names.tolist()) if re.fullmatch(_NUMBER, name)]
    values = (float(name.replace(",", ".")) for name in numbers)
    return len({f"{value:.5e}" if value >= 1e11 else value for value in values}) < len(numbers)


def _same(first: list[Path], second: list[Path]) -> bool:
    return {path.resolve() for path in first} == {path.resolve() for path in second}
