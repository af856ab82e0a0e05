"""The default intervals and p-values, which are corrected for small samples. Other files ask for `normal` ones."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.local import RIGHT, formula, regression_data, slopes
from models.diagnostics.likelihood_ratio import likelihood_ratio
from tests.statistics.entry_points import (
    CLUSTERS,
    ENDS,
    codes,
    column,
    compared,
    fields,
    fit_of,
    fitted_of,
    note,
    predicted,
    rows_of,
    scored,
)
from tests.statistics.oracles import R_INFERENCE, SIDES, design, least_squares

DEFAULT = {"intervals": "small_sample"}
LOGNORMAL = DEFAULT | {"family": "lognormal"}


def test_a_lognormals_slopes_and_joint_tests_are_those_of_least_squares(columns):
    x, logs = design(columns["x"], columns["g"].codes == 1, columns["g"].codes == 2), np.log(columns["y"])
    line, squares, inverse = least_squares(x, logs)
    se, f = np.sqrt(squares / 116 * inverse[2, 2]), (least_squares(x[:, :2], logs)[1] / squares - 1) * 116 / 2
    result = fit_of(columns, formula="y ~ x + g", **LOGNORMAL).result
    assert fields(result.coefficients[2], *ENDS) == pytest.approx(line[2] + SIDES * stats.t.ppf(0.975, 116) * se)
    assert result.coefficients[2].p_value == pytest.approx(2 * stats.t.sf(abs(line[2]) / se, 116))
    assert result.term_tests[0].p_value == pytest.approx(stats.f.sf(f, 2, 116))


def test_the_interval_for_a_new_lognormal_row_is_that_of_least_squares(columns):
    x, logs = design(columns["x"]), np.log(columns["y"])
    line, squares, inverse = least_squares(x, logs)
    margins = stats.t.ppf(0.9, 118) * np.sqrt(squares / 118 * (1 + np.vecdot(x @ inverse, x)))
    model = fit_of(columns, level=0.8, **LOGNORMAL).model
    found = predicted(model, columns, {"kind": "interval"}).values[0]
    assert found == pytest.approx(np.exp(x @ line + SIDES[:, None] * margins), rel=1e-6)
    assert scored(model, columns).coverage == pytest.approx(np.mean(np.abs(logs - x @ line) < margins))


def test_a_shape_and_a_quantile_have_nearly_their_exact_intervals_though_their_estimates_are_biased():
    """With 9 coefficients on 60 rows, the estimate of log sigma is too low by about 0.08."""
    columns = regression_data("lognormal", 60, 8)
    line, squares, inverse = least_squares(design(*(columns[f"x{k}"] for k in range(8))), np.log(columns["y"]))
    own, tails = fit_of(columns, formula=formula(8), **LOGNORMAL), np.array([0.025, 0.975])
    sigma = np.sqrt(squares / stats.chi2.isf(tails, 51))
    assert fields(own.result.shapes["sigma"], "lower", "upper") == pytest.approx(sigma, rel=0.03)
    reach = np.sqrt(inverse[0, 0])
    quantile = line[0] + np.sqrt(squares / 51) * reach * stats.nct.ppf(tails, 51, stats.norm.ppf(0.99) / reach)
    found = predicted(own.model, {f"x{k}": np.zeros(1) for k in range(8)}, {"kind": "quantile", "p": 0.99})
    assert np.log(found.values[0, 1:, 0]) == pytest.approx(quantile, abs=0.09)


def test_few_clusters_get_the_jackknifes_interval(columns):
    lines = fit_of(columns, covariance=CLUSTERS, **DEFAULT).result.coefficients
    margins = (column(lines, "upper") - column(lines, "lower")) / 2
    exact = stats.t.ppf(0.975, 19) * np.array(R_INFERENCE["jackknife_se"])
    # One Newton step stands in for each refit, and overshoots most in the shape.
    assert (margins[:2], margins[2]) == (pytest.approx(exact[:2], rel=0.02), pytest.approx(exact[2], rel=0.05))


@pytest.mark.parametrize("censored", [0, 0.3])
def test_the_intervals_of_real_fits_cover_where_the_textbook_ones_do_not(censored):
    """The Monte Carlo error of each coverage is 0.011, and that of their mean about 0.005."""
    truth, options = np.array([1, *slopes(4), np.log(1.5)]), {"formula": formula(4), "censoring": RIGHT}
    table = {"event": np.ones(12_000)} | regression_data("weibull", 12_000, 4, censored=censored)

    def coverage(samples, intervals):
        fits = (fit_of(rows_of(table, slice(k, None, 400)), intervals=intervals, **options) for k in range(samples))
        lines = (each.result.coefficients for each in fits)
        return np.mean([(column(own, "lower") < truth) & (truth < column(own, "upper")) for own in lines], axis=0)

    covered = coverage(400, "small_sample")
    assert covered == pytest.approx(0.95, abs=0.033)
    assert covered.mean() == pytest.approx(0.95, abs=0.015)
    assert coverage(100, "normal")[-1] < 0.9


def test_a_likelihood_ratio_is_referred_to_chi_squared(columns):
    test = likelihood_ratio(
        *(fitted_of(columns, formula=f, censoring=RIGHT, **DEFAULT) for f in ("y ~ x + g", "y ~ x"))
    )
    assert test.p_value == pytest.approx(stats.chi2.sf(R_INFERENCE["right"]["likelihood_ratio"], 2))


def test_serial_correlation_is_pointed_out_until_the_covariance_allows_for_it():
    noise = np.convolve(np.random.default_rng(0).normal(size=104), np.ones(5), "valid")
    gaps, options = noise - noise.mean(), LOGNORMAL | {"formula": "y ~ 1"}
    message = note(fit_of({"y": np.exp(noise)}, **options).result.notes, "serial_correlation").message
    assert f"(lag 1: {gaps[1:] @ gaps[:-1] / (gaps @ gaps):.2f})" in message
    assert codes(fit_of({"y": np.exp(noise)}, covariance={"type": "hac"}, **options).result.notes) == []


def test_the_best_fit_that_converged_is_recommended(columns):
    result = compared(columns, families=["inverse_exponential", "lomax"], **DEFAULT)
    assert ([line.outcome for line in result.ranking], result.recommended) == (["boundary", "converged"], "0")
