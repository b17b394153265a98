"""The ``LearnedShift`` technique."""

import copy
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from skquant._callers import refuse_sliced_base, through_pipeline
from skquant._groups import _key_names
from skquant._scores.parts import Part, encode_groups
from skquant._scores.stream import Stream, open_stream
from skquant._validation import check_same_index
from skquant.base import BaseQuantifier, Target
from skquant.intervals._bounds import Replicates, Request
from skquant.learned_shift._base_groups import replay
from skquant.learned_shift._keys import KeyIndex
from skquant.learned_shift._model import ShiftModel
from skquant.learned_shift._profiles import ProfileReader
from skquant.learned_shift._summary import ShiftSummary


class LearnedShift(BaseQuantifier):
    """Learn from labeled groups how the data moves, rather than assume it."""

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
        """Calibrate, and learn how the labeled groups differ."""
        _check_groups(base_scores, sample_groups, base_groups)
        check_same_index(scores=scores, labels=labels, sample_groups=sample_groups)
        # Work on a copy, so that an error leaves this estimator as it was.
        fitted = BaseQuantifier.fit(
            copy.copy(self),
            *(scores, labels),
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
        vars(self).pop("n_features_in_", None)
        vars(self).update(vars(fitted))
        return self

    def _learn_shift(self, base: Stream | None, sample_groups: Any) -> None:
        calibrated, keys, names = self._calibrated, None, []
        codes = np.zeros(calibrated.n_labels, dtype=np.intp)
        if sample_groups is not None:
            keys, codes = encode_groups(sample_groups, calibrated.n_labels, "sample_groups")
            names = _key_names(sample_groups, len(keys[0]) if isinstance(keys[0], tuple) else 1)
        if base is None:
            scale = replace(calibrated.scale, n_columns=max(calibrated.scores.shape[1:], default=1))
            part = Part(calibrated.scores, scale, exposure=calibrated.given_weights + 1e-100)
            part.keys, part.groups = keys, None if keys is None else codes
            grouped, sizes = Stream([part], "scores"), part.sizes()
        else:
            grouped, whole, sizes = replay(base, calibrated)
            self._fit_calibrated(calibrated, whole)
            calibrated.base = replace(calibrated.base, sizes=sizes.sum(axis=0))
        reader = ProfileReader.of(calibrated)
        profiles = replace(reader.read(grouped), sizes=sizes)
        index = KeyIndex.of(profiles.keys, names, self.time)
        if keys is not None:
            positions = index.locate(keys, "sample_groups").group
            if positions.min() < 0:
                raise ValueError(
                    f"sample_groups has the key {keys[positions.argmin()]!r}, which base_groups "
                    "lacks. The base must hold the scores of every group with labels."
                )
            codes = positions[codes]
        self._model = ShiftModel(calibrated, reader, profiles, index, codes)
        self.shift_ = ShiftSummary.of(self._model)
        self.is_learned_ = self.shift_.is_learned

    def _estimate(self, stream: Stream, for_interval: bool) -> Target:
        profiles = self._model.reader.read(stream)
        return Target(profiles.keys, profiles.sizes, self._model.estimate(profiles)[0], profiles)

    def _extrapolation(self, target: Target, noise: Any) -> Any:
        raise NotImplementedError

    def _replicates(
        self, target: Target, request: Request, entropy: int, n_jobs: int | None
    ) -> Replicates:
        shares = self._model.draw(target.summary, request.scopes, request.n_resamples, entropy)
        return Replicates(dict(zip(request.scopes, shares[1:], strict=True)))

    def explain(self) -> str:
        """What the labels showed, in plain words."""
        return str(self.shift_)


def _check_groups(base_scores: Any, sample_groups: Any, base_groups: Any) -> None:
    if base_groups is not None and (base_scores is None or sample_groups is None):
        raise ValueError("base_groups needs base_scores and sample_groups. Pass all three.")
    if base_groups is None and base_scores is not None and sample_groups is not None:
        raise ValueError(
            "sample_groups with base_scores needs base_groups too, since the shift is learned "
            "from each group's scores. Pass the group of every base item."
        )
