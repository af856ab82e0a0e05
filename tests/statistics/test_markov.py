"""Markov chains on targets whose moments and integrals are known."""

import numpy as np
import pytest
from scipy import signal, special, stats

from models.estimators.importance import Mixture
from models.estimators.markov import CHAINS, Chains, _Sampler, bridged_evidence, sample_chains

MIXING = np.array([[2.0, 0, 0], [3, 0.5, 0], [-1, 0.4, 0.2]])
PRECISION = np.linalg.inv(MIXING @ MIXING.T)


def proposal(factor):
    return Mixture(np.ones(1), np.zeros((1, len(factor))), factor[None], 6.0)


def normal(points):
    return -np.vecdot(points @ PRECISION, points) / 2, -points @ PRECISION


def skewed(points):
    """`MIXING` times the logs of three independent gamma(2.5) variables."""
    logs = points @ np.linalg.inv(MIXING).T
    return np.sum(2.5 * logs - np.exp(logs), axis=1), (2.5 - np.exp(logs)) @ np.linalg.inv(MIXING)


def sampler_of(slopes, factor=MIXING):
    rng = np.random.default_rng(0)
    return _Sampler(slopes, rng.normal(size=(CHAINS, 3)) @ MIXING.T, proposal(factor), rng)


def test_the_effective_size_is_that_of_the_slowest_autoregression():
    noise = np.random.default_rng(0).normal(size=(2, 1000, CHAINS))
    draws = np.stack(
        [signal.lfilter([1], [1, -rho], own, axis=0) for rho, own in zip((0.2, 0.8), noise, strict=True)], 2
    )
    found, slow = Chains(3 * draws + 5).effective_size, draws[..., 1]
    assert found == pytest.approx(slow.size * (1 - 0.8) / (1 + 0.8), rel=0.35)
    assert found == pytest.approx(slow.var() / stats.sem(slow.mean(axis=0)) ** 2)
    assert Chains(np.diff(draws, axis=0)).effective_size == 999 * CHAINS


@pytest.mark.parametrize("apart", [np.repeat([[-1], [1]], 200, axis=0), np.tile([-1, 1], CHAINS // 2)])
def test_r_hat_sees_chains_that_drift_and_chains_that_disagree(apart):
    draws = np.random.default_rng(0).normal(0, 2, (400, CHAINS, 3))
    assert Chains(draws).r_hat == pytest.approx(1, abs=0.001)
    draws[..., 1] += 1.5 * apart
    assert Chains(draws).r_hat == pytest.approx(np.hypot(2, 1.5) / 2, abs=0.01)


def test_a_path_is_verlets_and_makes_about_a_quarter_turn():
    path = []
    sampler = sampler_of(lambda points: path.append(points) or normal(points))
    sampler.step = 0.2
    assert sampler._hamiltonian_step() > 0.98
    # Under the target's own metric, each second difference is minus the squared step times the point.
    squares = -np.diff(path, 2, axis=0) / np.array(path[1:-1])
    assert squares == pytest.approx(np.broadcast_to(squares[0, :, :1], squares.shape), rel=1e-6)
    turns = np.sqrt(squares[0, :, 0]) * (len(path) - 1)
    assert turns.mean() == pytest.approx(np.pi / 2, rel=0.25)
    assert 2 < turns.max() / turns.min() < 4


@pytest.mark.parametrize("move", [_Sampler._hamiltonian_step, _Sampler._independence_step])
def test_each_move_alone_leaves_the_target_as_it_is_though_many_are_rejected(move):
    sampler, draws = sampler_of(normal, 1.4 * MIXING), []
    sampler.step = 1.0
    for _ in range(300):
        move(sampler)
        draws.append(sampler.point @ np.linalg.inv(MIXING).T)
    assert 0.1 < np.mean(np.diff(draws, axis=0) == 0) < 0.7
    assert np.cov(np.concatenate(draws).T) == pytest.approx(np.eye(3), abs=0.05)
    assert sampler.log_density == pytest.approx(normal(sampler.point)[0])
    assert sampler.gradient == pytest.approx(normal(sampler.point)[1])


def test_a_proposal_is_accepted_with_the_chance_of_metropolis_and_hastings_unless_it_is_not_finite():
    sampler = sampler_of(normal)
    before, gradient = sampler.point, np.zeros((CHAINS, 3))
    gains = np.repeat([5, np.log(0.5), np.nan, 5], CHAINS // 4)
    gradient[-CHAINS // 4 :, 1] = np.inf
    chance = sampler._move(before + 1, sampler.log_density + gains + 2, gradient, np.full(CHAINS, -2.0))
    moved = (sampler.point != before)[:, 0].reshape(4, -1).mean(axis=1)
    assert (chance, moved[0], moved[2], moved[3]) == (pytest.approx(1.5 / 4), 1, 0, 0)


@pytest.mark.parametrize("first", [0.05, 5.0])
def test_tuning_finds_the_step_that_is_accepted_four_times_in_five_and_a_plain_run_keeps_it(first):
    sampler = sampler_of(normal)
    sampler.step = first
    sampler.run(40, tune=True)
    tuned = sampler.step
    assert (sampler.run(3).shape, sampler.step) == ((3, CHAINS, 3), tuned)
    assert np.mean([sampler._hamiltonian_step() for _ in range(30)]) == pytest.approx(0.8, abs=0.06)


def test_chains_learn_a_skewed_target_from_a_poor_proposal_and_stop_once_they_have_enough():
    rng, reported = np.random.default_rng(0), []
    starts = rng.normal(size=(CHAINS, 3)) @ MIXING.T
    chains, fitted = sample_chains(skewed, starts, proposal(np.eye(3)), 12_000, rng, reported.append)
    logs = chains.points @ np.linalg.inv(MIXING).T
    assert logs.mean(axis=0) == pytest.approx(special.digamma(2.5), abs=0.02)
    assert np.cov(logs.T) == pytest.approx(special.polygamma(1, 2.5) * np.eye(3), abs=0.025)
    assert 12_000 <= chains.effective_size <= len(logs) < 30_000
    assert 0.3 < reported[0] < reported[-1] <= 1
    assert np.linalg.solve(MIXING, fitted.centres[0]) == pytest.approx(special.digamma(2.5), abs=0.1)


def test_the_bridge_gives_the_integral_of_the_target_from_a_rough_proposal():
    rng = np.random.default_rng(0)
    points = np.log(rng.gamma(2.5, size=(8000, 3))) @ MIXING.T

    def target(points):
        heights = skewed(points)[0]
        return np.where(heights < -30, np.nan, heights + 1000)

    exact = 1000 + 3 * special.gammaln(2.5) + np.log(np.linalg.det(MIXING))
    assert bridged_evidence(target, points, proposal(MIXING), rng) == pytest.approx(exact, abs=0.05)
