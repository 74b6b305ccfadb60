"""Internal: first derivatives in PyTorch's own operations, which it can differentiate again.

They are those of kernels/entmax/backward-inl.h. A masked operand is replaced before it is used
as well as after, or its infinite derivative would turn into NaN.
"""

from __future__ import annotations

import math

import torch
from torch import Tensor

from doppio.torch._kernels import compute_type


def _logs(p: Tensor) -> Tensor:
    """log(p) on the support, and 0 off it."""
    return torch.where(p != 0, p, 1).log()


def _exp_remainder(w: Tensor) -> Tensor:
    """(exp(w) - 1 - w) / w^2, as a series where that would cancel."""
    is_small = w.abs() < 0.5
    small, large = torch.where(is_small, w, 0), torch.where(is_small, 1, w)
    series = torch.zeros_like(w)
    for n in range(15 if w.dtype == torch.float64 else 9, 1, -1):
        series = series * small + 1 / math.factorial(n)
    return torch.where(is_small, series, (large.expm1() - large) / large.square())


def _centred(s: Tensor, g: Tensor, dim: int) -> Tensor:
    """s (g - q), where q is the mean of g under the weights s."""
    g = torch.where(s != 0, g, 0)
    if s.size(dim) > 0:
        # One weight may dwarf the rest. Measuring g from its entry keeps g - q from cancelling.
        g = g - g.gather(dim, s.argmax(dim, keepdim=True)).detach()
    total = s.sum(dim, keepdim=True)
    return s * (g - (s / torch.where(total != 0, total, 1) * g).sum(dim, keepdim=True))


def _normmax_product(p: Tensor, g: Tensor, alpha: Tensor, dim: int) -> Tensor:
    if p.size(dim) == 0:
        return p * g
    logs, e = _logs(p), alpha - 1
    log_norm = torch.where(p != 0, alpha * logs, -math.inf).logsumexp(dim, keepdim=True) / alpha
    s = torch.where(p != 0, logs + e * (log_norm - logs), -math.inf).exp()
    g = torch.where(p != 0, g, 0)
    weighted = s * (g - (p * g).sum(dim, keepdim=True))
    return (weighted - p * weighted.sum(dim, keepdim=True)) / e


def _jacobian_product(op_type: str, p: Tensor, g: Tensor, alpha: Tensor, dim: int) -> Tensor:
    """Each mapping's Jacobian is symmetric, so this serves forward and reverse mode."""
    if op_type == "NormmaxBisect":
        return _normmax_product(p, g, alpha.detach(), dim)
    if op_type == "BudgetBisect":
        return _centred(torch.where((p > 0) & (p < 1), 1, p.detach() * 0), g, dim)
    return _centred(torch.where(p != 0, ((2 - alpha) * _logs(p)).exp(), 0), g, dim)


def _logit_shift(p: Tensor, alpha: Tensor) -> Tensor:
    """The change of the logits that moves entmax as a unit of alpha does."""
    logs, e = _logs(p), alpha - 1
    w = e * logs
    near_softmax = -logs.square() * (1 + (w - 1) * _exp_remainder(w))
    # The same plus 1 / e^2. A shift of all logits does nothing, and leaving it out keeps digits.
    far_from_softmax = (1 - w) * w.exp() / e.clamp(min=0.5).square()
    return torch.where(e > 0.5, far_from_softmax, near_softmax)


def _dloss_dalpha(p: Tensor, alpha: Tensor) -> Tensor:
    """The derivative of each row's loss by alpha, as a column."""
    logs = _logs(p)
    w = (alpha - 1) * logs
    remainder = _exp_remainder(w)
    terms = logs * (1 + w * remainder) / alpha - logs.square() * (1 + (w - 1) * remainder)
    return (p * terms).sum(1, keepdim=True) / alpha


def _in_compute_type(y: Tensor, given: Tensor | None, value: float) -> tuple[Tensor, Tensor]:
    """The probabilities and alpha, in the type to compute in."""
    p = y.to(compute_type(y))
    alpha = torch.full((), value, dtype=p.dtype, device=p.device) if given is None else given.to(p)
    return p, alpha


def _residuals(p: Tensor, labels: Tensor) -> Tensor:
    """The gradient of the loss by the logits."""
    return p - (torch.arange(p.size(1), device=p.device) == labels.unsqueeze(1)).to(p.dtype)


def mapping_backward(
    y: Tensor,
    dy: Tensor,
    given: Tensor | None,
    op_type: str,
    value: float,
    dim: int,
    with_alpha: bool,
) -> tuple[Tensor, Tensor]:
    p, alpha = _in_compute_type(y, given, value)
    dx = _jacobian_product(op_type, p, dy.to(p.dtype), alpha, dim)
    if given is None or not with_alpha:
        return dx.to(y.dtype), y.new_empty(0)
    return dx.to(y.dtype), (dx * _logit_shift(p, alpha)).sum_to_size(given.shape).to(given)


def mapping_tangent(
    y: Tensor,
    tx: Tensor | None,
    talpha: Tensor | None,
    given: Tensor | None,
    op_type: str,
    value: float,
    dim: int,
) -> Tensor:
    p, alpha = _in_compute_type(y, given, value)
    moved = torch.zeros_like(p) if tx is None else tx.to(p.dtype)
    if talpha is not None:
        moved = moved + talpha.to(p) * _logit_shift(p, alpha)
    return _jacobian_product(op_type, p, moved, alpha, dim).to(y.dtype)


def loss_backward(
    p: Tensor, labels: Tensor, dloss: Tensor, alpha: Tensor | None, ignore_index: int
) -> tuple[Tensor, Tensor]:
    kept = (labels != ignore_index).unsqueeze(1)
    wide, dloss = torch.where(kept, p, 0).to(compute_type(p)), torch.where(kept, dloss[:, None], 0)
    dx = (dloss * _residuals(wide, labels)).to(p.dtype)
    if alpha is None:
        return dx, p.new_empty(0)
    return dx, (dloss * _dloss_dalpha(wide, alpha.to(wide))).sum_to_size(alpha.shape).to(alpha)


def loss_tangent(
    p: Tensor,
    labels: Tensor,
    tx: Tensor | None,
    talpha: Tensor | None,
    alpha: Tensor | None,
    ignore_index: int,
) -> Tensor:
    wide = p.to(compute_type(p))
    tangent = torch.zeros_like(labels, dtype=wide.dtype).unsqueeze(1)
    if tx is not None:
        residuals = _residuals(wide, labels)
        tangent = (residuals * torch.where(residuals != 0, tx, 0)).sum(1, keepdim=True)
    if talpha is not None and alpha is not None:
        tangent = tangent + talpha.to(wide) * _dloss_dalpha(wide, alpha.to(wide))
    return torch.where(labels != ignore_index, tangent.squeeze(1), 0).to(p.dtype)
