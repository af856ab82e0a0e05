"""Functions of the coefficients that are to get intervals."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from models.core.arrays import Array, Integers
from models.numerics.newton import Evaluation


class Local(Protocol):
    """Some estimands near one point."""

    @property
    def values(self) -> Array: ...

    def slopes(self, directions: Array) -> Array:
        """Along each column of `directions`, as [direction, estimand]."""

    def curvatures(self, directions: Array) -> Array:
        """The second derivative of each estimand along its own column of `directions`."""


class Differentiable(Protocol):
    def each(self, points: Array, which: Integers) -> Evaluation:
        """Estimand `which[k]` at `points[k]`, with its gradient, and minus its Hessian."""


class Estimands(Differentiable, Protocol):
    """Several scalar functions of the user's coefficients, each on a scale where it is nearly linear."""

    def values(self, points: Array) -> Array:
        """From [point, coefficient], the values as [point, estimand]."""

    def near(self, point: Array) -> Local: ...


@dataclass(frozen=True)
class LinearForms:
    forms: Array
    """[estimand, coefficient]. The identity gives the coefficients themselves."""
    nulls: Array | float = 0.0
    """Subtracted from each."""

    def __len__(self) -> int:
        return len(self.forms)

    def values(self, points: Array) -> Array:
        return points @ self.forms.T - self.nulls

    def near(self, point: Array) -> Local:
        return _Flat(self.forms @ point - self.nulls, self.forms)

    def each(self, points: Array, which: Integers) -> Evaluation:
        values = np.vecdot(points, self.forms[which]) - np.broadcast_to(self.nulls, len(self))[which]
        return Evaluation(values, self.forms[which], np.zeros((len(which), 1, 1)))


@dataclass(frozen=True)
class _Flat:
    values: Array
    forms: Array

    def slopes(self, directions: Array) -> Array:
        return (self.forms @ directions).T

    def curvatures(self, directions: Array) -> Array:
        return np.zeros(len(self.values))
