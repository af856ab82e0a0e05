"""Design matrices, and the three products that a likelihood needs of them.

Numeric columns are dense, as [column, row]. A factor with many levels stays as integer codes.
Weights are [member, row], and coefficients [member, coefficient].
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from models.core.arrays import Array, Integers, Rows, blocks

_RUN, _STACK = 1024, 8
"""The rows in one short product, and the products in one call: together, a block that stays in the cache."""


@dataclass(frozen=True)
class Indicators:
    """Columns of which each row has at most one that is not zero; or, with a `basis`, columns that follow a code."""

    at: Integers
    """The columns' positions in the design."""
    codes: Integers
    """Each row's column, or `len(at)` for none; or its bin."""
    values: Array | None
    """Each row's entry, if it is not 1."""
    units: Array
    """A factor on each column."""
    basis: Array | None = None
    """[column, bin]."""

    @property
    def cells(self) -> int:
        return len(self.at) + 1 if self.basis is None else self.basis.shape[1]

    def take(self, rows: Rows) -> "Indicators":
        values = None if self.values is None else self.values[rows]
        return Indicators(self.at, self.codes[rows], values, self.units, self.basis)

    def weighted(self, weights: Array) -> Array:
        return weights if self.values is None else weights * self.values

    def by_cell(self, coefficients: Array) -> Array:
        own = coefficients[:, self.at] * self.units
        return np.hstack([own, np.zeros((len(own), 1))]) if self.basis is None else own @ self.basis

    def by_column(self, sums: Array) -> Array:
        """From sums within the cells, along the last axis."""
        return (sums[..., :-1] if self.basis is None else sums @ self.basis.T) * self.units

    def times(self, coefficients: Array) -> Array:
        return self.weighted(self.by_cell(coefficients).take(self.codes, axis=1))

    def sums(self, weights: Array) -> Array:
        return self.by_column(sums_by_code(self.codes, self.cells, self.weighted(weights)))

    def cross(self, other: "Indicators", weights: Array) -> Array:
        weights = other.weighted(self.weighted(weights))
        if other is self and self.basis is not None:
            return self.by_column(
                self.basis * self.units[:, None] * sums_by_code(self.codes, self.cells, weights)[:, None]
            )
        sums = sums_by_code(self.codes * other.cells + other.codes, self.cells * other.cells, weights)
        return self.by_column(other.by_column(sums.reshape(-1, self.cells, other.cells)).mT).mT


def sums_by_code(codes: Integers, count: int, weights: Array) -> Array:
    """Sum the last axis into `count` bins."""
    sums = [np.bincount(codes, own, count) for own in weights.reshape(-1, len(codes))]
    return np.reshape(sums, (*weights.shape[:-1], count))


def _weighted_cross(left: Array, weights: Array, right: Array) -> Array:
    """As a stack of short products: OpenBLAS has a quick path for those, and NumPy lets other threads run."""
    total = np.zeros((len(left), len(right)))
    for start in range(0, len(weights), _STACK * _RUN):
        runs = min(_STACK, (len(weights) - start) // _RUN)
        if runs:
            rows = slice(start, start + runs * _RUN)
            a, b = (
                part.reshape(len(part), runs, _RUN).swapaxes(0, 1)
                for part in (left[:, rows] * weights[rows], right[:, rows])
            )
            total += (a @ b.mT).sum(axis=0)
    rest = slice(len(weights) // _RUN * _RUN, None)
    return total + (left[:, rest] * weights[rest]) @ right[:, rest].T


@dataclass(frozen=True)
class Design:
    dense: Array
    dense_at: Integers
    """The dense columns' positions in the design."""
    groups: tuple[Indicators, ...] = ()
    constant: float | None = None
    """The value of the only column, if it is the same in every row."""

    @classmethod
    def intercept(cls, rows: int) -> "Design":
        return cls(np.ones((1, rows)), np.zeros(1, dtype=np.intp), constant=1.0)

    @cached_property
    def width(self) -> int:
        return len(self.dense) + sum(len(group.at) for group in self.groups)

    def take(self, rows: Rows) -> "Design":
        groups = tuple(group.take(rows) for group in self.groups)
        dense = self.dense[:, rows] if isinstance(rows, slice) else self.dense.take(rows, axis=1)
        return type(self)(dense, self.dense_at, groups, self.constant)

    def members(self, members: Integers) -> "Design":
        """That of some members of a batch. They all share this one."""
        return self

    def times(self, coefficients: Array) -> Array:
        """The linear predictor, as [member, row], or [member, 1] if it is constant."""
        if self.constant is not None:
            return coefficients * self.constant
        if not self.groups:
            return coefficients @ self.dense
        total: Array = coefficients[:, self.dense_at] @ self.dense
        for group in self.groups:
            total += group.times(coefficients)
        return total

    def sums(self, weights: Array) -> Array:
        """X'w, as [member, coefficient]."""
        if not self.groups:
            return weights @ self.dense.T
        total = np.empty((len(weights), self.width))
        total[:, self.dense_at] = weights @ self.dense.T
        for group in self.groups:
            total[:, group.at] = group.sums(weights)
        return total

    def add_cross(self, other: "Design", weights: Array, total: Array) -> None:
        """Add X' diag(w) Z, for each member, to `total`."""
        if other.constant is not None:
            total[:, :, 0] += self.sums(weights) * other.constant
        elif not (self.groups or other.groups):
            total += self._dense_cross(other, weights)
        else:
            total[:, self.dense_at[:, None], other.dense_at] += self._dense_cross(other, weights)
            for group in other.groups:
                by_group = group.sums(weights[:, None] * self.dense)
                total[:, self.dense_at[:, None], group.at] += by_group
                if other is self:
                    total[:, group.at[:, None], self.dense_at] += by_group.mT
            for mine in self.groups:
                if other is not self:
                    total[:, mine.at[:, None], other.dense_at] += mine.sums(weights[:, None] * other.dense).mT
                for theirs in other.groups:
                    if mine is theirs and mine.basis is None:
                        total[:, mine.at, mine.at] += mine.sums(mine.weighted(weights)) * mine.units
                    else:
                        total[:, mine.at[:, None], theirs.at] += mine.cross(theirs, weights)

    def _dense_cross(self, other: "Design", weights: Array) -> Array:
        members, mine, theirs = len(weights), len(self.dense), len(other.dense)
        if members <= theirs:
            return np.array([_weighted_cross(self.dense, own, other.dense) for own in weights])
        pairs = (self.dense[:, None] * other.dense).reshape(mine * theirs, weights.shape[1])
        return (weights @ pairs.T).reshape(members, mine, theirs)

    def gram(self, weights: Array) -> Array:
        """X' diag(w) X, as [member, coefficient, coefficient]."""
        total = np.zeros((len(weights), self.width, self.width))
        self.add_cross(self, weights, total)
        return total

    def paired(self, coefficients: Array) -> Array:
        """From [coefficient, row], each row times its own coefficients."""
        total: Array = np.einsum("cr,cr->r", coefficients[self.dense_at], self.dense)
        for group in self.groups:
            total += group.weighted(np.take_along_axis(group.by_cell(coefficients.T).T, group.codes[None], axis=0)[0])
        return total

    def rough_leverages(self, weights: Array) -> Array:
        """Each row's leverage, as if the dense columns were orthogonal and the coded ones had no others beside them."""
        squares = self.dense**2
        total = (1 / np.maximum(squares @ weights, 1e-300)) @ squares * weights
        for group in self.groups:
            own = group.weighted(group.weighted(weights))
            total += own / np.maximum(np.bincount(group.codes, own), 1e-300)[group.codes]
        return np.asarray(total)

    def fewest_rows(self, weights: Array | None, squares: Array | None) -> float:
        """The fewest rows that any column, or any reference level, in effect rests on (Kish's count).

        `squares` are the weights' own, or the weights again if they are frequencies. None stands for ones.
        """
        seconds, fourths = np.zeros((2, len(self.dense)))
        for rows in blocks(self.dense.shape[1]):
            own = self.dense[:, rows] ** 2
            seconds += own.sum(axis=1) if weights is None else own @ weights[rows]
            fourths += np.vecdot(own if squares is None else own * squares[rows], own)
        counts = [seconds**2 / fourths]
        for group in self.groups:
            own = group.weighted(group.weighted(np.ones(len(group.codes))))
            second, fourth = own if weights is None else own * weights, own**2 if squares is None else own**2 * squares
            counts.append(
                (np.bincount(group.codes, second) ** 2 / np.bincount(group.codes, fourth))[np.bincount(group.codes) > 0]
            )
        return float(np.nan_to_num(np.concatenate(counts)).min(initial=np.inf))

    def matrix(self) -> Array:
        """The design in full, as [column, row]."""
        return np.broadcast_to(self.times(np.eye(self.width)), (self.width, self.dense.shape[1]))


class Stacked(Design):
    """A dense design for each member of a batch, with the members on a third axis. It serves climbs and profiles."""

    @classmethod
    def of(cls, stack: Array, constant: float | None = None) -> "Stacked":
        return cls(stack.transpose(1, 2, 0), np.arange(stack.shape[1]), constant=constant)

    @property
    def stack(self) -> Array:
        """[member, column, row]. A constant design has one member for all."""
        return self.dense.transpose(2, 0, 1)

    def members(self, members: Integers) -> "Design":
        return self if self.constant is not None else Stacked.of(self.stack[members])

    def times(self, coefficients: Array) -> Array:
        return np.vecmat(coefficients, self.stack) if self.constant is None else coefficients * self.constant

    def sums(self, weights: Array) -> Array:
        return np.asarray(np.matvec(self.stack, weights) if self.constant is None else weights @ self.stack[0].T)

    def _dense_cross(self, other: Design, weights: Array) -> Array:
        assert isinstance(other, Stacked)
        return self.stack * weights[:, None] @ other.stack.mT

    def gram(self, weights: Array) -> Array:
        return self._dense_cross(self, weights)


@dataclass(frozen=True)
class Columns:
    """A design whose dense columns are still the table's own arrays, by position."""

    count: int
    dense: dict[int, Array]
    groups: tuple[Indicators, ...]
    intercept: bool

    def take(self, rows: Rows, centres: Array | None = None) -> Design:
        size = len(range(self.count)[rows]) if isinstance(rows, slice) else len(rows)
        dense = np.empty((len(self.dense), size))
        for index, column in enumerate(self.dense.values()):
            if centres is None:
                dense[index] = column[rows]
            else:
                np.subtract(column[rows], centres[index], out=dense[index])
        groups = tuple(group.take(rows) for group in self.groups)
        is_constant = self.intercept and len(dense) == 1 and not groups
        return Design(dense, np.fromiter(self.dense, np.intp), groups, 1.0 if is_constant else None)
