"""Maximum likelihood against R, and on the inputs that break other tools."""

import numpy as np
import pytest

from benchmarks import convergence
from benchmarks.local import RIGHT, fit_columns, formula, regression_data
from models.core.records import Refusal
from models.core.table import Categorical
from models.optimise.refits import Refitter
from models.optimise.search import find_maximum
from tests.conftest import R

FREQUENCY = {"column": "count", "kind": "frequency"}
FITS = {
    "right": {"formula": "y ~ x + g", "censoring": RIGHT},
    "left": {"family": "lognormal", "censoring": {"type": "left", "event": "event"}},
    "interval": {"formula": "low ~ x", "family": "loglogistic", "censoring": {"type": "interval", "upper": "high"}},
    "frequency": {"censoring": RIGHT, "weights": FREQUENCY},
    "sandwich": {"covariance": {"type": "sandwich"}},
    "cluster": {"covariance": {"type": "cluster", "column": "cluster"}},
    "hac": {"covariance": {"type": "hac", "lags": 3}},
    "sampling": {"weights": {"column": "count", "kind": "sampling"}},
    "generalized_gamma": {"family": "generalized_gamma", "censoring": RIGHT},
    "shape_formula": {"censoring": RIGHT, "shape_formulas": {"shape": "~ h"}},
    "gamma_maxwell": {"family": "gamma_maxwell"},
    "censored_gamma_maxwell": {"family": "gamma_maxwell", "censoring": RIGHT},
    "truncated": {"family": "gamma_maxwell", "truncation": {"lower": "entry", "upper": "exit"}},
}


def result(columns, **options):
    return fit_columns(columns, **{"formula": "y ~ x", "family": "weibull", "intervals": "normal"} | options).result


def figures(own, name):
    return np.array([getattr(line, name) for line in own.coefficients])


def assert_as_in_r(own, expected):
    known = [k for k, value in enumerate(expected["estimate"]) if value != "NA"]
    assert own.outcome == "converged"
    assert own.loglik == pytest.approx(expected["loglik"], abs=1e-6)
    assert figures(own, "estimate") == pytest.approx([expected["estimate"][k] for k in known], abs=2e-4)
    assert figures(own, "se") == pytest.approx([expected["se"][k] for k in known], rel=1e-3)


@pytest.mark.parametrize("name", FITS)
def test_each_kind_of_row_and_covariance_agrees_with_r(columns, name):
    assert_as_in_r(result(columns, **FITS[name]), R["fits"][name])


@pytest.mark.parametrize("text", R["formulas"])
@pytest.mark.parametrize("most_dense", [24, 1], ids=["dense", "as codes"])
def test_formulas_are_coded_as_in_r(columns, text, most_dense, monkeypatch):
    monkeypatch.setattr("models.formula.plan.MOST_DENSE_CELLS", most_dense)
    assert_as_in_r(result(columns, formula=f"y ~ {text}"), R["formulas"][text])


def test_expected_information_has_its_closed_forms(columns):
    x = np.column_stack([np.ones(120), columns["x"]])
    own = result(columns, family="inverse_exponential", covariance={"type": "expected"})
    assert own.covariance == pytest.approx(np.linalg.inv(x.T @ x), rel=1e-7)
    own = result(columns, family="lognormal", covariance={"type": "expected"})
    assert own.coefficients[-1].se == pytest.approx(240**-0.5, rel=1e-7)


@pytest.mark.parametrize("covariance", [None, {"type": "sandwich"}, {"type": "hac"}])
def test_frequencies_are_repeated_rows_and_weight_zero_is_no_row(columns, covariance):
    columns["count"] = np.where(np.arange(120) < 5, 0, columns["count"])
    columns["y"] = np.where(np.arange(120) == 0, -1, columns["y"])
    repeated = {
        name: column[np.repeat(np.arange(120), columns["count"].astype(int))] for name, column in columns.items()
    }
    options = {"formula": "y ~ ns(u, 3) + poly(x, 2) + scale(cluster)", "censoring": RIGHT, "covariance": covariance}
    one, other = result(columns, **options, weights=FREQUENCY), result(repeated, **options)
    assert one.criteria.bic == pytest.approx(other.criteria.bic)
    assert figures(one, "upper") == pytest.approx(figures(other, "upper"), rel=1e-4)


def test_a_missing_value_drops_its_row_only_where_the_column_is_used(columns):
    for name, row in (("u", 0), ("count", 1), ("event", 2), ("cluster", 3)):
        columns[name] = np.where(np.arange(120) == row, np.nan, columns[name])
    options = {"censoring": RIGHT, "weights": FREQUENCY, "covariance": {"type": "cluster", "column": "cluster"}}
    own, kept = result(columns, **options), np.array([0, *range(4, 120)])
    assert (own.n_dropped, own.notes[0].rows) == (3, [2, 3, 4])
    assert own.coefficients == result({name: column[kept] for name, column in columns.items()}, **options).coefficients


def test_the_order_of_terms_moves_no_estimate(columns):
    one, other = (result(columns, formula=text).coefficients for text in ("y ~ x + g + u", "y ~ u + g + x"))
    assert {line.term: line.estimate for line in one[:-1]} == pytest.approx(
        {line.term: line.estimate for line in other[:-1]}
    )


@pytest.mark.parametrize("family", ["weibull", "gamma_maxwell", "inverse_gaussian", "generalized_gamma"])
@pytest.mark.parametrize("unit", [1e-9, 1e12])
def test_units_do_not_matter(columns, family, unit):
    plain = result(columns, family=family, formula="y ~ x + u")
    other = result(
        columns | {"y": columns["y"] * unit, "u": columns["u"] * 86_400 + 1.7e9}, family=family, formula="y ~ x + u"
    )
    assert other.loglik + 120 * np.log(unit) == pytest.approx(plain.loglik, abs=1e-6)
    assert figures(other, "statistic")[1:3] == pytest.approx(figures(plain, "statistic")[1:3], rel=1e-4)


@pytest.mark.parametrize("rows", [300, 300_000])
def test_a_level_with_no_events_runs_away_however_rare_it_is(rows):
    columns = regression_data("weibull", rows, 1, censored=0.3)
    columns["rare"], columns["event"][7] = (np.arange(rows) == 7) * 1.0, 0
    own = result(columns, formula="y ~ x0 + rare", censoring=RIGHT)
    assert own.outcome == "boundary"
    assert np.isnan(figures(own, "se")).tolist() == [False, False, True, False]
    assert "scale: rare" in own.notes[-1].message


def test_a_shape_at_its_limit_is_named_and_gives_the_limiting_likelihood(columns):
    own = result(columns, family="lomax")
    assert (own.outcome, np.isnan(own.shapes["shape"].se)) == ("boundary", True)
    assert own.loglik == pytest.approx(result(columns, family="exponential").loglik, abs=1e-3)


def test_a_large_fit_in_threads_solves_the_score_equations():
    columns = regression_data("gamma", 300_000, 3)
    x = np.array([np.ones(300_000), columns["x0"], columns["x1"], columns["x2"]])
    mean = np.exp(figures(result(columns, formula=formula(3), family="gamma"), "estimate")[:4] @ x)
    assert x @ (columns["y"] / mean - 1) == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize(
    ("change", "options", "code", "words"),
    [
        ({"y": np.r_[np.ones(6), 0, np.arange(1, 114)]}, {}, "non_positive_response", "row 7.*rounded.*left censoring"),
        ({"y": -np.ones(120)}, {}, "non_positive_response", "negative"),
        ({"y": np.full(120, 3.0)}, {}, "perfect_fit", "constant"),
        ({"y": np.exp(np.arange(120) / 50), "x": np.arange(120.0)}, {}, "perfect_fit", "exactly"),
        ({"x": np.r_[np.inf, np.ones(119)]}, {}, "not_finite", "'x'.*row 1"),
        ({"x": np.full(120, 0.1)}, {}, "collinear", "'x'"),
        ({}, {"formula": "y ~ x + u + I(x - 2 * u)"}, "collinear", "'x', 'u'"),
        ({}, {"formula": "y ~ xx"}, "unknown_column", "Did you mean 'x'"),
        ({}, {"formula": "y ~ log(x)"}, "not_finite", r"log\(x\).*rows"),
        ({}, {"formula": "g ~ x"}, "not_numeric", "'g'"),
        ({"event": np.zeros(120)}, {"censoring": RIGHT}, "all_censored", "censored"),
        ({"event": np.arange(120) % 2 + 1.0}, {"censoring": RIGHT}, "ambiguous_event", "event_value"),
        ({"count": np.full(120, 0.5)}, {"weights": FREQUENCY}, "invalid_weight", "whole"),
        ({}, {"truncation": {"lower": "exit"}}, "outside_truncation", "limits"),
        ({}, {"censoring": RIGHT, "covariance": {"type": "expected"}}, "not_applicable", "observed"),
        (
            {"id": Categorical(np.arange(120), tuple(map(str, range(120))))},
            {"formula": "y ~ id"},
            "too_few_rows",
            "121",
        ),
        ({}, {"formula": "y ~ C(x):C(u):C(entry)"}, "too_large", "columns"),
    ],
)
def test_refusals_name_the_cause(columns, change, options, code, words):
    with pytest.raises(Refusal, match=words) as caught:
        result(columns | change, **options)
    assert caught.value.code == code


@pytest.mark.parametrize(
    ("family", "censored", "wrong"),
    [
        ("kumaraswamy_exponential", False, False),
        ("odd_loglogistic_burr", False, False),
        ("exponentiated_weibull", True, True),
    ],
)
def test_a_top_far_out_at_a_limit_is_found_and_called_a_boundary(family, censored, wrong):
    line = convergence.run(convergence.Case(family, 30, censored, wrong, seed=3))
    assert (convergence.succeeded(line), line["outcome"]) == (True, "boundary")


@pytest.mark.parametrize(
    ("family", "n", "wrong", "best"),
    [
        ("kumaraswamy_birnbaum_saunders", 3000, True, -41724.623),
        ("maxwell_inverse_gaussian", 300, True, -4085.329),
        ("kumaraswamy_generalized_gamma", 3000, False, -44695.072),
    ],
)
def test_a_top_beyond_the_grid_of_starts_is_found(family, n, wrong, best):
    """`best` is the slow search's, from `python -m benchmarks.convergence --seed 5 --match FAMILY`."""
    problem = convergence.Case(family, n, censored=True, wrong=wrong, seed=5).problem()
    assert find_maximum(problem.likelihood, problem.intercepts).value + problem.likelihood.jacobian[0] > best - 0.02


@pytest.mark.parametrize("family", ["burr", "maxwell_weibull"])
def test_a_refit_agrees_with_its_fit_that_a_very_flat_top_is_a_boundary(family):
    problem = convergence.Case(family, 30, censored=False, wrong=True, seed=3).problem()
    with np.errstate(all="ignore"):
        top = find_maximum(problem.likelihood, problem.intercepts)
        again = Refitter.of(problem, top.coefficients, at_boundary=True).refit(problem.likelihood)
    assert np.isnan(again.covariance_factors).all()
    assert (top.converged, again.converged[0], again.reached[0]) == (False, False, True)
