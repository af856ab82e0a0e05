"""Tests for trend and correlation along the rows."""

import numpy as np
from scipy import special

from models.core.arrays import Array
from models.core.records import Note, Number, Record
from models.likelihood.problem import Problem
from models.likelihood.residuals import Residuals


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


_SERIAL_ROWS = 400


def serial_correlation_notes(problem: Problem, coefficients: Array) -> list[Note]:
    """A fit tests a run of its rows, which is enough to see a correlation that matters."""
    if problem.spec.covariance_type in ("hac", "cluster") or problem.has_frequencies:
        return []
    run = problem.likelihood.take(slice(_SERIAL_ROWS))
    test = ljung_box(Residuals.of(run, coefficients[None], np.random.default_rng(problem.spec.seed)).quantile[0])
    if not ((test.p_value or 0) < 1e-3 and (test.lag_1 or 0) > 0.1):
        return []
    message = (
        f"Neighbouring rows have correlated residuals (lag 1: {test.lag_1:.2f}). If the rows are a series in "
        'time, these standard errors are too small: fit with "covariance": {"type": "hac"}.'
    )
    return [Note(code="serial_correlation", message=message)]
