"""What was stored stays whole through migrations, backups and long text, and what was deleted goes."""

import gzip
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib.resources import files

import pyarrow as pa
import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from app import machine
from app.files.columns import Read
from app.labels import UNLABELLED
from app.settings import Settings
from app.storage import chunks, datasets, nodes, tables
from app.storage.database import Workspace, changing_schema, open_engine
from app.storage.deleting import delete_dataset
from app.storage.opening import open_database
from models.core.records import Refusal
from tests.conftest import DATA
from tests.service.conftest import ROWS, TABLE, eventually, fit


def counts(engine):
    with engine.connect() as connection:
        return {name: connection.scalar(sa.text(f"SELECT count(*) FROM {name}")) for name in tables.metadata.tables}


@pytest.fixture
def released(tmp_path):
    (tmp_path / "skewfit.db").write_bytes(gzip.decompress((DATA / "format_1" / "sqlite.gz").read_bytes()))
    return open_database(Settings(database_url=f"sqlite:///{tmp_path}/skewfit.db"))


def test_a_generated_migration_that_rebuilds_a_table_loses_no_row(released, tmp_path, monkeypatch):
    before, config = counts(released), Config()
    config.set_main_option("script_location", str(shutil.copytree(files("migrations"), tmp_path / "migrations")))
    monkeypatch.setattr(tables.datasets.c.notes, "nullable", True)
    monkeypatch.setattr(tables.datasets.c.created_at, "nullable", True)
    with changing_schema(released) as config.attributes["connection"]:
        command.revision(config, "Optional notes", autogenerate=True)
        command.upgrade(config, "head")
    assert [own["nullable"] for own in sa.inspect(released).get_columns("datasets") if own["name"] == "notes"] == [True]
    assert (counts(released), before["dataset_chunks"] > 0, before["coefficients"] > 0) == (before, True, True)
    with released.connect() as connection:
        settings = [connection.exec_driver_sql(f"PRAGMA {name}").scalar() for name in ("foreign_keys", "synchronous")]
    assert settings == [1, 2]


def test_a_migration_that_would_orphan_rows_is_undone(released):
    before = counts(released)
    with pytest.raises(sa.exc.InvalidRequestError, match="orphan"), changing_schema(released) as connection:  # noqa: PT012
        connection.exec_driver_sql("CREATE TABLE other (id)")
        connection.execute(tables.datasets.delete())
    assert counts(released) == before


def test_a_backup_beside_running_fits_restores_and_overwrites_nothing(start, tmp_path):
    service, copy = start("--workers", 1), tmp_path / "copy.db"
    path = f"/v1/fits/{fit(service)['id']}/predict"

    def back_up(**settings):
        own = [sys.executable, "-m", "app", "backup", copy]
        return subprocess.run(own, env=service.environment | settings, capture_output=True, text=True)

    with ThreadPoolExecutor() as pool:
        backing_up = pool.submit(back_up)
        while not backing_up.done():
            fit(service)
            time.sleep(0.1)
    assert backing_up.result().returncode == 0, backing_up.result().stderr
    assert "File exists" in back_up().stderr
    assert "There is no database" in back_up(SKEWFIT_DATABASE_URL=f"sqlite:///{tmp_path}/absent.db").stderr
    assert start("--workers", 1, database_url=f"sqlite:///{copy}").post(path, ROWS) == service.post(path, ROWS)


def test_a_deletion_beside_a_reader_blocks_no_write_and_later_leaves_no_text_and_no_space(start, tmp_path):
    service, file = start("--workers", 0), tmp_path / "skewfit.db"
    dataset = service.upload(b"y,note\n" + b"".join(b"1,very-private-%d\n" % k for k in range(200_000)))["id"]
    with closing(sqlite3.connect(file, isolation_level=None)) as reader:
        reader.execute("BEGIN").execute("SELECT count(*) FROM datasets").fetchall()
        started = time.monotonic()
        assert service.http.delete(f"/v1/datasets/{dataset}").status_code == 204
        service.upload(TABLE)
        assert time.monotonic() - started < 30  # It took the whole busy timeout of a minute.
    eventually(lambda: not any(b"very-private" in own.read_bytes() for own in tmp_path.glob("skewfit.db*")))
    assert file.stat().st_size < 3_000_000


def test_an_upload_that_is_killed_leaves_no_file(start, tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("t")  # Short, because the fork server's socket goes there.
    monkeypatch.setenv("TMPDIR", str(folder))
    service = start("--workers", 0)

    def content():
        yield b"y\nvery-private\n" * 100_000
        service.kill()

    with pytest.raises(Exception, match=r"(?i)disconnect|reset|pipe|^$"):
        service.http.post("/v1/datasets", content=content())
    assert not any(own.is_file() for own in folder.rglob("*"))


def test_long_text_is_stored_in_shorter_runs_and_a_read_after_its_deletion_says_so(database, tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "_MOST_BYTES", 20_000)
    table = pa.table({"y": range(1000), "note": [f"{k:0{1000 if k > 900 else 1}}" for k in range(1000)]})
    settings = Settings(**{"database_url": f"sqlite:///{tmp_path}/own.db"} | database)
    dataset = datasets.Dataset.of("d", UNLABELLED, Read(table, []))
    with Workspace(open_database(settings), "default").begin() as scope:
        datasets.add(scope, dataset, table)
        assert max(map(len, scope.connection.scalars(sa.select(tables.dataset_chunks.c.data)))) < 21_000
        assert datasets.read(scope, dataset) == table
        assert datasets.read(scope, dataset, rows=range(895, 950)) == table.slice(895, 55)
        delete_dataset(scope, "d")
        with pytest.raises(Refusal, match="deleted while"):
            datasets.read(scope, dataset, ["y"])


def test_a_urls_own_options_are_kept_and_its_hosts_may_be_several(postgres):
    url = sa.make_url(postgres.new_database())
    hosts = [f"{url.host}:{url.port}"] * 2
    url = url._replace(host=None, port=None).update_query_dict({"host": hosts, "options": "-c work_mem=7MB"})
    with open_engine(Settings(database_url=url.render_as_string(hide_password=False))).connect() as connection:
        shown = [
            connection.scalar(sa.text(f"SHOW {own}")) for own in ("work_mem", "idle_in_transaction_session_timeout")
        ]
    assert shown == ["7MB", "20s"]


def test_two_hosts_before_the_path_are_explained():
    with pytest.raises(sa.exc.ArgumentError, match="several hosts"):
        open_engine(Settings(database_url="postgresql://127.0.0.1:1,127.0.0.1:2/skewfit"))


def test_a_node_with_the_same_host_name_in_another_container_is_not_taken_for_dead(released, monkeypatch):
    with released.begin() as connection:
        nodes.beat(connection, "gone", 1)
        with monkeypatch.context() as other:
            other.setattr(nodes, "_HOST", nodes._HOST + "0")
            nodes.beat(connection, "other", 1)
        assert nodes.living(connection, "own", 30) == {"other"}


def test_defaults_follow_a_containers_limits(tmp_path):
    unlimited = machine.cores(tmp_path), machine.memory(tmp_path)
    assert unlimited[0] == len(os.sched_getaffinity(0))
    for cpu, memory, expected in (("max 100000", "max", unlimited), ("50000 100000", "123456789", (1, 123_456_789))):
        (tmp_path / "cpu.max").write_text(f"{cpu}\n")
        (tmp_path / "memory.max").write_text(f"{memory}\n")
        assert (machine.cores(tmp_path), machine.memory(tmp_path)) == expected
