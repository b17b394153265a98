"""Conformance checks for any technique: scikit-learn's whole battery, and a quantifier's own."""

from skquant.estimator_checks._quantifier import QUANTIFIER_CHECKS
from skquant.estimator_checks._running import (
    EXPECTED_FAILURES,
    check_quantifier,
    parametrize_with_quantifier_checks,
    with_feature_source,
)

__all__ = [
    "EXPECTED_FAILURES",
    "QUANTIFIER_CHECKS",
    "check_quantifier",
    "parametrize_with_quantifier_checks",
    "with_feature_source",
]
