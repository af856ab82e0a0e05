"""Fit many candidates to the same rows, and rank them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import Field
from scipy.special import softmax

from models.choosing.candidates import ComparisonSpec, Criterion
from models.choosing.recommendation import recommend, with_rivals
from models.choosing.validation import cross_validate
from models.core.arrays import Array, quietly
from models.core.methods import Estimator
from models.core.progress import Progress
from models.core.records import Failure, Note, Number, Record, Refusal, not_applicable
from models.core.specification import Knots, Limits, Shrinkage
from models.core.table import Table
from models.diagnostics.goodness_of_fit import own_distances
from models.estimators.fit import fit
from models.estimators.reporting import Fit
from models.inference.fitted import MOST_REPEATED_ROWS, Fitted
from models.inference.measures import fit_measures
from models.inference.results import Criteria
from models.likelihood.formulas import Formulas
from models.likelihood.problem import Problem, prepare, usable_rows

_DEFAULT_FOLDS = 5


class About(Record):
    """What tells a candidate from the others."""

    family: str
    formula: str
    shape_formulas: dict[str, str] = Field(default_factory=dict)
    zero: str | None = None
    form: str | None = None
    knots: Knots | None = None
    cure: str | None = None
    threshold: bool = False
    penalty: Shrinkage | None = None
    estimator: Estimator


class Ranked(About):
    rank: int = 0
    fit_id: str
    outcome: str
    n_parameters: int
    edf: Number = None
    loglik: Number
    criteria: Criteria | None
    plug_in_criteria: Criteria | None
    delta: Number = None
    """How far behind the best it is on the criterion."""
    weight: Number = None
    """Akaike's weight. Under cross-validation, the same formula on the total log score."""
    log_score: Number = None
    crps: Number = None
    ks: Number
    w_star: Number
    a_star: Number
    deviance: Number
    deviance_per_df: Number
    mse: Number
    theil: Number


class Failed(About):
    error: Failure


class ComparisonResult(Record):
    criterion: Criterion
    folds: int | None
    n: int
    ranking: list[Ranked]
    recommended: str
    """The id of the best fit. One with no mean yields to one that ties with it and has a mean."""
    ties: list[str] = Field(default_factory=list)
    """The ids of the other fits that are within 2 of the best, which the data hardly tell from it."""
    failed: list[Failed]
    notes: list[Note]


def ranking_rule(spec: ComparisonSpec, candidates: Sequence[Formulas]) -> tuple[Criterion, int | None]:
    mixed = len({each.spec.estimator.method for each in candidates}) > 1
    criterion = spec.criterion or ("log_score" if spec.folds or mixed or spec.is_pseudo_likelihood else "aic")
    if criterion in ("log_score", "crps"):
        if criterion == "crps" and spec.censoring and spec.censoring.type != "rounded":
            raise not_applicable("A censored row has no CRPS. Rank by `log_score`.")
        return criterion, spec.folds or _DEFAULT_FOLDS
    if mixed:
        raise not_applicable(
            f"{criterion} cannot rank different estimators. Leave `criterion` out, to rank by the "
            "cross-validated log score."
        )
    return criterion, spec.folds


Tried = tuple[Ranked, Fit] | Failed


@quietly()
def try_candidates(
    candidates: Mapping[str, Formulas], folds: int | None, table: Table, limits: Limits, progress: Progress
) -> list[Tried]:
    """`candidates` are keyed by the ids that their fits will have."""
    tried, problem = list[Tried](), None
    for fit_id, formulas in candidates.items():
        about = {name: getattr(formulas.spec, name) for name in About.model_fields} | {"family": formulas.family.name}
        try:
            problem = prepare(formulas, table, limits, like=problem)
            own = fit(problem)
            tried.append((Ranked(fit_id=fit_id, **about, **_figures(problem, own, folds)), own))
        except Refusal as refusal:
            tried.append(Failed(**about, error=Failure.of(refusal)))
        progress(len(tried) / len(candidates))
    return tried


@quietly()
def compare(
    spec: ComparisonSpec, candidates: Mapping[str, Formulas], table: Table, tried: Sequence[Tried]
) -> tuple[ComparisonResult, dict[str, Fit]]:
    criterion, folds = ranking_rule(spec, list(candidates.values()))
    failed, done = (
        [each for each in tried if isinstance(each, Failed)],
        [each for each in tried if isinstance(each, tuple)],
    )
    if not done:
        raise Refusal(failed[0].error.code, f"No candidate could be fitted. {failed[0].error.detail}")
    lines, fits = [line for line, _ in done], {line.fit_id: own for line, own in done}
    first = next(iter(fits.values())).result
    notes = [note for note in first.notes if note.code in ("rows_dropped", "zero_weight", "censored_cells")]
    if spec.is_pseudo_likelihood and criterion not in ("log_score", "crps"):
        notes.append(
            Note(
                code="pseudo_likelihood",
                message="Information criteria take the rows as independent and equal. Rank by `log_score` instead.",
            )
        )
    if (
        first.n > MOST_REPEATED_ROWS
        and spec.weights
        and np.isnan(np.array([line.ks for line in lines], dtype=float)).any()
    ):
        message = f"KS, W* and A* take censored rows whose frequencies add up to at most {MOST_REPEATED_ROWS:,}."
        notes.append(Note(code="no_distances", message=message))
    if any(own.spec.rounding and not spec.rounding for own in candidates.values()):
        message = "The families that are not for counts were fitted as rounded to 1, so that all give probabilities."
        notes.append(Note(code="rounded", message=message))
    ranking = _ranked(lines, criterion, first.n)
    weights = {line.fit_id: float(np.nan_to_num(line.weight or 0)) for line in ranking}
    recommended, ties, more_notes = recommend(weights, fits, usable_rows(candidates[lines[0].fit_id], table)[0])
    fits[recommended] = with_rivals(recommended, weights, fits)
    return ComparisonResult(
        criterion=criterion,
        folds=folds,
        n=first.n,
        ranking=ranking,
        recommended=recommended,
        ties=ties,
        failed=failed,
        notes=notes + more_notes,
    ), fits


def _figures(problem: Problem, own: Fit, folds: int | None) -> dict[str, Any]:
    fitted = Fitted.of(problem, own.model)
    figures: dict[str, Any] = {
        name: value
        for name, value in fit_measures(fitted.problem, fitted.coefficients).items()
        if name in Ranked.model_fields
    }
    figures |= {
        name: getattr(own.result, name)
        for name in ("outcome", "n_parameters", "edf", "loglik", "criteria", "plug_in_criteria")
    }
    figures |= dict(zip(("ks", "w_star", "a_star"), own_distances(fitted), strict=True))
    return figures | (dict(zip(("log_score", "crps"), cross_validate(fitted, folds), strict=True)) if folds else {})


def _ranked(lines: list[Ranked], criterion: Criterion, n: int) -> list[Ranked]:
    def values(name: str) -> Array:
        owners = [line if name in ("log_score", "crps") else line.criteria or line.plug_in_criteria for line in lines]
        found = np.array([getattr(owner, name) for owner in owners], dtype=float) * (-1 if name == "log_score" else 1)
        return np.asarray(np.nan_to_num(found, nan=np.inf, posinf=np.inf))

    costs = values(criterion)
    weights = softmax(-n * values("log_score") if criterion in ("log_score", "crps") else -costs / 2)
    return [
        lines[index].model_copy(
            update={"rank": rank, "delta": float(costs[index] - costs.min()), "weight": float(weights[index])}
        )
        for rank, index in enumerate(np.argsort(costs, kind="stable"), 1)
    ]
