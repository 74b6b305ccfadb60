"""What is timed, and the loops that time it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any

MIN_SAMPLE_SECONDS = 50e-6


@dataclass(frozen=True)
class Runner:
    """A contender's module has a function for each kind of workload that it can run.

    The function takes the inputs and the workload's options, and returns one of these.
    """

    forward: Callable[[], Any]
    backward: Callable[[], Any] | None = None
    # The arrays that were computed. By default, the lists that the two above return.
    results: Callable[[], Sequence[Any]] | None = None

    def compute(self) -> list[Any]:
        returned: list[Any] = [self.forward(), self.backward() if self.backward else []]
        return list(self.results()) if self.results else [*returned[0], *returned[1]]


def burst(runner: Runner, seconds: float, min_runs: int) -> list[tuple[float, float]]:
    """Runs for this long, and returns the forward and backward seconds of each run."""
    forward, backward = runner.forward, runner.backward
    samples: list[tuple[float, float]] = []
    repeats = 1
    deadline = perf_counter() + seconds
    while len(samples) < min_runs or perf_counter() < deadline:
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


def mean_seconds(runners: list[Runner], seconds: float = 0, min_runs: int = 1) -> float:
    """The mean time to call each of them once. Unlike a median, it includes every stall."""
    start, runs = perf_counter(), 0
    while runs < min_runs or perf_counter() < start + seconds:
        for runner in runners:
            runner.forward()
        runs += 1
    return (perf_counter() - start) / runs
