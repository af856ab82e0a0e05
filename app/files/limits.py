"""How large a table may be."""

from app.problems import too_large
from app.settings import Settings


def check_size(rows: int, columns: int, settings: Settings) -> None:
    for what, count in (("rows", rows), ("columns", columns), ("cells", rows * columns)):
        if count > (limit := getattr(settings, f"max_{what}")):
            raise too_large(f"{what} in a table", limit, f"max_{what}")


def check_unpacked(size: int, settings: Settings) -> None:
    if size > settings.max_upload_bytes:
        raise too_large("bytes in a file, unpacked", settings.max_upload_bytes, "max_upload_bytes", "body_too_large")
