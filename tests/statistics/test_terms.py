"""The algebra of terms, the columns of interactions, and the sizes at which a formula is refused."""

from functools import reduce

import numpy as np
import pytest

from models.core.records import Refusal
from models.core.specification import FitSpec, Limits
from models.core.table import Categorical, Table
from models.formula.plan import make_plan
from models.formula.syntax import MAX_DEPTH, MAX_LENGTH, label, parse
from models.formula.terms import expand
from models.likelihood.formulas import read_formulas

_RNG = np.random.default_rng(0)
SIZES = {"a": 2, "b": 3, "c": 4, "m": 30}
FACTORS = {
    name: Categorical(_RNG.permutation(np.arange(90) % size), tuple(f"{k:02}" for k in range(size)))
    for name, size in SIZES.items()
}
TABLE = Table.of(FACTORS | {"x": _RNG.normal(size=90), "u": _RNG.normal(size=90)})


def side_of(text, most=100):
    return expand(parse(f"~ {text}")[1], ["p", "q"], most)


def plan_of(text, **limits):
    return make_plan(side_of(text), TABLE, None, Limits(**limits))


@pytest.mark.parametrize(
    ("text", "expanded"),
    [
        ("a * b * c - a:b", "a + b + c + a:c + b:c + a:b:c"),
        ("(a + b + c)^2", "a + b + c + a:b + a:c + b:c"),
        ("(a + b + c)**3 - (a + b + c)^2", "a:b:c"),
        ("(a + b)^1", "a + b"),
        ("(a + b)^9", "a + b + a:b"),
        ("(a + b) / c", "a + b + a:b:c"),
        ("a / (b + c)", "a + a:b + a:c"),
        ("a:a + a:b:a + b:a", "a + a:b"),
        ("a * (a + b)", "a + b + a:b"),
        (". - p + offset(x)", "q + offset(x)"),
        ("(a + offset(x)) - 1", "0 + a + offset(x)"),
        ("-1 + a", "0 + a"),
        ("0 + a + 1", "a"),
        ("0 + a - 0", "a"),
        ("-a", "1"),
    ],
)
def test_a_right_side_expands_by_wilkinson_and_rogers_rules(text, expanded):
    side = side_of(text)
    assert side.text(side.terms) == expanded


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("a:b", "Intercept a0:b0 a1:b0 a0:b1 a1:b1 a0:b2"),
        ("0 + a:b", "a0:b0 a1:b0 a0:b1 a1:b1 a0:b2 a1:b2"),
        ("a / b", "Intercept a1 a0:b1 a1:b1 a0:b2 a1:b2"),
        ("0 + x + a + b", "x a0 a1 b1 b2"),
        ("x:b", "Intercept x:b0 x:b1 x:b2"),
        ("0 + x:a + b:c", "x:a0 x:a1 " + " ".join(f"b{i}:c{j}" for j in range(4) for i in range(3))),
        ("0 + a + b:c", "a0 a1 " + " ".join(f"b{i}:c{j}" for j in range(4) for i in range(3))[:-6]),
        ("x * u", "Intercept x u x:u"),
    ],
)
def test_a_factor_loses_its_reference_level_only_where_other_columns_stand_for_it(text, names):
    assert " ".join(plan_of(text).names).replace("[0", "").replace("]", "") == names


def spelled(part):
    """The column that one part of a coefficient's name stands for."""
    name, _, index = part.removesuffix("]").partition("[")
    if name in FACTORS:
        return FACTORS[name].codes == int(index)
    return TABLE[name[5]] ** int(index) if index else TABLE[name]


@pytest.mark.parametrize(
    "text",
    [
        *("a * b * c", "c:b:a", "b * x * c * u", "m", "m * b", "b:m", "0 + x:m + a", "a * m * x"),
        *("b * poly(x, 3, TRUE) * c * poly(u, 2, TRUE)", "poly(x, 3, TRUE) * poly(u, 2, TRUE) * m"),
    ],
)
def test_each_column_is_the_product_that_its_name_spells(text):
    plan = plan_of(text)
    own, rows = plan.columns(TABLE), np.arange(90)
    found = np.zeros((plan.width, 90))
    for place, values in own.dense.items():
        found[place] = values
    for group in own.groups:
        inside = group.codes < len(group.at)
        found[group.at[group.codes[inside]], rows[inside]] = 1 if group.values is None else group.values[inside]
    parts = [[] if name == "Intercept" else name.split(":") for name in plan.names]
    assert found == pytest.approx(np.array([reduce(np.multiply, map(spelled, own), np.ones(90)) for own in parts]))
    assert (bool(own.groups), len(set(plan.names))) == ("m" in text, plan.width)


@pytest.mark.parametrize(
    ("text", "width", "stored", "widest"),
    [("x + b * c", 13, 12, "6 of them for 'b:c'"), ("x + m:poly(u, 3)", 92, 5, "90 of them for 'm:poly")],
)
def test_a_design_is_refused_one_column_or_one_cell_past_its_limits(text, width, stored, widest):
    """A term of many levels is stored as its numeric columns and one of codes."""
    assert plan_of(text, max_coefficients=width, max_design_cells=90 * stored).width == width
    for limits in ({"max_coefficients": width - 1}, {"max_design_cells": 90 * stored - 1}):
        with pytest.raises(Refusal, match=f"makes {width} columns on 90 rows, {widest}"):
            plan_of(text, **limits)


def test_a_formula_is_refused_one_term_one_bracket_or_one_character_past_its_limits():
    assert len(side_of("a * b * c", most=7).terms) == 7
    deepest, longest = "(" * (MAX_DEPTH - 1) + "x" + ")" * (MAX_DEPTH - 1), "x" * (MAX_LENGTH - 2)
    assert [label(parse(f"~ {text}")[1]) for text in (deepest, longest)] == [deepest, longest]
    for text, words in (("a * b * c", "than 6 terms"), (f"({deepest})", "nested"), (f"{longest}x", "characters")):
        with pytest.raises(Refusal, match=words):
            side_of(text, most=6)


def test_a_formula_that_makes_the_same_few_terms_over_and_over_is_refused():
    assert len(side_of(" + ".join(["a:b"] * 150), most=1).terms) == 1
    with pytest.raises(Refusal, match="expands to more than"):
        side_of(" + ".join(["a:b"] * 250), most=1)


@pytest.mark.parametrize(
    ("formula", "shapes", "words"),
    [
        ("~ x", {}, "needs a response"),
        ("y ~ 0", {}, "no coefficient for the scale"),
        ("y ~ 2", {}, "'2' is not a term"),
        ("y ~ x:1", {}, "'1' cannot be part of an interaction"),
        ("y ~ x^0", {}, "After . comes a whole number"),
        ("y ~ x^1.5", {}, "After . comes a whole number"),
        ("y ~ 1e999", {}, "too large"),
        ("y ~ I('a')", {}, "is not a variable"),
        ("y ~ x $ " + "a" * 30, {}, rf"position 7, at '\$ {'a' * 18}'\."),
        ("$ ~ x", {}, "position 1,"),
        ("y / 0 ~ x", {}, "by a positive number"),
        ("y / -2 ~ x", {}, "by a positive number"),
        ("y * 2 ~ x", {}, r"The left side is 'y \* 2'"),
        ("Surv(y, x) ~ 1", {}, "name the event column"),
        ("y ~ 1", {"scale": "~ x"}, "no shape 'scale'. Its shapes are 'shape'"),
        ("y ~ 1", {"shape": "y ~ x"}, "has no left side"),
        ("y ~ 1", {"shape": "y"}, "on the right side too"),
    ],
)
def test_a_formula_that_describes_no_model_is_refused_with_its_fault(formula, shapes, words):
    with pytest.raises(Refusal, match=words):
        read_formulas(FitSpec(formula=formula, family="weibull", shape_formulas=shapes), ["y", "x"], Limits())


def test_a_dot_is_every_column_that_has_no_other_role():
    options = {"weights": {"column": "w", "kind": "sampling"}, "truncation": {"upper": "t"}}
    spec = FitSpec(
        formula="I(y / d) ~ . + offset(o)", family="weibull", shape_formulas={"shape": "offset(s)"}, **options
    )
    found = read_formulas(spec, list("ydxowtsu"), Limits())
    assert (found.response, found.divisor, found.scale_side.columns) == ("y", "d", ["x", "u", "o"])
    assert (found.required, found.columns[-1]) == (list("ydxuosw"), "t")
