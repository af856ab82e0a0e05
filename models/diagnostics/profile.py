"""Profile likelihoods, their intervals, and the slices that the gamma-Maxwell paper draws."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import ndtri

from models.core.arrays import Array
from models.core.progress import Progress
from models.core.records import Note, Number, Record, Refusal, listing
from models.core.specification import FitSpec, Level
from models.diagnostics.analysis import (
    Analysis,
    Answer,
    Findings,
    independence_notes,
    require_plain_maximum,
    require_true_likelihood,
)
from models.inference.dispersion import dispersion_of
from models.inference.estimands import LinearForms
from models.inference.fitted import Fitted
from models.inference.profile import Spring
from models.optimise.refits import batches

_MOST_ROUNDS = 30
"""An ordinary side takes about five points. The rest are for one that levels off, or must be bisected."""
_STIFFNESS = 1e3
"""The spring's, over the profile's own curvature: it rests near its aim, and leaves the problem well conditioned."""
_PRECISION = 1e-9
"""Tighter than a refit's default, because the stiff spring magnifies an error in the slope."""
_FIRST_STEPS, _LATER_STEPS = 4, 3.5
"""A step is the way to the cutoff over this: enough points to draw, and the fourth lands past the cutoff."""
_RUNAWAY_STEPS = 8
"""A runaway coefficient has no standard error, so its first step is at least its own size over this."""
_MOST_LOST = 4
"""The failed refits after which a side is given up."""
_SHALLOW_FOR_STEP, _SHALLOW_FOR_END = 0.01, 0.1
"""Below these depths a point's slope says too little to set the next step, or to place the end."""
_FAR_SCALES, _FAR_ESTIMATES, _LEVEL_FALL = 30, 2, 0.01
"""A side is open once it is this many scales and estimates out, and as far again would lose under this much."""
_DEPTH_TOLERANCE, _BRACKET_TOLERANCE = 0.01, 1e-4
"""The end is found once a depth is this near the cutoff (a Newton step follows), or a bracket so few scales wide."""


class Curve(Record):
    parameter: str
    term: str
    estimate: float
    lower: Number
    upper: Number
    """Null if the interval has no end on that side."""
    values: list[float]
    loglik: list[Number]
    """At each value, with every other coefficient maximised again."""
    slice: list[Number]
    """At each value, with the others held at their estimates. It is too narrow to give an interval."""


class ProfileResult(Findings):
    kind: Literal["profile"] = "profile"
    cutoff: float
    """The log-likelihood at the ends of the intervals."""
    profiles: list[Curve]


class Profile(Analysis):
    kind: Literal["profile"]
    terms: list[str] | None = None
    """Only the coefficients with these terms or parameters. By default all."""
    level: Level | None = None
    """By default the fit's."""

    def check(self, spec: FitSpec) -> None:
        super().check(spec)
        require_true_likelihood(spec, "A profile likelihood")
        require_plain_maximum(spec, "A profile likelihood")

    def run(self, fitted: Fitted, progress: Progress) -> Answer:
        labels, likelihood = fitted.model.labels, fitted.likelihood
        if unknown := set(self.terms or ()) - {word for label in labels for word in label}:
            raise Refusal(
                "unknown_term",
                f"The fit has no term {listing(sorted(unknown))}. It has {listing(t for _, t in labels)}.",
            )
        wanted = [j for j, label in enumerate(labels) if self.terms is None or set(label) & set(self.terms)]
        critical = float(ndtri((1 + (self.level or fitted.model.spec.level)) / 2))
        notes = independence_notes(fitted.problem)
        if fitted.model.held_shape is not None:
            ratio = max(dispersion_of(fitted.problem, fitted.coefficients).ratio, 1)
            critical *= np.sqrt(ratio)
            message = (
                f"The counts may be overdispersed, so `cutoff` lies {ratio:.3g} times as far down (quasi-likelihood)."
            )
            notes.append(Note(code="overdispersed", message=message))
        top = float(likelihood.values(fitted.coefficients[None])[0])
        walks = [_Walk.of(fitted, j, side, critical) for j in wanted for side in (-1, 1)]
        for round_number in range(_MOST_ROUNDS):
            going = [walk for walk in walks if walk.aim is not None]
            for batch in batches(len(going), likelihood) if going else ():
                _advance(fitted, going[batch], top)
                progress(min(round_number / 8, 0.95))
        top += float(likelihood.jacobian[0])
        curves = [_curve(fitted, down, up, top) for down, up in zip(walks[::2], walks[1::2], strict=True)]
        notes += [note for walk in walks for note in walk.notes(*labels[walk.index])]
        return Answer(ProfileResult(cutoff=top - critical**2 / 2, profiles=curves, notes=notes))


class _Point(NamedTuple):
    distance: float
    """From the estimate, outwards."""
    depth: float
    """√(2 × the fall in log-likelihood), which is nearly straight in the distance."""
    fall: float
    """The log-likelihood's slope downwards."""
    coefficients: Array


@dataclass
class _Walk:
    """One side of one coefficient's profile: out until the likelihood is low enough, then to the end itself."""

    index: int
    origin: float
    side: int
    scale: float
    """The standard error, or the natural size of a coefficient that runs away."""
    critical: float
    """The depth at the interval's end."""
    direction: Array
    """How the whitened coefficients move with the distance, at the estimate."""
    points: list[_Point]
    aim: float | None
    """The distance to try next, or None when the walk is over."""
    end: float = np.nan
    lost: list[float] = field(default_factory=list)
    """The aims at which the refit failed."""

    @classmethod
    def of(cls, fitted: Fitted, index: int, side: int, critical: float) -> "_Walk":
        contrast, origin = fitted.problem.transform[index], fitted.model.coefficients[index]
        points = [_Point(0, 0, 0, fitted.coefficients)]
        if fitted.runs_away[index]:
            scale = float(np.linalg.norm(contrast * fitted.refitter.units))
            return cls(
                index, origin, side, scale, critical, 0 * contrast, points, max(scale, abs(origin) / _RUNAWAY_STEPS)
            )
        reach = contrast @ fitted.covariance_factor
        scale = float(np.linalg.norm(reach))
        return cls(
            index,
            origin,
            side,
            scale,
            critical,
            side * fitted.covariance_factor @ reach / scale**2,
            points,
            scale * critical / _FIRST_STEPS,
        )

    def start(self, aim: float) -> Array:
        """Straight on from the points inside, which follows one ridge where there are several."""
        *earlier, last = [point for point in self.points if point.distance < aim] or self.points[:1]
        direction = (
            (last.coefficients - earlier[-1].coefficients) / (last.distance - earlier[-1].distance)
            if earlier
            else self.direction
        )
        return last.coefficients + direction * (aim - last.distance)

    def record(self, point: _Point | None) -> None:
        assert self.aim is not None
        if point is None or point.distance <= 0:
            self.lost.append(self.aim)
        else:
            self.points = sorted([*self.points, point], key=lambda each: each.distance)
        self.aim = None if len(self.lost) > _MOST_LOST else self._next_aim()

    def _next_aim(self) -> float | None:
        past = next((k for k, point in enumerate(self.points) if point.depth > self.critical), None)
        return self._aim_outwards() if past is None else self._aim_at_end(past)

    def _aim_outwards(self) -> float | None:
        """The next distance while every point is inside the interval, or None if the profile has levelled off."""
        last = self.points[-1]
        is_far = last.distance > _FAR_SCALES * self.scale + _FAR_ESTIMATES * abs(self.origin)
        if is_far and last.fall * last.distance < _LEVEL_FALL:
            return None
        step = last.distance + self.scale  # At most about double the distance.
        if last.fall > 0 and last.depth > _SHALLOW_FOR_STEP:
            step = min(self.critical / _LATER_STEPS * last.depth / last.fall, step)
        halfway_to_lost = (last.distance + min(self.lost, default=np.inf)) / 2
        return min(last.distance + step, halfway_to_lost)

    def _aim_at_end(self, past: int) -> float | None:
        """Set `end` by Newton's method or bisection, given the first point past it. None once it is found."""
        inside, outside = self.points[past - 1 : past + 1]
        nearer = min(inside, outside, key=lambda point: abs(point.depth - self.critical))
        newton = nearer.distance + (self.critical - nearer.depth) * nearer.depth / max(nearer.fall, 1e-300)
        is_between = inside.distance <= newton <= outside.distance
        self.end = (
            newton if is_between and nearer.depth > _SHALLOW_FOR_END else (inside.distance + outside.distance) / 2
        )
        settled = (
            abs(nearer.depth - self.critical) < _DEPTH_TOLERANCE
            or outside.distance - inside.distance < _BRACKET_TOLERANCE * self.scale
        )
        return None if settled else self.end

    def notes(self, parameter: str, term: str) -> list[Note]:
        if not np.isnan(self.end):
            return []
        which = f"The interval of {parameter}: {term} has no {'lower' if self.side < 0 else 'upper'} end"
        if self.lost:
            return [Note(code="profile_lost", message=f"{which} as far as the profile could be followed.")]
        return [Note(code="open_interval", message=f"{which}: the likelihood levels off above the cutoff.")]


def _advance(fitted: Fitted, walks: list[_Walk], top: float) -> None:
    """Add a point to each walk, with one batch of refits. `top` is the maximum log-likelihood of log y."""
    forms = np.vstack([walk.side * np.eye(1, fitted.likelihood.width, walk.index) for walk in walks])
    transform, each = fitted.problem.transform, np.arange(len(walks))
    contrasts = forms @ transform
    aims, origins = np.array([walk.aim for walk in walks]), contrasts @ fitted.coefficients
    stiffness = _STIFFNESS / np.array([walk.scale for walk in walks]) ** 2
    pinned = Spring(fitted.likelihood, LinearForms(forms), transform, each, 0 * each, origins + aims, stiffness)
    starts = np.array([walk.start(aim) for walk, aim in zip(walks, aims, strict=True)])
    found = fitted.refitter.climb(pinned, starts, precision=_PRECISION).coefficients
    distances = np.vecdot(found, contrasts) - origins
    depths = np.sqrt(2 * np.maximum(top - fitted.likelihood.values(found), 0))
    for walk, *point in zip(walks, distances, depths, stiffness * (aims - distances), found, strict=True):
        walk.record(_Point(*point) if np.isfinite(point[1]) else None)


def _curve(fitted: Fitted, down: _Walk, up: _Walk, top: float) -> Curve:
    parameter, term = fitted.model.labels[up.index]
    moves = np.array([-point.distance for point in down.points[:0:-1]] + [point.distance for point in up.points])
    depths = np.array([point.depth for point in down.points[:0:-1] + up.points])
    alone = fitted.problem.whitened(np.eye(1, fitted.likelihood.width, up.index)[0])
    held = fitted.likelihood.values(fitted.coefficients + np.outer(moves, alone)) + fitted.likelihood.jacobian[0]
    return Curve(
        parameter=parameter,
        term=term,
        estimate=up.origin,
        lower=up.origin - down.end,
        upper=up.origin + up.end,
        values=(up.origin + moves).tolist(),
        loglik=(top - depths**2 / 2).tolist(),
        slice=held.tolist(),
    )
