"""The report's plots, as images that a page can hold."""

import base64
import io
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib import style
from matplotlib.figure import Figure

from skquant import plot
from skquant.cli._console import printable
from skquant.cli._results import Truth
from skquant.cli._study import Study
from skquant.diagnostics import AssumptionComparison

MAX_PANELS = 12
Draw = Callable[..., Any]
# The browser sets the text, so that any script shows. A fixed salt gives the same ids each time.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "skquant", "text.parse_math": False}
_ARRAYS = ("prevalence", "low", "high")


class Panel(NamedTuple):
    name: str
    draw: Draw


def as_image(draw: Draw, size: tuple[float, float]) -> str:
    """A data address of an SVG. As an image, it can neither run scripts nor touch the page."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of glyphs that only the browser has
        figure, text = Figure(size, layout="constrained"), io.StringIO()
        draw(ax=figure.subplots())
        figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    svg = printable(text.getvalue()).encode()
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"


def trend_panels(study: Study, truth: Truth | None = None) -> list[Panel]:
    """A plot along the last key for each shown class and value of the others, largest first."""
    lines: dict[tuple[str, ...], list[tuple[int, tuple[str, ...]]]] = {}
    for at, keys in study.groups:
        lines.setdefault(keys[:-1], []).append((at, keys))
    first, classes = study.first, study.shown_classes
    sizes = {
        (line, k): sum(first.n_items[at] * first.prevalence[at, k] for at, _ in groups)
        for line, groups in lines.items()
        for k in classes
    }
    shown = list(sizes)
    if len(shown) > MAX_PANELS:
        shown.sort(key=lambda each: -sizes[each])
    top = max(each.high[:, classes].max() for each in study.estimates.values())
    return [
        Panel(
            ", ".join([*line, *[str(first.classes[k])] * (len(classes) > 1)]),
            partial(_draw_trend, study, lines[line], k, truth, top),
        )
        for line, k in shown
    ]


def _draw_trend(
    study: Study, groups: Any, k: int, truth: Truth | None, top: float, ax: Any
) -> None:
    rows, places = [at for at, _ in groups], np.array([keys[-1] for _, keys in groups])
    if all(re.fullmatch(r"0|[1-9]\d{0,8}", place) for place in places):
        places = places.astype(int)
    parts = [
        replace(
            each,
            **{name: getattr(each, name)[rows] for name in (*_ARRAYS, "n_items")},
            groups=places,
            key_names=each.key_names[-1:],
        )
        for each in study.estimates.values()
    ]
    plot.TrendDisplay.from_result(
        AssumptionComparison(*parts) if len(parts) > 1 else parts[0],
        classes=[study.first.classes.tolist()[k]],
        truth=truth and [truth[keys] for _, keys in groups],
        changes=study.changes.changes if study.changes else (),
        ax=ax,
    )
    ax.set_ylim(0, min(1.05 * top, 1.01))


def calibration_panels(study: Study) -> Iterator[tuple[Panel, str]]:
    """Each plot, with a caption that says how to read it."""
    q, target = study.technique("curve"), study.target
    yield (
        Panel("Calibration curve", partial(plot.CalibrationDisplay.from_estimator, q)),
        "How often items with a given score are truly in the class, by the labels. Where the "
        "curve leaves the diagonal, the scores cannot be taken at face value.",
    )
    if len(set(study.labels.tolist())) < 2:
        return
    yield (
        Panel("Scores of each class", partial(plot.ClassDensitiesDisplay.from_estimator, q)),
        "The less the classes overlap, the more the scores tell, and the narrower the intervals.",
    )
    name = "Fit to the target"
    caption = (
        "The line is the scores seen, and the bars are the closest mixture of the classes. A gap "
        "between them speaks against stable class densities, which the legend's shares assume."
    )
    if study.design.base is target and study.layout.keys:
        # The whole of a base always fits its own classes, so show its largest part.
        values, parts = np.unique(target.keys[-1], return_inverse=True)
        largest = np.bincount(parts[target.codes], target.counts).argmax()
        target, name = target.take(parts[target.codes] == largest), f"Fit to {values[largest]}"
    elif study.design.base is target:
        caption += " Here the labels come from the target itself, so the two must agree."
    fit = partial(plot.MixtureFitDisplay.from_estimator, q, target.counted)
    yield Panel(name, partial(fit, sample_weight=target.exposure)), caption
