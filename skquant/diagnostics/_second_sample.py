"""Given labels from a target: which property of the base stayed stable?"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skquant._calibrated import Calibrated
from skquant._fitting import _read_design
from skquant._typing import Seed
from skquant._validation import (
    check_between,
    check_column,
    check_same_index,
    draw_entropy,
    refuse_rows,
)
from skquant.calibration import AutoCalibrator
from skquant.diagnostics._compare import AssumptionComparison
from skquant.diagnostics._fit import fit_of_stream
from skquant.diagnostics._results import (
    ASSUMPTIONS,
    TestOfBoth,
    class_name,
    combine,
    format_p,
    renaming,
)
from skquant.diagnostics._siblings import (
    estimate_both,
    own_p_value,
    score_once,
    technique_in,
    twice,
)
from skquant.diagnostics._stability import curve_p_values, density_p_values
from skquant.intervals import PrevalenceInterval
from skquant.intervals._results import format_share
from skquant.techniques import CalibratedCount

_VERDICTS = {
    ("curve", "densities"): "The second sample shows no change in the curve or in the class "
    "densities. The shift is too small, or the labels too few, to choose between them.",
    ("curve",): "The class densities changed, and the calibration curve shows no change. "
    "For targets like this one, use CalibratedCount.",
    ("densities",): "The calibration curve changed, and the class densities show no change. "
    "For targets like this one, use MaximumLikelihood.",
    (): "Neither the calibration curve nor the class densities stayed stable. Label some of each "
    "target, and use LearnedShift.",
}


@dataclass(frozen=True, eq=False, repr=False)
class SecondSampleCheck(TestOfBoth):
    """The result of :func:`check_second_sample`.

    Attributes
    ----------
    p_values : dict
        For "curve" and "densities": the p-value of that property's being stable.
    plausible : tuple of str
        The properties that show no change.
    passed, p_value
        For the technique's own assumption, or the better one if it makes neither.
    labeled : PrevalenceInterval
        The target's shares from its own labels, which needs neither assumption.
    extrapolated : AssumptionComparison
        Its shares from the base's labels, under each assumption.
    """

    labeled: PrevalenceInterval
    extrapolated: AssumptionComparison

    def _lines(self) -> list[str]:
        lines = [_VERDICTS[self.plausible]]
        errors = np.abs(self.extrapolated.curve.prevalence - self.labeled.prevalence)
        k = int(errors.argmax()) if len(errors) > 2 else 1

        def share(result: Any) -> str:
            if result is None:
                return "no estimate"
            return format_share(result.prevalence[k], result.low[k], result.high[k])

        label = class_name(self.labeled.classes.tolist()[k])
        lines.append(f"Share of {label} by the target's own labels: {share(self.labeled)}.")
        for name, p_value in self.p_values.items():
            estimate = share(getattr(self.extrapolated, name))
            lines.append(f"{ASSUMPTIONS[name].capitalize()} ({format_p(p_value)}): {estimate}.")
        return lines


def check_second_sample(
    q: Any,
    scores: Any,
    labels: Any,
    target_scores: Any = None,
    *,
    sample_weight: Any = None,
    target_weight: Any = None,
    exposure: Any = None,
    clusters: Any = None,
    alpha: float = 0.05,
    n_resamples: int = 1000,
    random_state: Seed = None,
) -> SecondSampleCheck:
    """Test the curve and the class densities for change, with a labeled sample of a target.

    The arguments describe the second sample as those of ``fit`` describe the first.

    Parameters
    ----------
    q : fitted technique, pipeline or search
    scores, labels : array-like of length n_labels
        The target's labeled items.
    target_scores : array-like, iterator of chunks, ScoreCounts or Dask collection, optional
        The whole target. With it, any sample chosen by score is right. Without it, the sample
        stands for the target.
    sample_weight, exposure, clusters : array-like of shape (n_labels,), optional
        As in ``fit``.
    target_weight : array-like of shape (n_items,), optional
        The target's exposure.
    alpha : float, default=0.05
    n_resamples, random_state
        For the intervals. The tests draw nothing at random.

    Examples
    --------
    >>> import skquant as sq
    >>> data = sq.datasets.make_scenario("extrinsic-weak", random_state=0)
    >>> q = sq.MaximumLikelihood().fit(data.base_scores[:1000], data.base_labels[:1000])
    >>> result = check_second_sample(q, data.target_scores[:500], data.target_labels[:500])
    >>> result.plausible, result.passed
    (('curve',), False)
    """
    alpha = check_between(alpha, "alpha", 0, 1)
    design = {"sample_weight": sample_weight, "exposure": exposure, "clusters": clusters}
    check_same_index(scores=scores, labels=labels, **design)
    check_same_index(target_scores=target_scores, target_weight=target_weight)
    if target_scores is None and target_weight is not None:
        raise ValueError("target_weight needs target_scores. For the sample's own, use exposure=.")
    techniques, scores = score_once(q, scores)
    first = techniques["curve"]._calibrated
    second = _read_second(first, scores, labels, design)
    fit = []
    if target_scores is None:
        target_scores, target_weight = scores, second.given_weights
    else:
        techniques, target_scores = score_once(q, target_scores)
        target_scores, again = twice(target_scores)
        target_weight, weights = twice(target_weight)
        with renaming(sample_weight="target_weight"):
            stream = techniques["curve"]._open(again, weights).keep(_as_it_is)
        second.expects_base = True
        second.read_base(stream, None)
        fit = [fit_of_stream(first, stream, alpha).p_value]
    p_values = {
        "curve": combine(curve_p_values(first, second)),
        "densities": combine([*density_p_values(first, second), *fit]),
    }
    options: Any = {"n_resamples": n_resamples, "random_state": draw_entropy(random_state)}
    direct = CalibratedCount()
    direct._state, direct.classes_ = second, first.labels.classes
    both = estimate_both(techniques, target_scores, None, target_weight, **options)
    return SecondSampleCheck(
        *(own_p_value(technique_in(q), p_values), alpha, p_values),
        labeled=direct.base_interval(**options),
        extrapolated=AssumptionComparison(**both),
    )


def _as_it_is(part: Any) -> Any:
    return part


def _read_second(first: Calibrated, items: Any, labels: Any, design: dict[str, Any]) -> Calibrated:
    """The second sample, on the first one's scale and with its classes."""
    reader, classes = first.reader, first.labels.classes
    scores = reader.in_class_order(reader.scores(items, "scores"))
    if not len(scores):
        raise ValueError("scores is empty. Pass the target's labeled items.")
    scores = reader.scale.read(scores, "scores")
    hits = check_column(labels, len(scores), "labels")[:, None] == classes
    remedy = f"Use the classes of the first sample, {classes.tolist()}."
    refuse_rows(~hits.any(axis=1), "labels", "unknown value(s)", remedy)
    coded = replace(first.labels, codes=hits.argmax(axis=1))
    read = _read_design(len(scores), strata=None, **design)
    return Calibrated(reader, scores, coded, read, AutoCalibrator())
