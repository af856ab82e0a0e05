"""Intervals where the likelihood's own covariance does not hold: under a sandwich, clusters, or serial correlation."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.special import fdtrc, ndtr, stdtr, stdtrit

from models.core.arrays import Array
from models.core.records import Request
from models.inference.estimands import Estimands, LinearForms, Local
from models.inference.expansion import SCORE
from models.inference.uncertainty import Uncertainty, Wald

_MOST_LOPSIDED = 1.5
"""The longer arm of an interval over the mean of the two. A wrong model's skew is trusted only so far."""
_INVERSE_DF = np.linspace(0, 1, 101)
"""The log of Student's quantile is smooth in 1 / df, and is read from a table: SciPy takes microseconds for each."""


class Widening(Request):
    factor: list[list[float]]
    """Times its transpose, the covariance that holds."""
    df: list[Annotated[float, Field(ge=1)]]
    """Of that covariance, along each column of the model's own factor."""
    shift: list[float]
    """Of the coefficients, for the spread that dependent residuals do not show."""
    excess: list[float]
    """A further error of the coefficients, on the side of more spread alone."""
    correlations: list[Annotated[float, Field(gt=-1, lt=1)]] = Field(default_factory=list)
    """For a series: equally likely values of the correlation between neighbouring normal scores."""
    unsupported: list[list[float]]
    """As columns, directions that rest on one row or one cluster. Nothing shows how much they vary."""


@dataclass(frozen=True)
class Widened(Uncertainty):
    """Student's interval on the covariance that holds, with the shift and the skew of the likelihood's own."""

    own: Uncertainty
    plain: Wald
    robust: Wald
    """Its runaway directions include the unsupported ones."""
    stretch: Array
    """As columns, the widening's `shift` and `excess`."""
    axes: Array
    df: Array
    """For each column of `axes`. An estimand's is their harmonic mean, weighted by its variance along each."""

    def _inverse_df(self, local: Local) -> Array:
        shares = local.slopes(self.axes) ** 2
        return np.asarray(np.nan_to_num((1 / self.df) @ shares / shares.sum(axis=0)))

    def _parts(self, estimands: Estimands) -> tuple[Array, Array, Array]:
        """Each estimand's median, its errors below and above [side, estimand], and one over its degrees of freedom."""
        local = estimands.near(self.robust.centre)
        errors = np.where(np.isinf(local.values), 0, self.robust.errors_of(local))
        lower, median, upper = self.own.quantiles(estimands, ndtr(np.array([-SCORE, 0, SCORE])))
        arm = (upper - lower) / 2
        shift = np.nan_to_num((median - local.values) / arm * SCORE, posinf=0, neginf=0)
        if self.robust.runaway_factor.size:  # On a ridge the likelihood's own ends say little of the middle.
            shift = np.clip(shift, -1, 1)
        above = np.clip(np.nan_to_num((upper - median) / arm, nan=1), 2 - _MOST_LOPSIDED, _MOST_LOPSIDED)
        (moved, excess), inverse_df = (
            np.nan_to_num(local.slopes(self.stretch), posinf=0, neginf=0),
            self._inverse_df(local),
        )
        excess = np.maximum([-excess, excess], 0) * SCORE / _student_reach(ndtr(np.array([SCORE])), inverse_df)
        return (
            local.values + shift * errors + moved,
            np.hypot(np.array([2 - above, above]) * errors, excess),
            inverse_df,
        )

    def quantiles(self, estimands: Estimands, p: Array) -> Array:
        median, errors, inverse_df = self._parts(estimands)
        ends = median + _student_reach(p, inverse_df) * np.where(p[:, None] > 0.5, errors[1], -errors[0])
        if self.plain.runaway_factor.size:  # What runs away has no sandwich, and keeps the one end that was stored.
            ends = np.where(np.isnan(self.plain.standard_errors(estimands)), self.own.quantiles(estimands, p), ends)
        return np.asarray(ends)

    def standard_errors(self, estimands: Estimands) -> Array:
        return self.robust.standard_errors(estimands)

    def p_values(self, estimands: Estimands) -> Array:
        median, (below, above), inverse_df = self._parts(estimands)
        return np.asarray(2 * stdtr(1 / inverse_df, -np.abs(median) / np.where(median > 0, below, above)))

    def joint_p_value(self, forms: LinearForms) -> float:
        """Wald's statistic against F, on the harmonic mean of the forms' degrees of freedom."""
        count, df = len(forms), 1 / self._inverse_df(forms.near(self.robust.centre)).mean()
        return float(fdtrc(count, df, self.robust.statistic(forms) / count))


def widened(own: Uncertainty, wald: Wald, widening: Widening) -> Widened:
    """`wald` has the model's own factor."""
    runaway = np.hstack([wald.runaway_factor, widening.unsupported])
    return Widened(
        own,
        wald,
        Wald(wald.centre, np.array(widening.factor), runaway),
        np.column_stack([widening.shift, widening.excess]),
        wald.covariance_factor,
        np.array(widening.df),
    )


def _student_reach(p: Array, inverse_df: Array) -> Array:
    """[probability, estimand]: the size of Student's quantiles."""
    table = np.log(np.abs(stdtrit(1 / _INVERSE_DF, p[:, None])) + 1e-300)
    return np.exp([np.interp(inverse_df, _INVERSE_DF, own) for own in table])
