"""Two-sample tests of the calibration curve and of the class densities.

Each statistic is a weighted sum over the labels. Its variance is the larger of what the curve
predicts and what the labels show, so that neither a few surprising labels nor the lack of any
passes for evidence.
"""

import numpy as np
from scipy.stats import rankdata

from skquant._calibrated import Calibrated
from skquant._design import Design, effective_size, local_weights
from skquant._scores.labels import Labels
from skquant._typing import Array
from skquant.calibration import AutoCalibrator
from skquant.diagnostics._results import two_sided

_SLIGHT_REWEIGHTING = 0.05


def curve_p_values(first: Calibrated, second: Calibrated, factors: Array | None = None) -> Array:
    """For each class: whether items with like scores differ in its level, or in its slope.

    ``factors`` multiply the first sample's classes beforehand.
    """
    samples = first, second
    scores = np.concatenate([each.scores for each in samples])
    codes = np.concatenate([each.labels.codes for each in samples])
    weights = np.r_[_curve_weights(first, factors), _curve_weights(second, None)]
    labels = Labels(first.labels.classes, codes, None, None)
    pooled = Calibrated(first.reader, scores, labels, Design(weights), AutoCalibrator())
    is_second = np.arange(len(codes)) >= first.n_labels
    z_scores = []
    for k in range(first.n_classes)[-1 if first.n_classes == 2 else 0 :]:
        chance = pooled.fitted[:, k]
        ranks = rankdata(scores if scores.ndim == 1 else chance) / (len(codes) + 1)
        noise = chance * (1 - chance) + 1e-12
        # Comparing within narrow strata removes whatever the pooled curve gets wrong.
        strata = (ranks * 2 * np.sqrt(len(codes))).astype(int)
        mass = weights * noise + 1e-300
        share = np.bincount(strata, mass * is_second)[strata] / np.bincount(strata, mass)[strata]
        level = weights * (is_second - share)
        center = (level**2 * noise) @ ranks / (level**2 @ noise + 1e-300)
        for terms in (level, level * (ranks - center)):
            observed = terms * (pooled.hits[:, k] - chance)
            shown = sum(map(_variance, samples, np.split(observed, [first.n_labels])))
            predicted = terms**2 @ noise
            # The sum moves in steps of one label, hence a continuity correction.
            excess = max(abs(observed.sum()) - np.sqrt(predicted / noise.sum()) / 2, 0)
            z_scores.append(excess / np.sqrt(max(shown, predicted, 1e-12)))
    return two_sided(z_scores)


def density_p_values(first: Calibrated, second: Calibrated) -> Array:
    """For each class in both samples: whether its scores differ in location, or in spread."""
    samples, z_scores = (first, second), []
    if first.n_classes > 2 and any(map(_was_reweighted, samples)):
        # Weights recovered from rows match the top score and the top class, but not each pair of
        # them, so they distort a class's density. What stable densities imply of the curve can
        # be tested without any weights.
        return curve_p_values(first, second, second.prevalence / (first.prevalence + 1e-12))
    for k in range(first.n_classes):
        members = [each.weights * each.hits[:, k] for each in samples]
        if not all(each.any() for each in members):
            continue
        members = [each / each.sum() for each in members]
        sizes = np.array([effective_size(each) for each in members])
        pooled = np.concatenate([each * size for each, size in zip(members, sizes, strict=True)])
        pooled /= sizes.sum()
        own = [
            s if s.ndim == 1 else first.scale.unit(s)[:, k] for s in (first.scores, second.scores)
        ]
        places = np.unique(np.concatenate(own), return_inverse=True)[1]
        mass = np.bincount(places, pooled)
        ranks = (mass.cumsum() - mass / 2)[places] - 0.5
        for feature in (ranks, np.abs(ranks) - pooled @ np.abs(ranks)):
            means, variance = [], 0.0
            parts = zip(samples, members, np.split(feature, [first.n_labels]), sizes, strict=True)
            for sample, member, values, size in parts:
                expected = sample.weights * sample.fitted[:, k]
                predicted = (sample.weights * expected) @ values**2 / (expected.sum() ** 2 + 1e-300)
                shown = _variance(sample, member * values)
                variance += max(predicted, shown, pooled @ feature**2 / size)
                means.append(member @ values)
            z_scores.append((means[1] - means[0]) / np.sqrt(variance + 1e-12))
    return two_sided(z_scores)


def _was_reweighted(sample: Calibrated) -> bool:
    return np.abs(sample.weights - sample.given_weights).sum() > _SLIGHT_REWEIGHTING


def _curve_weights(sample: Calibrated, factors: Array | None) -> Array:
    weights = sample.given_weights * (1 if factors is None else factors[sample.labels.codes])
    weights = local_weights(sample.scores, weights) if sample.n_classes == 2 else weights
    return weights * effective_size(weights) / weights.sum()


def _variance(sample: Calibrated, terms: Array) -> float:
    clusters = sample.design.clusters
    totals = terms if clusters is None else np.bincount(clusters, terms)
    return float(totals @ totals)
