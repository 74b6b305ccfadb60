"""Internal: the rules by which autograd and torch.func go through `torch.ops.doppio`."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, autograd

from doppio.torch import _formulas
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
