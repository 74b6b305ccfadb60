"""The mappings with a fixed alpha."""

from __future__ import annotations

from typing import Any

from torch import Tensor, nn

from doppio.torch._operators import mapping


def _mapping(op_type: str, alpha: float, x: Tensor, dim: int, return_support_size: bool) -> Any:
    y = mapping(x, None, op_type, alpha, dim, None)
    return (y, (y > 0).sum(dim, keepdim=True)) if return_support_size else y


def sparsemax(
    X: Tensor, dim: int = -1, k: int | None = None, return_support_size: bool = False
) -> Any:
    """The nearest point of the simplex, along `dim`."""
    return _mapping("Sparsemax", 2.0, X, dim, return_support_size)


def entmax15(
    X: Tensor, dim: int = -1, k: int | None = None, return_support_size: bool = False
) -> Any:
    """Entmax at alpha = 1.5, along `dim`."""
    return _mapping("Entmax15", 1.5, X, dim, return_support_size)


class _FixedAlphaModule(nn.Module):
    def __init__(
        self, dim: int = -1, k: int | None = None, return_support_size: bool = False
    ) -> None:
        super().__init__()
        self.dim, self.k, self.return_support_size = dim, k, return_support_size


class Sparsemax(_FixedAlphaModule):
    def forward(self, X: Tensor) -> Any:
        return sparsemax(X, self.dim, self.k, self.return_support_size)


class Entmax15(_FixedAlphaModule):
    def forward(self, X: Tensor) -> Any:
        return entmax15(X, self.dim, self.k, self.return_support_size)
