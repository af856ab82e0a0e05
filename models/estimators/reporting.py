"""From an estimate to the model that is stored and the result that is shown."""

from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from models.core.arrays import Array
from models.core.records import Note, Number, Refusal, listing
from models.distributions.family import Family
from models.estimators.estimate import Estimate
from models.estimators.lifetimes import lifetime_notes
from models.estimators.precision import require_precise
from models.inference.estimands import LinearForms
from models.inference.extent import Extent
from models.inference.model import Model
from models.inference.results import (
    MOST_IN_COVARIANCE,
    Coefficient,
    Criteria,
    Estimated,
    FitResult,
    TermTest,
    coefficient_table,
)
from models.inference.serial import serial_correlation_notes
from models.inference.uncertainty import Uncertainty, Wald, agreeing, tails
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
    large_covariance: Array | None = None
    """One that is left out of the result."""


def reported(problem: Problem, estimate: Estimate) -> Fit:
    problem = estimate.problem or problem
    require_precise(problem, estimate.coefficients)
    model = _model(problem, estimate)
    weights = None if estimate.row_weights is None else {"row": problem.table.rows, "weight": estimate.row_weights}
    factor, runs_away = (
        problem.transform @ estimate.covariance_factor,
        is_runaway(model.covariance_factor, model.runaway_factor),
    )
    covariance = np.where(runs_away[:, None] | runs_away | problem.spec.is_lasso, np.nan, factor @ factor.T)
    is_large = len(covariance) > MOST_IN_COVARIANCE
    result = _result(problem, estimate, model, None if is_large else covariance.tolist())
    return Fit(model, result, problem.formulas.columns, weights, covariance if is_large else None)


def _model(problem: Problem, estimate: Estimate) -> Model:
    transform, intervals = problem.transform, estimate.intervals
    if not (np.isfinite(estimate.covariance_factor).all() and np.isfinite(intervals.covariance_factor).all()):
        raise Refusal(
            "singular_information", "The covariance cannot be computed. Try fewer terms, or a simpler family."
        )
    return Model(
        spec=problem.spec,
        plans=problem.plans,
        coefficients=np.where(estimate.is_dropped, 0, transform @ estimate.coefficients).tolist(),
        root=intervals.covariance_factor.tolist(),
        runaway=[[]] * len(transform) if estimate.runaway is None else (transform @ estimate.runaway).tolist(),
        profiled=intervals.profiled,
        widening=intervals.widening,
        residual_student=intervals.residual_student,
        held_shape=intervals.held_shape,
        student=intervals.student,
        edf=problem.edf,
        strength=estimate.extras.penalty.strength if estimate.extras.penalty else None,
        random=estimate.random,
        knots=list(problem.family.knots),
        dates=[name for name in problem.table.dates if name in problem.table.columns],
        precisions=[] if estimate.precisions is None else estimate.precisions.tolist(),
        extent=Extent.of(problem),
        draws=[] if estimate.draws is None else (estimate.draws @ transform.T).tolist(),
    )


def _result(problem: Problem, estimate: Estimate, model: Model, covariance: list[list[Number]] | None) -> FitResult:
    likelihood = problem.likelihood
    loglik = (
        problem.loglik(estimate.coefficients)
        if estimate.value is None
        else float(estimate.value + likelihood.jacobian[0])
    )
    criteria, is_ml = (
        Criteria.of(loglik, problem.n_parameters, problem.n),
        problem.spec.estimator.maximises_likelihood,
    )
    wald = Wald(model.estimate, problem.transform @ estimate.covariance_factor, model.runaway_factor)
    every, uncertainty = LinearForms(np.eye(likelihood.width)), estimate.intervals.coefficients
    runs_away = is_runaway(model.covariance_factor, model.runaway_factor)
    se = np.where(runs_away | model.spec.is_lasso, np.nan, np.linalg.norm(wald.covariance_factor, axis=1))
    ends = uncertainty.quantiles(every, tails(model.spec.level))
    p_values = uncertainty.p_values(every)
    if model.profiled:
        p_values = agreeing(p_values, ends, model.spec.level)
    coefficients = coefficient_table(model.labels, model.estimate, se, p_values, *ends)
    notes = problem.notes + estimate.notes + estimate.intervals.notes
    notes += lifetime_notes(problem, estimate.coefficients)
    notes += serial_correlation_notes(problem, estimate.coefficients)
    if model.at_boundary:
        is_open = runs_away & ~np.isfinite(ends).all(axis=0)
        notes.append(
            _boundary_note(list(compress(coefficients, is_open if is_open.any() else runs_away)), problem.family)
        )
    return FitResult(
        **dict(estimate.extras),
        outcome="boundary" if any(note.code == "boundary" for note in notes) else "converged",
        n=problem.n,
        n_dropped=problem.n_dropped,
        n_parameters=likelihood.width + (len(model.random.entries) if model.random else 0),
        edf=problem.n_parameters,
        loglik=loglik,
        iterations=estimate.iterations,
        criteria=criteria if is_ml else None,
        plug_in_criteria=None if is_ml else criteria,
        interval_method=estimate.intervals.method,
        links=model.family.link_names,
        coefficients=coefficients,
        shapes=_shapes(model, coefficients),
        knots=np.exp(model.knots).tolist() or None,
        term_tests=_term_tests(model, wald, uncertainty, estimate),
        covariance=covariance,
        notes=notes,
    )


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
            if model.spec.estimator.has_posterior:
                se = shape.link.invert(model.posterior[:, span.start]).std()
            shapes[shape.name] = Estimated(estimate=estimate, se=se, lower=lower, upper=upper)
    return shapes


def _term_tests(model: Model, wald: Wald, uncertainty: Uncertainty, estimate: Estimate) -> list[TermTest]:
    tests, identity = [], np.eye(len(model.coefficients))
    for parameter, plan, span in zip(model.family.parameters, model.plans, model.spans, strict=True):
        for term, columns in plan.spans.items():
            if names := [curve.name for curve in plan.curves if curve.term == term]:
                curves = [own for own in estimate.extras.smooths if own.parameter == parameter and own.term in names]
                statistic, df = sum(own.statistic or 0 for own in curves), sum(own.df for own in curves)
                p_value = model.student.joint_p_value(statistic, df)
            elif (df := len(forms := LinearForms(identity[span][columns]))) > 1 and not model.spec.penalty:
                statistic, p_value = wald.statistic(forms), uncertainty.joint_p_value(forms)
            else:
                continue
            tests.append(TermTest(parameter=parameter, term=term, df=df, statistic=statistic, p_value=p_value))
    return tests


def _boundary_note(runs_away: list[Coefficient], family: Family) -> Note:
    names = listing((f"{c.parameter}: {c.term}" for c in runs_away), most=len(runs_away))
    advice = (
        "A simpler family probably fits as well."
        if any(c.parameter not in ("scale", "hazard", "odds") for c in runs_away)
        else "A level or a range of a covariate may have no events."
    )
    if family.name == "gompertz":
        advice += " This family's hazard cannot fall, and that of `extended_gompertz` can."
    return Note(
        code="boundary",
        message=f"The likelihood is highest at a limit, where these coefficients run away: {names}. Their "
        f"estimates are the last iterate, and they have no standard error. {advice}",
    )
