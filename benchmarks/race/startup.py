"""--loading and --size: work that is done once, and so is timed in a new process each round."""

from __future__ import annotations

from argparse import Namespace
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from race.peers import OURS, required, start
from race.tables import print_table


def fresh_medians(calls: list[tuple[str, str, Any]], threads: int, rounds: int) -> Any:
    """A row for each (contender, function, argument), with the figures of Session.once."""

    def measure(name: str, function: str, argument: Any) -> Any:
        with start(required(name), threads, keep_freed_memory=False) as (worker,):
            return worker.call("once", function, argument)

    return np.median([[measure(*call) for call in calls] for _ in range(rounds)], axis=0)


def loading(args: Namespace) -> None:
    """Measures ResNet-50's time to a first result, and its memory, beside ONNX Runtime."""
    names = [OURS, "ONNX Runtime"]
    with TemporaryDirectory() as folder:
        fresh_medians([(name, "save_resnet50", folder) for name in names], args.threads, 1)
        calls = [(name, "load_resnet50", folder) for name in names]
        figures = fresh_medians(calls, args.threads, args.rounds)
    rows = [(name, 1e3 * seconds, peak) for name, (seconds, peak) in zip(names, figures)]
    print_table(["Runtime", "To the first result, ms", "Peak of the process, MiB"], rows)


def size(args: Namespace) -> None:
    """Shows how the seconds to create, optimise and differentiate a net grow with its size."""
    calls = [(OURS, "large_net", operators) for operators in (10_000, 100_000)]
    small, large = (
        [*row[:3], sum(row[:3])] for row in fresh_medians(calls, args.threads, args.rounds)
    )
    names = ["Creating", "Optimising", "Differentiating", "All three"]
    rows = zip(names, small, large, np.divide(large, small))
    print_table(["Operators", "10,000", "100,000", "Ratio"], rows)
