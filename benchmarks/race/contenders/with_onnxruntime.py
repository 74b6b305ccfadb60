from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import onnxruntime

from race.contenders.onnx_files import Run, calls_runner, first_result
from race.graphs import Graph, product_by
from race.models import GRAPHS
from race.timing import Runner
from race.workloads import WORKLOADS, Arrays

VERSION = onnxruntime.__version__
PRECISIONS = ["float32"]


def _load(model: bytes | str) -> Run:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return partial(session.run, None)


def _run(model: bytes | str, inputs: Arrays) -> Runner:
    return Runner(partial(_load(model), inputs))


def onnx_file(inputs: Arrays, model: str, calls: list[str], precision: str) -> Runner:
    return calls_runner(_load(model), calls)


def load_onnx_file(options: dict[str, Any]) -> list[Callable[[], Any]]:
    return first_result(lambda model, _: _load(model), **options)


def graph(inputs: Arrays, graph: str) -> Runner:
    return _run(GRAPHS[graph]().to_onnx(inputs), inputs)


def dot(inputs: Arrays) -> Runner:
    built = Graph()
    built.add("MatMul", *inputs)
    return _run(built.to_onnx(inputs), inputs)


def bitmask_fc(inputs: Arrays) -> Runner:
    return _run(product_by(inputs.pop("W")).to_onnx(inputs), inputs)


def save_resnet50(folder: str) -> list[Callable[[], Any]]:
    model = GRAPHS["resnet50"]().to_onnx(WORKLOADS["resnet50"].inputs())
    Path(folder, "model.onnx").write_bytes(model)
    return []


def load_resnet50(folder: str) -> list[Callable[[], Any]]:
    image = WORKLOADS["resnet50"].inputs()
    return [lambda: _run(f"{folder}/model.onnx", image).forward()]
