"""Each of the scale's coefficients as a ratio, with a sentence that says what it means."""

from collections.abc import Iterator, Sequence

import numpy as np

from models.core.arrays import quietly
from models.core.records import Number, Record
from models.core.table import Categorical, Table
from models.formula.plan import Variable
from models.formula.syntax import Call, Name, label, parse
from models.inference.model import Model
from models.inference.results import Coefficient

_LOG_BASES = {"log": np.e, "log2": 2, "log10": 10}


class Ratio(Record):
    term: str
    ratio: Number
    """exp(coefficient): the factor on the scale for one unit of the term."""
    lower: Number
    upper: Number
    step: float
    """The change in the term that `reading` describes."""
    reading: str


@quietly()
def ratios(model: Model, coefficients: Sequence[Coefficient], table: Table | None) -> list[Ratio]:
    """With the fit's rows, a covariate is read in a step of its own size, such as 0.01 or 1,000."""
    plan, found = model.scale_plan, []
    moves_all = all(shape.is_constant for shape in model.family.shapes_of(model.plans)) and model.family.is_scale_family
    response = label(parse(model.spec.formula)[0] or Name("the response"))
    subject = response if moves_all else f"the scale of {response}"
    for term, (name, span) in zip(plan.terms, plan.spans.items(), strict=True):
        variable = plan.variables[term.variables[0]]
        is_involved = any(set(term.variables) < set(other.variables) for other in plan.terms)
        changes = (
            _changes(variable, table)
            if len(term.variables) == 1 and not (variable.levels and term.all_levels[0])
            else iter(())
        )
        for own in coefficients[span]:
            step, change = next(changes, (1.0, None))
            logs = np.array([own.estimate, own.lower, own.upper], dtype=float)
            if change is None:
                reading = f"One part of {name}, with no meaning alone: look at a curve or a contrast."
            elif np.isnan(logs).any():
                reading = f"{change}, the data put no bound on the effect."
            else:
                estimate, lower, upper = map(_in_words, np.exp(step * logs))
                condition = ", where the variables it interacts with are at zero or their reference" * is_involved
                reading = (
                    f"{change}, {subject} is {estimate} ({model.spec.level * 100:g}% interval: "
                    f"{lower} to {upper}){condition}."
                )
            found.append(
                Ratio(
                    term=own.term,
                    ratio=np.exp(logs[0]),
                    lower=np.exp(logs[1]),
                    upper=np.exp(logs[2]),
                    step=step,
                    reading=reading,
                )
            )
    return found


def _changes(variable: Variable, table: Table | None) -> Iterator[tuple[float, str]]:
    """For each of a main effect's columns, a step in it and the words for that step."""
    node = variable.expression
    if variable.levels:
        name = label(node.arguments[0] if isinstance(node, Call) else node)
        yield from ((1.0, f"Where {name} is {level}, against {variable.levels[0]}") for level in variable.levels[1:])
    elif isinstance(node, Call) and node.function in _LOG_BASES:
        yield (float(np.log(2) / np.log(_LOG_BASES[node.function])), f"For each doubling of {label(node.arguments[0])}")
    elif variable.width == 1:
        column = table[node.name] if table is not None and isinstance(node, Name) else None
        spread = (
            1.0 if column is None or isinstance(column, Categorical) or np.isin(column, (0, 1)).all() else column.std()
        )
        step = float(10 ** np.round(np.log10(spread) - 0.2))
        step = 1.0 if column is not None and step < 1 and not (np.asarray(column) % 1).any() else step
        yield step, f"For each {step:,.10g} more in {label(node)}"


def _in_words(ratio: float) -> str:
    if ratio >= 3:
        return f"{ratio:,.3g} times as high"
    percent = 100 * abs(ratio - 1)
    return f"{percent:.{0 if 10 <= percent <= 99 or ratio > 1.99 else 1}f}% {'higher' if ratio >= 1 else 'lower'}"
