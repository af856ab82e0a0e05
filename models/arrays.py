"""Names for the kinds of array, and the size of block that stays in the processor's cache."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Rows = slice | Integers

BLOCK = 8192


def blocks(count: int, size: int = BLOCK) -> Iterator[slice]:
    """Cut `count` items into equal runs of about `size`, so that none is a costly stub."""
    runs = max(1, round(count / max(size, 1)))
    for run in range(runs):
        yield slice(count * run // runs, count * (run + 1) // runs)


def spaced_rows(count: int, wanted: int) -> Rows:
    """At most `wanted` rows from all over a table, with no period that its order could share."""
    if count <= wanted:
        return slice(None)
    edges = np.arange(wanted + 1) * count // wanted
    jitter = np.arange(wanted) * 0.6180339887498949 % 1
    return edges[:-1] + (jitter * np.diff(edges)).astype(np.intp)


def quietly() -> np.errstate:
    """Overflow and NaN are ordinary at a trial point or in an unused branch: callers check."""
    return np.errstate(all="ignore")
