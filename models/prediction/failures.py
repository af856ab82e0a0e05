"""How many of some units fail in a period, as it might turn out.

Their count is mixed over the confidence distribution of its mean, which is the direct method of Tian, Meng, Nordman
and Meeker (2022). Given the mean it is taken for the binomial with the same variance (Soon 1996).
"""

import numpy as np
from scipy.special import betainc, ndtri

from models.core.arrays import Array
from models.prediction.quantities import natural
from models.prediction.rivals import SCORES

_CONFIDENCE = ndtri((np.arange(400) + 0.5) / 400)
_KINDS = 200
"""Units are put in so many classes by their chance."""
_SHIFTS = np.linspace(-40, 40, 641)
"""Of every unit's log cumulative hazard, to reach another mean."""


def failure_quantiles(log_hazards: Array, units: Array, confidence: Array, p: Array) -> Array:
    """`confidence` has the share that fails, as a log cumulative hazard, at the `SCORES`."""
    order, count = np.argsort(log_hazards), units.sum()
    kinds = np.arange(len(order)) * _KINDS // len(order)
    sizes = np.bincount(kinds, units[order], _KINDS)
    chances = np.bincount(kinds, (units * natural("cdf", log_hazards))[order], _KINDS) / np.maximum(sizes, 1)
    moved = -np.expm1(np.log1p(-np.minimum(chances, 1)) * np.exp(_SHIFTS[:, None]))
    means = count * natural("cdf", np.interp(_CONFIDENCE, SCORES, confidence))
    # A unit's chance, averaged over the failures.
    typical = np.exp(np.interp(np.log(means), np.log(moved @ sizes), np.log(moved**2 @ sizes / (moved @ sizes))))
    typical = np.clip(np.nan_to_num(typical), means / count, 1)
    trials = np.nan_to_num(means / typical)
    low, high = np.full(len(p), -1.0), np.full(len(p), count)
    while (high - low > 1).any():
        middle = np.maximum((low + high) // 2, 0)[:, None]
        cdf = np.where(trials > middle, betainc(np.maximum(trials - middle, 0), middle + 1, 1 - typical), 1)
        is_enough = cdf.mean(axis=1) >= p
        low, high = np.where(is_enough, low, middle[:, 0]), np.where(is_enough, middle[:, 0], high)
    return high
