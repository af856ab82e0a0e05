"""Smooth terms, random effects and the lasso, beside their peers.

python -m benchmarks.shrunk [PART ...] [--sizes 2000 60000 1000000]
"""

import argparse
import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.local import fit_columns, formula, regression_data
from benchmarks.python_peers import glum_path, gpboost_gamma
from benchmarks.shrunk_designs import random_curve
from benchmarks.speed import COLUMNS, alone
from benchmarks.timing import duration, heading, in_r, line, race, timed, within
from models.core.table import Table
from models.prediction.rows import row_blocks

_MOST_ROWS_IN_R = 60_000
"""For gamlss, `gammals` and glmmTMB, which take many minutes on more."""


def log_scales(model, columns, count=None):
    table = Table.of(columns).take(slice(count))
    return np.concatenate([rows.fitted[0][0] for _, rows in row_blocks(model, table)])


def near(tolerance):
    return lambda ours, theirs: np.sqrt(np.mean((np.asarray(ours) - theirs) ** 2)) < tolerance


def smooths(sizes):
    """The peers get the size of basis that skewfit came to, on average."""
    heading(*COLUMNS)
    for n in sizes:
        rng = np.random.default_rng(n)
        x, shape = rng.random((3, n)), {"shape": "~ s(x1)"}
        columns = {f"x{k}": own for k, own in enumerate(x)}
        both = columns | {"y": rng.gamma(own := np.exp(1.5 + np.sin(4 * x[1])), np.exp(np.sin(6 * x[0])) / own)}
        three = columns | {"y": rng.gamma(3, np.exp(np.sin(6 * x[0]) + x[1] ** 2 + 0.3 * np.cos(9 * x[2])) / 3)}
        for work, data, options, target, tasks in (
            ("Gamma, three smooths", three, {"formula": "y ~ s(x0) + s(x1) + s(x2)"}, 2, {"bam": "mgcv"}),
            (
                "Smooth scale and shape",
                both,
                {"formula": "y ~ s(x0)", "shape_formulas": shape},
                10,
                {"gammals": "mgcv", "gamlss_pb": "gamlss"},
            ),
        ):
            ours = alone(partial(fit_columns, data, family="gamma", **options))
            k = round(np.mean([own.k for own in ours().result.smooths]))
            peers = {task: partial(in_r, package, task, data, k=k) for task, package in tasks.items()}
            if "bam" in peers or n <= _MOST_ROWS_IN_R:
                race(
                    f"{work}, {n:,} rows",
                    lambda f=ours, d=data: log_scales(f().model, d, 200),
                    peers,
                    target,
                    near(2 / np.sqrt(n)),
                )


def grouped(n, counts):
    rng, columns = np.random.default_rng(n), regression_data("gamma", n, 3)
    for name, count in counts.items():
        columns[name] = 1.0 * (codes := rng.integers(count, size=n))
        columns["y"] = columns["y"] * np.exp(rng.normal(0, 0.5, count))[codes]
    return columns, formula(3) + "".join(f" + (1 | {name})" for name in counts)


def groups(sizes):
    heading(*COLUMNS)
    for n in sizes:
        for work, counts in (
            ("Gamma, a random intercept", {"g": n // 20}),
            ("Two crossed factors", {"g": n // 20, "h": round(n**0.5)}),
        ):
            columns, text = grouped(n, counts)
            ours = alone(lambda c=columns, t=text: fit_columns(c, formula=t, family="gamma").model.coefficients[1:4])
            peers = {"GPBoost": partial(gpboost_gamma, columns, list(counts))}
            if len(counts) > 1 and n <= _MOST_ROWS_IN_R:
                peers["glmmTMB"] = partial(in_r, "glmmTMB", "crossed", columns)
            # On a million rows GPBoost's slopes are about half a standard error from ours.
            race(f"{work}, {n:,} rows", ours, peers, 2, near(max(0.1 / np.sqrt(n), 5e-4)))


def _many_groups():
    threadpool_limits(1)
    columns, text = grouped(2_000_000, {"g": 100_000})
    seconds, done = timed(lambda: fit_columns(columns, formula=text, family="gamma"))
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, len(done.model.model_dump_json()) / 1e6


def memory(_):
    heading("Work", "Time", "The whole process's peak", "Stored model")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        seconds, peak, size = pool.submit(_many_groups).result()
    line("100,000 groups in 2,000,000 rows", duration(seconds), f"{peak:.2f} GiB", f"{size:.1f} MB")


def lasso(_):
    """glum gets the strengths that skewfit tried, and as many folds."""
    heading(*COLUMNS)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100, 100_000)) + 0.5 * rng.normal(size=100_000)
    columns = {f"x{k}": own for k, own in enumerate(x)} | {
        "y": 1.0 * rng.poisson(np.exp(rng.normal(0, 0.1, 20) @ x[:20]))
    }
    ours = alone(partial(fit_columns, columns, formula=formula(100), family="poisson", penalty={"type": "lasso"}))
    peers = {"glum": partial(glum_path, columns, [own.strength for own in ours().result.penalty.path], 5)}
    race("A lasso path with 5 folds, 100,000 x 100", lambda: ours().model.coefficients[1:6], peers, 2, within(3e-2))


def errors(_):
    """On random curves: the error over that of mgcv's REML, at the better of its k = 10 and k = 30."""
    heading("Family", "Curve", "Rows", "Error over mgcv's")
    rng, ratios = np.random.default_rng(1234), []
    for family in ("gamma", "lognormal", "poisson") * 6:
        (name, curve), n = random_curve(rng), int(np.exp(rng.uniform(np.log(60), np.log(2000))))
        x = rng.beta(*rng.uniform(1, 2, 2), (30, n))
        truth = 1 + curve(x.ravel()).reshape(x.shape)
        draws = {
            "gamma": rng.gamma(3, np.exp(truth) / 3),
            "lognormal": rng.lognormal(truth, 0.5),
            "poisson": 1.0 * rng.poisson(np.exp(truth)),
        }
        samples = [{"x0": own, "y": y} for own, y in zip(x, draws[family], strict=True)]
        fitted = [log_scales(fit_columns(own, formula="y ~ s(x0)", family=family).model, own) for own in samples]
        stacked = {
            "x0": x.ravel(),
            "y": draws[family].ravel(),
            "truth": truth.ravel(),
            "case": np.repeat(np.arange(30), n),
        }
        theirs = min(np.mean(in_r("mgcv", "curves", stacked, family=family, k=k, once=True).value) for k in (10, 30))
        ratios.append(np.sqrt(np.mean((fitted - truth) ** 2, axis=1)).mean() / theirs)
        line(family, name, n, f"{ratios[-1]:.3f}")
    line("All", "", "", f"mean {np.mean(ratios):.3f}, at most {max(ratios):.3f}")


def main():
    parts = {part.__name__: part for part in (smooths, groups, memory, lasso, errors)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; by default all")
    parser.add_argument("--sizes", type=int, nargs="+", default=[2000, 60_000, 1_000_000])
    chosen = parser.parse_args()
    for name in chosen.parts or parts:
        parts[name](chosen.sizes)


if __name__ == "__main__":
    main()
