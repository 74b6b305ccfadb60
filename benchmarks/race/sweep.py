"""--sweep"""

from __future__ import annotations

from argparse import Namespace
from statistics import median

from race.operators import CALLS
from race.peers import OURS, required, start
from race.rounds import take_turns
from race.tables import print_table


def run(args: Namespace) -> None:
    """Times every operator and its gradient beside Caffe2's, and lists the worst ratio first."""
    rows = []
    with start(required(OURS, "Caffe2"), args.threads) as workers:
        for call in (c for c in CALLS if not args.names or c.split()[0] in args.names):
            for worker in workers:
                worker.call("prepare_operator", call)
            ours, theirs = take_turns(workers, args.rounds, seconds=0.02, min_runs=3)
            for part in ["forward", "backward"] if call.endswith("*") else ["forward"]:
                our_ms, their_ms = ours[part][1], theirs[part][1]
                rows.append((their_ms / our_ms, our_ms, their_ms, part, call.rstrip(" *")))
    print_table(["Speed-up", "doppio, ms", "Caffe2, ms", "Pass", "Operator"], sorted(rows))
    print(f"\nThe median speed-up of {len(rows)} is {median(row[0] for row in rows):.1f}.")
