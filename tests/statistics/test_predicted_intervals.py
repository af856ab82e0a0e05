"""The default intervals of predictions: with the fit's rows, without them, and beside rivals."""

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import logit

from benchmarks import designs
from benchmarks.designs import Design
from benchmarks.local import QUANTITIES, RIGHT, compared, formula, regression_data
from models.core.table import Table
from models.distributions.quantiles import log_quantiles
from models.inference.model import Model
from models.prediction.effects import EffectsSpec, averaged_effects
from models.prediction.predict import predict
from models.prediction.quantities import IntervalOptions
from tests.statistics.entry_points import FREQUENCY, codes, fields, fit_of, fitted_of, note, predicted, scored
from tests.statistics.oracles import SIDES, design, least_squares

DEFAULT = {"intervals": "small_sample"}
LOGNORMAL, EXPONENTIAL = DEFAULT | {"family": "lognormal"}, DEFAULT | {"family": "exponential", "formula": "y ~ 1"}
TAILS, ONE_ROW = np.array([0.025, 0.975]), {"x": np.zeros(1)}
FOUR = {"y": np.array([0.4, 1.1, 2.3, 5.2])}


def with_rows(own, columns, *quantities, **options):
    asked = QUANTITIES.validate_python(quantities)
    return predict(own.model, Table.of(columns), asked, IntervalOptions(**options), lambda: own.neighbourhood)


def mean_at(p):
    """The exact confidence quantiles of the exponential mean of `FOUR`."""
    return 18 / stats.chi2.isf(p, 8)


def test_every_quantity_of_an_exponential_has_the_exact_interval():
    quantities = [{"kind": "mean"}, {"kind": "variance"}, {"kind": "quantile", "p": 0.1}]
    quantities += [{"kind": kind, "at": 2} for kind in ("cdf", "survival", "hazard")]
    mean = mean_at(TAILS)
    expected = [mean, mean**2, -mean * np.log(0.9), -np.expm1(-2 / mean[::-1]), np.exp(-2 / mean), 1 / mean[::-1]]
    found = with_rows(fitted_of(FOUR, **EXPONENTIAL), ONE_ROW, *quantities)
    assert (found.values[:, 1:, 0], found.notes) == (pytest.approx(np.array(expected), rel=0.015), [])


@pytest.mark.parametrize(("side", "end", "p"), [("lower", 1, 0.1), ("upper", 2, 0.9)])
def test_one_side_takes_the_whole_tail_and_leaves_the_other_null(side, end, p):
    asked = {"kind": "mean"}, {"kind": "survival", "at": 2}
    found = with_rows(fitted_of(FOUR, **EXPONENTIAL), ONE_ROW, *asked, side=side, level=0.9)
    assert found.values[:, end, 0] == pytest.approx([mean_at(p), np.exp(-2 / mean_at(p))], rel=0.005)
    assert (np.isnan(found.values[:, 3 - end]).all(), found.notes) == (True, [])


@pytest.mark.parametrize(("n", "covariates"), [(8, 1), (60, 8)])
def test_a_lognormals_high_quantile_has_nearly_the_interval_of_noncentral_t(n, covariates):
    columns, names = regression_data("lognormal", n, covariates), [f"x{k}" for k in range(covariates)]
    line, squares, inverse = least_squares(design(*(columns[name] for name in names)), np.log(columns["y"]))
    df, reach = n - covariates - 1, np.sqrt(inverse[0, 0])
    exact = line[0] + np.sqrt(squares / df) * reach * stats.nct.ppf(TAILS, df, stats.norm.ppf(0.99) / reach)
    own = fitted_of(columns, formula=formula(covariates), **LOGNORMAL)
    found = with_rows(own, dict.fromkeys(names, np.zeros(1)), {"kind": "quantile", "p": 0.99})
    assert np.log(found.values[0, 1:, 0]) == pytest.approx(exact, abs=0.055 * np.ptp(exact))


def test_the_interval_for_a_new_lognormal_row_is_that_of_least_squares(columns):
    x, logs = design(columns["x"]), np.log(columns["y"])
    line, squares, inverse = least_squares(x, logs)
    margins = stats.t.ppf(0.9, 118) * np.sqrt(squares / 118 * (1 + np.vecdot(x @ inverse, x)))
    model = fit_of(columns, level=0.8, **LOGNORMAL).model
    found = predicted(model, columns, {"kind": "interval"}).values[0]
    assert found[1:] == pytest.approx(np.exp(x @ line + SIDES[1:, None] * margins), rel=1e-6)
    assert scored(model, columns).coverage == pytest.approx(np.mean(np.abs(logs - x @ line) < margins))


def test_the_interval_for_a_new_exponential_row_after_four_has_the_tails_of_f():
    ends = predicted(fit_of(FOUR, **EXPONENTIAL).model, ONE_ROW, {"kind": "interval"}).values[0, 1:, 0]
    assert stats.f.cdf(ends / FOUR["y"].mean(), 2, 8) == pytest.approx(TAILS, abs=0.002)


def test_a_contrast_of_two_small_groups_has_the_interval_of_f():
    y, x = np.array([0.3, 1.1, 0.7, 2.0, 4.1, 9.5, 3.2, 1.4]), np.repeat([0.0, 1.0], [3, 5])
    own = fitted_of({"y": y, "x": x}, **EXPONENTIAL | {"formula": "y ~ x"})
    spec = EffectsSpec(contrasts=[{"column": "x", "from": 0, "to": 1}])
    found = averaged_effects(own.model, own.problem.table, np.ones(8), spec, lambda: own.neighbourhood)[1][0]
    exact = y[3:].mean() / y[:3].mean() / stats.f.isf(TAILS, 10, 6)
    assert fields(found.ratio, "lower", "upper") == pytest.approx(exact, rel=0.01)


def test_one_failure_with_a_known_shape_has_the_interval_of_an_exponential_in_a_power_of_time():
    """The ends lie between those of a test that stops at the failure, and of one that stops at a set time."""
    y = np.r_[3000.0, np.full(19, 5000)]
    columns = {"y": y, "event": 1.0 * (y < 5000), "k": np.full(20, np.log(2))}
    options = {"formula": "y ~ 1", "shape_formulas": {"shape": "~ 0 + offset(k)"}, "censoring": RIGHT}
    found = with_rows(fitted_of(columns, **options, **DEFAULT), {"k": columns["k"][:1]}, {"kind": "quantile", "p": 0.1})
    b10 = np.sqrt(-np.log(0.9) * 2 * np.sum(y**2) / stats.chi2.isf(TAILS[:, None], [4, 2]))
    assert (b10[:, 0] < found.values[0, 1:, 0]).all()
    assert (found.values[0, 1:, 0] < b10[:, 1]).all()


def test_a_fit_at_its_exponential_limit_predicts_about_the_exponentials_interval():
    y = np.linspace(70, 120, 13)
    own = fitted_of({"y": y}, formula="y ~ 1", family="lomax", **DEFAULT)
    found = with_rows(own, ONE_ROW, {"kind": "median"}).values[0, 1:, 0]
    assert own.model.at_boundary
    assert found == pytest.approx(np.log(2) * 2 * y.sum() / stats.chi2.isf(TAILS, 26), rel=0.07)


def test_rows_with_no_events_predict_the_one_end_that_exists():
    columns = {"y": np.arange(1.0, 8), "x": np.repeat([0.0, 1.0], [4, 3]), "event": np.repeat([1.0, 0.0], [4, 3])}
    own = fitted_of(columns, censoring=RIGHT, **EXPONENTIAL | {"formula": "y ~ x"})
    found = with_rows(own, {"x": np.ones(1)}, {"kind": "mean"})
    assert found.values[0, 1:, 0] == pytest.approx([18 / np.log(40), np.inf], rel=0.005)
    assert note(found.notes, "no_interval").rows == [1]
    # After a time of 18 with no event, a new row fails by y with the chance y / (18 + y).
    asked = {"kind": "interval"}, {"kind": "restricted_mean", "at": 5}
    new_row, restricted = with_rows(own, {"x": np.ones(1)}, *asked).values[:, 1:, 0]
    assert new_row == pytest.approx([18 / 39, np.inf], rel=0.01)
    assert restricted == pytest.approx([18 / np.log(40) * (1 - 40 ** (-5 / 18)), 5], rel=0.01)


def test_a_density_ends_at_its_greatest_value():
    found = with_rows(fitted_of(FOUR, **EXPONENTIAL), ONE_ROW, {"kind": "pdf", "at": 2}).values[0, 2, 0]
    assert found == pytest.approx(1 / (2 * np.e), rel=0.01)


@pytest.mark.parametrize(("n", "is_approximate"), [(12, True), (120, False)])
def test_an_export_holds_no_row_and_says_when_its_intervals_are_approximate(n, is_approximate):
    columns, asked = regression_data("weibull", n, 1), {"kind": "quantile", "p": 0.9}
    own = fitted_of(columns, formula="y ~ x0", **DEFAULT)
    text, new = own.model.model_dump_json(), {"x0": np.array([-1.0, 0.5])}
    assert not any(f"{value:.8f}"[:-1] in text for value in (*columns["y"], *np.log(columns["y"]), *columns["x0"]))
    exported, exact = predicted(Model.model_validate_json(text), new, asked), with_rows(own, new, asked)
    assert np.log(exported.values) == pytest.approx(np.log(exact.values), abs=0.15 * is_approximate)
    assert (codes(exported.notes), exact.notes) == (["approximate_intervals"] * is_approximate, [])


def test_the_recommended_fits_interval_averages_the_tail_areas_of_its_rivals():
    table = Table.of(regression_data("gamma", 60, 0))
    result, fits = compared(table, formula="y ~ 1", families=["weibull", "gamma", "lognormal"], intervals="normal")
    asked, new = QUANTITIES.validate_python([{"kind": "quantile", "p": 0.99}]), Table.of(ONE_ROW)
    lines = [line for line in result.ranking if line.weight > 0.01]
    own = [predict(fits[line.fit_id].model, new, asked, IntervalOptions(rivals=False)) for line in lines]
    centres, _, uppers = np.log([each.values[0, :, 0] for each in own]).T
    law, weights = stats.norm(centres, (uppers - centres) / stats.norm.ppf(0.975)), [line.weight for line in lines]
    ends = [optimize.brentq(lambda at, p: np.average(law.cdf(at), weights=weights) - p, -9, 9, p) for p in TAILS]
    found = predict(fits[result.recommended].model, new, asked)
    assert len(lines) > 1
    assert np.log(found.values[0, :, 0]) == pytest.approx([centres[0], *ends], abs=1e-6)
    assert (codes(found.notes), own[0].notes) == (["rivals"], [])


def test_remaining_measures_at_from_given(columns):
    model = fit_of(columns, formula="y ~ 1").model
    law, more = stats.weibull_min(np.exp(model.estimate[1]), scale=np.exp(model.estimate[0])), {"at": 1, "given": 2}
    found = predicted(model, ONE_ROW, *({"kind": kind, "remaining": True} | more for kind in ("survival", "hazard")))
    assert found.values[:, 0, 0] == pytest.approx([law.sf(3) / law.sf(2), law.pdf(3) / law.sf(3)])


def test_rows_far_outside_a_covariates_range_are_named():
    model = fit_of({"y": np.array([1.0, 3, 2, 5, 4]), "x": np.array([10.0, 12, 15, 17, 20])}).model
    found = predicted(model, {"x": np.array([4.8, 5.2, 24.8, 25.2])}, {"kind": "median"})
    assert note(found.notes, "extrapolation").rows == [1, 4]


def test_a_prediction_from_below_every_entry_time_is_noted(columns):
    late = {"y": columns["y"] + 60, "x": columns["x"], "entry": np.full(120, 60.0)}
    model = fit_of(late, family="exponential", truncation={"lower": "entry"}).model
    assert "about 60," in note(predicted(model, ONE_ROW, {"kind": "median"}).notes, "before_entry").message
    assert predicted(model, ONE_ROW, {"kind": "median", "given": 60}).notes == []


@pytest.mark.parametrize("replicate", [7, 13], ids=["at a far limit", "with a walk that is lost"])
def test_on_a_ridge_of_shapes_what_the_rows_pin_down_has_both_ends(replicate, monkeypatch):
    """The median's standard error is about 0.035 in logs, and a new row's interval is close to the true law's."""
    older = [name for names in designs.GENERATED[:-2] for name in names]
    monkeypatch.setattr(designs, "GENERATED", [older])  # So that this design stays the one with the ridge.
    design = Design("hard family", 0, 2)
    columns, _, options = design.sample(np.random.default_rng([0, 2, replicate]))
    own, row = fitted_of(columns, family=design.family.name, **options, **DEFAULT), [design.new]
    new = {name: columns[name][row] for name in own.model.inputs}
    median, new_row = np.log(with_rows(own, new, {"kind": "median"}, {"kind": "interval"}).values[:, 1:, 0])
    assert np.ptp(median) == pytest.approx(0.14, abs=0.02)
    assert new_row == pytest.approx(log_quantiles(design.family, logit(TAILS), design.at_row(design.new)), abs=0.1)


def test_with_many_rows_the_interval_for_a_new_exponential_row_still_has_the_tails_of_f():
    columns = {"y": np.random.default_rng(0).exponential(size=130)}
    ends = predicted(fit_of(columns, **EXPONENTIAL).model, ONE_ROW, {"kind": "interval"}).values[0, 1:, 0]
    assert stats.f.cdf(ends / columns["y"].mean(), 2, 260) == pytest.approx(TAILS, abs=0.001)


@pytest.mark.parametrize("family", ["weibull", "lognormal", "loglogistic", "inverse_weibull"])
@pytest.mark.parametrize("k", [10, 40])
def test_few_failures_in_100_000_give_any_family_the_poissons_mid_p_interval_for_the_share_failed(family, k):
    y = np.r_[np.sqrt(np.linspace(0.05, 0.95, k)), 1]
    columns = {"y": y, "event": 1.0 * (y < 1), "count": np.r_[np.ones(k), 1e5 - k]}
    own = fitted_of(columns, formula="y ~ 1", family=family, censoring=RIGHT, weights=FREQUENCY, **DEFAULT)
    failures = 1e5 * with_rows(own, ONE_ROW, {"kind": "cdf", "at": 1}).values[0, 1:, 0]
    assert stats.poisson.sf(k, failures) + stats.poisson.pmf(k, failures) / 2 == pytest.approx(TAILS, abs=0.002)
