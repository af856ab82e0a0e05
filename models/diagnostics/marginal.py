"""The cdf of all the rows together: as the data show it, and as a fit has it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from models.core.arrays import Array, spaced_rows
from models.distributions.quantiles import log_odds_at
from models.inference.fitted import Fitted
from models.likelihood.likelihood import Likelihood
from models.likelihood.observations import Observations
from models.numerics.kaplan_meier import kaplan_meier
from models.numerics.turnbull import turnbull

_AVERAGED_ROWS, _FEW_AT_RISK = 2000, 0.5


class Empirical(NamedTuple):
    logs: Array
    cdf: Array
    name: str
    is_step: bool = True
    """If not, the data do not say how it rises between these values."""


def empirical_cdf(likelihood: Likelihood) -> Empirical:
    """Under truncation, of what lies between the lowest floor and the highest ceiling."""
    observations = _as_values(likelihood)
    (lower,), (upper,) = observations.ends
    weights, exact, is_open = observations.case_weights[0], observations.exact[0], observations.open_above[0]
    floor, ceiling = (
        _floor(observations)[0],
        np.full(len(lower), np.inf) if observations.ceiling is None else observations.ceiling[0],
    )
    if _is_right_censored(observations):
        logs, survival = kaplan_meier(lower, exact, weights, floor)
        return Empirical(
            logs, 1 - survival, "Kaplan-Meier" if is_open.any() or np.isfinite(floor).any() else "Observed"
        )
    return Empirical(*turnbull(lower, upper, weights, floor, ceiling), "Turnbull's estimate", is_step=False)


def _as_values(likelihood: Likelihood) -> Observations:
    """With each count or zero as an exact value, at the latent one up to which it reaches."""
    observations, family = likelihood.observations, likelihood.family
    if not family.holds_zeros:
        return observations
    return replace(
        observations, lower=np.where(np.isnan(observations.recorded(family)), observations.lower, observations.ends[1])
    )


def fitted_cdf(fitted: Fitted, logs: Array) -> Array:
    """The mean of the rows' own, to set beside `empirical_cdf`. A row that could easily be missed stands for many."""
    whole = _as_values(fitted.likelihood)
    likelihood = fitted.likelihood.given(whole)
    if len(likelihood) > _AVERAGED_ROWS:  # In proportion to their weights.
        marks = np.cumsum(whole.case_weights[0]) / whole.total * len(likelihood)
        rows = marks.searchsorted(np.arange(len(likelihood))[spaced_rows(len(likelihood), _AVERAGED_ROWS)] + 0.5)
        likelihood = likelihood.take(rows).weighted(np.ones((1, _AVERAGED_ROWS)))
    own, predictors = likelihood.observations, likelihood.predictors(fitted.coefficients[None])

    def survival(at: Array) -> Array:
        return np.asarray(np.where(np.isinf(at), at < 0, expit(-log_odds_at(likelihood.family, at, predictors))))

    if fitted.model.inputs and whole.open_above.any() and _is_right_censored(whole):
        each = survival(np.append(-np.inf, logs)[:, None])
        return _among_those_at_risk(own, logs, each, survival(_floor(own)))
    weights, limits = own.case_weights, [-np.inf, np.inf]
    if own.floor is not None and own.ceiling is not None and whole.floor is not None and whole.ceiling is not None:
        weights = weights / np.maximum(survival(own.floor) - survival(own.ceiling), 1e-300)
        limits = [whole.floor.min(), whole.ceiling.max()]
    first, last, *found = (survival(np.append(limits, logs)[:, None]) * weights).sum(axis=1)
    return np.asarray(np.clip((first - np.array(found)) / (first - last), 0, 1))


def _is_right_censored(observations: Observations) -> bool:
    """And no more than that, but for late entry."""
    has_no_ceiling = observations.ceiling is None or np.isinf(observations.ceiling).all()
    return bool(has_no_ceiling and (observations.exact | observations.open_above).all())


def _floor(observations: Observations) -> Array:
    return np.full((1, len(observations)), -np.inf) if observations.floor is None else observations.floor


def _among_those_at_risk(own: Observations, logs: Array, survival: Array, at_entry: Array) -> Array:
    """What Kaplan-Meier should show where some kinds of row are censored sooner: each step has the rows still at risk.

    Where few are, it has those that the fit expects to be alive. `survival` is [value, row], from minus infinity.
    """
    starts = np.append(-np.inf, logs[:-1])[:, None]
    has_entered, before = own.case_weights * (_floor(own) < logs[:, None]), np.minimum(survival[:-1], at_entry)
    at_risk, expected = has_entered * (own.lower > starts), has_entered * np.nan_to_num(before / at_entry)
    at_risk += _FEW_AT_RISK * np.nan_to_num(expected / expected.sum(axis=1, keepdims=True))
    chances = np.nan_to_num(survival[1:] / before)
    return np.asarray(1 - np.cumprod(np.nan_to_num(np.vecdot(at_risk, chances) / at_risk.sum(axis=1), nan=1)))
