"""The contenders' environments and processes."""

from __future__ import annotations

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[2]
ENVIRONMENTS = ROOT / "build" / "peers"


@dataclass(frozen=True)
class Contender:
    name: str
    # Under race/contenders, and the name of its environment.
    module: str
    # None runs in the driver's own environment.
    packages: tuple[str, ...] | None
    from_conda: bool = False

    @cache  # noqa: B019
    def install(self) -> Path | None:
        """Returns its interpreter, or None where it cannot be had."""
        if self.packages is None:
            return Path(sys.executable)
        folder = ENVIRONMENTS / self.module
        python, installed = folder / "bin" / "python", folder / "installed"
        if installed.exists() and installed.read_text().split() == list(self.packages):
            return python
        if self.from_conda and not shutil.which("micromamba"):
            print(f"{self.name} is left out: installing it takes micromamba", file=sys.stderr)
            return None
        print(f"Installing {self.name} into {folder}", file=sys.stderr)
        commands = [
            [sys.executable, "-m", "venv", str(folder)],
            [str(python), "-m", "pip", "install", "--quiet", "--no-compile", *self.packages],
        ]
        if self.from_conda:
            options = ["--yes", "--quiet", "--channel=conda-forge", f"--prefix={folder}"]
            commands = [["micromamba", "create", *options, *self.packages]]
        if any(subprocess.run(command, check=False).returncode for command in commands):
            print(f"{self.name} is left out: it did not install", file=sys.stderr)
            return None
        installed.write_text(" ".join(self.packages))
        return python


OURS = "doppio"
_ALL = [
    Contender(OURS, "with_doppio", None),
    Contender("PyTorch", "with_pytorch", ("torch", "entmax", "numpy", "protobuf")),
    Contender("NumPy", "with_numpy", ("numpy",)),
    Contender("ONNX Runtime", "with_onnxruntime", ("onnxruntime", "onnx")),
    Contender("OpenVINO", "with_openvino", ("openvino", "onnx")),
    Contender("TensorFlow", "with_tensorflow", ("tensorflow-cpu",)),
    Contender(
        "Caffe2",
        "with_caffe2",
        ("pytorch=1.10.2=cpu_py39*", "numpy<1.24", "protobuf", "six", "future", "setuptools<60"),
        from_conda=True,
    ),
]
CONTENDERS = {contender.name: contender for contender in _ALL}


class Installed(NamedTuple):
    name: str
    module: str
    python: Path


def installed(*names: str) -> list[Installed]:
    """Installs these contenders, and returns those that can be had."""
    pythons = {name: CONTENDERS[name].install() for name in names}
    if OURS in names and pythons.get("PyTorch"):
        pythons[OURS] = pythons["PyTorch"]  # For doppio.torch.
    return [Installed(n, CONTENDERS[n].module, python) for n in names if (python := pythons[n])]


def required(*names: str) -> list[Installed]:
    found = installed(*names)
    return found if len(found) == len(names) else sys.exit(f"this needs {' and '.join(names)}")


def fair_environment(threads: int, keep_freed_memory: bool = True) -> dict[str, str]:
    # OPENBLAS_CORETYPE and its like would hold NumPy to an older kernel.
    variables = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    for name in ("OMP", "MKL", "OPENBLAS"):
        variables[f"{name}_NUM_THREADS"] = str(threads)
    if keep_freed_memory:  # Peers that allocate their results would be timed on page faults.
        variables.update(MALLOC_MMAP_MAX_="0", MALLOC_TRIM_THRESHOLD_=str(1 << 34))
    return variables


class Worker:
    """A contender's process. Between requests it is stopped, so its idle threads cannot spin."""

    def __init__(self, contender: Installed, variables: dict[str, str]) -> None:
        self.name = contender.name
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self._process = subprocess.Popen(
            [contender.python, "-m", "race.worker", contender.module],
            cwd=ROOT / "benchmarks",
            env=variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            bufsize=1,
        )
        self.version: str = self.answer()

    def call(self, method: str, *arguments: Any) -> Any:
        """Calls a method of the process's race.worker.Session."""
        self.send(method, *arguments)
        return self.answer()

    def send(self, method: str, *arguments: Any) -> None:
        self._process.send_signal(signal.SIGCONT)
        with suppress(BrokenPipeError):  # It has died, which the missing answer reports.
            print(repr((method, arguments)), file=self._process.stdin)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._log.close()

    def answer(self) -> Any:
        assert self._process.stdout
        line = self._process.stdout.readline()
        if not line:
            self._log.seek(0)
            raise RuntimeError(f"{self.name} failed:\n{self._log.read()[-2000:]}")
        self._process.send_signal(signal.SIGSTOP)
        return json.loads(line)


@contextmanager
def start(
    contenders: list[Installed], threads: int, keep_freed_memory: bool = True
) -> Iterator[list[Worker]]:
    variables = fair_environment(threads, keep_freed_memory)
    with ExitStack() as stack:
        yield [stack.enter_context(closing(Worker(c, variables))) for c in contenders]
