"""Anchored coefficients: what they mean, the way back, and their derivatives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from benchmarks.local import problem_of
from models.optimise.anchoring import Anchored, anchor, compressed
from tests.statistics.derivatives import differences

MEMBERS = np.arange(3)
# One with a unit in its shape, one with three shapes, and one whose last shape is stretched out there.
every_kind = pytest.mark.parametrize(
    ("family", "last"), [("inverse_gaussian", 0.5), ("kumaraswamy_weibull", 0.5), ("generalized_gamma", -1.9)]
)


def anchored_with_points(family, last):
    rng = np.random.default_rng(0)
    x = rng.normal(size=30)
    problem = problem_of({"y": np.exp(0.3 * x + 0.4 * rng.normal(size=30)), "x": x}, formula="y ~ x", family=family)
    points = rng.uniform(-0.2, 0.2, (3, problem.likelihood.width))
    points[:, -1] += last
    return Anchored(problem.likelihood, problem.intercepts, 0.3, 1.0, 3), points


def test_the_anchored_intercept_is_a_log_quantile():
    anchored, points = anchored_with_points("weibull", 0.5)
    log_scale, slope, log_shape = anchored.plain(points, MEMBERS)[0].T
    quantile = stats.weibull_min.ppf(0.3, np.exp(log_shape), scale=np.exp(log_scale))
    assert_allclose(np.column_stack([np.log(quantile), slope, log_shape]), points, rtol=0, atol=1e-14)


@every_kind
def test_plain_and_anchored_coefficients_convert_both_ways(family, last):
    anchored, points = anchored_with_points(family, last)
    assert_allclose(anchored.anchored(anchored.plain(points, MEMBERS)[0]), points, rtol=0, atol=1e-13)


@every_kind
def test_the_jacobian_gradient_and_information_match_finite_differences(family, last):
    anchored, points = anchored_with_points(family, last)
    (plain, jacobian, _), found = anchored.plain(points, MEMBERS), anchored(points, MEMBERS)
    assert_allclose(found.value, anchored.likelihood.values(plain), rtol=1e-13)
    for exact, function in [
        (jacobian, lambda at: anchored.plain(at, MEMBERS)[0]),
        (found.gradient, lambda at: anchored(at, MEMBERS).value),
        (found.information, lambda at: -anchored(at, MEMBERS).gradient),
    ]:
        assert_allclose(exact, differences(function, points), rtol=0, atol=5e-9 * np.abs(exact).max())


def test_a_point_so_far_out_that_only_rounding_is_left_has_no_value():
    anchored, points = anchored_with_points("lomax", 0)
    points[:, -1] = 100, 180, 200  # 16 exp(level / 16 - 1) passes a million at 193.
    assert np.isnan(anchored(points, MEMBERS).value).tolist() == [False, False, True]


def test_a_shape_is_compressed_to_a_log_scale_beyond_the_straight_part():
    assert_allclose(compressed(np.array([-2 * np.e**2, -1, 0, 2, 2 * np.e]), 2.0), [-6, -1, 0, 2, 4], rtol=1e-15)


@pytest.mark.parametrize(
    ("side", "censored", "expected"),
    [("right", 0, 0.5), ("right", 40, 0.3), ("left", 40, 0.7), ("right", 97, 0.02), ("left", 97, 0.98)],
)
def test_the_anchor_is_the_middle_of_the_rows_that_are_not_censored(side, censored, expected):
    columns = {"y": np.linspace(1, 2, 100), "event": 1.0 * (np.arange(100) >= censored)}
    problem = problem_of(columns, formula="y ~ 1", family="weibull", censoring={"type": side, "event": "event"})
    assert anchor(problem.likelihood.observations) == pytest.approx(expected, rel=1e-14)
