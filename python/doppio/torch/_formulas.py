"""Internal: first derivatives in PyTorch's own operations, which it can differentiate again.

They are those of kernels/entmax/backward-inl.h. A masked operand is replaced before it is used
as well as after, or its infinite derivative would turn into NaN.

Those of attention compute its weights again, and hold all of them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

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


def for_each_head(x: Tensor, heads: int) -> Tensor:
    """Repeats each of its heads for the group of query heads that shares it."""
    return x if x.size(-3) == heads else x.repeat_interleave(heads // x.size(-3), -3)


def _sum_groups(gradient: Tensor, x: Tensor) -> Tensor:
    """The gradient of `x`, from that of `for_each_head(x)`."""
    if gradient.size(1) != x.size(1):
        gradient = gradient.unflatten(1, (x.size(1), gradient.size(1) // x.size(1))).sum(2)
    return gradient.to(x.dtype)


class _DenseAttention:
    """Attention's operands in the type to compute in, and its weights. Autocast must be off."""

    def __init__(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        mask: Tensor | None,
        given: Tensor | None,
        alpha: float,
        scale: float | None,
        causal: bool,
    ) -> None:
        self.dtype, self.heads = compute_type(q), q.size(1)
        self.scale = 1 / math.sqrt(max(q.size(3), 1)) if scale is None else scale
        self.q, self.k, self.v = map(self.widened, (q, k, v))
        scores = self.scale * self.q @ self.k.mT
        if mask is not None:
            is_boolean = mask.dtype == torch.bool
            scores = torch.where(mask, scores, -math.inf) if is_boolean else scores + mask
        if causal:
            is_visible = torch.ones(scores.shape[2:], dtype=torch.bool, device=q.device).tril()
            scores = torch.where(is_visible, scores, -math.inf)
        # The arguments of the functions for mappings.
        self.entmax = (_by_head(given), "EntmaxBisect", alpha, 3)
        self.p = torch.ops.doppio.mapping.default(scores, *self.entmax, None)

    def widened(self, x: Tensor) -> Tensor:
        return for_each_head(x.to(self.dtype), self.heads)


def _by_head(alpha: Tensor | None) -> Tensor | None:
    return None if alpha is None else alpha[:, None, None]


def attention_with_dropout(q: Tensor, *args: Any, dropout_p: float) -> Tensor:
    with torch._C._DisableAutocast():
        dense = _DenseAttention(q, *args)
        return (torch.nn.functional.dropout(dense.p, dropout_p) @ dense.v).to(q.dtype)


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
    with torch._C._DisableAutocast():
        dense = _DenseAttention(q, k, v, mask, given, alpha, scale, causal)
        dy = dense.widened(dy)
        ds, dalpha = mapping_backward(dense.p, dy @ dense.v.mT, *dense.entmax, with_alpha)
        return (
            (dense.scale * (ds @ dense.k)).to(q.dtype),
            _sum_groups(dense.scale * (ds.mT @ dense.q), k),
            _sum_groups(dense.p.mT @ dy, v),
            ds.sum_to_size(mask.shape).to(mask)
            if mask is not None and with_mask
            else q.new_empty(0),
            dalpha[:, 0, 0] if with_alpha else q.new_empty(0),
        )


def attention_tangent(tangents: Sequence[Tensor | None], q: Tensor, *args: Any) -> Tensor:
    tq, tk, tv, tmask, talpha = tangents
    with torch._C._DisableAutocast():
        dense = _DenseAttention(q, *args)
        moved = torch.zeros_like(dense.p) if tmask is None else tmask.expand_as(dense.p)
        if tq is not None:
            moved = moved + dense.scale * dense.widened(tq) @ dense.k.mT
        if tk is not None:
            moved = moved + dense.scale * dense.q @ dense.widened(tk).mT
        ty = mapping_tangent(dense.p, moved, _by_head(talpha), *dense.entmax) @ dense.v
        return (ty if tv is None else ty + dense.p @ dense.widened(tv)).to(q.dtype)
