"""How much less a penalised fit's rows say than its likelihood claims: overdispersed counts, series, sampling weights.

Left alone, a smooth curve would follow such noise. Dividing the log-likelihood by the design effect, as
quasi-likelihood does, stops that.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from models.core.arrays import Array
from models.inference.autoregression import correlated
from models.inference.dispersion import Dispersion, dispersion_of, overdispersed
from models.likelihood.problem import Problem
from models.likelihood.residuals import expected_quantile_residuals

_HIGHEST_CORRELATION = 0.95


class Overlap(NamedTuple):
    dispersion: Dispersion = Dispersion(1, 1, np.inf)
    correlation: float = 0
    """Of neighbouring steps of a series."""
    weighting: float = 1
    """Kish's design effect."""

    @classmethod
    def of(cls, problem: Problem, coefficients: Array) -> "Overlap":
        """`problem` has its edf."""
        weights = problem.likelihood.observations.case_weights[0]
        weighting = float(weights @ weights / weights.sum()) if problem.spec.has_sampling_weights else 1
        found = cls(dispersion_of(problem, coefficients), 0, weighting)
        if problem.series is None or not problem.allows_for_series:
            return found
        likelihood = replace(problem.likelihood, family=overdispersed(problem.family, found.held_shape))
        residuals = problem.series.by_step(expected_quantile_residuals(likelihood, coefficients))
        residuals -= residuals.mean()
        seen = np.nan_to_num(residuals[1:] @ residuals[:-1] / (residuals @ residuals))
        # Fitting slow curves takes (1 + ρ) edf / n off the correlation (Marriott and Pope 1954).
        bias = (1 + seen) * problem.n_parameters / len(residuals)
        return found._replace(correlation=float(np.clip(seen + bias, 0, _HIGHEST_CORRELATION)))

    @property
    def held_shape(self) -> float | None:
        return self.dispersion.log_shape if self.dispersion.matters else None

    @property
    def spread(self) -> float:
        """The variance of a row's score over its information."""
        return max(self.dispersion.ratio, self.weighting) if self.dispersion.matters else self.weighting

    @property
    def design_effect(self) -> float:
        """For a term that changes slowly."""
        return self.spread * (1 + self.correlation) / (1 - self.correlation)

    def serial_meat(self, problem: Problem, coefficients: Array) -> Array:
        """What the correlation adds to the variance of the score. A shape's score is even in the residual."""
        likelihood, found = problem.likelihood, np.zeros((problem.likelihood.width,) * 2)
        if problem.series is None or not self.correlation:
            return found
        rows, weights = likelihood.rows(coefficients[None]), likelihood.observations.case_weights[0]
        for k, (design, span) in enumerate(zip(likelihood.designs, likelihood.spans, strict=True)):
            if design.width:
                curvatures = -rows.second[k, k][0] * (1 if problem.has_frequencies else weights)
                sizes = np.sqrt(np.maximum(curvatures if problem.family.is_count else curvatures.mean(), 0))
                columns, power = problem.series.by_step(design.matrix() * sizes), 1 + likelihood.is_shape[span.start]
                found[span, span] = (
                    correlated(columns, self.correlation ** (power * problem.series.gaps)) - columns @ columns.T
                )
        return self.spread * found
