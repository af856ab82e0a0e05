"""What every family must satisfy. A new one joins by being in the catalogue."""

import re
import zlib
from itertools import permutations
from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import simpson
from scipy.optimize import least_squares
from scipy.special import expit, logit
from scipy.stats import chi2

from benchmarks.local import problem_of
from models.distributions.baselines import BASELINES
from models.distributions.catalogue import FAMILIES, POSITIVE_FAMILIES
from models.distributions.generators import GENERATORS
from models.distributions.nesting import reductions
from models.distributions.quantiles import log_quantiles, standard_quantile
from models.numerics.jets import Jet, constants, variables
from models.numerics.newton import maximise
from models.optimise.search import find_maximum

LOG_ODDS = np.array([-400, -150, -30, -4, -0.5, 0.7, 5, 30, 150, 400.0])
every_family = pytest.mark.parametrize("family", POSITIVE_FAMILIES.values(), ids=POSITIVE_FAMILIES)


def generic_shapes(family):
    rng = np.random.default_rng(zlib.crc32(family.name.encode()))
    return [rng.choice([-1, 1], 1) * rng.uniform(0.3, 0.8) for _ in family.shapes]


def law(family, t, shapes):
    return family.standard_law(Jet(t), constants(shapes))


@every_family
def test_the_quantile_inverts_the_cdf_far_into_both_tails(family):
    shapes = generic_shapes(family)
    at = law(family, standard_quantile(family, LOG_ODDS, shapes), shapes)
    assert_allclose(at.log_cdf.value - at.log_survival.value, LOG_ODDS, rtol=1e-12)
    assert np.exp(at.log_cdf.value) + np.exp(at.log_survival.value) == pytest.approx(1, abs=1e-12)


def test_a_shape_that_has_overflowed_has_no_quantile_and_costs_few_steps():
    family, shapes = Mock(wraps=FAMILIES["beta_gamma"]), [np.zeros(2), np.array([0.0, 800]), np.array([0.0, 800])]
    family.base = FAMILIES["beta_gamma"]
    with np.errstate(all="ignore"):
        found = standard_quantile(family, np.zeros(2), shapes, guess=0.5)
    assert found == pytest.approx([np.log(np.log(2)), np.nan], nan_ok=True)
    assert family.standard_law.call_count <= 10


@every_family
def test_the_density_integrates_to_the_cdf(family):
    shapes, log_odds = generic_shapes(family), np.array([-12, -3, 0, 3, 12.0])
    ends = standard_quantile(family, log_odds, shapes)
    t = np.linspace(ends[:-1], ends[1:], 4001)
    areas = simpson(np.exp(law(family, t, shapes).log_density.value), x=t, axis=0)
    assert_allclose(areas, np.diff(expit(log_odds)), rtol=1e-11)


@every_family
@pytest.mark.parametrize("quantity", ["log_density", "log_cdf", "log_survival"])
def test_derivatives_match_finite_differences(family, quantity):
    shapes = generic_shapes(family)
    point = [standard_quantile(family, LOG_ODDS[2:-2], shapes), *shapes]

    def at(moved, by):
        t, *own = variables(value + by * (k == moved) for k, value in enumerate(point))
        return getattr(family.standard_law(t, own), quantity)

    # The incomplete gamma and beta functions' own differences in their shapes leave up to 1.5e-6.
    here, tolerance = at(0, 0), 5e-6 if re.search("gamma|beta|gb2|box_cox_t", family.name) else 3e-7
    for i in range(len(point)):
        up, down = at(i, 1e-6), at(i, -1e-6)
        pairs = [(up.value - down.value, here.first[i])]
        pairs += [(up.first[j] - down.first[j], here.second.get((i, j), 0)) for j in range(i, len(point))]
        for change, exact in pairs:
            assert np.all(np.abs(change / 2e-6 - exact) < tolerance * (1 + np.abs(exact)))


@every_family
def test_parameters_are_recovered_and_a_change_of_unit_changes_nothing(family):
    rng, n = np.random.default_rng(0), 200
    x, shapes = rng.normal(size=n), generic_shapes(family)
    y = np.exp(log_quantiles(family, rng.logistic(size=n), [0.5 * x, *shapes]))
    problem = problem_of({"y": y, "x": x}, formula="y ~ x", family=family.name)
    found = find_maximum(problem.likelihood, problem.intercepts)
    truth = problem.whitened(np.concatenate([[0, 0.5], *shapes]))
    # The truth lies inside the likelihood region of the fit, and no higher than its top.
    assert 0 < 2 * (found.value - problem.likelihood.values(truth[None])[0]) < chi2.isf(1e-4, len(truth))

    other = problem_of({"y": y * 1e9, "x": x / 1e6}, formula="y ~ x", family=family.name)
    in_new_units = problem.transform @ found.coefficients * [1, 1e6, *[1] * len(shapes)]
    in_new_units += np.log(1e9) * np.array([1, 0, *(shape.has_unit for shape in family.shapes)])
    again = maximise(other.likelihood, other.whitened(in_new_units)[None], found.units, max_iterations=1)
    assert_allclose(again.value[0], found.value, rtol=0, atol=1e-9 if found.converged else 2e-4)
    assert again.converged[0] or not found.converged


def is_identifiable(family):
    shapes = generic_shapes(family)
    t, *own = variables([standard_quantile(family, np.linspace(-12, 12, 60), shapes), *shapes])
    slopes = np.array(np.broadcast_arrays(*family.standard_law(t, own).log_odds.at.first.values()))
    return np.linalg.cond(slopes / np.linalg.norm(slopes, axis=1, keepdims=True)) < 1e8


def test_the_catalogue_is_exactly_the_identifiable_pairs():
    pairs = [generator.of(baseline) for generator in GENERATORS for baseline in BASELINES]
    assert {pair.name for pair in pairs if is_identifiable(pair)} == {
        n for n, f in POSITIVE_FAMILIES.items() if f.generator
    }


SPECIAL_CASES = {
    f"{smaller.name} in {larger.name}": (larger, smaller)
    for larger, smaller in permutations(POSITIVE_FAMILIES.values(), 2)
    if len(larger.shapes) - len(smaller.shapes) <= 1 and list(reductions(larger, smaller))
}
"""The pairs that are at most one shape apart. The others are chains of these."""


def test_the_textbook_special_cases_are_known():
    assert SPECIAL_CASES.keys() >= {
        "exponential in weibull",
        "exponential in gamma",
        "lognormal in generalized_gamma",
        "lomax in burr",
        "maxwell in gamma_maxwell",
        "exponentiated_weibull in beta_weibull",
        "exponentiated_weibull in kumaraswamy_weibull",
        "transmuted_rayleigh in transmuted_weibull",
    }


@pytest.mark.parametrize(("larger", "smaller"), SPECIAL_CASES.values(), ids=SPECIAL_CASES)
def test_each_special_case_can_be_reproduced_exactly(larger, smaller):
    log_odds, way = logit(np.linspace(0.02, 0.98, 12)), next(reductions(larger, smaller))
    shapes = [value / 2 for value in generic_shapes(smaller)]
    t = standard_quantile(smaller, log_odds, shapes)
    carried = {way.shapes.get(name): value.item() for name, value in zip(smaller.parameters[1:], shapes, strict=True)}
    carried["sigma"] = carried.get("sigma", 0.0) * (-1 if way.shapes.get("shape") == "sigma" else 1)

    def miss(point):
        found = law(larger, t - point[0], point[1:, None]).log_odds.at.value
        return np.nan_to_num(found - log_odds, posinf=1e9, neginf=-1e9)

    near = (np.exp(-np.ravel(shapes[:1]) / 2) * [[-1], [1]]).ravel()  # The q of a gamma and its inverse.
    starts = (
        [0, *(carried.get(name, free) for name in larger.parameters[1:])] for free in (0.0, 0.9, -0.9, 0.5, 1.0, *near)
    )
    assert any(least_squares(miss, start, max_nfev=150, gtol=1e-14).cost < 1e-12 for start in starts)
