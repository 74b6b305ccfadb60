import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def run(*arguments, **variables):
    command = [sys.executable, "-m", "doppio.compat", *arguments]
    environment = {**os.environ, **variables}
    return subprocess.run(command, capture_output=True, text=True, env=environment, check=False)


def test_the_example_runs_on_the_fast_path():
    result = run(ROOT / "examples/mul_gradient.py", OMP_NUM_THREADS="1")
    assert result.returncode == 0, result.stderr
    assert "fused per-column" in result.stdout
    assert "1 thread\n" in result.stdout


def test_a_script_sees_what_python_would_give_it(tmp_path):
    (tmp_path / "neighbour.py").write_text("from caffe2.python.core import Net")
    (tmp_path / "script.py").write_text(
        "import sys, neighbour, caffe2.python.workspace\n"
        "from caffe2.proto import caffe2_pb2\n"
        "print(__name__, sys.argv[1:], caffe2_pb2.CUDA, caffe2.python.workspace.Blobs())\n"
        "sys.exit(3)"
    )
    result = run(tmp_path / "script.py", "--flag")
    assert (result.returncode, result.stdout) == (3, "__main__ ['--flag'] 1 []\n")


def test_what_is_missing_is_named(tmp_path):
    (tmp_path / "script.py").write_text("from caffe2.python import rnn_cell")
    assert "doppio has no caffe2.python.rnn_cell" in run(tmp_path / "script.py").stderr
    assert "there is no file" in run(tmp_path / "absent.py").stderr
