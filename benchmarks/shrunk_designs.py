"""Designs with smooth curves and with random effects, for the coverage sweep."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit

from benchmarks.local import QUANTITIES, RIGHT
from models.core.specification import FitSpec, Limits
from models.core.table import Table
from models.distributions.catalogue import FAMILIES
from models.distributions.quantiles import log_odds_at, log_quantiles, normal_log_odds
from models.estimators.fit import fit
from models.likelihood.formulas import read_formulas
from models.likelihood.problem import prepare
from models.prediction.predict import predict

_SHAPES = {
    "gamma": (1, 8),
    "weibull": (1, 3),
    "lognormal": (0.3, 1),
    "loglogistic": (2, 5),
    "negative_binomial": (2, 10),
}
"""The range of each one's shape."""
_FAMILIES = (*_SHAPES, "poisson")
_SCORES = np.linspace(-5, 5, 101)
_CHANCES = np.exp(-(_SCORES**2) / 2) / np.exp(-(_SCORES**2) / 2).sum()


def random_curve(rng):
    """Its name, and a function on (0, 1) with a deviation of 0.2 to 0.8."""
    a, b, centres, heights = rng.uniform(0.5, 3), rng.uniform(0, 6), rng.uniform(0.1, 0.9, 3), rng.normal(size=3)
    shapes = {
        "wave": lambda x: np.sin(2 * np.pi * a * x + b),
        "bumps": lambda x: heights @ np.exp(-(((x - centres[:, None]) * (4 + b)) ** 2)),
        "nearly straight": lambda x: x + 0.2 * a * x**2,
        "saturating": lambda x: np.log(x + 0.05 * a),
        "threshold": lambda x: expit((x - centres[0]) * 8 * a),
    }
    name, size = rng.choice(list(shapes)), rng.uniform(0.2, 0.8)
    seen = shapes[name](np.linspace(0, 1, 200))
    return name, lambda x: size * (shapes[name](x) - seen.mean()) / seen.std()


def misses(lower, upper, truth):
    """The shares of the truths that are below their intervals and above them, and of intervals with both ends."""
    return [np.mean(truth < lower), np.mean(truth > upper), np.mean(np.isfinite(upper) & np.isfinite(lower))]


@dataclass(frozen=True)
class _Design:
    kind: str
    seed: int
    number: int

    def __reduce__(self):
        return type(self), (self.kind, self.seed, self.number)

    @cached_property
    def _drawn(self):
        rng = np.random.default_rng([self.seed, 200 + len(self.kind), self.kind == "groups", self.number])
        family = FAMILIES[rng.choice(_FAMILIES)]
        shapes = [np.array([rng.uniform(*np.log(_SHAPES[family.name]))])] if family.shapes else []
        level, is_censored = rng.uniform(0.5, 3), not family.is_count and rng.random() < 0.4
        return {"family": family, "shapes": shapes, "level": level, "is_censored": is_censored} | self._draw(
            rng, family
        )

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return self._drawn[name]

    def fitted(self, formula, columns, scale, noise, rng, dates=()):
        logs, limits = log_quantiles(
            self.family, normal_log_odds(np.array([noise, rng.normal(0.7, 1, len(noise))])), [scale, *self.shapes]
        )
        limits = rng.permutation(limits) if self.is_censored else np.inf
        y = np.exp(np.minimum(logs, limits))
        table = Table.of(columns | {"y": np.round(y) if self.family.is_count else y, "event": 1.0 * (logs <= limits)})
        table = replace(table, dates={name: columns[name] for name in dates})
        spec = FitSpec(formula=formula, family=self.family.name, censoring=RIGHT if self.is_censored else None)
        return fit(prepare(read_formulas(spec, table.names, Limits()), table, Limits()))

    def new_row(self, ends, scale, chances=1):
        """The chance that a new response falls below its interval, and above. `scale` may be at several nodes."""
        step = self.family.is_count / 2
        below, within = (
            expit(log_odds_at(self.family, np.log(np.maximum(end, 0)) + 0 * scale, [scale, *self.shapes]))
            for end in ends + np.array([[-step], [step]])
        )
        return [np.mean(np.dot(chances, below)), 1 - np.mean(np.dot(chances, within)), 1.0]


def _predicted(model, columns, *kinds):
    return predict(model, Table.of(columns), QUANTITIES.validate_python([{"kind": kind} for kind in kinds])).values


class CurveDesign(_Design):
    def _draw(self, rng, family):
        n, is_series = int(np.exp(rng.uniform(np.log(60), np.log(2000)))), self.number % 5 == 4
        name, curve = random_curve(rng)
        x = np.arange(n) / n if is_series else rng.beta(*rng.uniform(1, 2, 2), n)
        columns = {"x": x, "z": rng.random(n), "w": 1.0 * (rng.random(n) < 0.5)}
        return {
            "n": n,
            "name": name,
            "curve": curve,
            "columns": columns,
            "correlation": is_series * rng.uniform(0.2, 0.6),
        }

    def __str__(self):
        way = ", censored" * self.is_censored + f", ρ {self.correlation:.2f}" * bool(self.correlation)
        return f"{self.family.name}, {self.name}, {self.n} rows{way}"

    def trial(self, rng):
        columns, rho, noise = self.columns, self.correlation, rng.normal(size=self.n)
        scale = self.level + self.curve(columns["x"]) + 0.3 * columns["w"]
        noise = lfilter([1], [1, -rho], np.r_[noise[0], np.sqrt(1 - rho**2) * noise[1:]])
        done = self.fitted("y ~ w + s(x) + s(z)", columns, scale, noise, rng, ["x"] * bool(rho))
        rows, slope = rng.choice(self.n, 50, replace=False), done.result.coefficients[1]
        band, new = _predicted(done.model, {name: own[rows] for name, own in columns.items()}, "scale", "interval")
        return {
            "band": misses(*band[1:], np.exp(scale[rows])),
            "slope": misses(slope.lower, slope.upper, 0.3),
            "flat curve's test": [float(done.result.smooths[1].p_value < 0.05) / 2] * 2 + [0.0],
            "new row": self.new_row(new[1:], scale[rows]),
        }


class GroupDesign(_Design):
    def _draw(self, rng, family):
        count, way = (
            (6, 15, 50)[self.number % 3],
            ("intercept", "intercept", "slope", "intercept", "nested", "crossed")[self.number // 3 % 6],
        )
        low = rng.integers(2 if way == "intercept" else 5, 12)
        g = np.repeat(np.arange(count), rng.integers(low, rng.integers(low, 21) + 1, count))
        h = 3 * g + rng.integers(3, size=len(g)) if way == "nested" else rng.integers(10, size=len(g))
        columns = {"g": 1.0 * g, "h": 1.0 * h, "x": rng.normal(size=len(g)), "arm": 1.0 * (g % 2)}
        return {
            "count": count,
            "way": way,
            "columns": columns,
            "sd": rng.uniform(0.15, 0.8),
            "second": rng.uniform(0.1, 0.4),
        }

    def __str__(self):
        return (
            f"{self.family.name}, {self.way}, {len(self.columns['g'])} rows in {self.count} groups, sd {self.sd:.2f}"
            + ", censored" * self.is_censored
        )

    def trial(self, rng):
        columns, way = self.columns, self.way
        g, h, effects = columns["g"].astype(int), columns["h"].astype(int), rng.normal(0, self.sd, self.count)
        others = rng.normal(0, self.second * (way != "intercept"), 3 * self.count + 10)
        scale = (
            self.level
            + 0.3 * columns["x"]
            + 0.4 * columns["arm"]
            + effects[g]
            + (others[g] * columns["x"] if way == "slope" else others[h])
        )
        terms = {"intercept": "(1 | g)", "slope": "(x | g)", "nested": "(1 | g/h)", "crossed": "(1 | g) + (1 | h)"}[way]
        done = self.fitted(f"y ~ x + arm + {terms}", columns, scale, rng.normal(size=len(g)), rng)
        within, between = done.result.coefficients[1:3]
        sd = next(own for own in done.result.random_effects if own.group == "g")
        rows = rng.choice(len(g), 10, replace=False)
        known, known_row = _predicted(
            done.model, {name: own[rows] for name, own in columns.items()}, "scale", "interval"
        )
        (new_row,) = _predicted(done.model, {"x": np.zeros(1), "arm": np.zeros(1)}, "interval")
        spread = np.hypot(self.sd, self.second * (way in ("nested", "crossed")))
        levels = done.model.random.table(self.family.parameters, 0.95)
        own = (levels["group"] == "g") & (levels["term"] == "Intercept")
        return {
            "slope within": misses(within.lower, within.upper, 0.3),
            "slope between": misses(between.lower, between.upper, 0.4),
            "deviation": misses(sd.lower, sd.upper, self.sd),
            "level's effect": misses(levels["lower"][own], levels["upper"][own], effects),
            "known group's scale": misses(*known[1:], np.exp(scale[rows])),
            "new row": self.new_row(known_row[1:], scale[rows]),
            "new group's row": self.new_row(new_row[1:], self.level + spread * _SCORES[:, None], _CHANCES),
        }


SHRUNK_KINDS = {"curves": CurveDesign, "groups": GroupDesign}
