"""A response with cells such as <0.5 is the same model as one whose intervals are written out."""

import numpy as np
import pytest

from app.files.columns import describe
from tests.service.conftest import note, problem

RNG = np.random.default_rng(3)
X = RNG.normal(size=60).round(2)
Y = np.exp(1.5 + 0.4 * X + 0.5 * RNG.normal(size=60)).round(2)
LOW, HIGH = 2.5, 9
COLUMNS = {
    "y": [f"<{LOW}" if y < LOW else f"> {HIGH}" if y > HIGH else y for y in Y.tolist()],
    "from": np.where(Y < LOW, 0, Y.clip(max=HIGH)).tolist(),
    "to": [None if y > HIGH else max(y, LOW) for y in Y.tolist()],
    "plain": Y.tolist(),
    "x": X.tolist(),
    "w": [1, 2, 3] * 20,
    "entry": [0.1, 0.2] * 30,
    "event": [1] * 60,
}
MARKED = (np.flatnonzero((Y < LOW) | (Y > HIGH)) + 1).tolist()
INTERVALS = {"censoring": {"type": "interval", "upper": "to"}}


@pytest.fixture(scope="module")
def base(plain_service):
    return {"dataset_id": plain_service.post("/v1/datasets", {"columns": COLUMNS})["id"], "formula": "y ~ x"}


@pytest.fixture(scope="module")
def pair(plain_service, base):
    bodies = base, base | INTERVALS | {"formula": "from ~ x"}
    return [plain_service.run("/v1/fits", body | {"family": "weibull"}) for body in bodies]


def test_limits_are_stored_in_one_spelling(upload):
    read = upload("y;k\n< 0,50;1\n≥1.200,0;1\n3,25;1\n-999;1\n;1\n", missing=["-999"])
    assert read.table["y"].to_pylist() == ["<0.5", ">=1200", "3.25", None, None]
    assert describe(read.table)[0].type == "censored"
    assert "As a response, it is fitted with those rows censored" in note(read, "censored_cells").message


def test_bands_are_text(upload):
    (column,) = describe(upload("age\n<65\n>=65\n").table)
    assert (column.type, column.doubt) == ("text", None)


@pytest.mark.parametrize(
    ("right", "options"),
    [
        (" ~ x", {}),
        (" / w ~ x", {}),
        (" ~ x", {"weights": {"column": "w", "kind": "frequency"}}),
        (" ~ x", {"truncation": {"lower": "entry"}}),
        (" ~ x", {"estimator": {"method": "bayes"}}),
    ],
)
def test_a_fit_is_that_of_the_intervals(plain_service, base, right, options):
    body = base | options | {"family": "weibull"}
    marked = plain_service.run("/v1/fits", body | {"formula": f"y{right}"})
    written = plain_service.run("/v1/fits", body | INTERVALS | {"formula": f"from{right}"})
    assert marked["result"]["coefficients"] == written["result"]["coefficients"]
    assert marked["spec"]["censoring"]["type"] == "marked"
    (own,) = (each for each in marked["result"]["notes"] if each["code"] == "censored_cells")
    assert own["rows"] == MARKED
    assert own["message"].startswith("Where 'y' has < or >, the row is censored")


@pytest.mark.parametrize(("unit", "limit"), [(1, 5), (0.1, 0.3)])
def test_a_rounded_limit_falls_between_two_values(plain_service, unit, limit):
    ends = {"<": (0, limit - unit / 2), "<=": (0, limit + unit / 2), ">": (limit + unit / 2, None)}
    ends = {f"{mark}{limit}": own for mark, own in (ends | {">=": (limit - unit / 2, None)}).items()}
    ends |= {k * unit: (max(k - 0.5, 0) * unit, (k + 0.5) * unit) for k in (0, 2, 6, 7, 12)}
    lower, upper = zip(*ends.values(), strict=True)
    body = {"data": {"columns": {"y": list(ends), "from": lower, "to": upper}}, "family": "gamma"}
    marked = plain_service.run("/v1/fits", body | {"formula": "y ~ 1", "censoring": {"type": "rounded", "unit": unit}})
    written = plain_service.run("/v1/fits", body | INTERVALS | {"formula": "from ~ 1"})
    assert marked["result"]["loglik"] == pytest.approx(written["result"]["loglik"], abs=1e-8)


def test_comparisons_and_selections_take_them(plain_service, base, pair):
    loglik = pytest.approx(pair[1]["result"]["loglik"])
    compared = plain_service.run("/v1/comparisons", base | {"families": ["weibull"], "folds": 3})["result"]
    assert compared["ranking"][0]["loglik"] == loglik
    assert "censored_cells" in [each["code"] for each in compared["notes"]]
    selected = plain_service.run("/v1/selections", base | {"family": "weibull"})["result"]
    assert plain_service.get(f"/v1/fits/{selected['fit_id']}")["result"]["loglik"] == loglik


def test_residuals_scores_reports_and_exports_take_them(plain_service, base, pair):
    marked, written = (f"/v1/fits/{each['id']}" for each in pair)
    assert plain_service.get(f"{marked}/residuals")["columns"] == plain_service.get(f"{written}/residuals")["columns"]
    assert plain_service.http.get(f"{marked}/report").status_code == 200
    imported = plain_service.post("/v1/fits/import", plain_service.get(f"{marked}/export"))["id"]
    scores = [
        plain_service.post(f"{path}/score", source)["log_score"]
        for path in (marked, written, f"/v1/fits/{imported}")
        for source in ({"columns": COLUMNS}, {"dataset_id": base["dataset_id"]})
    ]
    assert scores == pytest.approx([pair[1]["result"]["loglik"] / 60] * 6)


def test_new_rows_may_have_limits_where_the_fit_had_none_and_the_reverse(plain_service, base, pair):
    exact = plain_service.run("/v1/fits", base | {"formula": "plain ~ x", "family": "weibull"})["id"]
    asked = {"columns": {"x": [0]}, "quantities": [{"kind": "cdf", "at": 3}, {"kind": "pdf", "at": 3}]}
    for fit_id, columns, which in ((exact, {"plain": ["<3"]}, 0), (pair[0]["id"], {"y": [3]}, 1)):
        (expected,) = plain_service.post(f"/v1/fits/{fit_id}/predict", asked)["predictions"][which]["estimate"]
        found = plain_service.post(f"/v1/fits/{fit_id}/score", {"columns": columns | {"x": [0]}})
        assert found["log_score"] == pytest.approx(np.log(expected))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"censoring": {"type": "right", "event": "event"}}, "has `right` censoring too. Leave `censoring` out"),
        (INTERVALS, "has `interval` censoring too"),
        ({"covariance": {"type": "expected"}}, "expected information of censored rows"),
        ({"formula": "plain ~ x", "weights": {"column": "y", "kind": "sampling"}}, "a limit and not a value"),
        ({"formula": "plain / y ~ x"}, "a limit and not a value"),
    ],
)
def test_what_cannot_go_with_them_is_refused_at_once(plain_service, base, options, words):
    answer = plain_service.http.post("/v1/fits", json=base | {"family": "weibull"} | options)
    assert answer.status_code == 422
    assert words in answer.json()["detail"]


def test_a_limit_is_neither_a_covariate_nor_a_rounded_value_to_score(plain_service, base):
    body = base | {"formula": "plain ~ x", "family": "weibull", "censoring": {"type": "rounded"}}
    path = f"/v1/fits/{plain_service.run('/v1/fits', body)['id']}"
    predicted = plain_service.http.post(f"{path}/predict", json={"columns": {"x": [1, "<3"]}})
    assert "Row 2 holds '<3', which is a limit and not a value." in predicted.json()["detail"]
    scored = plain_service.http.post(f"{path}/score", json={"columns": {"x": [1], "plain": ["<3"]}})
    assert problem(scored) == (422, "not_applicable")
