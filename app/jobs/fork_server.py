"""The process that children are forked from. It does the imports once, so that a child starts in milliseconds."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import forkserver, util


@contextmanager
def starting_up() -> Iterator[None]:
    """What is made meanwhile lasts. Collections would slow the imports, and later stall requests by walking it all."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def start_fork_server(*preloaded: str) -> None:
    """Called first, it imports while we do."""
    _import_only_from_our_path()
    forkserver.set_forkserver_preload(["app.jobs.entry", *preloaded])
    forkserver.ensure_running()


def _import_only_from_our_path() -> None:
    """The fork server and the resource tracker start and restart as `python -c`, which imports from its folder."""
    # Only the flag -P stops that. PYTHONSAFEPATH is ignored under -E, which they inherit and a launcher may set.
    flags = util._args_from_interpreter_flags()  # type: ignore[attr-defined]
    util._args_from_interpreter_flags = lambda: [*flags, "-P"]  # type: ignore[attr-defined]
    # Python 3.11's fork server is not given our path, and might preload another copy of this package.
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
