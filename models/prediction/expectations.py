"""Means and variances of fitted distributions, with their derivatives, by quadrature."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from models.core.arrays import Array
from models.distributions.counts import Counts
from models.distributions.family import ZERO, MeanFamily
from models.distributions.mixed import Mixed
from models.distributions.modifiers import Shifted
from models.distributions.moments import panel_nodes, tail_indices
from models.distributions.zeros import WithZero, log_mass
from models.likelihood.rows import log_probability
from models.numerics.chebyshev import FEWEST_POINTS, interpolated
from models.numerics.jets import Jet, combined, where
from models.numerics.special import exp, expm1, log, log1mexp, log_sum

if TYPE_CHECKING:
    from models.prediction.distribution import Distribution

_LOWEST_LOG_ODDS = 32
_MOMENT_ERROR = 1e-10
_DEEPEST = -30
"""In log y from the median. Below a negative threshold, quantiles have no log."""
_FEW_CELLS, _MANY_CELLS, _LARGE = 16, 128, 100
"""Recorded values that are summed one by one, from the lowest that has any probability. Beyond them the sum is the
integral, to about 1e-5. Few serve where the median is `_LARGE` steps or more."""


def log_excess_mean(fitted: "Distribution", log_at: Array | None) -> Jet:
    """log E[min(y, at) - given]. NaN where it is infinite."""
    if log_at is None and (known := _shortcut(fitted, 1)):
        return known
    if isinstance(fitted.family, Shifted) and fitted.log_step is None:
        return _area_under_survival(fitted, log_at)
    log_masses, log_excess, log_end = _nodes(fitted, 1, log_at)
    terms = log_masses + log_excess
    if log_at is None:
        return log_sum(terms) + _nan_unless_finite(fitted, 1)
    log_given = -np.inf if fitted.log_given is None else fitted.log_given
    capped = fitted.log_survival(log_end) - fitted.log_passed + log_at + log1mexp(Jet(log_given - log_at))
    total = log_sum(terms, capped)
    return where(log_at > log_given, lambda: total, lambda: Jet(np.full((1, 1), -np.inf)))


def log_variance(fitted: "Distribution") -> Jet:
    if known := _shortcut(fitted, 2):
        return known
    log_masses, log_excess, _ = _nodes(fitted, 2, None)
    mean = log_sum(log_masses + log_excess)
    log_distance = np.maximum(log_excess, mean.value) + np.log(-np.expm1(-np.abs(log_excess - mean.value)))
    about_fixed_point = log_sum(log_masses + 2 * log_distance)
    # Less the square of the mean's distance from that point, which is zero but has a curvature.
    drift = expm1(mean - mean.value) * np.exp(mean.value - about_fixed_point.value / 2)
    return about_fixed_point - drift * drift + _nan_unless_finite(fitted, 2)


def _shortcut(fitted: "Distribution", order: int) -> Jet | None:
    """The log mean or variance from a closed form, or from one quadrature that the rows share."""
    family, scale = fitted.family, fitted.log_scale
    if fitted.log_given is not None or (fitted.log_step is not None and not family.is_count):
        return None
    if isinstance(family, WithZero):
        positive, share = (
            replace(fitted, family=family.without_zero, predictors=fitted.predictors[:-1]),
            family.log_share(fitted.predictors),
        )
        mean = log_excess_mean(positive, None)
        if order == 1:
            return share + mean
        return share + 2 * mean + log(exp(log_variance(positive) - 2 * mean) - expm1(share))
    if isinstance(family, Shifted):
        beyond = replace(fitted, family=family.inner, predictors=fitted.predictors[:-1])
        return log(exp(log_excess_mean(beyond, None)) + fitted.predictors[-1]) if order == 1 else log_variance(beyond)
    if isinstance(family, Mixed):
        *own, deviation = fitted.predictors
        plain = family.inner.without_zero
        # A mean that is proportional to the scale has the lognormal's factor.
        if (
            order == 1
            and not family.parameter
            and (plain.is_scale_family or (plain is family.inner and plain.scale_is == "the mean"))
        ):
            return (
                log_excess_mean(replace(fitted, family=family.inner, predictors=own), None) + deviation * deviation / 2
            )
        if not family.is_scale_family or not family.is_standard:
            return None
    if order == 1 and family.scale_is == "the mean":
        return scale
    if isinstance(family, MeanFamily):
        return family.log_variance(fitted.predictors)
    if not (scale.first or scale.value.any()) or family.knots or family.base.needs_scale:
        return None

    def at_unit_scale(*shapes: Jet) -> Jet:
        standard = replace(fitted, predictors=family.arranged(Jet(np.zeros((1, 1))), shapes))
        return log_excess_mean(standard, None) if order == 1 else log_variance(standard)

    match fitted.shapes:
        case [shape] if not shape.first and shape.value.size >= FEWEST_POINTS:  # As for a posterior's draws.
            found = interpolated(lambda own: at_unit_scale(Jet(own[None])).value, shape.value.ravel(), _MOMENT_ERROR)
            return order * scale + found.reshape(shape.value.shape)
    return order * scale + at_unit_scale(*fitted.shapes)


def _tail_index(fitted: "Distribution") -> Array:
    return tail_indices(fitted.family, [shape.value for shape in fitted.shapes])[1]


def _nan_unless_finite(fitted: "Distribution", order: int) -> Array:
    return np.where(_tail_index(fitted) > order, 0, np.nan)


def recorded_cells(fitted: "Distribution") -> tuple[Jet, Array]:
    """Log probabilities, not given anything, and log values, of the lowest recorded values along a new first axis."""
    assert fitted.log_step is not None
    lowest, median = np.exp(
        fitted.latent_quantiles(np.array([-_LOWEST_LOG_ODDS, 0.0])[:, None, None]) - fitted.log_step
    )
    first = np.maximum(
        np.round(np.nan_to_num(lowest)),
        0 if fitted.log_cut is None else np.ceil(np.exp(fitted.log_cut - fitted.log_step)),
    )
    steps = first + np.arange(_FEW_CELLS if median.min() > _LARGE else _MANY_CELLS)[:, None, None]
    if fitted.family.is_count:
        return log_mass(fitted.family, Counts(steps), fitted.predictors), np.log(steps)
    lower, upper = (np.log(np.maximum(steps + side, 0)) + fitted.log_step for side in (-0.5, 0.5))
    return log_probability(fitted.family, lower, upper, fitted.predictors), np.log(steps) + fitted.log_step


def _area_under_survival(fitted: "Distribution", log_at: Array | None) -> Jet:
    """At a threshold the density's derivatives may have no integral, and those of survival do."""
    log_y, log_weights, first = _panels(
        fitted, 1, log_at, fitted.log_cut, np.full((1, 1), np.inf) if log_at is None else log_at
    )
    before = np.log(np.maximum(np.exp(first) - (0 if fitted.log_given is None else np.exp(fitted.log_given)), 0))
    terms = fitted.family.law(log_y, fitted.predictors).log_survival - fitted.log_passed + (log_y + log_weights)
    return log_sum(terms, Jet(before)) + (_nan_unless_finite(fitted, 1) if log_at is None else 0)


def _panels(
    fitted: "Distribution", order: int, log_at: Array | None, start: Array | None, end: Array
) -> tuple[Array, Array, Array]:
    """Nodes in log y and their log weights, in panels between quantiles, and the log y at which they begin."""
    decay = 1 - order / _tail_index(fitted)
    farthest = 64 if log_at is not None else max(1024, 60 / decay[decay > 0].min(initial=1))
    rising = 2.0 ** np.arange(np.ceil(np.log2(farthest)) + 1)
    log_odds = np.concatenate([-rising[rising <= _LOWEST_LOG_ODDS][::-1], [0], rising])[:, None, None]
    edges = np.fmax.accumulate(replace(fitted, log_given=start, log_step=None).finite_quantiles(log_odds))
    if isinstance(fitted.family, Shifted):  # Survival may stay up beyond the last quantile.
        last = np.where(np.isfinite(end), np.maximum(end, edges[-1]), edges[-1])
        edges = np.maximum(np.concatenate([edges, np.linspace(edges[-1], last, 4)]), edges[len(edges) // 2] + _DEEPEST)
    edges = np.minimum(edges, end)
    log_y, weight = (
        np.moveaxis(part, -1, 0).reshape(-1, *edges.shape[1:]) for part in panel_nodes(edges[:-1], edges[1:])
    )
    return log_y, np.log(weight), edges[0]


def _nodes(fitted: "Distribution", order: int, log_at: Array | None) -> tuple[Jet, Array, Array]:
    """Log masses and log(min(y, at) - given) at nodes along a new first axis, and the log y at which they end.

    They lie in panels between quantiles, after any recorded values that are taken one by one.
    """
    cells, start = None if fitted.log_step is None else recorded_cells(fitted), fitted.log_cut
    if cells:
        start = fitted.boundary(cells[1][-1])
    elif start is None and fitted.family.has_atom:
        start = np.full((1, 1), ZERO)
    end = (
        np.full((1, 1), np.inf)
        if log_at is None
        else log_at
        if start is None or not cells
        else np.maximum(log_at, start)
    )
    log_y, log_weights, _ = _panels(fitted, order, log_at, start, end)
    log_masses = fitted.family.law(log_y, fitted.predictors).log_density + log_weights
    if cells:
        layout = np.broadcast_shapes(log_masses.value.shape[1:], cells[0].value.shape[1:])

        def joined(parts: list[Array]) -> Array:
            return np.concatenate(
                [np.broadcast_to(part, (count, *layout)) for part, count in zip(parts, counts, strict=True)]
            )

        counts = len(cells[1]), len(log_y)
        log_masses, log_y = combined([cells[0], log_masses], joined), joined([cells[1], log_y])
        log_y = log_y if log_at is None else np.minimum(log_y, log_at)
    if fitted.log_given is not None:
        log_y = log_y + log1mexp(Jet(np.minimum(fitted.log_given - log_y, 0))).value
    return log_masses - fitted.log_passed, log_y, end
