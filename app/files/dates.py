"""Dates as people write them."""

from itertools import product

import pyarrow as pa
import pyarrow.compute as pc

_ANY_ORDER = ["ISO8601", "%Y/%m/%d"] + [
    layout.replace("%b", month)
    for month in ("%b", "%B")
    for layout in ("%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%d%b%Y", "%b %d, %Y", "%b %d %Y")
]
_BY_ORDER = {
    "dmy": ["%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y", "%d.%m.%Y", "%d.%m.%y"],
    "mdy": ["%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y", "%m.%d.%Y", "%m.%d.%y"],
}
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_SHAPE = r"^(\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?[- ]?\pL{3,9}[- ]?\d{2,4}|\pL{3,9} \d\d?,? \d{4})([ T]\d.*)?$"

ORDERS = tuple(_BY_ORDER)


def looks_like_date(cells: pa.Array) -> pa.Array:
    return pc.match_substring_regex(cells, _SHAPE)


def to_dates(cells: pa.Array, order: str) -> pa.Array:
    """Times in UTC, and null where a cell is not a date."""
    import pandas as pd  # Slow to import, and most tables have no dates.

    text = pd.Series(cells.to_pylist(), dtype=object)
    found = pd.Series(pd.NaT, index=text.index, dtype="datetime64[us, UTC]")
    left = text[looks_like_date(cells).fill_null(False).to_numpy(zero_copy_only=False)]
    for time, layout in product(_TIMES, _ANY_ORDER + _BY_ORDER[order]):
        if not left.empty and not (time and layout == "ISO8601"):
            parsed = pd.to_datetime(left, format=layout + time, errors="coerce", utc=True).dropna()
            found[parsed.index] = parsed.dt.as_unit("us")
            left = left.drop(parsed.index)
    return pa.array(found).cast(pa.timestamp("us"))


def narrowed(times: pa.Array) -> pa.Array:
    """Plain dates, if every time is midnight."""
    days = times.cast(pa.date32())
    return days if days.cast(times.type).equals(times) else times
