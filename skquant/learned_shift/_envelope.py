"""Both assumptions' intervals, which stand in for what too few groups cannot teach."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from skquant._calibrated import Calibrated
from skquant._scores.stream import Stream
from skquant._target import Target
from skquant._typing import Array
from skquant.base import BaseQuantifier
from skquant.exceptions import NotIdentifiableError
from skquant.intervals._bounds import Replicates, Request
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
                target = technique._estimate_for_interval(stream)
            except NotIdentifiableError:
                continue
            estimates.append((technique, replace(target, sizes=sizes)))
        return cls(estimates, is_exempt)

    def widen(
        self, drawn: Replicates, request: Request, entropy: int, n_jobs: int | None
    ) -> Replicates:
        """Stretch draws (groups, classes, draws) over both assumptions', except in exempt groups.

        Working on draws rather than bounds lets differences and totals of groups widen too.
        """
        fixed = [q._replicates(target, request, entropy, n_jobs) for q, target in self.estimates]
        centers = [target.prevalence[..., None] for _, target in self.estimates]
        limits = centers if len(fixed) == 2 else [np.zeros(1), np.ones(1)]
        by_scope = {
            scope: np.where(
                self.is_exempt[:, None, None],
                own,
                _stretch(own, limits + [each.by_scope[scope] for each in fixed]),
            )
            for scope, own in drawn.by_scope.items()
        }
        misfit = np.maximum(drawn.misfit, fixed[-1].misfit * ~self.is_exempt)
        return replace(drawn, by_scope=by_scope, unbounded=None, misfit=misfit)


def stretch_toward(draws: Array, others: Array, degree: float) -> Array:
    """Stretch ``draws`` over ``others``, or a part of the way."""
    return draws + degree * (_stretch(draws, [others]) - draws)


def _stretch(draws: Array, others: list[Array]) -> Array:
    """Move each draw out to the farthest quantile of the same rank among ``others``."""
    order = draws.argsort(axis=2, kind="stable")
    if draws.shape[1] == 2:
        order[:, 0] = order[:, 1, ::-1]  # so that ties keep the two shares' sum at 1
    quantiles = np.broadcast_arrays(*(np.sort(each, axis=-1) for each in (draws, *others)))
    is_low = np.arange(draws.shape[2]) < draws.shape[2] / 2
    farthest = np.where(is_low, reduce(np.minimum, quantiles), reduce(np.maximum, quantiles))
    stretched = np.empty_like(draws)
    np.put_along_axis(stretched, order, farthest.clip(0, 1), axis=2)
    return stretched
