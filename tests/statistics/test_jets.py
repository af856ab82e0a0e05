"""Jets, against mpmath's derivatives of the same expressions."""

import operator
from unittest.mock import Mock

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from models.numerics.jets import Jet, compose, constants, piecewise, primitive, variables, where
from tests.statistics.derivatives import exact_parts, jet_parts

POINTS = np.array([[0.7, -1.3, 2.1], [1.9, 0.4, -0.6], [-0.8, 1.1, 1.7]])
"""A line for each of three variables."""


def check(jet, expression):
    expected = np.transpose([exact_parts(expression, point) for point in POINTS.T])
    assert_allclose(jet_parts(jet, 3), expected, rtol=1e-12, atol=1e-13)


@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul, operator.truediv])
def test_arithmetic_with_a_jet_or_a_number_on_either_side(operation):
    for expression in (
        lambda x, y, z: operation(x * x * y, y * z * z),
        lambda x, y, z: operation(z, -(x * y)),
        lambda x, y, z: operation(x * z, 2.5),
        lambda x, y, z: operation(2.5, x * z),
    ):
        check(expression(*variables(POINTS)), expression)


@pytest.mark.parametrize("seed", range(10))
def test_a_random_expression_has_its_exact_derivatives(seed):
    def expression(*terms):
        rng, terms = np.random.default_rng(seed), list(terms)
        for _ in range(6):
            a, b = terms[-1], terms[rng.integers(len(terms))]
            terms.append([a + b, 0.5 * b - a, a * b, a / (1 + b * b)][rng.integers(4)])
        return terms[-1]

    check(expression(*variables(POINTS)), expression)


def test_an_array_on_the_left_defers_to_the_jet():
    (x,) = variables(POINTS[:1])
    assert_array_equal(jet_parts(POINTS[1] * x, 1), [POINTS[0] * POINTS[1], POINTS[1], np.zeros(3)])


def test_arithmetic_leaves_its_operands_as_they_were():
    x, y, z = variables(POINTS)
    a, b = x * y * y, y * z * x
    before = jet_parts(a, 3), jet_parts(b, 3)
    _ = a + b, a - b, a * b, a / b, (a + 1) + b, -a
    assert_array_equal([jet_parts(a, 3), jet_parts(b, 3)], before)


def test_a_primitive_follows_the_chain_rule_and_a_constant_costs_only_its_value():
    slopes = Mock(side_effect=np.cos)

    @primitive
    def sine(x):
        yield np.sin(x)
        yield slopes(x)
        yield -np.sin(x)

    (fixed,) = constants([0.3])
    assert (sine(fixed).value, sine(fixed).first, slopes.call_count) == (np.sin(0.3), {}, 0)
    x, y, z = variables(POINTS)
    check(sine(x * y / z), lambda x, y, z: mp.sin(x * y / z))


def test_composing_is_the_same_as_substituting():
    def outer(u, v, w):
        return u * u * v / w + v * v

    def inner(x, y, z):
        return x * z + y, y * y / x, z * z + 1

    inputs = inner(*variables(POINTS))
    check(compose(outer(*variables(jet.value for jet in inputs)), inputs), lambda *point: outer(*inner(*point)))


def test_where_chooses_every_derivative_by_element():
    x, y, z = variables(POINTS)
    check(where(x.value > 0, lambda: x * y, lambda: z * z), lambda x, y, z: x * y if x > 0 else z * z)


def test_a_side_that_no_element_needs_is_never_computed():
    one, always, never = Jet(np.ones(2)), np.ones(2, dtype=bool), Mock(side_effect=AssertionError)
    assert where(always, lambda: one, never) is one
    assert where(~always, never, lambda: one) is one
    assert piecewise([(~always, never), (always, lambda x: x)], one) is one
    assert piecewise([(~always, never)], one).value == 0


@pytest.mark.parametrize("mask_shape", [(6,), (1, 6), (4, 6), (4, 1)])
@pytest.mark.parametrize("other_shape", [(), (1, 1), (4, 1), (6,), (4, 6)])
def test_piecewise_gives_each_case_its_own_elements_however_they_broadcast(mask_shape, other_shape):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(4, 6)), rng.normal(size=other_shape)
    case = rng.permutation(np.prod(mask_shape)).reshape(mask_shape) % 3
    product = Mock(side_effect=operator.mul)
    found = piecewise([(case == 0, product), (case == 1, lambda x, y: x * x)], *variables([a, b]))
    of_product, of_square = np.broadcast_arrays(a * b, b, a, 0, 1, 0), np.broadcast_arrays(a * a, 2 * a, 0, 2, 0, 0)
    assert_array_equal(jet_parts(found, 2), (case == 0) * np.array(of_product) + (case == 1) * np.array(of_square))
    assert product.call_args.args[0].value.size == np.broadcast_to(case == 0, a.shape).sum()
