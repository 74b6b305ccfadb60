"""Times nets of small operators as "dag" and in sequence, in turns."""

from __future__ import annotations

import time

import numpy as np

from doppio import core, workspace

ROUNDS, RUNS = 41, 30


def towers(count: int, depth: int, batch: int, width: int) -> core.Net:
    """Each tower is `depth` times FC and Tanh, and a Sum joins them."""
    random = np.random.default_rng(0)
    workspace.FeedBlob("x", random.standard_normal((batch, width), np.float32))
    net, tops = core.Net("towers"), []
    for tower in range(count):
        x = "x"
        for layer in range(depth):
            name = f"{tower}_{layer}"
            workspace.FeedBlob(
                f"w{name}", random.standard_normal((width, width), np.float32) / width**0.5
            )
            x = net.Tanh(net.FC([x, f"w{name}"], f"h{name}"), f"h{name}")
        tops.append(x)
    net.Sum(tops, "y")
    return net


def milliseconds(name: str) -> float:
    workspace.RunNet(name)
    start = time.perf_counter()
    workspace.RunNet(name, RUNS)
    return 1e3 * (time.perf_counter() - start) / RUNS


def main() -> None:
    print("towers  layers  batch  width  simple ms  dag ms  speed-up")
    for shape in [
        (16, 8, 16, 64),
        (16, 8, 4, 32),
        (4, 8, 32, 96),
        (16, 2, 256, 256),
        (1, 128, 16, 64),
    ]:
        workspace.ResetWorkspace()
        proto = towers(*shape).Proto()
        for kind in ("simple", "dag"):
            proto.name = proto.type = kind
            workspace.CreateNet(proto)
        simple, dag = np.array(
            [[milliseconds("simple"), milliseconds("dag")] for _ in range(ROUNDS)]
        ).T
        figures = np.median(simple), np.median(dag), np.median(simple / dag)
        print("{:6} {:7} {:6} {:6} {:10.3f} {:7.3f} {:9.2f}".format(*shape, *figures))


if __name__ == "__main__":
    main()
