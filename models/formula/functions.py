"""The functions that a formula may call, and the evaluation of its variables on a table."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from models.core.arrays import Array
from models.core.records import Refusal, in_rows, listing, quoted
from models.core.table import Categorical, Table, as_categorical, matching_level
from models.formula.bases import BASES, Options
from models.formula.categories import CALENDAR, cut, month, weekday
from models.formula.smooths import SMOOTHS, first_size, learn_smooth, smooth_columns
from models.formula.syntax import DOT, PI, Call, Constant, Expression, Name, broken, label, operands

_EQUALITIES: dict[str, np.ufunc] = {"==": np.equal, "!=": np.not_equal}
_OPERATORS: dict[str, np.ufunc] = _EQUALITIES | {
    "+": np.add, "*": np.multiply, "/": np.divide, "^": np.power, "%%": np.mod,
    "<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal,
    "&": np.logical_and, "|": np.logical_or, "pmin": np.minimum, "pmax": np.maximum,
}  # fmt: skip
_ELEMENTARY: dict[str, Callable[[Array], Array]] = {
    "(": np.positive,
    "-": np.negative,
    "I": np.positive,
    "log": np.log,
    "log1p": np.log1p,
    "log2": np.log2,
    "log10": np.log10,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "sin": np.sin,
    "cos": np.cos,
    "!": lambda x: 1.0 * (x == 0),
    "weekday": weekday,
    "month": month,
}
FACTORS = ("C", "factor")
MADE_FACTORS = ("cut", *CALENDAR)
"""As terms these are factors too. Inside arithmetic, a weekday or a month is its number."""
_OPTIONS = {name: basis.options for name, basis in BASES.items()} | SMOOTHS | dict.fromkeys(FACTORS, ("reference",))
_OPTIONS["cut"] = ("breaks", "right", "include.lowest")
_FUNCTIONS = [name for name in (*_ELEMENTARY, *_OPERATORS, *_OPTIONS, "offset") if name[0].isalpha()]
_TRUTH = {"TRUE": True, "true": True, "True": True, "FALSE": False, "false": False, "False": False}


def check(node: Expression, *, outermost: bool = True) -> None:
    """Refuse whatever `evaluate` could not compute, without reading any data."""
    if isinstance(node, Constant) and isinstance(node.value, str):
        raise broken(f"The text {label(node)} is not a variable. Put a column's name in backticks.")
    if not isinstance(node, Call) or node == PI or _compared_text(node):
        return
    name, text = node.function, quoted(label(node))
    if node == DOT or name in (":", "offset"):
        raise broken(f"{text} cannot stand there. An offset is a term of its own: '+ offset(log(x))'.")
    if name == "||" or (name == "|" and outermost):
        raise broken(f"{text} cannot stand there. A random effect is a term of its own: '+ (1 | g)'.")
    if name not in (*_OPERATORS, *_ELEMENTARY, *_OPTIONS):
        raise broken(f"A formula cannot call {quoted(name)}. It may use {listing(_FUNCTIONS, 30)}.")
    if name in (*_OPERATORS, "te") and (len(operands(node)) < 2 or (node.keywords and name != "te")):
        raise broken(f"In {text}, {name}() takes two variables.")
    if not node.arguments or (name in _ELEMENTARY and (len(node.arguments) > 1 or node.keywords)):
        raise broken(f"In {text}, {name}() takes one variable.")
    if not outermost and (name in (*FACTORS, *SMOOTHS, "cut") or (name in BASES and BASES[name].is_matrix)):
        raise broken(f"{text} makes several columns, so it cannot stand inside other arithmetic.")
    options(node)
    for argument in operands(node):
        check(argument, outermost=False)


def _compared_text(node: Call) -> tuple[str, str] | None:
    """The column and the level, in such as `sex == "m"`."""
    match node.function in _EQUALITIES and node.arguments:
        case (Name(column), Constant(str(level))) | (Constant(str(level)), Name(column)):
            return column, level
    return None


def is_smooth(node: Expression) -> bool:
    return isinstance(node, Call) and node.function in SMOOTHS


def options(node: Call) -> Options:
    """The constants after a function's variables, by name."""
    if node.function not in _OPTIONS:
        return {}
    names, rest = _OPTIONS[node.function], node.arguments[len(operands(node)) :]
    given = dict(zip(names, rest, strict=False)) | node.keywords
    if len(given) != len(rest) + len(node.keywords) or not set(given) <= set(names):
        variables, names = (
            "two variables" if node.function == "te" else "a variable",
            (*names, *["by"] * is_smooth(node)),
        )
        takes = f"{variables} and then {listing(names)}" if names else "one variable"
        hint = " For random effects write (1 | g)." * (node.function == "s" and "bs" in given)
        raise broken(f"In {quoted(label(node))}, {node.function}() takes {takes}.{hint}")
    if node.function == "s" and rest and not isinstance(rest[0], Constant):
        raise broken(f"{quoted(label(node))} has two variables. For a surface, write te(x, z).")
    return {name: _constant(value) for name, value in given.items()}


def _constant(node: Expression) -> Any:
    match node:
        case Constant(value):
            return value
        case Call("-", (Constant(float()) | Name("Inf") as size,)):
            return -_constant(size)
        case Name("Inf"):
            return np.inf
        case Call("*", (Constant(float(times)), other)) if other == PI:
            return times * np.pi
        case Name(name) if name in _TRUTH:
            return _TRUTH[name]
        case Call("c", items) if not node.keywords:
            return [_constant(item) for item in items]
    raise broken(f"{quoted(label(node))} must be a number, c(...), TRUE, FALSE or text in quotes.")


def learn(node: Expression, table: Table, weights: Array | None, size: int | None = None) -> Expression:
    """The same expression, with every centre and knot fixed from these rows, unless it is fixed already.

    `size` is for a smooth term that has no `k`.
    """
    if not isinstance(node, Call) or node.learned:
        return node
    arguments, learned = tuple(learn(argument, table, weights) for argument in operands(node)), {}
    with _explained(node):
        if node.function in BASES:
            learned = BASES[node.function].learn(evaluate(arguments[0], table), weights, options(node))
        elif node.function in SMOOTHS:
            size = size or first_size(node.function, len(table) if weights is None else round(weights.sum()))
            learned = learn_smooth([evaluate(own, table) for own in arguments], weights, options(node), size)
    return replace(node, arguments=arguments + node.arguments[len(arguments) :], learned=learned)


@contextmanager
def _explained(node: Call) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise broken(f"In {quoted(label(node))}, {error}.") from None


def categories(node: Expression, table: Table) -> Categorical:
    if not isinstance(node, Call) or node.function in FACTORS:
        inside = node.arguments[0] if isinstance(node, Call) else node
        if isinstance(inside, Call) and inside.function in CALENDAR:
            return categories(inside, table)
        return as_categorical(table[inside.name] if isinstance(inside, Name) else evaluate(inside, table))
    if node.function in CALENDAR:
        return Categorical(evaluate(node, table).astype(np.intp) - 1, CALENDAR[node.function])
    with _explained(node):
        found = cut(evaluate(node.arguments[0], table), options(node))
    if (outside := found.codes < 0).any():
        raise Refusal(
            "unseen_level",
            f"{quoted(label(node))} has no interval for {in_rows(table.rows[outside])}. "
            "An interval leaves out one of its ends: start the breaks at -Inf and end them at Inf.",
        )
    return found


def evaluate(node: Expression, table: Table) -> Array:
    """The values as [row], or for a basis [column, row]."""
    if isinstance(node, Name):
        return table.numbers(node.name)
    if isinstance(node, Constant):
        return np.full(len(table), node.value)
    if node == PI:
        return np.full(len(table), np.pi)
    if compared := _compared_text(node):
        column = as_categorical(table[compared[0]])
        level = matching_level(compared[1], column.levels)
        return np.asarray(
            _OPERATORS[node.function](column.codes, -1 if level is None else column.levels.index(level)), float
        )
    if node.function in _OPERATORS:
        values: Array = np.asarray(
            reduce(_OPERATORS[node.function], (evaluate(a, table) for a in node.arguments)), float
        )
    elif node.function in SMOOTHS:
        values = smooth_columns([evaluate(own, table) for own in operands(node)], node.learned)
    elif node.function in _ELEMENTARY:
        values = _ELEMENTARY[node.function](evaluate(node.arguments[0], table))
    else:
        values = BASES[node.function].apply(evaluate(node.arguments[0], table), node.learned)
    if not (finite := np.isfinite(values)).all():
        rows = table.rows[~np.atleast_2d(finite).all(axis=0)]
        raise Refusal(
            "not_finite",
            f"{quoted(label(node))} is not a finite number in {in_rows(rows)}. "
            "Correct those values, or use a function that is defined for them.",
        )
    return values
