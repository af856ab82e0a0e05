"""A study's figures and their Monte Carlo errors, against sampling distributions that are known."""

import numpy as np
import pytest
from scipy import special, stats

from models.core.records import Refusal
from tests.statistics.entry_points import fields, note, studied
from tests.statistics.oracles import R_INFERENCE

EXPONENTIAL = {"family": "exponential", "parameters": {"scale": 3}}


def test_every_figure_and_its_error_for_an_exponential_mean():
    """The estimate is a gamma variable, and the interval's ends are fixed multiples of it."""
    result = studied(**EXPONENTIAL, sample_sizes=[10, 20], replicates=20_000, level=0.9)
    assert result.notes == []
    for n, item in zip((10, 20), result.items, strict=True):
        law, factors = stats.gamma(n, scale=3 / n), np.exp(stats.norm.ppf([0.05, 0.95]) / np.sqrt(n))
        length, coverage = np.ptp(factors), np.ptp(law.cdf(3 * factors))
        expected = {
            "bias": (0, law.var()),
            "mse": (law.var(), law.var() ** 2 * (2 + 6 / n)),
            "average_length": (3 * length, law.var() * length**2),
            "coverage": (coverage, coverage * (1 - coverage)),
        }
        for name, (mean, variance) in expected.items():
            se = np.sqrt(variance / 20_000)
            assert getattr(item, name) == pytest.approx(mean, abs=3.5 * se), name
            assert getattr(item, f"{name}_se") == pytest.approx(se, rel=0.06), name
        assert (item.n, item.parameter, item.term, item.truth, item.failures) == (n, "scale", None, 3, 0)
        assert (item.average, item.average_length) == pytest.approx((3 + item.bias, length * item.average), rel=1e-3)


def test_the_errors_of_two_replicates_are_half_their_distance():
    (item,) = studied(**EXPONENTIAL, sample_sizes=[10], replicates=2).items
    squares = (item.bias + item.bias_se * np.array([-1, 1])) ** 2
    assert (item.mse, item.mse_se) == pytest.approx((squares.mean(), np.ptp(squares) / 2))


@pytest.mark.parametrize(
    ("covariate", "mean", "variance"),
    [
        ({"distribution": "normal", "mean": 5, "sd": 2}, 5, 4),
        ({"distribution": "uniform", "low": 2, "high": 8}, 5, 3),
        ({"distribution": "bernoulli", "p": 0.3}, 0.3, 0.21),
    ],
)
def test_a_lognormal_regression_has_the_precision_that_its_covariate_gives(covariate, mean, variance):
    intercept, slope, sigma = studied(
        family="lognormal",
        parameters={"sigma": 0.5},
        coefficients={"a": -0.2, "Intercept": 1},
        covariates={"a": covariate},
        sample_sizes=[4000],
        replicates=40,
    ).items
    assert [(each.term, each.truth) for each in (intercept, slope, sigma)] == [
        ("Intercept", 1),
        ("a", -0.2),
        (None, 0.5),
    ]
    for item, factor in ((intercept, 1 + mean**2 / variance), (slope, 1 / variance), (sigma, 0.5)):
        se = 0.5 * np.sqrt(factor / 4000)
        assert item.average_length == pytest.approx(2 * stats.norm.ppf(0.975) * se, rel=0.03)
        assert item.average == pytest.approx(item.truth, abs=3.5 * se / np.sqrt(40))


def test_censoring_takes_its_share_of_the_events():
    (item,) = studied(**EXPONENTIAL, censoring={"share": 0.7}, sample_sizes=[2000], replicates=50).items
    events = (2 * stats.norm.ppf(0.975) * item.average / item.average_length) ** 2
    assert (events / 2000, item.bias) == (pytest.approx(0.3, abs=0.01), pytest.approx(0, abs=3.5 * item.bias_se))


def test_replicates_with_no_event_are_counted_as_failures():
    result = studied(**EXPONENTIAL, censoring={"share": 0.8}, sample_sizes=[5], replicates=1000)
    failures, law = result.items[0].failures, stats.binom(1000, 0.8**5)
    assert note(result.notes, "replicates_failed").count == failures == pytest.approx(law.mean(), abs=3.5 * law.std())


def test_contamination_multiplies_its_share_of_the_responses():
    (item,) = studied(**EXPONENTIAL, contamination={"share": 0.2, "factor": 6}, sample_sizes=[200]).items
    assert item.average == pytest.approx(3 * (0.8 + 0.2 * 6), abs=0.08)


def test_contamination_biases_the_plain_fit_alone():
    options = {"family": "lognormal", "parameters": {"scale": 1, "sigma": 0.3}, "sample_sizes": [100], "replicates": 10}
    options["contamination"] = {"share": 0.1, "factor": 100}
    robust, plain = (studied(**options, estimator={"method": method}).items[1] for method in ("robust", "mle"))
    assert abs(robust.bias) < 0.03 < 0.8 < plain.bias


def test_a_bayes_study_reports_credible_intervals():
    estimator = {"method": "bayes", "prior": "flat"}
    (item,) = studied(**EXPONENTIAL, estimator=estimator, sample_sizes=[5], replicates=10).items
    length = np.ptp(stats.invgamma.interval(0.95, 5)) * np.exp(special.digamma(5))
    assert item.average_length / item.average == pytest.approx(length, rel=0.03)


def test_the_first_scheme_of_the_gamma_maxwell_paper():
    """Against data/reference_inference.R's own simulation, within the Monte Carlo errors of the two."""
    items = studied(
        family="gamma_maxwell", parameters={"scale": 2.75, "alpha": 2}, sample_sizes=[50], replicates=4000
    ).items
    for item, expected in zip(items, R_INFERENCE["study"], strict=True):
        for name in ("bias", "mse"):
            own, se = fields(item, name, f"{name}_se")
            assert own == pytest.approx(expected[name], abs=3 * np.hypot(se, expected[f"{name}_se"]))
            assert se == pytest.approx(expected[f"{name}_se"] * np.sqrt(20_000 / 4000), rel=0.25)


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"parameters": {"scale": 1}}, "unknown_parameter"),
        ({"parameters": {"scale": 1, "shape": -1}}, "invalid_parameter"),
        ({"parameters": {"shape": 1}, "coefficients": {"Intercept": 0, "a": 1}}, "unknown_term"),
        ({"parameters": {"scale": 1, "shape": 1}, "sample_sizes": [2, 50]}, "too_few_rows"),
    ],
)
def test_a_study_that_is_not_well_defined_is_refused(options, code):
    with pytest.raises(Refusal) as caught:
        studied(**{"family": "weibull", "sample_sizes": [50]} | options)
    assert caught.value.code == code


@pytest.mark.parametrize(("n", "replicates"), [(4, 20), (40, 300)], ids=["each walked", "a few walked"])
def test_default_intervals_of_an_exponential_mean_have_the_length_of_chi_squared(n, replicates):
    options = {"family": "exponential", "parameters": {"scale": 3}, "intervals": "small_sample"}
    (item,) = studied(sample_sizes=[n], replicates=replicates, **options).items
    factor = np.ptp(2 * n / stats.chi2.isf([0.025, 0.975], 2 * n))
    assert item.average_length == pytest.approx(item.average * factor, rel=0.005)
