"""Designs of counts, of amounts with zeros and of averages, for the coverage sweep."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit, logit

from models.distributions.catalogue import FAMILIES
from models.distributions.quantiles import log_odds_at, log_quantiles, normal_log_odds
from models.distributions.zeros import with_zero
from models.numerics.jets import constants
from models.prediction.distribution import Distribution
from models.prediction.quantities import Summary

ZERO_KINDS = {
    "counts": ("poisson", "negative_binomial", "overdispersed", "hurdle"),
    "zeros": ("gamma", "tweedie", "lognormal", "weibull"),
    "averages": ("gamma", "inverse_gaussian", "lognormal"),
}
"""A kind's designs take these in turn. `overdispersed` is a Poisson fit to negative binomial counts."""
MOST_ROWS, NEW_ROWS = 2000, 12


@dataclass(frozen=True)
class ZeroDesign:
    kind: str
    seed: int
    number: int

    def __reduce__(self):
        return ZeroDesign, (self.kind, self.seed, self.number)

    @cached_property
    def _drawn(self):
        rng = np.random.default_rng([self.seed, 100 + list(ZERO_KINDS).index(self.kind), self.number])

        def between(low, high):
            return float(np.exp(rng.uniform(np.log(low), np.log(high))))

        name = ZERO_KINDS[self.kind][self.number % len(ZERO_KINDS[self.kind])]
        has_zero = name == "hurdle" or (self.kind == "zeros" and name != "tweedie")
        plain = FAMILIES[{"overdispersed": "negative_binomial", "hurdle": "negative_binomial"}.get(name, name)]
        family, zeros = with_zero(plain) if has_zero else plain, rng.uniform(0.15, 0.9)
        level = np.log(between(1.5 if has_zero else 0.1, 100))
        shapes = {
            "negative_binomial": [np.log(between(0.7, 15))],
            "tweedie": [np.log(2) + level / 2 - np.log(-np.log(zeros)), rng.normal(0, 0.4)],
            "lognormal": [np.log(between(0.3, 1.3))],
            "inverse_gaussian": [level + rng.normal(1, 0.5)],
        }.get(plain.name, [np.log(between(0.7, 4))] * len(plain.shapes)) + [logit(zeros)] * has_zero
        point = [np.array([own]) for own in (level, *shapes)]
        share = expit(-log_odds_at(family, np.array([family.log_zero]), point)).item() if family.holds_zeros else 1
        events = between(5 if name == "poisson" else 15, 600)
        n = int(np.clip(events / share, 12, MOST_ROWS))
        laws = {"normal": lambda: rng.normal(size=n), "binary": lambda: 1.0 * (rng.permutation(n) < 0.4 * n)}
        columns = {f"x{k}": laws[rng.choice(list(laws))]() for k in range(1 + min(rng.integers(4), int(events // 10)))}
        slopes, zero_slope, sizes = rng.normal(0, 0.3, len(columns)), rng.normal(0, 0.4), 1.0 + rng.poisson(2, n)
        predictors = [level + slopes @ list(columns.values()), *(np.full(n, shape) for shape in shapes)]
        if has_zero:
            predictors[-1] = predictors[-1] + zero_slope * columns["x0"]
        if plain.is_count:
            predictors[0] = predictors[0] + np.log(sizes / 3)
        if self.kind == "averages":
            predictors[1] = predictors[1] + plain.precision_power * np.log(sizes)
        ways = ["plain", "plain", "capped", "series", "clusters"] if n >= 40 and self.kind != "averages" else ["plain"]
        way = rng.choice([own for own in ways if own != "capped" or name != "overdispersed"])
        return locals() | {"events": round(n * share), "correlation": rng.uniform(0.1, 0.6), "new": rng.integers(n)}

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return self._drawn[name]

    def __str__(self):
        return f"{self.name}, {self.way}, {self.n} rows, {self.events} above 0, {len(self.columns)} slopes"

    @property
    def truths(self):
        """By figure: a parameter, a term and its value."""
        found = {"slope": ("scale", "x0", self.slopes[0])}
        if self.has_zero:
            found["zero's slope"] = "zero", "x0", self.zero_slope
        for k, name in enumerate(self.plain.shape_names if self.name != "overdispersed" else ()):
            found["shape" + f" {k + 1}" * bool(k)] = name, "Intercept", self.shapes[k]
        return found

    def at_rows(self, rows):
        return [own[None, rows] for own in self.predictors]

    def mean_at(self, rows):
        own = Distribution(self.family, constants(self.at_rows(rows)))
        return np.exp(own.working(Summary(kind="mean"), None).value)[0]

    def responses(self, rng, rows):
        noise, rho = rng.normal(size=len(rows)), self.correlation
        if self.way == "series":
            noise = lfilter([1], [1, -rho], np.r_[noise[0], np.sqrt(1 - rho**2) * noise[1:]])
        if self.way == "clusters" and len(rows) == self.n:
            noise = np.sqrt(rho) * rng.normal(size=self.n)[self.clusters.astype(int)] + np.sqrt(1 - rho) * noise
        y = np.exp(log_quantiles(self.family, normal_log_odds(noise)[None], self.at_rows(rows)))[0]
        return np.round(y) if self.family.is_count else y

    @cached_property
    def clusters(self):
        return np.arange(self.n) % min(self.n // 3, 25) * 1.0

    def sample(self, rng):
        """A table's columns, and the fit's options."""
        y = self.responses(rng, np.arange(self.n))
        offset = " + offset(log(size / 3))" * self.plain.is_count
        options = {"formula": f"y ~ {' + '.join(self.columns)}{offset}", "zero": "~ x0" if self.has_zero else None}
        options["family"] = "poisson" if self.name == "overdispersed" else self.plain.name
        columns = self.columns | {"y": y, "size": self.sizes, "cluster": self.clusters}
        if self.way == "capped":
            cap = np.ceil(2 * self.mean_at(np.arange(self.n)).mean() / self.share)
            columns |= {"y": np.minimum(y, cap), "event": 1.0 * (y < cap)}
        return columns, options | {
            "capped": {"censoring": {"type": "right", "event": "event"}},
            "series": {"covariance": {"type": "hac"}},
            "clusters": {"covariance": {"type": "cluster", "column": "cluster"}},
        }.get(self.way, {"weights": {"column": "size", "kind": "precision"}} if self.kind == "averages" else {})
