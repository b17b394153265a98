"""Weights that make a held-out fold stand for the base, as the training fold does."""

import numpy as np

from skquant._calibrated import Calibrated
from skquant._design import local_weights
from skquant._typing import Array


def held_out_weights(
    calibrated: Calibrated, scores: Array, codes: Array, selection: Array | None
) -> Array:
    """How much of the base each held-out item stands for.

    Both folds come from one sample, so an item weighs what training items like it do. That
    also recovers fit's ``sample_weight``, which searches often keep from their scorers.
    """
    known, wanted = (_position(calibrated, each) for each in (calibrated.scores, scores))
    design, given = calibrated.design, calibrated.given_weights
    counted = given > 0
    weights = _carry(known[counted], calibrated.weights[counted] / given[counted], wanted)
    if selection is not None:
        weights = weights * selection
    for unseen in (design.exposure, design.selection if selection is None else None):
        if unseen is None:
            continue
        # A class is sparse at the other's scores, so only what the score leaves unexplained
        # is carried class by class.
        beyond_score = local_weights(known, unseen)
        is_set = beyond_score > 0
        weights *= _carry(known[is_set], unseen[is_set] / beyond_score[is_set], wanted)
        for code in np.intersect1d(codes, calibrated.labels.codes):
            own, rows = calibrated.labels.codes == code, codes == code
            weights[rows] *= _carry(known[own], beyond_score[own], wanted[rows])
    return weights


def _position(calibrated: Calibrated, scores: Array) -> Array:
    """One number that is close for items that are sampled alike: by top class, then its score."""
    if scores.ndim == 1:
        return calibrated.scale.squash(scores)
    return 10 * scores.argmax(axis=1) + calibrated.scale.unit(scores).max(axis=1)


def _carry(known: Array, values: Array, wanted: Array) -> Array:
    """Interpolate the mean of ``values`` from the ``known`` positions to the ``wanted`` ones."""
    positions, ties = np.unique(known, return_inverse=True)
    return np.interp(wanted, positions, np.bincount(ties, values) / np.bincount(ties))
