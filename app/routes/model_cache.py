"""Stored models, parsed once. A finished fit never changes, but it can be deleted."""

import threading
import time

from cachetools import LRUCache
from starlette.concurrency import run_in_threadpool

from app.storage import fits, jobs
from app.storage.database import Workspace
from app.storage.fits import StoredModel

_TRUSTED_SECONDS = 1.0
"""How long another node's deletion can go unnoticed."""


class ModelCache:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entries: LRUCache[tuple[str, str], tuple[StoredModel, float]] = LRUCache(10_000_000, _numbers_held)

    async def get(self, workspace: Workspace, fit_id: str) -> StoredModel:
        with self._lock:
            stored, checked_at = self._entries.get((workspace.name, fit_id), (None, 0.0))
        if stored is not None and time.monotonic() < checked_at + _TRUSTED_SECONDS:
            return stored
        return await run_in_threadpool(self._load, workspace, fit_id, stored)

    def _load(self, workspace: Workspace, fit_id: str, known: StoredModel | None) -> StoredModel:
        with workspace.begin() as scope:
            stored = known if known is not None and jobs.exists(scope, fit_id) else fits.get(scope, fit_id)
        with self._lock:
            self._entries[workspace.name, fit_id] = stored, time.monotonic()
        return stored

    def forget(self, workspace: Workspace, fit_id: str) -> None:
        with self._lock:
            self._entries.pop((workspace.name, fit_id), None)


def _numbers_held(entry: tuple[StoredModel, float]) -> int:
    model = entry[0].model
    return min(10_000_000, 2_000 + len(model.coefficients) * (len(model.coefficients) + len(model.draws)))
