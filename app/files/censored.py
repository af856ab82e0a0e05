"""Cells that give a limit in place of a value, such as <0.5 and ≥ 10."""

import pyarrow as pa
import pyarrow.compute as pc

from models.core.records import quoted

_PARTS = r"(?s)^(?P<mark>[<>]=?|[≤≥]|) *(?P<number>.*)$"
NO_LIMIT_GIVEN = r"(?i)^([<>≤≥].*|n\.?d\.?|bdl|b?lo[dq]|blq|trace|(not |non-?|un)detect.*|below .*|suppressed)$"
"""What laboratories and registries write for a value that is too small to give."""


def split(cells: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Each cell's mark, which is empty for most, and the rest of it."""
    marks, rest = pc.extract_regex(cells, _PARTS).flatten()
    return pc.replace_substring(pc.replace_substring(marks, "≤", "<="), "≥", ">="), rest


def joined(marks: pa.Array, values: pa.Array) -> pa.Array:
    """The one spelling in which such cells are stored."""
    return pc.binary_join_element_wise(marks, values.cast(pa.string()), "")


def doubt(cells: pa.ChunkedArray) -> str:
    """Why the column is no number, for any use but as a response."""
    row = pc.index(pc.match_substring_regex(cells, "^[<>≤≥]"), True).as_py()
    return f"Row {row + 1} holds {quoted(cells[row].as_py())}, which is a limit and not a value."
