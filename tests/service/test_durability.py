"""Every accepted job ends once, with the result that it would have had."""

import os
import resource
import signal

import psutil
import pytest

from app.settings import Settings
from app.storage import jobs
from app.storage.database import Workspace, now
from app.storage.opening import open_database
from benchmarks.service import Service
from tests.service.conftest import DATABASES, ENDLESS, TABLE, eventually, fit, problem, sql

STUDY = ENDLESS | {"sample_sizes": [400], "replicates": 14_000}
"""Three pieces, of about half a second each."""
ROWS = {"rows": [{"x": 0.5, "g": "b"}]}


@pytest.fixture(scope="session")
def usual(plain_service):
    return plain_service.run("/v1/simulations", STUDY)["result"]


def busy_child(node):
    return eventually(lambda: next((c for c in node.children() if c.nice() >= 15 and c.status() == "running"), None))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("blow", "database"),
    [(signal.SIGKILL, "sqlite"), (signal.SIGTERM, DATABASES[-1])],
    indirect=["database"],
    ids=["kill", "term"],
)
def test_a_lone_service_resumes_and_no_child_outlives_it(start, database, usual, blow):
    service = start("--workers", 1, **database, takeover_seconds=3600)
    path = f"/v1/fits/{fit(service)['id']}/predict"
    before, job = service.post(path, ROWS), service.post("/v1/simulations", STUDY)
    busy_child(service)
    left = service.descendants()
    service.process.send_signal(blow)
    assert service.process.wait() == (0 if blow == signal.SIGTERM else -blow)
    eventually(lambda: all(map(has_ended, left)))
    assert service.start().finish(job)["result"] == usual
    assert service.post(path, ROWS) == before


def test_children_may_be_killed_but_a_job_that_always_kills_fails_by_name(start, usual):
    service = start("--workers", 1)
    job = service.post("/v1/simulations", STUDY)
    busy_child(service).kill()
    assert service.finish(job)["result"] == usual
    path = f"/v1/jobs/{service.post('/v1/simulations', ENDLESS)['id']}"

    def error():
        for child in service.children():  # The idle one too.
            child.kill()
        return service.get(path, wait=0.3)["error"]

    assert eventually(error)["code"] == "worker_crashed"
    assert fit(service)["result"]["n"] == 120


@pytest.mark.parametrize(
    ("limit", "code"), [({"max_job_seconds": 2}, "time_limit"), ({"max_job_bytes": 1000}, "memory_limit")]
)
def test_a_job_past_its_limit_fails_by_name(start, limit, code):
    service = start("--workers", 1, **limit)
    assert problem(service.http.post("/v1/simulations?wait=60", json=ENDLESS)) == (422, code)
    assert service.get("/v1/jobs", status="running")["total"] == 0


def test_nodes_start_together_share_a_study_and_outlast_a_frozen_worker(tmp_path, database, usual):
    settings = database | {"takeover_seconds": 3}
    api = Service(tmp_path, "--workers", 0, **settings)
    workers = [Service(tmp_path, "--workers", 1, command="worker", **settings) for _ in range(2)]
    try:
        for node in [node.launch() for node in (api, *workers)]:
            node.ready()
        job = api.post("/v1/simulations", STUDY)
        busy_child(workers[0])
        os.killpg(workers[0].process.pid, signal.SIGSTOP)
        done = api.finish(job)
        assert done["result"] == usual
        os.killpg(workers[0].process.pid, signal.SIGCONT)
        workers[1].kill()
        assert fit(api)["result"]["n"] == 120
        assert api.get(f"/v1/jobs/{job['id']}") == done
    finally:
        for node in (api, *workers):
            node.kill()


def test_postgres_may_restart(start, postgres, usual):
    service = start("--workers", 1, database_url=postgres.new_database())
    job = service.post("/v1/simulations", STUDY)
    busy_child(service)
    postgres.stop()
    try:
        assert [service.http.get(path).status_code for path in ("/health", "/ready", "/v1/jobs")] == [200, 503, 503]
    finally:
        postgres.start()
    eventually(lambda: service.http.get("/ready").is_success)
    assert service.finish(job)["result"] == usual


def test_a_full_disk_refuses_new_work_and_loses_none(start, usual):
    service = start("--workers", 1)
    job = service.post("/v1/simulations", STUDY)
    busy_child(service)

    def allow(size):
        for process in (psutil.Process(service.process.pid), *service.descendants()):
            process.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    allow(0)
    assert problem(service.http.post("/v1/datasets", content=TABLE)) == (503, "unavailable")
    eventually(lambda: service.http.get("/ready").status_code == 503)
    allow(resource.RLIM_INFINITY)
    assert service.finish(job)["result"] == usual
    assert sql(service, "PRAGMA integrity_check") == [("ok",)]


def test_a_job_whose_workflow_never_began_is_adopted(start):
    service = start("--workers", 0)
    job = service.post("/v1/fits", {"dataset_id": service.upload(TABLE)["id"], "formula": "y ~ x", "family": "gamma"})
    service.kill()
    sql(service, "DELETE FROM workflow_status RETURNING 1")
    assert start("--workers", 1).finish(job)["result"]["n"] == 120


def test_a_study_is_put_together_though_its_last_piece_has_ended(tmp_path):
    engine = open_database(Settings(database_url=f"sqlite:///{tmp_path}/skewfit.db"))
    with Workspace(engine, "default").begin() as scope:
        jobs.add(scope, "study", "simulation", {})
        jobs.add(scope, "last", "piece", {}, parent_id="study")
        assert jobs.open_since(scope.connection, now()) == {"last": "default"}
        jobs.end(scope.connection, "last", "succeeded")
        assert jobs.is_wanted(scope.connection, "last")
        assert jobs.open_since(scope.connection, now()) == {"study": "default"}
        jobs.cancel(scope, "study")
        assert not jobs.is_wanted(scope.connection, "last")


def test_a_workflow_that_nothing_runs_gives_up_its_slot(start, usual):
    service = start("--workers", 1)
    service.run("/v1/simulations", STUDY)
    assert sql(service, "UPDATE workflow_status SET status = 'PENDING' RETURNING 1")
    assert service.run("/v1/simulations", STUDY)["result"] == usual
    eventually(lambda: not sql(service, "SELECT 1 FROM workflow_status WHERE status = 'PENDING'"))
