import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def run(*arguments, folder=None, **variables):
    command = [sys.executable, "-m", "doppio.compat", *arguments]
    environment = {**os.environ, **variables}
    return subprocess.run(
        command, capture_output=True, text=True, env=environment, cwd=folder, check=False
    )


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


def test_a_module_runs_as_with_python_m(tmp_path):
    (tmp_path / "package").mkdir()
    (tmp_path / "package/__init__.py").write_text("from caffe2.python import core")
    (tmp_path / "package/tool.py").write_text(
        "import sys\nfrom . import core\nprint(__name__, sys.argv[1:], core.Net('n'))"
    )
    result = run("-m", "package.tool", "-m", folder=tmp_path)
    assert result.stdout == "__main__ ['-m'] n\n", result.stderr


def test_what_is_missing_is_named(tmp_path):
    (tmp_path / "script.py").write_text(
        """
import doppio.workspace
from caffe2.python import core, workspace

assert not hasattr(core, "IR")
workspace.patched = 1
assert doppio.workspace.patched == 1
for line in (
    "from caffe2.python import muji",
    "import caffe2.contrib.nccl",
    "from caffe2.python.core import IR",
    "core.IR",
    "workspace.C.onnxifi",
    "core.Net('n').AddObserver",
):
    try:
        exec(line)
    except (ImportError, AttributeError) as error:
        assert "docs/from-caffe2.md" in str(error), line
        print(isinstance(error, ImportError), str(error).partition(";")[0])
"""
    )
    result = run(tmp_path / "script.py")
    assert result.stdout.splitlines()[:5] == [
        "True doppio has no caffe2.python.muji",
        "True doppio has no caffe2.contrib",
        "True doppio has no caffe2.python.core.IR",
        "False doppio has no caffe2.python.core.IR",
        "False doppio has no workspace.C.onnxifi",
    ]
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.py"], "there is no file absent.py"),
        (["-m", "absent"], "there is no module absent"),
        (["-m", "caffe2.python.muji"], "doppio has no caffe2.python.muji"),
    ],
)
def test_a_program_that_is_not_there(arguments, message):
    assert message in run(*arguments).stderr


def test_the_list_of_what_is_missing_is_current():
    command = [sys.executable, ROOT / "scripts/caffe2-coverage", "--check"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
