"""Trains a small CNN on Fashion-MNIST, and exports it for predict_fashion_mnist.cc.

    apt-get install dataset-fashion-mnist
    python examples/fashion_mnist.py
    mpirun -n 2 python examples/fashion_mnist.py

Stop it at any time. Run again, it goes on from the last whole epoch.
"""

from __future__ import annotations

import argparse
import gzip
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import doppio
from doppio import brew, core, data_parallel, model_helper, optimizer, workspace
from doppio.predictor import mobile_exporter

BATCH = 128
CHECKPOINT = "checkpoint.minidb"

Dataset = tuple[NDArray[np.float32], NDArray[np.int32]]


def read(folder: Path, part: str) -> Dataset:
    def content(kind: str, header: int) -> NDArray[np.uint8]:
        packed = (folder / f"{part}-{kind}-ubyte.gz").read_bytes()
        return np.frombuffer(gzip.decompress(packed), np.uint8, offset=header)

    images = content("images-idx3", 16).reshape(-1, 1, 28, 28)
    return (images / 255).astype(np.float32), content("labels-idx1", 8).astype(np.int32)


def training_model() -> model_helper.ModelHelper:
    model = model_helper.ModelHelper("fashion_mnist")
    x = "data"
    for layer, (before, after) in enumerate([(1, 32), (32, 64)], start=1):
        x = brew.conv(
            model,
            x,
            f"conv{layer}",
            before,
            after,
            3,
            pad=1,
            no_bias=True,
            no_gradient_to_input=layer == 1,
        )
        x = brew.spatial_bn(model, x, f"norm{layer}", after)
        x = brew.max_pool(model, brew.relu(model, x, x), f"pool{layer}", kernel=2, stride=2)
    x = brew.fc(model, x, "hidden", 64 * 7 * 7, 128)
    x = brew.fc(model, brew.relu(model, x, x), "logits", 128, 10)
    _, loss = model.SoftmaxWithLoss([x, "label"], ["prob", "loss"])

    model.AddGradientOperators([loss])
    optimizer.add_weight_decay(model, 1e-4)
    optimizer.build_sgd(model, 0.02, momentum=0.9, policy="step", stepsize=700, gamma=0.25)
    return model


def show_progress(epoch: int, done: int, steps: int, loss: float, seconds: float) -> None:
    bar = "#" * (30 * done // steps)
    # mpirun gives its ranks a terminal, even when its own output goes to a file.
    live = sys.stdout.isatty() and (data_parallel.rank_count() == 1 or done % 50 == 0)
    if live or done == steps:
        start, end = "\r" * sys.stdout.isatty(), "\n" * (done == steps)
        figures = f"loss {loss:.3f}  {done * BATCH / seconds:.0f} images/s"
        print(f"{start}epoch {epoch} [{bar:30}] {done}/{steps}  {figures}", end=end, flush=True)


def train(model: model_helper.ModelHelper, data: Dataset, epochs: int) -> None:
    rank, ranks = data_parallel.rank(), data_parallel.rank_count()
    if BATCH % ranks:
        sys.exit(f"{ranks} ranks cannot share a batch of {BATCH} evenly")
    init_net = model.param_init_net
    # The weights, the moments and the count of steps.
    state = sorted({name for op in init_net.Proto().op for name in op.output})
    if rank == 0 and Path(workspace.RootFolder(), CHECKPOINT).exists():
        init_net.Load([], state, db=CHECKPOINT)
    data_parallel.make_data_parallel(init_net, model.net)
    workspace.RunNetOnce(init_net)
    workspace.CreateNet(model.net, input_blobs=["data", "label"])

    images, labels = data
    steps = len(images) // BATCH
    done = int(workspace.FetchBlob("optimizer_iteration")[0]) // steps
    if done and rank == 0:
        print(f"going on after epoch {done}")
    for epoch in range(done + 1, epochs + 1):
        order = np.random.default_rng(epoch).permutation(len(images))
        shares = order[: steps * BATCH].reshape(steps, ranks, -1)
        total, start = 0.0, time.perf_counter()
        for step, batch in enumerate(shares[:, rank], start=1):
            workspace.FeedBlob("data", images[batch])
            workspace.FeedBlob("label", labels[batch])
            workspace.RunNet(model.net)
            total += float(workspace.FetchBlob("loss"))
            if rank == 0:
                show_progress(epoch, step, steps, total / step, time.perf_counter() - start)
        workspace.RunOperatorOnce(core.CreateOperator("Save", state, [], db=CHECKPOINT, rank=0))


def export(model: model_helper.ModelHelper, folder: Path) -> tuple[Any, Any]:
    net, params = model_helper.ExtractPredictorNet(model.Proto(), ["data"], ["logits"])
    init_net, predict_net = mobile_exporter.Export(workspace, net, params)
    (folder / "init_net.pb").write_bytes(init_net.SerializeToString())
    (folder / "predict_net.pb").write_bytes(predict_net.SerializeToString())
    return init_net, predict_net


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--data", type=Path, default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--folder", type=Path, default="fashion_mnist", help="for all it writes")
    parser.add_argument("--epochs", type=int, default=2)
    args = parser.parse_args()
    try:
        training, (images, labels) = read(args.data, "train"), read(args.data, "t10k")
    except OSError as error:
        sys.exit(f"{error}\nInstall dataset-fashion-mnist, or give its folder with --data.")

    doppio.set_seed(0)
    workspace.ResetWorkspace(args.folder)
    model = training_model()
    train(model, training, args.epochs)
    if data_parallel.rank() != 0:
        return
    predictor = workspace.Predictor(*export(model, args.folder))
    batches = np.split(images, range(BATCH, len(images), BATCH))
    guesses = np.concatenate([predictor.run([batch])[0].argmax(axis=1) for batch in batches])
    print(f"test accuracy {np.mean(guesses == labels):.2%}")
    (args.folder / "pictures.bin").write_bytes(
        (images[:8] * 255).round().astype(np.uint8).tobytes()
    )


if __name__ == "__main__":
    main()
