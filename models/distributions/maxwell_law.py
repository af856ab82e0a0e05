"""The Maxwell law, whose tails need no incomplete gamma function."""

import numpy as np
from scipy import special

from models.core.lazy import lazy
from models.distributions.laws import Curve, Law
from models.numerics.jets import Jet, piecewise
from models.numerics.special import exp, log, log1mexp, power_series

_LOG_GAMMA = float(special.gammaln(1.5))
_SMALL = -4.0
"""Below this log z² the closed form cancels, and a series gives the cdf."""
_LARGE_SQUARE = 1e8
"""Above this z² the log hazard's curvature is lost in rounding, and is taken as zero."""

_lower_ratio = power_series(1 / special.poch(1.5, np.arange(1, 8)))


def _small_log_cdf(x: Jet) -> Jet:
    square = exp(x)
    return 1.5 * x - square - _LOG_GAMMA + log(_lower_ratio(square))


class Maxwell(Law):
    """cdf P(3/2, e^x)."""

    def __init__(self, x: Curve) -> None:
        self.x = x

    @lazy
    def _upper_tail(self) -> tuple[Jet, Jet]:
        """Log survival and the log hazard of x, which share one call of erfcx."""
        x = self.x.at
        square = np.exp(x.value)
        z = np.sqrt(square)
        scaled = special.erfcx(z)
        total = scaled + 2 / np.sqrt(np.pi) * z
        log_total = np.log(total)
        log_survival = log_total - square
        if (small := x.value < _SMALL).any():
            log_survival[small] = np.log1p(-np.exp(_small_log_cdf(Jet(x.value[small])).value))
        log_hazard = 1.5 * x.value - _LOG_GAMMA - log_total
        if not x.first:
            return Jet(log_survival), Jet(log_hazard)
        fall, growth = -np.exp(log_hazard), 1.5 - square * scaled / total
        bend = fall * growth
        curvature = (-bend - square) * (square < _LARGE_SQUARE)
        return x.chain(log_survival, fall, bend), x.chain(log_hazard, growth, curvature)

    @lazy
    def log_density(self) -> Jet:
        return 1.5 * self.x.at - exp(self.x.at) + (self.x.log_slope - _LOG_GAMMA)

    @lazy
    def log_cdf(self) -> Jet:
        small = self.x.at.value < _SMALL
        cases = [(small, lambda x, _: _small_log_cdf(x)), (~small, lambda _, tail: log1mexp(tail))]
        return piecewise(cases, self.x.at, self.log_survival)

    @lazy
    def log_survival(self) -> Jet:
        return self._upper_tail[0]

    @lazy
    def log_hazard(self) -> Jet:
        return self._upper_tail[1] + self.x.log_slope

    @lazy
    def log_reverse_hazard(self) -> Jet:
        return self.log_density - self.log_cdf
