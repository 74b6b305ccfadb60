"""What gives a parameter its first values, as in caffe2.python.modeling.initializers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from doppio import _native
from doppio._graph.blobs import Blob, BlobReference, scoped_list
from doppio._graph.net import Net
from doppio.core import DataType
from doppio.modeling.parameter_info import ParameterInfo

__all__ = [
    "ExternalInitializer",
    "Initializer",
    "PseudoFP16Initializer",
    "ReversePseudoFP16Initializer",
    "update_initializer",
]

# The type of a fill, and its arguments.
Fill = tuple[str, Mapping[str, Any]]


class Initializer:
    """Makes a parameter with a fill, as in `Initializer("GaussianFill", std=0.01)`."""

    def __init__(self, operator_name: str | None = None, **kwargs: Any) -> None:
        self.operator_name = operator_name
        self.operator_kwargs = kwargs

    def update(self, operator_name: str, kwargs: dict[str, Any]) -> None:
        """Gives the fill to an initializer that was made without one."""
        if self.operator_name is not None:
            raise _native.Error(f"the initializer already has the fill {self.operator_name}")
        self.operator_name, self.operator_kwargs = operator_name, kwargs

    def create_param(self, param_name: Any, init_net: Net, shape: Sequence[int]) -> ParameterInfo:
        if self.operator_name is None:
            raise _native.Error(f"the initializer of '{param_name}' has no fill")
        fill = getattr(init_net, self.operator_name)
        param = fill([], param_name, shape=shape, **self.operator_kwargs)
        return ParameterInfo(None, param, shape=shape)


class ExternalInitializer:
    """For a parameter that is loaded, or that another model makes."""

    def create_param(self, param_name: Blob, init_net: Net, shape: Sequence[int]) -> ParameterInfo:
        return ParameterInfo(None, BlobReference(scoped_list(param_name)[0], init_net), shape=shape)


class PseudoFP16Initializer(Initializer):
    """A float16 parameter, with a float32 copy whose name ends in "_fp32"."""

    def create_param(self, param_name: Any, init_net: Net, shape: Sequence[int]) -> ParameterInfo:
        wide = super().create_param(param_name + "_fp32", init_net, shape).blob
        narrow = init_net.FloatToHalf(wide, param_name)
        return ParameterInfo(None, narrow, shape=shape, blob_copy={DataType.FLOAT: wide})


class ReversePseudoFP16Initializer(Initializer):
    """A float32 parameter, with a float16 copy whose name ends in "_fp16"."""

    def create_param(self, param_name: Any, init_net: Net, shape: Sequence[int]) -> ParameterInfo:
        info = super().create_param(param_name, init_net, shape)
        info.blob_copy = {DataType.FLOAT16: init_net.FloatToHalf(info.blob, param_name + "_fp16")}
        return info


def update_initializer(
    initializer_class: type[Initializer] | None,
    operator_name_and_kwargs: Fill | None,
    default_operator_name_and_kwargs: Fill,
) -> Initializer:
    """An initializer of this class for the first of the two fills that is given."""
    fill, arguments = operator_name_and_kwargs or default_operator_name_and_kwargs
    return (initializer_class or Initializer)(fill, **arguments)
