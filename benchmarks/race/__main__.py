"""Times doppio beside its peers, and writes the tables and the chart in docs/performance.md."""

from __future__ import annotations

import argparse
import json
import math
import os
import sys
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from race import report
from race.peers import ENVIRONMENTS, OURS, Worker, install_all
from race.workloads import WORKLOADS, Workload

BURST_SECONDS = 0.08
# A workload stops early once its rounds have taken this long.
PATIENCE_SECONDS = 60
VARIANT_PATIENCE_SECONDS = 8
# On a shared machine a contender can take several times as long as its best, for whole rounds.
STALLED = 2


def require_same_results(workload: Workload, results: dict[str, list[list[float]]]) -> None:
    for name, outputs in results.items():
        if len(outputs) != len(results[OURS]):
            sys.exit(f"{workload.name}: {name} has {len(outputs)} outputs, unlike {OURS}")
        for index, (theirs, ours) in enumerate(zip(outputs, results[OURS])):
            error = np.linalg.norm(np.subtract(theirs, ours)) / np.linalg.norm(theirs)
            if workload.tolerance is not None and not error <= workload.tolerance:
                sys.exit(f"{workload.name}: output {index} of {name} is {error:.1e} from {OURS}'s")


def race(workload: Workload, workers: list[Worker], rounds: int) -> dict[str, Any]:
    """The contenders take short turns, so that a drift in the machine's speed hits all alike."""
    if workload.variant:
        workers = [worker for worker in workers if worker.name in (OURS, "PyTorch")]
    results = {worker.name: worker.ask(prepare=workload.name) for worker in workers}
    runners = [worker for worker in workers if results[worker.name] is not None]
    if len(runners) < 2:
        return {}
    require_same_results(workload, {worker.name: results[worker.name] for worker in runners})

    bursts: dict[str, list[Any]] = {worker.name: [] for worker in runners}
    least = math.ceil(workload.steps / rounds)
    spent = 0.0
    for _ in range(rounds):
        for worker in runners:
            samples = np.array(worker.ask(seconds=BURST_SECONDS, least=least))
            bursts[worker.name].append(samples * 1e3)
            spent += samples.sum()
        if spent > (VARIANT_PATIENCE_SECONDS if workload.variant else PATIENCE_SECONDS):
            break
    return {name: summarize(own, bursts[OURS]) for name, own in bursts.items()}


def calm_ratios(own: list[Any], ours: list[Any]) -> Any:
    """Of the rounds in which neither stalled, if there are any."""
    times = np.array([[np.median(burst.sum(1)) for burst in bursts] for bursts in (own, ours)])
    calm = (times < STALLED * times.min(axis=1, keepdims=True)).all(axis=0)
    ratios = times[0] / times[1]
    return ratios[calm] if calm.any() else ratios


def summarize(own: list[Any], ours: list[Any]) -> dict[str, Any]:
    def quartiles(values: Any) -> list[float]:
        return [float(q) for q in np.percentile(values, [25, 50, 75])]

    samples = np.concatenate(own)
    return {
        "total": quartiles(samples.sum(1)),
        "forward": quartiles(samples[:, 0]),
        "backward": quartiles(samples[:, 1]),
        "ratio": quartiles(calm_ratios(own, ours)),
    }


def main() -> None:
    cores = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(prog="scripts/race", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(WORKLOADS)} (default: all)")
    parser.add_argument("--threads", type=int, action="append", help="default: all cores, and 1")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--install-only", action="store_true")
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in WORKLOADS]:
        parser.error(f"there is no workload {', '.join(unknown)}")

    installed = install_all()
    if args.install_only:
        return
    # A run of a few workloads updates their rows, and keeps the others from this checkout's last.
    store = ENVIRONMENTS / "results.json"
    results = json.loads(store.read_text()) if store.exists() else {"versions": {}, "threads": {}}
    for threads in args.threads or sorted({cores, 1}, reverse=True):
        with ExitStack() as stack:
            workers = [stack.enter_context(closing(Worker(*c, threads))) for c in installed]
            results["versions"].update({worker.name: worker.version for worker in workers})
            usual = [w.name for w in WORKLOADS.values() if threads == cores or not w.variant]
            for name in args.names or usual:
                times = race(WORKLOADS[name], workers, args.rounds)
                if not times:
                    print(f"{name} is left out: it has no peer", file=sys.stderr)
                    continue
                results["threads"].setdefault(str(threads), {})[name] = times
                store.write_text(json.dumps(results))
                print(f"{threads} thread(s) {report.row(name, times)}", flush=True)
    report.write(results)


if __name__ == "__main__":
    main()
