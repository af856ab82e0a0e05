"""Fit many candidates to the same rows, and rank them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.special import softmax

from models.choosing.recommendation import recommend, with_rivals
from models.choosing.validation import cross_validate
from models.core.arrays import Array, quietly
from models.core.progress import Progress
from models.core.records import Failure, Note, Number, Record, Refusal, Request, not_applicable, quoted
from models.core.specification import Estimator, FitSpec, InformationCriterion, Limits, ModelOptions
from models.core.table import Table
from models.diagnostics.goodness_of_fit import own_distances
from models.distributions.catalogue import family_named
from models.estimators.fit import fit
from models.estimators.reporting import Fit
from models.formula.syntax import broken, label, parse
from models.inference.fitted import MOST_REPEATED_ROWS, Fitted
from models.inference.measures import fit_measures
from models.inference.results import Criteria
from models.likelihood.formulas import Formulas, read_formulas
from models.likelihood.problem import Problem, prepare, usable_rows

DEFAULT_FAMILIES = (
    *("exponential", "weibull", "gamma", "lognormal", "loglogistic", "gompertz", "generalized_gamma", "burr"),
    *("inverse_exponential", "inverse_weibull", "inverse_gamma", "inverse_gaussian", "inverse_lomax"),
    *("birnbaum_saunders", "lomax", "maxwell", "gamma_maxwell", "odd_loglogistic_maxwell"),
    *("exponentiated_weibull", "maxwell_weibull"),
)
_DEFAULT_FOLDS = 5

Criterion = InformationCriterion | Literal["log_score", "crps"]


class Candidate(Request):
    """What differs from the comparison's own fields."""

    family: str | None = None
    formula: str | None = None
    """A right side such as `~ x1 + x2`, or a whole formula with the same response."""
    shape_formulas: dict[str, str] | None = None
    estimator: Estimator | None = None


class ComparisonSpec(ModelOptions):
    family: str | None = None
    """For the candidates that name none."""
    families: Annotated[list[str], Field(min_length=1, max_length=200)] | None = None
    """By default twenty that cover light and heavy tails, both papers' among them."""
    candidates: Annotated[list[Candidate], Field(min_length=1, max_length=200)] | None = None
    criterion: Criterion | None = None
    """By default `aic`; or `log_score`, if there are `folds` or the estimators differ."""
    folds: Annotated[int, Field(ge=2, le=1000)] | None = None
    """For cross-validation. By default 5, where the criterion needs them."""

    @model_validator(mode="after")
    def _lists_one_way(self) -> Self:
        if self.families and self.candidates:
            raise ValueError("send families or candidates, not both")
        if not self.family and any(candidate.family is None for candidate in self.candidates or ()):
            raise ValueError("name a family, for the comparison or in every candidate")
        return self


class Ranked(Record):
    rank: int = 0
    fit_id: str
    family: str
    formula: str
    shape_formulas: dict[str, str] = Field(default_factory=dict)
    estimator: Estimator
    outcome: str
    n_parameters: int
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


class Failed(Record):
    family: str
    formula: str
    shape_formulas: dict[str, str] = Field(default_factory=dict)
    estimator: Estimator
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


def read_candidates(spec: ComparisonSpec, names: Sequence[str], limits: Limits) -> list[Formulas]:
    """Each as an ordinary fit, on the rows that are complete for all."""
    shared = {name: getattr(spec, name) for name in ModelOptions.model_fields}
    listed = spec.candidates or [
        Candidate(family=name)
        for name in dict.fromkeys(spec.families or ([spec.family] if spec.family else DEFAULT_FAMILIES))
    ]
    left, found = parse(spec.formula)[0], []
    for candidate in listed:
        family = family_named(candidate.family or spec.family or "")
        shapes = {name: text for name, text in spec.shape_formulas.items() if name in family.parameters}
        own = {"family": family.name, "shape_formulas": shapes} | {
            name: value for name, value in candidate if value is not None
        }
        if candidate.formula is not None and left is not None:
            own_left, right = parse(candidate.formula if "~" in candidate.formula else f"~{candidate.formula}")
            if own_left not in (None, left):
                raise broken(
                    f"Every candidate must have the response {quoted(label(left))}, or their "
                    "likelihoods cannot be compared."
                )
            own["formula"] = f"{label(left, backticks=True)} ~ {label(right, backticks=True)}"
        found.append(read_formulas(FitSpec(**shared | own), names, limits))
    if unused := set(spec.shape_formulas) - {name for each in found for name in each.family.parameters}:
        raise Refusal("unknown_parameter", f"No candidate has the shape {quoted(min(unused))}.")
    required = list(dict.fromkeys(name for each in found for name in each.required))
    return [
        each
        if set(each.required) == set(required)
        else replace(each, spec=each.spec.model_copy(update={"complete_in": required}))
        for each in found
    ]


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
        about = {name: getattr(formulas.spec, name) for name in ("family", "formula", "shape_formulas", "estimator")}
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
    fitted = Fitted(problem, own.model)
    figures: dict[str, Any] = {
        name: value
        for name, value in fit_measures(fitted.problem, fitted.coefficients).items()
        if name in Ranked.model_fields
    }
    figures |= {
        name: getattr(own.result, name)
        for name in ("outcome", "n_parameters", "loglik", "criteria", "plug_in_criteria")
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
