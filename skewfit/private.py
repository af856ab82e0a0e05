"""A service for this process alone, on a temporary database and a socket that only this user can reach."""

import shutil
import socket
import subprocess
import sys
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

import httpx

_EXIT_SECONDS = 10


class PrivateService:
    """It ends, and removes its folder, when its input closes: so also if this process is killed."""

    def __init__(self) -> None:
        folder = Path(tempfile.mkdtemp(prefix="skewfit-"))
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(path := str(folder / "socket"))
            listener.listen()
            # With -P, a models.py of the user's own is not taken for ours. In its own session, Ctrl-C spares it.
            flags = ["-P", *["-E"] * sys.flags.ignore_environment]
            self._process = subprocess.Popen(
                [sys.executable, *flags, "-m", "app.private", folder, str(listener.fileno())],
                stdin=subprocess.PIPE,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )
        self.http = httpx.Client(
            transport=httpx.HTTPTransport(uds=path, verify=False),
            base_url="http://localhost",
            timeout=None,
            trust_env=False,
        )
        self.close = weakref.finalize(self, _stop, self._process, folder)

    def why_unreachable(self, _: Exception) -> str:
        self.close()
        self._log.seek(0)
        return f"The private service has ended. {self._log.read()[-2000:]}".strip()


def _stop(process: subprocess.Popen[bytes], folder: Path) -> None:
    with suppress(subprocess.TimeoutExpired):
        process.communicate(timeout=_EXIT_SECONDS)
    process.kill()
    shutil.rmtree(folder, ignore_errors=True)
