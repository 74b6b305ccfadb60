"""One contender's process. It answers the driver's requests, a line of JSON each."""

from __future__ import annotations

import importlib
import json
import os
import sys
from time import perf_counter
from typing import Any

import numpy as np

from race.operators import step_for
from race.step import Step
from race.workloads import WORKLOADS

SAMPLED_VALUES = 2048
STRETCHES = 64
MIN_SAMPLE_SECONDS = 50e-6


def sampled(result: Any) -> list[float]:
    flat = np.asarray(result).ravel()
    positions = np.random.RandomState(0).randint(0, flat.size, min(flat.size, SAMPLED_VALUES))
    # Of a very sparse result the samples may all be 0, so its stretches count too.
    stretches = np.array_split(flat, min(flat.size, STRETCHES))
    sizes = [np.sqrt(np.mean(np.square(stretch, dtype=np.float64))) for stretch in stretches]
    return [float(value) for value in (*flat[positions], *sizes)]


def burst(step: Step, seconds: float, least: int) -> list[tuple[float, float]]:
    """Returns the forward and backward seconds of each step."""
    forward, backward = step.forward, step.backward
    samples: list[tuple[float, float]] = []
    repeats = 1
    deadline = perf_counter() + seconds
    while len(samples) < least or perf_counter() < deadline:
        start = perf_counter()
        for _ in range(repeats):
            forward()
        middle = perf_counter()
        if backward:
            backward()
        samples.append(((middle - start) / repeats, perf_counter() - middle if backward else 0))
        # A call of a microsecond is repeated, so that the clock's own cost is lost in the sample.
        if not backward and middle - start < MIN_SAMPLE_SECONDS:
            repeats *= 2
    return samples


def mean_seconds(steps: list[Step], seconds: float) -> float:
    """Of calling each in turn. All of the time counts, so no stall can hide."""
    start, turns = perf_counter(), 0
    while perf_counter() < start + seconds:
        for step in steps:
            step.forward()
        turns += 1
    return (perf_counter() - start) / turns


def main() -> None:
    # The libraries print to standard output, so the answers get a descriptor of their own.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    contender = importlib.import_module(f"race.contenders.{sys.argv[1]}")
    print(json.dumps(contender.VERSION), file=answers)

    step: Step | None = None
    kept: list[Step] = []
    for line in sys.stdin:
        request = json.loads(line)
        answer: Any
        if "prepare" in request:
            workload = WORKLOADS[request["prepare"]]
            prepare = getattr(contender, workload.kind, None)
            step = prepare(workload.inputs(), **workload.options) if prepare else None
            answer = step and [sampled(result) for result in step.compute()]
            if step and request.get("keep"):
                kept.append(step)
        elif "mean_of" in request:
            answer = mean_seconds([kept[i] for i in request["mean_of"]], request["seconds"])
        elif "operator" in request:
            step = step_for(request["operator"], contender.NETS)
            answer = step.compute()
        else:
            assert step
            answer = burst(step, request["seconds"], request["least"])
        print(json.dumps(answer), file=answers)


if __name__ == "__main__":
    main()
