"""The mappings that the entmax package solves by bisection."""

from __future__ import annotations

from torch import Tensor, nn

from doppio.torch._operators import mapping, split_parameter


def _bisection_mapping(
    op_type: str, x: Tensor, parameter: float | Tensor, dim: int, n_iter: int | None
) -> Tensor:
    given, value = split_parameter(parameter)
    return mapping(x, given, op_type, value, dim, n_iter)


def entmax_bisect(
    X: Tensor,
    alpha: float | Tensor = 1.5,
    dim: int = -1,
    n_iter: int | None = 50,
    ensure_sum_one: bool = True,
) -> Tensor:
    """Entmax for any alpha above 0. A tensor broadcasts to the rows, and has a gradient."""
    return _bisection_mapping("EntmaxBisect", X, alpha, dim, n_iter)


def sparsemax_bisect(
    X: Tensor, dim: int = -1, n_iter: int | None = 50, ensure_sum_one: bool = True
) -> Tensor:
    return entmax_bisect(X, 2, dim, n_iter)


def normmax_bisect(
    X: Tensor, alpha: float | Tensor = 2, dim: int = -1, n_iter: int | None = 50
) -> Tensor:
    """Normmax for an alpha above 1, which has no gradient."""
    return _bisection_mapping("NormmaxBisect", X, alpha, dim, n_iter)


def budget_bisect(
    X: Tensor, budget: float | Tensor = 2, dim: int = -1, n_iter: int | None = 50
) -> Tensor:
    """The nearest values from 0 to 1 that sum to `budget`, which has no gradient."""
    return _bisection_mapping("BudgetBisect", X, budget, dim, n_iter)


class SparsemaxBisect(nn.Module):
    def __init__(self, dim: int = -1, n_iter: int | None = None) -> None:
        super().__init__()
        self.dim, self.n_iter = dim, n_iter

    def forward(self, X: Tensor) -> Tensor:
        return sparsemax_bisect(X, self.dim, self.n_iter)


class EntmaxBisect(nn.Module):
    def __init__(self, alpha: float | Tensor = 1.5, dim: int = -1, n_iter: int = 50) -> None:
        super().__init__()
        self.alpha, self.dim, self.n_iter = alpha, dim, n_iter

    def forward(self, X: Tensor) -> Tensor:
        return entmax_bisect(X, self.alpha, self.dim, self.n_iter)


class NormmaxBisect(nn.Module):
    def __init__(self, alpha: float | Tensor = 2, dim: int = -1, n_iter: int = 50) -> None:
        super().__init__()
        self.alpha, self.dim, self.n_iter = alpha, dim, n_iter

    def forward(self, X: Tensor) -> Tensor:
        return normmax_bisect(X, self.alpha, self.dim, self.n_iter)


class BudgetBisect(nn.Module):
    def __init__(self, budget: float | Tensor = 2, dim: int = -1, n_iter: int = 50) -> None:
        super().__init__()
        self.budget, self.dim, self.n_iter = budget, dim, n_iter

    def forward(self, X: Tensor) -> Tensor:
        return budget_bisect(X, self.budget, self.dim, self.n_iter)
