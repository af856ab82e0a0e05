"""Two families for survival: Gompertz's with a hazard that may fall, and Royston and Parmar's (2002) splines."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from models.core.arrays import Array, Mask
from models.distributions.family import IDENTITY, PLAIN, Family, Shape
from models.distributions.laws import Curve, Gumbel, Law, Logistic
from models.distributions.modifiers import NOTHING
from models.numerics.jets import Jet, as_jet, constants, where
from models.numerics.special import exp, log, log_exprel

_CHECKED_POINTS = 24
"""Between each two knots, where the slope is a parabola."""


def _gompertz(t: Curve, q: Jet) -> Law:
    x = q * exp(t.at)
    return Gumbel(Curve(t.at + log_exprel(x), t.log_slope - log_exprel(-x)))


EXTENDED_GOMPERTZ = Family(
    "extended_gompertz",
    "1 - exp(-(e^(q z) - 1) / q)",
    _gompertz,
    (Shape("q", IDENTITY),),
    scale_is="one over the hazard at 0",
    log_never=lambda predictors: where(predictors[1].value < 0, lambda: 1 / predictors[1], lambda: NOTHING),
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Spline(Family):
    """Its standard law is that of its first piece, a Weibull or a log-logistic."""

    of_odds: bool

    def _bends(self, x: Array) -> Array:
        """[value, slope or curvature; inner knot, ...] of the basis. It is zero below the knots, and straight above."""
        low, *inner, high = self.knots
        inside, layout = np.clip(x, low, high), (-1, *[1] * np.ndim(x))
        shares = np.reshape((high - np.array(inner)) / (high - low), layout)
        after, along = np.maximum(inside - np.reshape(inner, layout), 0), inside - low
        slopes = 3 * (after * after - shares * along * along)
        values = after * after * after - shares * along * along * along + slopes * np.maximum(x - high, 0)
        return np.array([values, slopes, 6 * (after - shares * along)])

    def _curve(self, x: Jet, predictors: Sequence[Jet]) -> tuple[Jet, Jet]:
        scale, slope, *gammas = predictors
        at = slope * (x - scale)
        for gamma, value, rise, bend in zip(gammas, *self._bends(x.value), strict=True):
            # A quantile needs the curve's derivatives in x, and never its slope's second.
            at, slope = at + gamma * x.chain(value, rise, bend), slope + gamma * x.chain(rise, bend, 0 * bend)
        return at, slope

    def law(self, log_y: Jet | Array, predictors: Sequence[Jet]) -> Law:
        at, slope = self._curve(as_jet(log_y), predictors)
        return (Logistic if self.of_odds else Gumbel)(Curve(at, log(slope)))

    def slope(self, x: Array | float, predictors: Sequence[Array]) -> Array:
        return self._curve(Jet(np.asarray(x)), constants(predictors[: len(self.parameters)]))[1].value

    def rises(self, predictors: Sequence[Array]) -> Mask:
        """For each row, whether its curve rises all along, as that of a distribution must."""
        x = np.linspace(self.knots[:-1], self.knots[1:], _CHECKED_POINTS).reshape(-1, 1, 1)
        return np.asarray((self.slope(x, predictors) > 0).all(axis=0))


@lru_cache(maxsize=256)
def royston_parmar(knots: tuple[float, ...], *, of_odds: bool = False) -> Spline:
    """`knots` are in log y, with the two outer ones."""
    span = knots[-1] - knots[0]
    gammas = [Shape(f"gamma{k}", PLAIN, unit=20 / span**3) for k in range(2, len(knots))]
    return Spline(
        "royston_parmar",
        "1 - exp(-exp(gamma1 log z + gamma2 v1(log y) + …)), with a natural cubic spline's basis v",
        lambda t, slope, *_: (Logistic if of_odds else Gumbel)(t.times(log(slope))),
        (Shape("gamma1", PLAIN, unit=4 / span), *gammas),
        scale_is="that of its first piece",
        one_peak=True,
        knots=knots,
        of_odds=of_odds,
    )
