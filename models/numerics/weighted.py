"""Quantiles of weighted values."""

import numpy as np

from models.core.arrays import Array

MAD_TO_SD = 1.4826
"""1 / Φ⁻¹(3/4): a normal law's standard deviation over its median absolute deviation."""


def weighted_median(values: Array, weights: Array) -> Array:
    """Along the last axis, which is kept. With whole weights it is the median of the repeated values."""
    values = np.broadcast_to(values, weights.shape)
    order = np.argsort(values)
    running = np.cumsum(np.take_along_axis(weights, order, -1), axis=-1)
    half = running[..., -1:] / 2
    middles = np.stack([(running < half).sum(axis=-1), (running <= half).sum(axis=-1)], axis=-1)
    median: Array = np.take_along_axis(values, np.take_along_axis(order, middles, -1), -1).mean(axis=-1, keepdims=True)
    return median


def weighted_quantiles(values: Array, weights: Array, p: Array) -> Array:
    """Of the distribution that puts these weights on these values."""
    order = np.argsort(values)
    running = np.cumsum(weights[order]) - weights[order] / 2
    return np.asarray(np.interp(p * weights.sum(), running, values[order]))
