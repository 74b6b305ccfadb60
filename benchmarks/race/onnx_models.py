"""--onnx and --onnx-loading: pretrained models, or the user's own, beside the runtimes for ONNX."""

from __future__ import annotations

import mmap
import os
import subprocess
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import doppio
from race import report
from race.peers import CONTENDERS, ENVIRONMENTS, OURS, ROOT, Contender, Worker, installed, start
from race.rounds import race
from race.startup import fresh_medians
from race.tables import header, print_table
from race.workloads import Workload

BENCHMARK_NET = os.environ.get("BENCHMARK_NET", ROOT / "build/release/bin/benchmark_net")
EXPORTER = Contender(
    "The exporter", "pretrained", ("torch", "transformers", "timm", "onnx", "onnxscript")
)
QUANTIZER = CONTENDERS["ONNX Runtime"]
# The part before a slash names the model.
NAMES = ["resnet50", "minilm", "minilm/lengths", "distilbert", "vit", "distilgpt2", "minilm_pruned"]
NAMES += ["minilm_int8", "resnet50_int8", "minilm/bfloat16", "distilgpt2/bfloat16"]
LENGTHS = range(9, 128, 5)
# A difference in the last bit of a sum can move an activation of 8 bits by a whole step.
TOLERANCES = {"float32": 1e-4, "bfloat16": 5e-2, "int8": 0.2}


def _model_file(name: str) -> Path:
    if Path(name).is_file():
        return Path(name).resolve()
    if name not in NAMES:
        sys.exit(f"{name} is not a file, nor one of {', '.join(NAMES)}")
    folder = ENVIRONMENTS / "models" / name.partition("/")[0]
    if not folder.exists():
        maker, arguments = EXPORTER, ["race.pretrained", folder.name]
        if name == "resnet50_int8":
            maker, arguments = QUANTIZER, ["race.quantize", str(_model_file("resnet50"))]
        python = maker.install() or sys.exit(f"{name} cannot be exported")
        # A folder with the model's name is always complete.
        partial = folder.with_suffix(".partial")
        partial.mkdir(parents=True, exist_ok=True)
        command = [str(python), "-m", *arguments, str(partial)]
        subprocess.run(command, cwd=ROOT / "benchmarks", stdout=sys.stderr, check=True)
        partial.rename(folder)
    return folder / "model.onnx"


def _is_quantized(model: Path) -> bool:
    with model.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
        return content.find(b"QuantizeLinear") >= 0


def _workloads(names: list[str], dims: list[str]) -> Iterator[Workload]:
    """benchmark_net makes the inputs: 128 tokens, an image of 224 by 224, or a decoder's step."""
    for name in names:
        model = _model_file(name)
        with TemporaryDirectory() as folder:
            flags = [f"--net={model}", f"--save_inputs={folder}/inputs", "--opt=0", "--print_net"]
            command = [str(BENCHMARK_NET), *flags, *(f"--dim={dim}" for dim in dims)]
            if subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode:
                sys.exit(1)
            inputs = doppio.load_safetensors(f"{folder}/inputs")
            calls = [inputs]
            if name == "minilm/lengths":
                calls = [{k: v[:, :length].copy() for k, v in inputs.items()} for length in LENGTHS]
            files = [f"{folder}/{index}.npz" for index in range(len(calls))]
            for file, call in zip(files, calls):
                np.savez(file, **call)
            precision = "bfloat16" if name.endswith("/bfloat16") else "float32"
            options = {"model": str(model), "calls": files, "precision": precision}
            tolerance = TOLERANCES["int8" if _is_quantized(model) else precision]
            yield Workload(name, "onnx_file", "", {}, options, tolerance=tolerance)


def _with_precisions(times: report.Times, asked: str, workers: list[Worker]) -> report.Times:
    """Leaves out the peers that lack this precision, unless all do. Then their names say so."""
    able = [w.name for w in workers if w.name in times and w.call("has_precision", asked)]
    if able != [OURS]:
        return {name: times[name] for name in able}
    return {name if name == OURS else f"{name} in float32": own for name, own in times.items()}


def run(args: Namespace) -> None:
    """Times ONNX models beside ONNX Runtime and OpenVINO: those named, or the pretrained ones."""
    with start(installed(OURS, "ONNX Runtime", "OpenVINO"), args.threads) as workers:
        print("Versions:", ", ".join(f"{w.name} {w.version}" for w in workers) + ".\n")
        print(header("Model", "doppio", "Fastest peer", "Speed-up", "Other peers"))
        for workload in _workloads(args.names or NAMES, args.dim):
            times = race(workload, workers, args.rounds) or sys.exit("this needs a peer")
            times = _with_precisions(times, workload.options["precision"], workers)
            print(report.row(workload.name, times), flush=True)


def loading(args: Namespace) -> None:
    """Measures each ONNX model's time to a first result, and its memory, beside ONNX Runtime."""

    def row(workload: Workload) -> list[object]:
        calls = [(name, "load_onnx_file", workload.options) for name in (OURS, "ONNX Runtime")]
        seconds, peaks = fresh_medians(calls, args.threads, args.rounds).T
        return [workload.name, *1e3 * seconds, *peaks]

    names = args.names or [name for name in NAMES if "/" not in name]
    titles = ["To the first result, ms", "ONNX Runtime", "Peak of the process, MiB", "ONNX Runtime"]
    print_table(["Model", *titles], map(row, _workloads(names, args.dim)))
