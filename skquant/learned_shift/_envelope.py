"""Both assumptions' intervals, which stand in for what too few groups cannot teach."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skquant._calibrated import Calibrated
from skquant._scores.stream import Stream
from skquant._target import Target
from skquant._typing import Array
from skquant.base import BaseQuantifier
from skquant.exceptions import NotIdentifiableError
from skquant.intervals._bounds import Request, share_bounds
from skquant.techniques import CalibratedCount, MaximumLikelihood


@dataclass(frozen=True)
class Envelope:
    """Each assumption's estimates. Stable densities are missing if they determine nothing."""

    estimates: list[tuple[BaseQuantifier, Target]]
    is_exempt: Array

    @classmethod
    def of(cls, calibrated: Calibrated, stream: Stream, sizes: Array, is_exempt: Array) -> Self:
        estimates: list[tuple[BaseQuantifier, Target]] = []
        for technique in (CalibratedCount(), MaximumLikelihood()):
            technique._state, technique.classes_ = calibrated, calibrated.labels.classes
            try:
                technique._learn(calibrated, None)
                target = technique._estimate(stream, True)
            except NotIdentifiableError:
                continue
            estimates.append((technique, replace(target, sizes=sizes)))
        return cls(estimates, is_exempt)

    def bounds(
        self, prevalence: Array, request: Request, entropy: int, n_jobs: int | None
    ) -> list[Array]:
        """Shares that the intervals must reach, except in the exempt groups."""
        ends = [np.zeros(1), np.ones(1)] if len(self.estimates) < 2 else []
        for technique, target in self.estimates:
            drawn = technique._replicates(target, request, entropy, n_jobs)
            ends += share_bounds(drawn, target.prevalence, target.effective_sizes, request)
        return [np.where(self.is_exempt[:, None], prevalence, end) for end in ends]
