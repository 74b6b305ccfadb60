"""What the ranks of a test do: ranks.py FUNCTION [ARGUMENT...]"""

import ctypes
import os
import signal
import sys
import threading
import time
from pathlib import Path

import numpy as np

import doppio
from doppio import (
    brew,
    core,
    data_parallel,
    data_parallel_model,
    model_helper,
    optimizer,
    workspace,
)

RANK, RANKS = data_parallel.rank(), data_parallel.rank_count()
STEPS, BATCH = 8, 12


def run(kind, value, **args):
    workspace.FeedBlob("x", value)
    workspace.RunOperatorOnce(core.CreateOperator(kind, "x", "y", **args))
    return workspace.FetchBlob("y")


def barrier():
    workspace.RunOperatorOnce(core.CreateOperator("Barrier", [], []))


def operators():
    for dtype in (np.float32, np.float64, np.int32, np.int64):
        for size in (0, 1, 100_003, 1_200_007):
            ramp = np.arange(size, dtype=dtype)
            total = ramp * RANKS + sum(range(RANKS))
            np.testing.assert_array_equal(run("Allreduce", ramp + RANK), total)
    assert run("Allreduce", np.float32([RANK]), average=1) == (RANKS - 1) / 2
    assert run("Broadcast", np.uint8([RANK]), root=RANKS - 1) == RANKS - 1
    assert run("Broadcast", np.array([b"a" * (RANK + 1)], object), root=1)[0] == b"aa"
    rows = [np.full((rank, 2), rank, np.int16) for rank in range(RANKS)]
    np.testing.assert_array_equal(run("Allgather", rows[RANK]), np.concatenate(rows))
    assert list(run("Allgather", np.array(RANK))) == list(range(RANKS))

    if RANK == 1:
        time.sleep(0.1)
        Path("arrived").touch()
    barrier()
    assert Path("arrived").exists()

    # A disagreement leaves them in step.
    try:
        run("Allreduce", np.zeros(RANK + 1, np.float32))
    except doppio.Error:
        assert run("Allreduce", np.int32([1])) == RANKS
        Path(f"passed{RANK}").touch()


def training_model(kind):
    """Has a shared weight, a sparse gradient, and a layer that fills a bucket by itself."""
    model = model_helper.ModelHelper("model")
    model.net.Proto().type = "dag" if kind == "adam" else "simple"
    table = model.create_param("table", [9, 5], ("XavierFill", {}))
    words = model.net.Flatten(model.net.Gather([table, "ids"], "rows"), "words")
    image = brew.conv(model, "data", "conv", 1, 3, 3)
    x, _ = model.net.Concat([model.net.Flatten(image, "flat"), words], ["joined", "parts"])
    x = model.net.Tanh(brew.fc(model, x, "wide", 3 * 4 * 4 + 10, 520), "first")
    x = model.net.Tanh(brew.fc(model, x, "square", 520, 520), "second")
    if kind == "dropout":
        x = brew.dropout(model, x, "dropped", is_test=False)
    x = brew.fc(model, model.net.FC([x, "square_w"], "again"), "logits", 520, 4)
    _, loss = model.SoftmaxWithLoss([x, "label"], ["prob", "loss"])
    model.AddGradientOperators([loss])
    if kind != "sgd":
        optimizer.build_adam(model, 0.002, epsilon=1e-3)
    else:
        optimizer.build_sgd(model, 0.1, max_gradient_norm=1.0)
    return model


def wait_for(file):
    while not Path(file).exists():
        time.sleep(0.01)


def have_link_cut():
    Path("ready").touch()
    wait_for("cut")


FAULTS = {"kill": lambda: os.kill(os.getpid(), signal.SIGKILL), "cut": have_link_cut}


def train(kind, result, fatal_step="-1", fault="kill"):
    model = training_model(kind)
    init_net = model.param_init_net
    init_net.Proto().device_option.random_seed = RANK + 1  # Only the broadcast makes them alike.
    state = sorted({name for op in init_net.Proto().op for name in op.output})
    if RANK == 0 and Path(f"{result}.minidb").exists():
        init_net.Load([], state, db=f"{result}.minidb")
    model.net.Save(state, [], db=f"{result}.minidb")
    if RANKS > 1:
        data_parallel.make_data_parallel(init_net, model.net)
    workspace.RunNetOnce(init_net)
    workspace.CreateNet(model.net, input_blobs=["data", "ids", "label"])

    first = int(workspace.FetchBlob("optimizer_iteration")[0])
    for step in range(first, STEPS):
        random = np.random.default_rng(step)
        batch = {
            "data": random.standard_normal((BATCH, 1, 6, 6), np.float32),
            "ids": random.integers(9, size=(BATCH, 2)),
            "label": random.integers(4, size=BATCH, dtype=np.int32),
        }
        for name, value in batch.items():
            workspace.FeedBlob(name, np.split(value, RANKS)[RANK])
        if step == int(fatal_step) and RANK == 1:
            FAULTS[fault]()
        doppio.set_seed(step)
        workspace.RunNet(model.net)
    tensors = {name: workspace.FetchBlob(name) for name in state if "mutex" not in name}
    np.savez(f"{result}{RANK}", first=first, **tensors)


def misbehave(how):
    if RANK == 1:
        if how == "ends":
            return
        if how == "fails":
            raise ValueError("rank 1 has a fault")
        if how == "hangs":
            time.sleep(600)
    run("Allreduce", np.zeros(2 + RANK, np.float32))


def fall_silent(pause):
    """Rank 1 pauses. Then the last rank stops, while rank 0 waits for it and rank 1 does not."""
    if RANK == 1:
        time.sleep(float(pause))
    barrier()
    Path(f"passed{RANK}").touch()
    if RANK == RANKS - 1:
        os.kill(os.getpid(), signal.SIGSTOP)
    if RANK != 0:
        time.sleep(600)
    barrier()


def debug(pause):
    """A child traces rank 1, as a debugger would, and holds all its threads for a while."""
    if RANK == 1:
        libc, rank = ctypes.CDLL(None), os.getpid()
        pr_set_ptracer, ptrace_seize = 0x59616D61, 0x4206
        libc.prctl(pr_set_ptracer, ctypes.c_long(rank), 0, 0, 0)
        if (child := os.fork()) == 0:
            if libc.ptrace(ptrace_seize, rank, None, None) == 0:
                time.sleep(float(pause) / 2)
                os.kill(rank, signal.SIGSTOP)
                os.waitpid(rank, 0)
                libc.ptrace(7, rank, None, ctypes.c_long(signal.SIGSTOP))  # Passes the signal on.
                time.sleep(float(pause))
                os.kill(rank, signal.SIGCONT)
                Path("debugged").touch()
            os._exit(0)
        os.waitpid(child, 0)
    barrier()


def draw(seed):
    """Saves what the rank fills and drops, and the weights that it was fed, after a step."""
    doppio.set_seed(None if seed == "None" else int(seed))
    model = model_helper.ModelHelper("model")
    noisy = model.net.Add(["x", model.net.GaussianFill([], "noise", shape=[1, 4])], "noisy")
    y = brew.dropout(model, brew.fc(model, noisy, "h", 4, 256), "y", is_test=False)
    gradients = model.AddGradientOperators([model.AveragedLoss(model.Mul([y, "fed"]), "loss")])
    optimizer.build_sgd(model, 0.1)
    model.net.Sub(["fed", gradients["fed"]], "fed")
    model.param_init_net.GaussianFill([], "unshared", shape=[4])
    data_parallel.make_data_parallel(model.param_init_net, model.net)
    workspace.RunNetOnce(model.param_init_net)
    workspace.FeedBlob("x", np.ones((1, 4), np.float32))
    workspace.FeedBlob("fed", np.full((1, 256), 1 + RANK, np.float32))
    workspace.RunNetOnce(model.net)
    blobs = {name: workspace.FetchBlob(name) for name in ("h_w", "fed", "noise", "unshared")}
    np.savez(f"drawn{RANK}", mask=workspace.FetchBlob("y") != 0, **blobs)


def interrupt():
    """Rank 1 pauses until rank 0, which waits for it, has handled SIGTERM and Ctrl-C."""
    if RANK == 1:
        wait_for("stopped")
        run("Allreduce", np.float32([1]))
        return

    def save(*_):
        workspace.RunOperatorOnce(core.CreateOperator("Save", "x", [], db="saved", rank=0))
        threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()

    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, save)
    workspace.FeedBlob("x", np.float32([1]))
    threading.Timer(0.1, signal.raise_signal, [signal.SIGTERM]).start()
    try:
        workspace.RunOperatorOnce(core.CreateOperator("Allreduce", "x", "x"))
    except KeyboardInterrupt:
        Path("stopped").touch()


def fork():
    if (child := os.fork()) == 0:
        try:
            barrier()
        except doppio.Error as error:
            os._exit(0 if "forked" in str(error) else 1)
        os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    barrier()


def towers(count, name):
    """data_parallel_model, with `count` towers in each rank."""

    def forward(model, loss_scale):
        y = brew.fc(model, "x", "y", 3, 2)
        loss = model.AveragedLoss(model.SquaredL2Distance([y, "target"], "distance"), "mean")
        return [model.Scale(loss, "loss", scale=loss_scale)]

    model, devices = model_helper.ModelHelper("towers"), range(int(count))
    data_parallel_model.Parallelize_CPU(
        model,
        lambda model: None,
        forward,
        optimizer_builder_fun=lambda model: optimizer.build_sgd(model, 0.1, momentum=0.5),
        devices=devices,
        rendezvous={"num_shards": RANKS, "shard_id": RANK},
    )
    doppio.set_seed(RANK)
    workspace.RunNetOnce(model.param_init_net)
    rows = np.random.default_rng(0).standard_normal((BATCH, 5), np.float32)
    for device, part in zip(devices, np.split(np.split(rows, RANKS)[RANK], len(devices))):
        workspace.FeedBlob(f"cpu_{device}/x", part[:, :3])
        workspace.FeedBlob(f"cpu_{device}/target", part[:, 3:])
    data_parallel_model.CreateNet(model)
    data_parallel_model.RunNet(model, STEPS)
    data_parallel_model.FinalizeAfterCheckpoint(model)
    np.savez(f"{name}{RANK}", weights=workspace.FetchBlob(f"cpu_{devices[-1]}/y_w"))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
