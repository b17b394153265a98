"""The default two-class curve: a logistic line plus a smooth bend, sized by the evidence."""

import numpy as np
from scipy.special import expit, logit

from skquant._scores.scale import Scale
from skquant._typing import Array
from skquant.calibration._logistic import fit_logistic

K = dict(nodes=128, decay=1.5, rank=0.5, slope=10.0, prior=(0.0, 1.5), atom=1.0, soft=6.0)
_BEND_SIZES = np.geomspace(0.02, 30, 24)


class SplineCurve:
    def __init__(self, scale: Scale, scores: Array, hits: Array, weights: Array) -> None:
        self.scale = scale
        order = scores.argsort()
        scores, hits, weights = scores[order], hits[order], weights[order]
        self.limits = (-np.inf, np.inf)
        x = self._position(scores)
        inner = x[(scores > 0) & (scores < 1)] if scale.is_probability else x
        low, high = (inner[0], inner[-1]) if len(inner) else (-1.0, 1.0)
        self.limits = (low - 1.5, high + 1.5)
        x = x.clip(*self.limits)
        nodes, along, positives, trials, is_tie = _pool(x, hits, weights)
        if len(nodes) == 1:
            self.nodes, self.logits = nodes, logit(positives / trials)
            return
        mean = trials @ nodes / trials.sum()
        line = (nodes - mean) / np.sqrt(trials @ (nodes - mean) ** 2 / trials.sum())
        frequency = np.arange(1, int(min(8 + 1.2 * trials.sum() ** (1 / 3), 64)))
        waves = np.cos(np.pi * along[:, None] * frequency) / frequency ** K["decay"]
        ties = (np.arange(len(nodes))[:, None] == np.flatnonzero(is_tie)) * K["atom"]
        design = np.column_stack([np.ones(len(nodes)), line, waves, ties])
        logits = design @ _fit_by_evidence(design, positives, trials)
        slope = (logits[-1] - logits[0]) / (nodes[-1] - nodes[0])
        self.nodes = np.concatenate([[nodes[0] - 2], nodes, [nodes[-1] + 2]])
        self.logits = np.concatenate([[logits[0] - 2 * slope], logits, [logits[-1] + 2 * slope]])

    def _position(self, scores: Array) -> Array:
        return (K["soft"] * np.arcsinh(self.scale.logits(scores) / K["soft"])).clip(*self.limits)

    def __call__(self, scores: Array) -> Array:
        return expit(np.interp(self._position(scores), self.nodes, self.logits))


def _pool(x: Array, hits: Array, weights: Array) -> tuple[Array, Array, Array, Array, Array]:
    starts = np.flatnonzero(np.append(True, x[1:] != x[:-1]))
    values = x[starts]
    positives, trials = np.add.reduceat(hits * weights, starts), np.add.reduceat(weights, starts)
    rank = (trials.cumsum() - trials / 2) / trials.sum()
    along = K["rank"] * rank + (1 - K["rank"]) * (values - values[0]) / (np.ptp(values) or 1)
    is_tie = (trials >= 0.03 * trials.sum()) & (np.diff(starts, append=len(x)) >= 5)
    slot = (along * K["nodes"]).astype(np.intp)
    starts = np.flatnonzero(np.append(True, (slot[1:] != slot[:-1]) | is_tie[1:] | is_tie[:-1]))
    sums = np.add.reduceat([values * trials, along * trials, positives, trials], starts, axis=1)
    return sums[0] / sums[3], sums[1] / sums[3], sums[2], sums[3], is_tie[starts]


def _fit_by_evidence(design: Array, positives: Array, trials: Array) -> Array:
    penalty = np.full(design.shape[1], 1.0)
    penalty[:2] = 0, K["slope"] ** -2
    coefficients = np.zeros(design.shape[1])
    coefficients[0] = logit(positives.sum() / trials.sum())
    log_prior = -(((np.log(_BEND_SIZES) - K["prior"][0]) / K["prior"][1]) ** 2) / 2
    for _ in range(2):
        coefficients, _, hessian = fit_logistic(
            design, positives, trials, penalty, coefficients, 1e-4
        )
        shares = np.linalg.solve(hessian[:2, :2], hessian[:2, 2:])
        precision, directions = np.linalg.eigh(hessian[2:, 2:] - hessian[2:, :2] @ shares)
        signal = precision * (coefficients[2:] @ directions)
        information = np.maximum(precision - penalty[2], 0)
        variance = _BEND_SIZES[:, None] ** 2
        spread = 1 + variance * information
        evidence = (signal**2 * variance / spread - np.log(spread)).sum(axis=1) / 2 + log_prior
        chance = np.exp(evidence - evidence.max())
        penalty[2:] = np.exp(-2 * (chance @ np.log(_BEND_SIZES)) / chance.sum())
    return fit_logistic(design, positives, trials, penalty, coefficients)[0]
