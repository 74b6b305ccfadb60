from __future__ import annotations

from functools import partial
from importlib.util import find_spec
from runpy import run_path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import doppio
from doppio import core, functional, workspace
from race.contenders.nets import Nets
from race.models import GRAPHS
from race.peers import ROOT
from race.step import Step
from race.workloads import Arrays

VERSION = doppio.__version__

NETS = Nets(core, workspace, lambda name: partial(workspace.RunNet, name))


def eager_add(inputs: Arrays) -> Step:
    a, b = inputs.values()
    return Step(lambda: [functional.Add(a, b)])


def eager_reduce(inputs: Arrays) -> Step:
    x, dy = inputs.values()

    def step() -> list[Any]:
        y, pullback = functional.vjp("ReduceSum", x, keepdims=0)
        return [y, *pullback(dy)]

    return Step(step)


def mapping(inputs: Arrays, op: str, k: int | None = None, **args: Any) -> Step:
    if "alpha" in inputs:
        return NETS.ops(inputs, f"{op} X,alpha Y", f"{op}Gradient Y,dY,alpha dX,dAlpha", **args)
    return NETS.ops(inputs, f"{op} X Y", f"{op}Gradient Y,dY dX", **args)


mapping_or_softmax = mapping


def mapping_in_torch(inputs: Arrays, **options: Any) -> Step | None:
    if find_spec("torch") is None:
        return None
    import doppio.torch
    from race.contenders.autograd import mapping_step

    return mapping_step(doppio.torch, inputs, **options)


def train_cnn(inputs: Arrays) -> Step:
    model = run_path(str(ROOT / "examples/fashion_mnist.py"))["training_model"]()
    workspace.ResetWorkspace()
    workspace.RunNetOnce(model.param_init_net)
    for name, array in inputs.items():
        workspace.FeedBlob(name, array)
    workspace.FeedBlob("label", np.arange(len(inputs["data"])) % 10)
    workspace.CreateNet(model.net)
    results = ["loss", *(name for name in inputs if name != "data")]
    return Step(partial(workspace.RunNet, model.net), results=lambda: workspace.FetchBlobs(results))


def graph(inputs: Arrays, graph: str) -> Step:
    if graph == "adds":  # A Predictor would fuse them.
        return NETS.graph(inputs, graph)
    built = GRAPHS[graph]()
    with TemporaryDirectory() as folder:
        doppio.save_safetensors(f"{folder}/weights", built.weights)
        predictor = workspace.Predictor.from_weights(f"{folder}/weights", built.to_net(core))
    return Step(lambda: predictor.run(inputs))


_PARTS = "values,bitmask,row_offsets,shape"


def _compressed(inputs: Arrays) -> Arrays:
    parts = dict(zip(_PARTS.split(","), functional.BitmaskCompress(inputs.pop("W"))))
    return {**inputs, **parts}


def compress(inputs: Arrays) -> Step:
    return NETS.ops(inputs, f"BitmaskCompress W {_PARTS}")


def decompress(inputs: Arrays) -> Step:
    return NETS.ops(_compressed(inputs), f"BitmaskDecompress {_PARTS} W")


def bitmask_fc(inputs: Arrays) -> Step:
    return NETS.ops(_compressed(inputs), f"BitmaskFC X,{_PARTS} Y")


def __getattr__(kind: str) -> Any:
    return getattr(NETS, kind)
