"""The functions of Python operators. A net names them by tokens, so it can run no other code."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from doppio import _native


class Functions(NamedTuple):
    forward: Callable[..., Any]
    gradient: Callable[..., Any] | None
    pass_workspace: bool


_registered: dict[str, Functions] = {}
_tokens: dict[str, itertools.count[int]] = {}
_lock = threading.Lock()


def _built(function: Any) -> Any:
    """A tuple has a builder of the function, its arguments and its keywords."""
    if not isinstance(function, tuple):
        return function
    builder, args, kwargs = function
    return builder(*args, **kwargs)


def python_arguments(
    f: Any,
    grad_f: Any = None,
    python_func_type: Any = None,
    pass_workspace: bool = False,
    grad_output_indices: Sequence[int] | None = None,
    grad_input_indices: Sequence[int] | None = None,
) -> dict[str, Any]:
    """Registers the functions for good, and returns the arguments of their operator."""
    if python_func_type is not None:
        both = python_func_type(f)
        f, grad_f = both.forward, both.backward
    functions = Functions(_built(f), _built(grad_f), pass_workspace)
    if not callable(functions.forward):
        raise TypeError(f"a Python operator needs a function, not {type(f).__name__}")
    name = getattr(functions.forward, "__name__", type(functions.forward).__name__)
    with _lock:
        number = next(_tokens.setdefault(name, itertools.count()))
        token = f"{name}:{number}" if number else name
        _registered[token] = functions
    return {
        "token": token,
        "grad_output_indices": grad_output_indices or None,
        "grad_input_indices": grad_input_indices or None,
    }


def functions_of(token: str) -> Functions:
    if token not in _registered:
        raise _native.Error(f"this program has not registered a Python operator {token!r}")
    return _registered[token]
