"""Transformers from ONNX leave only shape arithmetic to the CPU, and agree with it."""

import numpy as np
import pytest

pytest.importorskip("onnx")

from fallbacks import assert_no_fallback
from small_transformers import bert, bert_inputs, llama, llama_inputs

import doppio.onnx
from doppio import core, workspace
from doppio.proto import caffe2_pb2

GPU = core.DeviceOption(caffe2_pb2.CUDA, 0)
MODELS = pytest.mark.parametrize(
    ("build", "calls"),
    [
        (bert, [bert_inputs(2, 5), bert_inputs(3, 19)]),
        (llama, [llama_inputs(2, 18, past=0), llama_inputs(2, 1, past=18)]),
    ],
    ids=["bert", "llama"],
)


def assert_as_on_the_cpu(results, model, inputs):
    for got, want in zip(results, workspace.Predictor.from_onnx(model).run(inputs), strict=True):
        assert got.dtype == want.dtype
        np.testing.assert_allclose(got, want, rtol=0, atol=2e-5)


def assert_only_shapes_on_the_cpu(profile, inputs):
    """Nor does a size come back from the GPU, which would cost a wait."""
    assert_no_fallback(profile)
    data = set(inputs)
    for op in profile.to_dict()["operators"]:
        read = [blob["name"] for blob in op["inputs"]]
        if op["device"] == "cpu":
            assert op["type"] == "Shape" or data.isdisjoint(read), op
            continue
        if op["type"] in ("Reshape", "Expand", "StridedSlice"):
            assert data.isdisjoint(read[1:]), op
        data.update(blob["name"] for blob in op["outputs"])


@MODELS
def test_as_written(build, calls):
    proto = build()
    model = doppio.onnx.load(proto)
    model.net.device_option.CopyFrom(GPU)
    workspace.ResetWorkspace()
    for name, value in {**model.weights, **calls[0]}.items():
        workspace.FeedBlob(name, value, GPU)
    workspace.CreateNet(model.net)
    sampler = doppio.Sampler(every=1)
    workspace.Observe(model.net.name, sampler)
    for inputs in calls:
        for name, value in inputs.items():
            workspace.FeedBlob(name, value, GPU)
        workspace.RunNet(model.net.name)
        assert_as_on_the_cpu([workspace.FetchBlob(y.name) for y in model.outputs], proto, inputs)
    assert_only_shapes_on_the_cpu(sampler.profile(), calls[0])


@MODELS
def test_in_a_predictor(build, calls, caplog):
    proto = build()
    predictor = workspace.Predictor.from_onnx(proto, GPU)
    for inputs in calls:
        for _ in range(3):  # Step by step, captured, and replayed.
            results = predictor.run(inputs)
        assert_as_on_the_cpu(results, proto, inputs)
    assert caplog.text == ""  # A fallback would warn, and so would a capture that fails.
    sampler = doppio.Sampler(every=1)
    predictor.observe(sampler)
    predictor.run(calls[-1])
    assert_only_shapes_on_the_cpu(sampler.profile(), calls[0])
    kernels = [op["kernel"] for op in sampler.profile().to_dict()["operators"]]
    fused = {"Attention: softmax": 2} if build is bert else {"Attention: softmax": 1, "rotary": 2}
    assert {name: kernels.count(name) for name in fused} == fused
    assert "part by part" not in kernels
