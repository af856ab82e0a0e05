"""Where climbs begin: least squares, matched shapes, the grid, and a pilot on a long table."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from benchmarks.local import RIGHT, problem_of, regression_data
from models.core.progress import unreported
from models.core.records import Refusal
from models.distributions.catalogue import FAMILIES, POSITIVE_FAMILIES
from models.distributions.quantiles import standard_quantile
from models.likelihood.likelihood import Likelihood
from models.numerics.newton import maximise
from models.optimise.climbs import Climbs, shape_grid
from models.optimise.single_climb import _cheap_steps, pilot_of, single_climb
from models.optimise.starts import least_squares, least_squares_and_units, matched_start, with_spread
from tests.statistics import oracles
from tests.statistics.entry_points import FREQUENCY, rows_of
from tests.statistics.oracles import design


def test_least_squares_takes_weights_offsets_and_the_middles_of_intervals_and_skips_unknown_rows(columns):
    low, high = np.r_[0, 0, columns["y"][2:]], np.r_[np.nan, 3, np.nan, 4 * columns["y"][3:]]
    options = {"censoring": {"type": "interval", "upper": "high"}, "weights": FREQUENCY}
    problem = problem_of(columns | {"y": low, "high": high}, formula="y ~ x + offset(u)", family="weibull", **options)
    logs, x = np.log(np.r_[3, low[2], 2 * low[3:]]) - columns["u"][1:], design(columns["x"][1:])
    root = np.sqrt(columns["count"][1:])
    line, squares, _ = oracles.least_squares(x * root[:, None], logs * root)
    found = least_squares(problem.likelihood)
    assert problem.transform[:2, :2] @ found.coefficients[0] == pytest.approx(line)
    assert found.residuals[0] == pytest.approx(logs - x @ line)
    assert found.spread == pytest.approx([np.sqrt(squares / (root @ root))])


@pytest.mark.parametrize("power", [1e-3, 1, 4])
@pytest.mark.parametrize(
    ("family", "law"), [("lognormal", stats.norm), ("weibull", stats.gumbel_l), ("loglogistic", stats.logistic)]
)
def test_a_matched_start_has_about_the_mean_and_spread_of_log_y(columns, family, law, power):
    logs, options = power * np.log(columns["y"]), {"shape_formulas": {FAMILIES[family].shape_names[0]: "~ offset(u)"}}
    problem = problem_of(columns | {"y": np.exp(logs)}, formula="y ~ x", family=family, **options)
    start = (
        problem.transform @ matched_start(problem.likelihood, problem.intercepts, least_squares(problem.likelihood))[0]
    )
    line, squares, _ = oracles.least_squares(design(columns["x"]), logs)
    own = law(start[0], np.exp((start[2] + columns["u"].mean()) * (1 if family == "lognormal" else -1)))
    assert [own.mean(), start[1]] == pytest.approx(line, abs=0.015 * power)
    assert own.std() == pytest.approx(np.sqrt(squares / 120), rel=1e-6 if family == "lognormal" else 0.04)


@pytest.mark.parametrize(
    "family", [name for name, own in POSITIVE_FAMILIES.items() if not own.generator and own.shapes]
)
def test_the_shape_that_governs_spread_is_moved_to_give_it_and_the_others_stay(family):
    own = FAMILIES[family]
    given = np.full((1, len(own.shapes)), 0.5)
    found = with_spread(own, given, 0.05)
    assert (given == 0.5).all()
    if family in ("gompertz", "lomax", "inverse_lomax"):
        assert (found == given).all()
        return
    tails = stats.logistic.ppf(stats.norm.cdf([-1, 1]))
    assert np.diff(standard_quantile(own, tails, list(found.T))) == pytest.approx([0.1], rel=2e-3)
    assert (found[:, 1:] == 0.5).all()


def test_the_scales_units_are_the_spread_of_all_the_rows_if_a_subsample_is_fitted_exactly():
    y = np.r_[np.full(8, 1e6), 1, 1e6 + 1]
    likelihood = problem_of({"y": y}, formula="y ~ 1", family="weibull").likelihood
    for rows, spread in ((slice(8), np.log(y).std()), (np.array([0, 9]), 5e-7)):
        assert least_squares_and_units(likelihood.take(rows), likelihood)[1] == pytest.approx([spread, 1], rel=1e-5)


def test_a_constant_response_is_refused_only_with_a_shape_and_no_censoring():
    def units(**options):
        own = problem_of({"y": np.full(9, 7.0), "event": np.arange(9.0) % 2}, formula="y ~ 1", **options).likelihood
        return least_squares_and_units(own, own)[1].tolist()

    assert (units(family="exponential"), units(family="weibull", censoring=RIGHT)) == ([1], [1, 1])
    with pytest.raises(Refusal, match="fits it exactly"):
        units(family="weibull")


@pytest.mark.parametrize(
    ("family", "free"),
    [
        ("lomax", [0]),
        ("burr", [1]),
        ("odd_loglogistic_lomax", [0]),
        ("beta_weibull", [1, 2]),
        ("beta_lomax", [0, 1, 2]),
    ],
)
def test_the_grid_crosses_values_on_both_sides_of_each_free_shape_and_is_wider_on_fewer_rows(family, free):
    own = FAMILIES[family]
    grid, some, many, most = (shape_grid(own, rows) for rows in (10**6, 2000, 100, 99))
    assert np.flatnonzero(most.any(axis=0)).tolist() == free
    values = [np.unique(column) for column in grid[:, free].T]
    assert len(np.unique(grid, axis=0)) == len(grid) == np.prod([len(each) for each in values]) < 30
    assert all(each.min() < -3 and each.max() > 3 and 0 < np.abs(each).min() < 0.5 for each in values)
    added = [len(each) - len(grid) for each in (some, many, most)]
    assert added == ([0, 0, 0] if family == "lomax" else [5, 30 * len(free), 60 * len(free)])
    if family != "lomax":
        assert np.abs(most[len(many) :]).mean() > np.abs(many[len(grid) :]).mean()


def starts_of(columns, family, shapes, **options):
    problem = problem_of(columns, formula="y ~ x", family=family)
    regression, units = least_squares_and_units(problem.likelihood, problem.likelihood)
    points = Climbs(problem.intercepts, units, 0.5, regression).starts(problem.likelihood, shapes, **options)
    return points @ problem.transform.T


def test_a_start_is_at_the_median_residual_unless_a_light_tail_makes_that_hopeless(columns):
    x, logs = design(columns["x"]), np.log(columns["y"])
    for outlier, placement in ((0, np.median), (9, np.max)):
        logs[0] += outlier
        line = oracles.least_squares(x, logs)[0]
        (start,) = starts_of(columns | {"y": np.exp(logs)}, "gompertz", np.array([[2.0]]))
        assert start == pytest.approx([line[0] + placement(logs - x @ line), line[1], 2])


def test_scattered_slopes_stay_within_a_few_standard_errors(columns):
    line, squares, inverse = oracles.least_squares(design(columns["x"]), 5 * np.log(columns["y"]))
    found = starts_of(columns | {"y": columns["y"] ** 5}, "burr", np.zeros((300, 2)), scatter=True)
    errors = (found[:, 1] - line[1]) / np.sqrt(squares / 120 * inverse[1, 1])
    assert [errors.mean(), errors.std()] == pytest.approx([0, 1.5], abs=0.2)


@pytest.fixture(scope="module")
def long_table():
    return regression_data("weibull", 48_000, 2)


@pytest.mark.parametrize(("rows", "kept"), [(31_999, 31_999), (32_000, 2000), (48_000, 3000)])
def test_a_pilot_is_a_sixteenth_of_the_rows_if_that_is_enough(long_table, rows, kept):
    likelihood = problem_of(rows_of(long_table, slice(rows)), formula="y ~ x0", family="weibull").likelihood
    assert len(pilot_of(likelihood)) == kept


@pytest.mark.parametrize("power", [1, 0.01, 20])
def test_after_a_pilot_and_cheap_steps_one_full_pass_confirms_the_maximum(monkeypatch, long_table, power):
    problem = problem_of(long_table | {"y": long_table["y"] ** power}, formula="y ~ x0 + x1", family="weibull")
    passes, slopes = [], Likelihood.slopes
    monkeypatch.setattr(Likelihood, "slopes", lambda self, at: passes.append(at) or slopes(self, at))
    found = single_climb(problem.likelihood, problem.intercepts, unreported)
    assert (found.iterations, 2 <= len(passes) <= 4) == (1, True)
    gradient = slopes(problem.likelihood, found.coefficients[None])[1][0]
    assert np.linalg.norm(gradient @ found.covariance_factor) < 1e-6


def test_cheap_steps_are_not_taken_if_long_and_stop_once_their_gains_do_not_shrink(columns):
    likelihood = problem_of(columns, formula="y ~ 1", family="exponential").likelihood
    top = maximise(likelihood, np.ones((1, 1)), np.ones(1))

    def left(gap, growth, unit=1):
        rough = replace(top, coefficients=top.coefficients + gap)
        return (_cheap_steps(likelihood, rough, growth, np.full(1, unit)) - np.log(columns["y"].mean())).item()

    assert left(0.05, 1.3) == pytest.approx(0, abs=3e-5)
    assert [left(0.2, 1), left(0.05, 1, unit=0.3)] == pytest.approx([0.2, 0.05])
    assert left(0.05, 4) == pytest.approx(0.05 + np.expm1(-0.05) / 4, rel=1e-4)
