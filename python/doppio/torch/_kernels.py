"""Internal: what the operators of `torch.ops.doppio` compute, on tensors that hold data.

`op_type` names the mapping, such as "Sparsemax". Its alpha or budget is the tensor `given`, or
the number `value` if that is None. Attention's tensors are [batch, heads, length, width], and its
alpha is `given` or the number `alpha`.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from doppio import functional
from doppio._native import Error

WITHOUT_PARAMETER = ("Sparsemax", "Entmax15")


def compute_type(x: Tensor) -> torch.dtype:
    return torch.float64 if x.dtype == torch.float64 else torch.float32


def to_float32(value: float) -> float:
    """What an operator's argument keeps of it."""
    return float(np.float32(value))


def _call(op_type: str, *tensors: Tensor | None, **args: Any) -> Any:
    inputs = tuple([tensor.contiguous() for tensor in tensors if tensor is not None])
    for tensor in inputs:
        if not (tensor.is_cpu or tensor.is_cuda):
            raise Error(f"{op_type} got a tensor on {tensor.device}; use .cpu() or .cuda()")
    # Not functional's public call, which refuses to run while PyTorch traces.
    return functional._calls.find(op_type, inputs, args).forward.call(inputs, True)


def _parameter(
    x: Tensor, given: Tensor | None, op_type: str, value: float
) -> tuple[Tensor | None, dict[str, Any]]:
    """Returns alpha or the budget as an input, as an argument, or as both."""
    if op_type in WITHOUT_PARAMETER:
        return None, {}
    if given is not None:
        return given.to(x.device, compute_type(x)), {}
    # An argument is checked, and may select a faster kernel, but has only float32's digits.
    args = {"budget" if op_type == "BudgetBisect" else "alpha": value}
    if x.dtype != torch.float64 or (rounded := to_float32(value)) == value:
        return None, args
    return torch.tensor(value, dtype=x.dtype), {} if value > 1 >= rounded else args


def _gradients(
    op_type: str, inputs: list[Tensor | None], alpha: Tensor | None, /, **args: Any
) -> tuple[Tensor, Tensor]:
    """dX, and the gradient of `alpha`, which is empty if that is None."""
    if alpha is None:
        dx = _call(op_type, *inputs, **args)
        return dx, dx.new_empty(0)
    dx, dalpha = _call(op_type, *inputs, num_outputs=2, **args)
    return dx, dalpha.to(alpha)


def mapping(
    x: Tensor, given: Tensor | None, op_type: str, value: float, dim: int, n_iter: int | None
) -> Tensor:
    parameter, args = _parameter(x, given, op_type, value)
    return _call(op_type, x, parameter, axis=dim, n_iter=n_iter, **args)


def mapping_backward(
    y: Tensor,
    dy: Tensor,
    given: Tensor | None,
    op_type: str,
    value: float,
    dim: int,
    with_alpha: bool,
) -> tuple[Tensor, Tensor]:
    alpha, args = (None, {}) if op_type == "BudgetBisect" else _parameter(y, given, op_type, value)
    wanted = given if with_alpha else None
    return _gradients(f"{op_type}Gradient", [y, dy, alpha], wanted, axis=dim, **args)


def require_loss_inputs(x: Tensor, labels: Tensor) -> None:
    if x.ndim != 2 or labels.shape != x.shape[:1] or labels.is_floating_point():
        raise Error(
            f"the loss takes logits [N, C] and integer labels [N], not {list(x.shape)} and "
            f"{labels.dtype} {list(labels.shape)}"
        )


def loss(
    x: Tensor,
    labels: Tensor,
    given: Tensor | None,
    op_type: str,
    value: float,
    n_iter: int | None,
    ignore_index: int,
) -> tuple[Tensor, Tensor]:
    """Returns the losses and the probabilities."""
    if op_type == "NormmaxBisect":
        require_loss_inputs(x, labels)
        p = mapping(x, given, op_type, value, 1, n_iter)
        alpha = value if given is None else given.to(x.device, compute_type(x))
        return _normmax_loss(x, labels, p, alpha, ignore_index), p
    parameter, args = _parameter(x, given, op_type, value)
    losses, p = _call(
        f"{op_type}Loss", x, labels, parameter, n_iter=n_iter, ignore_index=ignore_index, **args
    )
    return losses, p


def _normmax_loss(
    x: Tensor, labels: Tensor, p: Tensor, alpha: float | Tensor, ignore_index: int
) -> Tensor:
    """It has no operator of its own."""

    def total(terms: Tensor) -> Tensor:
        return terms.cumsum(1)[:, -1:]  # In order, so that padding leaves the bits alone.

    p = p.to(compute_type(x))
    z = x.to(p.dtype) - x.amax(1, keepdim=True)
    ignored = labels == ignore_index
    labelled = z.gather(1, labels.masked_fill(ignored, 0).long().unsqueeze(1))
    top = p.amax(1, keepdim=True)  # Taken out, or a high power would underflow.
    norm = top * total(((p / top).log() * alpha).exp()) ** (1 / alpha)
    losses = total(p * z.masked_fill(p == 0, 0)) - labelled + 1 - norm
    return losses.squeeze(1).masked_fill(ignored, 0).to(x.dtype)


def loss_backward(
    p: Tensor, labels: Tensor, dloss: Tensor, alpha: Tensor | None, ignore_index: int
) -> tuple[Tensor, Tensor]:
    """dX is the same for every mapping, so `alpha` is given only for its own gradient."""
    parameter = None if alpha is None else alpha.to(p.device, compute_type(p))
    if labels.dtype != torch.int32:
        labels = labels.long()  # The normmax loss takes any integers.
    inputs = [p, labels, dloss, parameter]
    return _gradients("EntmaxBisectLossGradient", inputs, alpha, ignore_index=ignore_index)


def _unexpanded(mask: Tensor | None) -> Tensor | None:
    """Undoes `expand` before the keys: the kernels broadcast a mask, and need no large copy."""
    if mask is None or mask.is_contiguous():
        return mask
    return mask[tuple(slice(1 if stride == 0 else None) for stride in mask.stride()[:-1])]


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    given: Tensor | None,
    alpha: float,
    scale: float | None,
    causal: bool,
    with_support: bool,
) -> tuple[Tensor, Tensor]:
    """Returns Y and the operator's Support, whose rows are empty unless it is asked for."""
    inputs = (q, k, v, _unexpanded(mask), given)
    args = {"alpha": alpha if given is None else None, "scale": scale, "causal": causal}
    if not with_support:
        return _call("Attention", *inputs, **args), q.new_empty(*q.shape[:3], 0, dtype=torch.int32)
    y, support = _call("Attention", *inputs, num_outputs=2, **args)
    return y, support


def attention_backward(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    given: Tensor | None,
    support: Tensor,
    dy: Tensor,
    alpha: float,
    scale: float | None,
    causal: bool,
    with_mask: bool,
    with_alpha: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """The gradients of the first five. Those of the mask and alpha are empty unless asked for."""
    if support.size(3) == 0:  # No gradient was foreseen, as in a graph captured for inference.
        _, support = attention(q, k, v, mask, given, alpha, scale, causal, with_support=True)
    dq, dk, dv, *rest = _call(
        "AttentionGradient",
        *(q, k, v, support, dy, mask if with_mask else _unexpanded(mask), given),
        num_outputs=3 + with_mask + with_alpha,
        alpha=alpha if given is None else None,
        scale=scale,
        causal=causal,
        mask_gradient=with_mask or mask is None,
    )
    dmask = rest[0] if with_mask else q.new_empty(0)
    return dq, dk, dv, dmask, rest[-1] if with_alpha else q.new_empty(0)
