"""benchmark_net's comparisons, sweeps, checks and files. No test here depends on a time."""

import csv
import io
import json
import os

import pytest
from browser import inspected

NAMES = ["</script><script>document.title='x'</script>", "=1+1", '<img src=x>,"&amp;\n']
FEED = ["--input=x", "--input_dims=4,50", "--iter=8", "--warmup=0"]


def relus(names):
    return "".join(
        f'op {{ type: "Relu" input: {json.dumps(x)} output: {json.dumps(y)} }}'
        for x, y in zip(["x", *names], names)
    )


@pytest.fixture
def net(program):
    return ["--net", program.net(f"name: {json.dumps(NAMES[0])} {relus(NAMES)}"), *FEED]


def test_the_whole_picture(program, net):
    profile = program.profile(*net, "--roofline")
    assert profile["batch"] == 4
    assert profile["memory_bytes"]["activations"] == 3 * 800
    assert min(profile["load_ms"], profile["first_run_ms"], profile["items_per_second"]) > 0
    total = sum(op["median_ms"] for op in profile["operators"]) + profile["overhead_ms"]
    assert total == pytest.approx(profile["latency_ms"]["median"])
    if profile["why_no_roofline"]:  # The machine that runs the tests is busy.
        assert profile["limits"] == []
        assert not any("roofline" in op for op in profile["operators"])
    else:
        assert profile["limits"][0]["levels"][-1]["name"] == "DRAM"
        for op in profile["operators"]:
            assert op["roofline"]["share"] <= 1 or op["roofline"]["reason"]


def test_a_run_without_its_cores_says_so_first(program, net):
    threads = f"--threads={os.cpu_count() + 1}"
    report = program.run(*net, threads, "--json=p.json", "--html=p.html").stdout
    assert report.startswith("warning   the run did not have the cores to itself")
    profile = json.loads((program.folder / "p.json").read_text())
    assert (profile["contended"], profile["limits"]) == (True, [])
    assert program.profile(*net, f"--sweep_{threads[2:]}")["sweep"][0]["contended"]
    assert profile["advice"][0]["text"].startswith("Measure again")
    shown = inspected(program.folder, ["header .warning", "#roofline-cpu"])
    assert shown == [[f"Warning: {profile['warning']}."], []]


def test_names_stay_text_in_csv_and_in_the_trace(program, net):
    program.run(*net, "--csv=p.csv", "--trace=p.trace")
    rows = list(csv.DictReader(io.StringIO((program.folder / "p.csv").read_bytes().decode())))
    assert [row["name"] for row in rows] == [NAMES[0], "'=1+1", NAMES[2]]
    assert (rows[0]["flops"], rows[0]["bytes"], rows[0]["outputs"]) == ("200", "1600", "4x50")

    _, run, *events = json.loads((program.folder / "p.trace").read_text())["traceEvents"]
    assert [event["name"] for event in events[:4]] == [f"Relu {name}" for name in NAMES] + ["run 2"]
    edges = [edge for e in events[:3] for edge in (e["ts"], e["ts"] + e["dur"])]
    assert [run["ts"], *edges, run["ts"] + run["dur"]] == sorted([0, *edges, run["dur"]])


def stored(program, net, factor):
    """A baseline as steady as can be, and `factor` times as slow as a millisecond."""
    profile = program.profile(*net)
    profile["latency_ms"].update(dict.fromkeys(["p25", "median", "p75"], factor))
    (program.folder / "old.json").write_text(json.dumps(profile))
    return "--baseline=old.json"


def test_the_exit_status_follows_the_baseline(program, net):
    flags = [*net, "--noroofline", "--iter=1000", "--fail_if_slower=5%"]
    assert "faster" in program.run(*flags, stored(program, net, 1e9)).stdout
    assert "slower by" in program.run(*flags, stored(program, net, 1e-30), status=2).stderr
    assert "raise --iter" in program.run(*flags, "--baseline=old.json", "--iter=2", status=1).stderr


@pytest.mark.parametrize("detail", ["--run_individual", "--norun_individual"])
def test_a_baseline_of_something_else_is_refused(program, net, detail):
    flags = [*net, "--threads=1", "--noroofline", detail]
    program.run(*flags, "--json=old.json")
    flags.append("--baseline=old.json")
    assert "comparison" in program.profile(*flags, "--opt=1")
    for change, cause in [("--input_dims=4,51", "float32[4, 51]"), ("--threads=2", "thread count")]:
        assert cause in program.error(*flags, change)
        assert "comparison" in program.profile(*flags, change, "--force_compare")


@pytest.mark.parametrize("other", ["short net", '--net "short net" --threads=1'])
def test_against_another_net(program, net, other):
    program.net(relus(NAMES[:1]), "short net")
    comparison = program.profile(*net, f"--vs={other}")["comparison"]
    assert (comparison["against"], comparison["interleaved"]) == (other, True)
    assert ["ratio" in row for row in comparison["operators"]] == [True, False, False]


def test_a_fused_step_is_compared_with_all_that_it_holds(program):
    cnn = ["--net", program.root / "benchmarks/nets/small_cnn.pbtxt", "--input=data"]
    cnn.append("--input_dims=2,3,32,32")
    written = program.profile(*cnn)
    (program.folder / "written.json").write_text(json.dumps(written))
    fused = program.profile(*cnn, "--opt=1", "--baseline=written.json")
    steps = [step for step in fused["operators"] if len(step["holds"]) > 1]
    rows = {(row["name"], row["type"]): row for row in fused["comparison"]["operators"]}
    assert steps
    for step in steps:
        parts = sum(written["operators"][position]["median_ms"] for position in step["holds"])
        assert rows[step["name"], step["type"]]["before_ms"] == pytest.approx(parts)


@pytest.mark.parametrize("flag", ["--backward", "--opt=1"])
def test_sweeps(program, net, flag):
    sweep = program.profile(*net, flag, "--sweep_threads=1,2", "--sweep_batch=1,9")["sweep"]
    assert [(p["threads"], p["batch"]) for p in sweep] == [(1, 1), (2, 1), (1, 9), (2, 9)]


def test_verify_compares_the_optimised_net_and_finds_the_nan(program):
    cnn = ["--net", program.root / "benchmarks/nets/small_cnn.pbtxt", "--verify", "--opt=1"]
    accuracy = program.profile(*cnn, "--input=data", "--input_dims=2,3,32,32")["accuracy"]
    assert 0 < accuracy["outputs"][0]["relative_l2_error"] < 1e-5
    assert accuracy["first_non_finite"] is None
    net = program.net(relus(["y"]) + 'op { type: "Div" input: ["x", "y"] output: "z" }')
    assert "comes from #1, Div z." in program.run("--net", net, *FEED, "--verify").stdout


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--fail_if_slower=5%"], "needs --baseline or --vs"),
        (["--fail_if_slower=5", "--vs=--opt=1"], "such as 5%"),
        (["--baseline=absent"], "absent: No such file"),
        (["--baseline=net.pbtxt"], "net.pbtxt: this is not a profile"),
        (["--baseline=a", "--vs=b"], "cannot both"),
        (["--vs=--otp=1"], "unknown flag 'otp'"),
        (["--sweep_batch=1,0"], "'0'"),
        (["--html=absent/page"], "no folder absent"),
    ],
)
def test_bad_flags(program, net, flags, cause):
    assert cause in program.error(*net, *flags)
