"""Each column of the residual report, and each figure of its summary."""

import numpy as np
import pytest
from scipy import optimize, stats

from benchmarks.local import RIGHT
from models.diagnostics.residual_report import residual_report
from tests.statistics.entry_points import FREQUENCY, estimates, fit_of, fitted_of, note, repeated, rows_of
from tests.statistics.oracles import R_INFERENCE, accuracy, design, weibull, weibull_measures


def reported(columns, **options):
    """The report, its columns, and the fit's coefficients."""
    return *residual_report(fitted_of(columns, **options)), estimates(fit_of(columns, **options))


def test_every_column_of_exact_rows_is_its_formula(columns):
    report, table, point = reported(columns)
    y, law = columns["y"], weibull(point, design(columns["x"]))
    m = 1 + law.logsf(y)
    deviance = np.sign(m) * np.sqrt(-2 * (m + np.log(1 - m)))
    expected = {
        "row": np.arange(1, 121),
        "observed": y,
        "median": law.median(),
        "response": y - law.median(),
        "relative_error": np.abs(y - law.median()) / y,
        "quantile": stats.norm.ppf(law.cdf(y)),
        "cox_snell": -law.logsf(y),
        "martingale": m,
        "deviance": deviance,
        "unit_deviance": -deviance,
        "censored": np.zeros(120),
    }
    assert (set(table), report.notes) == (set(expected), [])
    for name, values in expected.items():
        assert table[name] * 1.0 == pytest.approx(values, abs=1e-7), name


def test_the_summary_of_exact_rows(columns):
    report, table, point = reported(columns)
    summary, expected = report.summary, weibull_measures(point, design(columns["x"]), columns["y"])
    del expected["loglik"], expected["aic"]
    assert {name: getattr(summary, name) for name in expected} == pytest.approx(expected)
    assert (summary.df, summary.glm_deviance) == (118, None)
    gaps = table["quantile"] - table["quantile"].mean()
    lag_1 = gaps[1:] @ gaps[:-1] / (gaps @ gaps)
    assert dict(summary.ljung_box) == pytest.approx(R_INFERENCE["ljung_box"] | {"lags": 10, "lag_1": lag_1}, rel=1e-5)


@pytest.mark.parametrize(("n", "lags"), [(4, 0), (5, 1), (21, 4)])
def test_a_short_rising_series_has_fewer_lags_and_leaves_its_middle_out_of_the_trend(n, lags):
    summary = reported({"y": np.arange(1.0, n + 1)}, formula="y ~ 1")[0].summary
    assert (summary.ljung_box.lags, summary.ljung_box.p_value is None) == (lags, not lags)
    assert dict(summary.cox_stuart) == pytest.approx({"statistic": n // 2, "p_value": 2 * 0.5 ** (n // 2)})


def test_the_tests_along_a_series_follow_its_time(columns):
    ordered = reported(rows_of(columns, np.argsort(columns["exit"], kind="stable")))[0].summary
    by_time = reported(columns, covariance={"type": "hac", "time": "exit"})[0].summary
    assert dict(by_time.ljung_box) == pytest.approx(dict(ordered.ljung_box))
    assert by_time.cox_stuart == ordered.cox_stuart


def test_the_summary_takes_frequencies_as_repeated_rows(columns):
    one = reported(columns, family="gamma", weights=FREQUENCY)[0].summary.model_dump()
    for name, value in reported(repeated(columns), family="gamma")[0].summary.model_dump().items():
        assert one[name] == pytest.approx(value, rel=1e-5), name


def test_an_inverse_gaussian_has_the_deviances_of_a_glm(columns):
    report, _, point = reported(columns, family="inverse_gaussian")
    expected = R_INFERENCE["inverse_gaussian_deviance"]
    assert (report.summary.glm_deviance, report.summary.deviance) == pytest.approx(
        (expected, expected * np.exp(point[-1]))
    )


def test_right_censored_rows_agree_with_survreg_and_stay_out_of_the_accuracy(columns):
    report, table, point = reported(columns, formula="y ~ x + g", censoring=RIGHT)
    y, exact, g = columns["y"], columns["event"] == 1, columns["g"].codes
    law, summary = weibull(point, design(columns["x"], g == 1, g == 2)), report.summary
    assert -table["deviance"] == pytest.approx(R_INFERENCE["right"]["deviance_residuals"], abs=1e-5)
    assert table["martingale"] == pytest.approx(exact + law.logsf(y))
    assert table["observed"] == pytest.approx(y)
    assert (np.isnan([table["unit_deviance"], table["response"], table["relative_error"]]) == ~exact).all()
    assert (table["censored"] == ~exact).all()
    assert note(report.notes, "censored").rows == (np.flatnonzero(~exact) + 1).tolist()
    expected = accuracy(y[exact], law.median()[exact])
    assert {name: getattr(summary, name) for name in expected} == pytest.approx(expected)
    assert np.isnan([summary.deviance, summary.deviance_per_df]).all()
    assert summary.cox_stuart.statistic == (table["quantile"][60:] > table["quantile"][:60]).sum()
    assert stats.kstest((stats.norm.sf(table["quantile"]) / law.sf(y))[~exact], "uniform").pvalue > 0.01


def test_a_row_in_an_interval_is_observed_at_its_conditional_mean(columns):
    options = {"formula": "low ~ 1", "family": "exponential", "censoring": {"type": "interval", "upper": "high"}}
    _, table, point = reported(columns, **options)
    closed, mean = columns["high"] > columns["low"], np.exp(point[0])
    assert table["observed"][closed] == pytest.approx(stats.truncexpon.mean(1 / mean, columns["low"][closed], mean))


def test_a_truncated_row_is_judged_within_its_limits(columns):
    _, table, point = reported(columns, formula="y ~ 1", truncation={"lower": "entry", "upper": "exit"})
    (scale, shape), y = np.exp(point), columns["y"]
    law = stats.truncweibull_min(shape, columns["entry"] / scale, columns["exit"] / scale, scale=scale)
    assert table["quantile"] == pytest.approx(stats.norm.ppf(law.cdf(y)))
    assert table["median"] == pytest.approx(law.median())

    def cost(log_scale):
        limits = np.array([columns["entry"][0], columns["exit"][0]]) / np.exp(log_scale)
        return -stats.truncweibull_min.logpdf(y[0], shape, *limits, scale=np.exp(log_scale))

    best = optimize.minimize_scalar(cost, bounds=(-1, 3))
    assert table["unit_deviance"][0] == pytest.approx(
        np.sign(best.x - point[0]) * np.sqrt(2 * (cost(point[0]) - best.fun))
    )
