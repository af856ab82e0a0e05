"""Proper scores of a fitted distribution on rows."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from models.core.arrays import Array
from models.core.specification import Rounding
from models.distributions.family import ZERO, Family
from models.distributions.moments import tail_indices
from models.distributions.quantiles import log_odds_between, quantiles_between
from models.inference.model import Model
from models.likelihood.observations import Observations
from models.likelihood.residuals import Residuals
from models.likelihood.rows import row_logliks
from models.numerics.jets import constants

_STEP = 0.2
_GRID = np.arange(-18, 19)[:, None, None] * _STEP
_SHARES = np.pi * np.sinh(_GRID)
"""The log odds of the nodes of the tanh-sinh rule on (0, 1)."""
_WEIGHTS = _STEP * np.pi * np.cosh(_GRID) * expit(_SHARES) * expit(-_SHARES)


_COUNTED, _MOST_COUNTS = np.array([-18.0, 18.0])[:, None, None], 2000


def log_scores(family: Family, observations: Observations, predictors: Sequence[Array]) -> Array:
    """The log density of y, or the log probability of a censored row. Higher is better."""
    scores = row_logliks(family, observations, constants(predictors)).value - np.where(
        observations.exact, observations.lower, 0
    )
    return np.nan_to_num(scores, nan=-np.inf, neginf=-np.inf)


def recorded(observations: Observations, model: Model) -> Array:
    """The values to score: exact or rounded. Any other row is NaN, since a model must not fill in its own target."""
    if observations.hides_more:
        return observations.lower * np.nan
    if model.family.is_count or not isinstance(model.spec.censoring, Rounding):
        return observations.recorded(model.family)
    lower, upper = np.exp(observations.ends)
    return np.where(lower > 0, (lower + upper) / 2, 0)


def crps(family: Family, observations: Observations, predictors: Sequence[Array], y: Array) -> Array:
    """The continuous ranked probability score, in y's unit. Lower is better.

    It is twice the mean pinball loss over all quantiles, integrated on each side of y.
    """
    if family.is_count and (summed := _of_counts(family, observations, predictors, y)) is not None:
        return summed
    limits = observations.floor, observations.ceiling

    def log_odds_of(logs: Array) -> Array:
        return Residuals(family, Observations(logs, None, *limits), predictors, np.random.default_rng(0)).log_odds

    at_zero = log_odds_of(np.full(y.shape, ZERO if family.has_atom else -np.inf))
    at_y = np.maximum(log_odds_of(np.log(y)), at_zero)
    total = y * expit(at_zero) ** 2
    for side, end in ((-1, at_zero), (1, np.full((1, 1), np.inf))):
        log_odds, width = log_odds_between(_SHARES, at_y, end), np.abs(expit(-side * at_y) - expit(-side * end))
        if width.any():
            quantiles = np.exp(
                quantiles_between(family, np.where(width > 0, np.clip(log_odds, -44, 44), np.nan), predictors, *limits)
            )
            gaps = np.where(width > 0, side * ((np.round(quantiles) if family.is_count else quantiles) - y), 0)
            total += 2 * width * (_WEIGHTS * expit(-side * log_odds) * gaps).sum(axis=0)
    shapes = [shape.value for shape in family.relative_shapes(constants(predictors))]
    bounded = False if observations.ceiling is None else np.isfinite(observations.ceiling)
    return np.where((tail_indices(family, shapes)[1] > 0.5) | bounded, total, np.inf)


def _of_counts(family: Family, observations: Observations, predictors: Sequence[Array], y: Array) -> Array | None:
    """The sum over the counts, unless there are so many that their steps do not matter."""
    limits = observations.floor, observations.ceiling
    first, last = np.round(np.exp(quantiles_between(family, _COUNTED + np.zeros(y.shape), predictors, *limits)))
    if not (length := np.max(last - first) + 1) < _MOST_COUNTS:
        return None
    counts = first + np.arange(length)[:, None, None]
    chances = np.exp(row_logliks(family, observations.recording(family, np.log(counts)), constants(predictors)).value)
    misses = (np.cumsum(np.where(counts <= last, chances, 0), axis=0) - (counts >= y)) ** 2
    return np.asarray(misses.sum(axis=0) + np.maximum(first - y, 0) + np.maximum(y - counts[-1] - 1, 0))
