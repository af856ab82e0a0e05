"""Kaplan and Meier's (1958) estimate of a survival function."""

import numpy as np

from models.core.arrays import Array, Mask


def kaplan_meier(values: Array, events: Mask, weights: Array, entry: Array | None = None) -> tuple[Array, Array]:
    """The times of events, and survival just after each. A row is at risk from its `entry` on."""
    times, which = np.unique(values[events], return_inverse=True)

    def weight_below(points: Array) -> Array:
        order = np.argsort(points)
        return np.append(0, np.cumsum(weights[order]))[points[order].searchsorted(times)]

    at_risk = (weights.sum() if entry is None else weight_below(entry)) - weight_below(values)
    ending = np.bincount(which, weights[events], len(times))
    return times, np.cumprod(1 - ending / np.maximum(at_risk, ending))
