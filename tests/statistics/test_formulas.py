from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.local import problem_of
from models.core.records import Refusal
from models.core.specification import FitSpec, Limits
from models.core.table import Categorical, Table
from models.formula.plan import make_plan
from models.formula.syntax import Name, label, parse
from models.likelihood.formulas import read_formulas

WORDS = [
    "y",
    "x",
    "g",
    "`",
    "`",
    "(",
    ")",
    "(",
    ")",
    "+",
    "-",
    "*",
    ":",
    "^",
    "/",
    ",",
    "=",
    ".",
    "0",
    "1",
    "2",
    "3",
    "~",
    "I",
    "log",
    "C",
    "ns",
    "bs",
    "poly",
    "offset",
    "c",
    "df",
    "knots",
    "reference",
    "'a'",
    "TRUE",
    "1e999",
]
SMALL = {"y": np.arange(1.0, 31), "x": np.sin(np.arange(30)), "g": Categorical(np.arange(30) % 3, ("a", "b", "c"))}


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("y ~ g:x + x", ["Intercept", "x", "g[b]:x", "g[c]:x"]),
        ("y ~ C(g, reference='b') - 1", [f'C(g, reference = "b")[{level}]' for level in "bac"]),
        ("y ~ . - g", ["Intercept", "x"]),
        ("y/100 ~ I(x*x+1)", ["Intercept", "I(x * x + 1)"]),
    ],
)
def test_term_names(text, names):
    assert problem_of(SMALL, formula=text, family="weibull").plans[0].names == names


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("y x", "no '~'"),
        ("y ~ x +", "ends too soon"),
        ("y ~ x $ g", "position 7"),
        ("log(y) ~ x", "log link"),
        ("y ~ __import__('os')", "cannot call '__import__'"),
        ("y ~ y", "right side too"),
        ("y ~ x^0.5", r"I\(x\^2\)"),
        ("y ~ x:offset(x)", "term of its own"),
        ("y ~ " + "(" * 5000 + "x" + ")" * 5000, "nested"),
        ("y ~ .^12", "more than 2,000 terms"),
    ],
    ids=range(10),
)
def test_broken_formulas_are_explained_before_any_row_is_read(text, words):
    with pytest.raises(Refusal, match=words):
        read_formulas(FitSpec(formula=text, family="weibull"), ["y", "x", *map(str, range(40))], Limits())


@given(st.text(min_size=1))
def test_any_name_survives_backticks(name):
    assert parse(f"~ {label(Name(name), backticks=True)}")[1] == Name(name)


def expressions(inner):
    pairs = st.builds("{}{}{}".format, inner, st.sampled_from([*"+-*:^/,", ",df=", ",knots=", ",reference="]), inner)
    return pairs | st.builds(
        "{}({})".format,
        st.sampled_from(["", "-", *["I", "log", "C", "ns", "bs", "poly", "offset", "c", "scale"]]),
        inner,
    )


@settings(max_examples=1500)
@given(
    st.recursive(st.sampled_from(["x", "g", ".", "0", "1", "3", "'a'", "TRUE"]), expressions, max_leaves=6)
    | st.lists(st.sampled_from(WORDS)).map(" ".join)
)
def test_any_text_gives_a_design_or_a_refusal(right):
    with suppress(Refusal):
        problem = problem_of(SMALL, formula=f"y ~ {right}", family="weibull")
        assert len(problem.labels) == problem.likelihood.width


DAYS = np.array(["2024-02-29", "1969-12-31", "2027-01-02", "2024-03-04"], dtype="datetime64[D]").astype(float)
MIXED = Table.of(
    {
        "y": np.ones(4),
        "x": np.array([-3.0, 0, 2, 7]),
        "day": DAYS,
        "sex": Categorical(np.array([0, 1, 1, 0]), ("f", "m")),
    }
)


def plan_of(right):
    side = read_formulas(FitSpec(formula=f"y ~ {right}", family="weibull"), MIXED.names, Limits()).scale_side
    assert (
        read_formulas(
            FitSpec(formula=f"y ~ {side.text(side.terms)}", family="weibull"), MIXED.names, Limits()
        ).scale_side
        == side
    )
    return make_plan(side, MIXED, None, Limits())


@pytest.mark.parametrize(
    ("right", "in_r"),
    [
        ("I(x > 0 & x < 5 | x == -3)", [1, 0, 1, 0]),
        ("I(!x >= 2)", [1, 1, 0, 0]),
        ("(x != 0)", [1, 0, 1, 1]),
        ("I(2 * x %% 5)", [4, 0, 4, 4]),
        ("I(-x %% 5)", [3, 0, 3, 3]),
        ("I((x > 0) + (x > 1))", [0, 0, 2, 2]),
        ("cos(pi * x)", [-1, 1, 1, -1]),
        ("pmax(pmin(x, 5), 0, -x)", [3, 0, 2, 5]),
        ('I(x * (sex == "m"))', [0, 0, 2, 0]),
        ("I(weekday(day) + 10 * month(day))", [24, 123, 16, 31]),
    ],
)
def test_conditions_and_functions_have_the_values_and_precedence_of_r(right, in_r):
    assert plan_of(right).columns(MIXED).dense[1] == pytest.approx(in_r)


@pytest.mark.parametrize(
    ("right", "by_row"),
    [
        ("weekday(day)", ["Thu", "Wed", "Sat", "Mon"]),
        ("month(day)", ["Feb", "Dec", "Jan", "Mar"]),
        ("cut(x, c(-Inf, 0, 2.5, Inf))", ["(-Inf,0]", "(-Inf,0]", "(0,2.5]", "(2.5,Inf]"]),
        ("cut(x, c(-3, 0, 7), right = FALSE, include.lowest = TRUE)", ["[-3,0)", "[0,7]", "[0,7]", "[0,7]"]),
    ],
)
def test_a_made_factor_has_named_levels(right, by_row):
    (variable,) = plan_of(right).variables
    assert [variable.levels[code] for code in variable.codes(MIXED)] == by_row


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("cut(x, c(-3, 0, 7))", "no interval for row 1"),
        ("cut(x, 3)", "three or more breaks"),
        ("s(x):s(day)", "write te"),
        ("s(sex == 'm')", "three distinct values"),
        ("s(x, period = 2, monotone = 'up')", "cannot be monotone"),
        ("s(x, bs = 'cr')", "'k', 'period', 'monotone', 'by'"),
        ("te(x)", "two variables"),
        ("log(s(x))", "several columns"),
        ("x:(1 | sex)", "term of its own"),
        ("(s(x) | sex)", "plain terms"),
        ("(1 | log(x))", "column of groups"),
    ],
)
def test_a_wider_term_that_cannot_be_made_says_why(right, message):
    with pytest.raises(Refusal, match=message):
        plan_of(right)


def test_random_terms_are_spelt_out():
    side = read_formulas(
        FitSpec(formula="y ~ (1 | sex/day) + (x || sex) + (x | day)", family="gamma"), MIXED.names, Limits()
    ).scale_side
    assert [term.text for term in side.random] == ["(1 | sex)", "(1 | sex:day)", "(0 + x | sex)", "(x | day)"]
