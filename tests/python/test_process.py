"""Seeds, signals, forks and exits. A fault here mostly shows as a hang."""

import multiprocessing
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import numpy as np
import pytest

import doppio
from doppio import core, functional, workspace

FOREVER = 10**15

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")


class StopError(Exception):
    pass


def output_of(script):
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def in_a_child(work):
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(work()))
    child.start()
    sender.close()
    try:
        assert receiver.poll(60), "the child hangs"
        return receiver.recv()
    finally:
        child.kill()
        child.join()


@contextmanager
def signalled(number, handler):
    previous = signal.signal(number, handler)
    timer = threading.Timer(0.1, signal.pthread_kill, [threading.get_ident(), number])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        signal.signal(number, previous)


def assert_ctrl_c_stops(work):
    with pytest.raises(KeyboardInterrupt), signalled(signal.SIGINT, signal.default_int_handler):
        work()


@contextmanager
def in_the_background(work):
    stop = threading.Event()

    def repeat():
        while not stop.is_set():
            work()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def products(net, x, count):
    """Adds operators that take a good part of a second for each hundred."""
    y = x
    for _ in range(count):
        y = net.Tanh(net.MatMul([y, x], "product"), "y")
    return y


def training_net(kind="simple"):
    """Between its runs, and only then, the blobs a and b are equal."""
    for name, value in {"a": 0, "b": 0, "one": 1}.items():
        workspace.FeedBlob(name, np.int64(value))
    workspace.FeedBlob("x", np.eye(200, dtype=np.float32))
    net = core.Net("train")
    net.Proto().type = kind
    net.Add(["a", "one"], "a")
    products(net, "x", 5)
    net.Add(["b", "one"], "b")
    workspace.CreateNet(net)
    return net


def a_and_b():
    return [blob.item() for blob in workspace.FetchBlobs(["a", "b"])]


def test_unseeded_processes_differ():
    script = "from doppio import functional; print(functional.GaussianFill(shape=[4]))"
    assert output_of(script) != output_of(script)


def drawing():
    """A function that draws from a net, a Predictor and an eager call which all exist already."""
    net = core.Net("noise")
    net.AddExternalOutput(net.GaussianFill([], "noise", shape=[4]))
    workspace.CreateNet(net)
    predictor = workspace.Predictor(core.Net("init"), net)

    def draw():
        workspace.RunNet(net)
        eager = functional.GaussianFill(shape=[4])
        return [x.tobytes() for x in (workspace.FetchBlob("noise"), predictor.run([])[0], eager)]

    draw()
    return draw


def test_unseeded_children_differ_from_their_parent_and_each_other():
    doppio.set_num_threads(1)
    doppio.set_seed(None)
    draw = drawing()
    assert len({*in_a_child(draw), *in_a_child(draw), *draw()}) == 9


def test_one_call_makes_all_draws_repeat():
    draw = drawing()

    def draws(seed):
        doppio.set_seed(seed)
        return draw() + draw()

    assert draws(1) == draws(1)
    assert len({*draws(1), *draws(2)}) == 12
    with pytest.raises(doppio.Error, match="the seed is -1"):
        doppio.set_seed(-1)


def endless_plan(net, **options):
    train = core.execution_step("train", net, num_iter=FOREVER)
    return core.execution_step("all", [train], **options)


@pytest.mark.parametrize("how", ["simple", "dag", "plan", "concurrent plan"])
def test_a_handler_saves_between_two_training_steps(tmp_path, how):
    workspace.ResetWorkspace(tmp_path)
    net = training_net("dag" if how == "dag" else "simple")
    seen = []

    def save(*_):
        seen.extend(a_and_b())
        workspace.RunOperatorOnce(core.CreateOperator("Save", ["a", "b"], [], db="last"))
        raise StopError

    plan = endless_plan(net, num_concurrent_instances=2 if how == "concurrent plan" else 1)
    with pytest.raises(StopError), signalled(signal.SIGTERM, save):
        workspace.RunPlan(plan) if "plan" in how else workspace.RunNet(net, FOREVER)
    workspace.ResetWorkspace()
    workspace.RunOperatorOnce(core.CreateOperator("Load", [], ["a", "b"], db="last"))
    assert a_and_b() == seen == [seen[0]] * 2


def test_a_handler_gets_its_turn_while_another_thread_trains():
    net = training_net()

    def fetch(*_):
        raise StopError(a_and_b())

    training = in_the_background(lambda: workspace.RunNet(net))
    with training, pytest.raises(StopError), signalled(signal.SIGTERM, fetch):
        time.sleep(60)


def test_a_handler_cannot_free_the_net_that_is_running():
    net = training_net()
    overwriting = signalled(signal.SIGTERM, lambda *_: workspace.CreateNet(net, overwrite=True))
    with pytest.raises(doppio.Error, match="signal handler cannot overwrite"), overwriting:
        workspace.RunNet(net, FOREVER)


def test_ctrl_c_lets_a_short_training_step_finish():
    net = training_net()
    assert_ctrl_c_stops(lambda: workspace.RunNet(net, FOREVER))
    assert len(set(a_and_b())) == 1


def test_ctrl_c_stops_a_long_training_step():
    net = training_net()
    workspace.FeedBlob("x", np.eye(1000, dtype=np.float32))
    products(net, "x", 5000)
    assert_ctrl_c_stops(lambda: workspace.RunNetOnce(net))


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_one_long_operator(threads):
    doppio.set_num_threads(threads)
    # It has 2^44 multiply-adds, which would take minutes.
    x, w = np.ones((1, 1, 2047, 2047), np.float32), np.ones((16, 1, 1024, 1024), np.float32)
    workspace.FeedBlob("x", x)
    workspace.FeedBlob("w", w)
    conv = core.CreateOperator("Conv", ["x", "w"], "y")
    assert_ctrl_c_stops(lambda: workspace.RunOperatorOnce(conv))
    assert workspace.FetchBlob("y")[0, 0, -1, -1] != w[0].size


def test_ctrl_c_stops_plans_and_profiles():
    net = training_net()
    assert_ctrl_c_stops(lambda: workspace.RunPlan(endless_plan(net)))
    assert_ctrl_c_stops(lambda: workspace.RunPlan(endless_plan(net, num_concurrent_instances=2)))
    assert_ctrl_c_stops(lambda: workspace.ProfileNet(net, warmup=FOREVER))


def test_ctrl_c_stops_a_predictors_init_net_and_its_optimisation():
    init, net = core.Net("init"), core.Net("net")
    y = products(net, init.ConstantFill([], "w", shape=[1000, 1000]), 5000)
    net.AddExternalOutput(net.Add(["data", y], "sum"))
    predictor = workspace.Predictor(init, net)
    for _ in range(2):
        assert_ctrl_c_stops(lambda: predictor.run({"data": np.float32(1)}))
    products(init, "w", 5000)
    assert_ctrl_c_stops(lambda: workspace.Predictor(init, net))


def test_ctrl_c_stops_the_wait_for_a_workspace():
    output_of("""
import signal, threading
from doppio import core, workspace

workspace.CreateNet(net := core.Net("empty"))
threading.Thread(target=workspace.RunNet, args=(net, 10**15), daemon=True).start()
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
try:
    while True:
        workspace.Blobs()
except KeyboardInterrupt:
    pass
""")


@pytest.mark.parametrize("how", ["net", "plan"])
def test_a_child_goes_on_training_where_another_thread_was(how):
    doppio.set_num_threads(1)
    net = training_net()
    plan = core.execution_step("train", net, num_iter=20, num_concurrent_instances=2)

    def steps_in_one_run():
        before = a_and_b()
        workspace.RunNet(net)
        return [count - before[0] for count in a_and_b()]

    train = {"net": lambda: workspace.RunNet(net, 20), "plan": lambda: workspace.RunPlan(plan)}
    with in_the_background(train[how]):
        for _ in range(5):
            time.sleep(0.01)
            assert in_a_child(steps_in_one_run) == [1, 1]


def test_a_child_makes_the_eager_call_that_another_thread_was_in():
    doppio.set_num_threads(1)
    x = np.eye(300, dtype=np.float32)
    with in_the_background(lambda: functional.MatMul(x, x)):
        for _ in range(5):
            assert in_a_child(lambda: functional.MatMul(x, 2 * x).sum()) == 600


@pytest.mark.parametrize(
    "call",
    [
        "predictor.run([x])",
        "predictor.run([x[::2, ::2]])",
        "workspace.Predictor(core.Net('init'), net).run([x])",
        "workspace.RunNet(net, 10**15)",
        "functional.MatMul(x, x)",
    ],
)
def test_a_process_exits_while_daemon_threads_run(call):
    output_of(f"""
import threading, time
import numpy as np
from doppio import core, functional, workspace

net, x = core.Net("net"), np.eye(64, dtype="float32")
net.AddExternalOutput(net.MatMul(["x", "x"], "y"))
predictor = workspace.Predictor(core.Net("init"), net)
workspace.FeedBlob("x", x)
workspace.CreateNet(net)

def serve():
    while True:
        {call}

for _ in range(4):
    threading.Thread(target=serve, daemon=True).start()
time.sleep(0.2)
""")
