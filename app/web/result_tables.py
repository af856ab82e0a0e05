"""The table that a job's result is, for a client that asks for a file."""

from collections.abc import Mapping
from typing import Any

import orjson
import pyarrow as pa

from models.core.records import Refusal

_LISTS = ("ranking", "coefficients", "items", "steps", "scenarios", "ratios")


def result_table(result: Mapping[str, Any]) -> pa.Table:
    if (name := next((name for name in _LISTS if isinstance(result.get(name), list)), None)) is None:
        raise Refusal("not_applicable", "This result is not a table. Ask for application/json.")
    lines = [_flat(line) for line in result[name]]
    return pa.table(
        {column: [line.get(column) for line in lines] for column in dict.fromkeys(k for line in lines for k in line)}
    )


def _flat(line: Mapping[str, Any]) -> dict[str, Any]:
    """Criteria get a column each. Any other object or list is written as JSON."""
    own = {name: value for name, value in line.items() if not name.endswith("criteria")}
    own |= line.get("criteria") or {
        f"plug_in_{name}": value for name, value in (line.get("plug_in_criteria") or {}).items()
    }
    return {
        name: orjson.dumps(value).decode() if isinstance(value, dict | list) else value for name, value in own.items()
    }
