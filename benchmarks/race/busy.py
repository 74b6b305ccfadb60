"""Times whole nets beside other work, and prints the tables of docs/performance.md.

The times are means, because a median hides the stalls.
"""

from __future__ import annotations

import argparse
import os
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from statistics import mean

from race.peers import OURS, Worker, install_all

NETS = ("small_net", "resnet50")
# Three Predictors in one process.
IN_TURN = (*NETS, "squeezenet")
PEERS = ("ONNX Runtime", "OpenVINO")
SPINNING, PAIR, IDLE = "One other process spins", "Two processes side by side", "Idle"
ALONE = "One thread, idle"


@contextmanager
def spinning_process() -> Iterator[None]:
    with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as process:
        try:
            yield
        finally:
            process.kill()


def milliseconds(workers: list[Worker], nets: list[int], seconds: float) -> float:
    """The mean over workers that all run at once."""
    for worker in workers:
        worker.send(mean_of=nets, seconds=seconds)
    return 1e3 * mean(float(worker.answer()) for worker in workers)


def race_net(
    net: int, pairs: dict[str, list[Worker]], alone: Worker, rounds: int, seconds: float
) -> None:
    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    for _ in range(rounds):
        times[ALONE, OURS].append(milliseconds([alone], [net], seconds))
        for name, pair in pairs.items():
            times[IDLE, name].append(milliseconds(pair[:1], [net], seconds))
            with spinning_process():
                times[SPINNING, name].append(milliseconds(pair[:1], [net], seconds))
            times[PAIR, name].append(milliseconds(pair, [net], seconds))

    for load in (IDLE, SPINNING, PAIR):
        ours, *peers = [mean(times[load, name]) for name in pairs]
        figures = [ours, *peers, min(peers) / ours, ours / mean(times[ALONE, OURS])]
        print(f"| {NETS[net]} | {load} | " + " | ".join(f"{f:#.3g}" for f in figures) + " |")


def race_in_turn(worker: Worker, rounds: int, seconds: float) -> None:
    nets = list(range(len(IN_TURN)))
    apart, together = [], []
    for _ in range(rounds):
        apart.append(sum(milliseconds([worker], [net], seconds / 2) for net in nets))
        together.append(milliseconds([worker], nets, seconds))
    print(
        f"\n{', '.join(IN_TURN)} in turn: {mean(together):#.3g} ms, which is "
        f"{mean(together) / mean(apart):.2f} times the sum of their separate times"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/race --busy", description=__doc__)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--seconds", type=float, default=1, help="of one turn")
    args = parser.parse_args()

    installed = {c.name: (c, python) for c, python in install_all() if c.name in (OURS, *PEERS)}
    if len(installed) < 2:
        parser.error(f"it needs {' or '.join(PEERS)}")
    with ExitStack() as stack:

        def start(name: str, threads: int) -> Worker:
            worker = stack.enter_context(closing(Worker(*installed[name], threads)))
            for net in IN_TURN:
                worker.ask(prepare=net, keep=True)
            return worker

        pairs = {name: [start(name, args.threads) for _ in range(2)] for name in installed}
        alone = start(OURS, 1)
        columns = ["Net", "Load", *pairs, "Speed-up", "Over doppio's idle time on one thread"]
        print("| " + " | ".join(columns) + " |\n" + "| --- " * len(columns) + "|")
        for net in range(len(NETS)):
            race_net(net, pairs, alone, args.rounds, args.seconds)
        race_in_turn(pairs[OURS][0], args.rounds, args.seconds)


if __name__ == "__main__":
    main()
