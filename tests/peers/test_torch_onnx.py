"""A model with doppio.torch in it is exported to ONNX, and runs in a Predictor."""

import onnx
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import doppio.torch as ours
from doppio import workspace

exporters = pytest.mark.parametrize("dynamo", [False, True])


class Mappings(nn.Module):
    def __init__(self):
        super().__init__()
        self.alpha = nn.Parameter(torch.tensor(1.3))
        self.layer = nn.Linear(8, 8)

    def forward(self, x):
        x = ours.Sparsemax(dim=1)(self.layer(x)) + ours.entmax15(x) * x
        x = x + ours.entmax_bisect(x, self.alpha) + ours.entmax_bisect(x, 1.7, 0, n_iter=None)
        return x + ours.normmax_bisect(x, 3) + ours.budget_bisect(x, 2.5)


class Attending(nn.Module):
    def __init__(self):
        super().__init__()
        self.alpha = nn.Parameter(torch.tensor([1.2, 2.0]))
        self.layer = nn.Linear(8, 8)

    def forward(self, x):
        q = self.layer(x).reshape(x.size(0), -1, 2, 4).transpose(1, 2)
        shared = x[:, None, :, :4]
        seen = x[:, None, None, :, 0] >= x[:, :1, :1, None]
        y = ours.entmax_attention(q, q.cos(), q, is_causal=True, alpha=self.alpha)
        y = y + ours.entmax_attention(q, shared, shared, seen, scale=0.3, enable_gqa=True)
        return y.flatten(1).sum(1)[:, None, None] + ours.entmax_attention(x, x, x, x[0, :, 0])


def export(model, x, path, dynamo):
    if dynamo:
        free = {"dynamic_shapes": ({0: "batch", 1: "length"},)}
    else:
        free = {"dynamic_axes": {"x": {0: "batch", 1: "length"}}}
    torch.onnx.export(model, (x,), path, input_names=["x"], dynamo=dynamo, verbose=False, **free)
    return sorted(node.op_type for node in onnx.load(path).graph.node if node.domain == "doppio")


def assert_agrees(path, model, x, **tolerances):
    (y,) = workspace.Predictor.from_onnx(str(path)).run({"x": x.numpy()})
    assert_close(torch.from_numpy(y), model(x).detach(), **tolerances)


@exporters
@pytest.mark.parametrize(
    ("kind", "nodes"),
    [
        (Mappings, "BudgetBisect Entmax15 EntmaxBisect EntmaxBisect NormmaxBisect Sparsemax"),
        (Attending, "Attention Attention Attention"),
    ],
)
def test_an_exported_model_runs_at_any_size(kind, nodes, dynamo, tmp_path):
    torch.manual_seed(0)
    model, path = kind().eval(), tmp_path / "model.onnx"
    assert export(model, torch.randn(3, 5, 8), path, dynamo) == nodes.split()
    for shape in [(3, 5, 8), (1, 1, 8), (4, 11, 8)]:
        assert_agrees(path, model, torch.randn(shape), rtol=1e-4, atol=1e-4)


@exporters
def test_float64_keeps_all_digits_of_alpha(dynamo, tmp_path):
    model, x = ours.EntmaxBisect(1.3).eval(), torch.randn(3, 5, 8, dtype=torch.float64)
    export(model, x, tmp_path / "model.onnx", dynamo)
    assert_agrees(tmp_path / "model.onnx", model, x, rtol=0, atol=1e-13)


class Branching(nn.Module):
    def forward(self, x):
        first, second = x.split(4, 2)
        y = torch.cond(
            x[0, 0, 0] > 0, lambda a, b: a.cos() + b, lambda a, b: a * b, (first * 2, second * 3)
        )
        return (
            torch.stack([piece * i for i, piece in enumerate(y.unbind(2))], 1)
            + y.chunk(2, 2)[1].sum()
        )


def test_branches_and_lists(tmp_path):
    model, path = Branching().eval(), tmp_path / "model.onnx"
    export(model, torch.randn(3, 5, 8), path, dynamo=True)
    for x in (torch.rand(3, 5, 8), -torch.rand(2, 9, 8)):
        assert_agrees(path, model, x, rtol=1e-4, atol=1e-4)
