"""The quantities that can be predicted, each as a jet on the scale where its interval is made."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, model_validator

from models.core.arrays import Array
from models.core.records import Refusal, Request, in_rows, quoted
from models.core.specification import Level, Probability
from models.core.table import Table
from models.inference.uncertainty import tails
from models.numerics.jets import Jet
from models.numerics.special import exp, expm1, log, log1mexp

FALLING = ("survival", "cure")
"""These fall as their working scale rises."""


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


class Cure(_Conditional):
    """The share that never fails."""

    kind: Literal["cure"]


class Summary(_OnAxis):
    kind: Literal["median", "mean", "variance"]


class Quantile(_OnAxis):
    kind: Literal["quantile"]
    p: Probability


class AtPoint(_OnAxis):
    """`restricted_mean` is the mean of min(y, at)."""

    kind: Literal["pdf", "cdf", "survival", "hazard", "cumulative_hazard", "restricted_mean"]
    at: Point


class TailMean(_Conditional):
    """The mean of the highest 1 - p of the distribution: the mean beyond its quantile, where no mass lies on that."""

    kind: Literal["tail_mean"]
    p: Probability


class Layer(_Conditional):
    """The mean of the part of y that lies between two values: what a cover with that deductible and limit pays."""

    model_config = ConfigDict(serialize_by_alias=True)

    kind: Literal["layer"]
    start: Point = Field(alias="from")
    to: Point

    @model_validator(mode="after")
    def _rises(self) -> Self:
        if isinstance(self.start, float) and isinstance(self.to, float) and self.to < self.start:
            raise ValueError("a layer's `to` is below its `from`")
        return self


class NewObservation(_OnAxis):
    """The median, with the interval in which a new observation falls."""

    kind: Literal["interval"]
    level: Level | None = None
    """By default the fit's."""


Quantity = Annotated[
    Scale | Cure | Summary | Quantile | AtPoint | TailMean | Layer | NewObservation, Field(discriminator="kind")
]


class IntervalOptions(Request):
    level: Level | None = None
    """By default the fit's."""
    side: Literal["both", "lower", "upper"] = "both"
    """A one-sided bound has its other end null."""
    rivals: bool = True
    """For the fit that a comparison recommends: whether its intervals allow for the close rivals."""

    @property
    def wanted(self) -> slice:
        """Of the estimate, the lower end and the upper."""
        return {"both": slice(3), "lower": slice(2), "upper": slice(0, 3, 2)}[self.side]

    def probabilities(self, level: float) -> Array:
        """At the ends that are wanted."""
        return tails(level) if self.side == "both" else np.array([1 - level if self.side == "lower" else level])


def point_columns(quantity: Quantity) -> list[str]:
    points = (vars(quantity).get(name) for name in ("at", "given", "start", "to"))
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
    return exp(-value) if kind in FALLING else -expm1(-value) if kind == "cdf" else value


def working_jet(kind: str, value: Jet) -> Jet:
    """The inverse of `natural_jet`."""
    return log(-log(value) if kind in FALLING else -log1mexp(log(value)) if kind == "cdf" else value)
