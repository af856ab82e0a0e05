"""Starting values: least squares on log y, and shapes that give its residuals' spread."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.special import ndtri

from models.core.arrays import Array
from models.core.records import Refusal, quoted
from models.distributions.family import Family
from models.distributions.quantiles import normal_log_odds, standard_quantile
from models.likelihood.likelihood import Likelihood
from models.numerics.jets import constants

_SCORES = ndtri((np.arange(32) + 0.5) / 32)
_SPREAD_LOG_ODDS = normal_log_odds(np.array([-1.0, 1.0]))


@dataclass(frozen=True)
class LeastSquares:
    """A regression of log y, for each member of a batch."""

    coefficients: Array
    residuals: Array
    spread: Array


def least_squares(likelihood: Likelihood) -> LeastSquares:
    """A censored row counts at its limit, which is near enough for a start."""
    observations, design = likelihood.observations, likelihood.scale_design
    logs, case_weights = (
        observations.typical - likelihood.scale_offset,
        observations.case_weights,
    )
    if observations.upper is not None:
        logs, case_weights = np.nan_to_num(logs), case_weights * ~np.isnan(logs)
    case_weights = case_weights / case_weights.sum(axis=1, keepdims=True)
    gram = design.gram(case_weights) + 1e-14 * np.eye(design.width)  # A subsample may lack a rare level.
    coefficients = np.linalg.solve(gram, design.sums(case_weights * logs)[..., None])[..., 0]
    residuals = (logs - design.times(coefficients)) * (case_weights > 0)
    return LeastSquares(coefficients, residuals, np.sqrt(np.vecdot(case_weights * residuals, residuals)))


def assemble(likelihood: Likelihood, intercepts: Array, regression: LeastSquares, shift: Array, shapes: Array) -> Array:
    """Coefficients with the line moved by `shift`, and with each shape the same in every row."""
    start: Array = np.column_stack([shift, shapes - mean_shape_offsets(likelihood)]) @ intercepts
    start[:, likelihood.scale_span] += regression.coefficients
    return start


def mean_shape_offsets(likelihood: Likelihood) -> Array:
    """For each shape, free of y's unit."""
    family, means = likelihood.family, [0.0 if offset is None else offset.mean() for offset in likelihood.offsets]
    return np.array([shape.value for shape in family.relative_shapes(constants(means))])


@cache
def _moments_by_shape(family: Family) -> tuple[Array, Array, Array]:
    """For a family with at most one shape: log spreads of t, rising, with each mean and shape."""
    shapes = np.linspace(-8, 28, 145) * (-1 if family.shapes and family.shapes[0].spread_power > 0 else 1)
    shapes = shapes[::-1, None] if family.shapes else np.zeros((1, 0))
    t = standard_quantile(family, normal_log_odds(_SCORES)[None], list(shapes.T[..., None]))
    return np.log(t.std(axis=1) / _SCORES.std()), t.mean(axis=1), shapes


def matched_start(likelihood: Likelihood, intercepts: Array, regression: LeastSquares) -> Array:
    """For a family with one peak: the shape and scale with the mean and spread of log y."""
    log_spreads, means, shapes = _moments_by_shape(likelihood.family)
    matched = np.array([np.interp(np.log(regression.spread), log_spreads, by) for by in (means, *shapes.T)])
    return assemble(likelihood, intercepts, regression, -matched[0], matched[1:].T)


def with_spread(family: Family, shapes: Array, spread: float) -> Array:
    """Move the shape that governs spread, if there is one, until log y has about that spread."""
    index = next((k for k, shape in enumerate(family.shapes) if shape.spread_power), None)
    if index is None:
        return shapes
    shapes = shapes.copy()
    for _ in range(3):
        low, high = standard_quantile(family, _SPREAD_LOG_ODDS[:, None], list(shapes.T))
        change = np.log(2 * spread / (high - low)) / family.shapes[index].spread_power
        shapes[:, index] += np.clip(np.nan_to_num(change), -6, 6)
    return shapes


def least_squares_and_units(pilot: Likelihood, likelihood: Likelihood) -> tuple[LeastSquares, Array]:
    regression, units = least_squares(pilot), np.ones(likelihood.width)
    if not likelihood.family.shapes:
        return regression, units
    rounding = 1e-10 * (1 + np.abs(regression.coefficients).max())
    if not regression.spread[0] > rounding:
        regression = least_squares(likelihood)
    if not regression.spread[0] > rounding:
        if likelihood.observations.upper is None:
            raise _perfect_fit(likelihood.family)
        regression = replace(regression, spread=np.ones(1))
    units[likelihood.scale_span] = regression.spread[0]
    return regression, units


def _perfect_fit(family: Family) -> Refusal:
    return Refusal(
        "perfect_fit",
        f"The response is constant, or the model fits it exactly, so the likelihood of {quoted(family.name)} "
        "grows without bound. Check that no covariate is a copy of the response. If values are "
        "rounded, use `rounded` censoring.",
    )
