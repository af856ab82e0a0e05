"""Pareto-smoothed importance sampling, from a mixture of Student laws that adapts to the target.

The smoothing is that of Vehtari, Simpson, Gelman, Yao and Gabry (2024). Points are [draw, coefficient].
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

from models.core.arrays import Array

LogDensity = Callable[[Array], Array]

_EM_STEPS = 8
"""A proposal need only be close: the importance weights correct the rest."""
_LEAST_SHARE = 0.01
"""Added to each component's share, so that none dies out."""
_SPLIT_DF = 8
"""The most once a mixture is split: a target that needed that is far from normal, so the tails are kept heavy."""
_PRIOR_K, _PRIOR_DRAWS = 0.5, 10
"""The published weak prior on Pareto's k, which steadies it in a short tail."""


@dataclass(frozen=True)
class Mixture:
    """Multivariate Student laws with the same degrees of freedom."""

    shares: Array
    centres: Array
    """[component, coefficient]."""
    factors: Array
    """[component, coefficient, direction]. Each, times its transpose, is a component's scale matrix."""
    df: float

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        stretch = np.sqrt(self.df / rng.chisquare(self.df, (count, 1)))
        points = rng.standard_normal((count, self.centres.shape[1])) * stretch
        which = rng.choice(len(self.shares), count, p=self.shares)
        for k, (centre, factor) in enumerate(zip(self.centres, self.factors, strict=True)):
            points[which == k] = centre + points[which == k] @ factor.T
        return points

    @cached_property
    def _inverses(self) -> Array:
        return np.linalg.inv(self.factors)

    def _log_components(self, points: Array) -> Array:
        """The log of each component's share times its density, as [component, draw]."""
        size, df = points.shape[1], self.df
        constant = gammaln((df + size) / 2) - gammaln(df / 2) - size / 2 * np.log(df * np.pi)
        standard = (points - self.centres[:, None]) @ self._inverses.mT
        heights = constant + np.log(self.shares) - np.linalg.slogdet(self.factors).logabsdet
        parts: Array = heights[:, None] - (df + size) / 2 * np.log1p(np.vecdot(standard, standard) / df)
        return parts

    def log_density(self, points: Array) -> Array:
        parts = self._log_components(points)
        return np.asarray(parts[0] if len(parts) == 1 else logsumexp(parts, axis=0))

    def adapted(self, points: Array, weights: Array, steps: int = _EM_STEPS) -> "Mixture":
        """Expectation-maximisation on weighted draws. Each component leans on its old shape, as if on a few draws."""
        mixture = self
        size = points.shape[1]
        count = 1 / (weights @ weights)  # The effective number of draws.
        for _ in range(steps if len(self.shares) > 1 else 1):
            memberships = softmax(mixture._log_components(points), axis=0) * weights + 1e-300
            shares = memberships.sum(axis=1)
            centres = memberships @ points / shares[:, None]
            gaps = points - centres[:, None]
            scatter = count * (gaps * memberships[..., None]).mT @ gaps + size * self.factors @ self.factors.mT
            factors = np.linalg.cholesky(scatter / (count * shares + size)[:, None, None])
            mixture = Mixture((shares + _LEAST_SHARE) / (shares + _LEAST_SHARE).sum(), centres, factors, self.df)
        return mixture

    def split(self, points: Array, weights: Array, rng: np.random.Generator, count: int) -> "Mixture":
        """With more components, centred on draws, for a target that is curved or skewed."""
        centres = np.concatenate([self.centres, points[rng.choice(len(points), count, p=weights)]])
        factors = np.concatenate([self.factors, np.repeat(self.factors[[self.shares.argmax()]], count, axis=0)])
        return Mixture(np.full(len(centres), 1 / len(centres)), centres, factors, min(self.df, _SPLIT_DF))


@dataclass(frozen=True)
class Weighted:
    """Draws from a proposal, each with the log of the target's density over the proposal's."""

    points: Array
    log_ratios: Array

    @classmethod
    def drawn(cls, target: LogDensity, proposal: Mixture, rng: np.random.Generator, count: int) -> "Weighted":
        points = proposal.draw(rng, count)
        return cls(points, np.nan_to_num(target(points) - proposal.log_density(points), nan=-np.inf, neginf=-np.inf))

    def __add__(self, more: "Weighted") -> "Weighted":
        return Weighted(np.concatenate([self.points, more.points]), np.concatenate([self.log_ratios, more.log_ratios]))

    @cached_property
    def _smoothed(self) -> tuple[Array, float]:
        """The largest ratios replaced by the quantiles of a generalised Pareto law, and that law's k."""
        ratios = np.exp(self.log_ratios - self.log_ratios.max())
        count = int(min(len(ratios) / 5, 3 * np.sqrt(len(ratios))))  # The published length of the tail.
        edge, *tail = np.argsort(ratios)[-count - 1 :]
        k, scale = _pareto(ratios[tail] - ratios[edge])
        if not np.isfinite(k + scale):
            return ratios, np.inf
        p = (np.arange(count) + 0.5) / count
        ratios[tail] = np.minimum(ratios[edge] + scale * np.expm1(-k * np.log1p(-p)) / k, 1)
        return ratios, k

    @cached_property
    def weights(self) -> Array:
        return np.asarray(self._smoothed[0] / self._smoothed[0].sum())

    @property
    def pareto_k(self) -> float:
        return self._smoothed[1]

    @property
    def effective_size(self) -> float:
        return float(1 / (self.weights @ self.weights))

    @property
    def log_evidence(self) -> float:
        return float(self.log_ratios.max() + np.log(self._smoothed[0].mean()))


def _pareto(excesses: Array) -> tuple[float, float]:
    """The shape k and the scale from sorted excesses, by Zhang and Stephens (2009), with a weak prior on k."""
    count, grid = len(excesses), 30 + int(np.sqrt(len(excesses)))
    rates = 1 / excesses[-1] + (1 - np.sqrt(grid / (np.arange(grid) + 0.5))) / (3 * excesses[count // 4])
    shapes = np.log1p(-rates[:, None] * excesses).mean(axis=1)
    rate = softmax(count * (np.log(-rates / shapes) - shapes - 1)) @ rates
    k = np.log1p(-rate * excesses).mean()
    return float((count * k + _PRIOR_DRAWS * _PRIOR_K) / (count + _PRIOR_DRAWS)), float(-k / rate)
