"""A right side with its levels, knots and centres fixed: the recipe for a design, as JSON."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import Any

import numpy as np

from models.core.arrays import Array, Integers, Mask
from models.core.days import day
from models.core.records import Note, Refusal, in_rows, listing, quoted, row_notes
from models.core.specification import Limits
from models.core.table import Categorical, Table, matching_level, matching_levels
from models.formula.bases import Learned, Options
from models.formula.functions import FACTORS, MADE_FACTORS, categories, evaluate, is_smooth, learn, options
from models.formula.smooths import EXACT_ROWS, binned, ranges, roughness, smooth_columns
from models.formula.syntax import Call, Expression, Name, broken, children, columns_in, label
from models.formula.terms import RightSide
from models.numerics.design import Columns, Indicators
from models.numerics.predictor import spans_of

INTERCEPT = "Intercept"
MOST_DENSE_CELLS = 24
"""A term with more combinations of levels stays as integer codes."""


@dataclass(frozen=True)
class Variable:
    expression: Expression
    levels: tuple[str, ...] = ()
    """For a categorical variable, with the reference first."""
    width: int = 1
    """For a numeric variable, its number of columns."""

    @property
    def learned(self) -> Learned:
        return self.expression.learned if isinstance(self.expression, Call) else {}

    @property
    def ranges(self) -> list[tuple[float, float]]:
        """For a spline, where each of its variables was fitted."""
        if is_smooth(self.expression):
            return ranges(self.learned)
        return [(self.learned["range"][0], self.learned["range"][1])] if "range" in self.learned else []

    @property
    def is_made_factor(self) -> bool:
        return isinstance(self.expression, Call) and self.expression.function in MADE_FACTORS

    def names(self, all_levels: bool) -> list[str]:
        text = label(self.expression)
        if self.levels:
            return [f"{text}[{level}]" for level in self.levels[0 if all_levels else 1 :]]
        return [f"{text}[{k + 1}]" for k in range(self.width)] if self.width > 1 else [text]

    def values(self, table: Table) -> Array:
        """Of a numeric variable, as [column, row]."""
        values = evaluate(self.expression, table)
        return values if values.ndim == 2 else values[None]

    def codes(self, table: Table) -> Integers:
        """Each row's position in `levels`. Refuses a level that is not there."""
        found = categories(self.expression, table)
        position: dict[str | None, int] = {level: code for code, level in enumerate(self.levels)}
        matches = matching_levels(found.levels, self.levels, from_numbers=found.from_numbers)
        codes = np.array([position.get(level, -1) for level in matches], dtype=np.intp)[found.codes]
        if (unseen := codes < 0).any():
            new = [found.levels[code] for code in np.unique(found.codes[unseen])]
            raise Refusal(
                "unseen_level",
                f"{quoted(label(self.expression))} is {listing(new)} in {in_rows(table.rows[unseen])}, "
                f"which the fit has not seen. Its levels are {listing(self.levels)}.",
            )
        return codes


@dataclass(frozen=True)
class Term:
    variables: tuple[int, ...]
    all_levels: tuple[bool, ...]
    """For each variable, whether its reference level has a column too."""
    width: int


@dataclass(frozen=True)
class Curve:
    """One smooth function. A term with `by` has one for each level."""

    name: str
    term: str
    variable: Variable
    columns: Integers
    """Its positions in the design."""

    @property
    def call(self) -> Call:
        assert isinstance(self.variable.expression, Call)
        return self.variable.expression

    @property
    def options(self) -> Options:
        return options(self.call)


@dataclass(frozen=True)
class Plan:
    intercept: bool = True
    variables: tuple[Variable, ...] = ()
    terms: tuple[Term, ...] = ()
    offsets: tuple[Expression, ...] = ()

    @cached_property
    def width(self) -> int:
        return self.intercept + sum(term.width for term in self.terms)

    @cached_property
    def is_constant(self) -> bool:
        return self.intercept and not self.terms and not self.offsets

    @cached_property
    def inputs(self) -> list[str]:
        nodes = [variable.expression for variable in self.variables] + list(self.offsets)
        return list(dict.fromkeys(name for node in nodes for name in columns_in(node)))

    @cached_property
    def names(self) -> list[str]:
        """The columns' names. In an interaction the first variable changes fastest."""
        names = [INTERCEPT] * self.intercept
        for term in self.terms:
            parts = [self.variables[v].names(whole) for v, whole in zip(term.variables, term.all_levels, strict=True)]
            names += [":".join(cell[::-1]) for cell in product(*parts[::-1])][: term.width]
        return names

    @cached_property
    def spans(self) -> dict[str, slice]:
        """The columns of each term, by the term's label."""
        labels = [":".join(label(self.variables[v].expression) for v in t.variables) for t in self.terms]
        return dict(zip(labels, spans_of((term.width for term in self.terms), int(self.intercept)), strict=True))

    @cached_property
    def curves(self) -> list[Curve]:
        found = []
        for term, (text, span) in zip(self.terms, self.spans.items(), strict=True):
            variables = [self.variables[v] for v in term.variables]
            for axis in (k for k, own in enumerate(variables) if is_smooth(own.expression)):
                parts = [own.names(whole) for own, whole in zip(variables, term.all_levels, strict=True)]
                places = np.arange(span.start, span.stop).reshape([len(part) for part in parts], order="F")
                del parts[axis]
                for others, columns in zip(
                    product(*parts), np.moveaxis(places, axis, -1).reshape(-1, variables[axis].width), strict=True
                ):
                    name = ":".join([label(variables[axis].expression), *others])
                    found.append(Curve(name, text, variables[axis], columns))
        return found

    @cached_property
    def is_rough(self) -> Mask:
        """For each column, whether a smooth term's penalty holds it."""
        found = np.zeros(self.width, dtype=bool)
        for curve in self.curves:
            found[curve.columns] = roughness(curve.variable.learned).any(axis=0)
        return found

    def offset(self, table: Table) -> Array | None:
        return np.sum([evaluate(node, table) for node in self.offsets], axis=0) if self.offsets else None

    def columns(self, table: Table, *, may_bin: bool = False) -> Columns:
        """With `may_bin`, a long table's smooth curves cost bins and not rows."""
        coarse = self._binnable if may_bin and len(table) > EXACT_ROWS else set()
        data: list[Any] = [
            None if k in coarse else v.codes(table) if v.levels else v.values(table)
            for k, v in enumerate(self.variables)
        ]
        dense: dict[int, Array] = {0: np.ones(len(table))} if self.intercept else {}
        groups: list[Indicators] = []
        start = int(self.intercept)
        for term in self.terms:
            if term.width == len(term.variables) == 1 and not self.variables[term.variables[0]].levels:
                dense[start] = data[term.variables[0]][0]  # The commonest, and so worth a short cut.
                start += 1
                continue
            if term.variables[0] in coarse:
                curve = self.variables[term.variables[0]]
                bins, means = binned(evaluate(children(curve.expression)[0], table), term.width)
                basis = smooth_columns([means], curve.learned)
                groups.append(Indicators(start + np.arange(term.width), bins, None, np.ones(term.width), basis))
                start += term.width
                continue
            cell, places, products = self._layout(term, data)
            for shift, values in products:
                at = [start + shift + place for place in places if shift + place < term.width]
                if cell is None:
                    dense[at[0]] = values
                elif len(places) > MOST_DENSE_CELLS:
                    codes = np.where(cell < 0, len(at), cell)
                    groups.append(Indicators(np.array(at), codes, values, np.ones(len(at))))
                else:
                    weight = 1.0 if values is None else values
                    dense |= {where: (cell == code) * weight for code, where in enumerate(at)}
            start += term.width
        return Columns(len(table), dict(sorted(dense.items())), tuple(groups), self.intercept)

    @cached_property
    def _binnable(self) -> set[int]:
        """The curves of one variable that are in no interaction."""
        shared = {v for term in self.terms if len(term.variables) > 1 for v in term.variables}
        return {k for k, v in enumerate(self.variables) if is_smooth(v.expression) and len(v.ranges) == 1} - shared

    def _layout(self, term: Term, data: list[Any]) -> tuple[Integers | None, list[int], list[tuple[int, Any]]]:
        """Each row's cell of levels (negative for none), each cell's place, and the numeric parts."""
        cell, places, stride = None, [0], 1
        products: list[tuple[int, Any]] = [(0, None)]
        for index, whole in zip(term.variables, term.all_levels, strict=True):
            if levels := self.variables[index].levels:
                count, code = (len(levels), data[index]) if whole else (len(levels) - 1, data[index] - 1)
                cell = code if cell is None else np.where(cell < 0, -1, cell + code * len(places))
                places = [place + k * stride for k in range(count) for place in places]
            else:
                count = len(data[index])
                products = [
                    (shift + k * stride, column if values is None else values * column)
                    for k, column in enumerate(data[index])
                    for shift, values in products
                ]
            stride *= count
        return cell, places, products

    def notes_beyond_range(self, table: Table, dates: Collection[str] = ()) -> list[Note]:
        notes = []
        for variable in self.variables:
            for argument, (low, high) in zip(children(node := variable.expression), variable.ranges, strict=False):
                x, is_date = evaluate(argument, table), isinstance(argument, Name) and argument.name in dates
                start, end = (day(own) if is_date else f"{own:g}" for own in (low, high))
                message = (
                    f"{quoted(label(node))} was fitted from {start} to {end}. "
                    "Beyond that it continues as a straight line."
                )
                notes += row_notes("extrapolation", message, table.rows[(x < low) | (x > high)])
        return notes


def coefficient_labels(parameters: Sequence[str], plans: Sequence[Plan]) -> list[tuple[str, str]]:
    """Each coefficient's parameter and term."""
    return [(parameter, name) for parameter, plan in zip(parameters, plans, strict=True) for name in plan.names]


def make_plan(
    side: RightSide, table: Table, weights: Array | None, limits: Limits, sizes: Mapping[str, int] | None = None
) -> Plan:
    """`weights` are frequencies: knots and centres are those of the repeated rows. `sizes` are by smooth term."""
    used = sorted(frozenset().union(*side.terms))
    variables = {index: _learn_variable(side.variables[index], table, weights, sizes or {}) for index in used}
    terms, cells = [], 0
    has_constant = has_full_factor = side.intercept
    for position, members in enumerate(side.terms):
        order = sorted(members)
        factors = [index for index in order if variables[index].levels]
        # As in R: a factor loses its reference level if the rest of the term came before.
        whole = {
            index
            for index in factors
            if len(members) > 1 and not any(members - {index} <= t for t in side.terms[:position])
        }
        every_cell = len(whole) == len(order)
        if factors and not has_full_factor and not any(is_smooth(side.variables[index]) for index in order):
            whole.add(factors[0])
        counts = {i: len(variables[i].levels) - (i not in whole) if i in factors else variables[i].width for i in order}
        # Every cell and an intercept is one column too many. R reports the last as NA.
        width = prod(counts.values())
        if every_cell and has_constant:
            width -= 1
        has_full_factor |= bool(factors)
        has_constant |= len(factors) == len(order)
        combinations = prod(counts[index] for index in factors)
        cells += len(table) * (width if combinations <= MOST_DENSE_CELLS else width // combinations + 1)
        terms.append(Term(tuple(map(used.index, order)), tuple(i in whole for i in order), width))
    offsets = tuple(learn(offset, table, weights) for offset in side.offsets)
    plan = Plan(side.intercept, tuple(variables.values()), tuple(terms), offsets)
    if plan.width > limits.max_coefficients or cells > limits.max_design_cells:
        widest = max(zip(terms, side.terms, strict=True), key=lambda pair: pair[0].width)
        raise Refusal(
            "too_large",
            f"The formula makes {plan.width:,} columns on {len(table):,} rows, {widest[0].width:,} of "
            f"them for {quoted(side.term_label(widest[1]))}. The limits are {limits.max_coefficients:,} "
            f"columns and {limits.max_design_cells:,} cells. Merge levels, or drop interactions.",
        )
    return plan


def _learn_variable(node: Expression, table: Table, weights: Array | None, sizes: Mapping[str, int]) -> Variable:
    node = learn(node, table, weights, sizes.get(label(node)))
    reference = None
    if isinstance(node, Call) and node.function in (*FACTORS, *MADE_FACTORS):
        reference = options(node).get("reference")
    elif not (isinstance(node, Name) and isinstance(column := table[node.name], Categorical)):
        is_basis = isinstance(node, Call) and node.learned
        return Variable(node, width=len(Variable(node).values(table.take(slice(1)))) if is_basis else 1)
    elif column.doubt:
        raise Refusal(
            "not_numeric",
            f"The column {quoted(node.name)} could not be read as numbers or dates. {column.doubt} "
            f"To use it as categories, write C({label(node, backticks=True)}).",
        )
    found = categories(node, table)
    levels = [found.levels[code] for code in np.flatnonzero(np.bincount(found.codes))]
    if len(levels) < 2:
        raise Refusal(
            "collinear",
            f"{quoted(label(node))} has the one level {listing(levels)} in the rows used, so it is "
            "collinear with the intercept. Take it out of the formula.",
        )
    if reference is not None:
        if isinstance(reference, list) or (first := matching_level(reference, levels)) is None:
            raise broken(f"The reference in {quoted(label(node))} is not among the levels {listing(levels)}.")
        levels.insert(0, levels.pop(levels.index(first)))
    return Variable(node, tuple(levels))
