"""Whether counts vary more than a Poisson fit allows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from models.core.arrays import Array, in_parallel
from models.core.records import Note
from models.distributions.counts import CountFamily
from models.distributions.family import Family
from models.likelihood.likelihood import Likelihood
from models.likelihood.problem import Problem

_ALLOWED_FOR, _CLEAR = 0.25, 0.02
"""P-values. Intervals allow for a dispersion that is merely likely: a test that waited for proof would often miss."""


class Dispersion(NamedTuple):
    ratio: float
    """The squared residuals over the Poisson's variances."""
    p_value: float
    log_shape: float
    """Of the negative binomial that has this variance."""

    @property
    def matters(self) -> bool:
        return self.p_value < _ALLOWED_FOR

    def notes(self, *, is_allowed_for: bool) -> list[Note]:
        effect = (
            "Intervals, p-values and totals allow for that, though `se`, the criteria, and predicted quantiles and "
            "probabilities do not"
            if is_allowed_for
            else "These intervals ignore that, and are too narrow"
        )
        message = (
            f"The counts are overdispersed: they vary {self.ratio:.3g} times as much as Poisson ones would. {effect}. "
            "`negative_binomial` models it."
        )
        return [Note(code="overdispersed", message=message)] * (self.p_value < _CLEAR)


def dispersion_of(problem: Problem, coefficients: Array) -> Dispersion:
    """By Dean and Lawless's (1989) adjusted score test, against a scaled chi-squared with its mean and variance.

    It is written in each row's derivatives, which censored and truncated rows have too (Chesher 1984).
    """
    likelihood, plain = problem.likelihood, problem.family.without_zero
    if not plain.is_count or plain.shapes or problem.residual_df < 1:
        return Dispersion(1, 1, np.inf)

    def sums(part: Likelihood) -> Array:
        rows, weights = part.rows(coefficients[None]), part.observations.case_weights[0]
        slope, variance = (
            rows.first.get(0, np.zeros((1, len(part))))[0],
            -rows.second.get((0, 0), np.zeros((1, len(part))))[0],
        )
        chance = weights if problem.has_frequencies else weights**2
        return np.array(
            [
                weights @ (slope * (slope - 1) - variance),
                weights @ variance,
                weights @ variance**2,
                chance @ variance**2,
            ]
        )

    excess, variance, squares, noise = np.sum(list(in_parallel(sums, likelihood.wide_parts)), axis=0)
    kept = problem.residual_df / problem.n
    ratio, df = (1 + excess / variance) / kept, kept * variance**2 / noise
    return Dispersion(
        ratio, float(chdtrc(df, ratio * df)), float(np.log(squares / max((ratio - 1) * variance, 1e-300)))
    )


def overdispersed(family: Family, log_shape: float | None) -> Family:
    """A Poisson family as the negative binomial with this shape."""
    plain = family.without_zero
    if log_shape is None or not isinstance(plain, CountFamily):
        return family
    plain = replace(plain, held_shape=log_shape)
    return replace(family, positive=plain) if family.positive else plain
