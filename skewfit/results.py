"""What the service has stored: datasets, fits, comparisons and batches."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from html import escape
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self
from urllib.parse import quote

from skewfit.connection import Connection, log_notes, worded
from skewfit.frames import PARQUET, Data, frame_of, upload_of

if TYPE_CHECKING:
    import pandas as pd

TABLE_FORMATS = {".csv": "csv", ".xlsx": "xlsx", ".md": "markdown", ".tex": "latex"}
_ROWS_SHOWN = 30


class Dataset:
    def __init__(self, connection: Connection, info: dict[str, Any]) -> None:
        self._connection, self.id, self.info = connection, str(info["id"]), info

    def append(self, data: Data, **options: Any) -> "Dataset":
        """A new dataset with more rows."""
        return uploaded(self._connection, data, options, f"/v1/datasets/{self.id}/append")

    def __repr__(self) -> str:
        return f"<Dataset {self.id}: {self.info['n_rows']:,} rows>"


def uploaded(
    connection: Connection, data: Data | Dataset, options: Mapping[str, Any], path: str = "/v1/datasets"
) -> Dataset:
    if isinstance(data, Dataset):
        return data
    with upload_of(data) as (content, own):
        own = {name: value for name, value in own.items() if name != "name" or path == "/v1/datasets"}
        info = connection.request("POST", path, content=content, params=own | dict(options)).json()
    log_notes(info["notes"])
    return Dataset(connection, info)


class Plot:
    """A notebook shows it."""

    def __init__(self, connection: Connection, path: str, options: Mapping[str, Any]) -> None:
        self._connection, self._path, self._options = connection, path, options
        self._svg = self._drawn(".svg")

    def _drawn(self, suffix: str) -> bytes:
        return self._connection.request("GET", self._path + quote(suffix), params=self._options).content

    def save(self, file: str | PathLike[str]) -> None:
        """As .svg, .png or .pdf."""
        Path(file).write_bytes(self._svg if (suffix := Path(file).suffix.lower()) == ".svg" else self._drawn(suffix))

    def _repr_svg_(self) -> str:
        return self._svg.decode()


class _Job:
    _collection: ClassVar[str]

    def __init__(self, connection: Connection, job: dict[str, Any]) -> None:
        self._connection, self._path = connection, f"/v1/{self._collection}/{job['id']}"
        self.id: str = job["id"]
        self.spec: dict[str, Any] = job["spec"]
        self.result: dict[str, Any] = job["result"]
        """As the service's JSON has it."""

    def refit(self, data: Data | Dataset) -> Self:
        """The same request on another table."""
        job = self._connection.run(f"{self._path}/refit", {"dataset_id": uploaded(self._connection, data, {}).id})
        log_notes(job["result"]["notes"])
        return type(self)(self._connection, job)

    def _frame(self, route: str = "") -> "pd.DataFrame":
        return frame_of(self._connection.request("GET", self._path + route, headers=PARQUET))

    def _shown(self) -> "tuple[str, pd.DataFrame]":
        raise NotImplementedError

    def __repr__(self) -> str:
        words, frame = self._shown()
        table = frame.to_string(index=False, max_rows=_ROWS_SHOWN, float_format="{:.5g}".format, na_rep="")
        return "\n".join([words, table, *map(worded, self.result["notes"])])

    def _repr_html_(self) -> str:
        words, frame = self._shown()
        table = frame.to_html(index=False, max_rows=_ROWS_SHOWN, float_format="{:.5g}".format, na_rep="")
        notes = "".join(f"<p>{escape(worded(note))}</p>" for note in self.result["notes"])
        return f"<p><strong>{escape(words)}</strong></p>{table}{notes}"


class _Predicting(_Job):
    def predict(
        self, data: Data | Dataset | None = None, *quantities: str | Mapping[str, Any], **fields: Any
    ) -> "pd.DataFrame":
        """A quantity is a kind, such as "mean", or an object, such as {"kind": "quantile", "p": 0.9}.

        By default they are the median and the interval of a new row. The answer has the index of a frame that is given.
        """
        body = fields | {"quantities": [{"kind": own} if isinstance(own, str) else own for own in quantities] or None}
        rows = None if data is None else uploaded(self._connection, data, {"text": self._text_columns})
        try:
            body |= {"rows": None if rows else [{}], "dataset_id": rows and rows.id}
            frame = frame_of(self._connection.request("POST", f"{self._path}/predict", json=body, headers=PARQUET))
        finally:
            if rows is not None and rows is not data:
                self._connection.request("DELETE", f"/v1/datasets/{rows.id}")
        frame = frame.drop(columns="row")
        return frame.set_axis(data.index) if isinstance(data, type(frame)) else frame

    @cached_property
    def _text_columns(self) -> list[str]:
        """New rows must keep these as text, even if all of theirs look like numbers."""
        types: Iterable[tuple[str, str]]
        if self.spec["dataset_id"]:
            columns = self._connection.request("GET", f"/v1/datasets/{self.spec['dataset_id']}").json()["columns"]
            types = ((column["name"], column["type"]) for column in columns)
        else:
            types = self._connection.request("GET", f"{self._path}/export").json()["column_types"].items()
        return [name for name, kind in types if kind == "text"]


class _Reported(_Job):
    def plot(self, name: str, **options: Any) -> Plot:
        return Plot(self._connection, f"{self._path}/plots/{quote(name, safe='')}", options)

    def save(self, file: str | PathLike[str], **options: Any) -> None:
        """By its ending: the report as .html, a fit's model as .json, or a table as .csv, .xlsx, .md or .tex."""
        suffix, routes = (
            Path(file).suffix.lower(),
            {".html": "report", ".json": "export"} | dict.fromkeys(TABLE_FORMATS, "table"),
        )
        if suffix not in routes:
            raise ValueError(f"The file's name must end in one of {', '.join(routes)}.")
        options |= {"format": TABLE_FORMATS[suffix]} if suffix in TABLE_FORMATS else {}
        Path(file).write_bytes(
            self._connection.request("GET", f"{self._path}/{routes[suffix]}", params=options).content
        )


def _family(spec: Mapping[str, Any]) -> str:
    return str(spec["family"] if isinstance(spec["family"], str) else spec["family"]["name"])


class Fit(_Predicting, _Reported):
    _collection = "fits"

    @property
    def coefficients(self) -> "pd.DataFrame":
        """Each on the scale of its parameter's link."""
        import pandas as pd

        return pd.DataFrame(self.result["coefficients"])

    def residuals(self) -> "pd.DataFrame":
        return self._frame("/residuals")

    def _shown(self) -> "tuple[str, pd.DataFrame]":
        frame, links = self.coefficients.drop(columns="statistic"), self.result["links"] or {}
        frame["parameter"] = [
            f"{links.get(name, '')} {name}".removeprefix("identity").strip() for name in frame["parameter"]
        ]
        return (
            f"{self.spec['formula']}: {_family(self.spec)}, {self.result['n']:,} rows, {self.result['outcome']}",
            frame,
        )


class Comparison(_Reported):
    _collection = "comparisons"

    @cached_property
    def ranking(self) -> "pd.DataFrame":
        return self._frame()

    @cached_property
    def recommended(self) -> Fit:
        return Fit(self._connection, self._connection.request("GET", f"/v1/fits/{self.result['recommended']}").json())

    def _shown(self) -> "tuple[str, pd.DataFrame]":
        criterion, ranking = self.result["criterion"], self.ranking
        differing = [name for name in ("formula", "estimator") if ranking[name].nunique() > 1]
        words = f"{len(ranking)} models on {self.result['n']:,} rows; {len(self.result['failed'])} more failed"
        measure = criterion if criterion in ranking else f"plug_in_{criterion}"
        return words, ranking[["rank", "family", *differing, "outcome", measure, "delta", "weight"]]


class Batch(_Predicting):
    _collection = "batches"

    @cached_property
    def groups(self) -> "pd.DataFrame":
        return self._frame("/groups")

    @cached_property
    def coefficients(self) -> "pd.DataFrame":
        return self._frame("/coefficients")

    def _shown(self) -> "tuple[str, pd.DataFrame]":
        counts = ", ".join(f"{self.result[name]:,} {name}" for name in ("groups", "converged", "boundary", "failed"))
        return f"{self.spec['formula']}: {_family(self.spec)}, {counts}", self.groups.dropna(axis=1, how="all")
