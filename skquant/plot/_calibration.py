"""The calibration curve."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skquant._calibrated import Calibrated
from skquant._design import effective_size, local_weights
from skquant._scores.bands import join_strata
from skquant._scores.scale import Scale, as_columns
from skquant._typing import Array
from skquant._validation import check_between
from skquant.calibration import AutoCalibrator
from skquant.diagnostics._bands import find_ratings
from skquant.diagnostics._siblings import learned_calibration, technique_in
from skquant.plot import _display as style
from skquant.plot._band import curve_band, exact_bounds


@dataclass(frozen=True)
class CalibrationCurve:
    """One curve and its band at ``scores``, and the labels' own shares at ``bin_scores``."""

    name: str
    scores: Array
    chances: Array
    low: Array
    high: Array
    bin_scores: Array
    bin_shares: Array
    is_discrete: bool


@dataclass(eq=False)
class CalibrationDisplay(style.Display):
    """The chance of a class at each score, with a band that comes from the labels alone.

    Attributes
    ----------
    curves : list
        Each has ``name``, and arrays ``scores``, ``chances``, ``low`` and ``high``.

    Examples
    --------
    >>> import skquant as sq
    >>> from matplotlib.figure import Figure
    >>> q = sq.CalibratedCount().fit(*sq.datasets.make_intrinsic(1000, random_state=0))
    >>> CalibrationDisplay.from_estimator(q, ax=Figure().subplots()).ax_.get_ylabel()
    'Chance of class 1'
    """

    curves: list[CalibrationCurve]
    classes: list[Any]
    is_probability: bool = True
    confidence_level: float = 0.95
    note: str = ""

    @classmethod
    def from_estimator(
        cls, q: Any, *, classes: Any = None, confidence_level: float = 0.95, ax: Any = None
    ) -> Self:
        """Plot the curve over the range of the labeled scores.

        Parameters
        ----------
        q : fitted technique, pipeline or search, or a dict of them
            A dict gives a curve for each key, such as a platform.
        classes : label or list of labels, optional
            With more than two classes, each is drawn against the rest, over its own score.
        confidence_level : float, default=0.95
            The band holds at each score, not at all scores at once.
        ax : matplotlib Axes, optional
        """
        level = check_between(confidence_level, "confidence_level", 0, 1)
        by_name = q if isinstance(q, Mapping) else {None: q}
        fitted = {n: learned_calibration(technique_in(each)) for n, each in by_name.items()}
        if not 0 < len(fitted) <= style.MAX_SERIES:
            raise ValueError(f"q must hold 1 to {style.MAX_SERIES} techniques. Draw several plots.")
        first = next(iter(fitted.values()))
        shown, note = style.classes_of(first, classes, first.prevalence, max(3 // len(fitted), 1))
        labels = first.labels.classes[shown].tolist()
        style.check_series(len(fitted) * len(labels))
        curves = []
        for key, calibrated in fitted.items():
            for k in style.classes_of(calibrated, labels, calibrated.prevalence)[0]:
                name = [style.class_name(calibrated.labels.classes[k])] * (len(labels) > 1)
                name = ([] if key is None else [str(key)]) + name
                curves.append(_curve(", ".join(name) or "Fitted curve", calibrated, k, level))
        is_probability = first.scale.is_probability or first.n_classes > 2
        return cls(curves, labels, is_probability, level, note).plot(ax)

    def _draw(self, ax: Any) -> style.Legend:
        entries: style.Legend = []
        for index, each in enumerate(self.curves):
            x, bounds = each.scores, (each.low, each.high)
            if each.is_discrete:
                offset = 0.012 * np.ptp(x) * (index - (len(self.curves) - 1) / 2)
                line = style.error_bars(ax, index, x + offset, each.chances, *bounds)
                band = ax.plot([], [], "|", color=style.color(index), markersize=10)[0]
            else:
                band = ax.fill_between(x, *bounds, **style.band_style(index))
                (line,) = ax.plot(x, each.chances, **style.line_style(index))
            entries.append((line, each.name))
        if len(self.curves) == 1:
            dots = {"color": "black", "marker": "x", "markersize": 4.5, "linestyle": "none"}
            entries.append((band, f"{100 * self.confidence_level:g}% pointwise"))
            entries.append((ax.plot(each.bin_scores, each.bin_shares, **dots)[0], "Labels"))
        if self.is_probability:
            entries.append((ax.plot([0, 1], [0, 1], **style.GUIDE)[0], "Chance = score"))
        ylabel = style.share_label(self.classes, "Chance")
        ax.set(xlabel="Classifier score", ylabel=ylabel, ylim=(-0.02, 1.02))
        style.as_percent(ax.yaxis)
        return entries


def _curve(name: str, calibrated: Calibrated, k: int, level: float) -> CalibrationCurve:
    scale, scores, weights = calibrated.scale, calibrated.scores, calibrated.given_weights
    if calibrated.n_classes > 2:
        scale, scores, weights = Scale(1, True), scale.unit(scores)[:, k], calibrated.weights
    kept = weights > 0
    scores, hits = scores[kept], calibrated.hits[kept, k]
    weights = local_weights(scores, weights[kept])
    weights *= effective_size(weights) / calibrated.cluster_effect / weights.sum()
    guide = AutoCalibrator()._fit_or_constant(scale, scores, hits, weights)
    values, codes = np.unique(scores, return_inverse=True)
    is_discrete = len(find_ratings(scores)) > 0
    n_bins = len(values) if is_discrete else int(np.clip(len(hits) / 20, 3, 15))
    bins = join_strata(codes, scores, n_bins)[codes]
    mass = np.bincount(bins, weights)
    shares = np.bincount(bins, weights * hits) / mass
    if is_discrete:
        sizes = mass**2 / np.bincount(bins, weights**2) / calibrated.cluster_effect
        grid, bounds = values, exact_bounds(shares, sizes, level)
    else:
        grid = np.union1d(np.linspace(values[0], values[-1], 120), values[:: len(values) // 40 + 1])
        labeled = scores, hits, weights
        bounds = curve_band(scale, labeled, guide, grid, level, calibrated.cluster_effect)
    chances = guide(grid) if calibrated.n_classes > 2 else as_columns(calibrated.curve(grid))[:, k]
    centers = np.bincount(bins, weights * scores) / mass
    return CalibrationCurve(name, grid, chances, *bounds, centers, shares, is_discrete)
