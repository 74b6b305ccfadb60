"""Building, training and exporting models with Caffe2's helpers."""

import math
import subprocess
import sys

import numpy as np
import pytest

import doppio
from doppio import brew, cnn, core, memonger, model_helper, optimizer, workspace
from doppio.modeling.initializers import Initializer, PseudoFP16Initializer
from doppio.modeling.parameter_sharing import ParameterSharing
from doppio.models import resnet, shufflenet
from doppio.predictor import mobile_exporter, predictor_exporter, predictor_py_utils

IMAGES = np.random.default_rng(0).standard_normal((8, 1, 12, 12), np.float32)
LABELS = np.arange(8, dtype=np.int32) % 2


def lenet():
    model = cnn.CNNModelHelper(order="NCHW", name="lenet")
    x = model.MaxPool(model.Conv("data", "conv1", 1, 4, 5), "pool1", kernel=2, stride=2)
    x = model.MaxPool(model.Conv(x, "conv2", 4, 8, 3), "pool2", kernel=2, stride=2)
    x = model.Relu(model.FC(x, "fc3", 8, 16, model.MSRAInit, model.ConstantInit(0.1)), "fc3")
    model.Softmax(model.FC(x, "logits", 16, 2), "prob")
    return model


def train(model, steps):
    loss = model.AveragedLoss(model.LabelCrossEntropy(["prob", "label"], "xent"), "loss")
    model.AddGradientOperators([loss])
    optimizer.build_sgd(model, 0.1)
    workspace.blobs["data"], workspace.blobs["label"] = IMAGES, LABELS
    workspace.RunNetOnce(model.param_init_net)
    workspace.CreateNet(model.net)
    workspace.RunNet(model.net, steps)


def test_a_lenet_of_the_cnn_helper_trains():
    train(lenet(), 100)
    assert workspace.FetchBlob("loss") < 0.05


def test_an_export_of_a_training_net_gives_the_trained_outputs():
    model = lenet()
    train(model, 5)
    init_net, predict_net = mobile_exporter.Export(workspace, model.net, model.params)
    workspace.RunNet(model.net)
    (loss,) = workspace.Predictor(init_net, predict_net).run({"data": IMAGES, "label": LABELS})
    np.testing.assert_allclose(loss, workspace.FetchBlob("loss"), rtol=1e-5)


def test_a_saved_predictor_runs_in_a_new_process(tmp_path):
    model = lenet()
    forward = model.net.Clone("forward")
    train(model, 5)
    workspace.RunNetOnce(forward)
    meta = predictor_exporter.PredictorExportMeta(forward, model.params, ["data"], ["prob"])
    predictor_exporter.save_to_db("minidb", tmp_path / "model.minidb", meta)
    np.save(tmp_path / "data.npy", IMAGES)
    script = """
import numpy as np
from doppio import workspace
from doppio.predictor import predictor_exporter
net = predictor_exporter.prepare_prediction_net("model.minidb", "minidb")
workspace.FeedBlob("data", np.load("data.npy"))
workspace.RunNet(net)
np.save("prob.npy", workspace.FetchBlob("prob"))
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "prob.npy"), workspace.FetchBlob("prob"), 1e-6)
    stored = predictor_exporter.load_from_db(tmp_path / "model.minidb", "minidb")
    assert predictor_py_utils.GetBlobs(stored, "INPUTS_BLOB_TYPE") == ["data"]


@pytest.mark.parametrize("content", [b"\xff\xff", b"", np.float32([1, 2])])
def test_a_file_without_the_nets_is_refused(tmp_path, content):
    workspace.ResetWorkspace(tmp_path)
    workspace.FeedBlob("!!META_NET_DEF", content)
    workspace.RunOperatorOnce(core.CreateOperator("Save", "!!META_NET_DEF", [], db="other"))
    with pytest.raises(doppio.Error, match=r"not a MetaNetDef|has no net"):
        predictor_exporter.prepare_prediction_net(tmp_path / "other", "minidb")


def test_an_export_needs_shapes_and_distinct_names():
    with pytest.raises(doppio.Error, match="'x' is twice"):
        predictor_exporter.PredictorExportMeta(core.Net("n"), ["x"], ["x"], [])
    meta = predictor_exporter.PredictorExportMeta(core.Net("n"), ["w"], ["x"], [])
    with pytest.raises(doppio.Error, match="give its shape"):
        predictor_exporter.get_meta_net_def(meta)


@pytest.mark.parametrize(
    ("build", "size", "weights"),
    [
        (lambda m: resnet.create_resnet50(m, "data", 3, 1000, no_bias=True), 224, 25_557_032),
        (lambda m: resnet.create_resnext(m, "data", 3, 1000, 50, 32, 4), 224, 25_028_904),
        (lambda m: resnet.create_resnet_32x32(m, "data", 3, 1, 1000), 32, 240_168),
        (lambda m: shufflenet.create_shufflenet(m, "data", 3, 1000), 224, 2_284_598),
    ],
)
def test_the_models_have_as_many_weights_as_in_caffe2(build, size, weights):
    model = model_helper.ModelHelper()
    prob = build(model)
    given = {"data": [2, 3, size, size], **model.param_shapes}
    assert workspace.InferShapesAndTypes([model.net], given)[0][prob] == [2, 1000]
    assert sum(math.prod(given[param]) for param in model.params) == weights


def test_initializers_make_the_parameters():
    class Doubled(Initializer):
        def create_param(self, param_name, init_net, shape):
            info = super().create_param(param_name, init_net, shape)
            init_net.Scale(info.blob, info.blob, scale=2.0)
            return info

    model = model_helper.ModelHelper()
    with brew.arg_scope(brew.fc, BiasInitializer=PseudoFP16Initializer):
        brew.fc(model, "x", "y", 1, 1, ("ConstantFill", {"value": 3.0}), WeightInitializer=Doubled)
    brew.spatial_bn(model, "y", "z", 1, RunningVarianceInitializer=Doubled)
    workspace.RunNetOnce(model.param_init_net)
    assert workspace.FetchBlobs(["y_w", "z_riv"]) == [6, 2]
    assert workspace.FetchBlob("y_b").dtype == np.float16
    assert model.get_param_info("y_b").blob_copy == {core.DataType.FLOAT: "y_b_fp32"}


def test_scopes_share_parameters():
    model = model_helper.ModelHelper()
    with core.NameScope("top"), ParameterSharing({"c": "b", "b": "a"}):
        for scope in "abcd":
            with core.NameScope(scope), core.NameScope("inner"):
                brew.prelu(model, "x", "y")
    assert model.params == ["top/a/inner/y_slope", "top/d/inner/y_slope"]
    cycle = ParameterSharing({"a": "b", "b": "a"})
    with cycle, core.NameScope("a"), pytest.raises(doppio.Error, match="with itself"):
        brew.prelu(model, "x", "y")


def test_a_registered_helper_gets_the_defaults(monkeypatch):
    def describe(model, size=1, order=None):
        return size, order

    monkeypatch.setattr(brew, "describe", None, raising=False)
    brew.Register(describe)
    with brew.arg_scope(brew.describe, size=2):
        assert brew.describe(model_helper.ModelHelper()) == (2, "NCHW")
    with pytest.raises(AttributeError, match="already has"):
        brew.Register(describe)


def test_shared_blobs_change_no_result():
    model = lenet()
    forward = model.net.Clone("forward")
    train(model, 1)
    gradients = list(model.param_to_grad.values())
    backward = model.net.Clone("backward", op_id_mask=range(forward_and_backward(model)))
    for net, shared, results in [
        (forward, memonger.optimize_inference_fast(forward, ["pool1"]), ["pool1", "prob"]),
        (backward, memonger.share_grad_blobs(backward, ["loss"], gradients, ""), gradients),
    ]:
        assert len(core.Net(shared).UsedBlobNames()) < len(net.UsedBlobNames())
        workspace.RunNetOnce(net)
        expected = workspace.FetchBlobs(results)
        for blob in results:
            workspace.FeedBlob(blob, np.float32(0))
        workspace.CreateNet(shared)
        workspace.RunNet(shared, 2)
        for blob, values in zip(results, expected):
            np.testing.assert_array_equal(workspace.FetchBlob(blob), values)


def forward_and_backward(model):
    return max(i for i, op in enumerate(model.Proto().op) if op.is_gradient_op) + 1
