import numpy as np
import pytest
from scipy import stats

from benchmarks.local import RIGHT, analyse, fit_columns, fitted, regression_data
from models.core.records import Refusal
from models.diagnostics.drawing import Simulator
from models.diagnostics.likelihood_ratio import likelihood_ratio
from models.diagnostics.residual_report import residual_report
from tests.conftest import R


def own(columns, **options):
    return fitted(columns, **{"formula": "y ~ x", "family": "gamma_maxwell", "intervals": "normal"} | options)


def test_residuals_and_their_summary_agree_with_r(columns):
    report, table = residual_report(own(columns, family="weibull"))
    assert table["unit_deviance"] == pytest.approx(R["deviance_residuals"], abs=1e-5)
    assert table["deviance"] == pytest.approx(-table["unit_deviance"], abs=1e-6)  # So for a Weibull alone.
    rises = int((table["unit_deviance"][60:] > table["unit_deviance"][:60]).sum())
    assert report.summary.cox_stuart.p_value == pytest.approx(stats.binomtest(rises, 60).pvalue)
    assert residual_report(own(columns, family="gamma"))[0].summary.glm_deviance == pytest.approx(R["glm_deviance"])
    assert residual_report(own(columns))[0].summary.ljung_box.statistic == pytest.approx(R["ljung_box"], rel=1e-4)


def test_censored_and_truncated_residuals_follow_the_conditional_cdf(columns):
    options = {"formula": "low ~ 1", "family": "exponential", "censoring": {"type": "interval", "upper": "high"}}
    columns["entry"] = columns["low"] / 2
    model = own(columns, **options, truncation={"lower": "entry"})
    table, mean = residual_report(model)[1], np.exp(model.model.coefficients[0])
    low, high = ((columns[name] - columns["entry"]) / mean for name in ("low", "high"))
    closed, beyond = high > low, np.isnan(high)
    assert table["cox_snell"][closed] == pytest.approx(stats.truncexpon((high - low)[closed], low[closed]).mean())
    assert table["martingale"][beyond] == pytest.approx(-low[beyond])
    drawn = -stats.norm.logsf(table["quantile"])
    assert ((drawn > low - 1e-9) & ~(drawn > high + 1e-9)).all()
    assert np.isnan(table["response"][beyond]).all()


def test_influence_agrees_with_refits_in_r(columns):
    table = analyse(own(columns), kind="influence").table
    assert table["likelihood_distance"][:5] == pytest.approx(R["likelihood_distance"], rel=1e-3)
    assert table["generalized_cook"][:5] == pytest.approx(R["cook"], rel=1e-3)


def test_a_row_that_a_coefficient_rests_on_is_flagged_and_the_rest_are_answered(columns):
    result, table = analyse(own(columns | {"alone": np.eye(120)[9]}, formula="y ~ x + alone"), kind="influence")
    assert (np.flatnonzero(np.isnan(table["generalized_cook"])).tolist(), result.notes[0].rows) == ([9], [10])


def test_on_many_rows_the_most_influential_are_refitted_and_one_step_is_close():
    columns = regression_data("weibull", 30_000, 1)
    table = analyse(own(columns, formula="y ~ x0", family="weibull"), kind="influence").table
    assert table["exact"][np.argmax(table["generalized_cook"])]
    row = np.flatnonzero(~table["exact"])[0]
    slopes = [
        fit_columns(
            {k: np.delete(v, drop) for k, v in columns.items()}, formula="y ~ x0", family="weibull"
        ).model.coefficients[1]
        for drop in ([row], [])
    ]
    assert table["change:scale:x0"][row] == pytest.approx(slopes[0] - slopes[1], rel=1e-2)


def test_a_profile_interval_agrees_with_r_and_a_slice_lies_below_it(columns):
    curve = analyse(own(columns), kind="profile", terms=["x"]).result.profiles[0]
    assert [curve.lower, curve.upper] == pytest.approx(R["profile"], abs=2e-5)
    assert (np.array(curve.slice) <= np.array(curve.loglik) + 1e-8).all()


def test_an_interval_with_no_end_says_so(columns):
    columns["event"] = (columns["g"].codes != 2) * 1.0
    result = analyse(
        own(columns, formula="y ~ g", family="weibull", censoring=RIGHT), kind="profile", terms=["g[c]"]
    ).result
    curve, fixed = result.profiles[0], columns | {"shift": (columns["g"].codes == 2) * result.profiles[0].lower}
    assert (np.isnan(curve.upper), result.notes[0].code) == (True, "open_interval")
    held = fit_columns(
        fixed | {"b": (columns["g"].codes == 1) * 1.0},
        formula="y ~ b + offset(shift)",
        family="weibull",
        censoring=RIGHT,
    )
    assert held.result.loglik == pytest.approx(result.cutoff, abs=1e-2)


@pytest.mark.parametrize("censored", [0, 0.3])
def test_p_values_are_uniform_under_the_model_and_small_under_another(censored):
    def p_values(truth, n, seed):
        model = own(
            regression_data(truth, n, 1, seed, censored),
            formula="y ~ x0",
            family="weibull",
            censoring=RIGHT if censored else None,
            seed=seed,
        )
        fit, envelope = (
            analyse(model, kind=kind, replicates=49, seed=seed).result for kind in ("goodness_of_fit", "envelope")
        )
        return fit.a_star.p_value, envelope.p_value

    assert np.mean([p_values("weibull", 40, seed) for seed in range(1, 61)], axis=0) == pytest.approx(
        [0.51, 0.51], abs=0.11
    )
    assert max(p_values("loglogistic", 1000, 1)) < 0.05


@pytest.mark.parametrize("side", ["right", "left"])
def test_simulated_rows_are_censored_as_the_real_ones_were(side):
    columns = regression_data("lognormal", 400, 1, censored=0.4)
    columns["y"] **= 1 if side == "right" else -1
    model = own(columns, formula="y ~ x0", family="lognormal", censoring={"type": side, "event": "event"})
    assert Simulator(model).draw(np.random.default_rng(0), 200).exact.mean() == pytest.approx(
        columns["event"].mean(), abs=0.02
    )


@pytest.mark.parametrize(
    ("resample", "options", "reference"),
    [
        ("parametric", {}, "plain"),
        ("cases", {}, "sandwich"),
        ("cases", {"covariance": {"type": "cluster", "column": "cluster"}}, "cluster"),
    ],
)
def test_bootstrap_errors_are_near_the_analytic_ones(columns, resample, options, reference):
    model = own(columns, family="weibull", **options)
    lines = analyse(model, kind="bootstrap", resample=resample).result.coefficients
    plain = [line.se for line in fit_columns(columns, formula="y ~ x", family="weibull").result.coefficients]
    expected = plain if reference == "plain" else R["fits"][reference]["se"]
    assert [line.se for line in lines] == pytest.approx(expected, rel=0.15)


def test_bca_agrees_with_scipy(columns):
    line = analyse(
        own(columns, formula="y ~ 1", family="exponential"), kind="bootstrap", replicates=20_000
    ).result.coefficients[0]
    theirs = stats.bootstrap([columns["y"]], np.mean, n_resamples=20_000, rng=0).confidence_interval
    assert [line.lower, line.upper] == pytest.approx(np.log(theirs), abs=0.005)


def test_replicates_that_lack_a_level_are_counted(columns):
    model = own(columns | {"rare": (np.arange(120) < 2) * 1.0}, formula="y ~ x + rare", family="weibull")
    notes = {note.code: note.count for note in analyse(model, kind="bootstrap", replicates=400).result.notes}
    assert notes["replicates_without_level"] == pytest.approx(400 * np.exp(-2), abs=25)


def test_sensitivity_is_a_refit_of_the_changed_table(columns):
    scenarios = [{"drop": [1, 2]}, {"replace": [1], "with_mean_of": [2, 3]}, {"drop": list(range(1, 119))}]
    dropped, replaced, failed = analyse(own(columns), kind="sensitivity", scenarios=scenarios).result.scenarios
    changed = [
        {k: v[2:] for k, v in columns.items()},
        columns | {"y": np.r_[columns["y"][1:3].mean(), columns["y"][1:]]},
    ]
    for scenario, table in zip((dropped, replaced), changed, strict=True):
        assert [line.estimate for line in scenario.coefficients] == pytest.approx(own(table).model.coefficients)
    assert failed.error.code == "too_few_rows"


def test_likelihood_ratios_need_nested_fits_on_the_same_rows(columns):
    larger = own(columns, formula="y ~ ns(x, 2) + g")
    test = likelihood_ratio(larger, own(columns, family="maxwell"))
    logliks = [
        fit_columns(columns, formula=f, family=n).result.loglik
        for f, n in (("y ~ ns(x, 2) + g", "gamma_maxwell"), ("y ~ x", "maxwell"))
    ]
    assert (test.df, test.statistic, test.notes) == (4, pytest.approx(2 * (logliks[0] - logliks[1])), [])
    for options, code in (
        ({"family": "weibull"}, "not_nested"),
        ({"formula": "y ~ u"}, "not_nested"),
        ({"formula": "y ~ offset(u)"}, "not_nested"),
        ({"complete_in": ["high"]}, "different_rows"),
        ({"censoring": RIGHT}, "different_rows"),
        ({"covariance": {"type": "hac"}}, "not_applicable"),
    ):
        with pytest.raises(Refusal) as caught:
            likelihood_ratio(larger, own(columns, **options))
        assert caught.value.code == code
