"""The installed command, in a folder of the user's own, and with children that cannot start."""

import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from benchmarks.service import Service
from tests.conftest import DATA, ROOT
from tests.service.conftest import eventually, fit, has_ended

SCRIPT = Path(sys.executable).with_name("skewfit")
FIT = ["fit", DATA / "reference.csv", "y ~ x", "--family", "weibull"]
OWN_FILES = ["app.py", "models.py", "numpy.py", "random.py", "signal.py", "matplotlib.py", "migrations/__init__.py"]


@pytest.fixture
def executed(tmp_path, monkeypatch):
    """Works in a folder whose files have the names of our modules, and gives those that have been run."""
    (tmp_path / "migrations").mkdir()
    for name in OWN_FILES:
        (tmp_path / name).write_text("open(__file__ + '.ran', 'w').close()")
    monkeypatch.chdir(tmp_path)
    return lambda: [path.name for path in tmp_path.rglob("*.ran")]


def run(command, *path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SKEWFIT_")}
    environment["PYTHONPATH"] = os.pathsep.join(map(str, [*path, ROOT]))
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_a_command_imports_nothing_from_the_current_folder(executed):
    done = run([SCRIPT, *FIT])
    assert (executed(), done.returncode) == ([], 0), done.stderr


def test_nor_does_a_python_that_ignores_its_environment(executed, tmp_path_factory):
    """It ignores PYTHONPATH too, so it finds this checkout through an environment of its own."""
    venv.create(folder := tmp_path_factory.mktemp("environment"), symlinks=True)
    (next(folder.rglob("site-packages")) / "ours.pth").write_text(f"{ROOT}\n{sysconfig.get_path('purelib')}")
    done = run([folder / "bin" / "python", "-E", SCRIPT, *FIT])
    assert (executed(), done.returncode) == ([], 0), done.stderr


def test_a_service_imports_nothing_from_the_current_folder_even_when_its_helpers_restart(executed, tmp_path):
    service = Service(tmp_path, "--workers", 1)
    service.command = [SCRIPT, "serve", "--workers", "1"]
    with service:
        assert service.http.get(f"/v1/fits/{fit(service)['id']}/plots/cdf.svg").is_success
        for process in (helpers := service.descendants()):
            process.kill()
        eventually(lambda: all(map(has_ended, helpers)))
        assert fit(service)["result"]["n"] == 120
    assert executed() == []


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("sys.modules['pydantic_settings'] = None", "could not start: ModuleNotFoundError: import of"),
        ("sys.modules['threadpoolctl'] = os; os.threadpool_limits = None", "could not start: TypeError"),
        ("os.register_at_fork(after_in_child=lambda: os._exit(7))", "exit code was 7"),
        ("os._exit(1)", "could not start: the fork server made no process"),
    ],
    ids=["import", "set-up", "exit", "fork server"],
)
def test_a_child_that_cannot_start_says_why(tmp_path, fault, reason):
    (tmp_path / "sitecustomize.py").write_text(f"""import os, sys
if "forkserver" in sys.orig_argv[-1]: {fault}
else: os.register_at_fork(after_in_child=lambda: os._exit(0))  # The first fork server dies, so another is spawned.
""")
    done = run([SCRIPT, *FIT], tmp_path)
    said = done.stderr.partition("Error: The job's process")[2]
    assert done.returncode == 1
    assert reason in said, done.stderr
    assert "memory" not in said
