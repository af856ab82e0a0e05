"""Proper scores of a fitted distribution on rows."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from models.core.arrays import Array
from models.core.specification import FitSpec, Rounding
from models.distributions.family import Family
from models.distributions.moments import tail_indices
from models.distributions.quantiles import log_odds_between, quantiles_between
from models.likelihood.likelihood import row_logliks
from models.likelihood.observations import Observations
from models.likelihood.residuals import Residuals
from models.numerics.jets import constants

_STEP = 0.2
_GRID = np.arange(-18, 19)[:, None, None] * _STEP
_SHARES = np.pi * np.sinh(_GRID)
"""The log odds of the nodes of the tanh-sinh rule on (0, 1)."""
_WEIGHTS = _STEP * np.pi * np.cosh(_GRID) * expit(_SHARES) * expit(-_SHARES)


def log_scores(family: Family, observations: Observations, predictors: Sequence[Array]) -> Array:
    """The log density of y, or the log probability of a censored row. Higher is better."""
    scores = row_logliks(family, observations, constants(predictors)).value - np.where(
        observations.exact, observations.lower, 0
    )
    return np.nan_to_num(scores, nan=-np.inf, neginf=-np.inf)


def recorded(observations: Observations, spec: FitSpec) -> Array:
    """The values to score: exact or rounded. Any other row is NaN, since a model must not fill in its own target."""
    lower, upper = np.exp(observations.ends)
    return np.where(observations.exact | isinstance(spec.censoring, Rounding), (lower + upper) / 2, np.nan)


def crps(family: Family, observations: Observations, predictors: Sequence[Array], y: Array) -> Array:
    """The continuous ranked probability score, in y's unit. Lower is better.

    It is twice the mean pinball loss over all quantiles, integrated on each side of y.
    """
    at_y = Residuals(
        family,
        Observations(np.log(y), None, observations.floor, observations.ceiling),
        predictors,
        np.random.default_rng(0),
    ).log_odds
    total = np.zeros(at_y.shape)
    for side in (-1, 1):
        log_odds = log_odds_between(_SHARES, at_y, np.full((1, 1), side * np.inf))
        gaps = side * (
            np.exp(
                quantiles_between(
                    family, np.clip(log_odds, -44, 44), predictors, observations.floor, observations.ceiling
                )
            )
            - y
        )
        total += 2 * expit(-side * at_y) * (_WEIGHTS * expit(-side * log_odds) * gaps).sum(axis=0)
    shapes = [shape.value for shape in family.relative_shapes(constants(predictors))]
    bounded = False if observations.ceiling is None else np.isfinite(observations.ceiling)
    return np.where((tail_indices(family, shapes)[1] > 0.5) | bounded, total, np.inf)
