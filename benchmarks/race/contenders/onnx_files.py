"""The workloads on an ONNX file, for any runtime that can load one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from race.timing import Runner
from race.workloads import Arrays

Run = Callable[[Arrays], Sequence[Any]]


def calls_runner(run: Run, files: list[str]) -> Runner:
    """Makes a call for each file of inputs. A call may overwrite the results of the last."""
    calls = [dict(np.load(file)) for file in files]

    def run_all() -> None:
        for inputs in calls:
            run(inputs)

    return Runner(run_all, results=lambda: [np.array(y) for x in calls for y in run(x)])


def first_result(
    load: Callable[[str, str], Run], model: str, calls: list[str], precision: str
) -> list[Callable[[], Any]]:
    inputs = dict(np.load(calls[0]))
    loaded = []  # Freeing the model is not timed.

    def load_and_run() -> None:
        loaded.append(load(model, precision))
        loaded[0](inputs)

    return [load_and_run]
