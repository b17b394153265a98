"""Histograms of the scores by class: stacked, side by side, and against a target."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skquant._typing import Array
from skquant._wrappers import unwrap
from skquant.diagnostics._siblings import learned_calibration, technique_in, technique_like
from skquant.intervals._results import format_share
from skquant.joint import JointDistribution, normalize
from skquant.plot import _display as style
from skquant.plot._bins import Bins, choose_bins
from skquant.techniques import MaximumLikelihood

_REST = "Other classes"


@dataclass(eq=False)
class _Histograms(style.Display):
    """``mass`` (n_bins, n_series) between ``edges``."""

    bins: Bins
    mass: Array
    names: list[str]
    xlabel: str = "Classifier score"
    note: str = ""

    @property
    def edges(self) -> Array:
        return self.bins.edges

    def _stack(self, ax: Any, of: str) -> style.Legend:
        tops, entries = self.mass.cumsum(axis=1), []
        for index, name in enumerate(self.names):
            look = style.area_style(-1 if name == _REST else index)
            bottom = tops[:, index] - self.mass[:, index]
            area = ax.stairs(tops[:, index], self.edges, baseline=bottom, fill=True, **look)
            entries.append((area, f"{name}: {format_share(self.mass[:, index].sum())}"))
        self._label(ax, of)
        return entries

    def _label(self, ax: Any, of: str) -> None:
        self.bins.set_axis(ax, self.xlabel)
        ax.set(ylabel=f"Share of {of} in each bin", ylim=(0, None))
        style.as_percent(ax.yaxis)


class JointDisplay(_Histograms):
    """The score density, with each bar divided among the classes. Areas are the class shares.

    Attributes
    ----------
    edges : ndarray of shape (n_bins + 1,)
    mass : ndarray of shape (n_bins, n_series)
    names : list of str
    """

    @classmethod
    def from_estimator(
        cls,
        q: Any,
        target_scores: Any = None,
        *,
        sample_weight: Any = None,
        classes: Any = None,
        n_bins: int | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot the base's joint distribution, or a target's as ``q`` estimates it.

        Parameters
        ----------
        q : fitted technique, pipeline or search
        target_scores, sample_weight : optional
            As in ``predict_prevalence``.
        classes : list of labels, optional
            The classes to show apart. With more than two, the axis is the top score.
        n_bins : int, optional
            By default 30, or 12 with more than two classes. Ratings get a bin each.
        ax : matplotlib Axes, optional
        """
        if target_scores is None:
            technique = technique_in(q)
            joint = technique.joint_
        else:
            technique, items = unwrap(q, target_scores)
            joint = technique.predict_joint(items, sample_weight=sample_weight)
        return cls.from_result(joint, technique.classes_, classes=classes, n_bins=n_bins, ax=ax)

    @classmethod
    def from_result(
        cls,
        joint: JointDistribution,
        labels: Any = None,
        *,
        classes: Any = None,
        n_bins: int | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot a joint distribution whose classes have these ``labels``."""
        labels = np.arange(joint.mass.shape[1]) if labels is None else np.asarray(labels)
        bins = _bins(joint, [(_top(joint.scores), joint.score_density)], n_bins)
        return cls(bins, *_by_class(joint, labels, classes, bins)).plot(ax)

    def _draw(self, ax: Any) -> style.Legend:
        return self._stack(ax, "items")


class ClassDensitiesDisplay(_Histograms):
    """Each class's distribution of scores in the base. The less overlap, the better.

    Its attributes are those of :class:`JointDisplay`; each column of ``mass`` sums to 1.
    """

    @classmethod
    def from_estimator(
        cls, q: Any, *, classes: Any = None, n_bins: int | None = None, ax: Any = None
    ) -> Self:
        """The arguments are those of :meth:`JointDisplay.from_estimator`.

        With more than two classes, each is drawn over its own score.
        """
        technique = technique_in(q)
        joint = learned_calibration(technique).joint
        shown, note = style.choose_classes(technique.classes_, classes, joint.prevalence, 4)
        has_rows, densities = joint.scores.ndim == 2, joint.class_densities
        series = [
            (joint.scores[:, k] if has_rows else joint.scores, densities[:, k]) for k in shown
        ]
        bins = _bins(joint, series, n_bins)
        mass = np.column_stack([bins.total(*each) for each in series])
        names = [style.class_name(label) for label in technique.classes_[shown]]
        xlabel = "Score for the item's own class" if has_rows else "Classifier score"
        return cls(bins, mass, names, xlabel, note).plot(ax)

    def _draw(self, ax: Any) -> style.Legend:
        entries: style.Legend = []
        for index, (name, mass) in enumerate(zip(self.names, self.mass.T, strict=True)):
            if len(self.names) <= 3:
                ax.stairs(mass, self.edges, fill=True, **style.band_style(index))
            entries.append((ax.stairs(mass, self.edges, **style.line_style(index)), name))
        self._label(ax, "the class")
        return entries


@dataclass(eq=False)
class MixtureFitDisplay(_Histograms):
    """A target's scores over the best mixture of the base's class densities.

    Its attributes are those of :class:`JointDisplay`, and the target's histogram ``observed``.
    Whether a gap exceeds chance is for :func:`skquant.diagnostics.check_fit` to say.
    """

    observed: Any = None

    @classmethod
    def from_estimator(
        cls,
        q: Any,
        target_scores: Any,
        *,
        sample_weight: Any = None,
        classes: Any = None,
        n_bins: int | None = None,
        ax: Any = None,
    ) -> Self:
        """The arguments are those of :meth:`JointDisplay.from_estimator`.

        The shares are ``q``'s if it assumes stable class densities, else maximum likelihood's.
        """
        technique, items = unwrap(q, target_scores)
        if technique.assumption != MaximumLikelihood.assumption:
            technique = technique_like(MaximumLikelihood, technique)
        scores, weights, _ = technique._collect(technique._open(items, sample_weight))
        shares = technique._estimate(technique._open_read(scores, weights), True).prevalence[0]
        joint, target = technique.joint_.with_prevalence(shares), (_top(scores), normalize(weights))
        bins = _bins(joint, [(_top(joint.scores), joint.score_density), target], n_bins)
        mixture = _by_class(joint, technique.classes_, classes, bins)
        return cls(bins, *mixture, observed=bins.total(*target)).plot(ax)

    def _draw(self, ax: Any) -> style.Legend:
        target = ax.stairs(self.observed, self.edges, color="black", linewidth=1.6, zorder=3)
        return [*self._stack(ax, "items"), (target, "Target")]


def _top(scores: Array) -> Array:
    return scores if scores.ndim == 1 else scores.max(axis=1)


def _bins(joint: JointDistribution, series: list[tuple[Array, Array]], n_bins: int | None) -> Bins:
    # With more than two classes the densities rest on the labeled items alone.
    default = 30 if joint.scores.ndim == 1 else 12
    return choose_bins(series, default if n_bins is None else n_bins)


def _by_class(
    joint: JointDistribution, labels: Array, wanted: Any, bins: Bins
) -> tuple[Array, list[str], str]:
    """The histograms of the shown classes and of the rest, their names, and the axis's."""
    shown, _ = style.choose_classes(labels, wanted, joint.prevalence)
    columns, names = list(joint.mass.T[shown]), [style.class_name(each) for each in labels[shown]]
    if len(shown) < len(labels):
        columns.append(np.delete(joint.mass, shown, axis=1).sum(axis=1))
        names.append(_REST)
    mass = np.column_stack([bins.total(_top(joint.scores), each) for each in columns])
    return mass, names, "Classifier score" if joint.scores.ndim == 1 else "Top score"
