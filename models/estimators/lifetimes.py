"""What a reader should know of a cured share or a threshold."""

import numpy as np
from scipy.special import expit

from models.core.arrays import Array, spaced_rows
from models.core.records import Note
from models.distributions.quantiles import highest_log_odds, log_odds_at
from models.likelihood.problem import Problem

_STILL_TO_FAIL = 0.05
"""Of those who are left at the end of follow-up (Selukar and Othus 2023)."""
_ROWS = 500


def lifetime_notes(problem: Problem, coefficients: Array) -> list[Note]:
    if problem.spec.cure is None and not problem.spec.threshold:
        return []
    family, likelihood, notes = problem.family, problem.likelihood, []
    predictors = likelihood.take(spaced_rows(len(likelihood), _ROWS)).predictors(coefficients[None])
    if problem.spec.cure is not None:
        last = likelihood.observations.lower.max(keepdims=True)
        left, cured = (
            expit(-own).mean() for own in (log_odds_at(family, last, predictors), highest_log_odds(family, predictors))
        )
        message = (
            f"Follow-up is too short to tell a cured share. Of those who are left at {np.exp(last.item()):.4g}, "
            f"the fit has {1 - cured / left:.0%} still to fail, so `cure` rests on the family's tail, not on the data."
        )
        notes += [Note(code="short_follow_up", message=message)] * bool(1 - cured / left > _STILL_TO_FAIL)
    if problem.spec.threshold and predictors[-1].item() < 0:
        below = expit(log_odds_at(family, np.full(1, -700.0), predictors)).mean()
        message = (
            f"The threshold is negative, so the fit has {below:.2g} of its probability below 0. "
            "Quantiles there are given as 0."
        )
        notes.append(Note(code="negative_threshold", message=message))
    return notes
