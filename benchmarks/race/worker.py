"""One contender's process. Each line of its input is a call of a Session's method."""

from __future__ import annotations

import importlib
import json
import os
import sys
from ast import literal_eval
from pathlib import Path
from typing import Any

import numpy as np

from race.operators import runner_for
from race.timing import Runner, burst, mean_seconds
from race.workloads import Workload

SAMPLED_VALUES = 2048
CHUNKS = 64


def fingerprint(result: Any) -> list[float]:
    """A few numbers by which the contenders' results are compared."""
    flat = np.asarray(result).ravel()
    positions = np.random.RandomState(0).randint(0, flat.size, min(flat.size, SAMPLED_VALUES))
    # The samples of a very sparse result may all be 0, so the RMS of each chunk counts too.
    chunks = np.array_split(flat, min(flat.size, CHUNKS))
    sizes = [np.sqrt(np.mean(np.square(chunk, dtype=np.float64))) for chunk in chunks]
    return [float(value) for value in (*flat[positions], *sizes)]


class Session:
    def __init__(self, module: str) -> None:
        self.contender = importlib.import_module(f"race.contenders.{module}")
        self.runners: list[Runner] = []

    def prepare(self, workload: dict[str, Any], keep_others: bool = False) -> Any:
        """Returns the results' fingerprints, or None if the contender cannot run the workload."""
        self.runners = self.runners if keep_others else []
        task = Workload(**workload)
        make = getattr(self.contender, task.kind, None)
        if not (runner := make and make(task.inputs(), **task.options)):
            return None
        self.runners.append(runner)
        return [fingerprint(result) for result in runner.compute()]

    def has_precision(self, precision: str) -> bool:
        """Whether it can lower an ONNX model to this precision here. If not, it runs float32."""
        return precision in self.contender.PRECISIONS

    def prepare_operator(self, call: str) -> None:
        self.runners = [runner_for(call, self.contender.NETS)]
        self.runners[0].compute()

    def burst(self, seconds: float, min_runs: int) -> list[tuple[float, float]]:
        return burst(self.runners[-1], seconds, min_runs)

    def mean(self, indices: list[int], seconds: float) -> float:
        return mean_seconds([self.runners[i] for i in indices], seconds)

    def once(self, function: str, argument: Any) -> list[float]:
        """The seconds of each call that the function returns, and then the peak memory in MiB."""
        calls = getattr(self.contender, function)(argument)
        times = [mean_seconds([Runner(call)]) for call in calls]
        # getrusage would count the parent's peak too.
        peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
        return [*times, int(peak) / 1024]


def main() -> None:
    # The libraries print to standard output, so the answers get a descriptor of their own.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    session = Session(sys.argv[1])
    print(json.dumps(session.contender.VERSION), file=answers)
    for line in sys.stdin:
        method, arguments = literal_eval(line)  # Unlike JSON, this keeps tuples.
        print(json.dumps(getattr(session, method)(*arguments)), file=answers)


if __name__ == "__main__":
    main()
