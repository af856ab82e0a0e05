"""Names for the kinds of array, and the size of block that stays in the processor's cache."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Rows = slice | Integers

Item = TypeVar("Item")
Done = TypeVar("Done")

BLOCK = 8192
WIDE_BLOCK = 131_072
"""The rows of a thread's task. With fewer, threads spend their time handing over the interpreter's lock."""


# Once glibc has freed a block this large, it keeps smaller ones for reuse. Until then it hands each
# temporary array back to the kernel, and the page faults cost more than the arithmetic.
np.empty(31 * 2**20, dtype=np.uint8)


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
    return np.asarray(edges[:-1] + (jitter * np.diff(edges)).astype(np.intp))


def first_rows(codes: Integers) -> Integers:
    """Of each code, where they run from 0 with none missing. It needs no sort."""
    first = np.full(codes.max(initial=-1) + 1, len(codes))
    np.minimum.at(first, codes, np.arange(len(codes)))
    return first


def in_parallel(task: Callable[[Item], Done], items: Sequence[Item]) -> Iterator[Done]:
    """On every core. Results keep their order, so that sums do not depend on the number of cores."""
    return map(task, items) if len(items) == 1 else _threads().map(quietly()(task), items)


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), 4))


os.register_at_fork(after_in_child=_threads.cache_clear)


def quietly() -> np.errstate:
    """Overflow and NaN are ordinary at a trial point or in an unused branch: callers check."""
    return np.errstate(all="ignore")
