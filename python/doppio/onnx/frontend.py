"""Caffe2's export to ONNX, which doppio lacks. Programs that only import it still run."""

from __future__ import annotations

from typing import Any, NoReturn

from doppio._missing import missing

__all__ = ["Caffe2Frontend", "caffe2_net_to_onnx_graph", "caffe2_net_to_onnx_model"]


def caffe2_net_to_onnx_model(*args: Any, **kwargs: Any) -> NoReturn:
    raise NotImplementedError(missing("export to ONNX"))


caffe2_net_to_onnx_graph = caffe2_net_to_onnx_model


class Caffe2Frontend:
    caffe2_net_to_onnx_model = caffe2_net_to_onnx_graph = staticmethod(caffe2_net_to_onnx_model)
