"""Smooth terms, random effects and a penalty, from a table to a report."""

import io
import re

import pandas as pd
import pytest

from tests.conftest import DATA


@pytest.fixture(scope="module")
def rows(plain_service):
    return {"dataset_id": plain_service.upload((DATA / "shrunk.csv").read_bytes())["id"]}


def test_a_curve_beside_groups_is_reported_listed_exported_and_predicts_for_a_new_group(plain_service, rows):
    job = plain_service.run("/v1/fits", rows | {"formula": "y ~ s(x) + (x | g) + (1 | h)", "family": "gamma"})
    path = f"/v1/fits/{job['id']}"
    page = plain_service.get(f"{path}/random-effects?offset=20&limit=10")
    assert (page["total"], page["columns"]["group"], page["columns"]["level"][3:5]) == (
        32,
        ["g"] * 4 + ["h"] * 6,
        ["12", "1"],
    )
    whole = pd.read_csv(
        io.BytesIO(plain_service.http.get(f"{path}/random-effects", headers={"Accept": "text/csv"}).content)
    )
    assert whole["estimate"][20:30].tolist() == pytest.approx(page["columns"]["estimate"])
    report = plain_service.http.get(f"{path}/report").text
    assert job["result"]["smooths"][0]["reading"] in report
    assert re.search(r"sd in log scale:</span> x by g", report)
    assert "s(x)[" not in report
    asked = {"rows": [{"x": 0, "g": 1, "h": 2}, {"x": 0, "g": 77}], "quantities": [{"kind": "mean"}]}
    again = plain_service.post("/v1/fits/import", plain_service.get(f"{path}/export"))
    found = plain_service.post(f"{path}/predict", asked)
    assert plain_service.post(f"/v1/fits/{again['id']}/predict", asked) == found
    assert [(note["code"], note["rows"]) for note in found["notes"]] == [("unseen_level", [2])]


def test_a_lasso_has_nulls_and_a_path_in_its_report_and_no_random_effects(plain_service, rows):
    job = plain_service.run(
        "/v1/fits", rows | {"formula": "k ~ x + z + C(h)", "family": "poisson", "penalty": {"type": "lasso"}}
    )
    assert {own["p_value"] for own in job["result"]["coefficients"]} == {None}
    assert "best predicted rows" in plain_service.http.get(f"/v1/fits/{job['id']}/report").text
    response = plain_service.http.get(f"/v1/fits/{job['id']}/random-effects")
    assert (response.status_code, "no random effects" in response.json()["detail"]) == (422, True)
