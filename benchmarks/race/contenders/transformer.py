"""A small transformer in PyTorch, in which only the attention differs between contenders."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from race.timing import Runner
from race.workloads import Arrays


def _layer(width: int) -> Any:
    nn = torch.nn
    feed_forward = [nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)]
    return nn.ModuleDict(
        {
            "qkv": nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width)),
            "output": nn.Linear(width, width),
            "feed_forward": nn.Sequential(nn.LayerNorm(width), *feed_forward),
        }
    )


def training_step(attend: Callable[..., Any], inputs: Arrays, layers: int, heads: int) -> Runner:
    """`attend` is called like scaled_dot_product_attention."""
    data, target = (torch.tensor(array) for array in inputs.values())
    torch.manual_seed(0)
    model = torch.nn.ModuleList(_layer(data.size(2)) for _ in range(layers))
    # A rate of 0 is the same work, and keeps the scores as flat as they are when training starts.
    optimizer = torch.optim.AdamW(model.parameters(), lr=0, fused=True)

    def run() -> list[Any]:
        optimizer.zero_grad()
        x = data
        for layer in model:
            q, k, v = (
                t.unflatten(2, (heads, -1)).transpose(1, 2) for t in layer.qkv(x).chunk(3, 2)
            )
            x = x + layer.output(attend(q, k, v).transpose(1, 2).flatten(2))
            x = x + layer.feed_forward(x)
        loss = torch.nn.functional.mse_loss(x, target)
        loss.backward()
        optimizer.step()
        return [loss.detach()]

    return Runner(run)
