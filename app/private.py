"""The process of a private service: `python -m app.private FOLDER SOCKET_DESCRIPTOR`. The client starts it."""

import os
import shutil
import socket
import sys
import tempfile
import threading

from app.jobs.fork_server import starting_up


def _end_with_input(folder: str) -> None:
    os.read(0, 1)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


def main(folder: str, descriptor: int) -> None:
    tempfile.tempdir = folder  # So that nothing else is left.
    os.set_inheritable(descriptor, False)
    with starting_up():
        import typer
        import uvicorn

        from app.api import create_app
        from app.cli.setup import settings_and_database
        from app.logs import configure_logs
        from app.node import Node

    threading.Thread(target=_end_with_input, args=(folder,), daemon=True).start()
    try:
        settings, engine = settings_and_database(
            database_url=f"sqlite:///{folder}/skewfit.db", bootstrap_key=None, log_level="ERROR", root_path=""
        )
    except typer.Exit:
        os._exit(1)
    configure_logs(settings)
    node = Node.start(settings.model_copy(update={"workers": settings.workers or 1}), engine)
    server = uvicorn.Server(uvicorn.Config(create_app(node, "private"), log_config=None, access_log=False))
    server.run([socket.socket(fileno=descriptor)])
    node.exit()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
