"""Designs drawn at random for the coverage sweep, and samples from them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit, logit

from models.core.table import Categorical
from models.distributions.catalogue import FAMILIES, POSITIVE_FAMILIES
from models.distributions.generators import GENERATORS
from models.distributions.quantiles import log_odds_at, log_quantiles, normal_log_odds
from models.optimise.starts import with_spread

SIMPLE = [name for name, family in POSITIVE_FAMILIES.items() if family.one_peak]
HARD_BASELINES = [name for name, family in POSITIVE_FAMILIES.items() if not (family.one_peak or family.generator)]
GENERATED = [
    [
        name
        for name, family in POSITIVE_FAMILIES.items()
        if family.generator == generator.name and not family.one_peak and len(family.shapes) <= 2
    ]
    for generator in GENERATORS
]
"""By generator. Designs take the hard baselines and the generators in turn, so that a sweep has them all."""
RANK_ESTIMATORS = [
    {"method": "spacings"},
    *({"method": "distance", "statistic": name} for name in ("cramer_von_mises", "anderson_darling", "least_squares")),
]
WITH_EDGES = ["burr", "generalized_gamma", "exponentiated_weibull"]
"""A comparison tries these by default, and on few rows their best fit often has a sharp edge."""
RIVALS = ["weibull", "gamma", "lognormal", "loglogistic", "inverse_weibull", "inverse_gamma", "gamma_maxwell"]

KINDS = (
    "plain",
    "shape formula",
    "truncated",
    "sandwich",
    "weights",
    "clusters",
    "series",
    "robust",
    "comparison",
    "hard family",
    "hard and small",
    "ranks",
    "bayes",
)
OBSERVATIONS = ("exact", "right", "right at one time", "left", "inspected once", "inspected often", "rounded")
MOST_ROWS = 3000
SCHEDULE = 6


@dataclass(frozen=True)
class Design:
    kind: str
    seed: int
    number: int

    def __reduce__(self):
        return Design, (self.kind, self.seed, self.number)

    @cached_property
    def _drawn(self):
        rng = np.random.default_rng([self.seed, KINDS.index(self.kind), self.number])
        kind, own = self.kind, {}

        def between(low, high):
            return float(np.exp(rng.uniform(np.log(low), np.log(high))))

        turn = self.number // 2
        with_shape = [name for name in SIMPLE if FAMILIES[name].shapes]
        names = {
            "hard family": [HARD_BASELINES[turn % len(HARD_BASELINES)]]
            if self.number % 2
            else GENERATED[turn % len(GENERATED)],
            "hard and small": [WITH_EDGES[self.number % len(WITH_EDGES)]],
            "comparison": RIVALS,
            "shape formula": with_shape,
        }
        own["family"] = family = FAMILIES[rng.choice(names.get(kind, SIMPLE))]
        observed = OBSERVATIONS if kind in ("plain", "hard family") else OBSERVATIONS[:2]
        own["estimator"] = {"robust": {"method": "robust"}, "bayes": {"method": "bayes"}}.get(kind)
        if kind == "ranks":
            own["estimator"] = RANK_ESTIMATORS[self.number % len(RANK_ESTIMATORS)]
            observed = observed[: 1 + (own["estimator"]["method"] == "spacings")]
        own["observation"] = observation = rng.choice([*observed, "exact"])
        fewest = {"plain": 3, "shape formula": 16, "truncated": 15, "robust": 40, "series": 40, "ranks": 8}.get(
            kind, 25
        )
        events = between(max(fewest, 20 * observation.startswith("inspected"), 10 * (observation == "rounded")), 1000)
        events = between(12, 40) if kind == "hard and small" else events
        events = between(fewest, 300) if kind == "ranks" else events
        own["censored"] = rng.uniform(0.1, 0.95 if kind == "plain" else 0.6) * observation.startswith(("right", "left"))
        own["n"] = n = min(round(events / (1 - own["censored"])) * (1 + (observation == "inspected once")), MOST_ROWS)
        own["events"] = round(min(events, n * (1 - own["censored"])))

        columns, room = {}, (int(own["events"] // 4) - len(family.shapes)) * (kind != "ranks")
        for k in range(min(rng.integers(0, 5) + (kind != "plain"), max(room, 0))):
            law = rng.choice(["normal", "binary", "skewed", "uniform"])
            values = {"normal": rng.normal(size=n), "skewed": rng.exponential(size=n), "uniform": rng.random(n) * 3}
            columns[f"x{k}"] = values.get(law, 1.0 * (rng.permutation(n) < max(4, rng.uniform(0.15, 0.5) * n)))
        if kind == "clusters":
            count = min(round(between(6, 100)), n // 2)
            own["cluster"] = cluster = np.sort(
                np.r_[np.arange(count), rng.choice(count, n - count, p=rng.dirichlet(np.full(count, 3)))]
            )
            columns["x0"] = (
                rng.normal(size=count) if rng.random() < 0.5 else 1.0 * (rng.permutation(count) < max(3, 0.3 * count))
            )[cluster]
        if kind == "series":
            columns["x0"] = np.linspace(-1.7, 1.7, n)
        own["correlation"] = rng.uniform(0, 0.8 if kind == "series" else 0.5)
        own["covariates"] = columns
        own["has_factor"] = (
            room >= len(columns) + 3 and kind in ("plain", "sandwich", "weights", "clusters") and rng.random() < 0.5
        )
        own["group"] = 1.0 * (rng.permutation(n) < max(8 / (1 - own["censored"]), rng.uniform(0.1, 0.5) * n))
        own["weights"], own["factor"] = rng.lognormal(0, rng.uniform(0.2, 0.9), n), rng.permutation(n) % 3

        shapes = with_spread(family, rng.normal(0, 0.6, (1, len(family.shapes))), between(0.3, 1.2))[0]
        own["shapes"] = shapes + [shape.has_unit * 1.0 for shape in family.shapes]
        spread = (
            np.ptp(log_quantiles(family, normal_log_odds(np.array([-1.0, 1.0])), [np.ones(1), *own["shapes"][:, None]]))
            / 2
        )
        own["slopes"], own["shape_slope"] = rng.normal(0, 0.3 * spread, len(columns)), rng.normal(0, 0.3)
        own["cut"], own["uses_dates"] = rng.uniform(0.2, 0.8), rng.random() < 0.5
        own["p"], own["new"] = rng.choice([0.1, 0.9, 0.99]), rng.integers(n)
        own["rivals"] = [family.name, *rng.permutation([name for name in RIVALS if name != family.name])[:4].tolist()]
        return own

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return self._drawn[name]

    def __str__(self):
        share = f" {self.censored:.0%}" * bool(self.censored)
        more = {
            "clusters": lambda: f", {self.cluster.max() + 1} clusters",
            "ranks": lambda: f", {self.estimator.get('statistic', 'spacings')}",
            "series": lambda: f", ρ {self.correlation:.2f}",
            "truncated": lambda: f", {'above' if self.uses_dates else 'below'} {self.cut:.2f}",
        }.get(self.kind, str)()
        terms = len(self.covariates) + 2 * self.has_factor
        return f"{self.family.name}, {self.observation}{share}, {self.n} rows, {terms} slopes{more}"

    @cached_property
    def predictors(self):
        """The true ones, each [row]."""
        scale = 1 + sum(
            (slope * x for slope, x in zip(self.slopes, self.covariates.values(), strict=True)), np.zeros(self.n)
        )
        shapes = [np.full(1, shape) for shape in self.shapes]
        if self.kind == "shape formula":
            shapes[0] = shapes[0] + self.shape_slope * self.group
        return [scale, *shapes]

    def at_row(self, row):
        return [np.broadcast_to(own, self.n)[row : row + 1] for own in self.predictors]

    @cached_property
    def marginal_quantile(self):
        """Of the log responses of all the rows together."""
        logs = log_quantiles(
            self.family, np.random.default_rng(0).logistic(size=(20_000 // self.n + 1, self.n)), self.predictors
        )
        return lambda p: np.quantile(logs, p)

    def _normal_scores(self, rng):
        noise, rho = rng.normal(size=self.n), self.correlation
        if self.kind == "clusters":
            return np.sqrt(rho) * rng.normal(size=self.n)[self.cluster] + np.sqrt(1 - rho) * noise
        if self.kind == "series":
            return lfilter([1], [1, -rho], np.r_[noise[0], np.sqrt(1 - rho**2) * noise[1:]])
        return noise

    def sample(self, rng):
        """A table's columns, its dates, and the fit's options."""
        quantile, n = self.marginal_quantile, self.n
        log_odds, columns, options = normal_log_odds(self._normal_scores(rng)), dict(self.covariates), {}
        floor, ceiling = -np.inf, np.inf
        if self.kind == "truncated":
            cut = np.full(n, quantile(self.cut if self.uses_dates else 1 - self.cut / 2))
            below, share = expit(log_odds_at(self.family, cut, self.predictors)), expit(log_odds)
            log_odds = logit(below + (1 - below) * share if self.uses_dates else below * share)
            floor, ceiling = (cut, ceiling) if self.uses_dates else (floor, cut)
            columns["cut"], options["truncation"] = np.exp(cut), {"lower" if self.uses_dates else "upper": "cut"}
        logs = np.clip(log_quantiles(self.family, log_odds, self.predictors), floor, ceiling)
        columns |= self._recorded(logs, rng, options, floor, ceiling)

        terms = ["1", *self.covariates, *["g"] * self.has_factor]
        columns |= {"g": Categorical(self.factor, ("a", "b", "c")), "w": self.weights, "group": self.group}
        options |= {"formula": f"y ~ {' + '.join(terms)}"} | {
            "shape formula": {"shape_formulas": dict.fromkeys(self.family.shape_names[:1], "~ group")},
            "sandwich": {"covariance": {"type": "sandwich"}},
            "weights": {"weights": {"column": "w", "kind": "sampling"}},
            "clusters": {"covariance": {"type": "cluster", "column": "cluster"}},
            "series": {} if self.uses_dates else {"covariance": {"type": "hac"}},
        }.get(self.kind, {"estimator": self.estimator} if self.estimator else {})
        if self.kind == "clusters":
            columns["cluster"] = self.cluster * 1.0
        return columns, {"day": np.arange(n) * 1.0} if self.kind == "series" and self.uses_dates else {}, options

    def _recorded(self, logs, rng, options, floor, ceiling):
        quantile, y, observation, n = self.marginal_quantile, np.exp(logs), self.observation, self.n
        if observation == "exact":
            return {"y": y}
        if observation == "rounded":
            unit = float(np.exp(quantile(0.6)) - np.exp(quantile(0.4)))
            options["censoring"] = {"type": "rounded", "unit": unit}
            return {"y": np.round(y / unit) * unit}
        if observation == "left":
            limit, options["censoring"] = np.exp(quantile(self.censored)), {"type": "left", "event": "event"}
            return {"y": np.maximum(y, limit), "event": 1.0 * (y > limit)}
        if observation.startswith("right"):
            # Limits at uniform quantiles about this one censor the share that is wanted.
            middle = 1 - self.censored
            p = middle + min(middle, self.censored) * rng.uniform(-1, 1, n) * (observation == "right")
            if self.kind == "truncated":
                p = self.cut + (1 - self.cut) * p if self.uses_dates else (1 - self.cut / 2) * p
            limit, options["censoring"] = (
                np.exp(np.clip(quantile(p), floor, ceiling)),
                {"type": "right", "event": "event"},
            )
            return {"y": np.minimum(y, limit), "event": 1.0 * (y < limit)}
        options["censoring"] = {"type": "interval", "upper": "to"}
        if observation == "inspected once":
            time = np.exp(quantile(rng.uniform(0.05, 0.95, n)))
            return {"y": np.where(y < time, 0, time), "to": np.where(y < time, time, np.nan)}
        times = np.r_[0, np.exp(quantile(np.linspace(0.1, 0.8, SCHEDULE))), np.nan]
        after = times[:-1].searchsorted(y)
        return {"y": times[after - 1], "to": times[after]}
