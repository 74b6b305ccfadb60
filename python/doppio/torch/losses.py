"""The Fenchel-Young losses, of logits [N, C] and labels [N]."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from doppio._native import Error
from doppio.torch._autograd import Loss, parameter
from doppio.torch.root_finding import normmax_bisect

_IGNORED = -100
_REDUCTIONS = ("elementwise_mean", "mean", "sum", "none")


def _exact(op_type: str, x: Tensor, target: Tensor, return_support_size: bool) -> Any:
    loss, p = Loss.apply(x, None, target, op_type, {})
    return (loss, (p > 0).sum(1, keepdim=True)) if return_support_size else loss


def sparsemax_loss(
    X: Tensor, target: Tensor, k: int | None = None, return_support_size: bool = False
) -> Any:
    return _exact("SparsemaxLoss", X, target, return_support_size)


def entmax15_loss(
    X: Tensor, target: Tensor, k: int | None = None, return_support_size: bool = False
) -> Any:
    return _exact("Entmax15Loss", X, target, return_support_size)


def entmax_bisect_loss(
    X: Tensor, target: Tensor, alpha: float | Tensor = 1.5, n_iter: int = 50
) -> Tensor:
    """A tensor `alpha` is a scalar or [N, 1], and has a gradient."""
    args = {"n_iter": n_iter}
    return Loss.apply(X, parameter("alpha", alpha, X, args), target, "EntmaxBisectLoss", args)[0]


def sparsemax_bisect_loss(X: Tensor, target: Tensor, n_iter: int = 50) -> Tensor:
    return entmax_bisect_loss(X, target, 2, n_iter)


def normmax_bisect_loss(
    X: Tensor, target: Tensor, alpha: float | Tensor = 2, n_iter: int = 50
) -> Tensor:
    """Has no operator of its own. At its optimum, p can be held fixed for the gradient."""
    if X.ndim != 2 or target.shape != X.shape[:1] or target.is_floating_point():
        raise Error(
            f"the loss takes logits [N, C] and integer labels [N], not {list(X.shape)} and "
            f"{target.dtype} {list(target.shape)}"
        )
    p = normmax_bisect(X.detach(), alpha, 1, n_iter)
    z = X - X.detach().amax(1, keepdim=True)
    ignored = target == _IGNORED
    labelled = z.gather(1, target.masked_fill(ignored, 0).long().unsqueeze(1)).squeeze(1)
    mean = (p * z.masked_fill(p == 0, 0)).sum(1)
    with torch.no_grad():
        top = p.amax(1, keepdim=True)  # Taken out, or a high power would underflow.
        norm = (top * ((p / top) ** alpha).sum(1, keepdim=True) ** (1 / alpha)).squeeze(1)
    return (mean - labelled + 1 - norm.to(p.dtype)).masked_fill(ignored, 0)


class _ReducedLoss(nn.Module):
    def __init__(self, ignore_index: int, reduction: str) -> None:
        super().__init__()
        if reduction not in _REDUCTIONS:
            raise ValueError(f"reduction is {reduction!r}, but must be one of {_REDUCTIONS}")
        self.ignore_index, self.reduction = ignore_index, reduction

    def loss(self, X: Tensor, target: Tensor) -> Any:
        raise NotImplementedError

    def forward(self, X: Tensor, target: Tensor) -> Any:
        ignored = target == self.ignore_index
        if (target[~ignored] == _IGNORED).any():
            raise ValueError(f"a label is {_IGNORED}, but ignore_index is {self.ignore_index}")
        result = self.loss(X, target.masked_fill(ignored, _IGNORED))
        loss, *rest = result if isinstance(result, tuple) else (result,)
        if self.reduction == "sum":
            loss = loss.sum()
        elif self.reduction != "none":
            total = loss.sum(dtype=torch.promote_types(loss.dtype, torch.float32))
            loss = (total / (~ignored).sum().clamp(min=1)).to(loss.dtype)
        return (loss, *rest) if rest else loss


class SparsemaxLoss(_ReducedLoss):
    def __init__(
        self,
        k: int | None = None,
        ignore_index: int = -100,
        reduction: str = "elementwise_mean",
        return_support_size: bool = False,
    ) -> None:
        super().__init__(ignore_index, reduction)
        self.k, self.return_support_size = k, return_support_size

    def loss(self, X: Tensor, target: Tensor) -> Any:
        return sparsemax_loss(X, target, self.k, self.return_support_size)


class Entmax15Loss(_ReducedLoss):
    def __init__(
        self,
        k: int | None = 100,
        ignore_index: int = -100,
        reduction: str = "elementwise_mean",
        return_support_size: bool = False,
    ) -> None:
        super().__init__(ignore_index, reduction)
        self.k, self.return_support_size = k, return_support_size

    def loss(self, X: Tensor, target: Tensor) -> Any:
        return entmax15_loss(X, target, self.k, self.return_support_size)


class SparsemaxBisectLoss(_ReducedLoss):
    def __init__(
        self, n_iter: int = 50, ignore_index: int = -100, reduction: str = "elementwise_mean"
    ) -> None:
        super().__init__(ignore_index, reduction)
        self.n_iter = n_iter

    def loss(self, X: Tensor, target: Tensor) -> Tensor:
        return sparsemax_bisect_loss(X, target, self.n_iter)


class EntmaxBisectLoss(_ReducedLoss):
    def __init__(
        self,
        alpha: float | Tensor = 1.5,
        n_iter: int = 50,
        ignore_index: int = -100,
        reduction: str = "elementwise_mean",
    ) -> None:
        super().__init__(ignore_index, reduction)
        self.alpha, self.n_iter = alpha, n_iter

    def loss(self, X: Tensor, target: Tensor) -> Tensor:
        return entmax_bisect_loss(X, target, self.alpha, self.n_iter)


class NormmaxBisectLoss(_ReducedLoss):
    def __init__(
        self,
        alpha: float | Tensor = 2,
        n_iter: int = 50,
        ignore_index: int = -100,
        reduction: str = "elementwise_mean",
    ) -> None:
        super().__init__(ignore_index, reduction)
        self.alpha, self.n_iter = alpha, n_iter

    def loss(self, X: Tensor, target: Tensor) -> Tensor:
        return normmax_bisect_loss(X, target, self.alpha, self.n_iter)
