"""What a predictor holds beside its formula: a count's exposure, a row's precision, and shapes that are fixed."""

from collections.abc import Sequence

import numpy as np

from models.core.arrays import Array
from models.core.records import Refusal, in_rows, quoted
from models.core.specification import FitSpec
from models.core.table import Table
from models.distributions.evaluation import linked
from models.distributions.family import Family
from models.formula.plan import Plan


def log_divisor(divisor: str | float, table: Table) -> Array:
    """Of the response, as [row] or [1]. Rows that lack its column have 1."""
    if not isinstance(divisor, str):
        return np.log([divisor])
    if divisor not in table.columns:
        return np.zeros(1)
    values = table.numbers(divisor)
    if (wrong := values <= 0).any():
        raise Refusal(
            "non_positive_response",
            f"The response is divided by {quoted(divisor)}, which is not positive in "
            f"{in_rows(table.rows[wrong])}. Correct or remove such rows.",
        )
    return np.log(values)


def offsets_of(
    spec: FitSpec, family: Family, divisor: str | float, plans: Sequence[Plan], table: Table
) -> tuple[Array | None, ...]:
    """For each parameter, as [row] or [1]. A row whose precision is absent, or 0, is a single value."""
    known = {name: linked(family, name, value) for name, value in spec.fixed.items()}
    if family.is_count and divisor != 1:
        known["scale"] = log_divisor(divisor, table)
    if (column := spec.precision_column) and column in table.columns and family.precision_power:
        weights, first = table.numbers(column), family.shape_names[0]
        if (wrong := weights < 0).any():
            raise Refusal("invalid_weight", f"The weight {quoted(column)} is negative in {in_rows(table.rows[wrong])}.")
        known[first] = known.get(first, 0) + family.precision_power * np.log(weights + (weights == 0))
    own = (plan.offset(table) for plan in plans)
    return tuple(
        known.get(name) if offset is None else offset + known.get(name, 0)
        for name, offset in zip(family.parameters, own, strict=True)
    )
