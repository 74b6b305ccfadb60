from __future__ import annotations

import os

import openvino

from race.graphs import product_by
from race.models import GRAPHS
from race.timing import Runner
from race.workloads import Arrays

VERSION = openvino.__version__.split("-")[0]


def _run(onnx: bytes, inputs: Arrays) -> Runner:
    core = openvino.Core()
    settings = {
        "INFERENCE_NUM_THREADS": int(os.environ["OMP_NUM_THREADS"]),
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
    }
    model = core.compile_model(core.read_model(onnx), "CPU", settings)
    request = model.create_infer_request()
    return Runner(lambda: request.infer(inputs, share_inputs=True).to_tuple())


def graph(inputs: Arrays, graph: str) -> Runner | None:
    if graph == "adds":
        return None  # It fuses the chain, and so would not be timed on a thousand operators.
    return _run(GRAPHS[graph]().to_onnx(inputs), inputs)


def bitmask_fc(inputs: Arrays) -> Runner:
    return _run(product_by(inputs.pop("W")).to_onnx(inputs), inputs)
