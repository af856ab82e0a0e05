"""Find the highest maximum of a likelihood, with no starting values, and say what kind it is."""

from dataclasses import replace

import numpy as np

from models.core.arrays import Array
from models.core.progress import Progress, unreported
from models.distributions.flexible import Spline
from models.distributions.modifiers import Modified
from models.likelihood.likelihood import Likelihood
from models.numerics.newton import Penalty
from models.optimise.anchoring import anchor
from models.optimise.climbs import Climbs
from models.optimise.global_search import global_search, highest
from models.optimise.maximum import Maximum
from models.optimise.single_climb import single_climb
from models.optimise.staged import staged_search
from models.optimise.starts import least_squares_and_units, mean_shape_offsets, zero_log_odds

_JOINT_STEPS = 60


def find_maximum(likelihood: Likelihood, intercepts: Array, progress: Progress = unreported) -> Maximum:
    """`intercepts` is [parameter, coefficient]: the coefficients that add 1 to each parameter's predictor."""
    if isinstance(likelihood.family, Modified | Spline):
        return staged_search(likelihood, intercepts, find_maximum)
    if likelihood.family.one_peak:
        found = single_climb(likelihood, intercepts, progress)
        if found is not None:
            return found
    if likelihood.family.positive and not likelihood.family.positive.holds_zeros:
        return _in_two_parts(likelihood, intercepts, progress)
    return global_search(likelihood, intercepts, progress)


def _in_two_parts(likelihood: Likelihood, intercepts: Array, progress: Progress) -> Maximum:
    """The hard search is for the positive rows alone. From its top, one climb takes in the zeros."""
    above, width = likelihood.take(np.flatnonzero(~likelihood.observations.open_below[0])), likelihood.spans[-1].start
    penalty = likelihood.penalty and Penalty(
        likelihood.penalty.centre[:width], likelihood.penalty.precision[:width, :width]
    )
    positive = Likelihood(
        above.designs[:-1], above.offsets[:-1], likelihood.family.without_zero, above.observations, penalty
    )
    top = find_maximum(positive, intercepts[:-1, :width], progress)
    start = (zero_log_odds(likelihood) - mean_shape_offsets(likelihood)[-1]) * intercepts[-1]
    start[:width] = top.coefficients
    regression, units = least_squares_and_units(positive, positive)
    climbs = Climbs(
        intercepts, np.append(units, np.ones(len(start) - width)), anchor(positive.observations), regression
    )
    ends = climbs.run(likelihood, climbs.anchored(likelihood, 1).anchored(start[None]), _JOINT_STEPS)
    if not np.isfinite(ends.heights[0]):
        return global_search(likelihood, intercepts, progress)
    others = np.tile(ends.plain, (len(top.others), 1))
    others[:, :width] = top.others.reshape(-1, width)
    return replace(highest(ends, climbs.units, top.iterations + int(ends.optima.iterations[0])), others=others)
