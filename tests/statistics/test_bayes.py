"""Posteriors against closed forms and quadrature. Tolerances are a few Monte Carlo errors."""

import numpy as np
import pytest
from scipy import optimize, special, stats

from models.core.records import Refusal
from tests.statistics.entry_points import ENDS, codes, column, effects, estimates, fields, fit_of, predicted, rows_of
from tests.statistics.oracles import SIDES, design, least_squares

FLAT = {"method": "bayes", "prior": "flat"}
TAILS = np.array([0.05, 0.95])


@pytest.fixture
def normal_model(columns):
    """Under a flat prior, the posterior of a lognormal regression is least squares' t and chi-squared."""
    columns = rows_of(columns, slice(30))
    line, squares, inverse = least_squares(design(columns["x"]), np.log(columns["y"]))
    own = fit_of(columns, family="lognormal", estimator=FLAT, level=0.9)
    return columns, own, line, squares / 28, squares / 28 * inverse


def test_the_coefficients_and_the_shape_have_their_conjugate_posteriors(normal_model):
    _, own, line, variance, spread = normal_model
    lines, se = own.result.coefficients, np.sqrt(np.diag(spread))
    for end, side in zip(ENDS, SIDES, strict=True):
        assert (column(lines[:2], end) - line) / se == pytest.approx(side * stats.t.ppf(0.95, 28), abs=0.07)
    assert np.array(own.result.covariance)[:2, :2] == pytest.approx(spread * 28 / 26, abs=0.05 * spread[0, 0])
    assert lines[2].se == pytest.approx(np.sqrt(special.polygamma(1, 14)) / 2, rel=0.03)
    assert np.isnan(column(lines, "p_value")).all()
    square, sigma = stats.invgamma(14, scale=14 * variance), own.result.shapes["sigma"]
    assert [sigma.lower, sigma.upper] == pytest.approx(np.sqrt(square.ppf(TAILS)), rel=0.01)
    assert sigma.se == pytest.approx(np.sqrt(square.mean() - square.expect(np.sqrt) ** 2), rel=0.05)


def test_a_prediction_has_the_credible_interval_of_the_fits_level(normal_model):
    _, own, line, variance, spread = normal_model
    row, new = np.array([1, 0.5]), {"x": np.array([0.5])}
    asked = [{"kind": "median"}, {"kind": "interval"}, {"kind": "interval", "level": 0.5}]
    se = np.sqrt(row @ spread @ row + np.array([0, variance, variance]))
    found = (np.log(predicted(own.model, new, *asked).values[..., 0]) - row @ line) / se[:, None]
    assert found[0] == pytest.approx(SIDES * stats.t.ppf(0.95, 28), abs=0.12)
    assert found[1:] == pytest.approx(np.outer(stats.t.ppf([0.95, 0.75], 28), SIDES), abs=0.02)


def test_a_contrast_has_the_posterior_of_its_slope(normal_model):
    columns, own, line, _, spread = normal_model
    _, (contrast,), _ = effects(own.model, columns, contrasts=[{"column": "x", "from": 0, "to": 1}])
    draws = np.exp(stats.multivariate_t(line, spread, df=28).rvs(100_000, random_state=0))
    for found, drawn in ((contrast.ratio, draws[:, 1]), (contrast.difference, draws[:, 0] * (draws[:, 1] - 1))):
        assert [found.lower, found.upper] == pytest.approx(np.quantile(drawn, TAILS), abs=0.15 * drawn.std())
        assert found.se == pytest.approx(drawn.std(), rel=0.05)
    assert contrast.ratio.estimate == pytest.approx(np.exp(estimates(own)[1]))


def test_an_exponentials_survival_and_its_next_row_past_a_value(columns):
    y = columns["y"][:12]
    model = fit_of({"y": y}, formula="y ~ 1", family="exponential", estimator=FLAT, level=0.9).model
    asked = [{"kind": "survival", "at": 2}, {"kind": "interval", "given": 9}]
    survival, beyond, left = predicted(model, {"y": y[:1]}, *asked, asked[1] | {"remaining": True}).values[:, 1:, 0]
    assert survival == pytest.approx(np.exp(-2 * stats.gamma.isf(TAILS, 12, scale=1 / y.sum())), abs=0.01)
    # Having passed 9 is evidence too, and adds to the total time on test.
    assert left == pytest.approx(stats.lomax.ppf(TAILS, 12, scale=y.sum() + 9), rel=0.025)
    assert beyond == pytest.approx(left + 9)


def test_the_sampler_reports_its_diagnostics_and_follows_the_seed(columns):
    one, same, other = (fit_of(columns, formula="y ~ g", estimator=FLAT, seed=seed).result for seed in (1, 1, 2))
    sampler = one.sampler
    assert (sampler.method, sampler.r_hat) == ("importance", None)
    assert 5000 <= sampler.effective_sample_size < sampler.draws < 10_000
    assert sampler.pareto_k < 0.7
    assert one.covariance == same.covariance != other.covariance
    assert np.isnan(one.term_tests[0].p_value)


def log_evidence(columns, slope_sd):
    """Of an exponential on x, by quadrature. The prior's level is centred on the mean of log y."""
    y, x = columns["y"], stats.zscore(columns["x"])
    level, slope = np.meshgrid(np.linspace(0, 2.5, 61), np.linspace(-1, 1.5, 61))
    eta = level[..., None] + slope[..., None] * x
    prior = stats.norm.logpdf(level, np.log(y).mean(), 10) + stats.norm.logpdf(slope, 0, slope_sd)
    return special.logsumexp((-eta - y * np.exp(-eta)).sum(axis=-1) + prior) + 2 * np.log(2.5 / 60)


def test_the_weak_prior_is_wide_normals_on_the_level_and_the_standardised_slope(columns):
    result = fit_of(columns, family="exponential", estimator={"method": "bayes"}).result
    assert result.log_marginal_likelihood == pytest.approx(log_evidence(columns, 5), abs=0.01)
    assert result.prior is None


def test_the_empirical_prior_maximises_the_marginal_likelihood(columns):
    result = fit_of(columns, family="exponential", estimator={"method": "bayes", "prior": "empirical"}).result
    best = optimize.minimize_scalar(lambda sd: -log_evidence(columns, sd), bounds=(0.05, 2))
    assert (result.prior.slope_sd, result.log_marginal_likelihood) == pytest.approx((best.x, -best.fun), abs=0.01)
    assert result.notes == []


def test_an_empirical_prior_says_when_it_holds_the_slopes_at_zero(columns):
    mirrored = {"y": np.repeat(columns["y"][:20], 2), "x": np.tile([-1.0, 1], 20)}
    result = fit_of(mirrored, family="exponential", estimator={"method": "bayes", "prior": "empirical"}).result
    assert "slopes_vanish" in codes(result.notes)
    assert result.coefficients[1].se == pytest.approx(result.prior.slope_sd, rel=0.03)


def test_a_given_prior_is_on_the_users_own_coefficient(columns):
    prior = [{"term": "u", "mean": 0.25, "sd": 1e-4}]
    line = fit_of(columns, formula="y ~ u", estimator={"method": "bayes", "prior": prior}).result.coefficients[1]
    assert fields(line, "estimate", "se") == pytest.approx([0.25, 1e-4], abs=3e-5)


@pytest.mark.parametrize(
    ("estimator", "options", "code"),
    [
        ({"prior": [{"term": "z", "sd": 1}]}, {}, "unknown_term"),
        ({"linex_a": 1}, {}, "invalid_request"),
        ({"loss": "linex", "linex_a": 0}, {}, "invalid_request"),
        ({}, {"covariance": {"type": "sandwich"}}, "not_applicable"),
        ({}, {"weights": {"column": "count", "kind": "sampling"}}, "not_applicable"),
        ({"prior": "flat"}, {"truncation": {"lower": "entry"}}, "improper_posterior"),
    ],
)
def test_what_has_no_posterior_is_refused(columns, estimator, options, code):
    with pytest.raises(Refusal) as caught:
        fit_of(columns, estimator={"method": "bayes", **estimator}, **options)
    assert caught.value.code == code
