from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skquant import metrics

TRUE = [[0.5, 0.3, 0.2], [1, 0, 0], [0.02, 0.08, 0.9]]
ESTIMATED = [[0.1, 0.3, 0.6], [0.9, 0.07, 0.03], [0, 0.25, 0.75]]
# QuaPy 0.2.3: quapy.error.ae, se, rae and kld on the rows above, the last two with eps=1/500.
QUAPY = {
    metrics.absolute_error: [0.26666666666666666, 0.06666666666666667, 0.11333333333333333],
    metrics.squared_error: [0.10666666666666667, 0.005266666666666666, 0.017266666666666666],
    partial(metrics.relative_absolute_error, bag_size=250): [
        0.9256702562686546,
        16.699933466400534,
        1.049519586104952,
    ],
    partial(metrics.kl_divergence, bag_size=250): [
        0.5759631995419536,
        0.09208431787669882,
        0.12400161232110063,
    ],
}


@pytest.mark.parametrize(("metric", "expected"), QUAPY.items())
def test_matches_quapy(metric, expected):
    assert_allclose(metric(TRUE, ESTIMATED), expected, rtol=1e-12)


@pytest.mark.parametrize("metric", QUAPY)
@settings(derandomize=True, max_examples=20, deadline=None)
@given(seed=st.integers(0, 1000), n_classes=st.integers(2, 100))
def test_a_batch_equals_separate_calls(metric, seed, n_classes):
    rng = np.random.default_rng(seed)
    true = rng.dirichlet(np.full(n_classes, 0.1), 3)
    estimated = rng.dirichlet(np.full(n_classes, 0.1), (2, 3))
    separate = [[metric(*pair) for pair in zip(true, row, strict=True)] for row in estimated]
    assert_allclose(metric(true, estimated), separate)
    assert np.min(separate) > 0
    assert_allclose(metric(true, true), 0)


@pytest.mark.parametrize("metric", [metrics.relative_absolute_error, metrics.kl_divergence])
def test_each_bag_has_its_own_size(metric):
    sizes = [10, 250, 4000]
    separate = [metric(t, e, bag_size=n) for t, e, n in zip(TRUE, ESTIMATED, sizes, strict=True)]
    assert_allclose(metric(TRUE, ESTIMATED, bag_size=sizes), separate)


@pytest.mark.parametrize("estimated", [0.2, [0.2], [80, 20], [1.2, -0.2], [np.nan, 1], [1, 0, 0]])
def test_refuses_what_is_not_a_share_per_class(estimated):
    with pytest.raises(ValueError, match="estimated has"):
        metrics.absolute_error([0.8, 0.2], estimated)


@pytest.mark.parametrize("bag_size", [0, 1 / 500, np.nan, [10, 20]])
def test_refuses_a_bad_bag_size(bag_size):
    with pytest.raises(ValueError, match="bag_size must"):
        metrics.kl_divergence(TRUE, ESTIMATED, bag_size=bag_size)
