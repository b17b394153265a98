import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import skquant as sq
from skquant import JointDistribution


def test_bayes_rule_by_hand():
    joint = JointDistribution.from_class_densities([0, 1], [0.9, 0.1], [[0.8, 0.1], [0.2, 0.9]])
    assert_allclose(joint.score_density, [0.73, 0.27])
    assert_allclose(joint.curve[:, 1], [1 / 73, 1 / 3])


@given(st.integers(0, 1000), st.integers(2, 6))
def test_each_view_gives_the_other(seed, n_classes):
    rng = np.random.default_rng(seed)
    curve, density = rng.dirichlet(np.ones(n_classes), 9), rng.dirichlet(np.ones(9))
    first = JointDistribution.from_curve(np.arange(9), curve, density)
    second = JointDistribution.from_class_densities(
        first.scores, first.prevalence, first.class_densities
    )
    assert_allclose(second.curve, curve)
    assert_allclose(second.score_density, density)
    shares = rng.dirichlet(np.ones(n_classes))
    assert_allclose(first.with_prevalence(shares).class_densities, first.class_densities)
    assert_allclose(first.with_prevalence(shares).prevalence, shares)
    assert_allclose(first.with_score_density(np.ones(9)).prevalence, curve.mean(axis=0))


@pytest.mark.parametrize(
    ("curve", "density", "message"),
    [([0.5, 1.5], None, "non-negative"), ([0.5], None, "length"), ([0.5, 0.5], [0, 0], "all zero")],
)
def test_bad_views_are_refused(curve, density, message):
    with pytest.raises(ValueError, match=message):
        JointDistribution.from_curve([0, 1], curve, density)


def test_class_densities_are_the_bases_not_the_samples(job):
    joint = sq.MaximumLikelihood().fit(*job.fit_args).joint_
    for k in range(len(job.truth)):
        expected = job.base[job.base_labels == k].mean(axis=0)
        assert_allclose(joint.class_densities[:, k] @ joint.scores, expected, atol=0.025)


def test_target_joint_has_the_estimated_shares(fitted, job):
    joint = fitted.predict_joint(job.target)
    assert_allclose(joint.prevalence, fitted.predict_prevalence(job.target), atol=1e-3)
    assert_allclose(joint.score_density @ joint.scores, job.target.mean(axis=0), atol=1e-4)
