"""Shows how the time to create, differentiate and optimise a net grows with its operators."""

from __future__ import annotations

import multiprocessing
import time
from collections.abc import Callable

import numpy as np

from doppio import core, workspace

X = np.ones((1, 4), np.float32)
ROUNDS = 7


def residual_blocks(operators: int) -> tuple[core.Net, core.Net]:
    init, net = core.Net("init"), core.Net("net")
    x = "x"
    for block in range(operators // 4):
        init.ConstantFill([], f"w{block}", shape=[4, 4], value=0.1)
        hidden = net.Tanh(net.Relu(net.FC([x, f"w{block}"], f"h{block}"), f"h{block}"), f"t{block}")
        x = net.Add([hidden, x], f"x{block}")
    net.AddExternalOutput(x)
    return init, net


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure(operators: int) -> list[float]:
    init, net = residual_blocks(operators)
    workspace.ResetWorkspace()
    workspace.RunNetOnce(init)
    workspace.FeedBlob("x", X)
    return [
        seconds(lambda: workspace.CreateNet(net)),
        seconds(lambda: workspace.Predictor(init, net).run([X])),
        seconds(lambda: net.AddGradientOperators([net.Proto().external_output[0]])),
    ]


def main() -> None:
    # A process each: on the heap that a large net has left, a small one is slower.
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        times = pool.map(measure, [10_000, 100_000] * ROUNDS, chunksize=1)
    small, large = np.median(times[0::2], axis=0), np.median(times[1::2], axis=0)
    print("               10,000  100,000  ratio")
    names = ["create", "optimise", "differentiate", "all three"]
    for name, a, b in zip(names, [*small, small.sum()], [*large, large.sum()]):
        print(f"{name:13} {a:6.3f}s  {b:6.3f}s  {b / a:5.1f}")


if __name__ == "__main__":
    main()
