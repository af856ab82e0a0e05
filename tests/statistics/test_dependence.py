"""The default intervals under a sandwich, clusters and serial correlation."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import linalg, signal, stats

from benchmarks.local import analyse
from models.core.specification import FitSpec, Limits
from models.core.table import Table
from models.estimators.fit import fit
from models.inference.fitted import Fitted
from models.inference.latent import cluster_stretch, stretching
from models.likelihood.formulas import read_formulas
from models.likelihood.problem import prepare
from tests.statistics.entry_points import CLUSTERS, FREQUENCY, SAMPLING, codes, column, fields, fit_of, note, repeated
from tests.statistics.oracles import R_INFERENCE, design, least_squares

LOGNORMAL = {"intervals": "small_sample", "family": "lognormal"}
SANDWICH, HAC = {"type": "sandwich"}, {"type": "hac"}


def margins(result):
    return (column(result.coefficients, "upper") - column(result.coefficients, "lower")) / 2


def bell_mccaffrey_df(x, units, k, weights=1.0):
    """Satterthwaite's for coefficient k of least squares, with each unit's residuals scaled as its refit would."""
    x = (x.T * np.sqrt(weights)).T
    bread = np.linalg.inv(x.T @ x)
    residual, own = np.eye(len(x)) - x @ bread @ x.T, [units == unit for unit in np.unique(units)]
    g = np.array(
        [residual[:, rows] @ np.linalg.solve(residual[np.ix_(rows, rows)], x[rows] @ bread[k]) for rows in own]
    )
    covariance = g * weights @ g.T
    return np.trace(covariance) ** 2 / np.sum(covariance**2)


@pytest.mark.parametrize("size", [1, 3])
def test_under_unequal_sampling_weights_the_degrees_of_freedom_are_exact(size):
    rng, units = np.random.default_rng(4), np.arange(30) // size
    x, logs, weights = design(rng.exponential(size=30)), rng.normal(size=30), rng.lognormal(0, 1.2, 30)

    def slope(kept):
        return np.polyfit(x[kept, 1], logs[kept], 1, w=np.sqrt(weights[kept]))[0]

    steps = np.array([slope(units != unit) for unit in np.unique(units)]) - slope(units >= 0)
    error = np.linalg.norm(steps) * (np.sqrt(1 - size / 30) if size > 1 else 1)
    columns = {"y": np.exp(logs), "x": x[:, 1], "count": weights, "cluster": 1.0 * units}
    found = fit_of(columns, weights=SAMPLING, covariance=CLUSTERS if size > 1 else None, **LOGNORMAL).result
    expected = stats.t.ppf(0.975, bell_mccaffrey_df(x, units, 1, weights)) * error
    assert margins(found)[1] == pytest.approx(expected, rel=2e-3)


def test_a_sandwich_is_hc3_on_bell_and_mccaffreys_degrees_of_freedom():
    rng = np.random.default_rng(1)
    skewed = rng.lognormal(size=25)
    x, logs = design(skewed), rng.normal(size=25) * (1 + skewed)
    line, _, bread = least_squares(x, logs)
    steps = x @ bread * ((logs - x @ line) / (1 - np.vecdot(x @ bread, x)))[:, None]
    error, df = np.linalg.norm(steps[:, 1]), bell_mccaffrey_df(x, np.arange(25), 1)
    found = fit_of({"y": np.exp(logs), "x": skewed}, covariance=SANDWICH, **LOGNORMAL).result
    assert df < 5
    assert margins(found)[1] == pytest.approx(stats.t.ppf(0.975, df) * error, rel=1e-3)
    assert found.coefficients[1].p_value == pytest.approx(2 * stats.t.sf(abs(line[1]) / error, df), rel=1e-2)
    assert "HC3" in found.interval_method


def test_a_sandwich_with_frequencies_is_that_of_the_repeated_rows(columns):
    options = {"intervals": "small_sample", "covariance": SANDWICH}
    counted, whole = fit_of(columns, weights=FREQUENCY, **options), fit_of(repeated(columns), **options)
    assert margins(counted.result) == pytest.approx(margins(whole.result), rel=1e-3)


def test_clusters_have_the_error_of_rs_exact_refits_on_bell_and_mccaffreys_degrees_of_freedom(columns):
    found = fit_of(columns, covariance=CLUSTERS, intervals="small_sample").result
    df = [bell_mccaffrey_df(design(columns["x"]), columns["cluster"], k) for k in range(2)]
    assert margins(found)[:2] == pytest.approx(stats.t.ppf(0.975, df) * R_INFERENCE["jackknife_se"][:2], rel=0.01)


@pytest.mark.parametrize(("options", "unit"), [({"covariance": CLUSTERS}, "cluster"), ({"weights": SAMPLING}, "row")])
def test_what_rests_on_one_unit_has_no_interval(columns, options, unit):
    alone = columns["cluster"] == columns["cluster"][0] if unit == "cluster" else np.arange(120) == 0
    found = fit_of(columns | {"treated": 1.0 * alone}, formula="y ~ x + treated", **options, **LOGNORMAL).result
    assert np.isnan(fields(found.coefficients[2], "lower", "upper", "p_value")).all()
    assert np.isfinite(margins(found)[:2]).all()
    assert note(found.notes, "rests_on_one_unit").message.startswith(f"These coefficients rest on one {unit},")


def test_a_level_of_two_rows_under_sampling_weights_has_about_one_degree_of_freedom(columns):
    rare, logs = 1.0 * (np.arange(120) < 2), np.log(columns["y"])
    found = fit_of(columns | {"x": rare, "count": np.ones(120)}, weights=SAMPLING, **LOGNORMAL).result
    error = np.sqrt((logs[0] - logs[1]) ** 2 / 2 + logs[2:].var() * 118 / 117**2)
    df = bell_mccaffrey_df(design(rare), np.arange(120), 1)
    assert (df, margins(found)[1]) == (
        pytest.approx(1, abs=0.05),
        pytest.approx(stats.t.ppf(0.975, df) * error, rel=0.01),
    )


def autoregression(n, correlation, seed=0):
    noise = np.random.default_rng(seed).normal(size=n)
    return signal.lfilter([1], [1, -correlation], np.r_[noise[0], np.sqrt(1 - correlation**2) * noise[1:]])


def dated(logs, days, **options):
    table = replace(Table.of({"y": np.exp(logs)}), dates={"day": days})
    spec = FitSpec(**LOGNORMAL | {"formula": "y ~ 1"} | options)
    problem = prepare(read_formulas(spec, table.names, Limits()), table, Limits())
    return problem, fit(problem)


def test_a_long_series_has_the_variances_of_its_autoregression():
    """Those of least squares for the scale. The squares behind sigma have the correlation ρ²."""
    logs, trend = autoregression(3000, 0.7), np.linspace(-1, 1, 3000)
    x = design(trend)
    line, squares, bread = least_squares(x, logs)
    residuals = logs - x @ line
    rho = residuals[1:] @ residuals[:-1] / squares
    covariance = bread @ x.T @ linalg.toeplitz(rho ** np.arange(3000)) @ x @ bread * squares / 3000
    errors = np.sqrt([*covariance.diagonal(), (1 + rho**2) / (1 - rho**2) / 6000])
    found = fit_of({"y": np.exp(logs), "x": trend}, covariance=HAC, **LOGNORMAL).result
    assert margins(found)[:2] == pytest.approx(1.96 * errors[:2], rel=0.015)
    # Its upper end also allows for the error in ρ.
    assert 1 < margins(found)[2] / (1.96 * errors[2]) < 1.05


def test_a_short_series_covers_its_mean():
    """The Monte Carlo error is 0.018. Rows taken as independent would cover 0.59."""
    lines = [dated(autoregression(50, 0.7, seed), np.arange(50.0))[1].result.coefficients[0] for seed in range(150)]
    assert np.mean([line.lower < 0 < line.upper for line in lines]) == pytest.approx(0.95, abs=0.04)


def test_evenly_dated_rows_are_a_series_in_any_order_unless_a_covariance_is_named():
    logs, days, order = autoregression(80, 0.6), np.arange(80.0), np.random.default_rng(0).permutation(80)
    declared = fit_of({"y": np.exp(logs)}, formula="y ~ 1", covariance=HAC, **LOGNORMAL).result
    problem, own = dated(logs[order], days[order])
    assert margins(own.result) == pytest.approx(margins(declared))
    assert (codes(own.result.notes), codes(declared.notes)) == (["series"], [])
    independent = dated(logs, days, covariance={"type": "observed"})[1].result
    assert margins(independent)[0] == pytest.approx(stats.t.ppf(0.975, 79) * stats.sem(logs), rel=1e-3)
    assert own.result.coefficients[0].se == pytest.approx(independent.coefficients[0].se)
    fitted = Fitted(problem, own.model)
    assert analyse(fitted, kind="bootstrap", replicates=19).result.resampled == "blocks"
    assert codes(analyse(fitted, kind="profile").result.notes) == ["assumes_independence"]


@pytest.mark.parametrize(
    ("days", "is_series"),
    [
        (np.cumsum(np.resize([31.0, 28, 31, 30], 40)), True),
        (np.cumsum(np.resize([1.0, 1, 1, 1, 3], 40)), True),
        (np.cumsum(np.random.default_rng(0).exponential(9, 40)), False),
        (np.arange(40.0) // 2, False),
    ],
    ids=["months", "working days", "irregular", "repeated"],
)
def test_which_dates_make_a_series(days, is_series):
    assert dated(autoregression(40, 0), days)[0].allows_for_series == is_series


def is_noted(logs, **options):
    columns = {"y": np.exp(logs), "count": np.full(len(logs), 3.0), "cluster": np.arange(len(logs)) // 10 * 1.0}
    own = fit_of(columns, **LOGNORMAL | {"formula": "y ~ 1", "intervals": "normal"} | options)
    return "serial_correlation" in codes(own.result.notes)


def test_the_note_on_serial_correlation_fires_when_it_matters():
    shares = [np.mean([is_noted(autoregression(100, rho, seed)) for seed in range(100)]) for rho in (0, 0.3)]
    assert (shares[0] < 0.06, shares[1] > 0.7) == (True, True)


def test_the_note_gives_the_correlation_and_is_not_for_rows_that_are_counted_sorted_or_allowed_for():
    logs = autoregression(100, 0.7)
    gaps, own = logs - logs.mean(), fit_of({"y": np.exp(logs)}, formula="y ~ 1", **LOGNORMAL)
    assert (
        f"(lag 1: {gaps[1:] @ gaps[:-1] / (gaps @ gaps):.2f})" in note(own.result.notes, "serial_correlation").message
    )
    assert not any(
        is_noted(logs, **more) for more in ({"weights": FREQUENCY}, {"covariance": HAC}, {"covariance": CLUSTERS})
    )
    assert not is_noted(np.sort(logs))


def clustered_logs(count, size, between, seed):
    rng, cluster = np.random.default_rng(seed), np.repeat(np.arange(count), size)
    return np.sqrt(between) * rng.normal(size=count)[cluster] + np.sqrt(1 - between) * rng.normal(
        size=len(cluster)
    ), cluster


def lognormal_on(logs, **columns):
    table, spec = (
        Table.of({"y": np.exp(logs)} | columns),
        FitSpec(formula="y ~ " + " + ".join(["1", *columns]), **LOGNORMAL),
    )
    problem = prepare(read_formulas(spec, table.names, Limits()), table, Limits())
    return problem, problem.whitened(fit(problem).model.estimate)


def test_the_spread_of_nearly_constant_clusters_is_as_uncertain_as_that_of_their_means():
    logs, cluster = clustered_logs(8, 40, 0.999, 0)
    problem, estimate = lognormal_on(logs)
    lower, median, upper = np.log(8 / stats.chi2.ppf([0.975, 0.5, 0.025], 7)) / 2
    found = cluster_stretch(problem.likelihood, estimate, cluster)
    assert found == pytest.approx((median, np.sqrt((upper - median) ** 2 - (median - lower) ** 2) / 1.96), abs=0.01)


def test_stretching_a_lognormals_scores_moves_sigma_alone():
    problem, estimate = lognormal_on(autoregression(50, 0), x=np.arange(50.0))
    assert problem.transform @ stretching(problem.likelihood, estimate) == pytest.approx([0, 0, 1], abs=1e-9)


def test_a_shape_is_covered_on_both_sides_with_eight_clusters():
    """The Monte Carlo error of a side is 0.011. The jackknife alone falls short of sigma 0.12 of the time."""
    samples = (clustered_logs(8, 30, 0.45, seed) for seed in range(200))
    tables = ({"y": np.exp(logs), "cluster": cluster * 1.0} for logs, cluster in samples)
    lines = [fit_of(own, formula="y ~ 1", covariance=CLUSTERS, **LOGNORMAL).result.coefficients[1] for own in tables]
    below, above = np.mean([[line.lower > 0, line.upper < 0] for line in lines], axis=0)
    assert (max(below, above) < 0.045, below + above > 0.005) == (True, True)
