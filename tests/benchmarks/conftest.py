import json
import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
# On a busy machine even a short run may come to show its progress.
PROGRESS = re.compile(r"^(warming up:|timing:|calibrating|measuring the|setting \d+ of).*\n", re.M)


class Program:
    """benchmark_net, run in a folder of its own."""

    path = Path(os.environ.get("BENCHMARK_NET", ROOT / "build/release/bin/benchmark_net")).resolve()
    root = ROOT

    def __init__(self, folder):
        self.folder = folder

    def net(self, text, name="net.pbtxt"):
        (self.folder / name).write_text(text)
        return name

    def run(self, *flags, status=0):
        result = subprocess.run(
            [self.path, *flags], cwd=self.folder, capture_output=True, text=True, check=False
        )
        assert result.returncode == status, result.stderr
        result.stderr = PROGRESS.sub("", result.stderr)
        return result

    def profile(self, *flags):
        return json.loads(
            self.run("--iter=1", "--warmup=0", "--noroofline", "--json=-", *flags).stdout
        )

    def error(self, *flags):
        result = self.run(*flags, status=1)
        assert result.stdout == ""
        assert 1 <= len(result.stderr.splitlines()) <= 2, result.stderr
        return result.stderr


@pytest.fixture
def program(tmp_path):
    return Program(tmp_path)
