"""Without autograd, and into memory allocated beforehand, unless eager, entmax or attention."""

from __future__ import annotations

import os
from functools import partial
from importlib.metadata import version
from typing import Any

import entmax
import torch

from race import dlrm, lstm
from race.contenders.autograd import autograd_runner, mapping_runner
from race.contenders.transformer import training_step
from race.timing import Runner
from race.workloads import Arrays, Shape, broadcast_axes

VERSION = f"{torch.__version__} with entmax {version('entmax')}"
torch.set_num_threads(int(os.environ.get("OMP_NUM_THREADS", 1)))


def _tensors(inputs: Arrays) -> list[Any]:
    # Copied, because PyTorch's own memory is aligned to cache lines and NumPy's is not.
    return [torch.tensor(array) for array in inputs.values()]


def mul_grad(inputs: Arrays) -> Runner:
    dc, a, b = _tensors(inputs)
    da, axes = torch.empty_like(a), broadcast_axes(a.shape, tuple(b.shape))

    def run() -> list[Any]:
        db = torch.mul(dc, a, out=da).sum(axes)  # dA doubles as the temporary.
        return [torch.mul(dc, b, out=da), db]

    return Runner(run)


def div_grad(inputs: Arrays) -> Runner:
    dc, a, b, c = _tensors(inputs)
    da, axes = torch.empty_like(a), broadcast_axes(a.shape, tuple(b.shape))

    def run() -> list[Any]:
        db = torch.mul(dc, c, out=da).sum(axes).view_as(b).div_(b).neg_()
        return [torch.div(dc, b, out=da), db]

    return Runner(run)


def reduce_sum_grad(inputs: Arrays, axes: Shape) -> Runner:
    x, dy = _tensors(inputs)
    y, dx = torch.empty_like(dy), torch.empty_like(x)
    return Runner(lambda: [torch.sum(x, axes, keepdim=True, out=y)], lambda: [dx.copy_(dy)])


def softmax(inputs: Arrays) -> Runner:
    x, dy = _tensors(inputs)
    y, dx = torch.empty_like(x), torch.empty_like(x)
    return Runner(
        lambda: [torch.softmax(x, 1, out=y)],
        lambda: [torch._softmax_backward_data(dy, y, 1, y.dtype, grad_input=dx)],
    )


def mapping(inputs: Arrays, **options: Any) -> Runner:
    return mapping_runner(entmax, inputs, **options)


mapping_in_torch = mapping


def mapping_or_softmax(inputs: Arrays, op: str) -> Runner:
    return softmax(inputs)


def attention(
    inputs: Arrays, alpha: float | None, causal: int = 0, scale: float | None = None
) -> Runner:
    """Its fused kernel, which is softmax whatever alpha is."""
    inputs.pop("alpha", None)
    fused = torch.nn.functional.scaled_dot_product_attention
    return autograd_runner(partial(fused, is_causal=bool(causal), scale=scale), inputs)


def transformer_step(inputs: Arrays, **options: int) -> Runner:
    return training_step(torch.nn.functional.scaled_dot_product_attention, inputs, **options)


def bitmask_fc(inputs: Arrays) -> Runner:
    x, w = _tensors(inputs)
    y = x @ w.T
    return Runner(lambda: [torch.mm(x, w.T, out=y)])


def dot(inputs: Arrays) -> Runner:
    a, b = _tensors(inputs)
    c = a @ b
    return Runner(lambda: [torch.mm(a, b, out=c)])


def fc(inputs: Arrays, axis: int = 1) -> Runner:
    x, w, b, dy = _tensors(inputs)
    x, dy = x.flatten(axis).flatten(0, -2), dy.flatten(0, -2)
    y, dw, dx = torch.empty_like(dy), torch.empty_like(w), torch.empty_like(x)
    return Runner(
        lambda: [torch.addmm(b, x, w.T, out=y)],
        lambda: [torch.mm(dy.T, x, out=dw), dy.sum(0), torch.mm(dy, w, out=dx)],
    )


def conv(inputs: Arrays, stride: int = 1, pad: int = 0, dilation: int = 1) -> Runner:
    x, w, *bias, dy = _tensors(inputs)
    geometry = ([stride] * 2, [pad] * 2, [dilation] * 2)

    def backward() -> list[Any]:
        dx, dw, db = torch.ops.aten.convolution_backward(
            dy, x, w, w.shape[:1], *geometry, False, [0, 0], 1, [True, True, bool(bias)]
        )
        return [dw, db, dx] if bias else [dw, dx]

    b = next(iter(bias), None)
    return Runner(lambda: [torch.nn.functional.conv2d(x, w, b, *geometry)], backward)


def eager_add(inputs: Arrays) -> Runner:
    a, b = _tensors(inputs)
    return Runner(lambda: [torch.add(a, b)])


def train_lstm(inputs: Arrays) -> Runner:
    model = torch.nn.LSTM(lstm.WIDTH, lstm.WIDTH, lstm.LAYERS)
    named = dict(zip(lstm.parameters(inputs), model.parameters()))
    for name, array in lstm.parameters(inputs).items():
        named[name].data.copy_(torch.tensor(lstm.swap_last_gates(array)))
    x, dy = torch.tensor(inputs["X"], requires_grad=True), torch.tensor(inputs["dY"])
    sgd = torch.optim.SGD(model.parameters(), lr=lstm.RATE, fused=True)
    outputs: list[Any] = []

    def run() -> None:
        sgd.zero_grad()
        x.grad = None
        y, _ = model(x)
        y.backward(dy)
        sgd.step()
        outputs[:] = [y.detach(), x.grad]

    return Runner(run, results=lambda: [*outputs, lstm.swap_last_gates(named[lstm.CHECKED].grad)])


def eager_reduce(inputs: Arrays) -> Runner:
    x, dy = _tensors(inputs)
    x.requires_grad_()

    def run() -> list[Any]:
        y = x.sum()
        return [y.detach(), torch.autograd.grad(y, x, dy)[0].contiguous()]

    return Runner(run)


def train_dlrm(inputs: Arrays) -> Runner:
    """As dlrm_s_pytorch.py: bags of embeddings with sparse gradients."""
    functional = torch.nn.functional
    layers = {
        name: [torch.tensor(array, requires_grad=True) for array in dlrm.layer(inputs, name)]
        for names in dlrm.LAYERS.values()
        for name in names
    }
    tables = [
        (torch.tensor(t, requires_grad=True), torch.tensor(i)) for t, i in dlrm.tables(inputs)
    ]
    dense, target = torch.tensor(inputs["dense"]), torch.tensor(inputs["target"] > 0).float()
    offsets = torch.arange(dlrm.BATCH) * dlrm.LOOKUPS
    later, earlier = map(torch.tensor, dlrm.PAIRS)
    parameters = [table for table, _ in tables] + [p for pair in layers.values() for p in pair]
    sgd = torch.optim.SGD(parameters, lr=dlrm.RATE)

    def mlp(x: Any, names: list[str]) -> Any:
        for name in names:
            x = functional.linear(x, *layers[name]).relu_()
        return x

    def run() -> list[Any]:
        sgd.zero_grad()
        x = mlp(dense, dlrm.LAYERS["bottom"])
        sums = [functional.embedding_bag(i, t, offsets, mode="sum", sparse=True) for t, i in tables]
        vectors = torch.stack([x, *sums], 1)
        features = torch.cat([x, torch.bmm(vectors, vectors.mT)[:, later, earlier]], 1)
        *hidden, last = dlrm.LAYERS["top"]
        click = functional.linear(mlp(features, hidden), *layers[last]).sigmoid()
        loss = functional.mse_loss(click, target)
        loss.backward()
        sgd.step()
        return [loss.detach(), *(layers[name][0].detach() for name in dlrm.CHECKED)]

    return Runner(run)


def train_cnn(inputs: Arrays, group: tuple[int, int, str] | None = None) -> Runner:
    """Channels last and the fused optimiser are its fastest way without a compiler.

    `group` is this process's rank, the number of ranks, and a folder that they share.
    """
    nn = torch.nn
    data, *weights = _tensors(inputs)
    layers: list[Any] = []
    for after, before, *_ in (w.shape for w in weights[:2]):
        layers += [nn.Conv2d(before, after, 3, padding=1, bias=False), nn.BatchNorm2d(after)]
        layers += [nn.ReLU(inplace=True), nn.MaxPool2d(2)]
    hidden, logits = (nn.Linear(w.shape[1], w.shape[0]) for w in weights[2:])
    model = nn.Sequential(*layers, nn.Flatten(), hidden, nn.ReLU(inplace=True), logits)
    learned = [layer for layer in model if isinstance(layer, (nn.Conv2d, nn.Linear))]
    for layer, weight in zip(learned, weights):
        layer.weight.data = weight
    for layer in (hidden, logits):
        nn.init.zeros_(layer.bias)
    model.to(memory_format=torch.channels_last)
    data = data.contiguous(memory_format=torch.channels_last)
    if group:
        rank, ranks, folder = group
        torch.distributed.init_process_group(
            "gloo", f"file://{folder}/store", rank=rank, world_size=ranks
        )
        model = nn.parallel.DistributedDataParallel(
            model, broadcast_buffers=False, gradient_as_bucket_view=True
        )
    labels = torch.arange(len(data)) % 10
    groups = [
        {
            "params": [p for n, p in model.named_parameters() if n.endswith(kind)],
            "weight_decay": decay,
        }
        for kind, decay in (("weight", 1e-4), ("bias", 0))
    ]
    sgd = torch.optim.SGD(groups, lr=0.02, momentum=0.9, nesterov=True, fused=True)

    def run() -> list[Any]:
        sgd.zero_grad()
        loss = nn.functional.cross_entropy(model(data), labels)
        loss.backward()
        sgd.step()
        return [loss.detach(), *(layer.weight.detach() for layer in learned)]

    return Runner(run)
