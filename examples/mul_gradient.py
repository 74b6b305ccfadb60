"""A Caffe2 script that times MulGradient. Run it with `python -m doppio.compat`."""

import numpy as np
from caffe2.python import core, workspace

random = np.random.default_rng(0)
workspace.FeedBlob("dC", random.random((9508, 80), dtype=np.float32))
workspace.FeedBlob("A", random.random((9508, 80), dtype=np.float32))
workspace.FeedBlob("B", random.random(80, dtype=np.float32))

net = core.Net("mul_gradient")
net.MulGradient(
    ["dC", "A", "B"], ["dC", "dB"], broadcast=True, axis=1, allow_broadcast_fastpath=True
)
workspace.CreateNet(net)
workspace.BenchmarkNet(net.Name(), 1, 100, True)
