"""Naming and making a layer's parameters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Optional

from doppio.model_helper import ModelHelper
from doppio.modeling.initializers import Fill, Initializer, update_initializer

InitializerClass = Optional[type[Initializer]]


def suffixed(blob: Any, suffix: str) -> Any:
    """A string stays a string, so that it gets the name scope that a reference already has."""
    return blob + suffix


def constant(value: float) -> Fill:
    return "ConstantFill", {"value": float(value)}


def parameter(
    model: ModelHelper,
    name: Any,
    shape: Sequence[int],
    fill: Fill,
    tags: str | list[str] | None = None,
    initializer: InitializerClass = None,
) -> Any:
    return model.create_param(name, shape, update_initializer(initializer, fill, fill), tags)
