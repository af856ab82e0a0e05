"""A fit's residuals, row by row, and the measures and tests that sum them up."""

from typing import Any, get_args

import numpy as np

from models.core.arrays import Array, quietly
from models.core.records import Note, Number, Record, row_notes
from models.inference.fitted import MOST_REPEATED_ROWS, Fitted
from models.inference.measures import Accuracy, accuracy, residual_columns
from models.inference.serial import SerialTest, Test, cox_stuart, ljung_box
from models.likelihood.residuals import ResidualKind


class ResidualSummary(Accuracy):
    deviance: Number
    """D, the sum of squared unit deviances. Null under censoring."""
    df: int | float
    """The rows less the scale's coefficients."""
    deviance_per_df: Number
    glm_deviance: Number
    """For `gamma` and `inverse_gaussian`: the unscaled deviance of a GLM."""
    cox_stuart: Test
    """For a trend in the unit deviances, or under censoring in the quantile residuals."""
    ljung_box: SerialTest


class ResidualReport(Record):
    summary: ResidualSummary
    notes: list[Note]


@quietly()
def residual_report(fitted: Fitted) -> tuple[ResidualReport, dict[str, Any]]:
    problem, observations = fitted.problem, fitted.likelihood.observations
    columns = residual_columns(fitted.problem, fitted.coefficients, ("observed", "median", *get_args(ResidualKind)))
    case_weights, exact = observations.case_weights[0], ~np.isnan(observations.recorded(problem.family)[0])
    observed, median = columns["observed"], columns["median"]
    deviance, df = case_weights @ columns["unit_deviance"] ** 2, problem.residual_df
    order = problem.time_order
    if problem.has_frequencies and problem.n <= MOST_REPEATED_ROWS:
        order = np.repeat(order, case_weights[order].astype(int))
    summary = ResidualSummary(
        **dict(accuracy(observed, median, case_weights)),
        deviance=deviance,
        df=df,
        deviance_per_df=deviance / df,
        glm_deviance=_glm_deviance(fitted, observed) if exact.all() else None,
        cox_stuart=cox_stuart(columns["unit_deviance" if np.isfinite(deviance) else "quantile"][order]),
        ljung_box=ljung_box(columns["quantile"][order]),
    )
    message = (
        "These rows are censored. They have no unit deviance and their quantile residual is a seeded draw. "
        "A right-censored row shows its limit as `observed`, and is left out of the MSE and its kin."
    )
    notes = row_notes("censored", message, problem.table.rows[~exact])
    if problem.family.holds_zeros:
        message = "The quantile residual of a count, or of a zero, is a seeded draw within its step of the cdf."
        notes.append(Note(code="randomised", message=message))
    columns["relative_error"] = np.abs(columns["response"]) / observed
    columns["observed"] = np.where(
        np.isnan(observed), np.exp(observations.lower[0]) + 0.5 * problem.family.is_count, observed
    )
    table = {"row": problem.table.rows, **columns, "censored": ~exact}
    return ResidualReport(summary=summary, notes=notes), table


def _glm_deviance(fitted: Fitted, y: Array) -> float | None:
    mean = np.exp(fitted.problem.family.scale_of(fitted.likelihood.predictors(fitted.coefficients[None]))[0])
    case_weights, spec = fitted.likelihood.observations.case_weights[0], fitted.model.spec
    case_weights = fitted.problem.table.numbers(spec.precision_column) if spec.precision_column else case_weights
    match None if spec.zero else spec.family:
        case "gamma":
            return float(2 * case_weights @ (y / mean - 1 - np.log(y / mean)))
        case "inverse_gaussian":
            return float(case_weights @ ((y / mean - 1) ** 2 / y))
    return None
