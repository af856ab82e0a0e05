"""Every pair of options gives a sound answer, or is refused by name before any work.

The options come from the request schemas, so a new one joins by itself. If it has a required field that is new
too, give that field a value in `VALUES`.
"""

import itertools
import json
import random
import re
from typing import get_args
from xml.etree import ElementTree

import numpy as np
import pytest
from pydantic import TypeAdapter

from app.routes.pictures import FitPicture
from benchmarks.local import ANALYSIS
from models.core.records import Refusal
from models.core.specification import FitSpec, Limits
from models.diagnostics.catalogue import AnalysisSpec
from models.distributions.catalogue import FAMILIES
from models.estimators.checks import check_options
from models.likelihood.formulas import read_formulas
from models.prediction.quantities import Quantity

VALUES = {
    "event": "event",
    "upper": "upper",
    "column": "count",
    "prior": {"shape": 2.61, "rate": "empirical"},
    "p": 0.9,
    "at": 4,
    "from": 2,
    "to": 6,
    "scenarios": [{"drop": [1]}],
}
QUICKLY = {"replicates": 19}
TERMS = {None: "x", "smooth": "x + s(other)", "random": "x + (1 | group)"}
LIFETIMES = {"cure": "~ 1", "background_hazard": "rate", "threshold": True}
SPARE_FITS = 200
SAMPLED = 20_000
"""Of all the combinations: enough to hold every pair."""


def table(n=120):
    rng = np.random.default_rng(0)
    x = rng.normal(size=n)
    y = np.exp(1.5 + 0.3 * x + 0.4 * rng.logistic(size=n)).round(2)
    upper = np.where(np.arange(n) % 2, y, 1.3 * y)
    columns = {"x": x, "y": y, "upper": upper, "entry": y * rng.random(n) / 8, "event": rng.random(n) < 0.8}
    # The same rows as counts, and as amounts with zeros.
    counts, is_odd, kept = rng.poisson(y / 2), np.arange(n) % 2, np.arange(n) % 6 != 0
    columns |= {"k": counts, "k_upper": counts + is_odd, "k_entry": np.minimum(counts, np.arange(n) % 3 == 1)}
    columns |= {"z": y * kept, "z_upper": upper * kept, "z_entry": columns["entry"] * is_odd}
    columns |= {"other": rng.random(n), "rate": np.full(n, 0.005), "group": np.arange(n) // 10}
    return {name: column.tolist() for name, column in (columns | {"count": np.arange(n) % 12 + 1}).items()}


def variants(schema, definitions, with_defaults=False):
    """Each value of an enumeration, and each member of a union with each value of its required enumerations.

    `with_defaults` varies the enumerations that have a default too, one at a time.
    """
    if "$ref" in schema:
        return variants(definitions[schema["$ref"].rpartition("/")[2]], definitions, with_defaults)
    if members := schema.get("oneOf") or schema.get("anyOf"):
        return [each for member in members for each in variants(member, definitions, with_defaults)]
    if "properties" not in schema:
        return schema.get("enum") or ([schema["const"]] if "const" in schema else [])
    fields = {name: variants(field, definitions) for name, field in schema["properties"].items()}
    required = schema.get("required") or [name for name in fields if fields[name]]
    choices = {name: [VALUES[name]] if name in VALUES else fields[name] for name in required}
    assert all(choices.values()), f"VALUES lacks a field of {schema['title']}"
    quickly = {name: value for name, value in QUICKLY.items() if name in fields}
    plain = [dict(zip(choices, values, strict=True)) | quickly for values in itertools.product(*choices.values())]
    others = {name: fields[name] for name in fields if name not in required and with_defaults}
    return plain + [
        plain[0] | {name: value}
        for name in others
        for value in others[name]
        if value != schema["properties"][name].get("default")
    ]


def variants_of(kind):
    schema = TypeAdapter(kind).json_schema()
    return variants(schema, schema["$defs"], with_defaults=True)


def fit_options():
    schema, options = FitSpec.model_json_schema(), {}
    for name, field in schema["properties"].items():
        if name != "family" and (found := [each for each in variants(field, schema["$defs"]) if each]):
            options[name] = [None] * (field.get("default", "") is None) + found
    # One family of each kind that the code tells apart, the simplest where there are several.
    kinds = {}
    for family in (FAMILIES["inverse_exponential"], FAMILIES["lognormal"], FAMILIES["burr"], *FAMILIES.values()):
        if family.one_peak or not family.generator:
            kinds.setdefault(
                (family.one_peak, family.is_scale_family, bool(family.shapes), not family.generator, family.is_count),
                family.name,
            )
    return options | {
        "form": [None, None, "hazards", "odds"],
        "family": list(dict.fromkeys([*kinds.values(), "extended_gompertz", "royston_parmar"])),
        "truncation": [None, {"lower": "entry"}],
        "zero": [None, "~ 1"],
        "lifetime": [None, None, *LIFETIMES],
        "terms": list(TERMS),
    }


def request_of(fit):
    """On the response that suits its family."""
    family = FAMILIES[fit["family"]]
    response = "k" if family.is_count else "z" if family.has_atom or fit["zero"] else "y"
    modifier = {name: value for name, value in LIFETIMES.items() if name == fit["lifetime"]}
    text = json.dumps({name: value for name, value in fit.items() if name not in ("terms", "lifetime")} | modifier)
    for name in ("upper", "entry") if response != "y" else ():
        text = text.replace(f': "{name}"', f': "{response}_{name}"')
    return json.loads(text) | {"formula": f"{response} ~ {TERMS[fit['terms']]}"}


def is_accepted(fit, analysis=None):
    spec = FitSpec(**request_of(fit))
    try:
        check_options(read_formulas(spec, list(COLUMNS), Limits()))
        if analysis:
            ANALYSIS.validate_python(analysis).check(spec)
    except Refusal:
        return False
    return True


def settings_of(fit):
    return {(name, json.dumps(value)) for name, value in fit.items()}


def covering(fits, needs_of):
    """A few of the fits that between them have everything that any of them has, chosen greedily."""
    needs = [needs_of(fit) for fit in fits]
    left, chosen = set().union(*needs), []
    while left:
        best = max(range(len(fits)), key=lambda k: len(needs[k] & left))
        left -= needs[best]
        chosen.append(fits[best])
    return chosen


def pairs_of(fit):
    return set(itertools.combinations(sorted(settings_of(fit)), 2))


COLUMNS, OPTIONS = table(), fit_options()
CHANCE = random.Random(0)
# An option is often left out, or few combinations would be accepted.
EVERY = [
    {
        name: None if None in values and CHANCE.random() < 0.3 else CHANCE.choice(values)
        for name, values in OPTIONS.items()
    }
    for _ in range(SAMPLED)
]


def is_slow(fit):
    """Chains or folds over these families' tails, or over a power that `zero` leaves loose, take a minute."""
    is_bayes, is_tweedie = fit["estimator"]["method"] == "bayes", fit["family"] == "tweedie"
    has_tails = (is_tweedie or fit["family"] == "negative_binomial") and (fit["censoring"] or fit["truncation"])
    return (is_bayes and has_tails) or (is_tweedie and fit["zero"] and (fit["penalty"] or is_bayes))


POSSIBLE = [fit for fit in EVERY if is_accepted(fit) and not is_slow(fit)]
ACCEPTED = covering(POSSIBLE, pairs_of)
ALLOWED_PAIRS = set().union(*map(pairs_of, ACCEPTED))
REFUSED = covering(EVERY, lambda fit: pairs_of(fit) - ALLOWED_PAIRS)
USES = {
    "analysis": variants_of(AnalysisSpec),
    "quantity": variants_of(Quantity),
    "plot": [{"kind": name} for name in get_args(FitPicture)],
}


def words_of(value):
    if isinstance(value, dict):
        return [word for name, own in value.items() if own is not None for word in (name, *words_of(own))]
    return [value] if isinstance(value, str) else []


def name_of(fit):
    return "-".join(
        value if isinstance(value, str) else "_".join(own for own in value.values() if isinstance(own, str))
        for value in fit.values()
        if value
    )


def assert_refused_by_name(response, *asked):
    problem = response.json()
    assert (response.status_code, "job_id" in problem) == (422, False), problem
    stems = [word[:6] for each in asked for word in words_of(each) if word not in ("type", "kind", "method", "family")]
    assert re.search("|".join(stems), problem["detail"], re.IGNORECASE), problem


def assert_sound(estimate, lower, upper):
    assert None not in (estimate, lower, upper)
    assert lower <= upper
    assert lower - (upper - lower) <= estimate <= upper + (upper - lower)


@pytest.fixture(scope="session")
def fits(plain_service):
    """Submits a fit, once."""
    dataset_id, known = plain_service.post("/v1/datasets", {"columns": COLUMNS})["id"], {}

    def submitted(fit):
        if (name := name_of(fit)) not in known:
            body = {"dataset_id": dataset_id} | request_of(fit)
            known[name] = plain_service.http.post("/v1/fits?wait=60", json=body)
        return known[name]

    return submitted


def fitted(fits, fit):
    if fit["lifetime"] == "threshold" and fits(fit).json().get("code") == "unbounded_likelihood":
        pytest.skip("only the rows can show that a threshold has no maximum")
    assert fits(fit).status_code == 201, fits(fit).text
    return fits(fit).json()


@pytest.mark.parametrize("fit", REFUSED, ids=name_of)
def test_options_that_do_not_go_together_are_refused_at_once_by_name(fits, fit):
    assert_refused_by_name(fits(fit), fit)


@pytest.mark.parametrize("fit", ACCEPTED, ids=name_of)
def test_options_that_go_together_fit_and_predict_every_quantity(plain_service, fits, fit):
    job = fitted(fits, fit)
    slope = next(own for own in job["result"]["coefficients"] if own["term"] == "x")
    if FitSpec(**request_of(fit)).is_lasso:
        assert (slope["lower"], slope["upper"], slope["p_value"]) == (None, None, None)
    elif slope["se"] is None:  # With a background, a sharp edge may fit best.
        assert (job["result"]["outcome"], fit["lifetime"]) == ("boundary", "background_hazard")
    else:
        assert_sound(slope["estimate"], slope["lower"], slope["upper"])
        assert slope["lower"] < slope["upper"]
    # With `zero`, the mean of a Tweedie above zero is a fractional power of its scale.
    is_steep = (fit["zero"] and fit["family"] == "tweedie") or slope["parameter"] != "scale"
    is_traced = fit["terms"] == "smooth" and (fit["weights"] or {}).get("kind") == "frequency"  # Copies are no noise.
    assert is_traced or 0 < slope["estimate"] * (1 if slope["parameter"] == "scale" else -1) < (
        1.2 if is_steep else 0.6
    )
    answer = plain_service.post(
        f"/v1/fits/{job['id']}/predict",
        {"rows": [{"x": 0.2, "count": 1, "other": 0.5}], "quantities": USES["quantity"]},
    )
    for found in answer["predictions"]:
        ends = [found[end][0] for end in ("estimate", "lower", "upper")]
        if None in ends:
            assert any(found["kind"] in note["message"] for note in answer["notes"]), found
        else:
            assert_sound(*ends)


def with_every_setting(uses):
    """Each use, on enough fits to meet every setting. One that refuses a setting must not hide the others."""
    cases = []
    for k, use in enumerate(uses):
        analysis = use if use in USES["analysis"] else {"kind": "profile"}  # The choosiest that a plot may need.
        fits = ACCEPTED[k:] + ACCEPTED[:k] + POSSIBLE[:SPARE_FITS]
        applying = covering([fit for fit in fits if is_accepted(fit, analysis)], settings_of)
        met = set().union(*map(settings_of, applying))
        rest = covering(fits, lambda fit, met=met: settings_of(fit) - met)
        cases += [pytest.param(fit, use, id=f"{name_of({'use': use})}-{name_of(fit)}") for fit in applying + rest]
    return cases


@pytest.mark.parametrize(("fit", "analysis"), with_every_setting(USES["analysis"]))
def test_each_analysis_succeeds_or_is_refused_at_once_by_name(plain_service, fits, fit, analysis):
    response = plain_service.http.post(f"/v1/fits/{fitted(fits, fit)['id']}/analyses?wait=60", json=analysis)
    if "job_id" in response.json():  # Only the rows can show whether intervals can be simulated.
        assert (fit["censoring"]["type"], response.json()["code"]) == ("interval", "not_applicable")
    elif response.is_error:
        assert_refused_by_name(response, fit, analysis)
    else:
        assert plain_service.finish(response.json())["result"]["kind"] == analysis["kind"]


@pytest.mark.parametrize(("fit", "plot"), with_every_setting(USES["plot"]))
def test_each_plot_is_drawn_or_refused_by_name(plain_service, fits, fit, plot):
    response = plain_service.http.get(f"/v1/fits/{fitted(fits, fit)['id']}/plots/{plot['kind']}.svg")
    if response.is_error:
        assert_refused_by_name(response, fit, plot)
    else:
        assert len(list(ElementTree.fromstring(response.content).iter("{http://www.w3.org/2000/svg}text"))) > 5
