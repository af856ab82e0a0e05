"""The maximum of a marginal likelihood, from that of the model without its random effects."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from models.core.arrays import Array
from models.core.progress import Progress
from models.core.records import Refusal
from models.likelihood.groups import shifts_of
from models.likelihood.marginal import NODES, ROUGHNESS, Marginal
from models.likelihood.problem import Problem
from models.numerics.newton import ALONE, Objective, Penalised, Penalty, maximise
from models.optimise.anchoring import RIDGE_LEVEL, Anchored, anchor
from models.optimise.climbs import ordinary_point
from models.optimise.maximum import Maximum, classify
from models.optimise.search import find_maximum
from models.optimise.spikes import is_spiked

_FIRST_DEVIATION = 0.5
"""In units."""
_HOLD = 1e-3
"""A ridge on the factors' entries. Beside a deviation of 0 some of them mean nothing, and would seem to run away."""
_NODES_SUFFICE = 0.005
"""What more of them may still add to the log-likelihood."""
_NEAR = 0.2
"""In units."""
_PRECISION, _SLIGHT = 1e-9, 2e-5
_PLAIN_STEPS, _ANCHORED_STEPS = 60, 150
_PILOT_LEVELS, _PILOT_RIDGE = 400, 0.1
"""Where there are many more levels, a climb on about so many comes first."""


def held_entries(marginal: Marginal) -> Penalty:
    precisions = np.append(np.zeros(marginal.likelihood.width), _HOLD / marginal.entry_units**2)
    return Penalty(0 * precisions, np.diag(precisions))


def marginal_maximum(problem: Problem, progress: Progress) -> tuple[Marginal, Maximum]:
    """With any penalty that the problem's likelihood has."""
    (first, *others), likelihood = problem.groupings, problem.likelihood
    pilot, step = problem, first.count // _PILOT_LEVELS
    if not others and step >= 4:
        pilot = problem.take(np.flatnonzero(first.codes % step == 0))
    plain = find_maximum(likelihood, problem.intercepts, lambda share: progress(share / 4))
    units = np.array([plain.units[span][:1].sum() or 1 for span in likelihood.spans])
    marginal = Marginal.of(likelihood, problem.groupings, units)
    start = np.append(plain.coefficients, _FIRST_DEVIATION * marginal.is_diagonal * marginal.entry_units)
    if pilot is not problem:
        rough = _objective(problem, Marginal.of(pilot.likelihood, pilot.groupings, units))
        rough = Penalised(rough, Penalty(start, np.diag(_PILOT_RIDGE / marginal.units**2)))
        start = maximise(
            rough, start[None], marginal.units, max_iterations=25, precision=1e-4, roughness=ROUGHNESS
        ).coefficients[0]
        _add_nodes(marginal, start)
    top = climbed(problem, marginal, start)
    if not likelihood.family.one_peak:
        top = _again(problem, marginal, start, top)
    progress(0.6)
    # The pilot's maximum was as good a place to count the nodes, unless it was far off.
    is_counted = top and pilot is not problem and np.abs((top.coefficients - start) / marginal.units).max() < _NEAR
    while top and not is_counted and _add_nodes(marginal, top.coefficients):
        top = climbed(problem, marginal, top.coefficients)
    if top is None:
        raise Refusal(
            "no_convergence",
            "The fit with its random effects did not converge. Where groups have one or two rows, their deviation may "
            "not be told from the family's own spread. Try fewer effects, or a family with fewer shapes.",
        )
    return marginal, top


def _add_nodes(marginal: Marginal, point: Array) -> bool:
    """Until more would change nothing. Whether any were added."""
    ladder, before = NODES[marginal.groupings[0].width] if marginal.nodes > 1 else (), marginal.nodes
    value = marginal.value(point) if ladder else 0
    for nodes in (own for own in ladder if own > before):
        if abs((finer := replace(marginal, nodes=nodes).value(point)) - value) < _NODES_SUFFICE:
            break
        marginal.nodes, value = nodes, finer
    return marginal.nodes > before


def _penalty(problem: Problem, marginal: Marginal) -> Penalty:
    own, width = held_entries(marginal), problem.likelihood.width
    own.precision[:width, :width] = problem.likelihood.held
    return own


def _objective(problem: Problem, marginal: Marginal) -> Objective:
    return Penalised(marginal, _penalty(problem, marginal))


def climbed(problem: Problem, marginal: Marginal, start: Array) -> Maximum | None:
    """With too few nodes the value and its gradient disagree, and a climb sticks. It then goes on with more."""
    top, end = _climb(problem, marginal, start)
    with suppress(np.linalg.LinAlgError):
        while top is None and end is not None and _add_nodes(marginal, end):
            top, end = _climb(problem, marginal, end)
    return top


def _climb(problem: Problem, marginal: Marginal, start: Array) -> tuple[Maximum | None, Array | None]:
    """Plain steps, and then anchored ones for a shape that is on a ridge. A top, or else the point where it stuck."""
    objective, units = _objective(problem, marginal), marginal.units
    optima = maximise(
        objective,
        start[None],
        units,
        max_iterations=_PLAIN_STEPS,
        precision=_PRECISION,
        slight=_SLIGHT,
        roughness=ROUGHNESS,
    )
    if optima.converged[0] or (optima.reached[0] and problem.family.one_peak):
        return classify(optima, 0, units, len(marginal.entry_units)), None
    intercepts = np.pad(problem.intercepts, ((0, 0), (0, len(marginal.entry_units))))
    anchored = Anchored(problem.likelihood, intercepts, anchor(problem.likelihood.observations), units[0], 1, objective)
    optima = maximise(
        anchored, anchored.anchored(optima.coefficients), units,
        max_iterations=_ANCHORED_STEPS, precision=_PRECISION, level=10 * RIDGE_LEVEL, roughness=ROUGHNESS / 10,
    )  # fmt: skip
    (point,), (jacobian,), _ = anchored.plain(optima.coefficients, ALONE)
    if _is_spiked(marginal, point):
        return None, None
    if not optima.reached[0]:
        return None, point
    top = classify(optima, 0, units, len(marginal.entry_units))
    factor, runaway = jacobian @ top.covariance_factor, jacobian @ top.runaway
    return replace(top, coefficients=point, covariance_factor=factor, runaway=runaway), None


def _is_spiked(marginal: Marginal, point: Array) -> bool:
    try:
        modes = marginal.modes(point)
    except np.linalg.LinAlgError:
        return True
    given = marginal.likelihood.shifted(modes.joint.shifts(modes.scores))
    return bool(is_spiked(given, point[None, : given.width], marginal.units[0])[0])


def _again(problem: Problem, marginal: Marginal, start: Array, top: Maximum | None) -> Maximum | None:
    """Without the effects the shapes had to imitate them. So they are searched again, beside a draw of the effects.

    Both searches may lead to a limit that suits those effects alone, so ordinary shapes are then tried too.
    """
    point, likelihood = start if top is None else top.coefficients, problem.likelihood
    with suppress(Refusal, np.linalg.LinAlgError):
        modes = marginal.modes(point)
        effects = modes.joint.effects(modes.drawn(np.random.default_rng(0)))
        plain = find_maximum(likelihood.shifted(shifts_of(problem.groupings, effects)), problem.intercepts)
        top = _higher(problem, marginal, top, np.append(plain.coefficients, point[likelihood.width :]))
    if top and top.converged:
        return top
    ordinary = ordinary_point(likelihood, likelihood, problem.intercepts)
    return _higher(problem, marginal, top, np.append(ordinary, start[likelihood.width :]))


def _higher(problem: Problem, marginal: Marginal, top: Maximum | None, start: Array) -> Maximum | None:
    """Of a top, and the one that is reached from another start."""
    nodes = marginal.nodes
    other = climbed(problem, marginal, start)
    if top and marginal.nodes > nodes:  # Heights compare only at the same nodes.
        top = climbed(problem, marginal, top.coefficients)
    return other if other and (top is None or other.value > top.value + _NODES_SUFFICE) else top
