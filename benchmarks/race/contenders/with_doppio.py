from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from runpy import run_path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import doppio
from doppio import core, data_parallel, functional, workspace
from race.contenders.nets import Nets
from race.contenders.onnx_files import Run, calls_runner, first_result
from race.models import GRAPHS
from race.peers import ROOT
from race.timing import Runner
from race.workloads import WORKLOADS, Arrays

VERSION = doppio.__version__
PRECISIONS = ["float32", "bfloat16"]

NETS = Nets(core, workspace, lambda name: partial(workspace.RunNet, name))


def eager_add(inputs: Arrays) -> Runner:
    a, b = inputs.values()
    return Runner(lambda: [functional.Add(a, b)])


def eager_reduce(inputs: Arrays) -> Runner:
    x, dy = inputs.values()

    def run() -> list[Any]:
        y, pullback = functional.vjp("ReduceSum", x, keepdims=0)
        return [y, *pullback(dy)]

    return Runner(run)


def mapping(inputs: Arrays, op: str, k: int | None = None, **args: Any) -> Runner:
    if "alpha" in inputs:
        return NETS.ops(inputs, f"{op} X,alpha Y", f"{op}Gradient Y,dY,alpha dX,dAlpha", **args)
    return NETS.ops(inputs, f"{op} X Y", f"{op}Gradient Y,dY dX", **args)


mapping_or_softmax = mapping


def mapping_in_torch(inputs: Arrays, **options: Any) -> Runner | None:
    if find_spec("torch") is None:
        return None
    import doppio.torch
    from race.contenders.autograd import mapping_runner

    return mapping_runner(doppio.torch, inputs, **options)


def attention(inputs: Arrays, **args: Any) -> Runner:
    alpha, dalpha = (",alpha", ",dAlpha") if "alpha" in inputs else ("", "")
    runner = NETS.ops(
        inputs,
        f"Attention Q,K,V{alpha} Y,Support",
        f"AttentionGradient Q,K,V,Support,dY{alpha} dQ,dK,dV{dalpha}",
        **args,
    )
    return replace(runner, results=lambda: workspace.FetchBlobs(["Y", "dQ", "dK", "dV"]))


def transformer_step(inputs: Arrays, **options: int) -> Runner | None:
    if find_spec("torch") is None:
        return None
    from doppio.torch import entmax_attention
    from race.contenders.transformer import training_step

    return training_step(entmax_attention, inputs, **options)


def train_cnn(inputs: Arrays, group: tuple[int, int, str] | None = None) -> Runner:
    model = run_path(str(ROOT / "examples/fashion_mnist.py"))["training_model"]()
    if group:
        data_parallel.make_data_parallel(model.param_init_net, model.net)
    workspace.ResetWorkspace()
    workspace.RunNetOnce(model.param_init_net)
    for name, array in inputs.items():
        workspace.FeedBlob(name, array)
    workspace.FeedBlob("label", np.arange(len(inputs["data"])) % 10)
    workspace.CreateNet(model.net)
    results = ["loss", *(name for name in inputs if name != "data")]
    return Runner(
        partial(workspace.RunNet, model.net), results=lambda: workspace.FetchBlobs(results)
    )


def graph(inputs: Arrays, graph: str) -> Runner:
    if graph == "adds":  # A Predictor would fuse them.
        return NETS.graph(inputs, graph)
    built = GRAPHS[graph]()
    with TemporaryDirectory() as folder:
        doppio.save_safetensors(f"{folder}/weights", built.weights)
        predictor = workspace.Predictor.from_weights(f"{folder}/weights", built.to_net(core))
    return Runner(lambda: predictor.run(inputs))


_PARTS = "values,bitmask,row_offsets,shape"


def _compressed(inputs: Arrays) -> Arrays:
    parts = dict(zip(_PARTS.split(","), functional.BitmaskCompress(inputs.pop("W"))))
    return {**inputs, **parts}


def compress(inputs: Arrays) -> Runner:
    return NETS.ops(inputs, f"BitmaskCompress W {_PARTS}")


def decompress(inputs: Arrays) -> Runner:
    return NETS.ops(_compressed(inputs), f"BitmaskDecompress {_PARTS} W")


def bitmask_fc(inputs: Arrays) -> Runner:
    return NETS.ops(_compressed(inputs), f"BitmaskFC X,{_PARTS} Y")


def dense_fc(inputs: Arrays) -> Runner:
    return NETS.ops(inputs, "FC X,W Y")


def towers(inputs: Arrays, net_type: str) -> Runner:
    """Each tower is a chain of FC and Tanh, with the weights W[tower], and a Sum joins them."""
    net, tops = core.Net("towers"), []
    net.Proto().type = net_type
    for tower, layers in enumerate(inputs.pop("W")):
        x = "x"
        for layer, w in enumerate(layers):
            name = f"{tower}_{layer}"
            inputs[f"w{name}"] = w / len(w) ** 0.5
            x = net.Tanh(net.FC([x, f"w{name}"], f"h{name}"), f"h{name}")
        tops.append(x)
    net.Sum(tops, "y")
    return NETS.runner(inputs, [net], ["y"])


def save_resnet50(folder: str) -> list[Callable[[], Any]]:
    built = GRAPHS["resnet50"]()
    doppio.save_safetensors(Path(folder, "weights"), built.weights)
    Path(folder, "net").write_bytes(built.to_net(core).Proto().SerializeToString())
    return []


def load_resnet50(folder: str) -> list[Callable[[], Any]]:
    image, net = WORKLOADS["resnet50"].inputs(), Path(folder, "net")
    load = partial(workspace.Predictor.from_weights, Path(folder, "weights"))
    return [lambda: load(net.read_bytes()).run(image)]


def _load_onnx(model: str, precision: str) -> Run:
    return workspace.Predictor.from_onnx(model, precision=precision).run


def onnx_file(inputs: Arrays, model: str, calls: list[str], precision: str) -> Runner:
    return calls_runner(_load_onnx(model, precision), calls)


def load_onnx_file(options: dict[str, Any]) -> list[Callable[[], Any]]:
    return first_result(_load_onnx, **options)


def large_net(operators: int) -> list[Callable[[], Any]]:
    """Creating, optimising and differentiating a chain of residual blocks."""
    init, net, x = core.Net("init"), core.Net("net"), "x"
    for block in range(operators // 4):
        init.ConstantFill([], f"w{block}", shape=[4, 4], value=0.1)
        hidden = net.Tanh(net.Relu(net.FC([x, f"w{block}"], f"h{block}"), f"h{block}"), f"t{block}")
        x = net.Add([hidden, x], f"x{block}")
    net.AddExternalOutput(x)
    row = np.ones((1, 4), np.float32)
    workspace.RunNetOnce(init)
    workspace.FeedBlob("x", row)
    return [
        lambda: workspace.CreateNet(net),
        lambda: workspace.Predictor(init, net).run([row]),
        lambda: net.AddGradientOperators([x]),
    ]


def __getattr__(kind: str) -> Any:
    return getattr(NETS, kind)
