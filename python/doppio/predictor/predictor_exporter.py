"""A model's nets and weights in one file, as in caffe2.python.predictor.predictor_exporter.

The file is a checkpoint with one more blob, a MetaNetDef. That holds three nets: "global init"
loads the weights, "predict init" makes the inputs and outputs zeros, and "predict" is the model.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from google.protobuf.message import DecodeError

from doppio import _c, _native, workspace
from doppio._graph.blobs import BlobReference, name_of
from doppio._graph.net import Net, proto_of
from doppio._graph.operators import CreateOperator, MakeArgument
from doppio._graph.scopes import CurrentDeviceScope, EmptyDeviceScope, EmptyNameScope
from doppio.predictor.predictor_py_utils import AddBlobs, AddNet, GetNet, get_comp_name
from doppio.predictor_constants import predictor_constants as _keys
from doppio.proto.caffe2_pb2 import DeviceOption, NetDef
from doppio.proto.metanet_pb2 import MetaNetDef

__all__ = [
    "PredictorExportMeta",
    "get_meta_net_def",
    "load_from_db",
    "prepare_prediction_net",
    "save_to_db",
    "set_model_info",
]


@dataclass
class PredictorExportMeta:
    """What to export. An input or output that is not in `shapes` has its shape in the workspace.

    `global_init_net` runs after the weights are loaded, and `extra_init_net` after the zeros.
    """

    predict_net: Any
    parameters: Sequence[Any]
    inputs: Sequence[Any]
    outputs: Sequence[Any]
    shapes: Mapping[Any, Sequence[int]] | None = None
    name: str = ""
    extra_init_net: Net | None = None
    global_init_net: Net | None = None
    net_type: str | None = None
    num_workers: int | None = None

    def __post_init__(self) -> None:
        self.predict_net = proto_of(self.predict_net)
        self.parameters = list(dict.fromkeys(map(name_of, self.parameters)))
        self.inputs = list(map(name_of, self.inputs))
        self.outputs = list(map(name_of, self.outputs))
        for kind, names in (("inputs", self.inputs), ("outputs", self.outputs)):
            if repeated := [b for b, n in Counter([*self.parameters, *names]).items() if n > 1]:
                raise _native.Error(f"'{repeated[0]}' is twice among the parameters and the {kind}")


def _global_init_net(meta: PredictorExportMeta) -> NetDef:
    net = Net("global-init")
    net.Load(_keys.PREDICTOR_DBREADER, meta.parameters)
    net.AddExternalOutput(*meta.parameters)
    return (net.AppendNet(meta.global_init_net) if meta.global_init_net else net).Proto()


def _predict_init_net(meta: PredictorExportMeta, ws: _c.Workspace) -> NetDef:
    net = Net("predict-init")
    for name in (*meta.inputs, *meta.outputs):
        shape = (meta.shapes or {}).get(name)
        if shape is None and name not in ws.blobs:
            raise _native.Error(f"'{name}' is not in the workspace, so give its shape in `shapes`")
        net.ConstantFill([], name, shape=_shape_of(ws, name) if shape is None else shape, value=0.0)
    return (net.AppendNet(meta.extra_init_net) if meta.extra_init_net else net).Proto()


def _shape_of(ws: _c.Workspace, name: str) -> Any:
    value = ws.fetch_blob(name)
    return (value.data if isinstance(value, workspace.Int8Tensor) else value).shape


def _predict_net(meta: PredictorExportMeta) -> NetDef:
    return NetDef(
        name=meta.predict_net.name or "predict",
        op=meta.predict_net.op,
        arg=meta.predict_net.arg,
        type=meta.net_type,
        num_workers=meta.num_workers,
        external_input=[*meta.inputs, *meta.parameters],
        external_output=meta.outputs,
    )


def get_meta_net_def(
    predictor_export_meta: PredictorExportMeta, ws: _c.Workspace | None = None
) -> MetaNetDef:
    meta, result = predictor_export_meta, MetaNetDef()
    with EmptyNameScope(), EmptyDeviceScope():
        nets = {
            _keys.PREDICT_INIT_NET_TYPE: _predict_init_net(meta, ws or _c.Workspace.current),
            _keys.GLOBAL_INIT_NET_TYPE: _global_init_net(meta),
            _keys.PREDICT_NET_TYPE: _predict_net(meta),
        }
    for key, net in nets.items():
        AddNet(result, get_comp_name(key, meta.name), net)
    AddBlobs(result, get_comp_name(_keys.PARAMETERS_BLOB_TYPE, meta.name), meta.parameters)
    AddBlobs(result, get_comp_name(_keys.INPUTS_BLOB_TYPE, meta.name), meta.inputs)
    AddBlobs(result, get_comp_name(_keys.OUTPUTS_BLOB_TYPE, meta.name), meta.outputs)
    return result


def set_model_info(
    meta_net_def: MetaNetDef, project_str: str, model_class_str: str, version: str
) -> None:
    info = meta_net_def.modelInfo
    info.project, info.modelClass, info.version = project_str, model_class_str, version


def save_to_db(
    db_type: str,
    db_destination: str | os.PathLike[str],
    predictor_export_meta: PredictorExportMeta,
    use_ideep: bool = False,
    **kwargs: Any,
) -> None:
    """Saves the parameters' present values with the nets. Other keywords go to Save."""
    content = get_meta_net_def(predictor_export_meta).SerializeToString()
    workspace.FeedBlob(_keys.META_NET_DEF, content, DeviceOption())
    blobs = [BlobReference(b) for b in (_keys.META_NET_DEF, *predictor_export_meta.parameters)]
    kwargs |= {"db": os.fspath(db_destination), "db_type": db_type, "absolute_path": True}
    workspace.RunOperatorOnce(CreateOperator("Save", blobs, [], **kwargs))


def load_from_db(
    filename: str | os.PathLike[str], db_type: str, device_option: DeviceOption | None = None
) -> MetaNetDef:
    """Returns the file's nets, placed on this device or that of the DeviceScope, if there is one.

    Their Load gets the file's path, in place of the open database that Caffe2 gives it.
    """
    source: dict[str, Any] = {
        "db": os.path.abspath(filename),
        "db_type": db_type,
        "absolute_path": 1,
    }
    blob = BlobReference(_keys.META_NET_DEF)
    workspace.RunOperatorOnce(
        CreateOperator("Load", [], blob, device_option=DeviceOption(), **source)
    )
    try:
        result = MetaNetDef.FromString(workspace.FetchBlob(blob).item())
    except (DecodeError, TypeError, ValueError):
        raise _native.Error(f"'{blob}' in {filename} is not a MetaNetDef") from None

    device = CurrentDeviceScope() if device_option is None else device_option
    for net in (entry.value for entry in result.nets):
        if _keys.PREDICTOR_DBREADER in net.external_input:
            net.external_input.remove(_keys.PREDICTOR_DBREADER)
        for op in net.op:
            if op.type == "Load" and op.input == [_keys.PREDICTOR_DBREADER]:
                del op.input[:]
                op.arg.extend(map(MakeArgument, source, source.values()))
            if device is not None:
                op.device_option.CopyFrom(device)
    return result


def prepare_prediction_net(
    filename: str | os.PathLike[str], db_type: str, device_option: DeviceOption | None = None
) -> Net:
    """Loads the weights into the workspace, and creates and returns the predict net."""
    meta_net_def = load_from_db(filename, db_type, device_option)
    keys = _keys.GLOBAL_INIT_NET_TYPE, _keys.PREDICT_INIT_NET_TYPE, _keys.PREDICT_NET_TYPE
    *init_nets, predict_net = nets = [GetNet(meta_net_def, key) for key in keys]
    for key, net in zip(keys, nets):
        if net is None:
            raise _native.Error(f"{filename} has no net with the key {key}")
    for net in init_nets:
        workspace.RunNetOnce(net)
    created = Net(predict_net)
    workspace.CreateNet(created)
    return created
