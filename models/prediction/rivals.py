"""Intervals that allow for the models that a comparison could hardly tell apart.

Their tail areas are averaged by their weights, and that average is inverted (Turek and Fletcher 2012).
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import ndtr, ndtri

from models.core.arrays import Array
from models.distributions.family import ZERO
from models.numerics.roots import bracketed_roots

SCORES = np.array([-3.2, -2.0, -1.0, 0.0, 1.0, 2.0, 3.2])
"""Each model's ends are taken at these normal scores, and at those that are asked for. Between, they are straight."""
_FARTHEST = 1e4
"""On the working scale, which is a log. It stands for an end that does not exist."""


def averaged_quantiles(quantiles: Sequence[Callable[[Array], Array]], weights: Array, p: Array) -> Array:
    """Each model gives [probability, row] for some probabilities, and so does the average."""
    scores = np.union1d(SCORES[np.abs(SCORES - ndtri(p)[:, None]).min(axis=0) > 0.2], ndtri(p))
    # [model, score, 1, row]. A mean that does not exist is infinite.
    ends = np.nan_to_num([own(ndtr(scores)) for own in quantiles], nan=_FARTHEST, posinf=_FARTHEST, neginf=-_FARTHEST)
    ends = np.maximum.accumulate(np.where(ends > ZERO, ends, -_FARTHEST), axis=1)[:, :, None]
    wanted = ends[:, scores.searchsorted(ndtri(p)), 0]

    def miss(value: Array) -> Array:
        piece = np.clip((ends < value).sum(axis=1, keepdims=True), 1, len(scores) - 1)
        start, end = (np.take_along_axis(ends, at, axis=1) for at in (piece - 1, piece))
        own = scores[piece - 1] + np.diff(scores)[piece - 1] * (value - start) / np.maximum(end - start, 1e-300)
        return np.asarray(np.tensordot(weights / weights.sum(), ndtr(own[:, 0]), 1) - p[:, None])

    found = bracketed_roots(miss, wanted.min(axis=0), wanted.max(axis=0))
    return np.asarray(np.where(np.abs(found) > _FARTHEST / 20, np.copysign(np.inf, found), found))
