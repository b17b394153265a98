"""The library's diagnostics, run on a study and put in plain words."""

from typing import NamedTuple

import numpy as np

from skquant import diagnostics
from skquant.cli._console import count
from skquant.cli._study import Study

_FEW_LABELS = 10
_UNLIKELY = 0.02
_LABELS_TO_FOLLOW = 100


class Check(NamedTuple):
    name: str
    passed: bool
    text: str


def run_checks(study: Study) -> list[Check]:
    found = (_labels, _assumption, _agreement, _fit, _change, _boundary)
    return [check for run in found if (check := run(study)) is not None]


def _labels(study: Study) -> Check:
    counts = {label: int(np.sum(study.labels == label)) for label in study.first.classes.tolist()}
    rarest = min(counts, key=counts.__getitem__)
    text = f"The rarest class, {rarest}, has {count(counts[rarest], 'label')}."
    if counts[rarest] < _FEW_LABELS:
        return Check("Labels", False, f"{text} That says little about it: label more items.")
    return Check("Labels", True, text)


def _assumption(study: Study) -> Check | None:
    """Hold an assumption that the user chose against the labeled groups."""
    assume = study.options.assume
    if assume not in ("curve", "densities") or study.obstacle:
        return None
    learned = study.technique("learned")
    if not learned.is_learned_:
        return None
    if getattr(learned.shift_, f"stable_{assume}") >= _UNLIKELY:
        return Check("Assumption", True, f"The labeled groups are in keeping with '{assume}'.")
    text = (
        f"The labeled groups speak against '{assume}', so these intervals are likely to miss. "
        "Leave out --assume to learn the shift from the labels."
    )
    return Check("Assumption", False, text)


def _agreement(study: Study) -> Check | None:
    if len(study.estimates) < 2:
        return None
    apart = np.any(~diagnostics.AssumptionComparison(**study.estimates).overlaps, axis=1).ravel()
    text = "The two assumptions' intervals overlap. Both could still be wrong."
    if apart.any():
        where = f" in {apart.sum():,} of {len(apart):,} groups" if len(apart) > 1 else ""
        text = (
            f"The two assumptions disagree{where}. Report both, or label a sample of the target: "
            "skquant sample, with the same --by and --date."
        )
    return Check("Assumptions", not apart.any(), text)


def _fit(study: Study) -> Check | None:
    target = study.target
    if study.design.base is target or len(set(study.labels.tolist())) < 2:
        return None
    found = diagnostics.check_fit(
        study.technique("curve"), target.counted, sample_weight=target.exposure
    )
    text = " ".join(str(found).splitlines())
    return Check("Fit to the target", found.passed and found.outside_share < 0.05, text)


def _change(study: Study) -> Check | None:
    found = study.changes
    if found is None or found.passed:
        return found and Check("Change of classifier", True, str(found))
    periods = study.items.keys[-1].astype(str) if study.items.keys else np.array([], str)
    n_by_era = np.bincount(np.searchsorted(found.changes, periods, "right"), minlength=2)
    remedy = (
        "The estimates do not allow for it. Put the periods from then on in a file of their own, "
        "and sample, label and estimate that."
    )
    has_all_eras = len(n_by_era) > len(found.changes) and n_by_era.min() >= _LABELS_TO_FOLLOW
    if "learned" in study.estimates and has_all_eras:
        remedy = (
            "There are labels on both sides, so the learned shift follows it, but take care when "
            "you compare the periods next to it."
        )
    text = (
        f"The classifier, or the kind of items, changed at {' and '.join(found.changes)}: the "
        f"scores jump in a way that no change of prevalence explains. {remedy}"
    )
    return Check("Change of classifier", False, text)


def _boundary(study: Study) -> Check | None:
    densities = study.estimates.get("densities")
    if densities is None or len(densities.classes) > 2 or not densities.at_boundary.any():
        return None
    text = (
        f"Stable class densities put {count(densities.at_boundary.any(axis=1).sum(), 'estimate')} "
        "at exactly 0% or 100%. The class may be very rare there, or the assumption may not hold."
    )
    return Check("Boundary", False, text)
