"""From an uploaded file of any supported kind to a typed table."""

import codecs
import csv
import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from zipfile import BadZipFile

import pyarrow as pa
import pyarrow.parquet
from python_calamine import CalamineError

from app.files.columns import Read
from app.files.delimited import read_delimited
from app.files.json_files import read_json
from app.files.limits import check_unpacked
from app.files.options import ReadOptions
from app.files.parquet import read_parquet
from app.files.workbooks import read_workbook
from app.labels import UNLABELLED, Labels
from app.settings import Settings
from models.core.records import Refusal, quoted

_JSON = re.compile(r"[\s\ufeff]*((//|```).*\n\s*)?(\{|\[\s*[\[\]{])")
"""Under a comment too: it is then refused as JSON, and not taken for one column of text."""


def read_file(path: Path, options: ReadOptions, settings: Settings) -> tuple[Read, Labels]:
    """The table, and the labels that a JSON body gives it. The first bytes tell the format."""
    try:
        "".encode(options.encoding)
    except (LookupError, ValueError):
        raise Refusal("unknown_encoding", f"There is no text encoding {quoted(options.encoding)}.") from None
    try:
        with _unzipped(path, settings) as plain:
            return _read_plain(plain, options, settings)
    except UnicodeError:
        raise Refusal(
            "wrong_encoding",
            f"The file is not {options.encoding.upper()} text. Text is read as UTF-8 unless the option "
            "`encoding` names another, such as encoding=windows-1252 or encoding=utf-16.",
        ) from None
    except (pa.ArrowException, CalamineError, BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, csv.Error) as error:
        raise Refusal("unreadable_file", f"The file cannot be read: {quoted(str(error))}.") from None


def _read_plain(path: Path, options: ReadOptions, settings: Settings) -> tuple[Read, Labels]:
    head = _head(path)
    if head.startswith(b"PAR1"):
        return read_parquet(path, options, settings), UNLABELLED
    if head.startswith(b"PK\x03\x04"):
        return read_workbook(path, options, settings), UNLABELLED
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        raise Refusal("unreadable_file", "This is an old or encrypted Excel file. Save it as xlsx or CSV.")
    if _JSON.match(codecs.decode(head, options.encoding, "ignore")):
        return read_json(path, options, settings)
    return read_delimited(path, options, settings), UNLABELLED


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(256)


@contextmanager
def nameless_file() -> Iterator[Path]:
    """A path for an empty file that no folder lists, so that not even a kill leaves it behind."""
    with TemporaryFile() as file:
        yield Path(f"/proc/self/fd/{file.fileno()}")


@contextmanager
def _unzipped(path: Path, settings: Settings) -> Iterator[Path]:
    if not _head(path).startswith(b"\x1f\x8b"):
        yield path
        return
    with nameless_file() as plain:
        with gzip.open(path) as source, plain.open("wb") as target:
            while piece := source.read(2**20):
                target.write(piece)
                check_unpacked(target.tell(), settings)
        yield plain
