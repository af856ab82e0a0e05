"""A table with one column set to a value."""

import numpy as np

from models.core.days import days_at
from models.core.records import Refusal, quoted
from models.core.table import Categorical, Column, Table, level_name, matching_level
from models.formula.syntax import columns_in
from models.inference.model import Model

Value = bool | float | str


def set_to(table: Table, name: str, value: Value) -> Table:
    column: Column = table[name]
    if isinstance(column, Categorical):
        level = matching_level(value, column.levels) or level_name(value)
        levels = column.levels if level in column.levels else (level,)
        return table.with_column(name, Categorical(np.full(len(table), levels.index(level)), levels))
    if isinstance(value, str) and name in table.dates:
        try:
            value = days_at(value)
        except ValueError:
            raise Refusal(
                "invalid_value", f"{quoted(name)} holds dates. Write {quoted(str(value))} as 2024-01-31."
            ) from None
    if isinstance(value, str):
        raise Refusal("invalid_value", f"{quoted(name)} holds numbers, and cannot be set to {quoted(value)}.")
    return table.with_column(name, np.full(len(table), float(value)))


def default_values(model: Model, table: Table, name: str) -> list[Value]:
    column = table[name]
    if isinstance(column, Categorical):
        return [column.levels[code] for code in np.unique(column.codes)[:200]]
    is_coded = any(
        v.levels and not v.is_made_factor and name in columns_in(v.expression)
        for plan in model.plans
        for v in plan.variables
    )
    distinct = np.unique(column)
    values: list[Value] = (
        distinct[:200] if is_coded or len(distinct) <= 10 else np.linspace(distinct[0], distinct[-1], 25)
    ).tolist()
    return values
