"""The share of a seeded sample of Cosmic Ray's mutants of `models/` that the statistics' tests kill.

python -m benchmarks.mutation [--seed 0] [--count 200] [--tests tests/statistics ...]

Everything happens in a temporary copy. Every mutant is as likely as any other, except that three
kinds are left out: those of the `|` in a type annotation, those under `if TYPE_CHECKING`, and those
that are not valid Python. A mutant that no test reaches survives, and one that times out is killed.
"""

import argparse
import difflib
import importlib
import io
import json
import multiprocessing
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
import time
import tokenize
from bisect import bisect_left
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import coverage
import pytest
from cosmic_ray.ast import ast_nodes, get_ast
from cosmic_ray.mutating import mutate_code
from cosmic_ray.plugins import get_operator, operator_names

ROOT = Path(__file__).parents[1]
COPIED = ("app", "benchmarks", "examples", "migrations", "models", "tests")
PRELOADED = ("hypothesis.strategies", "mpmath", "pandas", "pyarrow", "pydantic", "scipy.stats")
"""Imported once, before the forks: importing takes longer than killing most mutants."""
MEMORY = 6 * 2**30
PATIENCE, SLOWDOWN = 30, 5
"""A test has timed out after this many seconds, plus this many times what it took unmutated."""
AT_IMPORT = ""
BITWISE = ("BitOr", "BitAnd", "BitXor", "LShift", "RShift")


class Mutant(NamedTuple):
    path: Path
    line: int
    operator: str
    occurrence: int

    def code(self):
        return mutate_code(self.path.read_text(), get_operator(self.operator)(), self.occurrence)

    def is_valid(self):
        """Cosmic Ray takes the `*` of keyword-only arguments, for one, to be a product."""
        try:
            compile(self.code(), self.path, "exec")
        except SyntaxError:
            return False
        return True

    def is_blunt(self):
        """A bitwise operator in place of an arithmetic one: on floats, any test that gets there fails."""
        return self.operator.endswith(BITWISE) and self.operator.split("_")[1] not in BITWISE

    def diff(self):
        lines = difflib.unified_diff(self.path.read_text().splitlines(), self.code().splitlines(), n=0)
        return "\n".join(f"    {line[0]} {line[1:].strip()}" for line in islice(lines, 3, None))


def is_only_a_type(node):
    is_union = node.type == "operator" and node.value == "|"
    while parent := node.parent:
        if parent.type == "if_stmt" and node is parent.children[3]:
            if parent.children[1].get_code().strip() == "TYPE_CHECKING":
                return True
        elif is_union and (
            parent.type == "tfpdef"
            or (parent.type == "funcdef" and node is parent.annotation)
            or (parent.type == "annassign" and node is parent.children[1])
        ):
            return True
        node = parent
    return False


def all_mutants():
    kinds = {name: get_operator(name) for name in sorted(operator_names())}
    operators = {name: kind() for name, kind in kinds.items() if not kind.arguments()}
    for path in sorted(Path("models").rglob("*.py")):
        nodes = list(ast_nodes(get_ast(path.read_text())))
        for name, operator in operators.items():
            places = ((node, start) for node in nodes for start, _ in operator.mutation_positions(node))
            for occurrence, (node, (line, _)) in enumerate(places):
                if not is_only_a_type(node):
                    yield Mutant(path, line, name, occurrence)


class Survey:
    """A pytest plugin that records how long each test takes, and which lines it reaches."""

    def __init__(self):
        self.tests = {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_load_initial_conftests(self):
        self.coverage = coverage.Coverage(source=["models"], config_file=False)
        self.coverage.start()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item):
        # With every cache emptied, a line behind one counts for each test that relies on it.
        for name, module in list(sys.modules.items()):
            if name.partition(".")[0] in COPIED:
                for value in vars(module).values():
                    if hasattr(type(value), "cache_clear"):
                        value.cache_clear()
        self.running, start = item.nodeid, time.perf_counter()
        self.coverage.switch_context(item.nodeid)
        outcome = yield
        self.tests[item.nodeid] = {"seconds": time.perf_counter() - start, "uses": [item.nodeid, *item.fixturenames]}
        return outcome

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef):
        """A shared fixture's lines count for every test that uses it."""
        if fixturedef.scope == "function":
            return (yield)
        self.coverage.switch_context(fixturedef.argname)
        try:
            return (yield)
        finally:
            self.coverage.switch_context(self.running)

    def pytest_sessionfinish(self):
        self.coverage.stop()
        self.coverage.save()
        assert Path(sys.modules["models"].__file__).is_relative_to(Path.cwd()), "The tests did not import the copy."
        Path("survey.json").write_text(json.dumps(self.tests))


class Trial:
    """A pytest plugin that runs these tests in this order, and is ended by the alarm if one hangs."""

    def __init__(self, seconds):
        self.seconds = seconds

    @pytest.hookimpl(tryfirst=True)
    def pytest_load_initial_conftests(self):
        sys.dont_write_bytecode = True  # Two mutants of one size, in one second, would share it.
        signal.alarm(4 * PATIENCE)

    def pytest_collection_modifyitems(self, items):
        collected = {item.nodeid: item for item in items}
        items[:] = [collected[test] for test in self.seconds if test in collected]

    def pytest_runtest_logstart(self, nodeid):
        Path("running").write_text(nodeid)
        signal.alarm(round(PATIENCE + SLOWDOWN * self.seconds[nodeid]))


def run_tests(paths, plugin):
    """The exit code of pytest, which stops at the first failure, in a fork."""

    def child():
        log = os.open("pytest.log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        os.dup2(log, 1)
        os.dup2(log, 2)
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
        sys.modules.pop("benchmarks", None)
        sys.path.insert(0, str(Path.cwd()))
        traceback = "short" if isinstance(plugin, Survey) else "no"
        options = ["-xq", f"--tb={traceback}", "--timeout=0", "-pno:cacheprovider", "-pno:schemathesis"]
        code = pytest.main([*paths, *options], plugins=[plugin])
        sys.stdout.flush()
        os._exit(code)  # A mutant may have left a thread that never ends.

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    return process.exitcode


def tests_for(mutant, tests, reached):
    """The seconds of each test that reaches the mutant's statement, quickest first."""
    tokens = tokenize.generate_tokens(io.StringIO(mutant.path.read_text()).readline)
    ends = [0, *(token.start[0] for token in tokens if token.type == tokenize.NEWLINE)]
    statement = bisect_left(ends, mutant.line)
    by_line = reached.contexts_by_lineno(str(mutant.path.resolve()))
    contexts = {each for line in range(ends[statement - 1] + 1, ends[statement] + 1) for each in by_line.get(line, ())}
    quickest = sorted(tests, key=lambda test: tests[test]["seconds"])
    chosen = [test for test in quickest if contexts.intersection(tests[test]["uses"])]
    if AT_IMPORT in contexts:  # Any test may depend on it, but most likely one that enters its file.
        in_file = set().union(*by_line.values())
        chosen += [test for test in quickest if in_file.intersection(tests[test]["uses"])] + quickest
    return {test: tests[test]["seconds"] for test in chosen}


def verdict(mutant, seconds):
    """Whether the mutant is killed, and how."""
    if not seconds:
        return False, "no test reaches it"
    code, running = mutant.code(), Path("running")
    original = mutant.path.rename("original")
    mutant.path.write_text(code)
    running.write_text("the import")
    ending = run_tests(sorted({test.partition("::")[0] for test in seconds}), Trial(seconds))
    original.replace(mutant.path)
    if ending in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
        return False, f"passed {len(seconds)} tests"
    if ending == pytest.ExitCode.INTERNAL_ERROR:
        sys.exit(Path("pytest.log").read_text())
    return True, f"{'timed out' if ending == -signal.SIGALRM else 'failed'} in {running.read_text()}"


def score(outcomes):
    return f"{sum(outcomes)} of {len(outcomes)} ({sum(outcomes) / max(len(outcomes), 1):.1%})"


def measure(seed, count, paths):
    start = time.perf_counter()
    if run_tests(paths, Survey()):
        sys.exit(f"{Path('pytest.log').read_text()}\nThe tests fail with no mutation, so there is no score.")
    tests, reached = json.loads(Path("survey.json").read_text()), coverage.CoverageData()
    reached.read()
    print(f"{len(tests)} tests pass with no mutation, in {time.perf_counter() - start:.0f} s.", flush=True)

    mutants = list(all_mutants())
    random.Random(seed).shuffle(mutants)
    killed = {}
    for number, mutant in enumerate(islice(filter(Mutant.is_valid, mutants), count), 1):
        began = time.perf_counter()
        killed[mutant], how = verdict(mutant, tests_for(mutant, tests, reached))
        word, took = "killed" if killed[mutant] else "SURVIVED", time.perf_counter() - began
        print(f"{number:4} {word:8} {took:4.0f} s  {mutant.path}:{mutant.line}  {how}", flush=True)

    for mutant in sorted(mutant for mutant in killed if not killed[mutant]):
        print(f"\n{mutant.path}:{mutant.line}\n{mutant.diff()}")
    print(f"\nKilled {score(killed.values())}, drawn with seed {seed} from {len(mutants)} mutants.")
    subtle = [outcome for mutant, outcome in killed.items() if not mutant.is_blunt()]
    print(f"Without those that put a bitwise operator for an arithmetic one: {score(subtle)}.")
    print(f"It took {(time.perf_counter() - start) / 60:.1f} minutes.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--tests", nargs="+", default=["tests/statistics"])
    options = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    for name in PRELOADED:
        importlib.import_module(name)
    with tempfile.TemporaryDirectory(prefix="skewfit-mutation-") as copy:
        for folder in COPIED:
            shutil.copytree(ROOT / folder, Path(copy, folder), ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "pyproject.toml", copy)
        os.chdir(copy)
        measure(options.seed, options.count, options.tests)


if __name__ == "__main__":
    main()
