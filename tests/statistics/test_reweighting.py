"""The errors, weights and notes of the robust and two-stage estimators."""

import numpy as np
import pytest
from scipy import optimize, special, stats

from benchmarks.local import regression_data
from models.core.records import Refusal
from tests.statistics.entry_points import CLUSTERS, FREQUENCY, codes, column, estimates, fit_of, note, repeated
from tests.statistics.oracles import accuracy, design, jacobian, least_squares, weibull


def biweight(r, c=4.685):
    return np.maximum(1 - (r / c) ** 2, 0) ** 2


def huber(r, c=1.345):
    return np.minimum(1, c / np.abs(r))


def hampel(r, a=2, b=4, c=8):
    return np.interp(np.abs(r), [0, a, b, c], [0, a, a, 0]) / np.abs(r)


@pytest.fixture
def spoilt(columns):
    """Rows 3 and 7 are gross errors."""
    return columns | {"y": columns["y"] * np.where(np.isin(np.arange(120), [2, 6]), 1e6, 1)}


@pytest.mark.parametrize(
    ("options", "weight", "covariance"),
    [
        ({}, biweight, None),
        ({"tuning": 6}, lambda r: biweight(r, 6), CLUSTERS),
        ({"weight_function": "huber"}, huber, None),
        ({"weight_function": "hampel", "tuning": [1, 2, 5]}, lambda r: hampel(r, 1, 2, 5), None),
    ],
)
def test_a_robust_lognormal_has_the_weights_root_and_sandwich_of_its_equations(spoilt, options, weight, covariance):
    own = fit_of(spoilt, family="lognormal", estimator={"method": "robust", **options}, covariance=covariance)
    x, found, grid = design(spoilt["x"]), estimates(own), (np.arange(9000) + 0.5) / 1000
    expected_term = 2 * np.sum(weight(grid) * (grid**2 - 1) * stats.norm.pdf(grid)) / 1000

    def residuals(point):
        return (np.log(spoilt["y"]) - x @ point[:2]) / np.exp(point[2])

    def terms(point):
        r = residuals(point)
        return np.vstack([x.T * weight(r) * r / np.exp(point[2]), weight(r) * (r**2 - 1) - expected_term])

    bread = np.linalg.inv(jacobian(lambda point: terms(point).sum(axis=1), found))
    units = terms(found).reshape(3, 20, 6).sum(axis=2) * np.sqrt(20 / 19) if covariance else terms(found)
    sandwich = bread @ units @ units.T @ bread.T
    assert terms(found).mean(axis=1) == pytest.approx(0, abs=1e-5)
    assert own.result.covariance == pytest.approx(sandwich, rel=2e-3, abs=1e-6)
    margins = stats.norm.ppf(0.975) * np.sqrt(np.diag(sandwich))
    assert column(own.result.coefficients, "upper") - found == pytest.approx(margins, rel=1e-3)
    assert own.row_weights["weight"] == pytest.approx(weight(residuals(found)), abs=1e-6)
    assert own.row_weights["row"].tolist() == list(range(1, 121))
    aside = [row for each in own.result.notes if each.code == "set_aside" for row in each.rows]
    assert aside == (np.flatnonzero(weight(residuals(found)) < 0.1) + 1).tolist()


def test_gross_errors_are_named(spoilt):
    aside = note(fit_of(spoilt, estimator={"method": "robust"}).result.notes, "set_aside")
    assert (aside.rows, aside.message) == ([3, 7], "These rows have a weight below 0.1.")


def test_a_cluster_of_errors_just_past_the_biweights_reach_tightens_it():
    """About one sample in ten of this kind needs it."""
    columns = regression_data("weibull", 200, 1, seed=5)
    x, y = design(columns["x0"]), columns["y"]
    y[:20] = weibull(np.array([1, -0.3, np.log(1.5)]), x[:20]).isf(stats.norm.sf(5.2))
    own = fit_of(columns, formula="y ~ x0", estimator={"method": "robust"})
    residuals = stats.norm.isf(weibull(estimates(own), x).sf(y))
    assert "constant is 3.7." in note(own.result.notes, "tighter_weights").message
    assert own.row_weights["weight"] == pytest.approx(biweight(residuals, 3.7), abs=1e-6)


def test_a_robust_fit_takes_frequencies_as_repeated_rows(spoilt):
    one = fit_of(spoilt, estimator={"method": "robust"}, weights=FREQUENCY)
    other = fit_of(repeated(spoilt), estimator={"method": "robust"})
    assert estimates(one) == pytest.approx(estimates(other), abs=1e-5)
    assert one.result.covariance == pytest.approx(np.array(other.result.covariance), abs=1e-6)


@pytest.mark.parametrize(("name", "tuning"), [("huber", [1, 2, 3]), ("hampel", 2), ("hampel", [2, 2, 8])])
def test_a_tuning_must_suit_its_weight_function(columns, name, tuning):
    with pytest.raises(Refusal, match=f"'{name}' takes"):
        fit_of(columns, estimator={"method": "robust", "weight_function": name, "tuning": tuning})


def two_stage(columns, formula="y ~ x", prior=(2.61, 0.5), **options):
    estimator = {"method": "two_stage", "prior": dict(zip(("shape", "rate"), prior, strict=True)), **options}
    return fit_of(columns, formula=formula, family="inverse_exponential", estimator=estimator)


@pytest.mark.parametrize(
    ("options", "constant"),
    [({}, np.log(3.61)), ({"loss": "linex", "linex_a": -2}, (special.gammaln(5.61) - special.gammaln(3.61)) / 2)],
)
def test_under_a_given_prior_two_stage_is_least_squares_with_the_errors_of_a_bootstrap(columns, options, constant):
    own = two_stage(columns, "y ~ x + offset(u / 50)", **options)
    x, targets = design(columns["x"]), constant - np.log(0.5 + np.log(2) / columns["y"]) - columns["u"] / 50
    line, _, inverse = least_squares(x, targets)
    # A bootstrap of cases tends to White's covariance. With 999 replicates its own error is 2%.
    white = np.sqrt(np.diag(inverse @ (x.T * (targets - x @ line) ** 2) @ x @ inverse))
    lines = own.result.coefficients
    assert estimates(own) == pytest.approx(line)
    assert column(lines, "se") == pytest.approx(white, rel=0.06)
    assert column(lines, "lower") == pytest.approx(line - stats.norm.ppf(0.975) * column(lines, "se"))
    assert (own.result.prior.shape, own.result.prior.rate, codes(own.result.notes)) == (2.61, 0.5, ["shrunk_slopes"])


def test_two_stage_gives_the_papers_measures_beside_maximum_likelihood(columns):
    own, x, y = two_stage(columns), design(columns["x"]), columns["y"]
    median = np.exp(x @ estimates(own))
    u, loglik = median * np.log(2) / y, stats.invweibull.logpdf(y, 1, scale=median * np.log(2)).sum()
    deviance = 2 * np.sum(u - 1 - np.log(u))
    expected = {"loglik": loglik, "aic": 4 - 2 * loglik, "deviance": deviance, "deviance_per_df": deviance / 118}
    assert own.result.measures == pytest.approx(expected | accuracy(y, median))
    plain = column(own.result.maximum_likelihood, "estimate")
    assert x.T @ (1 - np.exp(x @ plain) * np.log(2) / y) == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize(("name", "weight"), [("biweight", biweight), ("huber", huber), ("hampel", hampel)])
def test_two_stage_weights_each_row_by_its_error_over_the_mad(columns, name, weight):
    own = two_stage(columns, weight_function=name)
    errors = columns["y"] - np.exp(design(columns["x"]) @ estimates(own))
    assert own.row_weights["weight"] == pytest.approx(weight(errors / (1.4826 * np.median(np.abs(errors)))), abs=1e-7)


def test_an_empirical_shape_and_rate_maximise_the_marginal_likelihood(columns):
    y = 1 / stats.lomax.rvs(1.5, size=120, random_state=0)
    prior = two_stage(columns | {"y": y}, prior=("empirical", "empirical")).result.prior

    def cost(logs):
        return -stats.lomax.logpdf(np.log(2) / y, np.exp(logs[0]), scale=np.exp(logs[1])).sum()

    best = optimize.minimize(cost, [0, 0], method="Nelder-Mead", options={"xatol": 1e-7}).x
    assert [prior.shape, prior.rate] == pytest.approx(np.exp(best), rel=1e-4)


def test_two_stage_counts_the_resamples_that_miss_a_rare_level(columns):
    result = two_stage(columns | {"rare": (np.arange(120) < 2) * 1.0}, "y ~ x + rare").result
    failed, law = note(result.notes, "replicates_failed"), stats.binom(999, (118 / 120) ** 120)
    assert failed.count == pytest.approx(law.mean(), abs=3 * law.std())
    assert failed.message.startswith(f"{failed.count} of the 999 ")
