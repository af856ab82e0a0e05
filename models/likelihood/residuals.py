"""Residuals of every kind, for every kind of row."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.special import log_expit, logit, ndtr

from models.core.arrays import Array, Integers, Mask
from models.distributions.family import Family
from models.distributions.quantiles import (
    log_odds_at,
    log_odds_between,
    log_quantiles,
    normal_score,
    quantiles_between,
)
from models.likelihood.hidden import completed_rows
from models.likelihood.likelihood import Likelihood
from models.likelihood.observations import Observations
from models.likelihood.rows import row_logliks
from models.numerics.jets import Jet, constants
from models.numerics.newton import Evaluation, maximise
from models.numerics.special import log1mexp, log_softplus

ResidualKind = Literal["response", "quantile", "cox_snell", "martingale", "deviance", "unit_deviance"]

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(12)
"""For the mean of y within an interval. It is only a residual, so a short rule serves."""
_NARROW_GAP, _WIDE_GAP = 1e-6, 700
"""In cumulative hazard. Across a narrower interval the closed form cancels, and across a wider one it overflows."""
_START_LOG_ODDS = (-3, 0, 3)
"""A density may have several modes, so a row's best scale is sought from each tail and from the median."""
_MOST_STEPS, _PRECISION = 60, 1e-14
"""The residual is the square root of a difference from that best, which therefore needs every digit."""


@dataclass(frozen=True)
class Residuals:
    """Each kind is [member, row]. NaN marks a row that has no such residual."""

    family: Family
    observations: Observations
    predictors: Sequence[Array]
    rng: np.random.Generator

    @classmethod
    def of(cls, likelihood: Likelihood, coefficients: Array, rng: np.random.Generator) -> "Residuals":
        family, predictors = likelihood.family, likelihood.predictors(coefficients)
        return cls(family, completed_rows(family, likelihood.observations, predictors, rng), predictors, rng)

    @cached_property
    def ends(self) -> tuple[Array, Array]:
        """The log odds of the cdf at each end of a row, given its limits of truncation."""
        lower = self._log_odds(self.observations.lower)
        return lower, lower if self.observations.upper is None else self._log_odds(self.observations.upper)

    def _log_odds(self, log_y: Array) -> Array:
        log_odds = log_odds_at(self.family, log_y, self.predictors)
        if self.observations.floor is None or self.observations.ceiling is None:
            return log_odds
        floor, ceiling = (
            log_odds_at(self.family, end, self.predictors)
            for end in (self.observations.floor, self.observations.ceiling)
        )
        below = log_expit(log_odds) + log_expit(-floor) + log1mexp(Jet(floor - log_odds)).value
        above = log_expit(ceiling) + log_expit(-log_odds) + log1mexp(Jet(log_odds - ceiling)).value
        return np.where(log_odds <= floor, -np.inf, np.where(log_odds >= ceiling, np.inf, below - above))

    @cached_property
    def _open_above(self) -> Mask:
        return np.isposinf(self.ends[1]) & ~self.observations.exact

    @cached_property
    def log_odds(self) -> Array:
        """The log odds of F(y), drawn at random within a censored row's interval."""
        lower, upper = self.ends
        if self.observations.upper is None:
            return lower
        share = self.rng.logistic(size=np.broadcast_shapes(lower.shape, upper.shape))
        return np.where(self.observations.exact, lower, log_odds_between(share, lower, upper))

    @cached_property
    def quantile(self) -> Array:
        """Dunn and Smyth's (1996) randomised quantile residual."""
        return normal_score(self.log_odds)

    def ranked(self, kind: ResidualKind, ranks: Integers) -> Array:
        """[member, rank]. A normal score is dear, and keeps the order of the log odds."""
        if kind == "quantile":
            return normal_score(np.sort(self.log_odds)[:, ranks])
        return np.asarray(np.sort(getattr(self, kind))[:, ranks])

    @cached_property
    def cox_snell(self) -> Array:
        """Cox and Snell (1968): the cumulative hazard, or its expectation in an interval that is closed above."""
        low, high = (-log_expit(-end) for end in self.ends)
        gap = high - low
        further = np.where(gap < _NARROW_GAP, gap / 2, 1 - gap / np.expm1(np.minimum(gap, _WIDE_GAP)))
        return np.asarray(np.where(self.observations.exact | self._open_above, low, low + further))

    @cached_property
    def martingale(self) -> Array:
        events = np.where(self._open_above, 0.0, 1.0)
        return events - self.cox_snell

    @cached_property
    def deviance(self) -> Array:
        """The martingale residual made more symmetric, as in Therneau, Grambsch and Fleming (1990)."""
        log_hazard = np.where(self.observations.exact, log_softplus(Jet(self.ends[0])).value, np.log(self.cox_snell))
        half = -self.martingale - np.where(self._open_above, 0, log_hazard)
        return np.asarray(np.copysign(np.sqrt(2 * np.maximum(half, 0)), self.martingale))

    @cached_property
    def median(self) -> Array:
        observations = self.observations
        logs = quantiles_between(
            self.family, np.zeros((1, 1)), self.predictors, observations.floor, observations.ceiling
        )
        return np.round(np.exp(logs)) if self.family.is_count else np.exp(logs)

    @cached_property
    def observed(self) -> Array:
        """The value, or its conditional expectation in an interval that is closed above."""
        observations = self.observations
        if observations.upper is None:
            return np.exp(observations.lower)
        values = observations.recorded(self.family)
        if not (inside := np.isnan(values) & ~self._open_above).any():
            return values
        log_odds = logit((1 + _NODES) / 2)[:, None, None]
        spread = np.exp(
            quantiles_between(self.family, log_odds, self.predictors, observations.lower, observations.upper)
        )
        return np.where(
            inside, np.tensordot(_WEIGHTS / 2, np.round(spread) if self.family.is_count else spread, 1), values
        )

    @cached_property
    def response(self) -> Array:
        return self.observed - self.median

    @cached_property
    def unit_deviance(self) -> Array:
        """The signed root of twice what an exact row's log-likelihood would gain from a scale of its own."""
        if self.family.holds_zeros:
            return self._glm_deviance()
        if not self.observations.exact.any():
            return np.full(np.broadcast_shapes(self.observations.lower.shape, self.predictors[0].shape), np.nan)
        observations = Observations(
            np.where(self.observations.exact, self.observations.lower, np.nan),
            None,
            self.observations.floor,
            self.observations.ceiling,
        )
        own = row_logliks(self.family, observations, constants(self.predictors)).value
        log_scale, best = _own_best(self.family, observations, self.predictors)
        return np.asarray(
            np.copysign(np.sqrt(2 * np.maximum(best - own, 0)), log_scale - self.family.scale_of(self.predictors))
        )

    def _glm_deviance(self) -> Array:
        """The scale that suits a row best is its own value. Under `zero` or truncation it is not, and there is none."""
        family, y = self.family, self.observations.recorded(self.family)
        if family.positive or self.observations.floor is not None:
            return np.full(np.broadcast_shapes(y.shape, self.predictors[0].shape), np.nan)
        own = family.arranged(np.log(np.where(y > 0, y, 1)), family.shapes_of(self.predictors))
        best, fitted = (
            row_logliks(family, self.observations, constants(each)).value for each in (own, self.predictors)
        )
        gain = np.where(y > 0, best, 0 * y) - fitted
        return np.asarray(np.copysign(np.sqrt(2 * np.maximum(gain, 0)), y - np.exp(family.scale_of(self.predictors))))


def _own_best(family: Family, observations: Observations, predictors: Sequence[Array]) -> tuple[Array, Array]:
    """For each row, the log scale that suits it best, and its log-likelihood there."""
    if observations.floor is None and family.is_scale_family:
        # In a scale family the best t is the same for all rows that have the same shapes.
        origin = np.zeros((1, 1))
        log_scale, best = _climb_rows(
            family, Observations(origin), family.arranged(origin, family.shapes_of(predictors)), _START_LOG_ODDS
        )
        return observations.lower + log_scale, best
    return _climb_rows(family, observations, predictors, [0])


def _climb_rows(
    family: Family, observations: Observations, predictors: Sequence[Array], log_odds: Sequence[float]
) -> tuple[Array, Array]:
    starts = (
        family.scale_of(predictors)
        + observations.lower
        - log_quantiles(family, np.array(log_odds, float)[:, None, None], predictors)
    )
    objective = _OwnScale(family, observations, family.shapes_of(predictors), starts.shape)
    optima = maximise(objective, starts.reshape(-1, 1), np.ones(1), max_iterations=_MOST_STEPS, precision=_PRECISION)
    values = optima.value.reshape(starts.shape)
    best = np.take_along_axis(optima.coefficients.reshape(starts.shape), values.argmax(axis=0)[None], axis=0)
    return best[0], values.max(axis=0)


@dataclass(frozen=True)
class _OwnScale:
    """Every row as a problem of its own, in its log scale alone."""

    family: Family
    observations: Observations
    shapes: Sequence[Array]
    layout: tuple[int, ...]
    size = 1.0

    def __call__(self, coefficients: Array, members: Integers) -> Evaluation:
        def own(part: Array) -> Array:
            return np.broadcast_to(part, self.layout).flat[members][None]

        log_scale = Jet(coefficients.T, {0: np.ones((1, len(members)))})
        row = row_logliks(
            self.family, self.observations.map(own), self.family.arranged(log_scale, constants(map(own, self.shapes)))
        )
        return Evaluation(row.value[0], row.first[0].T, -row.second[0, 0].T[..., None])


def expected_quantile_residuals(likelihood: Likelihood, coefficients: Array) -> Array:
    """For each row. A censored one takes its mean, since a draw would dilute a correlation."""
    residuals = Residuals.of(likelihood, coefficients[None], np.random.default_rng(0))
    low, high = (np.clip(normal_score(end[0]), -8, 8) for end in residuals.ends)
    mean = (np.exp(-(low**2) / 2) - np.exp(-(high**2) / 2)) / (np.sqrt(2 * np.pi) * (ndtr(high) - ndtr(low)))
    return np.where(high - low > 1e-4, np.clip(np.nan_to_num(mean), low, high), low)
