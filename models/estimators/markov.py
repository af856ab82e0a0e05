"""Hamiltonian Monte Carlo on many chains at once, for posteriors that importance sampling cannot reach."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import log_expit, logsumexp

from models.core.arrays import Array
from models.core.progress import Progress
from models.estimators.importance import LogDensity, Mixture

CHAINS = 64
_WARM_UP, _RUN, _MOST_RUNS, _MOST_LEAPS = 30, 50, 24, 24

Slopes = Callable[[Array], tuple[Array, Array]]
"""The log density and its gradient."""


@dataclass(frozen=True)
class Chains:
    draws: Array
    """By iteration, chain and coefficient."""

    @property
    def points(self) -> Array:
        return self.draws.reshape(-1, self.draws.shape[2])

    @property
    def effective_size(self) -> float:
        """The least over the coefficients, from the spread of the independent chains' means."""
        worth = CHAINS * self.points.var(axis=0) / self.draws.mean(axis=0).var(axis=0, ddof=1)
        return float(min(worth.min(), len(self.points)))

    @property
    def r_hat(self) -> float:
        """Gelman and Rubin's, on half chains."""
        halves = np.concatenate(np.split(self.draws, 2), axis=1)
        return float(np.sqrt(self.points.var(axis=0) / halves.var(axis=0, ddof=1).mean(axis=0)).max())


class _Sampler:
    def __init__(self, slopes: Slopes, starts: Array, jumps: Mixture, rng: np.random.Generator) -> None:
        self.slopes, self.jumps, self.rng = slopes, jumps, rng
        self.point, (self.height, self.slope) = starts, slopes(starts)
        self.root, self.step = jumps.roots[jumps.shares.argmax()], 0.8 * starts.shape[1] ** -0.25

    def _move(self, point: Array, height: Array, slope: Array, correction: Array) -> float:
        chance = np.nan_to_num(np.exp(np.minimum(height - self.height + correction, 0))) * np.isfinite(
            slope.sum(axis=1)
        )
        taken = self.rng.random(CHAINS) < chance
        self.point, self.slope = (
            np.where(taken[:, None], new, old) for new, old in ((point, self.point), (slope, self.slope))
        )
        self.height = np.where(taken, height, self.height)
        return float(chance.mean())

    def _glide(self) -> float:
        first = self.rng.standard_normal(self.point.shape)
        step = self.step * np.exp(self.rng.uniform(-0.8, 0.3, (CHAINS, 1)))  # Short steps get out of narrow places.
        point, slope, momentum = self.point, self.slope, first
        for _ in range(int(np.clip(2.2 / self.step, 2, _MOST_LEAPS))):
            momentum = momentum + step / 2 * (slope @ self.root)
            point = np.nan_to_num(point + step * (momentum @ self.root.T))
            height, slope = self.slopes(point)
            momentum = momentum + step / 2 * (slope @ self.root)
        return self._move(point, height, slope, (np.vecdot(first, first) - np.vecdot(momentum, momentum)) / 2)

    def _jump(self) -> None:
        """An independence step, which carries chains between modes."""
        point = self.jumps.draw(self.rng, CHAINS)
        self._move(point, *self.slopes(point), self.jumps.log_density(self.point) - self.jumps.log_density(point))

    def run(self, iterations: int, *, tune: bool = False) -> Array:
        draws = []
        for _ in range(iterations):
            self.step *= np.exp(tune * (self._glide() - 0.8))
            self._jump()
            draws.append(self.point)
        return np.array(draws)


def sample_chains(
    slopes: Slopes, starts: Array, proposal: Mixture, wanted: float, rng: np.random.Generator, progress: Progress
) -> tuple[Chains, Mixture]:
    """Runs until the effective size is `wanted` or patience ends. The mixture is fitted to the warm-up."""
    sampler = _Sampler(slopes, starts, proposal, rng)
    for _ in range(3):
        points = Chains(sampler.run(_WARM_UP, tune=True)[_WARM_UP // 3 :]).points
        even = np.full(len(points), 1 / len(points))
        sampler.jumps = sampler.jumps.adapted(points, even)
        sampler.root = Mixture(np.ones(1), points[:1], sampler.root[None], proposal.df).adapted(points, even).roots[0]
    sampler.run(_WARM_UP // 2, tune=True)
    chains = Chains(sampler.run(_RUN))
    for _ in range(_MOST_RUNS):
        if chains.effective_size >= wanted and chains.r_hat < 1.01:
            break
        progress(0.3 + 0.7 * min(chains.effective_size / wanted, 1))
        chains = Chains(np.concatenate([chains.draws, sampler.run(_RUN)]))
    return chains, sampler.jumps


def bridged_evidence(target: LogDensity, points: Array, proposal: Mixture, rng: np.random.Generator) -> float:
    """The log of the target's integral, by Meng and Wong's bridge between its draws and the proposal's."""
    own, others = (
        np.nan_to_num(target(each) - proposal.log_density(each), nan=-1e300)
        for each in (points, proposal.draw(rng, len(points)))
    )
    evidence = float(np.median(own))
    for _ in range(100):
        evidence += float(logsumexp(log_expit(others - evidence)) - logsumexp(log_expit(evidence - own)))
    return evidence
