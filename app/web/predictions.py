"""A prediction's request and its answer, whether it is asked of a fit or of a model's name."""

from collections.abc import Mapping, Sequence
from math import inf
from typing import Annotated, Any, ClassVar

import numpy as np
import orjson
import pyarrow as pa
from fastapi import Response
from pydantic import Field

from app.files.columns import ColumnType
from app.files.json_tables import JsonTable, arrow_cells
from app.files.limits import check_size
from app.files.writing import CELLS_AT_ONCE, beside
from app.problems import too_large
from app.storage.chunks import page_of
from app.storage.fits import StoredModel
from app.web import examples
from app.web.coalescing import Row
from app.web.common import Caller, Item, answer
from models.core.arrays import Integers, blocks
from models.core.records import Note, Number, Record, Refusal
from models.core.specification import Probability
from models.core.table import Table, require_columns
from models.prediction.competing import Risk
from models.prediction.predict import Predicted, is_instant, predict
from models.prediction.quantities import (
    AtPoint,
    Cure,
    FromColumn,
    IntervalOptions,
    Layer,
    NewObservation,
    Point,
    Quantile,
    Quantity,
    Scale,
    Summary,
    TailMean,
)
from models.prediction.rows import needed_columns

_ONE_ROW = Table.numbered({}, 1, ())
_ENDS = ("estimate", "lower", "upper")
_DEFAULT: list[Quantity] = [Summary(kind="median"), NewObservation(kind="interval")]


class NewRows(JsonTable):
    """Send `rows`, `columns` or `dataset_id`."""

    sources: ClassVar[tuple[str, ...]] = ("rows", "columns", "dataset_id")
    dataset_id: str | None = None

    @property
    def work(self) -> float:
        """In the rows of simpler work: a posterior's prediction can take a tenth of a second for each."""
        return inf if self.dataset_id else 1_000 * self.count

    def column_names(self, call: Caller) -> list[str]:
        if self.dataset_id is None:
            return self.names
        return list(call.loader.dataset(self.dataset_id).types)

    def table(self, call: Caller, types: Mapping[str, ColumnType], names: Sequence[str]) -> Table:
        if self.dataset_id is None:
            check_size(self.count, len(names), call.node.settings)
            return self.read_as(names, types)
        return call.loader.table_like(call.loader.dataset(self.dataset_id), names, types)


class RowsToPredict(NewRows, IntervalOptions):
    keep: Annotated[list[str], Field(max_length=200)] = Field(default_factory=list)
    """Columns of the rows to give back beside the predictions, such as a serial number."""

    def kept(self, call: Caller, page: Table) -> pa.Table:
        names = list(dict.fromkeys(self.keep))
        rows = range(page.rows[0] - 1, page.rows[-1]) if len(page) else range(0)
        if self.dataset_id is not None:
            return call.loader.read(call.loader.dataset(self.dataset_id), names, rows).select(names)
        require_columns(names, self.names if self.count else names)
        return pa.table({name: arrow_cells(self.cells(name)[rows.start : rows.stop] if rows else []) for name in names})

    def page(self, call: Caller, table: Table, quantities: int, offset: int, limit: int | None) -> Table:
        rows = page_of(len(table), offset, limit if self.dataset_id is None else call.row_limit(limit))
        if len(rows) * 3 * quantities > (most := call.node.settings.max_cells):
            raise too_large("cells in a table", most, "max_cells")
        return table if len(rows) == len(table) else table.take(slice(rows.start, rows.stop))


_MOST_QUANTITIES, _MOST_VALUES = 200, 2_000
Several = Annotated[list[Item], Field(min_length=1, max_length=_MOST_VALUES)]


class Quantiles(Quantile):
    p: Probability | Several[Probability]  # type: ignore[assignment]


class TailMeans(TailMean):
    p: Probability | Several[Probability]  # type: ignore[assignment]


class AtPoints(AtPoint):
    at: Point | Several[Point]  # type: ignore[assignment]


Asked = Annotated[
    Scale | Cure | Summary | Quantiles | AtPoints | TailMeans | Layer | NewObservation, Field(discriminator="kind")
]
"""A list for `p` or `at` stands for one quantity at each value."""


class PredictRequest(RowsToPredict):
    quantities: Annotated[list[Asked], Field(min_length=1, max_length=_MOST_QUANTITIES)] | None = None
    """By default the median, and the interval for a new observation."""

    def each_quantity(self) -> list[Quantity]:
        found: list[Quantity] = []
        for asked in self.quantities or _DEFAULT:
            name = next((name for name, value in vars(asked).items() if isinstance(value, list)), None)
            found += [asked] if name is None else [asked.model_copy(update={name: own}) for own in getattr(asked, name)]
        if len(found) > _MOST_VALUES:
            raise Refusal(
                "too_large",
                f"The lists of `at` and `p` make {len(found):,} quantities, and the limit is {_MOST_VALUES:,}.",
            )
        return found


class Prediction(Record):
    """One quantity as it was asked for, with a value and an interval for each row."""

    kind: str
    cause: str | None = None
    p: float | None = None
    at: Point | None = None
    start: Point | None = Field(default=None, alias="from")
    to: Point | None = None
    given: Point | None = None
    remaining: bool | None = None
    level: float | None = None
    estimate: list[Number]
    lower: list[Number]
    upper: list[Number]


class Predictions(Record):
    n: int
    """The rows in this answer."""
    total: int
    """The rows that were sent, or that the dataset has."""
    predictions: list[Prediction]
    kept: dict[str, list[float | bool | str | None]] | None = None
    """The columns that `keep` named."""
    notes: list[Note]


PredictBody = Annotated[
    PredictRequest,
    examples.body(
        default={"rows": examples.NEW_ROWS},
        quantities={
            "rows": examples.NEW_ROWS,
            "quantities": [{"kind": "mean"}, {"kind": "quantile", "p": 0.9}, {"kind": "survival", "at": 500}],
        },
    ),
]


async def stored_model(call: Caller, fit_id: str) -> StoredModel:
    stored: StoredModel | None = await call.request.app.state.models.get(call.workspace, fit_id)
    assert stored is not None
    return stored


async def predictions(call: Caller, fit_id: str, request: PredictRequest, offset: int, limit: int | None) -> Response:
    state, quantities = call.request.app.state, request.each_quantity()
    stored = await state.models.get(call.workspace, fit_id)
    is_quick = stored and not request.dataset_id and is_instant(stored.model, request.count, quantities)
    if not is_quick:
        call.needs_delegate(request.work)
    model = stored.model
    names = needed_columns(model, quantities, request.column_names(call) if model.has_optional_inputs else ())
    if is_quick and request.rows and request.count == 1 and not offset:

        def of_rows(rows: Sequence[Row]) -> Predicted:
            table = request.model_copy(update={"rows": rows}).table(call, stored.column_types, names)
            return predict(model, table, quantities, request)

        key = id(stored), *names, request.model_dump_json(exclude={"rows", "keep"})
        found = await state.coalescer.predict(key, request.rows[0], of_rows)
        return answer_with(call, request, _ONE_ROW, 1, quantities, found)
    table = request.table(call, stored.column_types, names)
    page = request.page(call, table, len(quantities), offset, limit)
    neighbourhood = call.loader.neighbourhood(fit_id) if model.may_need_rows else None
    return answer_with(
        call, request, page, len(table), quantities, predict(model, page, quantities, request, neighbourhood)
    )


def answer_with(
    call: Caller,
    request: RowsToPredict,
    page: Table,
    total: int,
    quantities: Sequence[Quantity | Risk],
    found: Predicted,
) -> Response:
    kept = request.kept(call, page) if request.keep else None
    if call.table_format:

        def part(span: slice) -> pa.Table:
            own = _as_table(page.rows[span], quantities, found.values[..., span])
            own = own if kept is None else beside(kept[span], own, "kept_")
            return own.replace_schema_metadata({"notes": orjson.dumps([note.model_dump() for note in found.notes])})

        return call.file(map(part, blocks(len(page), CELLS_AT_ONCE // (3 * len(quantities)))))
    entries = [
        quantity.model_dump(exclude_defaults=True) | dict(zip(_ENDS, values, strict=True))
        for quantity, values in zip(quantities, found.values, strict=True)
    ]
    content = {"n": len(page), "total": total, "predictions": entries, "notes": found.notes}
    return answer(content if kept is None else content | {"kept": kept.to_pydict()})


def _as_table(rows: Integers, quantities: Sequence[Quantity | Risk], values: Any) -> pa.Table:
    columns: dict[str, Any] = {"row": rows}
    for quantity, (estimate, lower, upper) in zip(
        quantities, np.where(np.isfinite(values), values, np.nan), strict=True
    ):
        name = column_name(quantity)
        columns |= {name: estimate, f"{name}_lower": lower, f"{name}_upper": upper}
    return pa.table(columns)


def column_name(quantity: Quantity | Risk) -> str:
    """Such as `quantile_0.9` or `survival_at_5_given_age`."""
    words: list[str] = [quantity.kind]
    for field, value in quantity:
        if field != "kind" and value is not None and value is not False:
            words += [] if field in ("p", "level", "start", "cause") else [field]
            value = value.column if isinstance(value, FromColumn) else value
            words += [] if value is True else [value if isinstance(value, str) else f"{value:.12g}"]
    return "_".join(words)
