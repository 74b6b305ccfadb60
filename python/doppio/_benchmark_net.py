"""Internal: the `benchmark_net` on the PATH, which hands over to the real program."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that would be inherited.
    os.execv(Path(__file__).parent / "bin" / "benchmark_net", ["benchmark_net", *sys.argv[1:]])
