"""ShuffleNet V2, with the layers and blob names of caffe2.python.models.shufflenet."""

from __future__ import annotations

from typing import Any

from doppio import brew
from doppio.model_helper import ModelHelper
from doppio.models._classifier import MSRA, add_head

__all__ = ["create_shufflenet"]

# The number of each stage, its channels, and its units after the one that halves the image.
_STAGES = ((2, 116, 3), (3, 232, 7), (4, 464, 3))


def create_shufflenet(
    model: ModelHelper,
    data: Any,
    num_input_channels: int,
    num_labels: int,
    label: Any = None,
    is_test: bool = False,
    no_loss: bool = False,
) -> Any:
    """Returns the logits with `no_loss`; else the probabilities, and with a label also the loss."""

    def normalized_conv(x: Any, name: str, dim_in: int, dim_out: int, **window: int) -> Any:
        x = brew.conv(model, x, name, dim_in, dim_out, weight_init=MSRA, **window)
        return brew.spatial_bn(model, x, x + "_bn", dim_out, epsilon=1e-5, is_test=is_test)

    def pointwise(x: Any, name: str, dim_in: int, dim_out: int) -> Any:
        x = normalized_conv(x, name, dim_in, dim_out, kernel=1)
        return brew.relu(model, x, x)

    def depthwise(x: Any, name: str, dim: int, stride: int) -> Any:
        return normalized_conv(x, name, dim, dim, kernel=3, stride=stride, pad=1, group=dim)

    def unit(left: Any, right: Any, name: str, dim_in: int, half: int, stride: int) -> Any:
        right = pointwise(right, f"{name}_right_conv1", dim_in, half)
        right = depthwise(right, f"{name}_right_dwconv", half, stride)
        right = pointwise(right, f"{name}_right_conv2", half, half)
        both = brew.concat(model, [right, left], f"{name}_concat")
        return model.net.ChannelShuffle(both, f"{name}_ch_shuffle", group=2, order=order)

    order, channels = model.arg_scope["order"], 24
    x = brew.conv(model, data, "stage1_conv", num_input_channels, channels, 3, MSRA, stride=2)
    x = brew.max_pool(model, x, "stage1_pool", kernel=3, stride=2)
    for stage, width, repeats in _STAGES:
        name, half = f"stage{stage}_stride2", width // 2
        left = depthwise(x, f"{name}left_dwconv", channels, 2)  # Caffe2 has no "_" here.
        left = pointwise(left, f"{name}_left_conv1", channels, half)
        x, channels = unit(left, x, name, channels, half, 2), width
        for repeat in range(1, repeats + 1):
            name = f"stage{stage}_stride1_repeat{repeat}"
            left, right = model.net.Split(x, [f"{name}_left", f"{name}_right"], order=order)
            x = unit(left, right, name, half, half, 1)
    x = brew.conv(model, x, "conv5", channels, 1024, kernel=1)
    x = brew.average_pool(model, x, "avg_pool", kernel=7)
    return add_head(model, x, 1024, num_labels, label, no_loss)
