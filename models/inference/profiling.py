"""Take the profiles that a model keeps, so that it gives the intervals of r* without its rows."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from models.core.arrays import Array, Integers
from models.distributions.family import ZERO
from models.distributions.tracking import TrackedQuantiles
from models.inference.estimands import Differentiable, LinearForms
from models.inference.expansion import (
    OTHER_SCORES,
    SCORE,
    SPARSE,
    AxisProfile,
    Expansion,
    Outpost,
    Profiled,
    SparseAxes,
)
from models.inference.information import (
    NEGLIGIBLE_SHIFT,
    PLENTY_OF_ROWS,
    events,
    fitted_units,
    has_plenty_everywhere,
    level_forms,
    sparsities,
)
from models.inference.neighbourhood import Neighbourhood, Outposts
from models.inference.signed_roots import bound_depths
from models.inference.slices import slices_of
from models.inference.uncertainty import Wald
from models.numerics.jets import dense, variables
from models.numerics.newton import Evaluation

_CROWDING = 0.5
"""Many coefficients make every axis sparse: their number over the events counts for this much of its own sparsity."""
_OUTPOST_DEPTHS = np.array([0.7, 1.3, 1.8])
"""Points on the way in from a shape's limit, spread over a 95% interval."""
_AROUND_THE_MIDDLE, _HIGH_QUANTILE = np.array([-3.0, -1.0, 0.5, 2.0]), 4.6
"""In log odds: quantiles about the middle of the events, and the 99th percentile, which is often asked for."""
_RIDGE, _ALONG_RIDGE = 0.25, 1.3
"""Levels this sparse may lie on a ridge that leads to a limit, so points at this score along them are outposts too."""
_MOST_SPARSITY = 1e6
"""It stands for more in JSON, which has no infinity."""


def expansion_of(near: Neighbourhood, others: Array, design_effect: float = 1) -> Expansion | None:
    """`others` are the search's other tops. None if the information is singular."""
    problem, fit, factor = near.problem, near.fits[0], near.factors[0]
    if not np.isfinite(factor).all():
        return None
    axes, levels = _axes(near)
    sparsity, measured = np.zeros(axes.shape[1]), slice(levels if has_plenty_everywhere(problem) else None)
    sparsity[measured] = sparsities(near.sample, fit, axes[:, measured])
    if levels and (count := events(problem.likelihood.observations)) < problem.n:
        # Far out in a tail a small move counts for much, so the scale's level is set to rest on the events alone.
        sparsity *= np.fmax(1, 1 / (max(count, 1) * sparsity[levels - 1]))
    least = sparsity[:levels].min() if levels else 0
    is_shifted = (len(fit) + 2) * np.sqrt(sparsity[:levels]) > NEGLIGIBLE_SHIFT
    sparsity = np.clip(np.nan_to_num(sparsity, nan=np.inf), _CROWDING * len(sparsity) * least, _MOST_SPARSITY)
    is_curved = sparsity > 1 / PLENTY_OF_ROWS
    if 2 * is_curved.sum() > near.affordable_walks:
        is_curved[levels:] = False
    is_curved[:levels] |= is_shifted

    wald = Wald(problem.transform @ fit, problem.transform @ axes, problem.transform @ near.runaway_factor)
    bounds, inward = _from_limits(near, wald, design_effect)
    points = [others.reshape(-1, len(fit)), inward]
    has_limits = not problem.family.one_peak or problem.likelihood.observations.floor is not None
    if has_limits and (sparsity[:levels] > _RIDGE).any():
        points.append(
            _both_ways(near, _dual_forms(near, axes, np.arange(levels)), levels, _outposts(near), _ALONG_RIDGE)[
                2
            ].reshape(-1, len(fit))
        )
    outposts, stretch = _outposts(near, *points), 1.0
    is_hard = not problem.family.one_peak and (len(outposts.depths) or (sparsity[:levels] > SPARSE).any())
    slices = slices_of(problem, fit, outposts.points) if is_hard else []
    profiles, sparse = _profiles(
        near, axes, np.flatnonzero(is_curved), sparsity, levels, _outposts(near) if slices else outposts
    )
    if not is_curved.all():
        shifted = fit + sum(each.shift * axes[:, each.axis] for each in profiles)
        spreads = [problem.family.scale_of(fitted_units(near.sample, point).tolist()) for point in (shifted, fit)]
        stretch = float(np.clip(np.nan_to_num(spreads[0] / spreads[1], nan=1), 1, 2))
    return Expansion(
        wald,
        Profiled(
            sparsities=sparsity.tolist(),
            profiles=profiles,
            sparse=sparse,
            stretch=stretch,
            slices=slices,
            outposts=[
                Outpost(depth=depth, coefficients=(problem.transform @ point).tolist())
                for point, depth in zip(*outposts, strict=True)
            ],
            bounds=(bounds[0] @ problem.transform.T).tolist(),
            other_bounds=(bounds[1:] @ problem.transform.T).tolist(),
        ),
    )


def _axes(near: Neighbourhood) -> tuple[Array, int]:
    """A factor of the covariance, and how many of its first columns move the parameters' levels.

    The shapes' levels come first and then the scale's, each with all that follows it left free. The rest move one
    column of a design each, so that a level of a factor with few events has an axis to itself.
    """
    family, factor = near.problem.family, near.factors[0]
    forms = list(level_forms(near.sample) @ factor)
    levels = [form for form in (*family.shapes_of(forms), family.scale_of(forms)) if form.any()]
    return factor @ np.linalg.qr(np.vstack([*levels, factor[near.free]]).T).Q, len(levels)


def _profiles(
    near: Neighbourhood, axes: Array, curved: Integers, sparsity: Array, levels: int, outposts: Outposts
) -> tuple[list[AxisProfile], list[SparseAxes]]:
    """An axis whose profile has no end is marked as sparse in `sparsity`."""
    if not len(curved):
        return [], []
    transform = near.problem.transform
    (lower, upper), rates, points = _both_ways(near, _dual_forms(near, axes, curved), len(curved), _outposts(near))
    points = points @ transform.T
    # The slopes of the root at the two ends give the profile's bend, and so its middle.
    bends = np.clip(np.nan_to_num(rates[1] - rates[0]) * SCORE / 4, (lower - upper) / 4, (upper - lower) / 4)
    shifts = (lower + upper) / 2 - bends
    sparsity[curved] = np.maximum(sparsity[curved], ~np.isfinite(shifts))
    is_sparse, is_level = sparsity[curved] > SPARSE, curved < levels
    groups = []
    if levels > 1 and is_sparse[is_level].any():
        sparsity[curved[is_level]] = np.maximum(sparsity[curved[is_level]], 2 * SPARSE)  # An edge is as rough for each.
        quantiles = _TypicalQuantiles.of(near)
        edge = [
            points[:, is_level],
            _both_ways(near, quantiles, len(quantiles.tracked.log_odds), outposts)[2] @ transform.T,
        ]
        groups.append(
            SparseAxes(
                axes=curved[is_level].tolist(), edge=np.concatenate(edge, axis=1).reshape(-1, len(transform)).tolist()
            )
        )
        curved, shifts, is_sparse, points = (
            curved[~is_level],
            shifts[~is_level],
            is_sparse[~is_level],
            points[:, ~is_level],
        )
    profiles = []
    for axis, shift, ends, own in zip(curved.tolist(), shifts, points.swapaxes(0, 1).tolist(), is_sparse, strict=True):
        if own:
            groups.append(SparseAxes(axes=[axis], edge=ends))
        else:
            profiles.append(AxisProfile(axis=axis, shift=shift, lower=ends[0], upper=ends[1]))
    return profiles, groups


def _dual_forms(near: Neighbourhood, axes: Array, some: Integers) -> LinearForms:
    """Each of these axes is the path of one form, which moves by 1 along it and not at all along the others."""
    forms = np.zeros((len(some), len(axes)))
    forms[:, near.free] = np.linalg.inv(axes[near.free])[some]
    return LinearForms(forms @ near.problem.whitened(np.eye(len(axes))))


def _both_ways(
    near: Neighbourhood, estimands: Differentiable, count: int, outposts: Outposts, score: float = SCORE
) -> tuple[Array, Array, Array]:
    """By side and estimand: the distance to the end, its slope in the root there, and the coefficients."""
    which = np.tile(np.arange(count), 2)
    ends, last = near.ends(estimands, which, np.repeat([-score, score], count), outposts)
    distances = ends - estimands.each(np.tile(near.fits @ near.problem.transform.T, (len(which), 1)), which).value
    points = np.where(np.isfinite(last.coefficients), last.coefficients, near.fits)
    return distances.reshape(2, count), (last.score / last.fall).reshape(2, count), points.reshape(2, count, -1)


@dataclass(frozen=True)
class _TypicalQuantiles:
    """Log quantiles at the mean of each predictor. Their profiles' ends go round the region of the levels."""

    tracked: TrackedQuantiles
    forms: Array
    """[parameter, user's coefficient]."""
    offsets: Array

    @classmethod
    def of(cls, near: Neighbourhood) -> "_TypicalQuantiles":
        likelihood = near.sample
        forms = level_forms(likelihood) @ near.problem.whitened(np.eye(likelihood.width))
        offsets = np.array([0.0 if offset is None else offset.mean() for offset in likelihood.offsets])
        observations = likelihood.observations
        weights = observations.case_weights[0] * (observations.ends[1][0] > ZERO)
        weights /= weights.sum()
        middle = logit((1 + weights @ observations.open_below[0] - weights @ observations.open_above[0]) / 2)
        log_odds = np.append(middle + _AROUND_THE_MIDDLE, _HIGH_QUANTILE)
        return cls(TrackedQuantiles(likelihood.family, log_odds), forms, offsets)

    def each(self, points: Array, which: Integers) -> Evaluation:
        family, predictors = self.tracked.family, variables((points @ self.forms.T + self.offsets).T)
        quantile = family.scale_of(predictors) + self.tracked.at(family.relative_shapes(predictors), which)
        slopes, bends = dense(quantile, len(predictors))
        return Evaluation(quantile.value, slopes @ self.forms, -self.forms.T @ bends @ self.forms)


def _from_limits(near: Neighbourhood, wald: Wald, design_effect: float) -> tuple[Array, Array]:
    """The runaway coefficients' ends [score, point, coefficient], and points on the way from a shape's limit."""
    forms, nothing = np.eye(len(wald.centre)), np.empty((0, len(wald.centre)))
    if near.is_at_a_limit and near.sample.observations.floor is not None:
        # Every row's scale can run away. At one coefficient's end the others may still carry it off, so a typical
        # row's has an end of its own.
        forms = np.vstack(
            [forms, near.problem.family.scale_of(list(level_forms(near.sample))) @ near.problem.whitened(forms)]
        )
    coefficients = LinearForms(forms)
    which = np.flatnonzero(np.isnan(wald.standard_errors(coefficients)))[: near.affordable_walks]
    if not len(which):
        return nothing[None], nothing
    has_room = near.lacks_events and 3 * len(which) <= near.affordable_walks
    scores = np.array([SCORE, *OTHER_SCORES * has_room])
    depths = np.repeat(bound_depths(near, scores), len(which)) * np.sqrt(design_effect)
    walks = near.walks_inward(coefficients, np.tile(which, len(scores)), depths)
    bounds = near.plain.walk(coefficients, walks).last.coefficients.reshape(len(scores), len(which), -1)
    bounds = bounds[:, np.isfinite(bounds[0]).all(axis=1)]
    bounds = bounds if np.isfinite(bounds).all() else bounds[:1]
    if not near.is_at_a_limit:
        return bounds, nothing
    held = np.repeat(np.flatnonzero(~near.free), len(_OUTPOST_DEPTHS))
    whitened = LinearForms(near.problem.whitened(np.eye(len(wald.centre))))
    walks = near.walks_inward(whitened, held, np.resize(_OUTPOST_DEPTHS, len(held)))
    return bounds, near.plain.walk(whitened, walks).last.coefficients


def _outposts(near: Neighbourhood, *groups: Array) -> Outposts:
    """Those of the points at which the likelihood is a number."""
    points = np.concatenate([near.fits, *groups])
    heights = near.problem.likelihood.values(points) if len(points) > 1 else np.zeros(1)
    depths = np.sqrt(2 * np.maximum(heights[0] - heights[1:], 0))
    return Outposts(points[1:][np.isfinite(depths)], depths[np.isfinite(depths)])
