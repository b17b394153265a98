"""What the plots share: the axes, the styles, the legend and the choice of classes."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Self, TypeAlias

import numpy as np

from skquant._calibrated import Calibrated
from skquant._extras import import_extra
from skquant._typing import Array
from skquant.diagnostics import _results
from skquant.diagnostics._siblings import technique_in

# Okabe and Ito's colors, which readers with any common color blindness can tell apart. Dashes,
# markers and hatches repeat the distinction for print.
_COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#A8A8A8")
_DASHES = ("-", "--", "-.", ":", (0, (7, 1.5)), (0, (3, 1, 1, 1, 1, 1)), (0, (1, 2.5)), (0, (4, 4)))
_MARKERS = "osD^vPX*"
_HATCHES = ("", "///", "...", "\\\\\\", "xx", "--", "||", "")
MAX_SERIES = len(_COLORS)
GUIDE = {"color": "#666666", "linewidth": 0.9, "linestyle": (0, (2, 2)), "zorder": 1}
PLAIN = {"parse_math": False, "usetex": False}  # users' names are never markup
_LONGEST_NAME = 40

Legend: TypeAlias = list[tuple[Any, str]]


class Display(ABC):
    """A plot's numbers, kept so that it can be drawn again.

    Attributes
    ----------
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure
    """

    note: str  # what is left out, shown above the legend

    @abstractmethod
    def _draw(self, ax: Any) -> Legend: ...

    def plot(self, ax: Any = None) -> Self:
        """Draw on ``ax``, or on a new pyplot figure."""
        if ax is None:
            pyplot = import_extra("matplotlib.pyplot", "plot")
            ax = pyplot.subplots(figsize=(7, 4.4), layout="constrained")[1]
        entries = self._draw(ax)
        for label in (ax.xaxis.label, ax.yaxis.label):
            label.set(**PLAIN)
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(axis="y", color="#e8e8e8", linewidth=0.6)
        ax.set_axisbelow(True)
        if entries:
            _add_legend(ax, entries, self.note)
        self.ax_, self.figure_ = ax, ax.figure
        return self


def _add_legend(ax: Any, entries: Legend, title: str) -> None:
    """Above the axes, where it covers no data."""
    handles, names = zip(*entries, strict=True)
    names = tuple(map(shorten, names))
    characters = 17 * ax.get_position().width * ax.figure.get_figwidth()
    n_columns = int(np.clip(characters // (max(map(len, names)) + 7), 1, 4))
    legend = ax.legend(
        # The names are set afterward, as matplotlib would drop one that starts with "_".
        *(handles, ["name"] * len(names)),
        ncols=n_columns,
        title=title or None,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        alignment="left",
        frameon=False,
        fontsize="small",
        title_fontsize="small",
        borderaxespad=0.2,
        columnspacing=1.4,
        handlelength=2.8,
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, **PLAIN)


def check_series(n_series: int) -> None:
    if n_series > MAX_SERIES:
        raise ValueError(
            f"The plot would have {n_series} lines, over the limit of {MAX_SERIES}. "
            "Name fewer classes, or draw several plots."
        )


def shorten(name: Any) -> str:
    text = str(name)
    half = _LONGEST_NAME // 2
    return text if len(text) <= _LONGEST_NAME else f"{text[: half - 1]}…{text[-half:]}"


def color(index: int) -> str:
    return _COLORS[index]


def line_style(index: int) -> dict[str, Any]:
    return {"color": _COLORS[index], "linestyle": _DASHES[index], "linewidth": 1.8}


def paired_style(pair: int, member: int, n_points: int) -> dict[str, Any]:
    """For lines that come in pairs: a color and marker for the pair, and dashes for the member."""
    line = {"ls": _DASHES[member], "linewidth": 1.8, "markevery": n_points // 12 + 1}
    return point_style(pair, 3.5) | line


def point_style(index: int, size: float = 4.5) -> dict[str, Any]:
    return {"color": _COLORS[index], "marker": _MARKERS[index], "markersize": size, "ls": "none"}


def band_style(index: int) -> dict[str, Any]:
    return {"color": _COLORS[index], "alpha": 0.18, "linewidth": 0}


def area_style(index: int) -> dict[str, Any]:
    return {"facecolor": _COLORS[index], "hatch": _HATCHES[index], "edgecolor": "white", "lw": 0}


def error_bars(ax: Any, index: int, x: Any, y: Any, low: Any, high: Any) -> Any:
    """Points with their intervals, which need not contain them."""
    ax.vlines(x, low, high, color=_COLORS[index], linewidth=1.2, alpha=0.6)
    return ax.plot(x, y, **point_style(index), clip_on=False)[0]


def as_percent(axis: Any) -> None:
    ticker = import_extra("matplotlib.ticker", "plot")
    axis.set_major_locator(ticker.MaxNLocator("auto", steps=[1, 2, 5, 10]))
    axis.set_major_formatter(ticker.FuncFormatter(lambda share, _: f"{round(100 * share, 8):g}%"))


def choose_classes(
    known: Array, wanted: Any, shares: Array, limit: int = 6, of_two: int | None = None
) -> tuple[list[int], str]:
    """The ``wanted`` classes' positions, or the largest classes', and a note if some are hidden.

    ``of_two`` is the one to show of two classes, where the other would only mirror it.
    """
    names = known.tolist()
    if wanted is None and len(names) == 2 and of_two is not None:
        return [of_two], ""
    if wanted is None:
        largest = np.sort(np.argsort(-shares, kind="stable")[:limit]).tolist()
        return largest, f"The largest {limit} of {len(names)} classes" * (len(names) > limit)
    wanted = np.atleast_1d(np.asarray(wanted, dtype=object)).tolist()
    if not 0 < len(wanted) < MAX_SERIES or any(name not in names for name in wanted):
        raise ValueError(
            f"classes must name 1 to {MAX_SERIES - 1} of {names[:30]}, got {wanted!r}. "
            "For more, draw several plots."
        )
    return [names.index(name) for name in wanted], ""


def classes_of(
    calibrated: Calibrated, wanted: Any, shares: Array, limit: int = 6
) -> tuple[list[int], str]:
    """:func:`choose_classes`, showing of two classes the one that the score speaks for."""
    positive = 1
    if calibrated.n_classes == 2 and calibrated.labels.classes.dtype.kind not in "biuf":
        is_high = calibrated.scores > calibrated.scores.mean()
        positive = int((is_high - is_high.mean()) @ calibrated.labels.codes >= 0)
    if calibrated.labels.named_positive is not None:
        positive = calibrated.labels.named_positive
    return choose_classes(calibrated.labels.classes, wanted, shares, limit, positive)


def default_classes(q: Any, wanted: Any) -> Any:
    """``wanted``, or else of two classes the one that the score speaks for."""
    calibrated = technique_in(next(iter(q.values())) if isinstance(q, Mapping) else q)._calibrated
    if wanted is not None or calibrated.n_classes > 2:
        return wanted
    return calibrated.labels.classes[classes_of(calibrated, None, calibrated.prevalence)[0]]


def share_label(names: list[Any], start: str = "Share") -> str:
    return f"{start} of {class_name(names[0])}" if len(names) == 1 else f"{start} of the class"


def class_name(label: Any) -> str:
    return shorten(_results.class_name(label))
