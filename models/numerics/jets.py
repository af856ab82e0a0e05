"""Arrays that carry their exact first and second derivatives through arithmetic.

A derivative that is zero is absent, and each keeps the smallest shape that broadcasts, so a
constant shape parameter costs one evaluation however many rows there are.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import wraps
from typing import Any, TypeVar

import numpy as np

from models.core.arrays import Array, Mask

Key = TypeVar("Key")
_ONE: Any = 1.0


class Jet:
    """`first[i]` is the derivative in variable i, and `second[i, j]` has i <= j."""

    __slots__ = ("first", "second", "value")
    __array_ufunc__ = None  # Makes `array + jet` defer to the jet.

    def __init__(
        self, value: Any, first: dict[int, Array] | None = None, second: dict[tuple[int, int], Array] | None = None
    ) -> None:
        self.value: Array = value
        self.first = first or {}
        self.second = second or {}

    def chain(self, value: Array, slope: Array, curvature: Array) -> "Jet":
        """A function of this jet, from its value and two derivatives there."""
        second = _scaled(self.second, slope)
        for i, by_i in self.first.items():
            bent = curvature if by_i is _ONE else by_i * curvature
            for j, by_j in self.first.items():
                if i <= j:
                    term = bent if by_j is _ONE else by_j * bent
                    second[i, j] = second[i, j] + term if (i, j) in second else term
        return Jet(value, _scaled(self.first, slope), second)

    def map(self, change: Callable[[Array], Array]) -> "Jet":
        """Apply one linear operation, such as a sum or a selection, to every part."""
        return Jet(
            change(self.value),
            {key: change(part) for key, part in self.first.items()},
            {key: change(part) for key, part in self.second.items()},
        )

    def __add__(self, other: "Jet | Array | float") -> "Jet":
        if not isinstance(other, Jet):
            return Jet(self.value + other, self.first, self.second)
        if not other.first and not other.second:
            return Jet(self.value + other.value, self.first, self.second)
        return Jet(self.value + other.value, _sum(self.first, other.first), _sum(self.second, other.second))

    def __sub__(self, other: "Jet | Array | float") -> "Jet":
        if not isinstance(other, Jet):
            return Jet(self.value - other, self.first, self.second)
        if not other.first and not other.second:
            return Jet(self.value - other.value, self.first, self.second)
        return Jet(
            self.value - other.value, _difference(self.first, other.first), _difference(self.second, other.second)
        )

    def __mul__(self, other: "Jet | Array | float") -> "Jet":
        if not isinstance(other, Jet):
            return Jet(self.value * other, _scaled(self.first, other), _scaled(self.second, other))
        if not other.first and not other.second:
            return self * other.value
        second = _sum(_scaled(self.second, other.value), _scaled(other.second, self.value))
        for i, mine in self.first.items():
            for j, theirs in other.first.items():
                product = _times(mine, theirs)
                _accumulate(second, (i, j) if i < j else (j, i), 2 * product if i == j else product)
        first = _sum(_scaled(self.first, other.value), _scaled(other.first, self.value))
        return Jet(self.value * other.value, first, second)

    def __truediv__(self, other: "Jet | Array | float") -> "Jet":
        return self * (_reciprocal(other) if isinstance(other, Jet) else 1 / other)

    def __neg__(self) -> "Jet":
        return self.map(np.negative)

    def __radd__(self, other: Array | float) -> "Jet":
        return self + other

    def __rmul__(self, other: Array | float) -> "Jet":
        return self * other

    def __rsub__(self, other: Array | float) -> "Jet":
        return Jet(other) - self

    def __rtruediv__(self, other: Array | float) -> "Jet":
        return _reciprocal(self) * other


def variables(values: Iterable[Array]) -> list[Jet]:
    """Jet i is variable i, with a derivative of 1 in itself."""
    return [Jet(value, {index: _ONE}) for index, value in enumerate(values)]


def as_jet(value: Jet | Array) -> Jet:
    return value if isinstance(value, Jet) else Jet(value)


def constants(values: Iterable[Array | float]) -> list[Jet]:
    return [Jet(value) for value in values]


def primitive(rule: Callable[[Array], Iterator[Array]]) -> Callable[[Jet], Jet]:
    """Make a function of jets from a rule that yields a value, its slope and its curvature."""

    @wraps(rule)
    def apply(x: Jet) -> Jet:
        parts = rule(x.value)
        return x.chain(*parts) if x.first else Jet(next(parts))

    return apply


def compose(outer: Jet, inputs: Sequence[Jet]) -> Jet:
    """The chain rule, where variable i of `outer` is itself the jet `inputs[i]`."""
    first: dict[int, Array] = {}
    second: dict[tuple[int, int], Array] = {}
    for i, slope in outer.first.items():
        first, second = _sum(first, _scaled(inputs[i].first, slope)), _sum(second, _scaled(inputs[i].second, slope))
    for (i, j), curvature in outer.second.items():
        for a, by_a in inputs[i].first.items():
            bent = _times(by_a, curvature)
            for b, by_b in inputs[j].first.items():
                if i != j or a <= b:
                    term = _times(by_b, bent)
                    _accumulate(second, (a, b) if a < b else (b, a), 2 * term if i != j and a == b else term)
    return Jet(outer.value, first, second)


def dense(jet: Jet, count: int) -> tuple[Array, Array]:
    """The gradient [..., variable] and the Hessian [..., variable, variable], in so many variables."""
    slopes, bends = np.zeros((*np.shape(jet.value), count)), np.zeros((*np.shape(jet.value), count, count))
    for i, slope in jet.first.items():
        slopes[..., i] = slope
    for (i, j), curvature in jet.second.items():
        bends[..., i, j] = bends[..., j, i] = curvature
    return slopes, bends


def where(mask: Mask, chosen: Callable[[], Jet], otherwise: Callable[[], Jet]) -> Jet:
    """Choose by element. A side that no element needs is never computed."""
    if not mask.any():
        return otherwise()
    if mask.all():
        return chosen()
    return combined([chosen(), otherwise()], lambda parts: np.where(mask, *parts))


def piecewise(cases: Iterable[tuple[Mask, Callable[..., Jet]]], *arguments: Jet) -> Jet:
    """Call each case's function on the elements of its mask alone. Other elements are zero."""
    cases = [(mask, function) for mask, function in cases if mask.any()]
    if not cases:
        return Jet(0.0)
    if cases[0][0].all():
        return cases[0][1](*arguments)
    shape = np.broadcast_shapes(*(np.shape(x.value) for x in arguments), cases[0][0].shape)
    places = [_Place(mask, shape) for mask, _ in cases]
    pieces = [
        function(*(x.map(place.take) for x in arguments)) for place, (_, function) in zip(places, cases, strict=True)
    ]

    def assemble(parts: list[Any]) -> Array:
        whole = np.zeros(shape)
        for place, part in zip(places, parts, strict=True):
            place.put(whole, part)
        return whole

    return combined(pieces, assemble)


class _Place:
    """The elements of a mask. One that every member of a batch shares keeps the batch axis."""

    def __init__(self, mask: Mask, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self.shared = mask.size == mask.shape[-1] == shape[-1]
        self.index = np.flatnonzero(mask if self.shared else np.broadcast_to(mask, shape))

    def take(self, part: Array) -> Array:
        if not np.ndim(part) or (self.shared and part.shape[-1] == 1):
            return part
        if self.shared:
            return part.take(self.index, axis=-1)
        return part.ravel() if part.size == 1 else np.broadcast_to(part, self.shape).take(self.index)

    def put(self, whole: Array, part: Array) -> None:
        if self.shared and whole.size > self.shape[-1]:
            whole[..., self.index] = part
        else:
            whole.ravel()[self.index] = np.ravel(part)


def combined(jets: Sequence[Jet], merge: Callable[[list[Any]], Array]) -> Jet:
    firsts = {key for jet in jets for key in jet.first}
    seconds = {key for jet in jets for key in jet.second}
    return Jet(
        merge([jet.value for jet in jets]),
        {key: merge([jet.first.get(key, 0.0) for jet in jets]) for key in firsts},
        {key: merge([jet.second.get(key, 0.0) for jet in jets]) for key in seconds},
    )


@primitive
def _reciprocal(x: Array) -> Iterator[Array]:
    yield (value := 1 / x)
    yield (slope := -value * value)
    yield -2 * slope * value


def _times(a: Array, b: Any) -> Array:
    """Skips the multiplication by a variable's own derivative."""
    if b is _ONE:
        return a
    product: Array = b if a is _ONE else a * b
    return product


def _scaled(parts: dict[Key, Array], factor: Any) -> dict[Key, Array]:
    return {key: factor if part is _ONE else part * factor for key, part in parts.items()} if parts else {}


def _accumulate(parts: dict[Key, Array], key: Key, term: Array) -> None:
    parts[key] = parts[key] + term if key in parts else term


def _sum(left: dict[Key, Array], right: dict[Key, Array]) -> dict[Key, Array]:
    total = dict(left)
    for key, part in right.items():
        total[key] = total[key] + part if key in total else part
    return total


def _difference(left: dict[Key, Array], right: dict[Key, Array]) -> dict[Key, Array]:
    total = dict(left)
    for key, part in right.items():
        total[key] = total[key] - part if key in total else -part
    return total
