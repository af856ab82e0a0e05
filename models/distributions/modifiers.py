"""What can be done to any positive family: proportional hazards or odds, a cured share, and a threshold.

Each adds one last parameter, and keeps the standard law of the family inside it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
from scipy.special import log_expit

from models.core.arrays import Array, Mask
from models.core.lazy import lazy
from models.distributions.family import LOG, LOGIT, PLAIN, Family, Shape
from models.distributions.laws import Curve, FromTails, Gumbel, Law, Logistic
from models.numerics.jets import Jet, as_jet, where
from models.numerics.special import exp, log, log1mexp, logaddexp, softplus

NOTHING = Jet(np.full(1, -np.inf))
_UNDERFLOW = -1e100


@dataclass(frozen=True, eq=False, kw_only=True)
class Modified(Family):
    inner: Family

    @property
    def base(self) -> Family:
        return self.inner.base

    @property
    def is_scale_family(self) -> bool:
        return self.inner.is_scale_family

    def law(self, log_y: Jet | Array, predictors: Sequence[Jet]) -> Law:
        return self.changed(self.inner.law(log_y, predictors[:-1]), predictors[-1])

    def changed(self, law: Law, own: Jet) -> Law:
        return law

    def inner_log_odds(self, log_odds: Array, own: Array) -> Array:
        """Those of the inner family at the quantile that has these."""
        return log_odds

    def from_inner(self, log_y: Array, own: Array) -> Array:
        return log_y


Kind = TypeVar("Kind", bound=Modified)


def _modified(kind: type[Kind], family: Family, shape: Shape, *, scale_is: str, **changes: Any) -> Kind:
    """`scale_is` must be said anew: a scale that is called the mean is predicted as the mean."""
    kept = {
        name: getattr(family, name) for name in ("name", "cdf", "one_peak", "baseline", "generator", "main", "knots")
    }
    return kind(
        law_at=lambda t, *shapes: family.law_at(t, *shapes[:-1]),
        shapes=(*family.shapes, shape),
        inner=family,
        scale_is=scale_is,
        **kept | changes,
    )


def _log_odds(log_survival: Array) -> Array:
    return np.where(log_survival < 0, np.log(-np.expm1(log_survival)) - log_survival, -np.inf)


@dataclass(frozen=True, eq=False, kw_only=True)
class Proportional(Modified):
    """S = S₀^exp(η), or F / S = exp(η) F₀ / S₀."""

    of_odds: bool

    def curve(self, law: Law) -> Curve:
        return law.log_odds if self.of_odds else law.log_cumulative_hazard

    def at_curve(self, curve: Curve) -> Law:
        return Logistic(curve) if self.of_odds else Gumbel(curve)

    def changed(self, law: Law, own: Jet) -> Law:
        return self.at_curve(self.curve(law) + own)

    def inner_log_odds(self, log_odds: Array, own: Array) -> Array:
        return log_odds - own if self.of_odds else _log_odds(log_expit(-log_odds) * np.exp(-own))


@lru_cache(maxsize=1024)
def proportional(family: Family, *, of_odds: bool) -> Proportional:
    def log_never(predictors: Sequence[Jet]) -> Jet:
        assert family.log_never is not None
        never, effect = family.log_never(predictors[:-1]), predictors[-1]
        return _if_any(never, lambda: -softplus(log1mexp(never) - never + effect) if of_odds else never * exp(effect))

    return _modified(
        Proportional,
        family,
        Shape("odds" if of_odds else "hazard", LOG, is_effect=True),
        of_odds=of_odds,
        scale_is="that of the baseline, where every term is 0",
        main=len(family.parameters),
        log_never=log_never if family.log_never else None,
    )


def _if_any(never: Jet, changed: Callable[[], Jet]) -> Jet:
    return where(never.value > -np.inf, changed, lambda: NOTHING)


@dataclass(frozen=True, eq=False, kw_only=True)
class Cured(Modified):
    """S = p + (1 - p) S₀ (Boag 1949)."""

    def changed(self, law: Law, own: Jet) -> Law:
        return _WithCured(law, own)

    def inner_log_odds(self, log_odds: Array, own: Array) -> Array:
        return -_log_odds(log_expit(log_odds) - log_expit(-own))


def _with_cured(log_survival: Jet, log_odds: Jet) -> Jet:
    """The survival of those who can fail may have underflowed."""
    cured = -softplus(-log_odds)
    return where(
        log_survival.value > _UNDERFLOW, lambda: logaddexp(cured, log_survival - softplus(log_odds)), lambda: cured
    )


class _WithCured(FromTails):
    def __init__(self, law: Law, log_odds: Jet) -> None:
        self.law, self.cured = law, log_odds

    @lazy
    def log_density(self) -> Jet:
        return self.law.log_density - softplus(self.cured)

    @lazy
    def log_cdf(self) -> Jet:
        return self.law.log_cdf - softplus(self.cured)

    @lazy
    def log_survival(self) -> Jet:
        return _with_cured(self.law.log_survival, self.cured)

    @lazy
    def log_cumulative_hazard(self) -> Curve:
        return self.log_odds.odds_to_hazard()


@lru_cache(maxsize=1024)
def cured(family: Family) -> Cured:
    def log_never(predictors: Sequence[Jet]) -> Jet:
        return _with_cured(family.log_never(predictors[:-1]) if family.log_never else NOTHING, predictors[-1])

    scale_is = f"{family.scale_is} of those who are not cured"
    return _modified(Cured, family, Shape("cure", LOGIT), scale_is=scale_is, log_never=log_never)


@dataclass(frozen=True, eq=False, kw_only=True)
class Shifted(Modified):
    """y less a threshold follows the family."""

    @property
    def is_scale_family(self) -> bool:
        return False

    def law(self, log_y: Jet | Array, predictors: Sequence[Jet]) -> Law:
        log_y = as_jet(log_y)
        gap = exp(log_y) - predictors[-1]
        excess = where(gap.value > 0, lambda: log(gap), lambda: Jet(np.zeros(1)))
        return _Beyond(self.inner.law(excess, predictors[:-1]), gap.value > 0, log_y - excess)

    def from_inner(self, log_y: Array, own: Array) -> Array:
        return np.asarray(np.log(np.maximum(np.exp(log_y) + own, 0)))


class _Beyond(FromTails):
    def __init__(self, law: Law, is_beyond: Mask, log_slope: Jet) -> None:
        self.law, self.is_beyond, self.log_slope = law, is_beyond, log_slope

    @lazy
    def log_density(self) -> Jet:
        return where(
            self.is_beyond,
            lambda: self.law.log_density + self.log_slope,
            lambda: Jet(np.full(self.is_beyond.shape, -np.inf)),
        )

    @lazy
    def log_cdf(self) -> Jet:
        return where(self.is_beyond, lambda: self.law.log_cdf, lambda: Jet(np.full(self.is_beyond.shape, -np.inf)))

    @lazy
    def log_survival(self) -> Jet:
        return where(self.is_beyond, lambda: self.law.log_survival, lambda: Jet(np.zeros(self.is_beyond.shape)))


@lru_cache(maxsize=256)
def shifted(family: Family, unit: float) -> Shifted:
    """`unit` is a change of y that matters."""
    never, scale_is = family.log_never, f"{family.scale_is} of y less the threshold"
    log_never = (lambda predictors: never(predictors[:-1])) if never else None
    return _modified(Shifted, family, Shape("threshold", PLAIN, unit=unit), scale_is=scale_is, log_never=log_never)
