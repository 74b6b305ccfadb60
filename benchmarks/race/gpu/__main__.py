"""Times doppio on a GPU, beside PyTorch and a copy, and says which goals are met.

It fails if a case does, if a result is not PyTorch's, or if an operator falls back to the CPU.
"""

from __future__ import annotations

import argparse
import json
import signal
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from race.gpu.cases import CASES
from race.tables import header, line, number

MEASURE = [sys.executable, "-m", "race.gpu.measure"]
TIMES = {
    "doppio": "doppio, ms",
    "doppio_tf32": "with TF32",
    "torch_default": "PyTorch's defaults, ms",
    "torch_off": "TF32 off",
    "torch_on": "TF32 all on",
}

Row = dict[str, Any]


@dataclass(frozen=True)
class Goal:
    """Each of its cases must have at least `least` in the column `column`."""

    text: str
    column: str
    least: float
    form: str


GOALS = {
    "copy": Goal("memory-bound operators reach 80% of a copy", "of_copy", 0.8, "{:.1%}"),
    "entmax": Goal("entmax is 20 times as fast as the entmax package", "speed_up", 20, "{:.2f}x"),
    "resnet50": Goal("ResNet-50 at batch 1 is twice as fast as PyTorch", "speed_up", 2, "{:.2f}x"),
}


def measured(names: list[str], flags: list[str]) -> Iterator[tuple[str, Row | None]]:
    """None for a case that failed. The next gets a new process, since a GPU's errors stay."""
    waiting = list(names)
    while waiting:
        with subprocess.Popen([*MEASURE, *flags, *waiting], stdout=subprocess.PIPE) as process:
            lines = (json.loads(text) for text in process.stdout or [] if text.startswith(b"{"))
            machine = next(lines, None) or sys.exit("The timings could not start.")
            if waiting == names:
                rate = number(machine["copy_bytes_per_ms"] / 1e6)
                print(f"Beside {machine['peer']}, where a copy moves {rate} GB/s.\n")
                print(
                    header("Case", *TIMES.values(), "Speed-up", "Of a copy", "Distance", "Faults")
                )
            for row in lines:
                row["of_copy"] = row["bytes"] / row["doppio"] / machine["copy_bytes_per_ms"]
                if "torch_default" in row:
                    row["speed_up"] = row["torch_default"] / row["doppio"]
                yield waiting.pop(0), row
        if waiting:
            yield waiting.pop(0), None


def faults(name: str, row: Row | None) -> list[str]:
    if row is None:
        return ["failed"]
    tolerance = CASES[name].workload.tolerance
    wrong = tolerance is not None and not row.get("distance", 0) <= tolerance
    return ["wrong result"] * wrong + [f"{op} ran on the CPU" for op in row["fallbacks"]]


def cells(name: str, row: Row) -> list[object]:
    share = f"{row['of_copy']:.0%}" if row and not CASES[name].has_products else "-"
    distance = f"{row['distance']:.0e}" if "distance" in row else "-"
    return [name, *(row.get(column, "-") for column in (*TIMES, "speed_up")), share, distance]


def judge(key: str, sound: dict[str, Row]) -> str:
    goal, names = GOALS[key], [name for name, case in CASES.items() if case.goal == key]
    values = {name: sound[name][goal.column] for name in names if name in sound}
    reached = sum(value >= goal.least for value in values.values())
    word = (
        "met" if reached == len(names) else "NOT met" if reached < len(values) else "not measured"
    )
    text = f"Goal {word}: {goal.text}. {reached} of {len(names)} cases reach it."
    if not values:
        return text
    worst = min(values, key=values.__getitem__)
    return f"{text} The least is {goal.form.format(values[worst])} ({worst})."


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the cases that start so; default: all")
    parser.add_argument("--tiny", action="store_true", help="only tries it out, in the emulator")
    args = parser.parse_args(arguments)
    names = [name for name in CASES if name.startswith(tuple(args.names) or "")]
    if args.tiny:
        names = [name for name in names if name != "train_dlrm"]  # Its sizes are fixed.
    if not names:
        parser.error("there is no such case")
    sound: dict[str, Row] = {}
    try:
        for name, row in measured(names, ["--tiny"] * args.tiny):
            found = faults(name, row)
            print(line([*cells(name, row or {}), ", ".join(found)]), flush=True)
            if row and not found:
                sound[name] = row
    finally:
        print("\nThe speed-up is with each side's defaults. The distance is without TF32.")
        for key in GOALS:
            print(judge(key, {} if args.tiny else sound))
    return 0 if len(sound) == len(names) else 1


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # The goals are still printed.
    sys.exit(main(sys.argv[1:]))
