"""The cdf of all the rows together: as the data show it, and as a fit has it."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from models.core.arrays import Array, spaced_rows
from models.distributions.quantiles import log_odds_at
from models.inference.fitted import Fitted
from models.likelihood.observations import Observations
from models.numerics.kaplan_meier import kaplan_meier
from models.numerics.turnbull import turnbull

_AVERAGED_ROWS = 2000


class Empirical(NamedTuple):
    logs: Array
    cdf: Array
    name: str
    is_step: bool = True
    """If not, the data do not say how it rises between these values."""


def empirical_cdf(observations: Observations) -> Empirical:
    """Under truncation, of what lies between the lowest floor and the highest ceiling."""
    (lower,), (upper,) = observations.ends
    weights, exact, is_open = observations.case_weights[0], observations.exact[0], observations.open_above[0]
    floor, ceiling = (
        np.full(len(lower), side * np.inf) if own is None else own[0]
        for own, side in ((observations.floor, -1), (observations.ceiling, 1))
    )
    if (exact | is_open).all() and np.isinf(ceiling).all():
        logs, survival = kaplan_meier(lower, exact, weights, floor)
        return Empirical(
            logs, 1 - survival, "Kaplan-Meier" if is_open.any() or np.isfinite(floor).any() else "Observed"
        )
    return Empirical(*turnbull(lower, upper, weights, floor, ceiling), "Turnbull's estimate", is_step=False)


def fitted_cdf(fitted: Fitted, logs: Array) -> Array:
    """The mean of the rows' own, to set beside `empirical_cdf`. A row that could easily be missed stands for many."""
    likelihood, whole = fitted.likelihood, fitted.likelihood.observations
    if len(likelihood) > _AVERAGED_ROWS:  # In proportion to their weights.
        marks = np.cumsum(whole.case_weights[0]) / whole.total * len(likelihood)
        rows = marks.searchsorted(np.arange(len(likelihood))[spaced_rows(len(likelihood), _AVERAGED_ROWS)] + 0.5)
        likelihood = likelihood.take(rows).weighted(np.ones((1, _AVERAGED_ROWS)))
    own, predictors = likelihood.observations, likelihood.predictors(fitted.coefficients[None])

    def survival(at: Array) -> Array:
        return np.asarray(np.where(np.isinf(at), at < 0, expit(-log_odds_at(likelihood.family, at, predictors))))

    weights, limits = own.case_weights, [-np.inf, np.inf]
    if own.floor is not None and own.ceiling is not None and whole.floor is not None and whole.ceiling is not None:
        weights = weights / np.maximum(survival(own.floor) - survival(own.ceiling), 1e-300)
        limits = [whole.floor.min(), whole.ceiling.max()]
    first, last, *found = (survival(np.append(limits, logs)[:, None]) * weights).sum(axis=1)
    return np.asarray(np.clip((first - np.array(found)) / (first - last), 0, 1))
