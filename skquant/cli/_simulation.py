"""The demo's data: a simulated year of posts on three platforms."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

FIRST_MONDAY = np.datetime64("2024-01-01")
N_WEEKS = 52
CHANGE_DAY = FIRST_MONDAY + 7 * 30
_POSTS_A_WEEK = 600


class Posts(NamedTuple):
    platform: np.ndarray
    week: np.ndarray  # its Monday
    day: np.ndarray
    score: np.ndarray
    is_toxic: np.ndarray


def simulate_posts(seed: int) -> Posts:
    """Posts whose classifier is replaced, on ``CHANGE_DAY``, by one that gives lower scores."""
    rng, weeks = np.random.default_rng([seed, N_WEEKS]), np.arange(N_WEEKS)
    shares = {
        "chat": 0.22 + 0.04 * np.sin(2 * np.pi * weeks / N_WEEKS),
        "forum": 0.10 + 0.16 * np.exp(-(((weeks - 15) / 4) ** 2)),
        "video": 0.06 + 0.12 * weeks / N_WEEKS,
    }
    n_posts = _POSTS_A_WEEK * N_WEEKS * len(shares)
    days, platform = np.sort(rng.integers(7 * N_WEEKS, size=n_posts)), rng.integers(3, size=n_posts)
    week = days // 7
    is_toxic = rng.random(n_posts) < np.array(list(shares.values()))[platform, week]
    # The classifier also mistakes one platform's slang for toxicity.
    logits = rng.normal(3.0 * is_toxic - 1.6, 1.1) + np.array([0.3, 0, 0])[platform]
    logits -= 1.0 * (FIRST_MONDAY + days >= CHANGE_DAY)
    names = np.array(list(shares))[platform]
    return Posts(names, FIRST_MONDAY + 7 * week, FIRST_MONDAY + days, expit(logits), is_toxic)
