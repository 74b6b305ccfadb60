"""Internal: lets `torch.onnx.export` write the mappings and attention as nodes of domain doppio.

A node has the name, the inputs and the arguments of doppio's operator. PyTorch has two exporters.
The older one traces, and then calls the function that is registered for each operator. The newer
one has no such registry, so the operators put a placeholder into the graph that it captures.
"""

from __future__ import annotations

from typing import Any

import torch
import torch.onnx
from torch import Tensor

from doppio.torch._kernels import WITHOUT_PARAMETER, compute_type, to_float32

_VERSION = 1


def _present(**arguments: Any) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


def _mapping_arguments(
    op_type: str, value: float | None, dim: int, n_iter: int | None
) -> dict[str, Any]:
    """`value` is None if alpha or the budget is an input."""
    parameter = "budget" if op_type == "BudgetBisect" else "alpha"
    value = None if op_type in WITHOUT_PARAMETER else value
    return _present(axis=dim, n_iter=n_iter, **{parameter: value})


def _attention_arguments(alpha: float | None, scale: float | None, causal: bool) -> dict[str, Any]:
    return _present(alpha=alpha, scale=scale, causal=int(causal))


def _needs_float64(dtype: torch.dtype | None, value: float) -> bool:
    """An attribute has only float32's digits."""
    return dtype == torch.float64 and to_float32(value) != value


def is_captured_for_onnx(x: Tensor) -> bool:
    """Whether the newer exporter is at work. It passes subclasses, so an eager call is quick."""
    return type(x) is not Tensor and not torch.jit.is_tracing() and torch.onnx.is_in_onnx_export()


def _capture(
    op_type: str, inputs: list[Tensor | None], arguments: dict[str, Any], shape: Any
) -> Tensor:
    given = [tensor for tensor in inputs if tensor is not None]
    return torch.onnx.ops.symbolic(
        f"doppio::{op_type}", given, arguments, dtype=given[0].dtype, shape=shape, version=_VERSION
    )


def capture_mapping(
    x: Tensor, given: Tensor | None, op_type: str, value: float, dim: int, n_iter: int | None
) -> Tensor:
    if given is not None:
        given = given.to(compute_type(x))
    elif _needs_float64(x.dtype, value):
        given = torch.tensor(value, dtype=x.dtype)
    arguments = _mapping_arguments(op_type, value if given is None else None, dim, n_iter)
    return _capture(op_type, [x, given], arguments, x.shape)


def capture_attention(*args: Any) -> Tensor:
    q, k, v, mask, given, alpha, scale, causal = args
    arguments = _attention_arguments(alpha if given is None else None, scale, causal)
    return _capture("Attention", [q, k, v, mask, given], arguments, (*q.shape[:3], v.size(3)))


def _traced_node(g: Any, op_type: str, inputs: list[Any], arguments: dict[str, Any]) -> Any:
    typed = {f"{n}_{'f' if isinstance(v, float) else 'i'}": v for n, v in arguments.items()}
    return g.op(f"doppio::{op_type}", *[x for x in inputs if x is not None], **typed)


def _operands(args: tuple[Any, ...], tensors: int) -> list[Any]:
    """The older exporter passes all as values of its graph. Gives None and numbers as such."""

    def plain(position: int, value: Any) -> Any:
        node = value.node()
        if node.mustBeNone():
            return None
        if position < tensors:
            return value
        return node.s("value") if node.kindOf("value") == "s" else node.t("value").item()

    return [plain(position, value) for position, value in enumerate(args)]


def _translate_mapping(g: Any, *args: Any) -> Any:
    x, given, op_type, value, dim, n_iter = _operands(args, tensors=2)
    if given is None and _needs_float64(x.type().dtype(), value):
        given = g.op("Constant", value_t=torch.tensor(value, dtype=torch.float64))
    arguments = _mapping_arguments(op_type, value if given is None else None, dim, n_iter)
    return _traced_node(g, op_type, [x, given], arguments).setType(x.type())


def _translate_attention(g: Any, *args: Any) -> tuple[Any, Any]:
    q, k, v, mask, given, alpha, scale, causal, _ = _operands(args, tensors=5)
    arguments = _attention_arguments(alpha if given is None else None, scale, causal)
    y = _traced_node(g, "Attention", [q, k, v, mask, given], arguments)
    support = g.op("Constant", value_t=torch.empty(0, dtype=torch.int32))  # Only for a gradient.
    return y.setType(q.type().with_sizes([None] * 4)), support


def register() -> None:
    if not hasattr(torch.onnx, "register_custom_op_symbolic"):  # The older exporter is deprecated.
        return
    torch.onnx.register_custom_op_symbolic("doppio::mapping", _translate_mapping, 1)
    torch.onnx.register_custom_op_symbolic("doppio::attention", _translate_attention, 1)
