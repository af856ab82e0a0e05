"""The linear predictors of a model's parameters, each a design times its coefficients plus an offset."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from models.core.arrays import Array, Rows
from models.core.lazy import lazy
from models.numerics.design import Design


def spans_of(widths: Iterable[int], start: int = 0) -> list[slice]:
    """Where runs of these widths lie, one after another."""
    ends = list(accumulate(widths, initial=start))
    return list(map(slice, ends, ends[1:]))


@dataclass(frozen=True)
class LinearPredictors:
    designs: tuple[Design, ...]
    offsets: tuple[Array | None, ...]
    """Each is [row], or [1] for all the rows. Beside stacked designs it may be [member, row]."""

    @lazy
    def spans(self) -> list[slice]:
        """Where each parameter's coefficients lie."""
        return spans_of(design.width for design in self.designs)

    @property
    def width(self) -> int:
        return int(self.spans[-1].stop)

    @property
    def count(self) -> int:
        """Of rows."""
        return int(self.designs[0].dense.shape[1])

    def some(self, rows: Rows) -> "LinearPredictors":
        offsets = tuple(offset if offset is None or offset.size == 1 else offset[..., rows] for offset in self.offsets)
        return LinearPredictors(tuple(design.take(rows) for design in self.designs), offsets)

    def paired(self, columns: Array) -> list[Array]:
        """From [coefficient, row], each parameter's design times each row's own coefficients, with no offset."""
        return [design.paired(columns[span]) for design, span in zip(self.designs, self.spans, strict=True)]

    def predictors(self, coefficients: Array) -> list[Array]:
        """From [member, coefficient], each parameter's [member, row]. A constant one has a single row."""
        products = [
            d.times(coefficients[:, span]) if d.width else np.zeros((len(coefficients), 1))
            for d, span in zip(self.designs, self.spans, strict=True)
        ]
        return [own if offset is None else own + offset for own, offset in zip(products, self.offsets, strict=True)]

    def by_coefficient(self, slopes: dict[int, Array]) -> Array:
        """From each row's derivatives in the predictors, those in the coefficients: [coefficient, row]."""
        return np.concatenate([d.matrix() * slopes.get(i, 0.0) for i, d in enumerate(self.designs)])

    def along(self, slopes: dict[int, Array], directions: Array) -> Array:
        """The same along the columns of `directions`, with no full design made: [direction, row]."""
        total = np.zeros((directions.shape[1], self.count))
        for i, slope in slopes.items():
            total += self.designs[i].times(directions[self.spans[i]].T) * slope
        return total
