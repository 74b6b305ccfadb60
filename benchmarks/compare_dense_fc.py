"""Times BitmaskFC and FC in turn, on weights that are half zeros, and prints a Markdown table."""

from __future__ import annotations

from statistics import median
from time import perf_counter

import numpy as np

from doppio import BitmaskTensor, core, workspace

WEIGHTS = [(256, 256), (1000, 1000), (1001, 4099), (4096, 1024), (16384, 4096)]
BATCHES = [1, 4, 8, 16, 32, 64, 128, 512]
PARTS = ["values", "bitmask", "row_offsets", "shape"]
ROUNDS = 15


def seconds(net: core.Net, runs: int) -> float:
    start = perf_counter()
    workspace.RunNet(net, runs)
    return perf_counter() - start


def main() -> None:
    random = np.random.default_rng(0)
    sparse, dense = core.Net("sparse"), core.Net("dense")
    sparse.BitmaskFC(["X", *PARTS], "Y")
    dense.FC(["X", "W"], "Y")
    for net in (sparse, dense):
        workspace.CreateNet(net, input_blobs=["X", "W", *PARTS])

    print("| Weights, by rows of X |", *(f"{batch} |" for batch in BATCHES))
    print("| --- |" + " ---: |" * len(BATCHES))
    for shape in WEIGHTS:
        w = random.standard_normal(shape, dtype=np.float32).clip(0)
        for name, array in zip(["W", *PARTS], [w, *BitmaskTensor.from_dense(w).parts()]):
            workspace.FeedBlob(name, array)
        ratios = []
        for batch in BATCHES:
            workspace.FeedBlob("X", random.standard_normal((batch, shape[1]), dtype=np.float32))
            runs = 1 + 200_000_000 // ((batch + 8) * w.size)  # A few milliseconds.
            ratios.append(
                median(seconds(sparse, runs) / seconds(dense, runs) for _ in range(ROUNDS))
            )
        print(f"| {list(shape)} |", *(f"{ratio:.2f} |" for ratio in ratios), flush=True)


if __name__ == "__main__":
    main()
