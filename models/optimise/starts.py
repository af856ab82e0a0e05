"""Starting values: least squares on log y, and shapes that give its residuals' spread."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.special import logit, ndtri

from models.core.arrays import Array
from models.distributions.family import Family, MeanFamily
from models.distributions.quantiles import normal_log_odds, standard_quantile
from models.likelihood.likelihood import Likelihood
from models.numerics.jets import constants
from models.optimise.refusals import perfect_fit

PILOT_ROWS = 2000
"""Enough to give the spread of log y within a few percent, and few enough to cost next to nothing."""
_ROWS_PER_COEFFICIENT = 25
"""The fewest in a subsample, so that a wide model is not overfitted there."""
_JITTER = 1e-14
"""Keeps least squares solvable on a subsample that lacks a rare level."""
_TAIL_SPREAD = 1.5
"""About how many spreads the rows in an exponential tail lie from its start, as a root mean square."""
_LIFT = 0.2
"""A share of the mean."""
_ROUNDING = 1e-10
"""A residual spread below this share of the coefficients is rounding error: the fit is exact."""
_SCORES = ndtri((np.arange(32) + 0.5) / 32)
"""Normal scores of evenly spaced probabilities. Quantiles there give moments well enough for a start."""
_TABULATED_SHAPES = np.linspace(-8, 28, 145)
"""On the link, in steps of 1/4, from a very wide law of log y to a very narrow one."""
_SPREAD_LOG_ODDS = normal_log_odds(np.array([-1.0, 1.0]))
"""Of the two quantiles that a normal law has one deviation from its mean."""
_SPREAD_STEPS, _LONGEST_SPREAD_STEP = 3, 6
"""The spread is only roughly a power of its shape, so the correction is repeated, and capped on the link."""


@dataclass(frozen=True)
class LeastSquares:
    """A regression of log y, for each member of a batch."""

    coefficients: Array
    """[member, coefficient of the scale]."""
    residuals: Array
    """[member, row]."""
    spread: Array
    """Each member's root mean square residual."""
    shapes: Array | None = None
    """[member, shape], where the family has its own way to match them."""


def subsample_size(likelihood: Likelihood, fewest: int) -> int:
    """`fewest` rows, or more if the model has many coefficients."""
    return max(fewest, _ROWS_PER_COEFFICIENT * likelihood.width)


def least_squares(likelihood: Likelihood) -> LeastSquares:
    """A censored row counts at its limit, which is near enough for a start."""
    observations, design = likelihood.observations, likelihood.scale_design
    if isinstance(family := likelihood.family.without_zero, MeanFamily):
        return _for_a_mean(likelihood, family)
    logs = observations.typical - likelihood.scale_offset
    case_weights = observations.case_weights
    if observations.upper is not None:
        logs, case_weights = np.nan_to_num(logs), case_weights * ~np.isnan(logs)
    case_weights = case_weights / case_weights.sum(axis=1, keepdims=True)
    gram = design.gram(case_weights) + _ridge(likelihood, logs)
    coefficients = np.linalg.solve(gram, design.sums(case_weights * logs)[..., None])[..., 0]
    residuals = (logs - design.times(coefficients)) * (case_weights > 0)
    variance = np.vecdot(case_weights * residuals, residuals)
    if observations.upper is not None:  # Survivors that share one limit hide the spread of the few that failed.
        closed = case_weights * observations.closed
        variance = np.fmax(variance, np.vecdot(closed * residuals, residuals) / closed.sum(axis=1) / _TAIL_SPREAD**2)
    return LeastSquares(coefficients, residuals, np.sqrt(variance))


def _ridge(likelihood: Likelihood, logs: Array) -> Array:
    """The likelihood's penalty as least squares would have it, if the terms explained nothing."""
    jitter, span = _JITTER * np.eye(likelihood.scale_design.width), likelihood.scale_span
    if likelihood.penalty is None:
        return jitter
    return np.asarray(jitter + likelihood.penalty.precision[span, span] * np.var(logs) / likelihood.observations.total)


def _for_a_mean(likelihood: Likelihood, family: MeanFamily) -> LeastSquares:
    """Of log y with its zeros lifted, and then moved until the fitted total is the observed one."""
    observations, design, offset = likelihood.observations, likelihood.scale_design, likelihood.scale_offset
    lower, upper = np.exp(observations.ends)
    y, shares = np.where(np.isinf(upper), lower, (lower + upper) / 2 * (lower > 0)), observations.case_weights
    shares = shares / shares.sum(axis=1, keepdims=True)
    total = np.vecdot(shares, y)[:, None]
    total = np.where(total > 0, total, 0.5 / observations.total)
    logs = np.log(y * np.exp(-offset) + _LIFT * total / np.vecdot(shares, np.exp(offset) + 0 * y)[:, None])
    gram = design.gram(shares) + _ridge(likelihood, logs)
    coefficients, constant = (
        np.linalg.solve(gram, design.sums(own)[..., None])[..., 0] for own in (shares * logs, shares)
    )
    means = np.exp(design.times(coefficients) + offset) + 0 * y
    factor = total / np.vecdot(shares, means)[:, None]
    shapes = family.matched_shapes((y - factor * means) ** 2, factor * means, shares)
    return LeastSquares(
        coefficients + np.log(factor) * constant, np.zeros((len(factor), 1)), np.ones(len(factor)), shapes
    )


def assemble(likelihood: Likelihood, intercepts: Array, regression: LeastSquares, shift: Array, shapes: Array) -> Array:
    """[member, coefficient]: the regression plus each member's `shift`, with constant `shapes` [member, shape]."""
    start: Array = np.column_stack([shift, shapes - mean_shape_offsets(likelihood)]) @ intercepts
    start[:, likelihood.scale_span] += regression.coefficients
    return start


def mean_shape_offsets(likelihood: Likelihood) -> Array:
    """The mean over the rows of each shape's offset, free of y's unit."""
    family, means = likelihood.family, [0.0 if offset is None else offset.mean() for offset in likelihood.offsets]
    return np.array([shape.value for shape in family.relative_shapes(constants(means))[: len(family.shapes)]])


@cache
def _moments_by_shape(family: Family) -> tuple[Array, Array, Array]:
    """For a family with at most one shape: log spreads of t, rising, with each mean and shape."""
    shapes: Array = np.zeros((1, 0))
    if family.shapes:
        narrowing = -1 if family.shapes[0].spread_power > 0 else 1
        shapes = (narrowing * _TABULATED_SHAPES)[::-1, None]
    t = standard_quantile(family, normal_log_odds(_SCORES)[None], list(shapes.T[..., None]))
    return np.log(t.std(axis=1) / _SCORES.std()), t.mean(axis=1), shapes


def matched_start(likelihood: Likelihood, intercepts: Array, regression: LeastSquares) -> Array:
    """For a family with one peak: [member, coefficient] that match the mean and spread of log y, and the zeros."""
    shift, shapes = np.zeros(len(regression.spread)), regression.shapes
    if shapes is None:
        log_spreads, means, table = _moments_by_shape(likelihood.family.without_zero)
        matched = np.array([np.interp(np.log(regression.spread), log_spreads, by) for by in (means, *table.T)])
        shift, shapes = -matched[0], matched[1:].T
    if likelihood.family.positive:
        shapes = np.column_stack([shapes, zero_log_odds(likelihood) + 0 * shift])
    return assemble(likelihood, intercepts, regression, shift, shapes)


def zero_log_odds(likelihood: Likelihood) -> Array:
    """For each member, with half a row more on each side."""
    observations = likelihood.observations
    zeros = np.vecdot(observations.case_weights, observations.open_below)
    return np.asarray(logit((zeros + 0.5) / (observations.case_weights.sum(axis=1) + 1)))


def with_spread(family: Family, shapes: Array, spread: float) -> Array:
    """In `shapes` [start, shape], move the one that governs spread, if any, until log y has about that spread."""
    index = next((k for k, shape in enumerate(family.shapes) if shape.spread_power), None)
    if index is None:
        return shapes
    shapes = shapes.copy()
    for _ in range(_SPREAD_STEPS):
        low, high = standard_quantile(family, _SPREAD_LOG_ODDS[:, None], list(shapes.T))
        change = np.log(2 * spread / (high - low)) / family.shapes[index].spread_power
        shapes[:, index] += np.clip(np.nan_to_num(change), -_LONGEST_SPREAD_STEP, _LONGEST_SPREAD_STEP)
    return shapes


def least_squares_and_units(pilot: Likelihood, likelihood: Likelihood) -> tuple[LeastSquares, Array]:
    """The regression on the subsample `pilot`, and each coefficient's natural size. Refuses an exact fit.

    That size is the residual spread for the scale's coefficients, and 1 for the shapes'.
    """
    regression, units = least_squares(pilot), likelihood.shape_units
    if not likelihood.is_shape.any() and not likelihood.observations.closed.any():
        return regression, units
    if not likelihood.family.base.shapes or regression.shapes is not None:
        return regression, units
    rounding = _ROUNDING * (1 + np.abs(regression.coefficients).max())
    if not regression.spread[0] > rounding:
        regression = least_squares(likelihood)
    if not regression.spread[0] > rounding:
        if likelihood.observations.upper is None:
            raise perfect_fit(likelihood.family)
        regression = replace(regression, spread=np.ones(1))
    units[likelihood.scale_span] = regression.spread[0]
    return regression, units
