"""--bitmask and --dag: two ways to do the same in doppio, each in a process of its own."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import asdict, replace
from itertools import product

from race.peers import OURS, Worker, required, start
from race.rounds import take_turns
from race.tables import print_table
from race.workloads import Shape, Workload, pruned_fc

WEIGHTS = [(256, 256), (1001, 515), (4096, 1024)]
PERCENT_ZEROS = [0, 50, 70, 90, 99]
BATCHES = [1, 4, 8, 16, 100, 1000]
# Towers, layers, batch and width.
TOWERS = [(16, 8, 16, 64), (16, 8, 4, 32), (4, 8, 32, 96), (16, 2, 256, 256), (1, 128, 16, 64)]


def _compare(
    workers: list[Worker], workloads: list[Workload], rounds: int, seconds: float = 0.02
) -> list[float]:
    """The second's and the first's milliseconds, and their ratio."""
    for worker, workload in zip(workers, workloads):
        worker.call("prepare", asdict(workload))
    first, second = take_turns(workers, rounds, seconds, min_runs=3)
    return [second["total"][1], first["total"][1], second["ratio"][1]]


def bitmask(args: Namespace) -> None:
    """Gives BitmaskFC's time over FC's, by the weights' size, their zeros and the rows of X."""

    def ratio(w: Shape, percent: int, batch: int) -> float:
        sparse = pruned_fc("", batch, w, percent)
        both = [replace(sparse, kind="dense_fc"), sparse]
        return _compare(workers, both, args.rounds, seconds=0.004)[-1]

    with start(required(OURS, OURS), args.threads) as workers:
        rows = (
            [list(w), f"{percent}%", *(ratio(w, percent, batch) for batch in BATCHES)]
            for w, percent in product(WEIGHTS, PERCENT_ZEROS)
        )
        print_table(["Weights", "Zeros, by rows of X", *BATCHES], rows)


def dag(args: Namespace) -> None:
    """Times towers of small operators as a simple net and as a dag."""

    def times(count: int, layers: int, batch: int, width: int) -> list[float]:
        towers = Workload(
            "", "towers", "", {"x": (batch, width), "W": (count, layers, width, width)}
        )
        both = [replace(towers, options={"net_type": kind}) for kind in ("dag", "simple")]
        return _compare(workers, both, args.rounds)

    with start(required(OURS, OURS), args.threads) as workers:
        titles = ["Towers", "Layers", "Batch", "Width", "Simple, ms", "`dag`, ms", "Speed-up"]
        print_table(titles, ([*sizes, *times(*sizes)] for sizes in TOWERS))
