"""A family past the range of floating point, and at the edges of its moments and generating function."""

import numpy as np
import pytest
from scipy import integrate, special, stats

from models.distributions.catalogue import FAMILIES
from models.distributions.evaluation import EvaluationSpec, evaluate
from models.distributions.moments import exponential_rate, panel_log_odds, tail_indices


def evaluated(family, *parameters, **asked):
    own = FAMILIES[family]
    return evaluate(own, EvaluationSpec(parameters=dict(zip(own.parameters, parameters, strict=True)), **asked))


@pytest.mark.parametrize("family", ["gamma_weibull", "beta_weibull", "maxwell_weibull"])
@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_far_past_floating_point_a_law_is_at_its_limits_on_each_side_of_its_median(family, scale):
    shapes = [2] * (len(FAMILIES[family].shapes) - 1)
    found = evaluated(family, scale, 1e307, *shapes, at=[-1, scale * 1e-15, scale * 1e15])
    assert (found.pdf, found.cdf, found.survival, found.hazard[:2]) == ([0, 0, 0], [0, 0, 1], [1, 1, 0], [0, 0])


def test_values_below_one_and_below_zero_do_not_disturb_each_other():
    at, law = np.array([-2, 0.01, 0.5, 1, 9]), stats.lomax(3, scale=2)
    for some in (at, np.abs(at), np.r_[at, 0]):
        found = evaluated("lomax", 2, 3, at=some.tolist())
        expected = [law.pdf(some), law.cdf(some), law.sf(some), law.pdf(some) / law.sf(some)]
        assert np.array([found.pdf, found.cdf, found.survival, found.hazard]) == pytest.approx(np.array(expected))


@pytest.mark.parametrize(("shape", "limit"), [(0.999, np.inf), (1.001, 0)])
def test_the_density_at_zero_is_finite_only_for_a_power_of_exactly_one(shape, limit):
    assert evaluated("gamma", 4, shape, at=[0]).pdf == [limit]


@pytest.mark.parametrize(("c", "k"), [(1, 1), (2, 1.5), (0.25, 8), (8, 0.5), (3, 1), (0.5, 10)])
def test_a_burrs_moments_exist_strictly_between_its_two_tail_indices(c, k):
    assert np.ravel(tail_indices(FAMILIES["burr"], list(np.log([[c], [k]])))) == pytest.approx([c, c * k], rel=1e-8)
    inside = np.array([-0.99 * c, 0, 0.99 * c * k])
    found = evaluated("burr", 2, c, k, moments=[*inside, -c, c * k, -2 * c, 2 * c * k]).moments
    assert found == pytest.approx([*(2**inside * k * special.beta(k - inside / c, 1 + inside / c)), *[np.inf] * 4])


@pytest.mark.parametrize(
    ("family", "shapes", "rate"),
    [
        ("exponential", [], 1),
        ("gamma", [2.5], 2.5),
        ("inverse_gaussian", [3], 1.5),
        ("birnbaum_saunders", [0.5], 2),
        ("weibull", [0.999], 0),
        ("weibull", [1.001], np.inf),
        ("gompertz", [1], np.inf),
        ("lomax", [50], 0),
    ],
)
def test_the_generating_function_exists_below_the_limit_of_the_hazard(family, shapes, rate):
    assert exponential_rate(FAMILIES[family], list(np.log(shapes)[:, None])) == pytest.approx(rate, rel=1e-8)


def test_a_heavy_tail_has_a_generating_function_up_to_zero_alone():
    laplace = stats.lomax(2, scale=3).expect(lambda y: np.exp(-y / 2))
    assert evaluated("lomax", 3, 2, mgf=[-0.5, 0, 1e-9, 1]).mgf == pytest.approx([laplace, 1, np.inf, np.inf])


@pytest.mark.parametrize("shape", [0.002, 0.02])
def test_panels_are_halved_where_a_density_has_a_sharp_edge(shape):
    assert evaluated("gamma", 3, shape, moments=[0, 1, 2]).moments == pytest.approx([1, 3, 9 + 9 / shape], rel=1e-10)


def test_panels_are_halved_across_the_gap_between_two_modes():
    def cdf(t):
        return special.expit(0.02 * (stats.norm.logcdf(t) - stats.norm.logsf(t)))

    mean = integrate.quad(lambda t: np.exp(t / 10) * (1 - cdf(t)) / 10, -400, 100, points=[-30, 0, 30], epsrel=1e-12)[0]
    found = evaluated("odd_loglogistic_lognormal", 1, 1, 0.02, moments=[0, 0.1]).moments
    assert found == pytest.approx([1, mean], rel=1e-10)


def test_the_panels_edges_are_symmetric_and_grow_geometrically_to_the_farthest():
    half = [0.5, 0.5**0.5, 1, 2**0.5, 2, 8**0.5, 4]
    assert panel_log_odds(2, 4) == pytest.approx([*-np.array(half[::-1]), 0, *half])
