"""The ``LearnedShift`` technique."""

import copy
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from joblib import delayed

from skquant._callers import refuse_sliced_base, through_pipeline
from skquant._groups import _key_array, _key_names
from skquant._scores.parts import Part, encode_groups
from skquant._scores.stream import Stream, open_stream
from skquant._target import Target
from skquant._typing import Seed
from skquant._validation import check_integer, check_rng, check_same_index
from skquant.base import BaseQuantifier
from skquant.intervals._bootstrap import _group_seeds, run_calls
from skquant.intervals._bounds import Replicates, Request
from skquant.learned_shift._envelope import Envelope
from skquant.learned_shift._keys import KeyIndex
from skquant.learned_shift._model import ShiftModel
from skquant.learned_shift._next import LabelingPlan, check_positions, plan_labels
from skquant.learned_shift._profiles import ProfileReader, Profiles
from skquant.learned_shift._replay import in_memory, replay, without_groups
from skquant.learned_shift._summary import ShiftSummary


@dataclass(frozen=True)
class _Summary:
    profiles: Profiles
    envelope: Envelope | None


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
            For chunks, an iterator of the same. Every labeled group must be in the base.
        """
        _check_groups(base_scores, sample_groups, base_groups)
        check_same_index(scores=scores, labels=labels, sample_groups=sample_groups)
        # Work on a copy, so that an error leaves this estimator as it was.
        fitted = BaseQuantifier.fit(
            *(copy.copy(self), scores, labels),
            sample_weight=sample_weight,
            base_weight=base_weight if base_scores is None else None,
            exposure=exposure,
            clusters=clusters,
            strata=strata,
        )
        calibrated, base = fitted._calibrated, None
        if base_scores is not None:
            refuse_sliced_base(scores, base_scores, calibrated.n_labels)
            items = through_pipeline(self, calibrated.reader, scores, base_scores)
            names = "base_scores", "base_weight"
            base = open_stream(calibrated.reader, items, base_weight, base_groups, *names)
        fitted._learn_shift(base, sample_groups)
        self.__dict__ = fitted.__dict__
        return self

    def _learn_shift(self, base: Stream | None, sample_groups: Any) -> None:
        calibrated, keys, names = self._calibrated, None, []
        groups = np.zeros(calibrated.n_labels, dtype=np.intp)
        if sample_groups is not None:
            keys, groups = encode_groups(sample_groups, calibrated.n_labels, "sample_groups")
            names = _key_names(sample_groups, len(keys[0]) if isinstance(keys[0], tuple) else 1)
        if base is None:
            rows = calibrated.scores, None, calibrated.given_weights + 1e-100
            base = in_memory(calibrated, *rows, keys, groups, "scores")
            (sizes,) = base.total(Part.sizes).values
        else:
            base, sizes = replay(base, calibrated)
            self._fit_calibrated(calibrated, base.keep(without_groups))
            calibrated.base = calibrated.base and replace(calibrated.base, sizes=sizes.sum(axis=0))
        reader = ProfileReader.of(calibrated)
        profiles = replace(reader.read(base), sizes=sizes)
        index = KeyIndex.of(profiles.keys, names, self.time)
        groups = groups if keys is None else index.positions(keys)[groups]
        self._model = ShiftModel(calibrated, reader, profiles, index, groups)
        self.is_learned_, self.shift_ = self._model.is_learned, ShiftSummary.of(self._model)

    def _estimate(self, stream: Stream, for_interval: bool) -> Target:
        model, envelope = self._model, None
        if for_interval and not self.is_learned_:
            stream, sizes = replay(stream, self._calibrated)
            profiles = replace(model.reader.read(stream), sizes=sizes)
            is_exempt = model.speak_for_themselves(profiles)
            envelope = Envelope.of(self._calibrated, stream, sizes, is_exempt)
        else:
            profiles = model.reader.read(stream)
        shares = model.estimate(profiles)[0]
        return Target(profiles.keys, profiles.sizes, shares, _Summary(profiles, envelope))

    def _extrapolation(self, target: Target, noise: Any) -> Any:
        raise TypeError("LearnedShift draws from its posterior, and has no bootstrap.")

    def _replicates(
        self, target: Target, request: Request, entropy: int, n_jobs: int | None
    ) -> Replicates:
        profiles, envelope = target.summary.profiles, target.summary.envelope
        seeds: Any = np.array(_group_seeds(target))  # type: ignore[arg-type]
        settings = request.scopes, request.n_resamples, entropy
        calls = [
            delayed(self._model.draw)(profiles.take(chunk), *settings, seeds[chunk])
            for chunk in self._model.chunks(profiles, request.n_resamples)
        ]
        shares = np.concatenate(run_calls(calls, n_jobs, len(calls) == 1, "threads"), axis=1)
        variances = np.array([each.var(axis=2).sum(axis=1) for each in shares], dtype=float)
        by_scope = dict(zip(request.scopes, shares[1:], strict=True))
        return Replicates(
            envelope.widen(by_scope, request, entropy, n_jobs) if envelope else by_scope,
            np.minimum(variances[0] / np.maximum(variances[1:].max(axis=0), 1e-300), 1),
        )

    def _classic_replicates(
        self, target: Target, points: Any, weights: Any, request: Request, *running: Any
    ) -> Replicates:
        if points is not None:
            raise ValueError(
                f"method={request.method!r} ignores how groups differ, so LearnedShift does not "
                "offer it. Use method='auto'."
            )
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
        scores = calibrated.reader.in_class_order(calibrated.reader.scores(scores, "scores"))
        scores = calibrated.scale.read(scores, "scores")
        keys, codes = encode_groups(groups, len(scores))
        labeled = check_positions(labeled, len(scores))
        stream = in_memory(calibrated, scores, None, None, keys, codes, "scores")
        doubts = self._model.estimate(self._model.reader.read(stream))[1:]
        rng = check_rng(random_state)
        return plan_labels(scores, _key_array(keys), codes, labeled, n, *doubts, rng)


def _check_groups(base_scores: Any, sample_groups: Any, base_groups: Any) -> None:
    if base_groups is not None and (base_scores is None or sample_groups is None):
        raise ValueError("base_groups needs base_scores and sample_groups. Pass all three.")
    if base_groups is None and base_scores is not None and sample_groups is not None:
        raise ValueError(
            "sample_groups with base_scores needs base_groups too, since the shift is learned "
            "from each group's scores. Pass the group of every base item."
        )
