"""Simulated groups for ``benchmarks.drift``. Each case gives scores, labels and group codes."""

import numpy as np
from scipy.special import expit, logit, softmax


def label_shift(rng, separation, n_classes=2, share=0.3, n_groups=24, size=2000):
    """Stable class densities: normal features with a fixed mean for each class."""
    codes = np.arange(n_groups).repeat(size)
    if n_classes == 2:
        labels = rng.random(len(codes)) < expit(logit(share) + rng.normal(0, 0.8, n_groups))[codes]
        scores = expit(rng.normal(separation * (labels - 0.5)))
        return scores, labels.astype(int), codes
    labels = (
        rng.normal(0, 0.6, (n_groups, n_classes))[codes] + gumbel(rng, codes, n_classes)
    ).argmax(1)
    features = rng.normal(separation * np.eye(n_classes)[labels])
    return softmax(features, axis=1), labels, codes


def gumbel(rng, codes, n_classes):
    return rng.gumbel(size=(len(codes), n_classes))


def score_shift(
    rng, slope, effects=0.0, slopes=0.0, level=-0.8, spread=0.6, n_groups=24, size=2000
):
    """A stable curve, unless each group gets ``effects`` on its level or ``slopes`` of its own."""
    codes = np.arange(n_groups).repeat(size)
    features = rng.normal((spread * rng.normal(size=n_groups))[codes])
    own_slopes = slope * np.exp(rng.normal(0, slopes, n_groups))
    log_odds = own_slopes[codes] * features + (level + effects + np.zeros(n_groups))[codes]
    return expit(features), (rng.random(len(codes)) < expit(log_odds)).astype(int), codes


def many_class_drift(rng, n_classes, effect, n_groups=24, size=1000):
    codes = np.arange(n_groups).repeat(size)
    features = rng.normal(rng.normal(0, 0.3, (n_groups, n_classes))[codes])
    log_odds = 2.5 * features + rng.normal(0, effect, (n_groups, n_classes))[codes]
    labels = (log_odds + gumbel(rng, codes, n_classes)).argmax(axis=1)
    return softmax(features, axis=1), labels, codes


def far_out(rng):
    """The groups without labels lie far beyond the others, and each group follows its own mix."""
    codes = np.arange(24).repeat(2000)
    centers = np.where(np.arange(24) % 4 == 3, 2.0, 0) + rng.normal(0, 0.3, 24)
    features = rng.normal(centers[codes])
    effects = rng.normal(rng.normal(0.3, 0.5), 0.3, 24) * centers + rng.normal(0, 0.2, 24)
    labels = rng.random(len(codes)) < expit(1.5 * features - 2 + effects[codes])
    return expit(features), labels.astype(int), codes


def crossed(rng):
    """Three platforms over 40 weeks: a level for each, a shared wandering, and one of its own."""
    walks = rng.normal(0, 0.15, (4, 40)).cumsum(axis=1)
    effects = rng.normal(0, 0.5, (3, 1)) + walks[0] + walks[1:] / 2
    scores, labels, codes = score_shift(rng, 2, effects.ravel(), spread=0.3, n_groups=120, size=400)
    weeks = np.datetime64("2024-01-01") + 7 * (codes % 40)
    return scores, labels, codes, np.column_stack([codes // 40, weeks.astype(object)])


EXACT = {
    "stable curve, strong classifier": (lambda rng: score_shift(rng, 3), 1),
    "stable curve, weak classifier": (lambda rng: score_shift(rng, 0.8), 1),
    "stable curve, 5 classes": (lambda rng: many_class_drift(rng, 5, 0), 1),
    "stable densities, strong classifier": (lambda rng: label_shift(rng, 2.5), 2),
    "stable densities, weak classifier": (lambda rng: label_shift(rng, 0.8), 2),
    "stable densities, 5 classes": (lambda rng: label_shift(rng, 2, 5, size=1000), 2),
}
HARD = {
    "normal effects": (lambda rng: score_shift(rng, 2, rng.normal(0, 0.5, 24)), "random"),
    "small effects": (lambda rng: score_shift(rng, 2, rng.normal(0, 0.2, 24)), "random"),
    "400 groups, 3 labels each": (
        lambda rng: score_shift(rng, 2, rng.normal(0, 0.4, 400), n_groups=400, size=250),
        "random",
    ),
    "heavy-tailed effects": (
        lambda rng: score_shift(rng, 2, 0.3 * rng.standard_t(2, 24)),
        "random",
    ),
    "own slopes, labels by decile": (
        lambda rng: score_shift(rng, 1.5, rng.normal(0, 0.5, 24), 0.3, -2.5),
        "equal",
    ),
    "a share near 1%": (lambda rng: score_shift(rng, 1.5, rng.normal(0, 0.6, 24), 0, -6), "auto"),
    "groups of 80, mostly labeled": (
        lambda rng: score_shift(rng, 2, rng.normal(0, 0.5, 24), size=80),
        "equal",
    ),
    "new groups far out": (far_out, "random"),
    "3 platforms by 40 weeks": (crossed, "random"),
    "3 classes": (lambda rng: many_class_drift(rng, 3, 0.5), "auto"),
    "20 classes": (lambda rng: many_class_drift(rng, 20, 0.5), "random"),
}
