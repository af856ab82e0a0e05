"""The convergence sweep: every family, against a slow search from many random starts.

python -m benchmarks.convergence [--sizes 30 300 3000] [--seed 0] [--match TEXT] [--every 1] [--terms plain]
"""

import argparse
import itertools
import json
import re
import time
import zlib
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit
from threadpoolctl import threadpool_limits

from models.core.arrays import spaced_rows
from models.core.records import Refusal
from models.core.specification import FitSpec, Limits
from models.core.table import Table
from models.distributions.catalogue import FAMILIES
from models.distributions.family import ZERO
from models.distributions.quantiles import log_quantiles
from models.estimators.fit import fit
from models.inference.fitted import Fitted
from models.likelihood.formulas import read_formulas
from models.likelihood.marginal import ROUGHNESS
from models.likelihood.problem import prepare
from models.numerics.newton import ALONE, Stop, maximise
from models.optimise.climbs import Climbs
from models.optimise.integrated import climbed
from models.optimise.search import find_maximum
from models.optimise.starts import least_squares

WRONG = ("weibull", "lognormal", "gamma", "loglogistic", "inverse_gaussian", "gamma_maxwell")
FORMULAS = {"plain": "y ~ x + group", "curves": "y ~ s(x) + group", "groups": "y ~ x + group + (1 | unit)"}
RANDOM_STARTS, MARGINAL_STARTS = 40, 4
WITH_ZERO = [
    f"{name} with zero" for name in ("poisson", "negative_binomial", "gamma", "lomax", "burr", "generalized_gamma")
]
MODIFIERS = {
    "zero": {"zero": "~ x"},
    "hazards": {"form": "hazards"},
    "odds": {"form": "odds"},
    "cure": {"cure": "~ x"},
    "threshold": {"threshold": True},
}
MODIFIED = [
    f"{name} with {modifier}"
    for name in ("weibull", "lognormal", "gamma", "loglogistic", "generalized_gamma", "gamma_maxwell")
    for modifier in list(MODIFIERS)[1:]
]


@dataclass(frozen=True)
class Case:
    family: str
    n: int
    censored: bool
    wrong: bool
    seed: int
    terms: str = field(default="plain", repr=False)

    def rng(self):
        return np.random.default_rng(zlib.crc32(repr(self).encode()))

    def data(self):
        """Two covariates, shapes with links from N(0, 0.7²), and a unit from 1e-9 to 1e12."""
        rng = self.rng()
        others = [name for name in WRONG if name != self.family]
        plain = FAMILIES[self.family.partition(" with ")[0]]
        source = FAMILIES[rng.choice(others)] if self.wrong or plain.knots else plain
        while True:
            x, group = rng.normal(size=self.n), rng.integers(2, size=self.n).astype(float)
            unit = np.log(10) * (rng.uniform(-0.5, 5) if plain.is_count else rng.uniform(-9, 12))
            scale = unit + rng.normal(0, 0.5) * x + rng.normal(0, 0.5) * group
            shapes = [rng.normal(0, 0.7, 1) + s.has_unit * unit for s in source.shapes]
            shapes = [np.abs(own) for own in shapes] if source.log_never else shapes
            if source.has_atom:  # A dispersion that leaves some zeros.
                shapes[0] += unit * expit(-shapes[1]) + 0.5
            log_odds = logit(rng.uniform(size=(2, self.n)))
            logs, limits = log_quantiles(source, log_odds, [scale, *shapes])
            if np.abs(logs - unit)[logs > ZERO].max(initial=0) < (12 if plain.is_count else 60):
                break
        limits = np.maximum(limits, unit - 2) if source.has_atom else limits
        limits = limits + (np.quantile((logs - limits)[logs > ZERO], 0.6) if self.censored else np.inf)
        y, event = np.exp(np.minimum(logs, limits)), (logs <= limits).astype(float)
        if self.family.endswith("cure"):
            is_cured, last = rng.random(self.n) < expit(rng.normal(-0.5, 0.5) + 0.5 * x), np.quantile(y, 0.98)
            y, event = np.where(is_cured, np.minimum(np.exp(limits), last), y), event * ~is_cured
        y = y + np.median(y) if self.family.endswith("threshold") else y
        units = np.arange(self.n) // 6
        if self.terms != "plain":
            size = 0.4 * min(logs[logs > ZERO].std(), 2)
            y *= np.exp(size * (np.sin(2 * x) if self.terms == "curves" else rng.normal(size=self.n)[units]))
        if self.family in WITH_ZERO or (plain.has_atom and self.wrong):
            is_zero = rng.random(self.n) < expit(rng.normal() + 0.5 * x)
            y, event = np.where(is_zero, 0, y), np.where(is_zero, 1, event)
        return {"y": np.round(y) if plain.is_count else y, "x": x, "group": group, "event": event, "unit": 1.0 * units}

    def problem(self):
        censoring = {"type": "right", "event": "event"} if self.censored or "cure" in self.family else None
        family, _, modifier = self.family.partition(" with ")
        spec = FitSpec(formula=FORMULAS[self.terms], family=family, censoring=censoring, **MODIFIERS.get(modifier, {}))
        table = Table.of(self.data())
        return prepare(read_formulas(spec, table.names, Limits()), table, Limits())


def slow_search(problem, rng, found):
    """The best top that 40 random starts reach, and what SciPy's BFGS reaches from the fit itself.

    A climb up a spike, where the likelihood has no bound, reaches no top.
    """
    likelihood, intercepts, family = problem.likelihood, problem.intercepts, problem.family
    regression, few = least_squares(likelihood), likelihood.take(spaced_rows(len(likelihood), 300))
    count = RANDOM_STARTS if family.shapes else 3
    shapes = rng.normal(size=(count, len(family.shapes))) * rng.choice([1, 2, 4], (count, 1))
    shapes = shapes * [shape.unit for shape in family.shapes]
    units = likelihood.shape_units
    units[likelihood.spans[0]] = regression.spread[0]
    climbs = Climbs(intercepts, units, 0.4, regression)
    starts = climbs.starts(few, shapes) + np.outer(rng.normal(0, 0.3 * regression.spread[0], count), intercepts[0])

    ends = climbs.run(few, starts, 50)
    if few is not likelihood:
        leaders = ends.optima.coefficients[ends.leaders(~ends.spiked, 5, -np.inf)]
        ends = climbs.run(likelihood, np.concatenate([leaders, starts[:3]]), 50)
    if problem.spec.threshold:  # Only an inner top counts.
        best = np.where(ends.optima.converged, ends.heights, -np.inf).max()
        return max(best, -np.inf if found is None else found.value), -np.inf
    best = ends.heights.max()
    if leaders := ends.leaders(ends.optima.stop == Stop.EXHAUSTED, 6, best - 10):
        best = max(best, climbs.run(likelihood, ends.optima.coefficients[leaders], 300).heights.max())
    if found is None or not found.converged:
        return best, -np.inf

    def negative(point):
        return -np.nan_to_num(likelihood.values(point[None] * units)[0], nan=-np.inf)

    nearby = -minimize(negative, found.coefficients / units, method="BFGS", options={"maxiter": 5}).fun
    return max(best, nearby), nearby


def marginal_search(own, rng):
    """As `slow_search`, for a fit with random effects. Its starts are few, because each climb is dear."""
    marginal, best = own.marginal(own.unconditional), -np.inf
    for _ in range(MARGINAL_STARTS):
        start = own.marginal_point + rng.normal(size=len(marginal.units)) * marginal.units * 0.5
        if top := climbed(own.unconditional, marginal, start):
            best = max(best, top.value)

    def negative(point):
        return -np.nan_to_num(marginal(point[None] * marginal.units, ALONE).value[0], nan=-np.inf)

    nearby = -minimize(negative, own.marginal_point / marginal.units, method="BFGS", options={"maxiter": 3}).fun
    return max(best, nearby), nearby - ROUGHNESS


def searched(case, problem):
    """The fit's outcome and height, and what searches for a higher one. A curve keeps its smoothness."""
    if case.terms == "plain":
        found = find_maximum(problem.likelihood, problem.intercepts)
        return (
            "converged" if found.converged else "boundary",
            found.value,
            lambda: slow_search(problem, case.rng(), found),
        )
    done = fit(problem.asking(intervals="normal"))
    own = Fitted.of(problem, done.model)
    if case.terms == "groups":
        return (
            done.result.outcome,
            done.result.loglik - problem.likelihood.jacobian[0],
            lambda: marginal_search(own, case.rng()),
        )
    # Restricted likelihood tilts a fit with one peak. A search could follow the tilt for ever, so it is left out.
    level, point = own.problem.penalised(np.array(done.model.precisions)), own.coefficients
    if problem.family.one_peak:
        point = maximise(level.likelihood, point[None], own.refitter.units).coefficients[0]
    value = level.likelihood.values(point[None])[0]
    found = SimpleNamespace(converged=not done.model.at_boundary, coefficients=point, value=value)
    return done.result.outcome, value, lambda: slow_search(level, case.rng(), found)


def run(case):
    with np.errstate(all="ignore"), threadpool_limits(1):
        problem, started = case.problem(), time.perf_counter()
        try:
            outcome, value, search = searched(case, problem)
        except Refusal as refusal:
            outcome, value = refusal.code, -np.inf
            # A wider model that fails counts as a miss, whether or not it has a maximum.
            search = partial(slow_search, problem, case.rng(), None) if case.terms == "plain" else lambda: (0, -np.inf)
        seconds = time.perf_counter() - started
        best, nearby = search()
    jacobian = problem.likelihood.jacobian[0]
    return vars(case) | {
        "outcome": outcome,
        "loglik": value + jacobian,
        "best": max(best, value) + jacobian,
        "false_convergence": bool(outcome == "converged" and nearby > value + 1e-4),
        "seconds": seconds,
    }


def succeeded(line):
    if line["best"] == -np.inf:
        return True  # There is no maximum, and the fit failed rather than claim one.
    return line["best"] - line["loglik"] <= (0.05 if line["outcome"] == "boundary" else 0.01)


def report(lines):
    print("| Rows | Fits | Reached the best | Converged | Boundary | Failed | Falsely converged | Median time |")
    print("|---|---|---|---|---|---|---|---|")
    for n in [*sorted({line["n"] for line in lines}), "All"]:
        group = [line for line in lines if n in ("All", line["n"])]
        ends = [sum(line["outcome"] == end for line in group) for end in ("converged", "boundary")]
        print(
            f"| {n} | {len(group)} | {np.mean([succeeded(line) for line in group]):.2%} | {ends[0]} | "
            f"{ends[1]} | {len(group) - sum(ends)} | {sum(line['false_convergence'] for line in group)} | "
            f"{np.median([line['seconds'] for line in group]) * 1e3:.0f} ms |"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[30, 300, 3000])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--match", default="", help="only families whose name matches this pattern")
    parser.add_argument("--every", type=int, default=1, help="only every so many of the cases")
    parser.add_argument("--terms", choices=FORMULAS, default="plain")
    parser.add_argument("--log", type=Path, default=Path("convergence.jsonl"), help="a line for each fit")
    options = parser.parse_args()
    names = [name for name in (*FAMILIES, *WITH_ZERO, *MODIFIED) if re.search(options.match, name)]
    grid = itertools.product(options.sizes, (False, True), (False, True), names)
    cases = [Case(name, n, censored, wrong, options.seed, options.terms) for n, censored, wrong, name in grid][
        :: options.every
    ]
    lines = []
    with ProcessPoolExecutor() as pool, options.log.open("w") as log:
        for line in pool.map(run, cases):
            lines.append(line)
            print(json.dumps(line), file=log, flush=True)
    report(lines)


if __name__ == "__main__":
    main()
