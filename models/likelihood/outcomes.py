"""What each row might have shown instead, with its probability under a fit. Sums over these are expectations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import log_expit, logit

from models.core.arrays import Array, Mask
from models.distributions.counts import Counts
from models.distributions.family import ZERO, Family
from models.distributions.quantiles import log_odds_at, normal_log_odds, quantiles_between
from models.distributions.zeros import log_mass
from models.likelihood.observations import Observations
from models.likelihood.rows import row_logliks
from models.numerics.jets import constants
from models.numerics.kaplan_meier import kaplan_meier
from models.numerics.weighted import weighted_median

_SCORES, _WEIGHTS = hermegauss(10)
"""Gauss-Hermite nodes in the normal score of a response. With 32, no end of an interval moves by 0.002 errors."""
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()
_INSET = 1e-13
_COUNTED_LOG_ODDS, _COUNTS_PER_NODE = np.array([-20.0, 20.0])[:, None, None], 3
"""Counts between these are taken one by one, up to a limit. Past it, rounding a node changes next to nothing."""
_MOST_LISTED, _UNLISTED = 32, 1e-4
"""Counts are listed if this many leave so little probability in the average row. Quantiles are slower."""
_OPEN_LOG_ODDS = 25
"""An end so far out in a tail, such as a blank written as 1e6, is an open one."""


class Outcomes(NamedTuple):
    """Arrays are [outcome, member, row]."""

    observations: Observations
    probabilities: Array


def censoring_limits(
    values: Array, censored: Mask, weights: Array, entry: Array | None, shares: Array | float
) -> Array:
    """Where each row was, or would have been, censored on the right.

    A row that was not takes a quantile, beyond its value, of the reverse Kaplan-Meier estimate: the one that
    `shares` of it exceed (Davison and Hinkley 1997, the conditional bootstrap).
    """
    times, survival = kaplan_meier(values, censored, weights, entry)
    times, survival = np.append(times, np.inf), np.append(1, survival)
    first = times.searchsorted(values)
    beyond = times[np.maximum(np.searchsorted(-survival[1:], -survival[first] * shares), first)]
    return np.where(censored, values, beyond)


def last_seen(observations: Observations) -> float:
    """In log y, the end of follow-up."""
    ends = np.concatenate(observations.ends, axis=None)
    return float(ends[np.isfinite(ends)].max())


def possible_outcomes(family: Family, observations: Observations, predictors: Sequence[Array]) -> list[Outcomes]:
    """A response within the row's limits of censoring, recorded as the row was, or one beyond either limit."""
    floor, ceiling = observations.floor, observations.ceiling
    scores, weights = normal_log_odds(_SCORES)[:, None, None], _WEIGHTS[:, None, None]
    if observations.upper is None and not family.log_never:
        logs = quantiles_between(family, scores, predictors, floor, ceiling)
        return [Outcomes(Observations(logs, None, floor, ceiling), weights)]

    if (
        family.is_count
        and floor is None
        and observations.counts.are_known
        and (listed := _small_counts(family, predictors))
    ):
        return [listed]
    least, most = (
        np.full((1, 1), end) if limit is None else limit for end, limit in ((-np.inf, floor), (np.inf, ceiling))
    )
    scheme = _Scheme.of(family, observations, predictors, least, most)
    if family.log_never:  # What never ends is censored at last.
        scheme = replace(scheme, high=np.minimum(scheme.high, last_seen(observations)))
    if family.has_atom:
        scheme = replace(scheme, low=np.maximum(scheme.low, ZERO))

    def log_probability(lower: Array, upper: Array) -> Array:
        low, high = (log_odds_at(family, end, predictors) for end in (lower, upper))
        return np.asarray(log_expit(high) + log_expit(-low) + np.log(-np.expm1(low - high)))

    def probability(lower: Array, upper: Array) -> Array:
        return np.where(lower < upper, np.nan_to_num(np.exp(log_probability(lower, upper) - log_visible)), 0)

    log_visible, found = log_probability(least, most), []
    for lower, upper in ((least, scheme.low), (scheme.high, most)):
        if (chance := probability(lower, upper)).any():
            ends = (
                np.where(chance > 0, end, unbounded)[None] for end, unbounded in ((lower, -np.inf), (upper, np.inf))
            )
            found.append(Outcomes(Observations(next(ends), next(ends), floor, ceiling), chance[None]))
    if not (inside := probability(scheme.low, scheme.high)).any():
        return found
    logs = quantiles_between(family, scores, predictors, scheme.low, scheme.high)
    if not scheme.width.any():
        return [*found, Outcomes(Observations(logs, None, floor, ceiling), weights * inside)]
    # Each node stands for a run of whole cells, so that a coarse grid has its exact probabilities.
    cuts = quantiles_between(family, logit(np.cumsum(weights, axis=0)[:-1]), predictors, scheme.low, scheme.high)
    low, high = (np.broadcast_to(end, cuts[:1].shape) for end in (scheme.low, scheme.high))
    edges = np.concatenate([low, scheme.snapped(cuts, np.round), high])
    logs = np.clip(logs, edges[:-1] + 1e-12, edges[1:] - 1e-12)
    cells = Observations(scheme.snapped(logs, np.floor), scheme.snapped(logs, np.ceil), floor, ceiling)
    return [*found, Outcomes(cells, probability(edges[:-1], edges[1:]))]


def _small_counts(family: Family, predictors: Sequence[Array]) -> Outcomes | None:
    """Every count with a chance worth having, if they are few."""
    logs = np.maximum(np.log(np.arange(_MOST_LISTED)), ZERO)[:, None, None]
    chances = np.exp(log_mass(family, Counts(np.exp(logs).round()), constants(predictors)).value)
    left = 1 - np.cumsum(chances, axis=0).mean(axis=(1, 2))
    if not left[-1] < _UNLISTED:
        return None
    count = np.argmax(left < _UNLISTED) + 1
    return Outcomes(Observations(logs[:count]).recording(family, logs[:count]), chances[:count])


def uncensored_outcomes(
    family: Family, observations: Observations, predictors: Sequence[Array], nodes: int
) -> Outcomes:
    """Zero, or each of the lowest counts that have any probability, and Gauss-Hermite `nodes` above those."""
    scores, weights = (part[:, None, None] for part in hermegauss(nodes))
    floor, ceiling, weights = observations.floor, observations.ceiling, weights / weights.sum()
    if not family.holds_zeros:
        logs = quantiles_between(family, normal_log_odds(scores), predictors, floor, ceiling)
        return Outcomes(observations.recording(family, logs), weights)
    everywhere, lowest = np.zeros((1, len(observations))), np.full((1, 1, len(observations)), ZERO)
    if family.is_count:
        first, last = np.round(
            np.exp(quantiles_between(family, _COUNTED_LOG_ODDS + everywhere, predictors, floor, ceiling))
        )
        lowest = np.log(first + np.arange(min(np.nanmax(last - first) + 1, _COUNTS_PER_NODE * nodes))[:, None, None])
    each = observations.recording(family, lowest)
    least, most = (
        everywhere + (end if limit is None else limit) for end, limit in ((-np.inf, floor), (np.inf, ceiling))
    )
    is_visible = (each.lower >= least - _INSET) & (each.ends[1] <= most + _INSET)
    chances = np.where(is_visible, np.exp(row_logliks(family, each, constants(predictors)).value), 0)
    start = np.clip(each.ends[1][-1], least, most)
    rest = quantiles_between(family, normal_log_odds(scores), predictors, start, most)
    weights = weights * np.maximum(1 - chances.sum(axis=0), 0)
    logs = np.concatenate([np.broadcast_to(lowest, chances.shape), np.where(weights > 0, rest, lowest[:1])])
    return Outcomes(observations.recording(family, logs), np.concatenate([chances, weights]))


@dataclass(frozen=True)
class _Scheme:
    """How each row was observed, as far as the rows show it. Arrays are [member, row]."""

    low: Array
    high: Array
    """The logs of the limits of censoring. They are equal for a unit that was inspected once."""
    origin: Array
    width: Array
    """Between the limits a response is known to a cell of this grid, in y's unit. A width of 0 is exact."""

    @classmethod
    def of(
        cls, family: Family, observations: Observations, predictors: Sequence[Array], least: Array, most: Array
    ) -> "_Scheme":
        """An interval is taken for a cell of an even grid. A row with an open end gets the usual width."""
        inexact, ends = ~observations.exact, observations.ends
        start, end = (log_odds_at(family, own, predictors) for own in ends)
        above = inexact & ((ends[1] >= most) | ~(end < np.maximum(start, 0) + _OPEN_LOG_ODDS))
        below = inexact & ~above & ((ends[0] <= least) | ~(start > np.minimum(end, 0) - _OPEN_LOG_ODDS))
        lower, upper, weights, least, most, above = np.broadcast_arrays(
            *ends, observations.case_weights, least, most, above
        )
        lower, upper = np.where(below, upper, lower), np.where(above, lower, upper)
        low, high, width = lower.copy(), upper.copy(), np.exp(upper) - np.exp(lower)
        inset = _INSET * (lower < upper)  # A cell that ends at a limit was not at risk of lying beyond it.
        for k, closed in enumerate(~(above | below)):
            if closed.any():
                high[k] = censoring_limits(upper[k] - inset[k], above[k], weights[k], least[k], 0.5)
                low[k] = (
                    -censoring_limits(-lower[k] - inset[k], below[k], weights[k], -most[k], 0.5)
                    if below[k].any()
                    else -np.inf
                )
                width[k, ~closed] = weighted_median(width[k, closed], weights[k, closed]) if width[k].any() else 0
        return cls(np.maximum(low, least), np.minimum(high, most), np.exp(lower), width)

    def snapped(self, logs: Array, rounding: Callable[[Array], Array]) -> Array:
        on_grid = self.origin + self.width * rounding((np.exp(logs) - self.origin) / self.width)
        return np.clip(np.where(self.width > 0, np.log(np.maximum(on_grid, 0)), logs), self.low, self.high)
