"""Standard laws, and the increasing curves that carry log(y / scale) to them.

A family is a law at a curve: Weibull is `Gumbel(t.times(log_shape))`. A curve knows its own
slope, so the cdf defines the density too. Every quantity is a log, is computed only when asked
for, and has its own formula wherever a difference of the others would cancel in a tail.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from models.core.arrays import Mask
from models.core.lazy import lazy
from models.numerics.jets import Jet, where
from models.numerics.special import (
    LOG_ROOT_2PI,
    exp,
    half_square,
    log,
    log_exprel,
    log_gumbel_cdf,
    log_ndtr,
    log_normal_hazard,
    log_softplus,
    softplus,
)

_NEARLY_CERTAIN = -1e-100
"""A log survival nearer to zero may underflow, or overflow in its log's derivatives. The log odds do neither."""


@dataclass(slots=True)
class Curve:
    """A monotone function of t = log(y / scale), with the log of its absolute slope."""

    at: Jet
    log_slope: Jet

    def __add__(self, shift: Jet | float) -> "Curve":
        return Curve(self.at + shift, self.log_slope)

    def __sub__(self, shift: Jet | float) -> "Curve":
        return Curve(self.at - shift, self.log_slope)

    def __neg__(self) -> "Curve":
        return Curve(-self.at, self.log_slope)

    def times(self, log_factor: Jet) -> "Curve":
        return Curve(self.at * exp(log_factor), self.log_slope + log_factor)

    def odds_to_hazard(self) -> "Curve":
        """log(log(1 + e^x)): from log odds to the log cumulative hazard."""
        at = log_softplus(self.at)
        return Curve(at, self.log_slope - (softplus(-self.at) + at))

    def hazard_to_odds(self) -> "Curve":
        """log(exp(e^x) - 1): from the log cumulative hazard to log odds."""
        hazard = exp(self.at)
        return Curve(self.at + log_exprel(hazard), self.log_slope - log_exprel(-hazard))


class Law(ABC):
    """A distribution at given points. Densities and hazards are those of t, not of y."""

    @lazy
    @abstractmethod
    def log_density(self) -> Jet: ...

    @lazy
    @abstractmethod
    def log_cdf(self) -> Jet: ...

    @lazy
    @abstractmethod
    def log_survival(self) -> Jet: ...

    @lazy
    @abstractmethod
    def log_hazard(self) -> Jet:
        """log(density / survival)."""

    @lazy
    @abstractmethod
    def log_reverse_hazard(self) -> Jet:
        """log(density / cdf)."""

    @lazy
    def log_odds(self) -> Curve:
        """log(cdf / survival): one number that holds both tails to full precision."""
        at = self.log_cdf - self.log_survival
        log_slope = where(
            at.value > 0, lambda: self.log_hazard - self.log_cdf, lambda: self.log_reverse_hazard - self.log_survival
        )
        return Curve(at, log_slope)

    @lazy
    def log_cumulative_hazard(self) -> Curve:
        """log(-log survival)."""
        if (self.log_survival.value > _NEARLY_CERTAIN).any():
            return self.log_odds.odds_to_hazard()
        at = log(-self.log_survival)
        return Curve(at, self.log_hazard - at)


class Mirror(Law):
    """A law read at a falling curve, so that its tails change places."""

    def __init__(self, law: Law) -> None:
        self.law = law

    @lazy
    def log_density(self) -> Jet:
        return self.law.log_density

    @lazy
    def log_cdf(self) -> Jet:
        return self.law.log_survival

    @lazy
    def log_survival(self) -> Jet:
        return self.law.log_cdf

    @lazy
    def log_hazard(self) -> Jet:
        return self.law.log_reverse_hazard

    @lazy
    def log_reverse_hazard(self) -> Jet:
        return self.law.log_hazard

    @lazy
    def log_odds(self) -> Curve:
        return -self.law.log_odds


def mirror(law: Law) -> Law:
    return law.law if isinstance(law, Mirror) else Mirror(law)


class Either(Law):
    """One law where the mask holds, and another elsewhere."""

    def __init__(self, mask: Mask, chosen: Law, otherwise: Law) -> None:
        self.mask, self.chosen, self.otherwise = mask, chosen, otherwise

    def _choose(self, quantity: str) -> Jet:
        return where(self.mask, lambda: getattr(self.chosen, quantity), lambda: getattr(self.otherwise, quantity))

    @lazy
    def log_density(self) -> Jet:
        return self._choose("log_density")

    @lazy
    def log_cdf(self) -> Jet:
        return self._choose("log_cdf")

    @lazy
    def log_survival(self) -> Jet:
        return self._choose("log_survival")

    @lazy
    def log_hazard(self) -> Jet:
        return self._choose("log_hazard")

    @lazy
    def log_reverse_hazard(self) -> Jet:
        return self._choose("log_reverse_hazard")


class Gumbel(Law):
    """cdf 1 - exp(-e^x): the curve is the log cumulative hazard."""

    def __init__(self, x: Curve) -> None:
        self.x = self.log_cumulative_hazard = x

    @lazy
    def log_density(self) -> Jet:
        return self.log_hazard - exp(self.x.at)

    @lazy
    def log_cdf(self) -> Jet:
        return log_gumbel_cdf(self.x.at)

    @lazy
    def log_survival(self) -> Jet:
        return -exp(self.x.at)

    @lazy
    def log_hazard(self) -> Jet:
        return self.x.at + self.x.log_slope

    @lazy
    def log_reverse_hazard(self) -> Jet:
        return self.x.log_slope - log_exprel(exp(self.x.at))

    @lazy
    def log_odds(self) -> Curve:
        return self.x.hazard_to_odds()


class Logistic(Law):
    """cdf 1 / (1 + e^-x): the curve is the log odds."""

    def __init__(self, x: Curve) -> None:
        self.x = self.log_odds = x

    @lazy
    def log_density(self) -> Jet:
        return self.log_hazard + self.log_survival

    @lazy
    def log_cdf(self) -> Jet:
        return -softplus(-self.x.at)

    @lazy
    def log_survival(self) -> Jet:
        return -softplus(self.x.at)

    @lazy
    def log_hazard(self) -> Jet:
        return self.log_cdf + self.x.log_slope

    @lazy
    def log_reverse_hazard(self) -> Jet:
        return self.log_survival + self.x.log_slope


class Normal(Law):
    """cdf Φ(x)."""

    def __init__(self, x: Curve) -> None:
        self.x = x

    @lazy
    def log_density(self) -> Jet:
        return (self.x.log_slope - LOG_ROOT_2PI) - half_square(self.x.at)

    @lazy
    def log_cdf(self) -> Jet:
        return log_ndtr(self.x.at)

    @lazy
    def log_survival(self) -> Jet:
        return log_ndtr(-self.x.at)

    @lazy
    def log_hazard(self) -> Jet:
        return log_normal_hazard(self.x.at) + self.x.log_slope

    @lazy
    def log_reverse_hazard(self) -> Jet:
        return log_normal_hazard(-self.x.at) + self.x.log_slope


class FromTails(Law):
    """A law whose hazards are plain differences, which is accurate short of its farthest tails."""

    @lazy
    def log_hazard(self) -> Jet:
        return self.log_density - self.log_survival

    @lazy
    def log_reverse_hazard(self) -> Jet:
        return self.log_density - self.log_cdf
