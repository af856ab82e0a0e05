"""Arithmetic that keeps its digits in both tails, with derivatives in one variable, t.

A value has two forms, each a jet that is computed only if it is asked for: itself, and the log of its size. That log is
also accurate near 0, so it tells how far the value is from 1.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import reduce

import numpy as np

from models.core.arrays import Array, Mask
from models.core.lazy import lazy
from models.numerics.jets import Jet, where
from models.numerics.special import (
    exp,
    expm1,
    log,
    log1p,
    log_exprel,
    log_gumbel_cdf,
    log_softplus,
    softplus,
    without_vanished,
)

_TINY = -40
"""A value whose log is below this is lost beside 1."""


class Value(ABC):
    """A subclass gives `plain` or `size`, or both."""

    known: float = 0
    """Its sign, if that is the same everywhere."""
    varies: bool = False
    """With t."""
    excess: "Value | None" = None
    """Itself less 1, where that is known without a subtraction."""

    @lazy
    def plain(self) -> Jet:
        return exp(self.size) if self.known > 0 else exp(self.size) * self.sign

    @lazy
    def size(self) -> Jet:
        return log(self.plain if self.known > 0 else self.plain * self.sign)

    @lazy
    def sign(self) -> Array | float:
        return self.known or self._sign()

    def _sign(self) -> Array | float:
        return np.sign(self.plain.value)

    @abstractmethod
    def slope(self) -> "Value":
        """In t, for one that `varies`."""

    def logged(self) -> "Value":
        """The log of its size."""
        return _Log(self)

    def __add__(self, other: "Value") -> "Value":
        if isinstance(other, Number):
            self, other = other, self
        if not isinstance(self, Number):
            return _Sum(self, other)
        if isinstance(other, Number):
            return Number(self.number + other.number)
        return self * _one_plus(other / self) if self.number else other

    def __mul__(self, other: "Value") -> "Value":
        (a, left), (b, right) = _factored(self), _factored(other)
        rest = _Product(left, right) if left and right else left or right
        if rest is None or not a * b:
            return Number(a * b)
        return rest if a * b == 1 else Multiple(a * b, rest)

    def __neg__(self) -> "Value":
        return Number(-1) * self

    def __sub__(self, other: "Value") -> "Value":
        return self + -other

    def __truediv__(self, other: "Value") -> "Value":
        return self * other ** Number(-1)

    def __pow__(self, power: "Value") -> "Value":
        if not isinstance(power, Number):
            return Exp(power * logarithm(self))
        if isinstance(self, Number):
            return Number(np.float64(self.number) ** power.number)
        return ONE if not power.number else self if power.number == 1 else _Power(self, power.number)


def slope_of(value: Value) -> Value:
    return value.slope() if value.varies else Number(0)


class Number(Value):
    def __init__(self, number: float) -> None:
        self.number, self.known, self.plain = number, float(np.sign(number)), Jet(np.full((), float(number)))

    def slope(self) -> Value:
        return Number(0)

    def logged(self) -> Value:
        return Number(np.log(abs(self.number)))


ONE = Number(1)


class Given(Value):
    """A jet, with the log of its slope if it rises with t."""

    def __init__(self, jet: Jet, log_slope: Callable[[], Jet] | None = None) -> None:
        self.plain, self.log_slope, self.varies = jet, log_slope, log_slope is not None

    def slope(self) -> Value:
        assert self.log_slope is not None
        found = self.log_slope()
        return Exp(Given(found)) if found.first or np.any(found.value) else ONE


def _factored(value: Value) -> tuple[float, Value | None]:
    if isinstance(value, Number):
        return value.number, None
    return (value.factor, value.rest) if isinstance(value, Multiple) else (1, value)


class Multiple(Value):
    def __init__(self, factor: float, rest: Value) -> None:
        self.factor, self.rest, self.known, self.varies = factor, rest, np.sign(factor) * rest.known, rest.varies

    @lazy
    def plain(self) -> Jet:
        return self.rest.plain * self.factor

    @lazy
    def size(self) -> Jet:
        return self.rest.size if self.factor == -1 else self.rest.size + np.log(abs(self.factor))

    def _sign(self) -> Array | float:
        return self.rest.sign * float(np.sign(self.factor))

    def slope(self) -> Value:
        return Number(self.factor) * self.rest.slope()

    def logged(self) -> Value:
        own = self.rest.logged()
        return own if self.factor == -1 else _Sum(Number(np.log(abs(self.factor))), own)


class _Product(Value):
    def __init__(self, left: Value, right: Value) -> None:
        self.left, self.right = left, right
        self.known, self.varies = left.known * right.known, left.varies or right.varies

    @lazy
    def plain(self) -> Jet:
        """One factor may overflow where the other vanishes. One that can be 0 has no log."""
        if self.known and self.left.varies and self.right.varies:
            return exp(self.size) * self.known
        return self.left.plain * self.right.plain

    @lazy
    def size(self) -> Jet:
        return self.left.size + self.right.size

    def _sign(self) -> Array | float:
        return self.left.sign * self.right.sign

    def slope(self) -> Value:
        return slope_of(self.left) * self.right + self.left * slope_of(self.right)

    def logged(self) -> Value:
        return self.left.logged() + self.right.logged()


class _Power(Value):
    def __init__(self, base: Value, power: float) -> None:
        self.base, self.power, self.varies = base, power, base.varies
        self.known = 1 if base.known > 0 or power % 2 == 0 else base.known if power % 2 == 1 else 0

    @lazy
    def plain(self) -> Jet:
        if self.base.known > 0:
            return exp(self.size)
        x, power = self.base.plain.value, self.power
        return self.base.plain.chain(x**power, power * x ** (power - 1), power * (power - 1) * x ** (power - 2))

    @lazy
    def size(self) -> Jet:
        return self.base.size * self.power

    def _sign(self) -> Array | float:
        return self.base.sign if self.power % 2 == 1 else np.where(np.less(self.base.sign, 0), np.nan, 1)

    def slope(self) -> Value:
        return Number(self.power) * self.base ** Number(self.power - 1) * self.base.slope()

    def logged(self) -> Value:
        return Number(self.power) * self.base.logged()


class Exp(Value):
    known = 1

    def __init__(self, power: Value) -> None:
        self.power, self.varies = power, power.varies

    @lazy
    def size(self) -> Jet:
        return self.power.plain

    def slope(self) -> Value:
        return self * self.power.slope()

    def logged(self) -> Value:
        return self.power


def logarithm(value: Value) -> Value:
    """NaN for a negative value."""
    if value.known > 0:
        return value.logged()
    return Choice(np.greater_equal(value.sign, 0), value.logged(), Given(Jet(np.full((), np.nan))))


class _Log(Value):
    def __init__(self, of: Value) -> None:
        self.of, self.varies = of, of.varies
        self.known = of.excess.known if of.excess and of.known > 0 else 0

    @lazy
    def plain(self) -> Jet:
        return self.of.size

    @lazy
    def size(self) -> Jet:
        if (excess := self.of.excess) is None:
            return log(self.plain * self.sign)
        if excess.known > 0:
            return log_softplus(excess.size)
        return where(excess.size.value < _TINY, lambda: excess.size, lambda: log(self.plain * self.sign))

    def slope(self) -> Value:
        return self.of.slope() / self.of


def _one_plus(value: Value) -> Value:
    factor, rest = _factored(value)
    return -rest.excess if factor == -1 and rest and rest.excess else _OnePlus(value)


class _OnePlus(Value):
    excess: Value

    def __init__(self, excess: Value) -> None:
        self.excess, self.varies, self.log = excess, excess.varies, excess.logged()
        self.known = 1 if excess.known > 0 else -self.log.known if excess.known else 0

    @lazy
    def plain(self) -> Jet:
        return -expm1(self.excess.size) if self.excess.known < 0 else 1 + self.excess.plain

    @lazy
    def size(self) -> Jet:
        def of_difference() -> Jet:
            return where(
                np.asarray(self.log.sign) < 0,
                lambda: log_gumbel_cdf(self.log.size),
                lambda: self.log.size + log_exprel(self.log.plain),
            )

        def by_sign() -> Jet:
            return where(np.asarray(self.excess.sign) > 0, lambda: softplus(self.excess.size), of_difference)

        if self.excess.known:
            return by_sign()
        return where(np.abs(self.excess.plain.value) < 0.5, lambda: log1p(self.excess.plain), by_sign)

    def slope(self) -> Value:
        return self.excess.slope()


class _Sum(Value):
    def __init__(self, left: Value, right: Value) -> None:
        self.left, self.right, self.varies = left, right, left.varies or right.varies
        self.known = left.known if left.known == right.known else 0

    @lazy
    def plain(self) -> Jet:
        return self.left.plain + self.right.plain

    @lazy
    def _scaled(self) -> tuple[Jet, Array]:
        """Itself over the size of its larger part, and the log of that size."""
        top = np.maximum(self.left.size.value, self.right.size.value)
        parts = (without_vanished(exp(own.size - top)) * own.sign for own in (self.left, self.right))
        return reduce(Jet.__add__, parts), top

    @lazy
    def size(self) -> Jet:
        total, top = self._scaled
        return where(top == -np.inf, lambda: Jet(top), lambda: log(total * self.sign) + top)

    def _sign(self) -> Array | float:
        return np.where(self._scaled[1] == -np.inf, 0, np.sign(self._scaled[0].value))

    def slope(self) -> Value:
        return slope_of(self.left) + slope_of(self.right)


class Choice(Value):
    def __init__(self, mask: Mask, chosen: Value, otherwise: Value) -> None:
        self.mask, self.chosen, self.otherwise = mask, chosen, otherwise
        self.varies = chosen.varies or otherwise.varies
        self.known = chosen.known if chosen.known == otherwise.known else 0

    @lazy
    def plain(self) -> Jet:
        return where(self.mask, lambda: self.chosen.plain, lambda: self.otherwise.plain)

    @lazy
    def size(self) -> Jet:
        return where(self.mask, lambda: self.chosen.size, lambda: self.otherwise.size)

    def _sign(self) -> Array | float:
        return np.where(self.mask, self.chosen.sign, self.otherwise.sign)

    def slope(self) -> Value:
        return Choice(self.mask, slope_of(self.chosen), slope_of(self.otherwise))


class Odd(Value):
    """A function that starts as its argument does, with its derivative as another."""

    def __init__(self, function: Callable[[Jet], Jet], derivative: Callable[[Value], Value], of: Value) -> None:
        self.function, self.derivative, self.of, self.varies = function, derivative, of, of.varies

    @lazy
    def plain(self) -> Jet:
        return self.function(self.of.plain)

    @lazy
    def size(self) -> Jet:
        return where(self.of.size.value < _TINY, lambda: self.of.size, lambda: log(self.plain * self.sign))

    def _sign(self) -> Array | float:
        return np.where(self.plain.value == 0, self.of.sign, np.sign(self.plain.value))

    def slope(self) -> Value:
        return self.derivative(self.of) * self.of.slope()
