"""Each special function and its two derivatives against mpmath, on both sides of every change of formula."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from models.numerics import special
from models.numerics.jets import variables
from tests.statistics.derivatives import exact_parts, jet_parts


def around(*switches):
    return [switch * factor for switch in switches for factor in (0.5, 0.999, 1.001, 2)]


def normal_hazard(x):
    return mp.npdf(x) / mp.ncdf(-x)


def log_ndtr(x):
    return mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x))


def log1mexp(x):
    return mp.log1p(-mp.exp(x)) if x < -1 else mp.log(-mp.expm1(x))


def stirling_error(log_a):
    return mp.loggamma(a := mp.exp(log_a)) - (a - 0.5) * log_a + a - mp.log(2 * mp.pi) / 2


# The definition, the points, and the relative errors allowed in the value, the slope and the curvature.
CASES = {
    "exp": (mp.exp, [-700, -1, 0, 2, 700], [1e-15] * 3),
    "expm1": (mp.expm1, [-30, -1e-12, 1e-12, 2, 700], [1e-15] * 3),
    "log": (mp.log, [1e-5, 0.3, 2, 1e9], [1e-15] * 3),
    "half_square": (lambda x: x * x / 2, [-3, 0.1, 1e8], [1e-15] * 3),
    "sinh": (mp.sinh, [-700, -1e-9, 0.3, 20], [1e-15] * 3),
    "softplus": (lambda x: mp.log1p(mp.exp(x)), [-700, -40, -1e-3, 0, 1e-3, 3, 40], [2e-15] * 3),
    "log_softplus": (lambda x: mp.log(mp.log1p(mp.exp(x))), [-800, *around(-40), -5, -0.1, 0, 2, 800], [1e-14] * 3),
    "log1mexp": (log1mexp, [-700, -30, *around(-np.log(2)), -1e-6], [2e-15] * 3),
    "log_gumbel_cdf": (lambda x: log1mexp(-mp.exp(x)), [-800, *around(-40, -0.3665, 7), -5, 1], [1e-13] * 3),
    "log_exprel": (
        lambda x: mp.log(mp.expm1(x) / x),
        [-800, *around(-0.03, 0.03), 1e-9, 3, 800],
        [1e-14, 2e-14, 5e-12],
    ),
    "exp_remainder": (
        lambda x: 2 * (mp.expm1(x) - x) / x**2,
        [-50, *around(-0.1, 0.1), 1e-6, 50],
        [1e-14, 1e-12, 1e-10],
    ),
    "log_ndtr": (log_ndtr, [-1e6, *around(-40), -3, 0, 2, 30], [1e-12, 1e-12, 1e-12]),
    "log_normal_hazard": (
        lambda x: mp.log(normal_hazard(x)),
        [*around(-30, 40, 300), -2, 0, 3, 1e6],
        [1e-14, 1e-12, 1e-4],
    ),
    "normal_hazard_excess": (lambda x: normal_hazard(x) - x, [-50, -2, 0, 3, *around(40), 1e6], [2e-12, 1e-9, 1e-6]),
    "stirling_error": (stirling_error, [-50, -2, 0, *around(np.log(30)), 20], [1e-10, 1e-10, 1e-10]),
}
LOSES_ITS_CURVATURE = {"log_softplus", "log_gumbel_cdf"}
"""Far to the left these are straight lines, and their curvature is right only to 1e-16 of their slope."""


@pytest.mark.parametrize("name", CASES)
def test_a_function_and_its_two_derivatives_are_right_over_the_whole_line(name):
    definition, points, tolerances = CASES[name]
    expected = np.transpose([exact_parts(definition, [x], digits=100) for x in points])
    found = jet_parts(getattr(special, name)(*variables([np.array(points, dtype=float)])), 1)
    floors = 0, 0, 5e-16 * (name in LOSES_ITS_CURVATURE)
    for own, exact, tolerance, floor in zip(found, expected, tolerances, floors, strict=True):
        assert_allclose(own, exact, rtol=tolerance, atol=floor)


def test_the_series_give_the_limits_at_zero_and_overflow_stays_infinite():
    (zero,) = variables([np.zeros(1)])
    assert_allclose(jet_parts(special.log_exprel(zero), 1).ravel(), [0, 1 / 2, 1 / 12], rtol=1e-15)
    assert_allclose(jet_parts(special.exp_remainder(zero), 1).ravel(), [1, 1 / 3, 1 / 6], rtol=1e-15)
    assert special.log_exprel(zero + np.inf).value == np.inf


def test_logaddexp_is_right_whichever_term_is_larger():
    points = np.array([[0.3, 2.0], [2.0, 0.3], [1.0, 1.0], [900, 870], [-900, -870]])
    expected = [exact_parts(lambda a, b: mp.log(mp.exp(a) + mp.exp(b)), point) for point in points]
    assert_allclose(jet_parts(special.logaddexp(*variables(points.T)), 2).T, expected, rtol=1e-15, atol=3e-16)


def test_a_power_series_takes_over_inside_its_radius_alone():
    x = np.array([-3, -0.5, 0.25, 3])
    function = special.with_series_at_zero(lambda x: 7 * x, [1, 2, 3, 4], 1.0)
    series = [1 + 2 * x + 3 * x**2 + 4 * x**3, 2 + 6 * x + 12 * x**2, 6 + 24 * x]
    expected = np.where(np.abs(x) < 1, series, np.broadcast_arrays(7 * x, 7, 0))
    assert_allclose(jet_parts(function(*variables([x])), 1), expected, rtol=1e-15)
