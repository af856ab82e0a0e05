"""What the estimators share."""

from dataclasses import dataclass, field

from models.core.arrays import Array, Mask
from models.core.records import Note, Refusal
from models.inference.intervals import Intervals
from models.inference.levels import RandomEffects
from models.inference.results import Extras
from models.likelihood.problem import Problem


@dataclass(frozen=True)
class Estimate:
    """All but `intervals` in the problem's whitened coefficients."""

    coefficients: Array
    covariance_factor: Array
    intervals: Intervals
    iterations: int
    value: float | None = None
    """The log-likelihood of log y there, if the estimator has it already."""
    runaway: Array | None = None
    draws: Array | None = None
    row_weights: Array | None = None
    extras: Extras = field(default_factory=Extras)
    notes: list[Note] = field(default_factory=list)
    problem: Problem | None = None
    """If the estimator has changed it: with its edf, or with larger bases."""
    precisions: Array | None = None
    """Of a penalty, on each of the user's coefficients."""
    is_dropped: Mask | bool = False
    """The user's coefficients that are exactly zero."""
    random: RandomEffects | None = None


def check_linex(loss: str, linex_a: float | None) -> None:
    if linex_a is not None and (loss != "linex" or not linex_a):
        raise Refusal("invalid_request", "`linex_a` goes with the `linex` loss, and cannot be 0.")
