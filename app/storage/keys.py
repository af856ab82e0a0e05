"""API keys. Only a digest is stored: a key is random enough that a fast hash is safe."""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256

import sqlalchemy as sa

from app.problems import not_found
from app.storage.database import new_id, now
from app.storage.tables import keys

DEFAULT_WORKSPACE = "default"


def digest(key: str) -> str:
    return sha256(key.encode()).hexdigest()


def create(engine: sa.Engine, workspace: str, name: str | None, key: str | None = None) -> tuple[str, str]:
    """The key's id, and the key."""
    key_id, key = new_id()[:12], key or f"skewfit_{secrets.token_urlsafe(32)}"
    with engine.begin() as connection:
        connection.execute(
            keys.insert().values(id=key_id, workspace=workspace, name=name, digest=digest(key), created_at=now())
        )
    return key_id, key


def bootstrap(engine: sa.Engine, key: str) -> None:
    """A key that is there already stays as it is, so a revoked one stays revoked."""
    with suppress(sa.exc.IntegrityError):
        create(engine, DEFAULT_WORKSPACE, "bootstrap", key)


def every(engine: sa.Engine) -> Sequence[sa.RowMapping]:
    shown = [column for column in keys.c if column.name != "digest"]
    with engine.connect() as connection:
        return connection.execute(sa.select(*shown).order_by(keys.c.created_at)).mappings().all()


def revoke(engine: sa.Engine, key_id: str) -> None:
    with engine.begin() as connection:
        revoked_at = sa.func.coalesce(keys.c.revoked_at, sa.literal(now(), keys.c.revoked_at.type))
        if not connection.execute(keys.update().where(keys.c.id == key_id).values(revoked_at=revoked_at)).rowcount:
            raise not_found("key", key_id)


def workspaces(engine: sa.Engine) -> dict[str, str | None]:
    """By digest. A revoked key has none."""
    with engine.connect() as connection:
        return {key.digest: None if key.revoked_at else key.workspace for key in connection.execute(sa.select(keys))}
