"""The quantities that can be predicted, each as a jet on the scale where its interval is made."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from scipy.special import log_expit

from models.core.arrays import Array
from models.core.lazy import lazy
from models.core.records import Refusal, Request, in_rows, quoted
from models.core.specification import Level, Probability
from models.core.table import Table
from models.distributions.family import Family
from models.distributions.moments import log_density_at_zero
from models.distributions.quantiles import log_quantiles, standard_quantile, with_derivatives
from models.inference.uncertainty import tails
from models.numerics.jets import Jet, compose, piecewise, variables, where
from models.numerics.special import exp, expm1, log, log1mexp, logaddexp
from models.prediction.expectations import log_excess_mean, log_variance


class FromColumn(Request):
    column: str


Point = Annotated[float, Field(ge=0)] | FromColumn


class _Conditional(Request):
    given: Point | None = None
    """Condition on having passed this value."""


class _OnAxis(_Conditional):
    remaining: bool = False
    """Measure `at`, and a result in y's unit, from `given`."""


class Scale(Request):
    kind: Literal["scale"]


class Summary(_OnAxis):
    kind: Literal["median", "mean", "variance"]


class Quantile(_OnAxis):
    kind: Literal["quantile"]
    p: Probability


class AtPoint(_OnAxis):
    """`restricted_mean` is the mean of min(y, at)."""

    kind: Literal["pdf", "cdf", "survival", "hazard", "cumulative_hazard", "restricted_mean"]
    at: Point


class NewObservation(_OnAxis):
    """The median, with the interval in which a new observation falls."""

    kind: Literal["interval"]
    level: Level | None = None
    """By default the fit's."""


Quantity = Annotated[Scale | Summary | Quantile | AtPoint | NewObservation, Field(discriminator="kind")]


class IntervalOptions(Request):
    level: Level | None = None
    """By default the fit's."""
    side: Literal["both", "lower", "upper"] = "both"
    """A one-sided bound has its other end null."""
    rivals: bool = True
    """For the fit that a comparison recommends: whether its intervals allow for the close rivals."""

    def probabilities(self, level: float) -> Array:
        """At the ends that are wanted."""
        return tails(level) if self.side == "both" else np.array([1 - level if self.side == "lower" else level])


def point_columns(quantity: Quantity) -> list[str]:
    points = (vars(quantity).get(name) for name in ("at", "given"))
    return [point.column for point in points if isinstance(point, FromColumn)]


def log_point(point: float | FromColumn | None, table: Table) -> Array | None:
    if point is None:
        return None
    if not isinstance(point, FromColumn):
        return np.asarray(np.log(np.full((1, 1), point)))
    values = table.numbers(point.column)
    if (wrong := values < 0).any():
        raise Refusal("invalid_value", f"{quoted(point.column)} is negative in {in_rows(table.rows[wrong])}.")
    return np.log(values)[None]


def natural(kind: str, working: Array) -> Array:
    return natural_jet(kind, Jet(working)).value


def natural_jet(kind: str, working: Jet) -> Jet:
    """Probabilities are worked on log(-log S), and everything else on logs."""
    value = exp(working)
    return exp(-value) if kind == "survival" else -expm1(-value) if kind == "cdf" else value


def working_jet(kind: str, value: Jet) -> Jet:
    """The inverse of `natural_jet`."""
    return log(-log(value) if kind == "survival" else -log1mexp(log(value)) if kind == "cdf" else value)


@lru_cache(maxsize=1024)
def _constant_quantile(family: Family, log_odds: float, *shapes: float) -> Jet:
    """A standard quantile, with its derivatives in the shapes, which all rows share."""
    values = [np.full((1, 1), shape) for shape in shapes]
    t = standard_quantile(family, np.full((1, 1), log_odds), values)
    return with_derivatives(family, t, Jet(log_odds), variables(values))


@dataclass(frozen=True)
class Distribution:
    """The fitted distribution of some rows, perhaps given that y has passed a value."""

    family: Family
    predictors: Sequence[Jet]
    log_given: Array | None = None

    @property
    def log_scale(self) -> Jet:
        return self.family.scale_of(self.predictors)

    @lazy
    def shapes(self) -> list[Jet]:
        return self.family.relative_shapes(self.predictors)

    @lazy
    def log_passed(self) -> Jet:
        return Jet(0.0) if self.log_given is None else self.log_survival(self.log_given)

    def log_survival(self, log_y: Array) -> Jet:
        def beyond(log_y: Jet, *predictors: Jet) -> Jet:
            return self.family.law(log_y, predictors).log_survival

        return piecewise([(log_y > -np.inf, beyond)], Jet(log_y), *self.predictors)

    def target_log_odds(self, log_odds: Array) -> Jet:
        """The unconditional log odds of a conditional quantile."""
        if self.log_given is None:
            return Jet(log_odds)
        log_survival: Jet = self.log_passed + log_expit(-log_odds)
        return log1mexp(log_survival) - log_survival

    def log_quantile(self, p: float) -> Jet:
        log_odds = math.log(p) - math.log1p(-p)
        if self.log_given is None and all(shape.value.size == 1 for shape in self.shapes):
            shared = _constant_quantile(self.family, log_odds, *(s.value.item() for s in self.shapes))
            return self.log_scale + (compose(shared, self.shapes) if self.log_scale.first else shared.value)
        target = self.target_log_odds(np.full((1, 1), log_odds))
        t = log_quantiles(self.family, target.value, [p.value for p in self.predictors]) - self.log_scale.value
        exact = self.log_scale.first
        return self.log_scale + (with_derivatives(self.family, t, target, self.shapes) if exact else t)

    def working(self, quantity: Quantity, log_at: Array | None) -> Jet:
        match quantity:
            case Scale():
                return self.log_scale
            case Summary(kind="variance"):
                return log_variance(self)
            case Summary(kind="mean") | AtPoint(kind="restricted_mean"):
                return self._mean(log_at, quantity.remaining)
            case AtPoint(kind=kind):
                assert log_at is not None
                return self._at_point(kind, log_at)
        quantile = self.log_quantile(quantity.p if isinstance(quantity, Quantile) else 0.5)
        if self.log_given is None or not quantity.remaining:
            return quantile
        given = self.log_given
        return where(given > -np.inf, lambda: quantile + log1mexp(given - quantile), lambda: quantile)

    def _mean(self, log_at: Array | None, remaining: bool) -> Jet:
        excess, given = log_excess_mean(self, log_at), self.log_given
        if given is None or remaining:
            return excess
        total = where(given > -np.inf, lambda: logaddexp(excess, Jet(given)), lambda: excess)
        return total if log_at is None else where(log_at <= given, lambda: Jet(log_at), lambda: total)

    def _at_point(self, kind: str, log_at: Array) -> Jet:
        law = self.family.law(np.nan_to_num(log_at, neginf=0), self.predictors)
        given = -np.inf if self.log_given is None else self.log_given
        if kind in ("pdf", "hazard"):
            inside = log_at >= given
            found = where(
                log_at == -np.inf,
                lambda: log_density_at_zero(self.family, self.predictors),
                lambda: (law.log_hazard if kind == "hazard" else law.log_density - self.log_passed) - log_at,
            )
        else:
            inside = log_at > given
            found = law.log_cumulative_hazard.at if self.log_given is None else log(self.log_passed - law.log_survival)
        return where(inside, lambda: found, lambda: Jet(np.full((1, 1), -np.inf)))
