"""Small simulated problems for the checks."""

from collections.abc import Iterator
from typing import Any, NamedTuple
from unittest import SkipTest

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags

from skquant._typing import Array
from skquant.datasets import make_extrinsic_multiclass, make_intrinsic_multiclass
from skquant.techniques import CalibratedCount, DensityQuantifier

_SHARES = {2: ([0.75, 0.25], [0.3, 0.7]), 3: ([0.6, 0.25, 0.15], [0.15, 0.3, 0.55])}
_GENERATORS = {
    DensityQuantifier.assumption: make_intrinsic_multiclass,
    CalibratedCount.assumption: make_extrinsic_multiclass,
}


class Problem(NamedTuple):
    """A sample that favors high scores for the last class, its base and a shifted target."""

    scores: Array
    labels: Array
    base: Array
    base_labels: Array
    target: Array
    target_labels: Array

    def fit(self, estimator: Any, **options: Any) -> Any:
        return clone(estimator).fit(self.scores, self.labels, self.base, **options)


def problems(
    estimator: Any, n_labels: int = 400, n_items: int = 2000, seed: int = 0, separation: float = 1.5
) -> Iterator[Problem]:
    """Two classes, then three if the technique takes them, shifted as it assumes."""
    generate = _GENERATORS.get(estimator.assumption, make_intrinsic_multiclass)
    for n_classes in (2, 3) if get_tags(estimator).classifier_tags.multi_class else (2,):
        rng = np.random.default_rng(seed)
        (base, labels), (target, target_labels) = (
            generate(n_items, shares, separation=separation, temperature=0.7, random_state=rng)
            for shares in _SHARES[n_classes]
        )
        chance = np.where(base[:, -1] > 0.5, 4.0, 1.0)
        rows = rng.choice(n_items, n_labels, replace=False, p=chance / chance.sum())
        if n_classes == 2:
            base, target = base[:, 1], target[:, 1]
        yield Problem(base[rows], labels[rows], base, labels, target, target_labels)


def require_fixed_assumption(estimator: Any) -> None:
    if estimator.assumption not in _GENERATORS:
        raise SkipTest("The check is for a stable curve or stable class densities.")


def shares_of(labels: Array) -> Array:
    return np.bincount(labels) / len(labels)
