"""The process that children are forked from. It has done the imports, so that a child starts in milliseconds."""

import gc
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from itertools import pairwise
from multiprocessing import forkserver, resource_tracker, util


@contextmanager
def starting_up(*preloaded: str) -> Iterator[None]:
    """For a process's imports, before it has any thread or connection. The fork server starts at their end."""
    modules = ["app.jobs.entry", "pandas", *preloaded]  # Arrow would import pandas in each child.
    gc.disable()  # What is made here lasts. Collections would slow the imports, and later stall requests.
    yield
    for name in modules:
        import_module(name)
    gc.freeze()
    gc.enable()
    _import_only_from_our_path()
    forkserver.set_forkserver_preload(modules)
    resource_tracker.ensure_running()
    # The first is a fork of this process, which spares it the imports. Should it die, the next is spawned as usual.
    spawn, util.spawnv_passfds = util.spawnv_passfds, _forked  # type: ignore[assignment]
    forkserver.ensure_running()
    util.spawnv_passfds = spawn


def _forked(_path: bytes, _arguments: object, descriptors: Sequence[int]) -> int:
    if pid := os.fork():
        return pid
    try:
        for kept, next_kept in pairwise([2, *sorted(descriptors), os.sysconf("SC_OPEN_MAX")]):
            os.closerange(kept + 1, next_kept)
        listener, alive, *key = descriptors  # Python 3.14 adds the third.
        forkserver.main(listener, alive, [], **dict(zip(["authkey_r"], key, strict=False)))  # type: ignore[arg-type]
    finally:
        os._exit(0)


def _import_only_from_our_path() -> None:
    """The fork server and the resource tracker restart as `python -c`, which imports from its folder."""
    # Only the flag -P stops that. PYTHONSAFEPATH is ignored under -E, which they inherit and a launcher may set.
    flags = util._args_from_interpreter_flags()  # type: ignore[attr-defined]
    util._args_from_interpreter_flags = lambda: [*flags, "-P"]  # type: ignore[attr-defined]
    # Python 3.11's fork server is not given our path, and might preload another copy of this package.
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
