import gzip
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import doppio
from doppio import brew, core, model_helper, optimizer, workspace
from doppio.predictor import mobile_exporter

ROOT = Path(__file__).resolve().parents[2]
OPTIMIZERS = {
    "sgd": lambda model: optimizer.build_sgd(model, 0.1, policy="step", stepsize=100, gamma=0.5),
    "momentum": lambda model: optimizer.build_sgd(model, 0.03, momentum=0.9),
    "adagrad": lambda model: optimizer.build_adagrad(model, 0.1),
    "adam": lambda model: optimizer.build_adam(model, 0.02),
    "rms_prop": lambda model: optimizer.build_rms_prop(model, 0.005),
}


def classifier(order="NCHW"):
    model = model_helper.ModelHelper("classifier", arg_scope={"order": order, "use_cudnn": True})
    x = brew.conv(model, "data", "conv", 2, 4, 3, pad=1)
    x = brew.spatial_bn(model, x, "norm", 4, epsilon=1e-3)
    x = brew.max_pool(model, brew.relu(model, x, x), "pool", kernel=2, stride=2)
    x = brew.dropout(model, x, "dropped", ratio=0.1)
    x = brew.softmax(model, brew.fc(model, x, "logits", 36, 3), "prob")
    brew.accuracy(model, [x, "label"], "accuracy")
    model.AddGradientOperators(
        [model.AveragedLoss(model.LabelCrossEntropy([x, "label"], "xent"), "loss")]
    )
    shape = (12, 2, 6, 6) if order == "NCHW" else (12, 6, 6, 2)
    workspace.FeedBlob("data", np.random.default_rng(0).standard_normal(shape, np.float32))
    workspace.FeedBlob("label", np.arange(12, dtype=np.int32) % 3)
    return model


def train(model, steps):
    workspace.RunNetOnce(model.param_init_net)
    workspace.CreateNet(model.net)
    workspace.RunNet(model.net, steps)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_each_optimizer_fits_a_batch(name):
    model = classifier("NHWC" if name == "adam" else "NCHW")
    optimizer.add_weight_decay(model, 1e-4)
    OPTIMIZERS[name](model)
    train(model, 80)
    assert workspace.FetchBlob("loss") < 0.2
    assert workspace.FetchBlob("accuracy") > 0.9
    assert workspace.FetchBlob("optimizer_iteration") == 80


@pytest.mark.parametrize("name", ["sgd", "momentum", "adagrad", "adam"])
def test_an_embedding_changes_only_in_the_rows_that_were_used(name):
    model = model_helper.ModelHelper()
    table = model.create_param("table", [5, 2], ("ConstantFill", {"value": 1.0}))
    pooled = model.SparseLengthsSum([table, "ids", "lengths"], "pooled")
    gradients = model.AddGradientOperators([model.SumElements(model.Sqr(pooled))])
    assert isinstance(gradients["table"], core.GradientSlice)
    OPTIMIZERS[name](model)
    workspace.FeedBlob("ids", np.array([3, 1]))
    workspace.FeedBlob("lengths", np.array([1, 1], np.int32))
    train(model, 2)
    assert np.sign(workspace.FetchBlob("table")[:, 0] - 1).tolist() == [0, -1, 0, -1, 0]


def test_decay_spares_biases_and_a_shared_gradient_serves_each_parameter():
    model = model_helper.ModelHelper()
    two = ("ConstantFill", {"value": 2.0})
    params = [model.create_param(n, [1], two, tag) for n, tag in (("w", "WEIGHT"), ("b", "BIAS"))]
    model.AddGradientOperators([model.Sum(params, "loss")])
    optimizer.add_weight_decay(model, 0.5)
    optimizer.build_sgd(model, 0.25, momentum=0.5, nesterov=False)
    train(model, 1)
    assert workspace.FetchBlobs(["w", "b"]) == [1.5, 1.75]


def test_a_long_gradient_is_held_to_max_gradient_norm():
    model = model_helper.ModelHelper()
    w = model.create_param("w", [4], ("ConstantFill", {}))
    model.AddGradientOperators([model.Scale(w, "loss", scale=100.0)])
    optimizer.build_sgd(model, 1, max_gradient_norm=1)
    train(model, 1)
    np.testing.assert_allclose(workspace.FetchBlob("w"), -0.5, rtol=1e-6)


def test_brew_names_parameters_as_caffe2_does():
    model = model_helper.ModelHelper()
    with core.NameScope("gpu_0"), brew.arg_scope(brew.conv, no_bias=True, pad=1):
        x = brew.conv(model, "data", "a", 4, 4, kernel=3, group=2)
        x = brew.conv_transpose(model, x, "up", 4, 6, [2, 2], stride=2)
        x = brew.prelu(model, brew.spatial_bn(model, x, "bn", 6, is_test=True), "p", 6)
        x = brew.spatial_gn(model, brew.instance_norm(model, x, "in", 6), "gn", 6, group=2)
        x = brew.concat(model, [x, brew.lrn(model, x, "lrn", size=3, alpha=1, beta=1)], "both")
        brew.layer_norm(model, brew.average_pool(model, x, "mean", global_pooling=1), "ln", 12)
        brew.iter(model, "iter")
    names = "a_w up_w up_b bn_s bn_b p_slope in_s in_b gn_s gn_b ln_scale ln_bias bn_rm bn_riv"
    assert model.GetAllParams("gpu_0") == [f"gpu_0/{name}" for name in names.split()]
    assert model.GetParams("gpu") == []
    workspace.FeedBlob("gpu_0/data", np.ones((1, 4, 3, 3), np.float32))
    train(model, 1)
    assert workspace.FetchBlob("gpu_0/up").shape == (1, 6, 6, 6)
    assert workspace.FetchBlob("gpu_0/ln").shape == (1, 12, 1, 1)


def test_an_export_has_the_running_moments(caplog):
    model = classifier()
    optimizer.build_sgd(model, 0.1)
    train(model, 5)
    mobile_exporter.Export(workspace, model.net, model.params)
    assert "SpatialBN is in training mode" in caplog.text
    net, blobs = model_helper.ExtractPredictorNet(model.Proto(), ["data"], ["prob"])
    assert set(blobs) == set(map(str, model.GetAllParams()))
    predictor = workspace.Predictor(*mobile_exporter.Export(workspace, net, model.params))
    workspace.RunNetOnce(net)
    (prob,) = predictor.run([workspace.FetchBlob("data")])
    np.testing.assert_allclose(prob, workspace.FetchBlob("prob"), atol=1e-5)


def test_an_optimizer_needs_gradients():
    with pytest.raises(doppio.Error, match="AddGradientOperators"):
        optimizer.build_sgd(model_helper.ModelHelper(), 0.1)


def test_a_plan_trains_until_it_is_told_to_stop(tmp_path):
    workspace.ResetWorkspace(tmp_path / "run")
    model = classifier()
    optimizer.build_adam(model, 0.02)
    check, save = core.Net("check"), core.Net("save")
    done = check.LT(["loss", check.ConstantFill([], "goal", value=0.3)], "done")
    save.Save(model.GetAllParams(), [], db="model", db_type="minidb")
    plan = core.Plan("training")
    plan.AddStep(core.execution_step("start", model.param_init_net))
    steps = core.execution_step("ten", model.net, num_iter=10)
    plan.AddStep(core.execution_step("loop", [steps, check], should_stop_blob=done))
    plan.AddStep(save)
    workspace.RunPlan(plan)
    assert workspace.FetchBlob("loss") < 0.3
    assert workspace.FetchBlob("optimizer_iteration") % 10 == 0

    weights = workspace.FetchBlob("conv_w")
    workspace.ResetWorkspace(".")
    load = {"db": str(tmp_path / "run/model"), "load_all": 1}
    with pytest.raises(doppio.Error, match="cannot read"):
        workspace.RunOperatorOnce(core.CreateOperator("Load", [], [], **load))
    workspace.RunOperatorOnce(core.CreateOperator("Load", [], [], absolute_path=1, **load))
    np.testing.assert_array_equal(workspace.FetchBlob("conv_w"), weights)


def test_the_example_resumes_exports_and_predicts_from_cpp(tmp_path):
    """On pictures whose class is the row of a bright bar."""
    for part, count in (("train", 1280), ("t10k", 10)):
        labels = np.arange(count, dtype=np.uint8) % 10
        images = np.zeros((count, 28, 28), np.uint8)
        images[np.arange(count), 2 * labels + 4] = 255
        for kind, content in (
            ("images-idx3", bytes(16) + images.tobytes()),
            ("labels-idx1", bytes(8) + labels.tobytes()),
        ):
            (tmp_path / f"{part}-{kind}-ubyte.gz").write_bytes(gzip.compress(content))

    def run(folder, epochs):
        script = [sys.executable, ROOT / "examples/fashion_mnist.py", "--data", tmp_path]
        return subprocess.check_output(
            [*script, "--folder", tmp_path / folder, f"--epochs={epochs}"], text=True
        )

    run("resumed", 2)
    printed = run("resumed", 4)
    assert "going on after epoch 2" in printed
    assert "test accuracy 100.00%" in printed
    run("straight", 4)
    assert (
        len({(tmp_path / f / "checkpoint.minidb").read_bytes() for f in ("resumed", "straight")})
        == 1
    )

    program = Path(
        os.environ.get("BENCHMARK_NET", ROOT / "build/release/bin/benchmark_net")
    ).with_name("predict_fashion_mnist")
    if not program.exists():
        pytest.skip("the C++ example has not been built")
    names = subprocess.check_output([program, tmp_path / "resumed"], text=True)
    assert names.splitlines()[:3] == ["T-shirt", "trousers", "pullover"]
