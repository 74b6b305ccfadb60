"""doppio.torch under torch.func, and its derivatives of higher order."""

import pytest
import torch
from torch import func
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

import doppio.torch as ours

LABELS = torch.tensor([1, -100, 3])
CALLS = {
    "sparsemax": lambda x, _: ours.sparsemax(x),
    "entmax15": lambda x, _: ours.entmax15(x, dim=0),
    "entmax": lambda x, _: ours.entmax_bisect(x, 1.3),
    "learned entmax": ours.entmax_bisect,
    "normmax": lambda x, _: ours.normmax_bisect(x, 2.5),
    "budget": lambda x, _: ours.budget_bisect(x, 1.5),
    "sparsemax loss": lambda x, _: ours.sparsemax_loss(x, LABELS),
    "entmax15 loss": lambda x, _: ours.entmax15_loss(x, LABELS),
    "learned entmax loss": lambda x, alpha: ours.entmax_bisect_loss(x, LABELS, alpha),
    "normmax loss": lambda x, _: ours.normmax_bisect_loss(x, LABELS, 2.5),
}
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def normal(*shape):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, generator=generator, dtype=torch.float64)


def inputs(alphas=(1.0, 1.4, 2.3)):
    return normal(3, 5) / 2, torch.tensor(alphas, dtype=torch.float64).view(-1, 1)


def leaves(*tensors):
    return tuple(tensor.clone().requires_grad_() for tensor in tensors)


def scalar(call):
    return lambda *args: call(*args).sin().sum()


@every_call
def test_two_orders_in_both_modes_match_finite_differences(call):
    assert gradcheck(call, leaves(*inputs()), check_forward_ad=True, check_batched_grad=True)
    assert gradgradcheck(call, leaves(*inputs()), check_fwd_over_rev=True, check_batched_grad=True)


@pytest.mark.parametrize("alpha", [0.4, 1 + 1e-9, 1.5, 1.9])
def test_a_shared_alpha_has_three_orders(alpha):
    for name in ("learned entmax", "learned entmax loss"):
        gradient = func.grad(scalar(CALLS[name]), argnums=(0, 1))
        assert gradgradcheck(gradient, leaves(*inputs([alpha])), fast_mode=True)


@every_call
def test_torch_func_agrees_with_the_kernels(call):
    args = inputs()
    jacobians = torch.autograd.functional.jacobian(call, args)
    assert_close(func.jacrev(call, argnums=(0, 1))(*args), jacobians)
    assert_close(func.jacfwd(call, argnums=(0, 1))(*args), jacobians)
    y, pullback = func.vjp(call, *args)
    assert_close(pullback(y), torch.autograd.functional.vjp(call, args, y)[1])


@every_call
@pytest.mark.parametrize("outer", [func.jacfwd, func.jacrev])
@pytest.mark.parametrize("inner", [func.jacfwd, func.jacrev])
def test_every_way_to_a_hessian_agrees(call, outer, inner):
    hessian = outer(inner(scalar(call), argnums=(0, 1)), argnums=(0, 1))(*inputs())
    assert_close(hessian, torch.autograd.functional.hessian(scalar(call), inputs()))


@every_call
@pytest.mark.parametrize("in_dims", [(0, 0), (2, None), (None, 1)])
def test_vmap_is_a_loop(call, in_dims):
    examples = [
        [value if dim is None else value + i * value.cos() / 9 for i in range(4)]
        for value, dim in zip(inputs(), in_dims)
    ]
    args = [e[0] if dim is None else torch.stack(e, dim) for e, dim in zip(examples, in_dims)]
    for function in (call, func.grad(scalar(call))):
        looped = torch.stack([function(*example) for example in zip(*examples)])
        assert_close(torch.vmap(function, in_dims)(*args), looped)


def test_vmap_over_labels_and_scalars():
    x, _ = inputs()
    labels, alphas = torch.stack([LABELS, LABELS.flip(0)]), torch.tensor([1.2, 1.8])
    losses = torch.vmap(ours.entmax_bisect_loss, (None, 0, 0))(x, labels, alphas)
    assert_close(losses[1], ours.entmax_bisect_loss(x, labels[1], alphas[1]))
    rows = torch.vmap(ours.budget_bisect, (None, 0))(x, alphas)
    assert_close(rows[1], ours.budget_bisect(x, alphas[1]))
    with pytest.raises(IndexError, match="dim is -2"):
        torch.vmap(lambda row: ours.sparsemax(row, -2))(x)


@every_call
def test_a_mask_has_derivatives_of_zero(call):
    x, alpha = inputs()
    x[0, 2] = x[2, 0] = -torch.inf
    hessian = func.hessian(scalar(call))(x, alpha)
    assert hessian.isfinite().all()
    assert not hessian[0, 2].any()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_formulas_keep_their_digits_in_lower_precision(dtype):
    x, alpha = leaves(normal(6, 40).to(dtype), torch.tensor([[0.5, 1, 1.001, 1.5, 2, 4]]).T)
    y, dy = ours.entmax_bisect(x, alpha), normal(1, 6, 40)[0].to(dtype)
    formulas = torch.autograd.grad(y, (x, alpha), dy, create_graph=True)
    assert_close(formulas, torch.autograd.grad(y, (x, alpha), dy))


@pytest.mark.parametrize("shape", [(0, 4), (4, 0)])
@pytest.mark.parametrize("call", [ours.entmax15, ours.normmax_bisect, ours.budget_bisect])
def test_empty_tensors(call, shape):
    assert func.grad(scalar(call))(torch.zeros(shape)).shape == shape


def test_a_bad_row_is_nan_and_leaves_the_others_alone():
    x = torch.tensor([[torch.nan, 0, 1], [0, 0.5, 1]])
    for call in (ours.sparsemax, ours.entmax15, ours.normmax_bisect, ours.budget_bisect):
        assert func.grad(scalar(call))(x).isnan().tolist() == [[True] * 3, [False] * 3]
