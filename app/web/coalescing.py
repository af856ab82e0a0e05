"""Serve the one-row predictions that are waiting for one model as one array, which costs little more than one row."""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any

from models.core.records import Refusal
from models.prediction.predict import Predicted

Row = dict[str, Any]
Predict = Callable[[Sequence[Row]], Predicted]


class Coalescer:
    """It never delays a request: only those that arrived in the same turn of the event loop are joined."""

    def __init__(self) -> None:
        self._waiting: dict[Hashable, list[tuple[Row, asyncio.Future[Predicted | None]]]] = {}

    async def predict(self, key: Hashable, row: Row, predict: Predict) -> Predicted:
        """Requests with the same `key` must differ in their rows' values alone."""
        # A column's numbers are read more warily than its text, since 1.1 may have been the code 1.10.
        key = key, frozenset(name for name, cell in row.items() if isinstance(cell, str))
        loop = asyncio.get_running_loop()
        if key not in self._waiting:
            loop.call_soon(self._serve, key, predict)
        self._waiting.setdefault(key, []).append((row, joined := loop.create_future()))
        return await joined or predict([row])

    def _serve(self, key: Hashable, predict: Predict) -> None:
        """A note or a refusal speaks of its own request's rows, so with either, each is left to predict alone."""
        waiting, found = self._waiting.pop(key), None
        try:
            with suppress(Refusal):
                found = predict([row for row, _ in waiting]) if len(waiting) > 1 else None
        finally:
            for k, (_, joined) in enumerate(waiting):
                if not joined.cancelled():
                    joined.set_result(
                        None if not found or found.notes else Predicted(found.values[..., k : k + 1].copy(), [])
                    )
