"""Tell a climb that is rising without bound, as the density piles up on single rows, from one that is just slow."""

import numpy as np

from models.core.arrays import Array, Mask
from models.likelihood.likelihood import Likelihood
from models.numerics.jets import constants

_LEAST_PROBABILITY = 0.3
"""Within 1 / f of the row with the highest density f. An ordinary density has most of its probability there."""
_ABOVE_MEDIAN = 5
"""A row towers if its log density is this far above the median row's, which is about 150 times as dense."""
_NEVER_TOWERING, _ALWAYS_TOWERING = 3, 14
"""Bounds on that threshold, for log y in units of its spread. The median misleads if most rows are far out in
a tail, or if most are on spikes themselves."""


def is_spiked(likelihood: Likelihood, points: Array, spread: float) -> Mask:
    """For each of `points`, which are [member, coefficient]. `spread` is that of the residuals of log y."""
    found = np.zeros(len(points), dtype=bool)
    family = likelihood.family.without_zero
    if likelihood.observations.window is not None:
        return found
    for _, block in likelihood.parts if not family.holds_zeros else ():
        exact = block.take(np.flatnonzero(block.observations.exact[0]))
        if not len(exact):
            continue
        logs, predictors = exact.observations.lower, exact.predictors(points)[: len(family.parameters)]
        log_densities = family.law(logs, constants(predictors)).log_density.value
        densest = log_densities.argmax(axis=1)[:, None]
        log_y, peak, *peak_predictors = (
            np.take_along_axis(np.broadcast_to(part, log_densities.shape), densest, axis=1)
            for part in (logs, log_densities, *predictors)
        )
        window = log_y + np.exp(-peak) * [-1, 1]
        below, above = np.exp(family.law(window, constants(peak_predictors)).log_cdf.value).T
        probability = np.nan_to_num(above, nan=1) - np.nan_to_num(below)
        threshold = np.clip(
            np.median(log_densities, axis=1) + _ABOVE_MEDIAN,
            _NEVER_TOWERING - np.log(spread),
            _ALWAYS_TOWERING - np.log(spread),
        )
        found |= (probability < _LEAST_PROBABILITY) | (peak[:, 0] > threshold)
    return found
