"""The API process does only what is small. The rest runs in a child, under a job's limits, while the caller waits."""

import io
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pandas as pd
import psutil
import pytest

from benchmarks.load import repeated_text_workbook
from benchmarks.local import formula, regression_data
from benchmarks.over_http import stored
from models.core.records import Refusal
from tests.service.conftest import ROWS, eventually, fit, problem

MODEL = {"formula": formula(2), "family": "weibull"}


def endless_prediction(service):
    """Its path and its body."""
    few, many = (stored(service, regression_data("weibull", n, 2)) for n in (40, 10_000))
    own = service.run("/v1/fits", MODEL | {"dataset_id": few, "estimator": {"method": "bayes"}})
    return f"/v1/fits/{own['id']}/predict", {
        "dataset_id": many,
        "quantities": [{"kind": "restricted_mean", "at": 2}] * 20,
    }


def slow_delegates(service):
    return [child for child in service.children() if child.nice() == psutil.Process().nice() + 12]


def test_abandoned_predictions_are_stopped_and_small_ones_pass_them(start, shared_database):
    service = start("--workers", 1, delegates=1, **shared_database)
    (path, body), small = endless_prediction(service), f"/v1/fits/{fit(service)['id']}"
    api = psutil.Process(service.process.pid)
    with ThreadPoolExecutor(8) as callers:
        before = api.cpu_times().user
        calls = [callers.submit(service.http.post, path, json=body, timeout=5) for _ in range(8)]
        assert eventually(lambda: slow_delegates(service))
        assert service.post(f"{small}/predict", ROWS | {"quantities": [{"kind": "mean"}]})["n"] == 1
        assert not any(call.done() for call in calls)
    assert {type(call.exception()) for call in calls} == {httpx.ReadTimeout}
    assert api.cpu_times().user - before < 2
    eventually(lambda: not any(child.status() == "running" for child in slow_delegates(service)), 5)
    assert service.post(f"{small}/score", {"dataset_id": service.get(small)["spec"]["dataset_id"]})["n"] == 120


def test_a_request_has_a_jobs_limits_and_a_lost_delegate_is_an_error_that_may_be_retried(start):
    service = start("--workers", 1, max_job_seconds=5)
    path, body = endless_prediction(service)
    with ThreadPoolExecutor(1) as caller:
        call = caller.submit(service.http.post, path, json=body)
        while not call.done():
            for child in slow_delegates(service):
                child.kill()
            time.sleep(0.3)
    assert problem(call.result()) == (503, "worker_lost")
    assert problem(service.http.post(path, json=body)) == (422, "time_limit")


def test_a_large_body_makes_one_job_with_the_usual_answers(service):
    columns = {name: values.tolist() for name, values in regression_data("weibull", 3000, 2).items()}
    body, key = MODEL | {"data": {"columns": columns}, "estimator": {"method": "robust"}}, {"Idempotency-Key": "large"}
    first, again = (service.http.post("/v1/fits?wait=60", json=body, headers=key) for _ in range(2))
    job = first.json()
    assert (first.status_code, first.headers["location"]) == (201, f"/v1/fits/{job['id']}")
    assert (again.status_code, again.json(), len(job["result"]["columns"]["weight"])) == (201, job, 3000)
    assert service.get("/v1/fits", dataset_id=job["spec"]["dataset_id"])["total"] == 1
    assert problem(service.http.post("/v1/fits", json=body | {"family": "weibul"})) == (422, "unknown_family")
    assert 'route="/v1/fits",status="422"' in service.http.get("/metrics").text


@pytest.mark.parametrize(
    ("form", "read"), [("text/csv", pd.read_csv), ("application/vnd.apache.parquet", pd.read_parquet)]
)
def test_a_file_written_in_several_runs_has_every_row_once(plain_service, form, read):
    dataset = stored(plain_service, regression_data("weibull", 30_000, 2))
    path = f"/v1/fits/{plain_service.run('/v1/fits', MODEL | {'dataset_id': dataset})['id']}/predict"
    body = {"dataset_id": dataset, "quantities": [{"kind": "quantile", "p": k / 41} for k in range(1, 41)]}
    found = read(io.BytesIO(plain_service.http.post(path, json=body, headers={"Accept": form}).content))
    assert (found["row"].tolist(), found.shape[1]) == (list(range(1, 30_001)), 121)
    last = plain_service.post(path, body, offset=29_999)["predictions"][-1]["upper"]
    assert found.iloc[-1, -1] == pytest.approx(last[0], rel=1e-12)


def test_a_workbook_that_repeats_a_long_text_is_refused_before_it_is_read(upload):
    assert upload(repeated_text_workbook(100, 30_000)).table["text"].to_pylist() == ["x" * 30_000] * 100
    with pytest.raises(Refusal, match="long texts come to more than 50,000,000"):
        upload(repeated_text_workbook(2000, 30_000))


def test_a_trusted_proxys_prefix_and_scheme_are_heeded(start):
    headers = {"X-Forwarded-Prefix": "/models/", "X-Forwarded-Proto": "https"}
    service = start("--workers", 0, root_path="/set")
    for prefix, own in (("/set", {}), ("/models", headers)):
        for path in ("", prefix):
            answer = service.http.post(f"{path}/v1/datasets", content=b"y\n1\n2\n", headers=own)
            assert answer.headers["location"] == f"{prefix}/v1/datasets/{answer.json()['id']}"
            assert service.http.get(f"{path}/assets/swagger-ui.css", headers=own).is_success
        assert service.http.get("/openapi.json", headers=own).json()["servers"] == [{"url": prefix}]
    assert (
        service.http.get("/v1/jobs/", headers=headers).headers["location"]
        == f"https://127.0.0.1:{service.port}/models/v1/jobs"
    )
    wary = start("--workers", 0, trusted_proxies="[]")
    assert wary.http.get("/v1/jobs/", headers=headers).headers["location"] == f"{wary.url}/v1/jobs"
