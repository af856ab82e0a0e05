"""The random effects that a model keeps: each level's, with what its intervals need, and their population."""

from base64 import b64decode, b64encode
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from models.core.arrays import Array, Integers, Mask, Rows
from models.core.days import day
from models.core.records import Request
from models.core.table import Table, as_categorical, matching_levels
from models.distributions.mixed import MOST_NODES
from models.formula.plan import Plan
from models.inference.uncertainty import Student, tails

Count = Annotated[int, Field(ge=0)]
_LEAST_SHARE = 1e-3
"""Of the variances of crossed effects, what their averaged overlap must leave."""


class Packed(Request):
    """An array in base64, which is a third the size of JSON's numbers, and far quicker to read."""

    type: Literal["<f4", "<f8"]
    shape: tuple[Count, ...]
    data: Annotated[str, Field(max_length=10**9)]

    @classmethod
    def of(cls, values: Array, kind: Literal["<f4", "<f8"] = "<f8") -> "Packed":
        return cls(type=kind, shape=values.shape, data=b64encode(values.astype(kind).tobytes()).decode())

    @cached_property
    def values(self) -> Array:
        return np.frombuffer(b64decode(self.data), self.type).reshape(self.shape)

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not np.isfinite(self.values).all():
            raise ValueError("an array holds what is not a number")
        return self


class LevelEffects(Request):
    """Those of one grouping on one parameter. Every array's first axis is the level, and its second the effect."""

    parameter: Count
    group: Annotated[tuple[str, ...], Field(min_length=1)]
    levels: list[list[str]]
    """For each column of the group, each level's value."""
    plans: Annotated[tuple[Plan, ...], Field(min_length=1)]
    estimates: Packed
    skews: Packed
    """Their posterior means, less the estimates, which are modes."""
    errors: Packed
    df: Annotated[float, Field(ge=1)]
    slopes: Packed
    """The regression of their errors on those of the parameter's coefficients."""
    covariances: Packed
    """What that regression leaves."""
    overlaps: list[tuple[Count, Packed]]
    """The same with the effects of another grouping, by its position, averaged over the levels that this one meets."""
    population: Packed
    widened: Packed
    """The covariance of the effects of a new level: as fitted, and with its own uncertainty. These have no level."""

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        count, width = self.count if self.levels else 0, len(self.names)
        shapes = [
            own.shape
            for own in (self.estimates, self.skews, self.errors, self.covariances, self.population, self.widened)
        ]
        expected = [(count, width)] * 3 + [(count, width, width)] + [(width, width)] * 2
        has_levels = [len(own) for own in self.levels] == [count] * len(self.group)
        if not (count and has_levels and shapes == expected):
            raise ValueError("the arrays of a random effect do not match its levels and terms")
        return self

    @property
    def count(self) -> int:
        return len(self.levels[0])

    @cached_property
    def names(self) -> list[str]:
        return [name for plan in self.plans for name in plan.names]

    @cached_property
    def _places(self) -> dict[tuple[str | None, ...], int]:
        return {level: k for k, level in enumerate(zip(*self.levels, strict=True))}

    def codes(self, table: Table) -> Integers:
        """Each row's level, or -1 if it is new, blank or absent."""
        if not set(self.group) <= set(table.columns):
            return np.full(len(table), -1)
        (first, codes), names = table.distinct(self.group), []
        for name, known in zip(self.group, self.levels, strict=True):
            column = as_categorical(table[name][first])
            present, own = np.unique(column.codes, return_inverse=True)
            given = [column.levels[code] for code in present[present >= 0]]
            found = matching_levels(given, list(dict.fromkeys(known)), from_numbers=column.from_numbers)
            names.append(np.array([None] * int(present[0] < 0) + found, dtype=object)[own])
        return np.array([self._places.get(level, -1) for level in zip(*names, strict=True)])[codes]

    def columns(self, table: Table) -> Array:
        """[row, effect]."""
        return np.vstack([plan.columns(table).take(slice(None)).matrix() for plan in self.plans]).T


class Deviation(Request):
    """That of all the random effects on one parameter, in a typical row from new groups."""

    parameter: Count
    estimate: float
    widened: Annotated[float, Field(gt=0)]
    shift: float
    root: list[float]
    """Its line of the widening's shift and factor."""
    nodes: Annotated[int, Field(ge=3, le=MOST_NODES)]


class RandomEffects(Request):
    blocks: Annotated[list[LevelEffects], Field(min_length=1)]
    deviations: list[Deviation]
    known: Student
    new: Student
    """For a new response in a known group, and in a new one."""
    loglik: float
    entries: list[float]
    nodes: Annotated[int, Field(ge=1, le=100)]
    """These two put the fit back on its rows."""

    @cached_property
    def group_columns(self) -> list[str]:
        return list(dict.fromkeys(name for block in self.blocks for name in block.group))

    def on(self, table: Table) -> "RowEffects":
        by_group = {block.group: block for block in self.blocks}
        codes = {group: block.codes(table) for group, block in by_group.items()}
        return RowEffects(
            self.blocks, [codes[own.group] for own in self.blocks], [own.columns(table) for own in self.blocks]
        )

    def table(self, parameters: tuple[str, ...], level: float, dates: Collection[str] = ()) -> dict[str, NDArray[Any]]:
        """A line for each effect of each level."""
        parts = []
        for block in self.blocks:
            estimates, errors = block.estimates.values.T.ravel(), block.errors.values.T.ravel()
            lower, upper = estimates + Student(df=block.df).quantiles(tails(level))[:, None] * errors
            shown = [
                [day(float(x)) for x in own] if name in dates else own
                for name, own in zip(block.group, block.levels, strict=True)
            ]
            names = np.array([":".join(own) for own in zip(*shown, strict=True)], dtype=object)
            parts.append({
                "parameter": np.full(len(errors), parameters[block.parameter], dtype=object),
                "group": np.full(len(errors), ":".join(block.group), dtype=object),
                "level": np.tile(names, len(block.names)),
                "term": np.repeat(np.array(block.names, dtype=object), block.count),
                "estimate": estimates, "se": errors, "lower": lower, "upper": upper,
            })  # fmt: skip
        return {name: np.concatenate([own[name] for own in parts]) for name in parts[0]}


@dataclass(frozen=True)
class RowEffects:
    """The random effects of some rows. Each method is for one parameter, and gives a value for each row."""

    blocks: list[LevelEffects]
    codes: list[Integers]
    columns: list[Array]

    def take(self, rows: Rows) -> "RowEffects":
        return RowEffects(self.blocks, [own[rows] for own in self.codes], [own[rows] for own in self.columns])

    @property
    def is_new(self) -> Mask:
        return np.asarray(np.min(self.codes, axis=0) < 0)

    def of(self, parameter: int) -> list[tuple[LevelEffects, Integers, Array]]:
        """Each block with its codes, and its columns where the level is known."""
        every = zip(self.blocks, self.codes, self.columns, strict=True)
        return [(own, codes, z * (codes >= 0)[:, None]) for own, codes, z in every if own.parameter == parameter]

    def shift(self, parameter: int) -> Array:
        return np.asarray(sum(np.vecdot(own.estimates.values[codes], z) for own, codes, z in self.of(parameter)))

    def lift(self, parameter: int) -> Array:
        """The log of the posterior mean of the exponential of the known effects, less their `shift`."""
        skew = sum(np.vecdot(own.skews.values[codes], z) for own, codes, z in self.of(parameter))
        return np.asarray(skew + self.error(parameter) ** 2 / 2)

    def slopes(self, parameter: int) -> Array:
        """[coefficient, row]."""
        return np.asarray(sum(np.vecmat(z, own.slopes.values[codes]) for own, codes, z in self.of(parameter))).T

    def variances(self, parameter: int) -> list[Array]:
        """Of each block's known effects."""
        return [
            np.vecdot(np.matvec(own.covariances.values[codes], z), z).clip(0) for own, codes, z in self.of(parameter)
        ]

    def error(self, parameter: int) -> Array:
        """Of the known effects together, beyond what their `slopes` carry."""
        total = apart = np.sum(self.variances(parameter), axis=0)
        for own, codes, z in self.of(parameter):
            for other, overlap in own.overlaps:
                theirs = self.columns[other] * (self.codes[other] >= 0)[:, None]
                total = total + 2 * np.vecdot(np.matvec(overlap.values[codes], theirs), z)
        return np.asarray(np.sqrt(np.maximum(total, _LEAST_SHARE * apart)))

    def deviation(self, parameter: int, *, widened: bool = False) -> Array:
        """Of the effects of the levels that are new."""
        squares = [
            np.vecdot(z @ (own.widened if widened else own.population).values, z) * (codes < 0)
            for own, codes, z in zip(self.blocks, self.codes, self.columns, strict=True)
            if own.parameter == parameter
        ]
        return np.asarray(np.sqrt(np.sum(squares, axis=0).clip(0)))
