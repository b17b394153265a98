"""Checks of the assumptions behind an estimate. Print a result for its verdict."""

from skquant.diagnostics._change import ClassifierChange, detect_classifier_change
from skquant.diagnostics._compare import AssumptionComparison, compare_assumptions
from skquant.diagnostics._fit import FitCheck, check_fit
from skquant.diagnostics._second_sample import SecondSampleCheck, check_second_sample
from skquant.diagnostics._two_classifiers import TwoClassifierCheck, check_two_classifiers

__all__ = [
    "AssumptionComparison",
    "ClassifierChange",
    "FitCheck",
    "SecondSampleCheck",
    "TwoClassifierCheck",
    "check_fit",
    "check_second_sample",
    "check_two_classifiers",
    "compare_assumptions",
    "detect_classifier_change",
]
