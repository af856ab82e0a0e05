"""Stored models, parsed once. A finished fit never changes, but it can be deleted."""

import threading
import time
from datetime import datetime
from typing import NamedTuple

from cachetools import LRUCache
from starlette.concurrency import run_in_threadpool

from app.storage import fits, jobs
from app.storage.database import Workspace
from app.storage.fits import StoredModel
from app.web.common import Role
from models.inference.model import Model

_TRUSTED_SECONDS = 1.0
"""How long another node's deletion can go unnoticed."""
_MOST_NUMBERS = 10_000_000
_SMALL_BYTES = 500_000


class _Entry(NamedTuple):
    stored: StoredModel | None
    created_at: datetime | None
    checked_at: float

    def numbers(self) -> int:
        models = (self.stored.model, *(rival.model for rival in self.stored.model.rivals)) if self.stored else ()
        return min(_MOST_NUMBERS, 100 + sum(_numbers(model) for model in models))


def _numbers(model: Model) -> int:
    """Roughly. Profiles, or a widening, are about two more square matrices."""
    width = len(model.coefficients)
    squares = 1 + 2 * (model.profiled is not None) + 2 * (model.widening is not None)
    return 2_000 + width * (squares * width + len(model.draws))


class ModelCache:
    def __init__(self, role: Role) -> None:
        # A delegate does not hear of deletions, even on its own node.
        self._role, self._trusted_seconds = role, 0 if role == "delegate" else _TRUSTED_SECONDS
        self._lock = threading.Lock()
        self._entries: LRUCache[tuple[str, str], _Entry] = LRUCache(_MOST_NUMBERS, _Entry.numbers)

    async def get(self, workspace: Workspace, fit_id: str) -> StoredModel | None:
        """None in a server, for a model that would take it too long to read."""
        with self._lock:
            known = self._entries.get((workspace.name, fit_id))
        if known and time.monotonic() < known.checked_at + self._trusted_seconds:
            return known.stored
        return await run_in_threadpool(self._load, workspace, fit_id, known)

    def _load(self, workspace: Workspace, fit_id: str, known: _Entry | None) -> StoredModel | None:
        with workspace.begin() as scope:
            created_at = jobs.created_at(scope, fit_id)
            if known and known.created_at == created_at:
                stored = known.stored
            else:
                stored = (
                    None
                    if self._role == "server" and fits.size(scope, fit_id) > _SMALL_BYTES
                    else fits.get(scope, fit_id)
                )
        with self._lock:
            self._entries[workspace.name, fit_id] = _Entry(stored, created_at, time.monotonic())
        return stored

    def forget(self, workspace: Workspace, fit_id: str) -> None:
        with self._lock:
            self._entries.pop((workspace.name, fit_id), None)
