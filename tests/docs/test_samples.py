"""Runs the samples of README.md and docs/*.md, in a folder with the files that conftest.py makes.

  python     A page's blocks run in order, in one process.
  cpp, c     They are built against the installed package and run. A block with `main` is a program.
             One that starts with a declaration goes before main, and the others into it, in order.
  protobuf   It is parsed as a net or a plan.
  sh         The commands that match RUNNABLE run, also from indented blocks. Others install or
             build, take long or stand for the reader's own program.

A comment `# prints X` or `// prints X` says that X is in the output. A block inside an HTML comment
runs too, so it can set up what the reader is assumed to have. Comments above a block say more:

  <!-- needs: gpu -->        Or mpi, torch or install. It runs only where that is at hand.
  <!-- file: tiny.pbtxt -->  It is saved under that name for the page's other samples.
  <!-- from: base/log.h -->  It quotes that file, so test_references.py compares it instead.
"""

import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from google.protobuf import text_format
from pages import PAGES

from doppio import workspace
from doppio.proto import caffe2_pb2

LANGUAGES = {"python", "cpp", "c", "protobuf", "sh", "cmake", "json", "text", "excerpt"}
AT_HAND = {
    None: lambda: True,
    "gpu": lambda: workspace.NumCudaDevices() > 0,
    "mpi": lambda: shutil.which("mpirun"),
    "torch": lambda: importlib.util.find_spec("torch"),
    "install": lambda: False,  # A test must not install or rebuild anything.
}
RUNNABLE = re.compile(
    r"(\w+=\S+ )*(mpirun -n \d+ )?(\S*/)?benchmark_net |python -m doppio\.compat examples/"
)
INCLUDE = re.compile(r"^#include .*", re.MULTILINE)
MAIN = re.compile(r"^int main\(", re.MULTILINE)
DECLARATION = re.compile(
    r"(\s*(//|#).*\n)*\s*(struct|class|template|namespace|typedef|inline|extern|void|DOPPIO_\w+)\b"
)


def commands(sample):
    lines = sample.code.replace("\\\n", " ").splitlines()
    return [line for line in lines if RUNNABLE.match(line)]


def cases(language):
    """For each page its plain samples, and for each need those and the ones that have the need."""
    found = []
    for page in PAGES:
        blocks = [s for s in page.samples if s.language == language]
        blocks = [s for s in blocks if language != "sh" or commands(s)]
        for needs in dict.fromkeys(sample.needs for sample in blocks):
            samples = [sample for sample in blocks if sample.needs in (None, needs)]
            while samples[-1].needs != needs:
                samples.pop()
            name = f"{page.name}-needs_{needs}" if needs else page.name
            found.append(pytest.param(page, samples, id=name))
    return pytest.mark.parametrize(("page", "samples"), found)


def skip_unless_at_hand(samples):
    if not AT_HAND[samples[-1].needs]():
        pytest.skip(f"needs: {samples[-1].needs}")


def run(command, folder, statuses=(0,), **variables):
    result = subprocess.run(
        command, cwd=folder, env=os.environ | variables, capture_output=True, text=True, timeout=600
    )
    assert result.returncode in statuses, f"{command}\n{result.stdout}{result.stderr}"
    return result.stdout


def assert_printed(samples, output):
    for sample in samples:
        for expected in re.findall(r"(?:#|//) prints (.*)", sample.code):
            assert expected in output, f"{sample.page}:{sample.line}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_sample_is_missed_for_a_misspelt_label(page):
    assert {sample.language for sample in page.samples} <= LANGUAGES
    assert {sample.needs for sample in page.samples} <= AT_HAND.keys()
    assert "```" not in page.prose


@cases("python")
def test_python(samples, folder, mpirun):
    skip_unless_at_hand(samples)
    script = ""
    for sample in samples:  # On the lines that they have in the page, for the sake of tracebacks.
        script += "\n" * (sample.line - 1 - script.count("\n")) + sample.code
    (folder / "page.py").write_text(script)
    launcher = [*mpirun, "-n", "2"] if samples[-1].needs == "mpi" else []
    assert_printed(samples, run([*launcher, sys.executable, "page.py"], folder))


def programs(samples, default_header):
    """Yields the source of each program, with the samples that it is made of."""

    def placed(sample):
        return f'#line {sample.line} "{sample.page}"\n{INCLUDE.sub("", sample.code)}'

    includes = [line for sample in samples for line in INCLUDE.findall(sample.code)]
    if not any("doppio/" in line for line in includes):
        includes.append(f'#include "{default_header}"')
    mains = [s for s in samples if MAIN.search(s.code)]
    declarations = [s for s in samples if s not in mains and DECLARATION.match(s.code)]
    statements = [s for s in samples if s not in mains and s not in declarations]
    head = "\n".join([*includes, *map(placed, declarations), ""])
    for sample in mains:
        yield head + placed(sample), [sample]
    if statements or not mains:
        # In nested scopes, so that a block may use the names of earlier ones or declare them anew.
        body = "".join("{\n" + placed(sample) for sample in statements) + "}" * len(statements)
        yield f"{head}int main(void) {{\n{body}\n}}\n", statements


def build_and_run(samples, folder, installed, compiler, default_header):
    skip_unless_at_hand(samples)
    lib = installed.prefix / "lib"
    flags = run(
        ["pkg-config", "--cflags", "--libs", "doppio"], folder, PKG_CONFIG_PATH=lib / "pkgconfig"
    )
    for source, used in programs(samples, default_header):
        (folder / "page.src").write_text(source)
        run([*compiler, "page.src", "-o", "page", "-pthread", *shlex.split(flags)], folder)
        assert_printed(used, run(["./page"], folder, LD_LIBRARY_PATH=lib))


@cases("cpp")
def test_cpp(samples, folder, installed):
    compiler = ["c++", "-std=c++20", "-xc++"]
    build_and_run(samples, folder, installed, compiler, "doppio/workspace/workspace.h")


@cases("c")
def test_c(samples, folder, installed):
    compiler = ["cc", "-std=c99", "-pedantic-errors", "-xc"]
    build_and_run(samples, folder, installed, compiler, "doppio/workspace/c_api.h")


@cases("protobuf")
def test_protobuf(page, samples):
    for sample in samples:
        is_plan = re.search(r"^(network|execution_step) \{", sample.code, re.MULTILINE)
        message = caffe2_pb2.PlanDef() if is_plan else caffe2_pb2.NetDef()
        text_format.Parse("\n" * (sample.line - 1) + sample.code, message)
        assert message.ListFields(), f"{page.name}:{sample.line} is empty"


@cases("sh")
def test_commands(samples, folder, localized):
    skip_unless_at_hand(samples)
    for sample in samples:
        output = ""
        for command in commands(sample):
            # Status 2 says that the net was slower, which depends on timing.
            statuses = (0, 2) if "--fail_if_slower" in command else (0,)
            output += run(["bash", "-o", "pipefail", "-c", localized(command)], folder, statuses)
        assert_printed([sample], output)
