"""Scaled dot-product attention with entmax in place of softmax."""

from __future__ import annotations

import math
import sys
import warnings

import torch
from torch import Tensor

from doppio._native import Error
from doppio.torch import _formulas, _onnx, _operators
from doppio.torch._kernels import compute_type, to_float32


def entmax_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    alpha: float | Tensor = 1.5,
) -> Tensor:
    """PyTorch's `scaled_dot_product_attention`, with entmax in place of softmax.

    `alpha` is a number above 0, or a tensor with one value or one for each head, which has a
    gradient. A query that sees no key gives NaN. Dropout holds all the weights in memory.
    """
    if isinstance(scale, Tensor) and scale.requires_grad:
        raise Error("scale has no gradient: multiply the query by it, and pass scale=1")
    # A CausalBias passes for a tensor, but its values mean nothing.
    bias = sys.modules.get("torch.nn.attention.bias")
    if attn_mask is not None and bias is not None and isinstance(attn_mask, bias.CausalBias):
        if attn_mask.variant == bias.CausalVariant.UPPER_LEFT:
            attn_mask, is_causal = None, True
        else:
            attn_mask = attn_mask._materialize(query.device)
    given, number = _operators.split_parameter(alpha)
    args = (query, key, value, attn_mask, given, number, scale, is_causal, dropout_p, enable_gqa)
    if torch.jit.is_tracing() and torch.onnx.is_in_onnx_export():
        # That exporter cannot look into an operator. The warnings would be about checks of shapes.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", torch.jit.TracerWarning)
            return _attend(*args)
    return torch.ops.doppio.entmax_attention.default(*args)


def _attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    given: Tensor | None,
    alpha: float,
    scale: float | None,
    causal: bool,
    dropout_p: float,
    enable_gqa: bool,
) -> Tensor:
    """Checks the arguments, and gives them the four dimensions that the kernels take."""
    q, k, v = map(_autocast, (q, k, v))
    _require_operands(q, k, v, mask)
    if not 0 <= dropout_p <= 1:
        raise Error(f"dropout_p is {dropout_p}, but must be from 0 to 1")
    if given is None and not 0 < alpha < math.inf:
        raise Error(f"alpha is {alpha}, but must be a finite number above 0")

    rank = max(q.ndim, k.ndim, v.ndim)
    q, k, v = (_with_rank(x, max(rank, 3)) for x in (q, k, v))
    batch, heads = _batch_shape(q, k, v), _head_count(q, k, v, enable_gqa)
    if mask is not None:
        mask = _kernel_mask(mask, (*batch, heads, q.size(-2), k.size(-2)), q)
    if given is not None:
        given = _kernel_alpha(given, heads, q)
    if k.size(-3) != v.size(-3):
        k, v = (_formulas.for_each_head(x, heads) for x in (k, v))
    q = _formulas.for_each_head(q, heads)
    # A transposed view is copied here, once for both passes.
    q, k, v = (_flatten_batch(x, batch).contiguous() for x in (q, k, v))

    if q.dtype == torch.float64:  # The kernels' arguments have only float32's digits.
        if given is None and to_float32(alpha) != alpha:
            given = q.new_full((1,), alpha)
        if scale is not None and to_float32(scale) != scale:
            q, scale = q * scale, 1.0

    inputs = (q, k, v, mask, given)
    if dropout_p > 0:
        y = _formulas.attention_with_dropout(*inputs, alpha, scale, causal, dropout_p=dropout_p)
    elif _onnx.is_captured_for_onnx(q):
        y = _onnx.capture_attention(*inputs, alpha, scale, causal)
    else:
        with_support = any(map(_operators.needs_gradient, inputs))
        y, _ = _operators.attention(*inputs, alpha, scale, causal, with_support)
    return y if rank == 4 else y.view((*batch, *y.shape[1:])[-rank:])


_operators.define_composite("entmax_attention", _attend)


def _autocast(x: Tensor) -> Tensor:
    device = x.device.type
    if not (torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)):
        return x
    is_eligible = x.is_floating_point() and x.dtype != torch.float64
    return x.to(torch.get_autocast_dtype(device)) if is_eligible else x


def _shapes(q: Tensor, k: Tensor, v: Tensor) -> str:
    return f"query {list(q.shape)}, key {list(k.shape)} and value {list(v.shape)}"


def _require_operands(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> None:
    for name, x in {"query": q, "key": k, "value": v, "attn_mask": mask}.items():
        if x is not None and (x.is_nested or x.layout != torch.strided):
            raise Error(f"{name} is a nested or sparse tensor: pad it, and pass a mask")
        if x is not None and x.device != q.device:
            raise Error(f"query is on {q.device}, but {name} is on {x.device}")
    if not (q.is_floating_point() and q.dtype == k.dtype == v.dtype):
        raise Error(
            "query, key and value must have the same floating-point type, not "
            f"{q.dtype}, {k.dtype} and {v.dtype}"
        )
    if min(q.ndim, k.ndim, v.ndim) < 2 or q.size(-1) != k.size(-1) or k.size(-2) != v.size(-2):
        raise Error(
            f"{_shapes(q, k, v)} must end in [queries, width], [keys, width] and "
            "[keys, value width]"
        )


def _with_rank(x: Tensor, rank: int) -> Tensor:
    return x if x.ndim == rank else x[(None,) * (rank - x.ndim)]


def _batch_shape(q: Tensor, k: Tensor, v: Tensor) -> list[int]:
    """The dimensions before the heads."""
    batch = []
    for sizes in zip(q.shape[:-3], k.shape[:-3], v.shape[:-3]):
        batch.append(_broadcast_size(sizes))
        if any(size != batch[-1] and size != 1 for size in sizes):
            raise Error(f"the batch dimensions of {_shapes(q, k, v)} do not broadcast")
    return batch


def _broadcast_size(sizes: tuple[int, ...]) -> int:
    return next((size for size in sizes if size != 1), sizes[0])


def _head_count(q: Tensor, k: Tensor, v: Tensor, enable_gqa: bool) -> int:
    counts = (q.size(-3), k.size(-3), v.size(-3))
    heads = _broadcast_size(counts)
    for count in counts:
        if count == heads or count == 1:
            continue
        if not (count > 0 and counts[0] % count == 0):
            raise Error(f"in {_shapes(q, k, v)}, the other heads must divide the query's")
        if not enable_gqa:
            raise Error(f"{_shapes(q, k, v)} differ in their heads, which needs enable_gqa=True")
    return heads


def _flatten_batch(x: Tensor, batch: list[int]) -> Tensor:
    if len(batch) == 1 and x.size(0) == batch[0]:
        return x
    return x.expand(*batch, *x.shape[-3:]).reshape(math.prod(batch), *x.shape[-3:])


def _kernel_mask(mask: Tensor, scores: tuple[int, ...], q: Tensor) -> Tensor:
    if mask.dtype != torch.bool and not mask.is_floating_point():
        raise Error(f"attn_mask must be boolean or floating-point, not {mask.dtype}")
    sizes = zip(mask.shape[::-1], scores[::-1])
    if mask.ndim > len(scores) or any(own != size and own != 1 for own, size in sizes):
        raise Error(f"attn_mask {list(mask.shape)} must broadcast to the scores, {list(scores)}")
    if mask.dtype not in (torch.bool, q.dtype):
        mask = mask.to(compute_type(q))
    mask = _with_rank(mask, len(scores))
    if mask.size(-1) == 1:  # The kernels would take it for alpha.
        mask = mask.expand(*mask.shape[:-1], scores[-1])
    is_shared = math.prod(mask.shape[:-3]) == 1
    return _flatten_batch(mask, list((mask.shape if is_shared else scores)[:-3]))


def _kernel_alpha(given: Tensor, heads: int, q: Tensor) -> Tensor:
    """It may also have the shape that `entmax_bisect` takes, such as [heads, 1, 1]."""
    count = given.numel()
    is_along_heads = given.ndim == 1 or (given.ndim >= 3 and given.size(-3) == count)
    if count != 1 and not (count == heads and is_along_heads):
        raise Error(
            f"alpha {list(given.shape)} must have one value, or one for each of the {heads} heads"
        )
    return given.reshape(count).to(q.device, compute_type(q))
