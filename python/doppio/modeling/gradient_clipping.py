"""Clips each parameter's gradient by itself, as in caffe2.python.modeling.gradient_clipping."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from doppio import _native
from doppio._graph.blobs import GradientSlice
from doppio._graph.net import Net
from doppio._graph.scopes import DeviceScope

__all__ = ["GradientClipping"]


@dataclass
class GradientClipping:
    """Call it on a net between the gradients and the updates. Sparse gradients are left alone.

    With `use_parameter_norm`, the threshold is multiplied by the parameter's norm.
    """

    BY_NORM = "by_norm"
    BY_VALUE = "by_value"
    L1_NORM = "l1_norm"
    L2_NORM = "l2_norm"

    grad_clip_method: str
    clip_norm_type: str | None = L2_NORM
    clip_threshold: float = 0.1
    use_parameter_norm: bool = False
    compute_norm_ratio: bool = False
    clip_max: float = 1
    clip_min: float = -1
    blobs_to_include: Collection[Any] | None = None
    blobs_to_exclude: Collection[Any] | None = None

    def __post_init__(self) -> None:
        by_norm = self.grad_clip_method == self.BY_NORM
        if not by_norm and self.grad_clip_method != self.BY_VALUE:
            raise _native.Error(f"cannot clip {self.grad_clip_method!r}, only by_norm or by_value")
        if by_norm and self.clip_norm_type not in (self.L1_NORM, self.L2_NORM):
            raise _native.Error(f"the norm is {self.clip_norm_type!r}, not l1_norm or l2_norm")

    def modify_net(
        self,
        net: Net,
        init_net: Net | None = None,
        grad_map: Mapping[Any, Any] | None = None,
        blob_to_device: Mapping[Any, Any] | None = None,
        modify_output_record: bool = False,
    ) -> None:
        if grad_map is None:
            raise _native.Error("clipping needs grad_map, such as a model's param_to_grad")
        for param in grad_map if self.blobs_to_include is None else self.blobs_to_include:
            if param in (self.blobs_to_exclude or ()) or isinstance(grad_map[param], GradientSlice):
                continue
            device = (blob_to_device or {}).get(param)
            with nullcontext() if device is None else DeviceScope(device):
                self._clip(net, param, grad_map[param])

    __call__ = modify_net

    def _clip(self, net: Net, param: Any, gradient: Any) -> None:
        if self.grad_clip_method == self.BY_VALUE:
            net.Clip(gradient, gradient, min=float(self.clip_min), max=float(self.clip_max))
            return
        reduce = net.ReduceL1 if self.clip_norm_type == self.L1_NORM else net.ReduceL2
        measured = [gradient, param] if self.use_parameter_norm else [gradient]
        norms = [reduce(net.FlattenToVec(blob)) for blob in measured]
        if self.use_parameter_norm and self.compute_norm_ratio:
            net.Div(norms, net.NextScopedBlob(f"{param}_norm_ratio"))
        net.ClipTensorByScaling([gradient, *norms], gradient, threshold=float(self.clip_threshold))
