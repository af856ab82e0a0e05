"""Each field of influence, profiles, sensitivity, goodness of fit and envelopes, where refits have closed forms."""

import numpy as np
import pytest
from scipy import optimize, stats

from benchmarks.local import ANALYSIS, RIGHT, analyse, problem_of, regression_data
from models.core.records import Refusal
from models.diagnostics import goodness_of_fit
from models.diagnostics.likelihood_ratio import likelihood_ratio
from tests.statistics.entry_points import (
    CLUSTERS,
    DEFAULTS,
    FREQUENCY,
    SAMPLING,
    codes,
    column,
    estimates,
    fields,
    fit_of,
    fitted_of,
    repeated,
    rows_of,
)
from tests.statistics.oracles import design, distances, least_squares, weibull, weibull_measures

MEAN = {"formula": "y ~ 1", "family": "exponential"}
"""Its one coefficient is the log of the mean."""
NORMAL = {"formula": "y ~ 1", "family": "lognormal"}
INTERVALS = {"formula": "low ~ x", "censoring": {"type": "interval", "upper": "high"}}


@pytest.mark.parametrize("weights", [None, FREQUENCY, SAMPLING])
def test_influence_leaves_out_one_copy_of_a_row_or_its_whole_sampling_weight(columns, weights):
    y = np.r_[columns["y"][:10], 30, 60, columns["y"][12:]]
    count = columns["count"] / (columns["count"].mean() if weights is SAMPLING else 1) if weights else np.ones(120)
    removed, n = count if weights is SAMPLING else 1, count.sum()
    change = np.log((count @ y - removed * y) / (n - removed) / (count @ y / n))
    result, table = analyse(fitted_of(columns | {"y": y}, **MEAN, weights=weights), kind="influence")
    assert table["change:scale:Intercept"] == pytest.approx(change, abs=1e-5)
    assert table["generalized_cook"] == pytest.approx(n * change**2, rel=1e-3, abs=1e-6)
    assert table["likelihood_distance"] == pytest.approx(2 * n * (change + np.expm1(-change)), rel=1e-3, abs=1e-6)
    assert (table["exact"].all(), table["identified"].all(), table["row"][0], result.notes) == (True, True, 1, [])
    largest = np.argsort(-np.abs(change))[: np.sum(n * change**2 > 0.25)]
    assert (result.threshold, result.worth_a_look, largest[0]) == (0.25, (largest + 1).tolist(), 11)


def test_on_few_rows_the_threshold_of_influence_is_four_k_over_n(columns):
    assert analyse(fitted_of(rows_of(columns, slice(20))), kind="influence").result.threshold == pytest.approx(0.6)


def test_a_rows_distances_without_a_refit_are_near_the_exact_ones():
    y = regression_data("lognormal", 30_000, 1)["y"]
    table, logs = analyse(fitted_of({"y": y}, **NORMAL), kind="influence").table, np.log(y)
    squares = stats.zscore(logs) ** 2
    assert 0 < table["exact"].sum() < 1000
    for name in ("generalized_cook", "likelihood_distance"):
        assert np.abs(table[name] / ((squares + (squares - 1) ** 2 / 2) / 30_000) - 1).max() < 0.005


def test_a_lognormals_profile_and_slice_at_every_point(columns):
    columns = rows_of(columns, slice(25))
    x, logs = design(columns["u"]), np.log(columns["y"])
    line, squares, inverse = least_squares(x, logs)
    top = stats.lognorm.logpdf(columns["y"], np.sqrt(squares / 25), scale=np.exp(x @ line)).sum()
    own, fall = fitted_of(columns, formula="y ~ u", family="lognormal"), stats.chi2.ppf(0.8, 1) / 2
    result = analyse(own, kind="profile", level=0.8).result
    _, slope, sigma = result.profiles
    gaps, reach = np.array(slope.values) - line[1], np.sqrt(np.expm1(fall / 12.5) * squares * inverse[1, 1])
    assert (result.cutoff, result.notes) == (pytest.approx(top - fall), [])
    assert [(each.parameter, each.term) for each in (slope, sigma)] == [("scale", "u"), ("sigma", "Intercept")]
    assert slope.loglik == pytest.approx(top - 12.5 * np.log1p(gaps**2 / squares / inverse[1, 1]), abs=1e-6)
    assert slope.slice == pytest.approx(top - 12.5 * gaps**2 * np.sum(columns["u"] ** 2) / squares)
    assert fields(slope, "estimate", "lower", "upper") == pytest.approx(
        line[1] + reach * np.array([0, -1, 1]), abs=1e-5
    )
    assert (len(gaps) >= 9, (np.diff(gaps) > 0).all(), min(-gaps[0], gaps[-1]) > reach) == (True, True, True)
    ends = [optimize.brentq(lambda t: 25 * t + 12.5 * np.expm1(-2 * t) - fall, 0, side) for side in (-1, 1)]
    assert [sigma.lower, sigma.upper] == pytest.approx(np.log(squares / 25) / 2 + np.array(ends), abs=2e-5)
    assert [each.parameter for each in analyse(own, kind="profile", terms=["sigma"]).result.profiles] == ["sigma"]


def test_sensitivity_gives_the_measures_before_and_after_and_their_relative_changes(columns):
    columns["x"] = -columns["x"]
    rest = rows_of(columns, slice(3, None))
    result = analyse(fitted_of(columns), kind="sensitivity", scenarios=[{"drop": [1, 2, 3]}]).result
    (scenario,), old, new = result.scenarios, estimates(fit_of(columns)), estimates(fit_of(rest))
    before, after = (weibull_measures(p, design(t["x"]), t["y"]) for p, t in ((old, columns), (new, rest)))
    assert (result.measures, scenario.measures) == (pytest.approx(before), pytest.approx(after))
    assert scenario.relative_changes == pytest.approx({k: (after[k] - v) / abs(v) for k, v in before.items()}, abs=1e-6)
    assert column(scenario.coefficients, "relative_change") == pytest.approx((new - old) / np.abs(old))
    assert (scenario.n, scenario.outcome, scenario.error) == (117, "converged", None)


def test_a_replacement_is_the_mean_of_the_rows_as_often_as_they_occur(columns):
    scenarios, y, count = [{"replace": [5], "with_mean_of": [1, 2]}], columns["y"], columns["count"]
    (found,) = analyse(
        fitted_of(columns, **MEAN, weights=FREQUENCY), kind="sensitivity", scenarios=scenarios
    ).result.scenarios
    changed = np.where(np.arange(120) == 4, np.average(y[:2], weights=count[:2]), y)
    assert found.coefficients[0].estimate == pytest.approx(np.log(np.average(changed, weights=count)))


@pytest.mark.parametrize(("n", "method"), [(40, "exact"), (120, "asymp")])
def test_the_distances_and_the_textbook_p_value(columns, n, method):
    columns = rows_of(columns, slice(n))
    result = analyse(fitted_of(columns), kind="goodness_of_fit", replicates=19).result
    expected = distances(weibull(estimates(fit_of(columns)), design(columns["x"])).cdf(columns["y"]))
    assert column([result.ks, result.w_star, result.a_star], "statistic") == pytest.approx(expected)
    textbook = stats.kstwo.sf(expected[0], n) if method == "exact" else stats.kstwobign.sf(expected[0] * np.sqrt(n))
    assert (result.ks.textbook_p_value, result.replicates, result.failures) == (pytest.approx(textbook), 19, 0)


def test_p_values_of_fit_allow_for_the_estimates_as_scipys_do(columns):
    y = columns["y"][:40]
    result = analyse(fitted_of({"y": y}, **NORMAL), kind="goodness_of_fit", replicates=9999).result
    for test, statistic in ((result.w_star, "cvm"), (result.a_star, "ad")):
        theirs = stats.goodness_of_fit(stats.norm, np.log(y), statistic=statistic, rng=0).pvalue
        assert test.p_value == pytest.approx(theirs, abs=4 * np.sqrt(2e-4 * theirs * (1 - theirs)))
    samples = stats.zscore(np.random.default_rng(0).normal(size=(9999, 40)), axis=1)
    theirs = np.mean(stats.ks_1samp(samples, stats.norm.cdf, axis=1, method="asymp").statistic >= result.ks.statistic)
    assert result.ks.p_value == pytest.approx(theirs, abs=4 * np.sqrt(2e-4 * theirs * (1 - theirs)))


def test_a_hopeless_fit_has_the_least_p_value_that_its_replicates_allow(columns):
    own = fitted_of(columns, family="inverse_exponential", covariance=CLUSTERS)
    fit, envelope = (analyse(own, kind=kind, replicates=39).result for kind in ("goodness_of_fit", "envelope"))
    assert (fit.ks.p_value, envelope.p_value) == pytest.approx((1 / 40, 1 / 40))
    assert codes(fit.notes) == codes(envelope.notes) == ["assumes_independence"]


def test_distances_and_envelopes_take_frequencies_as_repeated_rows(columns):
    one, other = fitted_of(columns, weights=FREQUENCY), fitted_of(repeated(columns))
    fits = [analyse(own, kind="goodness_of_fit", replicates=19).result.model_dump() for own in (one, other)]
    assert fits[0]["ks"] == pytest.approx(fits[1]["ks"], rel=1e-4)
    rows = analyse(one, kind="envelope", replicates=19).table["row"]
    assert (np.bincount(rows)[1:] == columns["count"]).all()


def test_an_envelope_is_that_of_standardised_normal_samples(columns):
    y = columns["y"][:30]
    result, table = analyse(fitted_of({"y": y}, **NORMAL), kind="envelope", replicates=3999, level=0.8)
    samples = np.sort(stats.zscore(np.random.default_rng(0).normal(size=(20_000, 30)), axis=1))
    assert table["residual"] == pytest.approx(np.sort(stats.zscore(np.log(y))))
    assert (table["row"] == np.argsort(y) + 1).all()
    for name, p in (("lower", 0.1), ("expected", 0.5), ("upper", 0.9)):
        assert table[name] == pytest.approx(np.quantile(samples, p, axis=0), abs=0.035)
    inside = (table["simultaneous_lower"] < samples) & (samples < table["simultaneous_upper"])
    assert inside.all(axis=1).mean() == pytest.approx(0.8, abs=0.02)
    for count, prefix in ((result.outside_pointwise, ""), (result.outside_simultaneous, "simultaneous_")):
        assert count == np.sum(
            (table["residual"] < table[f"{prefix}lower"]) | (table["residual"] > table[f"{prefix}upper"])
        )
    assert (result.outside_pointwise > 0, result.outside_simultaneous > 0) == (True, result.p_value <= 0.2)


def test_a_long_envelope_of_cox_snell_residuals_follows_exponential_order_statistics():
    y = np.random.default_rng(0).exponential(size=3000)
    table = analyse(fitted_of({"y": y}, **MEAN), kind="envelope", residual="cox_snell", replicates=199).table
    assert table["residual"] == pytest.approx(np.sort(y) / y.mean())
    ranks = np.arange(100, 3001, 100)
    medians = -np.log(stats.beta.median(3001 - ranks, ranks))
    assert table["expected"][ranks - 1] == pytest.approx(medians, rel=0.03)


def test_a_likelihood_ratio_at_a_boundary_says_that_it_is_a_guide(columns):
    columns["event"] = (columns["g"].codes != 2) * 1.0
    test = likelihood_ratio(*(fitted_of(columns, formula=text, censoring=RIGHT) for text in ("y ~ g", "y ~ 1")))
    assert (test.df, codes(test.notes)) == (2, ["boundary"])


@pytest.mark.parametrize(
    ("larger", "smaller", "df"),
    [
        ("weibull", "exponential", 1),
        ("generalized_gamma", "lognormal", 1),
        ("burr", "loglogistic", 1),
        ("exponentiated_weibull", "rayleigh", 2),
    ],
)
def test_a_special_case_is_nested_in_its_family_and_not_the_other_way(columns, larger, smaller, df):
    pair = [fitted_of(columns, family=name) for name in (larger, smaller)]
    high, low = (fit_of(columns, family=name).result.loglik for name in (larger, smaller))
    test = likelihood_ratio(*pair)
    assert (test.df, test.statistic) == (df, pytest.approx(2 * (high - low)))
    with pytest.raises(Refusal, match="must be the smaller fit"):
        likelihood_ratio(*pair[::-1])


@pytest.mark.parametrize(
    ("options", "spec", "words"),
    [
        ({"estimator": {"method": "robust"}}, {"kind": "influence"}, "`bootstrap` and `sensitivity` do apply"),
        ({"estimator": {"method": "bayes"}}, {"kind": "profile"}, "credible intervals"),
        ({"covariance": CLUSTERS}, {"kind": "profile"}, "independent rows"),
        ({"censoring": RIGHT}, {"kind": "envelope", "residual": "response"}, "no response residual"),
        (INTERVALS, {"kind": "sensitivity", "scenarios": [{"replace": [1], "with_mean_of": [2]}]}, "no one value"),
    ],
)
def test_an_analysis_that_does_not_apply_is_refused_from_the_specification(columns, options, spec, words):
    with pytest.raises(Refusal, match=words):
        ANALYSIS.validate_python(spec).check(problem_of(columns, **DEFAULTS | options).spec)


@pytest.mark.parametrize(
    ("options", "spec", "words"),
    [
        ({}, {"kind": "profile", "terms": ["z"]}, "no term 'z'"),
        ({}, {"kind": "sensitivity", "scenarios": [{"drop": [121]}]}, "did not use row 121"),
        (INTERVALS, {"kind": "envelope"}, "common schedule"),
    ],
)
def test_an_analysis_of_what_the_fit_lacks_is_refused(columns, options, spec, words):
    with pytest.raises(Refusal, match=words):
        analyse(fitted_of(columns, **options), **spec)


@pytest.mark.parametrize("censoring", [None, {"type": "rounded", "unit": 2}])
def test_simulated_rows_keep_their_rounding_and_truncation(censoring):
    """Only the excess over the entry informs, and the Fisher information of its cells is known."""
    y = 21 + np.random.default_rng(0).exponential(1.0, 300)
    columns = {"y": 2 * np.round(y / 2) if censoring else y, "entry": np.full(300, 21.0)}
    options = MEAN | {"censoring": censoring, "truncation": {"lower": "entry"}}
    line = analyse(fitted_of(columns, **options), kind="bootstrap", resample="parametric").result.coefficients[0]
    half = np.exp(-line.estimate)
    assert line.se == pytest.approx((np.sinh(half) / half if censoring else 1) / np.sqrt(300), rel=0.05)


def test_on_many_rows_the_tests_of_fit_have_the_published_p_values_from_fewer(monkeypatch):
    """Stephens (1986), table 4.7 and 4.9, for a normal law with both parameters estimated."""
    monkeypatch.setattr(goodness_of_fit, "_SETTLED_EVENTS", 1000)
    y = np.random.default_rng(16).lognormal(size=30_000)
    result = analyse(fitted_of({"y": y}, **NORMAL), kind="goodness_of_fit", replicates=2999).result
    a, ks = result.a_star.statistic, result.ks.statistic * np.sqrt(len(y))
    assert 0.775 < ks < 0.895
    assert result.ks.p_value == pytest.approx(np.interp(ks, [0.775, 0.819, 0.895], [0.15, 0.1, 0.05]), abs=0.02)
    assert result.a_star.p_value == pytest.approx(np.exp(1.2937 - 5.709 * a + 0.0186 * a**2), abs=0.02)
