"""Times doppio beside its peers, and writes the tables and the chart in docs/performance.md."""

from __future__ import annotations

import argparse
import json
import os
import sys
from pathlib import Path

from race import alternatives, busy, onnx_models, ranks, report, startup, sweep
from race.peers import CONTENDERS, ENVIRONMENTS, OURS, installed, start
from race.rounds import race
from race.workloads import WORKLOADS, model_folder

CORES = len(os.sched_getaffinity(0))
# Each prints a table instead, from the command line's options. The number is the default --rounds.
MODES = {
    "onnx": (onnx_models.run, 15),
    "onnx-loading": (onnx_models.loading, 5),
    "busy": (busy.run, 4),
    "sweep": (sweep.run, 5),
    "bitmask": (alternatives.bitmask, 5),
    "dag": (alternatives.dag, 41),
    "loading": (startup.loading, 9),
    "size": (startup.size, 7),
    "ranks": (ranks.run, 5),
}


def race_workloads(names: list[str], thread_counts: list[int], rounds: int) -> None:
    if unknown := [name for name in names if name not in WORKLOADS and not Path(name).is_dir()]:
        sys.exit(f"there is no workload or folder {', '.join(unknown)}; --help lists the workloads")
    chosen = [WORKLOADS.get(name) or model_folder(Path(name)) for name in names]
    # A run of a few workloads updates their rows, and keeps the others from this checkout's last.
    store = ENVIRONMENTS / "results.json"
    results = json.loads(store.read_text()) if store.exists() else {"versions": {}, "threads": {}}
    for threads in thread_counts:
        with start(installed(*CONTENDERS), threads) as workers:
            results["versions"].update({worker.name: worker.version for worker in workers})
            usual = [w for w in WORKLOADS.values() if threads == CORES or not w.variant]
            for workload in chosen or usual:
                taking_part = [
                    w for w in workers if not workload.variant or w.name in (OURS, "PyTorch")
                ]
                if not (times := race(workload, taking_part, rounds)):
                    print(f"{workload.name} is left out: it has no peer", file=sys.stderr)
                    continue
                results["threads"].setdefault(str(threads), {})[workload.name] = times
                store.write_text(json.dumps(results))
                print(f"{threads} thread(s) {report.row(workload.name, times)}", flush=True)
    report.write(results)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/race", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        help=f"of {', '.join(WORKLOADS)} (default: all)".replace("%", "%%")
        + "; a folder with an init_net.* and a predict_net.*; an ONNX file; with --onnx, of "
        + f"{', '.join(onnx_models.NAMES)}; or with --sweep, operator types",
    )
    parser.add_argument("--threads", type=int, action="append", help="default: all cores, and 1")
    parser.add_argument("--rounds", type=int)
    parser.add_argument("--seconds", type=float, default=1, help="of one turn of --busy")
    parser.add_argument(
        "--dim", action="append", default=[], metavar="NAME=SIZE", help="as for benchmark_net"
    )
    parser.add_argument("--install-only", action="store_true")
    modes = parser.add_mutually_exclusive_group()
    for name, (run, _) in MODES.items():
        modes.add_argument(
            f"--{name}", dest="mode", action="store_const", const=name, help=run.__doc__
        )
    args = parser.parse_args()
    if not args.mode and any(Path(name).is_file() for name in args.names):
        args.mode = "onnx"

    if args.install_only:
        installed(*CONTENDERS)
    elif args.mode:
        run, rounds = MODES[args.mode]
        args.rounds, args.threads = args.rounds or rounds, (args.threads or [CORES])[0]
        run(args)
    else:
        race_workloads(args.names, args.threads or sorted({CORES, 1})[::-1], args.rounds or 7)


if __name__ == "__main__":
    main()
