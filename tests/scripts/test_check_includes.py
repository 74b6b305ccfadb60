"""scripts/check-includes, on small made-up trees."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / "scripts/check-includes"


def including(*headers):
    return "".join(f'#include "doppio/{header}"\n' for header in headers)


CLEAN = {
    "base/error.h": "#include <string>\n",
    "proto/io.h": including("base/error.h"),
    "runtime/tensor/tensor.h": including("base/error.h", "runtime/tensor/shape.h"),
    "runtime/op/operator.h": including("proto/io.h", "runtime/tensor/tensor.h"),
    "kernels/gemm/gemm.cc": including("kernels/simd/vector.h", "runtime/tensor/tensor.h"),
    "operators/linear/fc.cc": including("operators/linear/fc.h", "kernels/gemm/gemm.h"),
    "operators/conv/conv.h": including("operators/shared.h", "runtime/op/operator.h"),
    "compiler/passes/fuse.cc": including("operators/conv/conv.h", "operators/linear/fc.h"),
    "workspace/workspace.h": including("compiler/passes/fuse.h"),
    "tests/base/error_test.cc": including("workspace/workspace.h"),
    "python/doppio/core.py": "import numpy\nfrom doppio._graph import net\n",
    "python/doppio/_graph/net.py": "from .blobs import Blob\n",
    "python/doppio/_graph/blobs.py": "",
}


@pytest.fixture
def faults(tmp_path):
    """The lines that the script prints for the clean tree with these files added."""

    def check(files):
        for name, text in (CLEAN | files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        result = subprocess.run([sys.executable, SCRIPT, tmp_path], capture_output=True, text=True)
        assert (result.returncode, result.stdout) == (1 if result.stderr else 0, "")
        return result.stderr.splitlines()

    return check


def test_a_clean_tree_passes_in_silence(faults):
    assert faults({}) == []


@pytest.mark.parametrize(
    ("file", "header", "rule"),
    [
        ("base/log.cc", "proto/io.h", "base may include only the parts before it"),
        ("runtime/net/net.h", "kernels/gemm/gemm.h", "runtime may include only the parts before"),
        ("kernels/gemm/gemm.cu", "operators/linear/fc.h", "kernels may include only the parts"),
        ("workspace/plan.cc", "tests/support/nets.h", "workspace may include only the parts"),
        ("kernels/map/map.cuh", "runtime/op/operator.h", "a kernel knows no operator"),
        ("operators/conv/conv.cc", "operators/linear/fc.h", "only a family itself may include"),
    ],
)
def test_a_wrong_include_is_named_with_its_rule(faults, file, header, rule):
    (fault,) = faults({file: including(header)})
    assert fault.startswith(f"{file} includes {header}, but {rule}")


def test_every_wrong_include_is_named(faults):
    wrong = including("workspace/workspace.h")
    named = [fault.split()[0] for fault in faults({"base/log.h": wrong, "proto/io.cc": wrong})]
    assert named == ["base/log.h", "proto/io.cc"]


def places_in_cycle(lines):
    (line,) = lines
    assert line.startswith("a cycle: ")
    return set(line.removeprefix("a cycle: ").split("; "))


def test_a_cycle_of_folders_is_named_by_its_includes(faults):
    files = {
        "runtime/tensor/view.h": including("runtime/net/net.h"),
        "runtime/net/net.h": including("runtime/op/operator.h"),
    }
    assert places_in_cycle(faults(files)) == {
        "runtime/tensor/view.h includes runtime/net/net.h",
        "runtime/net/net.h includes runtime/op/operator.h",
        "runtime/op/operator.h includes runtime/tensor/tensor.h",
    }


@pytest.mark.parametrize(
    "statement",
    [
        "import doppio._graph.net",
        "from doppio._graph import net",
        "from doppio._graph.net import Net",
        "from . import net",
        "def late():\n    from .net import Net",
    ],
)
def test_a_cycle_of_python_modules_is_named_by_its_imports(faults, statement):
    assert places_in_cycle(faults({"python/doppio/_graph/blobs.py": statement})) == {
        "doppio._graph.blobs imports doppio._graph.net",
        "doppio._graph.net imports doppio._graph.blobs",
    }
