"""entmax_attention beside the entmax package and PyTorch's own attention."""

import runpy
from functools import partial
from pathlib import Path

import entmax
import pytest
import torch
from torch import func
from torch.autograd import gradcheck, gradgradcheck
from torch.nn.attention.bias import causal_lower_right, causal_upper_left
from torch.nn.functional import scaled_dot_product_attention
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import doppio
from doppio.torch import entmax_attention

ROOT = Path(__file__).resolve().parents[2]
softmax_attention = partial(entmax_attention, alpha=1)


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def normal(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, requires_grad=True)


def operands(queries=5, keys=7, batch=2, heads=4, key_heads=4, dtype=torch.float64):
    shapes = [(heads, queries, 6), (key_heads, keys, 6), (key_heads, keys, 3)]
    return [normal(batch, *shape, dtype=dtype) for shape in shapes]


def alphas(*values):
    return torch.tensor(values, dtype=torch.float64, requires_grad=True)


def boolean_mask(*shape):
    """Every query sees the first key."""
    return (torch.rand(shape) < 0.6).index_fill(-1, torch.tensor(0), True)


def additive_mask(*shape):
    return normal(*shape).detach().masked_fill(~boolean_mask(*shape), -torch.inf).requires_grad_()


def by_the_package(q, k, v, attn_mask=None, alpha=1.5, is_causal=False, scale=None):
    k, v = (x.repeat_interleave(q.size(1) // x.size(1), 1) for x in (k, v))
    scores = q @ k.mT * (q.size(3) ** -0.5 if scale is None else scale)
    if attn_mask is not None:
        is_boolean = attn_mask.dtype == torch.bool
        scores = scores.masked_fill(~attn_mask, -torch.inf) if is_boolean else scores + attn_mask
    if is_causal:
        scores = scores.masked_fill(torch.ones_like(scores).triu(1) == 1, -torch.inf)
    alpha = alpha.view(-1, 1, 1) if torch.is_tensor(alpha) else alpha
    return entmax.entmax_bisect(scores, alpha, n_iter=60) @ v


def with_gradients(attend, *args, **keywords):
    leaves = [x for x in (*args, *keywords.values()) if getattr(x, "requires_grad", False)]
    y = attend(*args, **keywords)
    dy = torch.arange(y.numel()).view(y.shape).sin().to(y.dtype)
    return [y, *torch.autograd.grad(y, leaves, dy)]


def agree(ours, theirs, *args, tolerance=1e-9, **keywords):
    results = [with_gradients(attend, *args, **keywords) for attend in (ours, theirs)]
    assert_close(*results, rtol=tolerance, atol=tolerance)


agree_with_the_package = partial(agree, partial(entmax_attention, enable_gqa=True), by_the_package)
agree_with_pytorch = partial(agree, softmax_attention, scaled_dot_product_attention)


@pytest.mark.parametrize("alpha", [1.1, 1.25, 1.5, 2, 2.3])
@pytest.mark.parametrize("scale", [3.3, None, 0.1, 0.001], ids=["peaked", "usual", "mild", "flat"])
@pytest.mark.parametrize(("queries", "keys"), [(30, 30), (65, 63), (63, 65), (9, 511), (17, 700)])
def test_alphas_and_supports_agree(alpha, scale, queries, keys):
    inputs = operands(queries, keys, batch=1, heads=2, key_heads=2)
    agree_with_the_package(*inputs, alpha=alpha, scale=scale)


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("length", [64, 513])
@pytest.mark.parametrize("scale", [None, 0.02])
def test_long_rows_agree_with_everything_at_once(is_causal, length, scale):
    inputs = operands(length, length, batch=1, heads=2, key_heads=1)
    mask, alpha = additive_mask(length, length), alphas(1.3, 1.5)
    agree_with_the_package(*inputs, mask, alpha=alpha, is_causal=is_causal, scale=scale)


@pytest.mark.parametrize("make_mask", [boolean_mask, additive_mask])
@pytest.mark.parametrize("shape", [(), (40,), (2, 1, 1), (4, 40), (2, 4, 40)], ids=str)
@pytest.mark.parametrize(("keys", "is_causal"), [(21, True), (130, False)])
def test_masks_agree(make_mask, shape, keys, is_causal):
    inputs = operands(40, keys, key_heads=2)
    agree_with_the_package(*inputs, make_mask(*shape, keys), is_causal=is_causal)


@pytest.mark.parametrize("shape", [(), (1,), (4,), (4, 1, 1), (1, 4, 1, 1)], ids=str)
@pytest.mark.parametrize("mask", [None, boolean_mask(70), torch.randn(9, 70).double()])
def test_learned_alphas_agree(shape, mask):
    alpha = (1.1 + torch.rand(shape, dtype=torch.float64)).requires_grad_()
    agree_with_the_package(*operands(9, 70, key_heads=2), mask, alpha=alpha)


@pytest.mark.parametrize(("queries", "keys"), [(5, 7), (65, 63), (70, 513), (513, 511)])
@pytest.mark.parametrize("keywords", [{}, {"is_causal": True}, {"scale": -0.3}, {"scale": 0.0}])
def test_alpha_1_is_pytorchs_attention(queries, keys, keywords):
    agree_with_pytorch(*operands(queries, keys, 1, key_heads=2), enable_gqa=True, **keywords)


@pytest.mark.parametrize(
    ("q", "k", "v", "mask"),
    [
        ((), (), (), (5, 7)),
        ((3,), (3,), (3,), (3, 1, 7)),
        ((3,), (), (1,), (5, 1)),
        ((2, 3), (2, 1), (2, 1), (1, 1)),
        ((2, 1), (1, 3), (3,), (2, 1, 5, 7)),
        ((2, 3), (2, 3), (2, 1), (7,)),
        ((2, 3, 4), (2, 3, 4), (2, 3, 4), (3, 1, 5, 7)),
        ((2, 1, 2, 4), (3, 1, 4), (4,), (1, 1, 1, 4, 5, 7)),
    ],
    ids=str,
)
def test_leading_dimensions_broadcast(q, k, v, mask):
    agree_with_pytorch(normal(*q, 5, 6), normal(*k, 7, 6), normal(*v, 7, 3), normal(*mask))


def test_keys_and_values_may_have_different_groups():
    agree_with_pytorch(normal(6, 5, 4), normal(2, 7, 4), normal(3, 7, 4), enable_gqa=True)


@pytest.mark.parametrize("mask", [boolean_mask(2, 1, 1, 7), additive_mask(7, 5).T], ids=["b", "a"])
def test_views_work(mask):
    q, k, v = normal(2, 7, 3, 4, 6).permute(2, 0, 3, 1, 4)
    agree_with_pytorch(q[:, :, :5], k, v[..., ::2], mask.expand(2, 4, 5, 7))


@pytest.mark.parametrize("bias", [causal_upper_left, causal_lower_right])
def test_a_causal_bias_is_a_mask(bias):
    agree_with_pytorch(*operands(), bias(5, 7))


@pytest.mark.parametrize("empty", ["batch", "queries", "keys"])
def test_empty_tensors(empty):
    inputs = operands(**{empty: 0})
    y, *gradients = with_gradients(entmax_attention, *inputs, alpha=alphas(1.5))
    assert_close(y, y.new_zeros(*inputs[0].shape[:3], 3))
    assert_close(gradients, [torch.zeros_like(x) for x in (*inputs, alphas(1.5))])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("mask_type", [None, torch.float32])
def test_other_types_are_rounded_once(dtype, mask_type):
    inputs = [*operands(20, 90, dtype=dtype), normal(20, 90, dtype=mask_type or dtype)]
    alpha = torch.tensor([1.25, 1.5, 1.75, 2], dtype=dtype, requires_grad=True)
    ours = with_gradients(entmax_attention, *inputs, alpha=alpha)
    exact = with_gradients(by_the_package, *[x.double() for x in inputs], alpha=alpha.double())
    assert [x.dtype for x in ours] == [dtype, *[x.dtype for x in inputs], dtype]
    for our, their in zip(ours, exact):
        assert (our - their).norm() <= max(1e-5, 2 * torch.finfo(dtype).eps) * their.norm()


@pytest.mark.parametrize("dropout_p", [0, 1e-30])
def test_autocast_rounds_only_the_operands_and_the_result(dropout_p):
    q, k, v = operands(dtype=torch.float32)
    with torch.autocast("cpu", torch.bfloat16):
        y = entmax_attention(q, k.bfloat16(), v, dropout_p=dropout_p)
        assert entmax_attention(*operands()).dtype == torch.float64
    assert torch.equal(y, entmax_attention(q.bfloat16(), k.bfloat16(), v.bfloat16()))
    assert torch.autograd.grad(y.sum(), q)[0].dtype == torch.float32


def test_dropout_drops_weights_and_scales_the_rest():
    q, k, _ = operands(50, 50, key_heads=2)
    attend = partial(entmax_attention, q, k, torch.eye(50).double(), enable_gqa=True, alpha=1.3)
    weights, dropped = attend(is_causal=True), attend(is_causal=True, dropout_p=0.25)
    assert_close(dropped, weights * (dropped != 0) / 0.75)
    assert dropped.count_nonzero() / weights.count_nonzero() == pytest.approx(0.75, abs=0.03)
    assert not attend(dropout_p=1).any()


def test_dropout_has_gradients():
    def attend(q, k, v, mask, alpha):
        torch.manual_seed(1)
        return entmax_attention(q, k, v, mask, dropout_p=0.3, enable_gqa=True, alpha=alpha)

    assert gradcheck(attend, small_inputs(), fast_mode=True)


@pytest.mark.parametrize("keywords", [{}, {"alpha": 1}, {"dropout_p": 0.5}], ids=str)
def test_a_query_that_sees_no_key_is_nan(keywords):
    sees = torch.arange(5)[:, None] != 2
    y = entmax_attention(*operands(), sees, **keywords)
    assert torch.equal(y.isnan(), ~sees.expand_as(y))


def test_support_is_kept_only_for_a_gradient():
    widths = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args, kwargs=None):
            results = operator(*args, **kwargs or {})
            if operator is torch.ops.doppio.attention.default:
                widths.append(results[1].size(3))
            return results

    inputs = operands()
    constants = [x.detach() for x in inputs]
    with Watch():
        entmax_attention(*inputs)
        entmax_attention(*constants)
        with torch.no_grad():
            entmax_attention(*inputs)
    assert [width > 0 for width in widths] == [True, False, False]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"key": normal(2, 4, 7, 6).float()}, "same floating-point type"),
        ({"key": normal(2, 4, 7, 5)}, "must end in"),
        ({"value": normal(7)}, "must end in"),
        ({"key": normal(3, 4, 7, 6)}, "do not broadcast"),
        ({"key": normal(2, 2, 7, 6)}, "needs enable_gqa"),
        ({"key": normal(2, 3, 7, 6), "enable_gqa": True}, "must divide"),
        ({"key": normal(2, 4, 7, 6).to("meta")}, "key is on meta"),
        ({"query": torch.nested.as_nested_tensor(normal(2, 5, 6), layout=torch.jagged)}, "nested"),
        ({"attn_mask": torch.ones(5, 7).long()}, "boolean or floating-point"),
        ({"attn_mask": normal(7, 5)}, "must broadcast"),
        ({"attn_mask": normal(3, 2, 4, 5, 7)}, "must broadcast"),
        ({"dropout_p": -0.1}, "from 0 to 1"),
        ({"scale": normal()}, "scale has no gradient"),
        ({"alpha": -0.1}, "above 0"),
        ({"alpha": alphas(1.5, 1.5)}, "each of the 4 heads"),
        ({"alpha": torch.ones(4, 1)}, "each of the 4 heads"),
    ],
)
def test_bad_arguments_are_refused(change, message):
    with pytest.raises(doppio.Error, match=message):
        entmax_attention(**dict(zip(["query", "key", "value"], operands())) | change)


def small_inputs():
    return (*operands(3, 4, 1, heads=4, key_heads=2), additive_mask(3, 4), alphas(0.7, 1, 1.5, 2.2))


def causal(q, k, v, mask, alpha):
    return entmax_attention(q, k, v, mask, is_causal=True, scale=0.3, enable_gqa=True, alpha=alpha)


def scalar(*args):
    return causal(*args).sin().sum()


def test_two_orders_in_both_modes_match_finite_differences():
    inputs = small_inputs()
    assert gradcheck(causal, inputs, check_forward_ad=True, check_batched_grad=True)
    assert gradgradcheck(
        causal, inputs, check_fwd_over_rev=True, check_batched_grad=True, fast_mode=True
    )


def test_torch_func_agrees_with_the_kernels():
    inputs, everything = small_inputs(), tuple(range(5))
    jacobians = torch.autograd.functional.jacobian(causal, inputs)
    assert_close(func.jacrev(causal, everything)(*inputs), jacobians)
    assert_close(func.jacfwd(causal, everything)(*inputs), jacobians)


@pytest.mark.parametrize("outer", [func.jacfwd, func.jacrev])
@pytest.mark.parametrize("inner", [func.jacfwd, func.jacrev])
def test_every_way_to_a_hessian_agrees(outer, inner):
    q, k, v, mask, alpha = small_inputs()

    def of_keys(k, alpha):
        return scalar(q, k, v, mask, alpha)

    hessian = outer(inner(of_keys, (0, 1)), (0, 1))(k, alpha)
    assert_close(hessian, torch.autograd.functional.hessian(of_keys, (k, alpha)))


@pytest.mark.parametrize("mapped", [[0], [1, 2], [3], [4], [0, 1, 2, 3, 4]], ids=str)
@pytest.mark.parametrize("alpha", [(1.5,), (1.2, 1.4, 1.6, 1.8)], ids=["shared", "by head"])
def test_vmap_is_a_loop(mapped, alpha):
    inputs = (*small_inputs()[:4], alphas(*alpha))
    in_dims = tuple(-1 if i in mapped else None for i in range(5))

    def example(n, inputs):
        return [x * (1 + n / 9) if dim else x for x, dim in zip(inputs, in_dims)]

    def vmapped(function, *inputs):
        columns = zip(*[example(n, inputs) for n in range(3)])
        stacked = [torch.stack(xs, dim) if dim else xs[0] for xs, dim in zip(columns, in_dims)]
        return torch.vmap(function, in_dims)(*stacked)

    def looped(function, *inputs):
        return torch.stack([function(*example(n, inputs)) for n in range(3)])

    for function in (causal, func.grad(scalar)):
        agree(vmapped, looped, function, *inputs)


def test_the_example_learns_its_alphas(capsys):
    runpy.run_path(str(ROOT / "examples/sparse_attention.py"))
    printed = capsys.readouterr().out
    for head, alpha in enumerate(["1.10", "1.35", "1.65", "1.90"]):
        assert f"head {head}: alpha {alpha}" in printed
