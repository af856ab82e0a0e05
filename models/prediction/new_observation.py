"""The interval in which a new response falls."""

import numpy as np
from scipy.special import log_expit, logit, logsumexp

from models.core.arrays import Array
from models.distributions.quantiles import log_odds_at, log_quantiles, normal_log_odds
from models.inference.uncertainty import Wald, tails
from models.numerics.jets import constants
from models.numerics.special import LOG_ROOT_2PI
from models.prediction.quantities import Distribution, NewObservation, Summary, log_point
from models.prediction.rows import RowQuantity, Rows


def new_observation(rows: Rows, quantity: NewObservation) -> tuple[Array, Array]:
    model, log_given = rows.model, log_point(quantity.given, rows.table)
    level = quantity.level or model.spec.level
    if model.draws:
        logs = _posterior_predictive(rows, log_given, level)
    else:
        # Student's interval for a normal model, carried over through the fitted cdf.
        fitted = Distribution(model.family, constants(rows.fitted), log_given)
        median = fitted.log_quantile(0.5)
        log_density = model.family.law(median.value, constants(rows.fitted)).log_density - fitted.log_passed
        plain = Wald(model.estimate, model.covariance_factor, model.runaway_factor, model.student)
        error = plain.standard_errors(RowQuantity(rows, Summary(kind="median", given=quantity.given)))
        leverage = (error * np.exp(log_density.value + LOG_ROOT_2PI)) ** 2
        scores = model.residual_student.quantiles(tails(level))[:, None] * np.sqrt(1 + leverage)
        log_odds = fitted.target_log_odds(normal_log_odds(scores)).value
        logs = log_quantiles(model.family, log_odds, rows.fitted, tabulated=True)
    lower, upper = np.exp(logs) - (np.exp(log_given) if quantity.remaining and log_given is not None else 0)
    return lower, upper


def _posterior_predictive(rows: Rows, log_given: Array | None, level: float) -> Array:
    """The quantiles of the mixture over the draws, by the Illinois form of false position."""
    family, drawn = rows.model.family, rows.predictors(rows.model.posterior)
    passed = Distribution(family, constants(drawn), log_given).log_passed.value
    target = logit(tails(level))[:, None, None]
    each = Distribution(family, constants(drawn), log_given).target_log_odds(target).value

    def miss(log_y: Array) -> Array:
        beyond = log_expit(-log_odds_at(family, log_y, drawn))
        survival = logsumexp(beyond, axis=1, keepdims=True) - logsumexp(passed + 0 * beyond, axis=1, keepdims=True)
        return np.asarray(np.arcsinh(np.log(-np.expm1(survival)) - survival) - np.arcsinh(target))

    own = log_quantiles(family, each, drawn)
    old, new = own.min(axis=1, keepdims=True), own.max(axis=1, keepdims=True)
    old_miss, new_miss = miss(old), miss(new)
    for _ in range(60):
        if not (moving := np.abs(new_miss) > 1e-9).any():
            break
        trial = np.where(moving, new - new_miss * (new - old) / (new_miss - old_miss), new)
        trial = np.where(np.isfinite(trial) & np.isfinite(old_miss), trial, (old + new) / 2)
        trial = np.where(moving, trial, new)
        trial_miss = miss(trial)
        crossed = trial_miss * new_miss < 0
        old, old_miss = np.where(crossed, new, old), np.where(crossed, new_miss, old_miss / 2)
        new, new_miss = trial, trial_miss
    return np.asarray(new[:, 0])
