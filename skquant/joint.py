"""The joint distribution of score and class."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skquant._scores.scale import as_columns
from skquant._typing import Array
from skquant._validation import check_length, check_scores, check_weights

__all__ = ["JointDistribution"]


@dataclass(frozen=True, eq=False, repr=False)
class JointDistribution:
    """The probability of each pair of a score and a class.

    Build it from either of its two views, and read off the other. Densities are probability
    masses at ``scores``.

    Attributes
    ----------
    scores : ndarray of shape (n_points,) or (n_points, n_classes)
    mass : ndarray of shape (n_points, n_classes)
        Sums to 1.

    Examples
    --------
    >>> joint = JointDistribution.from_curve([0.0, 1.0], [0.1, 0.8], [0.75, 0.25])
    >>> joint.prevalence
    array([0.725, 0.275])
    >>> joint.with_prevalence([0.5, 0.5]).score_density.round(3)
    array([0.602, 0.398])
    """

    scores: Array
    mass: Array

    @classmethod
    def from_curve(cls, scores: Any, curve: Any, score_density: Any = None) -> "JointDistribution":
        """From each class's chance at each score, and the scores' weights (equal by default).

        ``curve`` is (n_points, n_classes), or (n_points,) for the second of two classes.
        """
        scores = check_scores(scores, "scores")
        curve = _check_masses(as_columns(check_scores(curve, "curve")), len(scores), "curve")
        if not np.allclose(curve.sum(axis=1), 1, atol=1e-3):
            raise ValueError("curve has rows that do not sum to 1. Pass class probabilities.")
        density = np.ones(len(scores)) if score_density is None else score_density
        return cls(scores, curve * _as_shares(density, len(scores), "score_density")[:, None])

    @classmethod
    def from_class_densities(
        cls, scores: Any, prevalence: Any, class_densities: Any
    ) -> "JointDistribution":
        """From the class shares and each class's weights, of shape (n_points, n_classes)."""
        scores, densities = check_scores(scores, "scores"), np.asarray(class_densities, float)
        densities = _check_masses(densities, len(scores), "class_densities")
        shares = _as_shares(prevalence, densities.shape[1], "prevalence")
        if ((shares > 0) & (densities.sum(axis=0) == 0)).any():
            raise ValueError("class_densities is all zero for a class whose share is positive.")
        return cls(scores, normalize(densities, axis=0) * shares)

    @property
    def prevalence(self) -> Array:
        """Each class's share."""
        return self.mass.sum(axis=0)

    @property
    def score_density(self) -> Array:
        """P(score), of shape (n_points,)."""
        return self.mass.sum(axis=1)

    @property
    def curve(self) -> Array:
        """P(class | score), of shape (n_points, n_classes)."""
        return normalize(self.mass, axis=1)

    @property
    def class_densities(self) -> Array:
        """P(score | class), of shape (n_points, n_classes)."""
        return normalize(self.mass, axis=0)

    def with_prevalence(self, prevalence: Any) -> "JointDistribution":
        """Extrapolate with stable class densities."""
        return self.from_class_densities(self.scores, prevalence, self.mass)

    def with_score_density(self, score_density: Any) -> "JointDistribution":
        """Extrapolate with a stable curve, to new weights on the same scores."""
        return self.from_curve(self.scores, self.curve, score_density)

    def __repr__(self) -> str:
        return f"JointDistribution({len(self.mass)} scores, prevalence={self.prevalence.round(4)})"


def normalize(mass: Array, axis: int = -1) -> Array:
    """Scale to a sum of 1 along ``axis``; all zeros stay zeros."""
    total = mass.sum(axis=axis, keepdims=True)
    return mass / (total + (total == 0))


def _check_masses(masses: Array, n_points: int, name: str) -> Array:
    check_length(masses, n_points, name)
    if masses.ndim != 2 or not (np.isfinite(masses) & (masses >= 0)).all():
        raise ValueError(f"{name} must be non-negative, with one column per class.")
    return masses


def _as_shares(values: Any, length: int, name: str) -> Array:
    values = check_weights(values, length, name)
    if not values.any():
        raise ValueError(f"{name} is all zero. Pass some positive weight.")
    return normalize(values)
