from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from scipy.special import softmax

import skquant as sq

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=30, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


def _draw(n_items, shares, seed, separation=1.8):
    """Overconfident scores under label shift. RandomState's stream never changes."""
    rng = np.random.RandomState(seed)
    labels = rng.choice(len(shares), n_items, p=shares)
    logits = rng.normal(size=(n_items, len(shares)))
    logits[np.arange(n_items), labels] += separation
    scores = softmax(1.2 * logits, axis=1)
    return scores[:, 1] if len(shares) == 2 else scores, labels


@pytest.fixture(scope="session")
def draw():
    return _draw


@pytest.fixture(scope="session", params=[2, 3], ids=["two classes", "three classes"])
def job(request):
    """A base, a sample that overweights its uncertain items, and a shifted target."""
    before, after = {2: ([0.8, 0.2], [0.4, 0.6]), 3: ([0.5, 0.3, 0.2], [0.1, 0.3, 0.6])}[
        request.param
    ]
    base, base_labels = _draw(20_000, before, 0)
    target, target_labels = _draw(6_000, after, 1)
    picked = sq.select_calibration_sample(base, 2000, method="equal", random_state=0).indices
    return SimpleNamespace(
        base=base,
        base_labels=base_labels,
        fit_args=(base[picked], base_labels[picked], base),
        target=target,
        truth=np.bincount(target_labels) / len(target),
    )


@pytest.fixture(
    params=[
        sq.ClassifyAndCount(),
        sq.ProbabilisticCount(),
        sq.CalibratedCount(),
        sq.AdjustedCount(),
        sq.ProbabilisticAdjustedCount(),
        sq.MixtureModel(),
        sq.MedianSweep(),
        sq.MaximumLikelihood(),
    ],
    ids=repr,
)
def fitted(request, job):
    return type(request.param)().fit(*job.fit_args)
