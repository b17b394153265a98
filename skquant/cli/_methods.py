"""A methods paragraph that a paper can quote."""

from skquant import __version__
from skquant.cli._console import count
from skquant.cli._study import Study

_EXTRAPOLATION = {
    "curve": "Assuming a stable calibration curve, we averaged the calibrated probabilities.",
    "densities": "Assuming stable class-conditional score densities, we took the maximum "
    "likelihood mixture of those densities.",
    "learned": "Rather than assume that either the calibration curve or the class-conditional "
    "score densities are stable, we fitted a hierarchical Bayesian model in which each group's "
    "log odds depart from the curve according to its scores and to random effects, and averaged "
    "over the two assumptions and these departures by their posterior probability.",
}
_BOOTSTRAP = (
    "The 95% intervals rest on {:,} resamples that reflect both the labeled sample and the finite "
    "number of items, and hold only under the stated assumption."
)
_POSTERIOR = (
    "The 95% intervals rest on {:,} posterior draws, and include the uncertainty of the "
    "calibration and of the differences between groups."
)
_WIDENING = {
    "misfit": "They were widened where the scores fitted no mixture of the class densities.",
    "unsupported_share": "Items at scores without labels were allowed to be of any class.",
}


def _is_widened(study: Study, cause: str) -> bool:
    return any(getattr(each, cause).any() for each in study.estimates.values())


def methods_paragraph(study: Study) -> str:
    layout, labeled = study.layout, study.labeled
    keys = [*layout.by, *[layout.period] * bool(layout.date)]
    grouping = f", by {' and '.join(keys)}" if keys else ""
    weighting = f", weighting each item by {layout.weight}" if layout.weight else ""
    raters = ""
    if len(labeled.raters) > 1:
        raters = f", each the majority of up to {len(labeled.raters)} ratings"
    if labeled.votes.ties:
        raters += f" (leaving out {count(len(labeled.votes.ties), 'tie')})"
    intervals = _POSTERIOR if "learned" in study.estimates else _BOOTSTRAP
    sentences = [
        f"We estimated class prevalence among {count(study.target.n_rows, 'item')}{grouping}"
        f"{weighting}, with skquant {__version__} (seed {study.options.seed}), following the "
        "Calibrate-Extrapolate framework (Wu and Resnick, 2024).",
        f"The classifier's scores were calibrated against {len(study.labels):,} labeled "
        f"items{raters}.",
        study.design.method,
        *(_EXTRAPOLATION[assumption] for assumption in study.estimates),
        intervals.format(len(study.first.replicates)),
        *(text for cause, text in _WIDENING.items() if _is_widened(study, cause)),
        "The labels were taken as ground truth.",
    ]
    return " ".join(sentences)
