"""The maximum of a modified family: climbs from the maximum of the family inside it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.special import logit

from models.core.arrays import Array, spaced_rows
from models.core.records import Refusal, quoted
from models.distributions.flexible import Spline
from models.distributions.modifiers import Cured, Modified, Shifted
from models.likelihood.likelihood import Likelihood
from models.likelihood.observations import Observations
from models.numerics.newton import Penalty, maximise
from models.optimise.anchoring import anchor
from models.optimise.climbs import Climbs
from models.optimise.global_search import DISTINCT_TOPS, NEARLY_AS_HIGH, highest
from models.optimise.maximum import Maximum, classify
from models.optimise.refusals import no_convergence
from models.optimise.single_climb import pilot_of, start_from_pilot
from models.optimise.starts import least_squares_and_units, mean_shape_offsets

Search = Callable[[Likelihood, Array], Maximum]

_FEW_CURED = -3.0
"""In log odds."""
_GAPS = 2.0 ** np.append(np.arange(5, -12, -1), np.arange(-12, -32, -2))
"""From a threshold to the least value, in deviations of y."""
_STEPS, _SLIGHT = 100, 2e-5


class NoInnerMaximum(Refusal):
    """The likelihood rises all the way to the least value."""


def staged_search(likelihood: Likelihood, intercepts: Array, search: Search) -> Maximum:
    """`search` finds the inner family's."""
    family = likelihood.family
    pilot = likelihood if isinstance(family, Shifted) else pilot_of(likelihood)
    regression, units = least_squares_and_units(pilot, likelihood)
    if isinstance(family, Modified):
        starts = np.array(list(_starts(pilot, intercepts, search)))
    else:
        levels = [0, 1 / regression.spread[0] - mean_shape_offsets(likelihood)[0], *[0] * (len(family.shapes) - 1)]
        starts = (levels @ intercepts)[None]
        starts[:, likelihood.scale_span] = regression.coefficients
    if pilot is not likelihood:
        best = maximise(pilot, starts, units, max_iterations=_STEPS // 4, precision=1e-4) if len(starts) > 1 else None
        starts = start_from_pilot(
            likelihood, pilot, starts if best is None else best.coefficients[[best.value.argmax()]], units
        )
    optima = maximise(likelihood, starts, units, max_iterations=_STEPS, slight=_SLIGHT)
    member = int(np.argmax(np.where(optima.reached, optima.value, -np.inf)))
    if optima.converged[member] or (optima.reached[member] and family.one_peak):
        top = classify(optima, member, units)
        others = optima.coefficients[
            optima.converged & (top.value - optima.value > DISTINCT_TOPS) & (top.value - optima.value < NEARLY_AS_HIGH)
        ]
        return _sound(likelihood, replace(top, others=others))
    climbs = Climbs(intercepts, units, anchor(likelihood.observations), regression)
    ends = climbs.run(likelihood, climbs.anchored(likelihood, len(starts)).anchored(optima.coefficients), 2 * _STEPS)
    if not np.isfinite(ends.heights).any():
        raise _falls() if family.knots else no_convergence(family)
    return _sound(likelihood, highest(ends, units, int(optima.iterations.max() + ends.optima.iterations.max())))


def _falls() -> Refusal:
    return Refusal(
        "not_monotone", "The spline that fits best falls somewhere, so it is no distribution. Use fewer `knots`."
    )


def _sound(likelihood: Likelihood, top: Maximum) -> Maximum:
    """Where the shapes have terms, some rows' splines may fall and others not. Predictions say which."""
    base = likelihood.family.base
    if (
        isinstance(base, Spline)
        and not base.rises(likelihood.take(spaced_rows(len(likelihood), 200)).predictors(top.coefficients[None])).any()
    ):
        raise _falls()
    return top


def inner_of(likelihood: Likelihood) -> Likelihood:
    assert isinstance(likelihood.family, Modified)
    width, penalty = likelihood.spans[-1].start, likelihood.penalty
    penalty = penalty and Penalty(penalty.centre[:width], penalty.precision[:width, :width])
    return Likelihood(
        likelihood.designs[:-1], likelihood.offsets[:-1], likelihood.family.inner, likelihood.observations, penalty
    )


def _starts(likelihood: Likelihood, intercepts: Array, search: Search) -> Iterator[Array]:
    inner, rows = inner_of(likelihood), likelihood.observations

    def start(own: Likelihood, level: float) -> Array:
        return np.asarray(
            np.pad(search(own, intercepts[:-1, : inner.width]).coefficients, (0, likelihood.width - inner.width))
            + level * intercepts[-1]
        )

    if isinstance(likelihood.family, Shifted):
        yield _threshold(likelihood, lambda level: start(inner.given(_less(rows, level)), level))
    elif isinstance(likelihood.family, Cured):
        share = (rows.case_weights[0] @ rows.open_above[0] + 0.5) / (rows.total + 1)
        with suppress(Refusal):  # As if all who have not failed were cured.
            yield start(inner.take(np.flatnonzero(~rows.open_above[0])), logit(share))
        yield start(inner, _FEW_CURED)
    else:
        yield start(inner, 0)


def _less(rows: Observations, threshold: float) -> Observations:
    moved = Observations(rows.lower, rows.upper, rows.floor, rows.ceiling).map(
        lambda own: np.where(own > -np.inf, np.log(np.maximum(np.exp(own) - threshold, 0)), own)
    )
    return replace(moved, weights=rows.weights, window=rows.window)


def _threshold(likelihood: Likelihood, start_at: Callable[[float], Array]) -> Array:
    """The highest inner top of the threshold's profile. At the least value itself the likelihood may have no bound."""
    rows = likelihood.observations
    least, points = np.exp(rows.ends[1].min()), np.full((len(_GAPS), likelihood.width), np.nan)
    heights = np.full(len(_GAPS), -np.inf)
    for k, gap in enumerate(_GAPS * likelihood.family.shapes[-1].unit):
        with suppress(Refusal):
            points[k] = start_at(least - gap)
            heights[k] = np.fmax(likelihood.values(points[[k]])[0], -np.inf)
        if -np.inf < heights[k] < heights.max() - NEARLY_AS_HIGH and heights.argmax():
            break
    is_top = (heights[1:-1] > heights[:-2]) & (heights[1:-1] >= heights[2:]) & np.isfinite(heights[:-2] + heights[2:])
    if is_top.any():
        return np.asarray(points[1 + np.argmax(np.where(is_top, heights[1:-1], -np.inf))])
    name = quoted(likelihood.family.name)
    if heights[0] > heights[1]:
        raise Refusal(
            "no_threshold",
            f"The likelihood rises as the `threshold` falls without end: the rows are not skewed as {name} is. "
            "Leave it out.",
        )
    raise NoInnerMaximum(
        "unbounded_likelihood",
        f"The likelihood of {name} grows as the `threshold` nears the least value, and has no other maximum. Leave the "
        "threshold out, or fit it with no covariates, where spacings can stand in.",
    )
