"""doppio.onnx, and Caffe2's backend for ONNX."""

import pickle
import subprocess
import sys

import numpy as np
import onnx
import pytest
from models import assert_close, model, node, normal

import doppio.onnx
from doppio import workspace
from doppio.onnx import backend

X, W = normal(2, 3), normal(3, 4)
LAYER = model([node("MatMul", "x w", "h"), node("Relu", "h")], {"x": X}, "y h", {"w": W})


@pytest.mark.parametrize("inputs", [X, [X], (X,), {"x": X}])
def test_a_rep_takes_its_inputs_in_any_form(inputs):
    outputs = backend.prepare(LAYER, device="CPU").run(inputs)
    y, h = outputs
    assert_close(h, X @ W)
    assert y is outputs[0] is outputs["y"] is outputs.y
    assert not hasattr(outputs, "z")
    assert_close(pickle.loads(pickle.dumps(outputs))["h"], X @ W)


def test_run_model_and_run_node():
    assert_close(backend.run_model(LAYER, [X])["h"], X @ W)
    assert_close(backend.run_node(node("MatMul", "a b"), [X, W])["y"], X @ W)
    assert_close(backend.run_node(node("Mul", "a a"), [X, X])[0], X * X)
    clip = node("Clip", "x - high")
    clipped = backend.run_node(clip, {"x": X, "high": np.float32(0)}, opset_version=13)
    assert_close(clipped.y, np.minimum(X, 0))
    with pytest.raises(doppio.Error, match="takes 2 inputs, but is given 1"):
        backend.run_node(node("MatMul", "a b"), [X])


def test_devices():
    gpus = workspace.NumCudaDevices()
    supported = map(backend.supports_device, ["CPU", "CUDA", f"CUDA:{gpus}", "TPU"])
    assert list(supported) == [True, gpus > 0, False, False]
    with pytest.raises(doppio.Error, match="must be 'CPU', 'CUDA' or 'CUDA:N'"):
        backend.prepare(LAYER, "cuda:x")
    with pytest.raises(doppio.Error, match=f"CUDA device {gpus}"):
        backend.prepare(LAYER, f"CUDA:{gpus}")


def test_the_net_and_its_weights_can_be_saved(tmp_path):
    translated = doppio.onnx.load(LAYER)
    assert [op.name for op in translated.net.op] == ["h", "y"]
    assert (translated.inputs, translated.optional_inputs) == ([("x", np.float32, None)], [])
    doppio.save_safetensors(tmp_path / "weights", translated.weights)
    predictor = workspace.Predictor.from_weights(tmp_path / "weights", translated.net)
    for got, want in zip(predictor.run([X]), backend.run_model(LAYER, X), strict=True):
        np.testing.assert_array_equal(got, want)


def test_a_script_for_caffe2_runs_without_the_onnx_package(tmp_path):
    onnx.save(LAYER, tmp_path / "model.onnx")
    (tmp_path / "script.py").write_text(
        "import sys, numpy as np, caffe2.python.onnx.backend as backend\n"
        f"rep = backend.prepare({str(tmp_path / 'model.onnx')!r})\n"
        "print(rep.run(np.ones((5, 3), np.float32))[0].shape, 'onnx' in sys.modules)"
    )
    command = [sys.executable, "-m", "doppio.compat", tmp_path / "script.py"]
    assert subprocess.check_output(command, text=True) == "(5, 4) False\n"
