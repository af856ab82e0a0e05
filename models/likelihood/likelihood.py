"""The one likelihood: any family, any kind of row, many fits at once, in blocks that fit the cache."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from models.core.arrays import BLOCK, WIDE_BLOCK, Array, Integers, Mask, Rows, blocks, in_parallel
from models.distributions.family import Family
from models.likelihood.observations import Observations
from models.likelihood.rows import row_logliks, weighted_rows
from models.numerics.design import Design
from models.numerics.jets import Jet, constants, variables
from models.numerics.newton import Evaluation, Penalty
from models.numerics.predictor import LinearPredictors

_FEW_MEMBERS = 8
"""Up to this many, a long table is shared among threads. More make better use of rows that are in the cache."""


@dataclass(frozen=True)
class Likelihood(LinearPredictors):
    """Coefficients are those of the designs, as [member, coefficient] for a batch of fits."""

    family: Family
    observations: Observations
    penalty: Penalty | None = None
    """Taken from its sums, so that every climb and refit has it. Its rows are without it."""

    def __len__(self) -> int:
        return len(self.observations)

    @property
    def scale_span(self) -> slice:
        return self.family.scale_of(self.spans)

    @property
    def scale_design(self) -> Design:
        return self.family.scale_of(self.designs)

    @property
    def scale_offset(self) -> Array | float:
        offset = self.family.scale_of(self.offsets)
        return 0.0 if offset is None else offset

    @property
    def is_shape(self) -> Mask:
        """For each coefficient, whether it belongs to a shape that is no effect."""
        kinds = self.family.arranged(False, (not shape.is_effect for shape in self.family.shapes))
        return np.repeat(kinds, [design.width for design in self.designs])

    @property
    def shape_units(self) -> Array:
        """For each coefficient, a change that matters; 1 for the scale's."""
        units = self.family.arranged(1.0, (shape.unit for shape in self.family.shapes))
        return np.repeat(units, [design.width for design in self.designs])

    @cached_property
    def size(self) -> float:
        """About how many rows the information amounts to. A crowd of survivors adds next to nothing."""
        observations = self.observations
        if observations.weights is None or observations.upper is None:
            return max(observations.total, len(self))
        crowd = max(observations.weights[0] @ side[0] for side in (observations.open_above, observations.open_below))
        return float(max(observations.total - crowd, len(self)))

    @cached_property
    def jacobian(self) -> Array:
        """What turns the log-likelihood of log y into that of y."""
        observations = self.observations
        logs = observations.lower if observations.upper is None else np.where(observations.exact, observations.lower, 0)
        total: Array = -(logs if observations.weights is None else logs * observations.weights).sum(axis=1)
        return total

    def take(self, rows: Rows) -> "Likelihood":
        if isinstance(rows, slice) and len(range(len(self))[rows]) == len(self):
            return self
        some = self.some(rows)
        return Likelihood(some.designs, some.offsets, self.family, self.observations.take(rows), self.penalty)

    def given(self, observations: Observations) -> "Likelihood":
        return replace(self, observations=observations)

    def members(self, members: Integers) -> "Likelihood":
        """That of some members of its batch."""
        if (observations := self.observations.members(members)) is self.observations:
            return self
        offsets = tuple(own[members] if own is not None and own.ndim > 1 else own for own in self.offsets)
        designs = tuple(own.members(members) for own in self.designs)
        return Likelihood(designs, offsets, self.family, observations, self.penalty)

    def shifted(self, shifts: Mapping[int, Array]) -> "Likelihood":
        """With more in the offsets of some parameters."""
        offsets = [shifts.get(k) if own is None else own + shifts.get(k, 0) for k, own in enumerate(self.offsets)]
        return replace(self, offsets=tuple(offsets))

    def weighted(self, weights: Array) -> "Likelihood":
        return self.given(replace(self.observations, weights=weights))

    @cached_property
    def parts(self) -> list[tuple[slice, "Likelihood"]]:
        """Blocks of rows that fit the cache, each with its place in the whole."""
        cuts = list(blocks(len(self)))
        # A copy of the whole, because a cached reference to itself would delay its release.
        return [(rows, self.take(rows) if len(cuts) > 1 else replace(self)) for rows in cuts]

    @cached_property
    def wide_parts(self) -> list["Likelihood"]:
        return [self.take(rows) for rows in blocks(len(self), WIDE_BLOCK)]

    def rows(self, coefficients: Array, *, derivatives: bool = True) -> Jet:
        """Each row's own log-likelihood as [member, row], with its derivatives in the linear predictors."""
        predictors = (variables if derivatives else constants)(self.predictors(coefficients))
        return self.filled(row_logliks(self.family, self.observations, predictors), len(coefficients))

    def filled(self, rows: Jet, members: int) -> Jet:
        """With every part spread out to [member, row]."""
        shape = members, len(self)
        return rows.map(lambda part: part if np.shape(part) == shape else np.full(shape, part))

    def _weighted_rows(
        self, coefficients: Array, members: Integers | None, derivatives: bool
    ) -> Iterator[tuple[slice, Sequence[Design], Jet]]:
        """For a block of rows, as many members at a time as fill the cache."""
        members = np.arange(len(coefficients)) if members is None else members
        for batch in blocks(len(members), BLOCK // len(self)):
            own = self.members(members[batch])
            rows = own.rows(coefficients[batch], derivatives=derivatives)
            yield batch, own.designs, weighted_rows(rows, own.observations.weights)

    def _sums(self, coefficients: Array, members: Integers | None, order: int) -> Evaluation:
        """The value, and its derivatives up to `order`, of which the Hessian has its upper blocks alone."""
        count, width, spans = len(coefficients), self.width, self.spans
        hessian_width = width if order == 2 else 0

        def of_block(part: Likelihood) -> Evaluation:
            sums = Evaluation(np.zeros(count), np.zeros((count, width)), np.zeros((count, width, hessian_width)))
            for batch, designs, rows in part._weighted_rows(coefficients, members, derivatives=order > 0):
                sums.value[batch] = rows.value.sum(axis=1)
                for i, slope in rows.first.items():
                    sums.gradient[batch, spans[i]] = designs[i].sums(slope)
                if order < 2:
                    continue
                for (i, j), curvature in rows.second.items():
                    designs[i].add_cross(designs[j], curvature, sums.information[batch, spans[i], spans[j]])
            return sums

        if count <= _FEW_MEMBERS and len(self) >= 2 * WIDE_BLOCK:
            each = in_parallel(of_block, self.wide_parts)
        else:
            each = (of_block(part) for _, part in self.parts)
        total = next(each)
        for more in each:
            for kept, added in zip(total, more, strict=True):
                kept += added
        return total

    def values(self, coefficients: Array, members: Integers | None = None) -> Array:
        """Each member's log-likelihood of log y. Add `jacobian` for that of y."""
        return self._penalised(self._sums(coefficients, members, 0), coefficients, 1)[0]

    def slopes(self, coefficients: Array) -> tuple[Array, Array]:
        """The values and the gradients."""
        value, gradient = self._penalised(self._sums(coefficients, None, 1), coefficients, 2)
        return value, gradient

    def __call__(self, coefficients: Array, members: Integers | None = None) -> Evaluation:
        value, gradient, hessian = self._sums(coefficients, members, 2)
        for span in self.spans[1:]:
            hessian[:, span, : span.start] = hessian[:, : span.start, span].mT
        return Evaluation(*self._penalised(Evaluation(value, gradient, -hessian), coefficients, 3))

    def _penalised(self, sums: Evaluation, coefficients: Array, parts: int) -> Sequence[Array]:
        return list(map(np.add, sums[:parts], self.penalty.at(coefficients))) if self.penalty else sums[:parts]

    @property
    def held(self) -> Array:
        """The penalty's precision."""
        return self.penalty.precision if self.penalty else np.zeros((self.width, self.width))

    def loglik(self, coefficients: Array) -> float:
        """Of y at one point, with no penalty."""
        own = replace(self, penalty=None) if self.penalty else self
        return float(own.values(coefficients[None])[0] + self.jacobian[0])

    def scores(self, coefficients: Array) -> Array:
        """Each row's unweighted score, as [coefficient, row]."""
        return self.by_coefficient(self.rows(coefficients[None]).first)
