"""Times the cases that it is given, and prints a line of JSON for each. An error ends it."""

from __future__ import annotations

import faulthandler
import json
import sys
from ast import literal_eval
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

import doppio
from doppio import core, workspace
from doppio.proto import caffe2_pb2
from race import dlrm
from race.gpu import peers
from race.gpu.cases import CASES, NETS, Case
from race.timing import Runner, burst

GPU = core.DeviceOption(caffe2_pb2.CUDA, 0)
# A case that takes longer has hung.
MAX_SECONDS = 60
# Whether PyTorch may use TF32 in products, and in convolutions.
TF32_SETTINGS = {
    "torch_off": (False, False),
    "torch_default": (torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32),
    "torch_on": (True, True),
}

# Runs our net, and lets a sampler observe it.
Ours = tuple[Runner, Callable[[doppio.Sampler | None], None]]


def net_of(lines: Sequence[str]) -> core.Net:
    net = core.Net("net")
    for op_type, reads, writes, *args in map(str.split, lines):
        values = {name: literal_eval(value) for name, value in (arg.split("=") for arg in args)}
        getattr(net, op_type)(reads.split(","), writes.split(","), **values)
    return net


def with_tf32(net: core.Net, allowed: bool) -> caffe2_pb2.NetDef:
    proto = caffe2_pb2.NetDef()
    proto.CopyFrom(net.Proto())
    proto.arg.add(name="allow_tf32", i=int(allowed))
    return proto


@contextmanager
def predictors(case: Case, inputs: dict[str, Any]) -> Iterator[Callable[[bool], Ours]]:
    """The input and the output stay on the GPU, as PyTorch's do."""
    built, options = NETS[case.workload.options["graph"]](), case.workload.options
    there = {name: doppio.GpuArray(array) for name, array in inputs.items()}

    def make(tf32: bool) -> Ours:
        net = with_tf32(built.to_net(core), tf32)
        predictor = workspace.Predictor.from_weights(
            weights, net, device="cuda", precision=options["precision"]
        )
        return Runner(lambda: predictor.run(there)), predictor.observe

    with TemporaryDirectory() as folder:
        weights = Path(folder, "weights")
        doppio.save_safetensors(weights, built.weights)
        yield make


@contextmanager
def nets(case: Case, inputs: dict[str, Any]) -> Iterator[Callable[[bool], Ours]]:
    with core.DeviceScope(GPU):
        if case.workload.kind == "train_dlrm":
            net, results = dlrm.training_net(core, workspace, inputs), ["loss", *dlrm.CHECKED]
        else:
            for name, array in inputs.items():
                workspace.FeedBlob(name, array)
            workspace.RunNetOnce(net_of(case.setup))
            net = net_of(case.operators)
            results = [name for op in net.Proto().op for name in op.output if name != "support"]
    name = net.Name()

    def make(tf32: bool) -> Ours:
        workspace.CreateNet(with_tf32(net, tf32), overwrite=True)
        runner = Runner(lambda: workspace.RunNet(name), None, lambda: workspace.FetchBlobs(results))
        return runner, lambda sampler: workspace.Observe(name, sampler)

    yield make
    workspace.ResetWorkspace()


def to_host(array: Any) -> Any:
    if isinstance(array, torch.Tensor):
        return array.detach().float().cpu().numpy().copy()  # A later step may change it.
    return array.numpy() if isinstance(array, doppio.GpuArray) else array


def distance(ours: Any, theirs: Any) -> float:
    return float(np.linalg.norm(ours.ravel() - theirs.ravel()) / np.linalg.norm(theirs))


class Bench:
    def __init__(self, tiny: bool) -> None:
        self.tiny = tiny
        self.device = "cpu" if tiny else "cuda"

    def time(self, runner: Runner) -> float:
        """The median milliseconds. Our calls end with a wait."""
        warmup, seconds, runs = (2, 0, 1) if self.tiny else (3, 0.2, 7)
        burst(runner, 0, warmup)
        return 1e3 * median(taken for taken, _ in burst(runner, seconds, runs))

    def time_torch(self, runner: Runner) -> float:
        def run() -> None:
            runner.forward()
            if runner.backward:
                runner.backward()
            if not self.tiny:
                torch.cuda.synchronize()

        return self.time(Runner(run))

    def machine(self) -> dict[str, Any]:
        to, source = torch.randn(2, 8 if self.tiny else 1 << 27, device=self.device)
        rate = 2 * to.nbytes / self.time_torch(Runner(lambda: to.copy_(source)))
        name = "the CPU" if self.tiny else torch.cuda.get_device_name()
        return {"peer": f"PyTorch {torch.__version__} on {name}", "copy_bytes_per_ms": rate}

    def measure(self, case: Case) -> dict[str, Any]:
        case = case.tiny() if self.tiny else case
        inputs = case.inputs()
        row: dict[str, Any] = {}
        with (predictors if case.workload.kind == "graph" else nets)(case, inputs) as make:
            runner, observe = make(False)
            ours = list(map(to_host, runner.compute()))
            row["doppio"] = self.time(runner)
            observe(sampler := doppio.Sampler(1))
            runner.forward()
            operators = sampler.profile().to_dict()["operators"]
            row["bytes"] = sum(op["bytes"] for op in operators)
            row["fallbacks"] = sorted({op["type"] for op in operators if op.get("fell_back")})
            if case.has_products:
                row["doppio_tf32"] = self.time(make(True)[0])

        peer = peers.runner(case.workload, inputs, self.device)
        if peer is None:
            return row
        for setting in TF32_SETTINGS:
            backends = torch.backends
            backends.cuda.matmul.allow_tf32, backends.cudnn.allow_tf32 = TF32_SETTINGS[setting]
            if setting == "torch_off" and case.workload.tolerance is not None:
                theirs = map(to_host, peer.compute())
                row["distance"] = float(np.max(list(map(distance, ours, theirs))))
            if setting == "torch_default" or case.has_products:
                row[setting] = self.time_torch(peer)
        return row


def main() -> None:
    bench = Bench(tiny="--tiny" in sys.argv)
    print(json.dumps(bench.machine()), flush=True)
    for name in sys.argv[1:]:
        if name in CASES:
            faulthandler.dump_traceback_later(MAX_SECONDS, exit=True)
            print(json.dumps(bench.measure(CASES[name])), flush=True)
            torch.cuda.empty_cache()


if __name__ == "__main__":
    main()
