"""Times benchmark_net on a GPU, beside PyTorch and a copy. scripts/gpu_check runs it.

It installs nothing and does not import doppio, so it runs wherever PyTorch and NumPy do.
"""

from __future__ import annotations

import argparse
import json
import subprocess
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import torch

from race.contenders import with_pytorch
from race.tables import print_table
from race.timing import Runner, burst
from race.workloads import WORKLOADS, Workload

WARMUP, RUNS = 3, 20
PARTS = "values,bitmask,row_offsets,shape"
PRUNE, COMPRESS = "Relu W W", f"BitmaskCompress W {PARTS}"
# The operators of each workload. At the CPU's sizes a GPU mostly waits for launches, so these
# also run with 128 times as many rows.
BY_ROWS = {
    "mul_grad": ["MulGradient dC,A,B dA,dB"],
    "div_grad": ["DivGradient dC,A,B,C dA,dB"],
    "reduce_sum_grad": ["ReduceSum X Y", "ReduceSumGradient dY,X,Y dX"],
    "softmax": ["Softmax X Y", "SoftmaxGradient Y,dY dX"],
    "sparsemax": ["Sparsemax X Y", "SparsemaxGradient Y,dY dX"],
    "entmax15": ["Entmax15 X Y", "Entmax15Gradient Y,dY dX"],
    "entmax_alpha": ["EntmaxBisect X,alpha Y n_iter=25", "EntmaxBisectGradient Y,dY,alpha dX,dA"],
}
ATTENTION = ["Attention Q,K,V Y,S alpha={}", "AttentionGradient Q,K,V,S,dY dQ,dK,dV alpha={}"]
OPERATORS = BY_ROWS | {
    "entmax15_vocab": BY_ROWS["entmax15"],
    "attention": [line.format(1.5) for line in ATTENTION],
    "attention_short": [line.format(1.5) for line in ATTENTION],
    "attention_softmax": [line.format(1.0) for line in ATTENTION],
    "compress": [COMPRESS],
    "decompress": [f"BitmaskDecompress {PARTS} Y"],
    "bitmask_fc": [f"BitmaskFC X,{PARTS} Y"],
    "dot": ["MatMul A,B C"],
    "fc": ["FC X,W,b Y", "FCGradient X,W,dY dW,db,dX"],
    "conv": ["Conv X,W,b Y", "ConvGradient X,W,dY dW,db,dX"],
    "op_overhead": [f"Add {f'X{i}' if i else 'data'},step X{i + 1}" for i in range(1000)],
}


def workloads() -> Iterator[Workload]:
    yield from (WORKLOADS[name] for name in OPERATORS)
    for w in (WORKLOADS[name] for name in BY_ROWS):
        rows = next(iter(w.shapes.values()))[0]
        shapes = {n: (128 * rows, *s[1:]) if s[0] == rows else s for n, s in w.shapes.items()}
        yield replace(w, name=f"{w.name} x128", shapes=shapes)


def op_text(line: str) -> str:
    op_type, reads, writes, *args = line.split(" ")
    inputs = reads.split(",") if reads else []
    text = f'op {{ type: "{op_type}" input: {inputs} output: {writes.split(",")}'
    for name, value in (arg.split("=") for arg in args):
        field = "ints" if value.startswith("[") else "f" if "." in value else "i"
        text += f' arg {{ name: "{name}" {field}: {value} }}'
    return text + " }\n"


def time_doppio(program: str, device: str, workload: Workload) -> tuple[float, float]:
    """The milliseconds of a run, and the bytes that it has to move."""
    fills = {"alpha": "UniformFill  alpha min=1.01 max=2.01"}
    setup = [
        f"{fills.get(name, f'GaussianFill  {name}')} shape=[{','.join(map(str, shape))}]"
        for name, shape in workload.shapes.items()
    ]
    setup += ["Div A,B C"] if workload.kind == "div_grad" else []
    setup += [PRUNE, COMPRESS] if workload.sparsity else []
    with TemporaryDirectory() as folder:
        init, net = Path(folder, "init"), Path(folder, "net")
        init.write_text("".join(map(op_text, setup)))
        net.write_text("".join(map(op_text, OPERATORS[workload.name.split()[0]])))
        flags = [f"--init_net={init}", f"--net={net}", f"--device={device}", "--noroofline"]
        flags += [f"--warmup={WARMUP}", f"--iter={RUNS}", "--json=-"]
        profile = json.loads(subprocess.check_output([program, *flags]))
    return profile["latency_ms"]["median"], sum(op["bytes"] for op in profile["operators"])


def peer_for(workload: Workload) -> Runner | None:
    if workload.name == "compress":
        w = torch.randn(workload.shapes["W"])
        return Runner(lambda: w[w > 0])
    if workload.name == "op_overhead":
        x, step = torch.randn(2, 4)
        return Runner(lambda: sum([step] * 1000, x))
    make = getattr(with_pytorch, workload.kind, None)
    return make(workload.inputs(), **workload.options) if make else None


def time_torch(device: str, runner: Runner) -> float:
    """As benchmark_net times a whole net: from the first launch to the end of the wait."""

    def run() -> None:
        runner.forward()
        if runner.backward:
            runner.backward()
        if device != "cpu":
            torch.cuda.synchronize(device)

    return 1e3 * median(seconds for seconds, _ in burst(Runner(run), 0, WARMUP + RUNS)[WARMUP:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark_net")
    parser.add_argument("names", nargs="*", help="default: all")
    parser.add_argument("--device", default="cuda", help="cpu only tries this module out")
    args = parser.parse_args()
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.deterministic = True

    to, source = torch.randn(2, 1 << 27, device=args.device)
    copy_rate = 8 * len(to) / time_torch(args.device, Runner(lambda: to.copy_(source)))
    name = "CPU" if args.device == "cpu" else torch.cuda.get_device_name(args.device)
    print(f"{name}, PyTorch {torch.__version__}. A copy moves {copy_rate / 1e6:.0f} GB/s.\n")

    def row(workload: Workload) -> list[object]:
        ms, moved = time_doppio(args.benchmark_net, args.device, workload)
        with torch.device(args.device):  # Not while it is timed, since it slows every call.
            peer = peer_for(workload)
        peer_ms = peer and time_torch(args.device, peer)
        beside = [peer_ms, peer_ms / ms] if peer_ms else ["-", "-"]
        return [workload.name, ms, *beside, f"{moved / ms / copy_rate:.0%}"]

    titles = ["Workload", "doppio, ms", "Peer, ms", "Speed-up", "Of the copy's rate"]
    print_table(titles, (row(w) for w in workloads() if not args.names or w.name in args.names))


if __name__ == "__main__":
    main()
