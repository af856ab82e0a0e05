"""From an estimate to the model that is stored and the result that is shown."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from models.core.arrays import Array
from models.core.records import Note, Refusal, listing
from models.estimators.estimate import Estimate
from models.inference.calibration import coefficient_student, coefficient_uncertainty, residual_student
from models.inference.estimands import Coefficients
from models.inference.model import Model
from models.inference.results import Coefficient, Criteria, Estimated, FitResult, TermTest, coefficient_table
from models.inference.serial import serial_correlation_notes
from models.inference.uncertainty import Student, Uncertainty, tails
from models.likelihood.problem import Problem
from models.optimise.maximum import is_runaway


@dataclass(frozen=True)
class Fit:
    model: Model
    result: FitResult
    columns: list[str]
    """Those that it used."""
    row_weights: dict[str, NDArray[Any]] | None
    """For an estimator that weights its rows."""


def reported(problem: Problem, estimate: Estimate) -> Fit:
    model = _model(problem, estimate)
    weights = None if estimate.row_weights is None else {"row": problem.table.rows, "weight": estimate.row_weights}
    return Fit(model, _result(problem, estimate, model), problem.formulas.columns, weights)


def _model(problem: Problem, estimate: Estimate) -> Model:
    transform, width = problem.transform, len(estimate.coefficients)
    root = transform @ (estimate.covariance_factor if estimate.interval_factor is None else estimate.interval_factor)
    if not np.isfinite(root).all():
        raise Refusal(
            "singular_information", "The covariance cannot be computed. Try fewer terms, or a simpler family."
        )
    asymptotic = problem.spec.estimator.is_consistent and not problem.spec.estimator.has_posterior
    return Model(
        spec=problem.spec,
        plans=problem.plans,
        coefficients=(transform @ estimate.coefficients).tolist(),
        root=root.tolist(),
        runaway=[[]] * width if estimate.runaway is None else (transform @ estimate.runaway).tolist(),
        bias=[0] * width if estimate.bias is None else (transform @ estimate.bias).tolist(),
        student=coefficient_student(problem) if asymptotic else Student(),
        residual_student=residual_student(problem),
        draws=[] if estimate.draws is None else (estimate.draws @ transform.T).tolist(),
    )


def _result(problem: Problem, estimate: Estimate, model: Model) -> FitResult:
    likelihood = problem.likelihood
    value = likelihood.values(estimate.coefficients[None])[0] if estimate.value is None else estimate.value
    loglik = float(value + likelihood.jacobian[0])
    criteria, is_ml = (Criteria.of(loglik, likelihood.width, problem.n), problem.spec.estimator.maximises_likelihood)
    runs_away = is_runaway(model.covariance_factor, model.runaway_factor)
    root = problem.transform @ estimate.covariance_factor
    se = np.where(runs_away, np.nan, np.sqrt(np.vecdot(root, root)))
    coefficients = _coefficients(
        model, se, estimate.uncertainty or coefficient_uncertainty(problem, model.uncertainty, model.estimate)
    )
    notes = problem.notes + estimate.notes + serial_correlation_notes(problem, estimate.coefficients)
    if model.at_boundary:
        notes.append(_boundary_note([c for c, runs in zip(coefficients, runs_away, strict=True) if runs]))
    return FitResult(
        **dict(estimate.extras),
        outcome="boundary" if model.at_boundary else "converged",
        n=problem.n,
        n_dropped=problem.n_dropped,
        n_parameters=likelihood.width,
        loglik=loglik,
        iterations=estimate.iterations,
        criteria=criteria if is_ml else None,
        plug_in_criteria=None if is_ml else criteria,
        coefficients=coefficients,
        shapes=_shapes(model, coefficients),
        term_tests=term_tests(model, least_columns=2),
        covariance=np.where(runs_away[:, None] | runs_away, np.nan, root @ root.T).tolist(),
        notes=notes,
    )


def _coefficients(model: Model, se: Array, uncertainty: Uncertainty) -> list[Coefficient]:
    ends = uncertainty.quantiles(Coefficients(), tails(model.spec.level))
    return coefficient_table(model.labels, model.estimate, se, uncertainty.p_values(Coefficients()), *ends)


def _shapes(model: Model, coefficients: list[Coefficient]) -> dict[str, Estimated]:
    shapes = {}
    for shape, plan, span in zip(
        model.family.shapes, model.family.shapes_of(model.plans), model.family.shapes_of(model.spans), strict=True
    ):
        if plan.is_constant:
            own = coefficients[span.start]
            linked = np.array([own.estimate, own.lower, own.upper])
            estimate, lower, upper = shape.link.invert(linked).tolist()
            se = shape.link.inverse_slope(linked)[0] * own.se
            if model.draws:
                se = shape.link.invert(model.posterior[:, span.start]).std()
            shapes[shape.name] = Estimated(estimate=estimate, se=se, lower=lower, upper=upper)
    return shapes


def term_tests(model: Model, least_columns: int = 1) -> list[TermTest]:
    tests = []
    runs_away = is_runaway(model.covariance_factor, model.runaway_factor)
    for parameter, plan, span in zip(model.family.parameters, model.plans, model.spans, strict=True):
        for term, columns in plan.spans.items():
            at = slice(span.start + columns.start, span.start + columns.stop)
            if (df := at.stop - at.start) >= least_columns:
                wald = np.nan if runs_away[at].any() else _wald(model.estimate[at], model.covariance_factor[at])
                p_value = np.nan if model.draws else model.student.joint_p_value(wald, df)
                tests.append(TermTest(parameter=parameter, term=term, df=df, statistic=wald, p_value=p_value))
    return tests


def _wald(estimate: Array, root: Array) -> float:
    """NaN if the covariance is singular, as it is with fewer clusters than columns."""
    se = np.sqrt(np.vecdot(root, root))
    try:
        factor = np.linalg.cholesky((root @ root.T) / np.outer(se, se))
    except np.linalg.LinAlgError:
        return np.nan
    return float(np.sum(np.linalg.solve(factor, estimate / se) ** 2)) if factor.diagonal().min() > 1e-6 else np.nan


def _boundary_note(runs_away: list[Coefficient]) -> Note:
    names = listing((f"{c.parameter}: {c.term}" for c in runs_away), most=len(runs_away))
    advice = (
        "A simpler family probably fits as well."
        if any(c.parameter != "scale" for c in runs_away)
        else "A level or a range of a covariate may have no events."
    )
    return Note(
        code="boundary",
        message=f"The likelihood is highest at a limit, where these coefficients run away: {names}. Their "
        f"estimates are the last iterate, and they have no standard error or interval. {advice}",
    )
