"""One technique for each assumption, from the calibration of a fitted one."""

import copy
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import tee
from typing import Any

from skquant._calibrated import Calibrated
from skquant._groups import estimate_by_group
from skquant._scores.stream import Reader, ScoreCounts, is_dask
from skquant._wrappers import unwrap
from skquant.base import BaseQuantifier
from skquant.calibration import AutoCalibrator
from skquant.exceptions import NotIdentifiableError
from skquant.techniques import CalibratedCount, MaximumLikelihood

_DEFAULTS: dict[str, Any] = {"curve": CalibratedCount, "densities": MaximumLikelihood}


def assumption_of(technique: BaseQuantifier) -> str | None:
    """The technique's assumption, if it is "curve" or "densities"."""
    return {kind.assumption: name for name, kind in _DEFAULTS.items()}.get(technique.assumption)


def technique_in(q: Any) -> BaseQuantifier:
    """The technique inside a pipeline or search, where there are no items to pass through it."""
    return unwrap(q, iter(()))[0]


def own_p_value(technique: BaseQuantifier, p_values: dict[str, float]) -> float:
    return p_values.get(assumption_of(technique) or "", max(p_values.values()))


def learned_calibration(technique: BaseQuantifier) -> Calibrated:
    """The technique's calibration, or the default one if it ignores its labels."""
    old = technique._calibrated
    if technique._uses_labels:
        return old
    if old.base is None or old.n_classes > 2:
        return _on_weights(old, AutoCalibrator())
    new = Calibrated(old.reader, old.scores, old.labels, old.design, AutoCalibrator())
    new.base, new.expects_base = old.base, True
    return new


def _on_weights(old: Calibrated, calibrator: Any) -> Calibrated:
    """A base of rows is kept only as one technique's totals; others get it through the weights."""
    design = replace(old.design, selection=old.weights, exposure=None)
    return Calibrated(old.reader, old.scores, old.labels, design, calibrator)


def technique_like(kind: Any, technique: BaseQuantifier) -> Any:
    """``technique`` if it is of this ``kind``, or else a default one with its calibration."""
    if isinstance(technique, kind):
        return technique
    new, calibrated = kind(), learned_calibration(technique)
    features = new._features(calibrated)
    if features is not None and calibrated.n_classes > 2:
        calibrated = _on_weights(calibrated, AutoCalibrator())
    new._learn(calibrated, features)
    new._state, new.classes_ = calibrated, technique.classes_
    return new


def siblings(technique: BaseQuantifier, takes_scores: bool = False) -> dict[str, Any]:
    """``technique`` for its own assumption and the default for the other; None if unfittable."""
    technique = copy.copy(technique)
    technique._state = copy.copy(technique._calibrated)
    if takes_scores:
        technique._state.reader = replace(technique._state.reader, source=None)
    if assumption_of(technique) is None:
        technique = technique_like(CalibratedCount, technique)
    found: dict[str, Any] = dict.fromkeys(_DEFAULTS)
    for name, kind in _DEFAULTS.items():
        with suppress(NotIdentifiableError):
            is_own = name == assumption_of(technique)
            found[name] = technique if is_own else technique_like(kind, technique)
    return found


def score_once(q: Any, items: Any) -> tuple[dict[str, Any], Any]:
    """Both techniques and the items' scores, so that a paid source is asked only once."""
    technique, items = unwrap(q, items)
    reader = technique._calibrated.reader
    if reader.source is None or is_dask(items):
        return siblings(technique), items
    return siblings(technique, takes_scores=True), _score(reader, items)


def _score(reader: Reader, items: Any) -> Any:
    if isinstance(items, ScoreCounts):
        return ScoreCounts(_score(reader, items.scores), items.counts)
    if isinstance(items, Iterator):
        return (_score(reader, chunk) for chunk in items)
    return reader.scores(items, "target_scores")


def twice(data: Any) -> tuple[Any, ...]:
    """``data`` for each of two passes. An iterator's chunks are kept in between."""
    if isinstance(data, ScoreCounts):
        return tuple(map(ScoreCounts, twice(data.scores), twice(data.counts)))
    return tee(data) if isinstance(data, Iterator) else (data, data)


def estimate_both(
    techniques: dict[str, Any], scores: Any, groups: Any, weights: Any, **options: Any
) -> dict[str, Any]:
    """Each assumption's intervals; None where the scores cannot determine the shares."""
    results: dict[str, Any] = dict.fromkeys(techniques)
    passes = zip(techniques.items(), twice(scores), twice(groups), twice(weights), strict=True)
    for (name, technique), own_scores, keys, own_weights in passes:
        if technique is None:
            continue
        options["sample_weight"] = own_weights
        with suppress(NotIdentifiableError):
            if keys is None:
                results[name] = technique.predict_interval(own_scores, **options)
            else:
                results[name] = estimate_by_group(technique, own_scores, keys, **options)
    return results
