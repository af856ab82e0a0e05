"""A motor book, from frequency to pure premium."""

import io

import pandas as pd
import pytest

from tests.conftest import DATA
from tests.service.conftest import problem

BOOK = pd.read_csv(DATA / "zeros.csv")


@pytest.fixture(scope="module")
def book(plain_service):
    return plain_service.upload((DATA / "zeros.csv").read_bytes())["id"]


def test_counts_choose_their_family_and_give_rates_totals_relativities_and_a_report(plain_service, book):
    ranked = plain_service.run("/v1/comparisons", {"dataset_id": book, "formula": "k / exposure ~ x"})
    path = f"/v1/fits/{ranked['result']['recommended']}"
    assert plain_service.get(path)["spec"]["family"] == "negative_binomial"
    found = plain_service.post(f"{path}/total", {"dataset_id": book})
    assert found["lower"] < found["mean_lower"] < BOOK["k"].sum() < found["mean_upper"] < found["upper"]
    table = pd.read_csv(
        io.BytesIO(plain_service.http.get(f"{path}/relativities", headers={"Accept": "text/csv"}).content)
    )
    rate = plain_service.post(f"{path}/predict", {"rows": [{"x": 1}], "quantities": [{"kind": "mean"}]})
    assert table["relativity"].prod() == pytest.approx(rate["predictions"][0]["estimate"][0])
    assert "How often each value of k came" in plain_service.http.get(f"{path}/report").text
    again = plain_service.post("/v1/fits/import", plain_service.get(f"{path}/export"))
    exported = plain_service.post(f"/v1/fits/{again['id']}/total", {"dataset_id": book})
    assert (exported["estimate"], exported["upper"]) == (found["estimate"], pytest.approx(found["upper"], rel=0.01))


def test_a_comparison_of_costs_in_pieces_tries_only_what_holds_zeros(plain_service, book):
    result = plain_service.run("/v1/comparisons", {"dataset_id": book, "formula": "cost ~ x"})["result"]
    assert [line["family"] for line in result["ranking"] if not line["zero"]] == ["tweedie"]
    assert (len(result["ranking"]), result["failed"]) == (11, [])


def test_lists_stand_for_one_quantity_at_each_value(plain_service, book):
    own = plain_service.run("/v1/fits", {"dataset_id": book, "formula": "cost ~ x", "family": "tweedie"})
    path = f"/v1/fits/{own['id']}/predict"
    layer, rows = {"kind": "layer", "from": 1, "to": 9}, {"rows": [{"x": 0.3, "limit": 7}]}
    lists = [{"kind": "quantile", "p": [0.9, 0.5]}, layer, {"kind": "cdf", "at": [0, {"column": "limit"}]}]
    each = [
        {"kind": "quantile", "p": 0.9},
        {"kind": "quantile", "p": 0.5},
        layer,
        {"kind": "cdf", "at": 0},
        {"kind": "cdf", "at": {"column": "limit"}},
    ]
    found = plain_service.post(path, rows | {"quantities": lists})
    assert found == plain_service.post(path, rows | {"quantities": each})
    assert found["predictions"][2].items() >= layer.items()
    heads = plain_service.http.post(path, json=rows | {"quantities": lists}, headers={"Accept": "text/csv"}).text.split(
        "\n"
    )[0]
    assert '"layer_1_to_9","layer_1_to_9_lower"' in heads
    many = [{"kind": "cdf", "at": list(range(1500))}] * 2
    assert problem(plain_service.http.post(path, json=rows | {"quantities": many})) == (422, "too_large")
