"""The inverse Gaussian law, through Mills ratios so that exp(2λ/μ) is never formed."""

from models.core.lazy import lazy
from models.distributions.laws import Curve
from models.distributions.ratio_law import RatioLaw
from models.numerics.jets import Jet, piecewise, where
from models.numerics.special import (
    LOG_2,
    LOG_ROOT_2PI,
    exp,
    half_square,
    log,
    log1mexp,
    log_gumbel_cdf,
    log_normal_hazard,
    normal_hazard_excess,
    sinh,
    softplus,
)

_NARROW_GAP = 1e-4
"""Relative to 1 + |a|. It balances the midpoint rule's error against the digits that the difference loses."""


class InverseGaussian(RatioLaw):
    """With the Mills ratio M, the cdf is φ(a) (M(-a) + M(b)) and survival φ(a) (M(a) - M(b))."""

    def __init__(self, log_precision: Jet, t: Curve) -> None:
        self.a = 2 * exp(0.5 * log_precision) * sinh(0.5 * t.at)
        self.log_half_gap = 0.5 * (log_precision - t.at)  # (b - a) / 2, and the density over φ(a)
        self.log_slope = t.log_slope
        self.upper = (t.at.value > 0) | (self.log_half_gap.value < -1)

    @lazy
    def log_kernel(self) -> Jet:
        return self.log_half_gap - half_square(self.a) - LOG_ROOT_2PI

    @lazy
    def log_ratio(self) -> Jet:
        cases = [(self.upper, _log_difference), (~self.upper, _log_sum)]
        return piecewise(cases, self.a, self.log_half_gap + LOG_2) - self.log_half_gap


def _log_sum(a: Jet, log_gap: Jet) -> Jet:
    larger = -log_normal_hazard(-a)
    return larger + softplus(-log_normal_hazard(a + exp(log_gap)) - larger)


def _log_difference(a: Jet, log_gap: Jet) -> Jet:
    gap, larger = exp(log_gap), -log_normal_hazard(a)
    # Across a narrow gap the two ratios cancel, and the midpoint rule gives their quotient.
    return larger + where(
        gap.value < _NARROW_GAP * (1 + abs(a.value)),
        lambda: log_gumbel_cdf(log_gap + log(normal_hazard_excess(a + 0.5 * gap))),
        lambda: log1mexp(-log_normal_hazard(a + gap) - larger),
    )
