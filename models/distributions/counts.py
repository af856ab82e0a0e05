"""The Poisson and the negative binomial.

A count is a latent value rounded to a whole number. The latent cdf is the incomplete gamma or beta function that
gives the count's own at each k + ½ (Ilienko 2013). So quantiles, censoring and residuals need nothing new.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from models.core.arrays import Array, Integers
from models.core.lazy import lazy
from models.distributions.beta_law import Beta
from models.distributions.family import LOG_HALF, MeanFamily, Shape
from models.distributions.gamma_law import gamma_law
from models.distributions.laws import Curve, Either, FromTails, Gumbel, Law, mirror
from models.numerics.jets import Jet, as_jet, constants, primitive, where
from models.numerics.special import exp, log, log1mexp, softplus, stirling_error

_POISSON_SHAPE = 30
"""Past this log shape, the negative binomial's cdf is the Poisson's but for rounding."""
_LEAST_EXCESS = 0.02
"""A start's variance is at least this share of the squared mean above the Poisson's."""


@dataclass(frozen=True)
class Counts:
    """Values of y, with the parts of their probabilities that no parameter changes."""

    values: Array

    @lazy
    def are_known(self) -> bool:
        return not np.isnan(self.values).any()

    @lazy
    def positive(self) -> Array:
        """With 1 in place of 0."""
        return np.asarray(self.values + (self.values == 0))

    @lazy
    def logs(self) -> Array:
        return np.log(self.positive)

    @lazy
    def table(self) -> "tuple[Counts, Integers] | None":
        """Every count up to the greatest, and the place of each value there, if that is less work."""
        if (
            not 4 * ((most := self.values.max(initial=0)) + 1) < self.values.size
            or ((places := self.values.astype(np.intp)) != self.values).any()
        ):
            return None
        return Counts(np.arange(most + 1)), places

    @lazy
    def log_own_mass(self) -> Array:
        """The Poisson probability of each at its own mean."""
        if self.table:
            return np.asarray(self.table[0].log_own_mass[self.table[1]])
        return np.asarray(self.values * (self.logs - 1) - gammaln(self.values + 1))

    def poisson(self, log_mean: Jet) -> Jet:
        """About each count's own log, so that a large one cancels nothing."""

        @primitive
        def log_mass(log_mean: Array) -> Iterator[Array]:
            gap = log_mean - self.logs
            mean = np.exp(log_mean)
            excess = np.where(self.values == 0, mean, self.positive * np.expm1(gap))
            yield self.values * gap - excess + self.log_own_mass
            yield -excess
            yield -mean

        return log_mass(log_mean)

    def negative_binomial(self, log_mean: Jet, log_shape: Jet) -> Jet:
        odds = log_mean - log_shape
        return self._log_choices(log_shape) - softplus(-odds) * self.values - softplus(odds) * exp(log_shape)

    def _log_choices(self, log_shape: Jet) -> Jet:
        """log Γ(k + shape) / (Γ(shape) k!), in Stirling's form, so that a huge shape cancels nothing."""
        if self.table and log_shape.value.size == 1:
            every, places = self.table
            return every._log_choices(log_shape).map(
                lambda part: np.ravel(part + 0 * every.values)[places] + 0 * log_shape.value
            )
        ratio = self.logs - log_shape
        errors = stirling_error(log_shape + softplus(ratio)) - stirling_error(log_shape)
        own = (exp(log_shape) - 0.5) * softplus(ratio) + softplus(-ratio) * self.values + errors + self.log_own_mass
        return own * np.sign(self.values)


@dataclass(frozen=True, eq=False)
class CountFamily(MeanFamily):
    held_shape: float | None = None
    """For a Poisson that has proved overdispersed: the log shape of the negative binomial that stands in for it."""

    def log_shape(self, predictors: Sequence[Jet]) -> Jet | None:
        held = None if self.held_shape is None else Jet(np.full(1, self.held_shape))
        return self.shapes_of(predictors)[0] if self.shapes else held

    def log_mass(self, counts: Counts, predictors: Sequence[Jet]) -> Jet:
        log_mean, log_shape = self.scale_of(predictors), self.log_shape(predictors)
        return counts.poisson(log_mean) if log_shape is None else counts.negative_binomial(log_mean, log_shape)

    def law(self, log_y: Jet | Array, predictors: Sequence[Jet]) -> Law:
        return _Latent(self, as_jet(log_y), predictors)

    def log_variance(self, predictors: Sequence[Jet]) -> Jet:
        log_mean, log_shape = self.scale_of(predictors), self.log_shape(predictors)
        return log_mean if log_shape is None else log_mean + softplus(log_mean - log_shape)

    def log_generating_function(self, argument: Array, predictors: Sequence[Array]) -> Array:
        growth, log_shape = (
            np.exp(self.scale_of(predictors)) * np.expm1(argument),
            self.log_shape(constants(predictors)),
        )
        return np.asarray(
            growth if log_shape is None else -(shape := np.exp(log_shape.value)) * np.log1p(-growth / shape)
        )

    def matched_shapes(self, squares: Array, means: Array, shares: Array) -> Array:
        excess = np.vecdot(shares, squares - means) / np.vecdot(shares, means**2)
        return np.asarray(-np.log(np.maximum(excess, _LEAST_EXCESS)))[:, None][:, : len(self.shapes)]

    def draw(self, rng: np.random.Generator, predictors: Sequence[Array], layout: tuple[int, ...]) -> Array:
        means = np.broadcast_to(np.exp(self.scale_of(predictors)), layout)
        if (log_shape := self.log_shape(constants(predictors))) is not None:
            shape = np.exp(np.minimum(log_shape.value, _POISSON_SHAPE))
            means = means * rng.standard_gamma(shape, layout) / shape
        return poisson_draws(rng, means)


def poisson_draws(rng: np.random.Generator, means: Array) -> Array:
    """NumPy refuses a mean near 2⁶³, where a count is its mean."""
    is_huge = ~(means < 1e15)
    return np.where(is_huge, means, rng.poisson(np.where(is_huge, 0, means)))


class _Latent(FromTails):
    """It is uniform up to ½. Its density is the count's probability, which sums as the true one integrates."""

    def __init__(self, family: CountFamily, log_y: Jet, predictors: Sequence[Jet]) -> None:
        self.family, self.log_y, self.predictors = family, log_y, predictors
        self.is_zero = np.asarray(log_y.value <= LOG_HALF)

    @lazy
    def log_density(self) -> Jet:
        return self.family.log_mass(Counts(np.exp(self.log_y.value)), self.predictors) + self.log_y.value

    @lazy
    def _within_zero(self) -> Jet:
        return self.family.log_mass(Counts(np.zeros(1)), self.predictors) + (self.log_y - LOG_HALF)

    @lazy
    def _beyond_zero(self) -> Law:
        log_mean, log_shape = self.family.scale_of(self.predictors), self.family.log_shape(self.predictors)
        log_next = log(exp(self.log_y) + 0.5)
        poisson = mirror(gamma_law(log_next, Curve(log_mean - log_next, Jet(0.0))))
        if log_shape is None:
            return poisson
        return Either(
            log_shape.value > _POISSON_SHAPE,
            poisson,
            Beta(log_shape, log_next, Curve(log_shape - log_mean + 0 * log_next.value, Jet(0.0))),
        )

    @lazy
    def log_cdf(self) -> Jet:
        return where(self.is_zero, lambda: self._within_zero, lambda: self._beyond_zero.log_cdf)

    @lazy
    def log_survival(self) -> Jet:
        return where(self.is_zero, lambda: log1mexp(self._within_zero), lambda: self._beyond_zero.log_survival)


COUNTS = (
    CountFamily("poisson", "Q(floor(y) + 1, scale)", Gumbel, scale_is="the mean", one_peak=True, is_count=True),
    CountFamily(
        "negative_binomial",
        "I_p(shape, floor(y) + 1) at p = shape / (shape + scale)",
        lambda t, _: Gumbel(t),
        (Shape("shape"),),
        scale_is="the mean",
        one_peak=True,
        is_count=True,
    ),
)
