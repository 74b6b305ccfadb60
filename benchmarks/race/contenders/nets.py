"""The workloads as nets, for doppio and Caffe2, which have the same API."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import text_format

from race import dlrm, lstm
from race.models import GRAPHS
from race.timing import Runner
from race.workloads import Arrays, Shape

# Caffe2's is off by default.
FAST = {"allow_broadcast_fastpath": True}


@dataclass(frozen=True)
class Nets:
    core: Any
    workspace: Any
    # Returns the cheapest call that runs the net of this name.
    run_call: Callable[[str], Callable[[], Any]]

    def runner(self, inputs: Arrays, nets: list[Any], results: list[str]) -> Runner:
        self.workspace.ResetWorkspace()
        for name, array in inputs.items():
            self.workspace.FeedBlob(name, array)
        for net in nets:
            self.workspace.CreateNet(net)
        forward, *backward = [self.run_call(net.Name()) for net in nets]
        return Runner(
            forward, next(iter(backward), None), lambda: self.workspace.FetchBlobs(results)
        )

    def ops(self, inputs: Arrays, *ops: str, **args: Any) -> Runner:
        """Each of `ops`, such as "Add A,B C", is a pass of its own."""
        nets, results = [], []
        for op in ops:
            op_type, reads, writes = op.split()
            nets.append(self.core.Net(op_type))
            getattr(nets[-1], op_type)(reads.split(","), writes.split(","), **args)
            results += writes.split(",")
        return self.runner(inputs, nets, results)

    def mul_grad(self, inputs: Arrays) -> Runner:
        return self.ops(inputs, "MulGradient dC,A,B dA,dB", **FAST)

    def div_grad(self, inputs: Arrays) -> Runner:
        return self.ops(inputs, "DivGradient dC,A,B,C dA,dB", **FAST)

    def reduce_sum_grad(self, inputs: Arrays, axes: Shape) -> Runner:
        return self.ops(inputs, "ReduceSum X Y", "ReduceSumGradient dY,X,Y dX", axes=axes, **FAST)

    def softmax(self, inputs: Arrays) -> Runner:
        return self.ops(inputs, "Softmax X Y", "SoftmaxGradient Y,dY dX")

    def dot(self, inputs: Arrays) -> Runner:
        return self.ops(inputs, "MatMul A,B C")

    def fc(self, inputs: Arrays, **args: int) -> Runner:
        return self.ops(inputs, "FC X,W,b Y", "FCGradient X,W,dY dW,db,dX", **args)

    def conv(self, inputs: Arrays, **args: int) -> Runner:
        ops = ["Conv X,W,b Y", "ConvGradient X,W,dY dW,db,dX"]
        if "b" not in inputs:
            ops, args["no_bias"] = ["Conv X,W Y", "ConvGradient X,W,dY dW,dX"], 1
        runner = self.ops(inputs, *ops, kernel=inputs["W"].shape[-1], **args)

        def forward() -> None:
            self.workspace.FeedBlob("W", inputs["W"])  # As after an update: it is packed again.
            runner.forward()

        return Runner(forward, runner.backward, runner.results)

    def train_dlrm(self, inputs: Arrays) -> Runner:
        self.workspace.ResetWorkspace()
        net = dlrm.training_net(self.core, self.workspace, inputs)
        self.workspace.CreateNet(net)
        results = ["loss", *dlrm.CHECKED]
        return Runner(self.run_call(net.Name()), results=lambda: self.workspace.FetchBlobs(results))

    def graph(self, inputs: Arrays, graph: str) -> Runner:
        built = GRAPHS[graph]()
        return self.runner({**inputs, **built.weights}, [built.to_net(self.core)], [built.output])

    def net_files(
        self, inputs: Arrays, net: str, init_net: str | None = None, backward: bool = False
    ) -> Runner:
        timed = self._read(net)
        proto = timed.Proto()
        init = self._read(init_net).Proto() if init_net else proto.arg[0].n
        self.workspace.ResetWorkspace()
        self.workspace.RunNetOnce(init)
        del proto.arg[:]
        for op in proto.op:
            if op.type.endswith("Gradient") or op.type.startswith("Reduce"):
                op.arg.add(name="allow_broadcast_fastpath", i=1)
        if backward:
            self.workspace.RunNetOnce(timed)
            y = proto.op[-1].output[0]
            dy = np.random.default_rng(0).uniform(-1, 1, self.workspace.FetchBlob(y).shape)
            self.workspace.FeedBlob("seed", dy.astype(np.float32))
            timed.AddGradientOperators({y: "seed"})
        self.workspace.CreateNet(timed)
        return Runner(self.run_call(timed.Name()), results=list)

    def _read(self, path: str) -> Any:
        proto, data = self.core.Net("net").Proto(), Path(path).read_bytes()
        if path.endswith(".pb"):
            proto.MergeFromString(data)
        else:
            text_format.Merge(data.decode(), proto)
        return self.core.Net(proto)

    def train_lstm(self, inputs: Arrays) -> Runner:
        model_helper = import_module(".model_helper", self.core.__package__)
        rnn_cell = import_module(".rnn_cell", self.core.__package__)
        self.workspace.ResetWorkspace()
        net, results = lstm.training_net(model_helper, rnn_cell, self.workspace, inputs)
        self.workspace.CreateNet(net)
        return Runner(self.run_call(net.Name()), results=lambda: self.workspace.FetchBlobs(results))

    def run_net(self, inputs: Arrays) -> Runner:
        return self.ops(inputs, "Add A,B C")
