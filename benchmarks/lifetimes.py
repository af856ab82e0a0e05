"""Splines and cured shares, and the examples of flexsurv's own manual.

python -m benchmarks.lifetimes
"""

from functools import partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.local import RIGHT, fit_columns, formula, regression_data
from benchmarks.timing import duration, heading, in_r, line, race, same_maximum, timed
from models.core.table import Categorical

BC, SPLINE = "Surv(recyrs, censrec) ~ group, data = bc", {"family": "royston_parmar"}
ON_BC = {"formula": "recyrs ~ group", "censoring": {"type": "right", "event": "censrec"}}
ON_OVARIAN = {"formula": "futime ~ 1", "censoring": {"type": "right", "event": "fustat"}}
EXAMPLES = {
    f"flexsurvreg({BC}, dist = 'weibullPH')": ON_BC | {"family": "weibull", "form": "hazards"},
    f"flexsurvreg({BC}, dist = 'gompertz')": ON_BC | {"family": "extended_gompertz", "form": "hazards"},
    f"flexsurvreg({BC}, dist = 'gengamma')": ON_BC | {"family": "generalized_gamma"},
    f"flexsurvreg({BC}, anc = list(sigma = ~group), dist = 'gengamma')": ON_BC
    | {"family": "generalized_gamma", "shape_formulas": {"sigma": "~ group"}},
    f"flexsurvspline({BC}, k = 1, scale = 'odds')": ON_BC | SPLINE | {"knots": 1, "form": "odds"},
    f"flexsurvspline({BC}, k = 1, scale = 'odds', anc = list(gamma1 = ~group))": ON_BC
    | SPLINE
    | {"knots": 1, "form": "odds", "shape_formulas": {"gamma1": "~ group"}},
    f"flexsurvspline({BC}, k = 1, scale = 'hazard')": ON_BC | SPLINE | {"knots": 1},
    f"flexsurvspline({BC}, k = 0, scale = 'hazard')": ON_BC | SPLINE | {"knots": 0},
    "flexsurvreg(Surv(futime, fustat) ~ 1, data = ovarian, dist = 'gengamma')": ON_OVARIAN
    | {"family": "generalized_gamma"},
    "flexsurvreg(Surv(futime, fustat) ~ 1, data = ovarian, dist = 'weibull')": ON_OVARIAN | {"family": "weibull"},
}


def column_of(cells):
    if pd.api.types.is_numeric_dtype(cells):
        return cells.to_numpy(float)
    codes, levels = pd.factorize(cells)
    return Categorical(codes, tuple(levels))


def examples():
    heading("Example", "flexsurv's log-likelihood", "skewfit's")
    for call, options in EXAMPLES.items():
        loglik, rows = in_r("flexsurv", "example", {"y": [1]}, call=call, once=True).value
        ours = fit_columns({name: column_of(own) for name, own in pd.DataFrame(rows).items()}, **options)
        line(call, f"{loglik:.4f}", f"{ours.result.loglik:.4f}")


def speed(n=60_000):
    heading("Work", "skewfit", "Peers", "Ratio to the fastest", "Target")
    columns, options = regression_data("loglogistic", n, 5, censored=0.4), {"formula": formula(5), "censoring": RIGHT}
    peers = {"flexsurv": partial(in_r, "flexsurv", "spline", columns)}
    race(
        f"Royston-Parmar, {n:,} x 5",
        lambda: fit_columns(columns, **SPLINE | options).result.loglik,
        peers,
        80,
        same_maximum,
    )
    columns, rng = regression_data("weibull", n, 5, censored=0.2), np.random.default_rng(1)
    is_cured = rng.random(n) < 0.35
    columns |= {"y": np.where(is_cured, rng.uniform(2, 30, n), columns["y"]), "event": columns["event"] * ~is_cured}
    plain, cured = (
        timed(partial(fit_columns, columns, family="weibull", cure=own, **options)).seconds for own in (None, "~ x0")
    )
    line(
        f"Weibull with a cured share, {n:,} x 5",
        duration(cured),
        f"our plain fit {duration(plain)}",
        f"costs {cured / plain:.1f} fits",
        "at most 3",
    )


if __name__ == "__main__":
    threadpool_limits(1)
    examples()
    speed()
