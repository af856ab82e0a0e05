"""Upload, fit, store, predict: the contract of the routes."""

import io
import json
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from tests.conftest import R
from tests.service.conftest import ENDLESS, TABLE, eventually, fit, problem, sql

ROWS = {"rows": [{"x": 0.5, "g": "b"}]}
INLINE = {"data": {"columns": {"y": [1, 2, 4, 3, 9], "x": [1, 2, 3, 4, 6]}}, "formula": "y ~ x", "family": "gamma"}


def test_a_fit_goes_through_the_queue_into_sql_and_predicts(service):
    spec = {
        "formula": "y ~ x + g",
        "family": "weibull",
        "censoring": {"type": "right", "event": "event"},
        "intervals": "normal",
    }
    accepted = service.http.post("/v1/fits", json=spec | {"dataset_id": service.upload(TABLE)["id"]})
    job = service.get(accepted.headers["location"], wait=60)
    assert (accepted.status_code, job["status"], job["progress"]) == (202, "succeeded", 1)
    stored = sql(service, "SELECT estimate FROM coefficients WHERE fit_id = :id ORDER BY position", id=job["id"])
    assert [row[0] for row in stored] == pytest.approx(R["fits"]["right"]["estimate"], abs=1e-5)
    (found,) = service.post(f"/v1/fits/{job['id']}/predict", ROWS | {"quantities": [{"kind": "quantile", "p": 0.1}]})[
        "predictions"
    ]
    assert found["estimate"] + found["lower"] + found["upper"] == pytest.approx(R["quantile"], rel=1e-5)
    mse = service.get(f"/v1/fits/{job['id']}/residuals")["summary"]["mse"]
    diagnostics = dict(sql(service, "SELECT name, value FROM diagnostics WHERE fit_id = :id", id=job["id"]))
    assert (diagnostics["summary.mse"], diagnostics["loglik"]) == (mse, job["result"]["loglik"])


@pytest.mark.parametrize(
    ("change", "code", "has_job"),
    [
        ({"family": "normal"}, "unknown_family", False),
        ({"formula": "y ~ z"}, "unknown_column", False),
        ({"formula": "y ~ ("}, "invalid_formula", False),
        ({"formula": "y ~ x + log(x) + sqrt(x)"}, "too_few_rows", False),
        ({"colour": "red"}, "invalid_request", False),
        ({"formula": "y ~ \ud800"}, "invalid_request", False),
        ({"formula": "y ~ x + I(2 * x)"}, "collinear", True),
        ({"data": {"columns": {"y": [1, 2, 0, 3, 9], "x": [1, 2, 3, 4, 6]}}}, "non_positive_response", True),
    ],
    ids=range(8),
)
def test_bad_input_is_a_problem_object(service, change, code, has_job):
    body, headers = json.dumps(INLINE | change), {"Content-Type": "application/json"}
    response = service.http.post("/v1/fits?wait=60", content=body, headers=headers)
    assert (problem(response), "job_id" in response.json()) == ((422, code), has_job)
    if has_job:
        assert service.get(f"/v1/jobs/{response.json()['job_id']}")["error"] == response.json()


def test_tables_are_paged_across_chunks_and_go_out_as_files(service):
    rows = 140_000
    dataset = service.upload(pd.DataFrame({"k": range(rows), "=sum": ["=1+1", None] * (rows // 2)}).to_parquet())
    path = f"/v1/datasets/{dataset['id']}/rows"
    assert service.get(path, offset=131_070, limit=4)["columns"]["k"] == list(range(131_070, 131_074))
    assert (len(service.get(path)["columns"]["k"]), service.get(path, offset=rows)["columns"]["k"]) == (10_000, [])
    whole = pd.read_csv(io.BytesIO(service.http.get(path, headers={"Accept": "text/csv"}).content))
    assert (len(whole), whole["'=sum"][0]) == (rows, "'=1+1")


def test_a_stored_dataset_is_scored_to_parquet_with_its_columns_read_as_in_the_fit(service):
    table = b"y,flag,day,code\n" + b"".join(
        b"%d,%s,2020-01-%02d,%s\n" % (k % 7 + 1, b"yes" if k % 2 else b"no", k, b"a1x"[k % 3 :][:1])
        for k in range(1, 29)
    )
    path = f"/v1/fits/{fit(service, dataset_id=service.upload(table)['id'], formula='y ~ .')['id']}/predict"
    inline = service.post(path, {"rows": [{"flag": True, "day": "2020-01-05", "code": "1"}]})["predictions"][0]
    new = service.upload(b"flag,day,code\n1,5 Jan 2020,1\n0,,1\n")["id"]
    content = service.http.post(
        path, json={"dataset_id": new}, headers={"Accept": "application/vnd.apache.parquet"}
    ).content
    medians = pd.read_parquet(io.BytesIO(content))["median"]
    assert (medians[0], medians.isna()[1]) == (pytest.approx(inline["estimate"][0]), True)


def test_a_repeated_key_gives_the_first_resource(service):
    def post(path, body):
        return service.http.post(path, json=body, headers={"Idempotency-Key": "once"}).json()["id"]

    before = service.get("/v1/datasets")["total"]
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(post, ["/v1/fits"] * 4, [INLINE] * 4))) == 1
        assert len(set(pool.map(post, ["/v1/datasets"] * 4, [INLINE["data"]] * 4))) == 1
    assert service.get("/v1/datasets")["total"] == before + 2


def test_deletion_respects_what_is_in_use_and_removes_the_data(service):
    dataset = service.upload(TABLE.replace(b'"a"', b'"very-private"'))["id"]
    fit_id = fit(service, dataset_id=dataset)["id"]
    service.run(f"/v1/fits/{fit_id}/analyses", {"kind": "influence"})
    service.post(f"/v1/fits/{fit_id}/predict", ROWS)
    service.http.put("/v1/models/doomed", json={"fit_id": fit_id})
    paths = ["/v1/models/doomed", f"/v1/fits/{fit_id}", f"/v1/datasets/{dataset}"]
    assert [problem(service.http.delete(path)) for path in paths[1:]] == [(409, "in_use")] * 2
    assert [service.http.delete(path).status_code for path in paths] == [204] * 3
    assert service.http.post(f"/v1/fits/{fit_id}/predict", json=ROWS).status_code == 404
    assert not sql(
        service,
        "SELECT id FROM jobs WHERE parent_id = :id UNION SELECT fit_id FROM coefficients WHERE fit_id = :id",
        id=fit_id,
    )
    assert not any(b"very-private" in file.read_bytes() for file in service.folder.iterdir())


def test_a_name_moves_keeps_its_history_and_rolls_back(service):
    fits = [fit(service, family=family)["id"] for family in ("weibull", "gamma", "lognormal")]
    for fit_id in fits:
        service.http.put("/v1/models/costs", json={"fit_id": fit_id}).raise_for_status()
    assert [service.post("/v1/models/costs/rollback")["fit_id"] for _ in range(2)] == [fits[1], fits[0]]
    assert problem(service.http.post("/v1/models/costs/rollback")) == (409, "nothing_to_roll_back")
    assert service.post("/v1/models/costs/predict", ROWS) == service.post(f"/v1/fits/{fits[0]}/predict", ROWS)
    assert len(service.get("/v1/models/costs")["history"]) == 5


def test_a_repeated_rollback_moves_the_name_once(service):
    fits = [fit(service, family=family)["id"] for family in ("weibull", "gamma", "lognormal")]
    for fit_id in fits:
        service.http.put("/v1/models/retried", json={"fit_id": fit_id}).raise_for_status()
    for key, fit_id in (("a", fits[1]), ("a", fits[1]), ("b", fits[0])):
        moved = service.http.post("/v1/models/retried/rollback", headers={"Idempotency-Key": key})
        assert moved.json()["fit_id"] == fit_id


@pytest.mark.parametrize("estimator", ["mle", "bayes"])
def test_an_export_predicts_identically_in_another_instance(service, plain_service, estimator):
    fit_id = fit(service, formula="y ~ ns(x, 3) + C(g, reference='b')", estimator={"method": estimator})["id"]
    imported = plain_service.post("/v1/fits/import", service.get(f"/v1/fits/{fit_id}/export"))["id"]
    assert plain_service.post(f"/v1/fits/{imported}/predict", ROWS) == service.post(f"/v1/fits/{fit_id}/predict", ROWS)
    assert problem(plain_service.http.get(f"/v1/fits/{imported}/residuals")) == (409, "no_rows")


def test_candidates_and_chosen_models_are_ordinary_fits(service):
    request = {"dataset_id": service.upload(TABLE)["id"], "formula": "y ~ x + u"}
    best = service.run("/v1/comparisons", request | {"families": ["maxwell", "weibull"]})["result"]["ranking"][0]
    selection = service.run("/v1/selections", request | {"family": "weibull", "criterion": "bic"})
    chosen = selection["result"]["fit_id"]
    assert service.get(f"/v1/fits/{best['fit_id']}/likelihood-ratio", against=chosen)["df"] == 1
    assert service.get(f"/v1/fits/{chosen}/export")["result"]["selected_by"] == selection["id"]
    assert "ignore the selection" in service.http.get(f"/v1/fits/{chosen}/report").text
    listed = service.get("/v1/fits", dataset_id=request["dataset_id"], status="succeeded", limit=2)
    assert (listed["total"], len(listed["items"]), "result" in listed["items"][0]) == (3, 2, False)


def test_a_small_fit_does_not_wait_for_a_study_and_cancel_ends_its_children(service):
    study = service.post("/v1/simulations", ENDLESS)["id"]
    busy = eventually(
        lambda: len(own := [c for c in service.children() if c.nice() >= 15 and c.status() == "running"]) == 2 and own
    )
    assert fit(service)["result"]["n"] == 120
    assert service.get(f"/v1/jobs/{study}")["status"] == "running"
    eventually(lambda: 'skewfit_jobs{status="running"} 3.0' in service.http.get("/metrics").text)
    assert service.post(f"/v1/jobs/{study}/cancel")["status"] == "cancelled"
    eventually(lambda: not any(child.is_running() for child in busy))


def test_an_analysis_that_does_not_apply_is_refused_at_once(service):
    job = fit(service, estimator={"method": "robust"})
    assert (job["result"]["criteria"], len(job["result"]["columns"]["weight"])) == (None, 120)
    assert problem(service.http.post(f"/v1/fits/{job['id']}/analyses", json={"kind": "profile"})) == (
        422,
        "not_applicable",
    )


def test_the_summary_agrees_with_pandas(service):
    summary, frame = service.get(f"/v1/datasets/{service.upload(TABLE)['id']}/summary"), pd.read_csv(io.BytesIO(TABLE))
    columns, high = {column["name"]: column for column in summary["columns"]}, frame["high"].dropna()
    standard = (high - high.mean()) / high.std(ddof=0)
    expected = [
        high.mean(),
        high.std(),
        high.quantile(0.75),
        (standard**3).mean(),
        (standard**4).mean(),
        120 - len(high),
    ]
    assert [columns["high"][name] for name in ("mean", "sd", "q3", "skewness", "kurtosis", "missing")] == pytest.approx(
        expected
    )
    assert {each["level"]: each["count"] for each in columns["g"]["levels"]} == frame["g"].value_counts().to_dict()
    assert summary["correlations"]["matrix"] == pytest.approx(
        frame[summary["correlations"]["columns"]].corr().to_numpy()
    )
