"""The entries of a MetaNetDef, as in caffe2.python.predictor.predictor_py_utils.

A getter returns the first entry with the key, or else None.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from doppio.proto.caffe2_pb2 import NetDef, PlanDef
from doppio.proto.metanet_pb2 import MetaNetDef

__all__ = [
    "AddBlobs",
    "AddNet",
    "AddPlan",
    "GetApplicationSpecificInfo",
    "GetArgumentByName",
    "GetBlobs",
    "GetNet",
    "GetPlan",
    "get_comp_name",
]


def _find(entries: Iterable[Any], key: str) -> Any:
    return next((entry.value for entry in entries if entry.key == key), None)


def get_comp_name(string: str, name: str | None) -> str:
    """The key for a part of the model that has this name."""
    return f"{string}_{name}" if name else string


def GetNet(meta_net_def: MetaNetDef, key: str) -> Any:
    return _find(meta_net_def.nets, key)


def GetPlan(meta_net_def: MetaNetDef, key: str) -> Any:
    return _find(meta_net_def.plans, key)


def GetBlobs(meta_net_def: MetaNetDef, key: str) -> Any:
    """An empty list for a key that is not there."""
    return _find(meta_net_def.blobs, key) or []


def GetApplicationSpecificInfo(meta_net_def: MetaNetDef, key: str) -> Any:
    return _find(meta_net_def.applicationSpecificInfo, key)


def GetArgumentByName(net_def: NetDef, arg_name: str) -> Any:
    return next((arg for arg in net_def.arg if arg.name == arg_name), None)


def AddNet(meta_net_def: MetaNetDef, net_name: str, net_def: NetDef) -> None:
    meta_net_def.nets.add(key=net_name, value=net_def)


def AddPlan(meta_net_def: MetaNetDef, plan_name: str, plan_def: PlanDef) -> None:
    meta_net_def.plans.add(key=plan_name, value=plan_def)


def AddBlobs(meta_net_def: MetaNetDef, blob_name: str, blob_def: Iterable[str]) -> None:
    """Appends names to the list with the key `blob_name`."""
    names = _find(meta_net_def.blobs, blob_name)
    (meta_net_def.blobs.add(key=blob_name).value if names is None else names).extend(blob_def)
