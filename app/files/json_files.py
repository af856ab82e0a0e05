"""JSON and JSON Lines files."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

from app.files.columns import Read
from app.files.json_tables import JsonTable
from app.files.options import ReadOptions
from app.labels import Labels
from app.problems import too_large
from app.settings import Settings
from models.core.records import Refusal, quoted, validated

_NOT_SPACE = re.compile(r"[^\s\ufeff]")


class JsonDataset(JsonTable, Labels):
    """Send `columns` or `rows`. null is a missing value."""


def read_json(path: Path, options: ReadOptions, settings: Settings) -> tuple[Read, Labels]:
    if path.stat().st_size > settings.max_json_bytes:
        raise too_large(
            "bytes of JSON (send CSV or Parquet)", settings.max_json_bytes, "max_json_bytes", "body_too_large"
        )
    table = validated(JsonDataset, _body(_documents(path.read_text(options.encoding))))
    return table.read(options, settings), table.labels


def _body(documents: list[Any]) -> Any:
    """The API's own form, from the others that people's tools write."""
    match documents:
        case [list(rows)]:
            return {"rows": rows}
        case [dict(body)] if {"columns", "rows"} & set(body) or not set(body) - set(Labels.model_fields):
            return body
        case [dict(columns)] if all(isinstance(cells, list) for cells in columns.values()):
            return {"columns": columns}
        case [dict(indexed)] if all(
            isinstance(cells, dict) and all(map(str.isdecimal, cells)) for cells in indexed.values()
        ):
            index = dict.fromkeys(key for cells in indexed.values() for key in cells)  # As pandas writes by default.
            return {"columns": {name: [cells.get(key) for key in index] for name, cells in indexed.items()}}
    return {"rows": documents}


def _documents(text: str) -> list[Any]:
    """One JSON document, or one on each line. Python's reader also takes the NaN that pandas writes."""
    decoder, found, end = json.JSONDecoder(object_pairs_hook=_with_distinct_keys), [], 0
    try:
        while start := _NOT_SPACE.search(text, end):
            document, end = decoder.raw_decode(text, start.start())
            found.append(document)
    except (ValueError, RecursionError) as error:
        raise Refusal("invalid_json", f"The JSON cannot be read: {error}.") from None
    return found


def _with_distinct_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        name = Counter(name for name, _ in pairs).most_common(1)[0][0]
        raise Refusal("duplicate_column", f"More than one column is called {quoted(name)}. Give each its own name.")
    return found
