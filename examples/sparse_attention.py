"""Causal attention with entmax, in which each head learns how sparse to be.

A teacher's heads have alphas from nearly softmax to nearly sparsemax. The student's all start at
1.5, and find the teacher's by gradient descent on the attention's output.
"""

import numpy as np

from doppio import core, workspace

BATCH, HEADS, LENGTH, WIDTH = 8, 4, 32, 16
TEACHER = np.array([1.1, 1.35, 1.65, 1.9], np.float32).reshape(HEADS, 1, 1)
STEPS, RATE = 40, 2.0

net = core.Net("attention")
net.BatchMatMul(["Q", "K"], "scores", trans_b=1)
net.Add(["scores", "mask"], "masked")
net.EntmaxBisect(["masked", "alpha"], "weights")
net.BatchMatMul(["weights", "V"], "output")
net.Sub(["output", "target"], "error")
net.Mul(["error", "error"], "squares")
net.ReduceMean("squares", "loss", keepdims=0)

random = np.random.default_rng(0)
q, k, v = random.standard_normal((3, BATCH, HEADS, LENGTH, WIDTH), dtype=np.float32)
future = np.triu(np.full((LENGTH, LENGTH), -np.inf, np.float32), 1)
inputs = {"Q": q / WIDTH**0.5, "K": k, "V": v, "mask": future, "alpha": TEACHER, "target": v}
for name, value in inputs.items():
    workspace.FeedBlob(name, value)
workspace.RunNetOnce(net)
workspace.FeedBlob("target", workspace.FetchBlob("output"))

gradients = net.AddGradientOperators(["loss"])
workspace.CreateNet(net)
alpha = np.full_like(TEACHER, 1.5)
for step in range(STEPS + 1):
    workspace.FeedBlob("alpha", alpha)
    workspace.RunNet(net)
    if step % 10 == 0:
        print(f"step {step:3}  loss {workspace.FetchBlob('loss'):.2e}  alpha {alpha.ravel()}")
    alpha -= RATE * workspace.FetchBlob(gradients["alpha"])

visible = workspace.FetchBlob("weights")[..., future == 0]
for head in range(HEADS):
    zeros = np.mean(visible[:, head] == 0)
    print(f"head {head}: alpha {alpha[head].item():.2f}, {zeros:.0%} of its weights are exactly 0")
