"""The functions that a formula may call, and the evaluation of its variables on a table."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from models.core.arrays import Array
from models.core.records import Refusal, in_rows, listing, quoted
from models.core.table import Table
from models.formula.bases import BASES, Options
from models.formula.syntax import DOT, Call, Constant, Expression, Name, broken, label

_OPERATORS: dict[str, np.ufunc] = {"+": np.add, "*": np.multiply, "/": np.divide, "^": np.power}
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
}
FACTORS = ("C", "factor")
_FUNCTIONS = [name for name in (*_ELEMENTARY, *BASES, *FACTORS, "offset") if name[0].isalpha()]
_TRUTH = {"TRUE": True, "true": True, "True": True, "FALSE": False, "false": False, "False": False}


def check(node: Expression, *, outermost: bool = True) -> None:
    """Refuse whatever `evaluate` could not compute, without reading any data."""
    if isinstance(node, Constant) and isinstance(node.value, str):
        raise broken(f"The text {label(node)} is not a variable. Put a column's name in backticks.")
    if not isinstance(node, Call):
        return
    name, text = node.function, quoted(label(node))
    if node == DOT or name in (":", "offset"):
        raise broken(f"{text} cannot stand there. An offset is a term of its own: '+ offset(log(x))'.")
    if name not in (*_OPERATORS, *_ELEMENTARY, *BASES, *FACTORS):
        raise broken(f"A formula cannot call {quoted(name)}. It may use {listing(_FUNCTIONS, 20)}.")
    if not node.arguments or (name in _ELEMENTARY and (len(node.arguments) > 1 or node.keywords)):
        raise broken(f"In {text}, {name}() takes one variable.")
    if not outermost and (name in FACTORS or (name in BASES and BASES[name].is_matrix)):
        raise broken(f"{text} makes several columns, so it cannot stand inside other arithmetic.")
    options(node)
    for argument in node.arguments if name in _OPERATORS else node.arguments[:1]:
        check(argument, outermost=False)


def options(node: Call) -> Options:
    """The constants after a function's first argument, by name."""
    if node.function not in (*BASES, *FACTORS):
        return {}
    names = ("reference",) if node.function in FACTORS else BASES[node.function].options
    given = dict(zip(names, node.arguments[1:], strict=False)) | node.keywords
    if len(given) != len(node.arguments) - 1 + len(node.keywords) or not set(given) <= set(names):
        takes = f"a variable and then {listing(names)}" if names else "one variable"
        raise broken(f"In {quoted(label(node))}, {node.function}() takes {takes}.")
    return {name: _constant(value) for name, value in given.items()}


def _constant(node: Expression) -> Any:
    match node:
        case Constant(value):
            return value
        case Call("-", (Constant(float(value)),)):
            return -value
        case Name(name) if name in _TRUTH:
            return _TRUTH[name]
        case Call("c", items) if not node.keywords:
            return [_constant(item) for item in items]
    raise broken(f"{quoted(label(node))} must be a number, c(...), TRUE, FALSE or text in quotes.")


def learn(node: Expression, table: Table, weights: Array | None) -> Expression:
    """The same expression, with every centre and knot fixed from these rows, unless it is fixed already."""
    if not isinstance(node, Call) or node.learned:
        return node
    count = len(node.arguments) if node.function in _OPERATORS else 1
    arguments = tuple(learn(argument, table, weights) for argument in node.arguments[:count])
    learned = {}
    if node.function in BASES:
        x = evaluate(arguments[0], table)
        try:
            learned = BASES[node.function].learn(x, weights, options(node))
        except ValueError as error:
            raise broken(f"In {quoted(label(node))}, {error}.") from None
    return replace(node, arguments=arguments + node.arguments[count:], learned=learned)


def evaluate(node: Expression, table: Table) -> Array:
    """The values as [row], or for a basis [column, row]."""
    if isinstance(node, Name):
        return table.numbers(node.name)
    if isinstance(node, Constant):
        return np.full(len(table), node.value)
    if node.function in _OPERATORS:
        values: Array = reduce(_OPERATORS[node.function], (evaluate(a, table) for a in node.arguments))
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
