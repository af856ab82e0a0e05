"""Predict each new row from the fit of its group."""

from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from models.batches.groups import Groups, places_by_code
from models.core.arrays import Integers
from models.core.records import LISTED_ROWS, Note, Refusal, quoted, row_notes
from models.core.specification import Limits
from models.core.table import Table
from models.formula.syntax import columns_in
from models.inference.fitted import Fitted
from models.inference.model import Model
from models.inference.neighbourhood import Neighbourhood
from models.likelihood.formulas import Formulas
from models.likelihood.problem import prepare
from models.prediction.predict import Predicted, predict
from models.prediction.quantities import IntervalOptions, Quantity


def predict_by_group(
    formulas: Formulas,
    groups: Groups,
    model_of: Callable[[int], Model | None],
    new: Table,
    quantities: Sequence[Quantity],
    options: IntervalOptions,
) -> Predicted:
    """`model_of` gives None for a group that failed. Rows that a group refuses are null, unless all are."""

    def neighbourhood(group: int, model: Model) -> Neighbourhood:
        problem = prepare(formulas, groups.rows_of(np.array([group])), Limits(), model.plans)
        return Fitted.of(problem, model).neighbourhood

    values, routes = np.full((len(quantities), 3, len(new)), np.nan), groups.find(new)
    notes, refusals, has_answer = list[tuple[int, Note]](), [], False
    for places in places_by_code(routes):
        group, rows = int(routes[places[0]]), new.take(places)
        if group < 0:
            own = row_notes("unknown_group", "These rows are in no group of the batch, so they are null.", rows.rows)
        elif (model := model_of(group)) is None:
            own = row_notes("group_failed", "The fit of these rows' group failed, so they are null.", rows.rows)
        else:
            near, own, parts = cache(partial(neighbourhood, group, model)), [], [places]
            for some in parts:
                try:
                    found = predict(model, new.take(some), quantities, options, near)
                    values[..., some], has_answer = found.values, True
                    own += found.notes
                except Refusal as refusal:
                    if refusal.code == "unseen_level" and len(alike := _by_levels(model, new, some)) > 1:
                        parts += alike
                    else:
                        refusals.append(refusal)
                        own += row_notes(refusal.code, f"{refusal.detail} Such rows are null.", new.rows[some])
        notes += [(group, note) for note in own]
    if refusals and not has_answer:
        raise refusals[0]
    codes = dict.fromkeys(note.code for _, note in notes)
    return Predicted(values, [_merged(groups, [own for own in notes if own[1].code == code]) for code in codes])


def _by_levels(model: Model, table: Table, places: Integers) -> list[Integers]:
    names = [
        name for plan in model.plans for own in plan.variables if own.levels for name in columns_in(own.expression)
    ]
    return [places[alike] for alike in places_by_code(table.take(places).distinct(names)[1])]


def _merged(groups: Groups, alike: list[tuple[int, Note]]) -> Note:
    """One note for each code. Where the groups' words differ, the first speaks for the rest."""
    (group, first), notes = alike[0], [note for _, note in alike]
    message = first.message
    if others := len({own for own, note in alike if note.message != message} - {group}):
        message = f"In the group {quoted(groups.name(group))}: {message} Other groups with a like note: {others:,}."
    if first.rows is None:
        return Note(code=first.code, message=message)
    rows = sorted({row for note in notes for row in note.rows or ()})[:LISTED_ROWS]
    return Note(code=first.code, message=message, rows=rows, count=sum(note.count or 0 for note in notes))
