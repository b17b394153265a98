"""What the labels showed about the shift, as numbers and in plain words."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy.special import ndtri

from skquant.learned_shift._hypotheses import Drift
from skquant.learned_shift._model import MIN_GROUPS, MIN_LABELS, ShiftModel

_CONVINCING = 0.5


@dataclass(frozen=True)
class ShiftSummary:
    """What :class:`~skquant.LearnedShift` learned. Print it for plain words.

    Attributes
    ----------
    is_learned : bool
        Whether enough groups have labels.
    n_labeled_groups : int
    stable_curve, stable_densities : float
        The posterior chance that each assumption holds exactly. Each starts at 0.2.
    position, position_low, position_high : float
        How far shares follow the scores, with a 95% interval: 0 is a stable curve, and 1 is
        stable class densities. It is NaN if the two agree on the labeled groups.
    spread : float
        The standard deviation of groups' shares beyond what their scores explain, for a group
        like the base and, with more than two classes, for an average class.
    parts : dict of str to float
        The part of that variance that is due to each key, to time, and to single groups.
    time_order : float or None
        The posterior chance that neighboring periods are alike, which starts at 0.5. None if no
        key is a time, or under four periods have labels.
    """

    is_learned: bool
    n_labeled_groups: int
    stable_curve: float
    stable_densities: float
    position: float
    position_low: float
    position_high: float
    spread: float
    parts: dict[str, float] = field(default_factory=dict)
    time_order: float | None = None

    @classmethod
    def of(cls, model: ShiftModel) -> Self:
        chances, variances = model.posterior.chances, _variances(model)
        total, (position, low, high) = sum(variances.values()), _position(model)
        slope = model.baseline.whole.spread(np.zeros_like(model.baseline.share)).mean()
        return cls(
            model.is_learned,
            int(np.count_nonzero(model.n_labels)),
            *(float(chances[0]), float(chances[1]), position, low, high),
            float(slope * total**0.5),
            {name: variance / max(total, 1e-300) for name, variance in variances.items()},
            float(chances[3:].sum() / max(chances[2:].sum(), 1e-300)) if len(chances) > 3 else None,
        )

    def __str__(self) -> str:
        if not self.is_learned:
            return (
                f"Too few groups have labels to learn how the data moves: that takes {MIN_GROUPS} "
                f"groups with {MIN_LABELS} labels each, or more groups with fewer. For a group "
                "without labels, the interval spans both a stable calibration curve and stable "
                "class densities, and allows for some drift beyond them."
            )
        start = f"Learned from the labels of {self.n_labeled_groups:,} groups."
        return " ".join([start, self._verdict(), *self._details()])

    def _verdict(self) -> str:
        odds = (
            f"the chance is {self.stable_curve:.0%} for a stable calibration curve and "
            f"{self.stable_densities:.0%} for stable class densities"
        )
        if self.stable_curve > _CONVINCING:
            return f"A score seems to mean the same in every group: {odds}."
        if self.stable_densities > _CONVINCING:
            return f"Each class seems to get the same scores in every group: {odds}."
        if self.stable_curve + self.stable_densities < 0.1:
            return f"Neither usual assumption holds: {odds}."
        return f"The labels do not settle which assumption holds, if either: {odds}."

    def _details(self) -> list[str]:
        lines = [
            "The two assumptions are too close in these groups to place the data between them."
        ]
        if self.position_high - self.position_low < 4:
            lines = [
                "On a scale from 0 (stable curve) to 1 (stable densities), the data lies at "
                f"{self.position:.2f} [{self.position_low:.2f}, {self.position_high:.2f}]."
            ]
        if self.position_high < 0:
            lines.append("So the scores move more than the true shares do.")
        lines.append(
            f"Beyond what their scores explain, groups' shares differ by about "
            f"{100 * self.spread:.2g} percentage points (one standard deviation)."
        )
        if len(self.parts) > 1 and self.stable_curve + self.stable_densities < _CONVINCING:
            parts = ", ".join(f"{part:.0%} {name}" for name, part in self.parts.items())
            lines.append(f"That variation is due to: {parts}.")
        if self.time_order is not None and self.stable_curve + self.stable_densities < _CONVINCING:
            lines.append(
                "Neighboring periods are alike, and inform each other."
                if self.time_order > 0.75
                else "There is no clear sign that neighboring periods are alike."
            )
        return lines


def _variances(model: ShiftModel) -> dict[str, float]:
    variances: dict[str, float] = {}
    for weight, hypothesis, coefficients in model.posterior.components:
        if isinstance(hypothesis, Drift):
            own, growing, *shared = coefficients.sizes[1:] ** 2
            own += growing * (model.shifts.of_scores**2).mean()
            named = [("single groups", own)]
            for effect, variance in zip(hypothesis.effects, shared, strict=True):
                name = "time" if effect.key is None else model.index.names[effect.key]
                is_trend = effect.key is not None and effect.memory is not None
                named.append((f"{name} over time" if is_trend else name, variance))
            for name, variance in named:
                variances[name] = variances.get(name, 0.0) + float(weight * variance)
    return variances


def _position(model: ShiftModel) -> list[float]:
    """The learned response to the scores, as a part of the response under stable densities."""
    shifts = model.shifts
    direction = shifts.of_scores - shifts.of_scores.mean(axis=1, keepdims=True)
    direction *= model.labeled.spread(np.zeros_like(direction)).mean(axis=1, keepdims=True)
    full = np.vdot(direction, shifts.of_labels)
    if full < 1e-12:
        return [np.nan] * 3
    rows = []
    for weight, hypothesis, fitted in model.posterior.components:
        terms = hypothesis.terms(shifts)
        common = np.tensordot(direction, terms.common, axes=2)
        mean = np.vdot(direction, terms.mean) + common @ fitted.common_mean
        rows.append([weight, mean / full, np.linalg.norm(common @ fitted.common_root) / full])
    weights, means, deviations = np.array(rows).T
    levels = means[:, None] + deviations[:, None] * ndtri((np.arange(200) + 0.5) / 200)
    ends = (levels.ravel(), [0.025, 0.975])
    bounds = np.quantile(*ends, weights=weights.repeat(200), method="inverted_cdf")
    return [float(weights @ means / weights.sum()), *bounds.tolist()]
