import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

from benchmarks.estimators import rank_trial, robust_trial
from benchmarks.local import RIGHT, fit_columns, regression_data
from models.core.records import Refusal
from models.core.table import Table
from models.prediction.predict import predict
from models.prediction.quantities import NewObservation, Summary

Y = np.array([3.1, 7.4, 2.2, 9.8, 5.5, 12.6, 4.3, 15.9, 8.7, 21.4])
RATE = np.log(2) * np.sum(1 / Y)


def bayes(columns, formula, family, censoring=None, **estimator):
    return fit_columns(
        columns, formula=formula, family=family, censoring=censoring, estimator={"method": "bayes", **estimator}
    )


@pytest.mark.parametrize(
    ("loss", "a", "expected"),
    [
        ("squared", None, special.digamma(10)),
        ("absolute", None, np.log(stats.gamma.median(10))),
        ("zero_one", None, np.log(10)),
        ("linex", 2, (special.gammaln(10) - special.gammaln(8)) / 2),
        ("linex", 6, (special.gammaln(10) - special.gammaln(4)) / 6),
    ],
)
def test_a_flat_inverse_exponential_posterior_is_a_gamma(loss, a, expected):
    result = bayes({"y": Y}, "y ~ 1", "inverse_exponential", prior="flat", loss=loss, linex_a=a).result
    line = result.coefficients[0]
    assert line.estimate == pytest.approx(expected - np.log(RATE), abs=0.02)
    assert [line.lower, line.upper] == pytest.approx(np.log(stats.gamma.interval(0.95, 10, scale=1 / RATE)), abs=0.04)
    assert (result.criteria, result.log_marginal_likelihood) == (None, None)
    assert result.sampler.effective_sample_size >= 5000


def test_its_predictive_interval_is_an_inverse_lomax():
    model = bayes({"y": Y}, "y ~ 1", "inverse_exponential", prior="flat").model
    ends = predict(model, Table.of({"y": Y[:1]}), [NewObservation(kind="interval")]).values[0, 1:, 0]
    assert ends == pytest.approx(np.log(2) / RATE / (np.array([0.025, 0.975]) ** -0.1 - 1), rel=0.04)


@pytest.mark.parametrize("method", ["importance", "mcmc"])
@pytest.mark.parametrize(("family", "law"), [("weibull", stats.weibull_min), ("lomax", stats.lomax)])
def test_a_censored_posterior_and_its_evidence_agree_with_quadrature(family, law, method, monkeypatch):
    if method == "mcmc":
        monkeypatch.setattr("models.estimators.posterior._MOST_DRAWS", 0)
    event, prior = (
        Y < 15,
        [{"term": "Intercept", "mean": 2, "sd": 1.5}, {"parameter": "shape", "term": "Intercept", "sd": 1}],
    )
    result = bayes({"y": Y, "event": event * 1.0}, "y ~ 1", family, RIGHT, prior=prior).result
    scale, shape = np.meshgrid(np.linspace(-3, 9, 241), np.linspace(-5, 6, 221))
    rows = law(np.exp(shape)[..., None], scale=np.exp(scale)[..., None])
    mass = (
        np.exp(np.where(event, rows.logpdf(Y), rows.logsf(Y)).sum(axis=-1))
        * stats.norm.pdf(scale, 2, 1.5)
        * stats.norm.pdf(shape)
    )
    assert result.sampler.method == method
    assert result.sampler.r_hat == (pytest.approx(1, abs=0.01) if method == "mcmc" else None)
    assert result.log_marginal_likelihood == pytest.approx(np.log(mass.sum() * 0.05**2), abs=0.03)
    for line, grid in zip(result.coefficients, (scale, shape), strict=True):
        mean = np.average(grid, weights=mass)
        sd = np.sqrt(np.average((grid - mean) ** 2, weights=mass))
        assert (line.estimate, line.se) == pytest.approx((mean, sd), abs=0.05 * sd)


def test_ranks_of_the_truth_are_uniform():
    ranks = np.array([rank_trial(seed)["rank"] for seed in range(60)])
    assert min(stats.kstest(own, "uniform").pvalue for own in ranks.T) > 0.01


def test_the_weak_prior_ignores_units_and_the_empirical_one_shrinks_noise(columns):
    plain = bayes(columns, "y ~ x", "weibull").result.coefficients[1]
    other = bayes(
        columns | {"y": columns["y"] * 1e9, "x": columns["x"] * 1e3 + 1e6}, "y ~ x", "weibull"
    ).result.coefficients[1]
    assert other.estimate * 1e3 == pytest.approx(plain.estimate, rel=1e-4)
    noise = {f"z{k}": line for k, line in enumerate(np.random.default_rng(0).normal(size=(8, 120)))} | {
        "y": columns["y"]
    }
    sizes = [
        np.linalg.norm(bayes(noise, "y ~ .", "weibull", prior=prior).model.coefficients[1:9])
        for prior in ("weak", "empirical")
    ]
    assert sizes[1] < sizes[0] / 2


@pytest.mark.parametrize(("family", "events"), [("lomax", 10), ("weibull", 1)])
def test_an_improper_posterior_is_refused(family, events):
    with pytest.raises(Refusal, match="improper"):
        bayes({"y": Y, "event": (np.arange(10) < events) * 1.0}, "y ~ 1", family, RIGHT, prior="flat")


@pytest.mark.parametrize("censored", [False, True])
def test_the_robust_estimate_solves_its_equations_by_quadrature(columns, censored):
    y, event = columns["y"][:40], columns["event"][:40] if censored else np.ones(40)
    own = fit_columns(
        {"y": y, "event": event}, formula="y ~ 1", family="weibull", censoring=RIGHT, estimator={"method": "robust"}
    )
    scale, shape = np.exp(own.model.coefficients)

    def weighted_score(hazard):
        weight = max(1 - (stats.norm.isf(np.exp(-hazard)) / 4.685) ** 2, 0) ** 2
        return weight * np.array([hazard - 1, 1 + np.log(hazard) * (1 - hazard)])

    def beyond(start):
        return integrate.quad_vec(
            lambda hazard: weighted_score(hazard) * np.exp(start - hazard), start, 15, epsabs=1e-7
        )[0]

    terms = [weighted_score(h) if exact else beyond(h) for h, exact in zip((y / scale) ** shape, event, strict=True)]
    assert np.mean(terms, axis=0) == pytest.approx(beyond(1e-12), abs=1e-4)


@pytest.mark.parametrize("errors", ["gross, high", "gross, low", "all at 5.2"])
@pytest.mark.parametrize("family", ["weibull", "gamma_maxwell"])
def test_gross_errors_do_not_bias_it(family, errors):
    trials = [robust_trial(family, errors, 0, seed) for seed in range(1, 16)]
    robust, plain = (np.abs(np.mean([trial[method] for trial in trials], axis=0)).max() for method in ("robust", "mle"))
    assert robust < 0.07 < 0.3 < plain


def test_a_wild_covariate_is_set_aside():
    columns = regression_data("weibull", 300, 2)
    options = {"formula": "y ~ x0 + x1", "family": "weibull", "estimator": {"method": "robust"}}
    clean = fit_columns(columns, **options).model.coefficients
    columns["x0"][0] = 9999
    own = fit_columns(columns, **options)
    assert (own.model.coefficients, own.row_weights["weight"][0]) == (pytest.approx(clean, abs=0.02), 0)


@pytest.mark.parametrize("term", ["poly(x0, 2)", "x0 + I(x0^2)", "ns(x0, df=3)"])
def test_a_basis_does_not_hide_a_wild_covariate(term):
    columns = regression_data("weibull", 300, 2)
    options = {"formula": f"y ~ {term} + x1", "family": "weibull", "estimator": {"method": "robust"}}
    grid = Table.of({"x0": np.array([-1.5, 0, 1.5]), "x1": np.zeros(3)})

    def medians():
        return predict(fit_columns(columns, **options).model, grid, [Summary(kind="median")]).values[0, 0]

    clean = medians()
    columns["x0"][:3] = 30, 33, 36
    assert medians() == pytest.approx(clean, rel=0.03)
    columns["x0"][:3] = 9999, 11000, 12000
    with pytest.raises(Refusal, match=r"far out in 3 rows \(1, 2, 3\)"):
        medians()


def two_stage(columns, family="inverse_exponential", **estimator):
    return fit_columns(columns, formula="y ~ x", family=family, estimator={"method": "two_stage", **estimator}).result


@pytest.mark.parametrize("weights", ["none", "huber", "hampel"])
def test_two_stage_is_the_published_procedure(columns, weights):
    y, x, alpha = columns["y"], np.column_stack([np.ones(120), columns["x"]]), 2.61
    result = two_stage(columns, prior={"shape": alpha, "rate": "empirical"}, loss="linex", weight_function=weights)
    rate = optimize.brentq(
        lambda rate: 120 * alpha / rate - (alpha + 1) * np.sum(1 / (rate + np.log(2) / y)), 1e-3, 1e3
    )
    targets, found = (
        special.gammaln(alpha + 1) / alpha - np.log(rate + np.log(2) / y),
        [c.estimate for c in result.coefficients],
    )
    size = np.abs(y - np.exp(x @ found))
    size /= 1.4826 * np.median(size)
    w = {"none": 1, "huber": np.minimum(1, 1.345 / size), "hampel": np.interp(size, [0, 2, 4, 8], [0, 2, 2, 0]) / size}[
        weights
    ]
    assert result.prior.rate == pytest.approx(rate)
    assert x.T @ (w * (targets - x @ found)) == pytest.approx(0, abs=1e-6)
    assert abs(found[1]) < abs(result.maximum_likelihood[1].estimate)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"prior": {"shape": 2.61, "rate": 50}}, "no row's estimate can pass"),
        ({"prior": {"shape": 2.61, "rate": 1}, "family": "weibull"}, "use `bayes`"),
        ({"prior": {"shape": 2.61, "rate": 1}, "loss": "linex", "linex_a": 4}, "below the prior's shape"),
    ],
)
def test_two_stage_refusals(columns, options, words):
    with pytest.raises(Refusal, match=words):
        two_stage(columns, **options)


def test_an_empirical_shape_at_infinity_fails_by_name():
    with pytest.raises(Refusal, match="rises for ever"):
        two_stage({"y": 10 + Y / 10, "x": np.arange(10.0)}, prior={"shape": "empirical", "rate": "empirical"})


@pytest.mark.parametrize("seed", range(4))
def test_small_levels_and_a_wild_value_in_a_sparse_column(seed):
    rng, codes = np.random.default_rng(seed), np.arange(500) % 50
    sparse = (rng.random(500) < 0.1) * 1.0
    columns = {"y": rng.weibull(2, 500) * np.exp(rng.normal(size=50)[codes] + sparse), "g": codes * 1.0}
    columns["x"] = np.r_[9999, sparse[1:]]
    result = fit_columns(columns, formula="y ~ x + C(g)", family="weibull", estimator={"method": "robust"}).result
    assert result.coefficients[1].estimate == pytest.approx(1, abs=0.35)
