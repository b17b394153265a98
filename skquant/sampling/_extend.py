"""A later wave of items to label, steered by the labels so far."""

from typing import Any

import numpy as np

from skquant._typing import Array, Seed
from skquant._validation import (
    check_column,
    check_integer,
    check_length,
    check_rng,
    check_same_index,
)
from skquant.calibration import AutoCalibrator
from skquant.sampling._rates import cautious_rate, label_deviation, with_floor
from skquant.sampling._sample import CalibrationSample, draw_wave
from skquant.sampling._select import check_base, check_budget
from skquant.sampling._strata import ScoreBands, Strata, affordable_bands, band_scores


def extend_calibration_sample(
    sample: CalibrationSample, labels: Any, base_scores: Any, n: int, *, random_state: Seed = None
) -> CalibrationSample:
    """Choose ``n`` more items, where the labels so far are hardest to predict.

    The groups and exposure of the first wave still apply. A third of the whole budget is a good
    size for the first wave.

    Parameters
    ----------
    sample : CalibrationSample
        The result of :func:`select_calibration_sample`, or of an earlier call.
    labels : array-like of shape (len(sample),)
        The labels of ``sample.indices``, in that order.
    base_scores : array-like of shape (n_items,) or (n_items, n_classes)
        The scores that ``sample`` was chosen from.
    n : int
        The number of items to add.
    random_state : int, Generator or RandomState, optional
        Seed of the draw.

    Returns
    -------
    CalibrationSample
        The earlier items followed by the ``new_indices``, with weights for the whole. They
        replace the earlier weights.

    Examples
    --------
    >>> from skquant.sampling import select_calibration_sample
    >>> rng = np.random.default_rng(0)
    >>> scores = rng.random(10_000)
    >>> truth = rng.random(10_000) < scores**4
    >>> first = select_calibration_sample(scores, 200, random_state=0)
    >>> both = extend_calibration_sample(first, truth[first.indices], scores, 400, random_state=0)
    >>> len(both), len(both.new_indices)
    (600, 400)
    """
    if not isinstance(sample, CalibrationSample):
        raise TypeError(
            f"sample is a {type(sample).__name__}. Pass the result of select_calibration_sample."
        )
    n = check_integer(n, "n", 1)
    scores = check_base(base_scores, None, None)[0]
    check_length(scores, len(sample._design.strata.of_item), "base_scores")
    if hasattr(base_scores, "iloc"):
        rows = {"base_scores.iloc[sample.indices]": base_scores.iloc[sample.indices]}
        check_same_index(**rows, labels=labels)
    labels = check_column(labels, len(sample), "labels")
    check_budget(n, len(scores) - len(sample), "unlabeled items in base_scores")

    bands = band_scores(scores, affordable_bands(scores, len(sample) + n), adaptive=True)
    design = sample._design.split(bands)
    rate = _learned_rate(bands, design.strata, sample.indices, labels)
    # A stream of its own, since the first wave's seed would repeat that wave's rounding.
    rng = np.random.default_rng([int(check_rng(random_state).integers(2**63)), len(sample)])
    return draw_wave(design, rate, n, rng, sample)


def _learned_rate(bands: ScoreBands, strata: Strata, labeled: Array, labels: Array) -> Array:
    """Return Neyman's rates under a curve fitted to the labels, trusted as far as they go."""
    cautious = cautious_rate(bands, strata)
    predicted = np.zeros(len(labeled), int) if bands.predicted is None else bands.predicted[labeled]
    unusual = _differs_from_commonest(labels, predicted)
    n_unusual = np.count_nonzero(unusual)
    if n_unusual == 0:
        return cautious
    share, mean = bands.summarize()
    known = bands.key[labeled]
    curve = AutoCalibrator().fit(known, unusual)
    mean = np.clip(mean, known.min(), known.max())
    deviation = label_deviation(curve.predict_proba(mean)[:, 1])
    trust = n_unusual / (n_unusual + 2)
    # Lower floors cut the error a little more, but their heavy weights widen the interval.
    floor = 0.5 if bands.predicted is None else 0.65
    return trust * with_floor(deviation, share, floor)[strata.band] + (1 - trust) * cautious


def _differs_from_commonest(labels: Array, predicted: Array) -> Array:
    """Mark labels other than the commonest of their predicted class.

    This needs no matching of labels to score columns, and so cannot get it wrong.
    """
    classes, code = np.unique(labels, return_inverse=True)
    counts = np.zeros((predicted.max() + 1, len(classes)), dtype=int)
    np.add.at(counts, (predicted, code), 1)
    return code != counts.argmax(axis=1)[predicted]
