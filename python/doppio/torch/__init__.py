"""The entmax package's functions and modules on doppio's kernels, and entmax attention.

    from doppio.torch import entmax15    # in place of: from entmax import entmax15

Contiguous tensors are read in place, and results are not copied. `k` and `ensure_sum_one`
are accepted and have no effect: nothing is sorted, and rows always sum to 1.

They call custom operators, so they work under torch.compile, torch.export and torch.func.
"""

from doppio.torch.activations import Entmax15, Sparsemax, entmax15, sparsemax
from doppio.torch.attention import entmax_attention
from doppio.torch.losses import (
    Entmax15Loss,
    EntmaxBisectLoss,
    NormmaxBisectLoss,
    SparsemaxBisectLoss,
    SparsemaxLoss,
    entmax15_loss,
    entmax_bisect_loss,
    normmax_bisect_loss,
    sparsemax_bisect_loss,
    sparsemax_loss,
)
from doppio.torch.root_finding import (
    BudgetBisect,
    EntmaxBisect,
    NormmaxBisect,
    SparsemaxBisect,
    budget_bisect,
    entmax_bisect,
    normmax_bisect,
    sparsemax_bisect,
)

__all__ = [
    "BudgetBisect",
    "Entmax15",
    "Entmax15Loss",
    "EntmaxBisect",
    "EntmaxBisectLoss",
    "NormmaxBisect",
    "NormmaxBisectLoss",
    "Sparsemax",
    "SparsemaxBisect",
    "SparsemaxBisectLoss",
    "SparsemaxLoss",
    "budget_bisect",
    "entmax15",
    "entmax15_loss",
    "entmax_attention",
    "entmax_bisect",
    "entmax_bisect_loss",
    "normmax_bisect",
    "normmax_bisect_loss",
    "sparsemax",
    "sparsemax_bisect",
    "sparsemax_bisect_loss",
    "sparsemax_loss",
]
