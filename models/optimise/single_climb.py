"""The maximum for a family with one peak: one Newton climb, begun on a subsample if there are many rows."""

from dataclasses import replace

import numpy as np

from models.core.arrays import Array, spaced_rows
from models.core.progress import Progress
from models.distributions.family import MeanFamily
from models.likelihood.likelihood import Likelihood
from models.numerics.newton import Optima, Penalised, Penalty, maximise
from models.optimise.maximum import Maximum, classify, is_runaway
from models.optimise.starts import PILOT_ROWS, least_squares_and_units, matched_start, subsample_size

_MOST_STEPS = 80
"""Generous for a climb that usually takes under ten. One that needs more is left to the global search."""
_AT_A_LIMIT = 2e-5
"""What a long step may still promise. Much nearer to a limit, rounding would take over."""
_PILOT_THINNING = 16
"""The pilot has one row in this many: its steps cost little, and it still lands near the maximum."""
_PILOT_STEPS = 25
"""The pilot gives only a start, so a slow climb on it is cut short."""
_PILOT_PRECISION = 1e-3
"""More would be lost in the pilot's sampling error."""
_PILOT_RIDGE = 0.1
"""Holds the coefficient of a rare level that the pilot lacks, and is slight beside thousands of rows."""
_LEAST_SHRINKAGE = 3
"""If a step's gain is not this many times below the last, the pilot's information is not like the whole's."""
_LONGEST_CHEAP_STEP = 0.1
"""In units. These steps are taken without a look at the likelihood, so they must be short."""
_NEGLIGIBLE_GAIN = 3e-11
"""For each row. It is inside the solver's default precision, so one full pass can then confirm the maximum."""


def single_climb(likelihood: Likelihood, intercepts: Array, progress: Progress) -> Maximum | None:
    """None if the climb fails or a shape runs away, which are cases for the global search."""
    pilot = pilot_of(likelihood)
    regression, units = least_squares_and_units(pilot, likelihood)
    start = matched_start(likelihood, intercepts, regression)
    if pilot is not likelihood:
        start = start_from_pilot(likelihood, pilot, start, units)
    progress(0.3)
    # The limits of a mean family are other families, and its way there is straight.
    has_limits = isinstance(likelihood.family.without_zero, MeanFamily)
    optima = maximise(likelihood, start, units, max_iterations=_MOST_STEPS, slight=_AT_A_LIMIT * has_limits)
    if not optima.reached[0]:
        return None
    found = classify(optima, 0, units)
    if (
        not (found.converged or has_limits)
        and is_runaway(found.covariance_factor, found.runaway)[likelihood.is_shape].any()
    ):
        return None
    return found


def pilot_of(likelihood: Likelihood) -> Likelihood:
    """A subsample, or the likelihood itself if it has too few rows to spare."""
    rows = len(likelihood) // _PILOT_THINNING
    if rows < subsample_size(likelihood, PILOT_ROWS):
        return likelihood
    pilot, own = likelihood.take(spaced_rows(len(likelihood), rows)), likelihood.penalty
    return replace(pilot, penalty=Penalty(own.centre, own.precision / _PILOT_THINNING)) if own else pilot


def start_from_pilot(likelihood: Likelihood, pilot: Likelihood, start: Array, units: Array) -> Array:
    """A better `start`, which is [1, coefficient]."""
    penalised = Penalised(pilot, Penalty(start[0], np.diag(_PILOT_RIDGE / units**2)))
    rough = maximise(penalised, start, units, max_iterations=_PILOT_STEPS, precision=_PILOT_PRECISION)
    if not rough.converged[0]:
        return rough.coefficients
    return _cheap_steps(likelihood, rough, len(likelihood) / len(pilot), units)


def _cheap_steps(likelihood: Likelihood, rough: Optima, growth: float, units: Array) -> Array:
    """Newton steps with the gradient of all the rows and the pilot's information, times `growth`.

    That spares each pass over all the rows its costlier half.
    """
    point, last_gain = rough.coefficients, likelihood.size
    while True:
        gradient = likelihood.slopes(point)[1][0]
        step = np.linalg.solve(rough.information[0] * growth, gradient)
        gain = step @ gradient / 2
        if not (gain < last_gain / _LEAST_SHRINKAGE and np.abs(step / units).max() < _LONGEST_CHEAP_STEP):
            return point
        point = point + step
        next_gain = gain * gain / last_gain  # The gains fall geometrically.
        if next_gain < _NEGLIGIBLE_GAIN * likelihood.size:
            return point
        last_gain = gain
