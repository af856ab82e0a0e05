"""Describe a table's columns."""

from collections.abc import Mapping

import numpy as np

from models.core.arrays import Array, blocks, quietly
from models.core.records import LISTED_ROWS, Number, Record
from models.core.table import Categorical

MOST_LEVELS = 100


class Outliers(Record):
    """Values more than 1.5 interquartile ranges outside the quartiles."""

    count: int
    rows: list[int]
    """The first 100."""
    lower_fence: Number
    upper_fence: Number


class LevelCount(Record):
    level: str
    count: int


class Described(Record):
    """A column of numbers has the figures, and one of text or truth values has `levels`."""

    count: int
    missing: int
    mean: Number = None
    median: Number = None
    sd: Number = None
    cv_percent: Number = None
    skewness: Number = None
    kurtosis: Number = None
    """3 for a normal."""
    min: Number = None
    q1: Number = None
    q3: Number = None
    max: Number = None
    range: Number = None
    outliers: Outliers | None = None
    n_levels: int | None = None
    levels: list[LevelCount] | None = None
    """The 100 commonest."""


@quietly()
def describe(column: Array | Categorical) -> Described:
    if isinstance(column, Categorical):
        counts = np.bincount(column.codes + 1, minlength=len(column.levels) + 1)[1:]
        commonest = [k for k in np.argsort(-counts, kind="stable")[:MOST_LEVELS].tolist() if counts[k]]
        levels = [LevelCount(level=column.levels[k], count=counts[k]) for k in commonest]
        return Described(
            count=counts.sum(), missing=len(column) - counts.sum(), n_levels=np.count_nonzero(counts), levels=levels
        )
    values = np.sort(column[~np.isnan(column)])
    if not len(values):
        return Described(count=0, missing=len(column))
    low, q1, median, q3, high = np.interp(np.linspace(0, len(values) - 1, 5), np.arange(len(values)), values)
    mean = values.mean()
    gaps = (values - mean) / (high - low)  # In a unit that cannot overflow.
    squares = gaps * gaps
    variance, fences = squares.mean(), (q1 - 1.5 * (q3 - q1), q3 + 1.5 * (q3 - q1))
    sd = np.sqrt(squares.sum() / (len(values) - 1)) * (high - low) if high > low or len(values) == 1 else 0.0
    rows = np.flatnonzero((column < fences[0]) | (column > fences[1])) + 1
    return Described(
        count=len(values),
        missing=len(column) - len(values),
        mean=mean,
        median=median,
        sd=sd,
        cv_percent=100 * sd / np.abs(mean),
        skewness=np.mean(squares * gaps) / variance**1.5,
        kurtosis=np.mean(squares * squares) / variance**2,
        min=low,
        q1=q1,
        q3=q3,
        max=high,
        range=high - low,
        outliers=Outliers(
            count=len(rows), rows=rows[:LISTED_ROWS].tolist(), lower_fence=fences[0], upper_fence=fences[1]
        ),
    )


@quietly()
def correlations(columns: Mapping[str, Array]) -> Array:
    """Pearson's, each over the rows that have both values."""
    centres = np.array(
        [
            [np.nan_to_num(column[np.isfinite(column)][:1000].sum() / min(np.isfinite(column).sum(), 1000))]
            for column in columns.values()
        ]
    )
    counts, sums, squares, products = np.zeros((4, len(columns), len(columns)))
    for rows in blocks(len(next(iter(columns.values())))) if columns else ():
        values = np.array([column[rows] for column in columns.values()]) - centres
        present = np.isfinite(values) * 1.0
        values = np.where(present, values, 0)
        counts += present @ present.T
        sums += values @ present.T
        squares += (values * values) @ present.T
        products += values @ values.T
    variances = squares - sums * sums / counts
    return np.asarray(np.clip((products - sums * sums.T / counts) / np.sqrt(variances * variances.T), -1, 1))
