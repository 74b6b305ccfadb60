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


def allow_save_path(operator_type: str, arguments: Mapping[str, Any]) -> None:
    """Trusts a path that the script gives to a Save, unlike one that comes in a parsed net."""
    path = arguments.get("db")
    if (
        operator_type in ("Save", "Checkpoint", "Snapshot")
        and arguments.get("absolute_path")
        and path
    ):
        # A relative path stays relative, since it is resolved when the net runs.
        _allow(path if isinstance(path, bytes) else os.fsencode(str(path)))
