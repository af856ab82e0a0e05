"""The default intervals and p-values of independent rows, against exact ones and against r* written out in SciPy."""

import numpy as np
import pytest
from scipy import integrate, optimize, stats

from benchmarks.designs import Design
from benchmarks.local import QUANTITIES, RIGHT, analyse, formula, regression_data, slopes
from models.core.table import Categorical, Table
from models.diagnostics.likelihood_ratio import likelihood_ratio
from models.prediction.predict import predict
from tests.statistics.entry_points import ENDS, column, fields, fit_of, fitted_of, rows_of
from tests.statistics.oracles import SIDES, design, jacobian, least_squares

DEFAULT = {"intervals": "small_sample"}
LOGNORMAL, EXPONENTIAL = DEFAULT | {"family": "lognormal"}, DEFAULT | {"family": "exponential"}
TAILS = np.array([0.025, 0.975])


def ends(line):
    return fields(line, "lower", "upper")


def test_a_lognormals_slopes_and_joint_tests_are_those_of_least_squares(columns):
    x, logs = design(columns["x"], columns["g"].codes == 1, columns["g"].codes == 2), np.log(columns["y"])
    line, squares, inverse = least_squares(x[:15], logs[:15])
    se = np.sqrt(squares / 11 * inverse[2, 2])
    f = (least_squares(x[:15, :2], logs[:15])[1] / squares - 1) * 11 / 2
    result = fit_of(rows_of(columns, np.arange(15)), formula="y ~ x + g", **LOGNORMAL).result
    expected = line[2] + SIDES * stats.t.ppf(0.975, 11) * se
    assert fields(result.coefficients[2], *ENDS) == pytest.approx(expected, abs=0.01 * se)
    assert result.coefficients[2].p_value == pytest.approx(2 * stats.t.sf(abs(line[2]) / se, 11), rel=1e-3)
    assert result.term_tests[0].p_value == pytest.approx(stats.f.sf(f, 2, 11), rel=1e-4)
    assert result.interval_method.startswith("Those of least squares")


def test_sigma_has_nearly_its_exact_interval_though_its_estimate_is_biased():
    """With 9 coefficients on 60 rows, the estimate of log sigma is too low by about 0.08."""
    columns = regression_data("lognormal", 60, 8)
    squares = least_squares(design(*(columns[f"x{k}"] for k in range(8))), np.log(columns["y"]))[1]
    found = fit_of(columns, formula=formula(8), **LOGNORMAL).result.shapes["sigma"]
    assert ends(found) == pytest.approx(np.sqrt(squares / stats.chi2.isf(TAILS, 51)), rel=0.012)


@pytest.mark.parametrize(("n", "level"), [(2, 0.95), (5, 0.95), (5, 0.6), (30, 0.99), (90, 0.95)])
def test_an_exponential_mean_has_the_interval_and_p_value_of_chi_squared(n, level):
    y = np.random.default_rng(n).exponential(1.3, n)
    line = fit_of({"y": y}, formula="y ~ 1", level=level, **EXPONENTIAL).result.coefficients[0]
    exact = np.log(2 * y.sum() / stats.chi2.isf([(1 - level) / 2, (1 + level) / 2], 2 * n))
    assert ends(line) == pytest.approx(exact, abs=0.02 * line.se)
    tail = stats.chi2.cdf(2 * y.sum(), 2 * n)
    assert line.p_value == pytest.approx(2 * min(tail, 1 - tail), rel=0.05)


def test_two_small_exponential_groups_have_the_interval_and_the_likelihood_ratio_test_of_f():
    y, x = np.array([0.3, 1.1, 0.7, 2.0, 4.1, 9.5, 3.2, 1.4]), np.repeat([0.0, 1.0], [3, 5])
    ratio, law = y[3:].mean() / y[:3].mean(), stats.f(10, 6)
    line = fit_of({"y": y, "x": x}, **EXPONENTIAL).result.coefficients[1]
    assert ends(line) == pytest.approx(np.log(ratio / law.isf(TAILS)), abs=0.01)
    test = likelihood_ratio(*(fitted_of({"y": y, "x": x}, formula=f, **EXPONENTIAL) for f in ("y ~ x", "y ~ 1")))
    assert [line.p_value, test.p_value] == pytest.approx([2 * law.sf(ratio)] * 2, rel=0.02)


@pytest.mark.parametrize("spreads", [(0.5, 1, 1.2), (0.2, 1, 1.2, 1)])
def test_a_joint_test_of_normal_variances_has_skovgaards_statistic_for_an_exponential_family(spreads):
    """In canonical parameters, with v the groups' variances over the pooled one, and 8 rows in each."""
    rng, codes, df = np.random.default_rng(3), np.repeat(np.arange(len(spreads)), 8), len(spreads) - 1
    logs = rng.normal(size=len(codes)) * np.array(spreads)[codes]
    v = logs.reshape(-1, 8).var(axis=1) / logs.reshape(-1, 8).var(axis=1).mean()
    ratio, quadratic, linear = -8 * np.log(v).sum(), 4 * np.sum((v - 1) ** 2), 4 * np.sum((v - 1) ** 2 / v)
    log_gamma = df / 2 * np.log(quadratic / ratio) + np.log(ratio / linear) - 1.5 * np.log(v).sum()
    columns = {"y": np.exp(logs), "g": Categorical(codes, tuple("abcd"[: df + 1]))}
    larger = fitted_of(columns, formula="y ~ g", shape_formulas={"sigma": "~ g"}, **LOGNORMAL)
    test = likelihood_ratio(larger, fitted_of(columns, formula="y ~ g", **LOGNORMAL))
    assert test.statistic == pytest.approx(ratio)
    assert test.p_value == pytest.approx(stats.chi2.sf(ratio * (1 - log_gamma / ratio) ** 2, df), rel=0.01)


def censored_weibull_root(y, end, index, value):
    """Skovgaard's r* for the log scale or the log shape, where every row is watched until `end`."""

    def row(theta, y):
        t = np.exp(theta[1]) * (np.log(y) - theta[0])
        return (y < end) * (theta[1] + t - np.log(y)) - np.exp(t)

    def score(theta, y):
        return jacobian(lambda point: row(point, y), theta)

    def information(theta):
        return -jacobian(lambda point: score(point, y).sum(axis=0), theta, 1e-4)

    def expectation(function):
        events = integrate.quad_vec(lambda y: function(y) * np.exp(row(fit, y)), 0, end, epsrel=1e-6)[0]
        return len(y) * (events + function(end) * np.exp(row(fit, end)))

    fit = optimize.minimize(lambda theta: -row(theta, y).sum(), [np.log(end), 0], method="Nelder-Mead", tol=1e-10).x
    free = optimize.minimize_scalar(lambda own: -row(np.roll([value, own], index), y).sum(), tol=1e-10).x
    held = np.roll([value, free], index)
    root = np.sign(fit[index] - value) * np.sqrt(2 * (row(fit, y) - row(held, y)).sum())
    cross, expected = (expectation(lambda y: np.outer(score(fit, y), score(own, y))) for own in (held, fit))  # noqa: B023
    gain = expectation(lambda y: score(fit, y) * (row(fit, y) - row(held, y)))
    volume = np.sqrt(np.linalg.det(information(fit)) / information(held)[1 - index, 1 - index])
    u = np.linalg.solve(cross, gain)[index] * volume * np.linalg.det(cross) / np.linalg.det(expected)
    return root + np.log(u / root) / root


def test_six_failures_in_forty_have_the_ends_where_skovgaards_root_is_1_96():
    y = np.r_[[0.9, 2.2, 3.1, 3.6, 4.4, 4.9], np.full(34, 5.0)]
    result = fit_of({"y": y, "event": 1.0 * (y < 5)}, formula="y ~ 1", censoring=RIGHT, **DEFAULT).result
    roots = [censored_weibull_root(y, 5.0, k, end) for k, line in enumerate(result.coefficients) for end in ends(line)]
    assert roots == pytest.approx([1.96, -1.96] * 2, abs=0.01)
    assert "r*" in result.interval_method


def test_units_inspected_once_have_nearly_the_binomials_mid_p_interval():
    """Of 400 units, 7 have failed by the time 1."""
    columns = {"y": np.array([0, 1.0]), "to": np.array([1, np.nan]), "count": np.array([7.0, 393])}
    options = {"censoring": {"type": "interval", "upper": "to"}, "weights": {"column": "count", "kind": "frequency"}}
    line = fit_of(columns, formula="y ~ 1", **options, **EXPONENTIAL).result.coefficients[0]
    chances = -np.expm1(-np.exp(-ends(line)))
    assert stats.binom.cdf(6, 400, chances) + stats.binom.pmf(7, 400, chances) / 2 == pytest.approx(TAILS, abs=0.005)


def test_a_level_with_no_events_has_the_one_end_at_which_it_would_have_had_none_one_time_in_forty():
    y, x = np.array([1.0, 2, 3, 4, 5, 6, 7]), np.repeat([0.0, 1.0], [4, 3])
    options = {"formula": "y ~ 0 + C(x)", "censoring": RIGHT}
    result = fit_of({"y": y, "x": x, "event": 1 - x}, **options, **EXPONENTIAL).result
    assert result.outcome == "boundary"
    assert ends(result.coefficients[1]) == pytest.approx([np.log(18 / np.log(40)), np.inf], abs=0.005)


@pytest.mark.parametrize("seed", range(8))
def test_an_interval_just_reaches_zero_at_the_level_of_its_p_value(seed):
    rng = np.random.default_rng(seed)
    family, n = rng.choice(["weibull", "gamma", "loglogistic"]), int(rng.choice([14, 40, 150]))
    columns = regression_data(family, n, 2, seed, censored=0.3) | {"noise": rng.normal(size=n)}
    options = DEFAULT | {"formula": "y ~ x0 + noise", "family": family, "censoring": RIGHT}
    options |= {"covariance": {"type": "sandwich"}} if seed % 4 == 3 else {}
    lines = fit_of(columns, **options).result.coefficients
    k = np.abs(np.log(column(lines, "p_value") / 0.05)).argmin()
    found = fit_of(columns, level=1 - lines[k].p_value, **options).result.coefficients[k]
    assert np.abs(ends(found)).min() < 0.02 * found.se


def test_a_fit_with_plenty_of_information_keeps_walds_intervals_and_stores_no_profile():
    own = fit_of(regression_data("weibull", 5000, 2), formula=formula(2), **DEFAULT)
    line = own.result.coefficients[1]
    assert ends(line) == pytest.approx(line.estimate + stats.norm.ppf(TAILS) * line.se)
    assert (own.model.profiled, "Wald" in own.result.interval_method) == (None, True)


def test_a_rare_level_of_a_large_table_gets_the_interval_that_its_own_rows_give():
    rng, x = np.random.default_rng(0), 1.0 * (np.arange(20_000) < 4)
    y = rng.exponential(size=len(x))
    line = fit_of({"y": y, "x": x}, **EXPONENTIAL).result.coefficients[1]
    exact = np.log(y[:4].mean() / y[4:].mean() / stats.f.isf(TAILS, 8, 39_992))
    assert ends(line) == pytest.approx(exact, abs=0.01)


@pytest.mark.parametrize("censored", [0, 0.3])
def test_the_intervals_of_real_fits_cover_where_the_textbook_ones_do_not(censored):
    """The Monte Carlo error of each coverage is 0.015, and that of their mean about 0.007."""
    truth, options = np.array([1, *slopes(4), np.log(1.5)]), {"formula": formula(4), "censoring": RIGHT}
    table = {"event": np.ones(5000)} | regression_data("weibull", 5000, 4, censored=censored)

    def coverage(samples, intervals):
        fits = (fit_of(rows_of(table, slice(k, None, 200)), intervals=intervals, **options) for k in range(samples))
        lines = (each.result.coefficients for each in fits)
        return np.mean([(column(own, "lower") < truth) & (truth < column(own, "upper")) for own in lines], axis=0)

    covered = coverage(200, "small_sample")
    assert covered == pytest.approx(0.95, abs=0.045)
    assert covered.mean() == pytest.approx(0.95, abs=0.02)
    assert coverage(100, "normal")[-1] < 0.9


def test_a_truncated_fit_whose_scale_runs_away_has_about_its_profiles_interval_for_the_shape():
    """Above its median, an inverse Weibull is hard to tell from its Pareto limit."""
    design = Design("truncated", 2027, 1)
    columns, _, options = design.sample(np.random.default_rng([2027, 1, 23]))
    options |= DEFAULT | {"family": "inverse_weibull"}
    result, profile = fit_of(columns, **options).result, analyse(fitted_of(columns, **options), kind="profile").result
    assert result.outcome == "boundary"
    assert ends(result.coefficients[-1]) == pytest.approx(ends(profile.profiles[-1]), abs=0.03)


def test_a_factor_with_a_level_that_has_no_events_is_tested_by_its_likelihood_ratio():
    codes = np.repeat(np.arange(3), 3)
    columns = {"y": np.arange(1.0, 10), "event": 1.0 * (codes < 2), "g": Categorical(codes, ("a", "b", "c"))}
    (test,) = fit_of(columns, formula="y ~ g", censoring=RIGHT, **EXPONENTIAL).result.term_tests
    ratio = 2 * (3 * np.log(3 / 6) + 3 * np.log(3 / 15) - 6 * np.log(6 / 45))
    assert test.p_value == pytest.approx(stats.chi2.sf(ratio, 2), rel=0.01)


@pytest.mark.parametrize("replicate", [4, 20, 61, 76])
def test_the_correction_is_kept_where_a_held_fit_runs_to_a_limit(replicate):
    """These shapes are far too high. Held lower, the scale runs away, and the plain root would end above the truth."""
    drawn = Design("truncated", 4711, 5)
    columns, _, options = drawn.sample(np.random.default_rng([4711, 5, replicate]))
    shape = fit_of(columns, family=drawn.family.name, intervals="small_sample", **options).result.coefficients[-1]
    assert shape.lower < drawn.shapes[0] < shape.estimate - 0.7


@pytest.mark.parametrize("sample", [2, 33, 53, 61])
def test_without_its_rows_a_truncated_fit_at_its_limit_has_about_the_same_lower_end(sample):
    """The true median is e^1.3. Ends from the coefficients' own bounds alone are above e^8."""
    drawn = Design("truncated", 90210, 5)
    columns, _, options = drawn.sample(np.random.default_rng([90210, 5, sample]))
    own = fitted_of(columns, family="gamma", **options, **DEFAULT)
    row, median = Table.of(columns).take(np.array([drawn.new])), QUANTITIES.validate_python([{"kind": "median"}])
    stored, exact = (
        np.log(predict(own.model, row, median, neighbourhood=near).values[0, 1, 0])
        for near in (None, lambda: own.neighbourhood)
    )
    assert stored == pytest.approx(exact, abs=1.7)


def test_a_shape_that_runs_away_has_the_p_value_of_its_likelihood_ratio():
    """A Burr's log tail is 0 at the log-logistic, and infinite at the Weibull. The root is read as least squares'."""
    y = stats.weibull_min.ppf((np.arange(150) + 0.5) / 150, 2) ** 0.5 * np.linspace(1.02, 0.98, 150)
    near, limit = (law.logpdf(y, *law.fit(y, floc=0)).sum() for law in (stats.fisk, stats.weibull_min))
    result = fit_of({"y": y}, formula="y ~ 1", family="burr", **DEFAULT).result
    root = np.sqrt(148 * np.expm1(2 * (limit - near) / 150))
    assert result.outcome == "boundary"
    assert result.coefficients[-1].p_value == pytest.approx(2 * stats.t.sf(root, 148), rel=0.05)
