"""The maximum product of spacings (Cheng and Amin 1983), which has a maximum even where a likelihood has none."""

from dataclasses import replace

import numpy as np

from models.core.records import Note
from models.estimators.estimate import Estimate
from models.inference.intervals import textbook_intervals
from models.likelihood.observations import Observations
from models.likelihood.problem import Problem
from models.optimise.search import find_maximum


def takes_spacings(problem: Problem) -> bool:
    rows = problem.likelihood.observations
    is_plain = rows.floor is None and not rows.hides_more and (rows.exact | rows.open_above).all()
    return bool(is_plain and not any(plan.inputs for plan in problem.plans) and not problem.spec.is_pseudo_likelihood)


def by_spacings(problem: Problem) -> Estimate:
    """A spacing is a row that is censored between one value and the next. A tie keeps its density."""
    likelihood, rows = problem.likelihood, problem.likelihood.observations
    is_exact, weights = rows.exact[0], rows.case_weights[0]
    values, which = np.unique(rows.lower[0, is_exact], return_inverse=True)
    lower = np.concatenate([[-np.inf], values, values, rows.lower[0, ~is_exact]])
    upper = np.concatenate([values, [np.inf], values, rows.ends[1][0, ~is_exact]])
    weights = np.concatenate([np.ones(len(values) + 1), np.bincount(which, weights[is_exact]) - 1, weights[~is_exact]])
    gaps = Observations(lower[None], upper[None], weights=weights[None]).take(np.flatnonzero(weights))
    top = find_maximum(
        replace(likelihood.take(np.zeros(len(gaps), dtype=np.intp)), observations=gaps), problem.intercepts
    )
    message = (
        "The likelihood grows without bound as the threshold nears the least value, so these estimates maximise the "
        "product of spacings. The threshold's interval is rough: it cannot lie above that value."
    )
    intervals = textbook_intervals(problem, top.coefficients, top.covariance_factor, top.runaway)
    notes = [Note(code="spacings", message=message)]
    return Estimate(
        top.coefficients, top.covariance_factor, intervals, top.iterations, runaway=top.runaway, notes=notes
    )
