"""Internal: registers the custom operators `torch.ops.doppio.*`, which a captured graph holds.

`torch.library.register_autograd` has no forward mode and does not serve torch.func. So each
operator has kernels of its own for the two dispatch keys at which PyTorch differentiates.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, autograd

from doppio._native import Error
from doppio.torch import _formulas, _kernels, _onnx
from doppio.torch._autograd import Attention, Loss, Mapping

_library = torch.library.Library("doppio", "DEF")


def _declare(name: str, annotated: Callable[..., Any]) -> None:
    schema = torch.library.infer_schema(annotated, mutates_args=(), op_name=name)
    _library.define(schema, tags=(torch.Tag.pt2_compliant_tag,))


def define_composite(name: str, function: Callable[..., Any]) -> None:
    """An operator that only calls others. Its function may branch on shapes, even when traced."""
    _declare(name, function)
    for key in ("CompositeImplicitAutograd", "FuncTorchDynamicLayerFrontMode"):
        _library.impl(name, function, key)


def _define(kernel: Callable[..., Any], shapes: Callable[..., Any]) -> Any:
    """The kernel's name and annotations are the operator's."""
    name = kernel.__name__
    _declare(name, kernel)
    _library.impl(name, kernel, "CompositeExplicitAutograd")

    def fake(first: Tensor, *rest: Any) -> Any:
        if not first.is_floating_point():
            raise Error(f"doppio.torch takes floating-point logits, not {first.dtype}")
        if not first.is_meta and any(isinstance(arg, Tensor) and arg.is_meta for arg in rest):
            raise Error(f"the logits are on {first.device}, but another tensor is on meta")
        return shapes(first, *rest)

    torch.library.register_fake(f"doppio::{name}", fake, lib=_library)
    return getattr(torch.ops.doppio, name).default


def _define_forward(kernel: Callable[..., Any], shapes: Callable[..., Any], rules: Any) -> Any:
    operator = _define(kernel, shapes)
    _library.impl(operator, rules.apply, "FuncTorchDynamicLayerFrontMode")
    # Outside torch.func, `apply` would only inspect a signature, which takes longer than the rest.
    _library.impl(operator, super(autograd.Function, rules).apply, "Autograd")
    return operator


def needs_gradient(tensor: Tensor | None) -> bool:
    return tensor is not None and tensor.requires_grad and torch.is_grad_enabled()


def _is_differentiated(arg: Any) -> bool:
    if not isinstance(arg, Tensor):
        return False
    has_tangent = autograd.forward_ad.unpack_dual(arg).tangent is not None
    return has_tangent or needs_gradient(arg)


def _define_backward(
    kernel: Callable[..., Any], shapes: Callable[..., Any], formula: Callable[..., Any]
) -> None:
    """The formula takes the kernel's place wherever the gradient may be differentiated again."""
    operator = _define(kernel, shapes)

    def kernel_or_formula(*args: Any) -> Any:
        if any(map(_is_differentiated, args)):
            return formula(*args)
        with torch._C._AutoDispatchBelowAutograd():
            return operator(*args)

    _library.impl(operator, formula, "FuncTorchDynamicLayerFrontMode")
    _library.impl(operator, kernel_or_formula, "Autograd")


def _mapping_shapes(x: Tensor, given: Tensor | None, *args: Any) -> Tensor:
    _, _, dim, _ = args
    row_shape = list(x.shape)
    row_shape[dim] = 1
    if given is not None:
        given.expand(row_shape)  # Raises if it does not fit.
    return x.new_empty(x.shape)


def _loss_shapes(x: Tensor, labels: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    _kernels.require_loss_inputs(x, labels)
    return x.new_empty(labels.shape), x.new_empty(x.shape)


def _gradient_shapes(p: Tensor, alpha: Tensor | None) -> tuple[Tensor, Tensor]:
    return p.new_empty(p.shape), p.new_empty(0) if alpha is None else alpha.new_empty(alpha.shape)


def _attention_shapes(q: Tensor, k: Tensor, v: Tensor, *args: Any) -> tuple[Tensor, Tensor]:
    _, given, alpha, _, _, with_support = args
    # As in operators/attention/attention.cc.
    is_sparse = given is not None or _kernels.to_float32(alpha) > 1
    capacity = torch.sym_min(k.size(2) // 4, 127) if is_sparse else 0
    support = q.new_empty(*q.shape[:3], 1 + capacity if with_support else 0, dtype=torch.int32)
    return q.new_empty(*q.shape[:3], v.size(3)), support


def _attention_gradient_shapes(*args: Any) -> tuple[Tensor, ...]:
    inputs, wanted = args[:5], (True, True, True, *args[-2:])
    return tuple(
        x.new_empty(x.shape) if w else args[0].new_empty(0) for x, w in zip(inputs, wanted)
    )


mapping = _define_forward(_kernels.mapping, _mapping_shapes, Mapping)
loss = _define_forward(_kernels.loss, _loss_shapes, Loss)
attention = _define_forward(_kernels.attention, _attention_shapes, Attention)
_onnx.register()
_define_backward(
    _kernels.mapping_backward,
    lambda y, dy, given, op, value, dim, wanted: _gradient_shapes(y, given if wanted else None),
    _formulas.mapping_backward,
)
_define_backward(
    _kernels.loss_backward,
    lambda p, labels, dloss, alpha, ignore_index: _gradient_shapes(p, alpha),
    _formulas.loss_backward,
)
_define_backward(
    _kernels.attention_backward, _attention_gradient_shapes, _formulas.attention_backward
)


def split_parameter(parameter: float | Tensor) -> tuple[Tensor | None, float]:
    """Alpha or the budget, as the operators' `given` and `value`."""
    if isinstance(parameter, (Tensor, torch.fx.Proxy)):
        return parameter, 0.0
    return None, float(parameter)
