"""Find the highest maximum of a likelihood, with no starting values, and say what kind it is."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from models.arrays import Array, Mask, spaced_rows
from models.climbs import Climbs, shape_grid
from models.families.family import Family
from models.likelihood import Likelihood
from models.newton import Penalised, Stop, Summit, is_firm, maximise
from models.observations import Observations
from models.records import Refusal, quoted
from models.starts import Line, assemble, least_squares, matched_start

Progress = Callable[[float], None]

_EXPLORED_WORK, _FEWEST_EXPLORED = 16_000, 1_000
_RUNAWAY = 1e-4


@dataclass(frozen=True)
class Maximum:
    coefficients: Array
    value: float
    root: Array
    """Times its transpose, the inverse information in the directions that are held in place."""
    runaway: Array
    """The same in the directions that are not. It has no columns if the fit converged."""
    units: Array
    iterations: int

    @property
    def converged(self) -> bool:
        return not self.runaway.shape[1]


def unreported(_: float) -> None:
    """Progress that nobody is waiting for."""


def find_maximum(likelihood: Likelihood, ones: Array, progress: Progress = unreported) -> Maximum:
    """`ones` holds, for each parameter, the coefficients that add 1 to its predictor."""
    if likelihood.family.one_peak:
        found = _climb_once(likelihood, ones, progress)
        if found is not None:
            return found
    return _search(likelihood, ones, progress)


def _stages(likelihood: Likelihood, starts: int) -> list[Likelihood]:
    """Ever larger subsamples, then all the rows. The first is as large as so many starts can afford."""
    stages, fewest = [likelihood], max(_EXPLORED_WORK // starts, _FEWEST_EXPLORED, 25 * likelihood.width)
    while len(stages[0]) > 2 * fewest:
        stages.insert(0, stages[0].take(spaced_rows(len(stages[0]), max(len(stages[0]) // 8, fewest))))
    return stages


def line_and_units(pilot: Likelihood, likelihood: Likelihood) -> tuple[Line, Array]:
    line, units = least_squares(pilot), np.ones(likelihood.width)
    if not likelihood.family.shapes:
        return line, units
    rounding = 1e-10 * (1 + np.abs(line.coefficients).max())
    if not line.spread[0] > rounding:
        line = least_squares(likelihood)
    if not line.spread[0] > rounding:
        if likelihood.observations.upper is None:
            raise _perfect_fit(likelihood.family)
        line = replace(line, spread=np.ones(1))
    units[likelihood.spans[0]] = line.spread[0]
    return line, units


def _climb_once(likelihood: Likelihood, ones: Array, progress: Progress) -> Maximum | None:
    rows = len(likelihood) // 16
    pilot = (
        likelihood.take(spaced_rows(len(likelihood), rows)) if rows >= max(2000, 25 * likelihood.width) else likelihood
    )
    line, units = line_and_units(pilot, likelihood)
    start = matched_start(likelihood, ones, line)
    if pilot is not likelihood:
        # The ridge holds a rare level that the subsample lacks.
        ridge = Penalised(pilot, start[0], np.diag(0.1 / units**2))
        rough = maximise(ridge, start, units, max_iterations=25, precision=1e-3)
        start = _closer(likelihood, rough, len(likelihood) / rows, units) if rough.converged[0] else rough.coefficients
    progress(0.3)
    summit = maximise(likelihood, start, units, max_iterations=80)
    found = describe(summit, 0, units) if summit.reached[0] else None
    if found is None or found.converged:
        return found
    shapes_hold = not runs_away(found.root, found.runaway)[likelihood.spans[0].stop :].any()
    return found if shapes_hold else None


def _closer(likelihood: Likelihood, rough: Summit, growth: float, units: Array) -> Array:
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


def _search(likelihood: Likelihood, ones: Array, progress: Progress) -> Maximum:
    """Climb from many shapes on a few rows, and carry the best climbs on to ever more rows."""
    shapes = shape_grid(likelihood.family, len(likelihood))
    first, *later = _stages(likelihood, len(shapes))
    line, units = line_and_units(first, likelihood)
    climbs = Climbs(ones, units, anchor(first.observations), line)
    points = climbs.starts(first, shapes, scatter=len(likelihood) < 200)
    # On a subsample, a ridge keeps climbs off the plateaus from which more rows could not draw them.
    centre = assemble(likelihood, ones, line, np.zeros(1), np.zeros((1, len(ones) - 1)))[0]
    rounds = [(first, 12, 40, 20), (first, 25, 16, 8), *((stage, 25, 6, 8) for stage in later)]
    rounds += [(likelihood, 40, 6, 3), (likelihood, 200, 0, 0)]
    best, height, iterations, spiked = None, -np.inf, 0, False
    previous, varied = first, list[Array]()
    for number, (stage, steps, most, margin) in enumerate(rounds):
        if stage is not previous:  # New rows may lie past the edge of every leader's distribution.
            points = np.concatenate([points, *varied, climbs.starts(stage, np.zeros((1, len(ones) - 1)) + 0.3)])
            varied = []
        previous = stage
        # A climb that gets as far as the last round is creeping along a ridge, and may stop sooner.
        ends = climbs.run(stage, points, steps, None if stage is likelihood else centre, 3e-4 if most else 2e-3)
        iterations += int(ends.summit.iterations.max())
        spiked |= bool(ends.spiked.any())
        if stage is likelihood:
            if ends.heights.max() > height:
                best, height = ends, ends.heights.max()
            # On few rows, or until one climb has a top, the highest may all be on their way up spikes.
            most = len(points) if most and (best is None or len(likelihood) < 100) else most
            going_on = ends.leaders(ends.summit.stop == Stop.EXHAUSTED, most, height - margin)
        else:
            going_on = ends.leaders(~ends.spiked, most, ends.summit.value[~ends.spiked].max(initial=-np.inf) - margin)
        if not going_on:
            break
        points = ends.summit.coefficients[going_on]
        if not number and len(shapes) >= 20:  # Tops that a subsample merges can be distinct in all the rows.
            varied = [points[:: -(len(points) // 6 + 1)]]
        progress((number + 1) / len(rounds))
    if best is None:
        raise _no_maximum(likelihood.family, spiked)
    member = int(best.heights.argmax())
    top, jacobian = describe(best.summit, member, units), best.jacobian[member]
    return Maximum(best.plain[member], top.value, jacobian @ top.root, jacobian @ top.runaway, units, iterations)


def anchor(seen: Observations) -> float:
    """The probability in the middle of the rows that are not censored away."""
    lower, upper = seen.ends
    return float(np.clip((1 + np.mean(lower == -np.inf) - np.mean(upper == np.inf)) / 2, 0.02, 0.98))


def describe(summit: Summit, member: int, units: Array) -> Maximum:
    """Split a summit's inverse information into its firm and its runaway directions."""
    information = summit.information[member] * np.outer(units, units)
    # A top so flat that a standard error is over 100 is a limit in all but name.
    if summit.converged[member] and is_firm(information[None], _RUNAWAY)[0]:
        root = np.linalg.inv(np.linalg.cholesky(information)).T
        flat = np.zeros(len(units), dtype=bool)
    else:
        curvatures, axes = np.linalg.eigh(information)
        flat = curvatures <= max(_RUNAWAY, curvatures[0])
        root = axes / np.sqrt(np.where(flat, np.clip(curvatures, 1e-10, 1e-6), curvatures))
    root = root * units[:, None]
    value, iterations = float(summit.value[member]), int(summit.iterations[member])
    return Maximum(summit.coefficients[member], value, root[:, ~flat], root[:, flat], units, iterations)


def runs_away(firm: Array, runaway: Array) -> Mask:
    """For each line of the two roots, whether most of its variance is in runaway directions."""
    return np.asarray(np.greater(np.vecdot(runaway, runaway), np.vecdot(firm, firm)))


def _perfect_fit(family: Family) -> Refusal:
    return Refusal(
        "perfect_fit",
        f"The response is constant, or the model fits it exactly, so the likelihood of {quoted(family.name)} "
        "grows without bound. Check that no covariate is a copy of the response. If values are "
        "rounded, use `rounded` censoring.",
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
