"""How near a fit is to its own rows."""

import numpy as np

from models.core.arrays import Array
from models.core.records import Number, Record
from models.inference.results import Criteria
from models.likelihood.problem import Problem
from models.likelihood.residuals import Residuals


class Accuracy(Record):
    """How near the fitted medians are to the rows that have a value. Null if none has."""

    mse: Number
    theil: Number
    """rms(y - median) / (rms(y) + rms(median))."""
    mean_relative_error: Number
    """Over the rows that are above zero."""
    max_relative_error: Number


def accuracy(observed: Array, median: Array, case_weights: Array) -> Accuracy:
    known = ~np.isnan(observed)
    if not known.any():
        return Accuracy(mse=np.nan, theil=np.nan, mean_relative_error=np.nan, max_relative_error=np.nan)
    observed, median, share = observed[known], median[known], case_weights[known] / case_weights[known].sum()
    mse, relative = share @ (observed - median) ** 2, (np.abs(observed - median) / observed)[observed > 0]
    return Accuracy(
        mse=mse,
        theil=np.sqrt(mse) / (np.sqrt(share @ observed**2) + np.sqrt(share @ median**2)),
        mean_relative_error=share[observed > 0] @ relative / share[observed > 0].sum(),
        max_relative_error=relative.max() if len(relative) else np.nan,
    )


def residual_columns(problem: Problem, coefficients: Array, names: tuple[str, ...]) -> dict[str, Array]:
    rng = np.random.default_rng(problem.spec.seed)
    columns: dict[str, Array] = {name: np.empty(len(problem.likelihood)) for name in names}
    for rows, part in problem.likelihood.parts:
        residuals = Residuals.of(part, coefficients[None], rng)
        for name, column in columns.items():
            column[rows] = getattr(residuals, name)
    return columns


def fit_measures(problem: Problem, coefficients: Array) -> dict[str, Number]:
    """The figures of the inverted exponential paper's tables."""
    case_weights = problem.likelihood.observations.case_weights[0]
    columns = residual_columns(problem, coefficients, ("observed", "median", "unit_deviance"))
    deviance = float(case_weights @ columns["unit_deviance"] ** 2)
    loglik = problem.loglik(coefficients)
    return {
        "loglik": loglik,
        "aic": Criteria.of(loglik, problem.n_parameters, problem.n).aic,
        "deviance": deviance,
        "deviance_per_df": deviance / np.float64(problem.residual_df),
    } | dict(accuracy(columns["observed"], columns["median"], case_weights))
