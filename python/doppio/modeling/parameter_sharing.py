"""Name scopes that share their parameters, as in caffe2.python.modeling.parameter_sharing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from doppio import _native
from doppio._graph.scopes import CurrentNameScope

__all__ = ["ParameterSharing", "parameter_sharing_context"]

# From a whole name scope to the one whose parameters it takes.
_shared: ContextVar[dict[str, str] | None] = ContextVar("shared", default=None)


@contextmanager
def ParameterSharing(shared_scopes: Mapping[str, str]) -> Iterator[None]:
    """With `{"b": "a"}`, layers in the scope b use the parameters of their namesakes in a."""

    def whole(scope: str) -> str:
        return CurrentNameScope() + (f"{scope.rstrip('/')}/" if scope else "")

    added = {whole(scope): whole(owner) for scope, owner in shared_scopes.items()}
    token = _shared.set((_shared.get() or {}) | added)
    try:
        yield
    finally:
        _shared.reset(token)


class _ParameterSharingContext:
    def get_parameter_name(self, name: str) -> str:
        """The full name of a parameter that is made in the current name scope."""
        scope, unused = CurrentNameScope(), dict(_shared.get() or {})
        while matches := [prefix for prefix in _shared.get() or {} if scope.startswith(prefix)]:
            longest = max(matches, key=len)
            if longest not in unused:
                raise _native.Error(f"the scope '{longest}' shares its parameters with itself")
            scope = unused.pop(longest) + scope.removeprefix(longest)
        return scope + name


parameter_sharing_context = _ParameterSharingContext()
