"""Centres, polynomials and splines against plain constructions, and the options that they refuse."""

import numpy as np
import pytest
from scipy import interpolate, stats

from benchmarks.local import problem_of
from models.core.records import Refusal
from models.core.table import Table
from tests.statistics.entry_points import FREQUENCY, repeated

X = np.random.default_rng(0).gamma(2, size=60) - 1
ROWS = {"y": 1 + np.arange(60.0), "x": X, "count": 1 + np.arange(60.0) % 4, "few": np.arange(60.0) % 3, "one": X * 0}


def plan_of(term, rows=ROWS, **options):
    return problem_of(rows, formula=f"y ~ {term}", family="exponential", **options).plans[0]


def values(plan, x=X):
    return np.column_stack(list(plan.columns(Table.of({"x": x})).dense.values())[1:])


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("center(x)", [X - X.mean()]),
        ("scale(x)", [stats.zscore(X, ddof=1)]),
        ("poly(x)", [stats.zscore(X) / np.sqrt(60)]),
        ("poly(x, 3, raw = TRUE)", [X, X**2, X**3]),
        ("poly(x, 1, FALSE)", [stats.zscore(X) / np.sqrt(60)]),
        ("I(-x / 3 + 2 * abs(x)^1.5 - center(x) - 1)", [-X / 3 + 2 * np.abs(X) ** 1.5 - X + X.mean() - 1]),
    ],
)
def test_a_term_has_the_columns_that_it_spells(term, expected):
    assert values(plan_of(term)) == pytest.approx(np.column_stack(expected))


def test_orthogonal_polynomials_are_gram_and_schmidts():
    q, r = np.linalg.qr(np.vander(X, 5, increasing=True))
    assert values(plan_of("poly(x, 4)")) == pytest.approx((q * np.sign(r.diagonal()))[:, 1:])


@pytest.mark.parametrize(
    ("term", "degree", "knots", "ends"),
    [
        ("bs(x)", 3, [], None),
        ("bs(x, 6)", 3, np.quantile(X, [0.25, 0.5, 0.75]), None),
        ("bs(x, degree = 1, knots = 0.5)", 1, [0.5], None),
        ("bs(x, knots = c(2, -0.25), degree = 2, Boundary.knots = c(20, -5))", 2, [-0.25, 2], (-5, 20)),
        ("bs(x, 4, Boundary.knots = c(0, 2))", 3, [np.median(X[(X > 0) & (X < 2)])], (0, 2)),
    ],
)
def test_b_splines_are_scipys_on_their_knots_without_the_first(term, degree, knots, ends):
    low, high = ends or (X.min(), X.max())
    x = np.linspace(low, high, 30)
    expected = interpolate.BSpline.design_matrix(x, np.r_[[low] * (degree + 1), knots, [high] * (degree + 1)], degree)
    assert values(plan_of(term), x) == pytest.approx(expected.toarray()[:, 1:])


@pytest.mark.parametrize(("term", "df"), [("ns(x)", 1), ("ns(x, 3)", 3)])
def test_natural_splines_span_the_natural_interpolant_and_continue_along_its_tangents(term, df):
    knots, x = np.quantile(X, np.linspace(0, 1, df + 1)), np.linspace(-4, 12, 50)
    curve, inside = interpolate.CubicSpline(knots, np.cos(knots), bc_type="natural"), x.clip(*knots[[0, -1]])
    expected, own = curve(inside) + curve(inside, 1) * (x - inside), np.c_[np.ones(50), values(plan_of(term), x)]
    assert (own.shape[1], own @ np.linalg.lstsq(own, expected)[0]) == (df + 1, pytest.approx(expected))


@pytest.mark.parametrize("term", ["scale(x)", "poly(x, 3)", "bs(x, 9)", "ns(x, 7, Boundary.knots = c(-0.5, 3))"])
def test_a_basis_learns_from_frequencies_what_it_learns_from_repeated_rows(term):
    assert values(plan_of(term, weights=FREQUENCY)) == pytest.approx(values(plan_of(term, repeated(ROWS))))


def test_rows_on_the_boundary_knots_count_for_the_inner_ones_and_are_not_extrapolated():
    rows = {"y": np.arange(1.0, 8), "x": np.array([-9.0, 0, 1, 3, 7, 8, 20])}
    plan = plan_of("ns(x, 2, Boundary.knots = c(0, 8))", rows)
    assert plan.variables[0].expression.learned["knots"] == [3]
    assert [note.rows for note in plan.notes_beyond_range(Table.of(rows))] == [[1, 7]]


@pytest.mark.parametrize(
    ("term", "words"),
    [
        ("scale(one)", "the variable is constant"),
        ("poly(few, 3)", "less than the number of distinct values"),
        ("poly(few, 4)", "less than the number of distinct values"),
        *((f"poly(x, {degree})", "whole number from 1 to 20") for degree in ("0", "21", "1.5", "'a'", "TRUE")),
        ("bs(x, degree = 0)", "degree must be a whole number from 1"),
        ("bs(x, 2)", "df must be a whole number from 3"),
        ("ns(x, 201)", "df must be a whole number from 1 to 200"),
        ("ns(x, knots = c(1, 'a'))", "knots must be at most 200 numbers"),
        (f"ns(x, knots = c({', '.join(map(str, range(201)))}))", "knots must be at most 200 numbers"),
        *((f"ns(x, knots = {knots})", "not distinct and inside") for knots in ("c(1, 1)", "99", "-99")),
        *(
            (f"ns(x, Boundary.knots = {ends})", "needs a range with values")
            for ends in ("c()", "1", "c(0, 1, 2)", "c(98, 99)")
        ),
        ("ns(one)", "needs a range with values"),
        ("center(x, 1)", "takes one variable"),
        ("log(x, 2)", "takes one variable"),
        ("log(x, base = 2)", "takes one variable"),
        ("poly(x, 2, degree = 2)", "a variable and then 'degree', 'raw'"),
        ("ns(x, degree = 2)", "a variable and then 'df'"),
        ("poly(x, few)", "must be a number"),
        ("log(poly(x, 2))", "makes several columns"),
        ("I(1 + C(few))", "makes several columns"),
        ("C(one)", "has the one level '0'"),
        ("C(few, 7)", "not among the levels '0', '1', '2'"),
        ("C(few, c(1, 2))", "not among the levels"),
        ("log(few)", r"not a finite number in 20 rows \(1, 4, "),
    ],
    ids=lambda text: text[:30],
)
def test_options_that_make_no_basis_are_refused_with_their_fault(term, words):
    with pytest.raises(Refusal, match=words):
        plan_of(term)


def test_the_highest_degree_that_is_allowed_is_fitted():
    assert (plan_of("poly(few, 2)").width, plan_of("poly(y2, 20)", ROWS | {"y2": ROWS["y"]}).width) == (3, 21)
