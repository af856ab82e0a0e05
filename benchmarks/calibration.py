"""Do intervals cover, and tests hold their level? By simulation.

python -m benchmarks.calibration [PART ...] [--replicates N]
"""

import argparse
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial

import numpy as np
from scipy.special import logit
from threadpoolctl import threadpool_limits

from benchmarks.local import (
    RIGHT,
    SHAPES,
    analyse,
    fit_columns,
    fitted,
    formula,
    regression_data,
    slopes,
    true_quantiles,
)
from models.core.records import Refusal
from models.core.table import Table
from models.distributions.quantiles import normal_log_odds
from models.prediction.predict import predict
from models.prediction.quantities import AtPoint, NewObservation, Quantile, Summary

FAMILIES = ("weibull", "gamma", "gamma_maxwell", "lognormal", "inverse_exponential")
P = 3


def options(family, censored, **more):
    return {"formula": formula(P), "family": family, "censoring": RIGHT if censored else None, **more}


def covered(lines, family, prefix=""):
    """Whether the intervals of the slopes, and of the shape, hold the truth."""
    hits = [
        line.lower <= truth <= line.upper
        for line, truth in zip(lines[1:], [*slopes(P), *np.log(SHAPES[family])], strict=True)
    ]
    return {f"{prefix}slopes": np.mean(hits[:P]), f"{prefix}shape": hits[P] if hits[P:] else np.nan}


def default_intervals(family, n, censored, seed):
    columns, rng = regression_data(family, n, P, seed, censored), np.random.default_rng([seed, 1])
    own, x = fit_columns(columns, **options(family, censored)), rng.normal(size=(P, 20))
    log_scale = 1 + slopes(P) @ x
    median, high, low = (true_quantiles(family, np.full(20, logit(p)), log_scale) for p in (0.5, 0.9, 0.2))
    quantities = [
        Summary(kind="median"),
        Quantile(kind="quantile", p=0.9),
        AtPoint(kind="survival", at={"column": "low"}),
        NewObservation(kind="interval"),
    ]
    values = predict(own.model, Table.of({f"x{k}": x[k] for k in range(P)} | {"low": low}), quantities).values
    truths = {
        "median": median,
        "quantile 0.9": high,
        "survival": 0.8,
        "new row": true_quantiles(family, rng.logistic(size=20), log_scale),
    }
    found = covered(own.result.coefficients, family)
    found |= {
        name: np.mean((lower <= truth) & (truth <= upper))
        for (name, truth), (_, lower, upper) in zip(truths.items(), values, strict=True)
    }
    return found | covered(
        fit_columns(columns, **options(family, censored, intervals="normal")).result.coefficients, family, "textbook "
    )


def resampled_intervals(family, n, censored, seed):
    own = fitted(regression_data(family, n, P, seed, censored), **options(family, censored))
    found = covered(analyse(own, kind="profile").result.profiles, family, "profile ")
    for resample in ("cases", "parametric"):
        result = analyse(own, kind="bootstrap", resample=resample, replicates=399, seed=seed).result
        found |= covered(result.coefficients, family, f"{resample} ")
    return found


def rejections(truth, family, n, censored, seed):
    own = fitted(regression_data(truth, n, P, seed, censored), **options(family, censored, seed=seed))
    tests = analyse(own, kind="goodness_of_fit", replicates=99, seed=seed).result
    p_values = {
        "KS": tests.ks.p_value,
        "W*": tests.w_star.p_value,
        "A*": tests.a_star.p_value,
        "textbook KS": tests.ks.textbook_p_value,
    }
    p_values["envelope"] = analyse(own, kind="envelope", replicates=99, seed=seed).result.p_value
    return {name: p <= 0.05 for name, p in p_values.items()}


def clustered(clusters, size, seed):
    """Errors and one covariate are shared within clusters. Each row's own law is exactly Weibull."""
    rng, group = np.random.default_rng(seed), np.repeat(np.arange(clusters), size)
    x = np.array([rng.normal(size=clusters)[group], *rng.normal(size=(2, len(group)))])
    scores = np.sqrt(0.3) * rng.normal(size=clusters)[group] + np.sqrt(0.7) * rng.normal(size=len(group))
    columns = {"y": true_quantiles("weibull", normal_log_odds(scores), 1 + slopes(P) @ x), "group": group * 1.0}
    found = {}
    for intervals in ("small_sample", "normal"):
        spec = options("weibull", 0, covariance={"type": "cluster", "column": "group"}, intervals=intervals)
        lines = fit_columns(columns | {f"x{k}": x[k] for k in range(P)}, **spec).result.coefficients
        for name, k in (("between", 0), ("within", 1)):
            found[f"{intervals} {name}"] = lines[k + 1].lower <= slopes(P)[k] <= lines[k + 1].upper
    return found


def guarded(trial, seed):
    with suppress(Refusal):
        return trial(seed)
    return None


def workers():
    return ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,))


def outcomes(pool, trial, replicates):
    """Each figure's values over the replicates, and how many fits failed."""
    found = list(pool.map(partial(guarded, trial), range(1, replicates + 1), chunksize=25))
    values = defaultdict(list)
    for line in filter(None, found):
        for name, value in line.items():
            values[name].append(value)
    return {name: np.array(each, dtype=float) for name, each in values.items()}, found.count(None)


def table(pool, trial, heads, cases, replicates):
    for number, case in enumerate(cases):
        values, failed = outcomes(pool, partial(trial, *case), replicates)
        if not number:
            names = [*heads, *values, "failed"]
            print(f"\n{replicates} replicates\n\n| {' | '.join(names)} |\n|{'---|' * len(names)}")
        shares = [f"{100 * each.mean():.1f}".replace("nan", "") for each in values.values()]
        print(f"| {' | '.join([*map(str, case), *shares, str(failed)])} |", flush=True)


PARTS = {
    "defaults": (
        default_intervals,
        ("family", "n", "censored"),
        [(f, n, c) for n, c in ((30, 0), (50, 0), (30, 0.4), (50, 0.4)) for f in FAMILIES],
        2000,
    ),
    "clusters": (clustered, ("clusters", "rows each"), [(6, 20), (10, 10), (20, 10), (50, 5)], 2000),
    "resampled": (
        resampled_intervals,
        ("family", "n", "censored"),
        [("weibull", 200, 0), ("weibull", 200, 0.4), ("gamma_maxwell", 200, 0), ("lognormal", 200, 0.4)],
        1000,
    ),
    "level": (
        rejections,
        ("data", "fitted", "n", "censored"),
        [(f, f, 50, c) for f in ("weibull", "gamma_maxwell") for c in (0, 0.4)],
        1000,
    ),
    "power": (
        rejections,
        ("data", "fitted", "n", "censored"),
        [
            ("lognormal", "weibull", 200, 0),
            ("lognormal", "weibull", 200, 0.4),
            ("loglogistic", "gamma_maxwell", 100, 0),
        ],
        200,
    ),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default all")
    parser.add_argument("--replicates", type=int)
    chosen = parser.parse_args()
    with workers() as pool:
        for name in chosen.parts or PARTS:
            *part, replicates = PARTS[name]
            table(pool, *part, chosen.replicates or replicates)


if __name__ == "__main__":
    main()
