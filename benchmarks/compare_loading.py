"""ResNet-50's time to a first result, and its memory, in doppio and in ONNX Runtime.

Run it with an interpreter that has both. Each turn is a new process, and the files are cached.
"""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

IMAGE = {"data": np.ones((1, 3, 224, 224), np.float32)}


def with_doppio() -> Callable[[], Any]:
    from doppio.workspace import Predictor

    return lambda: Predictor.from_weights("weights", Path("net").read_bytes()).run(IMAGE)


def with_onnxruntime() -> Callable[[], Any]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    return lambda: onnxruntime.InferenceSession("model.onnx", options).run(None, IMAGE)


RUNTIMES = {"doppio": with_doppio, "ONNX Runtime": with_onnxruntime}


def take_turn(runtime: str, folder: str) -> None:
    first_result = RUNTIMES[runtime]()
    os.chdir(folder)
    start = perf_counter()
    first_result()
    ms = (perf_counter() - start) * 1e3
    # getrusage would count the parent's peak too.
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    print(json.dumps([ms, int(peak) / 1024]))


def main() -> None:
    import doppio
    from doppio import core
    from race.models import resnet50

    graph = resnet50()
    turns: dict[str, list[list[float]]] = {name: [] for name in RUNTIMES}
    with tempfile.TemporaryDirectory() as folder:
        doppio.save_safetensors(Path(folder, "weights"), graph.weights)
        Path(folder, "net").write_bytes(graph.to_net(core).Proto().SerializeToString())
        Path(folder, "model.onnx").write_bytes(graph.to_onnx(IMAGE))
        for name in [*RUNTIMES] * 9:
            turns[name].append(
                json.loads(subprocess.check_output([sys.executable, __file__, name, folder]))
            )
    print("| Runtime | To the first result, ms | Peak of the process, MiB |\n| --- | --- | --- |")
    for name, figures in turns.items():
        ms, peak = map(statistics.median, zip(*figures))
        print(f"| {name} | {ms:.0f} | {peak:.0f} |")


if __name__ == "__main__":
    take_turn(*sys.argv[1:]) if sys.argv[1:] else main()
