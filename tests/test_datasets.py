import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from skquant import datasets


@pytest.mark.parametrize(
    ("name", "assumption", "base", "target", "published_mean_score"),
    [
        ("intrinsic-strong", "densities", 0.2, 0.6, 0.3968),
        ("intrinsic-weak", "densities", 0.2, 0.6, 0.3536),
        ("extrinsic-strong", "curve", 0.2316, 0.5927, 0.3941),
        ("extrinsic-weak", "curve", 0.3102, 0.3342, 0.3945),
    ],
)
def test_scenarios_match_the_paper(name, assumption, base, target, published_mean_score):
    data = datasets.make_scenario(name, n_base=300_000, n_target=200_000, random_state=0)
    assert data.assumption == assumption
    assert_allclose(data.base_prevalence, [1 - base, base], atol=5e-5)
    assert_allclose(data.target_prevalence, [1 - target, target], atol=5e-5)
    assert_allclose([data.base_labels.mean(), data.target_labels.mean()], [base, target], atol=4e-3)
    assert_allclose(data.base_scores.mean(), published_mean_score, atol=4e-3)
    assert data.target_scores.shape == (200_000,)


@pytest.mark.parametrize("name", datasets.SCENARIOS)
def test_the_seed_decides_the_draw(name):
    first, again, other = (
        datasets.make_scenario(name, n_base=50, n_target=50, random_state=seed)
        for seed in (1, 1, 2)
    )
    assert_array_equal(first.target_scores, again.target_scores)
    assert_array_equal(first.target_labels, again.target_labels)
    assert not np.array_equal(first.target_scores, other.target_scores)


@pytest.mark.parametrize("n_classes", [3, 100])
@pytest.mark.parametrize("intrinsic", [True, False])
def test_many_class_labels_follow_the_stated_posterior(n_classes, intrinsic):
    rng = np.random.default_rng(0)
    shares, bias = rng.dirichlet(np.ones(n_classes)), rng.normal(size=n_classes)
    make = datasets.make_intrinsic_multiclass if intrinsic else datasets.make_extrinsic_multiclass
    scores, labels = make(30_000, shares, temperature=0.5, bias=bias, random_state=1)
    posterior = softmax(0.5 * (np.log(scores) - bias) + intrinsic * np.log(shares), axis=1)
    observed = np.bincount(labels, minlength=n_classes) / len(labels)
    assert_allclose(posterior.mean(axis=0), observed, atol=0.006)
    accuracy = np.mean(posterior.argmax(axis=1) == labels)
    assert_allclose(posterior.max(axis=1).mean(), accuracy, atol=0.01)
    assert np.allclose(observed, shares, atol=0.006) == intrinsic


@pytest.mark.parametrize(
    ("make", "arguments"),
    [
        (datasets.make_scenario, {"name": "strong"}),
        (datasets.make_intrinsic, {"n_items": 0}),
        (datasets.make_intrinsic, {"prevalence": 20}),
        (datasets.make_intrinsic, {"positive": (1, -1)}),
        (datasets.make_extrinsic, {"mixture": [0.5, 0.5]}),
        (datasets.make_extrinsic, {"high": 3}),
        (datasets.make_intrinsic_multiclass, {"prevalence": [0.5, 0.6], "n_items": 5}),
        (datasets.make_extrinsic_multiclass, {"bias": [0], "mixture": [1, 0], "n_items": 5}),
    ],
)
def test_errors_name_the_argument(make, arguments):
    with pytest.raises(ValueError, match=f"^{next(iter(arguments))} "):
        make(**arguments)
