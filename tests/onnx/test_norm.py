"""Softmax, the normalisations of images and vectors, and the losses."""

import numpy as np
import pytest
from models import check, load, model, node, normal

import doppio


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("opset", "axis", "row"), [(11, 1, (1, 2)), (13, 1, 1), (13, -1, 2)])
def test_rows_follow_the_opset(dtype, opset, axis, row):
    x = normal(2, 3, 5, dtype=dtype) + 1000
    shifted = x - x.max(row, keepdims=True)
    logarithms = shifted - np.log(np.exp(shifted).sum(row, keepdims=True))
    types = ["Softmax", "LogSoftmax", "Hardmax"]
    want = [np.exp(logarithms), logarithms, (shifted == 0).astype(dtype)]
    nodes = [node(t, "x", t, axis=axis) for t in types]
    check(nodes, {"x": x}, " ".join(types), want=want, opset=opset)


def standardized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def moments(*shape):
    scale, bias, mean, var = normal(4, *shape)
    return {"scale": scale, "bias": bias, "mean": mean, "var": np.abs(var)}


@pytest.mark.parametrize("shape", [(4, 3), (2, 3, 5), (2, 3, 4, 5)])
def test_batch_normalization(shape):
    feeds, inputs = {"x": normal(*shape)}, "x scale bias mean var"
    check(node("BatchNormalization", inputs, epsilon=0.5), feeds, weights=moments(3))
    training = node("BatchNormalization", inputs, "y m v", training_mode=1, momentum=0.75)
    check(training, feeds, "y m v", moments(3))


def test_batch_normalization_of_each_element():
    x, w = normal(2, 3, 5), moments(3, 5)
    want = [(x - w["mean"]) / np.sqrt(w["var"] + 1e-5) * w["scale"] + w["bias"]]
    each = node("BatchNormalization", "x scale bias mean var", spatial=0)
    check(each, {"x": x}, weights=w, want=want, opset=7)


@pytest.mark.parametrize(("opset", "scales"), [(18, 2), (21, 6)])
def test_group_normalization(opset, scales):
    x, w = normal(2, 6, 5), moments(scales)
    y = standardized(x.reshape(2, 2, -1), 2).reshape(2, scales, -1)
    want = [(y * w["scale"][:, None] + w["bias"][:, None]).reshape(x.shape)]
    groups = node("GroupNormalization", "x scale bias", num_groups=2)
    check(groups, {"x": x}, weights=w, want=want, opset=opset)


def test_other_normalizations():
    feeds = {"x": normal(4, 4, 3, 5)}
    check(node("InstanceNormalization", "x scale bias", epsilon=0.5), feeds, weights=moments(4))
    check(node("LRN", "x", size=3, alpha=0.5, beta=0.5, bias=2.0), feeds)
    check(node("MeanVarianceNormalization", "x"), feeds, opset=13)
    with pytest.raises(doppio.Error, match="odd"):
        load(model(node("LRN", "x", size=2), feeds))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_lp_normalization_of_short_vectors(dtype):
    x = np.array([[3e-15, -4e-15], [0, 0]], dtype)
    for p, norm in [(1, 7e-15), (2, 5e-15)]:
        check(node("LpNormalization", "x", p=p), {"x": x}, want=[x / dtype(norm)])


@pytest.mark.parametrize("op_type", ["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"])
@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize("inputs", ["x labels", "x labels w"])
def test_losses(op_type, reduction, inputs):
    labels = np.array([[0, 2], [1, 1], [2, 0], [2, 2]])
    feeds = {"x": normal(4, 3, 2), "labels": labels, "w": np.abs(normal(3))}
    check(node(op_type, inputs, reduction=reduction), feeds)
    feeds["labels"] = np.where(labels == 1, -100, labels)
    check(node(op_type, inputs, reduction=reduction, ignore_index=-100), feeds)
