"""The law of a beta variable's log odds."""

import numpy as np
from scipy import special

from models.core.arrays import Array
from models.core.lazy import lazy
from models.distributions.laws import Curve
from models.distributions.ratio_law import (
    FAR,
    FRACTION_DEPTH,
    RatioLaw,
    continued_fraction,
    in_own_variables,
    tail_ratio,
)
from models.numerics.jets import Jet, piecewise, where
from models.numerics.special import LOG_ROOT_2PI, exp, log, softplus, stirling_error

_LIMIT = 100.0
"""Past this log shape the law about its mode no longer changes, and SciPy would soon overflow."""
_LOST_LOG_SHAPE = 21
"""With both log shapes above this the kernel is rounding error, which a search would climb."""
_VANISHING_LOG_ODDS = 600
"""Beyond this the probability that SciPy would be given is close to underflow."""
_CANCELLED_TAIL = 1e-3
"""Below this, 1 - betainc has lost three digits. betaincc is right everywhere, but 14 times slower."""


class Beta(RatioLaw):
    """cdf I(a, b) at the probability whose log odds are the curve."""

    def __init__(self, log_a: Jet, log_b: Jet, log_odds: Curve) -> None:
        self.point = log_odds.at - (log_a - log_b), _capped(log_a), _capped(log_b)
        self.log_slope = log_odds.log_slope
        self.upper = self.point[0].value > 0

    @lazy
    def log_kernel(self) -> Jet:
        lost = np.minimum(self.point[1].value, self.point[2].value) > _LOST_LOG_SHAPE
        return _log_kernel(*self.point) + np.where(lost, np.nan, 0)

    @lazy
    def log_ratio(self) -> Jet:
        x, log_a, log_b = (jet.value for jet in self.point)
        vanishing = np.where(self.upper, x - log_b + log_a, log_b - log_a - x) > _VANISHING_LOG_ODDS
        far = (self.log_kernel.value < FAR) | vanishing
        cases = [
            (far & self.upper, lambda x, log_a, log_b: _lower_fraction(-x, log_b, log_a)),
            (far & ~self.upper, _lower_fraction),
            (~far, lambda *point: tail_ratio(_log_kernel, _nearer_tail, *point)),
        ]
        return piecewise(cases, *self.point)


def _capped(log_shape: Jet) -> Jet:
    return where(log_shape.value > _LIMIT, lambda: Jet(np.full(log_shape.value.shape, _LIMIT)), lambda: log_shape)


def _log_kernel(x: Jet, log_a: Jet, log_b: Jet) -> Jet:
    """In Stirling's form, so that a huge shape cancels nothing. x is zero at the mode."""
    centre = log_a - log_b
    log_odds, above, below = x + centre, softplus(centre), softplus(-centre)
    errors = stirling_error(log_b + above) - stirling_error(log_a) - stirling_error(log_b)
    constant = 0.5 * (log_a - above) + errors - LOG_ROOT_2PI
    return exp(log_a) * (below - softplus(-log_odds)) + exp(log_b) * (above - softplus(log_odds)) + constant


def _nearer_tail(x: Array, log_a: Array, log_b: Array) -> Array:
    log_odds = x + log_a - log_b
    # SciPy is given the probability that is below a half: the other has lost its digits.
    turned = log_odds > 0
    a, b = np.exp(log_a), np.exp(log_b)
    a, b, p = np.where(turned, b, a), np.where(turned, a, b), special.expit(-np.abs(log_odds))
    lower = special.betainc(a, b, p)
    complement = turned != (x > 0)
    tail = np.where(complement, 1 - lower, lower)
    cancelled = complement & (tail < _CANCELLED_TAIL)
    tail[cancelled] = special.betaincc(a[cancelled], b[cancelled], p[cancelled])
    return np.asarray(tail)


@in_own_variables
def _lower_fraction(x: Jet, log_a: Jet, log_b: Jet) -> Jet:
    """Gauss's fraction for 2F1(1, 1 - b; a + 1; -odds), whose terms do not cancel."""
    a, b, log_odds = exp(log_a), exp(log_b), x + log_a - log_b
    place = np.arange(1.0, 2 * FRACTION_DEPTH + 1).reshape(-1, *[1] * log_odds.value.ndim)
    k, is_odd = np.ceil(place / 2), place % 2
    first = (a * is_odd + (k - is_odd)) / (a + (place - is_odd))
    second = (a * (1 - is_odd) + b * (1 - 2 * is_odd) + (k - 1 + is_odd)) / (a + (2 * k - 1))
    return softplus(log_odds) - log_a - log(1 + continued_fraction(first * second * exp(log_odds)))
