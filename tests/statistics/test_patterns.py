"""The checks of a fit's level, spread and total, and the rivals that pass them."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.local import RIGHT, formula, regression_data
from models.choosing import remedies
from models.core.table import Categorical
from models.diagnostics.patterns import level_pattern, spread_pattern, totals
from tests.statistics.entry_points import CLUSTERS, FREQUENCY, fitted_of, repeated
from tests.statistics.oracles import design, least_squares

RNG = np.random.default_rng(0)
X, Z, NOISE = RNG.normal(size=(3, 300))
GROUP = Categorical(np.arange(300) % 3, ("a", "b", "c"))


def lognormal(logs, formula="y ~ x", **options):
    columns = {"y": np.exp(logs), "x": X, "z": Z, "g": GROUP, "a b": np.exp(X), "cluster": np.arange(300) // 15 * 1.0}
    return fitted_of(columns, **{"formula": formula, "family": "lognormal"} | options)


def f_test(small, large, y):
    (_, before, _), (_, after, _) = least_squares(small, y), least_squares(large, y)
    more, df = large.shape[1] - small.shape[1], len(y) - large.shape[1]
    return stats.f.sf((before / after - 1) * df / more, more, df), 1 - after / before


def test_the_level_and_the_spread_are_f_tests_on_powers_of_normal_scores():
    logs, u = 0.5 * X + 0.04 * X**2 + 0.5 * NOISE, stats.norm.ppf((stats.rankdata(X) - 0.5) / 300)
    assert level_pattern(lognormal(logs))[1:] == pytest.approx(f_test(design(X), design(X, u, u**2, u**3), logs))
    bent = design(X, u, u**2)
    sizes = np.sqrt(np.abs(logs - bent @ least_squares(bent, logs)[0]))
    assert spread_pattern(lognormal(logs))[1:] == pytest.approx(f_test(np.ones((300, 1)), design(u, u**2), sizes))


@pytest.mark.parametrize(
    ("logs", "formula", "column", "rival"),
    [
        (2 + 0.5 * X + 0.2 * X**2, "y ~ x", "x", "y ~ x + I(x^2)"),
        (0.5 * X + 0.3 * Z**2, "y ~ x + z", "z", "y ~ x + z + I(z^2)"),
        (0.3 * X**2 + 0.2 * Z**2, "y ~ x + z", "x", "y ~ x + z + I(x^2) + I(z^2)"),
        (X, "y ~ `a b`", "a b", "y ~ log(`a b`)"),
        (X + Z + 0.4 * X * Z, "y ~ x + z", None, "y ~ x + z + z:x"),
        (0.6 * X, "y ~ offset(x)", "x", "y ~ offset(x) + x"),
    ],
)
def test_a_bend_is_named_with_a_formula_that_has_none(logs, formula, column, rival):
    own = lognormal(logs + 0.5 * NOISE, formula)
    found = level_pattern(own)
    assert (found.is_clear, found.column, spread_pattern(own).is_clear and bool(column)) == (True, column, False)
    assert remedies.mended(own, level_pattern, remedies.level_changes).formula == rival


@pytest.mark.parametrize(
    ("spread", "column", "options", "rival"),
    [
        (np.exp(0.4 * X), "x", {}, {"sigma": "~ x"}),
        (1 + GROUP.codes, "g", {}, {"sigma": "~ g"}),
        (np.exp(0.4 * X) * (1 + GROUP.codes), "g", {"shape_formulas": {"sigma": "x"}}, {"sigma": "~ x + g"}),
    ],
)
def test_a_change_of_spread_is_named_with_a_shape_formula_that_has_none(spread, column, options, rival):
    own = lognormal(X + 0.3 * spread * NOISE, "y ~ x + g", **options)
    assert (spread_pattern(own).is_clear, spread_pattern(own).column) == (True, column)
    assert remedies.mended(own, spread_pattern, remedies.spread_changes).shape_formulas == rival


def test_true_models_seldom_fail():
    """Each check's level is 2%, on designs drawn at random."""
    failures = np.zeros(3)
    for seed in range(150):
        rng = np.random.default_rng(seed)
        family, n, p = rng.choice(["weibull", "gamma", "lognormal"]), rng.integers(25, 400), rng.integers(1, 4)
        columns = {"event": np.ones(n)} | regression_data(family, n, p, seed, censored=0.4 * (seed % 2))
        own = fitted_of(columns, formula=formula(p), family=family, censoring=RIGHT)
        failures += [bool(found and found.is_clear) for found in (level_pattern(own), spread_pattern(own), totals(own))]
    assert failures.max() <= 8


def test_what_clusters_share_is_no_bend():
    rng, cluster = np.random.default_rng(1), np.arange(300) // 15
    columns = {"y": np.exp(rng.normal(size=20)[cluster] + 0.2 * NOISE), "x": rng.normal(size=20)[cluster]}
    alone, together = (fitted_of(columns | {"cluster": 1.0 * cluster}, covariance=own) for own in (None, CLUSTERS))
    assert (level_pattern(alone).is_clear, level_pattern(together).is_clear) == (True, False)


def test_a_factor_or_an_indicator_leaves_no_bend_to_test():
    assert level_pattern(lognormal(NOISE, "y ~ g")) is None


def test_a_lognormal_overstates_the_total_of_exponential_costs_and_a_rival_does_not():
    y = np.random.default_rng(0).exponential(size=300)
    own, mean = lognormal(np.log(y), "y ~ 1"), np.exp(np.log(y).mean() + np.log(y).var() / 2)
    z = (y - mean).sum() / np.linalg.norm(y - mean)
    assert totals(own) == pytest.approx((mean / y.mean(), 2 * stats.norm.sf(abs(z))), rel=1e-4)
    assert totals(own).is_clear
    assert {remedies.family_for_totals(own), remedies.family_that_fits(own)} <= {"gamma", "weibull"}
    assert totals(lognormal(np.log(y), "y ~ 1", family="inverse_exponential")) == (np.inf, 0)


def test_no_usual_family_fits_two_peaks():
    assert remedies.family_that_fits(lognormal(2.0 * (X > 0) + 0.2 * NOISE, "y ~ 1")) is None


def test_a_thinned_fit_repeats_rows_by_their_frequencies(columns):
    own = fitted_of(columns, weights=FREQUENCY)
    assert own.thinned(10_000).problem.table["y"] == pytest.approx(repeated(columns)["y"])
    assert (len(own.thinned(50).problem.table), own.thinned(50).problem.n) == (50, 50)


def test_one_wild_mean_does_not_excuse_a_total():
    own = fitted_of({"y": np.exp(X + 0.3 * NOISE), "x": np.exp(X)}, family="lognormal")
    assert (totals(own).ratio > 3, totals(own).is_clear) == (True, True)


def test_three_counted_rows_that_a_bend_explains_exactly_are_a_pattern():
    columns = {"y": np.array([1.0, 3, 2]), "x": np.arange(3.0), "count": np.full(3, 20.0)}
    assert level_pattern(fitted_of(columns, weights=FREQUENCY).thinned(100))[1:] == pytest.approx((0, 1))


def test_a_formula_with_no_intercept_is_tested_beyond_a_constant_too():
    logs, u = 1 + 0.5 * X + 0.5 * NOISE, stats.norm.ppf((stats.rankdata(X) - 0.5) / 300)
    share = f_test(design(X), design(X, u, u**2, u**3), logs)[1]
    assert level_pattern(lognormal(logs, "y ~ 0 + x"))[2] == pytest.approx(share)
