"""The kernels' threads under the settings that OpenMP and the system have for them."""

import os
import subprocess
import sys

import pytest

CORES = sorted(os.sched_getaffinity(0))

CHECK = """
import numpy as np
import doppio
from doppio import functional

def check():
    random = np.random.default_rng(0)
    for rows in (1, 40, 256):
        x, w = random.random((rows, 512), np.float32), random.random((512, 512), np.float32)
        expected = np.einsum("ik,kj->ij", x, w, dtype=float)
        np.testing.assert_allclose(functional.MatMul(x, w), expected, rtol=1e-5)
"""


def output_of(code, cores=CORES, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("OMP_")}
    command = ["taskset", "-c", ",".join(map(str, cores)), sys.executable, "-c", CHECK + code]
    result = subprocess.run(
        command, env=inherited | variables, capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


@pytest.mark.parametrize(
    ("variables", "default"),
    [
        ({}, 1),
        ({"OMP_NUM_THREADS": "3"}, 3),
        ({"OMP_NUM_THREADS": "3", "OMP_THREAD_LIMIT": "1"}, 1),
        ({"OMP_NUM_THREADS": "3", "OMP_DYNAMIC": "true"}, 3),
    ],
)
def test_on_one_core_with_more_threads_than_openmp_allows(variables, default):
    code = "print(doppio.get_num_threads()); check(); doppio.set_num_threads(4); check()"
    assert output_of(code, CORES[:1], **variables) == str(default)


def test_helpers_are_not_pinned_with_the_thread_that_starts_them():
    code = """
import os, pathlib
doppio.set_num_threads(2)
check()
for task in pathlib.Path("/proc/self/task").iterdir():
    if (task / "comm").read_text() == "doppio\\n":
        print(sorted(os.sched_getaffinity(int(task.name))))
"""
    assert output_of(code, OMP_PROC_BIND="true", OPENBLAS_NUM_THREADS="1") == str(CORES)


def test_a_forked_child_counts_its_own_cores_and_starts_its_own_helpers():
    code = f"""
import os
doppio.set_num_threads(3)
check()
if os.fork() == 0:
    os.sched_setaffinity(0, {CORES[:1]})
    check()
    doppio.set_num_threads(0)
    os._exit(10 + doppio.get_num_threads())
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert output_of(code) == "11"
