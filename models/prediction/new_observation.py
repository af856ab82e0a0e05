"""The interval in which a new response falls."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.special import log_expit, logit, logsumexp, ndtr, ndtri, ndtri_exp, softmax

from models.core.arrays import Array, Mask
from models.distributions.mixed import mixed, nodes_for
from models.distributions.quantiles import log_odds_at, log_quantiles, normal_log_odds
from models.inference.expansion import SCORE, Expansion
from models.inference.model import Model
from models.inference.slices import Sliced
from models.inference.uncertainty import PosteriorDraws, Uncertainty, Wald, tails
from models.numerics.jets import constants
from models.numerics.roots import bracketed_roots
from models.numerics.special import LOG_ROOT_2PI
from models.prediction.distribution import Distribution
from models.prediction.near_zero import hazard_at, latent_root, log_hazard_of
from models.prediction.quantities import NewObservation, Quantile, Scale, Summary
from models.prediction.rows import RowQuantity, Rows, row_blocks

_RESPONSE_SCORES = np.array([-2.3, -1.1, 0.0, 1.1, 2.3])
"""Normal scores of the quantiles whose intervals are computed. Between and beyond, one's end is straight in it."""
_CONFIDENCE_SCORES = np.array([-2.8, -1.6, 0.0, 1.6, 2.8])
"""The same for the ends of those intervals."""
_GRID = np.linspace(-4.2, 4.2, 29)
_GRID_WEIGHTS = softmax(-(_GRID**2) / 2)
_INTERPOLATION = make_interp_spline(_CONFIDENCE_SCORES, np.eye(len(_CONFIDENCE_SCORES)), k=1)(_GRID)
_FARTHEST = 1e3
"""In log y. An end that does not exist is taken to be this far from its estimate."""
_LOG_TAIL = np.log(0.025)
_LOW_LEVERAGE = 0.03
"""The variance of an end, in normal scores, as with about 100 rows. Below it the normal model's interval serves."""


def predictive_quantiles(rows: Rows, quantity: NewObservation, p: Array, exact: Uncertainty | None = None) -> Array:
    """[probability, row]: the logs of a new response's quantiles, measured as the quantity asks."""
    model, median = rows.model, RowQuantity.of(rows, Summary(kind="median", given=quantity.given))
    # The averaging forgives the expansion its errors, so only a row with one end needs the `exact` uncertainty.
    uncertainty = model.stored_uncertainty
    if model.family.has_steps:
        logs = np.array([_with_zeros(rows, replace(median, family=model.predictive_family), own) for own in p])
    elif isinstance(uncertainty, PosteriorDraws):
        logs = _posterior_predictive(rows, median.log_given, p)
    elif not _has_wide_errors(model) and (isinstance(uncertainty, Wald) or model.residual_student.df):
        logs = _student(rows, median, p, model.estimate)
    else:
        centre = uncertainty.centre if isinstance(uncertainty, Expansion) else model.estimate
        centre = centre + model.widening.shift if model.random and model.widening else centre
        logs = _student(rows, median, p, centre)
        ends = (replace(median, quantity=Quantile(kind="quantile", p=own)) for own in tails(0.95))
        is_known = np.maximum(*(_leverages(rows, end) for end in ends)) < _LOW_LEVERAGE
        if len(some := np.flatnonzero(~is_known)):
            few = next(row_blocks(model, rows.table.take(some), len(some)))[1]
            logs[:, some] = _calibrated(few, RowQuantity.of(few, median.quantity), uncertainty, p)
        if model.at_boundary and (runs_away := np.isnan(uncertainty.standard_errors(median))).any():
            below, above = np.isinf(uncertainty.quantiles(median, tails(0.95)))
            if (is_open := runs_away & (below != above)).any():
                logs = np.where(is_open, _without_events(median, exact or uncertainty, p, above), logs)
    if quantity.remaining and median.log_given is not None:
        logs = logs + np.log(-np.expm1(np.minimum(median.log_given - logs, 0)))
    return logs if median.log_exposure is None else logs - median.log_exposure


def _with_zeros(rows: Rows, own: RowQuantity, p: float) -> Array:
    """One latent quantile for each row, as `_student` and `_calibrated` give it, but from the cdf's own interval."""
    model, uncertainty = rows.model, rows.model.stored_uncertainty

    def miss(hazard: RowQuantity) -> Array:
        if isinstance(uncertainty, PosteriorDraws):
            survival = np.exp(-np.exp(hazard.values(model.posterior))).mean(axis=0)
        else:
            bounds = np.nan_to_num(
                uncertainty.quantiles(hazard, ndtr(_CONFIDENCE_SCORES)), nan=50, posinf=50, neginf=-50
            )
            survival = _GRID_WEIGHTS @ np.exp(-np.exp(_INTERPOLATION @ bounds))
        return np.asarray(np.log(-np.log(np.minimum(survival, 1))) - log_hazard_of(p))

    if isinstance(uncertainty, PosteriorDraws):
        return latent_root(model, own, miss)
    fitted, layout = own.distribution(constants(rows.fitted)), (1, rows.count)
    plain = np.broadcast_to(np.maximum(fitted.latent_quantiles(np.full((1, 1), logit(p))), own.family.log_zero), layout)
    local = hazard_at(own, plain[0]).near(model.estimate)
    hazard = np.exp(local.values)
    leverages = (
        model.errors_of(local) * np.exp(local.values - hazard + LOG_ROOT_2PI + ndtri_exp(-hazard) ** 2 / 2)
    ) ** 2
    logs = fitted.latent_quantiles(normal_log_odds(ndtri(p) * np.sqrt(1 + leverages))[None])[0]
    logs = np.where(np.isposinf(plain[0]), np.inf, logs)
    some = np.flatnonzero(~(leverages < _LOW_LEVERAGE))
    if len(some) and _has_wide_errors(model) and model.family.holds_zeros and not model.at_boundary:
        logs[some] = _over_the_scale(own.take(some), uncertainty, model.estimate, p)
    elif len(some) and (_has_wide_errors(model) or not isinstance(uncertainty, Wald)):
        logs[some] = latent_root(model, own.take(some), miss)
    return np.asarray(logs)


def _has_wide_errors(model: Model) -> bool:
    """A forecast from a curve, or a group's effect, can be far less certain than one response is about it."""
    return model.edf is not None and not model.spec.is_lasso


def _over_the_scale(own: RowQuantity, uncertainty: Uncertainty, estimate: Array, p: float) -> Array:
    """The latent quantile of the mixture over the log scale's interval, taken as normal."""
    lower, upper = uncertainty.quantiles(replace(own, quantity=Scale(kind="scale"), log_exposure=None), tails(0.95))
    errors, predictors = (upper - lower) / (2 * SCORE), own.rows.predictors(estimate[None])
    spread = np.diff(
        own.distribution(constants(predictors)).latent_quantiles(np.array([1.0, 3.0])[:, None, None]), axis=0
    )
    family = mixed(own.family, 0, nodes_for(np.nanmax(errors / np.fmax(spread, 0.01)), 1))
    found = replace(own, family=family).distribution(constants([*predictors, errors[None]]))
    return np.asarray(found.latent_quantiles(np.full((1, 1), logit(p)))[0])


def _leverages(rows: Rows, quantile: RowQuantity) -> Array:
    """The variance of each row's quantile, in normal scores. NaN if it runs away."""
    model, local = rows.model, quantile.near(rows.model.estimate)
    fitted = Distribution(model.family, constants(rows.fitted), quantile.log_given)
    log_density = model.family.law(local.jet.value, fitted.predictors).log_density - fitted.log_passed
    score = ndtri(quantile.quantity.p) if isinstance(quantile.quantity, Quantile) else 0
    errors = model.errors_of(local)
    if model.profiled and model.profiled.slices:  # At a sharp edge the fit's own are far too small.
        errors = np.maximum(errors, Sliced.of(model.profiled.slices[:1], quantile).errors[0])
    return np.asarray((errors * np.exp(log_density.value[0] + LOG_ROOT_2PI + score**2 / 2)) ** 2)


def _student(rows: Rows, median: RowQuantity, p: Array, centre: Array) -> Array:
    """The interval of a normal model, carried over through the cdf at `centre`. With many events it always serves."""
    model, predictors = rows.model, rows.fitted if centre is rows.model.estimate else rows.predictors(centre[None])
    scores = model.residual_student.quantiles(p)[:, None] * np.sqrt(1 + _leverages(rows, median))
    log_odds = Distribution(model.family, constants(predictors), median.log_given).target_log_odds(
        normal_log_odds(scores)
    )
    return log_quantiles(model.family, log_odds.value, predictors, tabulated=True)


def _calibrated(rows: Rows, median: RowQuantity, uncertainty: Uncertainty, p: Array) -> Array:
    """Quantiles of the cdf's mean over its own confidence distribution (Shen, Liu and Xie 2018).

    At a given confidence the bounds of all the quantiles make one cdf. It is written as the fitted cdf at another
    value: the fitted quantile whose bound is y.
    """
    family, fitted = rows.model.family, constants(rows.fitted)
    quantiles = [replace(median, quantity=Quantile(kind="quantile", p=own)) for own in ndtr(_RESPONSE_SCORES)]
    own = np.array([each.values(rows.model.estimate[None]) for each in quantiles])
    # By quantile, confidence and row.
    bounds = np.array([uncertainty.quantiles(each, ndtr(_CONFIDENCE_SCORES)) for each in quantiles])
    bounds = np.maximum.accumulate(np.clip(bounds, own - _FARTHEST, own + _FARTHEST), axis=0)
    passed = Distribution(family, fitted, median.log_given).log_passed.value

    def log_survival(log_y: Array) -> Array:
        piece = np.clip((bounds[:, None] < log_y).sum(axis=0), 1, len(bounds) - 1)
        (start, end), (first, last) = (
            np.take_along_axis(part[:, None], np.array([piece - 1, piece]), axis=0) for part in (bounds, own)
        )
        matching = _INTERPOLATION @ (first + (last - first) * (log_y - start) / np.maximum(end - start, 1e-9))
        beyond = np.nan_to_num(log_expit(-log_odds_at(family, matching, rows.fitted)), nan=-np.inf)
        beyond = np.where(matching < own[0] - _FARTHEST / 10, 0, beyond)
        return np.asarray(np.log(_GRID_WEIGHTS @ np.exp(np.minimum(beyond - passed, 0))))[:, None]

    spread = bounds[-1, -1] - bounds[0, 0]
    low, high = (
        np.broadcast_to(end, (len(p), 1, len(spread)))
        for end in (bounds[0, 0] - 3 * spread, bounds[-1, -1] + 3 * spread)
    )
    logs = _inverted(log_survival, p, low, high)
    logs = np.where(np.abs(logs - own[len(own) // 2]) > _FARTHEST / 10, np.copysign(np.inf, p - 0.5)[:, None], logs)
    return logs if median.log_given is None else np.maximum(logs, median.log_given)


def _without_events(median: RowQuantity, uncertainty: Uncertainty, p: Array, are_survivors: Mask) -> Array:
    """For rows like some that are all censored on one side, which have one end.

    The events that those rows were expected to have are exponential in confidence, and -log 0.025 at their bound. So
    the odds that a new row falls beyond a value are its hazard up to there under that bound, over -log 0.025.
    """
    found = np.empty((len(p), len(are_survivors)))
    for own, share in zip(found, p, strict=True):
        reach = np.clip(
            [-np.expm1(_LOG_TAIL * share / (1 - share)), np.exp(_LOG_TAIL * (1 - share) / share)], 1e-12, 1 - 1e-12
        )
        lower, upper = (
            uncertainty.quantiles(replace(median, quantity=Quantile(kind="quantile", p=at)), np.array([tail]))[0]
            for at, tail in zip(reach, tails(0.95), strict=True)
        )
        own[:] = np.where(are_survivors, lower if share < 0.5 else np.inf, upper if share > 0.5 else -np.inf)
    return found


def _posterior_predictive(rows: Rows, log_given: Array | None, p: Array) -> Array:
    """The quantiles of the mixture over the draws."""
    family, drawn = rows.model.family, rows.predictors(rows.model.posterior)
    each = Distribution(family, constants(drawn), log_given)

    def log_survival(log_y: Array) -> Array:
        beyond = log_expit(-log_odds_at(family, log_y, drawn))
        passed = logsumexp(each.log_passed.value + 0 * beyond, axis=1, keepdims=True)
        return np.asarray(logsumexp(beyond, axis=1, keepdims=True) - passed)

    own = log_quantiles(family, each.target_log_odds(logit(p)[:, None, None]).value, drawn)
    return _inverted(log_survival, p, own.min(axis=1, keepdims=True), own.max(axis=1, keepdims=True))


def _inverted(log_survival: Callable[[Array], Array], p: Array, old: Array, new: Array) -> Array:
    """Quantiles [probability, row] from brackets [probability, 1, row]."""

    def miss(log_y: Array) -> Array:
        survival = np.minimum(log_survival(log_y), 0)
        return np.asarray(np.arcsinh(np.log(-np.expm1(survival)) - survival) - np.arcsinh(logit(p))[:, None, None])

    return bracketed_roots(miss, old, new)[:, 0]
