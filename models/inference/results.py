"""What a fit reports."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from models.core.arrays import Array
from models.core.records import Note, Number, Record

MOST_IN_COVARIANCE = 200
"""Coefficients. With 2,000 the matrix would be 80 MB of every answer."""


class Criteria(Record):
    aic: Number
    aicc: Number
    bic: Number
    hqic: Number

    @classmethod
    def of(cls, loglik: float, k: float, n: int) -> "Criteria":
        aic = 2 * k - 2 * loglik
        return cls(
            aic=aic,
            aicc=aic + 2 * k * (k + 1) / (n - k - 1) if n > k + 1 else None,
            bic=k * float(np.log(n)) - 2 * loglik,
            hqic=2 * k * float(np.log(np.log(n))) - 2 * loglik,
        )


class Estimated(Record):
    estimate: Number
    se: Number
    lower: Number
    upper: Number


class Coefficient(Record):
    """On the scale of its parameter's link."""

    parameter: str
    term: str
    estimate: Number
    se: Number
    statistic: Number
    """The estimate over its standard error."""
    p_value: Number
    lower: Number
    upper: Number


def coefficient_table(
    labels: Sequence[tuple[str, str]], estimate: Array, se: Array, p_value: Array, lower: Array, upper: Array
) -> list[Coefficient]:
    lines = np.column_stack([estimate, se, estimate / se, p_value, lower, upper]).tolist()
    fields = list(Coefficient.model_fields)
    return [
        Coefficient(**dict(zip(fields, (*label, *line), strict=True)))
        for label, line in zip(labels, lines, strict=True)
    ]


class TermTest(Record):
    """That all of a term's columns are zero. The statistic is Wald's, and the p-value is made as the intervals are."""

    parameter: str
    term: str
    df: int
    statistic: Number
    p_value: Number


class Smooth(Record):
    """One curve or surface. Its test is that it is flat."""

    parameter: str
    term: str
    edf: float
    """Its effective degrees of freedom. A straight line has 1."""
    k: int
    """The size of its basis."""
    statistic: Number
    df: int
    p_value: Number
    reading: str


class Correlation(Record):
    term: str
    estimate: Number
    lower: Number
    upper: Number


class RandomEffect(Record):
    """The deviation of one effect among the levels of a group, on the scale of its parameter's link."""

    parameter: str
    group: str
    levels: int
    term: str
    sd: float
    lower: Number
    upper: Number
    correlations: list[Correlation]
    """With the effects before it in the same brackets."""


class PathPoint(Record):
    strength: float
    edf: float
    log_score: Number
    """The mean over the held-out rows."""
    se: Number


class UsedPenalty(Record):
    type: str
    strength: float
    mix: float
    path: list[PathPoint]
    """Empty if the strength was given."""
    slopes: dict[str, list[float]]
    """The 40 largest along the path, standardised."""


class UsedPrior(Record):
    shape: Number = None
    rate: Number = None
    """For `two_stage`: the gamma prior of each row's median."""
    slope_sd: Number = None
    """For an `empirical` Bayes prior: the prior deviation of a standardised slope."""


class Sampler(Record):
    method: Literal["importance", "mcmc"]
    draws: int
    effective_sample_size: float
    pareto_k: Number = None
    r_hat: Number = None


class WithRows(Record):
    """A result with a line for each row is stored as a table, and comes back a page at a time."""

    total: int | None = Field(default=None, exclude_if=lambda total: total is None)
    """The number of rows in the whole of `columns`."""
    columns: dict[str, list[float | bool | None]] | None = Field(default=None, exclude_if=lambda page: page is None)


class Extras(Record):
    """What only some estimators report."""

    prior: UsedPrior | None = None
    sampler: Sampler | None = None
    log_marginal_likelihood: Number = None
    maximum_likelihood: list[Coefficient] | None = None
    """For `two_stage`: IE-Reg's coefficients, to compare."""
    measures: dict[str, Number] | None = None
    """For `two_stage`: D, D/df, MSE and Theil's coefficient."""
    penalty: UsedPenalty | None = None
    smooths: list[Smooth] = Field(default_factory=list)
    random_effects: list[RandomEffect] = Field(default_factory=list)


class FitResult(Extras, WithRows):
    """For the robust and two-stage estimators, `columns` has each row's weight."""

    outcome: Literal["converged", "boundary"]
    """At a `boundary` the maximum lies at a limit, and a note names the coefficients that run away."""
    n: int
    n_dropped: int
    n_parameters: int
    edf: Number = None
    """The effective number of parameters, which the criteria use."""
    loglik: Number
    iterations: int
    criteria: Criteria | None
    """For maximum likelihood."""
    plug_in_criteria: Criteria | None
    """For the other estimators: the same formulas at their estimates."""
    interval_method: str | None = None
    """How the intervals and p-values were made. Null for a fit of format 1."""
    links: dict[str, str] | None = None
    """The scale of each parameter's coefficients. Null for a fit of format 1."""
    coefficients: list[Coefficient]
    shapes: dict[str, Estimated]
    """The constant shapes, on their natural scales."""
    knots: list[float] | None = None
    """Of `royston_parmar`, on y's axis, with the two outer ones."""
    term_tests: list[TermTest]
    """For the terms with several columns."""
    covariance: list[list[Number]] | None
    """Null past 200 coefficients. It then has a route of its own."""
    notes: list[Note]
    selected_by: str | None = None
    """The selection that chose the terms. P-values and intervals ignore it."""
