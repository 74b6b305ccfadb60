"""--busy. The times are means, because a median hides the stalls."""

from __future__ import annotations

import subprocess
import sys
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from statistics import mean

from race.peers import OURS, Worker, installed, start
from race.tables import number, print_table
from race.workloads import WORKLOADS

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
        worker.send("mean", nets, seconds)
    return 1e3 * mean(float(worker.answer()) for worker in workers)


def race_net(
    net: int, pairs: dict[str, list[Worker]], alone: Worker, rounds: int, seconds: float
) -> Iterator[list[object]]:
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
        yield [NETS[net], load, ours, *peers, min(peers) / ours, ours / mean(times[ALONE, OURS])]


def race_in_turn(worker: Worker, rounds: int, seconds: float) -> None:
    nets = list(range(len(IN_TURN)))
    apart, together = [], []
    for _ in range(rounds):
        apart.append(sum(milliseconds([worker], [net], seconds / 2) for net in nets))
        together.append(milliseconds([worker], nets, seconds))
    print(
        f"\n{', '.join(IN_TURN)} in turn: {number(mean(together))} ms, which is "
        f"{mean(together) / mean(apart):.2f} times the sum of their separate times"
    )


def run(args: Namespace) -> None:
    """Times whole nets on a machine that other processes are using."""
    contenders = installed(OURS, *PEERS)
    if len(contenders) < 2:
        sys.exit(f"this needs {' or '.join(PEERS)}")
    with start(contenders * 2, args.threads) as workers, start(contenders[:1], 1) as (alone,):
        for worker in (*workers, alone):
            for name in IN_TURN:
                worker.call("prepare", asdict(WORKLOADS[name]), True)
        pairs = {c.name: [w for w in workers if w.name == c.name] for c in contenders}
        rows = (
            row
            for net in range(len(NETS))
            for row in race_net(net, pairs, alone, args.rounds, args.seconds)
        )
        print_table(
            ["Net", "Load", *pairs, "Speed-up", "Over doppio's idle time on one thread"], rows
        )
        race_in_turn(workers[0], args.rounds, args.seconds)
