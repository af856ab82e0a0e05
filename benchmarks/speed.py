"""skewfit beside its peers, on the same data.

python -m benchmarks.speed [PART ...]
"""

import argparse
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
import psutil
from threadpoolctl import ThreadpoolController, threadpool_limits

from benchmarks import over_http
from benchmarks.local import RIGHT, analyse, compared, fit_columns, fitted, formula, regression_data, slopes
from benchmarks.python_peers import bare_gamma_peers, glum_slopes, lifelines_weibull, numpyro_weibull
from benchmarks.timing import duration, heading, in_r, line, race, same_maximum, timed, within
from models.core.records import Refusal
from models.core.table import Categorical, Table
from models.distributions.catalogue import POSITIVE_FAMILIES
from models.prediction.predict import predict
from models.prediction.quantities import Quantile, Summary

COLUMNS = ("Work", "skewfit", "Peers", "Ratio to the fastest", "Target")


def alone(work):
    """skewfit's workers give BLAS one thread. The peers keep their own defaults."""
    return ThreadpoolController().wrap(limits=1)(work)


def loglik(columns, family, p=10, **options):
    return alone(lambda: fit_columns(columns, formula=formula(p), family=family, **options).result.loglik)


def gamma_slopes(columns, text):
    return alone(lambda: fit_columns(columns, formula=text, family="gamma").model.coefficients[1:6])


def fits():
    heading(*COLUMNS)
    columns = regression_data("gamma_maxwell", 10_000, 10)
    race(
        "Gamma-Maxwell, 10,000 x 10",
        loglik(columns, "gamma_maxwell"),
        {"R optim": partial(in_r, "stats", "optim", columns)},
        300,
        same_maximum,
    )
    for n, p, target in ((10_000, 10, 10), (800_000, 12, 40)):
        columns = regression_data("weibull", n, p)
        peers = {
            "survreg": partial(in_r, "survival", "survreg", columns, family="weibull"),
            "gamlss": partial(in_r, "gamlss", "gamlss", columns),
            "lifelines": partial(lifelines_weibull, columns),
        }
        race(f"Weibull, {n:,} x {p}", loglik(columns, "weibull", p), peers, target, same_maximum)
    for n, p, target in ((10_000, 10, 2), (800_000, 12, 4)):
        columns = regression_data("gamma", n, p)
        race(f"Gamma, {n:,} x {p}", gamma_slopes(columns, formula(p)), bare_gamma_peers(columns), target, within(1e-2))


def shapes():
    heading(*COLUMNS)
    rng, columns = np.random.default_rng(1), regression_data("gamma", 200_000, 5)
    codes, levels = rng.integers(500, size=200_000), tuple(f"g{k:03}" for k in range(500))
    columns["y"] *= np.exp(rng.normal(0, 0.3, 500))[codes]
    text, theirs = f"{formula(5)} + g", columns | {"g": pd.Categorical.from_codes(codes, levels)}
    ours = gamma_slopes(columns | {"g": Categorical(codes, levels)}, text)
    race("Gamma, a 500-level factor, 200,000 rows", ours, {"glum": partial(glum_slopes, theirs, text)}, 1, within(1e-2))
    columns = regression_data("gamma", 100_000, 200)
    race(
        "Gamma, 100,000 x 200",
        gamma_slopes(columns, formula(200)),
        {"glum": partial(glum_slopes, columns, formula(200))},
        None,
        within(1e-2),
    )


def zeros():
    """An insurance book: one row in seven has a claim."""
    heading(*COLUMNS)
    for n in (60_000, 1_000_000):
        rng, columns = np.random.default_rng(2), regression_data("gamma", n, 10)
        mean = np.exp(slopes(10) @ [columns[f"x{k}"] for k in range(10)])
        counts = columns | {"y": rng.poisson(0.15 * mean) * 1.0}
        spread = columns | {"y": rng.negative_binomial(1.5, 1.5 / (1.5 + 0.15 * mean)) * 1.0}
        costs = columns | {"y": rng.gamma(rng.poisson(0.15 * mean**0.5), 2000 * mean**0.5)}

        def ours(columns, family, **options):
            return alone(
                lambda: fit_columns(columns, formula=formula(10), family=family, **options).model.coefficients[1:6]
            )

        peers = {"glm.nb": partial(in_r, "MASS", "glm_nb", spread)}
        race(f"Negative binomial, {n:,} x 10", loglik(spread, "negative_binomial"), peers, 20, same_maximum)
        peers = {"glum on bare arrays": partial(glum_slopes, counts, family="poisson")}
        race(f"Poisson, {n:,} x 10", ours(counts, "poisson"), peers, 2, within(1e-2))
        peers = {"glum on bare arrays": partial(glum_slopes, costs, family="tweedie (1.5)")}
        race(
            f"Tweedie at a fixed power, {n:,} x 10",
            ours(costs, "tweedie", fixed={"power": 1.5}),
            peers,
            2,
            within(1e-2),
        )
        peers = {"mgcv's tw()": partial(in_r, "mgcv", "tw", costs)}
        race(f"Tweedie, {n:,} x 10", ours(costs, "tweedie"), peers, 3, within(1e-2))


def censored():
    heading(*COLUMNS)
    for family, share, target in (("weibull", 0.4, 8), ("lognormal", 0.4, 8), ("weibull", 0.95, None)):
        columns = regression_data(family, 100_000, 10, censored=share)
        peers = {"survreg": partial(in_r, "survival", "survreg", columns, family=family)}
        race(
            f"{family.title()}, 100,000 x 10, {share:.0%} censored",
            loglik(columns, family, censoring=RIGHT),
            peers,
            target,
            same_maximum,
        )
    for family, theirs in (("gamma", "gamma"), ("generalized_gamma", "gengamma")):
        columns = regression_data(family, 60_000, 10, censored=0.4)
        peers = {"flexsurv": partial(in_r, "flexsurv", "flexsurv", columns, family=theirs)}
        race(
            f"`{family}`, 60,000 x 10, 40% censored", loglik(columns, family, censoring=RIGHT), peers, 120, same_maximum
        )
    columns, shape = regression_data("weibull", 100_000, 10, censored=0.4), "~ x0 + x1 + x2"
    peers = {"flexsurv": partial(in_r, "flexsurv", "flexsurv", columns, family="weibull", shape=shape)}
    ours = loglik(columns, "weibull", censoring=RIGHT, shape_formulas={"shape": shape})
    race("Weibull with 3 covariates on its shape, 100,000 x 10, 40% censored", ours, peers, 30, same_maximum)


def diagnostics():
    """At 1,000 rows R does a tenth of the refits, and its time is scaled up."""
    heading(*COLUMNS)
    for n, share in ((50, 1), (1000, 10)):
        columns = regression_data("gamma_maxwell", n, 3)
        own, ranks = (
            fitted(columns, formula=formula(3), family="gamma_maxwell"),
            np.round(n * np.array([0.2, 0.5, 0.8])).astype(int) - 1,
        )
        peers = {
            "R loop": partial(in_r, "stats", "envelope", columns, refits=999 // share, scale_up=999 / (999 // share))
        }
        ours = alone(lambda own=own, ranks=ranks: analyse(own, kind="envelope").table["expected"][ranks])
        race(f"Envelope of 999, gamma-Maxwell, {n:,} rows", ours, peers, 50, lambda a, b: np.allclose(a, b, atol=0.03))
        peers = {"R loop": partial(in_r, "stats", "deletion", columns, refits=n // share, scale_up=share)}
        ours = alone(
            lambda own=own, count=n // share: analyse(own, kind="influence").table["likelihood_distance"][:count]
        )
        race(f"Exact deletion, gamma-Maxwell, {n:,} rows", ours, peers, 50, within(1e-2))
    columns = regression_data("gamma_maxwell", 1_000_000, 10)
    own = fitted(columns, formula=formula(10), family="gamma_maxwell")
    costs(
        "Influence, gamma-Maxwell, 1,000,000 x 10",
        alone(lambda: analyse(own, kind="influence")),
        loglik(columns, "gamma_maxwell"),
        30,
    )


def costs(work, ours, plain, most):
    own, fit = timed(ours).seconds, timed(plain).seconds
    line(work, duration(own), f"our plain fit {duration(fit)}", f"costs {own / fit:.1f} fits", f"at most {most}")


def estimators():
    heading(*COLUMNS)
    columns = regression_data("weibull", 1000, 5)
    ours = alone(
        lambda: (
            fit_columns(columns, formula=formula(5), family="weibull", estimator={"method": "bayes"}).model.coefficients
        )
    )
    race(
        "5,000 effective draws, Weibull, 1,000 x 5",
        ours,
        {"NumPyro": partial(numpyro_weibull, columns, 5000)},
        20,
        within(3e-2),
    )
    for family in ("weibull", "gamma_maxwell"):
        for n in (500, 100_000):
            columns = regression_data(family, n, 5)
            costs(
                f"Robust {family}, {n:,} x 5",
                loglik(columns, family, 5, estimator={"method": "robust"}),
                loglik(columns, family, 5),
                15,
            )


def choosing():
    heading(*COLUMNS)
    shared = {"exponential": "EXP", "gamma": "GA", "weibull": "WEI", "lognormal": "LOGNO", "inverse_gaussian": "IG"}
    shared |= {"inverse_gamma": "IGAMMA", "generalized_gamma": "GG", "lomax": "PARETO2o"}
    columns = regression_data("gamma", 10_000, 10)
    table = Table.of(columns)

    def ranked():
        found = compared(table, formula=formula(10), families=list(shared))[1]
        return [each.result.criteria.aic for each in found.values()]

    def agree(ours, theirs):
        """Lomax has its maximum at a limit, short of which gamlss stops. Its inverse gamma may fail."""
        excess = dict(zip(shared, np.array(theirs, dtype=float) - ours, strict=True))
        return excess.pop("lomax") > -0.1 and np.nanmax(np.abs(list(excess.values()))) < 0.1

    race(
        "Rank 8 families, 10,000 x 10",
        alone(ranked),
        {"chooseDist": partial(in_r, "gamlss", "choose", columns, families=list(shared.values()))},
        40,
        agree,
    )
    columns = regression_data("weibull", 10_000, 10)
    model, table = fit_columns(columns, formula=formula(10), family="weibull").model, Table.of(columns)
    ours = alone(lambda: predict(model, table, [Quantile(kind="quantile", p=0.9)]).values[0, 0, :5])
    race(
        "Quantiles with intervals, 10,000 rows",
        ours,
        {"flexsurv": partial(in_r, "flexsurv", "quantiles", columns, rows=10_000)},
        100,
        within(1e-3),
    )


def means():
    heading("A mean with its interval, Weibull", "Plain fit", "Bayes fit", "Ratio")
    columns, mean = regression_data("weibull", 1000, 3), [Summary(kind="mean")]
    models = [
        fit_columns(columns, formula=formula(3), family="weibull", estimator={"method": own}).model
        for own in ("mle", "bayes")
    ]
    for rows in (1, 100, 1000):
        table = Table.of(columns).take(slice(rows))
        plain, bayes = (timed(alone(partial(predict, model, table, mean))).seconds for model in models)
        line(f"{rows:,} rows", duration(plain), duration(bayes), f"{bayes / plain:.1f}")


def every_family():
    """Each once, on rows from another family, which is the hard case."""
    heading("Families on 50 x 3", "Median", "Under 1 s", "Slowest")
    columns, seconds = regression_data("weibull", 50, 3, seed=11), {}
    for name in list(POSITIVE_FAMILIES)[::-4]:
        started = time.perf_counter()
        with suppress(Refusal):
            loglik(columns, name, 3)()
        seconds[name] = time.perf_counter() - started
    times, slowest = np.array(list(seconds.values())), max(seconds, key=seconds.get)
    line(
        f"Every fourth, {len(times)} in all",
        duration(np.median(times)),
        (times < 1).sum(),
        f"`{slowest}` {duration(times.max())}",
    )


def _large_fit(n):
    """In a process of its own. The peak counts the raw numbers, and not the interpreter."""
    threadpool_limits(1)
    loglik(regression_data("weibull", 1000, 10), "weibull")()
    before, rng = psutil.Process().memory_info().rss, np.random.default_rng(0)
    columns = {f"x{k}": rng.normal(size=n) for k in range(10)}
    columns["y"] = rng.weibull(1.5, n) * np.exp(0.3 * columns["x0"])
    seconds = timed(loglik(columns, "weibull")).seconds
    return seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before) / (n * 11 * 8)


def scaling():
    heading("Weibull", "Time", "Peak memory over the raw numbers")
    for n in (1_000_000, 10_000_000):
        with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
            seconds, memory = pool.submit(_large_fit, n).result()
        line(f"{n:,} x 10", duration(seconds), f"{memory:.2f}x")


PARTS = (
    fits,
    shapes,
    zeros,
    censored,
    diagnostics,
    estimators,
    choosing,
    means,
    every_family,
    scaling,
    *over_http.PARTS,
)


def main():
    parts = {part.__name__: part for part in PARTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; by default all")
    for name in parser.parse_args().parts or parts:
        parts[name]()


if __name__ == "__main__":
    main()
