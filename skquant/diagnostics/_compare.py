"""Both assumptions side by side."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from skquant._extras import import_extra
from skquant._typing import Array, Seed
from skquant._validation import check_same_index, draw_entropy
from skquant.base import BaseQuantifier
from skquant.diagnostics._results import ASSUMPTIONS, Verdict, class_name, format_key
from skquant.diagnostics._siblings import estimate_both, score_once, siblings
from skquant.intervals import GroupEstimates
from skquant.intervals._bounds import Request
from skquant.intervals._results import format_share

_PRINTED_ROWS = 20


@dataclass(frozen=True, eq=False, repr=False)
class AssumptionComparison(Verdict):
    """The result of :func:`compare_assumptions`.

    Attributes
    ----------
    curve, densities : PrevalenceInterval, or GroupEstimates if there are groups
        ``densities`` is None if the labeled scores do not tell the classes apart.
    low, high : ndarray of shape (n_classes,) or (n_groups, n_classes)
        The envelope of both intervals, which holds if either assumption does.
    overlaps : ndarray of bool, of the same shape
    passed : bool
        Whether the two intervals overlap everywhere, before either is widened for misfit or for
        scores without labels.
    """

    curve: Any
    densities: Any

    @property
    def _other_bounds(self) -> tuple[Any, Any]:
        return (0, 1) if self.densities is None else (self.densities.low, self.densities.high)

    @property
    def low(self) -> Array:
        return np.minimum(self.curve.low, self._other_bounds[0])

    @property
    def high(self) -> Array:
        return np.maximum(self.curve.high, self._other_bounds[1])

    @property
    def overlaps(self) -> Array:
        if self.densities is None:
            return np.ones(self.curve.low.shape, dtype=bool)
        curve, densities = self.curve._unwidened(), self.densities._unwidened()
        return (curve.low <= densities.high) & (densities.low <= curve.high)

    @property
    def passed(self) -> bool:
        return bool(self.overlaps.all())

    def to_dict(self) -> dict[str, Array]:
        """Columns with a row for each group and class."""
        columns = {"class": self.curve.classes}
        if isinstance(self.curve, GroupEstimates):
            keys = list(self.curve.to_dict().items())
            columns = dict(keys[: len(self.curve.key_names) + 1])
        missing = np.full(self.low.shape, np.nan)
        for name in ASSUMPTIONS:
            for field, suffix in (("prevalence", ""), ("low", "_low"), ("high", "_high")):
                columns[name + suffix] = getattr(getattr(self, name), field, missing).ravel()
        return columns | {"low": self.low.ravel(), "high": self.high.ravel()}

    def to_frame(self) -> Any:
        """:meth:`to_dict` as a pandas data frame."""
        return import_extra("pandas", "pandas").DataFrame(self.to_dict())

    def _lines(self) -> list[str]:
        agree = np.atleast_2d(self.overlaps).all(axis=1)
        where = f" in {np.sum(~agree):,} of {agree.size:,} groups" if agree.size > 1 else ""
        verdict = "The two assumptions' intervals overlap. Both could still be wrong."
        if self.densities is None:
            verdict = "The scores do not tell the classes apart, so only the curve gives a share."
        elif not self.passed:
            verdict = (
                f"The two assumptions disagree{where}. Report the envelope, or label some of the "
                "target to see which holds."
            )
        return [verdict, *self._table()]

    def _table(self) -> list[str]:
        places = [at for at in np.ndindex(self.low.shape) if self.low.shape[-1] > 2 or at[-1]]
        rows = [["", *ASSUMPTIONS.values(), "envelope"]]
        for at in places[:_PRINTED_ROWS]:
            name = [format_key(self.curve.groups[group]) for group in at[:-1]]
            shares = [
                format_share(each.prevalence[at], each.low[at], each.high[at]) if each else "-"
                for each in (self.curve, self.densities)
            ]
            envelope = format_share(0, self.low.item(at), self.high.item(at)).partition(" ")[2]
            label = class_name(self.curve.classes.tolist()[at[-1]])
            rows.append(["  ".join([*name, label]), *shares, envelope])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        n_more = len(places) - _PRINTED_ROWS
        return lines + [f"... and {n_more:,} more"] * (n_more > 0)


def compare_assumptions(
    q: Any,
    target_scores: Any,
    groups: Any = None,
    *,
    sample_weight: Any = None,
    confidence_level: float = 0.95,
    n_resamples: int = 1000,
    scope: str | None = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
) -> AssumptionComparison:
    """Estimate under a stable curve and under stable class densities, from one calibration.

    ``q`` gives the estimate under its own assumption. The other comes from ``CalibratedCount``
    or ``MaximumLikelihood``, with the same curve.

    Parameters
    ----------
    q : fitted technique, pipeline or search
        With ``groups``, also a dict of techniques fitted on scores, by the first key.
    target_scores : array-like, iterator of chunks, ScoreCounts or Dask collection
        An iterator's chunks are kept in memory, since each assumption reads them.
    groups : optional
        As in ``estimate_by_group``.
    sample_weight, confidence_level, n_resamples, scope, n_jobs, random_state
        As in ``predict_interval``.

    Examples
    --------
    >>> import skquant as sq
    >>> data = sq.datasets.make_scenario("intrinsic-weak", random_state=0)
    >>> q = sq.CalibratedCount().fit(data.base_scores[:2000], data.base_labels[:2000])
    >>> result = compare_assumptions(q, data.target_scores, random_state=0)
    >>> result.passed, bool(result.low[1] < 0.6 < result.high[1])
    (False, True)
    """
    Request(confidence_level, n_resamples, scope)
    check_same_index(target_scores=target_scores, groups=groups, sample_weight=sample_weight)
    if isinstance(q, Mapping):
        techniques = _siblings_by_key(q, groups)
    else:
        techniques, target_scores = score_once(q, target_scores)
    results = estimate_both(
        *(techniques, target_scores, groups, sample_weight),
        confidence_level=confidence_level,
        n_resamples=n_resamples,
        scope=scope,
        n_jobs=n_jobs,
        random_state=draw_entropy(random_state),
    )
    return AssumptionComparison(**results)


def _siblings_by_key(by_key: Mapping[Any, Any], groups: Any) -> dict[str, Any]:
    takes_scores = (isinstance(q, BaseQuantifier) and q.source is None for q in by_key.values())
    if groups is None or not all(takes_scores):
        raise ValueError(
            "q is a dict, which needs groups and techniques fitted on scores. For a pipeline, "
            "a search or a source, make one call for each."
        )
    pairs = {key: siblings(technique) for key, technique in by_key.items()}
    both = {name: {key: pair[name] for key, pair in pairs.items()} for name in ASSUMPTIONS}
    return {name: None if None in each.values() else each for name, each in both.items()}
