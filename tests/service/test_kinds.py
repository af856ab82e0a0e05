"""Jobs and their loader in this process, on the database of the first release."""

import gzip

import pytest
import sqlalchemy as sa

import app.loader
from app.kinds.catalogue import KINDS
from app.loader import Loader
from app.settings import Settings
from app.storage.database import Workspace
from app.storage.opening import open_database
from app.storage.tables import jobs
from models.core.progress import unreported
from models.prediction.effects import EffectsSpec
from tests.conftest import DATA


@pytest.fixture
def loader(tmp_path):
    (tmp_path / "skewfit.db").write_bytes(gzip.decompress((DATA / "format_1" / "sqlite.gz").read_bytes()))
    settings = Settings(database_url=f"sqlite:///{tmp_path}/skewfit.db")
    engine = open_database(settings)
    yield Loader(Workspace(engine, "default"), settings)
    engine.dispose()


@pytest.fixture
def stored(loader):
    with loader.workspace.begin() as scope:
        return scope.connection.execute(sa.select(jobs).order_by(jobs.c.created_at)).mappings().all()


@pytest.fixture
def fit_id(stored):
    return next(job["id"] for job in stored if job["kind"] == "fit" and job["status"] == "succeeded")


def test_jobs_stored_in_format_1_still_run(loader, stored, fit_id):
    picture = {"subject": "fit", "id": fit_id, "name": "cdf", "needs": {}, "column": None, "form": "svg"}
    for job in [*stored, {"id": "picture", "kind": "picture", "spec": picture, "parent_id": fit_id}]:
        restored = KINDS[job["kind"]].restore(job, loader)
        restored.check()
        assert restored.cost() > 0
        assert restored.run(job["id"], unreported).result


@pytest.mark.parametrize("step", ["to_column", "prepare", "averaged_effects", "ratios"])
def test_nothing_is_computed_in_a_transaction(loader, fit_id, monkeypatch, step):
    compute, connections = getattr(app.loader, step), []

    def watched(*arguments):
        connections.append(loader.workspace.engine.pool.checkedout())
        return compute(*arguments)

    monkeypatch.setattr(app.loader, step, watched)
    loader.fitted(fit_id)
    loader.effects(fit_id, EffectsSpec())
    assert set(connections) == {0}
