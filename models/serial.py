"""Tests for trend and correlation along the rows."""

import numpy as np
from scipy import special

from models.arrays import Array
from models.records import Number, Record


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
