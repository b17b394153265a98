"""What every quantifier must do. Each check takes an unfitted technique without a source."""

import copy
import pickle
from itertools import product
from typing import Any

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal, assert_raises
from sklearn import config_context
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skquant._groups import estimate_by_group
from skquant._scores.stream import ScoreCounts
from skquant._wrappers import predict_prevalence
from skquant.estimator_checks._problems import problems, require_fixed_assumption, shares_of

_TOLERANCE = 1e-4  # for results that differ only in a solver's path


def _assert_same(actual: Any, desired: Any, message: str, tolerance: float = _TOLERANCE) -> None:
    assert_allclose(actual, desired, rtol=0, atol=tolerance, equal_nan=False, err_msg=message)


def check_returns_shares(estimator: Any) -> None:
    """There is one share per class, on the simplex, even for a target of one class's items."""
    for data in problems(estimator):
        q = data.fit(estimator)
        for target in (data.target, data.target[:1], data.target[data.target_labels == 0]):
            for shares in (q.predict_prevalence(target), q.base_prevalence_):
                assert shares.shape == q.classes_.shape, "There must be one share per class."
                assert shares.min() >= 0, "No share may be negative."
                _assert_same(shares.sum(), 1, "Shares must sum to 1.", 1e-9)


def check_near_perfect_classifier(estimator: Any) -> None:
    """Every assumption holds if the classifier hardly errs."""
    for data in problems(estimator, separation=6):
        estimate = data.fit(estimator).predict_prevalence(data.target)
        _assert_same(estimate, shares_of(data.target_labels), "The estimate is far off.", 0.03)


def check_own_assumption(estimator: Any) -> None:
    """From a sample chosen by score, the base's and a shifted target's shares are recovered."""
    require_fixed_assumption(estimator)
    for data in problems(estimator, n_labels=10_000, n_items=40_000):
        q = data.fit(estimator)
        _assert_same(q.base_prevalence_, shares_of(data.base_labels), "The base is off.", 0.02)
        estimate = q.predict_prevalence(data.target)
        _assert_same(estimate, shares_of(data.target_labels), "The target is off.", 0.04)


def check_base_as_target(estimator: Any) -> None:
    """Extrapolating to the base itself gives the base's shares."""
    for data in problems(estimator):
        q = data.fit(estimator)
        _assert_same(q.predict_prevalence(data.base), q.base_prevalence_, "They differ.", 0.02)


def check_class_names(estimator: Any) -> None:
    """Names that sort in the opposite order reverse the shares."""
    for data in problems(estimator):
        names = np.array(["c", "b", "a"])[data.labels]
        q = data._replace(labels=names).fit(estimator)
        assert_array_equal(q.classes_, np.unique(names), "classes_ must be the sorted labels.")
        expected = data.fit(estimator).predict_prevalence(data.target)[::-1]
        # A threshold policy or a solver may treat the classes a little unequally.
        _assert_same(q.predict_prevalence(data.target), expected, "Classes are swapped.", 0.1)


def check_item_order(estimator: Any) -> None:
    """The order of the rows means nothing."""
    for data in problems(estimator):
        turned = type(data)(*(column[::-1] for column in data))
        expected = data.fit(estimator).predict_prevalence(data.target)
        _assert_same(turned.fit(estimator).predict_prevalence(turned.target), expected, "Order.")


def check_target_forms(estimator: Any) -> None:
    """Counts, exposure weights and chunks give what the repeated items give."""
    for data in problems(estimator):
        q, counts = data.fit(estimator), 1 + 2 * data.target_labels
        repeated = data.target.repeat(counts, axis=0)
        forms = {
            "ScoreCounts": q.predict_prevalence(ScoreCounts(data.target, counts)),
            "sample_weight": q.predict_prevalence(data.target, sample_weight=counts),
            "chunks": q.predict_prevalence(iter(np.array_split(repeated, 3))),
        }
        for form, estimate in forms.items():
            _assert_same(estimate, q.predict_prevalence(repeated), f"With {form}.", 1e-3)


def check_selection_weights(estimator: Any) -> None:
    """``fit``'s weights undo a sample chosen by label, whatever their scale."""
    for data in problems(estimator, separation=6):
        weights = (shares_of(data.base_labels) / shares_of(data.labels))[data.labels]
        small, large = (
            clone(estimator).fit(data.scores, data.labels, sample_weight=weights * factor)
            for factor in (1, 1000)
        )
        _assert_same(small.base_prevalence_, shares_of(data.base_labels), "Unweighted.", 0.02)
        estimates = [q.predict_prevalence(data.target) for q in (small, large)]
        _assert_same(estimates[0], estimates[1], "The scale of sample_weight matters.")


def check_groups(estimator: Any) -> None:
    """Groups in one pass give what separate calls give."""
    for data in problems(estimator):
        q, groups = data.fit(estimator), (data.target_labels + np.arange(len(data.target)) % 3) // 2
        together = estimate_by_group(q, data.target, groups, n_resamples=0).prevalence
        apart = [q.predict_prevalence(data.target[groups == g]) for g in np.unique(groups)]
        _assert_same(together, apart, "A group's estimate depends on the other groups.")


def check_interval_form(estimator: Any) -> None:
    """Intervals hold the estimate, lie in [0, 1], repeat with a seed and widen with the level."""
    for data in problems(estimator):
        q = data.fit(estimator)
        narrow, again, wide = (
            q.predict_interval(data.target, confidence_level=level, n_resamples=400, random_state=0)
            for level in (0.8, 0.8, 0.99)
        )
        _assert_same(narrow.prevalence, q.predict_prevalence(data.target), "Another estimate.")
        _assert_same([narrow.low, narrow.high], [again.low, again.high], "The seed is unused.", 0)
        bounds = np.array([wide.low, narrow.low, narrow.prevalence, narrow.high, wide.high])
        assert (np.diff(bounds, axis=0, prepend=0, append=1) >= 0).all(), "Bounds are out of order."
        assert (wide.high - wide.low > narrow.high - narrow.low).all(), "The level is unused."


def check_interval_coverage(estimator: Any) -> None:
    """At least 20 of 25 intervals at 95% cover, as all but 1 in 800 sound methods achieve."""
    require_fixed_assumption(estimator)
    n_covered = 0
    for seed in range(25):
        data = next(problems(estimator, n_labels=200, seed=seed))
        result = data.fit(estimator).predict_interval(data.target, random_state=seed)
        n_covered += result.low[1] <= data.target_labels.mean() <= result.high[1]
    assert n_covered >= 20, f"Only {n_covered} of 25 intervals cover the true share."


def check_items_add_up(estimator: Any) -> None:
    """Counting the per-item results gives the estimate, not classify and count."""
    for data in problems(estimator):
        q = data.fit(estimator)
        shares = q.predict_prevalence(data.target)
        _assert_same(q.predict_proba(data.target).mean(axis=0), shares, "predict_proba.")
        counted = (q.predict(data.target)[:, None] == q.classes_).mean(axis=0)
        _assert_same(counted, shares, "predict.", _TOLERANCE + 1 / len(data.target))


def check_bad_scores(estimator: Any) -> None:
    """NaN, infinite, rescaled and empty scores are refused."""
    for data in problems(estimator):
        q = data.fit(estimator)
        for bad in (data.target[:0], data.target * 100):
            assert_raises(ValueError, q.predict_prevalence, bad)
        for field, value in product(("scores", "base", "target"), (np.nan, np.inf)):
            spoiled = copy.deepcopy(data)
            getattr(spoiled, field)[7] = value
            with assert_raises(ValueError):
                spoiled.fit(estimator).predict_prevalence(spoiled.target)


def check_refit(estimator: Any) -> None:
    """A second fit forgets the first, and one that fails changes nothing."""
    q = clone(estimator)
    for data in (*problems(estimator), *problems(estimator, seed=1)):
        expected = data.fit(estimator).predict_prevalence(data.target)
        q.fit(data.scores, data.labels, data.base)
        _assert_same(q.predict_prevalence(data.target), expected, "An earlier fit lingers.", 0)
        assert_raises(ValueError, q.fit, data.scores[:200], data.labels[:200], data.base * np.nan)
        _assert_same(q.predict_prevalence(data.target), expected, "A failed fit lingers.", 0)


def check_data_not_shared(estimator: Any) -> None:
    """The caller's arrays are not changed, and changing them later changes no result."""
    for data in problems(estimator):
        given = copy.deepcopy(data)
        q = given.fit(estimator)
        expected = q.predict_prevalence(given.target)
        for after, before in zip(given, data, strict=True):
            assert_array_equal(after, before, "An argument was changed.")
            after[:] = 0
        _assert_same(q.predict_prevalence(data.target), expected, "An argument is kept.", 0)


def check_pickle(estimator: Any) -> None:
    """A fitted technique gives the same interval after pickling."""
    for data in problems(estimator):
        q = data.fit(estimator)
        first, second = (
            each.predict_interval(data.target, n_resamples=100, random_state=0)
            for each in (q, pickle.loads(pickle.dumps(q)))
        )
        for field in ("prevalence", "low", "high"):
            _assert_same(getattr(second, field), getattr(first, field), "Pickling.", 1e-9)


def check_base_in_pipeline(estimator: Any) -> None:
    """The base goes through a pipeline's earlier steps, as the sample does."""
    for data in problems(estimator):
        pipeline = make_pipeline(FunctionTransformer(np.square), clone(estimator))
        base = {f"{pipeline.steps[-1][0]}__base_scores": np.sqrt(data.base)}
        with config_context(enable_metadata_routing=False):
            pipeline.fit(np.sqrt(data.scores), data.labels, **base)
        expected = data.fit(estimator).predict_prevalence(data.target)
        _assert_same(predict_prevalence(pipeline, np.sqrt(data.target)), expected, "Base.", 1e-3)


QUANTIFIER_CHECKS = tuple(check for name, check in globals().items() if name.startswith("check_"))
