"""A model that comes from outside is checked, and told what is wrong with it."""

import json
from contextlib import nullcontext

import numpy as np
import pytest

from models.core.records import Refusal, validated
from models.core.specification import Limits
from models.formula.plan import Plan, Term, Variable
from models.formula.syntax import Call, Constant, Name
from models.inference.integrity import _check_plan, check_model
from models.inference.model import Rival
from tests.statistics.entry_points import fit_of, predicted

FORMULA = "y ~ g + ns(u, 2) + bs(x, 4) + poly(exit, 2) + scale(entry) + g:h + offset(log(count))"


def imported(own, change=lambda exported: None, **limits):
    exported = json.loads(own.model.model_dump_json())
    change(exported)
    model = validated(type(own.model), exported)
    check_model(model, own.result, Limits(**limits))
    return model


def variable(exported, index):
    return exported["plans"][0]["variables"][index]


def test_an_export_is_accepted_and_predicts_the_same(columns):
    own = fit_of(columns, formula=FORMULA)
    model = imported(own, max_coefficients=own.result.n_parameters)
    before, after = (predicted(each, columns, {"kind": "median"}).values for each in (own.model, model))
    assert (before == after).all()
    with pytest.raises(Refusal, match=f"from 1 to {own.result.n_parameters - 1} coefficients"):
        imported(own, max_coefficients=own.result.n_parameters - 1)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda model: model["spec"].update(family="burr"), "a plan for each"),
        (lambda model: model["spec"].update(formula="~ x"), "no response"),
        (lambda model: model["spec"].update(family="lognormal"), "does not list the coefficients"),
        (lambda model: model["coefficients"].pop(), "do not match"),
        (lambda model: variable(model, 0).update(levels=["a", "a", "c"]), "distinct levels"),
        (lambda model: variable(model, 1).update(width=3), "wrong width"),
        (lambda model: variable(model, 1)["expression"]["learned"].update(knots=[99]), "lacks what it learned"),
        (lambda model: variable(model, 2)["expression"]["learned"].update(degree=[0]), "lacks what it learned"),
        (lambda model: variable(model, 3)["expression"]["learned"].update(norms=[1, 0, 1]), "lacks what it learned"),
        (lambda model: variable(model, 4)["expression"]["learned"].pop("unit"), "lacks what it learned"),
        (lambda model: model["plans"][0]["terms"][0].update(variables=[6]), "variables that it lacks"),
        (lambda model: model["plans"][0]["terms"][0].update(variables=[2]), "wrong number of columns"),
    ],
)
def test_a_damaged_export_is_refused_with_its_fault(columns, change, words):
    with pytest.raises(Refusal, match=words):
        imported(fit_of(columns, formula=FORMULA), change)


X, TWO = Name("x"), Constant(2.0)
SPLINE = {"knots": [1.0, 2.0], "range": [0.0, 3.0]}


def is_sound(*variables, terms=(), offsets=()):
    try:
        _check_plan(Plan(True, variables, terms, offsets))
    except Refusal:
        return False
    return True


@pytest.mark.parametrize(
    ("function", "learned", "width"),
    [
        ("log", {}, 1),
        ("log", {"unit": [1.0]}, None),
        ("center", {"centre": [3.0], "unit": [1.0]}, 1),
        ("center", {"centre": [np.nan], "unit": [1.0]}, None),
        ("center", {}, None),
        ("poly", {"powers": [1.0, 2.0, 3.0]}, 3),
        ("poly", {"centres": [1.0, 2.0], "norms": [1.0] * 3}, 2),
        ("poly", {"centres": [1.0] * 3, "norms": [1.0] * 4}, 3),
        ("poly", {"centres": [1.0, 2.0], "norms": [1.0] * 2}, None),
        ("poly", {"centres": [1.0, 2.0], "norms": [1.0] * 4}, None),
        ("ns", SPLINE, 3),
        *(("ns", SPLINE | {"knots": knots}, None) for knots in ([2.0, 1.0], [1.0, 1.0], [-1.0], [3.0])),
        ("ns", {"knots": list(range(200)), "range": [-1.0, 300.0]}, 201),
        ("ns", {"knots": list(range(201)), "range": [-1.0, 300.0]}, None),
        *(("bs", SPLINE | {"degree": [degree]}, 2 + degree) for degree in (1, 3, 20)),
        *(("bs", SPLINE | {"degree": degree}, None) for degree in ([], [0], [21], [3, 3])),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_function_is_accepted_with_the_one_width_that_it_can_make_from_what_it_learned(function, learned, width):
    widths = [*range(25), 201, 202]
    accepted = [each for each in widths if is_sound(Variable(Call(function, (X,), learned=learned), width=each))]
    assert accepted == ([] if width is None else [width])


@pytest.mark.parametrize("operator", "*/^")
def test_an_operator_needs_two_operands_in_a_variable_or_an_offset(operator):
    for count in range(4):
        node = Call("I", (Call(operator, (X, TWO, X)[:count]),))
        assert is_sound(Variable(node)) == is_sound(offsets=(node,)) == (count == 2)


def test_only_a_column_or_a_factor_has_levels_and_an_offset_has_one_column():
    factor = Call("C", (X,))
    for levels in ((), ("a",), ("a", "b"), ("a", "b", "a"), ("a", "b", "c")):
        is_distinct = levels in (("a", "b"), ("a", "b", "c"))
        found = [is_sound(Variable(node, levels)) for node in (factor, X, Call("log", (X,)))]
        assert found == [is_distinct, is_distinct or not levels, not levels]
    assert not is_sound(Variable(X, width=2))
    assert not is_sound(offsets=(factor,))
    assert not is_sound(Variable(Call("eval", (X,))))
    assert not is_sound(Variable(Call("+", (Call("+", (X, X)), Name("")))))


@pytest.mark.parametrize(
    ("indices", "whole", "widths"),
    [
        ((0,), (False,), [1]),
        ((1,), (False,), [3, 4]),
        ((1, 0), (True, False), [4, 5]),
        ((), (), []),
        ((-1,), (False,), []),
        ((2,), (False,), []),
        ((0, 0), (False, False), []),
        ((0,), (False, False), []),
        ((0, 1), (False,), []),
    ],
)
def test_a_term_has_a_column_for_each_cell_of_its_variables_or_one_fewer(indices, whole, widths):
    variables = Variable(X), Variable(Name("g"), tuple("abcde"))
    terms = [Term(indices, whole, width) for width in range(-1, 9)]
    assert [term.width for term in terms if is_sound(*variables, terms=(term,))] == widths
    assert not any(is_sound(*variables, terms=(term, term)) for term in terms)


def test_a_result_must_count_at_least_one_row_and_no_more_than_can_be_stored(columns):
    own, largest = fit_of(columns, formula="y ~ 1", family="exponential"), np.iinfo(np.int64).max
    for n in (1, largest):
        check_model(own.model, own.result.model_copy(update={"n": n}), Limits())
    for n in (-1, 0, largest + 1, largest + 2):
        with pytest.raises(Refusal, match="a count that is out of range"):
            check_model(own.model, own.result.model_copy(update={"n": n}), Limits())


@pytest.mark.parametrize(("formula", "is_sound"), [("y ~ 1", True), ("y ~ x", True), ("y ~ x + u", False)])
def test_a_rival_may_need_no_column_that_its_model_does_not(columns, formula, is_sound):
    own = fit_of(columns)
    model = own.model.model_copy(update={"rivals": [Rival(weight=1, model=fit_of(columns, formula=formula).model)]})
    with nullcontext() if is_sound else pytest.raises(Refusal, match="a rival needs a column"):
        check_model(model, own.result, Limits())
