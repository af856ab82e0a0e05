"""What can be learnt of a user's family by trying it: whether it is a distribution, and how to search it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
from scipy.special import expit

from models.core.arrays import Array, Mask
from models.core.records import Refusal, listing, quoted
from models.distributions.expressions import invalid_family
from models.distributions.family import Family
from models.distributions.moments import panel_nodes
from models.distributions.quantiles import log_odds_at, log_quantiles, standard_quantile
from models.numerics.jets import Jet, constants, variables

Own = TypeVar("Own", bound=Family)

_GENERIC = np.array([
    [0.37, 0.61, 0.23, 0.49, 0.31, 0.53, 0.43, 0.29],
    [-0.41, -0.27, -0.59, -0.33, -0.47, -0.21, -0.37, -0.51],
    [0.57, -0.39, 0.71, -0.19, 0.63, -0.45, 0.27, -0.35],
    [-0.53, 0.67, -0.25, 0.59, -0.31, 0.41, -0.61, 0.33],
])  # fmt: skip
"""Shapes on their links at which nothing is special, and then a log scale."""
_EVERYWHERE = np.sinh(np.linspace(-14, 14, 561) + 0.01)
"""Values of log z: close together near 0, and out to 600,000."""
_SLACK, _JUMP = 1e-7, 5e-3
_LOG_ODDS = np.linspace(-9, 9, 37)
_FAR_LOG_ODDS, _AGREEMENT = np.array([-25.0, -60.0, 25.0, 60.0]), 1e-7
_SINGULAR = 1e-6
"""The least singular value of the parameters' effects on the cdf, each of which has length 1."""
_STEP, _ROUGH = 1e-4, 1e-3


def _shapes(family: Family, point: Array) -> list[Array]:
    return list(point[: len(family.shapes) + family.needs_scale, None])


def flaw(raw: Family, family: Family, shapes: Sequence[Array]) -> str | None:
    """Why it is no distribution at these shapes. `raw` is the family with nothing mended."""
    law = raw.standard_law(Jet(_EVERYWHERE), constants(shapes))
    cdf = np.where(np.isnan(law.log_cdf.value), -np.expm1(law.log_survival.value), np.exp(law.log_cdf.value))
    is_known, z = ~np.isnan(cdf), np.exp(_EVERYWHERE.clip(-700, 700))
    known = np.flatnonzero(is_known)
    if not len(known):
        return "it is not a number at any z"
    cdf, z, first, last = cdf[known], z[known], known[0], known[-1]
    if not is_known[first:last].all():
        return f"it is not a number at z = {np.exp(_EVERYWHERE[first + np.argmin(is_known[first:last])]):.3g}"
    if (outside := np.abs(cdf - 0.5) > 0.5 + _SLACK).any():
        worst = np.argmin(np.where(outside, np.abs(np.log(z)) - np.minimum(np.abs(cdf - 0.5), 5), np.inf))
        return f"it is {cdf[worst]:.4g} at z = {z[worst]:.3g}"
    if (falls := np.diff(cdf) < -_SLACK).any():
        return f"it falls at z = {z[np.argmin(np.diff(cdf) * falls)]:.3g}"
    if cdf[0] > _ROUGH or cdf[-1] < 1 - _ROUGH:
        return f"it rises from {cdf[0]:.4g} at z = {z[0]:.3g} to {cdf[-1]:.4g} at z = {z[-1]:.3g}"
    edges = standard_quantile(raw, _LOG_ODDS, shapes)
    nodes = panel_nodes(edges[:-1], edges[1:])
    masses = np.vecdot(np.exp(family.standard_law(Jet(nodes.t), constants(shapes)).log_density.value), nodes.weight)
    if not (gaps := np.nan_to_num(np.abs(masses - np.diff(expit(_LOG_ODDS))), nan=1)).max() < _JUMP:
        return f"it jumps at z = {np.exp(edges[gaps.argmax()]):.3g}"
    return None


def _flat_end(family: Family, shapes: Sequence[Array]) -> str | None:
    edges = standard_quantile(family, _LOG_ODDS[[0, -1]], shapes)
    beyond = edges + np.array([-0.05, 0.05]) * np.diff(edges)
    beyond = np.append(beyond, edges + np.array([-0.3, 0.3]) * np.diff(edges))
    is_flat = family.standard_law(Jet(beyond), constants(shapes)).log_density.value == -np.inf
    return (
        f"it is flat beyond z = {np.exp(edges[is_flat.argmax() % 2]):.3g}, or its digits cancel there"
        if is_flat.any()
        else None
    )


def describe_shapes(family: Family, shapes: Sequence[Array]) -> str:
    named = [
        f"{own.name} = {own.link.invert(value).item():.3g}" for own, value in zip(family.shapes, shapes, strict=False)
    ]
    return f"With {', '.join(named)}, " if named else ""


def _no_cdf(family: Family, shapes: Sequence[Array], cause: str, advice: str = "") -> Refusal:
    where = describe_shapes(family, shapes) + cause
    return invalid_family(
        f"{quoted(family.name)} has no valid `cdf`, which must rise from 0 to 1 over all positive values. "
        f"{where[0].upper()}{where[1:]}.{advice}"
    )


def sound_points(raw: Family, family: Family) -> Array:
    """The generic points at which it is a distribution. It must be one at some."""
    every = [_shapes(family, point) for point in _GENERIC]
    causes = [flaw(raw, family, shapes) or _flat_end(raw, shapes) for shapes in every]
    if all(causes):
        raise _no_cdf(family, every[0], causes[0] or "")
    return np.asarray(_GENERIC[[cause is None for cause in causes]])


def require_sound(raw: Family, family: Family, shapes: Sequence[Array]) -> None:
    """At shapes that were given or fitted."""
    if cause := flaw(raw, family, shapes):
        raise _no_cdf(
            family, shapes, cause, " Give each shape a link that keeps it in its range, such as `atanh` for -1 to 1."
        )


def keeps_tails(raw: Family, careful: Family, point: Array) -> list[bool]:
    """Whether the expression keeps its digits far out below, and above."""
    shapes = _shapes(raw, point)
    t = Jet(standard_quantile(careful, _FAR_LOG_ODDS, shapes))
    is_kept = np.abs(raw.standard_law(t, constants(shapes)).log_odds.at.value / _FAR_LOG_ODDS - 1) < _AGREEMENT
    return [bool(own.all()) for own in is_kept.reshape(2, 2)]


def require_identifiable(family: Family, points: Array) -> None:
    for point in points:
        count = len(family.shapes)
        predictors = list(np.roll(point[: count + 1], 1)[:, None])
        logs = log_quantiles(family, _LOG_ODDS, predictors)
        slopes = family.law(logs, variables(predictors)).log_odds.at.first
        effects = np.nan_to_num([slopes.get(k, 0) + 0 * logs for k in range(count + 1)])
        sizes = np.linalg.norm(effects, axis=1)
        directions, values, _ = np.linalg.svd(effects / np.where(sizes > _SINGULAR, sizes, np.inf)[:, None])
        if values[-1] > _SINGULAR:
            return
    names = [name for name, share in zip(family.parameters, directions[:, -1], strict=True) if abs(share) > 0.01]
    cause = f"{listing(names)} do the same work. Take one out" if names[1:] else f"{listing(names)} has no effect"
    hint = ". The scale comes in through z, which is y over it" * ("scale" in names)
    raise Refusal("not_identifiable", f"The parameters of {quoted(family.name)} cannot be told apart: {cause}{hint}.")


def with_traits(family: Own, point: Array) -> Own:
    """Whether it truly needs its scale, which shape governs its spread, and whether its likelihood has one peak.

    It has one if log y is a location-scale family with a log-concave density (Burridge 1981).
    """
    count, shapes = len(family.shapes), _shapes(family, point)
    t = standard_quantile(family, _LOG_ODDS, shapes)

    def moved(place: int, by: float) -> Array:
        return standard_quantile(family, _LOG_ODDS, [own + by * (k == place) for k, own in enumerate(shapes)])

    if family.needs_scale and np.allclose(moved(count, 3), t, rtol=0, atol=1e-9):
        return with_traits(replace(family, needs_scale=False), point)
    own, is_pure = list(family.shapes), count == 0
    for k, shape in enumerate(own):
        ratios = np.log([np.diff(moved(k, by)) / np.diff(t) for by in (1, -2)]) / [[1], [-2]]
        if np.ptp(ratios) < 1e-6 < abs(ratios[0, 0]) and not any(each.spread_power for each in own):
            own[k], is_pure = replace(shape, spread_power=float(ratios[0, 0])), count == 1
    slopes = family.standard_law(variables([t])[0], constants(shapes)).log_density.first.get(0, 0) + 0 * t
    one_peak = is_pure and not family.needs_scale and bool((np.diff(slopes) < 0).all())
    return replace(family, shapes=tuple(own), one_peak=one_peak)


def loses_digits(family: Family, log_y: Array, predictors: Sequence[Array]) -> Mask:
    """Where its density is not the slope of its cdf, as computed."""
    law = family.law(log_y, constants(predictors))
    step = _STEP * np.minimum(np.exp(-law.log_odds.log_slope.value) * (1 + np.abs(law.log_odds.at.value)), 1)
    below, above = (log_odds_at(family, log_y + side * step, predictors) for side in (-1, 1))
    here = law.log_odds.at.value  # At a corner of the expression, one side agrees.
    gaps = [np.abs(np.log(rise / step) - law.log_odds.log_slope.value) for rise in (here - below, above - here)]
    return np.asarray(~(np.fmin(*gaps) < _ROUGH))
