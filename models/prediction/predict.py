"""Predictions with their intervals, for any number of rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from models.core.arrays import BLOCK, Array, quietly
from models.core.records import Note, row_notes
from models.core.table import Table, require_columns
from models.inference.model import Model
from models.inference.uncertainty import tails
from models.numerics.jets import constants
from models.prediction.new_observation import new_observation
from models.prediction.quantities import NewObservation, Quantity, natural
from models.prediction.rows import RowQuantity, Rows, block_size, needed_columns, row_blocks


@dataclass(frozen=True)
class Predicted:
    values: Array
    """By quantity, then estimate, lower and upper, then row."""
    notes: list[Note]


def is_instant(model: Model, rows: int, quantities: Sequence[Quantity]) -> bool:
    """Whether a prediction takes no more than a millisecond or two."""
    return (
        rows <= 100
        and len(quantities) <= 8
        and block_size(model, quantities) == BLOCK
        and len(model.coefficients) <= 100
    )


@quietly()
def predict(model: Model, table: Table, quantities: Sequence[Quantity]) -> Predicted:
    needed = needed_columns(model, quantities)
    require_columns(needed, table.columns)
    incomplete = table.incomplete(needed)
    complete = table.take(np.flatnonzero(~incomplete)) if incomplete.any() else table
    found = np.empty((len(quantities), 3, len(complete)))
    notes = row_notes(
        "missing_value", "These rows have a missing value, so their predictions are null.", table.rows[incomplete]
    )
    if len(complete):
        for span, rows in row_blocks(model, complete, block_size(model, quantities)):
            for line, quantity in zip(found, quantities, strict=True):
                line[0, span], line[1, span], line[2, span] = _with_interval(rows, quantity)
        notes += [note for plan in model.plans for note in plan.notes_beyond_range(complete)]
    if not np.isfinite(found).all():
        notes += _null_notes(model, complete, quantities, found)
    if complete is table:
        return Predicted(found, notes)
    values = np.full((len(quantities), 3, len(table)), np.nan)
    values[..., ~incomplete] = found
    return Predicted(values, notes)


def _with_interval(rows: Rows, quantity: Quantity) -> tuple[Array, Array, Array]:
    model, estimands = rows.model, RowQuantity(rows, quantity)
    estimate = natural(quantity.kind, estimands.at(constants(rows.fitted)).value)
    if isinstance(quantity, NewObservation):
        return estimate, *new_observation(rows, quantity)
    ends = natural(quantity.kind, model.uncertainty.quantiles(estimands, tails(model.spec.level)))
    lower, upper = ends[::-1] if quantity.kind == "survival" else ends
    return estimate, lower, upper


def _null_notes(model: Model, table: Table, quantities: Sequence[Quantity], found: Array) -> list[Note]:
    notes = []
    for quantity, lost in zip(quantities, ~np.isfinite(found), strict=True):
        if quantity.kind in ("mean", "variance"):
            message = f"The {quantity.kind} does not exist: the upper tail is too heavy. Use the median."
            notes += row_notes("moment_does_not_exist", message, table.rows[lost[0]])
        else:
            message = f"The {quantity.kind} is infinite, or beyond the range of floating point."
            notes += row_notes("not_finite", message, table.rows[lost[0]])
        cause = "depends on a coefficient that runs away" if model.at_boundary else "has no finite end"
        message = f"The interval of the {quantity.kind} {cause}."
        notes += row_notes("no_interval", message, table.rows[lost[1:].any(axis=0) & ~lost[0]])
    return notes
