"""The fitted distribution of some rows, and each quantity of it as a jet."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.special import log_expit, logit

from models.core.arrays import Array
from models.core.lazy import lazy
from models.distributions.counts import Counts
from models.distributions.family import ZERO, Family
from models.distributions.moments import log_density_at_zero
from models.distributions.quantiles import (
    highest_log_odds,
    log_odds_at,
    log_odds_between,
    log_quantiles,
    standard_quantile,
    with_derivatives,
)
from models.distributions.zeros import log_mass
from models.numerics.jets import Jet, compose, constants, piecewise, variables, where
from models.numerics.special import exp, log, log1mexp, logaddexp
from models.prediction.expectations import log_excess_mean, log_variance
from models.prediction.quantities import AtPoint, Cure, Layer, Quantile, Quantity, Scale, Summary, TailMean

_ON_THE_GRID = 1e-9
"""In steps. A value this near a recorded one is that one."""
_NEAR_THE_TOP = 25
"""In log odds. Nearer to the share that ever ends, rounding would pass it."""
_NOTHING = Jet(np.full((1, 1), -np.inf))


@lru_cache(maxsize=1024)
def _constant_quantile(family: Family, log_odds: float, *shapes: float) -> Jet:
    """A standard quantile, with its derivatives in the shapes, which all rows share."""
    values = [np.full((1, 1), shape) for shape in shapes]
    t = standard_quantile(family, np.full((1, 1), log_odds), values)
    return with_derivatives(family, t, Jet(log_odds), variables(values))


@dataclass(frozen=True)
class Distribution:
    """The fitted distribution of some rows, perhaps given that y has passed a value."""

    family: Family
    predictors: Sequence[Jet]
    log_given: Array | None = None
    log_step: Array | None = None
    """If y is recorded in whole steps. Its quantiles here are still those of its latent value."""

    @property
    def log_scale(self) -> Jet:
        return self.family.scale_of(self.predictors)

    @lazy
    def shapes(self) -> list[Jet]:
        return self.family.relative_shapes(self.predictors)

    def boundary(self, log_y: Array) -> Array:
        """The latent value up to which what is recorded is at most y."""
        if self.log_step is not None:
            return np.asarray(np.log(np.floor(np.exp(log_y - self.log_step) + _ON_THE_GRID) + 0.5) + self.log_step)
        return np.maximum(log_y, ZERO) if self.family.has_atom else log_y

    def recorded(self, log_y: Array) -> Array:
        """The log of what a latent value is recorded as."""
        if self.log_step is None:
            return np.where(log_y > ZERO, log_y, -np.inf) if self.family.has_atom else log_y
        return np.asarray(np.log(np.round(np.exp(log_y - self.log_step))) + self.log_step)

    @lazy
    def log_cut(self) -> Array | None:
        """The boundary of `given`."""
        return None if self.log_given is None else self.boundary(self.log_given)

    @lazy
    def log_passed(self) -> Jet:
        return Jet(0.0) if self.log_cut is None else self.log_survival(self.log_cut)

    def latent_quantiles(self, log_odds: Array) -> Array:
        """In logs, with no derivatives."""
        values = replace(self, predictors=constants(own.value for own in self.predictors))
        return log_quantiles(
            self.family, values.target_log_odds(log_odds).value, [own.value for own in self.predictors]
        )

    def finite_quantiles(self, log_odds: Array) -> Array:
        """The same among the rows that ever end."""
        if self.family.log_never is None:
            return self.latent_quantiles(log_odds)
        values = [own.value for own in self.predictors]
        start = np.full(1, -np.inf) if self.log_cut is None else log_odds_at(self.family, self.log_cut, values)
        top = highest_log_odds(self.family, values)
        return log_quantiles(
            self.family,
            log_odds_between(np.where(np.isinf(top), log_odds, np.minimum(log_odds, _NEAR_THE_TOP)), start, top),
            values,
        )

    def log_survival(self, log_y: Array) -> Jet:
        def beyond(log_y: Jet, *predictors: Jet) -> Jet:
            return self.family.law(log_y, predictors).log_survival

        return piecewise([(log_y > -np.inf, beyond)], Jet(log_y), *self.predictors)

    def target_log_odds(self, log_odds: Array) -> Jet:
        """The unconditional log odds of a conditional quantile."""
        if self.log_given is None:
            return Jet(log_odds)
        log_survival: Jet = self.log_passed + log_expit(-log_odds)
        return log1mexp(log_survival) - log_survival

    def log_quantile(self, p: float) -> Jet:
        log_odds = math.log(p) - math.log1p(-p)
        if self.log_given is None and self.family.is_standard and all(shape.value.size == 1 for shape in self.shapes):
            shared = _constant_quantile(self.family, log_odds, *(s.value.item() for s in self.shapes))
            return self.log_scale + (compose(shared, self.shapes) if self.log_scale.first else shared.value)
        target = self.target_log_odds(np.full((1, 1), log_odds))
        t = log_quantiles(self.family, target.value, [p.value for p in self.predictors]) - self.log_scale.value
        if not self.log_scale.first:
            return self.log_scale + t
        if self.family.is_standard:
            return self.log_scale + with_derivatives(self.family, t, target, self.shapes)
        return where(
            np.abs(t + self.log_scale.value) < -ZERO / 2,
            lambda: self.log_scale + with_derivatives(self.family.in_predictors, t, target, self.predictors),
            lambda: Jet(t * np.inf),
        )

    def working(self, quantity: Quantity, log_at: Array | None, log_start: Array | None = None) -> Jet:
        """A layer runs from `log_start` to `log_at`."""
        match quantity:
            case Scale():
                return self.log_scale
            case Cure():  # As a survival probability is worked.
                never = self.family.log_never(self.predictors) if self.family.log_never else _NOTHING
                return where(never.value > -np.inf, lambda: log(self.log_passed - never), lambda: -_NOTHING)
            case Summary(kind="variance"):
                return log_variance(self)
            case Summary(kind="mean") | AtPoint(kind="restricted_mean"):
                return self._mean(log_at, quantity.remaining)
            case TailMean(p=p):
                return self._tail_mean(p)
            case Layer():
                assert log_at is not None
                assert log_start is not None
                return self._layer(log_start, log_at)
            case AtPoint(kind="pdf" | "hazard" as kind) if self.family.holds_zeros:
                assert log_at is not None
                return self._mass_or_density(kind, log_at)
            case AtPoint(kind=kind):
                assert log_at is not None
                return self._at_point(kind, log_at)
        quantile = self.log_quantile(quantity.p if isinstance(quantity, Quantile) else 0.5)
        if self.log_given is None or not quantity.remaining:
            return quantile
        given = self.log_given
        return where(given > -np.inf, lambda: quantile + log1mexp(given - quantile), lambda: quantile)

    def _mean(self, log_at: Array | None, remaining: bool) -> Jet:
        excess, given = log_excess_mean(self, log_at), self.log_given
        if given is None or remaining:
            return excess
        total = where(given > -np.inf, lambda: logaddexp(excess, Jet(given)), lambda: excess)
        return total if log_at is None else where(log_at <= given, lambda: Jet(log_at), lambda: total)

    def _log_excess(self, log_start: Array, log_end: Array | None) -> Jet:
        """The mean of what lies between two values, the first of which is at least `given`."""
        beyond = replace(self, log_given=log_start)
        return beyond.log_passed - self.log_passed + log_excess_mean(beyond, log_end)

    def _layer(self, log_start: Array, log_end: Array) -> Jet:
        if self.log_given is None:
            return self._log_excess(log_start, log_end)
        certain = np.maximum(np.exp(np.minimum(log_end, self.log_given)) - np.exp(log_start), 0)
        rest = self._log_excess(np.maximum(log_start, self.log_given), log_end)
        return where(certain > 0, lambda: log(exp(rest) + certain), lambda: rest)

    def _tail_mean(self, p: float) -> Jet:
        """The least over c of c + E(y - c)₊ / (1 - p), which the quantile gives (Rockafellar and Uryasev 2002)."""
        point = self.recorded(latent := self.latent_quantiles(np.full((1, 1), logit(p))))
        found = logaddexp(self._log_excess(point, None) - np.log1p(-p), Jet(point))
        if not self.log_scale.first:
            return found
        # As the parameters move, so does the best c. That changes only the curvature.
        law = self.family.law(np.where(point > -np.inf, latent, 0), self.predictors)
        miss = exp(law.log_survival - self.log_passed) - (1 - p)
        density = np.exp(law.log_density.value - self.log_passed.value - latent + found.value)
        return found - miss * miss * np.where(point > -np.inf, 1 / (2 * density * (1 - p)), 0)

    def _mass_or_density(self, kind: str, log_at: Array) -> Jet:
        """For a family with zeros. A count, and zero itself, have their probability."""
        given, at = -np.inf if self.log_given is None else np.exp(self.log_given), np.exp(log_at)
        if self.family.is_count:
            is_possible = (np.abs(at - np.round(at)) < _ON_THE_GRID * (1 + at)) & (np.round(at) > given)
            below = self.log_survival(np.log(np.maximum(np.round(at) - 0.5, 0)))
            found = log_mass(self.family, Counts(np.round(at)), self.predictors)
        else:
            law, is_possible = self.family.law(self.boundary(log_at), self.predictors), at > given
            below = (
                where(at > 0, lambda: law.log_survival, lambda: Jet(np.zeros((1, 1)))) if kind == "hazard" else _NOTHING
            )
            found = where(at > 0, lambda: law.log_density - log_at, lambda: law.log_cdf)
        return where(is_possible, lambda: found - (below if kind == "hazard" else self.log_passed), lambda: _NOTHING)

    def _at_point(self, kind: str, log_at: Array) -> Jet:
        law = self.family.law(np.nan_to_num(log_at := self.boundary(log_at), neginf=0), self.predictors)
        given = -np.inf if self.log_cut is None else self.log_cut
        if kind in ("pdf", "hazard"):
            inside = log_at >= given
            found = where(
                log_at == -np.inf,
                lambda: log_density_at_zero(self.family, self.predictors),
                lambda: (law.log_hazard if kind == "hazard" else law.log_density - self.log_passed) - log_at,
            )
        else:
            inside, is_plain = log_at > given, self.log_given is None and not self.family.holds_zeros
            found = law.log_cumulative_hazard.at if is_plain else log(self.log_passed - law.log_survival)
        return where(inside, lambda: found, lambda: _NOTHING)
