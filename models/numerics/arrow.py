"""A positive definite matrix of the levels of several groupings, with a small block wherever two levels share rows.

The first grouping's part is block diagonal, and is eliminated. What is left of the rest is inverted whole, or, where
it falls apart as nested groups make it, piece by piece.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array, issparse
from scipy.sparse.csgraph import connected_components

from models.core.arrays import Array, Integers, blocks
from models.numerics.design import sums_by_code
from models.numerics.predictor import spans_of

_DENSE_CELLS, _DENSE_SHARE = 40_000, 0.08
"""A matrix so small, or so full, is quicker held whole."""
_PRODUCT_CELLS = 4_000_000

Blocks = Mapping[tuple[int, int], Array]
"""For groupings i <= j: [pair of levels, effect of i, effect of j]."""


class Pairs(NamedTuple):
    """The levels of two groupings that meet, in the order of the first's."""

    codes: Integers
    """Each row's pair."""
    left: Integers
    right: Integers


@dataclass(frozen=True)
class Pattern:
    counts: Sequence[int]
    widths: Sequence[int]
    pairs: Mapping[tuple[int, int], Pairs]

    @classmethod
    def of(cls, codes: Sequence[Integers], counts: Sequence[int], widths: Sequence[int]) -> "Pattern":
        pairs = {}
        for i, j in combinations_with_replacement(range(len(codes)), 2):
            if i == j:
                pairs[i, j] = Pairs(codes[i], np.arange(counts[i]), np.arange(counts[i]))
            else:
                met, own = np.unique(codes[i] * counts[j] + codes[j], return_inverse=True)
                pairs[i, j] = Pairs(own, *np.divmod(met, counts[j]))
        return cls(counts, widths, pairs)

    @cached_property
    def spans(self) -> list[slice]:
        """Of the first grouping in its own part, and of each other in the rest."""
        sizes = np.multiply(self.counts, self.widths).tolist()
        return [slice(0, sizes[0]), *spans_of(sizes[1:])]

    @cached_property
    def places(self) -> dict[tuple[int, int], Sequence[Integers]]:
        """The line and the column of each entry of each block."""

        def at(k: int, levels: Integers) -> Integers:
            return np.asarray(self.spans[k].start + levels[:, None] * self.widths[k] + np.arange(self.widths[k]))

        return {
            (i, j): np.broadcast_arrays(at(i, own.left)[:, :, None], at(j, own.right)[:, None])
            for (i, j), own in self.pairs.items()
        }

    def matrix(self, parts: Blocks) -> Any:
        """The first grouping against the rest, or the upper blocks of the rest. Dense or sparse."""
        is_first, width = next(iter(parts))[0] == 0, self.spans[-1].stop
        shape = self.spans[0].stop if is_first else width, width
        values = np.concatenate([own.ravel() for own in parts.values()])
        at = tuple(np.concatenate([self.places[key][side].ravel() for key in parts]) for side in (0, 1))
        if shape[0] * width > max(_DENSE_CELLS, len(values) / _DENSE_SHARE):
            return csr_array((values, at), shape)
        whole = np.zeros(shape)
        whole[at] = values
        return whole

    @cached_property
    def pieces(self) -> list[Integers]:
        """The connected parts of the rest, for each size of them as [piece, position]."""
        if len(self.counts) == 1:
            return []
        starts = np.cumsum([0, *self.counts])
        left, right = np.hstack([[starts[i] + own.left, starts[j] + own.right] for (i, j), own in self.pairs.items()])
        labels = connected_components(
            csr_array((np.ones(len(left)), (left, right)), (starts[-1],) * 2), directed=False
        )[1]
        labels = np.repeat(labels, np.repeat(self.widths, self.counts))[self.spans[0].stop :]
        order = np.argsort(labels, kind="stable")
        sizes = np.bincount(labels)[labels[order]]
        return [order[sizes == size].reshape(-1, size) for size in np.unique(sizes)]


class Arrow:
    """Raises LinAlgError unless the matrix is positive definite."""

    def __init__(self, pattern: Pattern, parts: Blocks) -> None:
        self.pattern, others = pattern, range(1, len(pattern.counts))
        self.first, self.log_determinant = _inverted(parts[0, 0])
        self.carried = {(0, j): self.first[pattern.pairs[0, j].left] @ parts[0, j] for j in others}
        if others:
            self.border, self.carry = (
                pattern.matrix({key: parts[key] for key in self.carried}),
                pattern.matrix(self.carried),
            )
            upper = pattern.matrix({(i, j): own / (1 + (i == j)) for (i, j), own in parts.items() if i})
            self.rest, log_determinant = self._rest_inverted(upper + upper.T - self.border.T @ self.carry)
            self.log_determinant += log_determinant

    def _rest_inverted(self, complement: Any) -> tuple[Any, float]:
        if not issparse(complement) or sum(map(len, self.pattern.pieces)) == 1:
            inverse, log_determinant = _inverted((complement.toarray() if issparse(complement) else complement)[None])
            return inverse[0], log_determinant
        complement, entries, total = complement.tocsr(), [], 0.0
        for own in self.pattern.pieces:
            lines, columns = (each.ravel() for each in np.broadcast_arrays(own[:, :, None], own[:, None]))
            inverse, log_determinant = _inverted(complement[lines, columns].reshape(len(own), -1, own.shape[1]))
            entries.append((inverse.ravel(), lines, columns))
            total += log_determinant
        values, *at = map(np.concatenate, zip(*entries, strict=True))
        return csr_array((values, at), complement.shape), total

    def solve(self, sides: Sequence[Array]) -> list[Array]:
        """Each is [level, effect, column], for one grouping."""
        first, columns = self.first @ sides[0], sides[0].shape[-1]
        if len(sides) == 1:
            return [first]
        rest = np.vstack([own.reshape(-1, columns) for own in sides[1:]])
        rest = self.rest @ (rest - self.border.T @ first.reshape(-1, columns))
        others = [rest[span].reshape(own.shape) for span, own in zip(self.pattern.spans[1:], sides[1:], strict=True)]
        return [first - (self.carry @ rest).reshape(first.shape), *others]

    @cached_property
    def inverse(self) -> Blocks:
        """Wherever the matrix itself has a block."""
        pattern, found = self.pattern, {(0, 0): self.first}
        for key in (key for key in pattern.pairs if key[0]):
            found[key] = _entries(self.rest, *pattern.places[key])
        found |= {key: np.empty(own.shape) for key, own in self.carried.items()}
        size = pattern.counts[0] if not self.carried or issparse(self.rest) else _PRODUCT_CELLS // len(self.rest)
        for run in blocks(pattern.counts[0], size) if self.carried else ():
            start = run.start * pattern.widths[0]
            product = self.carry[start : run.stop * pattern.widths[0]] @ self.rest
            for key in self.carried:
                some, (lines, columns) = (
                    slice(*pattern.pairs[key].left.searchsorted([run.start, run.stop])),
                    pattern.places[key],
                )
                found[key][some] = -_entries(product, lines[some] - start, columns[some])
        for key, own in self.carried.items():
            products = np.moveaxis(own @ found[key].mT, 0, -1)
            found[0, 0] = found[0, 0] - np.moveaxis(
                sums_by_code(pattern.pairs[key].left, pattern.counts[0], products), -1, 0
            )
        return found


def _entries(matrix: Any, lines: Integers, columns: Integers) -> Array:
    return np.asarray(matrix[lines.ravel(), columns.ravel()]).reshape(lines.shape)


def _inverted(stack: Array) -> tuple[Array, float]:
    """With the sum of the log determinants."""
    factors = np.sqrt(stack) if stack.shape[-1] == 1 else np.linalg.cholesky(stack)
    if not np.isfinite(log_determinant := 2 * np.log(factors.diagonal(axis1=1, axis2=2)).sum()):
        raise np.linalg.LinAlgError
    if len(stack) == 1:
        lower = np.tril(lapack.dpotri(factors[0], lower=True)[0])
        return (lower + np.tril(lower, -1).T)[None], log_determinant
    return 1 / stack if stack.shape[-1] == 1 else np.linalg.inv(stack), log_determinant
