"""Designs and their whitening, against dense NumPy."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from models.core.arrays import BLOCK, WIDE_BLOCK
from models.core.records import Refusal
from models.numerics.design import Columns, Indicators
from models.numerics.whitening import PILOT_ROWS, whiten

KINDS = {
    "constant": (True, 0, 0),
    "dense": (True, 2, 0),
    "dense without an intercept": (False, 2, 0),
    "coded": (False, 0, 1),
    "mixed": (True, 2, 2),
}
"""Whether there is an intercept, and the numbers of other dense columns and of coded factors."""


def columns_of(kind, count, seed=0):
    """Columns in a shuffled order, and the same as a matrix with a line for each."""
    rng, (intercept, numeric, factors) = np.random.default_rng(seed), KINDS[kind]
    places = iter(intercept + rng.permutation(numeric + 3 * factors))
    dense = {0: np.ones(count)} if intercept else {}
    dense |= {next(places): rng.normal(2, 3, count) for _ in range(numeric)}
    lines, groups = dict(dense), []
    for factor in range(factors):
        at, codes = np.array([next(places) for _ in range(3)]), rng.integers(4, size=count)
        values = rng.normal(size=count) if factor else None
        groups.append(Indicators(at, codes, values, np.ones(3)))
        lines |= {place: (codes == level) * (values if factor else 1.0) for level, place in enumerate(at)}
    return Columns(count, dense, tuple(groups), intercept), np.array([lines[place] for place in sorted(lines)])


def design_of(kind, count, seed=0):
    """A design with a factor on each coded column, and its matrix."""
    columns, matrix = columns_of(kind, count, seed)
    for group in columns.groups:
        group.units[:] = [0.5, 2, 3]
        matrix[group.at] *= group.units[:, None]
    return columns.take(slice(None)), matrix


def close(found, expected):
    assert_allclose(found, expected, rtol=0, atol=1e-14 * np.abs(expected).max())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("members", [1, 5])
def test_a_design_multiplies_as_its_matrix_does(kind, members):
    (design, matrix), rng = design_of(kind, 40), np.random.default_rng(1)
    coefficients, weights = rng.normal(size=(members, len(matrix))), rng.normal(size=(members, 40))
    assert design.width == len(matrix)
    close(design.matrix(), matrix)
    close(np.broadcast_to(design.times(coefficients), weights.shape), coefficients @ matrix)
    close(design.sums(weights), weights @ matrix.T)
    close(design.gram(weights), weights[:, None] * matrix @ matrix.T)
    for rows in (slice(5, 20), np.array([7, 7, 0, 39])):
        close(design.take(rows).matrix(), matrix[:, rows])


@pytest.mark.parametrize(("left", "right"), list(product(KINDS, repeat=2)))
def test_the_cross_product_of_two_designs_is_added_to_the_total(left, right):
    (one, x), (other, z) = design_of(left, 40), design_of(right, 40, seed=1)
    for members in (1, 5):
        weights, total = np.random.default_rng(2).normal(size=(members, 40)), np.ones((members, len(x), len(z)))
        one.add_cross(other, weights, total)
        close(total, 1 + weights[:, None] * x @ z.T)


@pytest.mark.parametrize("count", [1023, 1024, 1025, 8192, 8200, 19_000])
def test_a_long_product_takes_every_row_once(count):
    (design, matrix), weights = design_of("dense", count), np.random.default_rng(1).normal(size=(2, count))
    close(design.gram(weights), weights[:, None] * matrix @ matrix.T)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("count", [60, 3 * BLOCK + 5])
def test_whitening_keeps_the_model_and_makes_its_columns_orthonormal(kind, count):
    columns, matrix = columns_of(kind, count)
    found = whiten(columns, list("abcdefghi"[: len(matrix)]))
    white, at = found.design.matrix(), found.design.dense_at
    close(white, found.transform.T @ matrix)
    # A long dense design is whitened by a sample of its rows.
    tolerance = 1e-12 if count <= PILOT_ROWS or columns.groups else 4 / np.sqrt(PILOT_ROWS)
    gram = white @ white.T / count
    assert_allclose(gram.diagonal(), 1, rtol=tolerance)
    assert_allclose(gram[at[:, None], at], np.eye(len(at)), atol=tolerance)
    nearest_to_ones = np.linalg.lstsq(white.T, np.ones(count))[0]
    assert_allclose(found.intercepts, nearest_to_ones, atol=1e-12 if columns.intercept else tolerance)


def whitened(*lines, intercept=True):
    lines = [np.ones(len(lines[0]))] * intercept + list(lines)
    return whiten(Columns(len(lines[0]), dict(enumerate(lines)), (), intercept), list("1abcd"[: len(lines)]))


def test_the_unit_and_origin_of_a_covariate_do_not_change_the_whitened_design():
    a, b = np.random.default_rng(0).normal(size=(2, 2 * WIDE_BLOCK + 3))
    assert_allclose(whitened(1e9 * a, 1e-9 * (b + 1e4)).design.dense, whitened(a, b).design.dense, rtol=0, atol=1e-10)


def test_a_collinear_column_is_refused_with_those_that_give_it():
    a, b, c, noise = np.random.default_rng(0).normal(size=(4, 50))
    for lines, words in [
        ((a, b, c, 2 * a - c + 1e-9 * noise), "'d' is collinear .* from 'a', 'c'\\. "),
        ((a, np.full(50, 0.1)), "'b' is collinear .* the same in every row"),
        ((a, 1e9 + 1e-7 * b), "'b' is collinear .* the same in every row"),
        ((a, 1e200 * b), "'b' is too large to square"),
    ]:
        with pytest.raises(Refusal, match=words):
            whitened(*lines)
    assert whitened(a, a + 1e-5 * noise).design.width == 3


def test_a_column_that_varies_in_one_row_of_many_is_not_collinear():
    rare = np.eye(1, 20 * PILOT_ROWS, 7)[0]
    assert_array_equal(np.flatnonzero(whitened(rare).design.dense[1] > 0), [7])
