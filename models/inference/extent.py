"""Where a fit had rows, roughly enough to give none of their values away."""

from math import ceil, floor, log10
from typing import Annotated

import numpy as np
from pydantic import Field

from models.core.records import Note, Request, quoted, row_notes
from models.core.table import TRUTH, Categorical, Table
from models.formula.functions import is_smooth
from models.formula.syntax import columns_in
from models.likelihood.problem import Problem

_MARGIN = 0.5
"""A covariate is far outside its range once it is beyond it by this share of the range's length."""
_DIGITS = 2
_ROUNDING = 1e-12
"""So that a round entry time stays round on its way back from logs."""


class Extent(Request):
    covariates: dict[str, tuple[float, float]]
    """For each numeric column, the limits beyond which it is far outside its range."""
    earliest_entry: Annotated[float, Field(ge=0)] = 0

    @classmethod
    def of(cls, problem: Problem) -> "Extent":
        # A spline notes its own range.
        nodes = [
            v.expression
            for plan in problem.plans
            for v in plan.variables
            if not (v.levels or v.ranges or is_smooth(v.expression))
        ]
        limits = {}
        for name in dict.fromkeys(name for node in nodes for name in columns_in(node)):
            if isinstance(column := problem.table[name], Categorical) and column.levels != TRUTH:
                continue  # It is compared with a level.
            values = problem.table.numbers(name)
            low, high = float(values.min()), float(values.max())
            step = _step(high - low)
            margin = _MARGIN * (high - low)
            limits[name] = step * floor((low - margin) / step), step * ceil((high + margin) / step)
        entries = problem.likelihood.observations.floor
        entry = 0.0 if entries is None else float(np.exp(entries.min() + _ROUNDING))
        if problem.family.is_count:  # A count that is seen from 1 on has passed 0.
            entry = max(entry - 0.5, 0) * (problem.formulas.divisor == 1)
        return cls(covariates=limits, earliest_entry=_step(entry) * floor(entry / _step(entry)))

    def notes(self, table: Table) -> list[Note]:
        notes = []
        for name, (low, high) in self.covariates.items():
            values = table.numbers(name)
            message = (
                f"{quoted(name)} is far outside the range that was fitted, where nothing shows that the model holds."
            )
            notes += row_notes("extrapolation", message, table.rows[(values < low) | (values > high)])
        return notes


def _step(size: float) -> float:
    return float(10.0 ** (floor(log10(size)) + 1 - _DIGITS)) if size > 1e-290 else 1.0
