"""Cole and Green's (1992) Box-Cox normal and Rigby and Stasinopoulos' (2006) Box-Cox t, both truncated to y > 0."""

from collections.abc import Callable

import numpy as np

from models.core.lazy import lazy
from models.distributions.beta_law import Beta
from models.distributions.family import IDENTITY, Family, Shape
from models.distributions.laws import Curve, Either, FromTails, Law, Normal, mirror
from models.numerics.jets import Jet, where
from models.numerics.special import LOG_2, arcsinh, exp, log, log1mexp, log1p, log_exprel, log_sum

_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(4)
_NEAR_THE_BOUND = 0.05
"""In units in which the density changes. Nearer, a difference of cdfs cancels, and a short quadrature does not."""
_LARGE = 40
"""In logs. Beyond it the transform is a plain power, and so is the t's tail."""

Kernel = Callable[[Curve], Law]
"""A law that is symmetric about 0."""


class _BoxCox(FromTails):
    """Of (z^nu - 1) / (nu sigma), for nu >= 0. That lies above -1 / (nu sigma)."""

    def __init__(self, kernel: Kernel, whole: Law, t: Curve, log_sigma: Jet, nu: Jet) -> None:
        self.kernel, self.whole, self.power = kernel, whole, nu * t.at
        self.log_bound = -0.5 * log(nu * nu + 1e-40) - log_sigma
        self.cut = kernel(Curve(-exp(self.log_bound), Jet(0.0)))

    @lazy
    def log_density(self) -> Jet:
        return self.whole.log_density - self.cut.log_survival

    @lazy
    def log_hazard(self) -> Jet:
        return self.whole.log_hazard

    @lazy
    def log_reverse_hazard(self) -> Jet:
        return self.log_density - self.log_cdf

    @lazy
    def _lower(self) -> Jet:
        """The kernel's probability between the bound and the point."""
        log_gap = self.log_bound + self.power

        def by_quadrature() -> Jet:
            shares, weights = (own.reshape(-1, *[1] * log_gap.value.ndim) for own in ((1 + _POINTS) / 2, _WEIGHTS / 2))
            points = Curve(exp(log_gap) * shares - exp(self.log_bound), Jet(0.0))
            return log_sum(self.kernel(points).log_density + np.log(weights)) + log_gap

        rate = np.logaddexp(self.cut.log_reverse_hazard.value, -np.maximum(self.log_bound.value, 0))
        return where(
            log_gap.value + rate < np.log(_NEAR_THE_BOUND),
            by_quadrature,
            lambda: self.whole.log_cdf + log1mexp(self.cut.log_cdf - self.whole.log_cdf),
        )

    @lazy
    def log_cdf(self) -> Jet:
        return where(self.power.value > 0, lambda: log1mexp(self._upper), lambda: self._lower - self.cut.log_survival)

    @lazy
    def _upper(self) -> Jet:
        return self.whole.log_survival - self.cut.log_survival

    @lazy
    def log_survival(self) -> Jet:
        return where(self.power.value >= 0, lambda: self._upper, lambda: log1mexp(self.log_cdf))


def _either_way(law: Callable[[Curve, Jet], Law], t: Curve, nu: Jet) -> Law:
    """With nu below 0 it is the law of 1 / z."""
    if (nu.value >= 0).all():
        return law(t, nu)
    return Either(nu.value >= 0, law(t, nu), mirror(law(-t, -nu)))


def _transformed(t: Curve, log_sigma: Jet, nu: Jet) -> Curve:
    return Curve(t.at * exp(log_exprel(nu * t.at) - log_sigma), t.log_slope + nu * t.at - log_sigma)


def _normal(t: Curve, log_sigma: Jet, nu: Jet) -> Law:
    return _either_way(lambda t, nu: _BoxCox(Normal, Normal(_transformed(t, log_sigma, nu)), t, log_sigma, nu), t, nu)


def _student(t: Curve, log_sigma: Jet, nu: Jet, log_df: Jet) -> Law:
    """Student's t is a symmetric beta, whose log odds are 2 asinh(t / √df)."""
    half = log_df - LOG_2

    def log_odds(w: Curve) -> Curve:
        x = w.at * exp(-0.5 * log_df)
        return Curve(2 * arcsinh(x), w.log_slope + LOG_2 - 0.5 * (log_df + log1p(x * x)))

    def law(t: Curve, nu: Jet) -> Law:
        near, power = log_odds(_transformed(t, log_sigma, nu)), nu.value * t.at.value
        is_far = np.minimum(power, power - np.log(nu.value) - log_sigma.value - log_df.value / 2) > _LARGE
        at = where(is_far, lambda: 2 * (nu * t.at - log(nu) - log_sigma + LOG_2) - log_df, lambda: near.at)
        whole = Beta(half, half, Curve(at, where(is_far, lambda: t.log_slope + log(2 * nu), lambda: near.log_slope)))
        return _BoxCox(lambda w: Beta(half, half, log_odds(w)), whole, t, log_sigma, nu)

    return _either_way(law, t, nu)


_SHAPES = Shape("sigma", spread_power=1), Shape("nu", IDENTITY)
_CDF = "{}((z^nu - 1) / (nu sigma)), truncated to z > 0"
BOX_COX = (
    Family("box_cox_normal", _CDF.format("Φ"), _normal, _SHAPES, scale_is="about the median"),
    Family(
        "box_cox_t",
        _CDF.format("Student's t on tau degrees of freedom at "),
        _student,
        (*_SHAPES, Shape("tau")),
        scale_is="about the median",
    ),
)
