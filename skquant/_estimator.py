"""Fitting, validation and point estimates, written once for every technique."""

import copy
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import ClassifierTags, Tags
from sklearn.utils.metadata_routing import UNUSED

from skquant._calibrated import Calibrated
from skquant._callers import refuse_blind_workers, refuse_sliced_base, through_pipeline
from skquant._exposure import refuse_selection_by_exposure, with_found_exposure
from skquant._fitting import read_sample
from skquant._items import assign_classes, match_shares
from skquant._scores.features import Features
from skquant._scores.parts import Statistic
from skquant._scores.scale import as_columns
from skquant._scores.stream import ScoreCounts, Stream, compute_columns, open_stream
from skquant._target import Target, summarize
from skquant._typing import Array
from skquant._validation import check_column, check_same_index
from skquant.calibration import BaseCalibrator, make_calibrator
from skquant.joint import JointDistribution, normalize


class PointQuantifier(BaseEstimator, ABC):
    """All of :class:`skquant.BaseQuantifier` but its intervals."""

    assumption: ClassVar[str]
    calibration: Any
    source: Any
    pos_label: Any
    _uses_labels: ClassVar[bool] = True

    __metadata_request__fit: ClassVar = {"scores": UNUSED, "labels": UNUSED} | dict.fromkeys(
        ("base_scores", "base_weight", "exposure", "clusters", "strata"), True
    )

    def _calibrator(self) -> BaseCalibrator:
        return make_calibrator(self.calibration)

    def _features(self, calibrated: Calibrated) -> Features | None:
        """The features to total exactly while the base is read."""
        return None

    def _learn(self, calibrated: Calibrated, features: Features | None) -> None:
        """Keep what the technique needs of the base's joint distribution."""

    @abstractmethod
    def _estimate(self, stream: Stream, for_interval: bool, *statistics: Statistic) -> Target:
        """Estimate each group's shares, and total the ``statistics`` in the same pass."""

    def fit(
        self,
        scores: Any,
        labels: Any,
        base_scores: Any = None,
        *,
        sample_weight: Any = None,
        base_weight: Any = None,
        exposure: Any = None,
        clusters: Any = None,
        strata: Any = None,
    ) -> Self:
        """Calibrate: learn the base's joint distribution of score and class.

        Parameters
        ----------
        scores : array-like of shape (n_labels,) or (n_labels, n_classes), or ScoreCounts
            The labeled items' scores, or the raw items if ``source`` is set. With counts, such as
            a validation study's table, ``labels`` and the other columns have a row for each count.
        labels : array-like of shape (n_labels,)
        base_scores : array-like, iterator of chunks, ScoreCounts or Dask collection, optional
            The scores of the data set that the labeled items were chosen from. With them, any
            sample chosen by score is right. Without them, the sample stands for the base.
        sample_weight : array-like of shape (n_labels,), optional
            Inverse selection probability, of any scale. Needed if the sample was chosen on
            something other than the score.
        base_weight : array-like of shape (n_base,), optional
            The base items' exposure, such as views. Shares are then shares of exposure.
        exposure : array-like of shape (n_labels,), optional
            The labeled items' exposure. Needed with ``base_weight``, unless each labeled item's
            score is enough to find it in the base.
        clusters : array-like of shape (n_labels,), optional
            Ids of items that were sampled together or are not independent, such as threads.
        strata : array-like of shape (n_labels,), optional
            The sampling strata, which narrow intervals when there are no ``base_scores``.
        """
        sample = read_sample(
            *(self.source, self.pos_label, scores, labels),
            sample_weight=sample_weight,
            exposure=exposure,
            clusters=clusters,
            strata=strata,
        )
        calibrated = Calibrated(*sample, self._calibrator())
        stream = None
        if base_scores is not None:
            refuse_sliced_base(scores, base_scores, calibrated.n_labels)
            base = through_pipeline(self, scores, base_scores)
            calibrated = with_found_exposure(calibrated, base, base_weight)
            stream = open_stream(sample[0], base, base_weight, None, "base_scores", "base_weight")
        elif base_weight is not None:
            raise ValueError(
                "base_weight needs base_scores. For the labeled items' own exposure, use exposure=."
            )
        # Work on a copy, so that an error leaves this estimator as it was.
        fitted = copy.copy(self)._fit_calibrated(calibrated, stream)
        refuse_selection_by_exposure(calibrated)
        self.__dict__.update(vars(fitted))
        self.__dict__.pop("n_features_in_", None)
        shape: Any = getattr(scores, "shape", ())
        if len(shape) == 2:
            self.n_features_in_ = shape[1]
        return self

    def _fit_calibrated(self, calibrated: Calibrated, base: Stream | None) -> Self:
        calibrated.expects_base = base is not None
        if not calibrated.follows_labels:
            calibrated.calibrator  # noqa: B018  (a calibrator's bad options must fail in fit)
        features = self._features(calibrated)
        if base is not None:
            calibrated.read_base(base, features)
        self._learn(calibrated, features)
        self._state = calibrated
        self.classes_, self.source_ = calibrated.labels.classes, calibrated.reader.source
        return self

    @property
    def _calibrated(self) -> Calibrated:
        if "_state" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._state

    @property
    def base_prevalence_(self) -> Array:
        return self._calibrated.prevalence.copy()

    @property
    def joint_(self) -> JointDistribution:
        return self._calibrated.joint

    @property
    def calibrator_(self) -> BaseCalibrator:
        return self._calibrated.calibrator

    def _open(self, target: Any, sample_weight: Any = None, groups: Any = None) -> Stream:
        reader = self._calibrated.reader
        shape: Any = getattr(target, "shape", ())
        expected = getattr(self, "n_features_in_", None)
        if reader.source is not None and len(shape) == 2 and expected not in (None, shape[1]):
            raise ValueError(
                f"X has {shape[1]} features, but {type(self).__name__} is expecting {expected} "
                "features as input."
            )
        return open_stream(reader, target, sample_weight, groups, "target_scores", "sample_weight")

    def predict_prevalence(self, target_scores: Any, *, sample_weight: Any = None) -> Array:
        """Extrapolate: estimate the target's share of each class.

        Parameters
        ----------
        target_scores : array-like, iterator of chunks, ScoreCounts or Dask collection
        sample_weight : array-like of shape (n_items,), optional
            Exposure, such as views.

        Returns
        -------
        ndarray of shape (n_classes,)
        """
        return self._estimate(self._open(target_scores, sample_weight), False).prevalence[0]

    def _without_source(self) -> Self:
        """A copy that takes scores as ``Scale.read`` returns them, and is cheap to send."""
        bare, calibrated = copy.copy(self), copy.copy(self._calibrated)
        scale = replace(calibrated.scale, n_columns=calibrated.scale.n_channels)
        calibrated.reader, calibrated.scale = type(calibrated.reader)(scale), scale
        bare.source, bare.source_, bare._state = None, None, calibrated
        return bare

    def _open_read(self, scores: Array, weights: Array | None) -> Stream:
        return self._without_source()._open(scores, weights)

    def _collect(self, stream: Stream) -> tuple[Array, Array, Array]:
        """A target's scores and weights in memory: the grid's cells, or with more classes rows."""
        if self._calibrated.n_classes == 2:
            _, sizes, (counts,) = summarize(stream, self._calibrated.grid.count)
            scores, counts = self._calibrated.grid.compact(counts)
            return scores, counts.toarray()[0], sizes
        _, sizes, (blocks,) = summarize(stream, lambda part: list(part.blocks()))
        weights = [np.ones(len(b.scores)) if b.weights is None else b.weights for b in blocks]
        return np.concatenate([b.scores for b in blocks]), np.concatenate(weights), sizes

    def predict_joint(self, target_scores: Any, *, sample_weight: Any = None) -> JointDistribution:
        """The target's joint distribution: its own scores, split among the estimated shares."""
        scores, weights, _ = self._collect(self._open(target_scores, sample_weight))
        shares = self._estimate(self._open_read(scores, weights), False).prevalence[0]
        curve = match_shares(as_columns(self._calibrated.curve(scores)), shares, weights)
        return JointDistribution(scores, curve * normalize(weights)[:, None])

    def predict_proba(self, X: Any) -> Array:
        """Each item's class probabilities, whose column means are ``predict_prevalence(X)``.

        An item's result depends on the others in ``X``, because they set the shares.
        """
        stream = self._open(X)
        _, _, (blocks,) = summarize(stream, lambda part: list(part.blocks()))
        scores = np.concatenate([block.scores for block in blocks])
        counts = X.counts if isinstance(X, ScoreCounts) else None
        shares = self._estimate(self._open_read(scores, counts), False).prevalence[0]
        curve = as_columns(self._calibrated.curve(scores))
        return match_shares(curve, shares, None if counts is None else np.asarray(counts, float))

    def predict(self, X: Any) -> Array:
        """A class for each item, in the shares of ``predict_prevalence(X)`` up to rounding."""
        assigned = assign_classes(self.predict_proba(X))
        return self.classes_[assigned]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Minus the mean absolute error of the estimated shares, against the labels ``y``.

        On unshifted folds this favors a constant guess: to compare techniques, use
        :mod:`skquant.model_selection`.
        """
        check_same_index(X=X, y=y, sample_weight=sample_weight)
        target = self._estimate(self._open(X, sample_weight), False)
        y, sample_weight = compute_columns(y=y, sample_weight=sample_weight).values()
        hits = self._one_hot(y, round(target.sizes[0, 0]))
        weights = None if sample_weight is None else np.asarray(sample_weight)
        truth = np.average(hits, axis=0, weights=weights)
        return -float(np.abs(target.prevalence[0] - truth).mean())

    def _one_hot(self, y: Any, n_items: int) -> Array:
        hits = check_column(y, n_items, "y")[:, None] == self.classes_
        if not hits.any(axis=1).all():
            raise ValueError(f"y has classes that fit did not see. Use {self.classes_.tolist()}.")
        return hits

    def __sklearn_clone__(self) -> Self:
        refuse_blind_workers()
        return super().__sklearn_clone__()

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        # The score columns fix the number of classes, and a source promises only two.
        tags.classifier_tags = ClassifierTags(multi_class=self.source is None)
        return tags
