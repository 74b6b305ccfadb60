"""A net together with its parameters and the net that initialises them, as in Caffe2."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from doppio import _native
from doppio._graph.blobs import Blob, BlobReference, Blobs, GradientSlice, name_of
from doppio._graph.net import Net
from doppio._graph.scopes import CurrentNameScope
from doppio._inference_net import ExtractPredictorNet
from doppio.modeling.initializers import ExternalInitializer, Initializer
from doppio.modeling.parameter_info import ParameterInfo
from doppio.modeling.parameter_sharing import parameter_sharing_context
from doppio.proto import caffe2_pb2

__all__ = ["ExtractPredictorNet", "ModelHelper"]


class ModelHelper:
    """`model.Relu(...)` adds to `net`. The functions of `brew` also make the parameters."""

    def __init__(
        self,
        name: str | None = None,
        init_params: bool = True,
        allow_not_known_ops: bool = True,
        skip_sparse_optim: bool = False,
        param_model: ModelHelper | None = None,
        arg_scope: Mapping[str, Any] | None = None,
    ) -> None:
        """Without `init_params` it makes no weights. `arg_scope` has defaults for brew."""
        self.name = name or "model"
        self.net = Net(self.name)
        self.init_params = init_params
        self.skip_sparse_optim = skip_sparse_optim
        self.arg_scope = {"order": "NCHW", **(arg_scope or {})}
        self.gradient_ops_added = False
        self.grad_map: dict[Any, Any] = {}
        shared = param_model
        self.param_init_net: Net = shared.param_init_net if shared else Net(f"{self.name}_init")
        self.param_shapes: dict[Any, list[int]] = shared.param_shapes if shared else {}
        self.param_to_grad: dict[Any, Any] = shared.param_to_grad if shared else {}
        self.params: list[BlobReference] = shared.params if shared else []
        self.weights: list[BlobReference] = shared.weights if shared else []
        self.biases: list[BlobReference] = shared.biases if shared else []
        self._computed_params: list[BlobReference] = shared._computed_params if shared else []
        self._parameters_info: dict[Any, ParameterInfo] = shared._parameters_info if shared else {}
        self._devices: list[int] = []

    def create_param(
        self,
        param_name: Blob,
        shape: Sequence[int],
        initializer: Any,
        tags: str | Iterable[str] | None = None,
    ) -> BlobReference:
        """A name that the model already has is shared. `tags` is as for AddParameter.

        `initializer` is an Initializer, or a fill's type and arguments.
        """
        if not isinstance(param_name, BlobReference):
            param_name = parameter_sharing_context.get_parameter_name(name_of(param_name))
        param = BlobReference(param_name, self.param_init_net)
        known = self.param_shapes.setdefault(param, list(shape))
        if known != list(shape):
            raise _native.Error(
                f"'{param}' has the shape {known}, so it cannot be shared as {list(shape)}"
            )
        if param not in self.params and param not in self._computed_params:
            if not self.init_params:
                initializer = ExternalInitializer()
            elif isinstance(initializer, (tuple, list)):
                initializer = Initializer(initializer[0], **initializer[1])
            self._parameters_info[param] = initializer.create_param(
                param_name=param, init_net=self.param_init_net, shape=shape
            )
            self.AddParameter(param, tags)
        return param

    def get_param_info(self, param: Blob) -> ParameterInfo | None:
        return self._parameters_info.get(param)

    def AddParameter(self, param: Blob, tags: str | Iterable[str] | None = None) -> None:
        """A "WEIGHT" decays, a "BIAS" does not, and a "COMPUTED_PARAM" has no gradient."""
        blob = BlobReference(param, self.param_init_net)
        given = {tags} if isinstance(tags, str) else set(tags or ())
        (self._computed_params if "COMPUTED_PARAM" in given else self.params).append(blob)
        if "WEIGHT" in given:
            self.weights.append(blob)
        if "BIAS" in given:
            self.biases.append(blob)

    def GetParams(
        self, namescope: str | None = None, top_scope: bool = False
    ) -> list[BlobReference]:
        """The learned parameters, in this name scope or else the current one.

        As in Caffe2, `top_scope` has no effect.
        """
        return _in_name_scope(self.params, namescope)

    def GetComputedParams(self, namescope: str | None = None) -> list[BlobReference]:
        """The parameters that the net itself updates, such as SpatialBN's running moments."""
        return _in_name_scope(self._computed_params, namescope)

    def GetAllParams(self, namescope: str | None = None) -> list[BlobReference]:
        return self.GetParams(namescope) + self.GetComputedParams(namescope)

    def AddGradientOperators(self, *args: Any, **kwargs: Any) -> dict[Any, Any]:
        """As Net's. Afterwards `param_to_grad` has the parameters that got a gradient."""
        if self.gradient_ops_added:
            raise _native.Error(f"model '{self.name}' already has its gradient operators")
        self.grad_map = self.net.AddGradientOperators(*args, **kwargs)
        self.gradient_ops_added = True
        # A new dict, since the gradients of a model that shares the parameters are not this net's.
        self.param_to_grad = self.get_param_to_grad(self.params)
        return self.grad_map

    def get_param_to_grad(self, params: Iterable[Blob]) -> dict[Any, Any]:
        if not self.gradient_ops_added:
            raise _native.Error(f"model '{self.name}' has no gradients; call AddGradientOperators")
        return {param: self.grad_map[param] for param in params if param in self.grad_map}

    def GetOptimizationParamInfo(self, params: Iterable[Blob] | None = None) -> list[ParameterInfo]:
        """Describes those of `params`, or else of all parameters, that an optimiser updates."""
        infos = []
        for param in self.get_param_to_grad(params or self.param_to_grad):
            info = self._parameters_info.setdefault(param, ParameterInfo(None, param))
            info.grad = self.param_to_grad.get(param, self.grad_map[param])
            if not (self.skip_sparse_optim and isinstance(info.grad, GradientSlice)):
                infos.append(info)
        return infos

    def CreateDB(self, blob_out: Blob, db: str, db_type: str, **kwargs: Any) -> Any:
        """Opens a database in the init net, and returns its reader."""
        return self.param_init_net.CreateDB([], blob_out, db=db, db_type=db_type, **kwargs)

    def TensorProtosDBInput(
        self, unused_blob_in: Any, blob_out: Blobs, batch_size: int, db: str, db_type: str
    ) -> Any:
        """Opens a database, and reads a batch of its records at each run."""
        reader = self.CreateDB(f"dbreader_{db}", db, db_type)
        return self.net.TensorProtosDBInput(reader, blob_out, batch_size=batch_size)

    def GetDevices(self) -> list[int]:
        """The devices that data_parallel_model has spread the model over."""
        return self._devices

    def GetCompleteNet(self) -> Net:
        """One net that initialises the parameters and then does what `net` does."""
        return self.param_init_net.Clone(f"{self.name}_complete_net").AppendNet(self.net)

    def get_name(self) -> str:
        return self.name

    def Proto(self) -> caffe2_pb2.NetDef:
        return self.net.Proto()

    def InitProto(self) -> caffe2_pb2.NetDef:
        return self.param_init_net.Proto()

    def RunAllOnGPU(self, *args: Any, **kwargs: Any) -> None:
        self.param_init_net.RunAllOnGPU(*args, **kwargs)
        self.net.RunAllOnGPU(*args, **kwargs)

    def __getattr__(self, op_type: str) -> Any:
        if op_type.startswith("_") or op_type == "net":
            raise AttributeError(op_type)
        return self.net.__getattr__(op_type)


def _in_name_scope(blobs: list[BlobReference], namescope: str | None) -> list[BlobReference]:
    scope = (CurrentNameScope() if namescope is None else namescope).rstrip("/")
    return [blob for blob in blobs if not scope or str(blob).startswith(scope + "/")]
