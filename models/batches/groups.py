"""The groups that some columns make of a table's rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from models.core.arrays import Integers
from models.core.days import day
from models.core.table import Categorical, Column, Table, as_categorical, level_name, matching_levels


@dataclass(frozen=True)
class Groups:
    """They are numbered in the sorted order of their `by` values. A row that lacks one of those is in none."""

    table: Table
    by: Sequence[str]
    order: Integers
    """The table's rows, group after group."""
    sizes: Integers

    @classmethod
    def of(cls, table: Table, by: Sequence[str]) -> "Groups":
        rows = np.flatnonzero(~table.incomplete(by))
        codes = Table.of({name: table[name][rows] for name in by}).distinct(by)[1]
        return cls(table, by, rows[np.argsort(codes, kind="stable")], np.bincount(codes))

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def _starts(self) -> Integers:
        return np.cumsum(self.sizes) - self.sizes

    @property
    def firsts(self) -> Integers:
        """The position of a row of each."""
        return self.order[self._starts]

    def rows_of(self, groups: Integers) -> Table:
        """Group after group."""
        sizes = self.sizes[groups]
        shifts = np.repeat(self._starts[groups] - (np.cumsum(sizes) - sizes), sizes)
        return self.table.take(self.order[shifts + np.arange(len(shifts))])

    def name(self, group: int) -> str:
        def cell(name: str) -> str:
            if isinstance(column := self.table[name][self.firsts[[group]]], Categorical):
                return column.levels[int(column.codes[0])]
            return day(column[0]) if name in self.table.dates else level_name(column[0])

        return ", ".join(map(cell, self.by))

    def find(self, new: Table) -> Integers:
        """The group of each new row, or -1."""
        both = {name: _one_after_another(self.table[name][self.firsts], new[name]) for name in self.by}
        codes = Table.of(both).distinct(self.by)[1]
        groups = np.full(len(codes), -1)
        groups[codes[: len(self)]] = np.arange(len(self))
        return groups[codes[len(self) :]]


def _one_after_another(known: Column, new: Column) -> Column:
    if not isinstance(known, Categorical):
        return np.append(known, np.full(len(new), np.nan) if isinstance(new, Categorical) else new)
    new, places = as_categorical(new), {level: code for code, level in enumerate(known.levels)}
    found = matching_levels(new.levels, known.levels, from_numbers=new.from_numbers)
    codes = [-1 if level is None else places[level] for level in found]
    return Categorical(np.append(known.codes, np.array([*codes, -1])[new.codes]), known.levels)


def places_by_code(codes: Integers) -> list[Integers]:
    """The positions of each distinct code, from the least."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1) if len(codes) else []
