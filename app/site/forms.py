"""From what a visitor typed to a request, and from a refusal to the field that it is about."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from math import isfinite
from typing import Annotated, Any

from pydantic import BaseModel, Field

from app.kinds.catalogue import KINDS
from models.core.records import Refusal, quoted
from models.core.specification import FitSpec
from models.formula.syntax import Name, label
from models.likelihood.formulas import OTHER_COLUMNS, outcome_columns, own_formulas

READING_OPTIONS = ("sheet", "encoding", "decimal", "date_order", "header_row")
CELL = "is."
"""What the name of a field starts with, if it holds a column's value."""
_FIELDS_BY_CODE = {
    "ambiguous_event": "event_value",
    "all_censored": "event",
    "non_positive_response": "response",
    "not_a_count": "response",
    "merged_cells": "response",
    "unknown_family": "family",
    "no_convergence": "family",
}


class ModelForm(BaseModel):
    response: str = ""
    terms: Annotated[list[str], Field(default_factory=list)]
    event: str = ""
    event_value: str = ""
    family: str = ""
    formula: str = ""
    name: str = ""

    @classmethod
    def of(cls, job: Mapping[str, Any]) -> "ModelForm":
        """To change a model that was tried."""
        spec, censoring = job["spec"], job["spec"]["censoring"] or {}
        return cls(
            terms=[],
            formula=spec["formula"],
            event=censoring.get("event") or "",
            event_value="" if censoring.get("event_value") is None else str(censoring["event_value"]),
            family=spec["family"] if isinstance(spec["family"], str) else "",
            name=job["name"] or "",
        )

    def request(self, dataset_id: str) -> tuple[str, dict[str, Any]]:
        """The collection and the body."""
        if not (self.formula.strip() or self.response):
            raise Refusal("non_positive_response", "Choose the column that is to be explained.")
        terms = [name for name in self.terms if name not in (self.response, self.event)]
        left, *right = (label(Name(name), backticks=True) for name in (self.response, *terms))
        body: dict[str, Any] = {
            "dataset_id": dataset_id,
            "formula": self.formula.strip() or f"{left} ~ {' + '.join(right) or 1}",
        }
        if self.event:
            body["censoring"] = {"type": "right", "event": self.event, "event_value": self.event_value.strip() or None}
        body |= {name: own for name, own in (("family", self.family.strip()), ("name", self.name.strip())) if own}
        return "fits" if "family" in body else "comparisons", body

    def field_of(self, refusal: Refusal) -> str:
        if refusal.code == "invalid_request" and (named := refusal.detail.partition(":")[0]) in type(self).model_fields:
            return named
        field = _FIELDS_BY_CODE.get(refusal.code, "terms")
        return "formula" if self.formula.strip() and field in ("response", "terms") else field


def as_sent(job: Mapping[str, Any]) -> dict[str, Any]:
    """A job's request, without what is the default."""
    schema = KINDS[job["kind"]].schema
    request = schema.dump_python(schema.validate_python(job["spec"] | {"dataset_id": ""}), exclude_defaults=True)
    return dict(request) | {"dataset_id": job["spec"]["dataset_id"]} | ({"name": job["name"]} if job["name"] else {})


def upload_field_of(refusal: Refusal) -> str:
    return next((name for name in READING_OPTIONS if re.search(rf"`{name}`|\b{name}[=:]", refusal.detail)), "file")


def input_names(spec: Mapping[str, Any], columns: Iterable[str]) -> list[str]:
    """The columns that a new row may need."""
    own = FitSpec.within(spec)
    formulas = own_formulas(own)
    names = [name for side in formulas.sides for name in side.columns]
    if OTHER_COLUMNS in names:
        names = [name for name in columns if name not in (*outcome_columns(own), *own.role_columns, *own.bound_columns)]
    return list(dict.fromkeys(names + ([formulas.divisor] if isinstance(formulas.divisor, str) else [])))


def prediction_request(typed: Mapping[str, str]) -> dict[str, Any]:
    quantities: list[dict[str, Any]] = [{"kind": "median"}, {"kind": "mean"}, {"kind": "interval"}]
    if typed.get("at"):
        quantities.append({"kind": "survival", "at": _number(typed["at"])})
    if typed.get("percentile"):
        percent = _number(typed["percentile"])
        quantities.append(
            {"kind": "quantile", "p": round(percent / 100, 12) if isinstance(percent, float) else percent}
        )
    if typed.get("dataset_id"):
        return {"dataset_id": typed["dataset_id"], "quantities": quantities}
    row = {name.removeprefix(CELL): own for name, own in typed.items() if name.startswith(CELL) and own}
    return {"rows": [row], "quantities": quantities}


def _number(text: str) -> float | str:
    """Anything else is left for the API to refuse."""
    with suppress(ValueError):
        if isfinite(value := float(text)):
            return value
    return text


def prediction_field_of(refusal: Refusal, names: Iterable[str]) -> str:
    for field, word in (("percentile", ".quantile.p"), ("at", ".survival.at")):
        if word in refusal.detail:
            return field
    places = {name: place for name in names if (place := refusal.detail.find(quoted(name))) >= 0}
    return CELL + min(places, key=places.__getitem__) if places else "rows"
