"""What kind of scores a file holds, and which of them lie far from the rest."""

import numpy as np

# Probabilities that were rounded, or computed in low precision, stray this far outside [0, 1].
ROUNDING = 1e-3
# Exported probabilities are often rounded to two decimals.
ROW_SUM_TOLERANCE = 0.05
# So few values may be the first steps of a scale, such as 0 and 1 of 0, 1, 5.
_MOST_RATINGS = 10


def are_probabilities(scores: np.ndarray) -> bool:
    low, high = scores.min(), scores.max()
    # Margins in a band as narrow as the rounding itself are not probabilities.
    rounding = min(ROUNDING, (high - low) / 10)
    sums_to_one = scores.ndim == 1 or np.abs(scores.sum(axis=1) - 1).max() <= ROW_SUM_TOLERANCE
    return bool(low >= -rounding and high <= 1 + rounding and sums_to_one)


def without_outliers(scores: np.ndarray) -> np.ndarray:
    """Scores with any outlying or sentinel values, such as -9999, moved next to the others."""
    if are_probabilities(scores):
        return scores.clip(0, 1)
    # A sentinel may be common, but it is one value among the distinct ones.
    values = np.unique(scores)
    low, high = _usual_range(values)
    usual = values[(values >= low) & (values <= high)]
    if len(usual) > _MOST_RATINGS and are_probabilities(usual):
        return scores.clip(0, 1)
    # They keep their order, and a tenth of the range away they still get a band of their own.
    reach, moved = (high - low) / 10, values.astype(float)
    moved[values < low] = np.linspace(low - reach, low, (values < low).sum(), endpoint=False)
    moved[values > high] = np.linspace(high, high + reach, (values > high).sum() + 1)[1:]
    return scores if len(usual) == len(values) else moved[values.searchsorted(scores)]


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
