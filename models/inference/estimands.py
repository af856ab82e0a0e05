"""Functions of the coefficients that are to get intervals."""

from dataclasses import dataclass
from typing import Protocol

from models.core.arrays import Array


class Estimands(Protocol):
    """Several scalar functions of the user's coefficients, each on a scale where it is nearly linear."""

    def values(self, points: Array) -> Array:
        """From [point, coefficient], the values as [point, estimand]."""

    def slopes(self, point: Array, directions: Array) -> tuple[Array, Array]:
        """At one point: the values, and their slopes along the columns of `directions` as [direction, estimand]."""


@dataclass(frozen=True)
class Coefficients:
    """The coefficients themselves."""

    def values(self, points: Array) -> Array:
        return points

    def slopes(self, point: Array, directions: Array) -> tuple[Array, Array]:
        return point, directions.T
