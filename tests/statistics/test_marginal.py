"""The observed and the fitted cdf, which a picture sets side by side."""

import numpy as np
import pytest
from scipy import optimize, stats

from benchmarks.local import RIGHT, analyse, problem_of
from models.diagnostics.marginal import empirical_cdf, fitted_cdf
from tests.statistics.entry_points import FREQUENCY, fitted_of

INTERVAL = {"formula": "y ~ 1", "family": "weibull", "censoring": {"type": "interval", "upper": "to"}}


def test_turnbulls_estimate_is_rs():
    """survfit(Surv(lo, hi, type = "interval2") ~ 1), which stops a little short of the maximum."""
    lower = np.array([0, 0, 1, 2, 2, 3, 1, 4, 5, 3, 2.5])
    upper = np.array([2, 3, 4, 5, np.nan, 6, 2, np.nan, 7, 3.5, 2.5])
    found = empirical_cdf(problem_of({"y": lower, "to": upper}, **INTERVAL).likelihood)
    assert np.interp(np.log([2, 2.5, 3.5, 5, 6]), found.logs, found.cdf) == pytest.approx(
        [0.261584, 0.500003, 0.738415, 0.738416, 1], abs=2e-4
    )
    assert (found.name, found.is_step) == ("Turnbull's estimate", False)


def test_for_units_inspected_once_it_is_the_isotonic_regression_of_the_shares_that_failed():
    rng, times = np.random.default_rng(0), np.arange(1.0, 11)
    failed = rng.binomial(30, times / 11)
    columns = {
        "y": np.r_[0 * times, times],
        "to": np.r_[times, np.nan * times],
        "count": 1.0 * np.r_[failed, 30 - failed],
    }
    found = empirical_cdf(problem_of(columns, weights=FREQUENCY, **INTERVAL).likelihood)
    assert found.cdf == pytest.approx(optimize.isotonic_regression(failed / 30).x, abs=2e-3)


@pytest.mark.parametrize("side", ["lower", "upper"])
def test_under_truncation_both_are_the_true_cdf_between_the_outermost_limits(side):
    rng, law = np.random.default_rng(0), stats.weibull_min(1.5)
    x, limit = 1.0 * rng.integers(2, size=12_000), rng.uniform(0.7, 2, 12_000)
    y = law.rvs(12_000, random_state=rng) * (1 + x)
    seen = y > limit if side == "lower" else y < limit
    own = fitted_of({"y": y[seen], "x": x[seen], "limit": limit[seen]}, truncation={side: "limit"})
    at, found = np.array([0.7, 1, 1.4, 2]), empirical_cdf(own.likelihood)
    mixed = (law.cdf(at) + law.cdf(at / 2)) / 2
    truth = (mixed - mixed[0]) / (1 - mixed[0]) if side == "lower" else mixed / mixed[-1]
    assert np.interp(np.log(at), found.logs, found.cdf) == pytest.approx(truth, abs=0.04)
    assert fitted_cdf(own, np.log(at)) == pytest.approx(truth, abs=0.02)


def test_the_fitted_cdf_is_the_weighted_mean_of_the_rows(columns):
    own = fitted_of(columns, weights=FREQUENCY)
    intercept, slope, log_shape = own.model.estimate
    rows = stats.weibull_min.cdf(3, np.exp(log_shape), scale=np.exp(intercept + slope * columns["x"]))
    assert fitted_cdf(own, np.log([3.0])) == pytest.approx([np.average(rows, weights=columns["count"])])


def test_the_threshold_of_influence_counts_events_and_not_survivors():
    columns = {"y": np.arange(1.0, 8), "event": np.r_[np.ones(6), 0], "count": np.r_[np.ones(6), 4000]}
    own = fitted_of(columns, formula="y ~ 1", censoring=RIGHT, weights=FREQUENCY)
    assert analyse(own, kind="influence").result.threshold == pytest.approx(4 * 2 / 6)


def test_where_one_group_is_censored_sooner_the_fitted_curve_still_follows_kaplan_meier():
    rng, x = np.random.default_rng(0), np.arange(2000) % 2 * 1.0
    y, limit = rng.weibull(2, 2000) * (1 + 4 * x), np.where(x == 1, 9, 0.6)
    own = fitted_of({"y": np.minimum(y, limit), "event": 1.0 * (y < limit), "x": x}, censoring=RIGHT)
    at, found = np.log(np.linspace(0.04, 8, 200)), empirical_cdf(own.likelihood)
    assert fitted_cdf(own, at) == pytest.approx(np.interp(at, found.logs, found.cdf), abs=0.03)
