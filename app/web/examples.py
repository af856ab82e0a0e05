"""The examples on the docs page. They work as they are, and with one another."""

import json
from importlib.resources import files
from typing import Any

from fastapi import Body

# Every sixteenth household of Engel's 1857 survey, in Belgian francs (public domain).
ENGEL = {
    "income": [420, 535, 714, 2051, 1197, 1264, 989, 976, 697, 875, 953, 1025, 725, 829, 1020],
    "food": [256, 393, 497, 1068, 775, 712, 680, 631, 484, 638, 621, 708, 384, 589, 775],
}
MODEL = {"data": {"columns": ENGEL}, "formula": "food ~ log(income)"}
BATCH = {
    "data": {"columns": {"lot": ["A"] * 5 + ["B"] * 5, "hours": [410, 620, 750, 980, 1300, 240, 380, 450, 590, 820]}},
    "formula": "hours ~ 1",
    "family": "weibull",
    "by": ["lot"],
}
"""Its numbers are made up."""
UPLOADED = "the id from Upload Dataset"
LABELS = {"name": "food", "tags": ["engel", "1857"]}
NEW_ROWS = [{"income": 600}, {"income": 1500}]
SCORED_ROWS = [{"income": 541, "food": 311}, {"income": 901, "food": 486}]


def exported() -> Any:
    """The export of a Weibull fit to the rows above."""
    return json.loads(files("app.web").joinpath("example_export.json").read_bytes())


def body(**examples: Any) -> Any:
    named: Any = {
        name: {"summary": name.replace("_", " ").capitalize(), "value": value} for name, value in examples.items()
    }
    return Body(openapi_examples=named)


DEFINITION = {"name": "sine", "baseline": "exponential", "shapes": {"a": "log"}, "cdf": "sin(pi / 2 * G^a)"}
