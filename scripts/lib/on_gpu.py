#!/usr/bin/env python3
"""Tests and times doppio on this machine's GPU, within ten minutes.

scripts/gpu_check copies this file into a folder with all that it runs. The results are written as
they come, into $OUT or else into results/ there.
"""

from __future__ import annotations

import argparse
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

HERE = Path(__file__).resolve().parent
PARTS = ["smoke", "timings", "suite", "sanitizer"]
TESTS = ["bin/doppio_tests", "--device=cuda", "--gtest_brief=1"]
# For CUDA to start and name the GPU.
START_SECONDS = 60
# Between the request to end and the kill.
GRACE_SECONDS = 3
# Tests that only the emulator or a second GPU can run.
HARMLESS_SKIP = re.compile("emulator|two GPUs")

Command = list[str]


@dataclass
class Step:
    part: str
    name: str
    # Its share of the time. What it does not use goes to the later steps.
    share: int
    commands: list[Command]
    # Why it cannot run here.
    obstacle: str | None = None
    outcome: str = "not run"


def python_obstacle(*modules: str) -> str | None:
    if not (HERE / f"python/doppio/_native{sysconfig.get_config_var('EXT_SUFFIX')}").exists():
        return f"doppio was not built for Python {sysconfig.get_python_version()}"
    return next((f"this Python has no {name}" for name in modules if not is_installed(name)), None)


def is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:
        return False


def all_steps(emulated: bool) -> list[Step]:
    def tests(*patterns: str) -> Command:
        return [*TESTS, "--gtest_filter=" + ":".join(patterns)]

    def sanitize(tool: str, share: int, *patterns: str) -> Step:
        program = "compute-sanitizer"
        options = [f"--tool={tool}", "--error-exitcode=1", "--report-api-errors=no"]
        obstacle = None if shutil.which(program) else f"there is no {program}"
        return Step("sanitizer", tool, share, [[program, *options, *tests(*patterns)]], obstacle)

    smoke = tests("Gpu.TensorsAreValuesThereToo", "Gpu.APredictorGives*", "Gpu.ASmallCnn*")
    timings = [sys.executable, "-m", "race.gpu", *["--tiny"] * emulated]
    # After a kernel's fault every later test of its process fails, so there are several.
    suites = [f"{name}*" for name in (HERE / "tests/gpu/suites.txt").read_text().split()]
    groups = [tests(*suites[first : first + 4]) for first in range(0, len(suites), 4)]
    pytest = [sys.executable, "-m", "pytest", "-v", "-rfEs", "-p", "no:cacheprovider", "tests/gpu"]
    return [
        Step("smoke", "smoke", 4, [smoke]),
        Step("timings", "timings", 22, [timings], python_obstacle("numpy", "torch")),
        Step("suite", "operators", 10, groups),
        Step("suite", "python", 7, [pytest], python_obstacle("numpy")),
        sanitize("memcheck", 7, "Gpu*", "Selections*", "Bitmask*", "Norm*", "Pool*", "LRN*"),
        sanitize(
            "racecheck", 5, "GpuKernels*", "GpuCopies*", "GpuFused*", "GpuSplitRows*", "GpuLookups*"
        ),
    ]


def set_environment() -> None:
    def prepend(variable: str, *folders: Path) -> None:
        paths = [*map(str, folders), os.environ.get(variable)]
        os.environ[variable] = os.pathsep.join(filter(None, paths))

    # cuBLAS and cuDNN may only be there as the packages that pip installed for PyTorch.
    nvidia = find_spec("nvidia")
    roots = map(Path, nvidia.submodule_search_locations or []) if nvidia else []
    prepend("LD_LIBRARY_PATH", HERE / "lib", *(lib for root in roots for lib in root.glob("*/lib")))
    # Each of these is named for its module. The machine's own may have compiled parts, so it wins.
    spares = [folder for folder in HERE.glob("spare/*") if not is_installed(folder.name)]
    prepend("PYTHONPATH", HERE / "python", *spares)
    os.environ["PATH"] += f"{os.pathsep}/usr/local/cuda/bin"
    os.environ["DOPPIO_CUDA_PLUGIN"] = str(HERE / "lib/libdoppio_cuda.so")
    os.environ["BENCHMARK_NET"] = str(HERE / "bin/benchmark_net")
    os.environ["PYTHONUNBUFFERED"] = os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"


def run(command: Command, deadline: float, on_line: Callable[[str], object]) -> int | None:
    """Returns the exit status, or None if the command was still running at the deadline."""
    process = subprocess.Popen(
        command,
        cwd=HERE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        start_new_session=True,
    )
    reader = threading.Thread(target=lambda: list(map(on_line, process.stdout or [])), daemon=True)
    reader.start()
    try:
        return process.wait(deadline - time.monotonic())
    except subprocess.TimeoutExpired:
        return None
    finally:
        # Its children go with it.
        for number in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError):
                os.killpg(process.pid, number)
            reader.join(GRACE_SECONDS)


def run_step(step: Step, seconds: float, log: Path) -> list[str]:
    """Sets its outcome, and returns its output."""
    deadline = time.monotonic() + seconds
    lines: list[str] = []
    statuses: list[int | None] = []
    with log.open("w", buffering=1) as file:

        def record(line: str) -> None:
            lines.append(line.rstrip())
            file.write(line)
            print(line, end="", flush=True)

        for command in step.commands:
            if None not in statuses:
                statuses.append(run(command, deadline, record))

    skips = [x for x in lines if x.startswith("SKIPPED") and not HARMLESS_SKIP.search(x)]
    problems = [f"failed with status {status}" for status in set(statuses) if status]
    problems += [f"cut short after {seconds:.0f} s"] * (None in statuses)
    problems += ["found no tests"] * ("[  PASSED  ] 0 tests." in lines and not problems)
    problems += [f"skipped a test ({skip.partition('] ')[2]})" for skip in skips]
    step.outcome = "; ".join(problems) or "passed"
    return lines


def verdict(steps: list[Step], parts: list[str], emulated: bool) -> tuple[bool, str]:
    failed = [step.name for step in steps if step.part in parts and step.outcome != "passed"]
    if emulated:
        return False, "The GPU was emulated, so this is no pass, and the timings mean nothing."
    if failed:
        return False, f"Not passed: {', '.join(failed)}."
    if others := [part for part in PARTS if part not in parts]:
        return True, f"Passed as far as it was asked. Not run: {', '.join(others)}."
    return True, "All passed."


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; default: all")
    parser.add_argument("--seconds", type=float, default=570, help="for all of them together")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"there is no part named {', '.join(sorted(unknown))}")
    parts = args.parts or PARTS
    deadline = time.monotonic() + args.seconds
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # So that `run` ends its command.
    set_environment()
    results = Path(os.environ.get("OUT") or HERE / "results").resolve()
    results.mkdir(parents=True, exist_ok=True)
    summary = results / "summary.txt"
    title = f"doppio {(HERE / 'commit.txt').read_text().strip()}"

    said: list[str] = []
    run([*TESTS, "--gtest_filter=-*"], time.monotonic() + START_SECONDS, said.append)
    gpu = next((line[4:].strip() for line in said if line.startswith("On: ")), None)
    if gpu is None:
        summary.write_text(f"{title}\n{''.join(said)}Nothing was checked: no GPU answered.\n")
        print(summary.read_text(), end="")
        return 1
    emulated = gpu == "emulated GPU"
    steps = all_steps(emulated)
    goals: list[str] = []

    def summarize() -> bool:
        passed, words = verdict(steps, parts, emulated)
        lines = [f"{title} on {gpu}, Python {sysconfig.get_python_version()}"]
        lines += [f"{step.name}: {step.outcome}" for step in steps]
        summary.write_text("\n".join([*lines, *goals, words, ""]))
        return passed

    chosen = [step for step in steps if step.part in parts]
    for step in chosen:
        step.outcome = f"skipped, since {step.obstacle}" if step.obstacle else step.outcome
    waiting = [step for step in chosen if not step.obstacle]
    while waiting:
        seconds = max(deadline - time.monotonic(), 0) * waiting[0].share
        seconds /= sum(step.share for step in waiting)
        step = waiting.pop(0)
        print(f"\n== {step.name}, for at most {seconds:.0f} s", flush=True)
        step.outcome = "did not finish"
        summarize()
        output = run_step(step, seconds, results / f"{step.name}.txt")
        goals += [line for line in output if line.startswith("Goal ")]
    passed = summarize()
    print(f"\n{summary.read_text()}", end="")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
