"""Internal: doppio's operators as autograd functions."""

from __future__ import annotations

from typing import Any

import torch

from doppio import functional
from doppio._native import Error


def _call(op_type: str, tensors: list[torch.Tensor | None], args: dict[str, Any]) -> Any:
    inputs = [tensor.detach() for tensor in tensors if tensor is not None]
    for tensor in inputs:
        if not (tensor.is_cpu or tensor.is_cuda):
            raise Error(f"{op_type} got a tensor on {tensor.device}; use .cpu() or .cuda()")
    return getattr(functional, op_type)(*[tensor.contiguous() for tensor in inputs], **args)


class _Final(torch.autograd.Function):
    """Ties a gradient to what it came from, so that differentiating it again is an error.

    `once_differentiable` would silently drop the term that passes through the saved result.
    """

    @staticmethod
    def forward(ctx: Any, gradient: torch.Tensor, *sources: torch.Tensor | None) -> torch.Tensor:
        return gradient.view_as(gradient)

    @staticmethod
    def backward(ctx: Any, _: torch.Tensor) -> None:
        raise Error("doppio.torch has no second derivatives")


def _gradients(ctx: Any, tensors: list[torch.Tensor | None], with_alpha: bool) -> tuple[Any, Any]:
    """dX, and dAlpha or None."""
    results = _call(f"{ctx.op_type}Gradient", tensors, {**ctx.args, "num_outputs": 1 + with_alpha})
    gradients = list(results) if with_alpha else [results]
    if torch.is_grad_enabled():
        gradients = [_Final.apply(gradient, *tensors) for gradient in gradients]
    return gradients[0], gradients[1] if with_alpha else None


def parameter(
    name: str, value: float | torch.Tensor, x: torch.Tensor, args: dict[str, Any]
) -> torch.Tensor | None:
    """Returns alpha or the budget as an input, or else puts it into `args`."""
    dtype = torch.float64 if x.dtype == torch.float64 else torch.float32
    if isinstance(value, torch.Tensor):
        return value.to(x.device, dtype)
    # An argument is checked, and may select a faster kernel, but has only float32's digits.
    rounded = float(torch.tensor(value, dtype=torch.float32)) if dtype == torch.float64 else value
    if not value > 1 >= rounded:
        args[name] = float(value)
    return None if rounded == value else torch.tensor(value, dtype=dtype)


class Mapping(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: torch.Tensor, given: torch.Tensor | None, op_type: str, args: dict[str, Any]
    ) -> torch.Tensor:
        y = _call(op_type, [x, given], args)
        ctx.save_for_backward(y, None if op_type == "BudgetBisect" else given)
        ctx.op_type, ctx.args = op_type, args
        return y

    @staticmethod
    def backward(ctx: Any, dy: torch.Tensor) -> tuple[Any, ...]:
        y, alpha = ctx.saved_tensors
        with_alpha = ctx.op_type == "EntmaxBisect" and ctx.needs_input_grad[1]
        return *_gradients(ctx, [y, dy, alpha], with_alpha), None, None


class Loss(torch.autograd.Function):
    """Returns the losses, and the probabilities, which must not be differentiated."""

    @staticmethod
    def forward(
        ctx: Any,
        x: torch.Tensor,
        alpha: torch.Tensor | None,
        labels: torch.Tensor,
        op_type: str,
        args: dict[str, Any],
    ) -> tuple[torch.Tensor, torch.Tensor]:
        loss, p = _call(op_type, [x, labels, alpha], args)
        ctx.save_for_backward(p, labels, alpha)
        ctx.set_materialize_grads(False)
        ctx.op_type, ctx.args = op_type, args
        return loss, p

    @staticmethod
    def backward(ctx: Any, dloss: torch.Tensor | None, _: None) -> tuple[Any, ...]:
        if dloss is None:
            return (None,) * 5
        p, labels, alpha = ctx.saved_tensors
        with_alpha = ctx.needs_input_grad[1]
        return *_gradients(ctx, [p, labels, dloss, alpha], with_alpha), None, None, None
