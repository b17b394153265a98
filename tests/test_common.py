"""Every check on every technique, and proof that each of our own checks can fail."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from sklearn.utils.estimator_checks import estimator_checks_generator

import skquant as sq
from skquant.estimator_checks import (
    EXPECTED_FAILURES,
    QUANTIFIER_CHECKS,
    check_quantifier,
    parametrize_with_quantifier_checks,
    with_feature_source,
)

PUBLIC = [getattr(sq, name) for name in sq.__all__ if name != "BaseQuantifier"]
TECHNIQUES = [c() for c in PUBLIC if isinstance(c, type) and issubclass(c, sq.BaseQuantifier)]


@parametrize_with_quantifier_checks(TECHNIQUES)
def test_conformance(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "estimator",
    [
        sq.AdjustedCount("max"),
        sq.CalibratedCount("platt"),
        sq.MaximumLikelihood("histogram"),
        sq.MixtureModel("energy"),
    ],
    ids=repr,
)
def test_other_options_conform(estimator):
    assert len(check_quantifier(estimator)) > len(QUANTIFIER_CHECKS) + 40


def test_a_curve_with_flat_steps_conforms_except_for_ties():
    ties = {"check_methods_sample_order_invariance": "predict splits tied items by position."}
    passed = check_quantifier(
        sq.CalibratedCount("isotonic"), expected_failures={**EXPECTED_FAILURES, **ties}
    )
    assert "check_item_order" in passed


@pytest.mark.parametrize("estimator", TECHNIQUES, ids=repr)
def test_the_whole_battery_runs(estimator):
    checks = estimator_checks_generator(with_feature_source(estimator))
    names = {check.func.__name__ for _, check in checks}
    assert len(names - set(EXPECTED_FAILURES)) >= 40
    assert names >= set(EXPECTED_FAILURES)
    assert len(EXPECTED_FAILURES) <= 4


Sound = sq.ProbabilisticAdjustedCount


class Unclipped(Sound):
    def _solve(self, means, observed):
        return np.linalg.solve(means[0], observed[:, 0].T).T


class Constant(Sound):
    def _solve(self, means, observed):
        return np.full((len(observed), means.shape[-1]), 1 / means.shape[-1])


class ClaimsStableDensities(sq.CalibratedCount):
    assumption = Sound.assumption


class IgnoresBase(Sound):
    @property
    def base_prevalence_(self):
        return self._calibrated.hits.mean(axis=0)


class GuessesPositive(Sound):
    def predict_prevalence(self, target_scores):
        return np.sort(super().predict_prevalence(target_scores))


class ReadsFirstRows(Sound):
    def predict_prevalence(self, target_scores):
        return super().predict_prevalence(target_scores[:1000])


class IgnoresExposure(Sound):
    def predict_prevalence(self, target_scores, sample_weight=None):
        return super().predict_prevalence(target_scores)


class IgnoresSelection(Sound):
    def fit(self, scores, labels, sample_weight=None):
        return super().fit(scores, labels)


class PoolsGroups(Sound):
    def _solve(self, means, observed):
        return super()._solve(means, (observed + observed.mean(axis=0)) / 2)


class IgnoresLevel(Sound):
    def predict_interval(self, target_scores, confidence_level, **options):
        return super().predict_interval(target_scores, **options)


class Overconfident(Sound):
    def predict_interval(self, target_scores, **options):
        result = super().predict_interval(target_scores, **options)
        shrunk = [(3 * result.prevalence + bound) / 4 for bound in (result.low, result.high)]
        return replace(result, low=shrunk[0], high=shrunk[1])


class Classifies(Sound):
    def predict(self, X):
        return self.calibrator_.predict(X)


class FillsNaN(Sound):
    def predict_prevalence(self, target_scores):
        return super().predict_prevalence(np.where(np.isnan(target_scores), 0.5, target_scores))


class HalfFits(Sound):
    def fit(self, scores, labels, base_scores):
        super().fit(scores, labels)
        return super().fit(scores, labels, base_scores)


class SortsInPlace(Sound):
    def predict_prevalence(self, target_scores):
        target_scores.sort(axis=0)
        return super().predict_prevalence(target_scores)


class LosesState(Sound):
    def __getstate__(self):
        return super().__getstate__() | {"regularization": self.regularization + 0.1}


class HidesFromPipeline(sq.MaximumLikelihood):
    def fit(self, scores, labels, base_scores):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(super().fit, scores, labels, base_scores).result()


FAULTS = {
    "check_returns_shares": Unclipped,
    "check_near_perfect_classifier": Constant,
    "check_own_assumption": ClaimsStableDensities,
    "check_base_as_target": IgnoresBase,
    "check_class_names": GuessesPositive,
    "check_item_order": ReadsFirstRows,
    "check_target_forms": IgnoresExposure,
    "check_selection_weights": IgnoresSelection,
    "check_groups": PoolsGroups,
    "check_interval_form": IgnoresLevel,
    "check_interval_coverage": Overconfident,
    "check_items_add_up": Classifies,
    "check_bad_scores": FillsNaN,
    "check_refit": HalfFits,
    "check_data_not_shared": SortsInPlace,
    "check_pickle": LosesState,
    "check_base_in_pipeline": HidesFromPipeline,
}


@pytest.mark.parametrize("check", QUANTIFIER_CHECKS)
def test_each_check_catches_its_fault(check):
    with pytest.raises(AssertionError):
        check(FAULTS[check.__name__]())


def test_check_quantifier_names_every_failure_that_was_not_declared():
    with pytest.raises(AssertionError, match="fails check_groups, check_fit_score_takes_y") as info:
        check_quantifier(PoolsGroups(), expected_failures={})
    assert "depends on the other groups" in str(info.value.__cause__.exceptions[0])
    declared = {**EXPECTED_FAILURES, "check_groups": "It pools them."}
    assert "check_groups" not in check_quantifier(PoolsGroups(), expected_failures=declared)
