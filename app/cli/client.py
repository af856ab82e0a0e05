"""The commands' use of the Python client, with its errors and notes put in the command's own terms."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer

from app.cli.flags import in_flags
from app.cli.setup import REFUSED, UNREACHABLE, fail, printable
from skewfit import Error, Service
from skewfit.connection import log
from skewfit.results import Comparison


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        typer.echo(printable(f"Note: {in_flags(record.getMessage())}"), err=True)


class Client(Service):
    def dataset_id(self, file: Path, options: list[tuple[str, str]]) -> str:
        return self.upload(file, **{name: [own for key, own in options if key == name] for name, _ in options}).id

    def model_at(self, model: str) -> tuple[str, list[str]]:
        """A model's path, from a file, an id or a name; and its columns of text, which new rows must keep as text."""
        if Path(model).is_file():
            headers = {"Content-Type": "application/json"}
            model = self.request("POST", "/v1/fits/import", content=Path(model).read_bytes(), headers=headers).json()[
                "id"
            ]
        found = self.get(model)
        found = found.recommended if isinstance(found, Comparison) else found
        return found._path, found._text_columns

    def save(self, path: str, file: Path, **arguments: Any) -> None:
        file.write_bytes(self.request("POST" if "json" in arguments else "GET", path, **arguments).content)
        typer.echo(f"Wrote {file}", err=True)


@contextmanager
def connect(url: str | None, key: str | None) -> Iterator[Client]:
    log.addHandler(_Notes())
    try:
        with Client(url, key) as client:
            yield client
    except Error as error:
        is_unreachable = error.code == "unreachable" and url is not None
        fail(in_flags(error.detail, error.path, error.code), UNREACHABLE if is_unreachable else REFUSED)
    except OSError as error:
        fail(f"{error.filename}: {error.strerror}")
