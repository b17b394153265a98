"""The calibration phase: labels and base scores give the base's joint distribution."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from skquant._base_summary import Base
from skquant._design import Design, ScoreStrata, effective_size, within_reach
from skquant._scores.bands import ScoreBands
from skquant._scores.features import EqualBins, Features, Probabilities
from skquant._scores.grid import Grid
from skquant._scores.labels import Labels
from skquant._scores.parts import Part, Statistic
from skquant._scores.scale import as_columns
from skquant._scores.stream import Reader, Stream
from skquant._scores.support import Support, Unreached
from skquant._scores.window import Window
from skquant._typing import Array
from skquant.calibration import AutoCalibrator, BaseCalibrator
from skquant.calibration._base import Curve
from skquant.joint import JointDistribution, normalize

_UNKNOWN_FLEXIBILITY = 6.0  # typical of an isotonic or binned curve


class Calibrated:
    """A labeled sample, its curve and its base. Each result is computed when first needed."""

    def __init__(
        self, reader: Reader, scores: Array, labels: Labels, design: Design, calibrator: Any
    ) -> None:
        self.reader, self.scale, self.scores = reader, reader.scale, scores
        self.labels, self.design, self.unfitted_calibrator = labels, design, calibrator
        self.n_classes, self.n_labels = len(labels.classes), len(scores)
        self.given_weights = design.weights(self.n_labels)
        self.base: Base | None = None
        self.expects_base = False
        # The default curve yields to the labels wherever they can speak for themselves.
        self.follows_labels = isinstance(calibrator, AutoCalibrator)

    def read_base(self, stream: Stream, features: Features | None) -> None:
        """Summarize the base in one pass, with the totals of the technique's ``features``."""
        counted = features, self.strata.bins, self.unreached_strata, self.bands, self.guesses
        if self.n_classes == 2:
            self.base = Base.read_cells(stream, self.grid, *counted)
        else:
            self.base = Base.read_rows(stream, self.curve, *counted)

    @cached_property
    def curve_weights(self) -> Array:
        """How many independent labels each item counts for in fitting the curve."""
        weights = self.given_weights
        if self.follows_labels and self.expects_base and self.n_classes == 2:
            weights = self.design.weights_beyond_score(self.scores)
        worth = effective_size(weights) / self.cluster_effect
        return weights * (worth / weights.sum())

    @cached_property
    def calibrator(self) -> BaseCalibrator:
        sample = (self.reader, self.scores, self.labels, self.curve_weights)
        return self.unfitted_calibrator._fit_checked(*sample)

    @property
    def curve(self) -> Curve:
        return self.calibrator.curve_

    @cached_property
    def cluster_effect(self) -> float:
        return self.design.cluster_effect(self.scores, self.labels.codes)

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.scale, self.scores)

    @cached_property
    def strata(self) -> ScoreStrata:
        return ScoreStrata(self.scale, self.counted_scores, self.cluster_effect)

    @cached_property
    def bands(self) -> ScoreBands:
        return ScoreBands(self.scale, self.counted_scores)

    @cached_property
    def support(self) -> Support:
        is_counted, clusters = self.given_weights > 0, self.design.clusters
        return Support(
            self.scale,
            self.counted_scores[is_counted],
            None if clusters is None else clusters[is_counted],
        )

    @property
    def guesses(self) -> Features:
        """The curve, where no label is near."""
        return Unreached(self.support, Probabilities(self.curve, self.n_classes))

    @property
    def unreached_strata(self) -> Features:
        return Unreached(self.support, self.strata.bins)

    @cached_property
    def counted_scores(self) -> Array:
        """The labeled scores as :meth:`smooth_total` sees them."""
        if self.n_classes > 2:
            return self.scores
        cells, codes = np.unique(self.grid.locate(self.scores), return_inverse=True)
        return self.grid.values(cells)[codes]

    def smooth_total(self, *features: Features) -> Statistic:
        """The quickest statistic that totals features without jumps, side by side."""
        return partial(_total_each if self.n_classes > 2 else self.grid.total, features)

    @cached_property
    def window(self) -> Window:
        return Window.around(self.scale, self.scores)

    def equal_bins(self, n_bins: int) -> EqualBins:
        """Bins over the unit scale, or over the labeled range if that is under half of it."""
        return EqualBins(self.window, n_bins)

    @cached_property
    def hits(self) -> Array:
        """The labels, one-hot. Column-major, so that weighting them runs along long vectors."""
        return (self.labels.codes == np.arange(self.n_classes)[:, None]).T.astype(float)

    @cached_property
    def is_labeled(self) -> Array:
        """Which classes have a label of some weight."""
        return self.given_weights @ self.hits > 0

    @cached_property
    def members(self) -> Array:
        """:attr:`hits` for class densities: a class without labels gets the curve's chances."""
        return (
            self.hits
            if self.is_labeled.all()
            else np.where(self.is_labeled, self.hits, self.fitted)
        )

    @cached_property
    def fitted(self) -> Array:
        """The curve at the labeled scores."""
        return as_columns(self.curve(self.scores))

    @property
    def flexibility(self) -> float:
        """The number of parameters in the curve's shape, beyond a level and a slope."""
        return getattr(self.curve, "flexibility", _UNKNOWN_FLEXIBILITY)

    @cached_property
    def weights(self) -> Array:
        """The share of the base, as far as the labels reach, that each one stands for."""
        if self.base is None:
            return self.given_weights
        totals = within_reach(self.base.strata_weights, self.base.unreached)
        return self.strata.weights(self.design_weights, totals, self.base.effective_size)

    @cached_property
    def selection_weights(self) -> Array:
        """The share of the base's items, not of their exposure, that each one stands for."""
        selection = Design(self.design.selection).weights(self.n_labels)
        if self.base is None:
            return selection
        return self.strata.weights(selection, self.base.strata_counts, self.base.sizes[0])

    @cached_property
    def design_weights(self) -> Array:
        """:attr:`given_weights`, less any undeclared lean toward items with more exposure."""
        base, exposure = self.base, self.design.exposure
        if base is None or exposure is None or self.design.selection is not None:
            return self.given_weights
        selection = self.strata.undo_lean(
            exposure, base.strata_counts, base.sizes[1] / base.sizes[0], base.sizes[0]
        )
        return replace(self.design, selection=selection).weights(self.n_labels)

    @cached_property
    def inclusion(self) -> Array:
        """Each labeled item's chance of selection; zero unless the base holds the sample."""
        if self.base is None or not self.strata.could_hold_sample(self.base.strata_counts):
            return np.zeros(self.n_labels)
        n_items, weights = self.base.sizes[0], self.weights
        if n_items == self.n_labels:
            return np.ones(self.n_labels)
        if self.design.exposure is not None or n_items != self.base.sizes[1]:
            weights = self.selection_weights
        return 1 / np.maximum(weights * n_items, 1)

    @cached_property
    def joint(self) -> JointDistribution:
        """On the base's grid; without a base, or with rows, on the weighted labeled scores."""
        if self.base is not None and self.base.cells is not None:
            scores, weights = self.base.cells
            mass = as_columns(self.curve(scores)) * normalize(weights)[:, None]
            return JointDistribution(scores, mass)
        order = self.scores.argsort() if self.n_classes == 2 else slice(None)
        mass = (self.fitted * self.weights[:, None])[order]
        if self.base is not None:
            mass = normalize(mass, axis=0) * normalize(self._row_totals[0].sum(axis=0))
        return JointDistribution(self.scores[order], mass)

    @property
    def is_empirical(self) -> bool:
        """Whether the labeled items themselves are the class densities."""
        return self.follows_labels and not self.expects_base

    def class_points(self, labeled: bool = False) -> tuple[Array, Array]:
        """Scores and their mass by class, from the curve or from the weighted labels."""
        if labeled or self.is_empirical:
            return self.scores, self.members * self.weights[:, None]
        return self.joint.scores, self.joint.mass

    @cached_property
    def prevalence(self) -> Array:
        is_census = self.base is not None and self.base.sizes[0] == self.n_labels
        is_census = is_census and self.inclusion.min() == 1
        if is_census and self.design.exposure is None:
            is_census = self.base is not None and self.base.effective_size >= self.n_labels - 1e-6
        if is_census or (self.is_empirical and self.n_classes == 2):
            weights = Design(exposure=self.design.exposure) if is_census else self.design
            return np.bincount(self.labels.codes, weights.weights(self.n_labels), self.n_classes)
        return self.joint.prevalence

    @property
    def _row_totals(self) -> Array:
        base: Any = self.base
        shape = (1, 1) if base.features is None else base.features.shape
        return base.totals.reshape(*shape, self.n_classes)

    def labeled_totals(self, features: Features) -> Array:
        """Mean features by class (channels, features, classes), free of the curve's bias.

        These are the curve's totals plus the weighted residuals of the labels.
        """
        if self.base is None:
            return features.by_class(self.scores, self.members * self.weights[:, None])
        residuals = (self.members - self.fitted) * self.weights[:, None]
        return self.curve_totals(features) + features.by_class(self.scores, residuals)

    def curve_totals(self, features: Features) -> Array:
        """Mean features by class under the curve."""
        if self.base is not None and self.n_classes > 2:
            return self._row_totals
        totals = features.by_class(self.joint.scores, self.joint.mass)
        if self.base is None or features is not self.base.features:
            return totals
        # A grid cell can straddle a bin's edge; the bin's exact total corrects that.
        return normalize(totals) * self.base.totals.reshape(*features.shape, 1)

    def class_means(self, features: Features) -> Array:
        """Each class's mean features, as (channels, features, classes).

        The default two-class curve bends to any shape, and its smoothness lowers the error. The
        many-class one is rigid, so the labels correct it.
        """
        if not self.follows_labels:
            return normalize(self.curve_totals(features), axis=1)
        is_flexible = self.base is not None and self.n_classes == 2
        totals = self.curve_totals(features) if is_flexible else self.labeled_totals(features)
        if self.base is not None:
            totals = _balance(totals, self.prevalence)
        return normalize(totals, axis=1)


def _balance(totals: Array, prevalence: Array) -> Array:
    """Make ``totals`` non-negative, with the same sums by feature and the base's sums by class."""
    by_feature = np.maximum(totals.sum(axis=2, keepdims=True), 0)
    split = normalize(np.maximum(totals, 0))
    for _ in range(4):
        totals = split * by_feature
        # How the class sums respond to tilting each class's log odds.
        response = -totals.transpose(0, 2, 1) @ split
        response += np.eye(len(prevalence)) * (totals.sum(axis=1)[:, None] + 1e-12)
        tilt = np.linalg.solve(response, (prevalence - totals.sum(axis=1))[..., None])
        split = normalize(split * np.exp(tilt.clip(-0.5, 0.5).transpose(0, 2, 1)))
    return split * by_feature


def _total_each(features: Sequence[Features], part: Part) -> Array:
    return np.hstack([each.total(part) for each in features])
