"""doppio in a model that PyTorch compiles, exports or traces: the result is right, or refused."""

import io

import pytest
import torch
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import doppio
import doppio.torch as ours
from doppio import core, functional, workspace

needs_jit = pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="PyTorch has dropped it")


class Everything(nn.Module):
    """Every function and loss, with a learned alpha, a parameter from a shape and a mask."""

    def __init__(self):
        super().__init__()
        self.alpha = nn.Parameter(torch.tensor(1.3))
        self.mappings = nn.ModuleList(
            [ours.Sparsemax(), ours.Entmax15(0), ours.SparsemaxBisect(), ours.NormmaxBisect(3)]
        )
        names = ["Sparsemax", "Entmax15", "SparsemaxBisect", "NormmaxBisect"]
        self.losses = nn.ModuleList([getattr(ours, f"{n}Loss")(ignore_index=2) for n in names])

    def forward(self, x, labels):
        y = ours.entmax_bisect(x.T, self.alpha, dim=0).T + ours.budget_bisect(x, 2.5)
        for mapping in self.mappings:
            y = y + mapping(x)
        y = y + ours.entmax_attention(x, y, x.cos(), x[:, 0], is_causal=True, alpha=self.alpha)
        y = y + ours.entmax_attention(x[None], x, y, labels >= labels[0], scale=0.3)[0]
        loss = ours.entmax_bisect_loss(x, labels, self.alpha).sum()
        for criterion in self.losses:
            loss = loss + criterion(x, labels)
        return y * x + loss + ours.entmax15(x, return_support_size=True)[1]


def batch(rows, seed):
    generator = torch.Generator().manual_seed(seed)
    x = torch.randn(rows, 7, generator=generator, requires_grad=True)
    return x, torch.randint(7, (rows,), generator=generator)


def with_gradients(call, model, x, labels):
    y = call(x, labels)
    return y, torch.autograd.grad(y.square().sum(), [x, model.alpha])


def assert_same(captured, model, rows=5, owner=None):
    """On other inputs than those it was captured with. `owner` has the captured alpha."""
    inputs = batch(rows, seed=1)
    assert_close(
        with_gradients(captured, owner or model, *inputs),
        with_gradients(model, model, *inputs),
        rtol=1e-4,
        atol=1e-4,
    )


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


@pytest.mark.parametrize(("backend", "dynamic"), [("aot_eager", True), ("inductor", False)])
def test_compile_makes_one_graph(backend, dynamic):
    model = Everything()
    compiled = torch.compile(model, fullgraph=True, backend=backend, dynamic=dynamic)
    compiled(*batch(5, seed=0))
    assert_same(compiled, model, rows=9 if dynamic else 5)


def test_compile_follows_an_alpha_that_changes():
    compiled = torch.compile(ours.entmax_bisect, fullgraph=True, backend="aot_eager")
    x, _ = batch(5, seed=0)
    for alpha in (1.2, 1.7, 1.9):
        assert_close(compiled(x, alpha), ours.entmax_bisect(x, alpha))


def test_compile_takes_torch_func():
    def gradient(row):
        return torch.func.grad(lambda x: ours.entmax15(x).square().sum())(row)

    x = batch(5, seed=0)[0].detach()
    compiled = torch.compile(torch.vmap(gradient), fullgraph=True, backend="aot_eager")
    assert_close(compiled(x), torch.vmap(gradient)(x))


@pytest.mark.parametrize("strict", [False, True])
def test_an_export_is_saved_decomposed_and_trained(strict):
    model, rows, file = Everything(), torch.export.Dim("rows"), io.BytesIO()
    program = torch.export.export(
        model, batch(5, seed=0), dynamic_shapes=({0: rows}, {0: rows}), strict=strict
    )
    torch.export.save(program.run_decompositions(), file)
    file.seek(0)
    loaded = torch.export.load(file).module()
    assert_same(loaded, model, rows=9, owner=loaded)


class SelfAttention(nn.Module):
    def forward(self, x, dropout_p=0.0):
        heads = x.unflatten(2, (2, -1)).transpose(1, 2)
        return ours.entmax_attention(heads, heads[:, :1], heads.sin(), None, dropout_p, True)


def test_attention_captured_for_inference_has_gradients_at_any_length():
    model, shapes = SelfAttention(), ({0: torch.export.Dim("batch"), 1: torch.export.Dim("n")},)
    program = torch.export.export(model, (torch.randn(2, 9, 8),), dynamic_shapes=shapes)
    exported = program.run_decompositions().module()
    x = torch.randn(3, 600, 8, requires_grad=True)
    assert_close(*[torch.autograd.grad(f(x).square().sum(), x) for f in (exported, model)])
    assert_close(*[torch.func.jvp(f, (x,), (x.cos(),)) for f in (exported, model)])


@pytest.mark.parametrize("dropout_p", [0.0, 0.5])
def test_attention_compiles_under_autocast(dropout_p):
    def step(model, x):
        torch.manual_seed(0)
        with torch.autocast("cpu", torch.bfloat16):
            y = model(x, dropout_p)
        return y, torch.autograd.grad(y.sum(), x)

    model, x = SelfAttention(), torch.randn(2, 9, 8, requires_grad=True)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    # A compiled backward pass is under autocast too, which rounds the products beside dropout.
    tolerance = 0.05 if dropout_p else 1e-5
    assert_close(step(compiled, x), step(model, x), rtol=0, atol=tolerance)


def test_an_export_has_a_forward_mode():
    x = batch(5, seed=0)[0].detach()
    exported = torch.export.export(ours.Entmax15(), (x,)).module()
    assert_close(torch.func.jacfwd(exported)(x), torch.func.jacrev(ours.entmax15)(x))


@needs_jit
def test_jit_trace_records_the_operators():
    model = Everything()
    assert_same(torch.jit.trace(model, batch(5, seed=0)), model, rows=9)


def test_symbolic_trace_records_the_operators():
    model = Everything()
    assert_same(torch.fx.symbolic_trace(model), model, rows=9)


@pytest.mark.parametrize("pre_dispatch", [False, True])
@pytest.mark.parametrize("mode", ["real", "fake", "symbolic"])
def test_make_fx_records_the_operators_and_their_gradients(mode, pre_dispatch):
    def step(x, labels):
        loss = ours.entmax15_loss(x, labels).sum() + ours.sparsemax(x).square().sum()
        return loss if pre_dispatch else (loss, torch.autograd.grad(loss, x)[0])

    graph = make_fx(step, tracing_mode=mode, pre_dispatch=pre_dispatch)(*batch(5, seed=0))
    assert_close(graph(*batch(5, seed=1)), step(*batch(5, seed=1)))


@needs_jit
def test_jit_script_is_refused():
    with pytest.raises((RuntimeError, ValueError), match="mapping"):
        torch.jit.script(ours.Sparsemax())


def test_meta_and_fake_tensors_get_shapes():
    def shapes(device):
        x = torch.empty(5, 7, device=device, requires_grad=True)
        with torch.device(device):
            model, labels = Everything(), torch.empty(5, dtype=torch.long)
        y, gradients = with_gradients(model, model, x, labels)
        return [tensor.shape for tensor in (y, *gradients)]

    assert shapes("meta") == [(5, 7), (5, 7), ()]
    with FakeTensorMode():
        assert shapes("cpu") == [(5, 7), (5, 7), ()]


def test_bad_meta_tensors_are_refused():
    x = torch.empty(5, 7, device="meta")
    with pytest.raises(doppio.Error, match="another tensor is on meta"):
        ours.entmax_bisect(torch.zeros(5, 7), x[:, :1])
    with pytest.raises(doppio.Error, match="floating-point"):
        ours.sparsemax(x.long())
    with pytest.raises(IndexError):
        ours.sparsemax(x, dim=2)


def test_the_registrations_pass_pytorchs_own_check():
    x, labels = batch(5, seed=0)
    alpha = torch.full((5, 1), 1.3, dtype=torch.float64, requires_grad=True)
    p, ops = ours.entmax15(x).detach(), torch.ops.doppio
    for operator, args in [
        (ops.mapping, (x, alpha, "EntmaxBisect", 0.0, 1, 50)),
        (ops.loss, (x, labels, None, "NormmaxBisect", 2.0, 50, -100)),
        (ops.mapping_backward, (p, x.detach(), alpha.detach(), "EntmaxBisect", 0.0, 1, True)),
        (ops.loss_backward, (p, labels, p[:, 0], None, -100)),
    ]:
        assert set(torch.library.opcheck(operator, args).values()) == {"SUCCESS"}


@pytest.mark.parametrize("keys", [3, 40, 600])
@pytest.mark.parametrize("alpha", [1.0, 1.5, None])
def test_attention_passes_pytorchs_own_check(keys, alpha):
    """Among other things, this holds the shape of a fake Support to that of the real one."""
    q, k, v = (torch.randn(1, 2, length, 4) for length in (5, keys, keys))
    tensors = (q, k, v, torch.randn(1, 1, 5, keys), None if alpha else torch.tensor([1.3]))
    arguments, ops = (alpha or 0.0, None, True), torch.ops.doppio
    y, support = ops.attention(*tensors, *arguments, True)
    for operator, args in [
        (ops.attention, (q.clone().requires_grad_(), *tensors[1:], *arguments, True)),
        (ops.attention_backward, (*tensors, support, y, *arguments, True, not alpha)),
    ]:
        assert set(torch.library.opcheck(operator, args).values()) == {"SUCCESS"}


class Eager(nn.Module):
    def __init__(self, call):
        super().__init__()
        self.call = call

    def forward(self, x):
        return self.call(x) + x


ONES = torch.ones(3)
_, PULLBACK = functional.vjp("Relu", ONES)
EAGER_CALLS = {
    "first input": lambda x: functional.Relu(x),
    "second input": lambda x: torch.as_tensor(functional.Add([1.0, 2.0, 3.0], x.double())),
    "in a list": lambda x: torch.as_tensor(functional.Relu([x])[0]),
    "vjp": lambda x: functional.vjp("Relu", x)[0],
    "pullback": lambda x: PULLBACK(x)[0],
    "bitmask": lambda x: doppio.BitmaskTensor.from_dense(x).to_dense(),
}


def _on_fake(model, x):
    with FakeTensorMode() as mode:
        return model(mode.from_tensor(x))


CAPTURES = {
    "jit.trace": lambda model, x: torch.jit.trace(model, x),
    "onnx": lambda model, x: torch.onnx.export(model, (x,), io.BytesIO(), dynamo=False),
    "export": lambda model, x: torch.export.export(model, (x,), strict=False),
    "symbolic_trace": lambda model, _: torch.fx.symbolic_trace(model),
    "make_fx": lambda model, x: make_fx(model)(x),
    "make_fx before dispatch": lambda model, x: make_fx(model, pre_dispatch=True)(x),
    "vmap": lambda model, x: torch.vmap(model)(x[None]),
    "functionalize": lambda model, x: torch.func.functionalize(model)(x),
    "meta": lambda model, x: model(x.to("meta")),
    "fake": _on_fake,
}


@pytest.mark.parametrize("call", EAGER_CALLS)
@pytest.mark.parametrize(
    "capture", [pytest.param(c, marks=needs_jit) if c == "jit.trace" else c for c in CAPTURES]
)
def test_an_eager_call_refuses_a_traced_tensor(capture, call):
    model = Eager(EAGER_CALLS[call])
    assert model(ONES).shape == (3,)
    with pytest.raises(doppio.Error, match="PyTorch cannot see into"):
        CAPTURES[capture](model, ONES)


def test_an_eager_call_refuses_to_drop_a_tangent():
    with forward_ad.dual_level(), pytest.raises(doppio.Error, match="PyTorch cannot see into"):
        functional.Relu(forward_ad.make_dual(ONES, ONES))


def test_an_eager_call_refuses_to_drop_a_gradient():
    weight = nn.Parameter(ONES)
    with pytest.raises(doppio.Error, match="requires a gradient"):
        functional.Relu(weight)
    with torch.no_grad():
        assert_close(functional.Relu(weight), ONES)


def test_compile_leaves_an_eager_call_outside_its_graphs():
    model = Eager(functional.Relu)
    with pytest.raises(torch._dynamo.exc.Unsupported):
        torch.compile(model, fullgraph=True, backend="aot_eager")(ONES)
    compiled = torch.compile(model, backend="aot_eager")
    for x in (ONES, -ONES, 3 * ONES):
        assert_close(compiled(x), x.relu() + x)


def test_a_predictor_refuses_a_traced_tensor():
    net = core.Net("net")
    net.AddExternalOutput(net.Relu("x", "y"))
    predictor = workspace.Predictor(core.Net("init"), net)
    for run in (lambda x: predictor.run([x]), lambda x: predictor.run({"x": x})):
        with pytest.raises(doppio.Error, match="PyTorch cannot see into"):
            make_fx(run)(torch.ones(3))
