"""A family that a user defines by an expression, as a baseline or as a generator."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from models.core.arrays import Array, Mask, quietly
from models.core.lazy import lazy
from models.core.records import quoted
from models.core.specification import Definition
from models.distributions.expressions import Probability, compiled, invalid_family, read_expression
from models.distributions.family import ATANH, IDENTITY, LOG, LOGIT, Family, Link, Shape
from models.distributions.laws import Curve, Law
from models.distributions.probing import keeps_tails, require_identifiable, sound_points, with_traits
from models.numerics.jets import Jet, piecewise, where
from models.numerics.special import log, log1mexp, log_sum
from models.numerics.values import ONE, Exp, Given, Number, Value, slope_of

_LINKS: dict[str, tuple[Link, Callable[[Value], Value]]] = {
    "log": (LOG, Exp),
    "identity": (IDENTITY, lambda x: x),
    "logit": (LOGIT, lambda x: ONE / (ONE + Exp(-x))),
    "atanh": (ATANH, lambda x: Number(2) / (ONE + Exp(Number(-2) * x)) - ONE),
}
_AS_CDF: dict[str, Callable[[Value], Value]] = {
    "cdf": lambda x: x,
    "survival": lambda x: ONE - x,
    "cumulative_hazard": lambda x: ONE - Exp(-x),
}
RESERVED = ("pi", "zero", "cure", "threshold", "hazard", "odds")
_SUBTRACTED_TO = 1e-6
"""A tail that comes from a subtraction has ten digits left here. Beyond, it is the density's integral."""
_UNDERFLOW = 1e-250
_NODES, _WEIGHTS = np.polynomial.laguerre.laggauss(14)
_STEEP = 1e6
"""With a log density below minus this its differences are rounding, and the hazard is the rate at which it falls."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Defined(Family):
    raw: Family | None = None
    """As it is written, with no tail taken from its density."""


class _Expressed(Law):
    """`cdf_at` gives its value from a curve and the shapes. A tail under its `least` comes from the density."""

    def __init__(self, cdf_at: Callable[..., Value], least: tuple[float, float], t: Curve, *shapes: Jet) -> None:
        self.cdf_at, self.least, self.t, self.shapes, self.cdf = cdf_at, least, t, shapes, cdf_at(t, *shapes)

    def _log(self, value: Value) -> Jet:
        found = value.size if value.known > 0 else value.size + np.where(np.greater_equal(value.sign, 0), 0, np.nan)
        layout = np.broadcast_shapes(*(np.shape(own.value) for own in (self.t.at, *self.shapes)))
        return found if np.shape(found.value) == layout else found + np.zeros(layout)

    @lazy
    def log_density(self) -> Jet:
        return self._log(slope_of(self.cdf))

    @lazy
    def _is_far(self) -> tuple[Mask, Mask]:
        """In the lower tail, and in the upper."""
        size = self._log(Exp(Given(self.cdf.size))).value
        return size < np.log(self.least[0]), np.abs(size) < self.least[1]

    def _far_hazard(self, side: int, t: Jet, *shapes: Jet) -> Jet:
        """The density over the tail on that side, by Gauss and Laguerre's rule at the rate at which it falls."""

        def log_density(moves: Array | float) -> Jet:
            return _Expressed(self.cdf_at, self.least, Curve(t + side * moves, Jet(0.0)), *shapes).log_density

        here, step = log_density(0.0), 1e-5 * (1 + np.abs(t.value))
        log_rate = log(log_density(-step) - log_density(step)) - np.log(2 * step)
        nodes, weights = (own.reshape(-1, *[1] * here.value.ndim) for own in (_NODES, np.log(_WEIGHTS) + _NODES))
        return where(
            ~(here.value > -_STEEP),
            lambda: log_rate,
            lambda: log_rate.value - log_sum(log_density(nodes * np.exp(-log_rate.value)) - here + weights),
        )

    @lazy
    def _far_hazards(self) -> Jet:
        cases = [(mask, partial(self._far_hazard, side)) for mask, side in zip(self._is_far, (-1, 1), strict=True)]
        return piecewise(cases, self.t.at, *self.shapes) + self.t.log_slope

    def _tail(self, own: Mask, other: Mask, value: Callable[[], Value]) -> Jet:
        def far() -> Jet:
            found = self.log_density - self._far_hazards
            found = where(self.log_density.value == -np.inf, lambda: self.log_density, lambda: found)
            return where(own, lambda: found, lambda: log1mexp(found))

        return where(own | other, far, lambda: self._log(value()))

    @lazy
    def log_cdf(self) -> Jet:
        return self._tail(*self._is_far, lambda: self.cdf)

    @lazy
    def log_survival(self) -> Jet:
        return self._tail(*self._is_far[::-1], lambda: ONE - self.cdf)

    @lazy
    def log_hazard(self) -> Jet:
        return where(self._is_far[1], lambda: self._far_hazards, lambda: self.log_density - self.log_survival)

    @lazy
    def log_reverse_hazard(self) -> Jet:
        return where(self._is_far[0], lambda: self._far_hazards, lambda: self.log_density - self.log_cdf)


@lru_cache(maxsize=256)
@quietly()
def defined_family(definition: Definition, name: str, baseline: Family | None) -> Defined:
    """Refuses one that is no distribution, or whose parameters cannot be told apart."""
    (written, text), inherited = definition.expression, baseline.shapes if baseline else ()
    given = ["z", "y", "scale", *(("G", "S") if baseline else ())]
    if taken := set(definition.shapes) & {*given, *RESERVED, *(own.name for own in inherited)}:
        raise invalid_family(f"The name {quoted(min(taken))} has a meaning already. Call that shape something else.")
    tree, used = read_expression(text, [*given, *definition.shapes])
    value, links = compiled(tree), [_LINKS[link] for link in definition.shapes.values()]
    count = len(inherited) + len(links)

    def cdf_at(t: Curve, *shapes: Jet) -> Value:
        log_z, log_scale = Given(t.at, lambda: t.log_slope), Given(shapes[count]) if shapes[count:] else Number(0)
        known: dict[str, Value] = {"z": Exp(log_z), "y": Exp(log_z + log_scale), "scale": Exp(log_scale)}
        for shape, (_, natural), own in zip(definition.shapes, links, shapes[len(inherited) :], strict=False):
            known[shape] = natural(Given(own))
        if baseline:
            known["G"] = Probability(baseline.law_at(t, *shapes[: len(inherited)]), ONE, varies=True)
            known["S"] = ONE - known["G"]
        return _AS_CDF[written](value(known))

    def with_least(least: tuple[float, float]) -> Defined:
        return Defined(
            name,
            {"cdf": "{}", "survival": "1 - ({})", "cumulative_hazard": "1 - exp(-({}))"}[written].format(text),
            partial(_Expressed, cdf_at, least),
            (*inherited, *(Shape(shape, link) for shape, (link, _) in zip(definition.shapes, links, strict=True))),
            needs_scale=not used.isdisjoint(("y", "scale")),
        )

    raw, careful = with_least((0, 0)), with_least((_SUBTRACTED_TO, _SUBTRACTED_TO))
    points = sound_points(raw, careful)
    lower, upper = (_UNDERFLOW if is_kept else _SUBTRACTED_TO for is_kept in keeps_tails(raw, careful, points[0]))
    family = with_least((lower, upper))
    require_identifiable(family, points)
    return with_traits(replace(family, raw=raw), points[0])
