"""Fits of counts, zeros and averages. `zeros.R` made the data and the expected numbers."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logit

from benchmarks.local import analyse, compared
from models.core.records import Refusal
from models.core.table import Table
from models.diagnostics.drawing import Simulator
from models.diagnostics.likelihood_ratio import likelihood_ratio
from models.diagnostics.residual_report import residual_report
from models.prediction.predict import predict
from models.prediction.quantities import Summary
from tests.conftest import DATA
from tests.statistics.entry_points import codes, column, estimates, fit_of, fitted_of, note, rows_of, selected, studied

R = json.loads((DATA / "zeros.json").read_text())
D = {name: own.to_numpy(float) for name, own in pd.read_csv(DATA / "zeros.csv").items()}
RATE, PRECISION = {"formula": "k / exposure ~ x"}, {"weights": {"column": "w", "kind": "precision"}}
POISSON, BINOMIAL = RATE | {"family": "poisson"}, RATE | {"family": "negative_binomial"}
TWEEDIE, DEFAULT = {"formula": "cost ~ x", "family": "tweedie"}, {"intervals": "small_sample"}
RIGHT = {"censoring": {"type": "right", "event": "event"}}
CAPPED = D | {"k": np.minimum(D["k"], 5), "event": 1.0 * (D["k"] < 5)}
MARKED = D | {"to": np.where(D["k"] < 5, D["k"], np.nan), "k": CAPPED["k"]}
CASES = [
    ("poisson", D, POISSON),
    ("poisson", D, POISSON | {"formula": "k ~ x + offset(log(exposure))"}),
    ("negative_binomial", D, BINOMIAL),
    ("five_or_more", CAPPED, BINOMIAL | RIGHT),
    ("five_or_more", MARKED, BINOMIAL | {"censoring": {"type": "interval", "upper": "to"}}),
    ("at_least_one", rows_of(D | {"one": np.ones(150)}, D["k"] > 0), BINOMIAL | {"truncation": {"lower": "one"}}),
    ("hurdle", D, BINOMIAL | {"zero": "~ x"}),
    ("tweedie", D, TWEEDIE),
    ("tweedie_fixed", D, TWEEDIE | {"fixed": {"power": 1.5}}),
    ("tweedie_precision", D, TWEEDIE | PRECISION),
    (
        "weibull_to_a_limit",
        D | {"cost": np.minimum(D["cost"], 15), "event": 1.0 * (D["cost"] <= 15)},
        {"formula": "cost ~ x", "zero": "~ x"} | RIGHT,
    ),
    ("gamma_precision", D, {"formula": "average ~ x", "family": "gamma"} | PRECISION),
]


@pytest.mark.parametrize(("name", "columns", "options"), CASES, ids=[case[0] for case in CASES])
def test_estimates_errors_and_likelihoods_are_rs(name, columns, options):
    found = fit_of(columns, **options)
    assert (found.result.outcome, found.result.n) == ("converged", len(columns["x"]))
    assert found.result.loglik == pytest.approx(R[name]["loglik"], abs=1e-7)
    assert_allclose(estimates(found), R[name]["estimate"], atol=2e-6)
    assert_allclose(column(found.result.coefficients, "se"), R[name]["se"], rtol=2e-4)


def test_the_expected_information_and_the_deviances_are_those_of_rs_glms():
    found = fit_of(D, covariance={"type": "expected"}, **BINOMIAL).result
    assert_allclose(column(found.coefficients, "se")[:2], R["glm_nb"]["se"], rtol=1e-5)
    for options, deviance in ((POISSON, R["poisson_deviance"]), (BINOMIAL, R["glm_nb"]["deviance"])):
        report, table = residual_report(fitted_of(D, **options))
        assert (report.summary.deviance, table["observed"].tolist()) == (
            pytest.approx(deviance, rel=1e-6),
            D["k"].tolist(),
        )
        assert not table["censored"].any()


def test_a_lognormal_of_averages_has_the_intervals_of_weighted_least_squares():
    found = fit_of(D, formula="average ~ x", family="lognormal", **PRECISION, **DEFAULT).result.coefficients
    assert_allclose([[line.lower, line.upper] for line in found[:2]], R["lognormal_precision"], atol=3e-4)


def test_a_hard_family_with_zero_is_its_fit_to_the_positive_rows_beside_a_logistic_one():
    whole = fit_of(D, formula="cost ~ x", family="generalized_gamma", zero="~ 1")
    above, share = (
        fit_of(rows_of(D, D["cost"] > 0), formula="cost ~ x", family="generalized_gamma"),
        np.mean(D["cost"] == 0),
    )
    assert_allclose(estimates(whole), [*estimates(above), logit(share)], atol=1e-5)
    assert whole.result.shapes["zero"].estimate == pytest.approx(share)


def test_overdispersed_counts_are_said_to_be_and_get_a_sandwich():
    found, mean = (
        fit_of(D, **POISSON, **DEFAULT).result,
        D["exposure"] * np.exp(np.polyval(R["poisson"]["estimate"][::-1], D["x"])),
    )
    ratio = (np.sum((D["k"] - mean) ** 2) / mean.sum()) / (1 - 2 / 150)
    assert f"vary {ratio:.3g} times" in note(found.notes, "overdispersed").message
    margins = (column(found.coefficients, "upper") - column(found.coefficients, "lower")) / 2
    assert margins == pytest.approx(2 * np.array(R["poisson_hc3"]), rel=0.08)
    assert_allclose(column(found.coefficients, "se"), R["poisson"]["se"], rtol=1e-5)
    assert "too narrow" in note(fit_of(D, **POISSON).result.notes, "overdispersed").message


def test_poisson_counts_are_seldom_said_to_be_overdispersed():
    rng = np.random.default_rng(0)
    fits = [fit_of(D | {"k": rng.poisson(D["exposure"] * np.exp(D["x"])) * 1.0}, **POISSON) for _ in range(200)]
    assert np.mean(["overdispersed" in codes(own.result.notes) for own in fits]) < 0.05


def test_a_rate_has_the_mid_p_interval_and_a_level_with_no_cases_the_exact_bound():
    counts = {
        "k": np.array([1.0, 0, 2, 1, 0, 0, 0]),
        "exposure": np.full(7, 10.0),
        "x": np.array([0.0, 0, 0, 0, 1, 1, 1]),
    }
    found = fit_of(counts, **POISSON, **DEFAULT)
    rows, near = Table.of({"x": np.array([0.0, 1])}), fitted_of(counts, **POISSON, **DEFAULT).neighbourhood
    _, lower, upper = predict(found.model, rows, [Summary(kind="mean")], neighbourhood=lambda: near).values[0]
    assert found.result.outcome == "boundary"
    assert stats.poisson.sf(4, 40 * lower[0]) + stats.poisson.pmf(4, 40 * lower[0]) / 2 == pytest.approx(
        0.025, abs=0.004
    )
    assert (lower[1], upper[1]) == (0, pytest.approx(-np.log(0.025) / 30, rel=0.02))


def test_a_negative_binomial_ends_at_its_poisson_limit_and_is_tested_against_it_on_half_a_chi_squared():
    even = D | {"k": np.round(3 * D["exposure"])}
    limit = fit_of(even, **BINOMIAL).result
    assert (limit.outcome, limit.loglik) == ("boundary", pytest.approx(fit_of(even, **POISSON).result.loglik, abs=1e-3))
    assert likelihood_ratio(fitted_of(even, **BINOMIAL), fitted_of(even, **POISSON)).p_value == 1
    test, statistic = (
        likelihood_ratio(fitted_of(D, **BINOMIAL), fitted_of(D, **POISSON)),
        2 * (R["glm_nb"]["loglik"] - R["poisson"]["loglik"]),
    )
    assert test.p_value == pytest.approx(stats.chi2.sf(statistic, 1) / 2, rel=1e-4)


def test_a_poisson_posterior_under_a_flat_prior_is_the_gamma():
    found = fit_of(D, formula="k / exposure ~ 1", family="poisson", estimator={"method": "bayes", "prior": "flat"})
    line, exact = found.result.coefficients[0], stats.gamma(D["k"].sum(), scale=1 / D["exposure"].sum())
    assert [line.lower, line.upper] == pytest.approx(np.log(exact.ppf([0.025, 0.975])), abs=0.005)


@pytest.mark.parametrize(("options", "fits"), [(POISSON, False), (BINOMIAL, True), (TWEEDIE, True)])
def test_the_test_of_fit_rejects_the_wrong_family_alone(options, fits):
    result = analyse(fitted_of(D, **options), kind="goodness_of_fit", replicates=39).result
    assert (result.ks.p_value > 0.05, result.failures) == (fits, 0)


def test_counts_are_simulated_with_their_cap():
    drawn = Simulator(fitted_of(CAPPED, **BINOMIAL, **RIGHT)).draw(np.random.default_rng(0), 200)
    assert (np.nanmax(drawn.counts.values), np.exp(drawn.lower.max())) == (4, pytest.approx(4.5))
    assert np.isnan(drawn.counts.values).mean() == pytest.approx(np.mean(D["k"] >= 5), abs=0.03)


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ("k", {("poisson", False), ("poisson", True), ("negative_binomial", False), ("negative_binomial", True)}),
        ("cost", {("tweedie", False), ("gamma", True), ("lognormal", True)}),
        ("dollars", {("negative_binomial", True), ("gamma", True)}),
    ],
)
def test_a_comparisons_default_families_suit_the_response(response, expected):
    table = Table.of(D | {"dollars": np.round(100 * D["cost"])})
    result, fits = compared(table, formula=f"{response} ~ x", intervals="normal")
    assert ({(line.family, bool(line.zero)) for line in result.ranking} >= expected, result.failed) == (True, [])
    kinds = {bool(own.model.family.is_count or own.model.spec.rounding) for own in fits.values()}
    assert kinds == {response != "cost"}
    assert {line.zero for line in result.ranking} == {None, "~ x"}


def test_a_density_is_never_ranked_against_a_probability():
    table, both = Table.of(CAPPED | {"more": D["k"] + 1}), {"families": ["poisson", "gamma"], "intervals": "normal"}
    result = compared(table, formula="more ~ x", **both)[0]
    rounded = fit_of(D | {"y": D["k"] + 1}, family="gamma", censoring={"type": "rounded"}).result
    assert (result.ranking[0].loglik, "rounded" in codes(result.notes)) == (pytest.approx(rounded.loglik), True)
    with pytest.raises(Refusal, match="cannot be ranked together"):
        compared(table, formula="more ~ x", **both, **RIGHT)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"formula": "cost ~ x", "family": "gamma"}, r"zero in \d+ rows.*\"zero\".*tweedie.*poisson.*rounded"),
        ({"formula": "cost ~ x", "family": "poisson"}, "not a whole number"),
        ({"formula": "none ~ x", "family": "tweedie"}, "is 0 in every row"),
        (POISSON | PRECISION, "takes no `precision`"),
        (TWEEDIE | {"fixed": {"power": 2.5}}, "between 1 and 2"),
        (TWEEDIE | {"fixed": {"power": 1.5}, "shape_formulas": {"power": "~ x"}}, "cannot have a formula"),
    ],
)
def test_what_has_no_meaning_is_refused_by_name(options, words):
    with pytest.raises(Refusal, match=words):
        fit_of(D | {"none": np.zeros(150)}, **options)


def test_a_study_of_a_share_of_zeros_has_the_binomials_error():
    found = studied(
        family="gamma", parameters={"scale": 2, "shape": 3, "zero": 0.3}, sample_sizes=[100], replicates=150
    )
    assert found.items[-1].mse == pytest.approx(0.3 * 0.7 / 100, rel=0.3)


def test_two_counts_give_the_exact_interval_of_their_rate_ratio():
    columns = {"y": np.array([15.0, 41]), "years": np.array([19017.0, 28010]), "x": np.array([0.0, 1])}
    slope = fit_of(columns, formula="y / years ~ x", family="poisson", **DEFAULT).result.coefficients[1]
    # Given their sum the second count is binomial, so each end leaves a mid-p tail of 2.5%.
    law = stats.binom(56, expit(np.array([slope.lower, slope.upper]) + np.log(28010 / 19017)))
    assert_allclose(law.sf(41) + law.pmf(41) / 2, [0.025, 0.975], atol=0.002)


def test_what_is_made_from_an_overdispersed_poisson_fit_allows_for_it():
    rng = np.random.default_rng(5)
    x, noise = rng.normal(size=(2, 400))
    y = 1.0 * rng.poisson(np.exp(2 + 0.1 * x) * rng.gamma(1.5, 1 / 1.5, 400))
    own = fitted_of({"x": x, "y": y}, formula="y ~ x", family="poisson", **DEFAULT)
    mean = np.exp(own.model.estimate @ [np.ones(400), x])
    pearson = np.sum((y - mean) ** 2 / mean) / 398
    width = 2 * 1.96 * np.sqrt(pearson) * np.linalg.norm(own.model.covariance_factor[1])
    curve = analyse(own, kind="profile").result.profiles[1]
    drawn = analyse(own, kind="bootstrap", resample="parametric", replicates=999).result.coefficients[1]
    assert_allclose([curve.upper - curve.lower, drawn.upper - drawn.lower], width, rtol=0.1)
    noise += (
        (y - mean) * (2.2 * np.sqrt(mean.sum()) - noise @ (y - mean)) / np.sum((y - mean) ** 2)
    )  # A Poisson z of 2.2.
    result, _ = selected({"x": x, "y": y, "noise": noise}, formula="y ~ x + noise", family="poisson", **DEFAULT)
    assert ("noise" in result.terms, "overdispersed" in codes(result.notes)) == (False, True)


def test_a_comparison_finds_that_exposure_makes_a_claim_likelier_and_not_larger():
    rng = np.random.default_rng(2)
    exposure = rng.uniform(0.02, 1, 2000)
    columns = {"exposure": exposure, "cost": (rng.random(2000) < 0.15 * exposure) * rng.lognormal(7, 0.7, 2000)}
    best = compared(Table.of(columns), formula="cost ~ offset(log(exposure))")[0].ranking[0]
    assert (best.formula, best.zero) == ("cost ~ 1", "~ 1 + offset(-(log(exposure)))")
    by_hand = fit_of(columns, formula="cost ~ offset(log(exposure))", family="gamma", zero="~ 1")
    assert "offset(-log(exposure))" in note(by_hand.result.notes, "zero_without_exposure").message
