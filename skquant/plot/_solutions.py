"""How two techniques reach their estimates: the likelihood, and the sweep over thresholds."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skquant._scores.stream import ScoreCounts
from skquant._typing import Array, Seed
from skquant._wrappers import unwrap
from skquant.diagnostics._siblings import technique_like
from skquant.intervals import PrevalenceInterval
from skquant.intervals._results import format_share
from skquant.joint import normalize
from skquant.plot import _display as style
from skquant.techniques import MaximumLikelihood, MedianSweep


@dataclass(eq=False)
class LikelihoodDisplay(style.Display):
    """The target's likelihood at each share, above the interval that adds calibration error.

    Attributes
    ----------
    shares, likelihood : ndarray of shape (n_shown, n_points)
        The likelihood is relative to its maximum.
    interval : PrevalenceInterval
    shown : list of int
        The positions of the classes that are drawn.
    """

    shares: Array
    likelihood: Array
    interval: PrevalenceInterval
    shown: list[int]
    note: str = ""

    @classmethod
    def from_estimator(
        cls,
        q: Any,
        target_scores: Any,
        *,
        sample_weight: Any = None,
        classes: Any = None,
        confidence_level: float = 0.95,
        random_state: Seed = None,
        ax: Any = None,
    ) -> Self:
        """Plot the likelihood around its maximum.

        Parameters
        ----------
        q : fitted technique, pipeline or search
            Any but ``MaximumLikelihood`` lends its calibration to the default one.
        target_scores, sample_weight, confidence_level, random_state
            As in ``predict_interval``.
        classes : label or list of labels, optional
            With more than two classes, the others keep their estimated ratios to each other.
        ax : matplotlib Axes, optional
        """
        technique, items = unwrap(q, target_scores)
        technique = technique_like(MaximumLikelihood, technique)
        scores, weights, (sizes,) = technique._collect(technique._open(items, sample_weight))
        # Counts that add up to the effective size carry both the weights and their noise.
        target = ScoreCounts(scores, normalize(weights) * sizes[1] ** 2 / sizes[2])
        bare = technique._without_source()
        interval = bare.predict_interval(
            target, confidence_level=confidence_level, random_state=random_state
        )
        shown, note = style.classes_of(technique._calibrated, classes, interval.prevalence, 4)
        slices = [_slice(bare, target, interval.prevalence, k) for k in shown]
        shares, likelihood = map(np.array, zip(*slices, strict=True))
        return cls(shares, likelihood, interval, shown, note).plot(ax)

    def _draw(self, ax: Any) -> style.Legend:
        entries: style.Legend = []
        result = self.interval
        for index, k in enumerate(self.shown):
            x, y, depth = self.shares[index], self.likelihood[index], -0.06 * (index + 1)
            ax.fill_between(x, y, **style.band_style(index))
            (line,) = ax.plot(x, y, **style.line_style(index))
            estimate, low, high = result.prevalence[k], result.low[k], result.high[k]
            ax.hlines(depth, low, high, color=style.color(index), linewidth=2)
            ax.plot(estimate, depth, **style.point_style(index, 6))
            name = style.class_name(result.classes[k])
            entries.append((line, f"{name}: {format_share(estimate, low, high)}"))
        bar = ax.plot([], [], "o-", color="#666666", linewidth=2)[0]
        entries.append((bar, f"Full {100 * result.confidence_level:g}% interval"))
        xlabel = style.share_label(result.classes[self.shown].tolist())
        ax.set(xlabel=xlabel, ylabel="Relative likelihood", yticks=np.linspace(0, 1, 5))
        style.as_percent(ax.xaxis)
        return entries


def _slice(technique: Any, target: ScoreCounts, estimate: Array, k: int) -> tuple[Array, Array]:
    """Class ``k``'s shares where the likelihood is visible, and the likelihood there."""
    own = np.eye(len(estimate))[k]
    others = normalize((estimate + 1e-12) * (1 - own))

    def at(shares: Array) -> Array:
        return technique.log_likelihood(target, np.outer(shares, own - others) + others)

    steps = np.geomspace(1e-6, 1, 21)
    probes = np.unique((estimate[k] + np.r_[-steps, 0, steps]).clip(0, 1))
    logs = at(probes)
    seen = np.flatnonzero(logs > logs.max() - 6)
    ends = probes[max(seen[0] - 1, 0)], probes[min(seen[-1] + 1, len(probes) - 1)]
    shares = np.linspace(*ends, 101)
    logs = at(shares)
    return shares, np.exp(logs - logs.max())


@dataclass(eq=False)
class MedianSweepDisplay(style.Display):
    """The adjusted count at each useful threshold, and the median.

    Under stable class densities the points scatter around a level line.

    Attributes
    ----------
    thresholds : ndarray of shape (n_thresholds,)
    estimates : ndarray of shape (n_thresholds, n_shown)
    prevalence : ndarray of shape (n_shown,)
    classes : list
    """

    thresholds: Array
    estimates: Array
    prevalence: Array
    classes: list[Any]
    note: str = ""

    @classmethod
    def from_estimator(
        cls,
        q: Any,
        target_scores: Any,
        *,
        sample_weight: Any = None,
        classes: Any = None,
        ax: Any = None,
    ) -> Self:
        """The arguments are those of :meth:`LikelihoodDisplay.from_estimator`.

        Any technique but ``MedianSweep`` lends its calibration to the default one.
        """
        technique, items = unwrap(q, target_scores)
        sweep = technique_like(MedianSweep, technique)
        stream = sweep._open(items, sample_weight)
        if sweep is not technique and len(sweep.classes_) == 2:
            # Its base is known only on the grid, so the target must be rounded alike.
            stream = sweep._open_read(*sweep._collect(stream)[:2])
        target = sweep._estimate(stream, True)
        shown, note = style.classes_of(sweep._calibrated, classes, target.prevalence[0])
        useful, (estimates,) = sweep._sweep(sweep._means, target.summary)
        bins, scale = sweep._matched, sweep._calibrated.scale
        if hasattr(bins, "edges"):
            edges = bins.edges[0]
        else:
            edges = bins.window.edges(np.linspace(0, 1, bins.shape[1] + 1)[1:])[0]
        thresholds = scale.low + edges[useful] * (scale.high - scale.low)
        shares, labels = target.prevalence[0, shown], sweep.classes_[shown].tolist()
        return cls(thresholds, estimates[:, shown], shares, labels, note).plot(ax)

    def _draw(self, ax: Any) -> style.Legend:
        entries: style.Legend = []
        for index, (label, share) in enumerate(zip(self.classes, self.prevalence, strict=True)):
            (dots,) = ax.plot(
                self.thresholds, self.estimates[:, index], **style.point_style(index, 3)
            )
            line = ax.axhline(share, **style.line_style(index))
            if len(self.classes) == 1:
                entries += [(dots, "At each threshold"), (line, f"Median: {format_share(share)}")]
            else:
                entries.append(((line, dots), f"{style.class_name(label)}: {format_share(share)}"))
        ax.set(xlabel="Threshold", ylabel=style.share_label(self.classes))
        # Zooming in further would make a level line look like a trend.
        ax.update_datalim([(self.thresholds[0], self.prevalence.min() * 0.85)])
        ax.update_datalim([(self.thresholds[0], min(self.prevalence.max() * 1.15, 1))])
        ax.autoscale_view()
        style.as_percent(ax.yaxis)
        return entries
