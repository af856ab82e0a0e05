"""Means and variances of fitted distributions, with their derivatives, by quadrature."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from models.core.arrays import Array
from models.distributions.moments import panel_nodes, tail_indices
from models.distributions.quantiles import log_quantiles
from models.numerics.jets import Jet, where
from models.numerics.special import exp, expm1, log, log1mexp

if TYPE_CHECKING:
    from models.prediction.quantities import Distribution

_LOWEST_LOG_ODDS = 32


def log_excess_mean(fitted: "Distribution", log_at: Array | None) -> Jet:
    """log E[min(y, at) - given]. NaN where it is infinite."""
    if log_at is None and (standard := _at_unit_scale(fitted)):
        return fitted.log_scale + log_excess_mean(standard, None)
    log_mass, log_excess = _nodes(fitted, 1, log_at)
    terms = log_mass + log_excess
    if log_at is None:
        return _log_sum(terms) + _nan_unless_finite(fitted, 1)
    log_given = -np.inf if fitted.log_given is None else fitted.log_given
    capped = fitted.log_survival(log_at) - fitted.log_passed + log_at + log1mexp(Jet(log_given - log_at))
    total = _log_sum(terms, capped)
    return where(log_at > log_given, lambda: total, lambda: Jet(np.full((1, 1), -np.inf)))


def log_variance(fitted: "Distribution") -> Jet:
    if standard := _at_unit_scale(fitted):
        return 2 * fitted.log_scale + log_variance(standard)
    log_mass, log_excess = _nodes(fitted, 2, None)
    mean = _log_sum(log_mass + log_excess)
    log_distance = np.maximum(log_excess, mean.value) + np.log(-np.expm1(-np.abs(log_excess - mean.value)))
    about_fixed_point = _log_sum(log_mass + 2 * log_distance)
    # Less the square of the mean's distance from that point, which is zero but has a curvature.
    drift = expm1(mean - mean.value) * np.exp(mean.value - about_fixed_point.value / 2)
    return about_fixed_point - drift * drift + _nan_unless_finite(fitted, 2)


def _at_unit_scale(fitted: "Distribution") -> "Distribution | None":
    """The same shapes with a scale of 1, if that saves work: rows then share one quadrature."""
    scale = fitted.log_scale
    if fitted.log_given is not None or not (scale.first or scale.value.any()):
        return None
    return replace(fitted, predictors=fitted.family.arranged(Jet(np.zeros((1, 1))), fitted.shapes))


def _tail_index(fitted: "Distribution") -> Array:
    return tail_indices(fitted.family, [shape.value for shape in fitted.shapes])[1]


def _nan_unless_finite(fitted: "Distribution", order: int) -> Array:
    return np.where(_tail_index(fitted) > order, 0, np.nan)


def _nodes(fitted: "Distribution", order: int, log_at: Array | None) -> tuple[Jet, Array]:
    """Log masses and log(y - given) at nodes along a new first axis, in panels between quantiles."""
    decay = 1 - order / _tail_index(fitted)
    farthest = 64 if log_at is not None else max(1024, 60 / decay[decay > 0].min(initial=1))
    rising = 2.0 ** np.arange(np.ceil(np.log2(farthest)) + 1)
    log_odds = np.concatenate([-rising[rising <= _LOWEST_LOG_ODDS][::-1], [0], rising])[:, None, None]
    predictors = [predictor.value for predictor in fitted.predictors]
    edges = log_quantiles(fitted.family, fitted.target_log_odds(log_odds).value, predictors)
    edges = np.fmax.accumulate(edges)
    if log_at is not None:
        edges = np.minimum(edges, log_at)
    log_y, weight = (
        np.moveaxis(part, -1, 0).reshape(-1, *edges.shape[1:]) for part in panel_nodes(edges[:-1], edges[1:])
    )
    log_mass = fitted.family.law(log_y, fitted.predictors).log_density + np.log(weight) - fitted.log_passed
    if fitted.log_given is None:
        return log_mass, log_y
    return log_mass, log_y + log1mexp(Jet(np.minimum(fitted.log_given - log_y, 0))).value


def _log_sum(terms: Jet, extra: Jet | None = None) -> Jet:
    """Over the first axis. Terms that vanish may have derivatives that are not numbers."""
    top: Array = np.nanmax(terms.value, axis=0, initial=-np.inf)
    top = top if extra is None else np.fmax(top, extra.value)
    total = _kept(exp(terms - top)).map(lambda part: part.sum(axis=0))
    return log(total if extra is None else total + _kept(exp(extra - top))) + top


def _kept(terms: Jet) -> Jet:
    return terms.map(lambda part: np.where(terms.value > 0, part, 0))
