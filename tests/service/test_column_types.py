"""New rows are read as the fit's were, whatever type their column has by itself."""

from itertools import product

import pytest

from tests.service.conftest import fit, problem

CELLS = {
    "number": [0.5, 2.5],
    "integer": [2, 3],
    "boolean": [False, True],
    "text": ["a", "b"],
    "date": ["2020-01-01", "2020-01-03"],
    "time": ["2020-01-01T06:00:00", "2020-01-03T18:30:00"],
}
NUMERIC = {"number", "integer", "boolean"}
READABLE = {"number": NUMERIC, "integer": NUMERIC, "date": {"date", "time"}, "time": {"date", "time"}}
"""By the type in the fit. Any other takes only its own."""


def stored(service, columns):
    return service.post("/v1/datasets", {"columns": columns})


@pytest.fixture(scope="module", params=CELLS)
def fitted(request, plain_service):
    dataset = stored(plain_service, {"y": [k % 7 + 1 for k in range(20)], "x": CELLS[request.param] * 10})
    assert dataset["columns"][1]["type"] == request.param.replace("time", "date")
    return request.param, f"/v1/fits/{fit(plain_service, dataset_id=dataset['id'], formula='y ~ x')['id']}"


def inline_and_stored(service, path, columns, **others):
    sources = {"columns": columns}, {"dataset_id": stored(service, columns)["id"]}
    return [service.http.post(path, json=source | others) for source in sources]


def test_a_covariate_of_any_type_is_read_or_refused_alike_inline_and_stored(plain_service, fitted):
    own, path = fitted
    for given, route in product(CELLS, ["predict", "score"]):
        columns = {"y": [1, 2, 3], "x": [*CELLS[given], None]}
        inline, kept = inline_and_stored(plain_service, f"{path}/{route}", columns)
        if given in READABLE.get(own, {own}):
            assert (inline.status_code, inline.json()) == (200, kept.json()), (given, route)
        else:
            assert problem(inline) == problem(kept), (given, route)
            assert kept.status_code == 422, (given, route)


@pytest.mark.parametrize("given", ["text", "date", "time"])
def test_a_response_or_a_point_that_is_no_number_is_refused(plain_service, given):
    path = f"/v1/fits/{fit(plain_service, formula='y ~ 1')['id']}"
    columns, survival = {"y": CELLS[given]}, [{"kind": "survival", "at": {"column": "y"}}]
    answers = inline_and_stored(plain_service, f"{path}/score", columns)
    answers += inline_and_stored(plain_service, f"{path}/predict", columns, quantities=survival)
    assert set(map(problem, answers)) == {(422, "invalid_value")}


@pytest.mark.parametrize(("route", "wrong"), [("predict", "x"), ("score", "x"), ("score", "y")])
def test_a_misspelt_column_in_new_rows_is_to_be_renamed(plain_service, route, wrong):
    path = f"/v1/fits/{fit(plain_service, formula='y ~ x')['id']}/{route}"
    columns = {name + "_" * (name == wrong): [1.5] for name in "xy"}
    for answer in inline_and_stored(plain_service, path, columns):
        assert f"needs the column '{wrong}'. If '{wrong}_' is that column, rename it." in answer.json()["detail"]


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("fits", {"formula": "y ~ C(code)"}),
        ("fits", {"formula": "y ~ (1 | code)"}),
        ("batches", {"formula": "y ~ 1", "by": ["code"]}),
    ],
)
def test_a_number_that_may_be_either_of_two_codes_is_refused_until_it_is_text(plain_service, kind, options):
    def uploaded(content, **query):
        return plain_service.http.post("/v1/datasets", content=content, params=query).json()["id"]

    rows = [
        f"{code},{unit * k}"
        for code, unit in (("1.1", 1), ("1.10", 100), ("A", 10), ("B", 5), ("C", 20))
        for k in range(1, 9)
    ] * 4
    request = {"dataset_id": uploaded("\n".join(["code,y", *rows])), "family": "exponential", **options}
    path = f"/v1/{kind}/{plain_service.http.post(f'/v1/{kind}?wait=60', json=request).json()['id']}/predict"
    as_number, as_text = (
        plain_service.http.post(
            path, json={"dataset_id": uploaded("code\n1.10\n", **query), "quantities": [{"kind": "mean"}]}
        )
        for query in ({}, {"text": "code"})
    )
    assert problem(as_number) == (422, "ambiguous_format")
    assert as_text.json()["predictions"][0]["estimate"] == pytest.approx(
        [450], rel=0.1
    )  # A random effect is shrunk a little.
