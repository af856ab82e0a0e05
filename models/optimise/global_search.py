"""The highest maximum for a family that may have several.

Climbs start from shapes all over the family's range, on a subsample if there are many rows. After each round
of Newton steps the highest few go on, to ever more rows. The answer is the highest top reached on all the rows.

The numbers here trade time against the chance of missing the highest top, and no theory fixes them.
`benchmarks/convergence.py` measures that chance: run it after changing one.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from models.core.arrays import Array, spaced_rows
from models.core.progress import Progress
from models.likelihood.likelihood import Likelihood
from models.numerics.newton import Stop
from models.optimise.anchoring import RIDGE_LEVEL, anchor
from models.optimise.climbs import FEW_ROWS, NEUTRAL_SHAPE, Climbs, Ends, far_shapes, shape_grid
from models.optimise.maximum import Maximum, classify
from models.optimise.refusals import no_convergence, unbounded_likelihood
from models.optimise.starts import assemble, least_squares_and_units, subsample_size


class Round(NamedTuple):
    steps: int
    """The most Newton steps that a climb takes."""
    survivors: int
    """The most climbs that go on to the next round."""
    margin: float
    """How far below the highest log-likelihood a survivor may be."""
    level: float = RIDGE_LEVEL
    """The gain below which a climb has levelled, as in `maximise`."""


_EXPLORE = Round(steps=12, survivors=40, margin=20)
"""From every start. A few steps say little about where a climb will end, so many survive."""
_NARROW = Round(steps=25, survivors=16, margin=8)
"""On the same rows, for long enough that most climbs reach their tops."""
_GROW = Round(steps=25, survivors=6, margin=8)
"""Once on each larger set of rows, where each survivor costs more."""
_FINISH = Round(steps=40, survivors=6, margin=3)
"""On all the rows, for the climbs that are still rising."""
_CREEP = Round(steps=200, survivors=0, margin=0, level=2e-3)
"""A climb that gets this far is creeping along a ridge: it has many steps, and counts as level sooner."""

_FIRST_STAGE_WORK = 16_000
"""Rows times starts. A family with few starts can afford to explore on more rows."""
_FIRST_STAGE_ROWS = 1_000
"""The fewest, however many starts there are: a smaller subsample's tops say less about the whole's."""
_STAGE_GROWTH = 8
"""The most by which the rows multiply. More would make fewer stages, each starting farther from its tops."""
_SCATTER_BELOW_ROWS = 200
"""On fewer rows the slopes can have several maxima too, so they vary between starts."""
_RESERVES, _STARTS_FOR_RESERVES = 6, 20
"""Tops that a subsample merges can be distinct in all the rows. So if there are many starts, a few varied
survivors of the first round are held back, and join again on the next stage."""
NEARLY_AS_HIGH = 3.4
"""A top lower than the best by more than this is outside its 99% intervals."""
DISTINCT_TOPS, _MOST_OTHER_TOPS = 0.01, 4
"""Climbs along one ridge level off within the first of each other. Each other top costs every interval a walk."""


def global_search(likelihood: Likelihood, intercepts: Array, progress: Progress) -> Maximum:
    """Refuses if no climb reaches a top."""
    shapes = shape_grid(likelihood.family, len(likelihood))
    first, *later = _stages(likelihood, len(shapes))
    schedule = [
        (first, _EXPLORE),
        (first, _NARROW),
        *((stage, _GROW) for stage in later),
        (likelihood, _FINISH),
        (likelihood, _CREEP),
    ]
    regression, units = least_squares_and_units(first, likelihood)
    climbs = Climbs(intercepts, units, anchor(first.observations), regression)
    zero_shapes = np.zeros((1, len(intercepts) - 1))
    # On a subsample, a ridge penalty keeps climbs off the plateaus from which more rows could not draw them.
    penalty_centre = assemble(likelihood, intercepts, regression, np.zeros(1), zero_shapes)[0]

    points = climbs.starts(first, shapes, scatter=len(likelihood) < _SCATTER_BELOW_ROWS)
    reserves = points[:0]
    best: Ends | None = None
    best_height = -np.inf
    iterations = 0
    tops: list[Ends] = []
    any_spiked = False
    previous_stage = first
    for number, (stage, this_round) in enumerate(schedule, start=1):
        if stage is not previous_stage:
            # New rows may lie past the edge of every survivor's distribution, so a fresh start joins them.
            points = np.concatenate([points, reserves, climbs.starts(stage, zero_shapes + NEUTRAL_SHAPE)])
            reserves = points[:0]
            previous_stage = stage

        if stage is likelihood:
            ends = climbs.run(stage, points, this_round.steps, level=this_round.level)
            tops.append(ends)
            if ends.heights.max() > best_height:
                best, best_height = ends, ends.heights.max()
            # On few rows, or until one climb has a top, the highest may all be on their way up spikes.
            keep_all = best is None or len(likelihood) < FEW_ROWS
            survivors = _survivors_on_all_rows(ends, this_round, best_height, keep_all=keep_all)
        else:
            ends = climbs.run(stage, points, this_round.steps, penalty_centre, this_round.level)
            survivors = _survivors_on_subsample(ends, this_round)
        iterations += int(ends.optima.iterations.max())
        any_spiked |= bool(ends.spiked.any())

        points = ends.optima.coefficients[survivors]
        if this_round is _EXPLORE and len(far := far_shapes(likelihood.family)):
            far = climbs.starts(first, far)  # They begin too low to survive the first round's few steps.
            if len(shapes) >= _STARTS_FOR_RESERVES:
                stride = len(points) // _RESERVES + 1
                reserves = np.concatenate([points[::-stride], far])  # Evenly through the ranking, from the lowest up.
            points = np.concatenate([points, far])
        if not len(points):
            break
        progress(number / len(schedule))

    if best is None:
        raise unbounded_likelihood(likelihood.family) if any_spiked else no_convergence(likelihood.family)
    return replace(highest(best, units, iterations), others=_other_tops(tops, best_height))


def _stages(likelihood: Likelihood, starts: int) -> list[Likelihood]:
    """Ever larger subsamples, then all the rows. The first is as large as so many starts can afford."""
    fewest = subsample_size(likelihood, max(_FIRST_STAGE_WORK // starts, _FIRST_STAGE_ROWS))
    stages = [likelihood]
    while (rows := len(stages[0])) > 2 * fewest:  # A stage must at least halve the rows to pay for itself.
        stages.insert(0, stages[0].take(spaced_rows(rows, max(rows // _STAGE_GROWTH, fewest))))
    return stages


def _survivors_on_subsample(ends: Ends, this_round: Round) -> list[int]:
    """Climbs that have reached a top go on too, since more rows will move it."""
    best = ends.optima.value[~ends.spiked].max(initial=-np.inf)
    return ends.leaders(~ends.spiked, this_round.survivors, best - this_round.margin)


def _survivors_on_all_rows(ends: Ends, this_round: Round, best_height: float, *, keep_all: bool) -> list[int]:
    """Only climbs that ran out of steps go on. `keep_all` lifts the limit on their number, but not the margin."""
    if not this_round.survivors:
        return []
    most = len(ends.plain) if keep_all else this_round.survivors
    return ends.leaders(ends.optima.stop == Stop.EXHAUSTED, most, best_height - this_round.margin)


def _other_tops(rounds: list[Ends], best_height: float) -> Array:
    """[top, coefficient], highest first."""
    heights, points = np.concatenate([each.heights for each in rounds]), np.concatenate([each.plain for each in rounds])
    kept, last = [], best_height
    for member in np.argsort(-heights).tolist():
        if best_height - NEARLY_AS_HIGH < heights[member] < last - DISTINCT_TOPS:
            kept.append(member)
            last = heights[member]
    return points[kept[:_MOST_OTHER_TOPS]]


def highest(ends: Ends, units: Array, iterations: int) -> Maximum:
    """The highest top, carried from anchored coefficients to the likelihood's own."""
    member = int(ends.heights.argmax())
    top, jacobian = classify(ends.optima, member, units), ends.jacobian[member]
    return Maximum(
        ends.plain[member], top.value, jacobian @ top.covariance_factor, jacobian @ top.runaway, units, iterations
    )
