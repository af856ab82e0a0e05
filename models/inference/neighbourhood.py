"""A fit's likelihood near its maximum, ready for profiles."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr
from scipy.special import chdtrc, fdtrc, ndtri, ndtri_exp, stdtr

from models.core.arrays import Array, Integers, Mask
from models.distributions.catalogue import FAMILIES
from models.inference.estimands import Differentiable, LinearForms
from models.inference.information import Matched, fitted_units, weighted_sample
from models.inference.profile import Correction, Ends, Profiler, Walks, first_steps
from models.inference.skovgaard import ScoreCovariances, modified_ratio, modified_root
from models.likelihood.episodes import joined
from models.likelihood.likelihood import Likelihood
from models.likelihood.problem import Problem
from models.numerics.newton import Evaluation, Objective, Penalised, Penalty, Stop
from models.numerics.special import LOG_2
from models.optimise.climbs import ordinary_point
from models.optimise.maximum import is_runaway
from models.optimise.refits import Refitter

_FROZEN, _TETHERED = 1e8, 1e-5
"""Precisions that hold a runaway coefficient at its limit: firmly, or only so that Newton's method can end."""
_WEAK_SHAPE = 0.1
"""A standard error on the link. A less certain shape lies on a curved ridge, which a sample of rows cannot follow."""
_SAFE_SHAPE_STEP = 1.5
"""On the link. A walk's first step moves a shape at most about twice this far."""
_SHORTFALL = 0.1
"""An outpost is walked from unless it promises less than an end by this share of the arm."""
_WORK = 3e10
"""What the profiles of one request may cost, in floating-point operations: a few seconds."""
_PASSES, _ROW_WORK = 15, 4e4
"""A walk takes about so many Newton steps. The second is a row's share of their arithmetic and of the expectations."""


class Outposts(NamedTuple):
    """Points [outpost, coefficient] far from a fit, and the roots of their likelihood ratios."""

    points: Array
    depths: Array


@dataclass(frozen=True)
class Neighbourhood:
    """All in whitened coefficients. `fits` has one for each member of the problem's observations.

    Only a single fit can be at a boundary. Its runaway coefficients are then held, and the rest are `free`.
    """

    problem: Problem
    fits: Array
    covariance_factor: Array
    runaway_factor: Array
    """Those of the first fit."""

    @cached_property
    def sample(self) -> Likelihood:
        likelihood = self.problem.likelihood
        return weighted_sample(likelihood, self.fits[0]) if len(self.fits) == 1 else likelihood

    @cached_property
    def _likelihood(self) -> Objective:
        """The whole, or a sample that is matched to it."""
        likelihood, sample = self.problem.likelihood, self.sample
        is_weak = (self._runs_away | (np.linalg.norm(self.covariance_factor, axis=1) > _WEAK_SHAPE))[
            likelihood.is_shape
        ]
        has_every_event = sample.observations.closed.sum() == likelihood.observations.closed.sum()
        if sample is likelihood or (is_weak.any() and not has_every_event):
            return likelihood
        return Matched.of(sample, self.fits[0], likelihood(self.fits))

    @cached_property
    def _runs_away(self) -> Mask:
        return is_runaway(self.covariance_factor, self.runaway_factor)

    @cached_property
    def is_at_a_limit(self) -> bool:
        """Whether the family itself turns into another: a shape runs away, or under truncation the scale of events."""
        likelihood = self.sample
        if self._runs_away[likelihood.is_shape].any():
            return True
        if likelihood.observations.floor is None or not self.runaway_factor.size:
            return False
        held, moved = (
            likelihood.scale_design.times(own[likelihood.scale_span].T).T
            for own in (self.covariance_factor, self.runaway_factor)
        )
        return bool((is_runaway(held, moved) & likelihood.observations.closed[0]).any())

    @property
    def lacks_events(self) -> bool:
        """Whether what runs away does so because some rows are all censored on one side."""
        return self.problem.likelihood.observations.upper is not None and not self.is_at_a_limit

    @cached_property
    def free(self) -> Mask:
        """All but one coefficient for each runaway direction: a shape's, where one runs away."""
        free, runaway = np.ones(self.fits.shape[1], dtype=bool), self.runaway_factor
        if runaway.size:
            preference = np.where(self._runs_away, 1.0 + self.problem.likelihood.is_shape, 1e-3)
            directions = np.nan_to_num(runaway.T / np.linalg.norm(runaway, axis=1)) * preference
            free[qr(directions, mode="r", pivoting=True)[1][: runaway.shape[1]]] = False
        return free

    def _among_free(self, matrices: Array) -> Array:
        return matrices if self.free.all() else matrices[:, self.free][:, :, self.free]

    @cached_property
    def _at_fits(self) -> Evaluation:
        return self._likelihood(self.fits, np.arange(len(self.fits)))

    @cached_property
    def factors(self) -> Array:
        """[member, coefficient, direction]: factors of the free coefficients' covariance. NaN if there is none."""
        information, found = self._among_free(self._at_fits.information), np.zeros((*self.fits.shape, self.free.sum()))
        try:
            found[:, self.free] = np.linalg.inv(np.linalg.cholesky(information, upper=True))
        except np.linalg.LinAlgError:
            # On a ridge only the search's own coefficients keep enough digits.
            return self.covariance_factor[None] if len(self.fits) == 1 and self.free.all() else found + np.nan
        return found

    @cached_property
    def _covariances(self) -> ScoreCovariances:
        subjects = joined(self.problem.likelihood)
        is_split = subjects is not self.problem.likelihood
        return ScoreCovariances(weighted_sample(subjects, self.fits[0]) if is_split else self.sample, self.fits)

    @property
    def is_regular(self) -> bool:
        """Whether r* exists. It needs the other outcomes that each row might have had, on a range that is known."""
        return not (self.problem.likelihood.observations.hides_more or self.problem.spec.threshold)

    def _corrected(self, points: Array, members: Integers, scores: Array, gradients: Array, held: Array) -> Array:
        if not self.is_regular:
            return scores * np.nan
        modified = self._modified(points, members, scores, gradients, held)
        if least_squares_df(self.problem) is None:
            return modified
        # Here the root's law is known exactly, if the estimand leaves sigma alone.
        moves_sigma = gradients[:, self.problem.likelihood.is_shape].any(axis=1)
        return np.where(moves_sigma, modified, self._as_least_squares(scores))

    def _as_least_squares(self, scores: Array) -> Array:
        """The normal scores that these roots would have in least squares on as many rows and coefficients."""
        problem = self.problem
        df = problem.n - problem.likelihood.width + 1
        return np.asarray(np.copysign(ndtri(stdtr(df, -np.sqrt(df * np.expm1(scores**2 / problem.n)))), scores))

    def _stand_in(self, scores: Array, gradients: Array) -> Array:
        """For r*. At the limit of a truncated family the scale drops out. So for what depends on it, the ratio is
        the highest over one more direction, and has about two degrees of freedom (Davies 1987).
        """
        scores, likelihood = self._as_least_squares(scores), self.problem.likelihood
        drops_out = gradients[:, likelihood.scale_span].any(axis=1) & (likelihood.observations.floor is not None)
        return np.where(drops_out, np.copysign(ndtri_exp(-(scores**2) / 2 - LOG_2), scores), scores)

    def _modified(self, points: Array, members: Integers, scores: Array, gradients: Array, held: Array) -> Array:
        crosses, gains = self._covariances(points, members)
        informations = (self._at_fits.information[members], self._covariances.information[members], held, crosses)
        observed, expected, held, crosses = map(self._among_free, informations)
        return -modified_root(-scores, gradients[:, self.free], observed, expected, held, crosses, gains[:, self.free])

    @cached_property
    def _refitter(self) -> Refitter:
        likelihood = self.problem.member(0).likelihood
        units = np.repeat(fitted_units(likelihood, self.fits[0]), [design.width for design in likelihood.designs])
        rows = likelihood if len(self.fits) > 1 or self._likelihood is self.problem.likelihood else self.sample
        return Refitter(rows, self.problem.intercepts, self.fits[0], units, at_boundary=False)

    def _profiler(self, precision: Array | None, correction: Correction | None) -> Profiler:
        objective = (
            self._likelihood if precision is None else Penalised(self._likelihood, Penalty(self.fits[0], precision))
        )
        # The bound of a level with no events is exact as it stands.
        is_exact = not self.problem.likelihood.is_shape.any() or (
            correction is None and not self.free.all() and self.lacks_events
        )
        stand_in = None if is_exact else self._stand_in
        transform, tops = self.problem.transform, self._at_fits.value
        return Profiler(objective, self._refitter, transform, self.fits, tops, correction, stand_in)

    @cached_property
    def modified(self) -> Profiler:
        """By r*, in the free coefficients."""
        return self._profiler(None if self.free.all() else np.diag(_FROZEN * ~self.free), self._corrected)

    @cached_property
    def plain(self) -> Profiler:
        """By r, in all the coefficients."""
        if self.free.all() or self.is_at_a_limit:
            return self._profiler(None, None)
        return self._profiler(_TETHERED * self._runaway_projection / self._refitter.units[0] ** 2, None)

    @cached_property
    def _runaway_projection(self) -> Array:
        basis = np.linalg.qr(self.runaway_factor).Q
        return np.asarray(basis @ basis.T)

    @cached_property
    def affordable_walks(self) -> int:
        likelihood = self._refitter.likelihood
        dense = sum(len(design.dense) for design in likelihood.designs)
        work = _PASSES * (2 * len(likelihood) * dense**2 + likelihood.width**3) + _ROW_WORK * len(likelihood)
        return max(int(_WORK / work), 2 * len(likelihood.designs))

    def _gradients(self, estimands: Differentiable, which: Integers, points: Array) -> tuple[Array, Array]:
        values, gradients, _ = estimands.each(points @ self.problem.transform.T, which)
        return values, gradients @ self.problem.transform

    def walks(self, estimands: Differentiable, which: Integers, goals: Array, members: Integers | None = None) -> Walks:
        """From the fits."""
        members = np.zeros(len(which), dtype=np.intp) if members is None else members
        values, gradients = self._gradients(estimands, which, self.fits[members])
        factors = self.factors if len(self.fits) == 1 else self.factors[members]
        steps = np.matvec(factors, slopes := np.vecmat(gradients, factors))
        errors = np.linalg.norm(slopes, axis=1)
        shape_steps = np.abs(steps[:, self.problem.likelihood.is_shape]).max(axis=1, initial=0) / errors
        scales = errors * np.minimum(1, _SAFE_SHAPE_STEP / shape_steps)
        tangents = steps / errors[:, None] ** 2
        return Walks(which, members, goals, values, self.fits[members], tangents, scales, first_steps(goals))

    def walks_from(self, walks: Walks, estimands: Differentiable, starts: Array, depths: Array) -> Walks:
        """The same walks from other points, [walk, coefficient], whose likelihood ratios have these roots."""
        steps = np.sign(walks.goals) * np.sqrt(np.maximum(walks.goals**2 - depths**2, 0))
        origins = self._gradients(estimands, walks.which, starts)[0]
        return replace(walks, starts=starts, origins=origins, tangents=0 * starts, first_steps=steps)

    def ends(self, estimands: Differentiable, which: Integers, goals: Array, outposts: Outposts) -> Ends:
        """By r* from the fit, or by r from the outpost that promises most, whichever is farther."""
        walks = self.walks(estimands, which, goals)
        found, (points, depths) = self.modified.walk(estimands, walks), outposts
        if not len(depths):
            return found
        there = self._gradients(estimands, np.tile(which, len(points)), np.repeat(points, len(which), axis=0))[0]
        moves = np.where(np.isfinite(found.estimand), found.estimand - walks.origins, 0)
        reach = there.reshape(len(points), -1) + np.sqrt(1 - (depths[:, None] / goals) ** 2) * moves
        promises = np.nan_to_num((reach - found.estimand) * np.sign(goals), nan=-np.inf)
        if len(some := np.flatnonzero(promises.max(axis=0) > -_SHORTFALL * np.abs(moves))):
            best = promises.argmax(axis=0)[some]
            others = self.plain.walk(
                estimands, self.walks_from(walks.take(some), estimands, points[best], depths[best])
            )
            has_begun = others.last.score != 0
            is_farther = has_begun & ((others.estimand - found.estimand[some]) * goals[some] > 0)
            for kept, new in zip((found.estimand, *found.last), (others.estimand, *others.last), strict=True):
                kept[some[is_farther]] = new[is_farther]
        return found

    @cached_property
    def _ordinary_point(self) -> Array:
        return ordinary_point(self.sample, self.problem.likelihood, self.problem.intercepts)

    def walks_inward(self, estimands: Differentiable, which: Integers, depths: Array) -> Walks:
        """For estimands that run away: from an ordinary point, to these depths on the side that faces it."""
        count, fit = len(which), self.fits[0]
        estimates, gradients = self._gradients(estimands, which, np.tile(fit, (count, 1)))
        starts, tangents = np.tile(self._ordinary_point, (count, 1)), np.zeros((count, len(fit)))
        if not self.is_at_a_limit:  # Other levels with no events stay at their limits.
            moves = gradients @ self._runaway_projection
            tangents = moves / np.vecdot(moves, gradients)[:, None]
            starts = fit + tangents * (moves @ (self._ordinary_point - fit))[:, None]
        values = self._gradients(estimands, which, starts)[0]
        scales = np.full(count, 1.0 if self.is_at_a_limit else self._refitter.units[0])
        members, goals = np.zeros(count, dtype=np.intp), np.copysign(depths, values - estimates)
        return Walks(which, members, goals, values, starts, tangents, scales, np.zeros(count))

    def plain_p_value(self, forms: LinearForms) -> float:
        """By the plain likelihood ratio, for forms of which some run away."""
        basis, triangle = np.linalg.qr((forms.forms @ self.problem.transform).T)
        gaps = forms.values((self.problem.transform @ self._ordinary_point)[None])[0]
        start = self._ordinary_point - basis @ np.linalg.solve(triangle.T, gaps)
        null = Penalised(self.plain.objective, Penalty(start, _FROZEN * basis @ basis.T / self._refitter.units[0] ** 2))
        points, stops = self._refitter.approach(null, start[None])
        ratio = 2 * (self._at_fits.value - self._likelihood(points, np.zeros(1, dtype=np.intp)).value)
        return np.nan if stops[0] > Stop.LEVELLED else float(chdtrc(len(forms), max(ratio[0], 0)))

    def joint_p_value(self, forms: LinearForms) -> float:
        """By Skovgaard's statistic, that these forms are all zero. NaN if that cannot be fitted."""
        fit, factor, transform = self.fits[0], self.factors[0], self.problem.transform
        basis, triangle = np.linalg.qr((forms.forms @ transform @ factor).T, mode="complete")
        standardise = np.linalg.inv(triangle[: len(forms)].T)  # To uncorrelated forms with a variance of 1.
        standard = standardise @ forms.forms @ transform
        start = fit - factor @ basis[:, : len(forms)] @ standardise @ forms.values((transform @ fit)[None])[0]
        null = Penalised(self.modified.objective, Penalty(start, _FROZEN * standard.T @ standard))
        points, stops = self._refitter.approach(null, start[None])
        both = self._likelihood(np.array([fit, points[0]]), np.zeros(2, dtype=np.intp))
        ratio = np.maximum(2 * (both.value[0] - both.value[1]), 0)
        if (df := least_squares_df(self.problem)) and not forms.forms[:, self.problem.likelihood.is_shape].any():
            return float(fdtrc(len(forms), df, np.expm1(ratio / self.problem.n) * df / len(forms)))
        if stops[0] > Stop.LEVELLED:
            return np.nan
        if stops[0] == Stop.CONVERGED and self.is_regular:
            ratio = modified_ratio(both, self._covariances, points[0], factor @ basis[:, len(forms) :], self.free)
        return float(chdtrc(len(forms), ratio))


def least_squares_df(problem: Problem) -> int | None:
    """The residuals' degrees of freedom, if the fit is least squares on log y, whose intervals are exact."""
    family, observations = problem.family, problem.likelihood.observations
    is_plain = observations.upper is None and observations.floor is None and not problem.spec.has_sampling_weights
    if (
        family is FAMILIES["lognormal"]
        and is_plain
        and not observations.hides_more
        and family.shapes_of(problem.plans)[0].is_constant
    ):
        return problem.n - problem.scale_plan.width
    return None
