"""Trains the model of examples/fashion_mnist.py on 1 and 2 ranks of one thread, beside PyTorch's
DistributedDataParallel. It needs `scripts/race --install-only`, and doppio in PYTHONPATH.
"""

from __future__ import annotations

import os
import runpy
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
PYTHONS = {"doppio": sys.executable, "PyTorch": str(ROOT / "build/peers/with_pytorch/bin/python")}
BATCH, STEPS, ROUNDS = 128, 60, 5

RANK = int(os.environ.get("OMPI_COMM_WORLD_RANK", 0))
RANKS = int(os.environ.get("OMPI_COMM_WORLD_SIZE", 1))
RANDOM = np.random.default_rng(RANK)
IMAGES = RANDOM.random((BATCH // RANKS, 1, 28, 28), np.float32)
LABELS = RANDOM.integers(10, size=len(IMAGES), dtype=np.int32)


def doppio_step() -> Callable[[], object]:
    from doppio import data_parallel, workspace

    model = runpy.run_path(str(ROOT / "examples/fashion_mnist.py"))["training_model"]()
    if RANKS > 1:
        data_parallel.make_data_parallel(model.param_init_net, model.net)
    workspace.RunNetOnce(model.param_init_net)
    workspace.FeedBlob("data", IMAGES)
    workspace.FeedBlob("label", LABELS)
    workspace.CreateNet(model.net)
    return lambda: workspace.RunNet(model.net)


def pytorch_step(folder: str) -> Callable[[], object]:
    import torch

    nn, layers = torch.nn, []
    for before, after in [(1, 32), (32, 64)]:
        layers += [nn.Conv2d(before, after, 3, padding=1, bias=False), nn.BatchNorm2d(after)]
        layers += [nn.ReLU(inplace=True), nn.MaxPool2d(2)]
    layers += [nn.Flatten(), nn.Linear(64 * 7 * 7, 128), nn.ReLU(inplace=True), nn.Linear(128, 10)]
    model = nn.Sequential(*layers)
    if RANKS > 1:
        torch.distributed.init_process_group(
            "gloo", f"file://{folder}/store", rank=RANK, world_size=RANKS
        )
        model = nn.parallel.DistributedDataParallel(
            model, broadcast_buffers=False, gradient_as_bucket_view=True
        )
    sgd = torch.optim.SGD(model.parameters(), 0.02, momentum=0.9, nesterov=True, weight_decay=1e-4)
    images, labels = torch.from_numpy(IMAGES), torch.from_numpy(LABELS).long()

    def step() -> None:
        sgd.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        sgd.step()

    return step


def be_a_rank(runtime: str, folder: str) -> None:
    step = doppio_step() if runtime == "doppio" else pytorch_step(folder)
    for steps in (5, STEPS):
        start = time.perf_counter()
        for _ in range(steps):
            step()
    if RANK == 0:
        print(STEPS * BATCH / (time.perf_counter() - start))


def images_per_second(runtime: str, ranks: int) -> float:
    variables = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    # PyTorch would otherwise be timed on page faults.
    variables |= {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 34)}
    with tempfile.TemporaryDirectory() as folder:
        command = ["mpirun", "--allow-run-as-root", "--use-hwthread-cpus", "-n", str(ranks)]
        command += [PYTHONS[runtime], __file__, runtime, folder]
        return float(subprocess.check_output(command, env=os.environ | variables))


def main() -> None:
    rounds = [
        [[images_per_second(runtime, ranks) for ranks in (1, 2)] for runtime in PYTHONS]
        for _ in range(ROUNDS)
    ]
    print("images/s  1 rank  2 ranks  ratio")
    for runtime, (one, two) in zip(PYTHONS, np.transpose(rounds, (1, 2, 0))):
        print(
            f"{runtime:8} {np.median(one):7.0f} {np.median(two):8.0f} {np.median(two / one):6.2f}"
        )


if __name__ == "__main__":
    be_a_rank(*sys.argv[1:]) if len(sys.argv) > 1 else main()
