"""The pieces that refits are made of: batches, covariances, one-step deletions, and rows that a resample lacks."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.local import RIGHT, analyse, problem_of
from models.diagnostics import bootstrap, influence
from models.optimise.refits import Refitter, batches
from tests.statistics.entry_points import FREQUENCY, SAMPLING, column, estimates, fitted_of, rows_of, selected
from tests.statistics.oracles import design, jacobian, weibull


@pytest.mark.parametrize(("rows", "formula"), [(120, "y ~ 1"), (120, "y ~ bs(x, 30)"), (20_000, "y ~ x")])
def test_a_batch_holds_about_three_megabytes_of_rows_and_information(rows, formula):
    x = np.linspace(1, 2, rows)
    likelihood = problem_of({"y": x, "x": x}, formula=formula, family="weibull").likelihood
    first = next(batches(100_000, likelihood))
    assert first.stop * (np.zeros(rows).nbytes + np.eye(likelihood.width).nbytes) == pytest.approx(3e6, rel=0.1)


@pytest.mark.parametrize("at_boundary", [False, True])
def test_plain_and_anchored_refits_have_the_maximum_and_covariance_of_weighted_least_squares(columns, at_boundary):
    own, weights = fitted_of(columns, family="lognormal"), np.random.default_rng(0).exponential(size=(3, 120))
    refits = Refitter.of(own.problem, own.coefficients, at_boundary=at_boundary).refit(own.likelihood.weighted(weights))
    x, logs, transform = design(columns["x"]), np.log(columns["y"]), own.problem.transform
    assert (refits.converged.all(), len(refits.factors)) == (True, 3 * at_boundary)
    for w, found, factor in zip(weights, refits.coefficients, transform @ refits.covariance_factors, strict=True):
        inverse = np.linalg.inv(x.T * w @ x)
        line = inverse @ (x.T * w) @ logs
        variance = np.average((logs - x @ line) ** 2, weights=w)
        expected = np.diag([0, 0, 0.5 / w.sum()]) + np.pad(variance * inverse, (0, 1))
        assert transform @ found == pytest.approx([*line, np.log(variance) / 2], abs=1e-5)
        assert factor @ factor.T == pytest.approx(expected, rel=5e-3, abs=2e-5)


@pytest.mark.parametrize("weights", [None, SAMPLING])
def test_a_row_that_is_not_refitted_gets_one_newton_step_without_it(monkeypatch, columns, weights):
    monkeypatch.setattr(influence, "_EXACT_WORK", 30 * 6)
    monkeypatch.setattr(influence, "_FEWEST_EXACT", 4)
    columns = rows_of(columns, slice(30))
    own, x = fitted_of(columns, weights=weights), design(columns["x"])
    w, top = columns["count"] / columns["count"].mean() if weights else np.ones(30), own.model.estimate

    def scores(point):
        return jacobian(lambda at: w * weibull(at, x).logpdf(columns["y"]), point, 1e-4)

    curvatures = -jacobian(scores, top, 1e-4)
    information = curvatures.sum(axis=0)
    steps = -np.linalg.solve(information - curvatures, scores(top)[..., None])[..., 0]
    cook, table = np.vecdot(steps @ information, steps), analyse(own, kind="influence").table
    rest = np.argsort(cook)[:24]
    assert np.flatnonzero(~table["exact"]).tolist() == sorted(rest)
    assert table["change:scale:x"][rest] == pytest.approx(steps[rest, 1], rel=1e-3)
    assert table["generalized_cook"][rest] == pytest.approx(cook[rest], rel=1e-3)


def test_a_lone_row_is_all_that_its_level_rests_on_unless_it_has_a_second_copy(columns):
    def leaves_enough(copies):
        rows = columns | {"lone": np.eye(120)[0], "count": np.r_[copies, columns["count"][1:]]}
        likelihood = problem_of(rows, formula="y ~ x + lone", family="exponential", weights=FREQUENCY).likelihood
        return influence._leaves_full_rank(likelihood, np.ones(120)).tolist()

    assert (leaves_enough(1), leaves_enough(2)) == ([False] + [True] * 119, [True] * 120)


def test_a_resample_has_no_value_for_a_level_that_it_lacks_and_an_infinite_one_for_a_level_with_no_event(columns):
    rows = {"y": columns["y"][:20] * 1e-6, "rare": (np.arange(20) < 2) * 1.0, "event": (np.arange(20) > 0) * 1.0}
    own = fitted_of(rows, formula="y ~ rare", family="exponential", censoring=RIGHT)
    weights = np.c_[[1, 0, 1], [1, 0, 0], np.ones((3, 18))]
    common, rare = np.log([rows["y"][2:].mean(), rows["y"][:2].sum()])
    expected = np.array([[common, rare - common], [common, np.nan], [common, np.inf]])
    assert bootstrap._refitted(own, own.likelihood.weighted(weights)) == pytest.approx(expected, abs=1e-4, nan_ok=True)


def test_a_coefficient_needs_ten_finite_replicates_and_its_ends_stay_among_them(columns):
    own, values = fitted_of(columns), np.arange(1.0, 13)
    found = np.column_stack(
        [np.r_[values[:9], np.inf, np.nan, np.nan], np.r_[values[:10], np.nan, np.nan], values - 6.5]
    )
    few, enough, centred = bootstrap._summary(own, found, 0.99, corrected=False)
    assert np.isnan([few.se, few.lower, few.upper, few.p_value]).all()
    assert [enough.se, enough.lower, enough.upper, enough.p_value] == pytest.approx(
        [np.std(values[:10], ddof=1), 1, 10, 1 / 11]
    )
    assert centred.p_value == 1


def test_replicates_at_zero_count_for_the_side_that_keeps_zero_in_the_interval(columns):
    values = np.r_[-2, -1, 0, 0, 0, np.arange(1.0, 15)]
    found = np.column_stack([values, -values, np.r_[-np.ones(8), np.zeros(4), np.ones(7)]])
    lines = bootstrap._summary(fitted_of(columns), found, 0.9, corrected=False)
    assert column(lines, "p_value") == pytest.approx([2 * 5.5 / 20, 2 * 5.5 / 20, 1])


def test_the_acceleration_of_a_regression_is_a_sixth_of_the_skewness_of_its_influence_values(columns):
    own, x = fitted_of(columns, family="exponential"), design(columns["x"])
    ratios = columns["y"] / np.exp(x @ own.model.estimate)
    values = np.linalg.solve(x.T * ratios @ x, x.T * (ratios - 1))
    assert bootstrap._accelerations(own) == pytest.approx(stats.skew(values, axis=1) / 6 / np.sqrt(120), rel=1e-3)
    assert not bootstrap._accelerations(fitted_of(columns, estimator={"method": "robust"})).any()


def test_a_term_that_runs_away_is_judged_by_its_likelihood_ratio(columns):
    y, rare = columns["y"][:30], (np.arange(30) < 2) * 1.0
    rows = {"y": y, "rare": rare, "event": 1 - rare}
    result, chosen = selected(
        rows, formula="y ~ rare", family="exponential", censoring=RIGHT, criterion="p_value", alpha=1e-9
    )
    assert result.steps[1].value == pytest.approx(stats.chi2.sf(56 * np.log(y.sum() / y[2:].sum()), 1), rel=1e-4)
    assert estimates(chosen) == pytest.approx([np.log(y.sum() / 28)])


def test_a_row_of_weight_zero_adds_nothing_even_where_its_density_is_zero(columns):
    y = columns["y"][:10]
    whole, rest = (problem_of({"y": v}, formula="y ~ 1", family="weibull").likelihood for v in (np.r_[1e100, y], y))
    point, weights = np.array([[1, 2.0]]), np.arange(11.0)[None]
    for found, expected in zip(whole.weighted(weights)(point), rest.weighted(weights[:, 1:])(point), strict=True):
        assert found == pytest.approx(expected)
