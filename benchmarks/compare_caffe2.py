"""Times the example nets in doppio and in Caffe2, in turn, and prints a Markdown table.

Run it with a Python that has Caffe2; docs/performance.md says how to get one.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from race.peers import ROOT, fair_environment

EXAMPLES = ROOT / "benchmarks" / "nets"


@dataclass(frozen=True)
class Workload:
    name: str
    net: Path
    init_net: Path | None = None
    backward: bool = False

    def flags(self) -> list[str]:
        """Both benchmark_net and this script's Caffe2 side take these."""
        flags = [f"--net={self.net}"]
        if self.init_net:
            flags.append(f"--init_net={self.init_net}")
        return [*flags, "--backward"] if self.backward else flags


def example(name: str, backward: bool = False) -> Workload:
    return Workload(name + " + gradients" * backward, EXAMPLES / f"{name}.pbtxt", None, backward)


def model(folder: Path) -> Workload:
    return Workload(
        folder.name, next(folder.glob("predict_net.*")), next(folder.glob("init_net.*"))
    )


WORKLOADS = [
    example("mul_grad"),
    example("div_grad"),
    example("reduce_sum_grad"),
    example("dot"),
    example("fc", backward=True),
    example("conv", backward=True),
    example("small_cnn"),
    example("small_cnn", backward=True),
]


def read_caffe2_net(path: Path) -> Any:
    from caffe2.proto import caffe2_pb2
    from google.protobuf import text_format

    if path.suffix == ".pb":
        return caffe2_pb2.NetDef.FromString(path.read_bytes())
    return text_format.Parse(path.read_text(encoding="utf-8"), caffe2_pb2.NetDef())


def time_in_caffe2(workload: Workload) -> float:
    """Returns the median run in milliseconds."""
    import numpy as np
    from caffe2.python import core, utils, workspace

    proto = read_caffe2_net(workload.net)
    proto.name = "timed"
    init_net = read_caffe2_net(workload.init_net) if workload.init_net else proto.arg[0].n
    del proto.arg[:]
    for op in proto.op:  # Its own fast path is off by default.
        if op.type.endswith("Gradient") or op.type.startswith("Reduce"):
            op.arg.append(utils.MakeArgument("allow_broadcast_fastpath", 1))
    workspace.RunNetOnce(init_net)
    net = core.Net(proto)
    if workload.backward:
        workspace.RunNetOnce(net)
        output = proto.op[-1].output[0]
        shape = workspace.FetchBlob(output).shape
        workspace.FeedBlob("seed", np.random.uniform(-1, 1, shape).astype(np.float32))
        net.AddGradientOperators({output: "seed"})
    workspace.CreateNet(net)

    def sample(runs: int) -> float:
        start = time.perf_counter()
        workspace.C.run_net(net.Name(), runs, False)
        return (time.perf_counter() - start) / runs

    # Short runs are timed in batches, so that Python's own cost does not count against Caffe2.
    first = sample(1)
    runs = 1 if first > 0.1 else max(1, int(1e-3 / sample(3)))
    samples = [sample(runs)]
    while sum(samples) * runs < 1:
        samples.append(sample(runs))
    return statistics.median(samples) * 1e3


def output_of(command: list[str], threads: int) -> str:
    environment = fair_environment(threads)
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{result.stderr}")
    return result.stdout


def table_row(workload: Workload, args: argparse.Namespace) -> str:
    ours, theirs = [], []
    for _ in range(args.rounds):
        command = [str(args.benchmark_net), "--json=-", "--run_individual=false", *workload.flags()]
        ours.append(json.loads(output_of(command, args.threads))["latency_ms"]["median"])
        command = [sys.executable, __file__, *workload.flags()]
        theirs.append(float(output_of(command, args.threads).split()[-1]))
    ratios = sorted(their / our for their, our in zip(theirs, ours))
    return (
        f"| {workload.name} | {statistics.median(ours):.5g} | {statistics.median(theirs):.5g} "
        f"| {statistics.median(ratios):.2f} | {ratios[0]:.2f} to {ratios[-1]:.2f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="workloads to time (default: all)")
    parser.add_argument(
        "--model",
        type=Path,
        action="append",
        default=[],
        metavar="FOLDER",
        help="also time the init_net.* and predict_net.* in this folder",
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument(
        "--benchmark_net", type=Path, default=ROOT / "build/release/bin/benchmark_net"
    )
    caffe2_side = parser.add_argument_group("time one net in Caffe2 alone")
    caffe2_side.add_argument("--net", type=Path)
    caffe2_side.add_argument("--init_net", type=Path)
    caffe2_side.add_argument("--backward", action="store_true")
    args = parser.parse_args()

    if args.net:
        print(time_in_caffe2(Workload(args.net.stem, args.net, args.init_net, args.backward)))
        return
    print("| Workload | doppio, ms | Caffe2, ms | Speed-up | Range |")
    print("| --- | ---: | ---: | ---: | ---: |")
    for workload in WORKLOADS + [model(folder) for folder in args.model]:
        if not args.names or workload.name.split()[0] in args.names:
            print(table_row(workload, args), flush=True)


if __name__ == "__main__":
    main()
