"""Smooth terms, against mgcv (tests/data/shrunk.R) and against curves that are known."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import make_smoothing_spline

from benchmarks.local import analyse
from models.core.records import Refusal
from models.core.table import Categorical
from models.formula.smooths import learn_smooth, roughness, smooth_columns
from models.numerics.design import Design, Indicators
from models.prediction.charts import CENTILES, bands, centiles
from tests.conftest import DATA
from tests.statistics.entry_points import codes, compared, estimates, fit_of, fitted_of, predicted, selected
from tests.statistics.test_dependence import autoregression

D = {name: own.to_numpy(float) for name, own in pd.read_csv(DATA / "shrunk.csv").items()}
R = json.loads((DATA / "shrunk.json").read_text())
DEFAULT = {"intervals": "small_sample"}


def log_scales(model, **columns):
    return np.log(predicted(model, columns, {"kind": "scale"}).values[0])


def sample(curve, n=600, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.random((2, n))
    return {"x": x, "z": z, "y": rng.gamma(10, np.exp(curve(x, z)) / 10), "g": Categorical(1 * (z > 0.5), ("a", "b"))}


def test_a_whole_smoothing_spline_has_mgcvs_smoothness_curve_and_errors():
    own, theirs = fit_of(D, formula="curved ~ x + s(t, k = 10)", family="lognormal"), R["spline"]
    estimate, lower, upper = log_scales(own.model, t=np.array([1, 4.5, 10, 12]), x=np.zeros(4))
    assert_allclose(
        [own.result.smooths[0].edf, own.result.shapes["sigma"].estimate], [theirs["edf"], theirs["sigma"]], rtol=1e-3
    )
    assert_allclose([*estimate, estimates(own)[1]], [*theirs["at"], theirs["slope"]], atol=1e-3)
    errors = (upper - lower) / 2 / 1.96
    assert_allclose(errors[:3], theirs["se"][:3], rtol=0.01)
    assert errors[3] > 1.3 * theirs["se"][3]  # mgcv takes the line beyond the data for true.
    assert own.result.edf == pytest.approx(theirs["edf"] + 3, rel=1e-3)
    assert own.result.criteria.aic == pytest.approx(2 * own.result.edf - 2 * own.result.loglik)


def test_the_basis_and_its_penalty_make_scipys_smoothing_spline_whose_forecast_has_wahbas_variance():
    x = np.sort(np.random.default_rng(0).uniform(3, 9, 20))
    learned = learn_smooth([x], None, {}, 20)
    columns, (penalty,) = np.vstack([np.ones(20), smooth_columns([x], learned)]), roughness(learned)
    # The last column is √(d³ / 3) for a weight of 1 on the integral.
    beyond = smooth_columns([x[-1:] + 2], learned)[-1, 0]
    weight = 0.3 * beyond**2 / (2**3 / 3)
    fitted = np.linalg.solve(columns @ columns.T + weight * np.diag([0, *penalty]), columns @ np.sin(x)) @ columns
    assert_allclose(fitted, make_smoothing_spline(x, np.sin(x), lam=0.3)(x), atol=1e-6)
    assert_allclose(columns[1:].sum(axis=1), 0, atol=1e-9)


@pytest.mark.parametrize("waves", [8, 25])
def test_a_basis_grows_to_waves_that_its_first_size_cannot_see_unless_k_is_given(waves):
    columns, x = sample(lambda x, _: np.sin(2 * waves * np.pi * x), 100 * waves), np.linspace(0.05, 0.95, 50)
    own, held = (fit_of(columns, formula=f"y ~ s(x{k})", family="gamma") for k in ("", ", k = 10"))
    assert np.abs(log_scales(own.model, x=x)[0] - np.sin(2 * waves * np.pi * x)).max() < 0.25
    assert (held.result.smooths[0].k, own.result.smooths[0].k > 2 * waves) == (10, True)


def test_a_straight_line_costs_one_degree_and_a_flat_one_is_not_significant():
    straight, flat = fit_of(
        sample(lambda x, _: x, seed=2), formula="y ~ s(x) + s(z)", family="gamma", **DEFAULT
    ).result.smooths
    assert straight.edf < 1.5
    assert straight.reading.startswith("Along x, the scale of y rises: lowest at 0.00")
    assert float(straight.reading.split(", and ")[1].split()[0]) == pytest.approx(np.e, rel=0.1)
    assert (flat.p_value > 0.05, flat.reading) == (True, "Along z, the data show no clear change in the scale of y.")


def test_a_cycle_has_no_jump_at_its_ends_and_its_columns_span_the_periods_harmonics():
    x = np.linspace(0, 7, 50, endpoint=False)
    learned = learn_smooth([x], None, {"period": 7.0}, 6)
    assert_allclose(*smooth_columns([np.array([7 - 1e-9, 7 + 1e-9])], learned).T, atol=1e-7)
    columns, waves = smooth_columns([x], learned).T, np.sin(2 * np.pi * np.outer(x, [1, 2, 3]) / 7 + 0.4)
    assert_allclose(columns @ np.linalg.lstsq(columns, waves)[0], waves, atol=1e-12)


def test_a_cyclic_curve_repeats_and_a_curve_by_a_factor_is_one_for_each_level():
    columns = sample(lambda x, z: np.where(z > 0.5, np.sin(4 * np.pi * x), 1))
    own = fit_of(columns, formula="y ~ s(x, period = 0.5, by = g)", family="gamma")
    assert [(each.term, each.p_value > 0.01) for each in own.result.smooths] == [
        ("s(x, period = 0.5):g[a]", True),
        ("s(x, period = 0.5):g[b]", False),
    ]
    found = predicted(
        own.model,
        {"x": np.array([0.125, 20.125, 0.125]), "g": Categorical(np.array([1, 1, 0]), ("a", "b"))},
        {"kind": "scale"},
    )
    assert_allclose(np.log(found.values[0, 0]), 1, atol=0.08)
    assert (found.values[0, :, 0], found.notes) == (pytest.approx(found.values[0, :, 1]), [])
    assert own.result.term_tests[0].df == sum(each.df for each in own.result.smooths)


@pytest.mark.parametrize(("way", "sign"), [("up", 1), ("down", -1)])
def test_a_monotone_curve_never_turns_even_beyond_its_data(way, sign):
    columns, x = sample(lambda x, _: sign * (x > 0.5), n=300), np.linspace(-1, 2, 3001)
    free, held = (fit_of(columns, formula=f"y ~ s(x{more})", family="gamma") for more in ("", f", monotone = '{way}'"))
    free_curve, curve = (sign * log_scales(own.model, x=x)[0] for own in (free, held))
    assert np.diff(free_curve).min() < -1e-4 < 0 <= np.diff(curve).min()
    assert_allclose(curve[[1200, 1800]], [0, 1], atol=0.1)


def test_a_surface_and_a_smooth_shape_find_their_truths():
    own, (x, z) = (
        fit_of(sample(lambda x, z: np.sin(5 * x * z), 1500), formula="y ~ te(x, z)", family="gamma"),
        np.random.default_rng(1).random((2, 99)),
    )
    assert np.std(log_scales(own.model, x=x, z=z)[0] - np.sin(5 * x * z)) < 0.07
    x, noise = np.linspace(0, 1, 3000), np.random.default_rng(0).normal(size=3000)
    sigma = 0.3 * np.exp(np.sin(6 * x) / 2)
    own = fitted_of(
        {"x": x, "y": np.exp(x**2 + sigma * noise)},
        formula="y ~ s(x)",
        family="lognormal",
        shape_formulas={"sigma": "~ s(x)"},
    )
    chart = centiles(own.model, own.problem.table, None)
    assert_allclose(
        np.log(chart.values[CENTILES.index(0.97)]), chart.grid**2 + 1.881 * np.interp(chart.grid, x, sigma), atol=0.09
    )
    _, band = bands(own.model, own.problem.table)
    truth = (np.sin(6 * band.grid[0]) - np.sin(6 * x).mean()) / 2
    assert np.mean((band.values[1] < truth) & (truth < band.values[2])) > 0.85


def test_binned_rows_give_the_fit_of_exact_ones(monkeypatch):
    columns = sample(lambda x, z: np.sin(6 * x) + z**2, 3000)
    exact = fit_of(columns, formula="y ~ g + s(x) + s(z)", family="gamma")
    monkeypatch.setattr("models.formula.plan.EXACT_ROWS", 100)
    own = fitted_of(columns, formula="y ~ g + s(x) + s(z)", family="gamma")
    assert [group.basis is not None for group in own.likelihood.scale_design.groups] == [True, True]
    assert_allclose(log_scales(own.model, **columns), log_scales(exact.model, **columns), atol=0.004)


def test_a_binned_design_has_the_products_of_its_matrix():
    rng = np.random.default_rng(0)
    curve = Indicators(np.array([1, 2]), rng.integers(7, size=40), None, rng.random(2), rng.normal(size=(2, 7)))
    design = Design(
        rng.normal(size=(1, 40)),
        np.array([0]),
        (curve, replace(curve, at=np.array([3, 4]), codes=rng.integers(3, size=40), basis=None)),
    )
    matrix, weights, own = design.matrix(), rng.random((2, 40)), rng.normal(size=(5, 40))
    assert_allclose(matrix[1:3], (curve.basis * curve.units[:, None])[:, curve.codes])
    assert_allclose(design.gram(weights), matrix * weights[:, None] @ matrix.T)
    assert_allclose(design.paired(own), (own * matrix).sum(axis=0))


def test_a_curve_does_not_follow_overdispersed_counts_or_a_correlated_series():
    rng, x = np.random.default_rng(3), np.arange(400.0)
    counts = fit_of(
        {"x": x, "y": 1.0 * rng.poisson(50 * rng.gamma(3, 1 / 3, 400))}, formula="y ~ s(x)", family="poisson", **DEFAULT
    )
    assert (counts.result.smooths[0].edf < 3, codes(counts.result.notes)) == (True, ["overdispersed"])
    series = {"x": x, "y": np.exp(autoregression(400, 0.7))}
    blind, aware = (
        fit_of(series, formula="y ~ s(x)", family="lognormal", covariance=own, **DEFAULT)
        for own in (None, {"type": "hac"})
    )
    assert aware.result.smooths[0].edf < 4 < 10 < blind.result.smooths[0].edf
    level = aware.result.coefficients[0]
    assert (level.upper - level.lower) / 2 == pytest.approx(
        1.96 * np.log(series["y"]).std() * np.sqrt(1.7 / 0.3 / 400), rel=0.25
    )


def test_units_do_not_matter():
    columns = sample(lambda x, z: np.sin(6 * x) * z)
    scaled = columns | {"x": 1e9 + 1e4 * columns["x"], "z": 1e-6 * columns["z"], "y": 1e-9 * columns["y"]}
    one, other = (fit_of(own, formula="y ~ s(x, by = z)", family="weibull").result for own in (columns, scaled))
    assert (other.outcome, other.edf) == ("converged", pytest.approx(one.edf, abs=0.02))


def test_comparisons_selections_and_deletions_count_the_edf():
    columns = sample(lambda x, _: np.sin(6 * x), 200, seed=1)
    ranking = compared(columns, family="gamma", candidates=[{"formula": "~ x"}, {"formula": "~ s(x)"}], folds=4).ranking
    assert (ranking[0].formula, 6 < ranking[0].edf < 11, ranking[1].edf) == ("y ~ s(x)", True, 3)
    assert selected(columns, formula="y ~ s(x) + s(z)", family="gamma", criterion="bic")[0].terms == ["s(x)"]
    own = fitted_of(columns, formula="y ~ s(x)", family="lognormal")
    # Deleting a row moves a linear smoother's fit there by its residual times h / (1 - h).
    design, residuals = (
        own.likelihood.scale_design.matrix(),
        np.log(columns["y"]) - own.likelihood.predictors(own.coefficients[None])[0][0],
    )
    precision = own.likelihood.held[:-1, :-1] * np.exp(2 * own.coefficients[-1])
    steps = np.linalg.solve(design @ design.T + precision, design)
    expected = own.problem.transform[0, :-1] @ -steps * residuals / (1 - np.vecdot(design.T, steps.T))
    assert_allclose(analyse(own, kind="influence").table["change:scale:Intercept"], expected, atol=3e-4)


def test_a_term_beside_its_own_curve_is_refused_by_name():
    with pytest.raises(Refusal, match=r"'s\(x\)\[1\]' is collinear .* from .*'x'"):
        fit_of(sample(lambda x, _: x), formula="y ~ x + s(x)")


def test_a_forecast_of_counts_is_at_least_as_wide_as_its_means_interval_on_both_sides():
    rng, x = np.random.default_rng(0), np.arange(80.0)
    y = 1.0 * rng.negative_binomial(30, 30 / (30 + np.exp(6 + np.sin(x / 6))))
    own = fit_of({"x": x, "y": y}, formula="y ~ s(x)", family="negative_binomial", **DEFAULT)
    mean, new = predicted(own.model, {"x": np.array([94.0])}, {"kind": "mean"}, {"kind": "interval"}).values[..., 0]
    assert mean[2] > 10 * mean[1]
    assert_allclose(np.log(new[1:] / mean[1:]), 0, atol=0.15)


def test_a_wrong_direction_and_a_crowded_covariate_are_noted():
    columns = sample(lambda x, _: -x)
    assert codes(fit_of(columns, formula="y ~ s(x, monotone = 'up')", family="gamma").result.notes) == ["not_monotone"]
    own = fit_of(columns | {"x": np.append(9999, columns["x"][1:])}, formula="y ~ s(x)", family="gamma")
    assert (own.result.outcome, codes(own.result.notes)) == ("converged", ["crowded_covariate"])
