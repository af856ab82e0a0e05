"""Which of a ranking's fits to use, and which others its intervals must allow for.

`weights` are by fit id, best first.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from models.core.arrays import spaced_rows
from models.core.records import Note, listing, quoted
from models.core.table import Table
from models.estimators.reporting import Fit
from models.inference.model import Model, Rival
from models.prediction.population import extended
from models.prediction.quantities import Summary
from models.prediction.rows import RowQuantity, row_blocks

_TIE = float(np.exp(-1))
"""The ratio of weights at a difference of 2 in an information criterion."""
_LEAST_WEIGHT, _MOST_RIVALS = 0.01, 8
"""A lighter model cannot move a tail of 2.5% far, and each rival costs every prediction as much as the fit itself."""
_MOST_NUMBERS = 2_000_000
"""In the rivals' covariances, so that a wide model's export can still be imported."""
_ROWS_TRIED = 50


def recommend(weights: Mapping[str, float], fits: Mapping[str, Fit], table: Table) -> tuple[str, list[str], list[Note]]:
    """The recommended fit, the others that tie with the best, and notes on both. `table` has the rows in use."""
    best = next(iter(weights))
    tied = [fit_id for fit_id, weight in weights.items() if fit_id == best or weight > _TIE * weights[best]]
    chosen = next((fit_id for fit_id in tied if len(tied) == 1 or _has_a_mean(fits[fit_id], table)), best)
    names, notes = {fit_id: fits[fit_id].model.family.name for fit_id in tied}, []
    if len(tied) > 1:
        message = (
            f"The data hardly tell the best {len(tied)} models apart: {listing(names.values())}. They can differ "
            "widely in their tails, and the recommended one's predictions have intervals that allow for that."
        )
        notes.append(Note(code="tie", message=message))
    if chosen != best:
        message = (
            f"{quoted(names[best])} ranks first but has no finite mean, so {quoted(names[chosen])} is recommended."
        )
        notes.append(Note(code="best_has_no_mean", message=message))
    return chosen, [fit_id for fit_id in tied if fit_id != chosen], notes


def _has_a_mean(fit: Fit, table: Table) -> bool:
    """For rows from all over the table. A mean that runs away with a shape is none."""
    model = extended(fit.model, table := table.take(spaced_rows(len(table), _ROWS_TRIED)))
    rows = next(row_blocks(model, table))[1]
    means = RowQuantity.of(rows, Summary(kind="mean")).near(model.estimate)
    return bool(np.isfinite(means.values).all() and np.isfinite(model.wald.errors_of(means)).any())


def with_rivals(chosen: str, weights: Mapping[str, float], fits: Mapping[str, Fit]) -> Fit:
    """A model that needs a column which the chosen one does not could not predict beside it, and is left out."""
    own = fits[chosen]
    rivals = [
        Rival(weight=weight / weights[chosen], model=fits[fit_id].model)
        for fit_id, weight in weights.items()
        if fit_id != chosen
        and min(weight, weights[chosen]) > _LEAST_WEIGHT
        and set(fits[fit_id].model.inputs) <= set(own.model.inputs)
        and set(fits[fit_id].model.group_columns) == set(own.model.group_columns)
        and not (own.model.spec.is_lasso or fits[fit_id].model.spec.is_lasso)
    ]
    return replace(
        own,
        model=own.model.model_copy(
            update={"rivals": rivals[: min(_MOST_RIVALS, _MOST_NUMBERS // _numbers(own.model))]}
        ),
    )


def _numbers(model: Model) -> int:
    levels = sum(block.count * len(block.names) for block in model.random.blocks) if model.random else 0
    return len(model.coefficients) * (len(model.coefficients) + levels)
