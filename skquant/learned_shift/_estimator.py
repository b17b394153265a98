"""The ``LearnedShift`` technique."""

import copy
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from skquant._callers import refuse_sliced_base, through_pipeline
from skquant._exposure import refuse_selection_by_exposure, with_found_exposure
from skquant._fitting import label_counts
from skquant._groups import key_array, name_keys
from skquant._scores.parts import Part, Statistic, encode_groups
from skquant._scores.stream import Stream, compute_columns, open_stream
from skquant._target import Target
from skquant._typing import Array, Seed
from skquant._validation import check_integer, check_rng, check_same_index
from skquant.base import BaseQuantifier
from skquant.intervals._bounds import Replicates, Request
from skquant.learned_shift._envelope import stretch_toward
from skquant.learned_shift._keys import KeyIndex, check_groups, check_key_order
from skquant.learned_shift._model import ShiftModel
from skquant.learned_shift._next import LabelingPlan, check_positions, plan_labels
from skquant.learned_shift._profiles import ProfileReader
from skquant.learned_shift._replay import in_memory, replay, without_groups
from skquant.learned_shift._summary import ShiftSummary
from skquant.learned_shift._targets import (
    draw_groups,
    draw_total,
    estimate_groups,
    estimate_with_envelope,
)
from skquant.learned_shift._worth import evenness


class LearnedShift(BaseQuantifier):
    """Learn from labeled groups how the data moves, rather than assume it.

    A group's log odds are the pooled calibration curve's plus an offset. Under a stable curve the
    offset is zero, and under stable class densities the group's scores fix it. The labels decide
    between these and a third account, in which the offset follows the scores to a learned degree
    and has effects of the keys, of time and of the group itself.

    Use it through :func:`~skquant.estimate_by_group`, where a group's own labels sharpen its
    estimate. ``predict_prevalence`` and ``predict_interval`` treat their target as a new group.

    Parameters
    ----------
    calibration : str or calibrator, default="auto"
        The pooled curve, as in :class:`CalibratedCount`.
    time : "auto", str, int or None, default="auto"
        The name or position of the key that holds time, or None for no time order. "auto" takes
        dates, text such as "2024-05", "2024-W07", "2024Q1" or "week7", and numbers in a column
        with a name such as "week". The labels decide whether neighboring periods are alike.
    source, pos_label
        As in :class:`CalibratedCount`.

    Attributes
    ----------
    is_learned_ : bool
        False if too few groups have labels. A group with under 20 labels of its own then gets an
        interval that spans both assumptions.
    shift_ : ShiftSummary
        The numbers behind :meth:`explain`.

    Examples
    --------
    >>> import numpy as np
    >>> import skquant as sq
    >>> rng = np.random.default_rng(0)
    >>> sites, scores = np.arange(4).repeat(2000), rng.random(8000)
    >>> truth = rng.random(8000) < scores ** np.array([0.25, 1, 4, 9])[sites]
    >>> at = rng.choice(8000, 1200, replace=False)
    >>> q = LearnedShift().fit(
    ...     scores[at], truth[at], scores, sample_groups=sites[at], base_groups=sites
    ... )
    >>> sq.estimate_by_group(q, scores, sites, n_resamples=0).prevalence[:, 1].round(1)
    array([0.8, 0.5, 0.2, 0.1])
    """

    assumption = "a shift learned from the labeled groups"

    __metadata_request__fit: ClassVar = {"sample_groups": True, "base_groups": True}

    def __init__(
        self,
        calibration: Any = "auto",
        *,
        time: Any = "auto",
        source: Any = None,
        pos_label: Any = None,
    ):
        self.calibration = calibration
        self.time = time
        self.source = source
        self.pos_label = pos_label

    def fit(
        self,
        scores: Any,
        labels: Any,
        base_scores: Any = None,
        *,
        sample_groups: Any = None,
        base_groups: Any = None,
        sample_weight: Any = None,
        base_weight: Any = None,
        exposure: Any = None,
        clusters: Any = None,
        strata: Any = None,
    ) -> Self:
        """Calibrate, and learn how the labeled groups differ.

        Parameters
        ----------
        scores, labels, base_scores, sample_weight, base_weight, exposure, clusters, strata
            As in :meth:`BaseQuantifier.fit`.
        sample_groups : array-like of shape (n_labels,), data frame, or dict or tuple of columns
            One or several keys for each labeled item. Without them all items are one group.
        base_groups : the same for the base's items
            For chunks, an iterator of the same. The base holds the labeled items too.
        """
        check_groups(base_scores, sample_groups, base_groups)
        design = compute_columns(
            scores=scores,
            labels=labels,
            sample_groups=sample_groups,
            sample_weight=sample_weight,
            exposure=exposure,
            clusters=clusters,
            strata=strata,
        )
        scores, labels, sample_groups = map(design.pop, ("scores", "labels", "sample_groups"))
        check_same_index(scores=scores, labels=labels, sample_groups=sample_groups)
        check_same_index(base_scores=base_scores, base_groups=base_groups)
        # Work on a copy, so that an error leaves this estimator as it was.
        fitted = BaseQuantifier.fit(
            *(copy.copy(self), scores, labels),
            base_weight=base_weight if base_scores is None else None,
            **design,
        )
        calibrated, base = fitted._calibrated, None
        if base_scores is not None:
            refuse_sliced_base(scores, base_scores, calibrated.n_labels)
            items = through_pipeline(self, scores, base_scores)
            fitted._state = with_found_exposure(calibrated, items, base_weight)
            names = "base_scores", "base_weight"
            base = open_stream(calibrated.reader, items, base_weight, base_groups, *names)
        fitted._learn_shift(base, sample_groups, label_counts(scores, labels))
        self.__dict__ = fitted.__dict__
        return self

    def _learn_shift(self, base: Stream | None, sample_groups: Any, counts: Array | None) -> None:
        calibrated, keys, names = self._calibrated, None, []
        groups = np.zeros(calibrated.n_labels, dtype=np.intp)
        if sample_groups is not None:
            n_rows = calibrated.n_labels if counts is None else len(counts)
            keys, groups = encode_groups(sample_groups, n_rows, "sample_groups")
            groups = groups if counts is None else groups.repeat(counts)
            names = name_keys(sample_groups, len(keys[0]) if isinstance(keys[0], tuple) else 1)
        if base is None:
            rows = calibrated.scores, None, calibrated.given_weights + 1e-100
            base = in_memory(calibrated, *rows, keys, groups, "scores")
            (sizes,) = base.total(Part.sizes).values
        else:
            base, sizes = replay(base, calibrated)
            self._fit_calibrated(calibrated, base.keep(without_groups))
            calibrated.base = calibrated.base and replace(calibrated.base, sizes=sizes.sum(axis=0))
            refuse_selection_by_exposure(calibrated)
        reader = ProfileReader.of(calibrated)
        profiles = replace(reader.read(base, True), sizes=sizes)
        index = KeyIndex.of(profiles.keys, names, self.time)
        groups = groups if keys is None else index.positions(keys)[groups]
        self._model = ShiftModel(calibrated, reader, profiles, index, groups)
        self.is_learned_, self.shift_ = self._model.is_learned, ShiftSummary.of(self._model)
        self._evenness = (
            1.0 if calibrated.base is None else evenness(calibrated, groups, sizes[:, 1])
        )
        # Weights declare the design, but say nothing of a group that had no chance of a label.
        is_declared = calibrated.design.selection is not None and np.unique(groups).size == len(
            sizes
        )
        is_pooled = (
            calibrated.base is None or len(sizes) == 1 or (is_declared and self._evenness == 1)
        )
        self._base_groups = None if is_pooled else profiles

    @property
    def base_prevalence_(self) -> Array:
        pooled = super().base_prevalence_
        if self._base_groups is None or self._evenness == 1:
            return pooled
        shares = self._model.estimate(self._base_groups)[0]
        added = np.average(shares, axis=0, weights=self._base_groups.sizes[:, 1])
        return added + self._evenness * (pooled - added)

    def _base_replicates(
        self, target: Target, request: Request, entropy: int, n_jobs: int | None
    ) -> tuple[Replicates, str]:
        """The sum of the groups, which holds however the labels were spread over them.

        It is stretched over the pooled labels' interval, as far as they could be a random sample.
        """
        if self._base_groups is None or (request.method != "auto" and self._evenness > 0):
            return super()._base_replicates(target, request, entropy, n_jobs)
        if request.method != "auto":
            _refuse_method(request.method)
        groups = estimate_groups(self._model, self._base_groups)
        added = draw_total(self._model, groups, request, entropy, n_jobs)
        if self._evenness == 0:
            return added, self.assumption
        pooled, design = super()._base_replicates(target, request, entropy, n_jobs)
        by_scope = {
            scope: stretch_toward(own, pooled.by_scope[scope], self._evenness)
            for scope, own in added.by_scope.items()
        }
        assumption = design if self._evenness == 1 else self.assumption
        return Replicates(by_scope, pooled.label_share), assumption

    def _open(self, target: Any, sample_weight: Any = None, groups: Any = None) -> Stream:
        stream = super()._open(target, sample_weight, groups)
        check_key_order(self._model.index.names, groups, "groups")
        return stream

    def _estimate(self, stream: Stream, for_interval: bool, *statistics: Statistic) -> Target:
        if for_interval and not self.is_learned_:
            return estimate_with_envelope(self._model, self._calibrated, stream)
        return estimate_groups(self._model, self._model.reader.read(stream, for_interval))

    def _widening_statistics(self) -> list[Statistic]:
        return []  # the profiles have them

    def _extrapolation(self, target: Target, noise: Any) -> Any:
        raise TypeError("LearnedShift draws from its posterior, and has no bootstrap.")

    def _replicates(
        self, target: Target, request: Request, entropy: int, n_jobs: int | None
    ) -> Replicates:
        return draw_groups(self._model, self.shift_, target, request, entropy, n_jobs)

    def _classic_replicates(
        self, target: Target, points: Any, weights: Any, request: Request, *running: Any
    ) -> Replicates:
        if points is not None:
            _refuse_method(request.method)
        return super()._classic_replicates(target, points, weights, request, *running)

    def explain(self) -> str:
        """What the labels showed, in plain words."""
        self._calibrated  # noqa: B018  (raises if not fitted)
        return str(self.shift_)

    def select_next(
        self, scores: Any, groups: Any, n: int, *, labeled: Any, random_state: Seed = None
    ) -> LabelingPlan:
        """Choose ``n`` more items to label, where they cut the groups' squared errors most.

        Parameters
        ----------
        scores : array-like of shape (n_items,) or (n_items, n_classes)
            All items of the groups that matter, in memory. They may include new groups.
        groups : as in :func:`~skquant.estimate_by_group`
        n : int
        labeled : array-like of int
            The positions in ``scores`` of the items that have labels, chosen by nothing but group
            and score. They are not picked again.
        random_state : int, Generator or RandomState, optional
        """
        n, calibrated = check_integer(n, "n", 1), self._calibrated
        check_same_index(scores=scores, groups=groups)
        check_key_order(self._model.index.names, groups, "groups")
        scores = calibrated.reader.in_class_order(calibrated.reader.scores(scores, "scores"))
        scores = calibrated.scale.read(scores, "scores")
        keys, codes = encode_groups(groups, len(scores))
        labeled = check_positions(labeled, len(scores))
        stream = in_memory(calibrated, scores, None, None, keys, codes, "scores")
        doubts = self._model.estimate(self._model.reader.read(stream))[1:]
        rng = check_rng(random_state)
        return plan_labels(scores, key_array(keys), codes, labeled, n, *doubts, rng)


def _refuse_method(method: str) -> None:
    raise ValueError(
        f"method={method!r} ignores how groups differ, so LearnedShift does not offer it. "
        "Use method='auto'."
    )
