"""What a family is: its shapes, their links, and a law at t = log(y / scale)."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
from scipy.special import expit, logit

from models.core.arrays import Array
from models.distributions.laws import Curve, Law
from models.numerics.jets import Jet
from models.numerics.special import LOG_2

Part = TypeVar("Part")

ZERO = -1000.0
"""The log y at which a mass at zero lies. Its exponential is 0, and unlike minus infinity it is no open end."""
LOG_HALF = -LOG_2
"""A count k is a latent value from k - ½ to k + ½, so all below this is 0."""


@dataclass(frozen=True)
class Link:
    name: str
    domain: str
    apply: Callable[[Array], Array]
    invert: Callable[[Array], Array]
    inverse_slope: Callable[[Array], Array]
    straight_to: float = 16.0
    """How far out the search takes equal steps on this link. Beyond, it takes equal ratios."""


LOG = Link("log", "above 0", np.log, np.exp, np.exp)
IDENTITY = Link("identity", "any number", np.positive, np.positive, np.ones_like, straight_to=1.5)
PLAIN = replace(IDENTITY, straight_to=np.inf)
LOGIT = Link("logit", "between 0 and 1", logit, expit, lambda value: expit(value) * expit(-value))
# Past ±20 tanh is ±1 to the last digit, and at ±400 the gap to ±1 underflows as well.
ATANH = Link(
    "atanh",
    "from -1 to 1",
    lambda value: np.clip(np.arctanh(value), -400, 400),
    np.tanh,
    lambda value: np.cosh(value) ** -2.0,
)


@dataclass(frozen=True)
class Shape:
    name: str
    link: Link = LOG
    spread_power: float = 0
    """The spread of log y goes roughly as the shape to this power, which gives a first guess."""
    has_unit: bool = False
    """The shape has the unit of y, and the law is given it over the scale."""
    unit: float = 1
    """A change that matters, on its link."""
    is_effect: bool = False
    """Its terms act as the scale's do. It has no bearing on the spread, and lies on no ridge."""


@dataclass(frozen=True, eq=False)
class Family:
    """`law_at` takes the curve t and then each shape, on the scale of its link.

    Plans, designs and predictors are kept in the order of `parameters`. Only the family knows which of them
    has which role: ask it with `scale_of` and `shapes_of`.
    """

    name: str
    cdf: str
    law_at: Callable[..., Law]
    shapes: tuple[Shape, ...] = ()
    scale_is: str = "a scale"
    one_peak: bool = False
    """One climb finds the maximum, and the likelihood vanishes at every limit of the shapes."""
    baseline: str | None = None
    generator: str | None = None
    is_count: bool = False
    has_atom: bool = False
    """It is continuous, but for a mass at zero."""
    positive: "Family | None" = None
    """If its last shape is `zero`: the family that it has elsewhere. The standard law is that one's."""
    precision_power: float = 0
    """A row that is the average of w has the first shape times w to this power. 0 if there is no such law."""
    log_never: Callable[[Sequence[Jet]], Jet] | None = None
    """From the predictors, the log of the share that never ends, if there may be one."""
    main: int = 0
    """The position of the parameter that the formula models."""
    knots: tuple[float, ...] = ()
    """In log y, for a spline."""
    needs_scale: bool = False
    """Its law of z changes with the scale, whose log `law_at` then takes last. For starts, it is left out."""

    @property
    def holds_zeros(self) -> bool:
        return self.is_count or self.has_atom

    @property
    def log_zero(self) -> float:
        """Up to this log y, a response is zero."""
        return LOG_HALF if self.is_count else ZERO

    @property
    def without_zero(self) -> "Family":
        return self.positive or self

    @property
    def base(self) -> "Family":
        """The one whose standard law it has: itself, but for what modifies it."""
        return self.positive.base if self.positive else self

    @property
    def is_standard(self) -> bool:
        """Whether its standard law is its whole law."""
        return self.base is self and not (self.holds_zeros or self.knots)

    @property
    def has_steps(self) -> bool:
        """Whether its quantiles can jump: at zero, between counts, or to infinity."""
        return self.holds_zeros or self.log_never is not None

    @cached_property
    def in_predictors(self) -> "Family":
        """The whole law at t, with every predictor as a shape. Where zeros count, the scale is no mere unit."""
        return Family(
            self.name,
            self.cdf,
            lambda t, *predictors: self.law(t.at + self.scale_of(predictors), predictors),
            is_count=self.is_count,
        )

    def scale_of(self, by_parameter: Sequence[Part]) -> Part:
        """The part that belongs to the scale, which the main formula models."""
        return by_parameter[0]

    def shapes_of(self, by_parameter: Sequence[Part]) -> Sequence[Part]:
        return by_parameter[1:]

    def arranged(self, scale: Part, shapes: Iterable[Part]) -> list[Part]:
        """The inverse of `scale_of` and `shapes_of`."""
        return [scale, *shapes]

    @property
    def shape_names(self) -> tuple[str, ...]:
        return tuple(shape.name for shape in self.shapes)

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(self.arranged("scale", self.shape_names))

    @property
    def is_scale_family(self) -> bool:
        """Whether the scale multiplies every quantile, with the shapes as they are."""
        return not (self.holds_zeros or self.knots or self.needs_scale or any(shape.has_unit for shape in self.shapes))

    @property
    def links(self) -> tuple[Link, ...]:
        return tuple(self.arranged(LOG, (shape.link for shape in self.shapes)))

    @property
    def link_names(self) -> dict[str, str]:
        return {name: link.name for name, link in zip(self.parameters, self.links, strict=True)}

    def relative_shapes(self, predictors: Sequence[Jet]) -> list[Jet]:
        """The shapes, free of y's unit, from the log scale and each shape's linear predictor."""
        return [
            value - self.scale_of(predictors) if shape.has_unit else value
            for shape, value in zip(self.shapes, self.shapes_of(predictors), strict=True)
        ] + [self.scale_of(predictors)] * self.needs_scale

    def standard_law(self, t: Jet, shapes: Sequence[Jet]) -> Law:
        return self.law_at(Curve(t, Jet(0.0)), *shapes)

    def law(self, log_y: Jet | Array, predictors: Sequence[Jet]) -> Law:
        return self.standard_law(log_y - self.scale_of(predictors), self.relative_shapes(predictors))


@dataclass(frozen=True, eq=False)
class MeanFamily(Family, ABC):
    """One whose scale is its mean, and that is no law of y over it. Its `law_at` stands in only for starts."""

    @abstractmethod
    def law(self, log_y: Jet | Array, predictors: Sequence[Jet]) -> Law: ...

    @abstractmethod
    def log_variance(self, predictors: Sequence[Jet]) -> Jet: ...

    @abstractmethod
    def log_generating_function(self, argument: Array, predictors: Sequence[Array]) -> Array:
        """NaN or infinite where it does not exist."""

    @abstractmethod
    def matched_shapes(self, squares: Array, means: Array, shares: Array) -> Array:
        """[member, shape], from squared residuals, fitted means and weights that add up to 1, each [member, row]."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, predictors: Sequence[Array], layout: tuple[int, ...]) -> Array:
        """Values of y, far more quickly than quantiles would give them."""


@dataclass(frozen=True)
class Generator:
    """`transform` takes a baseline's law and then each shape, on the scale of its link."""

    name: str
    cdf: str
    transform: Callable[..., Law]
    shapes: tuple[Shape, ...]
    absorbed_by: tuple[str, ...] = ()
    """Baselines that it maps into themselves, or into another with fewer parameters."""
    one_peak_with: tuple[str, ...] = ()
    identity_at_zero: bool = True
    """With every shape's link at zero it leaves the baseline as it is."""

    def of(self, baseline: Family) -> Family:
        own = len(baseline.shapes)
        return Family(
            name=f"{self.name}_{baseline.name}",
            cdf=f"{self.cdf}, with S = 1 - G and G = {baseline.cdf}",
            law_at=lambda t, *shapes: self.transform(baseline.law_at(t, *shapes[:own]), *shapes[own:]),
            shapes=baseline.shapes + self.shapes,
            scale_is=f"the scale of its {baseline.name} baseline",
            one_peak=baseline.name in self.one_peak_with,
            baseline=baseline.name,
            generator=self.name,
        )
