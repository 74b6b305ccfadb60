"""Several towers train as one does on the whole batch."""

import numpy as np
import pytest

import doppio
from doppio import brew, core, data_parallel_model, model_helper, optimizer, workspace

RANDOM = np.random.default_rng(0)
BATCH = {
    "image": RANDOM.standard_normal((6, 2, 3, 3), np.float32),
    "ids": RANDOM.integers(0, 5, 6, np.int32),
    "label": RANDOM.integers(0, 3, 6, np.int32),
}


def forward(model, loss_scale, norm=False):
    """It has a sparse gradient, and two parameters with one gradient."""
    x = brew.conv(model, "image", "conv", 2, 4, 2)
    x = brew.spatial_bn(model, x, "norm", 4, is_test=False) if norm else x
    x = brew.fc(model, brew.tanh(model, x, "tanh"), "fc", 16, 3)
    table = model.create_param("table", [5, 3], ("XavierFill", {}))
    twins = [model.create_param(name, [3], ("XavierFill", {})) for name in "ab"]
    x = model.Add([model.Add([x, model.Gather([table, "ids"])]), model.Sum(twins)], "logits")
    _, loss = model.SoftmaxWithLoss([x, "label"], ["prob", "mean"])
    return [model.Scale(loss, "loss", scale=loss_scale)]


def with_norm(model, loss_scale):
    return forward(model, loss_scale, norm=True)


def update_by_hand(model):
    one, rate = (model.param_init_net.ConstantFill([], shape=[1], value=v) for v in (1.0, -0.5))
    for param in model.GetParams():
        gradient = model.param_to_grad[param]
        if isinstance(gradient, core.GradientSlice):
            model.ScatterWeightedSum([param, one, *gradient, rate], param)
        else:
            model.WeightedSum([param, one, gradient, rate], param)


def clipped_sgd(model):
    return optimizer.build_sgd(model, 0.5, max_gradient_norm=0.1)


def trained(towers, build=forward, **options):
    workspace.ResetWorkspace()
    doppio.set_seed(0)
    model = model_helper.ModelHelper("model")
    data_parallel_model.Parallelize_CPU(
        model, lambda model: None, build, devices=range(towers), **options
    )
    for name, values in BATCH.items():
        for tower, part in enumerate(np.split(values, towers)):
            workspace.FeedBlob(f"cpu_{tower}/{name}", part)
    data_parallel_model.RunInitNet(model)
    for param in model.GetParams():  # The random fills depend on the number of towers.
        shape = workspace.FetchBlob(param).shape
        workspace.FeedBlob(param, np.random.default_rng(1).random(shape, np.float32) - 0.3)
    data_parallel_model.RunNet(model, 3)
    return model


def parameters(model, tower):
    return workspace.FetchBlobs(model.GetAllParams(f"cpu_{tower}"))


@pytest.mark.parametrize(
    "options",
    [
        {"param_update_builder_fun": update_by_hand},
        {"param_update_builder_fun": update_by_hand, "shared_model": True},
        {"optimizer_builder_fun": clipped_sgd},
        {"optimizer_builder_fun": clipped_sgd, "optimize_gradient_memory": True},
        {"optimizer_builder_fun": clipped_sgd, "shared_model": True, "net_type": "simple"},
    ],
)
@pytest.mark.parametrize("norm", [False, True])
def test_towers_train_as_one(options, norm):
    options = options | {"build": with_norm if norm else forward, "combine_spatial_bn": norm}
    expected = parameters(trained(1, **options), 0)
    model = trained(3, **options)
    for tower in [0] if options.get("shared_model") else [0, 2]:
        actual = parameters(model, tower)
        assert len(actual) == len(expected)
        for values, reference in zip(actual, expected):
            np.testing.assert_allclose(values, reference, atol=2e-6)


def test_towers_start_alike_and_follow_a_checkpoint():
    model = trained(2, with_norm, optimizer_builder_fun=clipped_sgd)
    workspace.RunNetOnce(model.param_init_net)
    np.testing.assert_array_equal(*workspace.FetchBlobs(["cpu_0/fc_w", "cpu_1/fc_w"]))
    saved = data_parallel_model.GetCheckpointParams(model)
    assert {"cpu_0/fc_w", "cpu_0/norm_rm", "optimizer_iteration"} <= saved
    assert "cpu_1/fc_w" not in saved
    workspace.FeedBlob("cpu_0/a", np.float32([1, 2, 3]))
    data_parallel_model.FinalizeAfterCheckpoint(model)
    assert workspace.FetchBlob("cpu_1/a").tolist() == [1, 2, 3]
    (rate,) = data_parallel_model.GetLearningRateBlobNames(model)
    assert workspace.FetchBlob(rate) == -0.5


def test_the_first_tower_is_exported_without_its_scope():
    model = trained(2, with_norm, optimizer_builder_fun=clipped_sgd)
    net, params = data_parallel_model.ExtractPredictorNet(model, ["image"], ["fc"], None)
    assert "cpu_0/norm_riv" in params
    workspace.FeedBlob("image", BATCH["image"])
    workspace.RunNetOnce(net)
    assert workspace.FetchBlob("fc").shape == (6, 3)


def test_what_cannot_be_done_is_refused():
    with pytest.raises(doppio.Error, match="mpirun -n 2"):
        trained(1, optimizer_builder_fun=clipped_sgd, rendezvous={"num_shards": 2})
    with pytest.raises(TypeError, match="no option shared_modle"):
        trained(1, shared_modle=True)
    with pytest.raises(TypeError, match="list of losses"):
        trained(1, lambda model, scale: None, optimizer_builder_fun=clipped_sgd)
