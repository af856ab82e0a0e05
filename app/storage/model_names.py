"""Stable names that point to fits, with their history."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa

from app.storage import jobs
from app.storage.database import Scope, now, require_same_request
from app.storage.tables import model_names, model_versions
from models.core.records import Record, Refusal

_POINTER = sa.select(model_names).where(
    model_names.c.workspace == sa.bindparam("workspace"), model_names.c.name == sa.bindparam("own")
)


class Pointer(Record):
    name: str
    fit_id: str
    version: int


class Version(Record):
    version: int
    fit_id: str
    restores: int | None
    """For a rollback, the version that it went back to."""
    created_at: datetime


class NamedModel(Pointer):
    history: list[Version]
    """Oldest first."""


def _named(scope: Scope, table: sa.Table, name: str) -> sa.ColumnElement[bool]:
    return (table.c.workspace == scope.workspace) & (table.c.name == name)


def fit_of(scope: Scope, name: str) -> str:
    return str(scope.one(_POINTER, "model", name, workspace=scope.workspace, own=name)["fit_id"])


def get(scope: Scope, name: str) -> NamedModel:
    fit_of(scope, name)
    query = sa.select(*(model_versions.c[field] for field in Version.model_fields)).where(
        _named(scope, model_versions, name)
    )
    history = [Version(**row) for row in scope.connection.execute(query.order_by(model_versions.c.version)).mappings()]
    return NamedModel(name=name, fit_id=history[-1].fit_id, version=history[-1].version, history=history)


def page(scope: Scope, offset: int, limit: int) -> dict[str, Any]:
    columns = (model_names.c[field] for field in Pointer.model_fields)
    return scope.page(scope.select(model_names, *columns).order_by(model_names.c.name), offset, limit)


def _lock(scope: Scope, name: str) -> sa.Row[Any] | None:
    """Moves of one name take turns."""
    same = model_names.update().where(_named(scope, model_names, name)).values(version=model_names.c.version)
    return scope.connection.execute(same.returning(model_names)).first()


def point(scope: Scope, name: str, fit_id: str, **rollback: int | str) -> NamedModel:
    current = _lock(scope, name)
    jobs.succeeded(scope, fit_id, "fit")
    if current is None or current.fit_id != fit_id or rollback:
        row = {
            "workspace": scope.workspace,
            "name": name,
            "fit_id": fit_id,
            "version": current.version + 1 if current else 1,
        }
        change = model_names.update().where(_named(scope, model_names, name)) if current else model_names.insert()
        scope.connection.execute(change.values(row))
        scope.connection.execute(model_versions.insert().values(**row, **rollback, created_at=now()))
    return get(scope, name)


def roll_back(scope: Scope, name: str, version: int | None, rollback_id: str) -> NamedModel:
    """By default to the version before the one in force, so that repeated rollbacks go further back."""
    _lock(scope, name)
    repeated = _named(scope, model_versions, name) & model_versions.c.rollback_id.startswith(rollback_id)
    if first := scope.connection.scalar(sa.select(model_versions.c.rollback_id).where(repeated)):
        require_same_request(first.removeprefix(rollback_id), f" to {version}")
        return get(scope, name)
    history = {each.version: each for each in get(scope, name).history}

    def original(number: int) -> int:
        while number in history and (restored := history[number].restores):
            number = restored
        return number

    wanted = original(original(max(history)) - 1 if version is None else version)
    if wanted not in history or not jobs.exists(scope, history[wanted].fit_id):
        raise Refusal("nothing_to_roll_back", "There is no such earlier version, or its fit has been deleted.")
    return point(scope, name, history[wanted].fit_id, restores=wanted, rollback_id=f"{rollback_id} to {version}")


def delete(scope: Scope, name: str) -> None:
    fit_of(scope, name)
    for table in (model_names, model_versions):
        scope.connection.execute(table.delete().where(_named(scope, table, name)))
