"""Tweedie's family for powers between 1 and 2: a Poisson sum of gammas.

Its density and its tails are series over the number of gammas, summed about their largest terms (Dunn and Smyth
2005). Where many terms matter they vary smoothly, and every so many stand for them all.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, expit, gammaln, logit, zeta

from models.core.arrays import Array, Integers, Mask, blocks
from models.core.lazy import lazy
from models.distributions.counts import Counts, poisson_draws
from models.distributions.family import LOGIT, ZERO, Link, MeanFamily, Shape
from models.distributions.gamma_law import gamma_law
from models.distributions.laws import Curve, FromTails, Gumbel, Law
from models.distributions.ratio_law import in_own_variables
from models.numerics.jets import Jet, as_jet, combined, compose, constants, piecewise, where
from models.numerics.special import exp, log, log1mexp, log_gumbel_cdf, logaddexp, softplus

_DEVIATIONS, _MORE_TERMS = 7.5, 10
"""A series reaches this many deviations past its largest term, and so many terms more. The rest is below 1e-13."""
_STEPS_PER_DEVIATION = 1.3
"""The trapezoid rule on a bell then errs by exp(-2 π² 1.3²), which is 3e-15."""
_LARGEST_PEAK, _MOST_TERMS = 1e13, 2000
"""Past either, the power is at a limit in all but name, and the series is NaN."""
_RUN = 2048


class _Terms(NamedTuple):
    """Those of many series, one after another."""

    numbers: Array
    series: Integers
    starts: Integers
    log_strides: Array

    @classmethod
    def about(cls, peaks: Array, narrowness: Array, width: Array) -> "_Terms":
        """The terms' variance is `narrowness` times the peak where it is least, and `width` times where greatest."""
        reach, deviation = _DEVIATIONS * np.sqrt(peaks * width), np.sqrt(peaks * narrowness)
        first = np.maximum(np.floor(peaks - reach), 1)
        strides = np.where(first > 1, np.maximum(np.floor(deviation / _STEPS_PER_DEVIATION), 1), 1)
        counts = np.ceil((peaks + reach + _MORE_TERMS * width - first) / strides) + 1
        is_sound = (peaks < _LARGEST_PEAK) & (counts < _MOST_TERMS)
        lengths = np.where(is_sound, np.maximum(counts, 2), 1).astype(np.intp)
        series, starts = np.repeat(np.arange(len(peaks)), lengths), np.cumsum(lengths) - lengths
        first, strides = np.where(is_sound, first, 1), np.where(is_sound, strides, 1)
        numbers = (first - strides * starts)[series] + strides[series] * np.arange(len(series))
        return cls(numbers, series, starts, np.where(is_sound, np.log(strides), np.nan))

    def total(self, values: Array) -> Array:
        return np.add.reduceat(values, self.starts)

    def each(self, by_series: Array) -> Array:
        return by_series if np.size(by_series) == 1 else by_series[self.series]

    def of_numbers(self, function: Callable[[Array], Array], is_shared: bool = True) -> Array:
        """From a table, if all the series share the function and their numbers are small."""
        if is_shared and (most := self.numbers.max()) < len(self.numbers):
            return function(np.arange(most + 1))[self.numbers.astype(np.intp)]
        return function(self.numbers)


def _in_runs(function: Callable[..., Jet]) -> Callable[..., Jet]:
    """Give a function of flat jets, in its own variables, a few thousand elements at a time."""

    @in_own_variables
    def whole(*inputs: Jet) -> Jet:
        layout = np.broadcast_shapes(*(np.shape(jet.value) for jet in inputs))
        flat = [
            np.ravel(jet.value if np.size(jet.value) == 1 else np.broadcast_to(jet.value, layout)) for jet in inputs
        ]
        parts = [
            function(
                *(Jet(own if own.size == 1 else own[run], jet.first) for own, jet in zip(flat, inputs, strict=True))
            )
            for run in blocks(int(np.prod(layout)), _RUN)
        ]
        return combined(parts, lambda each: np.concatenate(each).reshape(layout))

    return whole


@_in_runs
def _log_series(z: Jet, log_alpha: Jet) -> Jet:
    """log Σ exp(j z) / (j! Γ(j α)). Its derivatives are moments of j under the terms."""
    alpha = np.exp(log_alpha.value)
    peaks, share = np.broadcast_arrays(np.exp((z.value - alpha * log_alpha.value) / (1 + alpha)), 1 / (1 + alpha))
    terms = _Terms.about(peaks, share, share)
    each_alpha, is_shared = terms.each(alpha), alpha.size == 1
    logs = terms.numbers * terms.each(z.value) - terms.of_numbers(
        lambda j: gammaln(j + 1) + gammaln(j * each_alpha), is_shared
    )
    top = np.maximum.reduceat(logs, terms.starts)
    total = terms.total(weights := np.exp(logs - terms.each(top)))
    found = Jet(top + np.log(total) + terms.log_strides)
    if not (z.first or log_alpha.first):
        return found
    slopes = [terms.numbers, terms.of_numbers(lambda j: -j * each_alpha * digamma(j * each_alpha), is_shared)]
    bends = terms.of_numbers(lambda j: (j * each_alpha) ** 2 * zeta(2, j * each_alpha), is_shared)
    found.first = {k: terms.total(weights * own) / total for k, own in enumerate(slopes)}
    gaps = [own - terms.each(found.first[k]) for k, own in enumerate(slopes)]
    found.second = {(i, j): terms.total(weights * gaps[i] * gaps[j]) / total for i, j in ((0, 0), (0, 1), (1, 1))}
    found.second[1, 1] += found.first[1] - terms.total(weights * bends) / total
    return compose(found, [z, log_alpha])


def _log_tail(is_upper: bool) -> Callable[..., Jet]:
    """That of a sum of at least one gamma, at a point that is in units of their scale."""

    @_in_runs
    def tail(log_rate: Jet, log_alpha: Jet, log_point: Jet) -> Jet:
        alpha = np.exp(log_alpha.value)
        peaks = np.exp((log_rate.value + alpha * (log_point.value - log_alpha.value)) / (1 + alpha))
        terms = _Terms.about(peaks, 1 / (1 + alpha), np.ones(1))
        log_rate, log_alpha, log_point = (jet.map(terms.each) for jet in (log_rate, log_alpha, log_point))
        log_shape = log_alpha + np.log(terms.numbers)
        gammas = gamma_law(log_shape, Curve(log_point - log_shape, Jet(0.0)))
        logs = Counts(terms.numbers).poisson(log_rate) + (gammas.log_survival if is_upper else gammas.log_cdf)
        top = np.maximum.reduceat(logs.value, terms.starts)
        shares = exp(logs - terms.each(top))
        return log(shares.map(lambda part: terms.total(np.where(shares.value > 0, part, 0)))) + (
            top + terms.log_strides
        )

    return tail


_LOG_UPPER, _LOG_LOWER = _log_tail(is_upper=True), _log_tail(is_upper=False)


class _Sum(NamedTuple):
    """The logs of the mean number of gammas, of each one's shape, and of its scale."""

    log_rate: Jet
    log_alpha: Jet
    log_unit: Jet

    @classmethod
    def of(cls, log_mean: Jet, log_dispersion: Jet, power: Jet) -> "_Sum":
        log_below_2, log_above_1 = -softplus(power), -softplus(-power)
        return cls(
            log_mean * exp(log_below_2) - (log_dispersion + log_below_2),
            -power,
            log_mean * exp(log_above_1) + (log_dispersion + log_above_1),
        )


class _TweedieLaw(FromTails):
    def __init__(self, log_y: Jet, predictors: Sequence[Jet]) -> None:
        self.log_y, self.predictors, self.sum = log_y, predictors, _Sum.of(*predictors)

    @lazy
    def log_density(self) -> Jet:
        # The mean cancels from the series, so it is left out there.
        own, plain = self.sum, _Sum.of(Jet(0.0), *self.predictors[1:])
        z = plain.log_rate + exp(plain.log_alpha) * (self.log_y - plain.log_unit)
        return _log_series(z, own.log_alpha) - exp(own.log_rate) - exp(self.log_y - own.log_unit)

    @lazy
    def _is_upper(self) -> Mask:
        """Above the mean of the positive part."""
        return np.asarray(
            self.log_y.value > self.predictors[0].value - log_gumbel_cdf(Jet(self.sum.log_rate.value)).value
        )

    @lazy
    def _nearer(self) -> Jet:
        """The survival above that mean, and the cdf below it."""

        def lower(log_rate: Jet, *rest: Jet) -> Jet:
            return logaddexp(-exp(log_rate), _LOG_LOWER(log_rate, *rest))

        own, is_zero = self.sum, (self.log_y.value <= ZERO) & ~self._is_upper
        cases = [
            (is_zero, lambda log_rate, *_: -exp(log_rate)),
            (self._is_upper, _LOG_UPPER),
            (~(is_zero | self._is_upper), lower),
        ]
        return piecewise(cases, own.log_rate, own.log_alpha, self.log_y - own.log_unit)

    @lazy
    def log_cdf(self) -> Jet:
        return where(self._is_upper, lambda: log1mexp(self._nearer), lambda: self._nearer)

    @lazy
    def log_survival(self) -> Jet:
        return where(self._is_upper, lambda: self._nearer, lambda: log1mexp(self._nearer))


@dataclass(frozen=True, eq=False)
class _Tweedie(MeanFamily):
    def law(self, log_y: Jet | Array, predictors: Sequence[Jet]) -> Law:
        return _TweedieLaw(as_jet(log_y), predictors)

    def log_variance(self, predictors: Sequence[Jet]) -> Jet:
        log_mean, log_dispersion, power = predictors
        return log_dispersion + log_mean * (1 + exp(-softplus(-power)))

    def log_generating_function(self, argument: Array, predictors: Sequence[Array]) -> Array:
        rate, alpha, unit = (np.exp(own.value) for own in _Sum.of(*constants(predictors)))
        return np.asarray(rate * np.expm1(-alpha * np.log1p(-unit * argument)))

    def matched_shapes(self, squares: Array, means: Array, shares: Array) -> Array:
        """At a power of 1.5."""
        dispersion = np.vecdot(shares, squares) / np.vecdot(shares, means**1.5)
        return np.column_stack([np.log(dispersion), np.zeros(len(dispersion))])

    def draw(self, rng: np.random.Generator, predictors: Sequence[Array], layout: tuple[int, ...]) -> Array:
        rate, alpha, unit = (np.exp(own.value) for own in _Sum.of(*constants(predictors)))
        return np.asarray(rng.standard_gamma(poisson_draws(rng, np.broadcast_to(rate, layout)) * alpha) * unit)


_POWER = Link(
    "logit(power - 1)",
    "between 1 and 2",
    lambda power: logit(power - 1),
    lambda value: 1 + expit(value),
    LOGIT.inverse_slope,
)
TWEEDIE = _Tweedie(
    "tweedie",
    "that of a Poisson sum of gammas, with the variance dispersion · scale^power",
    lambda t, *_: Gumbel(t),
    (Shape("dispersion"), Shape("power", _POWER)),
    scale_is="the mean",
    one_peak=True,
    has_atom=True,
    precision_power=-1,
)
