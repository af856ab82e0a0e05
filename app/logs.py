"""One JSON object a line, on standard error. No line holds a key or any of a user's data."""

import logging
import os
import traceback
from contextlib import suppress
from pathlib import Path

import orjson
import structlog

from app.settings import Settings


class _Lines:
    """A log that cannot be written, as on a full disk, must not stop the work."""

    def info(self, line: bytes) -> None:
        with suppress(OSError):
            os.write(2, line + b"\n")

    debug = warning = error = info


def configure_logs(settings: Settings) -> None:
    stamps: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("iso"),
    ]
    structlog.configure(
        processors=[*stamps, structlog.processors.JSONRenderer(orjson.dumps)],
        wrapper_class=structlog.make_filtering_bound_logger(settings.log_level),
        logger_factory=_Lines,
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler()
    renderers: list[structlog.typing.Processor] = [
        structlog.stdlib.ProcessorFormatter.remove_processors_meta,
        structlog.processors.JSONRenderer(),
    ]
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processors=renderers, foreign_pre_chain=[*stamps, structlog.processors.format_exc_info]
        )
    )
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("dbos").addHandler(handler)  # DBOS adds a plain one if it finds none.


def log_failure(event: str, error: BaseException, **context: str) -> None:
    """The error's type and place, without its message, which may quote data."""
    frames = traceback.extract_tb(error.__traceback__)[-12:]
    stack = [f"{'/'.join(Path(frame.filename).parts[-2:])}:{frame.lineno}" for frame in frames]
    cause = getattr(error, "orig", None)
    reason = getattr(cause, "sqlite_errorname", None) or type(cause or error).__name__
    structlog.get_logger().error(event, error=reason, stack=stack, **context)
