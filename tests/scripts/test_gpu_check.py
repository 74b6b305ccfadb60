"""The logic of scripts/gpu_check, with shell scripts in place of all that it runs."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
STEPS = ["smoke", "timings", "operators", "python", "memcheck", "racecheck"]
PASSING = 'echo "On: H100"; echo "[  PASSED  ] 1 test."'
MODULE = f"python/doppio/_native{sysconfig.get_config_var('EXT_SUFFIX')}"


class Bundle:
    def __init__(self, folder):
        self.folder = folder
        shutil.copy(ROOT / "scripts/lib/on_gpu.py", folder / "gpu_check")
        self.write("commit.txt", "abc123")
        self.write("tests/gpu/suites.txt", "A B C D E")
        self.write("python/race/gpu.py", "print('Goal NOT met: speed')")
        self.write("python/pytest.py", "print('SKIPPED [1] test_a.py:1: needs two GPUs')")
        for name in (MODULE, "site/torch.py"):
            self.write(name, "")
        self.script("bin/doppio_tests", PASSING)
        self.script("path/compute-sanitizer", 'shift 3; exec "$@"')

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def script(self, name, text):
        self.write(name, f"#!/bin/sh\n{text}\n")
        (self.folder / name).chmod(0o755)

    def run(self, *arguments):
        """Returns the exit status, the outcome of each step, and the last line."""
        paths = {"PATH": "path", "PYTHONPATH": "site", "OUT": "out"}
        environment = os.environ | {name: str(self.folder / path) for name, path in paths.items()}
        command = [sys.executable, self.folder / "gpu_check", *arguments]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        self.summary = (self.folder / "out/summary.txt").read_text()
        assert done.stdout.endswith(self.summary), done.stderr
        pairs = (line.partition(": ") for line in self.summary.splitlines())
        outcomes = {name: outcome for name, _, outcome in pairs if name in STEPS}
        return done.returncode, outcomes, self.summary.splitlines()[-1]


@pytest.fixture
def bundle(tmp_path):
    return Bundle(tmp_path)


def passed_but(**outcomes):
    return dict.fromkeys(STEPS, "passed") | outcomes


def test_everything_passes_in_the_order_of_its_value(bundle):
    status, outcomes, verdict = bundle.run()
    assert (status, list(outcomes.items()), verdict) == (0, [*passed_but().items()], "All passed.")
    assert "Goal NOT met: speed" in bundle.summary
    assert {path.stem for path in (bundle.folder / "out").iterdir()} == {"summary", *STEPS}


def test_a_part_alone(bundle):
    status, outcomes, verdict = bundle.run("suite")
    assert outcomes == dict.fromkeys(STEPS, "not run") | {"operators": "passed", "python": "passed"}
    assert (status, verdict.endswith("Not run: smoke, timings, sanitizer.")) == (0, True)


def test_another_python_is_no_pass(bundle):
    (bundle.folder / MODULE).unlink()
    skipped = f"skipped, since doppio was not built for Python {sysconfig.get_python_version()}"
    outcomes = passed_but(timings=skipped, python=skipped)
    assert bundle.run() == (1, outcomes, "Not passed: timings, python.")


@pytest.mark.skipif(Path("/usr/local/cuda/bin/compute-sanitizer").exists(), reason="there is one")
def test_no_sanitizer_is_no_pass(bundle):
    (bundle.folder / "path/compute-sanitizer").unlink()
    status, outcomes, _ = bundle.run("sanitizer")
    assert (status, outcomes["memcheck"]) == (1, "skipped, since there is no compute-sanitizer")


def test_a_skipped_test_or_none_at_all_is_no_pass(bundle):
    bundle.write("python/pytest.py", "print('SKIPPED [1] test_a.py:1: PyTorch has no GPU')")
    bundle.script("bin/doppio_tests", 'echo "On: H100"; echo "[  PASSED  ] 0 tests."')
    status, outcomes, _ = bundle.run("suite")
    assert (status, outcomes["operators"]) == (1, "found no tests")
    assert outcomes["python"] == "skipped a test (test_a.py:1: PyTorch has no GPU)"


def test_a_crash_stops_neither_the_later_suites_nor_the_later_parts(bundle):
    bundle.script("bin/doppio_tests", f'case $3 in *=A*) kill -9 $$;; esac; echo "$3"; {PASSING}')
    outcomes = passed_but(operators="failed with status -9")
    assert bundle.run() == (1, outcomes, "Not passed: operators.")
    assert "=E*" in (bundle.folder / "out/operators.txt").read_text()


def test_a_part_that_hangs_is_cut_short(bundle):
    bundle.script("path/compute-sanitizer", "/bin/sleep 600 & wait")
    bundle.script("bin/doppio_tests", f"case $3 in *=-*) {PASSING};; *) /bin/sleep 600;; esac")
    status, outcomes, verdict = bundle.run("smoke", "sanitizer", "--seconds=1")
    assert (status, verdict) == (1, "Not passed: smoke, memcheck, racecheck.")
    assert outcomes["racecheck"].startswith("cut short")


def test_results_are_written_as_they_come(bundle):
    wait = "until /bin/grep -qs half $OUT/memcheck.txt; do /bin/sleep 0.01; done"
    bundle.script("path/compute-sanitizer", f"echo half; {wait}; /bin/cat $OUT/summary.txt")
    bundle.run()
    so_far = (bundle.folder / "out/memcheck.txt").read_text()
    assert "python: passed\nmemcheck: did not finish\nracecheck: not run\nGoal" in so_far
    assert so_far.endswith("Not passed: memcheck, racecheck.\n")


def test_the_emulator_is_no_pass(bundle):
    bundle.script("bin/doppio_tests", PASSING.replace("H100", "emulated GPU"))
    status, outcomes, verdict = bundle.run()
    assert (status, outcomes, "emulated" in verdict) == (1, passed_but(), True)


def test_no_gpu(bundle):
    bundle.script("bin/doppio_tests", "echo there is no GPU; exit 77")
    assert bundle.run() == (1, {}, "Nothing was checked: no GPU answered.")
    assert "there is no GPU" in bundle.summary


def test_a_python_that_cannot_be_had_is_named(tmp_path):
    script = "source scripts/lib/gpu_bundle.sh; TOOLS=$0; BUNDLE_PYTHONS=(3.99); other_pythons"
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python").symlink_to(sys.executable)
    command = [shutil.which("bash"), "-c", script, tmp_path]
    environment = {"PATH": str(tmp_path), "HOME": str(tmp_path)}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert "needs the headers of Python 3.99" in done.stderr


@pytest.fixture
def timings(monkeypatch, capsys):
    """Runs race.gpu. Each case is 30 times as fast as PyTorch, unless it is given other values."""
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from race.gpu import __main__ as driver

    def run(changes, *arguments):
        measure = f"""import json, sys; from math import nan
print(json.dumps(dict(peer="a peer", copy_bytes_per_ms=100)))
for name in sys.argv[1:]:
    row = dict(doppio=1.0, torch_default=30.0, bytes=90, distance=0, fallbacks=[])
    print(json.dumps(row | {changes!r}.get(name, {{}})), flush=True)"""
        monkeypatch.setattr(driver, "MEASURE", [sys.executable, "-c", measure])
        status = driver.main(list(arguments))
        output = capsys.readouterr().out
        return status, [x.split(":")[0] for x in output.splitlines()[-3:]], output

    return run


def test_a_goal_is_met_only_if_all_of_its_cases_reach_it(timings):
    assert timings({})[:2] == (0, ["Goal met"] * 3)
    status, goals, output = timings({"gather": {"bytes": 79}})
    assert (status, goals) == (0, ["Goal NOT met", "Goal met", "Goal met"])
    assert "The least is 79.0% (gather)" in output
    assert timings({}, "sparsemax")[:2] == (0, ["Goal not measured"] * 3)


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (None, "failed"),
        ({"distance": 0.1}, "wrong result"),
        ({"distance": float("nan")}, "wrong result"),
        ({"fallbacks": ["Gather"]}, "Gather ran on the CPU"),
    ],
)
def test_a_case_with_a_fault_fails_and_counts_for_no_goal(timings, change, fault):
    status, goals, output = timings({"sparsemax": change})
    assert (status, goals) == (1, ["Goal met", "Goal not measured", "Goal met"])
    (row,) = [line for line in output.splitlines() if line.startswith("| sparsemax |")]
    assert row.endswith(f"| {fault} |")
