"""The contract of the families that hold zeros, against SciPy and closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, gammaln

from models.distributions.catalogue import FAMILIES
from models.distributions.counts import Counts
from models.distributions.evaluation import EvaluationSpec, evaluate
from models.distributions.quantiles import drawn_logs, log_odds_at, log_quantiles
from models.distributions.zeros import log_mass, with_zero
from models.likelihood.observations import Observations
from models.likelihood.rows import row_logliks
from models.numerics.jets import variables

WITH_ZEROS = [family for family in FAMILIES.values() if family.holds_zeros]
EVERY = WITH_ZEROS + [with_zero(family) for family in (*WITH_ZEROS, FAMILIES["gamma"], FAMILIES["burr"])]
every_family = pytest.mark.parametrize("family", EVERY, ids=lambda own: own.name + " with zero" * bool(own.positive))


def evaluated(name, parameters, **spec):
    return evaluate(FAMILIES[name], EvaluationSpec(parameters=parameters, **spec))


def generic(family):
    return [np.array([value]) for value in (1.2, -0.4, 0.5, -0.7)[: len(family.parameters)]]


@pytest.mark.parametrize("mean", [1e-6, 0.3, 7, 2500, 2e5])
@pytest.mark.parametrize("shape", [None, 0.05, 3, 4000])
def test_counts_have_scipys_probabilities_quantiles_and_moments(mean, shape):
    law = stats.poisson(mean) if shape is None else stats.nbinom(shape, shape / (shape + mean))
    p = [1e-6, 0.01, 0.3, 0.5, 0.9, 0.999999]
    at = np.unique(np.r_[0, 1, law.ppf(p)])
    at = at[law.cdf(at) > 1e-250]
    name, parameters = ("poisson", {}) if shape is None else ("negative_binomial", {"shape": shape})
    found = evaluated(name, parameters | {"scale": mean}, at=at.tolist(), p=p, moments=[1, 2])
    assert_allclose(found.log_pdf, law.logpmf(at), rtol=2e-6, atol=1e-8)
    assert_allclose([found.cdf, found.survival], [law.cdf(at), law.sf(at)], rtol=3e-6)
    assert_allclose(found.hazard, law.pmf(at) / law.sf(at - 1), rtol=3e-6)
    assert_allclose(found.quantile, law.ppf(p), rtol=1e-8)
    assert_allclose(found.moments, [mean, law.var() + mean**2], rtol=3e-6)


def test_between_counts_there_is_no_probability():
    found = evaluated("poisson", {"scale": 2}, at=[-1, 1.5, 1], mgf=[0.3])
    assert (found.pdf[:2], found.cdf[0], found.cdf[1]) == ([0, 0], 0, found.cdf[2])
    assert found.mgf == pytest.approx([np.exp(2 * np.expm1(0.3))])


@pytest.mark.parametrize(
    ("mean", "dispersion", "power"), [(180, 260, 1.6), (3, 0.8, 1.1), (50, 0.05, 1.5), (2, 1.5, 1.95)]
)
def test_tweedie_is_a_poisson_sum_of_gammas(mean, dispersion, power):
    rate = mean ** (2 - power) / (dispersion * (2 - power))
    alpha, unit = (2 - power) / (power - 1), dispersion * (power - 1) * mean ** (power - 1)
    j, at = (
        np.arange(1, 1500)[:, None],
        (mean + np.array([-0.1, 0.5, 3, 9]) * np.sqrt(dispersion * mean**power)).clip(mean / 50),
    )
    chances, gammas = stats.poisson.pmf(j, rate), stats.gamma(j * alpha, scale=unit)
    parameters = {"scale": mean, "dispersion": dispersion, "power": power}
    found = evaluated("tweedie", parameters, at=[0, *at], moments=[1, 2], mgf=[0.1 / unit])
    assert_allclose(found.pdf, [np.exp(-rate), *(chances * gammas.pdf(at)).sum(axis=0)], rtol=1e-9)
    assert_allclose(found.survival, [-np.expm1(-rate), *(chances * gammas.sf(at)).sum(axis=0)], rtol=1e-9)
    assert_allclose(found.moments, [mean, mean**2 + dispersion * mean**power], rtol=1e-7)
    assert found.mgf == pytest.approx([np.exp(rate * (0.9**-alpha - 1))])
    assert_allclose(evaluated("tweedie", parameters, p=found.cdf[1:-1]).quantile, at[:-1], rtol=1e-7)


@every_family
def test_a_quantile_inverts_the_cdf_and_is_zero_below_the_mass_there(family):
    predictors, log_odds = generic(family), np.array([-8, 2.5, 5, 12, 30.0])
    with np.errstate(all="ignore"):
        logs = log_quantiles(family, log_odds, predictors)
        assert_allclose(log_odds_at(family, logs, predictors)[1:], log_odds[1:], rtol=1e-7)
    assert logs[0] <= family.log_zero


@every_family
def test_the_derivatives_of_exact_censored_and_truncated_rows_match_finite_differences(family):
    with np.errstate(all="ignore"):
        logs = np.log([[0, 1, 4, 30, 2, 2, 3.0]])
        rows = Observations(logs, None, np.full((1, 7), -np.inf), np.full((1, 7), np.inf)).recording(family, logs)
        rows.lower[0, 4], rows.upper[0, 5], rows.floor[0, 6] = -np.inf, np.inf, np.log(1.5)

        def at(moved, by):
            own = [value[None] + by * (k == moved) for k, value in enumerate(generic(family))]
            return row_logliks(family, rows, variables(own))

        here = at(0, 0)
        for i in range(len(family.parameters)):
            up, down = at(i, 1e-5), at(i, -1e-5)
            assert_allclose((up.value - down.value) / 2e-5, here.first[i], rtol=1e-6, atol=1e-7)
            for j in range(i, len(family.parameters)):
                assert_allclose((up.first[j] - down.first[j]) / 2e-5, here.second.get((i, j), 0), rtol=2e-5, atol=2e-5)


@every_family
def test_draws_follow_the_cdf(family):
    with np.errstate(all="ignore"):
        logs = drawn_logs(family, np.random.default_rng(0), generic(family), (40_000,))
        at = np.array([family.log_zero, *np.log([1.5, 3.5, 8.5])])
        expected = expit(log_odds_at(family, at, generic(family)))
    assert (logs[:, None] <= at).mean(axis=0) == pytest.approx(expected, abs=0.008)


@pytest.mark.parametrize("log_mean", [-300.0, -36.0, -25.0, -3.0])
def test_a_poisson_hurdle_keeps_its_digits_where_nearly_every_count_is_one(log_mean):
    counts, mean = np.array([1.0, 2, 5]), np.exp(log_mean)
    found = log_mass(with_zero(FAMILIES["poisson"]), Counts(counts), variables([np.array([log_mean]), np.zeros(1)]))
    exact = counts * log_mean - gammaln(counts + 1) - np.log(2 * np.expm1(mean))
    assert_allclose(found.value, exact, rtol=1e-13)
