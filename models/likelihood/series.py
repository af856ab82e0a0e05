"""Whether a fit's rows are a series in time, and in what order."""

from dataclasses import dataclass

import numpy as np

from models.core.arrays import Array, Integers
from models.core.specification import FitSpec, SerialCovariance
from models.core.table import Table
from models.numerics.design import sums_by_code

_FEWEST_STEPS = 10
"""Fewer dates say too little of their steps, or of a correlation."""
_USUAL_SHARE, _LEEWAY = 0.6, 0.12
"""Most steps must be this near the usual one. Months and working days are."""


@dataclass(frozen=True)
class Series:
    column: str | None
    """Of its times. None if the rows are in order already."""
    rows: Integers
    """In order of time. One with a frequency is repeated."""
    steps: Integers
    """For each of `rows`, its place among the distinct times."""
    gaps: Integers
    """From each distinct time to the next, in usual steps."""

    def by_step(self, values: Array) -> Array:
        """Rows that share a time are added up, at the variance that one row has."""
        sizes = np.bincount(self.steps)
        return np.asarray(sums_by_code(self.steps, len(sizes), values[..., self.rows]) / np.sqrt(sizes))


def series_of(spec: FitSpec, table: Table, frequencies: Array | None) -> Series | None:
    """One that `hac` declares, or, if no covariance is named, one with a date for each row at mostly equal steps."""
    if isinstance(spec.covariance, SerialCovariance):
        rows = np.repeat(np.arange(len(table)), 1 if frequencies is None else frequencies.astype(int))
        return _ordered(
            spec.covariance.time,
            rows,
            np.arange(len(rows)) if spec.covariance.time is None else table.numbers(spec.covariance.time)[rows],
        )
    if spec.covariance is not None or frequencies is not None or len(table) < _FEWEST_STEPS:
        return None
    for name, dates in table.dates.items():
        differences = np.diff(np.sort(dates))
        if differences.min() > 0 and _is_even(differences):
            return _ordered(name, np.arange(len(table)), dates)
    return None


def _is_even(differences: Array) -> bool:
    return bool(np.mean(np.abs(differences / np.median(differences) - 1) < _LEEWAY) >= _USUAL_SHARE)


def _ordered(column: str | None, rows: Integers, times: Array | Integers) -> Series:
    order = np.argsort(times, kind="stable")
    distinct, steps = np.unique(times[order], return_inverse=True)
    differences = np.diff(distinct).astype(float)
    gaps = (
        np.round(differences / np.median(differences))
        if len(differences) and _is_even(differences)
        else 0 * differences
    )
    return Series(column, rows[order], steps, np.maximum(gaps, 1).astype(np.intp))
