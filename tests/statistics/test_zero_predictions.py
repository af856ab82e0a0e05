"""Predictions, scores and totals of counts, zeros and rounded values, against sums and integrals by SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from scipy.special import expit

from models.core.arrays import quietly
from models.core.records import Refusal
from models.core.table import Categorical, Table
from models.diagnostics.experience import experience, frequencies
from models.prediction.quantities import TailMean
from models.prediction.ratios import ratios
from models.prediction.relativities import relativities
from models.prediction.rows import RowQuantity, row_blocks
from models.prediction.totals import TotalSpec, total
from tests.statistics.entry_points import codes, effects, estimates, fit_of, fitted_of, predicted, scored
from tests.statistics.test_dependence import autoregression
from tests.statistics.test_zero_fits import BINOMIAL, DEFAULT, POISSON, PRECISION, TWEEDIE, D

ROW, K = {"x": np.array([0.5]), "exposure": np.array([1.0])}, np.arange(3000.0)


def by_sums(values, chances, step):
    """Quantities, and what they are where each of these values has its chance."""
    mean, cdf, at = chances @ values, np.cumsum(chances), 3 * step
    beyond = np.where(values > step, chances, 0) / chances[values > step].sum()
    found = [
        ({"kind": "mean"}, mean),
        ({"kind": "variance"}, chances @ (values - mean) ** 2),
        ({"kind": "mean", "given": step, "remaining": True}, beyond @ values - step),
        ({"kind": "variance", "given": step}, beyond @ values**2 - (beyond @ values) ** 2),
    ]
    return found, [
        ({"kind": "median"}, values[cdf.searchsorted(0.5)]),
        ({"kind": "quantile", "p": 0.9, "given": step}, values[np.cumsum(beyond).searchsorted(0.9)]),
        ({"kind": "cdf", "at": 0}, cdf[0]),
        ({"kind": "survival", "at": at + step / 3}, 1 - cdf[3]),
        ({"kind": "survival", "at": at, "given": 0}, (1 - cdf[3]) / (1 - cdf[0])),
        ({"kind": "pdf", "at": at}, chances[3]),
        ({"kind": "pdf", "at": at + step / 2}, 0),
        ({"kind": "hazard", "at": at}, chances[3] / (1 - cdf[2])),
        ({"kind": "restricted_mean", "at": 2.5 * step}, chances @ np.minimum(values, 2.5 * step)),
        ({"kind": "layer", "from": step, "to": 4.5 * step}, chances @ np.clip(values - step, 0, 3.5 * step)),
        ({"kind": "layer", "from": 0, "to": 4 * step, "given": step}, beyond @ np.minimum(values, 4 * step)),
        ({"kind": "tail_mean", "p": 0.9}, np.diff(np.maximum(cdf, 0.9), prepend=0.9) @ values / 0.1),
    ]


def assert_predicts(model, row, cases, tolerance):
    found = predicted(model, row, *(quantity for quantity, _ in cases)).values[:, :, 0]
    assert_allclose(found[:, 0], [value for _, value in cases], rtol=tolerance)
    assert ((found[:, 1] <= found[:, 0]) & (found[:, 0] <= found[:, 2])).all()


@pytest.mark.parametrize("exposure", [1.0, 40.0])
@pytest.mark.parametrize("zero", [None, "~ 1"])
def test_a_count_and_its_rate_have_the_quantities_of_their_probabilities(exposure, zero):
    own = fit_of(D, zero=zero, **BINOMIAL, **DEFAULT)
    first, slope, log_shape, *odds = estimates(own)
    mean, shape = exposure * np.exp(first + 0.5 * slope), np.exp(log_shape)
    chances = stats.nbinom.pmf(K, shape, shape / (shape + mean))
    if zero:
        chances = np.r_[expit(odds), expit(-odds[0]) * chances[1:] / chances[1:].sum()]
    moments, others = by_sums(K / exposure, chances, 1 / exposure)
    assert_predicts(own.model, ROW | {"exposure": np.array([exposure])}, moments + others, 2e-5)


def test_only_the_mean_of_a_rate_needs_no_exposure():
    model = fit_of(D, **POISSON).model
    assert predicted(model, {"x": ROW["x"]}, {"kind": "mean"}).values == pytest.approx(
        predicted(model, ROW, {"kind": "mean"}).values
    )
    with pytest.raises(Refusal, match="'exposure'"):
        predicted(model, {"x": ROW["x"]}, {"kind": "median"})


@pytest.mark.parametrize("unit", [5, 0.05])
def test_the_mean_and_the_new_row_of_a_rounded_fit_are_those_of_what_is_recorded(unit):
    own = fit_of(
        D | {"y": np.round(D["average"] / unit) * unit}, family="gamma", censoring={"type": "rounded", "unit": unit}
    )
    first, slope, log_shape = estimates(own)
    law = stats.gamma(np.exp(log_shape), scale=np.exp(first + 0.5 * slope - log_shape))
    assert_predicts(own.model, ROW, by_sums(K * unit, np.diff(law.cdf((K + 0.5) * unit), prepend=0), unit)[0], 2e-4)
    steps = predicted(own.model, ROW, {"kind": "interval"}).values / unit
    assert steps == pytest.approx(np.round(steps))


def test_a_gamma_with_zero_has_its_mixtures_quantities():
    own = fit_of(D, formula="cost ~ x", family="gamma", zero="~ 1", **DEFAULT)
    first, slope, log_shape, odds = estimates(own)
    law, share = stats.gamma(np.exp(log_shape), scale=np.exp(first + 0.5 * slope - log_shape)), expit(-odds)
    high = law.isf(0.05 / share)
    cases = [
        ({"kind": "mean"}, share * law.mean()),
        ({"kind": "mean", "given": 0}, law.mean()),
        ({"kind": "variance"}, share * law.moment(2) - (share * law.mean()) ** 2),
        ({"kind": "quantile", "p": 0.1}, 0),
        ({"kind": "quantile", "p": 0.95}, high),
        ({"kind": "cdf", "at": 0}, 1 - share),
        ({"kind": "pdf", "at": 4}, share * law.pdf(4)),
        ({"kind": "hazard", "at": 4}, law.pdf(4) / law.sf(4)),
        ({"kind": "layer", "from": 5, "to": 20}, share * integrate.quad(law.sf, 5, 20)[0]),
        ({"kind": "tail_mean", "p": 0.95}, law.expect(lb=high, conditional=True)),
        ({"kind": "tail_mean", "p": 0.1}, share * law.mean() / 0.9),
    ]
    assert_predicts(own.model, ROW, cases, 1e-7)


def test_a_quantile_near_the_mass_at_zero_has_the_interval_that_the_cdf_gives_it():
    model = fit_of(D, **TWEEDIE, **DEFAULT).model
    p = predicted(model, ROW, {"kind": "cdf", "at": 0}).values[0, 0, 0] + 0.01
    estimate, lower, upper = predicted(model, ROW, {"kind": "quantile", "p": p}).values[0, :, 0]
    assert 0 == lower < estimate < upper
    assert predicted(model, ROW, {"kind": "cdf", "at": upper}).values[0, 1, 0] == pytest.approx(p, abs=1e-5)


@pytest.mark.parametrize("options", [{"formula": "average ~ x", "family": "lognormal"}, TWEEDIE])
def test_a_tail_mean_has_its_own_slopes_and_curvature(options):
    model, step = fit_of(D, **options).model, np.full(4, 1e-3)
    own = RowQuantity.of(next(row_blocks(model, Table.of(ROW)))[1], TailMean(kind="tail_mean", p=0.95))
    step = step[: len(model.estimate)]
    with quietly():
        local, (down, here, up) = own.near(model.estimate), own.values(model.estimate + np.outer([-1, 0, 1], step))
    assert local.slopes(step[:, None])[0] == pytest.approx((up - down) / 2, rel=1e-5)
    assert local.curvatures(step[:, None]) == pytest.approx(up + down - 2 * here, rel=2e-3)


def test_a_precision_narrows_a_new_row_where_it_is_given():
    own = fit_of(D, formula="average ~ x", family="gamma", **PRECISION)
    single, four = (
        predicted(own.model, row, {"kind": "variance"}).values[0, 0, 0] for row in (ROW, ROW | {"w": np.array([4.0])})
    )
    first, slope, log_shape = estimates(own)
    assert (single, four) == pytest.approx(np.exp(2 * first + slope - log_shape) / np.array([1, 4]))


def test_counts_are_scored_by_their_probabilities():
    own = fit_of(D, **BINOMIAL)
    first, slope, log_shape = estimates(own)
    mean, shape = D["exposure"] * np.exp(first + slope * D["x"]), np.exp(log_shape)
    law, found = stats.nbinom(shape, shape / (shape + mean)), scored(own.model, D)
    assert found.log_score == pytest.approx(law.logpmf(D["k"]).mean())
    assert found.crps == pytest.approx(
        ((law.cdf(K[:, None]) - (K[:, None] >= D["k"])) ** 2).sum(axis=0).mean(), rel=1e-6
    )
    lower, upper = predicted(own.model, D, {"kind": "interval"}).values[0, 1:] * D["exposure"]
    assert found.coverage == pytest.approx(np.mean((lower - 0.01 < D["k"]) & (D["k"] < upper + 0.01)))


def test_the_crps_of_a_mass_at_zero_is_the_integral_of_its_squared_miss():
    own = fit_of(D, formula="cost ~ 1", family="gamma", zero="~ 1")
    first, log_shape, odds = estimates(own)
    law = stats.gamma(np.exp(log_shape), scale=np.exp(first - log_shape))
    for y in (0.0, 6.0):
        below = integrate.quad(lambda at: (1 - expit(-odds) * law.sf(at)) ** 2, 0, y)[0]
        above = integrate.quad(lambda at: (expit(-odds) * law.sf(at)) ** 2, y, np.inf)[0]
        assert scored(own.model, {"cost": np.array([y])}).crps == pytest.approx(below + above, rel=1e-6)


def totalled(model, columns, **spec):
    return total(model, Table.of(columns), TotalSpec(**spec))


@pytest.mark.parametrize("units", [3, 100_000])
def test_a_total_of_poisson_counts_has_the_negative_binomials_interval(units):
    counts = np.resize([1.0, 2, 2, 3], 20)
    model = fit_of({"k": counts}, formula="k ~ 1", family="poisson", **DEFAULT).model
    found = totalled(model, {"units": np.array([units - 1.0, 1])}, weights="units")
    exact = stats.nbinom(counts.sum() + 0.5, 20 / (20 + units)).ppf([0.025, 0.975])
    assert (found.n, found.estimate) == (units, pytest.approx(2 * units))
    assert [found.lower, found.upper] == pytest.approx(exact, rel=0.02)


@pytest.mark.parametrize("units", [5, 30_000])
def test_a_total_of_exponential_values_has_fishers_interval(units):
    model = fit_of(D, formula="average ~ 1", family="exponential", **DEFAULT).model
    found = totalled(model, {"x": np.zeros(units)})
    exact = units * D["average"].mean() * stats.f.ppf([0.025, 0.975], 2 * units, 300)
    assert [found.lower, found.upper] == pytest.approx(exact, rel=0.025)
    bound = totalled(model, {"x": np.zeros(units)}, side="upper", level=0.975)
    assert (bound.lower, bound.upper) == (None, found.upper)


def test_the_total_of_overdispersed_counts_has_their_variance():
    own, wide = (totalled(fit_of(D, **options, **DEFAULT).model, D) for options in (POISSON, BINOMIAL))
    assert own.estimate == pytest.approx(D["k"].sum())
    assert own.upper - own.lower == pytest.approx(wide.upper - wide.lower, rel=0.2)


def test_a_weeks_total_allows_for_the_correlation_of_its_days():
    y = 1000 * np.exp(0.05 * (logs := autoregression(3000, 0.7)))
    model = fit_of({"y": y}, formula="y ~ 1", family="lognormal", covariance={"type": "hac"}, **DEFAULT).model
    found, lags = totalled(model, {"x": np.zeros(7)}), np.abs(np.arange(7) - np.arange(7)[:, None])
    rho = np.corrcoef(logs[1:], logs[:-1])[0, 1]
    assert found.upper - found.lower == pytest.approx(2 * 1.96 * y.std() * np.sqrt((rho**lags).sum()), rel=0.04)


def test_a_total_refuses_a_missing_value_and_has_an_interval_where_it_has_no_mean():
    with pytest.raises(Refusal, match="missing in row 2"):
        totalled(fit_of(D, **TWEEDIE).model, {"x": np.array([1, np.nan])})
    own = fit_of(D, formula="average ~ 1", family="inverse_exponential")
    found = totalled(own.model, {"x": np.zeros(1)})
    assert (np.isfinite(found.estimate), codes(found.notes)) == (False, ["moment_does_not_exist"])
    assert found.upper == pytest.approx(np.exp(estimates(own)[0]) * np.log(2) / -np.log(0.975), rel=0.1)


def test_effects_are_read_as_means_and_as_odds():
    own = fit_of(D, formula="cost ~ x", family="gamma", zero="~ x")
    scale, zero = ratios(own.model, own.result.coefficients, Table.of(D))
    assert (zero.parameter, zero.ratio) == ("zero", pytest.approx(np.exp(estimates(own)[-1])))
    assert ("cost, where it is not 0, is" in scale.reading, "the odds that cost is 0 are" in zero.reading) == (
        True,
        True,
    )
    rate = fit_of(D, **POISSON)
    assert "the mean of k/exposure is" in ratios(rate.model, rate.result.coefficients, None)[0].reading.replace(
        " / ", "/"
    )
    contrast = effects(rate.model, D, contrasts=[{"column": "x", "from": 0, "to": 1}])[1][0]
    assert contrast.ratio.estimate == pytest.approx(np.exp(estimates(rate)[1]))


def test_relativities_multiply_to_each_levels_rate():
    group = np.arange(150) % 3
    own = fit_of(D | {"g": Categorical(group, ("a", "b", "c"))}, formula="k / exposure ~ g", family="poisson")
    base, *levels = relativities(own.model, own.result.coefficients)
    assert [(line.term, line.level) for line in levels] == [("g", "a"), ("g", "b"), ("g", "c")]
    assert [base.relativity * line.relativity for line in levels] == pytest.approx(
        np.bincount(group, D["k"]) / np.bincount(group, D["exposure"])
    )


def test_a_rootogram_and_a_lift_chart_have_the_rows_own_counts_and_the_fits_expectations():
    own = fitted_of(D, **POISSON)
    means, found = D["exposure"] * np.exp(np.polyval(own.model.estimate[::-1], D["x"])), frequencies(own)
    assert found.observed[:6] == pytest.approx(np.bincount(D["k"].astype(int))[:6])
    assert found.expected[:6] == pytest.approx(stats.poisson.pmf(K[:6, None], means).sum(axis=1))
    assert (found.observed.sum(), found.expected.sum()) == pytest.approx((150, 150))
    lift, by_w = experience(own, None), experience(own, D["w"])
    assert lift.exposure == pytest.approx(np.full(10, D["exposure"].sum() / 10), rel=0.15)
    assert (np.diff(lift.expected) > 0).all()
    first = D["w"] == 1
    assert (by_w.observed[0], by_w.expected[0]) == pytest.approx(
        np.array([D["k"][first].sum(), means[first].sum()]) / D["exposure"][first].sum()
    )


@pytest.mark.parametrize("weights", [None, "exposure"])
def test_the_total_of_a_pure_premium_is_of_the_costs(weights):
    precision = {"column": "exposure", "kind": "precision"}
    model = fit_of(D, formula="cost / exposure ~ 1", family="tweedie", weights=precision, fixed={"power": 1.5}).model
    found = totalled(model, D, weights=weights)
    assert found.estimate == pytest.approx(D["cost"].sum(), rel=1e-6)  # By the intercept's score equation.
    rate, dispersion = np.exp(model.coefficients)
    deviation = np.sqrt(2 * dispersion * rate**1.5 * D["exposure"].sum())  # Once for chance, and once for the fit.
    assert found.upper - found.lower == pytest.approx(2 * 1.96 * deviation, rel=0.05)


def no_claims_at_c(spread):
    rng, codes = np.random.default_rng(1), np.repeat([0, 1, 2], 100)
    means = np.array([1, 2, 0])[codes] * rng.gamma(1 / spread, spread, 300)
    return fitted_of(
        {"y": 1.0 * rng.poisson(means), "g": Categorical(codes, tuple("abc"))},
        formula="y ~ g",
        family="poisson",
        **DEFAULT,
    )


def test_a_level_with_no_claims_has_a_small_total_and_keeps_its_bound_when_the_rest_are_overdispersed():
    plain, wide = (
        total(own.model, own.problem.table.take(np.arange(200, 300)), TotalSpec(), lambda own=own: own.neighbourhood)
        for own in map(no_claims_at_c, (1e-6, 1))
    )
    assert plain.mean_upper == pytest.approx(-np.log(0.025), rel=0.06)
    assert 2 <= plain.upper <= stats.poisson.ppf(0.975, plain.mean_upper)
    assert 1.5 * plain.mean_upper < wide.mean_upper < 3 * plain.mean_upper
