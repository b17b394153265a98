"""The posterior of the groups' offsets: a mixture over hypotheses and their effects' sizes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import logsumexp, softmax

from skquant._typing import Array
from skquant.joint import normalize
from skquant.learned_shift._hypotheses import Drift, Hypothesis, Shifts
from skquant.learned_shift._labels import GroupLabels
from skquant.learned_shift._linear import Coefficients, Evidence, Loadings, SizeSampler, thin

# A group's own effect has heavy tails: mostly smaller than usual, at times larger, and one time in
# a hundred large however alike the others are.
_TAIL_CHANCES = np.array([0.84, 0.15, 0.01])[:, None, None, None]
_TAIL_FACTORS = np.array([0.7, 2.4, 5.0])[:, None, None]
_TAIL_EXTRAS = np.array([0.0, 0.0, 1.0])[:, None, None]
_DRIFT_COMPONENTS_BY_ROUND = (5, 5, 5, 32)
# Labels cannot tell no drift from a little, so intervals give exact assumptions lower odds.
_WARINESS = 0.2


class Component(NamedTuple):
    weight: float
    hypothesis: Hypothesis
    coefficients: Coefficients


class Link(NamedTuple):
    """How some groups stand to the labeled groups with the same keys."""

    labeled: Shifts  # of an arbitrary labeled group, where there is no such key
    evidence: Evidence  # zero there
    is_known: Array
    is_same: Array  # whether the items are the same too

    @classmethod
    def to_itself(cls, shifts: Shifts, evidence: Evidence) -> Self:
        everywhere = np.ones(shifts.noise.shape[1], dtype=bool)
        return cls(shifts, evidence, everywhere, everywhere)


@dataclass(frozen=True)
class Offsets:
    """Some groups' offsets in one component: ``shared + carried * own effect + fresh noise``."""

    shared: Loadings
    as_labeled: Loadings  # the shared part for the items that the labels came from
    evidence: Evidence
    own_variance: Array
    carried: Array
    fresh_variance: Array

    def _own_effect(self, shared: Array) -> tuple[Array, Array, Array]:
        """The chance, mean and variance of the own effect in each tail, given the shared part."""
        precision, pull = (each[..., None] for each in self.evidence)
        prior = (_TAIL_FACTORS * self.own_variance + _TAIL_EXTRAS)[..., None]
        pull, variance = pull - precision * shared, prior / (1 + prior * precision)
        fit = pull**2 * (variance / 2) + np.log(_TAIL_CHANCES / np.sqrt(1 + prior * precision))
        return softmax(fit, axis=0), pull * variance, variance

    def moments(self) -> tuple[Array, Array, Array]:
        """The mean, the variance, and the part of that which is the group's own."""
        by_tail = self._own_effect(self.as_labeled.mean[..., None])
        chances, means, variances = (each[..., 0] for each in by_tail)
        effect, variance = (chances * means).sum(axis=0), (chances * variances).sum(axis=0)
        kept = 1 - self.carried * variance * self.evidence.precision
        variance += (chances * (means - effect) ** 2).sum(axis=0)
        own = self.carried**2 * variance + self.fresh_variance
        return self.shared.mean + self.carried * effect, kept**2 * self.shared.variance + own, own

    def draw(self, uniform: Array, normal: Array, shared_rng: np.random.Generator) -> Array:
        """Offsets, from each group's own random numbers and a generator that all groups share."""
        (n_classes, _, n_own), n_draws = self.shared.own.shape, normal.shape[2]
        coefficients = (
            shared_rng.standard_normal((n_classes, n_own, n_draws)),
            shared_rng.standard_normal((self.shared.common.shape[2], n_draws)),
        )
        chances, means, variances = self._own_effect(self.as_labeled.draw(*coefficients))
        tail = (uniform > chances[0]).astype(np.intp) + (uniform > 1 - chances[2])
        carried = self.carried[..., None]
        variance = carried**2 * tail.choose(variances) + self.fresh_variance[..., None]
        mean = self.shared.draw(*coefficients) + carried * tail.choose(means)
        return mean + np.sqrt(variance) * normal


@dataclass(frozen=True)
class Posterior:
    chances: Array  # of each hypothesis
    components: list[Component]

    @property
    def weights(self) -> Array:
        return normalize(np.array([component.weight for component in self.components]))

    @property
    def wary_weights(self) -> Array:
        is_drift = [isinstance(component.hypothesis, Drift) for component in self.components]
        return normalize(self.weights * np.where(is_drift, 1, _WARINESS))

    def offsets(self, shifts: Shifts, link: Link) -> Iterator[Offsets]:
        """The groups' offsets in each component."""
        has_other_items, hypothesis = link.is_known & ~link.is_same, None
        change = shifts.change_since(link.labeled)
        for component in self.components:
            if component.hypothesis is not hypothesis:
                hypothesis = component.hypothesis
                terms = hypothesis.terms(shifts)
                labeled = hypothesis.terms(link.labeled) if has_other_items.any() else terms
            fitted = component.coefficients
            shared, now = fitted.loadings(terms), terms.variance(fitted.sizes)
            then = np.where(has_other_items, labeled.variance(fitted.sizes), now)
            # The first variance is sampling noise, which other items do not share.
            carried = 1 - has_other_items * labeled.variances[0] / np.maximum(then, 1e-300)
            fresh = (now - carried**2 * then).clip(0) + has_other_items * change
            as_labeled = shared if labeled is terms else fitted.loadings(labeled)
            yield Offsets(shared, as_labeled, link.evidence, then, carried, fresh)

    def moments(self, shifts: Shifts, link: Link) -> tuple[Array, Array]:
        means, variances, _ = zip(*(o.moments() for o in self.offsets(shifts, link)), strict=True)
        mean = np.tensordot(self.weights, means, axes=1)
        variance = np.tensordot(self.weights, variances + (means - mean) ** 2, axes=1)
        return mean, np.maximum(variance, 1e-9)


def fit_posterior(
    hypotheses: list[Hypothesis], shifts: Shifts, labels: GroupLabels
) -> tuple[Posterior, Array]:
    """The posterior, and the labeled groups' mean offsets under it.

    Each round approximates the labels' likelihood anew, and moves the sizes toward their posterior.
    """
    terms = [hypothesis.terms(shifts) for hypothesis in hypotheses]
    samplers = [SizeSampler(hypothesis.typical_sizes) for hypothesis in hypotheses]
    moments = np.zeros_like(shifts.noise), np.ones_like(shifts.noise)
    for most in _DRIFT_COMPONENTS_BY_ROUND:
        evidence = labels.update(*moments)
        sampled = [s.step(t, evidence) for s, t in zip(samplers, terms, strict=True)]
        chances = softmax(
            [np.log(h.prior) + logsumexp(w) for h, (_, w) in zip(hypotheses, sampled, strict=True)]
        )
        drifts = chances * [isinstance(hypothesis, Drift) for hypothesis in hypotheses]
        components = []
        for h in np.flatnonzero(chances > 1e-3):
            n_points = 1 + int(most * normalize(drifts)[h])
            for sizes, weight in zip(*thin(*sampled[h], n_points), strict=True):
                fitted = Coefficients.fit(terms[h], evidence, sizes)
                components.append(Component(weight * chances[h], hypotheses[h], fitted))
        posterior = Posterior(chances, components)
        moments = posterior.moments(shifts, Link.to_itself(shifts, evidence))
    return posterior, moments[0]
