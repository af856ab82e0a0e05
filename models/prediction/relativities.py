"""A rating table: the base, and the factor for each level or unit of each term."""

from collections.abc import Sequence

import numpy as np

from models.core.arrays import quietly
from models.core.records import Number, Record
from models.formula.plan import INTERCEPT
from models.inference.model import Model
from models.inference.results import Coefficient

_RATED = ("scale", "zero", "hazard", "odds", "cure")


class Relativity(Record):
    parameter: str
    """`scale`, or `zero` for the odds of a zero."""
    term: str
    """`Base` is the value at the reference levels, with every other term and offset at 0."""
    level: str | None
    """For a term that is not a lone factor, the coefficient's name. Its relativity is for one unit."""
    relativity: Number
    lower: Number
    upper: Number
    p_value: Number


def relativities(model: Model, coefficients: Sequence[Coefficient]) -> list[Relativity]:
    """The product of a row's relativities, times the exponential of its offsets and smooth terms, is its scale."""
    found = []
    for parameter, plan, span in zip(model.family.parameters, model.plans, model.spans, strict=True):
        if parameter not in _RATED:
            continue
        own = coefficients[span]
        found += [_line(own[0], "Base", None)] if plan.intercept else []
        for term, (name, columns) in zip(plan.terms, plan.spans.items(), strict=True):
            if any(curve.term == name for curve in plan.curves):
                continue
            levels = plan.variables[term.variables[0]].levels if len(term.variables) == 1 else ()
            if levels and not term.all_levels[0]:
                reference, *others = levels
                found.append(
                    Relativity(
                        parameter=parameter, term=name, level=reference, relativity=1, lower=1, upper=1, p_value=None
                    )
                )
                levels = tuple(others)
            for k, line in enumerate(own[columns]):
                found.append(_line(line, name, levels[k] if levels else None if line.term == name else line.term))
    return found + _of_levels(model) if model.random else found


def _of_levels(model: Model) -> list[Relativity]:
    found = []
    lines = model.level_table()
    for k in np.flatnonzero(np.isin(lines["parameter"], _RATED)):
        relativity, lower, upper = (np.exp(lines[name][k]) for name in ("estimate", "lower", "upper"))
        term = lines["group"][k] if lines["term"][k] == INTERCEPT else f"{lines['term'][k]} by {lines['group'][k]}"
        found.append(
            Relativity(
                parameter=lines["parameter"][k],
                term=term,
                level=lines["level"][k],
                relativity=relativity,
                lower=lower,
                upper=upper,
                p_value=None,
            )
        )
    return found


def _line(own: Coefficient, term: str, level: str | None) -> Relativity:
    with quietly():
        relativity, lower, upper = np.exp(np.array([own.estimate, own.lower, own.upper], dtype=float))
    p_value = None if own.term == INTERCEPT else own.p_value
    return Relativity(
        parameter=own.parameter,
        term=term,
        level=level,
        relativity=relativity,
        lower=lower,
        upper=upper,
        p_value=p_value,
    )
