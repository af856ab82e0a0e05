"""A model that comes from outside is checked, and told what is wrong with it."""

import json

import pytest

from models.core.records import Refusal, validated
from models.core.specification import Limits
from models.inference.integrity import check_model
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
