from __future__ import annotations

import os

import onnxruntime

from race.graphs import Graph
from race.models import GRAPHS
from race.step import Step
from race.workloads import Arrays

VERSION = onnxruntime.__version__


def _run(built: Graph, inputs: Arrays) -> Step:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
    session = onnxruntime.InferenceSession(built.to_onnx(inputs), options, ["CPUExecutionProvider"])
    return Step(lambda: session.run(None, inputs))


def graph(inputs: Arrays, graph: str) -> Step:
    return _run(GRAPHS[graph](), inputs)


def dot(inputs: Arrays) -> Step:
    built = Graph()
    built.add("MatMul", *inputs)
    return _run(built, inputs)
