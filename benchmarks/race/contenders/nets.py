"""The workloads as nets, for doppio and Caffe2, which have the same API."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from race.models import GRAPHS
from race.step import Step
from race.workloads import Arrays, Shape

# Caffe2's is off by default.
FAST = {"allow_broadcast_fastpath": True}


@dataclass(frozen=True)
class Nets:
    core: Any
    workspace: Any
    # Returns the cheapest call that runs the net of this name.
    runner: Callable[[str], Callable[[], Any]]

    def step(self, inputs: Arrays, nets: list[Any], results: list[str]) -> Step:
        self.workspace.ResetWorkspace()
        for name, array in inputs.items():
            self.workspace.FeedBlob(name, array)
        for net in nets:
            self.workspace.CreateNet(net)
        forward, *backward = [self.runner(net.Name()) for net in nets]
        return Step(forward, next(iter(backward), None), lambda: self.workspace.FetchBlobs(results))

    def ops(self, inputs: Arrays, *ops: str, **args: Any) -> Step:
        """Each of `ops`, such as "Add A,B C", is a pass of its own."""
        nets, results = [], []
        for op in ops:
            op_type, reads, writes = op.split()
            nets.append(self.core.Net(op_type))
            getattr(nets[-1], op_type)(reads.split(","), writes.split(","), **args)
            results += writes.split(",")
        return self.step(inputs, nets, results)

    def mul_grad(self, inputs: Arrays) -> Step:
        return self.ops(inputs, "MulGradient dC,A,B dA,dB", **FAST)

    def div_grad(self, inputs: Arrays) -> Step:
        return self.ops(inputs, "DivGradient dC,A,B,C dA,dB", **FAST)

    def reduce_sum_grad(self, inputs: Arrays, axes: Shape) -> Step:
        return self.ops(inputs, "ReduceSum X Y", "ReduceSumGradient dY,X,Y dX", axes=axes, **FAST)

    def softmax(self, inputs: Arrays) -> Step:
        return self.ops(inputs, "Softmax X Y", "SoftmaxGradient Y,dY dX")

    def dot(self, inputs: Arrays) -> Step:
        return self.ops(inputs, "MatMul A,B C")

    def fc(self, inputs: Arrays, **args: int) -> Step:
        return self.ops(inputs, "FC X,W,b Y", "FCGradient X,W,dY dW,db,dX", **args)

    def conv(self, inputs: Arrays, **args: int) -> Step:
        ops = ["Conv X,W,b Y", "ConvGradient X,W,dY dW,db,dX"]
        if "b" not in inputs:
            ops, args["no_bias"] = ["Conv X,W Y", "ConvGradient X,W,dY dW,dX"], 1
        step = self.ops(inputs, *ops, kernel=inputs["W"].shape[-1], **args)

        def forward() -> None:
            self.workspace.FeedBlob("W", inputs["W"])  # As after an update: it is packed again.
            step.forward()

        return Step(forward, step.backward, step.results)

    def graph(self, inputs: Arrays, graph: str) -> Step:
        built = GRAPHS[graph]()
        return self.step({**inputs, **built.weights}, [built.to_net(self.core)], [built.output])

    def run_net(self, inputs: Arrays) -> Step:
        return self.ops(inputs, "Add A,B C")
