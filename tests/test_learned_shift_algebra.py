"""LearnedShift's linear model against dense formulas and numerical integration."""

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.special import logsumexp, softmax
from scipy.stats import gamma, halfnorm, multivariate_normal, norm

from skquant.learned_shift._hypotheses import Terms
from skquant.learned_shift._linear import Coefficients, Evidence, SizeSampler, _factor


def test_the_linear_model_matches_dense_gaussian_formulas():
    rng, sizes = np.random.default_rng(0), np.array([1.0, 0.7])
    own, common = rng.normal(size=(3, 7, 4)), rng.normal(size=(3, 7, 2))
    terms = Terms(
        rng.normal(size=(3, 7)), own, common, rng.random((2, 3, 7)), np.array([0, 0, 1, 1])
    )
    observed, precision = rng.normal(size=(3, 7)), 0.5 + rng.random((3, 7))
    evidence = Evidence(precision, precision * observed)

    def covariances(sizes):
        design = np.hstack([block_diag(*own * sizes[terms.own_size]), common.reshape(21, 2)])
        shared = design @ design.T
        return shared, shared + np.diag((terms.variance(sizes) + 1 / precision).ravel())

    shared, total = covariances(sizes)
    gain, gaps = shared @ np.linalg.inv(total), (observed - terms.mean).ravel()
    loadings = Coefficients.fit(terms, evidence, sizes).loadings(terms)
    assert loadings.mean.ravel() == pytest.approx(terms.mean.ravel() + gain @ gaps)
    assert loadings.variance.ravel() == pytest.approx(np.diag(shared - gain @ shared))
    both = np.array([sizes, [1.0, 2.0]])
    expected = [multivariate_normal(cov=covariances(row)[1]).logpdf(gaps) for row in both]
    assert np.diff(_factor(terms, evidence, both)[0]) == pytest.approx(np.diff(expected))


@pytest.mark.parametrize("n_groups", [5, 2000])
def test_sampled_sizes_match_a_fine_grid(n_groups):
    observed, one = np.random.default_rng(0).normal(0, 1.3, (1, n_groups)), np.ones((1, n_groups))
    empty = np.zeros((1, n_groups, 0))
    terms = Terms(0 * one, empty, empty, np.array([0 * one, one]), np.zeros(0, int))
    sampler, grid = SizeSampler((0.6,)), np.linspace(0.001, 4, 2000)
    for _ in range(4):
        sizes, weights = sampler.step(terms, Evidence(one, observed))
    logs = norm.logpdf(observed, 0, np.hypot(1, grid)[:, None]).sum(axis=1)
    logs += gamma.logpdf(grid, 2, scale=0.3) + np.log(grid[1] - grid[0])
    assert softmax(weights) @ sizes[:, 1] == pytest.approx(softmax(logs) @ grid, rel=0.05)
    constant = (n_groups * np.log(2 * np.pi) - 1) / 2
    assert logsumexp(weights) == pytest.approx(logsumexp(logs) + constant, abs=0.15)


def test_without_evidence_the_sizes_follow_their_priors():
    one, empty = np.ones((1, 3)), np.zeros((1, 3, 0))
    terms = Terms(0 * one, empty, empty, np.array([0 * one, one, one]), np.zeros(0, int))
    sizes, weights = SizeSampler((0.6, 0.4)).step(terms, Evidence(1e-9 * one, 0 * one))
    medians = gamma.median(2, scale=0.3), halfnorm.median(scale=0.4 / halfnorm.mean())
    assert softmax(weights) @ sizes[:, 1:] == pytest.approx([0.6, 0.4], rel=0.03)
    assert np.median(sizes[:, 1:], axis=0) == pytest.approx(medians, rel=0.03)
