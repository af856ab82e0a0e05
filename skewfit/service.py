"""A service, at a URL or private, and the jobs that it can be given."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeAlias
from urllib.parse import quote

import httpx

from skewfit.connection import Connection, Error, log_notes
from skewfit.frames import Data
from skewfit.private import PrivateService
from skewfit.results import Batch, Comparison, Dataset, Fit, uploaded

Family: TypeAlias = str | Mapping[str, Any]
"""A name or a definition."""
_TIMEOUT = httpx.Timeout(3600, connect=10)
"""A request may take as long as a job."""


class Service(Connection):
    """`fields` are those of the route's request, such as `censoring`, `name` and `tags`."""

    def __init__(self, url: str | None, key: str | None = None) -> None:
        self._private = None if url else PrivateService()
        if self._private:
            super().__init__(self._private.http, self._private.why_unreachable)
            return
        headers = {b"Authorization": f"Bearer {key}".encode()} if key else {}
        try:
            http = httpx.Client(base_url=str(url), headers=headers, timeout=_TIMEOUT)
        except httpx.InvalidURL as error:
            raise Error("unreachable", f"Cannot reach {url}: {error}") from None
        super().__init__(http, lambda error: f"Cannot reach {url}: {error}")

    def upload(self, data: Data, **options: Any) -> Dataset:
        """To use a table more than once, or to give it reading options."""
        return uploaded(self, data, options)

    def _fitted(self, collection: str, data: Data | Dataset, formula: str, fields: Mapping[str, Any]) -> dict[str, Any]:
        dataset = uploaded(self, data, {})
        job = self.run(f"/v1/{collection}", {"dataset_id": dataset.id, "formula": formula, **fields})
        log_notes(job["result"]["notes"])
        return job

    def fit(self, data: Data | Dataset, formula: str, family: Family | None = None, **fields: Any) -> Fit:
        """With no family, it is the fit that `compare` recommends."""
        if family is not None:
            return Fit(self, self._fitted("fits", data, formula, {"family": family, **fields}))
        found = self.compare(data, formula, **fields).recommended
        log_notes(found.result["notes"])
        return found

    def compare(self, data: Data | Dataset, formula: str, **fields: Any) -> Comparison:
        return Comparison(self, self._fitted("comparisons", data, formula, fields))

    def batch(
        self, data: Data | Dataset, formula: str, family: Family, by: str | Sequence[str], **fields: Any
    ) -> Batch:
        """One fit for each group."""
        fields |= {"family": family, "by": [by] if isinstance(by, str) else list(by)}
        return Batch(self, self._fitted("batches", data, formula, fields))

    def get(self, name: str) -> Fit | Comparison | Batch:
        """By a job's id or a model's name. It waits for a job that has not ended."""
        if not re.fullmatch("[0-9a-f]{32}", name):
            name = self.request("GET", f"/v1/models/{quote(name, safe='')}").json()["fit_id"]
        job = self._finished(name)
        kinds: dict[str, type[Fit | Comparison | Batch]] = {"fit": Fit, "comparison": Comparison, "batch": Batch}
        if job["kind"] not in kinds:
            raise Error("not_found", f"The job {name} is no fit, comparison or batch. Read it with `request`.")
        return kinds[job["kind"]](self, job)

    def close(self) -> None:
        """A private service ends, and all that it stored is gone."""
        self._http.close()
        if self._private:
            self._private.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def connect(url: str | None = None, key: str | None = None) -> Service:
    """By default to SKEWFIT_URL with SKEWFIT_KEY. With no URL at all, it starts a private service."""
    return Service(url or os.environ.get("SKEWFIT_URL"), key or os.environ.get("SKEWFIT_KEY"))
