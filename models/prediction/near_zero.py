"""Quantiles that can jump, at zero or to infinity. Their intervals are found by inverting those of the cdf."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import expit

from models.core.arrays import Array
from models.distributions.quantiles import highest_log_odds
from models.inference.model import Model
from models.inference.uncertainty import PosteriorDraws, Uncertainty
from models.numerics.jets import constants
from models.numerics.roots import bracketed_roots
from models.prediction.distribution import Distribution
from models.prediction.quantities import AtPoint, Quantile
from models.prediction.rows import RowQuantity

_BRACKET = np.array([-14.0, 12.0])[:, None, None]
"""In log odds, among the values above zero."""
_BEYOND = 4
"""In log y: how far past that an end is still sought."""
_TOLERANCE = 1e-6
_CUMULATIVE_HAZARD = AtPoint(kind="cumulative_hazard", at=0)

Miss = Callable[[RowQuantity], Array]
"""Of the log cumulative hazard at some values. It rises with them."""


def hazard_at(own: RowQuantity, log_y: Array) -> RowQuantity:
    """The log cumulative hazard at latent values, [row]."""
    cut = own.distribution([]).log_cut
    return replace(own, quantity=_CUMULATIVE_HAZARD, log_at=log_y[None], log_given=cut, log_step=None)


def latent_root(model: Model, own: RowQuantity, miss: Miss) -> Array:
    """For each row, the log of the latent value at which nothing is missed."""
    fitted = own.distribution(constants(own.rows.predictors(model.estimate[None])))
    start = np.full((1, 1), own.family.log_zero) if fitted.log_cut is None else fitted.log_cut
    found = np.broadcast_to(start[0] if own.log_given is not None else -np.inf, own.rows.count).copy()
    first = np.broadcast_to(start[0] + 1e-9, own.rows.count)
    if len(some := np.flatnonzero(~(miss(hazard_at(own, first)) >= 0) | (not own.family.holds_zeros))):
        own, start = own.take(some), first[None, some]
        above = Distribution(own.family, constants(own.rows.predictors(model.estimate[None])), start)
        low, high = np.fmax(above.finite_quantiles(_BRACKET)[:, 0], start) + np.array([[0], [_BEYOND]])
        below, beyond = (miss(hazard_at(own, end)) for end in (low, high))
        found[some] = np.where(below >= 0, low, np.inf)
        if len(inside := np.flatnonzero((below < 0) & (beyond > 0))):
            own = own.take(inside)
            found[some[inside]] = bracketed_roots(
                lambda log_y: np.arcsinh(miss(hazard_at(own, log_y))), low[inside], high[inside], _TOLERANCE
            )
    return found


def log_hazard_of(p: float | Array) -> Array:
    return np.asarray(np.log(-np.log1p(-p)))


def quantile_ends(model: Model, own: RowQuantity, uncertainty: Uncertainty, confidences: Array) -> Array:
    """[confidence, row], on the working scale. Rows whose quantile is well above zero get the usual interval."""
    p, stored = own.quantity.p if isinstance(own.quantity, Quantile) else 0.5, model.stored_uncertainty
    if own.log_given is not None or isinstance(stored, PosteriorDraws):
        return uncertainty.quantiles(own, confidences)
    at_zero = hazard_at(own, np.full(1, own.family.log_zero)).values(model.estimate[None])[0]
    # Zero has a fair share of the probability below the quantile, and under half of the rest lies below it.
    is_near, found = -np.expm1(-np.exp(at_zero)) > max(p / 4, 2 * p - 1), np.empty((len(confidences), own.rows.count))
    is_near |= (
        p > expit(highest_log_odds(own.family, own.rows.predictors(model.estimate[None])))[0] / 2
        if own.family.log_never
        else False
    )
    if not is_near.all():
        found[:, ~is_near] = uncertainty.quantiles(own.take(np.flatnonzero(~is_near)), confidences)
    if is_near.any():
        near = own.take(np.flatnonzero(is_near))
        for line, confidence in zip(found, confidences, strict=True):
            other = np.array([1 - confidence])
            logs = latent_root(model, near, lambda hazard: stored.quantiles(hazard, other)[0] - log_hazard_of(p))  # noqa: B023
            line[is_near] = logs - (0 if near.log_exposure is None else near.log_exposure[0])
    return found
