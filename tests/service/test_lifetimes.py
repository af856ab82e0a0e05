"""Lifetimes over HTTP."""

import io

import pandas as pd
import pytest

from tests.conftest import EXAMPLES
from tests.service.conftest import problem, statuses_when_damaged


@pytest.fixture(scope="module")
def fit(plain_service):
    dataset_id = plain_service.upload((EXAMPLES / "trial.csv").read_bytes())["id"]

    def fit(ends, family, **options):
        censoring = {"type": "right", "event": "end", "event_value": ends}
        body = {"dataset_id": dataset_id, "formula": "years ~ arm", "family": family, "censoring": censoring}
        return plain_service.run("/v1/fits", body | options)["id"]

    return fit


def test_causes_come_as_a_file_and_one_fit_cannot_be_both(plain_service, fit):
    fits = {"relapse": fit("relapse", "royston_parmar"), "death": fit("death", "exponential")}
    body = {"fits": fits, "rows": [{"arm": "new"}], "at": [1, 5]}
    table = pd.read_csv(
        io.BytesIO(plain_service.http.post("/v1/competing-risks", json=body, headers={"Accept": "text/csv"}).content)
    )
    assert table.loc[0, ["incidence_relapse_at_5", "incidence_death_at_5", "survival_at_5"]].sum() == pytest.approx(1)
    twice = plain_service.http.post("/v1/competing-risks", json=body | {"fits": dict.fromkeys("ab", fits["death"])})
    assert problem(twice) == (422, "causes_overlap")


def test_a_report_leads_with_survival_and_checks_proportionality(plain_service, fit):
    page = plain_service.http.get(f"/v1/fits/{fit('relapse', 'royston_parmar', knots=1)}/report").text
    assert page.index("Survival: fitted, over Kaplan-Meier") < page.index("What the effects mean")
    assert "hazard ratio clearly changes with time" in page
    assert "Each term multiplies the hazard" in page


def test_a_spline_with_a_cure_is_exported_whole_and_a_damaged_one_is_refused(plain_service, fit):
    path, rows = f"/v1/fits/{fit('relapse', 'royston_parmar', knots=1, cure='~ 1')}", {"rows": [{"arm": "new"}]}
    again = plain_service.post("/v1/fits/import", exported := plain_service.get(f"{path}/export"))
    assert plain_service.post(f"/v1/fits/{again['id']}/predict", rows) == plain_service.post(f"{path}/predict", rows)
    assert 422 in statuses_when_damaged(plain_service, exported, lambda way: way[0] == "knots", 30)
