"""A request is answered as it was meant, or refused."""

import io
import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

from app.settings import Settings
from app.storage import keys
from app.storage.database import open_engine
from models.core.records import Refusal
from tests.service.conftest import TABLE, eventually, fit, problem

KEY = "a-key-for-the-operator"


def test_every_route_refuses_a_query_parameter_that_it_lacks(plain_service):
    for path, operations in plain_service.get("/openapi.json")["paths"].items():
        for method in operations:
            response = plain_service.http.request(method, path.replace("{", "").replace("}", ""), params={"after": 1})
            assert "There is no query parameter 'after'" in response.json()["detail"], (method, path)
    assert "'dataset_id', 'family'" in plain_service.http.get("/v1/fits?famly=gamma").json()["detail"]


def test_a_key_with_another_body_is_refused_and_with_the_same_one_respaced_is_not(service):
    def post(path, content):
        headers = {"Idempotency-Key": "reused", "Content-Type": "application/json"}
        return service.http.post(path, content=content, headers=headers)

    body = {"data": {"columns": {"y": [1, 2, 6]}}, "formula": "y ~ 1", "family": "exponential"}
    exported = service.get(f"/v1/fits/{service.run('/v1/fits', body)['id']}/export")
    for path, first, other in (
        ("/v1/fits", body, {"family": "weibull"}),
        ("/v1/fits/import", exported, {"version": 1}),
        ("/v1/datasets", body["data"], {"name": "other"}),
    ):
        again = json.dumps(first, indent=None if path == "/v1/datasets" else 1)
        assert post(path, json.dumps(first)).json()["id"] == post(path, again).json()["id"]
        assert problem(post(path, json.dumps(first | other))) == (422, "idempotency_key_reused")


def test_first_puts_of_one_name_at_once_all_succeed(service):
    body = {"fit_id": fit(service)["id"]}
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda k: service.http.put(f"/v1/models/first-{k // 6}", json=body), range(48)))
    assert {(own.status_code, own.json().get("version")) for own in answers} == {(200, 1)}


@pytest.mark.parametrize("field", ["n", "n_dropped", "n_parameters", "iterations", "total"])
def test_an_import_with_an_impossible_count_is_refused(plain_service, field):
    exported = plain_service.get(f"/v1/fits/{fit(plain_service)['id']}/export")
    exported["result"][field] = 10**30
    assert problem(plain_service.http.post("/v1/fits/import", json=exported)) == (422, "invalid_model")


def test_the_limit_on_coefficients_is_for_all_parameters_together(start):
    service = start("--workers", 1, max_coefficients=5)
    body = {"dataset_id": service.upload(TABLE)["id"], "formula": "y ~ g", "family": "weibull"}
    response = service.http.post("/v1/fits?wait=60", json=body | {"shape_formulas": {"shape": "~ g"}})
    assert "together make 6 coefficients, and the limit is 5" in response.json()["detail"]


def test_probes_pass_before_any_key_is_sent_and_only_the_operator_sees_metrics(start):
    service = start("--workers", 0, bootstrap_key=KEY)
    proxied = {"Host": "0.0.0.0"}
    assert [service.http.get(path, headers=proxied).status_code for path in ("/health", "/ready", "/docs")] == [200] * 3
    other = keys.create(open_engine(Settings(database_url=service.settings["database_url"])), "claims", None)[1]
    eventually(lambda: service.http.get("/metrics", headers={"X-API-Key": other}).status_code == 403)
    assert "skewfit_jobs" in service.http.get("/metrics", headers={"X-API-Key": KEY}).text


def test_a_parquet_file_with_lists_is_refused_before_its_values_are_read(upload, monkeypatch):
    pyarrow.parquet.write_table(pa.table({"y": [1.0], "tags": [[1, 2]]}), content := io.BytesIO())
    monkeypatch.delattr(pyarrow.parquet.ParquetFile, "read")
    with pytest.raises(Refusal, match="'tags'"):
        upload(content.getvalue())


@pytest.mark.parametrize("levels", [200, 201])
def test_a_large_covariance_has_its_own_route_and_its_export_imports_past_the_limit_on_json(start, levels):
    """Each exponential mean of 200 rows has the variance 1 / 200 in logs, and shares none."""
    service = start("--workers", 1, max_json_bytes=100_000)
    dataset = service.upload(b"y,g\n" + b"".join(b"%d,g%d\n" % (1 + k % 7, k // 200) for k in range(200 * levels)))[
        "id"
    ]
    job = service.run("/v1/fits", {"dataset_id": dataset, "formula": "y ~ 0 + g", "family": "exponential"})
    found = service.get(f"/v1/fits/{job['id']}/covariance")["covariance"]
    assert np.array(found) == pytest.approx(np.eye(levels) / 200, abs=1e-6)
    assert job["result"]["covariance"] == (found if levels == 200 else None)
    imported = service.post("/v1/fits/import", service.get(f"/v1/fits/{job['id']}/export"))["id"]
    assert service.http.get(f"/v1/fits/{imported}/covariance").status_code == (200 if levels == 200 else 409)
    assert service.get("/v1/jobs")["total"] == 2


def test_a_rollbacks_key_with_another_version_is_refused(service):
    for _ in range(3):
        service.http.put("/v1/models/keyed", json={"fit_id": fit(service)["id"]})
    roll = partial(service.http.post, "/v1/models/keyed/rollback", headers={"Idempotency-Key": "once"})
    assert [roll(json={"version": 1}).json()["version"] for _ in range(2)] == [4, 4]
    assert problem(roll(json={"version": 2})) == (422, "idempotency_key_reused")
