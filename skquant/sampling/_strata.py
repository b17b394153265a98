"""Division of the base items into strata, by score, group and exposure, without sorting them."""

from dataclasses import dataclass

import numpy as np

from skquant._scores.labels import find_codes
from skquant._scores.scale import Scale
from skquant._typing import Array

MAX_STRATA = 250
_BLOCK = 1 << 16
_N_EXPOSURE_BANDS = 24


@dataclass(frozen=True)
class ScoreBands:
    """Bands of similar scores. With many classes, each predicted class has its own bands."""

    of_item: Array  # (n_items,)
    n_bands: int
    key: Array  # (n_items,): the number that was banded
    predicted: Array | None  # (n_items,): the predicted class, if there are more than two
    is_probability: bool

    def summarize(self) -> tuple[Array, Array]:
        """Return each band's share of the items, and its mean key (0 if it is empty)."""
        size = np.bincount(self.of_item, minlength=self.n_bands)
        total = np.bincount(self.of_item, self.key, self.n_bands)
        return size / size.sum(), total / np.maximum(size, 1)


@dataclass(frozen=True)
class Strata:
    """The occupied combinations of group, exposure band and score band, in that order."""

    of_item: Array  # (n_items,); the others are (n_strata,)
    size: Array
    group: Array
    band: Array
    exposure: Array  # root mean square, which is what an item adds to a total's variance


def band_scores(scores: Array, n_bands: int, *, adaptive: bool) -> ScoreBands:
    """Cut scores into bands of equal width, and at quantiles too if ``adaptive``."""
    key, predicted, is_probability = _ordering_key(scores)
    low, high = (0.0, 1.0) if is_probability else (float(key.min()), float(key.max()))
    n_by_rank = n_bands - n_bands // 2 if adaptive else 0
    steps = np.arange(1, n_bands - n_by_rank) / max(n_bands - n_by_rank, 1)
    # The nudge keeps a float32 0.7 in the band that starts at 0.7.
    steps -= 1e-7
    edges = low * (1 - steps) + high * steps
    if adaptive and n_bands > 1:
        edges = np.union1d(edges, _quantile_edges(key, n_by_rank))

    band = np.zeros(len(key), dtype=np.uint8)
    for start in range(0, len(key), _BLOCK):
        # On a block in cache, a pass for each edge is quicker than a binary search.
        block, out = np.ascontiguousarray(key[start : start + _BLOCK]), band[start : start + _BLOCK]
        for edge in edges:
            out += (block >= edge).view(np.uint8)
    if predicted is None:
        return ScoreBands(band, n_bands, key, None, is_probability)
    of_item = predicted * n_bands + band
    return ScoreBands(of_item, scores.shape[1] * n_bands, key, predicted, is_probability)


def count_predicted_classes(scores: Array) -> int:
    """Return the number of classes that have bands of their own."""
    return scores.shape[1] if scores.ndim == 2 and scores.shape[1] > 2 else 1


def affordable_bands(scores: Array, n: int) -> int:
    """Return the number of bands that leaves about eight of ``n`` labels to each."""
    return int(np.clip(n // (8 * count_predicted_classes(scores)), 2, 20))


def _ordering_key(scores: Array) -> tuple[Array, Array | None, bool]:
    """Return the ``key``, ``predicted`` and ``is_probability`` of ``ScoreBands``."""
    scale = Scale.learn(scores)
    if count_predicted_classes(scores) == 1:
        return scale.fenced(scale.read(scores, "base_scores")), None, scale.is_probability
    predicted, scores = scores.argmax(axis=1), scale.fenced(scores)
    top = scores[np.arange(len(scores)), predicted].astype(float)
    key = top if scale.is_probability else top - scores.mean(axis=1)
    return key, predicted, scale.is_probability


def _quantile_edges(key: Array, n_edges: int) -> Array:
    """Place edges closer together in both tails, and on both sides of a common value."""
    if len(key) > _BLOCK:
        # A fixed seed, so that the strata do not depend on the user's.
        key = key[np.random.default_rng(0).integers(len(key), size=_BLOCK)]
    levels = (1 - np.cos(np.pi * np.arange(1, n_edges + 1) / (n_edges + 1))) / 2
    edges = np.quantile(key, levels, method="lower")
    repeated = np.r_[False, edges[1:] == edges[:-1]]
    return np.where(repeated, np.nextafter(edges, np.inf), edges)


def cross(bands: ScoreBands, group: Array | None, exposure: Array | None) -> Strata:
    """Cross score bands with group codes and with bands of exposure."""
    code, per_group = bands.of_item.astype(np.intp), bands.n_bands
    if exposure is not None:
        exposure = exposure / exposure.max()
        code += _exposure_band(exposure) * np.intp(per_group)
        per_group *= _N_EXPOSURE_BANDS
    if group is not None:
        code += group * per_group
    occupied, of_item, size = number_codes(code)
    typical = np.ones(len(size))
    if exposure is not None:
        typical = np.sqrt(np.bincount(of_item, exposure**2) / size)
    return Strata(of_item, size, occupied // per_group, occupied % bands.n_bands, typical)


def _exposure_band(exposure: Array) -> Array:
    """Band by doublings, from a 16th of the mean. Items below that carry little of the total."""
    doublings = np.frexp(np.maximum(exposure * (16 / exposure.mean()), 0.5))[1]
    return np.minimum(doublings, _N_EXPOSURE_BANDS - 1)


def number_codes(code: Array) -> tuple[Array, Array, Array]:
    """Return the distinct codes, each item's position among them, and their counts."""
    distinct, position = find_codes(code)
    return distinct, position, np.bincount(position)
