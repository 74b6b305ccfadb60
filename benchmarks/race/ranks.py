"""--ranks. mpirun runs this module as each rank."""

from __future__ import annotations

import importlib
import os
import subprocess
import sys
from argparse import Namespace
from tempfile import TemporaryDirectory

import numpy as np

from race.peers import OURS, ROOT, Installed, fair_environment, required
from race.tables import print_table
from race.timing import mean_seconds
from race.workloads import WORKLOADS


def _run_rank(module: str, folder: str) -> None:
    rank, ranks = (int(os.environ[f"OMPI_COMM_WORLD_{what}"]) for what in ("RANK", "SIZE"))
    inputs = WORKLOADS["train_cnn"].inputs()
    batch, inputs["data"] = len(inputs["data"]), inputs["data"][rank::ranks]
    contender = importlib.import_module(f"race.contenders.{module}")
    runner = contender.train_cnn(inputs, group=(rank, ranks, folder) if ranks > 1 else None)
    # All ranks must run equally often, so no clock decides.
    _, seconds = (mean_seconds([runner], min_runs=runs) for runs in (5, 60))
    if rank == 0:
        print(batch / seconds)


def _images_per_second(contender: Installed, ranks: int) -> float:
    command = ["mpirun", "--allow-run-as-root", "--use-hwthread-cpus", "-n", str(ranks)]
    command += [str(contender.python), "-m", "race.ranks", contender.module]
    variables = fair_environment(1) | {"GLOO_SOCKET_IFNAME": "lo"}
    with TemporaryDirectory() as folder:
        output = subprocess.check_output([*command, folder], cwd=ROOT / "benchmarks", env=variables)
    return float(output)


def run(args: Namespace) -> None:
    """Gives train_cnn's images a second on 1 and 2 ranks, beside DistributedDataParallel."""
    both = required(OURS, "PyTorch")
    rates = [[[_images_per_second(c, n) for n in (1, 2)] for c in both] for _ in range(args.rounds)]
    rows = [
        [contender.name, *np.median([one, two, two / one], axis=1)]
        for contender, (one, two) in zip(both, np.transpose(rates, (1, 2, 0)))
    ]
    print_table(["Runtime", "1 rank", "2 ranks", "Ratio"], rows)


if __name__ == "__main__":
    _run_rank(*sys.argv[1:])
