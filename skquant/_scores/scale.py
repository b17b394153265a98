"""The scale of a classifier's scores, learned from the labeled ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit, softmax

from skquant._scores.outliers import Fence, RowFence, usual_range
from skquant._typing import Array
from skquant._validation import check_finite, refuse_rows

_BITS_OF_ONE: dict[type, Any] = {
    np.float64: np.float64(1).view(np.uint64),
    np.float32: np.float32(1).view(np.uint32),
}
# Exported probabilities are often rounded to two decimals.
_ROW_SUM_TOLERANCE = 0.05
# Classifiers add as much to avoid a zero, and half precision rounds by half of it.
_ROUNDING = 1e-3
LOG_FLOOR = 1e-12


@dataclass(frozen=True)
class Scale:
    """Whether scores are probabilities or margins, and maps that do not depend on their unit.

    With two classes, :meth:`read` gives one score per item; with more, one row per item. The
    other methods take what :meth:`read` returns.
    """

    n_columns: int
    is_probability: bool
    low: float = 0.0
    high: float = 1.0
    center: float = 0.0
    spread: float = 1.0
    fence: Fence | RowFence | None = None

    @classmethod
    def learn(cls, scores: Array) -> "Scale":
        n_columns = 1 if scores.ndim == 1 else scores.shape[1]
        if _are_probabilities(scores):
            read = cls(n_columns, True).read(scores, "scores") if n_columns == 2 else scores
            fence = RowFence.around(scores) if n_columns > 2 else Fence.around(read, True)
            return cls(n_columns, True, fence=fence)
        margins = cls(n_columns, False).read(scores, "scores")
        fence = Fence.around(margins, False)
        margins = margins if fence is None else fence(margins)
        if n_columns > 2:
            return cls(n_columns, False, spread=margins.std(axis=1).mean() or 1.0, fence=fence)
        lower, center, upper = np.quantile(margins, [0.1, 0.5, 0.9])
        low, high = usual_range(margins)
        high = high if high > low else low + (abs(low) or 1.0)
        return cls(n_columns, False, low, high, center, (upper - lower or high - low) / 4, fence)

    @property
    def n_channels(self) -> int:
        """How many scores an item has once it is read."""
        return self.n_columns if self.n_columns > 2 else 1

    def read(self, scores: Array, name: str, start: int = 0, dtype: Any = np.float64) -> Array:
        """Validate a block of scores that begins at row ``start``."""
        n_columns = 1 if scores.ndim == 1 else scores.shape[1]
        either_form = self.is_probability and max(n_columns, self.n_columns) == 2
        if n_columns != self.n_columns and not either_form:
            raise ValueError(
                f"{name} has {n_columns} score column(s), but the labeled scores had "
                f"{self.n_columns}. Pass the same classifier's scores in the same form."
            )
        scores = scores.astype(dtype, copy=False)
        if not self.is_probability:
            check_finite(scores, name, start)
            return scores[:, 1] - scores[:, 0] if n_columns == 2 else scores
        remedy = "The labeled scores were probabilities: put all scores on that one scale."
        # As unsigned integers, negatives and NaN rank above 1, so one maximum checks all three.
        one = _BITS_OF_ONE[dtype]
        if scores.view(one.dtype).max() > one:
            check_finite(scores, name, start)
            outside = (scores < -_ROUNDING) | (scores > 1 + _ROUNDING)
            refuse_rows(outside, name, "value(s) outside [0, 1]", remedy, start)
            scores = np.abs(scores.clip(0, 1))
        if n_columns > 1:
            off = _misses_unit_sum(scores)
            refuse_rows(off, name, "row(s) that do not sum to 1", remedy, start)
        return scores[:, 1] if n_columns == 2 else scores

    def fenced(self, scores: Array) -> Array:
        """The scores, with outliers like the labeled ones brought next to the others."""
        return scores if self.fence is None else self.fence(scores)

    def unfenced(self, fenced: Array) -> Array:
        """The inverse of :meth:`fenced`, for two classes."""
        return self.fence.undo(fenced) if isinstance(self.fence, Fence) else fenced

    def is_outlying(self, scores: Array) -> Array:
        """Which two-class scores :meth:`fenced` moves."""
        if not isinstance(self.fence, Fence) or scores.ndim == 2:
            return np.zeros(len(scores), dtype=bool)
        return self.fence.is_beyond(scores)

    def linear(self, scores: Array) -> Array:
        """Probabilities as they are; margins with their labeled range moved to [0, 1]."""
        if self.is_probability:
            return self.fenced(scores)
        if scores.ndim == 2:
            return softmax(self.logits(scores), axis=1)
        return (self.fenced(scores) - self.low) / (self.high - self.low)

    def unit(self, scores: Array) -> Array:
        """:meth:`linear`, kept inside [0, 1]."""
        return self.fenced(scores) if self.is_probability else self.linear(scores).clip(0, 1)

    def logits(self, scores: Array) -> Array:
        """Finite log odds, or log probabilities for rows; margins in a standard unit."""
        scores = self.fenced(scores)
        if not self.is_probability:
            return (scores - self.center) / self.spread
        if scores.ndim == 2:
            return np.log(np.maximum(scores, LOG_FLOOR))
        return logit(scores.clip(LOG_FLOOR, 1 - LOG_FLOOR))

    def squash(self, scores: Array) -> Array:
        """An increasing map of two-class scores into [0, 1]."""
        return scores if self.is_probability else expit(2 * np.arcsinh(self.logits(scores)))

    def unsquash(self, odds: Array) -> Array:
        """The scores whose :meth:`squash` has these odds."""
        if self.is_probability:
            return odds / (1 + odds)
        return self.unfenced(self.center + self.spread * np.sinh(np.log(odds) / 2))

    def require_probabilities(self, user: str) -> None:
        if not self.is_probability:
            raise ValueError(
                f"{user} needs scores that are probabilities: in [0, 1], with rows that sum to 1. "
                "For margins or ratings, use a technique that calibrates, such as "
                "CalibratedCount() or MaximumLikelihood()."
            )


def _are_probabilities(scores: Array) -> bool:
    low, high = scores.min(), scores.max()
    # Margins in a tiny unit are no rounding error: clipping them would lose half.
    slack = min(_ROUNDING, (float(high) - float(low)) / 100 or _ROUNDING)
    if low < -slack or high > 1 + slack:
        return False
    return scores.ndim == 1 or not _misses_unit_sum(scores).any()


def _misses_unit_sum(rows: Array) -> Array:
    return np.abs(rows @ np.ones(rows.shape[1], rows.dtype) - 1) > _ROW_SUM_TOLERANCE


def as_columns(second: Array) -> Array:
    """Both classes' probabilities from the second one's; rows pass through."""
    return np.array([1 - second, second], dtype=float).T if second.ndim == 1 else second
