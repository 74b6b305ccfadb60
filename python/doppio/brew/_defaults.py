"""The default arguments that layers get from their model and from arg_scope."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from doppio import _native
from doppio.model_helper import ModelHelper

Layer = Callable[..., Any]

# Caffe2's layers use these options to choose a library.
_HINTS = (
    "use_cudnn",
    "cudnn_exhaustive_search",
    "ws_nbytes_limit",
    "float16_compute",
    "enable_tensor_core",
)

_defaults: ContextVar[dict[str, dict[str, Any]] | None] = ContextVar("defaults", default=None)


@contextmanager
def arg_scope(single_helper_or_list: Layer | Sequence[Layer], **kwargs: Any) -> Iterator[None]:
    """Gives these layers default arguments."""
    layers = [single_helper_or_list] if callable(single_helper_or_list) else single_helper_or_list
    outer = _defaults.get() or {}
    inner = {layer.__name__: outer.get(layer.__name__, {}) | kwargs for layer in layers}
    token = _defaults.set(outer | inner)
    try:
        yield
    finally:
        _defaults.reset(token)


@functools.cache
def _arguments_of(op_type: str) -> list[str]:
    listed = _native.describe_operator(op_type).partition("Arguments:")[2]
    return [*re.findall(r"^- `(\w+)`", listed, re.MULTILINE), "engine", "device_option"]


def layer(
    op_type: str | None = None, *options: str, takes_all: bool = False, takes_hints: bool = False
) -> Callable[[Layer], Layer]:
    """Adds the defaults of arg_scope, and those of the model's that the layer takes: its own
    parameters, these options, and the arguments of the operator that gets its other keywords."""

    def decorate(build: Layer) -> Layer:
        parameters = list(inspect.signature(build).parameters)[1:]

        @functools.wraps(build)
        def with_defaults(model: ModelHelper, *args: Any, **kwargs: Any) -> Any:
            takes = {*parameters, *options, *(_arguments_of(op_type) if op_type else ())}
            given = {k: v for k, v in model.arg_scope.items() if takes_all or k in takes}
            given |= (_defaults.get() or {}).get(build.__name__, {})
            given = {k: v for k, v in given.items() if k not in parameters[: len(args)]} | kwargs
            given = {k: v for k, v in given.items() if takes_hints or k not in _HINTS}
            return build(model, *args, **given)

        return with_defaults

    return decorate
