"""Predictions with their intervals, for any number of rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from models.core.arrays import BLOCK, Array, Integers, quietly
from models.core.records import Note, listing, row_notes
from models.core.table import Table, require_columns
from models.distributions.flexible import Spline
from models.inference.model import Model
from models.inference.neighbourhood import Neighbourhood
from models.inference.signed_roots import approximation_notes
from models.inference.uncertainty import Uncertainty
from models.numerics.jets import constants
from models.prediction.near_zero import quantile_ends
from models.prediction.new_observation import predictive_quantiles
from models.prediction.population import extended, new_level_notes, populations
from models.prediction.quantities import FALLING, IntervalOptions, NewObservation, Quantity, log_point
from models.prediction.rivals import averaged_quantiles
from models.prediction.rows import QUANTILES, RowQuantity, Rows, block_size, needed_columns, row_blocks

_BOTH_ENDS = IntervalOptions()


@dataclass(frozen=True)
class Predicted:
    values: Array
    """By quantity, then estimate, lower and upper, then row."""
    notes: list[Note]


def is_instant(model: Model, rows: int, quantities: Sequence[Quantity]) -> bool:
    """Whether a prediction takes no more than a few milliseconds."""
    most_rows, most_quantities = (100, 8) if model.profiled is None else (10, 2)
    return (
        rows <= most_rows
        and isinstance(model.spec.family, str)
        and len(quantities) <= most_quantities
        and block_size(model, quantities) == BLOCK
        and len(model.coefficients) <= 100
        and not (model.may_need_rows or model.rivals or model.random or model.draws)
        and (
            (model.family.is_standard and not model.family.has_steps)
            or all(own.kind in ("scale", "mean") for own in quantities)
        )
    )


@quietly()
def predict(
    model: Model,
    table: Table,
    quantities: Sequence[Quantity],
    options: IntervalOptions = _BOTH_ENDS,
    neighbourhood: Callable[[], Neighbourhood] | None = None,
) -> Predicted:
    """`neighbourhood` gives the fit's own rows. It is called only if an interval needs them."""
    needed = needed_columns(model, quantities, table.columns)
    require_columns(needed, table.columns)
    incomplete = table.incomplete(name for name in needed if name not in model.group_columns)
    complete = table.take(np.flatnonzero(~incomplete)) if incomplete.any() else table
    found, uncertainty = np.full((len(quantities), 3, len(complete)), np.nan), model.uncertainty(neighbourhood)
    wanted, notes = options.wanted, missing_notes(table.rows[incomplete])
    if len(complete):
        for places, some, own in populations(model, complete):
            exact = uncertainty if own is model else own.uncertainty()
            found[:, wanted, places] = _predicted(own, some, quantities, exact, options)
        notes += extrapolation_notes(model, complete, quantities)
    notes += approximation_notes(uncertainty)
    if model.rivals and options.rivals:
        names = listing(dict.fromkeys(rival.model.family.name for rival in model.rivals))
        message = (
            f"The intervals allow for the models that fitted nearly as well ({names}). For this one's own, "
            'send "rivals": false.'
        )
        notes.append(Note(code="rivals", message=message))
    if not np.isfinite(found[:, wanted]).all():
        notes += _null_notes(model, complete, quantities, found[:, wanted])
    if complete is table:
        return Predicted(found, notes)
    values = np.full((len(quantities), 3, len(table)), np.nan)
    values[..., ~incomplete] = found
    return Predicted(values, notes)


def missing_notes(rows: Integers) -> list[Note]:
    return row_notes("missing_value", "These rows have a missing value, so their predictions are null.", rows)


def _predicted(
    model: Model, table: Table, quantities: Sequence[Quantity], uncertainty: Uncertainty, options: IntervalOptions
) -> Array:
    """By quantity, then the estimate and each end that is wanted, then row."""
    found = np.empty((len(quantities), 3 if options.side == "both" else 2, len(table)))
    for span, rows in row_blocks(model, table, block_size(model, quantities)):
        for own, quantity in zip(found[..., span], quantities, strict=True):
            own[0], own[1:] = _with_interval(rows, quantity, uncertainty, options)
            if quantity.kind in ("restricted_mean", "layer"):
                own[1:] = np.minimum(own[1:], _greatest_mean(RowQuantity.of(rows, quantity)))
        if isinstance(base := model.family.base, Spline):
            found[..., span] = np.where(base.rises(rows.fitted)[0], found[..., span], np.nan)
    return found


def _with_interval(
    rows: Rows, quantity: Quantity, uncertainty: Uncertainty, options: IntervalOptions
) -> tuple[Array, Array]:
    """The estimates [row], and the ends that are wanted [end, row]."""
    model = rows.model
    own = RowQuantity.of(rows, quantity)
    estimate = own.shown(own.at(constants(rows.fitted)).value)
    if model.random and quantity.kind == "mean":
        ((_, lifted),) = row_blocks(extended(model, rows.table, for_means=True), rows.table, len(rows.table))
        estimate = own.shown(own.at(constants(lifted.fitted)).value)
    p = options.probabilities(vars(quantity).get("level") or options.level or model.spec.level)
    p = 1 - p if quantity.kind in FALLING else p  # It falls as its working scale rises.
    # A family's scale means nothing to another.
    if not (model.rivals and options.rivals) or quantity.kind == "scale":
        return estimate, own.shown(_quantiles(rows, quantity, uncertainty, p))
    every = [
        rows,
        *(
            next(row_blocks(extended(rival.model, rows.table), rows.table, len(rows.table)))[1]
            for rival in model.rivals
        ),
    ]
    quantiles = [partial(_quantiles, each, quantity, each.model.stored_uncertainty) for each in every]
    weights = np.array([1, *(rival.weight for rival in model.rivals)])
    return estimate, own.shown(averaged_quantiles(quantiles, weights, p))


def _greatest_mean(own: RowQuantity) -> Array:
    """That of a row which is sure to pass `at`, or the top of a layer."""
    at, given, start, exposure = (
        np.zeros(1) if logs is None else np.exp(logs)
        for logs in (own.log_at, own.log_given, own.log_start, own.log_exposure)
    )
    most = (
        np.maximum(at - start, 0)
        if own.quantity.kind == "layer"
        else np.maximum(at, given) - given * vars(own.quantity)["remaining"]
    )
    return np.asarray(most / np.where(exposure > 0, exposure, 1))


def _quantiles(rows: Rows, quantity: Quantity, uncertainty: Uncertainty, p: Array) -> Array:
    """[probability, row], on the quantity's working scale."""
    if isinstance(quantity, NewObservation):
        return predictive_quantiles(rows, quantity, p, uncertainty)
    own = RowQuantity.of(rows, quantity)
    if rows.model.family.has_steps and quantity.kind in QUANTILES:
        return quantile_ends(rows.model, own, uncertainty, p)
    return uncertainty.quantiles(own, p)


def extrapolation_notes(model: Model, table: Table, quantities: Sequence[Quantity]) -> list[Note]:
    notes = [note for plan in model.plans for note in plan.notes_beyond_range(table, model.dates)]
    notes += new_level_notes(model, table)
    if model.extent is None:
        return notes
    notes += model.extent.notes(table)
    if entry := model.extent.earliest_entry:
        is_early = np.zeros(len(table), dtype=bool)
        for quantity in quantities:
            if quantity.kind != "scale":
                log_given = log_point(vars(quantity).get("given"), table)
                is_early |= True if log_given is None else log_given[0] < np.log(entry)
        message = (
            f"No row was seen before about {entry:g}, so what is predicted from below that rests on the family alone. "
            "`given` starts a prediction from a later value."
        )
        notes += row_notes("before_entry", message, table.rows[is_early])
    return notes


def _null_notes(model: Model, table: Table, quantities: Sequence[Quantity], found: Array) -> list[Note]:
    notes = []
    if isinstance(base := model.family.base, Spline) and len(table):
        falls = np.concatenate(
            [~base.rises(rows.fitted)[0] & np.ones(rows.count, bool) for _, rows in row_blocks(model, table)]
        )
        message = "For these rows the spline falls somewhere, so it is no distribution, and their predictions are null."
        notes, table, found = (
            row_notes("not_monotone", message, table.rows[falls]),
            table.take(np.flatnonzero(~falls)),
            found[..., ~falls],
        )
    for quantity, own, lost in zip(quantities, found, ~np.isfinite(found), strict=True):
        is_heavy = np.zeros(len(table), dtype=bool)
        if quantity.kind in ("mean", "variance", "tail_mean"):
            message = f"The {quantity.kind} does not exist: the upper tail is too heavy. Use the median."
            if model.family.log_never:
                message = f"The {quantity.kind} does not exist, since a share never fails. Use `restricted_mean`."
            notes += row_notes("moment_does_not_exist", message, table.rows[is_heavy := np.isnan(own[0])])
        message = f"The {quantity.kind} is infinite, or beyond the range of floating point."
        if model.family.log_never and quantity.kind in QUANTILES:
            message = f"The {quantity.kind} does not exist: fewer than that ever fail."
        notes += row_notes("not_finite", message, table.rows[lost[0] & ~is_heavy])
        message = f"The interval of the {quantity.kind} has an end that the data do not bound."
        if model.spec.is_lasso:
            message = f"A lasso gives the {quantity.kind} no interval. A ridge does."
        if model.widening and any(model.widening.unsupported):
            message += " With neither end, it rests on a single row or cluster."
        notes += row_notes("no_interval", message, table.rows[lost[1:].any(axis=0) & ~lost[0]])
    return notes
