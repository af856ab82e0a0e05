"""Curves, contrasts, ratios and the sentences that read them."""

import re

import numpy as np
import pytest
from scipy import stats

from benchmarks.local import RIGHT, regression_data
from models.core.records import Refusal
from models.core.table import Categorical, Table
from models.prediction.ratios import ratios
from tests.statistics.entry_points import ENDS, codes, column, effects, estimates, fields, fit_of, note, predicted
from tests.statistics.oracles import SIDES, delta_se, design, least_squares, weibull

REACH = SIDES * stats.norm.ppf(0.95)
QUANTITIES = [
    ({"kind": "median"}, lambda law: law.median()),
    ({"kind": "mean"}, lambda law: law.mean()),
    ({"kind": "survival", "at": 3}, lambda law: law.sf(3)),
    ({"kind": "cdf", "at": 3}, lambda law: law.cdf(3)),
    ({"kind": "hazard", "at": 3}, lambda law: law.pdf(3) / law.sf(3)),
]


@pytest.mark.parametrize(("quantity", "of"), QUANTITIES, ids=[each["kind"] for each, _ in QUANTITIES])
def test_curves_and_contrasts_are_weighted_averages_with_delta_intervals(columns, quantity, of):
    own = fit_of(columns, formula="y ~ x * u", level=0.9)
    point, covariance, u = estimates(own), np.array(own.result.covariance), columns["u"]
    spec = {"along": {"column": "x", "values": [-0.5, 1]}, "contrasts": [{"column": "x", "from": -0.5, "to": 1}]}
    curve, (contrast,), notes = effects(own.model, columns, columns["count"], quantity=quantity, **spec)

    def average(point, x):
        return np.average(of(weibull(point, design(np.full(120, x), u, x * u))), weights=columns["count"])

    def interval(function):
        se = delta_se(function, point, covariance)
        return function(point) + REACH * se, se

    ends, se = interval(lambda point: average(point, 1) - average(point, -0.5))
    assert fields(contrast.difference, *ENDS, "se") == pytest.approx([*ends, se])
    ends, se = interval(lambda point: np.log(average(point, 1) / average(point, -0.5)))
    assert fields(contrast.ratio, *ENDS, "se") == pytest.approx([*np.exp(ends), se * np.exp(ends[0])])
    assert curve.estimate == pytest.approx([average(point, -0.5), average(point, 1)])
    if quantity["kind"] not in ("survival", "cdf"):
        assert fields(curve, *ENDS)[:, 1] == pytest.approx(np.exp(interval(lambda p: np.log(average(p, 1)))[0]))
    assert (curve.column, curve.values, contrast.start, contrast.to, notes) == ("x", [-0.5, 1], -0.5, 1, [])


def test_a_curve_runs_by_default_over_levels_a_few_values_or_a_range(columns):
    model = fit_of(columns, formula="y ~ x + g + count + C(cluster)").model

    def values(name):
        return effects(model, columns, along={"column": name})[0].values

    assert (values("g"), values("count"), values("cluster")) == (["a", "b", "c"], [1, 2, 3], list(range(1, 21)))
    assert values("x") == pytest.approx(np.linspace(columns["x"].min(), columns["x"].max(), 25))


def test_a_curve_of_probabilities_stays_within_one(columns):
    spec = {"along": {"column": "x", "values": [-2]}, "quantity": {"kind": "cdf", "at": 4}}
    curve = effects(fit_of(columns).model, columns, **spec)[0]
    assert curve.lower[0] < curve.estimate[0] < curve.upper[0] <= 1


def test_a_long_table_is_averaged_over_a_part_with_a_note():
    columns = regression_data("weibull", 5000, 2)
    columns["x1"] = np.sort(columns["x1"])
    own = fit_of(columns | {"y": columns["y"] * np.exp(columns["x1"] / 2)}, formula="y ~ x0 + x1")
    curve, _, notes = effects(own.model, columns, along={"column": "x0", "values": [0]})
    whole = weibull(estimates(own), design(np.zeros(5000), columns["x1"])).median().mean()
    assert curve.estimate == pytest.approx([whole], rel=0.01)
    assert "over 2,000 rows" in note(notes, "subsample").message


def test_an_effect_past_a_splines_range_or_on_a_runaway_level_has_a_note(columns):
    columns["event"] = (columns["g"].codes != 2) * 1.0
    model = fit_of(columns, formula="y ~ ns(u, 2) + g", censoring=RIGHT).model
    _, (lost,), notes = effects(model, columns, contrasts=[{"column": "g", "from": "a", "to": "c"}])
    assert (np.isnan(fields(lost.ratio, "se", "lower", "upper")).all(), codes(notes)) == (True, ["not_finite"])
    beyond = note(effects(model, columns, along={"column": "u", "values": [20]})[2], "extrapolation")
    assert (f"from {columns['u'].min():g} to {columns['u'].max():g}." in beyond.message, beyond.rows) == (True, None)


@pytest.mark.parametrize(
    ("spec", "code"),
    [
        ({"along": {"column": "u"}}, "unknown_column"),
        ({"along": {"column": "x", "values": ["a"]}}, "invalid_value"),
        ({"quantity": {"kind": "interval"}}, "not_applicable"),
    ],
)
def test_an_effect_that_has_no_meaning_is_refused(columns, spec, code):
    with pytest.raises(Refusal) as caught:
        effects(fit_of(columns).model, columns, **spec)
    assert caught.value.code == code


def ratios_of(columns, **options):
    own = fit_of(columns, **options)
    return ratios(own.model, own.result.coefficients, Table.of(columns))


@pytest.mark.parametrize(
    ("factor", "words"),
    [
        (1.05, "5.0% higher (90% interval: 17% lower to 32% higher)"),
        (0.5, "50% lower (90% interval: 60% lower to 37% lower)"),
        (2.5, "150% higher (90% interval: 98% higher to 3.15 times as high)"),
        (0.011, "99% lower (90% interval: 0.00872 times as high to 99% lower)"),
    ],
)
def test_a_ratio_of_two_exponential_means_in_figures_and_in_words(factor, words):
    """Each group has 100 rows, so the ends are the factor times and over exp(1.645 √0.02) = 1.262."""
    y = np.arange(1.0, 101)
    columns = {"y": np.r_[y, factor * y], "z": np.repeat([0.0, 1], 100)}
    (found,) = ratios_of(columns, formula="y ~ C(z)", family="exponential", level=0.9)
    assert fields(found, "ratio", "lower", "upper") == pytest.approx(factor * np.exp(REACH * np.sqrt(0.02)), rel=1e-5)
    assert (found.step, found.reading) == (1, f"Where z is 1, against 0, y is {words}.")


@pytest.mark.parametrize(
    ("term", "z", "step", "words"),
    [
        ("z", lambda x: x * 2000, 1000, "For each 1,000 more in z"),
        ("z", lambda x: x / 25, 0.01, "For each 0.01 more in z"),
        ("z", lambda x: (x > 1.5) * 1.0, 1, "For each 1 more in z"),
        ("z", lambda x: (x > 1.5) + 3.0, 1, "For each 1 more in z"),
        ("log(z)", np.exp, np.log(2), "For each doubling of z"),
        ("log2(z)", np.exp, 1, "For each doubling of z"),
        ("log10(z)", np.exp, np.log10(2), "For each doubling of z"),
    ],
)
def test_a_covariate_is_read_in_a_step_of_its_own_size(columns, term, z, step, words):
    (found,) = ratios_of(columns | {"z": z(columns["x"])}, formula=f"y ~ {term}")
    assert (found.term, found.step) == (term, pytest.approx(step))
    assert found.reading.startswith(f"{words}, y is {found.ratio**step - 1:.0%} higher (95% interval: ")


def test_a_column_in_several_terms_has_one_ratio_which_is_averaged_over_the_rows(columns):
    options = {"formula": "y ~ x * u + I(x^2)", "family": "lognormal"}
    x, u, logs = columns["x"], columns["u"], np.log(columns["y"])
    line, squares, inverse = least_squares(design(x, u, x * u, x**2), logs)
    step = np.array([0, 1, 0, u.mean(), 2 * x.mean() + 1])
    expected = step @ line + SIDES * stats.norm.ppf(0.975) * np.sqrt(step @ inverse @ step * squares / 120)
    found = ratios_of(columns, **options)
    assert [each.term for each in found] == ["x", "u"]
    assert fields(found[0], "ratio", "lower", "upper") == pytest.approx(np.exp(expected), rel=1e-5)
    assert found[0].reading.startswith(
        f"For each 1 more in x, on average over the rows, y is {found[0].ratio - 1:.0%} higher"
    )


def test_a_column_in_an_offset_or_a_factor_with_no_reference_is_read_from_the_predictions(columns):
    (exposure,) = ratios_of(columns | {"z": np.exp(columns["u"])}, formula="y ~ offset(log(z))")
    assert (
        exposure.reading == "For each doubling of z, on average over the rows, y is 100% higher, as the offset has it."
    )
    plain, whole = (ratios_of(columns, formula=f) for f in ("y ~ g", "y ~ 0 + g"))
    assert [each.term for each in whole] == ["g[b]", "g[c]"]
    assert column(whole, "lower") == pytest.approx(column(plain, "lower"), rel=1e-5)


def test_a_reading_says_what_a_coefficient_does_not_mean(columns):
    for options in ({"family": "inverse_gaussian"}, {"shape_formulas": {"shape": "~ h"}}):
        assert ", the scale of y is " in ratios_of(columns, **options)[0].reading
    lost, options = columns | {"event": (columns["g"].codes != 2) * 1.0}, {"formula": "y ~ g", "censoring": RIGHT}
    assert ratios_of(lost, **options)[1].reading == "Where g is c, against a, the data put no bound on the effect."
    one = ratios_of(lost, intervals="small_sample", **options)[1]
    assert one.reading.endswith(f"the 95% interval has one end only: y is at least {one.lower:.3g} times as high.")


@pytest.mark.parametrize("seed", range(25))
def test_each_column_has_one_reading_and_it_is_what_the_model_predicts(columns, seed):
    rng, columns = np.random.default_rng(seed), columns | {"z": np.exp(columns["u"][::-1] / 3)}
    pool = ["x", "x + I(x^2)", "x:h", "x:z", "z", "log(z)", "offset(log(z))", "z + sqrt(z)", "h", "poly(u, 2)"]
    options = {"formula": f"y ~ {' + '.join(rng.choice(pool, 3, replace=False))}"}
    model, found = fit_of(columns, **options).model, ratios_of(columns, **options)

    def mean_log(name, values):
        return np.log(predicted(model, columns | {name: values}, {"kind": "median"}).values[0, 0]).mean()

    assert len(found) == len(model.inputs)
    for name, own in (
        (name, next(each for each in found if re.search(rf"\b{name}\b", each.term))) for name in model.inputs
    ):
        if name == "h":
            start, to = (Categorical(np.full(120, code), columns["h"].levels) for code in (0, 1))
        else:
            start, to = columns[name], 2 * columns[name] if "doubling" in own.reading else columns[name] + own.step
        assert own.ratio**own.step == pytest.approx(np.exp(mean_log(name, to) - mean_log(name, start))), own.reading
