"""Refit with some rows dropped or replaced, as in the inverted exponential paper's Cases 1 to 5."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from models.core.arrays import Mask
from models.core.progress import Progress
from models.core.records import Failure, Number, Record, Refusal, Request, listing, not_applicable
from models.core.specification import FitSpec, IntervalCensoring, Limits, MarkedCensoring
from models.core.table import Table
from models.diagnostics.analysis import Analysis, Answer, Findings
from models.estimators.fit import fit
from models.inference.fitted import Fitted
from models.inference.measures import fit_measures
from models.inference.results import Coefficient
from models.likelihood.problem import Problem, prepare

RowNumbers = Annotated[list[Annotated[int, Field(ge=1, le=10**12)]], Field(max_length=100_000)]


class Drop(Request):
    drop: RowNumbers


class Replace(Request):
    replace: RowNumbers
    """The rows whose responses are replaced."""
    with_mean_of: Annotated[RowNumbers, Field(min_length=1)]


class ChangedCoefficient(Coefficient):
    relative_change: Number
    """(new - old) / |old|."""


class ScenarioResult(Record):
    scenario: Drop | Replace
    error: Failure | None = None
    """Why this scenario could not be fitted. The others are still answered."""
    outcome: str | None = None
    n: int | None = None
    coefficients: list[ChangedCoefficient] | None = None
    measures: dict[str, Number] | None = None
    relative_changes: dict[str, Number] | None = None
    """Of the measures."""


class SensitivityResult(Findings):
    kind: Literal["sensitivity"] = "sensitivity"
    measures: dict[str, Number]
    """Of the fit itself."""
    scenarios: list[ScenarioResult]


class Sensitivity(Analysis):
    kind: Literal["sensitivity"]
    scenarios: Annotated[list[Drop | Replace], Field(min_length=1, max_length=100)]

    def check(self, spec: FitSpec) -> None:
        if isinstance(spec.censoring, IntervalCensoring | MarkedCensoring) and any(
            isinstance(each, Replace) for each in self.scenarios
        ):
            raise not_applicable("An interval or a limit has no one value to replace. Use `drop` scenarios.")

    def run(self, fitted: Fitted, progress: Progress) -> Answer:
        for scenario in self.scenarios:
            for _, rows in scenario:
                if absent := np.setdiff1d(rows, fitted.problem.table.rows).tolist():
                    raise Refusal("unknown_row", f"The fit did not use row {listing(absent)}. Rows count from 1.")
        base, results = fit_measures(fitted.problem, fitted.coefficients), []
        for done, scenario in enumerate(self.scenarios, 1):
            try:
                results.append(_refit(fitted, scenario, base))
            except Refusal as refusal:
                results.append(ScenarioResult(scenario=scenario, error=Failure.of(refusal)))
            progress(done / len(self.scenarios))
        return Answer(SensitivityResult(measures=base, scenarios=results, notes=[]))


def _changed(problem: Problem, scenario: Drop | Replace) -> Table:
    table, response = problem.table, problem.formulas.response

    def among(rows: list[int]) -> Mask:
        return np.isin(table.rows, rows)

    if isinstance(scenario, Drop):
        return table.take(np.flatnonzero(~among(scenario.drop)))
    values = table.numbers(response)
    mean = np.average(values, weights=among(scenario.with_mean_of) * problem.likelihood.observations.case_weights[0])
    return table.with_column(
        response, np.where(among(scenario.replace), np.round(mean) if problem.family.is_count else mean, values)
    )


def _refit(fitted: Fitted, scenario: Drop | Replace, base: dict[str, Number]) -> ScenarioResult:
    # The same knots and levels, so that each coefficient keeps its meaning.
    problem = prepare(fitted.problem.formulas, _changed(fitted.problem, scenario), Limits(), fitted.model.plans)
    new = fit(problem)
    own = Fitted.of(problem, new.model)
    measures = fit_measures(own.problem, own.coefficients)
    return ScenarioResult(
        scenario=scenario,
        outcome=new.result.outcome,
        n=new.result.n,
        coefficients=[
            ChangedCoefficient(**dict(coefficient), relative_change=_relative(coefficient.estimate, old))
            for coefficient, old in zip(new.result.coefficients, fitted.model.coefficients, strict=True)
        ],
        measures=measures,
        relative_changes={name: _relative(value, base[name]) for name, value in measures.items()},
    )


def _relative(new: Number, old: Number) -> Number:
    return (new - old) / abs(old) if new is not None and old else None
