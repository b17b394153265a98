"""Three accounts of how a group's offset from the pooled curve comes about.

Each is linear and Gaussian, given the sizes of its effects:

- a stable curve: the offset is zero, up to the curve's own error;
- stable densities: it is the one that gives the maximum-likelihood share, up to that share's error;
- drift: it follows the group's scores to a learned degree, plus shared effects and its own.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from skquant._typing import Array
from skquant.learned_shift._effects import Effect
from skquant.learned_shift._keys import Places
from skquant.learned_shift._profiles import Histograms, Profiles

_ASSUMPTION_PRIOR = 0.2
# Priors in log odds. The response to the scores runs from -1, where shares ignore them, upward.
_RESPONSE_MEAN, _RESPONSE_SIZE, _DENSITY_RESPONSE_SIZE = 0.5, 1.0, 0.3
_OWN_SIZE, _GROWING_SIZE, _SHARED_SIZE = 0.55, 0.3, 0.4
_CHANCE_MOVE = 4.0  # two standard errors, squared


class Terms(NamedTuple):
    """``offset = mean + own @ a[class] + common @ b + noise``, with standard normal ``a``, ``b``.

    The columns of ``own`` and the rows of ``variances`` are multiplied by the sizes that
    ``own_size`` and ``variance_size`` point to. Size 0 is fixed at 1.
    """

    mean: Array  # (classes, groups)
    own: Array  # (classes, groups, n_own)
    common: Array  # (classes, groups, n_common)
    variances: Array  # (n_variances, classes, groups)
    own_size: Array

    def variance(self, sizes: Array) -> Array:
        """The noise's variance for each row of ``sizes``."""
        return np.einsum("...v,vcg->...cg", sizes**2, self.variances)


@dataclass(frozen=True)
class Baseline:
    """The base as a whole, and the ways in which the pooled curve may be wrong."""

    whole: Histograms
    errors: Array  # (classes, nodes, n_errors): independent errors of the curve's log odds

    @property
    def share(self) -> Array:
        return self.whole.share(np.zeros((len(self.errors), 1)))

    @property
    def unexplained(self) -> Array:
        return self.whole.unexplained(np.zeros((len(self.errors), 1)))


@dataclass(frozen=True)
class Shifts:
    """What each group's scores say by themselves."""

    of_scores: Array  # how far the stable-curve share lies from the base's, in log odds
    score_noise: Array  # its variance
    of_labels: Array  # the offset under stable densities
    noise: Array  # its variance
    curve_errors: Array
    density_errors: Array
    places: Places

    @classmethod
    def of(cls, profiles: Profiles, places: Places, baseline: Baseline) -> "Shifts":
        zero, sizes = np.zeros(profiles.likeliest.shape), profiles.effective_sizes
        # About one item's worth of prior keeps a share of 0 or 1 at a finite offset.
        worth = sizes * (1 - baseline.unexplained)
        share = (worth * profiles.likeliest + baseline.share + 0.25) / (worth + 1.5)
        offset = profiles.offset(share)
        explained = 1 - profiles.unexplained(offset)
        information = sizes * share * (1 - share) * explained
        base_errors = baseline.whole.influence(zero[:, :1]) @ baseline.errors
        errors = profiles.influence(offset) @ baseline.errors
        errors -= baseline.unexplained[..., None] * base_errors
        # Where the scores say little, the prior holds the share, and errors are not amplified.
        explained = np.maximum(explained, (1 - baseline.unexplained) / 4)
        by_curve = profiles.share(zero)
        return cls(
            logit(by_curve) - logit(baseline.share),
            (1 - profiles.unexplained(zero)) / (sizes * by_curve * (1 - by_curve)),
            offset,
            1 / (information + 0.4),
            profiles.influence(zero) @ baseline.errors,
            errors / explained[..., None],
            places,
        )

    @property
    def tempered(self) -> Array:
        """The offset under stable densities, which a poor fit can send far out, held in."""
        return 3 * np.tanh(self.of_labels / 3)

    def change_since(self, earlier: "Shifts") -> Array:
        """The variance that a move of the same groups' scores adds to their offsets.

        The move may follow either assumption, or neither. One that chance explains adds little.
        """
        moves = (self.of_scores - earlier.of_scores) ** 2
        chance = _CHANCE_MOVE * (self.score_noise + earlier.score_noise)
        is_real = moves / (moves + chance + 1e-300)
        return is_real**2 * (moves + (self.tempered - earlier.tempered) ** 2) / 4


@dataclass(frozen=True)
class StableCurve:
    prior: float
    position = 0.0
    typical_sizes = ()

    def terms(self, shifts: Shifts) -> Terms:
        zero = np.zeros_like(shifts.noise)
        return _fixed(zero, shifts.curve_errors, zero)


@dataclass(frozen=True)
class StableDensities:
    prior: float
    position = 1.0
    typical_sizes = ()

    def terms(self, shifts: Shifts) -> Terms:
        return _fixed(shifts.of_labels, shifts.density_errors, shifts.noise)


def _fixed(mean: Array, errors: Array, variance: Array) -> Terms:
    return Terms(mean, errors, errors[..., :0], variance[None], np.zeros(errors.shape[2], int))


@dataclass(frozen=True)
class Drift:
    prior: float
    effects: list[Effect]
    position = 0.5

    @property
    def typical_sizes(self) -> tuple[float, ...]:
        """Of a group's own effect, of its part that grows with the shift, and of shared ones."""
        return (_OWN_SIZE, _GROWING_SIZE) + (_SHARED_SIZE,) * len(self.effects)

    def terms(self, shifts: Shifts) -> Terms:
        moved, one = shifts.of_scores, np.ones_like(shifts.noise)
        shared = [effect.columns(shifts.places) for effect in self.effects]
        own = [shifts.curve_errors, *(np.broadcast_to(c, (len(one), *c.shape)) for c in shared)]
        missed = [one * (1 - (columns**2).sum(axis=1)).clip(0) for columns in shared]
        return Terms(
            _RESPONSE_MEAN * moved,
            np.concatenate(own, axis=2),
            np.stack([_RESPONSE_SIZE * moved, _DENSITY_RESPONSE_SIZE * shifts.tempered], axis=2),
            np.array([0 * one, one, moved**2, *missed]),
            np.repeat([0, *range(3, 3 + len(shared))], [columns.shape[2] for columns in own]),
        )


Hypothesis = StableCurve | StableDensities | Drift


def make_hypotheses(candidates: list[list[Effect]]) -> list[Hypothesis]:
    """Each assumption starts with one chance in five, and time order with even odds."""
    unordered, *ordered = candidates
    drift = (1 - 2 * _ASSUMPTION_PRIOR) / (2 if ordered else 1)
    return [
        StableCurve(_ASSUMPTION_PRIOR),
        StableDensities(_ASSUMPTION_PRIOR),
        Drift(drift, unordered),
        *(Drift(drift / len(ordered), effects) for effects in ordered),
    ]
