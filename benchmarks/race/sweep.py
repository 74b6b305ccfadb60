"""Times every operator and its gradient beside Caffe2's, and lists them from the worst ratio up."""

from __future__ import annotations

import argparse
import os
import sys
from contextlib import ExitStack, closing

import numpy as np

from race.operators import CALLS
from race.peers import CONTENDERS, OURS, Worker

BURST_SECONDS = 0.02


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/race --sweep", description=__doc__)
    parser.add_argument("types", nargs="*", help="default: all")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()

    rows = []
    with ExitStack() as stack:
        workers = []
        for contender in (c for c in CONTENDERS if c.name in (OURS, "Caffe2")):
            python = contender.install() or sys.exit(1)
            workers.append(stack.enter_context(closing(Worker(contender, python, args.threads))))
        for call in (c for c in CALLS if not args.types or c.split()[0] in args.types):
            for worker in workers:
                worker.ask(operator=call)
            # By round, contender and pass.
            ms = 1e3 * np.array(
                [
                    [np.median(w.ask(seconds=BURST_SECONDS, least=3), 0) for w in workers]
                    for _ in range(args.rounds)
                ]
            )
            for index, name in enumerate(["", "gradient of "][: 1 + call.endswith("*")]):
                ours, theirs = ms[:, :, index].T
                rows.append(
                    (
                        np.median(theirs / ours),
                        np.median(ours),
                        np.median(theirs),
                        name + call.rstrip(" *"),
                    )
                )
    print("speed-up  doppio ms  Caffe2 ms")
    for ratio, ours, theirs, name in sorted(rows):
        print(f"{ratio:8.2f} {ours:10.4f} {theirs:10.4f}  {name}")
    print(f"median speed-up of {len(rows)}: {np.median([row[0] for row in rows]):.1f}")


if __name__ == "__main__":
    main()
