"""Internal: doppio's operators as autograd functions."""

from __future__ import annotations

from typing import Any

import torch

from doppio import functional
from doppio._native import Error


def _call(op_type: str, tensors: list[torch.Tensor | None], args: dict[str, Any]) -> Any:
    inputs = [tensor.detach().resolve_neg() for tensor in tensors if tensor is not None]
    for tensor in inputs:
        if not tensor.is_cpu:
            raise Error(
                f"{op_type} got a tensor on {tensor.device}, and doppio has no CUDA back end yet; "
                "use .cpu()"
            )
    return getattr(functional, op_type)(*[tensor.contiguous() for tensor in inputs], **args)


def _gradients(
    op_type: str, tensors: list[torch.Tensor | None], args: dict[str, Any], with_alpha: bool
) -> tuple[Any, Any]:
    if with_alpha:
        return tuple(_call(f"{op_type}Gradient", tensors, {**args, "num_outputs": 2}))
    return _call(f"{op_type}Gradient", tensors, args), None


def parameter(
    name: str, value: float | torch.Tensor, x: torch.Tensor, args: dict[str, Any]
) -> torch.Tensor | None:
    """Returns alpha or the budget as an input, or else puts it into `args`."""
    dtype = torch.float64 if x.dtype == torch.float64 else torch.float32
    if isinstance(value, torch.Tensor):
        return value.to(dtype)
    # An argument is checked, and may select a faster kernel, but has only float32's digits.
    args[name] = float(value)
    if dtype == torch.float32 or float(torch.tensor(value, dtype=torch.float32)) == value:
        return None
    return torch.tensor(value, dtype=dtype)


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
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, dy: torch.Tensor) -> tuple[Any, ...]:
        y, alpha = ctx.saved_tensors
        with_alpha = ctx.op_type == "EntmaxBisect" and ctx.needs_input_grad[1]
        return *_gradients(ctx.op_type, [y, dy, alpha], ctx.args, with_alpha), None, None


class Loss(torch.autograd.Function):
    """Returns the losses, and the probabilities, which have no gradient."""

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
        ctx.mark_non_differentiable(p)
        ctx.set_materialize_grads(False)
        ctx.op_type, ctx.args = op_type, args
        return loss, p

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, dloss: torch.Tensor | None, _: None) -> tuple[Any, ...]:
        if dloss is None:
            return (None,) * 5
        p, labels, alpha = ctx.saved_tensors
        tensors = [p, labels, dloss, alpha]
        gradients = _gradients(ctx.op_type, tensors, ctx.args, ctx.needs_input_grad[1])
        return *gradients, None, None, None
