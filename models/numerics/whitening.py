"""Make a design's columns orthonormal, so that the units of covariates never matter."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from models.core.arrays import BLOCK, WIDE_BLOCK, Array, Integers, Mask, Rows, blocks, in_parallel, spaced_rows
from models.core.records import Refusal, listing, quoted
from models.numerics.design import Columns, Design

PILOT_ROWS, _PILOT_ROWS_PER_COLUMN = 1024, 20
"""Columns need be only roughly orthonormal, so a subsample of this size usually sets the transform."""
COLLINEAR = 3e-7
"""A column is collinear if the others leave less than this share of its spread."""
_CLEARLY_INDEPENDENT = 0.03
"""The same share, above which the subsample's word is taken. Below it, every row is read."""
_ROUNDING = 1e-14
"""A column whose spread is below this share of its mean is constant but for rounding."""
_SLACK, _EMPTY = 0.02, 1e-4
"""Of its own square, what a penalised column gains; and of its neighbour's, if it is zero in every row."""
_NAMED_SHARE = 1e-5
"""A column that supplies less of a collinear one is left out of the message."""


@dataclass(frozen=True)
class Whitened:
    design: Design
    transform: Array
    """The user's coefficients are this matrix times those of `design`."""
    intercepts: Array
    """The coefficients of `design` that come closest to a column of ones."""


def whiten(columns: Columns, names: Sequence[str], penalised: Mask | None = None) -> Whitened:
    """Refuses collinear columns, by name, unless a penalty holds them."""
    count, width = columns.count, len(names)
    if columns.intercept and width == 1:
        return Whitened(Design.intercept(count), np.ones((1, 1)), np.ones(1))
    pilot_rows = spaced_rows(count, max(PILOT_ROWS, _PILOT_ROWS_PER_COLUMN * len(columns.dense)))
    centres = np.array(columns.take(pilot_rows).dense.mean(axis=1) * columns.intercept)
    centres[: int(columns.intercept)] = 0
    gram = _slackened(_mean_products(columns, [pilot_rows], centres, width), penalised)
    # Columns that are far from collinear in some of the rows cannot be collinear in all.
    if not isinstance(pilot_rows, slice) and (
        any(group.basis is None for group in columns.groups) or _first_dependent(gram, _CLEARLY_INDEPENDENT) is not None
    ):
        gram = _slackened(_mean_products(columns, list(blocks(count)), centres, width), penalised)
    at = np.fromiter(columns.dense, np.intp)
    _refuse_collinear(gram, at, centres, names)

    mixing = np.linalg.inv(np.linalg.cholesky(gram[at[:, None], at]))
    dense = np.empty((len(at), count))

    def mix(span: slice) -> None:
        for start in range(span.start, span.stop, BLOCK):
            rows = slice(start, min(start + BLOCK, span.stop))
            np.matmul(mixing, columns.take(rows, centres).dense, out=dense[:, rows])

    list(in_parallel(mix, list(blocks(count, WIDE_BLOCK))))
    units = 1 / np.sqrt(gram.diagonal())
    groups = tuple(replace(group, units=units[group.at]) for group in columns.groups)
    design = Design(dense, at, groups)
    transform = np.diag(units)
    transform[at[:, None], at] = mixing.T
    if columns.intercept:
        transform[0, at] -= centres @ mixing.T
        return Whitened(design, transform, np.eye(1, width)[0])
    means = design.sums(np.full((1, count), 1 / count))[0]
    return Whitened(design, transform, np.linalg.solve(transform.T @ gram @ transform, means))


def _mean_products(columns: Columns, parts: Sequence[Rows], centres: Array, width: int) -> Array:
    total, count = np.zeros((1, width, width)), 0
    for rows in parts:
        design = columns.take(rows, centres)
        design.add_cross(design, np.ones((1, design.dense.shape[1])), total)
        count += design.dense.shape[1]
    mean: Array = total[0] / count
    return mean


def _slackened(gram: Array, penalised: Mask | None) -> Array:
    if penalised is None or not penalised.any():
        return gram
    sizes = gram.diagonal()
    last_with_rows = np.maximum.accumulate(np.where(sizes > 0, np.arange(len(sizes)), 0))
    return np.asarray(gram + np.diag(penalised * np.where(sizes > 0, _SLACK * sizes, _EMPTY * sizes[last_with_rows])))


def _first_dependent(gram: Array, tolerance: float) -> int | None:
    """The first column that those before it reproduce."""
    if not len(gram):
        return None
    factor, failed_at = lapack.dpotrf(gram, lower=True)
    sound = failed_at - 1 if failed_at else len(gram)
    weak = np.flatnonzero(~(factor.diagonal() > tolerance * np.sqrt(gram.diagonal()))[:sound])
    if len(weak):
        return int(weak[0])
    return int(sound) if failed_at else None


def _refuse_collinear(gram: Array, at: Integers, centres: Array, names: Sequence[str]) -> None:
    if not np.isfinite(gram).all():
        name = names[int(np.argmax(~np.isfinite(gram.diagonal())))]
        raise Refusal("not_finite", f"{quoted(name)} is too large to square. Give it a larger unit.")
    gram = gram.copy()
    rounding = at[gram[at, at] < (_ROUNDING * centres) ** 2]
    gram[rounding, :] = gram[:, rounding] = 0
    culprit = _first_dependent(gram, COLLINEAR)
    if culprit is None:
        return
    sizes = np.sqrt(gram.diagonal())
    shares = np.linalg.lstsq(
        gram[:culprit, :culprit] / np.outer(sizes[:culprit], sizes[:culprit]), gram[:culprit, culprit] / sizes[:culprit]
    )[0]
    others = [names[k] for k in np.flatnonzero(np.abs(shares) > _NAMED_SHARE * sizes[culprit]).tolist()]
    cause = (
        f"it can be computed from {listing(others)}. Take one of them out of the formula"
        if others
        else "it is the same in every row used. Take it out of the formula, or merge empty levels"
    )
    raise Refusal("collinear", f"{quoted(names[culprit])} is collinear with the other terms: {cause}.")
