"""Internal: the rules by which autograd and torch.func go through `torch.ops.doppio`."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, autograd

from doppio.torch import _formulas, _onnx
from doppio.torch._kernels import require_loss_inputs

# Of the parameters, only its alpha has a derivative.
_LEARNED = "EntmaxBisect"


def _batch_first(tensor: Tensor, batch_dim: int | None, batch_size: int) -> Tensor:
    if batch_dim is None:
        return tensor.expand(batch_size, *tensor.shape)
    return tensor.movedim(batch_dim, 0)


def _batched_parameter(given: Tensor, batch_dim: int | None, x: Tensor) -> Tensor:
    """Lines it up with `x`, which has the batch first."""
    given = _batch_first(given, batch_dim, x.size(0))
    return given[(slice(None), *[None] * (x.ndim - given.ndim))]


def _outer_tangents() -> Any:
    """PyTorch turns forward mode off in `jvp`, which would make the jvp of a jvp zero."""
    return autograd.forward_ad._set_fwd_grad_enabled(True)


def _primal(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else autograd.forward_ad.unpack_dual(tensor).primal


class Mapping(autograd.Function):
    @staticmethod
    def forward(*args: Any) -> Tensor:
        with torch._C._AutoDispatchBelowAutograd():
            if _onnx.is_captured_for_onnx(args[0]):
                return _onnx.capture_mapping(*args)
            return torch.ops.doppio.mapping.default(*args)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], y: Tensor) -> None:
        _, given, ctx.op_type, ctx.value, ctx.dim, _ = inputs
        alpha = None if ctx.op_type == "BudgetBisect" else given
        ctx.save_for_backward(y, alpha)
        ctx.save_for_forward(y, alpha)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Any, ...]:
        y, alpha = ctx.saved_tensors
        with_alpha = ctx.op_type == _LEARNED and ctx.needs_input_grad[1]
        dx, dalpha = torch.ops.doppio.mapping_backward.default(
            y, dy, alpha, ctx.op_type, ctx.value, ctx.dim, with_alpha
        )
        return dx, dalpha if with_alpha else None, None, None, None, None

    @staticmethod
    def jvp(ctx: Any, tx: Tensor | None, talpha: Tensor | None, *_: None) -> Tensor:
        y, alpha = ctx.saved_tensors
        talpha = talpha if ctx.op_type == _LEARNED else None
        with _outer_tangents():
            return _formulas.mapping_tangent(
                y, tx, talpha, _primal(alpha), ctx.op_type, ctx.value, ctx.dim
            )

    @staticmethod
    def vmap(info: Any, in_dims: tuple[Any, ...], *args: Any) -> tuple[Tensor, int]:
        x, given, op_type, value, dim, n_iter = args
        x = _batch_first(x, in_dims[0], info.batch_size)
        if not -x.ndim < dim < x.ndim - 1:
            raise IndexError(f"dim is {dim}, but X has {x.ndim - 1} dimensions")
        if in_dims[1] is not None:
            given = _batched_parameter(given, in_dims[1], x)
        dim = dim if dim < 0 else dim + 1
        return torch.ops.doppio.mapping.default(x, given, op_type, value, dim, n_iter), 0


class Loss(autograd.Function):
    """The second output, the probabilities, is what a second derivative goes through."""

    @staticmethod
    def forward(*args: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return torch.ops.doppio.loss.default(*args)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], outputs: tuple[Tensor, Tensor]) -> None:
        _, labels, alpha, ctx.op_type, ctx.value, _, ctx.ignore_index = inputs
        ctx.save_for_backward(outputs[1], labels, alpha)
        ctx.save_for_forward(outputs[1], labels, alpha)
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, dloss: Tensor | None, dp: Tensor | None) -> tuple[Any, ...]:
        p, labels, alpha = ctx.saved_tensors
        with_alpha = ctx.op_type == _LEARNED and ctx.needs_input_grad[2]
        dx = dalpha = None
        if dloss is not None:
            dx, dalpha = torch.ops.doppio.loss_backward.default(
                p, labels, dloss, alpha if with_alpha else None, ctx.ignore_index
            )
        if dp is not None:
            through_p = torch.ops.doppio.mapping_backward.default(
                p, dp, alpha, ctx.op_type, ctx.value, 1, with_alpha
            )
            dx, dalpha = through_p if dx is None else (dx + through_p[0], dalpha + through_p[1])
        return dx, None, dalpha if with_alpha else None, None, None, None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> tuple[Tensor, Tensor]:
        p, labels, alpha = ctx.saved_tensors
        tx, talpha = tangents[0], tangents[2] if ctx.op_type == _LEARNED else None
        with _outer_tangents():
            alpha = _primal(alpha)
            return (
                _formulas.loss_tangent(p, labels, tx, talpha, alpha, ctx.ignore_index),
                _formulas.mapping_tangent(p, tx, talpha, alpha, ctx.op_type, ctx.value, 1),
            )

    @staticmethod
    def vmap(info: Any, in_dims: tuple[Any, ...], *args: Any) -> tuple[Any, Any]:
        """The batch becomes more rows."""
        x, labels, alpha, *rest = args
        x = _batch_first(x, in_dims[0], info.batch_size)
        labels = _batch_first(labels, in_dims[1], info.batch_size)
        require_loss_inputs(x.new_empty(x.shape[1:]), labels.new_empty(labels.shape[1:]))
        if alpha is not None:
            alpha = _batched_parameter(alpha, in_dims[2], x).expand(*labels.shape, 1).flatten(0, 1)
        loss, p = torch.ops.doppio.loss.default(x.flatten(0, 1), labels.flatten(), alpha, *rest)
        return (loss.view(labels.shape), p.view(x.shape)), (0, 0)


class Attention(autograd.Function):
    """Its tensors come first: Q, K, V, the mask and alpha."""

    @staticmethod
    def forward(*args: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return torch.ops.doppio.attention.default(*args)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], outputs: tuple[Tensor, Tensor]) -> None:
        *tensors, alpha, scale, causal, _ = inputs
        ctx.arguments = alpha, scale, causal
        ctx.save_for_backward(*tensors, outputs[1])
        ctx.save_for_forward(*tensors, outputs[1])
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, dy: Tensor | None, _: None) -> tuple[Any, ...]:
        if dy is None:
            return (None,) * 9
        needed = ctx.needs_input_grad[:5]
        gradients = torch.ops.doppio.attention_backward.default(
            *ctx.saved_tensors, dy, *ctx.arguments, *needed[3:]
        )
        return *[g if need else None for g, need in zip(gradients, needed)], None, None, None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> tuple[Tensor, None]:
        tensors = ctx.saved_tensors[:5]
        with _outer_tangents():
            primals = map(_primal, tensors)
            return _formulas.attention_tangent(tangents[:5], *primals, *ctx.arguments), None

    @staticmethod
    def vmap(info: Any, in_dims: tuple[Any, ...], *args: Any) -> tuple[Any, Any]:
        """The batch becomes more heads, since each of those may have an alpha of its own."""
        count = info.batch_size
        heads = _batch_first(args[0], in_dims[0], count).size(2)

        def as_heads(x: Tensor | None, batch_dim: int | None, axis: int, broadcasts: bool) -> Any:
            if x is None or (broadcasts and batch_dim is None and x.size(axis) == 1):
                return x
            x = _batch_first(x, batch_dim, count).movedim(0, axis)
            if broadcasts:
                x = x.expand(*x.shape[: axis + 1], heads, *x.shape[axis + 2 :])
            return x.flatten(axis, axis + 1)

        outputs = torch.ops.doppio.attention.default(
            *[as_heads(x, dim, axis=1, broadcasts=False) for x, dim in zip(args[:3], in_dims)],
            as_heads(args[3], in_dims[3], axis=1, broadcasts=True),
            as_heads(args[4], in_dims[4], axis=0, broadcasts=True),
            *args[5:],
        )
        return tuple(output.unflatten(1, (count, heads)) for output in outputs), (1, 1)
