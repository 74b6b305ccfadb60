"""The options of Caffe2's optimisers, brew and ModelHelper are honoured or refused."""

import numpy as np
import pytest

import doppio
from doppio import brew, core, model_helper, optimizer, workspace
from doppio.proto import caffe2_pb2

ONES = ("ConstantFill", {"value": 1.0})
X = np.float32([[1, 2]])


def layer(**options):
    """The gradient of its weights is X, and that of its bias is 1."""
    model = model_helper.ModelHelper()
    y = brew.fc(model, "x", "y", 2, 1, weight_init=ONES, bias_init=ONES, **options)
    model.AddGradientOperators([model.AveragedLoss(y, "loss")])
    return model


def embedding():
    model = model_helper.ModelHelper()
    table = model.create_param("table", [5, 2], ONES)
    model.AddGradientOperators([model.SumElements(model.Gather([table, "ids"]))])
    return model


def start(model):
    workspace.FeedBlob("x", X)
    workspace.RunNetOnce(model.param_init_net)


def step(model):
    """Returns by how much the weights and the bias fell."""
    before = workspace.FetchBlobs(["y_w", "y_b"])
    workspace.RunNetOnce(model.net)
    return [old - new for old, new in zip(before, workspace.FetchBlobs(["y_w", "y_b"]))]


def first_step(model):
    start(model)
    return step(model)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("build", "options", "direction"),
    [
        (optimizer.build_sgd, {}, X),
        (optimizer.build_sgd, {"momentum": 0.5}, 1.5 * X),
        (optimizer.build_adagrad, {"epsilon": 1}, X / (X + 1)),
    ],
)
def test_lars_gives_each_parameter_its_own_rate(build, options, direction):
    model = layer()
    build(model, 0.5, lars=0.25, **options)
    weights, bias = first_step(model)
    assert_close(weights, 0.5 * direction / (np.sqrt(5 / 2) + 0.25))
    assert_close(bias, 0.5 * direction[0, 0] / 1.25)


@pytest.mark.parametrize("shapes_known", [True, False])
def test_adagrad_decays_no_parameter_of_one_axis(shapes_known):
    model = layer()
    if not shapes_known:  # As after AddParameter.
        model.param_shapes.clear()
    optimizer.build_adagrad(model, 1, epsilon=1, weight_decay=2, output_effective_lr_and_update=1)
    weights, bias = first_step(model)
    assert_close(weights, (X + 2) / (X + 3))
    assert_close(bias, 1 / 2)
    assert_close(workspace.FetchBlob("y_w_update"), -weights)
    assert_close(workspace.FetchBlob("y_b_effective_lr"), -1 / 2)


def test_an_injected_factor_scales_the_rate():
    model = layer()
    optimizer.build_sgd(model, 0.5, allow_lr_injection=True)
    assert first_step(model)[1] == 0.5
    optimizer.set_lr_injection(0.25)
    assert optimizer.get_lr_injection() == 0.25
    assert step(model)[1] == 0.125


def test_a_schedule_starts_at_iter_val_and_writes_the_named_blob():
    model = layer()
    optimizer.build_sgd(model, 1, policy="exp", gamma=0.5, iter_val=2, learning_rate_blob="rate")
    assert first_step(model)[1] == 0.125
    assert workspace.FetchBlob("rate") == -0.125


def test_a_rate_that_the_net_has_is_used():
    model = layer()
    rate = model.net.ConstantFill([], "rate", value=-0.25)
    optimizer.build_sgd(model, 1, learning_rate_blob=rate)
    assert first_step(model)[1] == 0.25


@pytest.mark.parametrize(
    ("build", "option", "value"),
    [
        (optimizer.build_adagrad, "counter_halflife", 10),
        (optimizer.build_adagrad, "ema_options", {"ema_alpha": 0.9}),
    ],
)
def test_an_option_that_is_not_implemented_is_refused_before_the_net_changes(build, option, value):
    model = embedding()
    before = str(model.Proto())
    with pytest.raises(doppio.Error, match=option):
        build(model, 0.1, **{option: value})
    assert str(model.Proto()) == before


def test_options_without_effect_are_silent(caplog):
    model = layer()
    off = {"rowWise": False, "counter_halflife": -1, "swa_options": None, "parameters": None}
    optimizer.build_adagrad(
        model, 1, epsilon=1, sparse_dedup_aggregator="sum", engine="SIMD", **off
    )
    assert first_step(model)[1] == 0.5
    assert not caplog.records


def test_what_caffe2_would_read_otherwise_is_refused():
    with pytest.raises(doppio.Error, match="negative"):
        optimizer.build_adam(layer(), -0.1)


def test_a_frozen_bias_stays():
    model = layer(freeze_bias=True, WeightInitializer=None)
    optimizer.build_sgd(model, 1)
    weights, bias = first_step(model)
    assert_close(weights, X)
    assert bias == 0


def test_the_arg_scope_of_a_model_reaches_each_layer_that_takes_it(caplog):
    scope = {"pad": 1, "no_bias": True, "weight_init": ONES, "epsilon": 3.0, "kernel": 2}
    model = model_helper.ModelHelper(arg_scope=scope)
    conv = brew.relu(model, brew.conv(model, "x", "conv", 2, 1, 1), "relu")
    brew.layer_norm(model, conv, "norm", 9)
    assert model.params == ["conv_w", "norm_scale", "norm_bias"]
    workspace.RunNetOnce(model.param_init_net)
    workspace.FeedBlob("x", X.reshape(1, 2, 1, 1))
    workspace.RunNetOnce(model.net)
    expected = np.pad([[3.0]], 1)
    assert_close(workspace.FetchBlob("conv")[0, 0], expected)
    assert_close(workspace.FetchBlob("norm_stdev"), np.sqrt(expected.var() + 3))
    assert not caplog.records


def test_transform_inputs_changes_what_a_convolution_reads():
    def negate_filters(model, name, inputs):
        inputs[1] = model.net.Negative(inputs[1], name + "_negated")

    model = model_helper.ModelHelper()
    brew.conv(model, "x", "conv", 2, 1, 1, transform_inputs=negate_filters)
    assert model.Proto().op[-1].input == ["x", "conv_negated", "conv_b"]


def test_brew_decays_only_the_weights_of_the_name_scope():
    model = model_helper.ModelHelper()
    weights = [model.create_param(name, [1], ONES, "WEIGHT") for name in ("a/w", "b/w")]
    model.AddGradientOperators([model.Sum(weights, "loss")])
    with core.NameScope("a"):
        brew.add_weight_decay(model, 0.5)
    optimizer.build_sgd(model, 1)
    start(model)
    workspace.RunNetOnce(model.net)
    assert workspace.FetchBlobs(weights) == [-0.5, 0]


def test_models_share_parameters_of_one_shape_but_no_gradients():
    first = layer()
    second = model_helper.ModelHelper(param_model=first)
    second.AddGradientOperators([brew.fc(second, "x", "z", 2, 1)])
    assert list(first.param_to_grad) == ["y_w", "y_b"]
    assert list(second.param_to_grad) == ["z_w", "z_b"]
    with pytest.raises(doppio.Error, match=r"'y_w' has the shape \[1, 2\]"):
        brew.fc(second, "x", "y", 3, 1)


def test_a_predictor_net_is_renamed_placed_and_cut():
    net = core.Net("net")
    y = net.Mul(["x", "w"], "y")
    net.Add([y, net.Relu("side", "extra")], y)
    gpu = core.DeviceOption(caffe2_pb2.CUDA, 1)
    cut, params = model_helper.ExtractPredictorNet(
        net.Proto(), ["x"], ["y"], gpu, {"x": "data", "w": "weight"}, disabled_inputs=["side"]
    )
    (op,) = cut.Proto().op
    assert (op.input, params, op.device_option.device_id) == (["data", "weight"], ["weight"], 1)
    assert cut.Proto().external_input == ["data", "weight"]
    assert net.Proto().op[0].input == ["x", "w"]
