"""ResNet and ResNeXt, with the layers and blob names of caffe2.python.models.resnet."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from doppio import _native, brew
from doppio.model_helper import ModelHelper
from doppio.models._classifier import MSRA, add_head

__all__ = ["ResNetBuilder", "create_resnet50", "create_resnet_32x32", "create_resnext"]

# For each depth, the blocks in the four stages and the channels after the first stage.
_STAGES = {
    18: ((2, 2, 2, 2), 64),
    34: ((3, 4, 6, 3), 64),
    50: ((3, 4, 6, 3), 256),
    101: ((3, 4, 23, 3), 256),
    152: ((3, 8, 36, 3), 256),
    200: ((3, 24, 36, 3), 256),
}


@dataclass
class ResNetBuilder:
    """Appends layers and residual blocks to `prev_blob`, which then is their result."""

    model: ModelHelper
    prev_blob: Any
    no_bias: bool
    is_test: bool
    bn_epsilon: float = 1e-5
    bn_momentum: float = 0.9
    # They number the block, and the convolution within it.
    comp_count: int = field(default=0, init=False)
    comp_idx: int = field(default=0, init=False)

    def add_conv(
        self,
        in_filters: int,
        out_filters: int,
        kernel: int,
        stride: int = 1,
        group: int = 1,
        pad: int = 0,
    ) -> Any:
        self.comp_idx += 1
        window = {"kernel": kernel, "stride": stride, "group": group, "pad": pad}
        self.prev_blob = self._conv(
            self.prev_blob, self._name("conv"), in_filters, out_filters, **window
        )
        return self.prev_blob

    def add_spatial_bn(self, num_filters: int) -> Any:
        self.prev_blob = self._norm(
            self.prev_blob, self._name("spatbn"), num_filters, self.bn_epsilon
        )
        return self.prev_blob

    def add_relu(self) -> Any:
        return brew.relu(self.model, self.prev_blob, self.prev_blob)

    def add_bottleneck(
        self,
        input_filters: int,
        base_filters: int,
        output_filters: int,
        stride: int = 1,
        group: int = 1,
        spatial_batch_norm: bool = True,
    ) -> int:
        """Three convolutions, of which the middle one is 3 by 3. Returns `output_filters`."""
        path = [
            (base_filters, 1, 1, 1),
            (base_filters, 3, stride, group),
            (output_filters, 1, 1, 1),
        ]
        self._add_block(input_filters, path, stride, spatial_batch_norm, self.bn_epsilon)
        return output_filters

    def add_simple_block(
        self,
        input_filters: int,
        num_filters: int,
        down_sampling: bool = False,
        spatial_batch_norm: bool = True,
    ) -> None:
        """Two convolutions of 3 by 3."""
        stride = 2 if down_sampling else 1
        path = [(num_filters, 3, stride, 1), (num_filters, 3, 1, 1)]
        self._add_block(input_filters, path, stride, spatial_batch_norm, shortcut_epsilon=1e-3)

    def _add_block(
        self,
        input_filters: int,
        path: list[tuple[int, int, int, int]],
        stride: int,
        normalize: bool,
        shortcut_epsilon: float,
    ) -> None:
        """`path` has the filters, kernel, stride and groups of each convolution."""
        shortcut, channels, self.comp_idx = self.prev_blob, input_filters, 0
        for filters, kernel, step, groups in path:
            if self.comp_idx:
                self.add_relu()
            self.add_conv(channels, filters, kernel, step, groups, pad=kernel // 2)
            if normalize:
                self.add_spatial_bn(filters)
            channels = filters
        if channels != input_filters:
            name = f"shortcut_projection_{self.comp_count}"
            shortcut = self._conv(shortcut, name, input_filters, channels, kernel=1, stride=stride)
            if normalize:
                shortcut = self._norm(shortcut, f"{name}_spatbn", channels, shortcut_epsilon)
        self.prev_blob = brew.sum(self.model, [shortcut, self.prev_blob], self._name("sum"))
        self.add_relu()
        self.comp_idx += 1
        self.comp_count += 1

    def _name(self, kind: str) -> str:
        return f"comp_{self.comp_count}_{kind}_{self.comp_idx}"

    def _conv(self, x: Any, name: str, *channels: int, **window: int) -> Any:
        options = {"weight_init": MSRA, "no_bias": self.no_bias, **window}
        return brew.conv(self.model, x, name, *channels, **options)

    def _norm(self, x: Any, name: str, channels: int, epsilon: float) -> Any:
        options = {"epsilon": epsilon, "momentum": self.bn_momentum, "is_test": self.is_test}
        return brew.spatial_bn(self.model, x, name, channels, **options)


def create_resnet_32x32(
    model: ModelHelper,
    data: Any,
    num_input_channels: int,
    num_groups: int,
    num_labels: int,
    is_test: bool = False,
) -> Any:
    """For CIFAR: three stages of 2 * `num_groups` simple blocks. Returns the probabilities."""
    x = brew.conv(model, data, "conv1", num_input_channels, 16, kernel=3, stride=1)
    x = brew.spatial_bn(model, x, "conv1_spatbn", 16, epsilon=1e-3, is_test=is_test)
    blocks = ResNetBuilder(model, brew.relu(model, x, "relu1"), no_bias=False, is_test=is_test)
    widths = [16] + [width for width in (16, 32, 64) for _ in range(2 * num_groups)]
    for before, after in zip(widths, widths[1:]):
        blocks.add_simple_block(before, after, down_sampling=after != before)
    x = brew.average_pool(model, blocks.prev_blob, "final_avg", kernel=8, stride=1)
    return brew.softmax(model, brew.fc(model, x, "last_out", 64, num_labels), "softmax")


def create_resnext(
    model: ModelHelper,
    data: Any,
    num_input_channels: int,
    num_labels: int,
    num_layers: int,
    num_groups: int,
    num_width_per_group: int,
    label: Any = None,
    is_test: bool = False,
    no_loss: bool = False,
    no_bias: bool = True,
    conv1_kernel: int = 7,
    conv1_stride: int = 2,
    final_avg_kernel: int = 7,
    log: Any = None,
    bn_epsilon: float = 1e-5,
    bn_momentum: float = 0.9,
) -> Any:
    """Returns the logits with `no_loss`; else the probabilities, and with a label also the loss.

    As in Caffe2, every depth has bottlenecks, the last pooling is global whatever
    `final_avg_kernel` is, and `bn_epsilon` and `bn_momentum` reach only the first layer.
    """
    if num_layers not in _STAGES:
        raise _native.Error(f"num_layers is {num_layers}, but must be one of {list(_STAGES)}")
    depths, first_width = _STAGES[num_layers]
    window = {"kernel": conv1_kernel, "stride": conv1_stride, "pad": 3}
    x = brew.conv(
        model, data, "conv1", num_input_channels, 64, weight_init=MSRA, no_bias=no_bias, **window
    )
    norm = {"epsilon": bn_epsilon, "momentum": bn_momentum, "is_test": is_test}
    x = brew.spatial_bn(model, x, "conv1_spatbn_relu", 64, **norm)
    x = brew.max_pool(model, brew.relu(model, x, x), "pool1", kernel=3, stride=2, pad=1)
    blocks, channels = ResNetBuilder(model, x, no_bias, is_test), 64
    for stage, depth in enumerate(depths):
        inner, outer = num_groups * num_width_per_group << stage, first_width << stage
        for block in range(depth):
            stride = 2 if stage and not block else 1
            channels = blocks.add_bottleneck(channels, inner, outer, stride, num_groups)
    x = brew.average_pool(model, blocks.prev_blob, "final_avg", global_pooling=True)
    return add_head(model, x, channels, num_labels, label, no_loss)


def create_resnet50(
    model: ModelHelper,
    data: Any,
    num_input_channels: int,
    num_labels: int,
    label: Any = None,
    is_test: bool = False,
    no_loss: bool = False,
    no_bias: bool = False,
    **kwargs: Any,
) -> Any:
    """Other keywords are those of create_resnext."""
    options = label, is_test, no_loss, no_bias
    return create_resnext(
        model, data, num_input_channels, num_labels, 50, 1, 64, *options, **kwargs
    )
