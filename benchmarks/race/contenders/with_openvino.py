from __future__ import annotations

import os
from functools import partial

import openvino

from race.contenders.onnx_files import Run, calls_runner
from race.graphs import product_by
from race.models import GRAPHS
from race.timing import Runner
from race.workloads import Arrays

VERSION = openvino.__version__.split("-")[0]
_HAS_BFLOAT16 = "BF16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
PRECISIONS = ["float32", "bfloat16"] if _HAS_BFLOAT16 else ["float32"]


def _load(onnx: bytes | str, precision: str = "float32") -> Run:
    core = openvino.Core()
    settings = {
        "INFERENCE_NUM_THREADS": int(os.environ["OMP_NUM_THREADS"]),
        "INFERENCE_PRECISION_HINT": "bf16" if precision == "bfloat16" and _HAS_BFLOAT16 else "f32",
        "PERFORMANCE_HINT": "LATENCY",
    }
    model = core.compile_model(core.read_model(onnx), "CPU", settings)
    request = model.create_infer_request()
    return lambda inputs: request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple()


def _run(onnx: bytes, inputs: Arrays) -> Runner:
    return Runner(partial(_load(onnx), inputs))


def onnx_file(inputs: Arrays, model: str, calls: list[str], precision: str) -> Runner:
    return calls_runner(_load(model, precision), calls)


def graph(inputs: Arrays, graph: str) -> Runner | None:
    if graph == "adds":
        return None  # It fuses the chain, and so would not be timed on a thousand operators.
    return _run(GRAPHS[graph]().to_onnx(inputs), inputs)


def bitmask_fc(inputs: Arrays) -> Runner:
    return _run(product_by(inputs.pop("W")).to_onnx(inputs), inputs)
