"""Runs a program with doppio in place of Caffe2.

usage: python -m doppio.compat (script.py | -m module) [arguments]
"""

from __future__ import annotations

import importlib
import importlib.util
import os
import runpy
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from doppio._missing import missing

__all__ = ["install"]

# Caffe2's packages and ours. What is in them has the same names.
_PACKAGES = {"caffe2.python": "doppio", "caffe2.proto": "doppio.proto"}


def _our_name(name: str) -> str | None:
    for theirs, ours in _PACKAGES.items():
        if name == theirs or name.startswith(f"{theirs}."):
            return ours + name.removeprefix(theirs)
    return None


def _exists(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:  # Its parent is not a package.
        return False


class _Alias(ModuleType):
    """One of our modules under Caffe2's name, which says so when it lacks a name.

    It counts as a package, so that `from` asks the importer for such a name and gets its error.
    """

    def __init__(self, name: str, module: ModuleType) -> None:
        super().__init__(name, module.__doc__)
        vars(self)["_aliased"] = module

    def __getattr__(self, name: str) -> Any:
        module, full_name = self._aliased, f"{self.__name__}.{name}"
        try:
            value = getattr(module, name)
        except AttributeError:
            raise AttributeError(missing(full_name)) from None
        if isinstance(value, ModuleType) and value.__name__ == _our_name(full_name):
            return importlib.import_module(full_name)
        return value

    def __setattr__(self, name: str, value: Any) -> None:
        from_importer = name.startswith("__") or isinstance(value, _Alias)
        vars(self if from_importer else self._aliased)[name] = value

    def __dir__(self) -> list[str]:
        return dir(self._aliased)


class _Importer:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] != "caffe2":
            return None
        ours = _our_name(name)
        if name != "caffe2" and not (ours and _exists(ours)):
            raise ModuleNotFoundError(missing(name))
        return importlib.util.spec_from_loader(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        ours = _our_name(spec.name)
        return _Alias(spec.name, importlib.import_module(ours) if ours else ModuleType(spec.name))

    def exec_module(self, module: ModuleType) -> None:
        """Our module has run already."""


def install() -> None:
    """Makes `caffe2.python` and `caffe2.proto` import doppio's modules from now on."""
    if not any(isinstance(finder, _Importer) for finder in sys.meta_path):
        for name in [name for name in sys.modules if name.partition(".")[0] == "caffe2"]:
            del sys.modules[name]
        sys.meta_path.insert(0, _Importer())


def _run_module(name: str) -> None:
    ours = _our_name(name)
    if not _exists(ours or name):
        sys.exit(f"error: {missing(name)}" if ours else f"error: there is no module {name}")
    runpy.run_module(ours or name, run_name="__main__", alter_sys=True)


def _run_script(path: str) -> None:
    if not os.path.exists(path):
        sys.exit(f"error: there is no file {path}")
    sys.path[0] = os.path.dirname(os.path.realpath(path))  # As `python script.py` would.
    runpy.run_path(path, run_name="__main__")


def _main() -> None:
    is_module = sys.argv[1:2] == ["-m"]
    del sys.argv[: 1 + is_module]
    if not sys.argv or sys.argv[0] in ("-h", "--help"):
        sys.exit(__doc__)
    install()
    (_run_module if is_module else _run_script)(sys.argv[0])


if __name__ == "__main__":
    _main()
