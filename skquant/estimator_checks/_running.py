"""Running the checks, at once or as pytest cases."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from types import MappingProxyType
from typing import Any
from unittest import SkipTest

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_array
from sklearn.utils.estimator_checks import estimator_checks_generator

from skquant._typing import Array
from skquant.estimator_checks._quantifier import QUANTIFIER_CHECKS
from skquant.exceptions import PrevalenceWarning
from skquant.source import ScoreSource
from skquant.techniques import ClassifyAndCount

EXPECTED_FAILURES: Mapping[str, str] = MappingProxyType(
    {
        "check_fit_score_takes_y": "It wants fit's second argument to be named y, not labels.",
        "check_sample_weight_equivalence_on_dense_data": (
            "It passes y by name, and takes weights for repeats. Here they are inverse selection "
            "probabilities of any scale, which check_selection_weights tests."
        ),
        "check_methods_subset_invariance": (
            "An item's prediction depends on the rest of its batch, which sets the shares."
        ),
    }
)


def _score_features(X: Any) -> Array:
    # A sigmoid would give all features near 100, which some checks use, the same score.
    return (1 + np.sin(check_array(X).mean(axis=1))) / 2


def with_feature_source(estimator: Any) -> Any:
    """A clone that scores any matrix of features, as scikit-learn's checks require.

    Its source is a fixed function that validates its input. Given scores alone, scikit-learn
    would run next to none of its checks.
    """
    return clone(estimator).set_params(source=ScoreSource(_score_features))


def _declared(estimator: Any, given: Mapping[str, str] | None) -> Mapping[str, str]:
    if given is not None:
        return given
    declared = dict(EXPECTED_FAILURES)
    if isinstance(estimator, ClassifyAndCount):
        del declared["check_methods_subset_invariance"]  # it alone judges each item by itself
    return declared


def _cases(estimator: Any) -> Iterator[tuple[str, Any, Callable[[Any], None]]]:
    bare = clone(estimator).set_params(source=None)
    own = [(bare, check) for check in QUANTIFIER_CHECKS]
    for instance, check in [*own, *estimator_checks_generator(with_feature_source(estimator))]:
        yield getattr(check, "func", check).__name__, instance, partial(_run_quietly, check)


def _run_quietly(check: Callable[[Any], None], estimator: Any) -> None:
    with warnings.catch_warnings():
        # Many of scikit-learn's checks use labels that have nothing to do with the features.
        warnings.simplefilter("ignore", PrevalenceWarning)
        check(clone(estimator))


def check_quantifier(
    estimator: Any, *, expected_failures: Mapping[str, str] | None = None
) -> list[str]:
    """Run every check on an unfitted technique, and return the names of those that it passed.

    Parameters
    ----------
    estimator : technique
        It must have a ``source`` parameter, which the checks set on their own clones.
    expected_failures : dict, optional
        From the name of each check to leave out, to the reason. The default is those of
        ``EXPECTED_FAILURES`` that apply to the technique.

    Raises
    ------
    AssertionError
        Naming every check that failed. Its cause holds their tracebacks.

    Examples
    --------
    >>> import skquant as sq
    >>> len(check_quantifier(sq.ProbabilisticCount())) > 50
    True
    """
    passed, failed, declared = [], {}, _declared(estimator, expected_failures)
    for name, instance, check in _cases(estimator):
        if name in declared:
            continue
        try:
            check(instance)
        except SkipTest:
            continue
        except Exception as error:
            failed[name] = error
        else:
            passed.append(name)
    if failed:
        causes = ExceptionGroup("failed checks", list(failed.values()))
        raise AssertionError(f"{estimator!r} fails {', '.join(failed)}.") from causes
    return passed


def parametrize_with_quantifier_checks(
    estimators: Iterable[Any], *, expected_failures: Mapping[str, str] | None = None
) -> Any:
    """A pytest decorator for ``def test(estimator, check): check(estimator)``.

    The checks are those of :func:`check_quantifier`. The expected failures are marked as strict
    xfails, so one that passes is reported.
    """
    import pytest

    cases = []
    for estimator in estimators:
        declared, title = _declared(estimator, expected_failures), "".join(repr(estimator).split())
        for name, instance, check in _cases(estimator):
            reason = declared.get(name)
            marks = [] if reason is None else [pytest.mark.xfail(reason=reason, strict=True)]
            cases.append(pytest.param(instance, check, id=f"{title}-{name}", marks=marks))
    return pytest.mark.parametrize(("estimator", "check"), cases)
