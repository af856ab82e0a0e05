"""What a fit has missed: a pattern in the level or the spread of its quantile residuals, or in its total.

The level is tested as by Ramsey's RESET, and the spread as by Glejser's test, along each covariate
and the fitted value.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc, ndtr, ndtri

from models.core.arrays import Array
from models.core.records import Refusal
from models.core.specification import ClusterCovariance, FitSpec, Limits, SerialCovariance
from models.core.table import Categorical, Column, Table, as_categorical
from models.estimators.fit import fit
from models.formula.syntax import columns_in
from models.inference.estimands import LinearForms
from models.inference.fitted import Fitted
from models.inference.measures import residual_columns
from models.likelihood.formulas import read_formulas
from models.likelihood.problem import Problem, prepare
from models.numerics.design import Design
from models.prediction.rows import row_means
from models.prediction.scoring import recorded

CHECKED_ROWS = 5_000
"""Enough to see any pattern that is large enough to matter."""
CHECK_LEVEL = 0.02
"""Of each check, so that a true model passes them all about nine times in ten."""
_LEAST_SHARE = 0.01
"""Of the residuals' variance. A smaller pattern moves a typical row by under a tenth of its spread."""
_LEAST_GAP = 0.02
"""Between totals, as a share."""
_FOR_A_COLUMN = 1.5
"""A pattern along a column says more than one along the fitted value, so its share counts this much more."""
_WILDEST = 4
"""Residuals are clipped here, so that one gross error is no pattern."""
_MOST_LEVELS, _ROWS_PER_LEVEL, _MOST_COLUMNS = 30, 5, 100
_SPANNED = 1e-4
"""A probe is part of the design already if the design leaves less than this share of its length."""


class Pattern(NamedTuple):
    column: str | None
    """None for the fitted value."""
    p_value: float
    """Times the number of columns that were tried."""
    share: float

    @property
    def is_clear(self) -> bool:
        return self.p_value < CHECK_LEVEL and self.share > _LEAST_SHARE


class Totals(NamedTuple):
    ratio: float
    """Of the fitted means to the responses. Infinite if a mean does not exist."""
    p_value: float

    @property
    def is_clear(self) -> bool:
        return not (self.p_value >= CHECK_LEVEL or abs(self.ratio - 1) <= _LEAST_GAP)


def level_pattern(fitted: Fitted) -> Pattern | None:
    """The clearest. None if the design leaves nothing to test."""
    residuals, design = _residuals(fitted), _main_design(fitted)
    return _clearest(
        {name: _test(fitted.problem, residuals, design, probes) for name, probes in _probes(fitted, degree=3)}
    )


def spread_pattern(fitted: Fitted) -> Pattern | None:
    residuals, likelihood, found = _residuals(fitted), fitted.likelihood, {}
    shapes = likelihood.family.shapes_of(likelihood.designs)[: len(likelihood.family.base.shapes)]
    design = max([Design.intercept(len(likelihood)), *shapes], key=lambda own: own.width)
    for name, probes in _probes(fitted, degree=2):
        # A bend in the level would pass for one in the spread.
        bends, left = _beyond(_main_design(fitted), probes), _left_by(_main_design(fitted), residuals[None])[0]
        found[name] = _test(fitted.problem, np.sqrt(np.abs(left - bends @ left @ bends)), design, probes)
    return _clearest(found)


def totals(fitted: Fitted) -> Totals | None:
    """None if some response is open above, or if rows are truncated."""
    model, observations = fitted.model, fitted.likelihood.observations
    if observations.floor is not None or observations.open_above.any() or observations.hides_more:
        return None
    means, y, weights = row_means(model, fitted.problem.table), observed_values(fitted), amounts(fitted.problem)
    if not np.isfinite(means).all():
        return Totals(np.inf, 0)
    gaps = weights * (y - means) / y.max()
    # One wild mean is a gap as large as the whole, so the responses' own size bounds the error.
    error = min(float(np.linalg.norm(gaps)), float(np.linalg.norm(weights * y / y.max())))
    return Totals(float(np.sum(weights * means) / (weights @ y)), 2 * ndtr(-abs(gaps.sum()) / error))


def amounts(problem: Problem) -> Array:
    """What each row's response counts for in a total: its weight, or the number that it is the average of."""
    if (column := problem.spec.precision_column) and not problem.spec.zero:  # With `zero`, it depends on y.
        return problem.table.numbers(column)
    return np.asarray(problem.likelihood.observations.case_weights[0])


def observed_values(fitted: Fitted) -> Array:
    """As they were recorded. One that is known to an interval has its mean there, and one that is open above is NaN."""
    values = recorded(fitted.likelihood.observations, fitted.model)[0]
    if np.isnan(values).any():
        return residual_columns(fitted.problem, fitted.coefficients, ("observed",))["observed"]
    return np.asarray(values)


def _main_design(fitted: Fitted) -> Design:
    own = fitted.likelihood.designs[fitted.problem.family.main]
    return own if own.width else fitted.likelihood.scale_design


def _residuals(fitted: Fitted) -> Array:
    own = residual_columns(fitted.problem, fitted.coefficients, ("quantile",))["quantile"]
    return np.clip(np.nan_to_num(own), -_WILDEST, _WILDEST)


def _probes(fitted: Fitted, degree: int) -> Iterator[tuple[str | None, Array]]:
    """For each covariate, and then the fitted value: [probe, row], in which a pattern would show."""
    model, table = fitted.model, fitted.problem.table
    coded = {name for plan in model.plans for v in plan.variables if v.levels for name in columns_in(v.expression)}
    columns: dict[str | None, Column] = {
        name: as_categorical(table[name]) if name in coded else table[name] for name in model.inputs[:_MOST_COLUMNS]
    }
    if len(columns) > 1:
        columns[None] = fitted.likelihood.predictors(fitted.coefficients[None])[model.family.main][0]
    for name, column in columns.items():
        values = column.codes if isinstance(column, Categorical) else column
        _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
        if not isinstance(column, Categorical):
            # Normal scores, which no transformation of the column changes.
            scores = ndtri((np.cumsum(counts) - counts / 2) / len(table))[codes]
            yield name, np.broadcast_to(scores, len(table)) ** np.arange(1, degree + 1)[:, None]
        elif len(counts) <= _MOST_LEVELS:
            yield name, 1.0 * (codes == np.flatnonzero(counts >= _ROWS_PER_LEVEL)[:, None])


def _left_by(design: Design, values: Array) -> Array:
    """[line, row]: the residuals of each line, on the design and a constant."""
    ones = np.ones((1, values.shape[1]))
    lines = np.vstack([ones, values])
    constant, *left = lines - design.times(design.sums(lines) @ np.linalg.pinv(design.gram(ones)[0], hermitian=True))
    constant = constant * (constant @ constant > _SPANNED**2 * len(constant)) / np.sqrt(constant @ constant + 1e-300)
    rest = np.reshape(left, values.shape)
    return np.asarray(rest - np.outer(rest @ constant, constant))


def _beyond(design: Design, probes: Array) -> Array:
    """An orthonormal basis of what the probes add to the design."""
    _, sizes, basis = np.linalg.svd(_left_by(design, probes), full_matrices=False)
    return np.asarray(basis[sizes > _SPANNED * np.linalg.norm(probes)])


def _test(problem: Problem, response: Array, design: Design, probes: Array) -> tuple[float, float]:
    """The p-value that the probes explain nothing beyond the design, and the share that they do. NaN for no test."""
    basis, left = _beyond(design, probes), _left_by(design, response[None])[0]
    if not len(basis) or (df := len(left) - design.width - len(basis)) < _ROWS_PER_LEVEL:
        return np.nan, np.nan
    share = float(np.sum((basis @ left) ** 2) / (left @ left))
    p_value = float(fdtrc(len(basis), df, np.divide(share, max(1 - share, 0)) * df / len(basis)))
    if p_value < CHECK_LEVEL and problem.spec.covariance_type in ("cluster", "hac"):
        p_value = max(p_value, _dependent_p_value(problem, left, basis))
    return p_value, share


def _dependent_p_value(problem: Problem, response: Array, probes: Array) -> float:
    """Of least squares, as a lognormal fit with the same clusters or series would test it."""
    columns, clusters = {f"z{k}": probe for k, probe in enumerate(probes)}, problem.clusters
    spec = FitSpec(
        formula=f"y ~ {' + '.join(columns)}",
        family="lognormal",
        covariance=SerialCovariance(type="hac") if clusters is None else ClusterCovariance(type="cluster", column="c"),
    )
    table = Table.of(columns | {"y": np.exp(response)} | ({} if clusters is None else {"c": 1.0 * clusters}))
    try:
        model = fit(prepare(read_formulas(spec, table.names, Limits()), table, Limits())).model
    except Refusal:  # Too few clusters or steps to tell.
        return 1
    p_value = model.stored_uncertainty.joint_p_value(LinearForms(np.eye(len(probes) + 2)[1:-1]))
    return float(np.nan_to_num(p_value, nan=1))


def _clearest(tests: dict[str | None, tuple[float, float]]) -> Pattern | None:
    made = {name: test for name, test in tests.items() if not np.isnan(test[0])}
    patterns = [Pattern(name, min(p_value * len(made), 1), share) for name, (p_value, share) in made.items()]
    return max(patterns, key=lambda own: (own.is_clear, own.share * (_FOR_A_COLUMN if own.column else 1)), default=None)
