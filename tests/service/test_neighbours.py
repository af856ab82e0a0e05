"""Workspaces share the workers, slow jobs give way, and large jobs spread."""

import psutil
import pytest

from app.settings import Settings
from app.storage import keys
from app.storage.database import open_engine
from benchmarks.local import analyse, compared, formula, regression_data
from benchmarks.over_http import stored
from models.core.table import Table
from tests.service.conftest import ENDLESS, TABLE, eventually, fit, sql
from tests.statistics.entry_points import fitted_of

KEY = "a key of the workspace default"


def test_one_workspace_cannot_keep_another_waiting(start, shared_database):
    service = start("--workers", 1, bootstrap_key=KEY, **shared_database)
    service.http.headers["X-API-Key"] = KEY
    body = {"dataset_id": service.upload(TABLE)["id"], "formula": "y ~ x", "family": "kumaraswamy_burr"}
    for _ in range(30):
        service.post("/v1/fits", body)
    service.post("/v1/simulations", ENDLESS)
    engine = open_engine(Settings(database_url=service.settings["database_url"]))
    service.http.headers["X-API-Key"] = keys.create(engine, "claims", None)[1]
    eventually(lambda: service.http.get("/v1/jobs").is_success)
    assert fit(service)["result"]["n"] == 120
    assert service.run("/v1/simulations", ENDLESS | {"sample_sizes": [400], "replicates": 1000})["result"]["items"]
    assert sql(service, "SELECT count(*) FROM jobs WHERE kind = 'fit' AND status = 'queued'")[0][0] > 20


def test_a_job_that_outlives_its_estimate_leaves_the_quick_lane_and_still_ends(start, shared_database):
    service = start("--workers", 1, **shared_database)
    fit(service)
    (child,) = (own for own in service.children() if own.nice() == psutil.Process().nice() + 5)
    child.suspend()
    slow = service.post("/v1/fits", {"dataset_id": service.upload(TABLE)["id"], "formula": "y ~ x", "family": "gamma"})
    assert fit(service)["result"]["n"] == service.finish(slow)["result"]["n"] == 120
    assert not child.is_running()
    assert sql(
        service,
        "SELECT count(*) FROM workflow_status WHERE queue_name = 'long'"
        if not shared_database
        else "SELECT count(*) FROM dbos.workflow_status WHERE queue_name = 'long'",
    ) == [(1,)]


def pieces_of(service, job):
    return sql(service, "SELECT count(*) FROM jobs WHERE parent_id = :id AND kind = 'piece'", id=job["id"])[0][0]


def test_a_comparison_and_a_bootstrap_spread_over_nodes_and_give_what_one_process_does(start, shared_database):
    api, columns = start("--workers", 0, **shared_database), regression_data("weibull", 4000, 2)
    options = {"formula": formula(2), "families": ["gamma", "weibull", "lomax", "gompertz", "transmuted_weibull"]}
    job = api.post("/v1/comparisons", options | {"dataset_id": stored(api, columns)})
    assert pieces_of(api, job) == 5
    workers = [start("--workers", 1, command="worker", **shared_database) for _ in range(2)]
    found, expected = api.finish(job)["result"], compared(Table.of(columns), **options)[0]
    assert [(line["family"], line["loglik"], line["weight"]) for line in found["ranking"]] == [
        (line.family, pytest.approx(line.loglik, rel=1e-12), pytest.approx(line.weight, abs=1e-9))
        for line in expected.ranking
    ]
    assert (pieces_of(api, job), [note["code"] for note in found["notes"]]) == (
        0,
        [note.code for note in expected.notes],
    )
    weibull = next(line["fit_id"] for line in found["ranking"] if line["family"] == "weibull")
    job = api.post(f"/v1/fits/{weibull}/analyses", {"kind": "bootstrap", "replicates": 1000})
    assert pieces_of(api, job) == 8
    alone = analyse(
        fitted_of(columns, formula=formula(2), family="weibull", intervals="small_sample"),
        kind="bootstrap",
        replicates=1000,
    )
    assert [line["upper"] for line in api.finish(job)["result"]["coefficients"]] == pytest.approx(
        [line.upper for line in alone.result.coefficients]
    )
    assert all(sum(child.cpu_times().user for child in node.children()) > 0.1 for node in workers)


def test_a_job_that_format_1_queued_with_no_workspace_is_run(start):
    service = start("--workers", 0)
    job = service.post("/v1/fits", {"dataset_id": service.upload(TABLE)["id"], "formula": "y ~ x", "family": "gamma"})
    service.kill()
    assert sql(service, "UPDATE workflow_status SET queue_partition_key = NULL RETURNING 1")
    assert start("--workers", 1).finish(job)["result"]["n"] == 120


def test_a_list_of_jobs_is_counted_from_an_index_alone(plain_service):
    query = (
        "EXPLAIN QUERY PLAN SELECT count(*) FROM jobs WHERE workspace = 'default' AND kind NOT IN ('piece', 'report')"
    )
    assert "COVERING INDEX" in sql(plain_service, query)[0][-1]
