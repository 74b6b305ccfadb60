"""benchmark_net under load, and its sweeps. tests/runtime/load_generator_test.cc has the stalls."""

import json
import os
import pty
import select
import signal
import subprocess

import pytest
from browser import inspected
from test_onnx_models import FLOAT, save

MIB = 2**20
BRIEFLY = "--duration=0.02"


@pytest.fixture
def relu(program):
    return ["--net", program.net('op { type: "Relu" input: "x" output: "y" }'), "--input=x"]


@pytest.fixture
def model(program):
    nodes = [("MatMul", "x w", "y", "")]
    return save(program, nodes, [("x", FLOAT, ["n", "length", 8])], {"w": (8, 4)})


def test_a_sweep_has_every_combination_and_a_best_for_each_length(program, model):
    flags = ["--sweep_dim=length=2,5", "--sweep_batch=1,3", "--callers=1,2", "--threads=1"]
    sweep = program.profile(*model, *flags, BRIEFLY)["sweep"]
    assert [(p["dimensions"], p["batch"], p["callers"]) for p in sweep] == [
        ([{"name": "length", "size": length}], batch, callers)
        for length in (2, 5)
        for batch in (1, 3)
        for callers in (1, 2)
    ]
    for point in sweep:
        assert point["items_per_second"] == point["batch"] * point["requests_per_second"]
        assert 0 < point["median_ms"] <= point["p90_ms"] <= point["max_ms"]
        # Little's law: in a closed loop, no more requests are under way than there are callers.
        assert point["requests_per_second"] * point["mean_ms"] / 1e3 <= point["callers"] + 1e-9
    for points in (sweep[:4], sweep[4:]):
        assert [p for p in points if p["best"]] == [
            max(points, key=lambda p: p["items_per_second"])
        ]


def test_an_embedding_bag_is_served_with_the_batch_of_its_profile(program):
    net = program.net(
        """arg { name: "init_net" n {
          op { type: "XavierFill" output: "table" arg { name: "shape" ints: [10, 4] } }
          op { type: "ConstantFill" output: "lengths" arg { name: "shape" ints: 3 }
               arg { name: "dtype" i: 2 } arg { name: "value" i: 2 } }
        } }
        op { type: "SparseLengthsSum" input: ["table", "ids", "lengths"] output: "y" }"""
    )
    flags = ["--input=ids", "--input_dims=6", "--input_type=int", "--callers=1", BRIEFLY]
    profile = program.profile("--net", net, *flags)
    assert profile["batch"] == profile["sweep"][0]["batch"] == 3


def test_a_rate_sets_the_number_of_requests(program, model):
    flags = ["--rate=100,1000", "--duration=0.1", "--max_p99=1e-6", "--precision=bfloat16"]
    profile = program.profile(*model, *flags)
    assert [(p["requests"], "p99_ms" in p) for p in profile["sweep"]] == [(10, False), (100, True)]
    assert not any(point["best"] for point in profile["sweep"])
    conclusions = profile["sweep_summary"]["conclusions"]
    assert conclusions[0].startswith(("No setting ", "Every setting was overloaded"))
    assert conclusions[-1].startswith("1 setting had too few requests for a p99")


def test_an_overload_ends_and_says_so(program, relu):
    flags = ["--input_dims=1000,1000", "--rate=1e6", "--duration=0.2", "--iter=1", "--noroofline"]
    report = program.run(*relu, *flags, "--json=p.json").stdout
    (point,) = json.loads((program.folder / "p.json").read_text())["sweep"]
    assert (point["overloaded"], point["requests"]) == (True, 200_000)
    assert point["unserved"] > 100_000
    assert point["median_ms"] >= 1000
    assert "could not keep up" in report
    assert " >" in next(line for line in report.splitlines() if line.endswith(("ded", "ded*")))


@pytest.mark.parametrize("how", ["--callers=1", "--opt=0"])
def test_peak_memory_is_that_of_its_own_setting(program, relu, how):
    # The input and the output have 16 MiB each, and then a few bytes.
    flags = ["--input_dims=1,side,side", "--sweep_dim=side=2048,2", how, BRIEFLY]
    large, small = (point["peak_bytes"] for point in program.profile(*relu, *flags)["sweep"])
    assert large - small > 24 * MIB


def test_the_profile_takes_the_first_of_the_named_sizes(program, relu):
    flags = ["--input_dims=1,h,w", "--sweep_dim=h=3,4", "--sweep_dim=w=5"]
    profile = program.profile(*relu, *flags)
    assert profile["inputs"][0]["shape"] == [1, 3, 5]
    assert [[d["size"] for d in p["dimensions"]] for p in profile["sweep"]] == [[3, 5], [4, 5]]


def test_the_page_plots_every_setting_and_names_the_best(program):
    name = "<b>&length"
    model = save(program, [("Relu", "x", "y", "")], [("x", FLOAT, ["n", name])])
    flags = [f"--sweep_dim={name}=2,5", "--callers=1,2", "--html=p.html"]
    profile = program.profile(*model, *flags, BRIEFLY)
    selectors = [f"#sweep {part}" for part in ("strong", ".dot", "tbody tr", "th", ".legend li")]
    conclusions, dots, rows, titles, legend = inspected(program.folder, selectors)
    assert conclusions == profile["sweep_summary"]["conclusions"]
    assert (len(dots), len(rows), titles[0]) == (4, 4, name)
    assert legend[:2] == [f"{name}=2", f"{name}=5"]


def test_duration_alone_times_the_net(program, relu):
    flags = ["--input_dims=4", "--backward", "--noroofline", "--json=-", "--warmup=0"]
    pause = "--sleep_between_iteration=0.05"
    profile = json.loads(program.run(*relu, *flags, pause, "--duration=0.01").stdout)
    assert profile["latency_ms"]["runs"] <= 2
    assert "sweep" not in profile


def test_progress_shows_and_ctrl_c_leaves_no_process(program, model):
    ours, theirs = pty.openpty()
    command = [program.path, *model, "--callers=1,2", "--duration=3600"]
    with subprocess.Popen(
        command,
        cwd=program.folder,
        stdout=subprocess.PIPE,
        stderr=theirs,
        # A job in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        shown = b""
        while shown.count(b"setting 1 of 2") < 2 and select.select([ours], [], [], 60)[0]:
            shown += os.read(ours, 4096)
        process.send_signal(signal.SIGINT)
        # The pipe ends only once the setting's process has ended too.
        assert process.communicate(timeout=60)[0] == b""
    os.close(ours)
    os.close(theirs)
    assert process.returncode == -signal.SIGINT
    assert b"s left: callers=1" in shown


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--callers=2", "--opt=0"], "do not go with --opt=0"),
        (["--callers=2", "--wipe_cache"], "--wipe_cache does not go"),
        (["--callers=5000"], "the most is 1024"),
        (["--rate=nan"], "--rate has 'nan'"),
        (["--poisson"], "needs --rate"),
        (["--duration=0"], "above 0"),
        (["--duration=1", "--iter=3"], "give one"),
        (["--vs=--callers=2"], "--vs cannot change"),
        (["--sweep_dim=3,4"], "a name and its sizes"),
        (["--sweep_dim=size=3"], "free dimensions: 'n', 'length'"),
        (["--sweep_dim=length=3", "--input_dims=1,2,8"], "another flag makes the input 'x'"),
        (["--sweep_dim=n=3", "--sweep_batch=2"], "another flag makes the input 'x'"),
        (["--callers=2", "--sweep_batch=999", "--memory_limit=1"], "with batch=999, callers=2: "),
    ],
)
def test_bad_flags(program, model, flags, cause):
    assert cause in program.error(*model, *flags)


def test_a_caffe2_net_is_told_how_to_name_a_dimension(program, relu):
    assert "--input_dims 1,n,64" in program.error(*relu, "--input_dims=4", "--sweep_dim=n=1,2")
