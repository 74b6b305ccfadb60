"""--report, the guard's exit status, and the JSON of release 0.1.0. No test depends on a time."""

import copy
import json
from pathlib import Path

import pytest
from browser import inspected

FIRST_RELEASE = Path(__file__).parent / "data/profile_first_release.json"
NET = ["--net", Path(__file__).parents[2] / "benchmarks/nets/reduce_sum_grad.pbtxt"]
BRIEF = [*NET, "--warmup=0", "--noroofline"]


def store(program, name, profile):
    (program.folder / name).write_text(json.dumps(profile))
    return name


def reread(program, *flags):
    return json.loads(program.run("--json=-", "--report", *flags).stdout)


@pytest.mark.parametrize(
    "flags",
    [
        ["--iter=1", "--vs=--threads=1", "--verify", "--sweep_threads=1"],
        ["--iter=1", "--opt=1", "--precision=bfloat16", "--compare_precision"],
        ["--duration=0.01", "--callers=1,2"],
    ],
)
def test_a_stored_profile_gives_the_same_reports(program, flags):
    net = program.net(
        'op { type: "FC" input: ["x", "w"] output: "y" } arg { name: "init_net" n {'
        'op { type: "XavierFill" output: "w" arg { name: "shape" ints: [128, 128] } } } }'
    )
    flags = ["--net", net, "--input=x", "--input_dims=2,128", "--warmup=0", "--noroofline", *flags]
    kinds = ("json", "csv", "html")
    live = program.run(*flags, *(f"--{kind}=live.{kind}" for kind in kinds))
    stored = program.run("--report=live.json", *(f"--{kind}=stored.{kind}" for kind in kinds))
    assert stored.stdout == live.stdout
    for kind in kinds:
        texts = [(program.folder / f"{side}.{kind}").read_text() for side in ("live", "stored")]
        assert texts[0] == texts[1]


def test_the_first_releases_json_is_a_report(program):
    text = program.run("--report", FIRST_RELEASE, "--html=p.html", "--csv=p.csv").stdout
    assert text.startswith("reduce_sum_grad on AMD EPYC, AVX-512, 1 thread")
    assert "median 0.00761 ms" in text
    assert "38% L2" in text
    assert "ReduceSumGradient" in (program.folder / "p.csv").read_text()
    titles, names = inspected(program.folder, ["h1", "#operators .name"])
    assert titles == ["reduce_sum_grad"]
    assert sorted(names) == ["Y", "dX"]


def test_the_first_releases_findings_are_read(program):
    change = {"before_ms": 1.0, "after_ms": 2.0, "ratio": 2.0, "low": 0.0, "high": None}
    output = {"name": "dX", "max_error": None, "relative_l2_error": 0.5}
    findings = {
        "comparison": {"against": "b", "interleaved": True, "latency": change, "operators": []},
        "accuracy": {"outputs": [output], "random": False, "first_non_finite": None},
    }
    sweep = [{"threads": 3, "batch": 7, "median_ms": 0.5}]
    old = json.loads(FIRST_RELEASE.read_text()) | findings | {"sweep": sweep}
    read = reread(program, store(program, "old.json", old))
    assert {key: read[key] for key in findings} == findings
    assert read["sweep"][0]["items_per_second"] == 14000
    assert "too few runs" in program.run("--report=old.json").stdout


def test_the_first_releases_json_is_a_baseline(program):
    old, now = json.loads(FIRST_RELEASE.read_text()), program.profile(*NET)
    old.update({key: now[key] for key in ("cpu", "simd", "threads")})
    baseline = "--baseline=" + store(program, "old.json", old)
    comparison = program.profile(*NET, baseline, "--calibrate")["comparison"]
    assert "drift" not in comparison
    before = [row["before_ms"] for row in comparison["operators"]]
    assert before == [op["median_ms"] for op in old["operators"]]


def test_a_stored_profile_cannot_steer_the_terminal(program):
    texts = dict.fromkeys(["warning", "cpu", "build", "net"], "\x1b[2J")
    stored = store(program, "odd.json", json.loads(FIRST_RELEASE.read_text()) | texts)
    assert "\x1b" not in program.run("--report", stored).stdout


def test_a_calibration_does_not_make_a_net_pass_the_memory_limit(program):
    net = program.net('op { type: "Relu" input: "x" output: "y" }')
    flags = ["--input_dims=1,1024,1024", "--memory_limit=16", "--noroofline", "--duration=0.01"]
    assert "calibration" not in json.loads(program.run("--net", net, "--json=-", *flags).stdout)


def steady(profile, work, machine):
    """The profile of a net that does `work` times as much, on a machine that many times as slow."""
    profile = copy.deepcopy(profile) | {"contended": True}
    calibration = profile["calibration"]
    calibration.update(dict.fromkeys(["scalar_ms", "arithmetic_ms"], [machine] * 8))
    calibration["net_ms"] = [work * machine] * 8
    for probe in calibration["memory"]:
        probe["ms"] = [machine] * 8
    return profile


def test_the_guard_passes_fails_or_says_that_it_cannot_tell(program):
    program.run(*BRIEF, "--duration=0.01", "--json=live.json")
    live = json.loads((program.folder / "live.json").read_text())
    guard = ["--baseline", store(program, "old.json", steady(live, 1, 1)), "--fail_if_slower=5%"]

    def answer(work, machine, *flags, status):
        new = store(program, "new.json", steady(live, work, machine))
        return program.run("--report", new, *guard, *flags, status=status).stderr

    assert answer(1, 1.3, "--fail_if_unsure", status=0) == ""
    assert "slower by 20.0%" in answer(1.2, 0.8, status=2)
    assert "cannot tell" in answer(1, 10, status=0)
    assert "cannot tell" in answer(1, 10, "--fail_if_unsure", status=3)

    # A calibrated baseline gets a calibrated run, even though the runs are counted.
    assert "drift" in program.profile(*NET, "--baseline=old.json")["comparison"]
    assert "calibration" not in program.profile(*NET)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--report", FIRST_RELEASE, "--threads=1"], "--threads does not go with --report"),
        (["--report", FIRST_RELEASE, *NET], "--net does not go with --report"),
        (["--report", NET[1]], "this is not a profile"),
        ([*NET, "--fail_if_unsure"], "needs --fail_if_slower"),
        ([*NET, "--calibrate", "--vs=--threads=1"], "does not go with --vs"),
    ],
)
def test_what_is_refused(program, flags, cause):
    assert cause in program.error(*flags)
