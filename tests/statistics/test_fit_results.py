"""Each field of a fit's result, and its notes."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.local import RIGHT
from models.core.records import Refusal
from tests.statistics.entry_points import (
    CLUSTERS,
    ENDS,
    FREQUENCY,
    SAMPLING,
    codes,
    column,
    estimates,
    fields,
    fit_of,
    note,
    rows_of,
)
from tests.statistics.oracles import R_INFERENCE, SIDES, design, weibull_loglik

RIGHT_IN_R = R_INFERENCE["right"]


def test_the_coefficient_table_and_the_covariance_agree_with_survreg(columns):
    result = fit_of(columns, formula="y ~ x + g", censoring=RIGHT, level=0.9).result
    lines, estimate = result.coefficients, np.array(RIGHT_IN_R["estimate"])
    se = np.sqrt(np.diag(RIGHT_IN_R["covariance"]))
    labels = [*(("scale", term) for term in ("Intercept", "x", "g[b]", "g[c]")), ("shape", "Intercept")]
    assert [(line.parameter, line.term) for line in lines] == labels
    assert (result.outcome, result.n, result.n_dropped, result.n_parameters) == ("converged", 120, 0, 5)
    assert result.covariance == pytest.approx(np.array(RIGHT_IN_R["covariance"]), abs=1e-6)
    assert column(lines, "statistic") == pytest.approx(estimate / se, rel=1e-4)
    assert np.log(column(lines, "p_value")) == pytest.approx(np.log(RIGHT_IN_R["p_value"]), rel=1e-4)
    for end, side in zip(ENDS, SIDES, strict=True):
        assert column(lines, end) == pytest.approx(estimate + side * stats.norm.ppf(0.95) * se, abs=1e-5)
    assert result.notes == []


def test_the_four_criteria_agree_with_r(columns):
    result = fit_of(columns, formula="y ~ x + g", censoring=RIGHT).result
    assert (dict(result.criteria), result.plug_in_criteria) == (pytest.approx(RIGHT_IN_R["criteria"], abs=1e-6), None)


def test_aicc_needs_two_rows_more_than_coefficients(columns):
    none, least = (fit_of({"y": columns["y"][:n]}, formula="y ~ 1").result.criteria for n in (3, 4))
    assert (none.aicc, least.aicc) == (None, pytest.approx(least.aic + 12))


def test_another_estimator_has_plug_in_criteria_at_its_own_estimate(columns):
    own = fit_of(columns, estimator={"method": "robust"})
    loglik = weibull_loglik(estimates(own), design(columns["x"]), columns["y"])
    assert (own.result.loglik, own.result.criteria) == (pytest.approx(loglik), None)
    assert own.result.plug_in_criteria.bic == pytest.approx(3 * np.log(120) - 2 * loglik)


def test_a_term_of_several_columns_has_walds_joint_test(columns):
    (test,) = fit_of(columns, formula="y ~ x + g", censoring=RIGHT).result.term_tests
    assert (test.parameter, test.term, test.df) == ("scale", "g", 2)
    assert {"statistic": test.statistic, "p_value": test.p_value} == pytest.approx(RIGHT_IN_R["wald"], rel=1e-4)


def test_a_shapes_terms_are_tested_too_and_it_is_then_no_constant(columns):
    own = fit_of(columns, shape_formulas={"shape": "~ x + poly(u, 3)"})
    (test,), tested = own.result.term_tests, estimates(own)[-3:]
    wald = tested @ np.linalg.solve(np.array(own.result.covariance)[-3:, -3:], tested)
    assert (test.parameter, test.df, own.result.shapes) == ("shape", 3, {})
    assert (test.statistic, test.p_value) == pytest.approx((wald, stats.chi2.sf(wald, 3)))


def test_a_term_with_as_many_columns_as_clusters_has_no_test(columns):
    (test,) = fit_of(columns, formula="y ~ g", covariance={"type": "cluster", "column": "h"}).result.term_tests
    assert np.isnan([test.statistic, test.p_value]).all()


@pytest.mark.parametrize(
    ("family", "name", "natural", "slope"),
    [
        ("weibull", "shape", np.exp, np.exp),
        ("generalized_gamma", "q", np.positive, np.ones_like),
        ("transmuted_rayleigh", "lambda", np.tanh, lambda linked: np.cosh(linked) ** -2),
    ],
)
def test_a_shape_is_its_coefficient_through_the_inverse_link(columns, family, name, natural, slope):
    result = fit_of(columns, family=family).result
    line, shape = result.coefficients[-1], result.shapes[name]
    assert fields(shape, *ENDS) == pytest.approx(natural(fields(line, *ENDS)))
    assert shape.se == pytest.approx(slope(line.estimate) * line.se)


@pytest.mark.parametrize(
    ("name", "options"),
    [("default_lags", {}), ("shuffled", {"time": "day", "lags": 3}), ("by_cluster", {"time": "cluster", "lags": 2})],
)
def test_newey_west_follows_time_and_sums_the_rows_that_share_one(columns, name, options):
    columns["day"] = 37 * np.arange(120.0) % 120
    covariance = fit_of(columns, covariance={"type": "hac", **options}).result.covariance
    assert covariance == pytest.approx(np.array(R_INFERENCE["hac"][name]), abs=1e-7)


def test_rounded_values_are_intervals_cut_at_zero(columns):
    own = fit_of(columns | {"y": np.round(columns["y"] / 2) * 2}, censoring={"type": "rounded", "unit": 2})
    expected = R_INFERENCE["rounded"]
    assert [*estimates(own), own.result.loglik] == pytest.approx([*expected["estimate"], expected["loglik"]], abs=1e-5)
    assert own.result.covariance == pytest.approx(np.array(expected["covariance"]), abs=1e-7)


def test_a_divided_response_has_the_likelihood_of_the_quotient(columns):
    own = fit_of(columns, formula="y / u ~ 1", family="exponential")
    rate = columns["y"] / columns["u"]
    assert estimates(own) == pytest.approx([np.log(rate.mean())], abs=1e-6)
    assert own.result.loglik == pytest.approx(stats.expon.logpdf(rate, scale=rate.mean()).sum())


def test_frequencies_count_in_n_and_sampling_weights_do_not(columns):
    counted, sampled = (fit_of(columns, weights=weights).result for weights in (FREQUENCY, SAMPLING))
    assert (counted.n, sampled.n) == (columns["count"].sum(), 120)
    assert counted.criteria.bic == pytest.approx(3 * np.log(counted.n) - 2 * counted.loglik)


def test_rows_that_are_left_out_are_named_with_their_cause(columns):
    columns["x"] = np.where(np.arange(120) == 4, np.nan, columns["x"])
    columns["count"] = np.where(np.isin(np.arange(120), [0, 8]), 0.0, 1.0)
    result = fit_of(columns, weights=FREQUENCY).result
    assert (result.n, result.n_dropped) == (117, 1)
    assert [(each.code, each.message, each.rows, each.count) for each in result.notes] == [
        ("rows_dropped", "Rows with a missing value in 'x' were dropped.", [5], 1),
        ("zero_weight", "Rows of weight 0 were left out.", [1, 9], 2),
    ]


def test_a_note_lists_a_hundred_rows_and_counts_them_all(columns):
    columns["x"] = np.where(np.arange(120) < 105, np.nan, columns["x"])
    dropped = note(fit_of(columns).result.notes, "rows_dropped")
    assert (dropped.rows, dropped.count) == (list(range(1, 101)), 105)


@pytest.mark.parametrize(("values", "step", "noted"), [(2, 1, 0), (3, 1, 1), (20, 1, 1), (21, 1, 0), (3, 0.5, 0)])
def test_a_few_whole_values_may_be_codes_for_groups(columns, values, step, noted):
    notes = fit_of(columns | {"z": np.arange(120.0) % values * step}, formula="y ~ x + z").result.notes
    message = (
        f"'z' has {values} whole values and is fitted as a straight line. If they are codes for groups, write C(z)."
    )
    assert [(each.code, each.message) for each in notes] == [("integer_as_number", message)] * noted


def test_a_level_with_no_events_loses_its_own_figures_and_leaves_the_rest(columns):
    others = columns["g"].codes != 2
    own = fit_of(columns | {"event": others * 1.0}, formula="y ~ x + g", censoring=RIGHT).result
    rest = fit_of(rows_of(columns, others), formula="y ~ x + g").result
    kept = np.ix_([0, 1, 2, 4], [0, 1, 2, 4])
    assert np.array(own.covariance)[kept] == pytest.approx(np.array(rest.covariance), abs=1e-6)
    assert np.isnan([own.covariance[3], np.array(own.covariance)[:, 3]]).all()
    assert np.isnan(fields(own.coefficients[3], "se", "statistic", "p_value", "lower", "upper")).all()
    assert np.isnan(fields(own.term_tests[0], "statistic", "p_value")).all()
    assert codes(own.notes) == ["boundary"]
    assert "run away: 'scale: g[c]'. " in own.notes[0].message
    assert own.notes[0].message.endswith("may have no events.")


def test_a_shape_that_runs_away_suggests_a_simpler_family(columns):
    message = note(fit_of(columns, family="lomax").result.notes, "boundary").message
    assert "'shape: Intercept'" in message
    assert message.endswith("A simpler family probably fits as well.")


@pytest.mark.parametrize(
    ("change", "covariance", "code"),
    [({"cluster": np.ones(120)}, CLUSTERS, "too_few_clusters"), ({}, {"type": "hac", "lags": 120}, "too_few_rows")],
)
def test_a_covariance_needs_enough_independent_units(columns, change, covariance, code):
    with pytest.raises(Refusal) as caught:
        fit_of(columns | change, covariance=covariance)
    assert caught.value.code == code
