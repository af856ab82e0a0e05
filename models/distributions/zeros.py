"""Any family with a probability of its own for zero, and otherwise as it is above zero. For counts that is a hurdle."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from models.core.arrays import Array
from models.core.lazy import lazy
from models.distributions.counts import CountFamily, Counts
from models.distributions.family import LOG_HALF, LOGIT, Family, Shape
from models.distributions.laws import FromTails, Law
from models.distributions.mixed import Mixed
from models.numerics.jets import Jet, as_jet, where
from models.numerics.special import log1mexp, softplus


@dataclass(frozen=True, eq=False)
class WithZero(Family):
    def law(self, log_y: Jet | Array, predictors: Sequence[Jet]) -> Law:
        return _Mixture(self, as_jet(log_y), predictors)

    def log_share(self, predictors: Sequence[Jet]) -> Jet:
        """The factor on each probability that the `positive` family has above zero."""
        *rest, zero = predictors
        if not self.without_zero.holds_zeros:
            return -softplus(zero)
        return -softplus(zero) - self.without_zero.law(np.full(1, self.log_zero), rest).log_survival


@cache
def with_zero(family: Family) -> Family:
    return WithZero(
        name=family.name,
        cdf=f"zero + (1 - zero) G, where G is {family.cdf}, given that y is above 0",
        law_at=lambda t, *shapes: family.law_at(t, *shapes[:-1]),
        shapes=(*family.shapes, Shape("zero", LOGIT, is_effect=True)),
        scale_is=f"{family.scale_is} of its {family.name} part",
        one_peak=family.one_peak,
        baseline=family.baseline,
        generator=family.generator,
        is_count=family.is_count,
        has_atom=not family.is_count,
        positive=family,
        precision_power=family.precision_power,
    )


def log_mass(family: Family, counts: Counts, predictors: Sequence[Jet]) -> Jet:
    """The log probability of each count, under a count family with or without a hurdle."""
    if isinstance(family, Mixed):
        own, mean = family.at_nodes(predictors, counts.values.ndim)
        return mean(log_mass(family.inner, counts, own))
    plain = family.without_zero
    assert isinstance(plain, CountFamily)
    if not isinstance(family, WithZero):
        return plain.log_mass(counts, predictors)
    return where(
        counts.values == 0,
        lambda: -softplus(-predictors[-1]),
        lambda: family.log_share(predictors) + plain.log_mass(counts, predictors[:-1]),
    )


class _Mixture(FromTails):
    def __init__(self, family: WithZero, log_y: Jet, predictors: Sequence[Jet]) -> None:
        self.family, self.log_y, self.predictors = family, log_y, predictors
        self.is_zero = np.asarray(log_y.value <= family.log_zero)

    @lazy
    def _positive(self) -> Law:
        return self.family.without_zero.law(self.log_y, self.predictors[:-1])

    @lazy
    def _within_zero(self) -> Jet:
        log_zero = -softplus(-self.predictors[-1])
        return log_zero + (self.log_y - LOG_HALF if self.family.is_count else 0 * self.log_y.value)

    @lazy
    def _beyond_zero(self) -> Jet:
        return self.family.log_share(self.predictors) + self._positive.log_survival

    @lazy
    def log_density(self) -> Jet:
        return self.family.log_share(self.predictors) + self._positive.log_density

    @lazy
    def log_cdf(self) -> Jet:
        return where(self.is_zero, lambda: self._within_zero, lambda: log1mexp(self._beyond_zero))

    @lazy
    def log_survival(self) -> Jet:
        return where(self.is_zero, lambda: log1mexp(self._within_zero), lambda: self._beyond_zero)

    @lazy
    def log_hazard(self) -> Jet:
        return self._positive.log_hazard
