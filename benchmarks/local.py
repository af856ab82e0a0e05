"""The engine in process, as a worker calls it."""

import numpy as np
from pydantic import TypeAdapter

from models.choosing.candidates import ComparisonSpec, read_candidates, response_kind
from models.choosing.comparison import compare, ranking_rule, try_candidates
from models.core.arrays import quietly
from models.core.progress import unreported
from models.core.specification import FitSpec, Limits
from models.core.table import Table
from models.diagnostics.catalogue import AnalysisSpec
from models.distributions.catalogue import FAMILIES
from models.distributions.quantiles import log_quantiles
from models.estimators.fit import fit
from models.inference.fitted import Fitted
from models.likelihood.formulas import read_formulas
from models.likelihood.problem import prepare
from models.prediction.quantities import Quantity

ANALYSIS = TypeAdapter(AnalysisSpec)
QUANTITIES = TypeAdapter(list[Quantity])
RIGHT = {"type": "right", "event": "event"}
SHAPES = {
    "weibull": [1.5],
    "gamma": [2.5],
    "gamma_maxwell": [2.0],
    "lognormal": [0.7],
    "loglogistic": [2.5],
    "exponential": [],
    "maxwell": [],
    "inverse_exponential": [],
    "generalized_gamma": [0.7, 0.5],
}


def problem_of(columns, **options):
    table = Table.of(columns)
    return prepare(read_formulas(FitSpec(**options), table.names, Limits()), table, Limits())


def fit_columns(columns, **options):
    return fit(problem_of(columns, **options))


def fitted(columns, **options):
    problem = problem_of(columns, **options)
    return Fitted.of(problem, fit(problem).model)


def compared(table, progress=unreported, **options):
    """A comparison's result, and its fits by their ids."""
    spec = ComparisonSpec(**options)
    candidates = {
        str(k): each for k, each in enumerate(read_candidates(spec, table.names, Limits(), response_kind(spec, table)))
    }
    folds = ranking_rule(spec, list(candidates.values()))[1]
    return compare(spec, candidates, table, try_candidates(candidates, folds, table, Limits(), progress))


@quietly()
def analyse(own, **spec):
    return ANALYSIS.validate_python(spec).run(own, unreported)


def slopes(p):
    return np.linspace(-0.3, 0.4, p)


@quietly()
def true_quantiles(family, log_odds, log_scale):
    own = FAMILIES[family]
    shapes = [s.link.apply(np.array([value])) for s, value in zip(own.shapes, SHAPES[family], strict=True)]
    return np.exp(log_quantiles(own, log_odds, [np.asarray(log_scale), *shapes], tabulated=True))


def regression_data(family, n, p, seed=0, censored=0.0):
    """Normal covariates x0, x1, ..., a log scale of 1 + x·slopes, and independent right censoring."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(p, n))
    y = true_quantiles(family, rng.logistic(size=n), 1 + slopes(p) @ x)
    columns = {f"x{k}": x[k] for k in range(p)}
    if not censored:
        return {"y": y, **columns}
    # The factor is set on a fixed large sample, so that it does not depend on these responses.
    fixed = np.random.default_rng(0)
    pair = true_quantiles(
        family, fixed.logistic(size=(2, 4000)), np.array([[1], [0]]) * (slopes(p) @ fixed.normal(size=(p, 4000)))
    )
    limit = true_quantiles(family, rng.logistic(size=n), 1) * np.quantile(pair[0] / pair[1], 1 - censored)
    return {"y": np.minimum(y, limit), **columns, "event": (y <= limit) * 1.0}


def formula(p):
    return "y ~ " + " + ".join(f"x{k}" for k in range(p))
