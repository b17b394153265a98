"""Each method's sampling rate for each stratum, up to a common factor."""

import numpy as np
from scipy.optimize import brentq

from skquant._typing import Array
from skquant.sampling._strata import ScoreBands, Strata, number_codes


def random_rate(bands: ScoreBands, strata: Strata) -> Array:
    """Give every item the same chance."""
    return np.ones(len(strata.size))


def equal_rate(bands: ScoreBands, strata: Strata) -> Array:
    """Give each of a group's bands the same number of labels."""
    in_group = number_codes(strata.group * bands.n_bands + strata.band)[1]
    return 1 / np.bincount(in_group, strata.size)[in_group]


def neyman_rate(bands: ScoreBands, strata: Strata) -> Array:
    """Follow the standard deviation that the labels have if the scores are calibrated."""
    if not bands.is_probability:
        raise ValueError(
            "method='neyman' needs base_scores that are probabilities. Use method='auto'."
        )
    # Taken at their word, scores of exactly 0 or 1 would leave their band all but unlabeled.
    return label_deviation(bands.summarize()[1].clip(0.005, 0.995))[strata.band]


def cautious_rate(bands: ScoreBands, strata: Strata) -> Array:
    """Follow Neyman's rates as far as is safe when the scores may be wrong."""
    share, mean = bands.summarize()
    deviation, floor = np.ones(len(share)), 0.7
    if bands.is_probability:
        average = share @ mean
        deviation = label_deviation(doubted(mean, average))
        # With common classes there is little to win, so less is staked on the scores.
        floor = float(np.clip(0.6 + min(average, 1 - average), floor, 0.85))
    # A rare class gathers in thin bands, so each gets at least a quarter of an equal split.
    occupied = share > 0
    thin = np.divide(0.25 / occupied.sum(), share, out=np.zeros(len(share)), where=occupied)
    rate = np.maximum(deviation / (share @ deviation), thin)
    return with_floor(rate, share, floor)[strata.band]


def doubted(probability: Array, average: Array) -> Array:
    """Allow for one score in ten saying nothing about its item."""
    return 0.9 * probability + 0.1 * average


def label_deviation(probability: Array) -> Array:
    """Return the standard deviation of a yes-or-no label, kept above zero."""
    return np.sqrt(np.maximum(probability * (1 - probability), 1e-9))


def with_floor(rate: Array, share: Array, floor: float) -> Array:
    """Scale ``rate`` to a mean of 1 with no value under ``floor``.

    Whatever the labels are, the variance of a stratified mean is then at most ``1 / floor``
    times that of a random sample from a large base.
    """
    rate = rate / (share @ rate)
    scale = brentq(lambda factor: share @ np.maximum(factor * rate, floor) - 1, 0, 2)
    return np.maximum(scale * rate, floor)


RATES = {"auto": cautious_rate, "random": random_rate, "equal": equal_rate, "neyman": neyman_rate}
