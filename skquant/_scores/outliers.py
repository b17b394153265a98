"""Outlying scores, such as an API's -9999, and fences that bring them next to the others."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import logit

from skquant._typing import Array

# An outlier lies this many times as far from the middle as any nearer value, and is one of at most
# this share of the distinct values. More would be a good classifier's second mode, unless they
# are as far out as only a sentinel plus a log probability is.
_STRAYS, _SENTINELS = (5.0, 0.01), (50.0, 0.25)
_CONFIDENT = 0.02  # a band of probabilities this near 0 or 1 is one class, not a narrow scale
_MOST_CODES = 3  # such as 97, 98 and 99, which may be outlying among however few values
_MARGIN = 0.125  # of the others' range, before and among the outliers: about one bin of ten
_MOST_VALUES = 2**16  # sorting more would cost the sampler several passes over its base
NARROW_BAND = 2.0  # in log odds


@dataclass(frozen=True)
class Fence:
    """A map that leaves most scores alone, and sets the outliers just beyond them, in order."""

    low: float
    high: float
    knots: Array
    images: Array

    @classmethod
    def around(cls, scores: Array, is_probability: bool) -> Self | None:
        """None if there are no outliers."""
        values = _distinct(scores)
        is_far = _far_probabilities(values) if is_probability else _far_margins(values, scores)
        if not is_far.any():
            return None
        low, high = values[~is_far][[0, -1]]
        margin = _MARGIN * (high - low)
        below, above = values[values < low], values[values > high]
        low, high = low - margin, high + margin
        images = (
            np.linspace(low, low - margin, len(below) + 1)[::-1],
            np.linspace(high, high + margin, len(above) + 1),
        )
        knots = np.concatenate([below, [low, high], above])
        ends = low if len(below) else -np.inf, high if len(above) else np.inf
        return cls(*ends, knots, np.concatenate(images))

    def is_beyond(self, scores: Array) -> Array:
        return (scores < self.low) | (scores > self.high)

    def __call__(self, scores: Array) -> Array:
        return self._map(scores, self.knots, self.images)

    def undo(self, fenced: Array) -> Array:
        return self._map(fenced, self.images, self.knots)

    def _map(self, values: Array, knots: Array, images: Array) -> Array:
        is_far, mapped = self.is_beyond(values), values.copy()
        mapped[is_far] = np.interp(values[is_far], knots, images)
        return mapped


@dataclass(frozen=True)
class RowFence:
    """A ball just around the rows of probabilities that lie in a narrow band."""

    center: Array
    radius: float

    @classmethod
    def around(cls, rows: Array) -> Self | None:
        """None unless nearly all rows are within a factor of e of one row, and the others far."""
        rows = rows[:: 1 + rows.size // _MOST_VALUES]
        center = np.median(rows, axis=0)
        if abs(center.sum() - 1) > 0.1:
            return None
        distances = np.abs(rows - center).max(axis=1)
        values = _distinct(distances)
        is_far = _is_far(values)
        if not is_far.any():
            return None
        radius = (1 + 4 * _MARGIN) * values[~is_far][-1]
        ratios = rows[distances <= radius] / np.maximum(center, 1e-300)
        is_narrow = 1 / np.e < ratios.min() <= ratios.max() < np.e
        return cls(center / center.sum(), float(radius)) if is_narrow else None

    def __call__(self, rows: Array) -> Array:
        center = self.center.astype(rows.dtype)
        distances = np.abs(rows - center).max(axis=1, keepdims=True)
        return center + (rows - center) * (self.radius / np.maximum(distances, self.radius))


def usual_range(scores: Array) -> tuple[float, float]:
    """The scores' range, without the far part of a heavy tail. A normal sample keeps all of it."""
    values = _distinct(scores)
    lower, upper = values[[len(values) // 10, -1 - len(values) // 10]]
    reach = 1.5 * (upper - lower) or np.inf  # five standard deviations from a normal's mean
    return max(scores.min(), lower - reach), min(scores.max(), upper + reach)


def _distinct(values: Array) -> Array:
    """A sentinel counts once however often it occurs, and whatever tiny amount is added to it."""
    some = values[:: 1 + values.size // _MOST_VALUES].ravel()
    some = np.append(some, [values.min(), values.max()]).clip(-1e38, 1e38)
    return np.unique(some.astype(np.float32)).astype(float)


def _median(ordered: Array) -> float:
    return (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2


def _far_probabilities(values: Array) -> Array:
    """Probabilities are bounded, so they can be outlying only beside a narrow band."""
    is_far = _is_far(np.abs(values - _median(values)), n_codes=2)  # 0 and 1
    low, high = values[~is_far][[0, -1]]
    is_inner = low > _CONFIDENT and high < 1 - _CONFIDENT
    return is_far & (is_inner and logit(high) - logit(low) < NARROW_BAND)


def _far_margins(values: Array, scores: Array) -> Array:
    is_code = (values < 0) | (values > 1)
    if 0 < is_code.sum() <= _MOST_CODES < len(values) / 4 and not any(values[is_code] % 1):
        return is_code  # probabilities, with codes such as -1
    distances = np.abs(values - _median(values))
    is_far = _is_far(distances) | _is_far(distances, *_SENTINELS)
    if is_far.any() or len(values) > 2 * _MOST_CODES:
        return is_far
    # Among two verdicts and two codes, only the items' numbers tell which are which.
    return _is_far(np.abs(values - np.median(scores)))


def _is_far(
    distances: Array, gap: float = _STRAYS[0], most: float = _STRAYS[1], n_codes: int = _MOST_CODES
) -> Array:
    """Which of some distinct values, at these distances from their middle, lie beyond a gap."""
    n_near = max(len(distances) - max(int(most * len(distances)), n_codes), 2)
    outer = np.sort(distances)[n_near - 1 :]
    (gaps,) = (outer[1:] > gap * outer[:-1]).nonzero()
    return distances > (outer[gaps[0]] if len(gaps) else np.inf)
