"""A posterior: its modes, and draws from it that have passed their diagnostics."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from scipy.special import softmax

from models.core.arrays import Array, Integers, blocks, spaced_rows
from models.core.progress import Progress, unreported
from models.core.records import Refusal
from models.estimators.importance import Mixture, Weighted
from models.estimators.markov import CHAINS, bridged_evidence, sample_chains
from models.inference.results import Sampler
from models.likelihood.likelihood import Likelihood
from models.numerics.newton import Evaluation, Optima, Penalised, maximise
from models.optimise.anchoring import Anchored, anchor
from models.optimise.climbs import Climbs, shape_grid
from models.optimise.starts import least_squares_and_units, matched_start

WANTED = 5_000
"""The effective sample size."""
_PILOT, _MOST_DRAWS, _MOST_NUMBERS = 2_000, 120_000, 30_000_000


@dataclass(frozen=True)
class Draws:
    points: Array
    """Whitened coefficients."""
    weights: Array
    log_evidence: float
    """The log integral of the likelihood of log y times the prior's kernel."""
    sampler: Sampler


@dataclass(frozen=True)
class Posterior:
    """The prior is a normal kernel, which is flat if its precision is zero.

    A family with several peaks is sampled in anchored coefficients, where its ridges are straight.
    """

    likelihood: Likelihood
    intercepts: Array
    centre: Array
    precision: Array
    tilt: Array | None = None
    """A linear term in the log density."""

    @property
    def size(self) -> float:
        return self.likelihood.size

    def __call__(self, coefficients: Array, members: Integers) -> Evaluation:
        value, gradient, information = Penalised(self.likelihood, self.centre, self.precision)(coefficients, members)
        if self.tilt is None:
            return Evaluation(value, gradient, information)
        return Evaluation(value + coefficients @ self.tilt, gradient + self.tilt, information)

    @cached_property
    def _climbs(self) -> Climbs:
        regression, units = least_squares_and_units(self._pilot, self.likelihood)
        return Climbs(self.intercepts, units, anchor(self.likelihood.observations), regression)

    @cached_property
    def _pilot(self) -> Likelihood:
        return self.likelihood.take(spaced_rows(len(self.likelihood), max(1000, 25 * self.likelihood.width)))

    def _anchored(self, members: int) -> Anchored:
        return self._climbs.anchored(self.likelihood, members, self)

    @cached_property
    def modes(self) -> Optima:
        """The distinct ones, highest first, in the sampler's coefficients."""
        climbs, family = self._climbs, self.likelihood.family
        if family.one_peak:
            optima = maximise(
                self,
                matched_start(self.likelihood, self.intercepts, climbs.regression),
                climbs.units,
                max_iterations=200,
            )
        else:
            starts = climbs.starts(self._pilot, shape_grid(family, 10**6))
            if self._pilot is not self.likelihood:
                pilot = climbs.anchored(self._pilot, len(starts), Penalised(self._pilot, self.centre, self.precision))
                early = maximise(pilot, starts, climbs.units, max_iterations=40)
                starts = early.coefficients[np.unique(np.round(-early.value, 2), return_index=True)[1][:4]]
            optima = maximise(self._anchored(len(starts)), starts, climbs.units, max_iterations=100)
        heights = np.where(optima.converged, optima.value, -np.inf)
        kept = [
            k for k in np.unique(np.round(-heights, 3), return_index=True)[1][:4] if heights[k] > heights.max() - 12
        ]
        if not kept:
            raise Refusal(
                "no_convergence",
                "The posterior has no mode that could be found. Use tighter priors, or a simpler family.",
            )
        return Optima(*(getattr(optima, part.name)[kept] for part in fields(optima)))

    def plain(self, points: Array) -> tuple[Array, Array | None]:
        """Whitened coefficients, and their Jacobians if they are not the sampler's own."""
        if self.likelihood.family.one_peak:
            return points, None
        return self._anchored(len(points)).plain(points, np.arange(len(points)))[:2]

    def _log_prior(self, plain: Array, jacobian: Array | None) -> tuple[Array, Array]:
        pull = (self.centre - plain) @ self.precision
        height = np.vecdot(pull, plain - self.centre) / 2 + (0 if self.tilt is None else plain @ self.tilt)
        height += 0 if jacobian is None else np.linalg.slogdet(np.nan_to_num(jacobian)).logabsdet
        return height, pull if self.tilt is None else pull + self.tilt

    def _runs(self, points: Array) -> list[Array]:
        return [points[run] for run in blocks(len(points), 2_000_000 // points.shape[1] ** 2)]

    def log_density(self, points: Array) -> Array:
        runs = map(self.plain, self._runs(points))
        return np.concatenate(
            [self.likelihood.values(plain) + self._log_prior(plain, jacobian)[0] for plain, jacobian in runs]
        )

    def slopes(self, points: Array) -> tuple[Array, Array]:
        plain, jacobian = self.plain(points)
        (value, gradient), (height, pull) = (self.likelihood.slopes(plain), self._log_prior(plain, jacobian))
        return value + height, gradient + pull if jacobian is None else np.vecmat(gradient + pull, jacobian)

    def draws(self, rng: np.random.Generator, progress: Progress = unreported) -> Draws:
        proposal, sample = self._importance_sample(rng, progress)
        if sample.effective_size >= WANTED and sample.pareto_k < 0.7:
            points, weights, evidence = (
                sample.points[sample.weights > 0],
                sample.weights[sample.weights > 0],
                sample.log_evidence,
            )
            sampler = Sampler(
                method="importance",
                draws=len(sample.points),
                effective_sample_size=sample.effective_size,
                pareto_k=sample.pareto_k,
            )
        else:
            starts = sample.points[rng.choice(len(sample.points), CHAINS, p=_tempered(sample))]
            chains, fitted = sample_chains(self.slopes, starts, proposal, WANTED, rng, progress)
            if not (chains.effective_size >= WANTED and chains.r_hat < 1.01):
                raise Refusal(
                    "sampler_failed",
                    "The posterior could not be sampled reliably: the effective sample size is "
                    f"{chains.effective_size:.0f} of "
                    f"{WANTED} and R-hat is {chains.r_hat:.3f}. Use tighter priors on the shapes, or a simpler family.",
                )
            points, weights = chains.points, np.full(len(chains.points), 1 / len(chains.points))
            evidence = bridged_evidence(self.log_density, points[spaced_rows(len(points), 2 * WANTED)], fitted, rng)
            sampler = Sampler(
                method="mcmc", draws=len(points), effective_sample_size=chains.effective_size, r_hat=chains.r_hat
            )
        return Draws(np.concatenate([self.plain(run)[0] for run in self._runs(points)]), weights, evidence, sampler)

    def _importance_sample(self, rng: np.random.Generator, progress: Progress) -> tuple[Mixture, Weighted]:
        modes, width = self.modes, self.likelihood.width
        roots = np.linalg.inv(np.linalg.cholesky(modes.information, upper=True))
        shares = softmax(modes.value + np.linalg.slogdet(roots).logabsdet) + 0.05
        df = float(np.clip(self.likelihood.size / 6, 4, 20 + 5 * width))
        proposal = Mixture(shares / shares.sum(), modes.coefficients, roots, df)
        sample = Weighted.drawn(self.log_density, proposal, rng, _PILOT)
        for attempt in range(7 if width <= 30 else 0):
            if sample.effective_size > (0.5 if attempt < 2 else 0.25) * len(sample.points) and sample.pareto_k < 0.6:
                break
            weights = _tempered(sample)
            proposal = proposal.split(sample.points, weights, rng, 3) if attempt in (1, 3) else proposal
            proposal = proposal.adapted(sample.points, weights)
            sample = Weighted.drawn(self.log_density, proposal, rng, 2 * _PILOT)
            progress(0.04 * attempt)
        while sample.effective_size < WANTED:
            needed = len(sample.points) * WANTED / sample.effective_size
            if not needed <= min(_MOST_DRAWS, _MOST_NUMBERS / width):
                break
            sample += Weighted.drawn(self.log_density, proposal, rng, int(1.02 * needed) - len(sample.points) + 50)
        return proposal, sample


def _tempered(sample: Weighted) -> Array:
    """The weights, flattened until enough draws count to learn from."""
    power, enough = 1.0, min(20 * sample.points.shape[1], len(sample.points) / 10)
    while 1 / ((weights := softmax(power * sample.log_ratios)) @ weights) < enough and power > 1e-6:
        power *= 0.7
    return np.asarray(weights)
