"""Lifetimes, against flexsurv (tests/data/lifetimes.R), closed forms, and SciPy's integrals and optimisers."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats
from scipy.special import expit

from benchmarks.local import RIGHT, analyse
from models.core.records import Refusal
from models.core.table import Table
from models.prediction.ratios import ratios
from tests.conftest import DATA
from tests.statistics.entry_points import codes, column, effects, estimates, fit_of, fitted_of, note, predicted

D = {name: own.to_numpy(float) for name, own in pd.read_csv(DATA / "lifetimes.csv").items()}
R = json.loads((DATA / "lifetimes.json").read_text())
BOTH = {"formula": "y ~ arm + x", "censoring": RIGHT}
NEW = {"arm": np.ones(1), "x": np.full(1, 0.5)}
DEFAULT = {"intervals": "small_sample"}
SPLINE = {"family": "royston_parmar"}
INTERVAL = {"type": "interval", "upper": "upper"}


def maximum(loglik, start):
    top = optimize.minimize(
        lambda own: -loglik(*own), start, method="Nelder-Mead", options={"xatol": 1e-8, "fatol": 1e-10, "maxiter": 9999}
    )
    return top.x, -top.fun


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("weibull_hazards", {"form": "hazards"}),
        ("gompertz", {"family": "extended_gompertz", "form": "hazards"}),
        ("spline", SPLINE),
        ("spline_odds", SPLINE | {"form": "odds", "knots": 1}),
        ("spline_varying", SPLINE | {"knots": [3, 1], "shape_formulas": {"gamma1": "~ arm"}}),
        ("excess", {"form": "hazards", "background_hazard": "rate"}),
    ],
)
def test_a_fit_and_its_predictions_are_flexsurvs(name, options):
    own, theirs = fit_of(D, **BOTH | options), R[name]
    slopes = own.result.coefficients[-2:][name == "spline_varying" :]  # The arm's depends on where time's log is 0.
    assert own.result.loglik == pytest.approx(theirs["loglik"], abs=1e-5)
    assert_allclose(column(slopes, "estimate"), theirs["slopes"][-len(slopes) :], atol=1e-4)
    assert_allclose(column(slopes, "se"), theirs["se"][-len(slopes) :], rtol=1e-3)
    asked = [
        {"kind": kind, "at": at}
        for kind, at in (("survival", 1), ("survival", 20), ("hazard", 2), ("restricted_mean", 15))
    ]
    assert_allclose(
        predicted(own.model, NEW, *asked, {"kind": "quantile", "p": 0.25}).values[:, 0, 0],
        theirs["predicted"],
        rtol=3e-4,
    )


def test_a_cured_share_has_the_fit_of_optim_no_mean_and_no_far_quantile():
    own, theirs = fit_of(D, censoring=RIGHT, cure="~ arm"), R["cure"]
    assert own.result.loglik == pytest.approx(theirs["loglik"], abs=1e-7)
    assert_allclose(
        [estimates(own), column(own.result.coefficients, "se")], [theirs["estimate"], theirs["se"]], atol=2e-5
    )
    found = predicted(own.model, NEW, {"kind": "cure"}, {"kind": "mean"}, {"kind": "quantile", "p": 0.95})
    assert_allclose(found.values[:, 0, 0], [expit(sum(theirs["estimate"][3:])), np.nan, np.inf], rtol=1e-4)
    assert "a share never fails" in note(found.notes, "moment_does_not_exist").message


@pytest.mark.parametrize(("end", "is_short"), [(1.6, True), (12, False)])
def test_follow_up_that_ends_before_the_failures_do_is_noted(end, is_short):
    rng = np.random.default_rng(0)
    y = np.where(rng.random(3000) < 0.4, np.inf, rng.weibull(1.5, 3000))
    own = fit_of({"y": np.minimum(y, end), "event": 1.0 * (y < end)}, formula="y ~ 1", censoring=RIGHT, cure="~ 1")
    assert ("short_follow_up" in codes(own.result.notes)) == is_short


@pytest.mark.parametrize(
    ("family", "form", "words"),
    [("weibull", "hazards", "the hazard is"), ("loglogistic", "odds", "the odds of having failed")],
)
def test_where_a_form_is_the_same_model_its_slopes_are_minus_the_shape_times_the_scales(family, form, words):
    plain, own = (fit_of(D, **BOTH, family=family, form=each) for each in ("time", form))
    assert_allclose(estimates(own)[2:], -np.exp(estimates(plain)[3]) * estimates(plain)[1:3], rtol=1e-6)
    first = ratios(own.model, own.result.coefficients, Table.of(D))[0]
    assert (first.ratio, words in first.reading) == (pytest.approx(np.exp(estimates(own)[2])), True)


def test_a_gompertz_at_its_limit_names_the_one_whose_hazard_can_fall():
    assert "extended_gompertz" in note(fit_of(D, **BOTH, family="gompertz").result.notes, "boundary").message


def test_a_threshold_is_the_inner_maximum_and_its_restricted_mean_has_the_delta_methods_error():
    y = 5 + 2 * np.random.default_rng(1).weibull(2.5, 200)
    own = fit_of({"y": y}, formula="y ~ 1", threshold=True)

    def law(scale, shape, threshold):
        return stats.weibull_min(np.exp(shape), threshold, np.exp(scale))

    point, loglik = maximum(lambda *own: law(*own).logpdf(y).sum(), [0.7, 0.9, 4.9])
    assert_allclose([*estimates(own), own.result.loglik], [*point, loglik], atol=1e-5)

    def log_mean(own):
        return np.log(own[2] + integrate.quad(law(*own).sf, own[2], 7)[0])

    slopes = optimize.approx_fprime(point, log_mean, 1e-6)
    ends = np.exp(
        log_mean(point) + np.array([0, -1.959964, 1.959964]) * np.sqrt(slopes @ own.result.covariance @ slopes)
    )
    assert_allclose(predicted(own.model, NEW, {"kind": "restricted_mean", "at": 7}).values[0, :, 0], ends, rtol=2e-6)


def test_with_no_inner_maximum_spacings_stand_in_unless_there_are_covariates():
    rows = {"y": np.sort(5 + np.random.default_rng(0).weibull(0.7, 50)), "x": np.arange(50.0) % 2}
    own = fit_of(rows, formula="y ~ 1", threshold=True)

    def spacings(scale, shape, gap):
        cdf = stats.weibull_min(np.exp(shape), rows["y"][0] - np.exp(gap), np.exp(scale)).cdf(rows["y"])
        return np.log(np.diff(cdf, prepend=0, append=1)).sum()

    scale, shape, gap = maximum(spacings, [0, -0.3, -6])[0]
    assert_allclose(estimates(own), [scale, shape, rows["y"][0] - np.exp(gap)], atol=1e-4)
    assert "spacings" in codes(own.result.notes)
    with pytest.raises(Refusal, match="`threshold` nears the least value"):
        fit_of(rows, threshold=True)


def test_survivors_alone_bound_the_scale_as_their_closed_form_does():
    rows = {"y": np.array([400.0, 900, 1500]), "event": np.zeros(3)}
    own = fit_of(rows, formula="y ~ 1", censoring=RIGHT, fixed={"shape": 2}, **DEFAULT).result
    assert (own.outcome, own.n_parameters, own.coefficients[0].upper) == ("boundary", 1, np.inf)
    assert np.exp(own.coefficients[0].lower) == pytest.approx(
        np.sqrt((rows["y"] ** 2).sum() / -np.log(0.025)), rel=1e-3
    )


def test_no_case_in_an_exposure_bounds_the_rate():
    own = fit_of({"y": np.zeros(1), "t": np.full(1, 500.0)}, formula="y / t ~ 1", family="poisson", **DEFAULT)
    assert np.exp(own.result.coefficients[0].upper) == pytest.approx(-np.log(0.025) / 500, rel=1e-3)


@pytest.mark.parametrize("truncation", [None, {"upper": "last"}])
def test_a_window_averages_each_row_over_its_start(truncation):
    rng = np.random.default_rng(2)
    window = 1.0 * rng.integers(1, 7, 25)
    day = np.floor(rng.lognormal(1.3, 0.5, 25) + window * rng.random(25))
    rows = {"y": day, "upper": day + 1, "window": window, "last": day + rng.integers(1, 9, 25)}
    own = fit_of(
        rows,
        formula="y ~ 1",
        family="lognormal",
        censoring=INTERVAL | {"start_window": "window"},
        truncation=truncation,
    )
    scale, sigma = np.exp(estimates(own))

    def cdf(ends):
        return integrate.quad_vec(lambda u: stats.lognorm(sigma, 0, scale).cdf(ends - u * window), 0, 1, epsabs=1e-11)[
            0
        ]

    seen = cdf(rows["last"]) if truncation else 1
    assert own.result.loglik == pytest.approx(np.log((cdf(day + 1) - cdf(day)) / seen).sum(), abs=1e-5)


def test_several_event_values_are_all_events():
    either = {"type": "right", "event": "cause", "event_value": [1, 2]}
    assert fit_of(D, censoring=either).result.loglik == fit_of(D, censoring=RIGHT).result.loglik


def test_the_contrast_of_restricted_means_is_that_of_two_exponentials():
    own = fit_of(D, formula="y ~ arm", family="exponential", censoring=RIGHT)
    means = np.array([D["y"][D["arm"] == k].sum() / D["event"][D["arm"] == k].sum() for k in (0, 1)])
    found = effects(
        own.model, D, contrasts=[{"column": "arm", "from": 0, "to": 1}], quantity={"kind": "restricted_mean", "at": 10}
    )
    assert found[1][0].difference.estimate == pytest.approx(np.diff(means * -np.expm1(-10 / means)).item(), rel=1e-7)


@pytest.mark.parametrize("cure", [None, "~ 1"])
def test_for_a_weibull_the_test_of_proportionality_is_that_of_a_shape_formula(cure):
    own = fitted_of(D, **BOTH, form="hazards", cure=cure)
    found = analyse(own, kind="proportionality").result.terms[0]
    wider = fit_of(D, **BOTH, form="hazards", cure=cure, shape_formulas={"shape": "~ arm"})
    ratio = 2 * (wider.result.loglik - own.problem.loglik(own.coefficients))
    assert (found.term, found.df) == ("arm", 1)
    assert [found.statistic, found.p_value] == pytest.approx([ratio, stats.chi2(1).sf(ratio)], abs=2e-4)


def test_a_term_that_varies_already_is_not_tested():
    own = fitted_of(D, **BOTH, **SPLINE, shape_formulas={"gamma1": "~ arm"})
    assert [each.term for each in analyse(own, kind="proportionality").result.terms] == ["x"]


@pytest.mark.parametrize("terms", ["s(x)", "x + (1 | unit)"])
@pytest.mark.parametrize(
    "options", [SPLINE, {"cure": "~ 1"}, {"form": "odds"}, {"form": "hazards", "background_hazard": "rate"}], ids=str
)
def test_curves_and_groups_that_find_little_leave_a_modified_fit_as_it_was(options, terms):
    rows, asked = D | {"unit": np.arange(240.0) % 7}, {"kind": "survival", "at": 2}
    plain, own = (
        fit_of(rows, formula=f"y ~ arm + {text}", censoring=RIGHT, **options | DEFAULT) for text in ("x", terms)
    )
    assert own.result.loglik > plain.result.loglik - 0.1
    assert_allclose(predicted(own.model, NEW, asked).values, predicted(plain.model, NEW, asked).values, atol=0.07)


@pytest.mark.parametrize(
    "options",
    [SPLINE, {"family": "extended_gompertz"}, {"cure": "~ arm"}, {"background_hazard": "rate"}, {"threshold": True}],
    ids=str,
)
@pytest.mark.parametrize("kind", ["goodness_of_fit", "bootstrap"])
def test_a_modified_fit_is_resampled_with_few_failures(options, kind):
    rows = D | {"y": D["y"] ** 0.3 + 2 if "threshold" in options else D["y"]}
    assert analyse(fitted_of(rows, **BOTH, **options), kind=kind, replicates=19).result.failures <= 2
