"""Hamiltonian Monte Carlo on many chains at once, for posteriors that importance sampling cannot reach.

See Duane, Kennedy, Pendleton and Roweth (1987), and Neal (2011) for the tuning.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import log_expit, logsumexp

from models.core.arrays import Array
from models.core.progress import Progress
from models.estimators.importance import LogDensity, Mixture

CHAINS = 64
"""They move as one batch, so many cost little more than one, and their means give the effective size."""
MOST_R_HAT = 1.01
"""The limit advised by Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021)."""
_WARM_UPS, _WARM_UP, _BURN_IN = 3, 30, 10
"""How often the metric is learned, from how many iterations, less how many first ones. All chains pool theirs."""
_LAST_TUNING = 15
"""Iterations that fit the step to the last metric."""
_RUN, _MOST_RUNS = 50, 24
"""The iterations between checks of convergence, which are even for split R-hat, and the runs before giving up."""
_FIRST_STEP = 0.8
"""Times the dimension to the power -1/4, which is how the best step scales. The warm-up corrects it."""
_TARGET_ACCEPTANCE = 0.8
"""Stan's default. A higher one takes shorter steps, and so more of them."""
_LOG_STEP_JITTER = (-0.8, 0.3)
"""Each chain's step varies, mostly downwards: short steps get out of narrow places."""
_PATH_LENGTH = 2.2
"""In posterior deviations. After the jitter, it is about the quarter turn at which a normal forgets its start."""
_FEWEST_LEAPS, _MOST_LEAPS = 2, 24
"""Leapfrog steps in a path. The most bounds the cost where the step has become tiny."""
_BRIDGE_STEPS = 100
"""They evaluate no density, so plenty are taken in place of a test of convergence."""

Slopes = Callable[[Array], tuple[Array, Array]]
"""The log density and its gradient."""


@dataclass(frozen=True)
class Chains:
    draws: Array
    """[iteration, chain, coefficient]."""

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
        """Gelman and Rubin's (1992), on half chains."""
        halves = np.concatenate(np.split(self.draws, 2), axis=1)
        return float(np.sqrt(self.points.var(axis=0) / halves.var(axis=0, ddof=1).mean(axis=0)).max())


class _Sampler:
    def __init__(self, slopes: Slopes, starts: Array, jumps: Mixture, rng: np.random.Generator) -> None:
        self.slopes, self.jumps, self.rng = slopes, jumps, rng
        self.point = starts
        self.log_density, self.gradient = slopes(starts)
        self.covariance_factor = jumps.factors[jumps.shares.argmax()]
        self.step = _FIRST_STEP * starts.shape[1] ** -0.25

    def _move(self, point: Array, log_density: Array, gradient: Array, correction: Array) -> float:
        """Accept or reject each chain's proposal, by Metropolis and Hastings. Returns the mean chance."""
        chance = np.nan_to_num(np.exp(np.minimum(log_density - self.log_density + correction, 0)))
        chance[~np.isfinite(gradient.sum(axis=1))] = 0
        taken = self.rng.random(CHAINS) < chance
        self.point = np.where(taken[:, None], point, self.point)
        self.gradient = np.where(taken[:, None], gradient, self.gradient)
        self.log_density = np.where(taken, log_density, self.log_density)
        return float(chance.mean())

    def _hamiltonian_step(self) -> float:
        first = self.rng.standard_normal(self.point.shape)
        step = self.step * np.exp(self.rng.uniform(*_LOG_STEP_JITTER, (CHAINS, 1)))
        point, gradient, momentum = self.point, self.gradient, first
        for _ in range(int(np.clip(_PATH_LENGTH / self.step, _FEWEST_LEAPS, _MOST_LEAPS))):
            momentum = momentum + step / 2 * (gradient @ self.covariance_factor)
            point = np.nan_to_num(point + step * (momentum @ self.covariance_factor.T))
            log_density, gradient = self.slopes(point)
            momentum = momentum + step / 2 * (gradient @ self.covariance_factor)
        return self._move(point, log_density, gradient, (np.vecdot(first, first) - np.vecdot(momentum, momentum)) / 2)

    def _independence_step(self) -> None:
        """A fresh draw from the mixture, which carries chains between modes."""
        point = self.jumps.draw(self.rng, CHAINS)
        self._move(point, *self.slopes(point), self.jumps.log_density(self.point) - self.jumps.log_density(point))

    def run(self, iterations: int, *, tune: bool = False) -> Array:
        draws = []
        for _ in range(iterations):
            acceptance = self._hamiltonian_step()
            if tune:
                self.step *= np.exp(acceptance - _TARGET_ACCEPTANCE)
            self._independence_step()
            draws.append(self.point)
        return np.array(draws)


def sample_chains(
    slopes: Slopes, starts: Array, proposal: Mixture, wanted: float, rng: np.random.Generator, progress: Progress
) -> tuple[Chains, Mixture]:
    """Runs until the effective size is `wanted` or patience ends. The mixture is fitted to the warm-up."""
    sampler = _Sampler(slopes, starts, proposal, rng)
    for _ in range(_WARM_UPS):
        points = Chains(sampler.run(_WARM_UP, tune=True)[_BURN_IN:]).points
        even = np.full(len(points), 1 / len(points))
        sampler.jumps = sampler.jumps.adapted(points, even)
        single = Mixture(np.ones(1), points[:1], sampler.covariance_factor[None], proposal.df)
        sampler.covariance_factor = single.adapted(points, even).factors[0]
    sampler.run(_LAST_TUNING, tune=True)
    chains = Chains(sampler.run(_RUN))
    for _ in range(_MOST_RUNS):
        if chains.effective_size >= wanted and chains.r_hat < MOST_R_HAT:
            break
        progress(0.3 + 0.7 * min(chains.effective_size / wanted, 1))
        chains = Chains(np.concatenate([chains.draws, sampler.run(_RUN)]))
    return chains, sampler.jumps


def bridged_evidence(target: LogDensity, points: Array, proposal: Mixture, rng: np.random.Generator) -> float:
    """The log of the target's integral, by Meng and Wong's (1996) bridge between its draws and the proposal's."""
    own, others = (
        np.nan_to_num(target(each) - proposal.log_density(each), nan=-1e300)
        for each in (points, proposal.draw(rng, len(points)))
    )
    evidence = float(np.median(own))
    for _ in range(_BRIDGE_STEPS):
        evidence += float(logsumexp(log_expit(others - evidence)) - logsumexp(log_expit(evidence - own)))
    return evidence
