"""The peers on the convergence sweep's cases, with their default starts.

python -m benchmarks.peer_convergence [convergence.jsonl]
"""

import json
import sys
import warnings
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.convergence import Case, succeeded
from benchmarks.timing import Absent, heading, in_r, line, need


def with_r(package, name, frames):
    stacked = pd.concat(frame.assign(case=k) for k, frame in enumerate(frames))
    return np.array(in_r(package, "sweep", dict(stacked.items()), family=name).value, dtype=float, ndmin=1)


def with_lifelines(name, frames):
    need("lifelines")
    import lifelines

    def loglik(frame):
        try:
            with warnings.catch_warnings(action="ignore"):
                return getattr(lifelines, f"{name}AFTFitter")().fit(frame, "y", "event").log_likelihood_
        except (lifelines.exceptions.ConvergenceError, ValueError):
            return np.nan

    return np.array([loglik(frame) for frame in frames])


IN_SURVREG = {name: name for name in ("exponential", "weibull", "lognormal", "loglogistic")}
PEERS = {
    "survreg": (partial(with_r, "survival"), IN_SURVREG),
    "flexsurv": (
        partial(with_r, "flexsurv"),
        IN_SURVREG | {"loglogistic": "llogis", "gamma": "gamma", "generalized_gamma": "gengamma"},
    ),
    "lifelines": (with_lifelines, {"weibull": "Weibull", "lognormal": "LogNormal", "loglogistic": "LogLogistic"}),
}


@np.errstate(all="ignore")
def main(log="convergence.jsonl"):
    fits, frames = defaultdict(list), defaultdict(list)
    for own in map(json.loads, Path(log).read_text().splitlines()):
        if any(own["family"] in names for _, names in PEERS.values()):
            case = Case(*(own[field] for field in Case.__dataclass_fields__))
            fits[case.family].append(own)
            frames[case.family].append(pd.DataFrame(case.data()).rename(columns={"group": "x_group"}))
    heading("Peer", "Families", "Fits", "The peer reached the best", "skewfit, on the same")
    for peer, (fit, names) in PEERS.items():
        try:
            theirs = np.concatenate([fit(name, frames[family]) for family, name in names.items()])
        except Absent as absent:
            line(peer, f"skipped: {absent} is not installed", "", "", "")
            continue
        ours = [own for family in names for own in fits[family]]
        reached = sum(succeeded(own | {"loglik": value}) for own, value in zip(ours, theirs, strict=True))
        line(peer, len(names), len(ours), reached, sum(map(succeeded, ours)))


if __name__ == "__main__":
    main(*sys.argv[1:])
