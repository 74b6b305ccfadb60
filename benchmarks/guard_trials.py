"""Counts how often `benchmark_net --baseline --fail_if_slower 5%` is right.

Each kind of net is made of five equal parts, and a planted slowdown of 20% is a sixth. Every
profile comes from a process of its own. Record each load into a folder, then judge the profiles of
one folder against the baselines of another, or of the same:

    python benchmarks/guard_trials.py record quiet
    python benchmarks/guard_trials.py record busy --spinners 2
    python benchmarks/guard_trials.py judge quiet busy
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from race.busy import spinning_process
from race.tables import print_table

ROOT = Path(__file__).resolve().parents[1]
PROGRAM = os.environ.get("BENCHMARK_NET", ROOT / "build/release/bin/benchmark_net")
SAME, SLOWER = 5, 6
OUTCOMES = {0: "passed", 2: "failed", 3: "unsure"}

# A net's operators, and the shapes of the blobs that its init net fills.
Part = tuple[str, dict[str, list[int]]]


def op(kind: str, inputs: list[str], output: str, arguments: str = "") -> str:
    return f'op {{ type: "{kind}" input: {json.dumps(inputs)} output: "{output}" {arguments} }}\n'


def product(i: int) -> Part:
    return op("FC", ["x", "w"], f"y{i}"), {"x": [128, 256], "w": [256, 256]}


def convolutions(i: int) -> Part:
    window = 'arg { name: "kernel" i: 3 } arg { name: "pad" i: 1 }'
    layers = range(4 * i, 4 * i + 4)
    return (
        "".join(op("Conv", [f"x{k}", f"w{k}"], f"x{k + 1}", window) for k in layers),
        {"x0": [1, 64, 56, 56]} | {f"w{k}": [64, 64, 3, 3] for k in layers},
    )


def sum_of(rows: int) -> Callable[[int], Part]:
    return lambda i: (
        op("Add", [f"a{i}", f"b{i}"], f"y{i}"),
        {f"a{i}": [rows, 1024], f"b{i}": [rows, 1024]},
    )


def tiny_operators(i: int) -> Part:
    ops = ""
    for k in range(100 * i, 100 * i + 100):
        kind = ("Add", "Mul", "Relu", "Tanh", "Sigmoid")[k % 5]
        ops += op(kind, [f"x{k}", "b"] if kind in ("Add", "Mul") else [f"x{k}"], f"x{k + 1}")
    return ops, {"x0": [1, 64], "b": [1, 64]}


NETS = {
    "products": product,
    "convolutions": convolutions,
    "cache": sum_of(256),
    "memory": sum_of(1024),
    "tiny": tiny_operators,
}


def net_text(name: str, parts: int) -> str:
    made = [NETS[name](i) for i in range(parts)]
    shapes = {blob: shape for _, blobs in made for blob, shape in blobs.items()}
    fills = "".join(
        op("XavierFill", [], blob, f'arg {{ name: "shape" ints: {shape} }}')
        for blob, shape in shapes.items()
    )
    return "".join(ops for ops, _ in made) + f'arg {{ name: "init_net" n {{ {fills} }} }}'


def record(args: argparse.Namespace) -> None:
    """Adds trials to the folder. The nets take turns, so that each meets the load's changes."""
    args.folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        for _ in range(args.spinners):
            stack.enter_context(spinning_process())
        for _ in range(args.trials):
            for name in args.nets:
                trial = len(list(args.folder.glob(f"{name}.{SLOWER}.*.json")))
                for parts in (SAME, SLOWER):
                    net = args.folder / f"{name}.{parts}.pbtxt"
                    net.write_text(net_text(name, parts))
                    flags = [f"--net={net}", f"--json={args.folder}/{name}.{parts}.{trial}.json"]
                    flags += ["--noroofline", f"--threads={args.threads}"]
                    subprocess.run([PROGRAM, *flags], check=True, stdout=subprocess.DEVNULL)


def outcome(profile: Path, baseline: Path, calibrated: bool) -> str:
    with tempfile.NamedTemporaryFile("w") as copy:
        fields = json.loads(baseline.read_text())
        if not calibrated:
            del fields["calibration"]
        json.dump(fields, copy)
        copy.flush()
        flags = [f"--report={profile}", f"--baseline={copy.name}"]
        flags += ["--fail_if_slower=5%", "--fail_if_unsure"]
        result = subprocess.run([PROGRAM, *flags], capture_output=True, text=True, check=False)
    if "needs at least 6 runs" in result.stderr:
        return "unsure"
    if result.returncode not in OUTCOMES:
        raise RuntimeError(result.stderr)
    return OUTCOMES[result.returncode]


def judge(args: argparse.Namespace) -> None:
    """Each profile is judged once, against the baseline of the trial before its own."""
    rows = []
    for name in args.nets:
        baselines = len(list(args.baselines.glob(f"{name}.{SAME}.*.json")))
        trials = len(list(args.profiles.glob(f"{name}.{SLOWER}.*.json")))
        if baselines < 2 or trials == 0:
            continue
        counts = Counter(
            (
                parts,
                outcome(
                    args.profiles / f"{name}.{parts}.{trial}.json",
                    args.baselines / f"{name}.{SAME}.{(trial - 1) % baselines}.json",
                    not args.uncalibrated,
                ),
            )
            for trial in range(trials)
            for parts in (SAME, SLOWER)
        )
        columns = [(SLOWER, "failed"), (SLOWER, "unsure"), (SAME, "failed"), (SAME, "unsure")]
        rows.append([name, str(trials), *(str(counts[column]) for column in columns)])
    print_table(
        ["Net", "Trials", "Caught", "Unsure if slower", "False alarms", "Unsure if not"], rows
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    recording = commands.add_parser("record", help="time the nets")
    recording.add_argument("folder", type=Path)
    recording.add_argument("--trials", type=int, default=20)
    recording.add_argument("--threads", type=int, default=0)
    recording.add_argument(
        "--spinners", type=int, default=0, help="busy processes to run meanwhile"
    )
    judging = commands.add_parser("judge", help="count the guard's answers")
    judging.add_argument("baselines", type=Path)
    judging.add_argument("profiles", type=Path)
    judging.add_argument("--uncalibrated", action="store_true", help="ignore the calibrations")
    for command, run in ((recording, record), (judging, judge)):
        command.add_argument("--nets", nargs="+", choices=list(NETS), default=list(NETS))
        command.set_defaults(run=run)
    args = parser.parse_args()
    args.run(args)


if __name__ == "__main__":
    main()
