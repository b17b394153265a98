"""Estimates against known shares."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skquant._groups import estimate_by_group
from skquant._scores.parts import encode_groups
from skquant._scores.scale import as_columns
from skquant._typing import Array
from skquant._validation import as_numbers, check_column, check_same_index, refuse_rows
from skquant.intervals import GroupEstimates
from skquant.joint import normalize
from skquant.plot import _display as style


@dataclass(eq=False)
class TrueVsEstimatedDisplay(style.Display):
    """Each group's or bag's estimate against its true share, with intervals if there are any.

    Attributes
    ----------
    truth, prevalence, low, high : ndarray of shape (n_points, n_shown)
        The bounds are NaN without intervals.
    classes : list
    """

    classes: list[Any]
    note: str
    truth: Array
    prevalence: Array
    low: Array
    high: Array

    @classmethod
    def from_estimator(
        cls,
        q: Any,
        target_scores: Any,
        labels: Any,
        groups: Any,
        *,
        classes: Any = None,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Plot ``estimate_by_group(q, target_scores, groups, **options)`` against ``labels``.

        ``labels`` holds every target item's true class.
        """
        weights = options.get("sample_weight")
        check_same_index(target_scores=target_scores, labels=labels)
        result = estimate_by_group(q, target_scores, groups, **options)
        labels = check_column(labels, result.n_items.sum(), "labels")
        hits = labels[:, None] == result.classes
        remedy = f"Use the fitted classes, {result.classes.tolist()}."
        refuse_rows(~hits.any(axis=1), "labels", "unknown value(s)", remedy)
        codes = encode_groups(groups, len(labels))[1]
        cells = codes * len(result.classes) + hits.argmax(axis=1)
        totals = np.bincount(cells, weights, result.prevalence.size)
        truth = normalize(totals.reshape(result.prevalence.shape))
        return cls.from_result(result, truth, classes=style.default_classes(q, classes), ax=ax)

    @classmethod
    def from_result(
        cls, result: Any, truth: Any = None, *, classes: Any = None, ax: Any = None
    ) -> Self:
        """Plot estimates against the ``truth``.

        Parameters
        ----------
        result : GroupEstimates, array-like of shares, or the result of ``evaluate_bags``
        truth : array-like of shape (n_points, n_classes), or (n_points,) for two classes
            Bags bring their own.
        classes : label or list of labels, optional
            By default the second of two classes, or the largest of more.
        ax : matplotlib Axes, optional
        """
        if isinstance(result, GroupEstimates):
            known, estimates, low, high = result.classes, result.prevalence, result.low, result.high
        else:
            estimates = read_shares(getattr(result, "estimated", result), "result")
            low = high = np.full(estimates.shape, np.nan)
            known = getattr(result, "classes", np.arange(estimates.shape[1]))
        truth = getattr(result, "true", None) if truth is None else truth
        truth = read_shares(truth, "truth", estimates.shape)
        shown, note = style.choose_classes(known, classes, truth.mean(axis=0), of_two=1)
        columns = (each[:, shown] for each in (truth, estimates, low, high))
        return cls(known[shown].tolist(), note, *columns).plot(ax)

    def _draw(self, ax: Any) -> style.Legend:
        entries: style.Legend = []
        for index, label in enumerate(self.classes):
            values = (each[:, index] for each in (self.truth, self.prevalence, self.low, self.high))
            points = style.error_bars(ax, index, *values)
            points.set_markersize(4.5 if self.truth.size <= 100 else 2.5)
            error = np.abs(self.prevalence - self.truth)[:, index].mean()
            entries.append((points, f"{style.class_name(label)}: off by {100 * error:.2g} points"))
        ends, heights = (
            _limits(self.truth),
            _limits([self.truth, self.prevalence, self.low, self.high]),
        )
        entries.append((ax.plot(ends, ends, **style.GUIDE)[0], "Estimate = truth"))
        ax.set(xlim=ends, ylim=heights, xlabel="True share", ylabel="Estimated share")
        style.as_percent(ax.xaxis)
        style.as_percent(ax.yaxis)
        return entries


def _limits(shares: Any) -> tuple[float, float]:
    least, most = np.nanmin(shares), np.nanmax(shares)
    margin = (most - least) / 20 or 0.01
    return max(least - margin, 0), min(most + margin, 1)


def read_shares(values: Any, name: str, shape: tuple[int, ...] | None = None) -> Array:
    """Rows of class shares, from such rows or from the second of two classes' shares."""
    shares = as_columns(as_numbers(values, name).astype(float))
    if shares.ndim != 2 or not shares.size or shares.shape != (shape or shares.shape):
        raise ValueError(
            f"{name} has shape {np.shape(values)}. Pass a row of shares for each group: "
            f"{shape or '(n_groups, n_classes)'}."
        )
    bad = ~(np.abs(shares - 0.5).max(axis=1) < 0.5 + 1e-9)
    refuse_rows(bad, name, "row(s) outside [0, 1]", "Pass shares, not percentages.")
    return shares
