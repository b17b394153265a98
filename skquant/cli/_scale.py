"""What kind of scores a file holds, and which of them lie far from the rest."""

import numpy as np

# Probabilities that were rounded, or computed in low precision, stray this far outside [0, 1].
ROUNDING = 1e-3
# Exported probabilities are often rounded to two decimals.
ROW_SUM_TOLERANCE = 0.05


def are_probabilities(scores: np.ndarray) -> bool:
    low, high = scores.min(), scores.max()
    # Margins in a band as narrow as the rounding itself are not probabilities.
    rounding = min(ROUNDING, (high - low) / 10)
    sums_to_one = scores.ndim == 1 or np.abs(scores.sum(axis=1) - 1).max() <= ROW_SUM_TOLERANCE
    return bool(low >= -rounding and high <= 1 + rounding and sums_to_one)


def are_usual(scores: np.ndarray) -> np.ndarray:
    """Which items have no outlying or sentinel score, such as -9999."""
    if are_probabilities(scores):
        return np.ones(len(scores), dtype=bool)
    # A sentinel may be common, but it is one value among the distinct ones.
    low, high = _usual_range(np.unique(scores))
    is_inside = (low <= scores) & (scores <= high)
    return is_inside if scores.ndim == 1 else np.asarray(is_inside.all(axis=1))


def _usual_range(values: np.ndarray) -> tuple[float, float]:
    """The ends of sorted ``values``, short of any gap that is wider than all that lies within."""
    n_values = len(values)
    # More than a few values beyond a gap are a second cluster, as a good classifier makes.
    n_doubtful = min(max(3, n_values // 100), n_values // 3)
    if n_doubtful < 1:
        return values[0], values[-1]
    n_sure = n_values - n_doubtful
    first = int((values[n_sure - 1 :] - values[: n_doubtful + 1]).argmin())
    last = first + n_sure - 1
    while True:
        below = values[first] - values[first - 1] if first else np.inf
        above = values[last + 1] - values[last] if last + 1 < n_values else np.inf
        if min(below, above) > (values[last] - values[first]) * (1 + 1e-9):
            return values[first], values[last]
        first, last = (first - 1, last) if below < above else (first, last + 1)
