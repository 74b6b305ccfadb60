"""Runs a script with doppio in place of Caffe2: python -m doppio.compat script.py [args]"""

from __future__ import annotations

import importlib
import os
import runpy
import sys
from collections.abc import Iterable
from types import ModuleType

__all__ = ["install"]

_PYTHON = ("brew", "core", "model_helper", "optimizer", "utils", "workspace")


class _Package(ModuleType):
    """Stands for a package of Caffe2's, and says what it has when something else is asked for."""

    def __init__(self, name: str, members: dict[str, ModuleType]) -> None:
        super().__init__(name)
        self.__path__ = []
        self.__all__ = list(members)
        vars(self).update(members)
        sys.modules.update({name: self, **{f"{name}.{k}": v for k, v in members.items()}})

    def __getattr__(self, name: str) -> ModuleType:
        if name.startswith("_"):
            raise AttributeError(name)
        raise ImportError(f"doppio has no {self.__name__}.{name}, only {', '.join(self.__all__)}")


def install() -> None:
    """Makes `caffe2.python` and `caffe2.proto` import doppio's modules from now on."""

    def package(name: str, ours: str, members: Iterable[str], **more: ModuleType) -> _Package:
        modules = {member: importlib.import_module(f"{ours}.{member}") for member in members}
        return _Package(name, modules | more)

    predictor = package("caffe2.python.predictor", "doppio.predictor", ["mobile_exporter"])
    onnx = package("caffe2.python.onnx", "doppio.onnx", ["backend"])
    python = package("caffe2.python", "doppio", _PYTHON, onnx=onnx, predictor=predictor)
    proto = package("caffe2.proto", "doppio.proto", ["caffe2_pb2"])
    _Package("caffe2", {"python": python, "proto": proto})


def _main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] in ("-h", "--help"):
        sys.exit("usage: python -m doppio.compat script.py [arguments]")
    del sys.argv[0]
    script = sys.argv[0]
    if not os.path.exists(script):
        sys.exit(f"error: there is no file {script}")
    install()
    sys.path[0] = os.path.dirname(os.path.realpath(script))  # As `python script.py` would.
    runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    _main()
