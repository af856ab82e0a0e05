"""Elementary and special functions of jets, each accurate over the whole real line."""

from collections.abc import Callable, Iterator, Sequence
from math import factorial

import numpy as np
from numpy.polynomial import polynomial
from scipy import special

from models.core.arrays import Array
from models.numerics.jets import Jet, piecewise, primitive, where

LOG_2 = float(np.log(2))
LOG_ROOT_2PI = float(np.log(2 * np.pi) / 2)

_NEGLIGIBLE_LOG = -40
"""Below this x, e^x is lost beside 1."""
_GUMBEL_TOP = 7
"""Above this x, exp(-e^x) underflows."""
_EXPREL_SERIES_RADIUS, _REMAINDER_SERIES_RADIUS = 0.03, 0.1
"""Nearer to zero each closed form cancels, and farther out its series would need more terms."""
_HAZARD_IS_DENSITY = -30
"""Below this the normal hazard equals the density, and erfcx soon overflows."""
_FRACTION_FROM, _ASYMPTOTE_FROM = 40, 300
"""The normal hazard nears x. Past these, its excess over x and then that excess's slope cancel too much."""
_STIRLING_SERIES_FROM = 30
"""Above this, four terms of the series are more accurate than the difference."""


@primitive
def exp(x: Array) -> Iterator[Array]:
    yield from [np.exp(x)] * 3


@primitive
def expm1(x: Array) -> Iterator[Array]:
    yield np.expm1(x)
    yield from [np.exp(x)] * 2


@primitive
def log(x: Array) -> Iterator[Array]:
    yield np.log(x)
    yield (slope := 1 / x)
    yield -slope * slope


@primitive
def log1p(x: Array) -> Iterator[Array]:
    yield np.log1p(x)
    yield (slope := 1 / (1 + x))
    yield -slope * slope


@primitive
def sin(x: Array) -> Iterator[Array]:
    yield (value := np.sin(x))
    yield np.cos(x)
    yield -value


@primitive
def arctan(x: Array) -> Iterator[Array]:
    yield np.arctan(x)
    yield (slope := 1 / (1 + x * x))
    yield -2 * x * slope * slope


@primitive
def arcsin(x: Array) -> Iterator[Array]:
    yield np.arcsin(x)
    yield (slope := 1 / np.sqrt(1 - x * x))
    yield x * slope**3


@primitive
def arcsinh(x: Array) -> Iterator[Array]:
    yield np.arcsinh(x)
    yield (slope := 1 / np.hypot(1, x))
    yield -x * slope**3


@primitive
def log_gamma(x: Array) -> Iterator[Array]:
    yield np.where(x > 0, special.gammaln(x), np.nan)
    yield special.digamma(x)
    yield special.zeta(2, x)


@primitive
def half_square(x: Array) -> Iterator[Array]:
    yield 0.5 * x * x
    yield x
    yield np.ones(())


@primitive
def sinh(x: Array) -> Iterator[Array]:
    yield (value := np.sinh(x))
    yield np.cosh(x)
    yield value


@primitive
def softplus(x: Array) -> Iterator[Array]:
    """log(1 + e^x)."""
    small = np.exp(-np.abs(x))
    yield np.maximum(x, 0) + np.log1p(small)
    share = 1 / (1 + small)
    yield np.exp(np.minimum(x, 0)) * share
    yield small * share * share


@primitive
def log_softplus(x: Array) -> Iterator[Array]:
    """log(log(1 + e^x)), which is x itself to the last digit below -40."""
    held = np.maximum(x, _NEGLIGIBLE_LOG)
    small = np.exp(-np.abs(held))
    inner = np.maximum(held, 0) + np.log1p(small)
    yield np.log(inner) + np.minimum(x - _NEGLIGIBLE_LOG, 0)
    share = 1 / (1 + small)
    yield (slope := np.exp(np.minimum(held, 0)) * share / inner)
    yield np.where(x > _NEGLIGIBLE_LOG, slope * (np.exp(-np.maximum(held, 0)) * share - slope), 0)


@primitive
def log1mexp(x: Array) -> Iterator[Array]:
    """log(1 - e^x), for x < 0, with the switch at -log 2 of Mächler (2012)."""
    inside, outside = np.exp(x), -np.expm1(x)
    yield np.where(x > -LOG_2, np.log(outside), np.log1p(-inside))
    yield (slope := -inside / outside)
    yield slope / outside


@primitive
def log_gumbel_cdf(x: Array) -> Iterator[Array]:
    """log(1 - exp(-e^x)), which is x itself below -40 and zero above 7."""
    hazard = np.exp(np.clip(x, _NEGLIGIBLE_LOG, _GUMBEL_TOP))
    survival, cdf = np.exp(-hazard), -np.expm1(-hazard)
    yield np.where(hazard < LOG_2, np.log(cdf), np.log1p(-survival)) + np.minimum(x - _NEGLIGIBLE_LOG, 0)
    yield (slope := hazard * survival / cdf)
    yield slope * (1 - hazard - slope)


def logaddexp(a: Jet, b: Jet) -> Jet:
    return where(a.value >= b.value, lambda: a + softplus(b - a), lambda: b + softplus(a - b))


def power_series(coefficients: Sequence[float]) -> Callable[[Jet], Jet]:
    """The polynomial with these coefficients, lowest power first, as a function of jets."""
    orders = [polynomial.polyder(coefficients, order)[::-1] for order in range(3)]

    @primitive
    def series(x: Array) -> Iterator[Array]:
        for order in orders:
            yield np.polyval(order, x)

    return series


def with_series_at_zero(
    closed_form: Callable[[Jet], Jet], coefficients: Sequence[float], radius: float
) -> Callable[[Jet], Jet]:
    """A function whose closed form cancels near zero, where its Taylor series takes over."""
    series = power_series(coefficients)

    def function(x: Jet) -> Jet:
        near = np.abs(x.value) < radius
        return piecewise([(near, series), (~near, closed_form)], x)

    return function


@primitive
def log_exprel(x: Array) -> Iterator[Array]:
    """log((e^x - 1) / x)."""
    size, square = np.abs(x), x * x
    near = size < _EXPREL_SERIES_RADIUS
    gap = -np.expm1(-size)
    series = x / 2 + square * (1 / 24 - square * (1 / 2880 - square / 181440))
    # It is never below x / 2, and that bound keeps it infinite, not NaN, where x has overflowed.
    yield np.where(near, series, np.fmax(x / 2, np.maximum(x, 0) + np.log(gap / size)))
    series = 0.5 + x * (1 / 12 - square * (1 / 720 - square / 30240))
    yield np.where(near, series, -1 / np.expm1(-x) - 1 / x)
    series = 1 / 12 - square * (1 / 240 - square / 6048)
    yield np.where(near, series, 1 / square - np.exp(-size) / (gap * gap))


exp_remainder = with_series_at_zero(
    lambda x: 2 * (expm1(x) - x) / (x * x), [2 / factorial(k + 2) for k in range(10)], _REMAINDER_SERIES_RADIUS
)
"""2 (e^x - 1 - x) / x², which is 1 at zero."""


@primitive
def log_ndtr(x: Array) -> Iterator[Array]:
    """The log of the standard normal cdf."""
    yield special.log_ndtr(x)
    yield (hazard := np.sqrt(2 / np.pi) / special.erfcx(-x / np.sqrt(2)))
    yield -hazard * _hazard_excess(-x, hazard)


@primitive
def log_normal_hazard(x: Array) -> Iterator[Array]:
    hazard = np.sqrt(2 / np.pi) / special.erfcx(x / np.sqrt(2))
    yield np.where(x > _HAZARD_IS_DENSITY, np.log(hazard), -x * x / 2 - LOG_ROOT_2PI)
    yield (excess := _hazard_excess(x, hazard))
    yield np.where(x < _ASYMPTOTE_FROM, hazard * excess - 1, -excess * excess)


def normal_hazard_excess(x: Jet) -> Jet:
    """The standard normal hazard less x."""
    far = x.value > _FRACTION_FROM
    return piecewise([(far, _laplace_fraction), (~far, lambda x: exp(log_normal_hazard(x)) - x)], x)


def _laplace_fraction(x: Jet) -> Jet:
    return 1 / (x + 2 / (x + 3 / (x + 4 / (x + 5 / x))))


def _hazard_excess(x: Array, hazard: Array) -> Array:
    far = x > _FRACTION_FROM
    return np.where(far, _laplace_fraction(Jet(x)).value, hazard - x) if far.any() else hazard - x


@primitive
def stirling_error(log_a: Array) -> Iterator[Array]:
    """log Γ(a) less Stirling's approximation, as a function of log a."""
    a = np.exp(log_a)
    large = a > _STIRLING_SERIES_FROM
    has_large = large.any()

    def or_series(direct: Array, c1: float, c3: float, c5: float, c7: float) -> Array:
        if not has_large:
            return direct
        square = 1 / (a * a)
        return np.where(
            large, (c1 / 12 - square * (c3 / 360 - square * (c5 / 1260 - square * (c7 / 1680)))) / a, direct
        )

    above = a + 1
    yield or_series(special.gammaln(above) - (a + 0.5) * log_a + a - LOG_ROOT_2PI, 1, 1, 1, 1)
    slope = a * (special.digamma(above) - log_a)
    yield or_series(slope - 0.5, -1, -3, -5, -7)
    yield or_series(slope + a * (a * special.zeta(2, above) - 1), 1, 9, 25, 49)


def log_sum(terms: Jet, extra: Jet | None = None) -> Jet:
    """Over the first axis. Terms that vanish may have derivatives that are not numbers."""
    top: Array = np.nanmax(terms.value, axis=0, initial=-np.inf)
    top = top if extra is None else np.fmax(top, extra.value)
    total = without_vanished(exp(terms - top)).map(lambda part: part.sum(axis=0))
    return log(total if extra is None else total + without_vanished(exp(extra - top))) + top


def without_vanished(terms: Jet) -> Jet:
    return terms.map(lambda part: np.where(terms.value > 0, part, 0))
