"""Do the analyses' intervals cover, and tests hold their level? `coverage.py` has the default intervals.

python -m benchmarks.calibration [PART ...] [--replicates N]
"""

import argparse
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial

import numpy as np
from scipy.special import chdtrc
from threadpoolctl import threadpool_limits

from benchmarks.local import (
    RIGHT,
    SHAPES,
    analyse,
    fitted,
    formula,
    regression_data,
    slopes,
)
from models.core.arrays import quietly
from models.core.records import Refusal
from models.diagnostics.likelihood_ratio import likelihood_ratio
from models.diagnostics.patterns import level_pattern, spread_pattern, totals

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


def ratio_rejections(larger, smaller, extra, n, censored, seed):
    columns, noise = (
        regression_data(smaller, n, P, seed, censored),
        np.random.default_rng([seed, 1]).normal(size=(extra, n)),
    )
    columns |= {f"x{P + k}": own for k, own in enumerate(noise)}
    full = fitted(columns, **options(larger, censored) | {"formula": formula(P + extra)})
    test = likelihood_ratio(full, fitted(columns, **options(smaller, censored, intervals="normal")))
    return {"corrected": test.p_value <= 0.05, "chi-squared": chdtrc(test.df, test.statistic) <= 0.05}


@quietly()
def failed_checks(family, n, censored, bend, seed):
    columns = regression_data(family, n, P, seed, censored)
    columns["y"] = columns["y"] * np.exp(bend * columns["x0"] ** 2)
    own = fitted(columns, **options(family, censored, intervals="normal", seed=seed))
    found = {"level": level_pattern(own), "spread": spread_pattern(own), "totals": totals(own)}
    return {name: each.is_clear if each else np.nan for name, each in found.items()}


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
    "ratio": (
        ratio_rejections,
        ("larger", "smaller", "extra terms", "n", "censored"),
        [
            ("weibull", "weibull", 1, 30, 0),
            ("weibull", "weibull", 4, 30, 0.4),
            ("gamma", "gamma", 4, 30, 0),
            ("weibull", "exponential", 0, 30, 0.4),
            ("gamma_maxwell", "maxwell", 0, 30, 0),
        ],
        1000,
    ),
    "checks": (
        failed_checks,
        ("family", "n", "censored", "bend"),
        [("weibull", 40, 0, 0), ("gamma", 300, 0.4, 0), ("lognormal", 300, 0, 0), ("weibull", 150, 0, 0.2)],
        1000,
    ),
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
