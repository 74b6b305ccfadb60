"""A model that also has parameters which are saved but not trained."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from doppio import _native
from doppio._graph.scopes import CurrentNameScope
from doppio.model_helper import ModelHelper

__all__ = ["Seq2SeqModelHelper"]


class Seq2SeqModelHelper(ModelHelper):
    """Its layers take channels last."""

    def __init__(self, init_params: bool = True, **kwargs: Any) -> None:
        for hint in ("use_cudnn", "cudnn_exhaustive_search", "ws_nbytes_limit"):
            kwargs.pop(hint, None)
        super().__init__(init_params=init_params, arg_scope={"order": "NHWC"}, **kwargs)
        self.non_trainable_params: list[Any] = []

    def AddParam(
        self,
        name: str,
        init: tuple[str, Mapping[str, Any]] | None = None,
        init_value: float | str | None = None,
        trainable: bool = True,
    ) -> Any:
        """`init` is a fill's type and arguments, and `init_value` stands for one such element."""
        if init_value is not None:
            if init is not None:
                raise _native.Error(f"'{name}' has both an init and an init_value")
            init = "ConstantFill", {"shape": [1], "value": init_value}
        if not self.init_params:
            param = self.net.AddExternalInput(name)
        elif init is None:
            raise _native.Error(f"'{name}' needs an init or an init_value")
        else:
            param = getattr(self.param_init_net, init[0])([], name, **init[1])
        (self.params if trainable else self.non_trainable_params).append(param)
        return param

    def GetNonTrainableParams(self, namescope: str | None = None) -> list[Any]:
        """Those directly in this name scope, or else in the current one. All, outside of any."""
        scope = (CurrentNameScope() if namescope is None else namescope).rstrip("/")
        return [p for p in self.non_trainable_params if scope in ("", p.GetNameScope()[:-1])]

    def GetAllParams(self, namescope: str | None = None) -> list[Any]:
        return super().GetAllParams(namescope) + self.GetNonTrainableParams(namescope)
