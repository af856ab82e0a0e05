"""Real services in real processes, on SQLite, and on PostgreSQL where TEST_POSTGRES_BIN names its programs."""

import copy
import os
import random
import shutil
import time
from contextlib import ExitStack, suppress

import psutil
import pytest
import sqlalchemy as sa
from playwright.sync_api import sync_playwright

from app.files.options import ReadOptions
from app.files.reading import read_file
from app.settings import Settings
from app.storage.database import open_engine
from benchmarks.postgres import Postgres
from benchmarks.service import Service
from tests.conftest import DATA

DATABASES = ["sqlite", "postgresql"] if os.environ.get("TEST_POSTGRES_BIN") else ["sqlite"]
ENDLESS = {
    "family": "gamma_maxwell",
    "parameters": {"scale": 1, "alpha": 2},
    "sample_sizes": [20_000],
    "replicates": 100_000,
}
TABLE = (DATA / "reference.csv").read_bytes()
KEY = "a-key-for-a-browser"
ROWS = {"rows": [{"x": 0.5, "u": 3, "g": "b", "h": "w"}]}


@pytest.fixture(scope="session")
def postgres():
    if "postgresql" not in DATABASES:
        pytest.skip("TEST_POSTGRES_BIN is not set")
    with Postgres(os.environ["TEST_POSTGRES_BIN"]) as server:
        yield server


def _settings(request):
    return {"database_url": request.getfixturevalue("postgres").new_database()} if request.param == "postgresql" else {}


@pytest.fixture(scope="session", params=DATABASES)
def service(request, tmp_path_factory):
    with Service(tmp_path_factory.mktemp("service"), "--workers", 2, **_settings(request)) as own:
        yield own


@pytest.fixture(scope="session")
def plain_service(tmp_path_factory):
    """For what does not depend on the database."""
    with Service(tmp_path_factory.mktemp("plain"), "--workers", 2) as own:
        yield own


@pytest.fixture(params=DATABASES)
def database(request):
    """The settings of an empty one."""
    return _settings(request)


@pytest.fixture(params=DATABASES[-1:])
def shared_database(request):
    """The same on PostgreSQL alone if it is there, for a slow test in which the two hardly differ."""
    return _settings(request)


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:
        yield lambda *arguments, **settings: stack.enter_context(Service(tmp_path, *arguments, **settings))


def fit(service, **options):
    return service.run(
        "/v1/fits", {"dataset_id": service.upload(TABLE)["id"], "formula": "y ~ x + g", "family": "weibull"} | options
    )


def sql(service, query, **values):
    engine = open_engine(Settings(database_url=service.settings["database_url"]))
    with engine.begin() as connection:
        rows = connection.execute(sa.text(query), values).all()
    engine.dispose()
    return rows


def eventually(holds, seconds=40):
    deadline = time.monotonic() + seconds
    while not (found := holds()):
        assert time.monotonic() < deadline, "it never came to pass"
        time.sleep(0.03)
    return found


def has_ended(process):
    """With every thread, since until then it holds its pipes open."""
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() == 1
    return True


def problem(response):
    assert response.headers["content-type"] == "application/problem+json", response.text
    return response.status_code, response.json()["code"]


def _ways_in(value, way=()):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield (*way, key)
        yield from _ways_in(value[key], (*way, key))


def statuses_when_damaged(service, exported, is_wanted, count):
    """Of importing and predicting, with one place in the model changed each time."""
    places, rng, statuses = list(filter(is_wanted, _ways_in(exported["model"]))), random.Random(0), set()
    for _ in range(count):
        damaged, (*way, last) = copy.deepcopy(exported), rng.choice(places)
        owner = damaged["model"]
        for key in way:
            owner = owner[key]
        owner[last] = rng.choice(
            [None, 0, -1, 3, 10**30, 1e308, "", "log", "ns", "+", [], [0], [[]], {}, True, {"name": "g"}, {"value": 1}]
        )
        response = service.http.post("/v1/fits/import", json=damaged)
        if response.is_success:
            response = service.http.post(f"/v1/fits/{response.json()['id']}/predict", json=ROWS)
        assert response.status_code < 500, (way, last, owner[last])
        statuses.add(response.status_code)
    return statuses


@pytest.fixture
def upload(tmp_path):
    """Reads a file in process, and gives its table and notes."""

    def upload(content, **options):
        (path := tmp_path / "upload").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_file(path, ReadOptions(**options), Settings())[0]

    return upload


def note(read, code):
    (found,) = (each for each in read.notes if each.code == code)
    return found


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        own = playwright.chromium.launch(executable_path=chromium).new_page(
            http_credentials={"username": "", "password": KEY}
        )
        own.requested = []
        own.on("request", lambda request: own.requested.append(request.url))
        yield own
