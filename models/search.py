"""Find the highest maximum of a likelihood, with no starting values, and say what kind it is."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from models.arrays import Array, Mask, spaced_rows
from models.climbs import Climbs, shape_grid, shape_starts
from models.families.family import Family
from models.likelihood import Likelihood
from models.newton import Penalised, Stop, Summit, maximise
from models.observations import Observations
from models.records import Refusal, quoted
from models.starts import Line, least_squares, matched_start

Progress = Callable[[float], None]

_EXPLORED_ROWS = 400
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


def _stages(likelihood: Likelihood, fewest: int, growth: int) -> list[Likelihood]:
    """Ever larger subsamples, then all the rows. Each starts close to the next one's answer."""
    stages = [likelihood]
    while (rows := len(stages[0]) // growth) >= max(fewest, 25 * likelihood.width):
        stages.insert(0, stages[0].take(spaced_rows(len(stages[0]), rows)))
    return stages


def _line_and_units(pilot: Likelihood, likelihood: Likelihood) -> tuple[Line, Array]:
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
    *pilots, _ = _stages(likelihood, 600, 16)
    line, units = _line_and_units([*pilots, likelihood][0], likelihood)
    start = matched_start(likelihood, ones, line)
    for pilot in pilots:
        # The ridge holds a rare level that the subsample lacks.
        ridge = Penalised(pilot, start[0], np.diag(0.1 / units**2))
        start = maximise(ridge, start, units, max_iterations=25, precision=1e-3).coefficients
    progress(0.3)
    summit = maximise(likelihood, start, units, max_iterations=80)
    found = describe(summit, 0, units) if summit.reached[0] else None
    if found is None or found.converged:
        return found
    shapes_hold = not runs_away(found.root, found.runaway)[likelihood.spans[0].stop :].any()
    return found if shapes_hold else None


def _search(likelihood: Likelihood, ones: Array, progress: Progress) -> Maximum:
    """Climb from many shapes on a few rows, and carry the best summits to ever more rows."""
    stages = _stages(likelihood, _EXPLORED_ROWS, 6)
    line, units = _line_and_units(stages[0], likelihood)
    climbs = Climbs(ones, units, _anchor(stages[0].observations), float(line.spread[0]))
    points = shape_starts(likelihood, ones, line, shape_grid(likelihood.family))
    # On a subsample a ridge keeps climbs off the plateaus, from which more rows could not draw them.
    centre, iterations, spiked = points[len(points) // 2], 0, False
    rounds = [
        (stages[0], 12, 16, 20.0),
        (stages[0], 25, 6, 8.0),
        *((stage, 25, 4, 8.0) for stage in stages[1:]),
    ]
    for number, (stage, steps, most, margin) in enumerate([*rounds, (likelihood, 250, 1, np.inf)]):
        found = climbs.run(stage, points, steps, None if stage is likelihood else centre)
        iterations += int(found.summit.iterations.max())
        spiked |= found.spiked.any()
        points = found.summit.coefficients[found.leaders(most, margin)]
        progress((number + 1) / (len(rounds) + 2))
        if not len(points) or (
            stage is likelihood and found.summit.converged[found.leaders(most, margin)].all()
        ):
            break
    # A converged climb is preferred to one that crept to the same height.
    ranks = np.where(
        found.summit.reached & ~found.spiked,
        found.summit.value + 1e-6 * found.summit.converged,
        -np.inf,
    )
    if np.isinf(ranks[best := int(np.argmax(ranks))]):
        raise (
            _unbounded(likelihood.family)
            if spiked
            else _no_convergence(likelihood.family, found.summit)
        )
    top, jacobian = describe(found.summit, best, units), found.jacobian[best]
    return Maximum(
        found.plain[best], top.value, jacobian @ top.root, jacobian @ top.runaway, units, iterations
    )


def _anchor(seen: Observations) -> float:
    """The probability in the middle of the rows that are not censored away."""
    lower, upper = seen.ends
    return float(
        np.clip((1 + np.mean(lower == -np.inf) - np.mean(upper == np.inf)) / 2, 0.02, 0.98)
    )


def describe(summit: Summit, member: int, units: Array) -> Maximum:
    """Split a summit's inverse information into its firm and its runaway directions."""
    information = summit.information[member] * np.outer(units, units)
    if summit.converged[member]:
        root = np.linalg.inv(np.linalg.cholesky(information)).T
        flat = np.zeros(len(units), dtype=bool)
    else:
        curvatures, axes = np.linalg.eigh(information)
        flat = curvatures <= max(_RUNAWAY, curvatures[0])
        root = axes / np.sqrt(np.where(flat, np.clip(curvatures, 1e-10, 1e-6), curvatures))
    root = root * units[:, None]
    value, iterations = float(summit.value[member]), int(summit.iterations[member])
    return Maximum(
        summit.coefficients[member], value, root[:, ~flat], root[:, flat], units, iterations
    )


def runs_away(firm: Array, runaway: Array) -> Mask:
    """For each line of the two roots, whether most of its variance is in runaway directions."""
    return np.greater(np.vecdot(runaway, runaway), np.vecdot(firm, firm))


def _perfect_fit(family: Family) -> Refusal:
    return Refusal(
        "perfect_fit",
        f"The response is constant, or the model fits it exactly, so the likelihood of {quoted(family.name)} "
        "grows without bound. Check that no covariate is a copy of the response. If values are "
        "rounded, use `rounded` censoring.",
    )


def _unbounded(family: Family) -> Refusal:
    return Refusal(
        "unbounded_likelihood",
        f"The likelihood of {quoted(family.name)} has no maximum on these rows: it grows without bound "
        "as the density piles up on a few of them. Try a family with fewer shapes, or fewer terms. "
        "If values are rounded, `rounded` censoring bounds it.",
    )


def _no_convergence(family: Family, summit: Summit) -> Refusal:
    cause = (
        "was still rising at the last step"
        if (summit.stop == Stop.EXHAUSTED).any()
        else "could not be followed further"
    )
    simpler = quoted(family.baseline) if family.baseline else "'lognormal' or 'loglogistic'"
    return Refusal(
        "no_convergence",
        f"The fit did not converge: the likelihood of {quoted(family.name)} {cause}. Try a simpler "
        f"family such as {simpler}, or fewer terms, and look for wild values in the data.",
    )
