"""Upload tables, and look at them."""

import shutil
from contextlib import suppress
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Annotated, Any

import pyarrow.compute as pc
import sqlalchemy as sa
from fastapi import APIRouter, Query, Request, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from app.files.appending import conformed, options_like, with_code_na
from app.files.columns import ColumnType, Read
from app.files.json_files import JsonDataset
from app.files.limits import check_size
from app.files.options import ReadOptions
from app.files.reading import nameless_file, read_file
from app.labels import Labels
from app.storage import datasets, deleting
from app.storage.chunks import page_of
from app.storage.datasets import Dataset
from app.storage.finding import Filters
from app.web import examples
from app.web.common import AS_FILES, Call, Caller, Cascade, IdempotencyKey, Offset, Page, RowLimit, answer
from models.core.arrays import Array
from models.core.days import day
from models.core.records import Number, Record, Refusal, validated
from models.core.table import Categorical
from models.diagnostics.summary import Described, correlations, describe

router = APIRouter(prefix="/v1/datasets", tags=["Datasets"])

_ORDERED = ("min", "q1", "median", "q3", "max")
_MOST_CORRELATED = 200
_LASTING_OPTIONS = {"missing", "decimal", "date_order"}
_FILE = {"type": "string", "format": "binary"}
_BODIES = {
    "multipart/form-data": {"schema": {"type": "object", "properties": {"file": _FILE}, "required": ["file"]}},
    "application/json": {
        "schema": JsonDataset.model_json_schema(),
        "example": {"name": "engel", "columns": examples.ENGEL},
    },
    "application/octet-stream": {"schema": _FILE},
}
_UPLOAD: dict[str, Any] = {
    "status_code": 201,
    "response_model": Dataset,
    "openapi_extra": {"requestBody": {"required": True, "content": _BODIES}},
}


class DatasetList(Page[Dataset]):
    """Newest first."""


class ColumnSummary(Described):
    name: str
    type: ColumnType
    """A date's figures are in days since 1970."""
    dates: dict[str, str] | None = Field(default=None, exclude_if=lambda dates: dates is None)
    """For dates: the least, the quartiles and the greatest, as dates."""


class Correlations(Record):
    """Pearson's, each over the rows that have both values."""

    columns: list[str]
    matrix: list[list[Number]]


class DatasetSummary(Record):
    n_rows: int
    columns: list[ColumnSummary]
    correlations: Correlations


class DatasetRows(Record):
    total: int
    columns: dict[str, list[float | bool | str | None]]


@router.post("", **_UPLOAD)
async def upload_dataset(
    call: Call, options: Annotated[ReadOptions, Query()], idempotency_key: IdempotencyKey = None
) -> Response:
    """Store a table: CSV, TSV, xlsx, Parquet, JSON or JSON Lines, gzipped or not.

    Send it as the multipart field `file`, or as the body. The content tells the format.
    The options are needed only when an error asks for one.
    """
    return await _upload(call, options, idempotency_key, None)


@router.post("/{id}/append", **_UPLOAD)
async def append_to_dataset(
    call: Call, id: str, options: Annotated[ReadOptions, Query()], idempotency_key: IdempotencyKey = None
) -> Response:
    """A new dataset, with this one's rows and then those that are sent. Only the new rows are stored."""
    return await _upload(call, options, idempotency_key, id)


async def _upload(call: Caller, options: ReadOptions, idempotency_key: str | None, base_id: str | None) -> Response:
    call.needs_delegate(rows=0)  # Its body is small, or it would be there already. What it unpacks to may not be.
    with nameless_file() as path:
        options, filename = await _receive(call.request, path, options)
        options = options if base_id else options.model_copy(update={"name": options.name or filename})
        dataset = await run_in_threadpool(_store, call, idempotency_key, path, options, base_id)
    return answer(dataset, 201, f"/v1/datasets/{dataset.id}")


async def _receive(request: Request, path: Path, options: ReadOptions) -> tuple[ReadOptions, str | None]:
    """Write the file to `path`, and give its name if it has one. A form's other fields are options too."""
    with path.open("wb") as target:
        if not request.headers.get("content-type", "").startswith("multipart/"):
            async for piece in request.stream():
                target.write(piece)
            return options, None
        async with request.form(max_files=1) as form:
            if not isinstance(file := form.get("file"), UploadFile):
                raise Refusal("invalid_request", "Send the table as a file, in the field `file`.")
            await run_in_threadpool(shutil.copyfileobj, file.file, target)
            fields: dict[str, Any] = {
                name: form.getlist(name) if name in ("missing", "text", "number", "categories", "tags") else form[name]
                for name in form
                if name != "file" and (form[name] or name == "missing")  # A browser sends the blank ones too.
            }
    filename = (file.filename or "")[:200] or None
    return validated(ReadOptions, options.model_dump(exclude_defaults=True) | fields), filename


def _store(call: Caller, idempotency_key: str | None, path: Path, options: ReadOptions, base_id: str | None) -> Dataset:
    dataset_id, digest = call.new_id(idempotency_key), None
    if idempotency_key:
        with path.open("rb") as file:
            digest = file_digest(file, lambda: sha256(options.model_dump_json().encode())).hexdigest()
        with call.workspace.begin() as scope:
            if first := datasets.repeated(scope, dataset_id, digest):
                return first
    base = call.loader.dataset(base_id) if base_id else None
    reading = (base.reading if base else {}) | options.model_dump(include=_LASTING_OPTIONS, exclude_none=True)
    options = options.model_copy(update=reading)
    read, labels = _more_rows(call, base, path, options) if base else read_file(path, options, call.node.settings)
    dataset = (base.appended if base else Dataset.of)(dataset_id, labels.over(options), read)
    dataset = dataset.model_copy(update={"reading": reading})
    with suppress(sa.exc.IntegrityError), call.workspace.begin() as scope:
        datasets.add(scope, dataset, read.table, digest)
        return dataset
    with call.workspace.begin() as scope:  # A repeat that came at the same time.
        return datasets.repeated(scope, dataset_id, digest) or datasets.get(scope, dataset_id)


def _more_rows(call: Caller, base: Dataset, path: Path, options: ReadOptions) -> tuple[Read, Labels]:
    loader, blank = call.loader, {column.name for column in base.columns if column.missing == base.n_rows}
    schema = loader.read(base, list(base.types), range(0)).schema
    read, labels = read_file(path, options_like(schema, blank, options), loader.settings)
    check_size(base.n_rows + len(read.table), len(base.columns), loader.settings)
    levels = {
        name: pc.unique(loader.read(base, [name])[name]).drop_null().to_pylist()
        for name, kind in base.types.items()
        if kind == "text"
    }
    if options.missing is None and (coded := [name for name in levels if "NA" in levels[name]]):
        as_typed = options.model_copy(update={"missing": [], "text": list(base.types), "number": []})
        read = with_code_na(read, read_file(path, as_typed, loader.settings)[0].table, coded)
    return conformed(read, schema, blank, levels), labels


@router.get("", response_model=DatasetList)
def list_datasets(call: Call, filters: Annotated[Filters, Query()]) -> Response:
    """Newest first."""
    with call.workspace.begin() as scope:
        return answer(datasets.page(scope, filters))


@router.get("/{id}", response_model=Dataset)
def get_dataset(call: Call, id: str) -> Response:
    """Its size, and each column's type."""
    with call.workspace.begin() as scope:
        return answer(datasets.get(scope, id))


@router.get("/{id}/rows", response_model=DatasetRows, responses=AS_FILES)
def get_dataset_rows(call: Call, id: str, offset: Offset = 0, limit: RowLimit = None) -> Response:
    """The cells as they were read."""
    dataset = call.loader.dataset(id)
    call.needs_delegate(min(dataset.n_rows, call.row_limit(limit) or dataset.n_rows))
    with call.workspace.begin() as scope:
        table = datasets.read(scope, dataset, rows=page_of(dataset.n_rows, offset, call.row_limit(limit)))
    return call.table(table, total=dataset.n_rows)


@router.get("/{id}/summary", response_model=DatasetSummary)
def get_dataset_summary(call: Call, id: str) -> Response:
    """Each column's figures or levels, and the correlations of the first 200 with numbers."""
    dataset, described, numeric = call.loader.dataset(id), [], dict[str, Array]()
    call.needs_delegate(dataset.n_rows)
    for name, kind in dataset.types.items():
        column = call.loader.table(dataset, [name])[name]
        own = dict(describe(column))
        dates = {end: day(own[end]) for end in _ORDERED} if kind == "date" and own["count"] else None
        described.append(ColumnSummary(name=name, type=kind, dates=dates, **own))
        if not isinstance(column, Categorical) and len(numeric) < _MOST_CORRELATED:
            numeric[name] = column
    matrix = Correlations(columns=list(numeric), matrix=correlations(numeric).tolist())
    return answer(DatasetSummary(n_rows=dataset.n_rows, columns=described, correlations=matrix))


@router.patch("/{id}", response_model=Dataset)
def relabel_dataset(call: Call, id: str, labels: Annotated[Labels, examples.body(tags=examples.LABELS)]) -> Response:
    """Set its name, its tags, or both."""
    with call.workspace.begin() as scope:
        return answer(datasets.relabel(scope, id, labels))


@router.delete("/{id}", status_code=204)
def delete_dataset(call: Call, id: str, cascade: Cascade = False) -> None:
    """Refused while fits use it, unless it is to take them along. What was made from it by appending stays whole."""
    with call.workspace.begin() as scope:
        gone = deleting.delete_dataset(scope, id, cascade=cascade)
    call.deleted(gone)
