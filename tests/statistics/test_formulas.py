from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.local import problem_of
from models.core.records import Refusal
from models.core.specification import FitSpec, Limits
from models.core.table import Categorical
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
