"""Kolmogorov-Smirnov, and Chen and Balakrishnan's (1995) W* and A*, with bootstrap p-values."""

from typing import Literal

import numpy as np
from scipy import special

from models.core.arrays import Array
from models.core.progress import Progress
from models.core.records import Number
from models.core.specification import FitSpec, Seed
from models.diagnostics.analysis import (
    Analysis,
    Answer,
    Replicates,
    Resampled,
    failure_notes,
    independence_notes,
    require_known_starts,
)
from models.diagnostics.drawing import refitted_residuals
from models.inference.fitted import MOST_REPEATED_ROWS, Fitted
from models.inference.information import events
from models.inference.measures import residual_columns
from models.inference.serial import Test

_EXACT_KS_BELOW = 100
"""The rows from which the textbook p-value is asymptotic, as in R's `ks.test`."""
_SETTLED_EVENTS, _OVERFIT = 20_000, 10
"""Fitting p coefficients moves a statistic by up to about p / √n of its spread, which the second keeps to a tenth."""


class KolmogorovTest(Test):
    textbook_p_value: Number
    """As the papers give it. It ignores that parameters were estimated, and is far too large."""


class GoodnessOfFitResult(Resampled):
    kind: Literal["goodness_of_fit"] = "goodness_of_fit"
    ks: KolmogorovTest
    w_star: Test
    a_star: Test


def distances(quantile_residuals: Array, frequencies: Array | None = None) -> Array:
    """From [member, row], KS, W* and A* as [member, 3]. Only a single member can have frequencies."""
    scores = np.sort(quantile_residuals)
    copies = np.ones(scores.shape[1]) if frequencies is None else frequencies[np.argsort(quantile_residuals[0])]
    n = copies.sum()
    middles = (np.cumsum(copies) - copies / 2) / n
    ks = (np.abs(special.ndtr(scores) - middles) + copies / (2 * n)).max(axis=1)
    centred = scores - (scores @ copies)[:, None] / n
    standard = centred / np.sqrt(centred**2 @ copies / (n - 1))[:, None]
    log_cdf = special.log_ndtr(standard)
    cramer = (np.exp(log_cdf) - middles) ** 2 @ copies + (copies**3).sum() / (12 * n**2)
    anderson = -n - 2 * (log_cdf * middles + special.log_ndtr(-standard) * (1 - middles)) @ copies
    return np.column_stack([ks, cramer * (1 + 0.5 / n), anderson * (1 + 0.75 / n + 2.25 / n**2)])


def own_distances(fitted: Fitted) -> Array:
    """Each copy of a censored row needs a draw of its own, and where they are too many the answer is NaN."""
    problem = fitted.problem
    if problem.likelihood.observations.upper is not None and problem.has_frequencies:
        if problem.n > MOST_REPEATED_ROWS:
            return np.full(3, np.nan)
        problem = fitted.repeated().problem
    residuals = residual_columns(problem, fitted.coefficients, ("quantile",))["quantile"]
    return np.asarray(distances(residuals[None], problem.frequencies)[0])


def _enough_rows(fitted: Fitted) -> Fitted:
    """To simulate on. Under the model the laws of W*, A* and √n KS soon stop changing with n (Durbin 1973).

    A penalty would weigh more on fewer rows, so a fit with one keeps them all.
    """
    wanted = max(_SETTLED_EVENTS, (_OVERFIT * fitted.likelihood.width) ** 2)
    share = wanted / max(events(fitted.likelihood.observations), 1)
    return fitted if share >= 1 or fitted.model.edf is not None else fitted.thinned(round(share * fitted.problem.n))


class GoodnessOfFit(Analysis):
    kind: Literal["goodness_of_fit"]
    replicates: Replicates = 999
    seed: Seed = 0

    def check(self, spec: FitSpec) -> None:
        super().check(spec)
        require_known_starts(spec)

    def run(self, fitted: Fitted, progress: Progress) -> Answer:
        from scipy.stats import kstwo  # Slow to import, and needed nowhere else.

        fitted = fitted.completed(self.seed)
        own, count = own_distances(fitted), fitted.problem.n
        sample = _enough_rows(fitted.repeated())
        residuals = refitted_residuals(sample, self.replicates, self.seed, progress)
        simulated = np.concatenate([np.empty((0, 3)), *(distances(each.quantile) for each in residuals)])
        simulated = simulated[np.isfinite(simulated).all(axis=1)]
        simulated[:, 0] *= np.sqrt(sample.problem.n / count)
        failures = self.replicates - len(simulated)
        p_values = (1 + (simulated >= own).sum(axis=0)) / (1 + len(simulated))
        textbook = kstwo.sf(own[0], count) if count < _EXACT_KS_BELOW else special.kolmogorov(own[0] * np.sqrt(count))
        result = GoodnessOfFitResult(
            ks=KolmogorovTest(statistic=own[0], p_value=p_values[0], textbook_p_value=textbook),
            w_star=Test(statistic=own[1], p_value=p_values[1]),
            a_star=Test(statistic=own[2], p_value=p_values[2]),
            replicates=self.replicates,
            failures=failures,
            notes=failure_notes(failures, self.replicates) + independence_notes(fitted.problem),
        )
        return Answer(result)
