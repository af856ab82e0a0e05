"""The most likely scores of the random effects at given coefficients, and the curvature about them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from models.core.arrays import WIDE_BLOCK, Array, blocks, in_parallel
from models.likelihood.groups import Grouping, shifts_of
from models.likelihood.likelihood import Likelihood
from models.likelihood.rows import row_logliks, weighted_rows
from models.numerics.arrow import Arrow, Pattern
from models.numerics.jets import Jet, combined, variables

_MOST_STEPS, _ROUNDING = 100, 1e-10
_QUICK, _NOISE = 0.01, 1e-5
"""A squared step below the second that has stopped shrinking is rounding error, as far out on a ridge."""
_JUMP = 2.4
"""In errors: the best step of a random walk (Gelman, Roberts and Gilks 1996)."""
_DESIGN_CELLS = 25 * WIDE_BLOCK
"""Rows times coefficients at once."""


@dataclass(frozen=True)
class Joint:
    """The log density of the responses and the scores together. Scores are [level, effect], for each grouping."""

    likelihood: Likelihood
    groupings: Sequence[Grouping]
    pattern: Pattern
    coefficients: Array
    factors: Sequence[Array]

    @cached_property
    def predictors(self) -> list[Array]:
        return self.likelihood.predictors(self.coefficients[None])

    @cached_property
    def random(self) -> list[int]:
        """The parameters that have random effects."""
        return sorted({k for own in self.groupings for k in own.parameters})

    def effects(self, scores: Sequence[Array]) -> list[Array]:
        return [own @ factor.T for own, factor in zip(scores, self.factors, strict=True)]

    def shifts(self, scores: Sequence[Array]) -> dict[int, Array]:
        return shifts_of(self.groupings, self.effects(scores))

    def rows(self, shifts: Mapping[int, Array], varied: Collection[int]) -> Jet:
        """Each row's weighted log-likelihood, with its derivatives in the `varied` predictors."""
        likelihood = self.likelihood

        def of_run(run: slice) -> Jet:
            values = [own if own.shape[1] == 1 else own[:, run] for own in self.predictors]
            jets = variables(own + shifts[k][run] if k in shifts else own for k, own in enumerate(values))
            jets = [own if k in varied else Jet(own.value) for k, own in enumerate(jets)]
            observations = likelihood.observations.take(run) if len(runs) > 1 else likelihood.observations
            found = weighted_rows(row_logliks(likelihood.family, observations, jets), observations.weights)
            return found.map(lambda part: np.broadcast_to(part, (1, run.stop - run.start))[0])

        runs = list(blocks(len(likelihood), WIDE_BLOCK))
        found = list(in_parallel(of_run, runs))
        return found[0] if len(runs) == 1 else combined(found, np.concatenate)

    def by_level(self, slopes: Mapping[int, Array]) -> list[Array]:
        """From each row's derivatives in the predictors, those in the effects."""
        return [
            np.column_stack([own.totals(z * slopes[k]) for k, z in zip(own.parameters, own.columns, strict=True)])
            for own in self.groupings
        ]

    def curvature(self, rows: Jet) -> Arrow:
        """In the scores. Where it is not positive definite, that of the rows' own curvatures taken as positive."""
        try:
            return self._arrow(rows.second)
        except np.linalg.LinAlgError:
            return self._arrow({(k, k): -np.abs(rows.second[k, k]) for k in self.random})

    def _arrow(self, second: Mapping[tuple[int, int], Array]) -> Arrow:
        parts = {}
        for (i, j), pairs in self.pattern.pairs.items():
            one, other = self.groupings[i], self.groupings[j]
            sums = np.zeros((len(pairs.left), one.width, other.width))
            for a, b in np.ndindex(sums.shape[1:]):
                if (own := second.get(ordered(one.parameters[a], other.parameters[b]))) is not None:
                    terms = own * one.columns[a] * other.columns[b]
                    sums[:, a, b] = one.totals(terms) if i == j else np.bincount(pairs.codes, terms, len(sums))
            parts[i, j] = (np.eye(one.width) if i == j else 0) - _between(self.factors[i], sums, self.factors[j])
        return Arrow(self.pattern, parts)

    def _heights(self, rows: Jet, scores: Sequence[Array]) -> Array:
        """Of each part that is independent of the rest: each level of a lone grouping, or else the whole."""
        if len(scores) == 1:
            return np.asarray(self.groupings[0].totals(rows.value) - np.sum(scores[0] ** 2, axis=1) / 2)
        return np.array([rows.value.sum() - sum(np.sum(own**2) for own in scores) / 2])

    def modes(self, start: Sequence[Array], tolerance: float, rough: Arrow | None = None) -> "Modes":
        """By Newton's method, until no score would move by `tolerance` of its error. Raises LinAlgError.

        A `rough` curvature serves for as long as the steps shrink quickly.
        """
        scores, rows = list(start), self.rows(self.shifts(start), self.random)
        heights, curvature, last = self._heights(rows, scores), rough or self.curvature(rows), np.inf
        for _ in range(_MOST_STEPS):
            slopes = [
                own @ factor - at
                for own, factor, at in zip(self.by_level(rows.first), self.factors, scores, strict=True)
            ]
            steps = [own[..., 0] for own in curvature.solve([own[..., None] for own in slopes])]
            left = max(np.abs(step * slope).max() for step, slope in zip(steps, slopes, strict=True))
            if left < tolerance**2 or (not rough and last / 2 < left < _NOISE):
                return Modes(self, scores, self.curvature(rows) if rough else curvature, float(heights.sum()))
            if rough and left > min(_QUICK * last, 1):
                rough, curvature = None, self.curvature(rows)
                continue
            lengths = np.ones((len(heights), 1))
            for _ in range(_MOST_STEPS):
                trial: list[Array] = [own + lengths * step for own, step in zip(scores, steps, strict=True)]
                found = self._heights(rows := self.rows(self.shifts(trial), self.random), trial)
                if not (has_fallen := ~(found >= heights - _ROUNDING * (1 + np.abs(heights)))).any():
                    break
                lengths[has_fallen] /= 3
            scores, heights, last = trial, found, left
            rough = curvature if len(scores) > 1 else None  # A lone grouping's costs next to nothing.
            curvature = rough or self.curvature(rows)
        raise np.linalg.LinAlgError


@dataclass(frozen=True)
class Modes:
    joint: Joint
    scores: list[Array]
    curvature: Arrow
    height: float

    @cached_property
    def rows(self) -> Jet:
        """With the derivatives in every predictor."""
        return self.joint.rows(self.joint.shifts(self.scores), range(len(self.joint.predictors)))

    @cached_property
    def crossed(self) -> list[Array]:
        """For each grouping, [level, score, coefficient]: the second derivatives of the joint density."""
        joint, found = self.joint, list[Array]()
        for own, factor in zip(joint.groupings, joint.factors, strict=True):
            sums = np.zeros((own.count, own.width, joint.likelihood.width))
            for run in blocks(len(own.codes), _DESIGN_CELLS // joint.likelihood.width):
                some, part = own.take(run), joint.likelihood.some(run)
                for m, (design, span) in enumerate(zip(part.designs, part.spans, strict=True)):
                    for a, k in enumerate(own.parameters):
                        if design.width and (second := self.rows.second.get(ordered(k, m))) is not None:
                            sums[:, a, span] += some.sums(second[run] * some.columns[a], design.matrix())
            found.append(factor.T @ sums)
        return found

    @cached_property
    def slopes(self) -> list[Array]:
        """Of the scores in the coefficients."""
        return self.curvature.solve(self.crossed)

    @cached_property
    def reaches(self) -> list[dict[int, Array]]:
        """By grouping and parameter, [row, score]: the covariance of the predictor with the row's scores."""
        joint = self.joint
        found: list[dict[int, Array]] = [
            dict.fromkeys(joint.random, np.zeros((1, own.width))) for own in joint.groupings
        ]
        for (i, j), block in self.curvature.inverse.items():
            for source, target, own in [(i, j, block), *[(j, i, block.mT)] * (i != j)]:
                by_row, grouping = (
                    (joint.factors[source] @ own)[joint.pattern.pairs[i, j].codes],
                    joint.groupings[source],
                )
                for a, k in enumerate(grouping.parameters):
                    found[target][k] = found[target][k] + grouping.columns[a][:, None] * by_row[:, a]
        return found

    def covariance(self, k: int, m: int) -> Array:
        """Of two parameters' predictors in each row, given the responses."""
        return np.asarray(
            sum(
                grouping.columns[a] * (reach[k] @ factor[a])
                for grouping, reach, factor in zip(self.joint.groupings, self.reaches, self.joint.factors, strict=True)
                for a in np.flatnonzero(np.equal(grouping.parameters, m))
            )
        )

    def drawn(self, rng: np.random.Generator, sweeps: int = 20) -> list[Array]:
        """Scores from their posterior, by Metropolis steps on each grouping in turn, from the modes."""
        joint, scores = self.joint, list(self.scores)
        values = joint.rows(joint.shifts(scores), ()).value
        spreads = []
        for own, factor in zip(joint.groupings, joint.factors, strict=True):
            alone = replace(
                joint, groupings=[own], factors=[factor], pattern=Pattern.of([own.codes], [own.count], [own.width])
            )
            spreads.append(np.linalg.cholesky(alone.curvature(self.rows).first) * _JUMP / np.sqrt(own.width))
        for _, (j, own) in product(
            range(sweeps * max(own.width for own in joint.groupings)), enumerate(joint.groupings)
        ):
            trial = list(scores)
            trial[j] = scores[j] + np.matvec(spreads[j], rng.normal(size=scores[j].shape))
            found = joint.rows(joint.shifts(trial), ()).value
            gains = own.totals(found - values) - np.sum(trial[j] ** 2 - scores[j] ** 2, axis=1) / 2
            is_taken = -rng.exponential(size=own.count) < gains
            scores[j], values = (
                np.where(is_taken[:, None], trial[j], scores[j]),
                np.where(is_taken[own.codes], found, values),
            )
        return scores


def ordered(k: int, m: int) -> tuple[int, int]:
    """The key of a second derivative."""
    return min(k, m), max(k, m)


def _between(left: Array, stack: Array, right: Array) -> Array:
    return np.asarray(stack * (left * right) if stack.shape[1:] == (1, 1) else left.T @ stack @ right)
