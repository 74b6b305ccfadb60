"""Builds small ONNX models, and compares doppio's results with those of onnx's plain reference."""

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import doppio
from doppio import workspace

OPSET = 23


def normal(*shape, seed=0, dtype=np.float32):
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape), dtype)


def ints(*values):
    return np.array(values, np.int64)


def node(op_type, inputs, outputs="y", **attributes):
    """Names are separated by spaces, and "-" is one that is left out."""
    inputs, outputs = ([n if n != "-" else "" for n in s.split()] for s in (inputs, outputs))
    return helper.make_node(op_type, inputs, outputs, **attributes)


def port(name, array=None):
    """With the type of `array`, if there is one, and any shape."""
    if array is None:
        return onnx.ValueInfoProto(name=name)
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), None)


def graph(nodes, feeds, outputs="y", weights=None):
    return helper.make_graph(
        nodes if isinstance(nodes, list) else [nodes],
        "test",
        [port(name, np.asarray(value)) for name, value in feeds.items()],
        [port(name) for name in outputs.split()],
        [numpy_helper.from_array(np.asarray(w), name) for name, w in (weights or {}).items()],
    )


def model(nodes, feeds, outputs="y", weights=None, opset=OPSET, **options):
    main = graph(nodes, feeds, outputs, weights)
    domains = {n.domain for n in main.node} - {""}
    opsets = [helper.make_opsetid("", opset), *(helper.make_opsetid(d, 1) for d in domains)]
    return helper.make_model(main, opset_imports=opsets, **options)


def load(proto):
    return workspace.Predictor.from_onnx(proto.SerializeToString())


def assert_close(got, want, tolerance=2e-5):
    """The tolerance is relative to the largest finite element."""
    want = np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.dtype.kind != "f":
        return np.testing.assert_array_equal(got, want)
    tolerance = max(tolerance, 2 * np.finfo(want.dtype).eps)
    scale = np.abs(want[np.isfinite(want)]).max(initial=0)
    return np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * scale)


def check(nodes, feeds, outputs="y", weights=None, *, want=None, tolerance=2e-5, **options):
    """Compares with `want`, or else with the reference. Returns the Predictor."""
    feeds = {name: np.asarray(value) for name, value in feeds.items()}
    proto = model(nodes, feeds, outputs, weights, **options)
    predictor = load(proto)
    if want is None:
        with np.errstate(all="ignore"):
            want = ReferenceEvaluator(proto).run(None, feeds)
    for got, expected in zip(predictor.run(feeds), want, strict=True):
        assert_close(got, expected, tolerance)
    return predictor


def steps(predictor, feeds, field="type"):
    """The types, or the kernels, of the compiled steps that move or compute something."""
    predictor.run(feeds)  # The first run prepares the kernels, and is not sampled.
    sampler = doppio.Sampler(every=1)  # Unlike `profile`, it spends no time on a roofline.
    predictor.observe(sampler)
    predictor.run(feeds)
    predictor.observe(None)
    operators = sampler.profile().to_dict()["operators"]
    return [step[field] for step in operators if step["kernel"] != "view"]
