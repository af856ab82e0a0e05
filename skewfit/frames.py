"""Tables to and from the service, as Parquet, which keeps their types."""

import io
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import httpx

from skewfit.connection import Error, log_notes

if TYPE_CHECKING:
    import pandas as pd

Data: TypeAlias = Union["pd.DataFrame", Mapping[str, Any], Sequence[Mapping[str, Any]], str, PathLike[str]]
"""A frame, what pandas makes one from, or the path of a file."""
PARQUET = {"Accept": "application/vnd.apache.parquet"}


@contextmanager
def upload_of(data: Data) -> Iterator[tuple[Any, dict[str, Any]]]:
    """The body, and the reading options that go with it."""
    if isinstance(data, str | PathLike):
        with Path(data).open("rb") as file:
            yield file, {"name": Path(data).name[:200]}
        return
    import pandas as pd

    is_one_row = isinstance(data, Mapping | pd.Series) and all(pd.api.types.is_scalar(own) for _, own in data.items())
    frame = pd.DataFrame([dict(data)] if is_one_row else data)  # type: ignore[arg-type]
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.set_axis(["_".join(map(str, own)) if isinstance(own, tuple) else str(own) for own in frame], axis=1)
    frame = frame.reset_index(named) if named else frame
    columns = [_writable(cells) for _, cells in frame.items()]
    categories = [str(cells.name) for cells in columns if cells.dtype == "category"]
    # A frame marks its own missing values, so no word such as NA stands for one.
    yield _parquet(columns), {"categories": categories, "missing": ""}


def _writable(cells: "pd.Series") -> "pd.Series":
    import pyarrow as pa
    from pandas.api.types import infer_dtype

    if cells.dtype == "category":
        if cells.cat.categories.dtype.kind == "M":  # Spelt as the service spells a plain column of them.
            return cells.cat.rename_categories(pa.array(cells.cat.categories).cast(pa.string()).to_pylist())
        return cells.cat.rename_categories(lambda own: str(own).removesuffix(".0" * isinstance(own, float)))
    if cells.dtype.name.startswith("Sparse"):
        return cells.sparse.to_dense()
    if cells.dtype.kind == "c":
        raise Error("unreadable_file", f"The column {cells.name!r} holds complex numbers. Leave it out.")
    if cells.dtype.name.startswith("period"):
        return cells.dt.to_timestamp()
    is_mixed = cells.dtype == object and infer_dtype(cells) in ("mixed", "mixed-integer")
    return cells.astype("str") if is_mixed else cells


def _parquet(columns: "list[pd.Series]") -> bytes:
    import pyarrow as pa
    import pyarrow.parquet

    sink = io.BytesIO()
    table = pa.table([pa.array(cells) for cells in columns], [cells.name for cells in columns])
    pyarrow.parquet.write_table(table, sink, use_dictionary=[str(own.name) for own in columns if own.dtype.kind == "O"])
    return sink.getvalue()


def frame_of(response: httpx.Response) -> "pd.DataFrame":
    """Any notes are logged, and kept in its `attrs`."""
    import pyarrow.parquet

    table = pyarrow.parquet.ParquetFile(io.BytesIO(response.content)).read()
    frame = table.to_pandas(date_as_object=False)
    if notes := json.loads((table.schema.metadata or {}).get(b"notes", "[]")):
        frame.attrs["notes"] = notes
        log_notes(notes)
    return frame
