"""The posterior of the groups' offsets, averaged over the hypotheses."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from skquant._typing import Array
from skquant.learned_shift._hypotheses import Hypothesis, Shifts
from skquant.learned_shift._labels import GroupLabels
from skquant.learned_shift._linear import Coefficients, Evidence, Loadings, SizeSampler, thin

# A group's own effect has heavy tails: mostly smaller than usual, at times larger, and one time in
# a hundred large however alike the others are.
_TAIL_CHANCES = np.array([0.84, 0.15, 0.01])
_TAIL_FACTORS = np.array([0.7, 2.4, 5.0])[:, None, None]
_TAIL_EXTRAS = np.array([0.0, 0.0, 1.0])[:, None, None]
_COMPONENTS_BY_ROUND = (6, 6, 6, 48)


class Component(NamedTuple):
    weight: float
    hypothesis: int
    coefficients: Coefficients


class Link(NamedTuple):
    """How some groups stand to the labeled groups with the same keys."""

    labeled: Shifts  # of any labeled group, where there is no such key
    evidence: Evidence  # zero there
    is_known: Array
    is_same: Array  # whether the items are the same too


@dataclass(frozen=True)
class Offsets:
    """Some groups' offsets under one component: ``shared + carried * own effect + fresh noise``."""

    shared: Loadings
    as_labeled: Loadings
    evidence: Evidence
    own_variance: Array
    carried: Array
    fresh_variance: Array

    def _own_effect(self, around: Array, doubt: Array | float) -> tuple[Array, Array, Array]:
        """The chance, mean and variance (tails, ...) of the own effect, given the shared part."""
        precision, pull = (each[..., None] for each in self.evidence)
        prior = (_TAIL_FACTORS * self.own_variance + _TAIL_EXTRAS)[..., None]
        pull, variance = pull - precision * around, prior / (1 + prior * precision)
        fit = (pull**2 * variance - np.log1p(prior * precision)) / 2
        chances = softmax(fit + np.log(_TAIL_CHANCES)[:, None, None, None], axis=0)
        return chances, pull * variance, variance

    def moments(self) -> tuple[Array, Array]:
        around = self.as_labeled.mean[..., None]
        chances, means, variances = (each[..., 0] for each in self._own_effect(around, 0))
        own, variance = (chances * means).sum(axis=0), (chances * variances).sum(axis=0)
        kept = 1 - self.carried * variance * self.evidence.precision
        variance += (chances * (means - own) ** 2).sum(axis=0)
        variance = self.carried**2 * variance + self.fresh_variance
        return self.shared.mean + self.carried * own, kept**2 * self.shared.variance + variance

    def draw(
        self, n_draws: int, shared_rng: np.random.Generator, rng: np.random.Generator
    ) -> Array:
        n_classes, _, n_own = self.shared.own.shape
        normal = (
            shared_rng.standard_normal((n_classes, n_own, n_draws)),
            shared_rng.standard_normal((self.shared.common.shape[2], n_draws)),
        )
        chances, means, variances = self._own_effect(self.as_labeled.draw(*normal), 0)
        shape = means.shape[1:]
        tail = (rng.random(shape) > chances.cumsum(axis=0)[:-1]).sum(axis=0)
        variance = self.carried[..., None] ** 2 * tail.choose(variances)
        variance += self.fresh_variance[..., None]
        mean = self.shared.draw(*normal) + self.carried[..., None] * tail.choose(means)
        return mean + np.sqrt(variance) * rng.standard_normal(shape)


@dataclass(frozen=True)
class Posterior:
    hypotheses: list[Hypothesis]
    chances: Array
    components: list[Component]

    def offsets(self, shifts: Shifts, link: Link) -> Iterator[tuple[Component, Offsets]]:
        used = {component.hypothesis for component in self.components}
        is_plain = link.labeled is shifts or not (link.is_known & ~link.is_same).any()
        # Within a group, a change of the scores may follow either assumption, or neither.
        change = (shifts.tempered - link.labeled.tempered) ** 2 / 4
        change += (shifts.of_scores - link.labeled.of_scores) ** 2 / 4
        for h in sorted(used):
            terms = self.hypotheses[h].terms(shifts)
            labeled = terms if is_plain else self.hypotheses[h].terms(link.labeled)
            for component in (each for each in self.components if each.hypothesis == h):
                fitted = component.coefficients
                shared, now = fitted.loadings(terms), terms.variance(fitted.sizes)
                then = np.where(link.is_known, labeled.variance(fitted.sizes), now)
                # The first variance is sampling noise, which other items do not share.
                passing = labeled.variances[0] / np.maximum(then, 1e-300)
                carried = np.where(link.is_known & ~link.is_same, 1 - passing, 1)
                fresh = (now - carried**2 * then).clip(0) + link.is_known * change
                as_labeled = shared if is_plain else fitted.loadings(labeled)
                yield component, Offsets(shared, as_labeled, link.evidence, then, carried, fresh)

    def moments(self, shifts: Shifts, link: Link) -> tuple[Array, Array]:
        first, second = np.zeros((2, *shifts.noise.shape))
        for component, offsets in self.offsets(shifts, link):
            mean, variance = offsets.moments()
            first += component.weight * mean
            second += component.weight * (mean**2 + variance)
        return first, np.maximum(second - first**2, 1e-9)


def fit_posterior(hypotheses: list[Hypothesis], shifts: Shifts, labels: GroupLabels) -> Posterior:
    """Alternate between approximating the labels' likelihood and solving the linear models."""
    terms = [hypothesis.terms(shifts) for hypothesis in hypotheses]
    samplers = [SizeSampler(hypothesis.typical_sizes) for hypothesis in hypotheses]
    everywhere = np.ones(shifts.noise.shape[1], dtype=bool)
    moments = np.zeros_like(shifts.noise), np.ones_like(shifts.noise)
    for n_components in _COMPONENTS_BY_ROUND:
        evidence = labels.update(*moments, n_steps=3)
        steps = [s.step(t, evidence) for s, t in zip(samplers, terms, strict=True)]
        points = [(h, row) for h, (sizes, _) in enumerate(steps) for row in sizes]
        by_hypothesis = [w + np.log(h.prior) for (_, w), h in zip(steps, hypotheses, strict=True)]
        order = np.lexsort(([row[:2].sum() for _, row in points], [h for h, _ in points]))
        components = []
        for at, weight in zip(*thin(np.hstack(by_hypothesis), order, n_components), strict=True):
            h, sizes = points[at]
            components.append(Component(weight, h, Coefficients.fit(terms[h], evidence, sizes)))
        chances = softmax([logsumexp(each) for each in by_hypothesis])
        posterior = Posterior(hypotheses, chances, components)
        moments = posterior.moments(shifts, Link(shifts, evidence, everywhere, everywhere))
    return posterior
