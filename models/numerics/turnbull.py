"""Turnbull's (1976) estimate of a cdf from intervals, with or without truncation."""

import numpy as np

from models.core.arrays import Array, Integers

_MOST_ENDS = 400
"""More are moved outwards to this many, which a picture cannot tell from them all."""
_MOST_STEPS, _TOLERANCE = 3000, 1e-7


def turnbull(lower: Array, upper: Array, weights: Array, floor: Array, ceiling: Array) -> tuple[Array, Array]:
    """The finite ends, and the cdf at each. A row lies above `lower` and at most at `upper`, unless they are equal."""
    ends = np.unique(np.concatenate([lower, upper, floor, ceiling]))
    ends = ends[np.isfinite(ends)]
    ends = ends[np.unique(np.linspace(0, len(ends) - 1, _MOST_ENDS).round().astype(int))]

    def cells(low: Array, high: Array) -> tuple[Integers, Integers, Array]:
        """The distinct runs of cells, each with its weight. Cell k ends at `ends[k]`."""
        stop = ends.searchsorted(high) + 1
        runs = np.minimum(ends.searchsorted(low, side="right"), stop - 1) * (len(ends) + 2) + stop
        distinct, which = np.unique(runs, return_inverse=True)
        return *np.divmod(distinct, len(ends) + 2), np.bincount(which, weights).astype(float)

    def pull(start: Integers, stop: Integers, own: Array) -> Array:
        """For each cell, the weights of the runs that hold it, each over its probability."""
        below = np.append(0, np.cumsum(mass))
        shares = own / np.maximum(below[stop] - below[start], 1e-300)
        return np.cumsum(np.bincount(start, shares, len(below)) - np.bincount(stop, shares, len(below)))[:-1]

    seen, possible = cells(lower, upper), cells(np.where(floor == upper, -np.inf, floor), ceiling)
    mass = np.full(len(ends) + 1, 1 / (len(ends) + 1))
    for _ in range(_MOST_STEPS):
        before, mass = mass, mass * np.maximum(pull(*seen), 0) / np.maximum(pull(*possible), weights.min())
        mass /= mass.sum()
        if np.abs(mass - before).max() < _TOLERANCE:
            break
    return ends, np.cumsum(mass)[:-1]
