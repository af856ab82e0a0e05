"""From a fit with random effects: each level's effect with its error, and the deviations with their intervals."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.special import chdtri

from models.core.arrays import Array, first_rows
from models.core.table import as_categorical
from models.distributions.mixed import nodes_for
from models.inference.information import events, fitted_units
from models.inference.levels import Deviation, LevelEffects, Packed, RandomEffects
from models.inference.restricted import MOST_DF, Restricted, entry_errors, wide_point
from models.inference.results import Correlation, RandomEffect
from models.inference.uncertainty import Student, tails
from models.likelihood.groups import Grouping, factors_of
from models.likelihood.laplace import skews
from models.likelihood.marginal import Marginal
from models.likelihood.modes import Modes
from models.likelihood.problem import Problem
from models.numerics.design import sums_by_code

ZERO_DEVIATION = 1e-4
"""In its parameter's unit. A smaller one is at its boundary."""
_STEP = 1e-6
_PERFECT = 4
"""In Fisher's z. A correlation beyond it is ±1, and has no interval."""


@dataclass(frozen=True)
class Credibility:
    """Estimates are those of the `fitted` modes, and their uncertainty is that of the restricted likelihood."""

    problem: Problem
    fitted: Modes
    marginal: Marginal
    restricted: Restricted

    @property
    def _width(self) -> int:
        return self.problem.likelihood.width

    def _factors(self, point: Array) -> list[Array]:
        return factors_of(self.problem.groupings, point[self._width :])

    @cached_property
    def _doubts(self) -> Array:
        return entry_errors(self.restricted, self._width)

    @cached_property
    def _wide_point(self) -> Array:
        return wide_point(self.restricted, self.marginal)

    @cached_property
    def _wide(self) -> Modes:
        return self.marginal.modes(self._wide_point)

    @cached_property
    def _gaps(self) -> list[Array]:
        """For each grouping, [level, effect, source]: how the estimates would differ under other likely deviations."""
        others = [self.fitted]
        if self.restricted.changes.size:
            reach = np.minimum(1, 0.5 / np.abs(self._doubts / self.marginal.units).max(axis=1))[:, None]
            others += [self.marginal.modes(self._wide_point + own) for own in reach * self._doubts]
        each = zip(*(own.joint.effects(own.scores) for own in (self._wide, *others)), strict=True)
        return [np.stack([own - wide for own in rest], axis=-1) for wide, *rest in each]

    @cached_property
    def _skews(self) -> list[Array]:
        return self.fitted.joint.effects(skews(self.fitted, self.marginal.predictor_units)[1])

    def _variances(self, j: int, *, given_coefficients: bool) -> Array:
        """[level, effect, effect], whitened, at known deviations."""
        factor = self._wide.joint.factors[j]
        own = factor @ self._wide.curvature.inverse[j, j] @ factor.T
        return own if given_coefficients else own + _squared(self._reaches(j))

    def _reaches(self, j: int) -> Array:
        """[level, effect, axis]: the errors that come from the coefficients'."""
        slopes = np.tensordot(self._wide.slopes[j], self.restricted.factor[: self._width], 1)
        return np.asarray(self._wide.joint.factors[j] @ slopes)

    @cached_property
    def _blocks(self) -> list[tuple[int, int, Array]]:
        """For each grouping and parameter, the matrix from all the grouping's whitened effects to the user's on it."""
        return [
            (j, k, own.transform[np.equal(own.parameters, k)])
            for j, own in enumerate(self.problem.groupings)
            for k in sorted(set(own.parameters))
        ]

    def _level_effects(self, j: int, k: int, to_user: Array) -> LevelEffects:
        problem, grouping, span = self.problem, self.problem.groupings[j], self.problem.likelihood.spans[k]
        total = to_user @ (self._variances(j, given_coefficients=False) + _squared(self._gaps[j])) @ to_user.T
        own_factor = self.restricted.factor[span]
        slopes = to_user @ self._reaches(j) @ np.linalg.pinv(own_factor)
        # The part of an error that comes from the coefficients' rests on the few levels alone.
        between = 1 - np.sum(to_user @ self._variances(j, given_coefficients=True) * to_user) / np.trace(
            total.sum(axis=0)
        )
        first = first_rows(grouping.codes)
        columns = [as_categorical(problem.table[name][first]) for name in grouping.names]
        return LevelEffects(
            parameter=k,
            group=grouping.names,
            levels=[np.array(own.levels, dtype=object)[own.codes].tolist() for own in columns],
            plans=tuple(plan for parameter, plan in grouping.terms if parameter == k),
            estimates=Packed.of(self.fitted.joint.effects(self.fitted.scores)[j] @ to_user.T),
            skews=Packed.of(self._skews[j] @ to_user.T, "<f4"),
            errors=Packed.of(np.sqrt(total.diagonal(axis1=1, axis2=2))),
            df=max(1 / (between**2 / (grouping.count - 1) + (1 - between) ** 2 / self._within_df), 1),
            slopes=Packed.of(slopes @ problem.whitened(np.eye(self._width)[:, span])[span], "<f4"),
            covariances=Packed.of(total - _squared(slopes @ own_factor)),
            overlaps=list(self._overlaps(j, k, to_user)),
            population=Packed.of(_squared(to_user @ self.fitted.joint.factors[j])),
            widened=Packed.of(_squared(to_user @ self._wide.joint.factors[j])),
        )

    def _overlaps(self, i: int, k: int, to_user: Array) -> Iterator[tuple[int, Packed]]:
        factors = self._wide.joint.factors
        for position, (j, parameter, theirs) in enumerate(self._blocks):
            if j > i and parameter == k:
                left, pairs = self.marginal.pattern.pairs[i, j].left, self._wide.curvature.inverse[i, j]
                means = sums_by_code(left, left.max() + 1, np.moveaxis(pairs, 0, -1)) / np.bincount(left)
                yield position, Packed.of(to_user @ factors[i] @ np.moveaxis(means, -1, 0) @ (theirs @ factors[j]).T)

    def _typical(self, k: int, point: Array) -> float:
        """Whitened columns have a mean square of 1."""
        each = zip(self.problem.groupings, self._factors(point), strict=True)
        return float(np.sqrt(sum(np.sum(factor[np.equal(own.parameters, k)] ** 2) for own, factor in each)))

    def _error(self, function: Callable[[Array], Array | float]) -> Array:
        """[..., axis], of a function of the restricted point."""
        point, factor = self.restricted.point, self.restricted.factor
        steps = _STEP * np.diag(self.marginal.units)[self._width :]
        slopes = np.stack(
            [np.subtract(function(point + step), function(point)) / step.sum() for step in steps], axis=-1
        )
        return np.asarray(slopes @ factor[self._width :])

    @cached_property
    def _within_df(self) -> float:
        problem = self.problem
        inverse = self._wide.curvature.inverse
        spent = sum(np.sum(1 - inverse[j, j].diagonal(axis1=1, axis2=2)) for j in range(len(problem.groupings)))
        count = events(problem.likelihood.observations) if problem.family.without_zero.shapes else MOST_DF
        return float(max(count - problem.n_parameters - spent, count / 4, 2))

    def stored(self, loglik: float, entries: Array, nodes: int) -> RandomEffects:
        problem, point, deviations = self.problem, np.append(self.fitted.joint.coefficients, entries), []
        spreads = fitted_units(problem.likelihood, point[: self._width])
        for k in self.fitted.joint.random:
            estimate, widened = self._typical(k, point), self._typical(k, self._wide_point)
            root = self._error(partial(self._typical, k))
            deviations.append(
                Deviation(
                    parameter=k,
                    estimate=estimate,
                    widened=widened,
                    shift=self._typical(k, self.restricted.point) - estimate,
                    root=root.tolist(),
                    nodes=nodes_for(widened, spreads[k]),
                )
            )
        # The variance of a new row is the sum of two, each with its own degrees of freedom.
        own = deviations[0]
        between, spread = own.estimate + own.shift, spreads[own.parameter]
        doubt = (2 * between * np.linalg.norm(own.root)) ** 2 + 2 * spread**4 / self._within_df
        return RandomEffects(
            blocks=[self._level_effects(*own) for own in self._blocks],
            deviations=deviations,
            known=Student(df=self._within_df),
            new=Student(df=float(np.clip(2 * (between**2 + spread**2) ** 2 / doubt, 1, MOST_DF))),
            loglik=loglik,
            entries=entries.tolist(),
            nodes=nodes,
        )

    def summaries(self) -> Iterator[RandomEffect]:
        for j, grouping in enumerate(self.problem.groupings):
            yield from self._summaries(j, grouping)

    def _summaries(self, j: int, grouping: Grouping) -> Iterator[RandomEffect]:
        """A variance plus the typical error of a level is nearly a scaled chi-squared (Williams 1962)."""
        to_user, p = grouping.transform, tails(self.problem.spec.level)

        def covariance(point: Array) -> Array:
            return _squared(to_user @ self._factors(point)[j])

        def fisher_z(point: Array) -> Array:
            return np.asarray(np.arctanh(_correlations(covariance(point)).clip(-1 + 1e-9, 1 - 1e-9)))

        wide, variances = covariance(self._wide_point).diagonal(), covariance(self.restricted.point).diagonal()
        # Each level's credibility: the share of its effect's variance that its own rows account for.
        alone, shared = (
            (1 - np.vecdot(to_user @ self._variances(j, given_coefficients=own), to_user) / wide).clip(1e-12)
            for own in (True, False)
        )
        noise = wide * (alone.sum(axis=0) / (alone**2).sum(axis=0) - 1)
        seen = np.sum(self._error(lambda point: covariance(point).diagonal()) ** 2, axis=1)
        df = np.fmin(
            alone.sum(axis=0) * shared.sum(axis=0) / (alone**2).sum(axis=0), 2 * (variances + noise) ** 2 / seen
        ).clip(0.5)
        lower, upper = np.sqrt(((variances + noise) * df / chdtri(df, p[:, None]) - noise).clip(0))
        factor = self.fitted.joint.factors[j]
        fitted = _squared(
            to_user
            @ (factor * (np.abs(factor) > ZERO_DEVIATION * self.marginal.predictor_units[grouping.parameters][:, None]))
        )
        sds, names = np.sqrt(fitted.diagonal()), [name for _, plan in grouping.terms for name in plan.names]
        reach = np.linalg.norm(self._error(fisher_z), axis=-1) * Student(df=df.min()).quantiles(p)[:, None, None]
        ends = np.where(
            np.abs(fisher_z(self.restricted.point)) < _PERFECT, np.tanh(fisher_z(self.restricted.point) + reach), np.nan
        )
        for a, k in enumerate(grouping.parameters):
            yield RandomEffect(
                parameter=self.problem.family.parameters[k],
                group=":".join(grouping.names),
                levels=grouping.count,
                term=names[a],
                sd=sds[a],
                lower=min(lower[a], sds[a]),
                upper=max(upper[a], sds[a]),
                correlations=[
                    Correlation(
                        term=names[b], estimate=_correlations(fitted)[a, b], lower=ends[0, a, b], upper=ends[1, a, b]
                    )
                    for b in np.flatnonzero(grouping.free[a, :a])
                ],
            )


def _squared(factors: Array) -> Array:
    return factors @ factors.mT


def _correlations(covariance: Array) -> Array:
    sizes = np.sqrt(covariance.diagonal())
    return np.asarray(covariance / np.outer(sizes, sizes))
