"""Runs one operator, and compares it and its gradient with a NumPy reference."""

import numpy as np

from doppio import core, workspace


def floats(*shape):
    return np.random.default_rng(shape).uniform(-2, 2, shape).astype(np.float32)


def _net_of(op_type, inputs, outputs, args):
    net = core.Net("net")
    for i, value in enumerate(inputs):
        workspace.FeedBlob(f"x{i}", value)
    names = [f"y{i}" for i in range(outputs)]
    getattr(net, op_type)([f"x{i}" for i in range(len(inputs))], names, **args)
    return net, names


def run(op_type, inputs, outputs=1, **args):
    net, names = _net_of(op_type, inputs, outputs, args)
    workspace.RunNetOnce(net)
    return workspace.FetchBlobs(names)


def check(op_type, inputs, reference, **args):
    """The first input's gradient must give the reference's slope in a random direction."""
    x, rest = inputs[0].astype(np.float64), inputs[1:]
    expected = reference(x, *rest)
    net, _ = _net_of(op_type, inputs, 1, args)
    rng = np.random.default_rng(0)
    dy, step = rng.normal(size=np.shape(expected)), 1e-6 * rng.normal(size=x.shape)
    workspace.FeedBlob("dy", np.array(dy, np.float32))
    gradient = net.AddGradientOperators({"y0": "dy"})["x0"]
    workspace.RunNetOnce(net)
    y, dx = workspace.FetchBlobs(["y0", gradient])
    assert (y.shape, dx.shape) == (np.shape(expected), x.shape)
    np.testing.assert_allclose(y, expected, rtol=1e-5, atol=1e-5)
    change = ((reference(x + step, *rest) - reference(x - step, *rest)) * dy).sum() / 2
    assert abs((dx * step).sum() - change) <= 1e-5 * abs(dx * step).sum()
