"""Layers, as in caffe2.python.brew. Each takes a ModelHelper, its input and a name for its output.

Other keywords become the operator's arguments. An initialiser is a fill's type and arguments, such
as `("GaussianFill", {"std": 0.01})`.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from doppio.brew._control import cond, loop
from doppio.brew._defaults import arg_scope
from doppio.brew._defaults import layer as _layer
from doppio.brew._inputs import db_input, image_input
from doppio.brew._normalization import instance_norm, layer_norm, lrn, spatial_bn, spatial_gn
from doppio.brew._plain import (
    accuracy,
    arg_min,
    average_pool,
    batch_mat_mul,
    concat,
    depth_concat,
    dropout,
    fused_8bit_rowwise_quantized_to_float,
    mat_mul,
    max_pool,
    reduce_sum,
    relu,
    sigmoid,
    softmax,
    sub,
    sum,
    tanh,
    transpose,
)
from doppio.brew._training import add_weight_decay, iter
from doppio.brew._weighted import (
    conv,
    conv_nd,
    conv_transpose,
    elementwise_linear,
    fc,
    group_conv,
    packed_fc,
    prelu,
)

__all__ = [
    "Register",
    "accuracy",
    "add_weight_decay",
    "arg_min",
    "arg_scope",
    "average_pool",
    "batch_mat_mul",
    "concat",
    "cond",
    "conv",
    "conv_nd",
    "conv_transpose",
    "db_input",
    "depth_concat",
    "dropout",
    "elementwise_linear",
    "fc",
    "fused_8bit_rowwise_quantized_to_float",
    "group_conv",
    "has_helper",
    "image_input",
    "instance_norm",
    "iter",
    "layer_norm",
    "loop",
    "lrn",
    "mat_mul",
    "max_pool",
    "packed_fc",
    "prelu",
    "reduce_sum",
    "relu",
    "sigmoid",
    "softmax",
    "spatial_bn",
    "spatial_gn",
    "sub",
    "sum",
    "tanh",
    "transpose",
]


def has_helper(helper_or_helper_name: Callable[..., Any] | str) -> bool:
    name = getattr(helper_or_helper_name, "__name__", helper_or_helper_name)
    return callable(globals().get(str(name)))


def Register(helper: Callable[..., Any]) -> None:
    """Makes a function of a model one of brew's layers, with the defaults of the scopes."""
    if has_helper(helper):
        raise AttributeError(f"brew already has a layer named {helper.__name__}")
    takes_all = inspect.getfullargspec(helper).varkw is not None
    globals()[helper.__name__] = _layer(takes_all=takes_all, takes_hints=True)(helper)
