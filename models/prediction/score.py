"""How well a model predicts rows whose responses are known."""

from collections.abc import Collection

import numpy as np

from models.core.arrays import quietly
from models.core.records import Note, Number, Refusal, row_notes
from models.core.specification import Limits, Truncation
from models.core.table import Table
from models.distributions.quantiles import log_odds_at
from models.formula.syntax import label, parse
from models.inference.measures import Accuracy, accuracy
from models.inference.model import Model
from models.likelihood.formulas import Formulas, read_formulas
from models.likelihood.known import log_divisor
from models.likelihood.observations import Observations
from models.likelihood.problem import informative_rows, usable_rows
from models.likelihood.residuals import Residuals
from models.prediction.population import extended
from models.prediction.predict import predict
from models.prediction.quantities import NewObservation
from models.prediction.rows import block_size, row_blocks
from models.prediction.scoring import crps, log_scores, recorded

_ROUNDING = 1e-9


class Score(Accuracy):
    n: int
    n_dropped: int
    log_score: Number
    """The mean log density, or log probability of a censored row. Higher is better."""
    crps: Number
    """The mean continuous ranked probability score, in the response's unit. Lower is better."""
    coverage: Number
    """The share of responses inside the interval for a new observation."""
    level: float
    """The coverage that those intervals aim at."""
    notes: list[Note]


def scoring_formulas(model: Model, names: Collection[str]) -> Formulas:
    """What to read from new rows. They need their response and censoring, and may lack weights and limits."""
    spec, left = model.spec, parse(model.spec.formula)[0]
    assert left is not None
    changes: dict[str, object] = {
        "formula": f"{label(left, backticks=True)} ~ 1",
        "shape_formulas": {},
        "zero": spec.zero and "~ 1",
        "cure": spec.cure and "~ 1",
        "covariance": None,
        "penalty": None,
        "complete_in": model.inputs + [name for name in model.group_columns if name in names],
    }
    if spec.weights and spec.weights.column not in names:
        changes["weights"] = None
    limits = {side: name for side, name in spec.truncation or () if name in names}
    changes["truncation"] = Truncation(**limits) if limits else None
    return read_formulas(spec.model_copy(update=changes), list(names), Limits())


@quietly()
def score(model: Model, formulas: Formulas, table: Table) -> Score:
    table, n_dropped, notes = usable_rows(formulas, table)
    if not len(table):
        raise Refusal("too_few_rows", "No row has its response and every covariate, so there is nothing to score.")
    table, observations, more_notes = informative_rows(formulas, table)
    notes += more_notes
    observed, (logs, ranked, median, inside) = recorded(observations, model)[0], np.empty((4, len(table)))
    ends = np.log(predict(model, table, [NewObservation(kind="interval")]).values[0, 1:])
    # A value that is recorded in steps may be an end itself.
    ends += _ROUNDING * np.array([[-1], [1]]) + (log_divisor(model.divisor, table) if model.family.is_count else 0)
    model = extended(model, table)
    for span, rows in row_blocks(model, table, 1024 if model.random is None else block_size(model, []) // 8 + 1):
        own, y = observations.take(span), observed[None, span]
        at_y = Residuals(
            model.family, Observations(np.log(y), None, own.floor, own.ceiling), rows.fitted, np.random.default_rng(0)
        )
        logs[span], ranked[span] = log_scores(model.family, own, rows.fitted), crps(model.family, own, rows.fitted, y)
        # In probabilities, so that a truncated row is judged within its limits.
        lower, upper = log_odds_at(model.family, ends[:, span], rows.fitted)
        median[span] = at_y.median
        inside[span] = np.where(
            np.isnan(y + lower + upper), np.nan, (lower <= at_y.log_odds) & (at_y.log_odds <= upper)
        )
    share = observations.case_weights[0] / observations.case_weights.sum()
    message = "These rows are censored. The log score counts them; the CRPS and coverage would be biased, and are null."
    notes += row_notes("censored", message, table.rows[np.isnan(observed)])
    notes += row_notes(
        "not_finite", "These rows have an infinite score.", table.rows[np.isinf(logs) | np.isinf(ranked)]
    )
    return Score(
        **dict(accuracy(observed, median, observations.case_weights[0])),
        n=round(observations.total),
        n_dropped=n_dropped,
        log_score=share @ logs,
        crps=share @ ranked,
        coverage=share @ inside,
        level=model.spec.level,
        notes=notes,
    )
