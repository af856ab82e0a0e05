"""A posterior: its modes, and draws from it that have passed their diagnostics."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from models.core.arrays import Array, Integers, blocks, spaced_rows
from models.core.progress import Progress, unreported
from models.core.records import Refusal
from models.estimators.importance import Mixture, Weighted
from models.estimators.markov import CHAINS, MOST_R_HAT, bridged_evidence, sample_chains
from models.inference.results import Sampler
from models.likelihood.likelihood import Likelihood
from models.numerics.newton import Evaluation, Optima, Penalised, Penalty, maximise
from models.optimise.anchoring import Anchored, anchor
from models.optimise.climbs import Climbs, shape_grid
from models.optimise.starts import least_squares_and_units, matched_start, subsample_size

WANTED = 5_000
"""The effective sample size. It leaves a mean with a Monte Carlo error of 1.4% of the posterior's deviation."""
_MOST_DRAWS, _MOST_NUMBERS = 120_000, 30_000_000
"""Bounds on importance sampling's time and memory. If it would need more, the chains take over."""
_MOST_PARETO_K = 0.7
"""The published limit, above which smoothed importance weights are unreliable."""
_JACOBIAN_NUMBERS = 2_000_000
"""Each draw has a Jacobian, so draws are handled in runs that hold about 16 MB of them."""

# The modes.
_PILOT_ROWS = 1000
"""Climbs from the whole grid run on a subsample, and only the best few on all the rows."""
_GRID_ALONE = 10**6
"""A count of rows at which `shape_grid` scatters no extra starts."""
_ONE_PEAK_STEPS, _PILOT_STEPS, _MODE_STEPS = 200, 40, 100
"""The most Newton steps: generous for a lone climb, and fewer where many climb at once."""
_MOST_MODES, _MODE_MARGIN = 4, 12
"""Each mode adds a component to the proposal. One this far below the highest has 6e-6 of its density."""
_PILOT_DECIMALS, _MODE_DECIMALS = 2, 3
"""Climbs whose log densities agree to so many decimals are taken for one."""

# The proposal. These trade the time spent adapting it against the draws that a poor one wastes.
_LEAST_SHARE = 0.05
"""Added to each mode's share by Laplace's approximation, which may underrate it."""
_ROWS_PER_DF, _LEAST_DF = 6, 4
"""Fewer rows make a posterior less normal, so the proposal's tails are heavier."""
_MOST_DF, _MOST_DF_PER_COEFFICIENT = 20, 5
"""The cap rises with the dimension, in which heavy tails waste more draws."""
_FIRST_DRAWS, _ADAPTED_DRAWS = 2_000, 4_000
"""Enough to judge a proposal, and to learn the next from."""
_WIDEST_ADAPTED = 30
"""With more coefficients, so few draws cannot improve on the covariance at the mode."""
_GOOD_PARETO_K = 0.6
"""Adapting stops only with some room under the limit, since k is itself an estimate."""
_NEW_COMPONENTS = 3
"""Added by a split. More would fit a curved target better, and slow every density."""
_TOP_UP, _SPARE_DRAWS = 1.02, 50
"""A little more than seems needed is drawn, so that one top-up is usually enough."""
_LEARNING_DRAWS_PER_COEFFICIENT, _LEARNING_ONE_IN = 20, 10
"""The effective draws that tempered weights must leave to estimate a covariance, but at most one draw in ten."""
_COOLING, _LEAST_POWER = 0.7, 1e-6
"""The weights' power falls by this factor, in small enough steps to flatten them little more than needed."""


class _Adaptation(NamedTuple):
    good_enough: float
    """The share of effective draws at which this adaptation and the later ones are skipped."""
    split: bool = False


_ADAPTATIONS = (
    _Adaptation(0.5),
    _Adaptation(0.5, split=True),
    _Adaptation(0.25),
    _Adaptation(0.25, split=True),
    _Adaptation(0.25),
    _Adaptation(0.25),
    _Adaptation(0.25),
)


@dataclass(frozen=True)
class Draws:
    points: Array
    """Whitened, as [draw, coefficient]."""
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
        value, gradient, information = Penalised(self.likelihood, Penalty(self.centre, self.precision))(
            coefficients, members
        )
        if self.tilt is None:
            return Evaluation(value, gradient, information)
        return Evaluation(value + coefficients @ self.tilt, gradient + self.tilt, information)

    @cached_property
    def _climbs(self) -> Climbs:
        regression, units = least_squares_and_units(self._pilot, self.likelihood)
        return Climbs(self.intercepts, units, anchor(self.likelihood.observations), regression)

    @cached_property
    def _pilot(self) -> Likelihood:
        return self.likelihood.take(spaced_rows(len(self.likelihood), subsample_size(self.likelihood, _PILOT_ROWS)))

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
                max_iterations=_ONE_PEAK_STEPS,
            )
        else:
            starts = climbs.starts(self._pilot, shape_grid(family, _GRID_ALONE))
            if self._pilot is not self.likelihood:
                pilot = climbs.anchored(
                    self._pilot, len(starts), Penalised(self._pilot, Penalty(self.centre, self.precision))
                )
                early = maximise(pilot, starts, climbs.units, max_iterations=_PILOT_STEPS)
                starts = early.coefficients[_highest_distinct(early.value, _PILOT_DECIMALS)]
            optima = maximise(self._anchored(len(starts)), starts, climbs.units, max_iterations=_MODE_STEPS)
        heights = np.where(optima.converged, optima.value, -np.inf)
        kept = [k for k in _highest_distinct(heights, _MODE_DECIMALS) if heights[k] > heights.max() - _MODE_MARGIN]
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
        """Its kernel in the sampler's coefficients, and the gradient in the plain ones, without the Jacobian's."""
        pull = (self.centre - plain) @ self.precision
        height = np.vecdot(pull, plain - self.centre) / 2 + (0 if self.tilt is None else plain @ self.tilt)
        height += 0 if jacobian is None else np.linalg.slogdet(np.nan_to_num(jacobian)).logabsdet
        return height, pull if self.tilt is None else pull + self.tilt

    def _runs(self, points: Array) -> list[Array]:
        return [points[run] for run in blocks(len(points), _JACOBIAN_NUMBERS // points.shape[1] ** 2)]

    def log_density(self, points: Array) -> Array:
        runs = map(self.plain, self._runs(points))
        return np.concatenate(
            [self.likelihood.values(plain) + self._log_prior(plain, jacobian)[0] for plain, jacobian in runs]
        )

    def slopes(self, points: Array) -> tuple[Array, Array]:
        plain, jacobian = self.plain(points)
        value, gradient = self.likelihood.slopes(plain)
        log_prior, prior_gradient = self._log_prior(plain, jacobian)
        gradient = gradient + prior_gradient
        return value + log_prior, gradient if jacobian is None else np.vecmat(gradient, jacobian)

    def draws(self, rng: np.random.Generator, progress: Progress = unreported) -> Draws:
        """By importance sampling if its diagnostics pass, and else by Markov chains."""
        proposal, sample = self._importance_sample(rng, progress)
        if sample.effective_size >= WANTED and sample.pareto_k < _MOST_PARETO_K:
            kept = sample.weights > 0
            points, weights = sample.points[kept], sample.weights[kept]
            evidence = sample.log_evidence
            sampler = Sampler(
                method="importance",
                draws=len(sample.points),
                effective_sample_size=sample.effective_size,
                pareto_k=sample.pareto_k,
            )
        else:
            starts = sample.points[rng.choice(len(sample.points), CHAINS, p=_tempered(sample))]
            chains, fitted = sample_chains(self.slopes, starts, proposal, WANTED, rng, progress)
            if not (chains.effective_size >= WANTED and chains.r_hat < MOST_R_HAT):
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
        factors = np.linalg.inv(np.linalg.cholesky(modes.information, upper=True))
        shares = softmax(modes.value + np.linalg.slogdet(factors).logabsdet) + _LEAST_SHARE
        df = float(np.clip(self.likelihood.size / _ROWS_PER_DF, _LEAST_DF, _MOST_DF + _MOST_DF_PER_COEFFICIENT * width))
        proposal = Mixture(shares / shares.sum(), modes.coefficients, factors, df)
        sample = Weighted.drawn(self.log_density, proposal, rng, _FIRST_DRAWS)
        for attempt, adaptation in enumerate(_ADAPTATIONS if width <= _WIDEST_ADAPTED else ()):
            if sample.effective_size > adaptation.good_enough * len(sample.points) and sample.pareto_k < _GOOD_PARETO_K:
                break
            weights = _tempered(sample)
            if adaptation.split:
                proposal = proposal.split(sample.points, weights, rng, _NEW_COMPONENTS)
            proposal = proposal.adapted(sample.points, weights)
            sample = Weighted.drawn(self.log_density, proposal, rng, _ADAPTED_DRAWS)
            progress(0.04 * attempt)
        while sample.effective_size < WANTED:
            needed = len(sample.points) * WANTED / sample.effective_size
            if not needed <= min(_MOST_DRAWS, _MOST_NUMBERS / width):
                break
            more = int(_TOP_UP * needed) - len(sample.points) + _SPARE_DRAWS
            sample += Weighted.drawn(self.log_density, proposal, rng, more)
        return proposal, sample


def _highest_distinct(heights: Array, decimals: int) -> Integers:
    return np.unique(np.round(-heights, decimals), return_index=True)[1][:_MOST_MODES]


def _tempered(sample: Weighted) -> Array:
    """The weights, flattened until enough draws count to learn from."""
    draws, width = sample.points.shape
    enough = min(_LEARNING_DRAWS_PER_COEFFICIENT * width, draws / _LEARNING_ONE_IN)
    power = 1.0
    weights = softmax(sample.log_ratios)
    while 1 / (weights @ weights) < enough and power > _LEAST_POWER:
        power *= _COOLING
        weights = softmax(power * sample.log_ratios)
    return np.asarray(weights)
