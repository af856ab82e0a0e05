"""Figures that need no fit: a table's summary, Kaplan and Meier's curve, and a family at given parameters."""

import numpy as np
import pytest
from scipy import stats

from models.core.table import Categorical
from models.diagnostics.summary import correlations, describe
from models.distributions.catalogue import family_named
from models.distributions.evaluation import EvaluationSpec, evaluate
from models.numerics.kaplan_meier import kaplan_meier
from tests.statistics.oracles import R_INFERENCE


def test_a_column_of_numbers_is_described_as_scipy_does(columns):
    values = np.r_[np.nan, 40, -columns["y"]]
    known = values[1:]
    low, q1, median, q3, high = np.quantile(known, np.linspace(0, 1, 5))
    found, sd = describe(values), known.std(ddof=1)
    assert found.model_dump(exclude={"outliers"}, exclude_none=True) == pytest.approx(
        {"count": 121, "missing": 1, "mean": known.mean(), "sd": sd, "cv_percent": -100 * sd / known.mean()}
        | {"skewness": stats.skew(known), "kurtosis": stats.kurtosis(known, fisher=False)}
        | {"min": low, "q1": q1, "median": median, "q3": q3, "max": high, "range": high - low}
    )
    lower, upper = q1 - 1.5 * stats.iqr(known), q3 + 1.5 * stats.iqr(known)
    rows = (np.flatnonzero((values < lower) | (values > upper)) + 1).tolist()
    assert (found.outliers.lower_fence, found.outliers.upper_fence) == pytest.approx((lower, upper))
    assert (found.outliers.rows, found.outliers.count) == (rows, len(rows))


def test_a_column_that_is_empty_constant_single_or_huge():
    assert describe(np.full(3, np.nan)).model_dump(exclude_none=True) == {"count": 0, "missing": 3}
    constant = describe(np.full(3, 2.0))
    assert (constant.sd, np.isnan(constant.skewness), constant.outliers.count) == (0, True, 0)
    assert np.isnan(describe(np.ones(1)).sd)
    assert describe(np.array([1e200, 2e200, 3e200])).sd == pytest.approx(1e200)


def test_levels_are_counted_commonest_first_and_at_most_a_hundred_are_listed():
    found = describe(Categorical(np.array([2, -1, 0, 2, 3]), ("a", "unused", "c", "d")))
    assert (found.count, found.missing, found.n_levels) == (4, 1, 3)
    assert [(each.level, each.count) for each in found.levels] == [("c", 2), ("a", 1), ("d", 1)]
    many = describe(Categorical(np.arange(150), tuple(map(str, range(150)))))
    assert (many.n_levels, len(many.levels)) == (150, 100)


def test_each_correlation_is_over_the_rows_that_have_both_values(columns):
    table = {"x": columns["x"] + 1e9, "high": columns["high"], "y": np.r_[np.full(9, np.nan), columns["y"][9:]]}

    def pearson(one, other):
        both = np.isfinite(one + other)
        return np.corrcoef(one[both], other[both])[0, 1]

    expected = np.array([[pearson(one, other) for other in table.values()] for one in table.values()])
    assert correlations(table) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("name", ["plain", "entry"])
def test_kaplan_meier_agrees_with_survfit_under_ties_weights_and_late_entry(columns, name):
    entry, expected = np.floor(2 * columns["entry"]) if name == "entry" else None, R_INFERENCE["kaplan_meier"][name]
    times, survival = kaplan_meier(np.ceil(columns["y"]), columns["event"] == 1, columns["count"], entry)
    assert (times.tolist(), survival) == (expected["time"], pytest.approx(expected["survival"], abs=1e-9))


def test_every_function_of_a_scaled_family_inside_and_outside_its_support():
    at, p, law = [-1, 0, 0.3, 7], [0, 0.2, 1], stats.gamma(2.5, scale=3 / 2.5)
    spec = EvaluationSpec(parameters={"scale": 3, "shape": 2.5}, at=at, p=p, moments=[1, 3], mgf=[-1, 0.2])
    found = evaluate(family_named("gamma"), spec)
    expected = {
        "pdf": law.pdf(at),
        "log_pdf": law.logpdf(at),
        "cdf": law.cdf(at),
        "log_cdf": law.logcdf(at),
        "survival": law.sf(at),
        "log_survival": law.logsf(at),
        "hazard": law.pdf(at) / law.sf(at),
        "quantile": law.ppf(p),
        "moments": [3, law.moment(3)],
        "mgf": (1 - np.array([-1, 0.2]) * 3 / 2.5) ** -2.5,
    }
    for name, values in expected.items():
        assert getattr(found, name) == pytest.approx(values, rel=1e-9), name
    counts = {each.message.split("`")[1]: each.count for each in found.notes}
    assert (counts, found.sample) == ({"log_pdf": 2, "log_cdf": 2, "quantile": 1}, None)


@pytest.mark.parametrize(("shape", "limit"), [(0.5, np.inf), (1, 0.25), (2, 0)])
def test_the_density_and_the_hazard_at_zero_are_their_limits(shape, limit):
    found = evaluate(family_named("weibull"), EvaluationSpec(parameters={"scale": 4, "shape": shape}, at=[0]))
    assert found.pdf + found.hazard == pytest.approx([limit, limit])
