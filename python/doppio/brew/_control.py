"""Branches and loops of models. `external_blobs` lists the outer blobs that they may use."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from doppio._graph.blobs import Blob
from doppio.control_ops_util import add_if_op, add_while_op


def cond(
    model: Any,
    cond_blob: Blob,
    external_blobs: Iterable[Blob],
    then_model: Any,
    else_model: Any = None,
) -> None:
    add_if_op(model.net, cond_blob, external_blobs, then_model.net, else_model and else_model.net)


def loop(
    model: Any,
    cond_blob: Blob,
    external_blobs: Iterable[Blob],
    loop_model: Any,
    cond_model: Any = None,
) -> None:
    add_while_op(
        model.net, cond_blob, external_blobs, loop_model.net, cond_model and cond_model.net
    )
