"""The optimisers' classes and sparse forms, the regularizers, and the clipping of gradients."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from doppio import core, functional, model_helper, optimizer, regularizer, workspace
from doppio.modeling.gradient_clipping import GradientClipping

TABLE = np.float32([[3, -4], [1, 2], [6, 8]])


def table_model(ids=None):
    """The gradient is 1 for each element, or for each that is looked up."""
    model = model_helper.ModelHelper()
    table = model.create_param("table", [3, 2], ("GivenTensorFill", {"values": TABLE.ravel()}))
    rows = model.Gather([table, model.net.Const(np.int32(ids))]) if ids else table
    model.AddGradientOperators([model.SumElements(rows)])
    return model


def trained(model, steps=1):
    workspace.RunNetOnce(model.param_init_net)
    for _ in range(steps):
        workspace.RunNetOnce(model.net)
    return workspace.FetchBlob("table")


@pytest.mark.parametrize(
    ("build", "dense", "sparse"),
    [
        (optimizer.build_adagrad, {}, {"rowWise": True}),
        (optimizer.build_adagrad, {}, {"rowWise": True, "counter_halflife": 5}),
        (optimizer.build_adam, {}, {"rowWise": True}),
        (optimizer.build_adam, {"use_lr_adaption": True}, {"use_lr_adaption": True}),
        (optimizer.build_adadelta, {}, {}),
        (optimizer.build_wngrad, {}, {}),
        (optimizer.build_multi_precision_sgd, {"momentum": 0.5}, {"momentum": 0.5}),
        (lambda model, rate: optimizer.build_ftrl(model, alpha=rate), {}, {}),
    ],
)
def test_looking_up_every_row_trains_as_the_dense_form_does(build, dense, sparse):
    tables = []
    for ids, options in ((None, dense), ([2, 0, 1], sparse)):
        model = table_model(ids)
        build(model, 0.5, **options)
        tables.append(trained(model, 3))
    assert (tables[0] < TABLE).all()
    assert_allclose(*tables, rtol=1e-5)


@pytest.mark.parametrize(
    ("aggregator", "fall"), [(None, 1 / 2 + 0.414214), ("sum", 2 / 3), ("mean", 1 / 2)]
)
def test_repeated_rows_can_be_merged_first(aggregator, fall):
    model = table_model([1, 1])
    optimizer.build_adagrad(model, 1, epsilon=1, sparse_dedup_aggregator=aggregator)
    assert_allclose(TABLE - trained(model), [[0, 0], [fall, fall], [0, 0]], rtol=1e-5)


def test_wngrad_divides_by_a_growing_number():
    model = table_model()
    optimizer.build_wngrad(model, 1, moment_init=2, output_effective_lr_and_update=True)
    assert_allclose(TABLE - trained(model, 2), 1 / 2 + 1 / 5, rtol=1e-5)
    assert_allclose(workspace.FetchBlob("table_update"), -1 / 5, rtol=1e-5)


@pytest.mark.parametrize(("normalized", "rate"), [(1, 2 * (1 - 0.5 * 0.6)), (0, 2 - 0.5 * 6)])
def test_a_rate_adapts_to_the_agreement_of_two_directions(normalized, rate):
    inputs = np.float32([2]), np.float32([3, 4]), np.float32([2, 0])
    adapted = functional.LearningRateAdaption(
        *inputs, lr_alpha=0.5, normalized_lr_adaption=normalized
    )
    assert_allclose(adapted, rate, rtol=1e-6)


@pytest.mark.parametrize("step", [1, 5, 6])
def test_rectified_adam_starts_with_plain_steps_and_then_damps(step):
    one, earlier = np.float32([1]), np.int64([step - 1])
    moment = np.float32(1 - 0.9**earlier)  # Every gradient has been 1.
    inputs = one, moment, moment, np.int32([0]), one, one, earlier
    *_, direction = functional.SparseAdam(
        *inputs, beta2=0.9, epsilon=0, enableRAdam=1, num_outputs=4
    )
    now = 19 - 2 * step * 0.9**step / (1 - 0.9**step)
    damped = step > 5 and np.sqrt((now - 4) * (now - 2) * 19 / (15 * 17 * now))
    assert_allclose(direction, damped or 1, rtol=1e-5)


def test_an_optimizer_is_called_for_one_parameter_or_named_by_it():
    model = table_model()
    sgd = optimizer.SgdOptimizer(0.25, momentum=0.5, nesterov=False)
    sgd.scale_learning_rate(2)
    sgd(model.net, model.param_init_net, "table", model.param_to_grad["table"])
    assert_allclose(TABLE - trained(model, 2), 0.5 + 0.75)
    assert sgd.get_auxiliary_parameters() == (["table_momentum"], ["optimizer_iteration"])

    model = table_model()
    model.GetOptimizationParamInfo()[0].optimizer = optimizer.SgdOptimizer(2)
    optimizer.build_adam(model, 0.1)
    assert_allclose(TABLE - trained(model), 2)


@pytest.mark.parametrize(
    ("options", "fall"),
    [
        ({"grad_clip_method": "by_value", "clip_max": 0.25}, 0.25),
        ({"grad_clip_method": "by_norm", "clip_threshold": 1}, 6**-0.5),
        (
            {"grad_clip_method": "by_norm", "clip_norm_type": "l1_norm", "use_parameter_norm": 1},
            0.4,
        ),
        ({"grad_clip_method": "by_norm", "blobs_to_exclude": ["table"]}, 1),
    ],
)
def test_gradients_are_clipped(options, fall):
    model = table_model()
    GradientClipping(**options)(model.net, grad_map=model.param_to_grad)
    optimizer.build_sgd(model, 1)
    assert_allclose(TABLE - trained(model), fall, rtol=1e-5)


@pytest.mark.parametrize(
    ("penalty", "value", "slope"),
    [
        (regularizer.L1Norm(2), 48, 2 * np.sign(TABLE)),
        (regularizer.L2Norm(2), 260, 4 * TABLE),
        (regularizer.ElasticNet(1, 1), 154, np.sign(TABLE) + 2 * TABLE),
        (regularizer.GroupL1Norm(1, [2]), 260**0.5, TABLE / 65**0.5),
    ],
)
def test_penalties_have_gradients(penalty, value, slope):
    net = core.Net("penalty")
    loss = penalty(net, None, "table", by=regularizer.RegularizationBy.ON_LOSS)
    gradients = net.AddGradientOperators([loss])
    workspace.FeedBlob("table", TABLE)
    workspace.RunNetOnce(net)
    assert_allclose(workspace.FetchBlob(loss), [value], rtol=1e-6)
    assert_allclose(workspace.FetchBlob(gradients["table"]), slope, rtol=1e-5)


@pytest.mark.parametrize(
    ("constraint", "rows"),
    [
        (regularizer.MaxNorm(5), [[3, -4], [3, 4]]),
        (regularizer.ConstantNorm(10), [[6, -8], [6, 8]]),
        (regularizer.SparseL2Norm(0.5), [[1.5, -2], [3, 4]]),
        (regularizer.BoundedGradientProjection(ub=0.5), [[0.5, -4], [0.5, 0.5]]),
    ],
)
def test_constraints_touch_only_the_updated_rows(constraint, rows):
    model = table_model([0, 2])
    gradient = model.param_to_grad["table"]
    constraint(model.net, None, "table", gradient, by=regularizer.RegularizationBy.AFTER_OPTIMIZER)
    assert_allclose(trained(model), [rows[0], TABLE[1], rows[1]], rtol=1e-6)
