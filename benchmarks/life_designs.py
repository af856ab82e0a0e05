"""Designs of lifetimes for the coverage sweep. Their truths are closed forms, apart from the engine."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import integrate, optimize, stats
from scipy.special import expit, logit

from benchmarks.local import QUANTITIES, RIGHT, fitted, problem_of
from models.core.table import Table
from models.estimators.fit import fit
from models.inference.fitted import Fitted
from models.prediction.competing import Cause, Risk, competing_risks
from models.prediction.predict import predict
from models.prediction.quantities import IntervalOptions
from models.prediction.totals import TotalSpec, total

MODELS = ("hazards", "odds", "spline", "gompertz", "cure", "background", "threshold", "window", "known shape", "causes")
UNITS = 200
"""Still running, of which some fail in the next period."""


@dataclass(frozen=True)
class LifeDesign:
    kind: str
    seed: int
    number: int

    def __reduce__(self):
        return LifeDesign, (self.kind, self.seed, self.number)

    @cached_property
    def _drawn(self):
        rng, name = np.random.default_rng([self.seed, 300, self.number]), MODELS[self.number % len(MODELS)]
        fewest, most = {"known shape": (0.5, 8), "cure": (50, 500), "threshold": (40, 500)}.get(name, (25, 500))
        events, failing = np.exp(rng.uniform(np.log(fewest), np.log(most))), rng.uniform(0.3, 0.9)
        failing = {"known shape": 0.05, "cure": 0.999, "window": 1, "threshold": 0.9}.get(name, failing)
        n, slope = round(events / failing), rng.normal(0, 0.5) * (name != "known shape")
        x = 1.0 * (rng.permutation(n) < 0.4 * n) if rng.random() < 0.5 else rng.normal(size=n)
        shape, cured, q = (
            rng.uniform(*((2, 3.5) if name == "threshold" else (0.8, 2.5))),
            rng.uniform(0.2, 0.6),
            rng.normal(-0.2, 0.5),
        )
        end = stats.weibull_min(shape).ppf(min(failing, 0.999)) * (2 if name == "cure" else 1.3) + (name == "threshold")
        return locals()

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return self._drawn[name]

    def __str__(self):
        return f"{self.name}, {self.n} rows, about {self.events:.0f} events"

    def survival(self, y, x):
        effect, weibull = np.exp(self.slope * x), stats.weibull_min(self.shape)
        match self.name:
            case "hazards":
                return stats.lognorm(1 / self.shape).sf(y) ** effect
            case "odds":
                return 1 / (1 + effect * weibull.cdf(y) / weibull.sf(y))
            case "spline":
                return weibull.sf(y) ** effect
            case "gompertz":
                return np.exp(-np.expm1(self.q * y) / self.q * effect)
            case "cure":
                return (share := expit(logit(self.cured) + self.slope * x)) + (1 - share) * weibull.sf(y)
        return weibull.sf((y - (self.name == "threshold")) / effect)

    def sample(self, rng):
        """A table's columns, and the fit's options."""
        low, high, drawn = np.full(self.n, -20.0), np.full(self.n, 6.0), rng.random(self.n)
        for _ in range(40):
            is_later = self.survival(np.exp(middle := (low + high) / 2), self.x) > drawn
            low, high = np.where(is_later, middle, low), np.where(is_later, high, middle)
        y, end, other = np.exp(low), self.end * rng.uniform(0.6, 1, self.n), rng.exponential(3, self.n)
        options = {"formula": "y ~ x", "family": "weibull", "censoring": RIGHT} | {
            "hazards": {"family": "lognormal", "form": "hazards"},
            "odds": {"form": "odds"},
            "spline": {"family": "royston_parmar"},
            "gompertz": {"family": "extended_gompertz", "form": "hazards"},
            "cure": {"formula": "y ~ 1", "cure": "~ x"},
            "background": {"background_hazard": "rate"},
            "threshold": {"threshold": True},
            "window": {"censoring": {"type": "interval", "upper": "upper", "start_window": "window"}},
            "known shape": {"formula": "y ~ 1", "fixed": {"shape": self.shape}},
        }.get(self.name, {})
        if self.name == "window":
            window = rng.integers(1, 5, self.n) / 4
            day = np.floor(4 * (y + window * rng.random(self.n))) / 4
            return {"y": day, "upper": day + 0.25, "window": window, "x": self.x}, options
        other = other if self.name in ("background", "causes") else other + np.inf
        seen = np.minimum(np.minimum(y, other), end)
        event = seen < end if self.name == "background" else seen == y
        return {
            "y": seen,
            "event": 1.0 * event,
            "other": 1.0 * (seen == other),
            "x": self.x,
            "rate": 0 * y + 1 / 3,
        }, options

    def trial(self, rng):
        from benchmarks.coverage import misses

        columns, options = self.sample(rng)
        done, cells, at = (
            fit(problem := problem_of(columns, **options)),
            {},
            0.6 * self.end + 0.4 * (self.name == "threshold"),
        )
        own, row, lines = Fitted.of(problem, done.model), Table.of({"x": np.ones(1)}), done.result.coefficients
        truths = {("x", line.parameter): self.slope for line in lines} | {
            ("Intercept", "threshold"): 1,
            ("Intercept", "q"): self.q,
        }
        for line in (line for line in lines if (line.term, line.parameter) in truths):
            cells["slope" if line.term == "x" else line.parameter] = misses(
                line.lower, line.upper, truths[line.term, line.parameter]
            )
        p = (1 - self.survival(at, 1)) / 2
        asked = {
            "survival": ({"at": at}, self.survival(at, 1)),
            "quantile": ({"p": p}, optimize.brentq(lambda y: 1 - self.survival(y, 1) - p, 0, at)),
            "restricted_mean": ({"at": at}, np.trapezoid(self.survival(grid := np.linspace(0, at, 2001), 1), grid)),
        } | ({"cure": ({}, self.survival(1e9, 1))} if self.name == "cure" else {})
        quantities = QUANTITIES.validate_python([{"kind": kind} | fields for kind, (fields, _) in asked.items()])
        found = predict(done.model, row, quantities, neighbourhood=lambda: own.neighbourhood).values[:, 1:, 0]
        cells |= {kind: misses(*ends, truth) for ends, (kind, (_, truth)) in zip(found, asked.items(), strict=True)}
        spec = TotalSpec(kind="count", at=1.3 * at, given=at, weights="units")
        count = total(done.model, row.with_column("units", np.full(1, 1.0 * UNITS)), spec, lambda: own.neighbourhood)
        law = stats.binom(UNITS, 1 - self.survival(1.3 * at, 1) / self.survival(at, 1))
        cells["count"] = [law.cdf(count.lower - 1), law.sf(count.upper), 1.0]
        if self.name == "causes":
            other = fitted(columns, formula="y ~ 1", family="weibull", censoring={"type": "right", "event": "other"})
            causes = {
                name: Cause(each.model, row, lambda each=each: each.neighbourhood)
                for name, each in (("own", own), ("other", other))
            }
            risks = [Risk(kind="incidence", cause="other", at=at), Risk(kind="survival", at=at)]
            found = competing_risks(causes, risks, IntervalOptions()).values[:, 1:, 0]
            cells["incidence"] = misses(
                *found[0], integrate.quad(lambda y: self.survival(y, 1) * np.exp(-y / 3) / 3, 0, at)[0]
            )
            cells["all causes"] = misses(*found[1], self.survival(at, 1) * np.exp(-at / 3))
        return cells
