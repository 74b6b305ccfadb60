"""Contenders take short turns, so that a drift in the machine's speed affects all alike."""

from __future__ import annotations

import math
import sys
from dataclasses import asdict
from typing import Any

import numpy as np

from race.peers import Worker
from race.workloads import Workload

BURST_SECONDS = 0.08
# A workload stops early once its rounds have taken this long.
TIME_LIMIT_SECONDS = 60
VARIANT_TIME_LIMIT_SECONDS = 8
# On a shared machine a contender can take several times as long as its best, for whole rounds.
STALL_FACTOR = 2

# The quartiles of "total", "forward" and "backward" in ms, and of the "ratio" to the first worker.
Summary = dict[str, list[float]]


def take_turns(
    workers: list[Worker],
    rounds: int,
    seconds: float = BURST_SECONDS,
    min_runs: int = 1,
    time_limit: float = math.inf,
) -> list[Summary]:
    """Times what each worker has prepared."""
    bursts: list[list[Any]] = [[] for _ in workers]
    for _ in range(rounds):
        for worker, own in zip(workers, bursts):
            own.append(1e3 * np.array(worker.call("burst", seconds, min_runs)))
            time_limit -= own[-1].sum() / 1e3
        if time_limit < 0:
            break
    return [_summarize(own, bursts[0]) for own in bursts]


def race(workload: Workload, workers: list[Worker], rounds: int) -> dict[str, Summary]:
    """Checks the peers against the first worker, and times all. Empty if no peer can run it."""
    results = {worker: worker.call("prepare", asdict(workload)) for worker in workers}
    able = [worker for worker in workers if results[worker] is not None]
    if len(able) < 2 or able[0] is not workers[0]:
        return {}
    for worker in able:
        _require_same_results(workload, worker.name, results[worker], results[able[0]])
    limit = VARIANT_TIME_LIMIT_SECONDS if workload.variant else TIME_LIMIT_SECONDS
    min_runs = math.ceil(workload.min_runs / rounds)
    summaries = take_turns(able, rounds, min_runs=min_runs, time_limit=limit)
    return {worker.name: summary for worker, summary in zip(able, summaries)}


def _require_same_results(workload: Workload, peer: str, theirs: Any, ours: Any) -> None:
    if len(theirs) != len(ours):
        sys.exit(f"{workload.name}: {peer} has {len(theirs)} outputs, and doppio {len(ours)}")
    for index, (their, our) in enumerate(zip(theirs, ours)):
        error = np.linalg.norm(np.subtract(their, our)) / np.linalg.norm(their)
        if workload.tolerance is not None and not error <= workload.tolerance:
            sys.exit(f"{workload.name}: output {index} of {peer} is {error:.1e} from doppio's")


def _summarize(own: list[Any], first: list[Any]) -> Summary:
    medians = np.array([[np.median(burst.sum(1)) for burst in side] for side in (own, first)])
    ratios = medians[0] / medians[1]
    steady = (medians < STALL_FACTOR * medians.min(axis=1, keepdims=True)).all(axis=0)
    samples = np.concatenate(own)
    series = {
        "total": samples.sum(1),
        "forward": samples[:, 0],
        "backward": samples[:, 1],
        "ratio": ratios[steady] if steady.any() else ratios,
    }
    return {key: np.percentile(values, [25, 50, 75]).tolist() for key, values in series.items()}
