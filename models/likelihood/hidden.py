"""Draw what a row hides, so that it becomes an ordinary one: whether its cause was the background, or when it began.

If the model is right, rows that are completed so are a sample from it.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from models.core.arrays import Array
from models.distributions.family import Family
from models.likelihood.observations import Observations
from models.likelihood.rows import log_probability, starts_within
from models.numerics.jets import constants


def completed_rows(
    family: Family, rows: Observations, predictors: Sequence[Array], rng: np.random.Generator
) -> Observations:
    if rows.background is not None:
        log_odds = family.law(rows.lower, constants(predictors)).log_hazard.value - rows.background
        is_excess = rows.exact & (rng.logistic(size=log_odds.shape) < log_odds)
        return replace(rows, upper=np.where(is_excess, rows.lower, np.inf), background=None)
    if rows.window is None:
        return rows
    log_weights, starts, lower, upper = starts_within(rows.window, *rows.ends)
    heights = np.nan_to_num(
        log_probability(family, lower, upper, constants(predictors)).value + log_weights, nan=-np.inf
    )
    chosen = np.argmax(heights + rng.gumbel(size=heights.shape), axis=0)[None]
    start = np.take_along_axis(np.broadcast_to(starts, heights.shape), chosen, axis=0)[0]
    return replace(
        Observations(*rows.ends, rows.floor, rows.ceiling).map(lambda own: np.log(np.maximum(np.exp(own) - start, 0))),
        weights=rows.weights,
    )
