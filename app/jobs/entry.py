"""Where a child begins. Nothing that can fail comes before it is able to say so."""

import pickle
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection

# The fork server's preload. A child meets the same error below, and reports it.
with suppress(Exception):
    import app.jobs.compute  # noqa: F401


def main(pipe: Connection, pickled_settings: bytes, niceness: int, role: str) -> None:
    """Answer each task as the role's worker does, or with the text of why this child could not start."""
    with suppress(EOFError, OSError):  # The parent has gone.
        try:
            from app.jobs import compute

            settings = pickle.loads(pickled_settings)
            work = import_module(role).worker(compute.set_up(settings, niceness), settings, pipe)
        except Exception as error:
            pipe.recv()
            pipe.send(f"{type(error).__name__}: {error}")
            return
        while True:
            pipe.send(work(pipe.recv()))
