"""The mixture of Student laws and Pareto smoothing, against SciPy and the published steps."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

from models.estimators.importance import Mixture, Weighted
from models.estimators.posterior import _tempered

FACTORS = np.array([[[1.5, 0, 0], [0.6, 0.7, 0], [-0.2, 0.4, 2]], [[0.5, 0, 0], [-0.9, 1.2, 0], [0.3, 0.1, 0.8]]])
PAIR = Mixture(np.array([0.3, 0.7]), np.array([[-2.0, 1, 0.5], [3, 0, -1]]), FACTORS, 11.0)
SINGLE = Mixture(np.ones(1), PAIR.centres[:1], FACTORS[:1], 5.0)


def components(mixture, points):
    parts = zip(mixture.shares, mixture.centres, mixture.factors, strict=True)
    return np.array([share * stats.multivariate_t(at, f @ f.T, df=mixture.df).pdf(points) for share, at, f in parts])


@pytest.mark.parametrize("mixture", [SINGLE, PAIR])
def test_a_mixture_has_scipys_density_and_its_draws_follow_it(mixture):
    points, line = mixture.draw(np.random.default_rng(0), 20_000), np.array([1, -2, 0.5])
    assert mixture.log_density(points[:50]) == pytest.approx(np.log(components(mixture, points[:50]).sum(axis=0)))
    along = stats.t(mixture.df, mixture.centres @ line, np.linalg.norm(line @ mixture.factors, axis=1))
    assert stats.kstest(along.cdf((points @ line)[:, None]) @ mixture.shares, "uniform").pvalue > 0.01


@pytest.mark.parametrize(("mixture", "steps"), [(SINGLE, 1), (PAIR, 1), (PAIR, 3)])
def test_adapting_is_weighted_expectation_maximisation_that_leans_on_the_old_shapes(mixture, steps):
    rng = np.random.default_rng(1)
    points, weights = rng.normal(0, 2, (40, 3)), rng.dirichlet(np.ones(40))
    expected, worth = mixture, 1 / np.sum(weights**2)
    for _ in range(steps):
        densities = components(expected, points)
        owned = weights * densities / densities.sum(axis=0)
        scales = [
            np.average([np.cov(points.T, aweights=own, ddof=0), old @ old.T], axis=0, weights=[worth * own.sum(), 3])
            for own, old in zip(owned, mixture.factors, strict=True)
        ]
        centres = np.array([np.average(points, axis=0, weights=own) for own in owned])
        shares = (owned.sum(axis=1) + 0.01) / (1 + 0.01 * len(owned))
        expected = Mixture(shares, centres, np.linalg.cholesky(scales), mixture.df)
    found = mixture.adapted(points, weights, steps)
    for name in ("shares", "centres", "factors", "df"):
        assert getattr(found, name) == pytest.approx(getattr(expected, name))


def test_a_component_that_no_draw_is_near_survives_with_its_shape():
    mixture = replace(PAIR, centres=np.array([[1e40, 0, 0], [3, 0, -1]]))
    found = mixture.adapted(np.random.default_rng(0).normal(size=(30, 3)), np.full(30, 1 / 30), 1)
    assert 0.005 < found.shares[0] < 0.02
    assert found.factors[0] == pytest.approx(FACTORS[0])


def test_a_split_adds_copies_of_the_largest_component_at_draws_that_have_weight():
    points = np.arange(30.0).reshape(10, 3)
    found = PAIR.split(points, np.eye(10)[4], np.random.default_rng(0), 3)
    assert found.shares == pytest.approx([0.2] * 5)
    assert found.centres == pytest.approx(np.vstack([PAIR.centres, points[[4, 4, 4]]]))
    assert found.factors == pytest.approx(FACTORS[[0, 1, 1, 1, 1]])
    assert found.df < PAIR.df
    assert SINGLE.split(points, np.eye(10)[4], np.random.default_rng(0), 1).df == SINGLE.df


def zhang_stephens(x):
    """The shape and scale of a generalised Pareto law, from a sorted sample."""
    n = len(x)
    m, quartile = 30 + int(n**0.5), x[int(n / 4 + 0.5) - 1]
    thetas = [1 / x[-1] + (1 - (m / (j - 0.5)) ** 0.5) / (3 * quartile) for j in range(1, m + 1)]
    ks = [-np.mean(np.log(1 - theta * x)) for theta in thetas]
    profile = np.array([n * (np.log(theta / k) + k - 1) for theta, k in zip(thetas, ks, strict=True)])
    theta = sum(theta / np.exp(profile - own).sum() for theta, own in zip(thetas, profile, strict=True))
    k = np.mean(np.log(1 - theta * x))
    return k, -k / theta


@pytest.mark.parametrize(("draws", "tail"), [(150, 30), (900, 90)])
@pytest.mark.parametrize("shape", [-0.3, 0.2, 0.9])
def test_the_largest_ratios_become_the_quantiles_of_their_pareto_law(draws, tail, shape):
    ratios = stats.genpareto.rvs(shape, size=draws, random_state=3)
    order = np.argsort(ratios)
    edge = ratios[order[-tail - 1]]
    k, scale = zhang_stephens(ratios[order[-tail:]] - edge)
    k = (tail * k + 5) / (tail + 10)
    expected = ratios.copy()
    expected[order[-tail:]] = stats.genpareto.ppf(np.linspace(0.5, tail - 0.5, tail) / tail, k, edge, scale)
    expected = np.minimum(expected, ratios.max())
    found = Weighted(np.zeros((draws, 1)), np.log(ratios) + 2000)
    assert found.pareto_k == pytest.approx(k, rel=1e-9)
    assert found.weights == pytest.approx(expected / expected.sum(), rel=1e-9)
    assert found.effective_size == pytest.approx(expected.sum() ** 2 / np.sum(expected**2))
    assert found.log_evidence - 2000 == pytest.approx(np.log(expected.mean()))


def test_a_tail_that_cannot_be_fitted_is_left_as_it_is_and_is_not_trusted():
    found = Weighted(np.zeros((100, 1)), np.r_[np.full(98, -np.inf), 0, np.log(3)])
    assert found.pareto_k == np.inf
    assert found.weights == pytest.approx(np.r_[np.zeros(98), 0.25, 0.75])


def test_two_samples_together_give_the_integral_of_a_target_that_is_undefined_on_half_the_space():
    def target(points):
        return np.where(points[:, 0] > -2, SINGLE.log_density(points) + 3, np.nan)

    rng, proposal = np.random.default_rng(0), replace(SINGLE, factors=1.2 * SINGLE.factors)
    found = Weighted.drawn(target, proposal, rng, 3000) + Weighted.drawn(target, proposal, rng, 2000)
    assert ((found.weights > 0) == (found.points[:, 0] > -2)).all()
    assert (len(found.weights), found.log_evidence) == (5000, pytest.approx(3 - np.log(2), abs=0.04))


@pytest.mark.parametrize(("draws", "width", "enough"), [(4000, 3, 60), (1000, 30, 100)])
def test_weights_are_tempered_until_enough_draws_count_and_little_further(draws, width, enough):
    logs = np.random.default_rng(0).normal(size=draws)
    assert _tempered(Weighted(np.zeros((draws, width)), logs)) == pytest.approx(special.softmax(logs))
    weights = _tempered(Weighted(np.zeros((draws, width)), 30 * logs))
    power = np.polyfit(logs, np.log(weights), 1)[0]
    assert weights == pytest.approx(special.softmax(power * logs))
    assert 1 / np.sum(special.softmax(1.5 * power * logs) ** 2) < enough <= 1 / np.sum(weights**2)
