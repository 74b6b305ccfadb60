"""Internal: where nets may write outside the root folder."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cache
from typing import Any

from doppio import _native


@cache  # A script may name one checkpoint again and again.
def _allow(path: bytes) -> None:
    _native.allow_writes(path)


def AllowWrites(path: str | os.PathLike[str]) -> None:
    """Lets any net with `absolute_path=1` write this file, or under this folder, from now on.

    A Save that the script builds itself needs no such call.
    """
    _allow(os.fsencode(os.path.abspath(path)))


def allow_own_save(operator_type: str, arguments: Mapping[str, Any]) -> None:
    """A path that the script passes to a builder is its own choice, unlike one in a parsed net."""
    path = arguments.get("db")
    if operator_type == "Save" and arguments.get("absolute_path") and path:
        # Not made absolute, since a relative one leads from the folder that is current at the run.
        _allow(path if isinstance(path, bytes) else os.fsencode(str(path)))
