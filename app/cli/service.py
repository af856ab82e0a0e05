"""Run the service, and back it up."""

import signal
import socket
import threading
from pathlib import Path
from typing import Annotated

import typer

from app.cli.setup import fail, settings_and_database
from app.jobs.fork_server import starting_up

commands = typer.Typer()


@commands.command()
def serve(
    host: Annotated[str, typer.Option(help="Any but a loopback address needs keys.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    workers: Annotated[
        int | None, typer.Option(min=0, help="Jobs at once; 0 for the API alone. Default: one a core, up to 8.")
    ] = None,
) -> None:
    """Serve the API, with its workers inside."""
    with starting_up("app.delegate"):
        import uvicorn

        from app.api import create_app
        from app.logs import configure_logs
        from app.node import Node
        from app.storage import keys
        from app.web.guard import is_loopback

    settings, engine = settings_and_database(workers)
    if not is_loopback(host) and not any(keys.workspaces(engine).values()):
        fail(f"Serving on {host} needs a key. Run `skewfit keys create`, or set SKEWFIT_BOOTSTRAP_KEY.")
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        fail(f"Cannot listen on {host}:{port}: {error.strerror}.")
    configure_logs(settings)
    node = Node.start(settings, engine)
    app = create_app(node, "server", on_loopback=is_loopback(host))
    config = uvicorn.Config(app, log_config=None, access_log=False, proxy_headers=False, timeout_graceful_shutdown=3)
    address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    typer.echo(f"skewfit is serving at {address} (a page to start from; the API is at {address}/docs)")
    for number in (signal.SIGINT, signal.SIGTERM):  # Uvicorn raises the signal again once it has stopped.
        signal.signal(number, lambda *_: node.exit())
    uvicorn.Server(config).run([listener])
    node.exit()


@commands.command()
def backup(file: Annotated[Path, typer.Argument(dir_okay=False, help="A new file.")]) -> None:
    """Copy a SQLite database, while the service runs or not. The copy is itself a database."""
    import sqlalchemy as sa

    from app.storage.sqlite import back_up

    engine = settings_and_database(as_it_is=True)[1]
    if engine.dialect.name != "sqlite":
        fail("This database is PostgreSQL. Back it up with pg_dump.")
    if not Path(engine.url.database or "").is_file():
        fail(f"There is no database {engine.url.database}. Run this in its folder, or set SKEWFIT_DATABASE_URL.")
    try:
        back_up(engine, file)
    except (OSError, sa.exc.OperationalError) as error:
        fail(f"Cannot write {file}: {getattr(error, 'strerror', None) or getattr(error, 'orig', error)}.")
    typer.echo(f"Wrote {file}", err=True)


@commands.command()
def worker(
    workers: Annotated[int | None, typer.Option(min=1, help="Jobs at once. Default: one a core, up to 8.")] = None,
    metrics_port: Annotated[int | None, typer.Option(help="Serve Prometheus metrics on this port.")] = None,
    metrics_host: str = "127.0.0.1",
) -> None:
    """Take jobs from the database, and serve no API."""
    with starting_up():
        from prometheus_client import start_http_server

        from app.logs import configure_logs
        from app.node import Node

    settings, engine = settings_and_database(workers)
    if not settings.workers:
        fail("SKEWFIT_WORKERS is 0, which leaves a worker nothing to do.")
    configure_logs(settings)
    node = Node.start(settings, engine)
    if metrics_port is not None:
        start_http_server(metrics_port, metrics_host)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: node.exit())
    typer.echo(f"skewfit is working, on {settings.workers} jobs at once")
    threading.Event().wait()
