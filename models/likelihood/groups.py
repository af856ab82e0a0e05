"""The groups that random effects belong to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import csc_array

from models.core.arrays import Array, Integers, Mask, Rows
from models.core.records import Refusal, quoted
from models.core.specification import Limits
from models.core.table import Table
from models.formula.plan import Plan, make_plan
from models.likelihood.formulas import Formulas
from models.numerics.predictor import spans_of
from models.numerics.whitening import whiten

_MOST_EFFECTS = 12
"""For each level. Their covariance has 78 parameters, each of which costs a pass in every step."""
_MOST_STORED = 10_000_000
"""Levels times effects times coefficients: about 50 MB of a stored model."""


@dataclass(frozen=True)
class Grouping:
    """A level's effects are a lower triangular factor times independent standard normals, its scores."""

    names: tuple[str, ...]
    """The columns whose combinations are its levels."""
    terms: tuple[tuple[int, Plan], ...]
    """Each with its parameter's position. The effects of different terms are independent."""
    codes: Integers
    count: int
    columns: Array
    """[effect, row], whitened within each term."""
    transform: Array
    """The user's effects are this matrix times the whitened ones."""

    @property
    def width(self) -> int:
        return len(self.columns)

    @cached_property
    def parameters(self) -> list[int]:
        return [k for k, plan in self.terms for _ in range(plan.width)]

    @cached_property
    def free(self) -> Mask:
        """The entries of the factor that are fitted."""
        return np.asarray(block_diag(*(np.tri(plan.width) for _, plan in self.terms)) > 0)

    def take(self, rows: Rows) -> "Grouping":
        return replace(self, codes=self.codes[rows], columns=self.columns[:, rows])

    def recoded(self, codes: Integers) -> "Grouping":
        levels, codes = np.unique(codes, return_inverse=True)
        return replace(self, codes=codes, count=len(levels))

    @cached_property
    def starts(self) -> Integers | None:
        """Each level's first row, if the rows are in the order of their levels and every level has some."""
        starts = np.flatnonzero(changes := np.diff(self.codes, prepend=-1))
        return starts if len(starts) == self.count and changes.min() >= 0 else None

    def totals(self, values: Array) -> Array:
        """By level. Runs are added several times faster than scattered rows."""
        if self.starts is None:
            return np.asarray(np.bincount(self.codes, values, self.count), dtype=float)
        return np.asarray(np.add.reduceat(values, self.starts))

    def in_order(self) -> Rows:
        """The rows, level by level. SciPy's change of layout is a counting sort."""
        if self.starts is not None:
            return slice(None)
        return np.asarray(self._members(np.ones(len(self.codes), dtype=bool)).tocsr().indices)

    def _members(self, values: Array | Mask) -> csc_array:
        """[level, row]."""
        return csc_array((values, self.codes, np.arange(len(values) + 1)), (self.count, len(values)))

    def sums(self, weights: Array, columns: Array) -> Array:
        """[level, column], of [column, row] times the weights."""
        return np.asarray(self._members(weights) @ columns.T)


def factors_of(groupings: Sequence[Grouping], entries: Array) -> list[Array]:
    found: list[Array] = [np.zeros(own.free.shape) for own in groupings]
    for factor, own, span in zip(found, groupings, spans_of(own.free.sum() for own in groupings), strict=True):
        factor[own.free] = entries[span]
    return found


def shifts_of(groupings: Sequence[Grouping], effects: Sequence[Array]) -> dict[int, Array]:
    """What whitened effects, each [level, effect], add to each parameter's predictor in each row."""
    found: dict[int, Array] = {}
    for own, values in zip(groupings, effects, strict=True):
        for k, column, by_level in zip(own.parameters, own.columns, values.T, strict=True):
            found[k] = found.get(k, 0) + column * by_level.take(own.codes)
    return found


def read_groupings(formulas: Formulas, table: Table, limits: Limits, width: int) -> tuple[Grouping, ...]:
    """The one with the most effects comes first. `width` is the number of coefficients."""
    terms: dict[tuple[str, ...], list[tuple[int, Plan]]] = {}
    for k, side in enumerate(formulas.sides):
        for term in side.random:
            names = next((own for own in terms if set(own) == set(term.group)), term.group)
            terms.setdefault(names, []).append((k, make_plan(term.side, table, None, limits)))
    found = [_grouping(names, own, table, width) for names, own in terms.items()]
    return tuple(sorted(found, key=lambda own: -own.count * own.width))


def _grouping(names: tuple[str, ...], terms: list[tuple[int, Plan]], table: Table, width: int) -> Grouping:
    (first, codes), name, effects = table.distinct(names), quoted(":".join(names)), sum(plan.width for _, plan in terms)
    if len(first) < 2:
        raise Refusal("too_few_groups", f"{name} has one level in the rows used. A random effect needs several.")
    if effects > _MOST_EFFECTS or len(first) * effects * width > _MOST_STORED:
        raise Refusal(
            "too_large",
            f"{name} has {len(first):,} levels with {effects} effects each, beside {width} coefficients. The limits "
            f"are {_MOST_EFFECTS} effects for a level, and {_MOST_STORED:,} for the product of the three.",
        )
    labels = [(k, own) for k, plan in terms for own in plan.names]
    if repeated := next((own for k, own in labels if labels.count((k, own)) > 1), None):
        raise Refusal(
            "collinear", f"{name} has two random effects of {quoted(repeated)}. Write (0 + x | g) for a slope alone."
        )
    parts = [whiten(plan.columns(table), plan.names) for _, plan in terms]
    columns, transform = (
        np.vstack([own.design.matrix() for own in parts]),
        block_diag(*(own.transform for own in parts)),
    )
    return Grouping(names, tuple(terms), codes, len(first), columns, transform)


def whole_units(groupings: Sequence[Grouping]) -> Integers | None:
    """The codes of the grouping that all the others are nested in, if there is one."""
    outer = min(groupings, key=lambda own: own.count)
    is_nested = all(len(np.unique(own.codes * outer.count + outer.codes)) == own.count for own in groupings)
    return outer.codes if is_nested else None
