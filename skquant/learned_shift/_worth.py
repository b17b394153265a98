"""How much each label counts, as evidence of its group's share and of the base's."""

import numpy as np
from scipy.special import chdtrc, expit, ndtri

from skquant._calibrated import Calibrated
from skquant._design import effective_size, local_weights, pooled_ratios
from skquant._typing import Array
from skquant.learned_shift._profiles import NODES, Histograms, on_nodes

_ITEMS_PER_LABEL = 30  # enough that only the labels' side of a sampling rate is in doubt
_MOST_TILT = 10.0  # no design by deciles needs more
_UNEVEN = (2.0, 4.0)  # standard errors between which the pooled labels cease to count


def label_worth(calibrated: Calibrated, groups: Array) -> Array:
    """How many independent labels each one counts for, given its group and score."""
    weights, counts = calibrated.given_weights, np.bincount(groups)

    def by_own_group(values: Array) -> Array:
        return np.maximum(np.bincount(groups, values), 1e-300)[groups]

    for _ in range(2 * (calibrated.n_classes == 2 and np.ptp(weights) > 0)):
        weights = local_weights(calibrated.scores, weights * counts[groups] / by_own_group(weights))
    weights = weights / by_own_group(weights)
    worth = weights / by_own_group(weights**2)
    # Kish's effective size is too high if the heaviest labels are also the most surprising.
    surprise = ((calibrated.hits - calibrated.fitted) ** 2).sum(axis=1) + 1e-12
    return worth / max(worth**2 @ surprise / (worth @ surprise), 1) / calibrated.cluster_effect


def score_tilts(chances: Array, groups: Array, worth: Array, histograms: Histograms) -> Array:
    """Factors (classes, labels) that spread the labels over the scores as their groups' items are.

    Groups may differ at low scores and agree at high ones, so labels that crowd where few items
    are would misjudge the shares. The factors are scaled to the information that they leave, and
    are 1 for a random sample.
    """
    labeled = (worth @ on_nodes(chances)).reshape(len(chances), -1)
    items = _ITEMS_PER_LABEL * np.bincount(groups, worth) @ histograms.mass
    ratios = [
        np.interp(own, expit(NODES), pooled_ratios(*counts))
        for own, *counts in zip(chances, labeled, items, strict=True)
    ]
    tilts = np.minimum(np.array(ratios) / _ITEMS_PER_LABEL, _MOST_TILT) + 1e-9
    information = tilts * worth * chances * (1 - chances)
    return tilts * (information.sum(axis=1) / (tilts * information).sum(axis=1))[:, None]


def evenness(calibrated: Calibrated, groups: Array, group_weights: Array) -> float:
    """1 if the weighted labels fall into the base's groups as by chance, and 0 if plainly not."""
    if len(group_weights) == 1:
        return 1.0
    expected = group_weights / group_weights.sum()
    observed = np.bincount(groups, calibrated.weights, len(expected))
    n_labels = effective_size(calibrated.weights) / calibrated.cluster_effect
    statistic = n_labels * ((observed - expected) ** 2 / expected).sum()
    return float(np.interp(-ndtri(chdtrc(len(expected) - 1, statistic)), _UNEVEN, (1, 0)))
