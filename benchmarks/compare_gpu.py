"""Times benchmark_net beside PyTorch and a device-to-device copy. scripts/gpu_check runs it."""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

Shapes = dict[str, tuple[int, ...]]
PARTS = "values,bitmask,row_offsets,shape"
RUNS = 20


@dataclass(frozen=True)
class Workload:
    name: str
    # Gaussian inputs, in the order that `peer` takes them.
    shapes: Shapes
    # Lines such as "Add A,B C". Those of `setup` are not timed.
    ops: list[str]
    peer: Callable[..., Any] | None
    setup: tuple[str, ...] = ()


def differentiated(function: Callable[..., Any]) -> Callable[..., Any]:
    """The last argument is the gradient of the result."""

    def both_ways(*tensors: Any) -> Any:
        leaves = [tensor.detach().requires_grad_() for tensor in tensors[:-1]]
        return torch.autograd.grad(function(*leaves), leaves, tensors[-1])

    return both_ways


def mapping(name: str, op: str, shape: tuple[int, ...], peer: Any) -> Workload:
    ops = [f"{op} X Y", f"{op}Gradient Y,dY dX"]
    return Workload(name, {"X": shape, "dY": shape}, ops, peer and differentiated(peer))


def by_rows(factor: int) -> Iterator[Workload]:
    """At the CPU's sizes a GPU mostly waits for launches, so these also come enlarged."""
    entmax: Any = import_module("entmax") if find_spec("entmax") else None
    full = (9508 * factor, 80)
    operands: Shapes = {"dC": full, "A": full, "B": (80,)}
    yield Workload(
        "mul_grad",
        operands,
        ["MulGradient dC,A,B dA,dB"],
        lambda dc, a, b: (dc * b, (dc * a).sum(0)),
    )
    yield Workload(
        "div_grad",
        {**operands, "C": full},
        ["DivGradient dC,A,B,C dA,dB"],
        lambda dc, _, b, c: (dc / b, -(dc * c).sum(0) / b),
    )
    yield Workload(
        "reduce_sum_grad",
        {"X": (100 * factor, 1000), "dY": (1, 1)},
        ["ReduceSum X Y", "ReduceSumGradient dY,X,Y dX"],
        lambda x, dy: (x.sum(), dy.expand_as(x).contiguous()),
    )
    scores = (15360 * factor, 30)
    yield mapping("softmax", "Softmax", scores, lambda x: x.softmax(1))
    yield mapping("sparsemax", "Sparsemax", scores, entmax and entmax.sparsemax)
    yield mapping("entmax15", "Entmax15", scores, entmax and entmax.entmax15)
    yield Workload(
        "entmax_alpha",
        {"X": scores, "dY": scores},
        ["EntmaxBisect X,alpha Y n_iter=25", "EntmaxBisectGradient Y,dY,alpha dX,dAlpha"],
        entmax
        and (
            lambda x, dy: differentiated(lambda *both: entmax.entmax_bisect(*both, n_iter=25))(
                x, torch.rand_like(x[:, :1]) + 1.01, dy
            )
        ),
        (f"UniformFill  alpha shape=[{scores[0]},1] min=1.01 max=2.01",),
    )
    if factor == 1:
        vocabulary = entmax and (lambda x: entmax.entmax15(x, k=256))
        yield mapping("entmax15_vocab", "Entmax15", (256, 32000), vocabulary)


def matrices() -> Iterator[Workload]:
    w: Shapes = {"W": (16384, 4096)}
    prune, compress = "Relu W W", f"BitmaskCompress W {PARTS}"
    yield Workload("compress", w, [compress], lambda w: w[w > 0], (prune,))
    yield Workload("decompress", w, [f"BitmaskDecompress {PARTS} Y"], None, (prune, compress))
    yield Workload(
        "bitmask_fc",
        {"X": (1, 4096), **w},
        [f"BitmaskFC X,{PARTS} Y"],
        torch.nn.functional.linear,
        (prune, compress),
    )
    yield Workload("dot", {"A": (1000, 2000), "B": (2000, 1000)}, ["MatMul A,B C"], torch.mm)
    square = (1000, 1000)
    yield Workload(
        "fc",
        {"X": square, "W": square, "b": (1000,), "dY": square},
        ["FC X,W,b Y", "FCGradient X,W,dY dW,db,dX"],
        differentiated(torch.nn.functional.linear),
    )
    yield Workload(
        "conv",
        {"X": (8, 256, 128, 128), "W": (256, 256, 5, 5), "b": (256,), "dY": (8, 256, 124, 124)},
        ["Conv X,W,b Y", "ConvGradient X,W,dY dW,db,dX"],
        differentiated(torch.nn.functional.conv2d),
    )
    yield Workload(
        "op_overhead",
        {"X0": (4,), "step": (4,)},
        [f"Add X{i},step X{i + 1}" for i in range(1000)],
        lambda x, step: sum([step] * 1000, x),
    )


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
    fills = [
        f"GaussianFill  {n} shape=[{','.join(map(str, s))}]" for n, s in workload.shapes.items()
    ]
    with tempfile.TemporaryDirectory() as folder:
        init, net = Path(folder, "init"), Path(folder, "net")
        init.write_text("".join(map(op_text, [*fills, *workload.setup])))
        net.write_text("".join(map(op_text, workload.ops)))
        flags = [f"--init_net={init}", f"--net={net}", f"--device={device}", f"--iter={RUNS}"]
        profile = json.loads(
            subprocess.check_output([program, *flags, "--warmup=3", "--noroofline", "--json=-"])
        )
    return profile["latency_ms"]["median"], sum(op["bytes"] for op in profile["operators"])


def time_torch(device: str, function: Callable[..., Any], shapes: Shapes) -> float:
    """As benchmark_net times a whole net: from the first launch to the end of the wait."""
    tensors = [torch.randn(shape, device=device) for shape in shapes.values()]
    samples = []
    for _ in range(3 + RUNS):
        start = time.perf_counter()
        function(*tensors)
        if device != "cpu":
            torch.cuda.synchronize(device)
        samples.append((time.perf_counter() - start) * 1e3)
    return statistics.median(samples[3:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark_net")
    parser.add_argument("names", nargs="*", help="default: all")
    parser.add_argument("--device", default="cuda", help="cpu only tries this script out")
    args = parser.parse_args()
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.deterministic = True

    elements = 1 << 27
    copy_ms = time_torch(args.device, torch.Tensor.copy_, {"to": (elements,), "from": (elements,)})
    copy_rate = 8 * elements / copy_ms
    name = "CPU" if args.device == "cpu" else torch.cuda.get_device_name(args.device)
    print(f"{name}, PyTorch {torch.__version__}. A copy moves {copy_rate / 1e6:.0f} GB/s.\n")
    print("| Workload | doppio, ms | Peer, ms | Speed-up | Of the copy's rate |")
    print("| --- | --- | --- | --- | --- |")
    rows = [(w.name, w) for w in [*by_rows(1), *matrices()]]
    for label, workload in [*rows, *[(f"{w.name} x128", w) for w in by_rows(128)]]:
        if args.names and label not in args.names:
            continue
        ms, moved = time_doppio(args.benchmark_net, args.device, workload)
        peer = workload.peer and time_torch(args.device, workload.peer, workload.shapes)
        beside = f"{peer:.3f} | {peer / ms:.2f}" if peer else "- | -"
        print(f"| {label} | {ms:.3f} | {beside} | {moved / ms / copy_rate:.0%} |", flush=True)


if __name__ == "__main__":
    main()
