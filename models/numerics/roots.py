"""Many roots at once, each within its bracket."""

from collections.abc import Callable

import numpy as np

from models.core.arrays import Array

_MOST_STEPS = 60


def bracketed_roots(miss: Callable[[Array], Array], old: Array, new: Array, tolerance: float = 1e-9) -> Array:
    """By the Illinois form of false position. SciPy's `find_root` spends a millisecond before it begins."""
    old_miss, new_miss = miss(old), miss(new)
    for _ in range(_MOST_STEPS):
        if not (moving := np.abs(new_miss) > tolerance).any():
            break
        trial = new - new_miss * (new - old) / (new_miss - old_miss)
        trial = np.where(moving, np.where(np.isfinite(trial) & np.isfinite(old_miss), trial, (old + new) / 2), new)
        trial_miss = miss(trial)
        crossed = trial_miss * new_miss < 0
        old, old_miss = np.where(crossed, new, old), np.where(crossed, new_miss, old_miss / 2)
        new, new_miss = trial, trial_miss
    return new
