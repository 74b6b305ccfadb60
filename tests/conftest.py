"""The fixtures that several suites share."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("DOPPIO_BUILD", ROOT / "build/release")).resolve()


class Installed:
    """doppio as an application meets it: installed, and then moved."""

    root = ROOT
    build = BUILD
    # The same paths each time let ccache help.
    work = BUILD / "package_test"
    prefix = work / "moved"

    @staticmethod
    def run(*command, status=0, cwd=None, **variables):
        result = subprocess.run(
            command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout + result.stderr

    def cmake(self, source, name, *options):
        folder = self.work / name
        found_by = f"-DCMAKE_PREFIX_PATH={self.prefix}"
        cached = ["-DCMAKE_CXX_COMPILER_LAUNCHER=ccache"] if shutil.which("ccache") else []
        self.run("cmake", "-GNinja", "-S", ROOT / source, "-B", folder, found_by, *cached, *options)
        self.run("cmake", "--build", folder, "--parallel", str(os.cpu_count()))
        return folder


@pytest.fixture(scope="session")
def installed():
    shutil.rmtree(Installed.work, ignore_errors=True)
    first = Installed.work / "first"
    Installed.run("cmake", "--install", BUILD, "--prefix", first)
    first.rename(Installed.prefix)
    return Installed()


@pytest.fixture(scope="session")
def mpirun():
    """The command that starts ranks on this host alone, as any user, and on however few cores."""
    command = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
    command += ["--mca", "btl", "self,vader", "--mca", "btl_vader_single_copy_mechanism", "none"]
    return [*command, "--mca", "plm_rsh_agent", "false", "--mca", "oob_tcp_if_include", "lo"]
