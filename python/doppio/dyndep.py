"""Loading operators, as in caffe2.python.dyndep."""

from __future__ import annotations

import logging
import os

import doppio

__all__ = ["GetImportedOpsLibraries", "InitOpsLibrary"]

_loaded: set[str] = set()


def InitOpsLibrary(name: str, trigger_lazy: bool = True) -> None:
    """Loads a library that was built against doppio, as `doppio.load_operators` does.

    As in Caffe2, a name that is not a file is skipped: scripts pass targets of a build system.
    """
    if not os.path.exists(name):
        logging.getLogger("doppio").info("InitOpsLibrary skips %s, which is not a file", name)
    elif name not in _loaded:
        doppio.load_operators(os.path.abspath(name))
        _loaded.add(name)


def GetImportedOpsLibraries() -> set[str]:
    return set(_loaded)
