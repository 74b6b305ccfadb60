"""The folder that a page's samples run in, with the files that they may name."""

import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import onnx.parser
import pytest
from google.protobuf import text_format
from pages import PROGRAM, ROOT

import doppio
from doppio.proto import caffe2_pb2

# From "data" to "prob", for 16 classes. It averages each item first, so any shape will do.
LAYERS = """
op { type: "Flatten" input: "data" output: "rows" }
op { type: "ReduceMean" input: "rows" output: "mean" arg { name: "axes" ints: 1 } }
op { type: "FC" input: ["mean", "fc.weight", "fc.bias"] output: "logits" }
op { type: "Softmax" input: "logits" output: "prob" }
"""
PREDICT_NET = f"""name: "model" {LAYERS}
external_input: ["data", "fc.weight", "fc.bias"] external_output: "prob"
"""
INIT_NET = """
op { type: "ConstantFill" output: "data" arg { name: "shape" ints: [1, 2] } }
op { type: "XavierFill" output: "fc.weight" arg { name: "shape" ints: [16, 1] } }
op { type: "ConstantFill" output: "fc.bias" arg { name: "shape" ints: 16 } }
"""
NET_WITH_ITS_INIT_NET = f'{PREDICT_NET} arg {{ name: "init_net" n {{ {INIT_NET} }} }}'
ONNX_MODEL = """<ir_version: 8, opset_import: ["": 17]>
model (float[batch, 3, height, width] data) => (float[batch, 2] prob)
    <float[3, 2] weight = {1, 0, 0, 1, 1, 1}> {
  mean = ReduceMean <axes = [2, 3], keepdims = 0> (data)
  logits = MatMul (mean, weight)
  prob = Softmax (logits)
}
"""
QUANTIZED_ONNX_MODEL = """<ir_version: 8, opset_import: ["": 17]>
model (float[batch, 3, height, width] data) => (float[batch, 2] prob)
    <int8[3, 2] bytes = {100, 0, 0, 100, 100, 100}, float scale = {0.01}, uint8 zero = {128}> {
  mean = ReduceMean <axes = [2, 3], keepdims = 0> (data)
  quantized = QuantizeLinear (mean, scale, zero)
  rounded = DequantizeLinear (quantized, scale, zero)
  weight = DequantizeLinear (bytes, scale)
  logits = MatMul (rounded, weight)
  prob = Softmax (logits)
}
"""
PLAN = f"""
network {{ name: "init" {INIT_NET} }} network {{ {PREDICT_NET} }}
execution_step {{ network: "init" }} execution_step {{ network: "model" num_iter: 2 }}
"""


@pytest.fixture(scope="session")
def sample_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample_files")
    texts = {"init_net": INIT_NET, "predict_net": PREDICT_NET, "plan": PLAN}
    texts |= dict.fromkeys(["net", "old", "new"], NET_WITH_ITS_INIT_NET)
    for name, text in texts.items():
        message = caffe2_pb2.PlanDef() if name == "plan" else caffe2_pb2.NetDef()
        (folder / f"{name}.pbtxt").write_text(text)
        (folder / f"{name}.pb").write_bytes(text_format.Parse(text, message).SerializeToString())
    weights = {"fc.weight": np.eye(16, 1, dtype=np.float32), "fc.bias": np.ones(16, np.float32)}
    doppio.save_safetensors(folder / "model.safetensors", weights)
    onnx.save(onnx.parser.parse_model(ONNX_MODEL), folder / "model.onnx")
    onnx.save(onnx.parser.parse_model(QUANTIZED_ONNX_MODEL), folder / "model_int8.onnx")
    np.save(folder / "data.npy", np.ones((1, 3, 8, 8), np.float32))
    for name in ["benchmarks", "examples"]:
        (folder / name).symlink_to(ROOT / name)

    earlier_run = [PROGRAM, "--net=net.pbtxt", "--iter=10", "--noroofline", "--json=yesterday.json"]
    subprocess.run(earlier_run, cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def localized(mpirun):
    """Turns a page's command into one with this build's programs, and with few timed runs."""

    def localize(command):
        # An emulated GPU takes seconds a run, while a comparison needs at least six.
        few_runs = ["--warmup=1", "--iter=1" if "cuda" in command else "--iter=10", "--noroofline"]
        # The command's own flags come later, and so win. Plans and reports take none of ours.
        times_a_net = "--plan" not in command and "--report" not in command
        program = shlex.join([str(PROGRAM), *(few_runs if times_a_net else [])])
        programs = {
            "benchmark_net": program,
            "python": shlex.quote(sys.executable),
            "mpirun": shlex.join(mpirun),
        }
        names = rf"(?<!\S)(?:\S*/)?({'|'.join(programs)})(?= )"
        return re.sub(names, lambda name: programs[name[1]], command)

    return localize


@pytest.fixture
def folder(sample_files, tmp_path, page):
    shutil.copytree(sample_files, tmp_path, symlinks=True, dirs_exist_ok=True)
    for sample in page.samples:
        if sample.file:
            (tmp_path / sample.file).write_text(sample.code)
    return tmp_path
