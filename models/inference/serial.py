"""Tests for trend and correlation along the rows."""

import numpy as np
from scipy import special
from scipy.special import ndtr

from models.core.arrays import Array
from models.core.records import Note, Number, Record
from models.likelihood.problem import Problem
from models.likelihood.residuals import expected_quantile_residuals


class Test(Record):
    __test__ = False  # Not a pytest class.

    statistic: Number
    p_value: Number


class SerialTest(Test):
    """Ljung and Box's test on the quantile residuals."""

    lags: int
    lag_1: Number
    """The correlation of neighbouring rows."""


def ljung_box(series: Array) -> SerialTest:
    series = series[np.isfinite(series)]
    count = len(series)
    lags = min(10, count // 5)
    if not lags:
        return SerialTest(statistic=None, p_value=None, lags=0, lag_1=None)
    centred, steps = series - series.mean(), np.arange(1, lags + 1)
    correlations = np.array([centred[lag:] @ centred[:-lag] for lag in steps]) / (centred @ centred)
    statistic = count * (count + 2) * (correlations**2 / (count - steps)).sum()
    return SerialTest(statistic=statistic, p_value=special.chdtrc(lags, statistic), lags=lags, lag_1=correlations[0])


def cox_stuart(series: Array) -> Test:
    """The statistic counts the rises from the first half to the second. The p-value is exact."""
    half = len(series) // 2
    changes = series[len(series) - half :] - series[:half]
    rises, falls = int((changes > 0).sum()), int((changes < 0).sum())
    p_value = min(1.0, 2 * special.bdtr(min(rises, falls), rises + falls, 0.5))
    return Test(statistic=rises, p_value=p_value)


_SERIAL_ROWS = 2000
"""A fit tests a run of its rows, which is enough to see a correlation that matters."""
_LEAST_CORRELATION, _NOTE_LEVEL = 0.1, 0.02
"""At the first, a mean's standard error is a tenth too small. The second is one-sided."""
_SORTED_SHARE = 0.85
"""Of the steps between rows that go one way, in a table that is sorted by its response, perhaps within groups."""


def may_be_a_series(problem: Problem) -> bool:
    """Whether a correlation of neighbouring rows would be one that the fit's intervals ignore."""
    if problem.has_frequencies or problem.groupings or problem.clusters is not None or problem.allows_for_series:
        return False
    steps = np.sign(np.diff(problem.likelihood.observations.take(slice(_SERIAL_ROWS)).typical[0]))
    return problem.series is not None or bool(
        max((steps > 0).sum(), (steps < 0).sum()) < _SORTED_SHARE * np.count_nonzero(steps)
    )


def serial_correlation_notes(problem: Problem, coefficients: Array) -> list[Note]:
    if not may_be_a_series(problem):
        return []
    run = problem.likelihood.take(slice(_SERIAL_ROWS) if problem.series is None else problem.time_order[:_SERIAL_ROWS])
    residuals = expected_quantile_residuals(run, coefficients)
    centred, count = residuals - residuals.mean(), len(run)
    # Taking out the mean takes about 1 / n off the correlation.
    correlation = centred[1:] @ centred[:-1] / (centred @ centred)
    if not (correlation > _LEAST_CORRELATION and ndtr(-(correlation + 1 / count) * np.sqrt(count)) < _NOTE_LEVEL):
        return []
    message = (
        f"Neighbouring rows have correlated residuals (lag 1: {correlation:.2f}). If the rows are a series in "
        'time, these intervals are too narrow: fit by `mle` with "covariance": {"type": "hac"}.'
    )
    return [Note(code="serial_correlation", message=message)]
