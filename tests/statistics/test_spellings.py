"""A level is found under another spelling only where that cannot mean something else."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from models.core.records import Refusal
from models.core.specification import ModelOptions
from models.core.table import Categorical, Table, matching_level, matching_levels, require_inputs
from models.distributions.catalogue import FAMILIES
from models.formula.syntax import parse
from models.likelihood.observations import read_observations


@pytest.mark.parametrize(
    ("typed", "levels", "meant"),
    [
        ("NORTH", ["North", "South"], "North"),
        ("north", ["North", "north"], "north"),
        ("NORTH", ["North", "north"], None),
        ("Gene\u0300ve", ["GENÈVE", "Genève"], "Genève"),
        ("new\xa0 york", ["New York"], "New York"),
        ("SITE 2", ["Site 1", "Site 2"], "Site 2"),
        ("type aa", ["type Aa"], None),
        ("aa", ["AA", "Aa"], None),
        ("Brca1", ["BRCA1"], None),
        ("aaa", ["AAA"], None),
        ("aabb", ["AABB", "AaBb"], None),
        ("no", ["F", "N", "T"], None),
        (False, ["F", "N", "T"], None),
        ("yes", ["N", "T"], None),
    ],
)
def test_the_level_that_is_meant(typed, levels, meant):
    assert matching_level(typed, levels) == meant


@given(st.lists(st.text("aAbBé\u0301 1", max_size=5), unique=True), st.text("aAbB", max_size=5))
def test_an_exact_match_always_wins(levels, other):
    assert matching_levels([other, *levels], levels)[1:] == levels


def exact_rows(levels, **censoring):
    table = Table.of({"y": np.ones(len(levels)), "e": Categorical(np.arange(len(levels)), levels)})
    spec = ModelOptions(formula="y ~ 1", censoring={"type": "right", "event": "e", **censoring})
    return read_observations(spec, FAMILIES["weibull"], "y", 1.0, table).exact[0].tolist()


def test_every_spelling_of_yes_marks_an_event():
    assert exact_rows(("Y", "Yes", "no", "yes")) == [True, True, False, True]
    assert exact_rows(("N", "Yes", "no"), event_value=False) == [True, False, True]
    with pytest.raises(Refusal, match="holds 'F', 'N', 'T', not 0 and 1"):
        exact_rows(("F", "N", "T"))


def test_new_rows_are_told_to_rename_only_a_column_that_the_model_does_not_use():
    with pytest.raises(Refusal, match=r"needs the column 'dose'\. If 'dse' is that column, rename it\. The table has"):
        require_inputs(["dose"], ["dse"])
    with pytest.raises(Refusal, match=r"needs the column 'dose1'\. Add it\. The table has 'dose2'\."):
        require_inputs(["dose1", "dose2"], ["dose2"])


@pytest.mark.parametrize(
    ("right", "advice"),
    [
        ("x + 1 | g", "stands in brackets"),
        ("b %in% a", "write a/b"),
        *((f"I(x {sign} 2)", "has the operators") for sign in ["%/%", "%", "//", "&&", "≥"]),
        ("x > 2", "Inside I"),
        ("d$x", "name alone"),
        ("x[1]", "name alone"),
        ("a × b", "keyboard's"),
        ("a ~ b", "one '~'"),
        ("a + * b", "missing before this operator"),
        ("a)", "closes nothing"),
        *((name, "backticks") for name in ["body mass", "R&D", "share% + x", "cost$ + x", "dose [mg]"]),
    ],
)
def test_a_formula_that_cannot_be_read_gets_the_advice_that_fits(right, advice):
    with pytest.raises(Refusal, match=advice) as caught:
        parse(f"y ~ {right}")
    assert ("backticks" in caught.value.detail) == (advice == "backticks")
