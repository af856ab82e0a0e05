"""Families with several shapes on few rows, where the likelihood has sharp edges and several ridges."""

import numpy as np
import pytest
from scipy import optimize, stats

from benchmarks.designs import Design
from benchmarks.local import formula, regression_data
from models.diagnostics.likelihood_ratio import likelihood_ratio
from models.inference.estimands import LinearForms
from models.inference.slices import Slice, Sliced, sliced_p_value, slices_of
from tests.statistics.entry_points import column, fit_of, fitted_of, predicted
from tests.statistics.oracles import design

DEFAULT = {"intervals": "small_sample", "formula": formula(2)}
SLICES = [
    Slice(depth=0, coefficients=[3, 1], factor=[[1], [0]]),
    Slice(depth=1.2, coefficients=[5, 2], factor=[[2], [0]]),
]


def test_an_interval_and_a_p_value_are_those_of_the_farthest_slice():
    sliced = Sliced.of(SLICES, LinearForms(np.eye(2)))
    assert sliced.at_scores(np.array([-2.0, 1, 2])) == pytest.approx(np.array([[1, 1], [4, 1], [5 + 2 * 1.6, 2]]))
    assert sliced.depths_at_zero(np.array([3.0, -1])) == pytest.approx([np.hypot(1.2, 2.5), 0])
    assert sliced.pins(np.array([[0.5, 1], [10, 1]])).tolist() == [True, False]
    assert sliced.pins(np.array([[0.5, 1], [12, 1]])).tolist() == [False, False]
    assert sliced_p_value(SLICES, LinearForms(np.eye(1, 2))) == pytest.approx(stats.chi2.sf(1.2**2 + 2.5**2, 1))


def test_between_two_slices_an_interval_is_that_of_the_quadratic_that_joins_them():
    """The held shape has an error of 2, and the slope moves by 1.5 with it and has an error of 4 beside that."""
    slices = [
        Slice(depth=0, coefficients=[-9, -3], factor=[[4], [0]]),
        Slice(depth=3, coefficients=[0, 3], factor=[[4], [0]], inward=0),
    ]
    sliced = Sliced.of(slices, LinearForms(np.eye(2)))
    assert sliced.at_scores(np.array([1.96]))[0] == pytest.approx([-9 + 1.96 * 5, -3 + 1.96 * 2])
    assert sliced.depths_at_zero(np.array([-9.0, -3])) == pytest.approx([9 / 5, 3 / 2])


def test_each_slice_is_scipys_maximum_with_the_tail_held_moved_as_least_squares_would_be():
    columns = regression_data("loglogistic", 40, 2)
    own, x = fitted_of(columns, family="burr", formula=formula(2)), design(columns["x0"], columns["x1"])

    def cost(free, tail):
        return -stats.burr12.logpdf(columns["y"], np.exp(free[3]), np.exp(tail), scale=np.exp(x @ free[:3])).sum()

    found, least = (
        slices_of(own.problem, own.coefficients, np.empty((0, 5))),
        cost(own.model.estimate, own.model.estimate[4]),
    )
    assert (len(found) > 3, found[0].depth) == (True, 0)
    for each in found[:3]:
        *free, tail = each.coefficients
        best = optimize.minimize(cost, np.add(free, 0.1), tail)
        assert each.depth <= np.sqrt(2 * max(best.fun - least, 0)) + 0.01
        hessian = optimize.approx_fprime(best.x, lambda at: optimize.approx_fprime(at, cost, 1e-5, tail), 1e-4)  # noqa: B023
        covariance = np.linalg.inv(hessian)
        assert free[1:] == pytest.approx((best.x - 5 * covariance[3])[1:], abs=2e-3)
        errors = np.sqrt(covariance.diagonal() * 40 / 37)
        assert np.linalg.norm(each.factor[1:], axis=1) == pytest.approx([*errors[1:], 0], rel=0.01, abs=1e-9)


@pytest.mark.parametrize(("family", "seed"), [("burr", 1), ("exponentiated_weibull", 0), ("generalized_gamma", 1)])
def test_slopes_at_a_sharp_edge_have_intervals_like_those_of_an_ordinary_family(family, seed):
    columns = regression_data("lognormal", 14, 2, seed)
    own, plain = (fit_of(columns, family=name, **DEFAULT) for name in (family, "lognormal"))
    assert (own.result.outcome, own.result.loglik > plain.result.loglik + 1) == ("boundary", True)
    lengths = [
        np.subtract(*(column(fit.result.coefficients[1:3], end) for end in ("upper", "lower"))) for fit in (own, plain)
    ]
    assert lengths[0] / lengths[1] == pytest.approx(1.1, abs=0.4)
    new, asked = {"x0": np.zeros(1), "x1": np.zeros(1)}, {"kind": "interval"}
    widths = [np.ptp(np.log(predicted(fit.model, new, asked).values)) for fit in (own, plain)]
    assert widths[0] > 0.8 * widths[1]


def test_a_strong_effect_has_a_small_p_value_though_another_top_is_nearly_as_high():
    columns = regression_data("weibull", 50, 3)
    columns["y"] = columns["y"] * np.exp(0.4 * columns["x2"])
    larger, smaller = (
        fitted_of(columns, family="generalized_gamma", **DEFAULT | {"formula": formula(p)}) for p in (3, 2)
    )
    test = likelihood_ratio(larger, smaller)
    assert larger.model.profiled.outposts
    assert stats.norm.isf(test.p_value / 2) == pytest.approx(np.sqrt(test.statistic), rel=0.15)


def test_the_slices_that_are_kept_reach_past_each_end_of_a_shapes_interval():
    """The eight likeliest all lie within it, and the highest of them is at 0.8, below the true q."""
    drawn = Design("hard family", 4101, 13)
    columns, _, options = drawn.sample(np.random.default_rng([4101, 13, 13]))
    done = fit_of(columns, family="generalized_gamma", intervals="small_sample", **options)
    (inside, near), (outside, far) = sorted((own.coefficients[-1], own.depth) for own in done.model.profiled.slices)[
        -2:
    ]
    assert near < 1.96 < far
    assert done.result.coefficients[-1].upper == pytest.approx(
        np.interp(1.96, [near, far], [inside, outside]), abs=1e-3
    )
    assert inside > drawn.shapes[1]
