"""The coverage sweep: default 95% intervals and tests, on designs drawn at random.

python -m benchmarks.coverage [KIND ...] [--seed 0] [--designs 1] [--replicates 1] [--log coverage.jsonl]

A cell is one figure on one design. --designs and --replicates multiply the usual numbers.
"""

import argparse
import json
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.special import expit, logit
from threadpoolctl import threadpool_limits

from benchmarks.designs import KINDS, Design
from benchmarks.life_designs import LifeDesign
from benchmarks.local import QUANTITIES, compared
from benchmarks.shrunk_designs import SHRUNK_KINDS
from benchmarks.zero_designs import NEW_ROWS, ZERO_KINDS, ZeroDesign
from models.core.arrays import quietly
from models.core.records import Refusal
from models.core.specification import FitSpec, Limits
from models.core.table import Table
from models.distributions.quantiles import log_odds_at, log_quantiles
from models.estimators.fit import fit
from models.inference.fitted import Fitted
from models.likelihood.formulas import read_formulas
from models.likelihood.problem import prepare
from models.prediction.effects import EffectsSpec, averaged_effects
from models.prediction.predict import predict
from models.prediction.totals import TotalSpec, total

EFFORT = dict.fromkeys(KINDS, (8, 500)) | {
    "plain": (32, 500),
    "truncated": (8, 200),
    "comparison": (6, 300),
    "hard family": (21, 100),
    "hard and small": (6, 100),
    "ranks": (8, 200),
    "bayes": (8, 200),
    "counts": (16, 200),
    "zeros": (8, 200),
    "averages": (4, 200),
    "curves": (20, 300),
    "groups": (18, 400),
    "lifetimes": (20, 200),
}
"""For each kind: how many designs, and how many samples of each. The slow kinds have fewer."""
RUN = 50
TOTALLED = 0.3
"""The share of samples with a total. Each is judged on 20 sets of new rows."""


def misses(lower, upper, truth):
    """Whether the truth is below the interval, whether it is above, and whether both ends exist."""
    return [float(truth < lower), float(truth > upper), float(np.isfinite(upper) and np.isfinite(lower) and lower != 0)]


def predictions(design, model, table, neighbourhood):
    family, row = design.family, design.at_row(design.new)
    median, quantile, low = np.exp(log_quantiles(family, logit(np.array([0.5, design.p, 0.25])), row))
    asked = [
        {"kind": "median"},
        {"kind": "quantile", "p": design.p},
        {"kind": "survival", "at": low},
        {"kind": "interval"},
    ]
    found = predict(
        model, table.take(np.array([design.new])), QUANTITIES.validate_python(asked), neighbourhood=neighbourhood
    )
    *ends, new_row = found.values[:, 1:, 0]
    cells = {
        name: misses(*own, truth)
        for name, own, truth in zip(("median", "quantile", "survival"), ends, (median, quantile, 0.75), strict=True)
    }
    # A new row's chance of falling outside is known, which spares drawing one.
    below, within = expit(log_odds_at(family, np.log(new_row), row))
    cells["new row"] = [*np.nan_to_num([below, 1 - within]).tolist(), float(np.isfinite(new_row).all())]
    return cells


def contrast(design, own):
    """The mean difference that x0 makes to the chance of passing a middle value."""
    at, table, values = float(np.exp(design.marginal_quantile(0.4))), own.problem.table, (0.0, 1.0)
    spec = EffectsSpec(contrasts=[{"column": "x0", "from": 0, "to": 1}], quantity={"kind": "survival", "at": at})
    weights = own.likelihood.observations.case_weights[0]
    found = averaged_effects(own.model, table, weights, spec, lambda: own.neighbourhood)[1][0].difference
    scale, *shapes = design.predictors
    moved = [scale + design.slopes[0] * (value - design.covariates["x0"]) for value in values]
    start, to = (expit(-log_odds_at(design.family, np.log([at]), [each, *shapes]))[table.rows - 1] for each in moved)
    return misses(found.lower, found.upper, np.average(to - start, weights=weights))


def trial(design, rng):
    columns, dates, options = design.sample(rng)
    table = replace(Table.of(columns), dates=dates)
    if design.kind == "comparison":
        result, fits = compared(table, families=design.rivals, **options)
        return predictions(design, fits[result.recommended].model, table, None)
    problem = prepare(
        read_formulas(FitSpec(family=design.family.name, **options), table.names, Limits()), table, Limits()
    )
    done = fit(problem)
    own, lines = Fitted.of(problem, done.model), {(c.parameter, c.term): c for c in done.result.coefficients}
    truths = {"slope": ("scale", "x0", design.slopes[0])} if design.covariates else {}
    for k, (name, value) in enumerate(zip(design.family.shape_names, design.shapes, strict=True)):
        truths["shape" + f" {k + 1}" * bool(k)] = name, "Intercept", value
    if design.kind == "shape formula":
        truths["shape's slope"] = design.family.shape_names[0], "group", design.shape_slope
    cells = {name: misses(lines[key[:2]].lower, lines[key[:2]].upper, key[2]) for name, key in truths.items()}
    cells |= predictions(design, done.model, table, lambda: own.neighbourhood)
    if done.model.may_need_rows:
        cells |= {f"exported {name}": cell for name, cell in predictions(design, done.model, table, None).items()}
    elif design.events < 100 and done.model.widening is None:
        cells |= {f"exported {name}": cells[name] for name in ("median", "quantile", "survival", "new row")}
    if design.covariates and not design.kind.startswith("hard"):
        cells["contrast"] = contrast(design, own)
    if design.has_factor:
        cells["joint test"] = [float(done.result.term_tests[0].p_value < 0.05) / 2] * 2 + [0.0]
    return cells


def zero_trial(design, rng):
    columns, options = design.sample(rng)
    table, row, rows = Table.of(columns), np.array([design.new]), np.arange(NEW_ROWS)
    problem = prepare(read_formulas(FitSpec(**options), table.names, Limits()), table, Limits())
    done, family, point = fit(problem), design.family, design.at_rows(row)
    own, lines = Fitted.of(problem, done.model), {(c.parameter, c.term): c for c in done.result.coefficients}
    cells = {name: misses(lines[key[:2]].lower, lines[key[:2]].upper, key[2]) for name, key in design.truths.items()}
    asked = [{"kind": "mean"}, {"kind": "interval"}, {"kind": "quantile", "p": 0.95}, {"kind": "cdf", "at": 0}]
    found = predict(
        done.model, table.take(row), QUANTITIES.validate_python(asked), neighbourhood=lambda: own.neighbourhood
    )
    mean, new_row, quantile, zero = found.values[:, 1:, 0]
    cells["mean"], step = misses(*mean, design.mean_at(row).item()), family.is_count / 2
    below, within = expit(
        log_odds_at(family, np.log(np.maximum(new_row + np.array([-step, step]), [0, 1e-300]))[:, None], point)
    )[:, 0]
    cells["new row"] = [*np.nan_to_num([below, 1 - within]).tolist(), float(np.isfinite(new_row).all())]
    if design.name != "overdispersed":  # Its distribution is not the counts' own.
        truth = np.exp(log_quantiles(family, logit(np.array([[0.95]])), point)).item()
        cells["quantile"] = misses(*quantile, round(truth) if family.is_count else truth)
        if (share := expit(log_odds_at(family, np.array([family.log_zero]), point)).item()) > 1e-6:
            cells["zero"] = misses(*zero, share)
    if rng.random() < TOTALLED:
        found = total(done.model, table.take(rows), TotalSpec(), lambda: own.neighbourhood)
        sums = np.array([design.responses(rng, rows).sum() for _ in range(20)])
        cells["total"] = [np.mean(sums < found.lower), np.mean(sums > found.upper), float(np.isfinite(found.upper))]
    return cells


@quietly()
def run(task):
    design, first = task
    started, totals, failed = time.process_time(), defaultdict(lambda: np.zeros(6)), defaultdict(int)
    for replicate in range(first, first + RUN):
        try:
            cells = (zero_trial if design.kind in ZERO_KINDS else getattr(type(design), "trial", trial))(
                design, np.random.default_rng([design.seed, design.number, replicate])
            )
        except Refusal as refusal:
            failed[refusal.code] += 1
            continue
        for name, (below, above, closed) in cells.items():
            totals[name] += 1, below + above, (below + above) ** 2, closed, below * closed, above * closed
    return dict(totals), dict(failed), time.process_time() - started


def cells_of(design, runs):
    totals, failed = defaultdict(lambda: np.zeros(6)), sum(sum(each[1].values()) for each in runs)
    for own, _, _ in runs:
        for name, sums in own.items():
            totals[name] += sums
    about = {"kind": design.kind, "number": design.number, "design": str(design), "failed": failed}
    about["seconds"] = sum(each[2] for each in runs) / (RUN * len(runs))
    for name, (count, missed, squares, closed, below, above) in totals.items():
        if count >= RUN * len(runs) / 2 or name == "total":
            # An interval that misses or does not has a binomial error, taken at the nominal level.
            variance = 0.95 * 0.05 if np.isclose(missed, squares) else squares / count - (missed / count) ** 2
            sides = {"below": below / count, "above": above / count, "closed": closed / count}
            yield (
                about
                | {"figure": name, "count": count, "coverage": 1 - missed / count, "error": np.sqrt(variance / count)}
                | sides
            )


def verdicts(cell):
    """Against each target, allowing two Monte Carlo errors."""
    coverage, slack = cell["coverage"], 2 * cell["error"]
    # What moves in steps, or stops at 0, cannot miss exactly so often.
    is_discrete = cell["kind"] == "counts" or (
        cell["kind"] == "zeros" and cell["figure"] in ("new row", "quantile", "total")
    )
    is_discrete |= cell["design"].startswith(("poisson", "negative")) and cell["figure"].endswith("row")
    is_discrete |= cell["figure"] == "count" or cell["design"].startswith("known shape")
    return {
        "93 to 97%": 0.93 - slack <= coverage <= 0.97 + slack + is_discrete,
        "90 to 99%": 0.90 - slack <= coverage <= 0.99 + slack + is_discrete,
        "sides": max(cell["below"], cell["above"]) <= 0.045 + slack * np.sqrt(0.045 / 0.05),
    }


def report(cells):
    groups = defaultdict(list)
    for cell in cells:
        for name in ["exported"] if cell["figure"].startswith("exported") else [cell["kind"], "all"]:
            groups[name].append(cell)
    print("| Kind | Designs | Cells | Mean | Least | Most | 93 to 97% | With error | 90 to 99% | Sides | Failed fits |")
    print("|---" * 11 + "|")
    for name in (name for name in (*EFFORT, "all", "exported") if name in groups):
        own = groups[name]
        coverages, passed = np.array([cell["coverage"] for cell in own]), [verdicts(cell) for cell in own]
        failed = {(cell["kind"], cell["number"]): cell["failed"] for cell in own}
        figures = [coverages.mean(), coverages.min(), coverages.max(), np.mean(np.abs(coverages - 0.95) <= 0.02 + 1e-9)]
        figures += [np.mean([each[target] for each in passed]) for target in passed[0]]
        shares = " | ".join(f"{100 * figure:.1f}" for figure in figures)
        print(f"| {name} | {len(failed)} | {len(own)} | {shares} | {sum(failed.values())} |")
    print("\n| Kind | Design | Figure | Covers | Below | Above | Both ends |\n" + "|---" * 7 + "|")
    missed = [cell for cell in groups["all"] if not all(verdicts(cell).values())]
    missed += [cell for cell in groups["exported"] if cell["coverage"] < 0.9]
    for cell in sorted(missed, key=lambda cell: cell["coverage"]):
        shares = " | ".join(f"{100 * cell[name]:.1f}" for name in ("coverage", "below", "above", "closed"))
        print(f"| {cell['kind']} {cell['number']} | {cell['design']} | {cell['figure']} | {shares} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", help=f"of {', '.join(EFFORT)}; by default all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--designs", type=float, default=1)
    parser.add_argument("--replicates", type=float, default=1)
    parser.add_argument("--log", type=Path, default=Path("coverage.jsonl"), help="a line for each cell")
    chosen, cells = parser.parse_args(), []
    with (
        ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as pool,
        chosen.log.open("w") as log,
        quietly(),
    ):
        pending = [
            (
                design,
                [
                    pool.submit(run, (design, first))
                    for first in range(0, round(EFFORT[kind][1] * chosen.replicates), RUN)
                ],
            )
            for kind in chosen.kinds or EFFORT
            for design in (
                (ZeroDesign if kind in ZERO_KINDS else (SHRUNK_KINDS | {"lifetimes": LifeDesign}).get(kind, Design))(
                    kind, chosen.seed, number
                )
                for number in range(round(EFFORT[kind][0] * chosen.designs))
            )
        ]
        for design, runs in pending:
            for cell in cells_of(design, [each.result() for each in runs]):
                cells.append(cell)
                print(json.dumps(cell), file=log, flush=True)
    report(cells)


if __name__ == "__main__":
    main()
