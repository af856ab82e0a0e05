"""The robust, Bayes and two-stage estimators, by simulation.

python -m benchmarks.estimators [robust] [bayes] [two_stage] [--replicates N]
"""

import argparse
from functools import partial

import numpy as np
from scipy.stats import chisquare

from benchmarks.calibration import outcomes, workers
from benchmarks.local import RIGHT, SHAPES, fit_columns, formula, regression_data, slopes, true_quantiles
from models.distributions.quantiles import normal_log_odds

P = 2
ERRORS = {
    "none": None,
    "gross, high": lambda y, at: at(np.linspace(5, 8, 50)),
    "gross, low": lambda y, at: at(np.linspace(-5, -8, 50)),
    "all at 5.2": lambda y, at: at(5.2),
    "× 30": lambda y, at: y * 30,
    "÷ 30": lambda y, at: y / 30,
}


def robust_trial(family, errors, censored, seed):
    """A tenth of the responses are spoilt. Gross errors have true quantile residuals from 5 to 8."""
    columns = regression_data(family, 500, P, seed, censored)
    if ERRORS[errors]:
        log_scale = 1 + slopes(P) @ [columns[f"x{k}"][:50] for k in range(P)]
        columns["y"][:50] = ERRORS[errors](
            columns["y"][:50], lambda r: true_quantiles(family, normal_log_odds(np.full(50, r)), log_scale)
        )
        columns.get("event", np.ones(50))[:50] = 1
    truth, found = np.array([1, *slopes(P), *np.log(SHAPES[family])]), {}
    for method in ("robust", "mle"):
        spec = {"formula": formula(P), "family": family, "censoring": RIGHT if censored else None}
        lines = fit_columns(columns, **spec, estimator={"method": method}).result.coefficients
        estimate, lower, upper = np.transpose([(each.estimate, each.lower, each.upper) for each in lines])
        found |= {method: estimate - truth, f"{method} covered": (lower <= truth) & (truth <= upper)}
    return found


def robust(pool, replicates=400):
    print(
        "\n| Family | Errors | Censored | Largest bias | Least coverage | Least efficiency | "
        "Largest bias of `mle` | Failed |"
    )
    print("|---|---|---|---|---|---|---|---|")
    cases = [(f, e, 0) for f in ("weibull", "gamma", "gamma_maxwell", "inverse_exponential") for e in ERRORS]
    for case in [*cases, ("weibull", "none", 0.3), ("weibull", "gross, high", 0.3)]:
        values, failed = outcomes(pool, partial(robust_trial, *case), replicates)
        bias, plain_bias = (np.abs(values[method].mean(axis=0)).max() for method in ("robust", "mle"))
        efficiency = f"{(values['mle'].var(axis=0) / values['robust'].var(axis=0)).min():.0%}" * (case[1] == "none")
        coverage = values["robust covered"].mean(axis=0).min()
        print(
            f"| {' | '.join(map(str, case))} | {bias:.3f} | {coverage:.1%} | {efficiency} | "
            f"{plain_bias:.2f} | {failed} |",
            flush=True,
        )


def rank_trial(seed):
    """Simulation-based calibration: a truth drawn from the prior has a uniform rank in its posterior."""
    rng, means, sds = np.random.default_rng(seed), np.array([1, 0, 0.3]), np.array([0.5, 0.5, 0.3])
    truth, x = rng.normal(means, sds), rng.normal(size=20)
    y, limit = np.exp(truth[0] + truth[1] * x) * rng.weibull(np.exp(truth[2]), 20), rng.exponential(8, 20)
    names = [("scale", "Intercept"), ("scale", "x"), ("shape", "Intercept")]
    prior = [{"parameter": p, "term": t, "mean": m, "sd": s} for (p, t), m, s in zip(names, means, sds, strict=True)]
    columns = {"y": np.minimum(y, limit), "x": x, "event": (y <= limit) * 1.0}
    own = fit_columns(
        columns,
        formula="y ~ x",
        family="weibull",
        censoring=RIGHT,
        estimator={"method": "bayes", "prior": prior},
        seed=seed,
    )
    return {"rank": (own.model.posterior < truth).mean(axis=0)}


def bayes(pool, replicates=1000):
    values, failed = outcomes(pool, rank_trial, replicates)
    print("\n| Coefficient | 95% interval covers | Uniform ranks, p-value |\n|---|---|---|")
    for name, ranks in zip(("intercept", "slope", "log shape"), values["rank"].T, strict=True):
        uniform = chisquare(np.histogram(ranks, 10, (0, 1))[0]).pvalue
        print(f"| {name} | {np.mean(np.abs(ranks - 0.5) < 0.475):.1%} | {uniform:.2f} |")
    print(f"\n{failed} of {replicates} failed")


def shrinkage_trial(n, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    columns = {"y": np.exp(1 + 0.8 * x) * np.log(2) / rng.exponential(size=n), "x": x}
    estimator = {"method": "two_stage", "prior": {"shape": 2.61, "rate": "empirical"}}
    result = fit_columns(columns, formula="y ~ x", family="inverse_exponential", estimator=estimator).result
    own, plain = result.coefficients[1], result.maximum_likelihood[1]
    return {"own": own.estimate, "covered": own.lower <= 0.8 <= own.upper, "plain": plain.estimate}


def two_stage(pool, replicates=50):
    print(
        "\n| Rows | True slope | `two_stage` averages | Its interval covers | `mle` averages |\n|---|---|---|---|---|"
    )
    for n in (91, 10_000):
        values = {
            name: each.mean() for name, each in outcomes(pool, partial(shrinkage_trial, n), replicates)[0].items()
        }
        print(f"| {n:,} | 0.8 | {values['own']:.2f} | {values['covered']:.0%} | {values['plain']:.2f} |")


def main():
    parts = {part.__name__: part for part in (robust, bayes, two_stage)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--replicates", type=int)
    chosen = parser.parse_args()
    with workers() as pool:
        for name in chosen.parts or parts:
            parts[name](pool, *filter(None, [chosen.replicates]))


if __name__ == "__main__":
    main()
