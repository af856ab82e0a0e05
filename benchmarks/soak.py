"""Jobs under random kills: none may be lost, doubled or stuck, and each must give its usual result.

python -m benchmarks.soak [--postgres FOLDER_OF_PG_CTL] [--jobs 1000] [--kills 50]

On SQLite there is one service. On PostgreSQL there is an API and two workers.
"""

import argparse
import json
import random
import re
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx
import psutil
import sqlalchemy as sa

from app.settings import Settings
from app.storage.database import open_engine
from benchmarks.local import formula, regression_data
from benchmarks.over_http import STUDY, stored
from benchmarks.postgres import Postgres
from benchmarks.service import Service

PATIENCE = 300


def requests(dataset_id):
    """Mostly quick fits, with slower ones, and studies and comparisons that fan out."""
    fit = {"dataset_id": dataset_id, "formula": formula(3)}
    quick = [
        ("/v1/fits", fit | {"family": name}) for name in ("weibull", "gamma", "gamma_maxwell", "birnbaum_saunders")
    ]
    study = STUDY | {"sample_sizes": [500], "replicates": 7500}
    return [
        *quick * 12,
        ("/v1/fits", fit | {"family": "weibull", "estimator": {"method": "bayes"}}),
        ("/v1/simulations", study),
        ("/v1/comparisons", fit | {"families": ["weibull", "lomax", "gompertz", "burr", "generalized_gamma"]}),
    ]


def submit(api, number, path, body):
    """As a careful client does: again with the same key, until it is accepted."""
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            answer = api.http.post(path, json=body, headers={"Idempotency-Key": str(number)})
            if answer.status_code != 503:
                return answer.raise_for_status().json()["id"]
        time.sleep(0.1)
    raise TimeoutError(f"Job {number} was never accepted.")


def kill_something(nodes, rng):
    node = rng.choice(nodes)
    with suppress(psutil.Error, IndexError):
        if rng.random() < 0.6:
            rng.choice(node.children()).kill()
            return "a compute child"
    if rng.random() < 0.5:
        node.process.kill()  # The parent alone: its children must follow it.
        node.process.wait()
    else:
        node.kill()
    node.start()
    return "a worker" if not node.serves else "the service"


def figures(job):
    """Its result, but for the ids of the fits that it made."""
    return re.sub("[0-9a-f]{32}", "", json.dumps(job["result"]))


def soak(nodes, jobs, kills):
    api, rng = nodes[0], random.Random(0)
    kinds = requests(stored(api, regression_data("weibull", 200, 3)))
    expected = [api.run(path, body) for path, body in kinds]
    started, killed, accepted = time.monotonic(), Counter(), []
    with ThreadPoolExecutor(2) as clients:
        for kill in range(kills):
            numbers = range(jobs * kill // kills, jobs * (kill + 1) // kills)
            accepted += [clients.submit(submit, api, number, *kinds[number % len(kinds)]) for number in numbers]
            time.sleep(rng.uniform(0.05, 0.5))
            killed[kill_something(nodes, rng)] += 1
    deadline, ended = time.monotonic() + PATIENCE, []
    for each in accepted:
        ended.append(api.get(f"/v1/jobs/{each.result()}", wait=min(max(deadline - time.monotonic(), 0), 60)))
    with open_engine(Settings(database_url=api.settings["database_url"])).connect() as connection:
        rows, again = connection.execute(
            sa.text("SELECT count(*), count(CASE WHEN attempts > 1 THEN 1 END) FROM jobs")
        ).one()
    for job in ended:
        if job["status"] != "succeeded":
            print(job["kind"], job["status"], job["error"])
    faults = {
        "stuck or failed": sum(job["status"] != "succeeded" for job in ended),
        "lost or doubled": abs(
            rows - sum(1 + len((job["result"] or {}).get("ranking", ())) for job in expected + ended)
        ),
        "with another result": sum(figures(job) != figures(expected[k % len(kinds)]) for k, job in enumerate(ended)),
    }
    print(
        f"{jobs} jobs in {time.monotonic() - started:.0f} s. Killed: {dict(killed)}. Started more "
        f"than once: {again}. {faults}"
    )
    return any(faults.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres")
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--kills", type=int, default=50)
    chosen = parser.parse_args()
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        nodes = [Service(folder)]
        if chosen.postgres:
            url = stack.enter_context(Postgres(chosen.postgres)).new_database()
            nodes = [Service(folder, "--workers", 0, database_url=url)]
            nodes += [Service(folder, "--workers", 1, command="worker", database_url=url) for _ in range(2)]
        return soak([stack.enter_context(node) for node in nodes], chosen.jobs, chosen.kills)


if __name__ == "__main__":
    raise SystemExit(main())
