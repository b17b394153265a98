"""Shares by group, over time or side by side."""

import re
from dataclasses import dataclass, field
from datetime import date
from numbers import Real
from typing import Any, Self

import numpy as np

from skquant._extras import import_extra
from skquant._groups import estimate_by_group
from skquant._typing import Array
from skquant._validation import check_option
from skquant.diagnostics import AssumptionComparison
from skquant.diagnostics._results import ASSUMPTIONS, format_key, natural_order
from skquant.intervals import GroupEstimates
from skquant.plot import _display as style
from skquant.plot._truth import read_shares

_MAX_TICKS = 30
_ISO_DATE = re.compile(r"\d{4}-(0[1-9]|1[0-2])(-\d\d)?")


@dataclass(frozen=True)
class Series:
    """One line: its keys on the axis, and arrays as long."""

    name: str
    keys: list[Any]
    prevalence: Array
    low: Array
    high: Array
    truth: Array | None


@dataclass(eq=False)
class TrendDisplay(style.Display):
    """Shares along one key, with bands: a line for each value of the other keys.

    Dates and numbers are joined by lines. Other keys get points with error bars.

    Attributes
    ----------
    series : list
        Each has ``name``, ``keys``, ``prevalence``, ``low``, ``high`` and ``truth``.
    """

    series: list[Series]
    xlabel: str
    ylabel: str
    changes: list[Any] = field(default_factory=list)
    note: str = ""
    is_paired: bool = False  # whether each line comes twice, once for each assumption

    @classmethod
    def from_estimator(
        cls,
        q: Any,
        target_scores: Any,
        groups: Any,
        *,
        along: str | None = None,
        classes: Any = None,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Plot ``estimate_by_group(q, target_scores, groups, **options)``."""
        result = estimate_by_group(q, target_scores, groups, **options)
        return cls.from_result(
            result, along=along, classes=style.default_classes(q, classes), ax=ax
        )

    @classmethod
    def from_result(
        cls,
        result: GroupEstimates | AssumptionComparison,
        *,
        along: str | None = None,
        classes: Any = None,
        truth: Any = None,
        changes: Any = (),
        ax: Any = None,
    ) -> Self:
        """Plot estimates by group. Of more than 8 lines, those with the most items are drawn.

        Parameters
        ----------
        result : GroupEstimates, or AssumptionComparison by group
        along : str, optional
            The key on the axis. By default the last that holds dates, or else the last.
        classes : label or list of labels, optional
            By default the second of two classes, or the largest of more.
        truth : array-like of shape (n_groups, n_classes), or (n_groups,) for two classes
        changes : list of keys
            Where to mark a change of classifier, such as ``detect_classifier_change(...).changes``.
        ax : matplotlib Axes, optional
        """
        results: dict[str, Any] = {"": result}
        if isinstance(result, AssumptionComparison):
            results = {text: getattr(result, name) for name, text in ASSUMPTIONS.items()}
            results = {text: each for text, each in results.items() if each is not None}
        first = next(iter(results.values()))
        if not isinstance(first, GroupEstimates):
            raise TypeError("result has no groups. Pass the result of estimate_by_group.")
        keys = [key if isinstance(key, tuple) else (key,) for key in first.groups]
        axis = _choose_axis(keys[0], list(first.key_names), along)
        lines: dict[Any, list[int]] = {}
        for row, key in enumerate(keys):
            lines.setdefault(key[:axis] + key[axis + 1 :], []).append(row)
        limit = max(6 // (len(lines) * len(results)), 1)
        shown, note = style.choose_classes(
            first.classes, classes, first.prevalence.mean(axis=0), limit, 1
        )
        style.check_series(len(shown) * len(results))
        room = style.MAX_SERIES // (len(shown) * len(results))
        largest = sorted(lines, key=lambda line: -first.n_items[lines[line]].sum())[:room]
        notes = [note, f"The largest {room} of {len(lines)} series" * (len(lines) > room)]
        truth = None if truth is None else read_shares(truth, "truth", first.prevalence.shape)
        series = []
        for line in sorted(largest):
            rows = lines[line]
            for k in shown:
                label = [style.class_name(first.classes[k])] * (len(shown) > 1)
                for text, each in results.items():
                    name = ", ".join(filter(None, [format_key(line), *label, text]))
                    values = each.prevalence[rows, k], each.low[rows, k], each.high[rows, k]
                    true = None if truth is None else truth[rows, k]
                    series.append(Series(name, [keys[row][axis] for row in rows], *values, true))
        labels = first.key_names[axis], style.share_label(first.classes[shown].tolist())
        note, is_paired = ". ".join(filter(None, notes)), len(series) > len(results) == 2
        return cls(series, *labels, list(changes), note, is_paired).plot(ax)

    def _draw(self, ax: Any) -> style.Legend:
        keys = {key for each in self.series for key in each.keys} | set(self.changes)
        places, is_ordered = _place_keys(ax, sorted(keys, key=natural_order))
        entries: style.Legend = []
        marks = {}
        for index, each in enumerate(self.series):
            x = np.array([places[key] for key in each.keys])
            hue, look = index, style.line_style(index)
            if is_ordered and len(x) > 1:
                if self.is_paired:
                    hue, look = index // 2, style.paired_style(*divmod(index, 2), len(x))
                band = ax.fill_between(x, each.low, each.high, **style.band_style(hue))
                line = (band, *ax.plot(x, each.prevalence, **look))
            else:
                if not is_ordered:
                    x = x + 0.6 * ((index + 0.5) / len(self.series) - 0.5)
                line = style.error_bars(ax, index, x, each.prevalence, each.low, each.high)
            entries.append((line, each.name or "Estimate"))
            if each.truth is not None:
                ax.plot(x, each.truth, "x", color=style.color(hue), markersize=4)
                marks["Truth"] = ax.plot([], [], "x", color="black", markersize=4)[0]
        for key in self.changes:
            marks["Classifier changed"] = ax.axvline(places[key], **style.GUIDE)
        ax.set(xlabel=style.shorten(self.xlabel), ylabel=self.ylabel)
        ax.set_ylim(0, min(ax.get_ylim()[1], 1.01))
        style.as_percent(ax.yaxis)
        entries += [(mark, name) for name, mark in marks.items()]
        return entries if len(entries) > 1 or self.note or self.series[0].name else []


def _as_date(key: Any) -> Any:
    """``key`` as a date that matplotlib takes, or None."""
    if isinstance(key, str):
        return np.datetime64(key) if _ISO_DATE.fullmatch(key) else None
    return key if isinstance(key, date | np.datetime64) else getattr(key, "start_time", None)


def _choose_axis(key: tuple[Any, ...], names: list[str], along: str | None) -> int:
    if along is not None:
        return names.index(check_option(along, "along", names))
    return max(
        range(len(key)), key=lambda i: (_as_date(key[i]) is not None, isinstance(key[i], Real), i)
    )


def _place_keys(ax: Any, keys: list[Any]) -> tuple[dict[Any, Any], bool]:
    """Set up the axis. Return each key's place on it, and whether the keys have an order."""
    dates = [_as_date(key) for key in keys]
    if all(each is not None for each in dates):
        calendar = import_extra("matplotlib.dates", "plot")
        zone = getattr(dates[0], "tzinfo", None)
        ax.xaxis_date(zone)
        locator = calendar.AutoDateLocator(zone, minticks=3, maxticks=9)
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(calendar.ConciseDateFormatter(locator, zone))
        return dict(zip(keys, calendar.date2num(dates), strict=True)), True
    if all(isinstance(key, Real) and not isinstance(key, bool) for key in keys):
        ax.locator_params(axis="x", integer=True)
        return dict(zip(keys, keys, strict=True)), True
    ticks = range(0, len(keys), -(-len(keys) // _MAX_TICKS))
    names = [style.shorten(format_key(keys[tick])) for tick in ticks]
    is_crowded = max(map(len, names)) * len(names) > 50
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    ax.set_xticks(ticks, names, **slant, **style.PLAIN)
    ax.set_xlim(-0.5, len(keys) - 0.5)
    return {key: place for place, key in enumerate(keys)}, False
