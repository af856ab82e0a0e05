"""The law of a gamma variable's log, for any shape from nearly zero to infinity."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from models.core.arrays import Array
from models.core.lazy import lazy
from models.distributions.laws import Curve, Either, Law, Normal, mirror
from models.distributions.ratio_law import FAR, FRACTION_DEPTH, RatioLaw, in_own_variables, tail_ratio
from models.numerics.jets import Jet, piecewise, primitive
from models.numerics.special import (
    LOG_ROOT_2PI,
    exp,
    exp_remainder,
    half_square,
    log,
    log_exprel,
    stirling_error,
    with_series_at_zero,
)

NEARLY_NORMAL = 0.01
"""The 1 / √shape below which a saddlepoint formula is right to 1e-9, and smoother than SciPy."""
_SADDLE_REACH = 1.0
"""Further than this from the mean, in logs, that formula drifts, and the continued fractions are exact."""
_VANISHING_LOG_POINT = -40
"""Below this, the lower tail is the first term of its series to the last digit."""
_SLOW_UPPER_TAIL, _TINY_SHAPE = 1.1, 0.01
"""SciPy's upper tail is many times slower below this point, where the complement serves unless the shape is tiny."""
_SHIFT_SERIES_RADIUS = 0.1
"""Nearer to zero the closed form of the saddlepoint's shift cancels."""


def gamma_law(log_shape: Jet, x: Curve) -> Law:
    """cdf P(shape, shape · e^x)."""
    law = _Gamma(log_shape, x)
    huge = log_shape.value > -2 * np.log(NEARLY_NORMAL)
    if not huge.any():
        return law
    huge = huge & (np.abs(x.at.value) < _SADDLE_REACH)
    return Either(huge, _nearly_normal(exp(-0.5 * log_shape), x.times(0.5 * log_shape)), law)


def prentice_law(q: Jet, w: Curve) -> Law:
    """Prentice (1974): the law of log(G q²) / q for G of shape 1 / q², which is normal at q = 0."""
    small = np.abs(q.value) < NEARLY_NORMAL
    log_size = 0.5 * log(q * q)
    skewed = _Gamma(-2 * log_size, Curve(w.at * q, w.log_slope + log_size))
    law = Either(q.value > 0, skewed, mirror(skewed))
    if not small.any():
        return law
    return Either(small & (np.abs(skewed.x.value) < _SADDLE_REACH), _nearly_normal(q, w), law)


@primitive
def _shortfall(x: Array) -> Iterator[Array]:
    """1 + x - e^x."""
    yield x + (slope := -np.expm1(x))
    yield slope
    yield slope - 1


def _log_kernel(x: Jet, log_shape: Jet) -> Jet:
    constant = 0.5 * log_shape - stirling_error(log_shape) - LOG_ROOT_2PI
    return _shortfall(x) * exp(log_shape) + constant


class _Gamma(RatioLaw):
    def __init__(self, log_shape: Jet, x: Curve) -> None:
        self.log_shape, self.x, self.log_slope = log_shape, x.at, x.log_slope
        self.upper = x.at.value > 0

    @lazy
    def log_kernel(self) -> Jet:
        return _log_kernel(self.x, self.log_shape)

    @lazy
    def log_ratio(self) -> Jet:
        vanishing = self.x.value + self.log_shape.value < _VANISHING_LOG_POINT
        far = (self.log_kernel.value < FAR) & ~vanishing
        cases = [
            (vanishing, lambda _, log_shape: -log_shape),
            (far & self.upper, _upper_fraction),
            (far & ~self.upper, _lower_fraction),
            (~(far | vanishing), lambda *point: tail_ratio(_log_kernel, _nearer_tail, *point)),
        ]
        return piecewise(cases, self.x, self.log_shape)


def _nearer_tail(x: Array, log_shape: Array) -> Array:
    shape, point, upper = np.broadcast_arrays(np.exp(log_shape), np.exp(x + log_shape), x > 0)
    direct = upper & ((point > _SLOW_UPPER_TAIL) | (shape < _TINY_SHAPE))
    tail = np.empty(point.shape)
    tail[direct] = special.gammaincc(shape[direct], point[direct])
    lower = special.gammainc(shape[~direct], point[~direct])
    tail[~direct] = np.where(upper[~direct], 1 - lower, lower)
    return tail


@in_own_variables
def _upper_fraction(x: Jet, log_shape: Jet) -> Jet:
    """Legendre's continued fraction, divided through by the point so that nothing overflows."""
    shape, inverse = exp(log_shape), exp(-x - log_shape)
    gap, square, rest = 1 - exp(-x), inverse * inverse, Jet(0.0)
    for k in range(FRACTION_DEPTH, 0, -1):
        rest = (shape - k) * k * square / (gap + (2 * k + 1) * inverse + rest)
    return -log(gap + inverse + rest) - x - log_shape


@in_own_variables
def _lower_fraction(x: Jet, log_shape: Jet) -> Jet:
    shape, point, rest = exp(log_shape), exp(x + log_shape), Jet(0.0)
    gap = shape - point
    for k in range(FRACTION_DEPTH, 0, -1):
        rest = k * point / (gap + k + rest)
    return -log(gap + rest)


_saddlepoint_shift = with_series_at_zero(
    lambda x: (log_exprel(x) - 0.5 * log(exp_remainder(x))) / x,
    [1 / 3, 1 / 36, -1 / 1620, -1 / 3240, 1 / 136080, 17 / 3061800, -1 / 12247200],
    _SHIFT_SERIES_RADIUS,
)


def _nearly_normal(q: Jet, w: Curve) -> Law:
    """Barndorff-Nielsen's (1986) r* for the cdf, with its next term, at the slope that makes the density exact."""
    x = w.at * q
    stretch = exp(0.5 * log(exp_remainder(x)))
    signed_root = w.at * stretch
    shift = q * _saddlepoint_shift(x) / stretch
    square = q * q
    shift += 13 / 1620 * q * square
    log_slope = w.log_slope + shift * signed_root + half_square(shift) - square / 12
    return Normal(Curve(signed_root + shift, log_slope))
