"""Simulated envelopes (Atkinson, 1981): where the sorted residuals would lie if the model were true."""

from typing import Literal

import numpy as np
from scipy.special import ndtr, ndtri

from models.core.arrays import Integers
from models.core.progress import Progress
from models.core.records import not_applicable
from models.core.specification import FitSpec, Level, Seed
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
from models.distributions.catalogue import family_of
from models.inference.fitted import Fitted
from models.inference.measures import residual_columns
from models.likelihood.residuals import ResidualKind

_FEWEST_RANKS, _MOST_RANKS = 20, 2_000
"""On a long table the bands are found at some ranks alone. They are smooth, and are interpolated between."""
_MOST_KEPT = 10_000_000
"""Ranks times replicates: 80 MB of simulated residuals."""
_WIDTH_QUANTILES = (0.1, 0.9)
"""A departure is measured against these on its own side: they follow a skew, and are steadier than the band's."""
_ROUNDING = 1e-9
"""A residual on a band's very edge is inside it."""


class EnvelopeResult(Resampled):
    """`columns` has the sorted residuals, with pointwise and simultaneous bands."""

    kind: Literal["envelope"] = "envelope"
    p_value: float
    """Of the largest departure from the simulated medians, measured in widths of the band."""
    outside_pointwise: int
    outside_simultaneous: int


class Envelope(Analysis):
    kind: Literal["envelope"]
    residual: ResidualKind = "quantile"
    replicates: Replicates = 999
    level: Level = 0.95
    seed: Seed = 0

    def check(self, spec: FitSpec) -> None:
        super().check(spec)
        require_known_starts(spec)
        if (spec.censoring or spec.background_hazard) and self.residual in ("response", "unit_deviance"):
            raise not_applicable(
                f"A censored row, or one with a background, has no {self.residual} residual. Use `quantile` or "
                "`deviance`."
            )
        if self.residual == "unit_deviance" and family_of(spec).holds_zeros and (spec.zero or spec.truncation):
            raise not_applicable("With `zero` or truncation, such a row has no unit_deviance residual. Use `quantile`.")

    def run(self, fitted: Fitted, progress: Progress) -> Answer:
        fitted = fitted.completed(self.seed).repeated()
        own = residual_columns(fitted.problem, fitted.coefficients, (self.residual,))[self.residual]
        order = np.argsort(own)
        ranks = _ranks(len(own), min(_MOST_RANKS, _MOST_KEPT // self.replicates))
        simulated = refitted_residuals(fitted, self.replicates, self.seed, progress)
        # [curve, rank], with the real residuals first.
        curves = np.concatenate([own[order[ranks]][None], *(r.ranked(self.residual, ranks) for r in simulated)])
        curves = curves[np.isfinite(curves).all(axis=1) | (np.arange(len(curves)) == 0)]
        failures = self.replicates + 1 - len(curves)
        notes = failure_notes(failures, self.replicates) + independence_notes(fitted.problem)

        tail = (1 - self.level) / 2
        # The real curve is counted with the simulated ones, which makes the test exact.
        lower, middle, upper, low_scale, high_scale = np.quantile(
            curves, [tail, 0.5, 1 - tail, *_WIDTH_QUANTILES], axis=0
        )
        below, above = middle - low_scale + 1e-12, high_scale - middle + 1e-12
        departures = np.maximum((middle - curves) / below, (curves - middle) / above).max(axis=1)
        reach = np.sort(departures)[::-1][min(int((1 - self.level) * len(curves) + 1e-9), len(curves) - 1)]
        bands = {
            "expected": middle,
            "lower": lower,
            "upper": upper,
            "simultaneous_lower": middle - reach * below,
            "simultaneous_upper": middle + reach * above,
        }
        scores, residual = ndtri((np.arange(len(own)) + 0.5) / len(own)), own[order]
        table = {name: np.interp(scores, scores[ranks], band) for name, band in bands.items()}

        def outside(prefix: str) -> int:
            return int(
                (
                    (residual < table[f"{prefix}lower"] - _ROUNDING) | (residual > table[f"{prefix}upper"] + _ROUNDING)
                ).sum()
            )

        result = EnvelopeResult(
            p_value=float(np.mean(~(departures < departures[0]))),
            outside_pointwise=outside(""),
            outside_simultaneous=outside("simultaneous_"),
            replicates=self.replicates,
            failures=failures,
            notes=notes,
        )
        return Answer(result, {"row": fitted.problem.table.rows[order], "residual": residual, **table})


def _ranks(count: int, most: int) -> Integers:
    """Every rank, or on many rows enough of them, closest together in the tails."""
    if count <= most:
        return np.arange(count)
    scores = np.linspace(1, -1, max(most, _FEWEST_RANKS)) * ndtri(0.5 / count)
    return np.unique((ndtr(scores) * count).astype(int))
