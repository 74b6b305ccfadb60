"""Causal attention with entmax in PyTorch, in which each head learns how sparse to be.

A teacher's heads have alphas from nearly softmax to nearly sparsemax. The student's all start at
1.5, and find the teacher's by gradient descent on the attention's output.
"""

import torch

from doppio.torch import entmax_attention

BATCH, HEADS, LENGTH, WIDTH = 8, 4, 32, 16
TEACHER = torch.tensor([1.1, 1.35, 1.65, 1.9])
STEPS, RATE = 40, 2.0

torch.manual_seed(0)
q, k, v = torch.randn(3, BATCH, HEADS, LENGTH, WIDTH)
target = entmax_attention(q, k, v, is_causal=True, alpha=TEACHER)

alpha = torch.full((HEADS,), 1.5, requires_grad=True)
optimizer = torch.optim.SGD([alpha], lr=RATE)
for step in range(STEPS + 1):
    output = entmax_attention(q, k, v, is_causal=True, alpha=alpha)
    loss = torch.nn.functional.mse_loss(output, target)
    if step % 10 == 0:
        print(f"step {step:3}  loss {loss.item():.2e}  alpha {alpha.detach().numpy()}")
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

# With the identity for values, the output is the weights themselves.
weights = entmax_attention(q, k, torch.eye(LENGTH), is_causal=True, alpha=alpha)
visible = weights[..., torch.ones(LENGTH, LENGTH, dtype=torch.bool).tril()]
for head in range(HEADS):
    zeros = (visible[:, head] == 0).float().mean()
    print(f"head {head}: alpha {alpha[head].item():.2f}, {zeros:.0%} of its weights are exactly 0")
