"""Time skewfit and its peers on the same data in one run, and check that they agree."""

import json
import shutil
import subprocess
import tempfile
import time
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

PEERS_IN_R = Path(__file__).with_name("peers.R")


class Timed(NamedTuple):
    seconds: float
    value: object


class Absent(Exception):  # noqa: N818
    """A peer that is not installed."""


def timed(work):
    """The median of the runs after the first: 3 seconds of them, and at least three if 10 seconds allow."""
    times = []
    while sum(times) < (3 if len(times) > 3 else 10):
        started = time.perf_counter()
        value = work()
        times.append(time.perf_counter() - started)
    return Timed(float(np.median(times[1:] or times)), value)


def need(module):
    if not find_spec(module):
        raise Absent(module)


@cache
def _has_r(package):
    check = ["Rscript", "-e", f"library(jsonlite); library({package})"]
    return shutil.which("Rscript") and subprocess.run(check, capture_output=True).returncode == 0


def in_r(package, task, columns, **options):
    """R times itself, so its start-up and its reading of the data are left out."""
    if not _has_r(package):
        raise Absent(f"R's {package}")
    with tempfile.NamedTemporaryFile() as data:
        np.array(list(columns.values()), dtype=float).tofile(data.name)
        request = json.dumps({"package": package, "task": task, "file": data.name, "names": list(columns)} | options)
        answer = subprocess.run(["Rscript", PEERS_IN_R], input=request, capture_output=True, text=True)
    if answer.returncode:
        raise RuntimeError(answer.stderr)
    return Timed(**json.loads(answer.stdout.splitlines()[-1]))


def duration(seconds):
    return f"{seconds * 1000:,.3g} ms" if seconds < 0.9995 else f"{seconds:,.1f} s"


def heading(*names):
    print(f"\n| {' | '.join(names)} |\n|{'---|' * len(names)}")


def line(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def race(work, ours, peers, target, agree):
    """One line of a table. `agree(ours, theirs)` must hold for every peer's answer."""
    found, skipped = {}, []
    for name, peer in peers.items():
        try:
            found[name] = peer()
        except Absent as absent:
            skipped.append(f"{name} skipped: {absent} is not installed")
    ours = timed(ours)
    for name, theirs in found.items():
        assert agree(ours.value, theirs.value), f"{work}: skewfit gives {ours.value}, and {name} {theirs.value}"
    times = [
        f"{name} {duration(each.seconds)}" for name, each in sorted(found.items(), key=lambda pair: pair[1].seconds)
    ]
    ratio = f"{min(each.seconds for each in found.values()) / ours.seconds:,.1f}x" if found else ""
    line(work, duration(ours.seconds), "; ".join(times + skipped), ratio, f"{target}x" if target else "")


def same_maximum(ours, theirs):
    """A peer may stop a little short of the maximum, and may never be above it."""
    return np.all((np.subtract(ours, theirs) > -1e-4) & (np.subtract(ours, theirs) < 0.05 + 1e-6 * np.abs(ours)))


def within(tolerance):
    return lambda ours, theirs: np.allclose(ours, theirs, rtol=tolerance, atol=tolerance / 10)
