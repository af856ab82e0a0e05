"""Find the highest maximum of a likelihood, with no starting values, and say what kind it is."""

import numpy as np

from models.core.arrays import Array, spaced_rows
from models.core.progress import Progress, unreported
from models.core.records import Refusal, quoted
from models.distributions.family import Family
from models.likelihood.likelihood import Likelihood
from models.numerics.newton import Optima, Penalised, Stop, maximise
from models.optimise.anchoring import anchor
from models.optimise.climbs import Climbs, shape_grid
from models.optimise.maximum import Maximum, classify, is_runaway
from models.optimise.starts import assemble, least_squares_and_units, matched_start

_EXPLORED_WORK, _FEWEST_EXPLORED = 16_000, 1_000


def find_maximum(likelihood: Likelihood, intercepts: Array, progress: Progress = unreported) -> Maximum:
    """`intercepts` holds, for each parameter, the coefficients that add 1 to its predictor."""
    if likelihood.family.one_peak:
        found = _climb_once(likelihood, intercepts, progress)
        if found is not None:
            return found
    return _search(likelihood, intercepts, progress)


def _stages(likelihood: Likelihood, starts: int) -> list[Likelihood]:
    """Ever larger subsamples, then all the rows. The first is as large as so many starts can afford."""
    stages, fewest = [likelihood], max(_EXPLORED_WORK // starts, _FEWEST_EXPLORED, 25 * likelihood.width)
    while len(stages[0]) > 2 * fewest:
        stages.insert(0, stages[0].take(spaced_rows(len(stages[0]), max(len(stages[0]) // 8, fewest))))
    return stages


def _climb_once(likelihood: Likelihood, intercepts: Array, progress: Progress) -> Maximum | None:
    rows = len(likelihood) // 16
    pilot = (
        likelihood.take(spaced_rows(len(likelihood), rows)) if rows >= max(2000, 25 * likelihood.width) else likelihood
    )
    regression, units = least_squares_and_units(pilot, likelihood)
    start = matched_start(likelihood, intercepts, regression)
    if pilot is not likelihood:
        # The ridge holds a rare level that the subsample lacks.
        ridge = Penalised(pilot, start[0], np.diag(0.1 / units**2))
        rough = maximise(ridge, start, units, max_iterations=25, precision=1e-3)
        start = _closer(likelihood, rough, len(likelihood) / rows, units) if rough.converged[0] else rough.coefficients
    progress(0.3)
    optima = maximise(likelihood, start, units, max_iterations=80)
    found = classify(optima, 0, units) if optima.reached[0] else None
    if found is None or found.converged:
        return found
    shapes_hold = not is_runaway(found.covariance_factor, found.runaway)[likelihood.is_shape].any()
    return found if shapes_hold else None


def _closer(likelihood: Likelihood, rough: Optima, growth: float, units: Array) -> Array:
    """Newton steps with a subsample's information, which spares each pass over all the rows its costlier half."""
    point, last_gain = rough.coefficients, likelihood.size
    while True:
        gradient = likelihood.slopes(point)[1][0]
        step = np.linalg.solve(rough.information[0] * growth, gradient)
        gain = step @ gradient / 2
        if not (gain < last_gain / 3 and np.abs(step / units).max() < 0.1):
            return point  # The subsample is not like the whole.
        point, next_gain, last_gain = point + step, gain * gain / last_gain, gain
        if next_gain < 3e-11 * likelihood.size:
            return point


def _search(likelihood: Likelihood, intercepts: Array, progress: Progress) -> Maximum:
    """Climb from many shapes on a few rows, and carry the best climbs on to ever more rows."""
    shapes = shape_grid(likelihood.family, len(likelihood))
    first, *later = _stages(likelihood, len(shapes))
    regression, units = least_squares_and_units(first, likelihood)
    climbs = Climbs(intercepts, units, anchor(first.observations), regression)
    points = climbs.starts(first, shapes, scatter=len(likelihood) < 200)
    # On a subsample, a ridge keeps climbs off the plateaus from which more rows could not draw them.
    centre = assemble(likelihood, intercepts, regression, np.zeros(1), np.zeros((1, len(intercepts) - 1)))[0]
    rounds = [(first, 12, 40, 20), (first, 25, 16, 8), *((stage, 25, 6, 8) for stage in later)]
    rounds += [(likelihood, 40, 6, 3), (likelihood, 200, 0, 0)]
    best, height, iterations, spiked = None, -np.inf, 0, False
    previous, varied = first, list[Array]()
    for number, (stage, steps, most, margin) in enumerate(rounds):
        if stage is not previous:  # New rows may lie past the edge of every leader's distribution.
            points = np.concatenate([points, *varied, climbs.starts(stage, np.zeros((1, len(intercepts) - 1)) + 0.3)])
            varied = []
        previous = stage
        # A climb that gets as far as the last round is creeping along a ridge, and may stop sooner.
        ends = climbs.run(stage, points, steps, None if stage is likelihood else centre, 3e-4 if most else 2e-3)
        iterations += int(ends.optima.iterations.max())
        spiked |= bool(ends.spiked.any())
        if stage is likelihood:
            if ends.heights.max() > height:
                best, height = ends, ends.heights.max()
            # On few rows, or until one climb has a top, the highest may all be on their way up spikes.
            most = len(points) if most and (best is None or len(likelihood) < 100) else most
            going_on = ends.leaders(ends.optima.stop == Stop.EXHAUSTED, most, height - margin)
        else:
            going_on = ends.leaders(~ends.spiked, most, ends.optima.value[~ends.spiked].max(initial=-np.inf) - margin)
        if not going_on:
            break
        points = ends.optima.coefficients[going_on]
        if not number and len(shapes) >= 20:  # Tops that a subsample merges can be distinct in all the rows.
            varied = [points[:: -(len(points) // 6 + 1)]]
        progress((number + 1) / len(rounds))
    if best is None:
        raise _no_maximum(likelihood.family, spiked)
    member = int(best.heights.argmax())
    top, jacobian = classify(best.optima, member, units), best.jacobian[member]
    return Maximum(
        best.plain[member], top.value, jacobian @ top.covariance_factor, jacobian @ top.runaway, units, iterations
    )


def _no_maximum(family: Family, spiked: bool) -> Refusal:
    simpler = quoted(family.baseline) if family.baseline else "'lognormal' or 'loglogistic'"
    advice = f"Try a simpler family such as {simpler}, or fewer terms"
    if spiked:
        return Refusal(
            "unbounded_likelihood",
            f"The likelihood of {quoted(family.name)} has no maximum on these rows: it grows without bound as the "
            f"density piles up on a few of them. {advice}. If values are rounded, `rounded` censoring bounds it.",
        )
    return Refusal(
        "no_convergence",
        f"The fit of {quoted(family.name)} did not converge from any start. {advice}, and look for wild values.",
    )
