"""The robust estimating equation against quadrature, and the solver's short steps on equations made for it."""

import numpy as np
import pytest
from scipy import integrate, stats

from benchmarks.local import problem_of, regression_data
from models.core.records import Refusal
from models.core.table import Categorical
from models.estimators import robust
from models.estimators.robust import _Equation, _is_representative, _readmits
from models.estimators.weighting import Weighting
from tests.statistics.entry_points import codes, estimates, fit_of, rows_of
from tests.statistics.oracles import design, jacobian

BIWEIGHT, ROBUST = Weighting.of("biweight", None), {"method": "robust"}


def biweight(r):
    return np.maximum(1 - (r / 4.685) ** 2, 0) ** 2


@pytest.mark.parametrize("entry", [None, 0.5])
def test_a_censored_row_contributes_the_expectation_of_its_weighted_score(entry):
    low, high = np.array([1.3, 0.9, 2.5, 0, 0.7, 40]), np.array([1.3, 2.2, np.nan, 1.1, 0.71, 40])
    options = {"censoring": {"type": "interval", "upper": "high"}, "truncation": entry and {"lower": "entry"}}
    columns = {"y": low, "high": high, "entry": np.full(6, entry or 0.0)}
    problem = problem_of(columns, formula="y ~ 1", family="weibull", **options)
    point, floor = np.array([0.4, 0.3]), entry or 0

    def law(at):
        return stats.weibull_min(np.exp(at[1]), scale=np.exp(at[0]))

    def residual(y):
        return stats.norm.isf(law(point).sf(y) / law(point).sf(floor))

    def weighted(r):
        y = law(point).isf(stats.norm.sf(r) * law(point).sf(floor))
        scores = jacobian(lambda at: law(at).logpdf(y) - law(at).logsf(floor), point)
        return biweight(r) * np.vstack([scores.T, np.ones_like(r)])

    def mean(start, end):
        if start == end:
            return weighted(np.array([min(start, 6)]))[:, 0]
        r = np.linspace(max(start, -6), min(end, 6), 2001)
        return integrate.simpson(weighted(r) * stats.norm.pdf(r), x=r) / np.diff(stats.norm.cdf(r[[0, -1]]))

    ends = residual(low), residual(np.nan_to_num(high, nan=np.inf))
    ends[0][3] = -np.inf
    expected = np.array([mean(*pair) for pair in zip(*ends, strict=True)]).T
    likelihood = problem.likelihood
    terms, weights = _Equation(problem.family, BIWEIGHT).terms(
        likelihood.observations, likelihood.predictors(point[None])
    )
    assert terms[:, 0] == pytest.approx(expected[:2] - mean(-6, 6)[:2, None], abs=5e-4)
    assert weights[0] == pytest.approx(expected[2], abs=1e-4)


@pytest.mark.parametrize("family", ["weibull", "inverse_gaussian"])
def test_the_slope_is_minus_the_jacobian_of_the_weighted_equation(columns, family):
    options = {"censoring": {"type": "right", "event": "event"}, "weights": {"column": "count", "kind": "frequency"}}
    problem = problem_of(rows_of(columns, slice(25)), formula="y ~ x", family=family, **options)
    equation, point, units = _Equation(problem.family, BIWEIGHT), np.array([1, 0.3, 0.4]), np.array([0.6, 0.6, 1])
    expected = -jacobian(lambda at: equation.with_slope(problem.likelihood, at, units)[0], point, 1e-4)
    assert equation.with_slope(problem.likelihood, point, units)[1] == pytest.approx(expected, rel=2e-3, abs=2e-3)


class Rows:
    size = 400.0


def solved(function, start, units=(1.0,), tolerance=1e-4):
    """The root of an equation that is `function` for each of 400 rows, and the points that were tried."""
    path = []

    class Made(_Equation):
        def with_slope(self, likelihood, coefficients, units):
            path.append(coefficients)
            return 400 * function(coefficients), -400 * jacobian(function, coefficients)

    root, _, steps = Made(None, BIWEIGHT).solve(Rows, np.array(start, dtype=float), np.array(units), tolerance)
    assert steps == len(path)
    return root, np.array(path)


@pytest.mark.parametrize("units", [(1.0, 1.0), (0.01, 30.0)])
def test_the_solver_goes_straight_to_a_root_in_short_steps_whatever_the_units(units):
    information, root = np.array([[5.0, 2], [2, 3]]), np.array([0.6, -0.4])
    found, path = solved(lambda at: information @ (root - at), [0, 0], units)
    distance = np.sqrt(root @ information @ root)
    assert path == pytest.approx(np.outer([*np.arange(0, distance, 0.3), distance], root / distance))
    assert found == pytest.approx(root)


def test_the_last_step_is_taken_and_leaves_about_its_square():
    found, path = solved(lambda at: 2 - np.exp(at), [0], units=[0.2], tolerance=1e-2)
    assert 1e-5 < abs(path[-1, 0] - np.log(2)) < 1e-2
    assert found - np.log(2) == pytest.approx((path[-1] - np.log(2)) ** 2 / 2, rel=0.01)


@pytest.mark.parametrize(("start", "root"), [(1.5, 0), (3.14159, 0), (3.1416, 2 * np.pi), (-4, -2 * np.pi)])
def test_the_solver_leaves_an_unstable_root_for_the_stable_one_on_its_side(start, root):
    assert solved(lambda at: -np.sin(at), [start])[0] == pytest.approx([root], abs=1e-7)


def test_steps_that_turn_back_shrink_until_they_settle():
    """Newton's method overshoots this root from anywhere but very near it."""
    assert solved(lambda at: -np.arctan(300 * at), [0.5])[0] == pytest.approx([0], abs=1e-6)


@pytest.mark.parametrize("function", [lambda at: 1 + 0 * at, lambda at: np.nan * at, lambda at: 100 - at, np.exp])
def test_an_equation_with_no_stable_root_nearby_is_refused(function):
    with pytest.raises(Refusal, match="no stable solution"):
        solved(function, [0])


@pytest.mark.parametrize(
    ("rows", "returned", "counts"), [(50, 3, False), (50, 4, True), (500, 7, False), (500, 8, True)]
)
def test_gross_rows_that_come_back_are_a_cluster_only_if_they_are_many(rows, returned, counts):
    logs = np.r_[np.linspace(-1, 1, rows - returned - 3), 4.6 * (-1) ** np.arange(returned), 4.4, 50, 50]
    likelihood = problem_of({"y": np.exp(logs)}, formula="y ~ 1", family="lognormal").likelihood
    assert _readmits(likelihood, np.zeros(2), np.array([0, 0.5])) is counts
    assert not _readmits(likelihood, np.array([0, 0.5]), np.zeros(2))


@pytest.mark.parametrize("where", [{"formula": "y ~ g"}, {"formula": "y ~ 1", "shape_formulas": {"shape": "~ g"}}])
def test_a_subsample_is_representative_only_with_enough_of_every_level(where):
    columns = {"y": 1 + np.arange(200.0), "g": Categorical((np.arange(200) >= 100) * 1, ("a", "b"))}
    likelihood = problem_of(columns, family="weibull", **where).likelihood
    assert _is_representative(likelihood.take(np.arange(106)))
    assert not _is_representative(likelihood.take(np.arange(104)))


def test_a_long_table_solves_the_equation_of_all_its_rows_in_few_passes_over_them():
    columns = regression_data("lognormal", 12_000, 1)
    columns["y"][::10] *= 1000
    own = fit_of(columns, formula="y ~ x0", family="lognormal", estimator=ROBUST)
    x, found = design(columns["x0"]), estimates(own)
    r = (np.log(columns["y"]) - x @ found[:2]) / np.exp(found[2])
    expected = stats.norm.expect(lambda r: biweight(r) * (r**2 - 1), lb=-4.685, ub=4.685)
    assert np.r_[biweight(r) * r @ x / 12_000, np.mean(biweight(r) * (r**2 - 1)) - expected] == pytest.approx(
        0, abs=1e-5
    )
    assert own.row_weights["weight"] == pytest.approx(biweight(r), abs=1e-6)
    assert own.result.iterations <= 3
    assert codes(own.result.notes) == ["set_aside"]


def test_a_row_is_weighted_by_its_covariate_and_its_residual_together():
    x = np.r_[50, stats.norm.ppf((np.arange(119) + 0.5) / 119)]
    y = np.exp(0.1 * x + 0.5 * np.random.default_rng(0).normal(size=120))
    own = fit_of({"x": x, "y": y}, family="lognormal", estimator=ROBUST)
    r = (np.log(y) - design(x) @ estimates(own)[:2]) / np.exp(estimates(own)[2])
    trust = own.row_weights["weight"] / biweight(r)
    assert trust == pytest.approx(np.r_[0.25, np.ones(119)], abs=0.02)
    assert trust * biweight(r) * r @ design(x) == pytest.approx(0, abs=1e-4)


def test_a_failure_blames_a_wild_covariate_only_if_there_is_one(monkeypatch, columns):
    monkeypatch.setattr(robust, "_MOST_STEPS", 1)
    with pytest.raises(Refusal, match="no stable solution"):
        fit_of(columns, estimator=ROBUST)
    with pytest.raises(Refusal, match="so far out in row 4 that"):
        fit_of(columns | {"x": np.where(np.arange(120) == 3, 9999, columns["x"])}, estimator=ROBUST)
