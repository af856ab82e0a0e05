"""Each row's log-likelihood, for every kind of row."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from models.core.arrays import Array, Mask
from models.distributions.counts import Counts
from models.distributions.family import Family
from models.distributions.zeros import log_mass
from models.likelihood.observations import Observations
from models.numerics.jets import Jet, constants, piecewise, where
from models.numerics.special import log1mexp, log_sum, logaddexp

_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(20)
_START_RULE = np.array([1 - (1 - _POINTS) ** 2 / 4, _WEIGHTS * (1 - _POINTS) / 2])
"""Gauss and Legendre's on (0, 1), after a square that tames a power of the distance from 1."""
_NO_TAIL = 45
"""In log odds: what lies beyond is lost in rounding."""


def log_probability(family: Family, lower: Array, upper: Array, predictors: Sequence[Jet]) -> Jet:
    """The log probability between two log values, or the log density of log y if they are equal."""

    def between(lower: Jet, upper: Jet, *predictors: Jet) -> Jet:
        # F(b) - F(a) = F(b) S(a) (1 - odds(a) / odds(b)), which cancels in neither tail.
        low, high = family.law(lower, predictors), family.law(upper, predictors)
        start, end = low.log_odds.at, high.log_odds.at
        # An end so far out that its odds have overflowed is an open one.
        return where(
            ~(end.value < np.maximum(start.value, 0) + _NO_TAIL),
            lambda: low.log_survival,
            lambda: where(
                ~(start.value > np.minimum(end.value, 0) - _NO_TAIL),
                lambda: high.log_cdf,
                lambda: high.log_cdf + low.log_survival + log1mexp(start - end),
            ),
        )

    exact, has_lower, has_upper = lower == upper, lower > -np.inf, upper < np.inf
    cases: list[tuple[Mask, Callable[..., Jet]]] = [
        (exact, lambda lower, _, *rest: family.law(lower, rest).log_density),
        (has_lower & ~has_upper, lambda lower, _, *rest: family.law(lower, rest).log_survival),
        (~has_lower & has_upper, lambda _, upper, *rest: family.law(upper, rest).log_cdf),
        (has_lower & has_upper & ~exact, between),
    ]
    return piecewise(cases, Jet(lower), Jet(upper), *predictors)


def row_logliks(family: Family, observations: Observations, predictors: Sequence[Jet]) -> Jet:
    """Each row's log-likelihood, unweighted and without the constant -log y of an exact row."""
    between = log_probability if observations.window is None else partial(_after_a_window, observations.window)
    if observations.background is not None:
        rows = _with_background(family, observations, predictors)
    elif observations.upper is None and observations.window is None:
        rows = family.law(observations.lower, predictors).log_density
    elif family.is_count:
        rows = _of_counts(family, observations, predictors)
    else:
        rows = between(family, *observations.ends, predictors)
    if observations.floor is None or observations.ceiling is None:
        return rows
    return rows - between(family, observations.floor, observations.ceiling, predictors)


def _with_background(family: Family, observations: Observations, predictors: Sequence[Jet]) -> Jet:
    """Relative survival. The background's own survival is a constant, and is left out."""

    def exact(log_y: Jet, background: Jet, *predictors: Jet) -> Jet:
        law = family.law(log_y, predictors)
        total = where(law.log_hazard.value > -np.inf, lambda: logaddexp(law.log_hazard, background), lambda: background)
        return law.log_survival + where(background.value > -np.inf, lambda: total, lambda: law.log_hazard)

    cases: list[tuple[Mask, Callable[..., Jet]]] = [
        (observations.exact, exact),
        (~observations.exact, lambda log_y, _, *rest: family.law(log_y, rest).log_survival),
    ]
    return piecewise(cases, Jet(observations.lower), Jet(observations.background), *predictors)


def starts_within(window: Array, lower: Array, upper: Array) -> tuple[Array, Array, Array, Array]:
    """Nodes for a start that is uniform in its window: their log weights, their times, and the log ends from then on.

    The integrand has a corner where the start passes each end, so the nodes lie in two runs that close in on those.
    """
    low, high = np.exp(lower), np.exp(upper)
    first, second = np.minimum(low, window), np.minimum(high, window)
    shares, weights = (own.reshape(-1, *[1] * low.ndim) for own in _START_RULE)
    starts = np.concatenate([first * shares, first + (second - first) * shares])
    lengths = np.where(
        window > 0,
        np.concatenate([first * weights, (second - first) * weights]) / window,
        np.concatenate([weights, 0 * weights]),
    )
    # An exact row's is the density of its own log, and not of the log delay.
    log_lower, log_upper = np.log(np.maximum(low - starts, 0)), np.log(np.maximum(high - starts, 0))
    return np.log(lengths) + np.where(lower == upper, upper - log_upper, 0), starts, log_lower, log_upper


def _after_a_window(window: Array, family: Family, lower: Array, upper: Array, predictors: Sequence[Jet]) -> Jet:
    """Doubly interval-censored rows (Reich et al. 2009)."""
    log_weights, _, lower, upper = starts_within(window, lower, upper)
    each = log_probability(family, lower, upper, predictors) + log_weights
    return log_sum(each.map(lambda part: np.where(log_weights > -np.inf, part, np.nan)))


def _of_counts(family: Family, observations: Observations, predictors: Sequence[Jet]) -> Jet:
    if observations.counts.are_known:
        return log_mass(family, observations.counts, predictors)
    is_censored = np.isnan(observations.counts.values)
    cases: list[tuple[Mask, Callable[..., Jet]]] = [
        (~is_censored, lambda counts, _, __, *rest: log_mass(family, Counts(counts.value), rest)),
        (is_censored, lambda _, lower, upper, *rest: log_probability(family, lower.value, upper.value, rest)),
    ]
    return piecewise(cases, *constants([observations.counts.values, *observations.ends]), *predictors)


def weighted_rows(rows: Jet, weights: Array | None) -> Jet:
    """A row of weight zero adds nothing, even if its log-likelihood is not finite."""
    if weights is None:
        return rows
    product = rows * weights
    if np.isfinite(product.value.sum()):
        return product
    return product.map(lambda part: np.where(weights == 0, 0, part))
